"""When each home was in the programme, and when its readings were its own."""

from dataclasses import dataclass, replace

import numpy as np

from matchwise.arrays import Bools, Ints
from matchwise.data.panel import NEVER
from matchwise.energy.inputs.intervals.calendar import Calendar
from matchwise.energy.inputs.intervals.conventions import date_order_of
from matchwise.energy.inputs.intervals.load_table import LoadTable
from matchwise.energy.inputs.participants import (
    ACCOUNT_ROLES,
    ENROLLED_NAMES,
    UNENROLLED_NAMES,
    Participants,
)
from matchwise.energy.inputs.sources import attributed, holds_dates
from matchwise.findings import Finding
from matchwise.io.parsing import as_dates

ROLES = {
    "enrolled": ENROLLED_NAMES,
    "unenrolled": UNENROLLED_NAMES,
    **ACCOUNT_ROLES,
}


@dataclass(frozen=True)
class Membership:
    """Each home's days. One that is not known lies long before, or long after, any real day."""

    enrolled: Ints
    unenrolled: Ints
    opened: Ints
    closed: Ints
    findings: tuple[Finding, ...]

    def has_account(self, days: Ints) -> Bools:
        return np.asarray((self.opened <= days[0]) & (days[-1] <= self.closed))

    def is_member(self, days: Ints) -> Bools:
        """Mark the homes that were in the programme on all of these rising ``days``."""
        is_enrolled = (self.enrolled <= days[0]) & (days[-1] < self.unenrolled)
        return np.asarray(is_enrolled & self.has_account(days))

    def blank_other_occupants(self, table: LoadTable, calendar: Calendar) -> None:
        """Remove the loads from before an account was opened, and after it was closed."""
        days = calendar.days[np.flatnonzero(table.row_of >= 0)]
        for home in np.flatnonzero(~self.has_account(days) & (table.column_of >= 0)):
            is_outside = (days < self.opened[home]) | (days > self.closed[home])
            table.loads[is_outside, table.column_of[home]] = np.nan


def read_membership(homes: Participants) -> tuple[Membership, Participants]:
    """Also return ``homes`` with a record of how the dates were read."""
    if_blank = {"enrolled": -NEVER, "unenrolled": NEVER, "opened": -NEVER, "closed": NEVER}
    days = {}
    findings = []
    decisions = list(homes.reading)
    for role, blank in if_blank.items():
        column = homes.column(role)
        days[role] = np.full(len(homes.ids), blank, np.int64)
        if column is None:
            continue
        of_concern = column if role in ACCOUNT_ROLES else column.filter(homes.treated)
        if holds_dates(column):
            days[role][:] = as_dates(column).to_physical().fill_null(blank).to_numpy()
            decisions.extend(date_order_of(column))
        elif of_concern.n_unique() > 1:
            findings.append(_on_undated(column.name))
    membership = Membership(**days, findings=tuple(findings))
    return membership, replace(homes, reading=attributed(decisions, "participants"))


def _on_undated(column: str) -> Finding:
    message = (
        f"{column!r} marks some homes but gives no dates, so it was not used: they count in every "
        "event. Write each one's date there, or remove those homes from the participants."
    )
    return Finding("membership_undated", message, {"column": column})
