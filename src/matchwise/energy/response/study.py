"""Demand-response impacts, from interval data to the evaluator's tables."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from matchwise.arrays import Bools
from matchwise.design.method import Method
from matchwise.energy.inputs.holidays import Holidays, holidays_among
from matchwise.energy.inputs.intervals.calendar import Calendar
from matchwise.energy.inputs.intervals.cleaning import IntervalRecord, ReadingPass
from matchwise.energy.inputs.intervals.clocks import TimeZones
from matchwise.energy.inputs.intervals.gathering import read_loads, table_bytes
from matchwise.energy.inputs.intervals.survey import StampSurvey, survey_stamps
from matchwise.energy.inputs.intervals.times import MINUTE, to_dates
from matchwise.energy.inputs.participants import attrition_table, checked_recruitment
from matchwise.energy.response import review
from matchwise.energy.response.alignment import of_clock
from matchwise.energy.response.estimation.impacts import ImpactEstimator, ImpactTables
from matchwise.energy.response.estimation.loads import MatchedLoads
from matchwise.energy.response.estimation.models import MODELS, EventModel
from matchwise.energy.response.estimation.summary import stack_summaries, summarise
from matchwise.energy.response.estimation.validation import validate
from matchwise.energy.response.inputs import EventInputs, open_inputs
from matchwise.energy.response.proxies import ProxyDays, StudyDays, choose_proxies, describe_days
from matchwise.energy.response.result import EventImpacts
from matchwise.energy.response.scenarios import ScenarioSource
from matchwise.energy.response.schedule import Margins
from matchwise.energy.response.shapes import (
    DEFAULT_METHOD,
    LoadShapes,
    ShapeMatch,
    compare_whole_groups,
    load_shapes,
    match_homes,
    matching_method,
    require_both_groups,
)
from matchwise.energy.response.timeline import place_events
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, is_pandas, like
from matchwise.io.options import ReadOptions
from matchwise.io.partitions import Source
from matchwise.io.reader import FilePath
from matchwise.options import require_choice, require_count, require_number
from matchwise.runtime.cluster import Client, connected
from matchwise.runtime.forks import refuse_broken_fork
from matchwise.runtime.progress import tracker
from matchwise.runtime.threads import one_blas_thread
from matchwise.stats.estimate import effective_count

# Up to this size, every home's study days are gathered in the same pass as the matching days.
# Beyond it they take a pass of their own, for the matched homes alone.
ONE_PASS_BYTES = 1.2e9
_MOST_MARGIN_HOURS = 48


def events(
    intervals: Source,
    participants: FilePath | Frame,
    events: FilePath | Frame,
    *,
    timezone: str,
    design: Literal["opt-in", "randomized"] | None = None,
    before: float = 0,
    after: float = 0,
    meter_timezone: str | None = None,
    stamps: Literal["start", "end"] | None = None,
    ambiguous: Literal["error", "drop"] = "error",
    unit: str | None = None,
    zero_days: Literal["missing", "keep"] = "missing",
    columns: Mapping[str, str] | None = None,
    dispatch: str | None = None,
    weather: FilePath | Frame | None = None,
    forecast: ScenarioSource | None = None,
    holidays: Holidays | None = None,
    baseline_days: int = 5,
    method: Method | None = None,
    model: EventModel = "weather",
    level: float = 0.9,
    seed: int = 0,
    client: Client = None,
    reading: ReadOptions | None = None,
) -> EventImpacts:
    """Estimate how much events cut participants' load, against matched or randomised controls.

    Parameters
    ----------
    intervals
        Readings every 15, 30 or 60 minutes: long (``id, start, kwh``) or wide (``id, date,
        he01..he24``). A frame, a file, a folder, a pattern or a list of files.
    participants
        ``id, treated`` for participants and candidate controls, and perhaps ``segment``.
    events
        ``start, end`` (exclusive), and perhaps ``type``. Times without offsets are local,
        unless a header such as ``start_utc`` or a ``timezone`` column says otherwise.
    timezone
        The programme's local time, such as ``"Europe/London"``.
    design
        ``"opt-in"`` matches participants to homes that did not take part. ``"randomized"``
        compares each event's homes with all that it did not dispatch, participants included. By
        default opt-in, unless every home is a participant.
    before, after
        The hours before and after each event in which to measure pre-cooling and snapback.
    meter_timezone
        The clock of stamps that carry no offset, needed where the data cannot settle
        it: ``"local"``, ``"UTC"``, ``"UTC-5"`` or any zone.
    stamps
        Whether stamps mark the start or the end of their intervals, if the header does not say.
    ambiguous
        ``"drop"`` leaves out the hour that clocks repeat, if an event covers it and stamps
        cannot tell its two passes apart.
    unit
        kWh, Wh, MWh, kW, W or MW, if neither the header nor a column of units says.
    zero_days
        Whether a home's readings that are zero for a day or more are missing, or true.
    columns
        Your names for roles, such as ``{"usage": "net", "event_type": "band"}``.
    dispatch
        The events' column that says who was called: ids, or groups from the participants' column
        of the same name. ``"called=cohort"`` pairs columns whose names differ, and ``"all"`` is
        everyone. By default a column such as ``group``, or else everyone.
    weather
        Daily or hourly ``date, temperature``, for proxy days, homes' responses and forecasts.
    forecast
        ``scenario, temperature``: days to forecast an event for, such as 1-in-2 and 1-in-10.
    holidays
        A country or region (``"US"``, ``"GB-SCT"``), dates, a file of dates, or ``"none"``.
        By default the country or region of ``timezone``.
    baseline_days
        The proxy days that each event day is compared with.
    method
        By default four Euclidean neighbours, with replacement, within segment and station. Any
        method that matches will do, but none that only weights.
    model
        Difference in differences. ``"weather"`` matches and adjusts on load shape and on each
        home's response to weather, and ``"adjusted"`` on load shape alone. ``"difference"`` does
        not adjust, and ``"ratio"`` is its percentage version.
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
    EventImpacts
        The reduction overall and by hour, event, type and segment, with the checks behind it.
        Its tables are pandas frames if an input was one, and otherwise polars frames.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_events(100, 300, days=42, events=4, percent=12)
    >>> result = mw.energy.events(
    ...     data.intervals, data.participants, data.events, timezone=data.timezone
    ... )
    >>> low, high = result.percent_interval
    >>> low < 12 < high
    True
    >>> result.by_event["hours"].to_list()
    [3.0, 3.0, 3.0, 3.0]
    """
    refuse_broken_fork()
    require_choice("model", model, MODELS)
    if design is not None:
        design = checked_recruitment(design)
    require_number("before", before, 0, _MOST_MARGIN_HOURS)
    require_number("after", after, 0, _MOST_MARGIN_HOURS)
    require_choice("ambiguous", ambiguous, ("error", "drop"))
    require_count("baseline_days", baseline_days)
    require_count("seed", seed, 0)
    require_number("level", level, 0.5, 0.9999)
    zones = TimeZones.named(timezone, meter_timezone)
    zone = zones.local
    margins = Margins(float(before), float(after))
    options = reading or ReadOptions()
    method = matching_method(method)

    inputs = open_inputs(
        intervals,
        participants,
        events,
        weather,
        zone=zone,
        columns=columns or {},
        unit=unit,
        stamps=stamps,
        zero_days=zero_days,
        dispatch=dispatch,
        design=design,
        margins=margins,
        forecast=forecast,
        method=method,
        options=options,
    )
    homes = inputs.homes
    compare = _comparison(inputs, method, model, seed)

    with connected(client) as cluster:
        survey = survey_stamps(inputs.partitions, inputs.layout, zones, cluster)
        timeline = place_events(
            inputs.schedule.events, survey, zone, drop_ambiguous=ambiguous == "drop"
        )
        calendar = timeline.calendar
        dates = np.unique(calendar.days)
        days_off = holidays_among(dates, holidays, zone, options)
        # An event without readings has no estimate, but its days are still no ordinary days.
        event_days = np.concatenate([event.affected_days for event in inputs.schedule.events])
        temperatures = inputs.temperatures(dates)
        days = describe_days(calendar, timeline.readings, event_days, days_off.days, temperatures)
        proxies = choose_proxies(days, timeline.event_days, baseline_days)
        matching, loads, passes = _match(survey, calendar, days, proxies, inputs, compare, cluster)

    pandas_input = next(filter(is_pandas, inputs.frames.values()), None)
    as_frame = partial(like, data=pandas_input)
    temperature_unit = None if inputs.weather is None else inputs.weather.unit
    estimator = ImpactEstimator(timeline.windows, days, model, level, temperature_unit, zone)
    # Events run side by side, and a matrix product shared among threads rounds by their number.
    with one_blas_thread():
        everyone, segments = _estimate(estimator, loads, homes.treated, inputs.segments)
        validation = validate(loads, estimator, as_frame)

    scenarios = None
    if inputs.scenarios is not None:
        scenarios = everyone.forecaster.forecast(inputs.scenarios, pandas_input)
    control_weights = matching.links.weights.donor
    measured = [window.event for window in timeline.windows]
    (influence,) = everyone.totals[model].reduction_influence
    specifications = [
        summarise(total, name, level, {"model": name}) for name, total in everyone.totals.items()
    ]
    record = IntervalRecord.of(survey, passes, homes.treated)
    return EventImpacts(
        **vars(everyone.as_impacts(as_frame)),
        level=level,
        segments={name: tables.as_impacts(as_frame) for name, tables in segments.items()},
        by_segment=as_frame(_by_segment(everyone, segments)),
        specifications=as_frame(stack_summaries(specifications)),
        validation=validation,
        days=as_frame(proxies.table(days)),
        attrition=as_frame(attrition_table(matching.attrition)),
        cleaning=as_frame(record.account.table()),
        design=matching.design,
        scenarios=scenarios,
        columns=inputs.columns,
        effective_controls=effective_count(control_weights),
        most_uses=int(matching.links.use_counts.max()),
        inputs=inputs.frames,
        settings={
            "design": inputs.design,
            "before": before,
            "after": after,
            "timezone": zone,
            "meter_timezone": zones.named_for_meters,
            "reading_minutes": survey.reading_seconds // MINUTE,
            "period_minutes": calendar.period_seconds // MINUTE,
            "unit": inputs.layout.unit,
            "zero_days": zero_days,
            "holidays": [str(day) for day in to_dates(days_off.days)],
            "weather": weather is not None,
            "baseline_days": baseline_days,
            "method": matching.design.method.description,
            "model": model,
            "level": level,
            "seed": seed,
        },
        reading=(
            *record.decisions,
            *inputs.reading,
            *days_off.reading,
            *(() if scenarios is None else scenarios.reading),
        ),
        findings=(
            *record.findings,
            *of_clock(survey.unchecked_clock, everyone.hourly),
            *review.of_enrolment(inputs.membership.enrolled[homes.treated], proxies, int(dates[0])),
            *inputs.findings,
            *timeline.findings,
            *days_off.findings,
            *review.of_baselines(measured, proxies, baseline_days),
            *review.of_weather(measured, days),
            *matching.findings,
            *review.of_events(everyone.by_event),
            *review.of_influences(influence, homes.ids[matching.matched.distinct_homes]),
            *review.of_validation(validation, int(np.count_nonzero(control_weights))),
            *review.of_placebos(validation, level),
            *review.of_margins(everyone.energy, margins),
            *(() if scenarios is None else scenarios.findings),
        ),
    )


def _comparison(
    inputs: EventInputs, method: Method, model: EventModel, seed: int
) -> Callable[[LoadShapes], ShapeMatch]:
    """How participants get their controls, once their load shapes are known."""
    if inputs.design == "opt-in":
        with_slope = model == "weather"
        return partial(
            match_homes, homes=inputs.homes, method=method, with_slope=with_slope, seed=seed
        )
    if method != DEFAULT_METHOD:
        raise MatchwiseError(
            "A randomised study compares whole groups, and matches nobody. Leave method= out."
        )
    return partial(compare_whole_groups, homes=inputs.homes, events=inputs.schedule.events)


def _match(
    survey: StampSurvey,
    calendar: Calendar,
    days: StudyDays,
    proxies: ProxyDays,
    inputs: EventInputs,
    compare: Callable[[LoadShapes], ShapeMatch],
    client: Client,
) -> tuple[ShapeMatch, MatchedLoads, list[ReadingPass]]:
    """Match the homes, and gather the loads of those matched, in one or two passes."""
    homes = inputs.homes
    read = partial(read_loads, survey, calendar, homes.ids, client)
    every_home = np.arange(len(homes.ids))
    every_day = np.union1d(proxies.matching_days, proxies.estimation_days)
    fits_one_pass = table_bytes(calendar, every_day, len(every_home)) <= ONE_PASS_BYTES

    table, found = read(every_day if fits_one_pass else proxies.matching_days, every_home)
    found.refuse_heavy_loss(homes.treated)
    inputs.membership.blank_other_occupants(table, calendar)
    passes = [found]
    shapes = load_shapes(table, calendar, days, proxies, len(every_home))
    require_both_groups(shapes, homes, found.unlisted)
    matching = compare(shapes)
    del shapes
    if not fits_one_pass:
        del table  # The two tables need not be in memory together.
        table, found = read(proxies.estimation_days, np.sort(matching.matched.distinct_homes))
        inputs.membership.blank_other_occupants(table, calendar)
        passes.append(found)
    return matching, MatchedLoads.of(table, calendar, days, proxies, matching.matched), passes


def _estimate(
    estimator: ImpactEstimator, loads: MatchedLoads, treated: Bools, segments: Mapping[str, Bools]
) -> tuple[ImpactTables, dict[str, ImpactTables]]:
    """The tables of all participants, and of each segment that has any estimate."""
    advance = tracker("Estimating")
    everyone = estimator.estimate(loads, treated, list(MODELS))
    if everyone is None or everyone.overall["homes"] == 0:
        raise MatchwiseError(
            "No event could be measured: in their hours, no dispatched participant has a reading, "
            "a control with a reading, and baseline days of the same type. Check who was "
            "dispatched, and that the intervals cover both groups on event days and ordinary days."
        )
    if np.isnan(everyone.overall["kw"]):
        raise MatchwiseError(
            "model='ratio' divides by the controls' baseline load, which is near zero in some "
            "event hours. Use the default model."
        )
    by_segment = {}
    for done, (name, members) in enumerate(segments.items(), 1):
        advance(done / (len(segments) + 1))
        if not members[loads.matched.homes].any():
            continue
        tables = estimator.estimate(loads.for_participants(members), members, [estimator.model])
        if tables is not None:
            by_segment[name] = tables
    advance(1)
    return everyone, by_segment


def _by_segment(everyone: ImpactTables, segments: Mapping[str, ImpactTables]) -> pl.DataFrame:
    by_type = {name: tables.by_type for name, tables in segments.items()}
    if not by_type:
        # The table has no rows, but still has its columns.
        by_type[""] = everyone.by_type.clear()
    return pl.concat(
        table.select(pl.lit(name).alias("segment"), pl.all()) for name, table in by_type.items()
    )
