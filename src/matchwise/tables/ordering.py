"""An order of units that does not depend on the order of rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.tables.sample import Sample


def canonical_order(sample: Sample, seed: int, more: Sequence[Floats | Ints] = ()) -> Ints:
    """Sort units by covariate values, then ``more`` columns, then a seeded shuffle of labels."""
    keys = [*(variable.values for variable in sample.covariates.variables), *more]
    # The first two keys settle nearly everything when covariates are continuous.
    order = _sorted_by(keys[:2])
    level = np.ones(len(order) - 1, bool)
    for key in keys[:2]:
        ranked = key[order]
        level &= ranked[1:] == ranked[:-1]
    if level.any():
        places = np.flatnonzero(np.append(level, False) | np.append(False, level))
        tied = order[places]
        lots = _scramble(sample.labels.ranks()[sample.rows[tied]], seed)
        order[places] = tied[_sorted_by([*(key[tied] for key in keys), lots])]
    return order


def _sorted_by(keys: Sequence[Floats | Ints]) -> Ints:
    table = pl.DataFrame({str(position): key for position, key in enumerate(keys)})
    return table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy().astype(np.int64)


def _scramble(ranks: Ints, seed: int) -> Ints:
    """A seeded one-to-one mixing of whole numbers, which needs no table of all of them."""
    mixed = ranks.astype(np.uint64)
    for factor in np.random.default_rng(seed).integers(2**63, size=3, dtype=np.uint64):
        mixed = (mixed + factor) * (factor | np.uint64(1))
        mixed ^= mixed >> np.uint64(32)
    return mixed.view(np.int64)
