"""An order of units that does not depend on the order of rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.sample import Sample

_MOST_BITS = 32


def canonical_order(sample: Sample, seed: int, more: Sequence[Floats | Ints] = ()) -> Ints:
    """Sort units by covariate values, then ``more`` columns, then a seeded shuffle of labels."""
    keys = [*_sort_keys(sample.covariates.variables), *more]
    order = np.arange(len(sample))
    # The units whose order is still open: their places in it, and the run of ties of each.
    places = order.copy()
    units = order.copy()
    runs = np.zeros(len(order), np.int64)
    # Two coarse, quick passes settle nearly everything when covariates are continuous.
    for key in keys[:2]:
        moves, ties_next = _coarse_order(runs, key[units])
        units = units[moves]
        order[places] = units
        tied = np.flatnonzero(np.append(ties_next, False) | np.append(False, ties_next))
        if not len(tied):
            return order
        places = places[tied]
        units = units[tied]
        ties_next = ties_next[tied[:-1]]
        values = key[units]
        if (ties_next & (values[1:] != values[:-1])).any():
            # Rounding made a false tie, which the next key must not break.
            break
        runs = np.append(0, np.cumsum(~ties_next))
    lottery = scrambled(sample.labels.ranks()[sample.rows[units]], seed)
    order[places] = units[_sorted_by([*(key[units] for key in keys), lottery])]
    return order


def _sort_keys(variables: Sequence[Variable]) -> list[Floats | Ints]:
    """Their values. Neighbouring binary ones become the bits of one key, which sorts the same."""
    keys: list[Floats | Ints] = []
    bits = 0
    for variable in variables:
        if not variable.is_binary:
            keys.append(variable.values)
            bits = 0
            continue
        is_high = variable.values == variable.bounds[1]
        if 0 < bits < _MOST_BITS:
            keys[-1] = 2 * keys[-1] + is_high
            bits += 1
        else:
            keys.append(is_high.astype(np.int64))
            bits = 1
    return keys


def _coarse_order(runs: Ints, values: Floats | Ints) -> tuple[Ints, Bools]:
    """Sort by the ascending ``runs``, then by rounded value. Say which entries tie the next.

    Run, value and position are packed into one number, which sorts several times faster.
    """
    position_bits = len(values).bit_length()
    value_bits = min(63 - position_bits - int(runs[-1]).bit_length(), 50)
    # Halved, so that the range cannot overflow.
    halves = values / 2
    halves -= halves.min()
    top = halves.max()
    if 0 < top < np.inf:
        packed = (halves / top * (2.0**value_bits - 1)).astype(np.int64)
    else:
        packed = np.zeros(len(values), np.int64)
    packed |= runs << value_bits
    packed <<= position_bits
    packed |= np.arange(len(values))
    packed.sort()
    codes = packed >> position_bits
    return packed & ((1 << position_bits) - 1), codes[1:] == codes[:-1]


def _sorted_by(keys: Sequence[Floats | Ints]) -> Ints:
    table = pl.DataFrame({str(position): key for position, key in enumerate(keys)})
    return table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy().astype(np.int64)


def scrambled(ranks: Ints, seed: int) -> Ints:
    """A seeded one-to-one mixing of whole numbers, which needs no table of all of them."""
    mixed = ranks.astype(np.uint64)
    for factor in np.random.default_rng(seed).integers(2**63, size=3, dtype=np.uint64):
        mixed = (mixed + factor) * (factor | np.uint64(1))
        mixed ^= mixed >> np.uint64(32)
    return mixed.view(np.int64)
