"""Number the distinct ids and stamps among millions of rows, so that each is looked up once."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from matchwise.arrays import Ints
from matchwise.energy.inputs.intervals.times import zone_of
from matchwise.runtime.kernels import frozen, kernel, lean_kernel

# For each row, the number of its value among the distinct ones.
RowCodes = NDArray[np.int32]

# 2**64 over the golden ratio, which spreads keys evenly over a hash table (Fibonacci hashing).
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TABLE_FULL = -1


def number_rows(columns: pl.DataFrame) -> tuple[RowCodes, pl.DataFrame]:
    """Return a number for each row, and the distinct rows in the order of their numbers."""
    codes, first_rows = number_keys(_keys(columns))
    return codes, pl.DataFrame([_in_common_type(column) for column in columns[first_rows]])


def find_rows(wanted: pl.DataFrame, known: pl.DataFrame) -> Ints:
    """Return the row of ``known`` that equals each row of ``wanted``, or -1."""
    codes, first_rows = number_keys(_keys(pl.concat([known, wanted])))
    found = first_rows[codes[known.height :]]
    return np.where(found < known.height, found, -1)


def number_keys(chunks: Sequence[Ints]) -> tuple[RowCodes, Ints]:
    """Number the distinct keys as they appear. Return each row's number and each number's row."""
    codes = np.empty(sum(map(len, chunks)), np.int32)
    # A hash table that fits the processor's cache serves most partitions.
    for bits in (14, 19):
        first_rows = _number_with_table(chunks, bits, codes)
        if first_rows is not None:
            return codes, first_rows
    first_rows = _number_with_table(chunks, len(codes).bit_length() + 1, codes)
    assert first_rows is not None, "This table has room for a key in every row."
    return codes, first_rows


@kernel
def count_codes(codes: RowCodes, code_count: int) -> Ints:
    """Like ``np.bincount``, without its copy of the codes as 64-bit integers."""
    counts = np.zeros(code_count, np.int64)
    for code in codes:
        counts[np.uint32(code)] += 1
    return counts


def _keys(columns: pl.DataFrame) -> list[Ints]:
    """One 64-bit integer for each row, in chunks."""
    column = columns.to_series()
    # Among a partition's rows, two distinct values never share a 64-bit hash in practice.
    if columns.width > 1:
        keys = columns.hash_rows().reinterpret(signed=True)
    elif column.dtype == pl.Datetime and not column.has_nulls():
        keys = column.to_physical()
    else:
        keys = column.hash().reinterpret(signed=True)
    return [chunk.to_numpy() for chunk in keys.get_chunks()]


def _in_common_type(column: pl.Series) -> pl.Series:
    """Let files that store the same kind of value in different types be compared."""
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("us", zone_of(column)))
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    return column


def _number_with_table(chunks: Sequence[Ints], bits: int, codes: RowCodes) -> Ints | None:
    """Fill in ``codes`` and return each one's first row; None if 2**bits slots are too few."""
    slots = np.full(2**bits, -1, np.int32)
    # The table is never more than half full, which keeps its probes short.
    key_of_code, first_rows = np.empty((2, len(slots) // 2), np.int64)
    code_count = 0
    offset = 0
    for chunk in chunks:
        keys = frozen(chunk, np.int64)
        code_count = _number_chunk(
            keys, offset, code_count, bits, slots, key_of_code, first_rows, codes[offset:]
        )
        if code_count == _TABLE_FULL:
            return None
        offset += len(keys)
    return np.asarray(first_rows[:code_count])


@lean_kernel
def _number_chunk(
    keys: Ints,
    offset: int,
    code_count: int,
    bits: int,
    slots: RowCodes,
    key_of_code: Ints,
    first_rows: Ints,
    codes: RowCodes,
) -> int:
    """Number a chunk that starts at row ``offset``, and return the new count of codes.

    Indices are cast to unsigned types, which spares numba its check for negative ones.
    """
    one = np.uint64(1)
    shift = np.uint64(64 - bits)
    last_slot = np.uint64(len(slots) - 1)
    row = 0
    while row < len(keys):
        key = keys[row]
        slot = (np.uint64(key) * _HASH_MULTIPLIER) >> shift
        while slots[slot] >= 0 and key_of_code[slots[slot]] != key:
            slot = (slot + one) & last_slot
        if slots[slot] < 0:
            if code_count == len(first_rows):
                return _TABLE_FULL
            slots[slot] = code_count
            key_of_code[code_count] = key
            first_rows[code_count] = offset + row
            code_count += 1

        # A sorted file needs little hashing. The column that it is sorted by repeats each key,
        code = np.uint64(slots[slot])
        while row < len(keys) and keys[np.uint64(row)] == key:
            codes[np.uint64(row)] = code
            row += 1
        # and the other column runs through its keys in the same order again and again.
        code += one
        while (
            row < len(keys)
            and code < np.uint64(code_count)
            and keys[np.uint64(row)] == key_of_code[code]
        ):
            codes[np.uint64(row)] = code
            code += one
            row += 1
    return code_count
