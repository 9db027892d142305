"""Which units are treated, and which are controls. Neither is ever guessed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from matchwise.arrays import Bools
from matchwise.data.columns import ColumnReader
from matchwise.data.covariates import Variable, is_name
from matchwise.data.expression import Expression
from matchwise.data.levels import Levels
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import listing

_SAYS_TREATED = re.compile(r"(yes|treat(ed|ment)|intervention|exposed|active)( group| arm)?", re.I)
_SAYS_CONTROL = re.compile(
    r"(no$|control|comparison|placebo|un(treated|exposed)|not treated)", re.I
)
_SIGNS_OF_A_CONDITION = r"[<>=&|~`]|\b(and|or|not|in|is)\b"


@dataclass(frozen=True, eq=False)
class Treatment:
    """Each row's ``arm``: 1 if treated, 0 if a control, and NaN otherwise.

    ``left_out`` marks the rows that have a value, but one of the ``other_levels``.
    """

    arm: Variable
    findings: tuple[Finding, ...] = ()
    left_out: Bools | None = None
    other_levels: Sequence[str] = ()

    def first(self, count: int) -> "Treatment":
        """The treatment of the first ``count`` rows."""
        if count == len(self.arm.values):
            return self
        left_out = None if self.left_out is None else self.left_out[:count]
        return replace(self, arm=self.arm.take(slice(count)), left_out=left_out)


def is_condition(text: str, columns: ColumnReader) -> bool:
    return not columns.has(text) and bool(re.search(_SIGNS_OF_A_CONDITION, text))


def require_treatment_name(treatment: object) -> None:
    if not is_name(treatment):
        raise MatchwiseError(
            "The treatment should be a column's name or a condition such as 'visits >= 1', not a "
            f"{type(treatment).__name__}. Add it to the data as a column."
        )


def read_treatment(
    columns: ColumnReader, treatment: str, treated: object, control: object
) -> Treatment:
    """Read a column, whose levels ``treated`` and ``control`` choose, or else a condition."""
    groups = read_arms(columns, treatment, treated, control)
    for answer, extent in ((1, "no row"), (0, "every row")):
        if not (groups.arm.values == answer).any():
            raise MatchwiseError(
                f"The treatment {groups.arm.name!r} holds for {extent}, so there are not two "
                "groups to compare. Change the condition."
            )
    return groups


def read_arms(columns: ColumnReader, treatment: str, treated: object, control: object) -> Treatment:
    """The same for part of a table, in which a condition may hold for all rows or none."""
    require_treatment_name(treatment)
    text = str(treatment)
    if not is_condition(text, columns):
        return _from_column(columns.series(text, "treatment"), treated, control)
    holds = Expression(text, columns, "treatment").condition()
    if treated is not None or control is not None:
        raise MatchwiseError(
            f"The condition {text!r} already says who is treated. Remove treated= and control=, "
            "or name a column as the treatment."
        )
    return Treatment(Variable(text, holds))


def _from_column(series: pl.Series, treated: object, control: object) -> Treatment:
    name = series.name
    is_numeric = series.dtype.is_numeric() or series.dtype == pl.Boolean
    if treated is None and control is None and is_numeric:
        flags = Variable(name, series.cast(pl.Float64).to_numpy())
        if flags.bounds == (0, 1) and flags.is_binary:
            return Treatment(flags)
    levels = _Arms.of(series, "treatment")
    treated_levels, control_levels = levels.split(treated, control)
    arm = np.full(len(series), np.nan)
    arm[np.isin(levels.positions, treated_levels)] = 1
    arm[np.isin(levels.positions, control_levels)] = 0
    findings = (levels.coding(treated_levels, control_levels),)
    others = levels.others([*treated_levels, *control_levels])
    left_out = np.isin(levels.positions, others) if others else None
    return Treatment(Variable(name, arm), findings, left_out, levels.names(others))


class _Arms(Levels):
    """A treatment column's levels."""

    def split(self, treated: object, control: object) -> tuple[list[int], list[int]]:
        """The treated levels and the control levels. One left over may go without saying."""
        if len(self.labels) < 2:
            found = f": {listing(self.labels)}" if self.labels else ""
            raise MatchwiseError(
                f"The treatment {self.column!r} should have two values, treated and control, but "
                f"has {len(self.labels)}{found}. Check the column, or the filter that made it."
            )
        treated_levels = self.chosen(treated, "treated")
        control_levels = self.chosen(control, "control")
        if not treated_levels and not control_levels:
            treated_levels = self._level_meaning_true()
        both = sorted(set(treated_levels) & set(control_levels))
        if both:
            raise MatchwiseError(
                f"treated= and control= both name {listing(self.names(both))}. "
                "Put each value in one group."
            )
        if treated_levels and control_levels:
            return treated_levels, control_levels
        rest = self.others([*treated_levels, *control_levels])
        if len(rest) != 1:
            raise self._unsettled(treated_levels, rest)
        return treated_levels or rest, control_levels or rest

    def coding(self, treated: Sequence[int], control: Sequence[int]) -> Finding:
        groups = {"treated": self.names(treated), "control": self.names(control)}
        phrases = [
            f"{listing(names)} {'is' if len(names) == 1 else 'are'} {group}"
            for group, names in groups.items()
        ]
        data = {group: names[0] if len(names) == 1 else names for group, names in groups.items()}
        message = f"In {self.column!r}, {' and '.join(phrases)}."
        return Finding("treatment_coding", message, data, "note")

    def _level_meaning_true(self) -> list[int]:
        true = self.find(True)
        if len(self.labels) > 2 or true is None or self.find(False) in (None, true):
            return []
        # A file may store "Treated" as 0, and then its labels and its codes disagree.
        false = 1 - true
        if _SAYS_CONTROL.match(self.labels[true]) or _SAYS_TREATED.fullmatch(self.labels[false]):
            return []
        return [true]

    def _unsettled(self, treated: Sequence[int], rest: Sequence[int]) -> MatchwiseError:
        values = listing(self.labels)
        if not rest:
            return MatchwiseError(
                f"Every value of the treatment {self.column!r} is in one group: {values}. "
                "Leave some for the other."
            )
        if len(self.labels) == 2:
            return MatchwiseError(
                f"The treatment {self.column!r} has the values {values}. "
                "Say which one means treated, with treated=."
            )
        column = self.column if self.column.isidentifier() else f"`{self.column}`"
        if not self.are_numbers:
            condition = f"{column} in {self.names(treated or rest[-1:])}"
        elif treated:
            condition = f"{column} in [{', '.join(self.names(treated))}]"
        else:
            condition = f"{column} >= {self.labels[len(self.labels) // 2]}"
        return MatchwiseError(
            f"The treatment {self.column!r} has {len(self.labels):,} values: {values}. Say which "
            "to compare, with treated= and control=; each takes one value or several, and the "
            "others are left out. To compare some values with all the rest, make the treatment a "
            f"condition, such as {condition!r}."
        )
