"""A lottery number for each unit, which depends only on its id and the seed."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from matchwise.arrays import Floats, Ints
from matchwise.data.labels import as_text
from matchwise.data.ordering import scrambled
from matchwise.runtime.kernels import frozen, lean_kernel

# In a table of the controls to hold: each one's key, and the chance that it had of being drawn.
KEY = "key"
CHANCE = "chance"
Keys = NDArray[np.uint64]

_LEADING_BITS = 24
_OTHER_BITS = np.uint64(64 - _LEADING_BITS)
# The constants of the FNV-1a hash.
_FNV_START = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)


def keys_of(ids: Sequence[pl.Series], seed: int) -> Keys:
    """Hash each row's ids. Unlike polars' own hash, this is the same in every release.

    A whole number has the same key whether it is stored as a number or as text.
    """
    if len(ids) == 1 and ids[0].dtype.is_integer():
        numbers = ids[0].cast(pl.Int64, strict=False)
        if numbers.null_count() == ids[0].null_count():
            return scrambled(numbers.fill_null(0).to_numpy(), seed).view(np.uint64)
    text = pl.select(pl.concat_str(map(as_text, ids), separator="/").fill_null("")).to_series()
    stops = text.str.len_bytes().cast(pl.Int64).cum_sum().to_numpy()
    joined = np.frombuffer(text.str.join("").cast(pl.Binary).item(), np.uint8)
    hashes = np.empty(len(text), np.int64)
    _hash(joined, frozen(stops, np.int64), hashes)
    numbers = text.cast(pl.Int64, strict=False).fill_null(pl.Series(hashes))
    return scrambled(numbers.to_numpy(), seed).view(np.uint64)


def lots_of(keys: Keys) -> Floats:
    """Uniform numbers from 0 to 1. A unit is drawn if its lot is below its chance."""
    return (keys >> np.uint64(11)) / 2.0**53


class KeySet:
    """Finds some keys among many. Their leading bits rule out most others at a glance."""

    def __init__(self, keys: Keys) -> None:
        self._keys = np.unique(keys)
        self._leads = np.zeros(2**_LEADING_BITS, bool)
        self._leads[self._keys >> _OTHER_BITS] = True

    def __len__(self) -> int:
        return len(self._keys)

    def places_in(self, keys: Keys) -> Ints:
        possible = np.flatnonzero(self._leads[keys >> _OTHER_BITS])
        nearest = self._keys.take(np.searchsorted(self._keys, keys[possible]), mode="clip")
        places: Ints = possible[nearest == keys[possible]]
        return places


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
def _hash(text: NDArray[np.uint8], stops: Ints, hashes: Ints) -> None:
    start = 0
    for row in range(len(hashes)):
        value = _FNV_START
        for place in range(start, stops[row]):
            value = (value ^ np.uint64(text[place])) * _FNV_PRIME
        hashes[row] = np.int64(value)
        start = stops[row]
