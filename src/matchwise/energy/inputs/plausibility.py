"""Checks on readings, the same for bills and intervals. Kernels can call those on one value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from matchwise.arrays import Bools, Ints
from matchwise.errors import MatchwiseError
from matchwise.runtime.kernels import subroutine

FILL_VALUES = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -9999.99, -99999.0, -999999.0)
# The seasons make use rise for six months running, but not for this many.
_FEWEST_RISES = 9
# A register falls only when it rolls over or is replaced.
_LEAST_RISES_A_FALL = 15
_FOR_EVER = 2**60

# What stands for a reading that its row marks as missing.
NO_READING = -999.0
# Runs of nines, and the limits of whole numbers, of either sign. A true reading may equal one.
POSSIBLE_CODES = (
    *(99.0, 99.9, 99.99, 999.0, 999.9, 999.99, 9999.0, 9999.9, 9999.99, 99999.0, 999999.0),
    *(32767.0, 32768.0, 65535.0, 2147483647.0, 4294967295.0),
)
# Such a value is a code if it is this many times the meter's furthest other reading of its sign.
CODE_MULTIPLE = 5
# Where arithmetic would disguise them, these are taken for codes without a look at the meter.
LIKELY_CODES = (
    *(-code for code in POSSIBLE_CODES),
    *(code for code in POSSIBLE_CODES if code >= 9999),
)


@subroutine
def is_fill_value(value: float) -> bool:
    """Whether a value as written, before any change of unit, is a code for "no reading"."""
    if value > -999:
        return False
    return value in FILL_VALUES


@subroutine
def may_be_code(value: float) -> bool:
    """Whether a value as written is a code, should it lie far outside its meter's readings."""
    return abs(value) >= POSSIBLE_CODES[0] and abs(value) in POSSIBLE_CODES


@subroutine
def is_missing_zero(use: float, is_electricity: bool, exports: bool) -> bool:
    """Whether a meter's ``use`` over a day or more is a zero that stands for no reading.

    A home always draws some electricity, unless its own generation ever ``exports``.
    """
    return use == 0 and is_electricity and not exports


def falls_too_often(falls: Ints, readings: Ints) -> Bools:
    """Mark the meters that are no registers, even if every step but these ``falls`` is a rise."""
    return np.asarray(readings - falls < _LEAST_RISES_A_FALL * falls)


def find_registers(
    rises: NDArray[Any], falls: NDArray[Any], column: str, remedy: str, sound: int = 0
) -> Bools:
    """Mark the meters whose values are running totals, and refuse them if they are the most.

    ``rises`` and ``falls`` count, for each meter, the steps from one reading to the next.
    ``sound`` counts any further meters that are known to be no registers.
    """
    is_judged = rises + falls >= _FEWEST_RISES
    is_register: Bools = is_judged & (rises >= _LEAST_RISES_A_FALL * falls)
    count = int(np.count_nonzero(is_register))
    if 2 * count > np.count_nonzero(is_judged) + sound:
        raise MatchwiseError(
            f"Column {column!r} only ever rises for {count:,} meters, so it seems to be a "
            f"cumulative register and not the use in each period. {remedy}"
        )
    return is_register


@subroutine
def replaced_at(meter: int, since: Ints, until: Ints, longest_handover: int) -> int:
    """When a newer meter stands in for this one. If none does, its readings are due for ever.

    ``since`` and ``until`` bound the readings of each of one home's meters.
    """
    time = _FOR_EVER
    for other in range(len(since)):
        if since[other] > since[meter] and since[other] >= until[meter] - longest_handover:
            time = min(time, max(since[other], until[meter]))
    return time
