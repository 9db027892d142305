"""Declaring a time to an event, and reading its columns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.covariates import name_list, to_variable
from matchwise.data.levels import Levels
from matchwise.effects.defaults import default_correction
from matchwise.effects.outcomes.coding import Coding, event_levels, status_coding
from matchwise.effects.outcomes.columns import OutcomeReader
from matchwise.effects.outcomes.follow_up import FollowUp
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import listing
from matchwise.io.parsing import as_datetimes, holds_dates
from matchwise.options import require_number
from matchwise.stats.survival.life_table import CENSORED, COMPETING, Exits

Values = float | str | Sequence[float | str]
_MOST_GAP_IN_BLANKS = 0.5


@dataclass(frozen=True)
class Survival:
    """An outcome that is the time to an event, which follow-up may end before.

    Parameters
    ----------
    time
        The column of time from the start of follow-up to the event, or to the last contact.
        Of several columns, each unit's first that is not blank counts.
    status
        The column that says how follow-up ended. 0 is censored, and values other than that and
        the ``event`` are competing events.
    event
        The status of the event. Labels such as Yes and No, or Dead and Alive, speak for themselves.
    horizon
        The time at which risks are compared. Later events are ignored.
    censored
        The status, or statuses, of those who left without any event, if not 0.
    competing
        The statuses that rule the event out. If they are named, no other may occur. Or else a
        column that says who had a competing event.
    start
        The column with the start of follow-up, if ``time`` is its end. Dates give days.

    Examples
    --------
    >>> import matchwise as mw
    >>> design = mw.match(mw.datasets.cohort(), "statin", ["age", "diabetes"])
    >>> mw.estimate(design, mw.Survival("years", "died", horizon=5)).scale
    'difference'
    >>> mw.estimate(design, mw.Survival("years", "died")).scale
    'hazard'
    """

    time: str | Sequence[str]
    status: str
    _: KW_ONLY
    event: Values = 1
    horizon: float | None = None
    censored: Values | None = None
    competing: Values | None = None
    start: str | None = None

    def __post_init__(self) -> None:
        if self.horizon is not None:
            require_number("horizon", self.horizon)
            if not 0 < self.horizon < math.inf:
                raise MatchwiseError(f"horizon should be a time after 0, not {self.horizon!r}.")
        if not name_list(self.time, "time"):
            raise MatchwiseError("A Survival needs a column of times.")
        if self.event is None:
            raise MatchwiseError("event should be the status that marks the event, such as 1.")


def read_survival(reader: OutcomeReader, survival: Survival, *, is_corrected: bool) -> FollowUp:
    levels = event_levels(reader.series(survival.status), "status")
    time = _time(reader, survival)
    coding = read_status(survival, levels, reader.design.sample.reader().has, reader.series)
    _require_times_for_both(levels.column, time, coding.status)
    known = reader.known(time + coding.status)
    time = np.where(known, time, 0)
    status = np.where(known, coding.status, CENSORED).astype(np.int64)
    horizon = None if survival.horizon is None else float(survival.horizon)
    if horizon is not None:
        status[time > horizon] = CENSORED
        time = np.minimum(time, horizon)
    return FollowUp(
        name=levels.column,
        known=known,
        columns=tuple(reader.names),
        event=coding.event,
        horizon=horizon,
        findings=(*reader.findings, *coding.findings),
        exits=Exits.of(time, status),
        clock=reader.names[1] if survival.start is None else _clock(reader, survival.start),
        pools_censoring=not is_corrected and bool(default_correction(reader.design, None)),
    )


def read_status(
    survival: Survival,
    levels: Levels,
    has_column: Callable[[str], bool],
    series_of: Callable[[str], pl.Series],
) -> Coding:
    """How each row's follow-up ended, from the status's ``levels`` and any competing column."""
    competing = survival.competing
    # A word names a column only if it is no status.
    if isinstance(competing, str) and levels.find(competing) is None and has_column(competing):
        coding = status_coding(levels, survival.event, survival.censored, None)
        return _with_competing_column(coding, event_levels(series_of(competing), "competing event"))
    return status_coding(levels, survival.event, survival.censored, competing)


def _time(reader: OutcomeReader, survival: Survival) -> Floats:
    """The first of the time's columns that is not blank."""
    ends = [reader.series(name) for name in name_list(survival.time, "time")]
    time, *others = (_since_start(reader, end, survival.start) for end in ends)
    for other in others:
        time = np.where(np.isnan(time), other, time)
    return time


def _since_start(reader: OutcomeReader, end: pl.Series, start_name: str | None) -> Floats:
    if start_name is None:
        if holds_dates(end):
            raise MatchwiseError(
                f"The time {end.name!r} holds dates. Name the column in which follow-up begins "
                "with start=, to count the days between them."
            )
        return reader.durations(end)
    start = reader.series(start_name, may_be_matched_on=True)
    if holds_dates(start) or holds_dates(end):
        first, last = (to_variable(as_datetimes(each)).values for each in (start, end))
    else:
        first, last = (reader.numbers(each) for each in (start, end))
    return reader.not_negative(last - first, f"The end {end.name!r} is before {start.name!r}")


def _clock(reader: OutcomeReader, start_name: str) -> str:
    start = reader.design.sample.column(start_name)
    return "days" if holds_dates(start) else f"time since {start.name}"


def _require_times_for_both(name: str, time: Floats, status: Floats) -> None:
    """A date of death is blank for survivors. Leaving them out would keep only the dead."""
    if not np.isnan(time).any():
        return
    groups = {"are censored": status == CENSORED, "have an event": status > CENSORED}
    if not all(members.any() for members in groups.values()):
        return
    blank = {who: float(np.isnan(time[members]).mean()) for who, members in groups.items()}
    if np.ptp(list(blank.values())) > _MOST_GAP_IN_BLANKS:
        who = max(blank, key=blank.__getitem__)
        raise MatchwiseError(
            f"The time is blank for {blank[who]:.0%} of the units that {who} by {name!r}. Every "
            "unit needs the time at which its follow-up ended. If that is in another column, list "
            f"both, as in Survival(['death_date', 'last_contact'], {name!r})."
        )


def _with_competing_column(coding: Coding, levels: Levels) -> Coding:
    """Those without the event who have the one in ``levels`` left by that, uncensored."""
    try:
        rival = status_coding(levels, 1, None, None)
    except MatchwiseError:
        raise MatchwiseError(
            f"The competing event {levels.column!r} has the values {listing(levels.labels, 20)}, "
            "which do not say plainly who had it. Recode it as 1 for those who did and 0 for the "
            "rest, with blanks where it is unknown."
        ) from None
    happened = rival.status > CENSORED
    rival_status = np.where(happened, COMPETING, rival.status)
    status = np.where(coding.status == CENSORED, rival_status, coding.status)
    values = levels.names(np.unique(levels.positions[happened]).astype(int).tolist())
    message = (
        f"For units without the event, {listing(values) or 'no value'} in {levels.column!r} says "
        "that a competing event ended their follow-up, at their time."
    )
    data = {"column": levels.column, "values": values}
    doubts = [finding for finding in rival.findings if finding.severity == "warning"]
    findings = (*coding.findings, Finding("competing_column", message, data, "note"), *doubts)
    return Coding(status, coding.event, findings)
