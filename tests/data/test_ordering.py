import numpy as np
import polars as pl
import pytest

from matchwise.data.ordering import canonical_order
from matchwise.data.sample import read_sample

COLUMNS = {
    "continuous": lambda rng, size: rng.normal(size=size),
    "few values": lambda rng, size: rng.integers(-2, 3, size) / 10,
    "binary": lambda rng, size: rng.choice([-0.5, 3], size),
    "close values": lambda rng, size: rng.integers(0, 3, size) + 1e-15 * rng.integers(0, 3, size),
    "vast range": lambda rng, size: rng.choice([-1e308, 0, 1e-300, 1, 1e308], size),
}


@pytest.mark.parametrize("first", COLUMNS)
@pytest.mark.parametrize("second", COLUMNS)
def test_units_are_sorted_by_value_whatever_the_order_of_rows(first, second):
    rng, size = np.random.default_rng(0), 500
    columns = {"a": COLUMNS[first](rng, size), "b": COLUMNS[second](rng, size)}
    data = pl.DataFrame(columns | {"c": rng.integers(0, 2, size), "id": np.arange(size)})
    data = data.with_columns(treat=pl.col("id") % 2)
    ordered = [
        rows[canonical_order(read_sample(rows, "treat", ["a", "b", "c"], id="id"), seed=1)]
        for rows in (data, data[rng.permutation(size)])
    ]
    assert ordered[0].equals(ordered[1])
    assert ordered[0].drop("id", "treat").rows() == sorted(data.drop("id", "treat").rows())


def test_more_binary_covariates_than_one_key_holds_are_sorted_by_value():
    rng = np.random.default_rng(0)
    data = pl.DataFrame((rng.random((900, 70)) < 0.02).astype(int))
    sample = read_sample(data.with_columns(treat=np.arange(900) % 2), "treat", data.columns)
    assert data[canonical_order(sample, seed=1)].rows() == sorted(data.rows())
