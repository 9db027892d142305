"""The cleaning rules by name, and how compiled code drops a bill under one of them.

A meter's bills are those from ``low`` up to ``high``. A rule marks a bill as dropped and adds it to
a ``tally``, and `compact` then closes the gaps.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from matchwise.arrays import Floats
from matchwise.energy.inputs.account import CleaningAccount, Tally
from matchwise.energy.inputs.bills.bills import DROPPED, BillArrays
from matchwise.runtime.kernels import subroutine
from matchwise.runtime.progress import tracker
from matchwise.runtime.threads import in_parallel

_PIECE = 10_000

# A tally has these two rows, and a column for each rule.
COUNT = 0
ENERGY = 1


class BillRule(IntEnum):
    """The rules, numbered by their places in a tally."""

    BLANK = 0
    REVERSED = 1
    DUPLICATE = 2
    FILL_VALUE = 3
    REPLACED = 4
    CONFLICT = 5
    REGISTER = 6
    CONTAINED = 7
    MERGED = 8
    UNSETTLED = 9
    ZERO = 10
    LENGTH = 11
    EXTREME = 12
    OUTSIDE = 13
    METER_MISSING = 14
    KEPT = 15
    TRIMMED = 16
    NEGATIVE = 17


_REMOVED_BY = {
    BillRule.BLANK: "Blank use or date",
    BillRule.REVERSED: "Ends before it starts",
    BillRule.DUPLICATE: "Exact duplicate",
    BillRule.FILL_VALUE: "Fill value, such as -999",
    BillRule.REPLACED: "Replaced, reversed or summed",
    BillRule.CONFLICT: "Conflicts with another row",
    BillRule.REGISTER: "Cumulative reading that gives no use",
    BillRule.CONTAINED: "Within another bill",
    BillRule.MERGED: "Estimate merged into the next read",
    BillRule.UNSETTLED: "Estimate not settled within 70 days",
    BillRule.ZERO: "Zero electricity use",
    BillRule.LENGTH: "Too short or too long",
    BillRule.EXTREME: "Extreme use",
    BillRule.OUTSIDE: "Outside the account's dates",
    BillRule.METER_MISSING: "Another of the home's meters has no bill",
}
_KEPT_BY = {
    BillRule.TRIMMED: "Kept, less days already billed",
    BillRule.NEGATIVE: "Kept, with negative use",
}
# Rules that remove a row but lose none of its information.
_HARMLESS = (BillRule.DUPLICATE, BillRule.REPLACED, BillRule.MERGED)


def new_tallies() -> Floats:
    """A tally for controls, and one for participants."""
    return np.zeros((2, 2, len(BillRule)))


def tallied_in_pieces(
    kernel: Callable[[tuple[int, int], Floats], None], size: int, task: str
) -> Floats:
    """Run ``kernel(span, tallies)`` over ``range(size)`` on all threads, and add up the tallies."""

    def run(start: int) -> Floats:
        tallies = new_tallies()
        kernel((start, min(start + _PIECE, size)), tallies)
        return tallies

    # Pieces of a fixed size, so that no sum of energy depends on the number of threads.
    total: Floats = np.sum(in_parallel(run, range(0, size, _PIECE), tracker(task)), axis=0)
    return total


def account_of(tallies: Floats, unit: str) -> CleaningAccount:
    controls, participants = tallies

    def under(rule: BillRule) -> Tally:
        return Tally(
            participants=int(participants[COUNT, rule]),
            controls=int(controls[COUNT, rule]),
            participants_energy=float(participants[ENERGY, rule]),
            controls_energy=float(controls[ENERGY, rule]),
        )

    return CleaningAccount(
        noun="bills",
        unit=unit,
        removed={text: under(rule) for rule, text in _REMOVED_BY.items()},
        kept=under(BillRule.KEPT),
        harmless=[_REMOVED_BY[rule] for rule in _HARMLESS],
        remarks=[(text, under(rule)) for rule, text in _KEPT_BY.items()],
    )


@subroutine
def count(tally: Floats, rule: BillRule, use: float) -> None:
    tally[COUNT, rule.value] += 1
    tally[ENERGY, rule.value] += abs(use)


@subroutine
def drop(bills: BillArrays, i: int, tally: Floats, rule: BillRule) -> None:
    bills.rank[i] = DROPPED
    count(tally, rule, bills.use[i])


@subroutine
def drop_without_energy(bills: BillArrays, i: int, tally: Floats, rule: BillRule) -> None:
    """For a row whose value is not energy, or has passed to another bill."""
    bills.rank[i] = DROPPED
    count(tally, rule, 0.0)


@subroutine
def compact(bills: BillArrays, low: int, high: int) -> int:
    """Move the bills that are kept to the front, and return the new ``high``."""
    kept = low
    for i in range(low, high):
        if bills.rank[i] != DROPPED:
            if kept < i:
                swap(bills, kept, i)
            kept += 1
    return kept


@subroutine
def swap(bills: BillArrays, i: int, j: int) -> None:
    bills.start[i], bills.start[j] = bills.start[j], bills.start[i]
    bills.end[i], bills.end[j] = bills.end[j], bills.end[i]
    bills.use[i], bills.use[j] = bills.use[j], bills.use[i]
    bills.rank[i], bills.rank[j] = bills.rank[j], bills.rank[i]


@subroutine
def days_of(bills: BillArrays, i: int) -> int:
    days: int = bills.end[i] - bills.start[i]
    return days
