"""A lottery number for each unit, which depends only on its id and the seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from matchwise.arrays import Floats, Ints
from matchwise.data.labels import as_text
from matchwise.runtime.kernels import frozen, lean_kernel

# In a table of the controls to hold: each one's key, and the chance that it had of being drawn.
KEY = "key"
CHANCE = "chance"
Keys = NDArray[np.uint64]

# The constants of the FNV-1a hash, and of SplitMix64's last step, which evens out its bits.
_FNV_PRIME = np.uint64(0x100000001B3)
_MIXERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
_SHIFTS = (np.uint64(30), np.uint64(27), np.uint64(31))


def keys_of(ids: Sequence[pl.Series], seed: int) -> Keys:
    """Hash each row's ids as text. Unlike polars' own hash, this is the same in every release."""
    text = pl.select(pl.concat_str(map(as_text, ids), separator="/").fill_null("")).to_series()
    stops = text.str.len_bytes().cast(pl.Int64).cum_sum().to_numpy()
    joined = np.frombuffer(text.str.join("").cast(pl.Binary).item(), np.uint8)
    keys = np.full(len(text), np.random.default_rng(seed).integers(2**63), np.uint64)
    _hash(joined, frozen(stops, np.int64), keys)
    return keys


def lots_of(keys: Keys) -> Floats:
    """Uniform numbers from 0 to 1. A unit is drawn if its lot is below its chance."""
    return (keys >> np.uint64(11)) / 2.0**53


def chosen(keys: Keys, chances: Floats | float = 1.0) -> pl.DataFrame:
    return pl.DataFrame({KEY: keys, CHANCE: np.zeros(len(keys)) + chances})


def drawn(keys: Keys, chances: Floats) -> pl.DataFrame:
    wins = lots_of(keys) < chances
    return chosen(keys[wins], chances[wins])


def chances_in_proportion(log_sizes: Floats, counts: Floats, expected: float) -> float:
    """What to add to ``log_sizes`` for the logarithms of chances that draw ``expected`` units.

    Each size belongs to ``counts`` units. A chance above 1 counts as 1.
    """
    from scipy.optimize import brentq

    if counts.sum() <= expected:
        return np.inf

    def excess(shift: float) -> float:
        return float(counts @ as_chances(log_sizes + shift)) - expected

    too_few = np.log(expected / counts.sum()) - log_sizes.max() - 1
    return float(brentq(excess, too_few, -log_sizes.min()))


def as_chances(logarithms: Floats) -> Floats:
    chances: Floats = np.exp(np.minimum(logarithms, 0))
    return chances


@lean_kernel
def _hash(text: NDArray[Any], stops: Ints, keys: Keys) -> None:
    start = 0
    for row in range(len(keys)):
        key = keys[row]
        for place in range(start, stops[row]):
            key = (key ^ np.uint64(text[place])) * _FNV_PRIME
        key = (key ^ (key >> _SHIFTS[0])) * _MIXERS[0]
        key = (key ^ (key >> _SHIFTS[1])) * _MIXERS[1]
        keys[row] = key ^ (key >> _SHIFTS[2])
        start = stops[row]
