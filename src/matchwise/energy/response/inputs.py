"""Open a study's inputs, and check that they fit each other, before any long work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.method import Method
from matchwise.energy.inputs.downloads import open_readings
from matchwise.energy.inputs.intervals.layout import ROLES as INTERVAL_ROLES
from matchwise.energy.inputs.intervals.layout import (
    Edge,
    IntervalLayout,
    checked_roles,
    find_interval_layout,
)
from matchwise.energy.inputs.intervals.times import to_dates
from matchwise.energy.inputs.participants import ROLES as PARTICIPANT_ROLES
from matchwise.energy.inputs.participants import (
    Participants,
    read_participants,
)
from matchwise.energy.inputs.weather import STATION_NAMES, Weather, read_weather
from matchwise.energy.response.membership import ROLES as MEMBERSHIP_ROLES
from matchwise.energy.response.membership import Membership, read_membership
from matchwise.energy.response.scenarios import Scenarios, ScenarioSource, read_scenarios
from matchwise.energy.response.schedule import ROLES as EVENT_ROLES
from matchwise.energy.response.schedule import (
    Margins,
    Schedule,
    read_schedule,
    refuse_overlaps,
    while_enrolled,
    with_undispatched_controls,
)
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, resolve
from matchwise.io.options import ReadOptions
from matchwise.io.parsing import as_ids
from matchwise.io.partitions import Partition, Source, collected, frames_among, header
from matchwise.io.reader import FilePath, check_options
from matchwise.io.reading import Decision

EventDesign = Literal["opt-in", "randomized"]

# Our roles for the weather's columns, and what its reader calls them.
_WEATHER_ROLES = {"weather_date": "date", "temperature": "temperature", "station": "station"}
_HOME_ROLES = {"station": STATION_NAMES, **MEMBERSHIP_ROLES}
_ROLES = sorted(
    {*_HOME_ROLES, *INTERVAL_ROLES, *PARTICIPANT_ROLES, *EVENT_ROLES, *_WEATHER_ROLES, "scenario"}
)
_MOST_SEGMENTS = 100


@dataclass(frozen=True)
class EventInputs:
    """A study's inputs. Of the intervals, only the header has been read so far.

    Parameters
    ----------
    segments
        Marks each segment's participants among all homes.
    frames
        The inputs that were given as frames.
    """

    partitions: Sequence[Partition]
    layout: IntervalLayout
    homes: Participants
    segments: Mapping[str, Bools]
    membership: Membership
    schedule: Schedule
    design: EventDesign
    weather: Weather | None
    scenarios: Scenarios | None
    frames: Mapping[str, Frame]

    @property
    def columns(self) -> dict[str, str]:
        """The column behind each role."""
        return {**self.layout.roles, **self.homes.roles, **self.schedule.roles}

    @property
    def reading(self) -> list[Decision]:
        return [decision for table in self._tables for decision in table.reading]

    @property
    def findings(self) -> list[Finding]:
        of_tables = [finding for table in self._tables for finding in table.findings]
        return [*of_tables, *self.membership.findings]

    @property
    def _tables(self) -> list[Participants | Schedule | Weather]:
        return [table for table in (self.homes, self.schedule, self.weather) if table is not None]

    def temperatures(self, days: Ints) -> Floats:
        """Average the stations' temperatures, each weighted by its participants."""
        if self.weather is None:
            return np.full(len(days), np.nan)
        treated = self.homes.treated
        stations = self.homes.column("station")
        if stations is not None:
            stations = stations.filter(treated)
        by_station = self.weather.on(days)
        station_rows = self.weather.rows_for(stations, int(treated.sum()))
        weights = np.bincount(station_rows, minlength=len(by_station))
        with np.errstate(invalid="ignore"):
            means: Floats = weights @ np.nan_to_num(by_station) / (weights @ ~np.isnan(by_station))
        if np.isnan(means).all():
            first, last = to_dates(days[[0, -1]])
            raise MatchwiseError(f"The weather has none of the study's days, {first} to {last}.")
        return means


def open_inputs(
    intervals: Source,
    participants: FilePath | Frame,
    events: FilePath | Frame,
    weather: FilePath | Frame | None,
    *,
    zone: str,
    columns: Mapping[str, str],
    unit: str | None,
    stamps: Edge | None,
    zero_days: str,
    dispatch: str | None,
    design: EventDesign | None,
    margins: Margins,
    forecast: ScenarioSource | None,
    method: Method,
    options: ReadOptions,
) -> EventInputs:
    _check_roles(columns, has_weather=weather is not None)
    interval_sources = intervals if isinstance(intervals, list | tuple) else [intervals]
    check_options(options, *interval_sources, participants, events, weather, forecast)
    if forecast is not None and weather is None:
        raise MatchwiseError("forecast= needs the events' own temperatures. Give them as weather=.")
    if forecast is None and "scenario" in columns:
        raise MatchwiseError("The role 'scenario' in columns= needs forecast=. Leave it out.")

    intervals = collected(intervals)
    partitions = open_readings(intervals, columns, options)
    names = header(partitions).names()
    homes = read_participants(
        participants,
        readings=("intervals", names),
        roles=_HOME_ROLES,
        columns=columns,
        options=options,
        text=STATION_NAMES,
        need_controls=False,
    )
    homes = homes.using(_grouping_columns(homes, method))
    schedule = read_schedule(
        events, homes, zone, columns=columns, dispatch=dispatch, margins=margins, options=options
    )
    if schedule.group_column is not None:
        homes = homes.using([schedule.group_column])
    membership, homes = read_membership(homes)
    design, schedule = _with_design(design, schedule, homes, membership)
    refuse_overlaps(schedule.events)

    daily = None if weather is None else _read_weather(weather, zone, columns, options)
    scenarios = None
    if forecast is not None and daily is not None:
        scenarios = read_scenarios(
            forecast, daily.unit, zone, columns, options, shares_columns=True
        )

    columns = {**columns, "id": homes.joined_on.readings}
    sources = {
        "intervals": intervals,
        "participants": participants,
        "events": events,
        "weather": weather,
    }
    return EventInputs(
        partitions=partitions,
        layout=find_interval_layout(partitions, columns, unit, stamps, zero_days),
        homes=homes,
        segments=_segments(homes),
        membership=membership,
        schedule=schedule,
        design=design,
        weather=daily,
        scenarios=scenarios,
        frames=frames_among(sources),
    )


def group_labels(column: pl.Series) -> pl.Series:
    """Each home's group, as text. Homes with a blank form a group of their own."""
    return as_ids(column).fill_null("(blank)")


def _with_design(
    design: EventDesign | None, schedule: Schedule, homes: Participants, membership: Membership
) -> tuple[EventDesign, Schedule]:
    """Settle the design, and with it each event's participants and controls."""
    has_untreated = not homes.treated.all()
    enrolled = while_enrolled(schedule, membership)
    if has_untreated and design != "randomized":
        return "opt-in", enrolled

    randomized = with_undispatched_controls(enrolled, membership)
    if not any(event.controls.any() for event in randomized.events):
        raise MatchwiseError(
            "The participants table needs both treated homes and controls, but all "
            f"{len(homes.ids):,} of its homes are treated, and no event leaves any undispatched. "
            "List the homes that did not take part too, with 0, or say who was dispatched with a "
            "'group' column in both the events and the participants."
        )
    if design == "opt-in":
        raise MatchwiseError(
            "design='opt-in' needs homes that did not take part, listed with treated 0. To compare "
            "each event's homes with those that it did not dispatch, use design='randomized'."
        )
    if design is None:
        message = (
            "Every home is a participant, so those that an event did not dispatch are its "
            "controls. That is sound only if the groups were formed at random. If they were, say "
            "so with design='randomized'; if not, add homes that did not take part."
        )
        findings = (*randomized.findings, Finding("assumed_randomized", message))
        randomized = replace(randomized, findings=findings)
    return "randomized", randomized


def _check_roles(columns: Mapping[str, str], *, has_weather: bool) -> None:
    for role in checked_roles(columns, _ROLES, {"event_type": "band"}):
        if not has_weather and role in _WEATHER_ROLES and role not in _HOME_ROLES:
            raise MatchwiseError(
                f"columns= names the weather's {role!r}, but no weather was given. Give weather=, "
                "or leave that role out."
            )


def _read_weather(
    source: FilePath | Frame, zone: str, columns: Mapping[str, str], options: ReadOptions
) -> Weather:
    given = {own: columns[role] for role, own in _WEATHER_ROLES.items() if role in columns}
    return read_weather(source, zone=zone, columns=given, options=options)


def _grouping_columns(homes: Participants, method: Method) -> list[str]:
    """The participants' columns within which homes may be matched."""
    by_role = [homes.header.find(role) for role in ("segment", "station")]
    exact = [resolve(name, homes.table.columns, "exact column") for name in method.exact_columns]
    return [name for name in (*by_role, *exact) if name is not None]


def _segments(homes: Participants) -> dict[str, Bools]:
    column = homes.column("segment")
    if column is None:
        return {}
    segments = group_labels(column)
    names = segments.filter(homes.treated).unique().sort().to_list()
    if len(names) > _MOST_SEGMENTS:
        raise MatchwiseError(
            f"Column {column.name!r} puts the participants in {len(names):,} segments; a study "
            f"takes at most {_MOST_SEGMENTS}. Group them, or rename the column."
        )
    return {name: homes.treated & (segments == name).to_numpy() for name in names}
