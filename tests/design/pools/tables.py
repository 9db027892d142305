"""A pool with every kind of column, and ways to cut it into files."""

import numpy as np
import polars as pl

X = ["age", "income", "visits", "smoker", "plan"]


def patients(seed=0, treated=100, controls=6_000):
    """The effect on `y` is 2. Only controls have the plan "legacy"."""
    rng = np.random.default_rng(seed)
    treat = rng.permutation(np.repeat([1, 0], [treated, controls]))
    size = len(treat)
    age = rng.normal(50 + 4 * treat, 10)
    income = np.exp(rng.normal(3 + 0.2 * treat, 0.5))
    plan = rng.choice(["basic", "gold", "silver"], size).astype(object)
    plan[(rng.random(size) < 0.002) & (treat == 0)] = "legacy"
    return pl.DataFrame(
        {
            "id": rng.permutation(size) + 1_000,
            "treat": treat,
            "age": age,
            "income": income,
            "visits": rng.poisson(2 + treat),
            "smoker": (rng.random(size) < 0.3 + 0.1 * treat).astype(int),
            "plan": plan.tolist(),
            "region": rng.integers(12, size=size),
            "mass": rng.uniform(0.5, 2, size),
            "risk": rng.uniform(0.05, 0.95, size),
            "y": 2 * treat + 0.1 * age + np.log(income) ** 2 + rng.normal(size=size),
        }
    )


def saved(table, folder, pieces=5, suffix="parquet"):
    """Cut the rows, in their order, into files of uneven lengths."""
    folder.mkdir()
    cuts = (len(table) * np.linspace(0, 1, pieces + 1) ** 1.5).astype(int)
    for number in range(pieces):
        rows = table[cuts[number] : cuts[number + 1]]
        write = rows.write_parquet if suffix == "parquet" else rows.write_csv
        write(folder / f"part-{number:03}.{suffix}")
    return folder


def assert_same_pairs(design, expected):
    found, wanted = (each.pairs.sort("unit", "match") for each in (design, expected))
    assert found.select("unit", "match").rows() == wanted.select("unit", "match").rows()
    np.testing.assert_allclose(found["weight"], wanted["weight"], rtol=1e-12)
    np.testing.assert_allclose(found["distance"], wanted["distance"], rtol=1e-6, atol=1e-9)
