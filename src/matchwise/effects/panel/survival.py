"""Risk-set matching: a time to an event, counted from each start of treatment."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.covariates import is_name, to_times, to_variable
from matchwise.data.longitudinal.table import PanelTable
from matchwise.design.estimand import attained
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.stacked import stacked_design
from matchwise.effects.effect import Effect
from matchwise.effects.outcomes.coding import event_levels
from matchwise.effects.outcomes.reading import event_of, with_event
from matchwise.effects.outcomes.survival import Survival, read_status
from matchwise.errors import MatchwiseError
from matchwise.findings import FOR_IMBALANCE, FOR_OVERLAP, Finding
from matchwise.io.parsing import as_numbers
from matchwise.io.reading import findings_of
from matchwise.merging import said_once
from matchwise.stats.survival.life_table import CENSORED, COMPETING, EVENT


def estimate_risk_sets(
    estimate: Callable[..., Effect], design: PanelDesign, survival: Survival, **options: Any
) -> Effect:
    """Lay the members out as an ordinary design, and apply the ordinary ``estimate`` to it."""
    table = design.table
    members = design.stack.pooled
    if not is_name(survival.time):
        raise MatchwiseError("On a panel, the time of a Survival is one column.")
    time_name = design.column_name(str(survival.time), "time")
    levels = event_levels(_status_column(design, survival.status), "status")
    status_name = levels.column
    event = event_of(survival, options.pop("event", None))
    if event is not None:
        survival = with_event(survival, event)
    coding = read_status(survival, levels, table.reader.has, partial(_status_column, design))

    layout = table.layout
    if layout.times is None:
        rows, ends = _last_contacts(table, survival, time_name, coding.status)
        # A control that is never treated has a follow-up that stops after the last period.
        own_starts = np.append(layout.periods.ticks, np.inf)[members.follow_up_stop]
    else:
        rows = layout.rows[0]
        ends = _times_since_entry(table, survival, time_name)[rows]
        _refuse_later_ends(design, time_name, ends > layout.times.end * (1 + 1e-9))
        own_starts = np.nan_to_num(layout.times.start, nan=np.inf)[members.units]
    origins = layout.periods.ticks[members.cohort]
    time = ends[members.units] - origins
    _refuse_earlier_ends(design, time_name, members.units[time < 0])
    until_treated = own_starts - origins
    is_treated_first = ~members.treated & (until_treated < time)
    time = np.where(is_treated_first, until_treated, time)
    # To start on some day, a unit has to live through part of it. So treatment counts from the
    # end of that day, and events on it count for neither arm.
    is_uncounted = is_treated_first | (time == 0)
    status = np.where(is_uncounted, CENSORED, coding.status[rows[members.units]])
    if COMPETING in status and EVENT not in status:
        raise MatchwiseError(
            f"By {status_name!r}, no unit in the design has the event after a start of treatment, "
            "though some have a competing one. Check event=."
        )

    columns = [pl.Series(_clock(design), time), pl.Series(status_name, status)]
    warnings = tuple(finding for finding in design.findings if finding.severity == "warning")
    stacked = replace(stacked_design(design, members, columns), findings=warnings)
    if table.columns.missing == "drop" and options.get("missing") is None:
        options["missing"] = "drop"
    recoded = Survival(
        _clock(design), status_name, event=EVENT, censored=CENSORED, horizon=survival.horizon
    )
    effect = estimate(stacked, recoded, **options)
    censored = int(np.count_nonzero(is_treated_first & (stacked.weights > 0)))
    at_start = members.treated & (time == 0) & (coding.status[rows[members.units]] == EVENT)
    # The ordinary estimate saw our codes for the status, and not the user's.
    of_effect = [finding for finding in effect.findings if finding.code != "event_coding"]
    cleaning = [each for each in table.reader.decisions if each not in design.reading]
    of_reading = findings_of(cleaning, [time_name, status_name, str(survival.competing)])
    findings = (*of_reading, *coding.findings, *of_effect, *_same_day_events(int(at_start.sum())))
    return replace(
        effect,
        event=coding.event,
        estimand=attained("ATT", effect.units, design.targets_total),
        units_total=design.targets_total,
        design=design,
        reading=(*design.reading, *cleaning),
        findings=(*_with_panel_remedies(findings), _how_counted(censored)),
    )


def _status_column(design: PanelDesign, name: str) -> pl.Series:
    table = design.table
    name = design.column_name(name, "status")
    if name in (*table.treatment_sources, *table.covariates.sources):
        raise MatchwiseError(
            f"The status {name!r} is among the columns that were matched on. Match again "
            "without it."
        )
    return table.reader.series(name)


def _with_panel_remedies(findings: Sequence[Finding]) -> list[Finding]:
    """The usual next steps are trimming and ``compare``, which a panel does not have."""
    reworded = []
    for finding in said_once(findings):
        message = finding.message.replace(FOR_OVERLAP, "Match within a caliper.")
        message = message.replace(FOR_IMBALANCE, "Try method=Entropy().")
        reworded.append(replace(finding, message=message))
    return reworded


def _last_contacts(
    table: PanelTable, survival: Survival, time_name: str, status: Floats
) -> tuple[Ints, Floats]:
    """For each unit of a long table: the row that tells how its follow-up ended, and when.

    That is its last row or, where the time is the row's own period, its first with an event.
    """
    if survival.start is not None:
        raise MatchwiseError(
            "On a panel, time counts from each start of treatment. Leave start= out of Survival."
        )
    layout = table.layout
    series = table.reader.series(time_name)
    times = layout.spread(layout.periods.ticks_of(series))
    statuses = layout.spread(status)
    is_known = np.isfinite(times) & np.isfinite(statuses)
    period = len(times) - 1 - is_known[::-1].argmax(axis=0)
    if time_name == layout.periods.labels.name:
        has_ended = is_known & (statuses != CENSORED)
        period = np.where(has_ended.any(axis=0), has_ended.argmax(axis=0), period)
    units = np.arange(len(period))
    ends = np.where(is_known.any(axis=0), times[period, units], np.nan)
    return layout.rows[period, units], ends


def _times_since_entry(table: PanelTable, survival: Survival, time_name: str) -> Floats:
    """For each row. Beside dates of entry, a number counts days since entry already."""
    series = table.reader.series(time_name)
    times = to_times(series)
    if times.kind == "category":
        times = to_variable(as_numbers(series))
    entry_name = survival.start or table.columns.entry
    entry = None if entry_name is None else to_times(table.reader.series(entry_name))
    if entry is not None and entry.kind == times.kind:
        return times.values - entry.values
    if times.kind == "date":
        raise MatchwiseError(
            f"The time {time_name!r} holds dates, but the design counts time since entry. Name a "
            "column of such times, or match with dates as start=, end= and entry=."
        )
    return times.values


def _refuse_earlier_ends(design: PanelDesign, time_name: str, units: Ints) -> None:
    if not len(units):
        return
    layout = design.table.layout
    remedy = f"Match with end={time_name!r}."
    if layout.times is None:
        remedy = "Give the time on the same clock as the periods, and remove the rows after it."
    raise MatchwiseError(
        f"By {time_name!r}, the follow-up of {len(np.unique(units)):,} units (such as "
        f"{str(layout.ids[int(units[0])])!r}) ends before a start of treatment at which the design "
        f"takes them to be at risk. {remedy}"
    )


def _refuse_later_ends(design: PanelDesign, time_name: str, is_later: Bools) -> None:
    """The design does not know who was treated after the end that it was given."""
    if is_later.any():
        raise MatchwiseError(
            f"{time_name!r} runs past {design.table.columns.end!r}, the end of follow-up in the "
            f"design, for {is_later.sum():,} units. Give both in the same unit, and match with the "
            "latest follow-up as end=."
        )


def _clock(design: PanelDesign) -> str:
    unit = design.table.layout.periods.unit
    return "time since start" if unit == "number" else f"{unit}s since start"


def _same_day_events(count: int) -> tuple[Finding, ...]:
    if not count:
        return ()
    message = (
        f"{count:,} of the treated have the event at the very time of their start. Such events "
        "count in neither arm, since treatment is taken to act from the end of that day. If it "
        "came first, as an operation does, move each start half a day earlier."
    )
    return (Finding("events_at_start", message, {"units": count}),)


def _how_counted(censored: int) -> Finding:
    message = (
        "Time counts from each start of treatment, for the treated unit and its controls alike, "
        "and a unit is counted once for each start in which it takes part. A control is censored "
        f"when it is itself treated, which cuts {censored:,} matches short."
    )
    return Finding("risk_sets", message, {"censored_controls": censored}, "note")
