"""A table with a row for each unit and period, or for each unit, laid out as a panel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.clusters import cluster_codes
from matchwise.data.columns import ColumnReader
from matchwise.data.covariates import Covariates, Variable, is_name, name_list, require_complete
from matchwise.data.formula import read_covariates
from matchwise.data.gaps import gap_findings, require_finite_or_missing, with_indicators
from matchwise.data.labels import read_labels
from matchwise.data.longitudinal import timing
from matchwise.data.longitudinal.periods import Periods, Spacing, distinct_values, read_periods
from matchwise.data.longitudinal.timing import UNKNOWN, FollowUpTimes, Status
from matchwise.data.panel import NEVER, Panel
from matchwise.data.sample import Missing, read_sampling_weights
from matchwise.data.treatment import read_treatment
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, listing
from matchwise.io.parsing import as_ids
from matchwise.io.reading import Decision, decisions_of, findings_of
from matchwise.options import require_choice
from matchwise.runtime import memory

_BYTES_PER_CELL = 32


@dataclass(frozen=True, kw_only=True)
class PanelColumns:
    """The role of each column, and how to read them: the arguments of ``match_panel``."""

    treatment: str | None = None
    covariates: str | Sequence[str] = ()
    unit: str | None = None
    time: str | None = None
    start: str | None = None
    end: str | None = None
    entry: str | None = None
    treated: object = None
    spacing: Spacing | None = None
    weights: str | None = None
    cluster: str | None = None
    missing: Missing = "error"

    def __post_init__(self) -> None:
        if not isinstance(self.covariates, str):
            object.__setattr__(self, "covariates", name_list(self.covariates, "covariates"))
        for role in ("unit", "time", "start", "end", "entry", "weights", "cluster"):
            name = getattr(self, role)
            if name is not None and not is_name(name):
                raise MatchwiseError(f"{role} should name one column, not be {name!r}.")
        require_choice("missing", self.missing, ("error", "drop", "indicator"))
        if self.spacing is not None:
            require_choice("spacing", self.spacing, ("calendar", "consecutive"))
        if self.treatment is None and self.start is None:
            raise MatchwiseError(
                "Say who is treated when: with a treatment that is 0 or 1 in each period, or with "
                "start= for a column of the times at which treatment starts."
            )
        if self.treatment is None and self.treated is not None:
            raise MatchwiseError("treated= names a value of the treatment. Name that column too.")
        if self.time is None:
            is_whole = None not in (self.start, self.end) and self.spacing is None
        else:
            is_whole = self.unit is not None and self.end is None and self.entry is None
        if not is_whole:
            raise MatchwiseError(
                "A table with a row for each unit and period needs unit= and time=, and may have "
                "spacing=. One with a row for each unit needs start= and end=, and may have "
                "entry=. Give one of these sets."
            )

    @property
    def given(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        values = {each.name: (getattr(self, each.name), each.default) for each in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """Where each unit and period stands in the data. Units are numbered in the order of ``ids``.

    Parameters
    ----------
    rows
        Periods by units: the row of the data, or -1.
    status
        Periods by units. None for a table with a row for each unit, which has ``times`` instead;
        its periods are then the distinct times at which someone starts.
    later_start
        Beside ``status``, the period in which a unit is known to start after the last, or infinity.
    """

    ids: pl.Series
    periods: Periods
    panel: Panel
    rows: Ints
    status: Status | None = None
    later_start: Floats | None = None
    times: FollowUpTimes | None = None
    switches_off: bool = False
    decisions: tuple[Decision, ...] = ()

    def spread(self, by_row: Floats) -> Floats:
        """A column as periods by units, with NaN where there is no row."""
        spread = by_row.take(self.rows).astype(float, copy=False)
        spread[self.rows < 0] = np.nan
        return spread

    def varies(self, by_row: Floats) -> Bools:
        """Whether each unit has different values in different periods."""
        if self.status is None:
            return np.zeros(len(self.ids), bool)
        return varies_over_time(self.spread(by_row))

    def by_unit(self, by_row: Floats) -> Floats:
        """For a column that does not vary within units, each unit's value."""
        if self.status is None:
            return by_row.take(self.rows[0, :])
        values: Floats = np.fmax.reduce(self.spread(by_row), axis=0)
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class PanelTable:
    """The checked columns of a panel. ``covariates`` and ``weights`` have an entry for each row.

    Parameters
    ----------
    clusters
        Each unit's cluster, numbered from 0: the unit itself, unless a column names others.
    sources, treatment_sources
        The columns that were read, and those among them that say who is treated when.
    """

    data: Frame
    columns: PanelColumns
    layout: Layout
    covariates: Covariates
    weights: Variable | None
    clusters: Ints
    sources: tuple[str, ...]
    treatment_sources: tuple[str, ...]
    reading: tuple[Decision, ...]
    findings: tuple[Finding, ...] = field(repr=False)

    @cached_property
    def reader(self) -> ColumnReader:
        return ColumnReader(self.data, id_columns=name_list(self.columns.unit, "unit"))

    @property
    def treatment(self) -> str:
        """What to call the treatment."""
        return str(self.columns.treatment or self.columns.start)


def read_panel_table(data: Frame, columns: PanelColumns) -> PanelTable:
    if len(data) == 0:
        raise MatchwiseError("The data has no rows. Check the file, or the filter that made it.")
    ids = name_list(columns.unit, "unit")
    of_treatment = ColumnReader(data, id_columns=ids)
    of_covariates = ColumnReader(data, id_columns=ids)
    others = ColumnReader(data, id_columns=ids)
    arm = None
    findings: tuple[Finding, ...] = ()
    if columns.treatment is not None:
        arm, findings = _read_arm(of_treatment, columns)
    start = None if columns.start is None else of_treatment.series(columns.start, "start column")
    if columns.time is None:
        layout = _one_row_each(others, columns, arm, start)
    else:
        layout = _long(others, columns, arm, start)
    covariates = Covariates((), ())
    marks_gaps = columns.missing == "indicator"
    if len(columns.covariates):
        covariates = read_covariates(columns.covariates, of_covariates, marks_gaps)
    for name in covariates.sources:
        if name in (*of_treatment.names_read, columns.end):
            raise MatchwiseError(
                f"The covariate {name!r} tells of the treatment, or of what came after its start. "
                "Remove it. Matches already share their treatment history."
            )
    _refuse_ever_treated(covariates, layout)
    if marks_gaps:
        every_row = np.arange(len(data))
        require_finite_or_missing(covariates.variables, every_row)
        findings += tuple(gap_findings(covariates.variables, every_row, ()))
        covariates = with_indicators(covariates)
    weights = None if columns.weights is None else read_sampling_weights(others, columns.weights)
    clusters = _clusters(others, columns.cluster, layout)
    readers = (others, of_treatment, of_covariates)
    sources = tuple(dict.fromkeys(name for reader in readers for name in reader.names_read))
    cleaning = [decision for reader in readers for decision in reader.decisions]
    reading = (*decisions_of(data), *cleaning, *layout.decisions)
    return PanelTable(
        data=data,
        columns=columns,
        layout=layout,
        covariates=covariates,
        weights=weights,
        clusters=clusters,
        sources=sources,
        treatment_sources=of_treatment.names_read,
        reading=reading,
        findings=(*findings_of(reading, sources), *findings, *covariates.findings),
    )


def _read_arm(reader: ColumnReader, columns: PanelColumns) -> tuple[Variable, tuple[Finding, ...]]:
    name = str(columns.treatment)
    if reader.has(name) and columns.treated is None:
        series = reader.series(name, "treatment")
        if series.dtype.is_numeric() or series.dtype.is_temporal():
            values = series.cast(pl.Float64).fill_nan(None).drop_nulls()
            if not values.is_between(0, 1).all() and values.n_unique() > 2:
                raise MatchwiseError(
                    f"The treatment {name!r} should be 0 or 1 in each period. If it holds the time "
                    f"at which treatment starts, give it as start={name!r} instead. For a dose, "
                    "write a condition such as 'dose > 0'."
                )
    treatment = read_treatment(reader, name, columns.treated, None)
    if columns.missing != "drop" or columns.start is not None:
        remedy = "Fill them in, or leave those rows out."
        if columns.start is None:
            remedy = "Fill them in, or count those rows as gaps with missing='drop'."
        require_complete([treatment.arm], remedy)
    return treatment.arm, treatment.findings


def _long(
    reader: ColumnReader, columns: PanelColumns, arm: Variable | None, start: pl.Series | None
) -> Layout:
    units = reader.series(str(columns.unit), "unit")
    if not units.dtype.is_numeric():
        units = as_ids(units.cast(pl.String))
    ids, unit_of_row = distinct_values(units, "unit")
    times = reader.series(str(columns.time), "time")
    periods, period_of_row, decision = read_periods(times, columns.spacing)
    memory.require(
        _BYTES_PER_CELL * len(periods) * len(ids),
        f"A panel of {len(ids):,} units by {len(periods):,} periods",
        "Use longer periods, such as months in place of days.",
    )
    rows = np.full((len(periods), len(ids)), -1)
    rows[period_of_row, unit_of_row] = np.arange(len(units))
    if np.count_nonzero(rows >= 0) < len(units):
        earlier = np.flatnonzero(rows[period_of_row, unit_of_row] != np.arange(len(units)))
        first = int(earlier[0])
        raise MatchwiseError(
            f"{len(earlier):,} rows repeat a unit and period. For one, {units.name!r} "
            f"{str(units[first])!r} has {times.name!r} {periods.label(period_of_row[first])!r} in "
            f"row {first + 1:,} and in row {rows[period_of_row[first], unit_of_row[first]] + 1:,}. "
            "Keep one row for each unit and period."
        )
    later_start = np.full(len(ids), np.inf)
    if start is None:
        assert arm is not None
        by_row = np.where(np.isnan(arm.values), UNKNOWN, arm.values).astype(np.int8)
        status = np.append(by_row, np.int8(UNKNOWN)).take(rows)
        rows[status == UNKNOWN] = -1
    else:
        ever_treated = None
        if arm is not None:
            ever_treated = (np.bincount(unit_of_row, arm.values) > 0)[unit_of_row]
        starts = np.append(timing.start_periods(start, periods, ever_treated), np.nan).take(rows)
        _require_constant(start.name, varies_over_time(starts), ids, "Give each unit one start.")
        first_treated = np.fmax.reduce(starts)
        status = (np.arange(len(periods))[:, None] >= first_treated).astype(np.int8)
        later_start = np.where(first_treated >= len(periods), first_treated, np.inf)
        if arm is not None:
            _require_agreement(arm, start.name, rows, status, ids)
    switches_off = timing.switches_off(status)
    if not switches_off:
        status = timing.with_gaps_filled(status)
    is_on = status == 1
    observed = rows >= 0
    cohort = np.where(is_on.any(axis=0), is_on.argmax(axis=0), NEVER)
    last_period = len(periods) - 1 - observed[::-1].argmax(axis=0)
    return Layout(
        ids=ids,
        periods=periods,
        panel=timing.panel_of(observed, cohort, last_period),
        rows=rows,
        status=status,
        later_start=later_start,
        switches_off=switches_off,
        decisions=(decision,),
    )


def _require_agreement(
    arm: Variable, start_name: str, rows: Ints, status: Status, ids: pl.Series
) -> None:
    """A treatment that changes over time must switch on when the start column says."""
    by_period = np.append(arm.values, np.nan).take(rows)
    differs = varies_over_time(by_period) & ((by_period != status) & (rows >= 0)).any(axis=0)
    if differs.any():
        raise MatchwiseError(
            f"{arm.name!r} and {start_name!r} disagree on when {differs.sum():,} units are "
            f"treated: {listing(ids.filter(differs).head(3))}. Give only the one that is right."
        )


def _refuse_ever_treated(covariates: Covariates, layout: Layout) -> None:
    """Who will ever be treated is not known before the start."""
    for variable in covariates.variables:
        if (
            variable.is_binary
            and not variable.is_constant
            and not layout.varies(variable.values).any()
        ):
            by_unit = layout.by_unit(variable.values) == variable.bounds[1]
            if np.ptp((by_unit == layout.panel.treated).astype(np.int8)) == 0:
                raise MatchwiseError(
                    f"The covariate {variable.name!r} tells exactly who is ever treated, so no "
                    "unit that never is could be a match. Remove it."
                )


def _one_row_each(
    reader: ColumnReader, columns: PanelColumns, arm: Variable | None, start: pl.Series | None
) -> Layout:
    assert start is not None
    data = reader.data
    ids = pl.int_range(len(data), eager=True)
    if columns.unit is not None:
        ids = reader.series(columns.unit, "unit")
        # This refuses ids that repeat.
        read_labels(data, [ids.name])
    ids, unit_of_row = distinct_values(ids, "unit")
    row_of_unit = np.argsort(unit_of_row)
    end = reader.series(str(columns.end), "end column")
    entry = None if columns.entry is None else reader.series(columns.entry, "entry column")
    by_row = timing.follow_up_times(start, end, entry, None if arm is None else arm.values == 1)
    times = FollowUpTimes(by_row.start[row_of_unit], by_row.end[row_of_unit])
    ticks = np.unique(times.start[np.isfinite(times.start)])
    shape = (len(ticks), len(ids))
    memory.require(
        2 * len(ticks) * len(ids),
        f"Forming {len(ticks):,} risk sets of {len(ids):,} units",
        "Round the times, as to days or weeks.",
    )
    cohort = np.where(np.isnan(times.start), NEVER, np.searchsorted(ticks, times.start))
    last_period = np.searchsorted(ticks, times.end, side="right") - 1
    return Layout(
        ids=ids,
        periods=Periods(pl.Series(start.name, ticks), ticks),
        panel=timing.panel_of(np.broadcast_to(True, shape), cohort, last_period),
        rows=np.broadcast_to(row_of_unit, shape),
        times=times,
    )


def _clusters(reader: ColumnReader, name: str | None, layout: Layout) -> Ints:
    if name is None:
        return np.arange(len(layout.ids))
    by_row = cluster_codes(reader.series(name, "cluster column")).astype(float)
    by_row[by_row < 0] = np.nan
    remedy = "Errors are clustered on units, so give each unit one cluster, such as its first."
    _require_constant(name, layout.varies(by_row), layout.ids, remedy)
    return np.nan_to_num(layout.by_unit(by_row), nan=-1).astype(np.int64)


def varies_over_time(spread: Floats) -> Bools:
    """For periods by units, whether each unit has two different values."""
    varies: Bools = np.fmax.reduce(spread, axis=0) > np.fmin.reduce(spread, axis=0)
    return varies


def _require_constant(name: str, varies: Bools, ids: pl.Series, remedy: str) -> None:
    if varies.any():
        raise MatchwiseError(
            f"{name!r} changes over time for {varies.sum():,} units: "
            f"{listing(ids.filter(varies).head(3))}. {remedy}"
        )
