"""Compiled loops over readings. NaN is a missing reading; infinity, readings that conflict."""

import numpy as np
from numpy.typing import NDArray

from matchwise.arrays import Bools, Floats, Ints
from matchwise.search.compiled import kernel, lean_kernel

Loads = NDArray[np.float32]
Codes = NDArray[np.int32]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def number_distinct(keys: Ints) -> tuple[Codes, Ints]:
    """Number the distinct keys as they appear. Return each key's number and each number's row."""
    codes = np.empty(len(keys), np.int32)
    # A table that stays in the cache serves most partitions; the last size serves any.
    for bits in (14, 19, len(keys).bit_length() + 1):
        known, numbers = np.empty(1 << bits, np.int64), np.full(1 << bits, -1, np.int32)
        firsts = np.empty(1 << (bits - 1), np.int64)
        if (count := _number(keys, bits, known, numbers, firsts, codes)) >= 0:
            break
    return codes, firsts[:count]


@lean_kernel
def _number(keys: Ints, bits: int, known: Ints, numbers: Codes, firsts: Ints, codes: Codes) -> int:
    count, shift, last = 0, np.uint64(64 - bits), np.uint64(len(known) - 1)
    for row in range(len(keys)):
        key = keys[row]
        at = (np.uint64(key) * _GOLDEN) >> shift
        while numbers[at] >= 0 and known[at] != key:
            at = (at + np.uint64(1)) & last
        if numbers[at] < 0:
            if count == len(firsts):
                return -1
            known[at], numbers[at], firsts[count] = key, count, row
            count += 1
        codes[row] = numbers[at]
    return count


@kernel
def count_each(codes: Codes, size: int) -> Ints:
    counts = np.zeros(size, np.int64)
    for code in codes:
        counts[code] += 1
    return counts


@lean_kernel
def pick(
    ids: Codes,
    stamps: Codes,
    values: Floats,
    of_id: Ints,
    of_stamp: Ints,
    scale: float,
    cells: Ints,
    loads: Loads,
) -> int:
    """Copy the wanted readings to ``cells`` and ``loads``, and return how many they are.

    A reading's cell is the sum of what its id and its stamp stand for; -1 marks the unwanted.
    """
    kept = 0
    for row in range(len(values)):
        time = of_stamp[stamps[row]]
        if time < 0:
            continue
        home, load = of_id[ids[row]], np.float32(values[row] * scale)
        if home >= 0 and np.isfinite(load):
            cells[kept], loads[kept] = time + home, load
            kept += 1
    return kept


@lean_kernel
def store(table: Loads, cells: Ints, loads: Loads) -> int:
    """Put readings in their cells, with the same outcome in any order. Return the repeats."""
    repeats = 0
    for row in range(len(cells)):
        held, load = table[cells[row]], loads[row]
        if np.isnan(held):
            table[cells[row]] = load
        elif held == load:
            repeats += 1
        else:
            table[cells[row]] = np.inf
    return repeats


@kernel
def mean_load(table: Loads, rows: Ints, homes: Ints, least: float) -> Floats:
    """Average the table's rows that each row of ``rows`` lists (-1 lists none), for ``homes``.

    A home that has less than the share ``least`` of those readings gets NaN.
    """
    means = np.zeros((len(rows), len(homes)))
    counts = np.empty(len(homes), np.int32)
    for out in range(len(rows)):
        counts[:] = 0
        listed = 0
        for row in rows[out]:
            if row >= 0:
                listed += 1
                for n in range(len(homes)):
                    load = table[row, homes[n]]
                    if not np.isnan(load):
                        means[out, n] += load
                        counts[n] += 1
        for n in range(len(homes)):
            enough = counts[n] > 0 and counts[n] >= least * listed
            means[out, n] = means[out, n] / counts[n] if enough else np.nan
    return means


@kernel
def weigh(
    present: Bools, participants: int, group: Ints, source: Ints, donor: Ints, groups: int
) -> Floats:
    """Weigh the homes in each period. The first ``participants`` columns are participants.

    One who is present and has a match present weighs 1, and shares as much among those matches.
    ``group``, ``source`` and ``donor`` are as in ``Matches``.
    """
    weights = np.zeros(present.shape)
    size, reach, share = np.empty(groups), np.empty(groups), np.empty(groups)
    for row in range(len(present)):
        size[:] = reach[:] = share[:] = 0
        for home in range(len(group)):
            size[group[home]] += present[row, home]
        for link in range(len(source)):
            reach[source[link]] += size[donor[link]]
        for link in range(len(source)):
            if reach[source[link]] > 0:
                share[donor[link]] += size[source[link]] / reach[source[link]]
        for home in range(len(group)):
            if present[row, home]:
                own = group[home]
                weights[row, home] = min(reach[own], 1.0) if home < participants else share[own]
    return weights
