"""Load impacts, from interval data to the evaluator's tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from matchwise.arrays import Ints
from matchwise.data.panel import NEVER
from matchwise.design.match import checked_method
from matchwise.design.method import Method
from matchwise.design.panel.matching import links_needed
from matchwise.energy.efficiency.homes import Homes, read_homes, with_controls_decided
from matchwise.energy.efficiency.matching import DEFAULT_METHOD
from matchwise.energy.efficiency.options import Options
from matchwise.energy.efficiency.review.checks import on_unenrolled
from matchwise.energy.inputs.account import CleaningAccount
from matchwise.energy.inputs.bills.months import first_day, month_of, option_day
from matchwise.energy.inputs.downloads import open_readings
from matchwise.energy.inputs.holidays import Holidays, holidays_among
from matchwise.energy.inputs.intervals.cleaning import IntervalRecord, ids_differ
from matchwise.energy.inputs.intervals.clocks import TimeZones
from matchwise.energy.inputs.intervals.layout import ROLES as INTERVAL_ROLES
from matchwise.energy.inputs.intervals.layout import checked_roles, find_interval_layout
from matchwise.energy.inputs.intervals.survey import survey_stamps
from matchwise.energy.inputs.intervals.times import MINUTE, place_of_zone, to_dates
from matchwise.energy.inputs.participants import ROLES as PARTICIPANT_ROLES
from matchwise.energy.inputs.participants import attrition_table, checked_recruitment
from matchwise.energy.load_shapes import evidence
from matchwise.energy.load_shapes.analysis import ShapeAnalysis
from matchwise.energy.load_shapes.history import is_term
from matchwise.energy.load_shapes.periods import named_periods
from matchwise.energy.load_shapes.result import LoadImpacts
from matchwise.energy.load_shapes.sums import read_sums
from matchwise.energy.load_shapes.timetable import Timetable
from matchwise.energy.response.review import of_influences
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, is_pandas, like
from matchwise.io.options import ReadOptions
from matchwise.io.partitions import Source, collected, frames_among, header
from matchwise.io.reader import FilePath, check_options
from matchwise.runtime.cluster import Client, connected
from matchwise.runtime.forks import refuse_broken_fork

_DATE_ROLES = ("enrolled", "installed", "unenrolled", "opened", "closed")
_HOME_ROLES = (*PARTICIPANT_ROLES, *_DATE_ROLES, "wave", "solar")
# A baseline is a year, and may end a year before enrolment if later readings are lacking.
_MOST_DAYS_BEFORE = 2 * 366


def load_impacts(
    intervals: Source,
    participants: FilePath | Frame,
    *,
    design: Literal["opt-in", "randomized"],
    timezone: str,
    periods: Mapping[str, str] | None = None,
    enrolled: str | None = None,
    first_month: str | None = None,
    last_month: str | None = None,
    segments: Sequence[str] = (),
    future_controls: bool | None = None,
    meter_timezone: str | None = None,
    stamps: Literal["start", "end"] | None = None,
    unit: str | None = None,
    zero_days: Literal["missing", "keep"] = "missing",
    columns: Mapping[str, str] | None = None,
    holidays: Holidays | None = None,
    method: Method | None = None,
    level: float = 0.9,
    seed: int = 0,
    client: Client = None,
    reading: ReadOptions | None = None,
) -> LoadImpacts:
    """Estimate how a lasting programme or tariff changed load, by hour, day type and season.

    Parameters
    ----------
    intervals
        Readings from before and after enrolment, every 15, 30 or 60 minutes: long (``id, start,
        kwh``) or wide (``id, date, he01..he24``). A frame, a file, a folder, a pattern or a list
        of files.
    participants
        ``id, treated, enrolled`` for participants and possible controls alike.
    design
        ``"opt-in"`` matches participants to controls. ``"randomized"`` keeps everyone assigned.
    timezone
        The programme's local time, such as ``"Europe/London"``.
    periods
        Named sets of hours to report, such as ``{"peak": "Jun-Sep Mon-Fri 16-21"}``. The last hour
        is the end, and is excluded. Holidays count as Sundays.
    enrolled
        The date on which every participant enrolled, when the participants have no such column.
    first_month
        The first month of impacts to report, such as 2013-07.
    last_month
        The last month of impacts to report.
    segments
        Columns of the participants, such as climate zone, within which homes are compared. Columns
        named segment and wave are used by default.
    future_controls
        Whether later participants serve as controls until they enrol. By default only when
        participants outnumber the other homes.
    meter_timezone
        The clock of stamps that carry no offset, needed where the data cannot settle
        it: ``"local"``, ``"UTC"``, ``"UTC-5"`` or any zone.
    stamps
        Whether stamps mark the start or the end of their intervals, if the header does not say.
    unit
        kWh, Wh, MWh, kW, W or MW, if neither the header nor a column of units says.
    zero_days
        Whether a home's readings that are zero for a day or more are missing, or true.
    columns
        Your names for roles, such as ``{"usage": "net", "enrolled": "Tariff start"}``.
    holidays
        A country or region (``"US"``, ``"GB-SCT"``), dates, a file of dates, or ``"none"``.
        By default the country or region of ``timezone``.
    method
        How to match an opt-in programme. By default four Euclidean neighbours, with replacement.
        A method that only weights is refused.
    level
        The confidence level of the intervals.
    seed
        Breaks ties, in methods that must.
    client
        A ``dask.distributed.Client``, or a scheduler's address, to read the intervals there.
    reading
        Settles what the files leave open, such as ``matchwise.ReadOptions(day_first=True)``.

    Returns
    -------
    LoadImpacts
        The reduction overall and by hour, period, season, day type and month, with the checks
        behind it. Its tables are pandas frames if an input was one, and otherwise polars frames.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_tariff(100, 300, days=56, percent=10)
    >>> result = mw.energy.load_impacts(
    ...     data.intervals,
    ...     data.participants,
    ...     design="opt-in",
    ...     timezone=data.timezone,
    ...     periods={"peak": "Mon-Fri 16-21"},
    ... )
    >>> low, high = result.by_period.select("percent_low", "percent_high").row(0)
    >>> low < 10 < high
    True
    """
    refuse_broken_fork()
    design = checked_recruitment(design)
    opt_in = design == "opt-in"
    method = _method_for(method, opt_in)
    zones = TimeZones.named(timezone, meter_timezone)
    named = named_periods(periods)
    columns = checked_roles(columns, {*_HOME_ROLES, *INTERVAL_ROLES}, {"usage": "net"})
    options = Options(
        enrolled=enrolled,
        first_month=first_month,
        last_month=last_month,
        segments=(segments,) if isinstance(segments, str) else tuple(segments or ()),
        future_controls=future_controls,
        level=level,
        seed=seed,
    )
    reported = _reported_days(options)
    reading = reading or ReadOptions()
    sources = intervals if isinstance(intervals, list | tuple) else [intervals]
    check_options(reading, *sources, participants)

    intervals = collected(intervals)
    partitions = open_readings(intervals, columns, reading)
    named_by_method = () if method is None else method.columns
    homes = read_homes(
        participants,
        options,
        columns,
        reading,
        readings=("intervals", header(partitions).names()),
        opt_in=opt_in,
        also_used=[name for name in named_by_method if not is_term(name)],
    )
    listed = homes.listed
    options = with_controls_decided(options, homes, opt_in)
    roles = {**columns, "id": listed.joined_on.readings}
    layout = find_interval_layout(partitions, roles, unit, stamps, zero_days)

    with connected(client) as cluster:
        survey = survey_stamps(partitions, layout, zones, cluster)
        days = _days_in_use(survey.local_days(zones.local), homes, reported, opt_in)
        days_off = holidays_among(days, holidays, zones.local, reading)
        starts = np.stack([homes.enrolled, homes.installed])[:, homes.dated_participants]
        is_southern = place_of_zone(zones.local).is_southern
        timetable = Timetable.of(days, days_off.days, starts, named, is_southern)
        sums, found = read_sums(survey, timetable, zones.local, listed.ids, cluster)
    if found.unlisted and not sums.hours.any():
        raise ids_differ(found.unlisted, listed.ids)
    found.refuse_heavy_loss(homes.treated)
    record = IntervalRecord.of(survey, [found], homes.treated)
    clock_findings = []
    if survey.unchecked_clock is not None:
        pool_shape = sums.mean_by_hour()
        clock_findings.append(survey.unchecked_clock.by_daily_shape(pool_shape, must_be_exact=True))

    analysis = ShapeAnalysis.of(
        sums,
        timetable,
        homes,
        first_day=reported.start,
        periods=named,
        method=method,
        options=options,
    )
    frames = frames_among({"intervals": intervals, "participants": participants})
    as_frame = partial(like, data=next(filter(is_pandas, frames.values()), None))
    figures, findings = _estimated(analysis, homes, record.account, as_frame)
    own_roles = {role: name for role, name in listed.roles.items() if role in _HOME_ROLES}
    return LoadImpacts(
        **figures,
        level=level,
        columns={**own_roles, **layout.roles},
        inputs=frames,
        settings={
            "design": design,
            "timezone": zones.local,
            "meter_timezone": zones.named_for_meters,
            "periods": {str(name): str(text) for name, text in (periods or {}).items()},
            "first_month": first_month,
            "last_month": last_month,
            "compared_within": list(homes.stratum_columns),
            "future_controls": options.future_controls,
            "reading_minutes": survey.reading_seconds // MINUTE,
            "unit": layout.unit,
            "zero_days": zero_days,
            "holidays": [str(day) for day in to_dates(days_off.days)],
            "method": None if method is None else method.description,
            "level": level,
            "seed": seed,
        },
        reading=(*record.decisions, *listed.reading, *days_off.reading),
        findings=(
            *record.findings,
            *clock_findings,
            *listed.findings,
            *days_off.findings,
            *findings,
        ),
    )


def _estimated(
    analysis: ShapeAnalysis,
    homes: Homes,
    account: CleaningAccount,
    as_frame: Callable[[pl.DataFrame], Frame],
) -> tuple[dict[str, Any], list[Finding]]:
    """Match and estimate. Return the result's figures and tables by name, and remarks on them."""
    ids = homes.listed.ids
    comparison = analysis.compare()
    attrition = analysis.attrition_after(comparison)
    tables = comparison.tables
    if tables is None or comparison.model is None:
        raise evidence.nothing_compared(attrition, comparison, account)
    placebo = evidence.placebo_table(analysis.placebo().tables, tables)
    balance = evidence.balance_table(analysis, comparison)
    lacking = evidence.without_season(analysis, comparison)
    in_baseline = ~pl.col("season").is_in(list(lacking))
    participant_count = len(comparison.homes(treated=True))
    figures = {
        **_headline(tables.overall),
        "participants": participant_count,
        "controls": len(comparison.homes(treated=False)),
        "hourly": as_frame(tables.hourly),
        "by_period": as_frame(tables.by_period),
        "by_season": as_frame(tables.by_season.with_columns(in_baseline=in_baseline)),
        "by_day_type": as_frame(tables.by_day_type),
        "by_month": as_frame(tables.by_month),
        "placebo": as_frame(placebo),
        "balance": as_frame(balance),
        "attrition": as_frame(attrition_table(attrition)),
        "cleaning": as_frame(account.table()),
        "matches": as_frame(evidence.matches_table(comparison.model, ids)),
    }

    opt_in = analysis.method is not None
    last_day = int(analysis.history.timetable.days[-1])
    findings = [
        *evidence.on_attrition(attrition, comparison),
        *evidence.on_seasons(lacking, participant_count, opt_in=opt_in),
        *evidence.on_solar(homes, analysis, comparison),
        *on_unenrolled(homes, comparison.homes(treated=True), last_day, opt_in=opt_in),
        *evidence.on_tables(tables),
        *of_influences(tables.influence, ids.gather(comparison.model.homes)),
        *evidence.on_placebo(placebo),
    ]
    if opt_in:
        findings.extend(evidence.on_baselines(analysis, comparison))
        findings.extend(evidence.on_balance(balance))
    return figures, findings


def _method_for(method: Method | None, opt_in: bool) -> Method | None:
    if method is None:
        return DEFAULT_METHOD if opt_in else None
    if not opt_in:
        raise MatchwiseError(
            "design='randomized' keeps everyone assigned, and matches nobody. Leave out method=."
        )
    method = checked_method(method)
    if not method.makes_links:
        raise links_needed(method)
    return method


def _reported_days(options: Options) -> range:
    start = -NEVER
    stop = NEVER
    if options.first_month is not None:
        start = int(first_day(month_of(option_day("first_month", options.first_month))))
    if options.last_month is not None:
        stop = int(first_day(month_of(option_day("last_month", options.last_month)) + 1))
    return range(start, stop)


def _days_in_use(days: Ints, homes: Homes, reported: range, opt_in: bool) -> Ints:
    """Those of the ``days`` with readings that a baseline or the report may need."""
    enrolments = homes.enrolled[homes.dated_participants]
    first_reported = max(enrolments.min(), reported.start)
    in_use: Ints = days[(days >= enrolments.min() - _MOST_DAYS_BEFORE) & (days < reported.stop)]
    dates = to_dates(np.array([days[0], days[-1], enrolments.min(), enrolments.max()]))
    spans = "The readings run from {} to {}, and enrolment from {} to {}.".format(*dates)
    if not (in_use >= first_reported).any():
        raise MatchwiseError(
            f"There are no readings after enrolment in the months to report. {spans} Check those "
            "dates, and any first_month= and last_month=."
        )
    if opt_in and in_use[0] >= enrolments.max():
        raise MatchwiseError(
            f"There are no readings from before enrolment, to match on. {spans} Add earlier "
            "readings: a year is best."
        )
    return in_use


def _headline(overall: pl.DataFrame) -> dict[str, Any]:
    row = overall.fill_null(np.nan).row(0, named=True)
    figures = {name: row[name] for name in ("reference_kw", "observed_kw")}
    for name in ("percent", "kw", "kwh"):
        figures[name] = row[name]
        figures[f"{name}_std_error"] = row[f"{name}_std_error"]
        figures[f"{name}_interval"] = (row[f"{name}_low"], row[f"{name}_high"])
        figures[f"{name}_p_value"] = row[f"{name}_p_value"]
    return figures
