"""Columns of any type as the numbers that matching works on."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Literal

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io import parsing
from matchwise.io.frames import listing
from matchwise.runtime import memory

MOST_COLUMNS = 2_000
MISSING_LEVEL = "(missing)"
# Values that differ by no more than this share of their size count as the same.
ROUNDING = 4 * float(np.finfo(np.float64).eps)
_MICROSECONDS_A_DAY = 86_400e6
_NANOSECONDS_AN_HOUR = 3_600e9
_MOST_FAULTS_NAMED = 20
# Among so few units, distinct values are no sign of an identifier.
_FEW_UNITS = 20


class MissingValuesError(MatchwiseError):
    """Some columns have gaps where they may not."""


@dataclass(frozen=True, eq=False)
class Variable:
    """One covariate. Dates count days from 1970; categories hold positions in ``levels``.

    A missing value is NaN. ``precision`` is the relative rounding of the type that held the values.
    Once a number is ``completed``, ``filled`` marks the values that only stand in for gaps.
    """

    name: str
    values: Floats
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[str, ...] = ()
    precision: float = float(np.finfo(np.float64).eps)
    filled: Bools | None = None

    @property
    def key(self) -> tuple[str, bool]:
        """What tells variables apart: one column may serve both as amounts and as categories."""
        return self.name, self.kind == "category"

    @cached_property
    def bounds(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    @property
    def is_complete(self) -> bool:
        return all(map(math.isfinite, self.bounds))

    @property
    def is_constant(self) -> bool:
        """Whether the values differ by no more than rounding."""
        low, high = self.bounds
        return bool(high - low <= ROUNDING * max(abs(low), abs(high)))

    @cached_property
    def is_binary(self) -> bool:
        low, high = self.bounds
        # A look at the first few values settles most columns.
        for values in (self.values[:64], self.values):
            if not ((values == low) | (values == high)).all():
                return False
        return True

    @property
    def observed(self) -> Floats:
        """The values, with NaN again in place of any fill."""
        return self.values if self.filled is None else np.where(self.filled, np.nan, self.values)

    def completed(self) -> "Variable":
        """The variable with a level for a category's gaps, or with its mean in a number's.

        The mean moves with the origin and the unit, so that neither can matter.
        """
        gaps = np.isnan(self.values)
        if not gaps.any():
            return self
        if self.kind == "category":
            level = MISSING_LEVEL
            while level in self.levels:
                level = f"({level})"
            codes = np.where(gaps, len(self.levels), self.values)
            # Taking every row drops the levels that no unit has.
            return replace(self, values=codes, levels=(*self.levels, level)).take(slice(None))
        # Sorted, so that the rows' order has no say even in the last digit.
        known = np.sort(self.values[~gaps])
        mean = (known / len(known)).sum().clip(known[0], known[-1]) if len(known) else 0.0
        return replace(self, values=np.where(gaps, mean, self.values), filled=gaps)

    def take(self, rows: Ints | slice) -> "Variable":
        if self.filled is not None:
            return replace(self, values=self.observed[rows], filled=None).completed()
        values = self.values[rows]
        if self.kind != "category" or np.isnan(values).any():
            return replace(self, values=values)
        used, codes = np.unique(values, return_inverse=True)
        levels = tuple(self.levels[int(code)] for code in used)
        return replace(self, values=codes.astype(float), levels=levels)

    def expanded(self, *, every_level: bool = False) -> list["Variable"]:
        """The variable as numbers: itself, or an indicator for each level.

        No level serves as a reference, which would make distances depend on the choice. Of two
        levels either indicator says it all, so the first is left out unless ``every_level``.
        """
        if self.kind != "category":
            return [self]
        if len(self.levels) > MOST_COLUMNS:
            raise MatchwiseError(
                f"Covariate {self.name!r} has {len(self.levels):,} categories; the limit is "
                f"{MOST_COLUMNS:,}. If it identifies units, pass it as the id; if it marks places "
                "or periods, match on it with exact=."
            )
        memory.require(
            8 * len(self.values) * len(self.levels),
            f"Making an indicator for each of the {len(self.levels):,} levels of {self.name!r}",
            "Match on it with exact=, or group its levels.",
        )
        first = 1 if len(self.levels) == 2 and not every_level else 0
        nan_if_missing = self.values * 0
        return [
            Variable(f"{self.name}={self.levels[code]}", (self.values == code) + nan_if_missing)
            for code in range(first, len(self.levels))
        ]


@dataclass(frozen=True, eq=False)
class Covariates:
    """Variables, and the numeric columns that they expand to.

    ``sources`` names the columns of the data that were read, and ``constants`` the variables
    that were left out for not varying.
    """

    variables: tuple[Variable, ...]
    sources: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    constants: tuple[str, ...] = ()

    @cached_property
    def numeric(self) -> tuple[Variable, ...]:
        numeric = tuple(part for variable in self.variables for part in variable.expanded())
        if len(numeric) > MOST_COLUMNS:
            raise MatchwiseError(
                f"The covariates expand to {len(numeric):,} columns; the limit is "
                f"{MOST_COLUMNS:,}. Use fewer, or match on large categories with exact=."
            )
        return numeric

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.numeric]

    @property
    def columns(self) -> list[Floats]:
        return [variable.values for variable in self.numeric]

    def take(self, rows: Ints) -> "Covariates":
        return replace(self, variables=tuple(variable.take(rows) for variable in self.variables))

    def without_constants(self) -> "Covariates":
        constant = [variable.name for variable in self.variables if variable.is_constant]
        if not constant:
            return self
        if len(constant) == len(self.variables):
            raise MatchwiseError(
                f"Every covariate is constant ({listing(constant)}), so there is nothing to match "
                "on. Choose covariates that differ between units."
            )
        finding = Finding(
            "constant_covariates",
            f"Left out {listing(constant)}: the same for every unit.",
            {"columns": constant},
            "note",
        )
        varying = tuple(variable for variable in self.variables if not variable.is_constant)
        return replace(
            self,
            variables=varying,
            findings=(*self.findings, finding),
            constants=(*self.constants, *constant),
        )


def is_name(value: object) -> bool:
    """Whether ``value`` can name a column. pandas allows whole numbers."""
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def name_list(names: str | Sequence[str] | None, option: str) -> tuple[str, ...]:
    """One column name or several, as a tuple."""
    if names is None:
        return ()
    if is_name(names):
        return (str(names),)
    if not hasattr(names, "__iter__") or hasattr(names, "columns"):
        raise MatchwiseError(f"{option} should name columns, not be a {type(names).__name__}.")
    return tuple(str(name) for name in names)


def to_variable(series: pl.Series, remark: Callable[[Finding], None] = lambda _: None) -> Variable:
    """Numbers and booleans stay, dates count days, and other text is a category."""
    name = series.name
    if series.dtype == pl.String:
        series = _typed_from_text(series, remark)
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        variable = Variable(name, series.cast(pl.Float64).to_numpy())
        if series.dtype == pl.Float32:
            variable = replace(variable, precision=float(np.finfo(np.float32).eps))
        if series.dtype.is_integer() and _numbers_the_rows(variable):
            remark(_identifier_like(name))
        return variable
    if series.dtype in (pl.Date, pl.Datetime):
        return Variable(name, series.dt.epoch("us").to_numpy() / _MICROSECONDS_A_DAY, "date")
    if series.dtype == pl.Duration:
        return Variable(name, series.dt.total_microseconds().to_numpy() / _MICROSECONDS_A_DAY)
    if series.dtype == pl.Time:
        return Variable(name, series.cast(pl.Int64).to_numpy() / _NANOSECONDS_AN_HOUR)
    variable = category(series)
    if len(variable.levels) > max(_FEW_UNITS, series.count() / 2):
        remark(_identifier_like(name))
    return variable


def to_times(series: pl.Series) -> Variable:
    """A column of times: dates however they are written, or else as ``to_variable`` reads it."""
    return to_variable(parsing.as_datetimes(series) if parsing.holds_dates(series) else series)


def category(series: pl.Series) -> Variable:
    """Treat each distinct value as a level. Blank text is missing."""
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise MatchwiseError(
            f"Column {series.name!r} holds values of type {series.dtype}. "
            "Convert it to numbers, dates or text."
        )
    if series.dtype.is_float():
        series = series.fill_nan(None)
    elif series.dtype in (pl.String, pl.Categorical):
        series = series.cast(pl.String).str.strip_chars().replace("", None)
    levels = series.drop_nulls().unique().sort()
    codes = series.replace_strict(levels, np.arange(len(levels)), return_dtype=pl.Float64)
    if series.dtype.is_float():
        # NumPy writes each at its stored precision, so a 32-bit 0.1 stays "0.1".
        labels = tuple(str(level).removesuffix(".0") for level in levels.to_numpy())
    else:
        labels = tuple(str(level) for level in levels)
    return Variable(series.name, codes.cast(pl.Float64).to_numpy(), "category", labels)


def find_level(levels: Sequence[str], text: str) -> int | None:
    """The position of the level so spelled, or else of the only one that differs just in case."""
    if text in levels:
        return levels.index(text)
    folded = text.strip().casefold()
    alike = [position for position, level in enumerate(levels) if level.casefold() == folded]
    return alike[0] if len(alike) == 1 else None


def require_complete(variables: Iterable[Variable], remedy: str, rows: Ints | None = None) -> None:
    """Raise, naming columns and counts, if any value is missing or infinite among ``rows``."""
    faults = {}
    for variable in variables:
        if variable.is_complete:
            continue
        gaps = np.flatnonzero(~np.isfinite(variable.values))
        if rows is not None:
            gaps = gaps[np.isin(gaps, rows)]
        if len(gaps):
            faults[variable.name] = f"{len(gaps):,}, first in row {gaps[0] + 1:,}"
    if not faults:
        return
    named = [f"{name!r} ({fault})" for name, fault in faults.items()]
    places = ", ".join(named[:_MOST_FAULTS_NAMED])
    if len(named) > _MOST_FAULTS_NAMED:
        places += f" and {len(named) - _MOST_FAULTS_NAMED:,} more"
    raise MissingValuesError(f"Values are missing or infinite in {places}. {remedy}")


def _typed_from_text(series: pl.Series, remark: Callable[[Finding], None]) -> pl.Series:
    kind = parsing.looks_like(series)
    if kind is None:
        return series
    typed = parsing.as_numbers(series) if kind == "numbers" else parsing.as_datetimes(series)
    remark(
        Finding(
            "stored_as_text",
            f"Column {series.name!r} holds {kind} stored as text, and was read as {kind}. "
            f"If they are categories, write C({series.name}) in a formula.",
            {"column": series.name},
        )
    )
    return typed


def _numbers_the_rows(variable: Variable) -> bool:
    """Whether the values are consecutive whole numbers, each used once."""
    low, high = variable.bounds
    size = len(variable.values)
    return size > _FEW_UNITS and high - low == size - 1 and len(np.unique(variable.values)) == size


def _identifier_like(name: str) -> Finding:
    return Finding(
        "identifier_like",
        f"Covariate {name!r} looks like an identifier: hardly any units share a value. "
        "If it is one, pass it as the id instead.",
        {"column": name},
    )
