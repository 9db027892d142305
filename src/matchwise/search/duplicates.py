"""Groups of identical rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import NDArray

from matchwise.arrays import Floats, Ints
from matchwise.search.compiled import frozen, in_parallel, lean_kernel, spans

Words = NDArray[np.uint64]

_NEGATIVE_ZERO = np.uint64(1 << 63)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@dataclass(frozen=True, slots=True)
class Groups:
    """``of[i]`` is the group of the i-th row given; group ``g`` has ``counts[g]`` rows like
    ``first[g]``."""

    of: Ints
    first: Ints
    counts: Ints


def group_identical(columns: Sequence[Floats | Ints], rows: Ints) -> Groups:
    """Group those ``rows`` that are equal in every column. ``first`` holds row numbers.

    Groups are numbered in the order in which they first appear in ``rows``.
    """
    rows = frozen(rows, np.int64)
    words = [_words(column) for column in columns]
    parts = spans(len(rows), 30_000)
    # Rows are grouped by a hash and then compared; a collision starts over with another seed.
    for seed in count(1):
        hashes = np.full(len(rows), seed, np.uint64)
        in_parallel(partial(_hash_part, words, rows, hashes), parts)
        of, first = np.empty((2, len(rows)), np.int64)
        slots = np.zeros(1 << (2 * len(rows)).bit_length(), np.uint32)
        first = first[: _number(hashes, slots, of, first)]
        repeats = np.flatnonzero(first[of] != np.arange(len(rows)))
        copies, originals = rows[repeats], rows[first[of[repeats]]]
        if all(np.array_equal(c[copies], c[originals], equal_nan=True) for c in columns):
            break
    return Groups(of, rows[first], np.bincount(of, minlength=len(first)))


def _words(column: Floats | Ints) -> Words:
    if column.dtype.kind == "f":
        return frozen(column, np.float64).view(np.uint64)
    # The least integer has the bits of -0.0, which hashes as zero.
    if len(column) and column.min() == np.iinfo(np.int64).min:
        column = np.unique(column, return_inverse=True)[1]
    return frozen(column, np.int64).view(np.uint64)


def _hash_part(words: list[Words], rows: Ints, hashes: Words, part: slice) -> None:
    for column in words:
        _mix(column, rows[part], hashes[part])


@lean_kernel
def _mix(column: Words, rows: Ints, hashes: Words) -> None:
    for i in range(len(rows)):
        word = column[rows[i]]
        mixed = hashes[i] if word == _NEGATIVE_ZERO else hashes[i] ^ word
        mixed = (mixed ^ (mixed >> _HALF)) * _ODD
        hashes[i] = (mixed ^ (mixed >> _HALF)) * _ODD


@lean_kernel
def _number(hashes: Words, slots: NDArray[np.uint32], of: Ints, first: Ints) -> int:
    """Number the distinct hashes. A slot of the open-addressed table holds a position plus one."""
    groups, last = 0, len(slots) - 1
    for i in range(len(hashes)):
        slot = np.int64(hashes[i] >> _HALF) & last
        while slots[slot] and hashes[slots[slot] - 1] != hashes[i]:
            slot = (slot + 1) & last
        if slots[slot]:
            of[i] = of[slots[slot] - 1]
        else:
            slots[slot] = i + 1
            of[i], first[groups] = groups, i
            groups += 1
    return groups
