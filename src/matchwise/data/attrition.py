"""Who was left out of a study, and why."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints


class Removal(NamedTuple):
    reason: str
    rows: Ints


class Unheld(NamedTuple):
    """How many rows of an ``arm`` (None for neither) a ``reason`` removed (None if kept)."""

    reason: str | None
    arm: bool | None
    rows: int


@dataclass(frozen=True, eq=False)
class Attrition:
    """The rules that removed rows, in order. A row counts under the first rule that it meets.

    Parameters
    ----------
    arm
        For every row: 1 if treated, 0 if a control, and NaN if neither.
    removals
        One for each rule, even if it removed nobody.
    unheld
        The rows of a large pool that stayed in its files. Counts include them.
    """

    arm: Floats
    removals: tuple[Removal, ...] = ()
    unheld: tuple[Unheld, ...] = ()

    @property
    def row_count(self) -> int:
        return len(self.arm) + sum(each.rows for each in self.unheld)

    @property
    def spare_controls(self) -> int:
        """The controls that no rule removed, but that stayed in their files."""
        return sum(each.rows for each in self.unheld if each.reason is None)

    @property
    def kept(self) -> Bools:
        kept = np.ones(len(self.arm), bool)
        for removal in self.removals:
            kept[removal.rows] = False
        return kept

    def without(self, reason: str, rows: Ints | Bools) -> "Attrition":
        """Record one more rule. ``rows`` are positions, or a mask over every row."""
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        removal = Removal(reason, positions[self.kept[positions]])
        return replace(self, removals=(*self.removals, removal))

    def total(self, treated: bool) -> int:
        """The size of one arm before any rule."""
        unheld = sum(each.rows for each in self.unheld if each.arm == treated)
        return int(np.count_nonzero(self.arm == treated)) + unheld

    def counts(self, *arms: bool) -> dict[str, int]:
        """How many rows each reason removed: of the ``arms`` named, or else of all rows."""
        counts: dict[str, int] = {}
        for reason, rows in self.removals:
            count = np.count_nonzero(np.isin(self.arm[rows], arms)) if arms else len(rows)
            counts[reason] = counts.get(reason, 0) + int(count)
        for why, arm, unheld in self.unheld:
            if why is not None:
                counts[why] = counts.get(why, 0) + (unheld if arm in arms or not arms else 0)
        return counts

    def dropped(self) -> tuple[Ints, Ints]:
        """The removed rows in ascending order, and for each the position of its removal."""
        removal_of = np.full(len(self.arm), -1)
        for position, removal in enumerate(self.removals):
            removal_of[removal.rows] = position
        rows = np.flatnonzero(removal_of >= 0)
        return rows, removal_of[rows]
