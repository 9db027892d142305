"""Tables of impacts: by period, by event, for the average event and over all event hours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from matchwise.arrays import Bools, Floats, Ints
from matchwise.energy.inputs.intervals.calendar import Calendar
from matchwise.energy.inputs.weather import Unit
from matchwise.energy.response.estimation.energy import EnergyTables, estimate_energy
from matchwise.energy.response.estimation.loads import MatchedLoads
from matchwise.energy.response.estimation.models import EventModel
from matchwise.energy.response.estimation.summary import Summary, stack_summaries, summarise
from matchwise.energy.response.estimation.sums import LoadSums, a_few_at_a_time, sum_by_period
from matchwise.energy.response.estimation.temperature import (
    TemperatureSums,
    temperature_sums,
    usual_hours,
)
from matchwise.energy.response.forecast import Forecaster, TemperatureFit
from matchwise.energy.response.proxies import StudyDays
from matchwise.energy.response.result import Impacts
from matchwise.energy.response.timeline import PHASES, EventWindow
from matchwise.io.frames import Frame


@dataclass(frozen=True)
class ImpactTables:
    """The tables for one set of participants.

    Parameters
    ----------
    totals
        The sums over all event hours, under each model that was asked for.
    overall
        Their summary under the study's own model.
    """

    totals: Mapping[EventModel, LoadSums]
    overall: Mapping[str, float]
    by_type: pl.DataFrame
    by_event: pl.DataFrame
    hourly: pl.DataFrame
    average_event: pl.DataFrame
    energy: EnergyTables | None
    forecaster: Forecaster

    def as_impacts(self, as_frame: Callable[[pl.DataFrame], Frame]) -> Impacts:
        overall = self.overall
        energy = self.energy
        return Impacts(
            percent=overall["percent"],
            percent_std_error=overall["percent_std_error"],
            percent_interval=(overall["percent_low"], overall["percent_high"]),
            percent_p_value=overall["percent_p_value"],
            kw=overall["kw"],
            kw_std_error=overall["kw_std_error"],
            kw_interval=(overall["kw_low"], overall["kw_high"]),
            kw_p_value=overall["kw_p_value"],
            reference_kw=overall["reference_kw"],
            observed_kw=overall["observed_kw"],
            mw=overall["mw"],
            mw_dispatched=overall["mw_dispatched"],
            homes=overall["homes"],
            event_count=int(self.by_type["events"].sum()),
            event_hours=float(self.by_type["hours"].sum()),
            by_type=as_frame(self.by_type),
            by_event=as_frame(self.by_event),
            hourly=as_frame(self.hourly),
            average_event=as_frame(self.average_event),
            energy=None if energy is None else as_frame(energy.overall),
            energy_by_type=None if energy is None else as_frame(energy.by_type),
            energy_by_event=None if energy is None else as_frame(energy.by_event),
            _forecaster=self.forecaster,
        )


class _EventRows(NamedTuple):
    by_event: Summary
    hourly: Summary


@dataclass(frozen=True)
class _EventSums:
    """The sums of one or more events. ``totals`` are over their hours, under each model."""

    totals: Mapping[EventModel, LoadSums]
    by_time_of_day: LoadSums
    by_temperature: TemperatureSums

    def __add__(self, other: "_EventSums") -> "_EventSums":
        return _EventSums(
            totals={model: sums + other.totals[model] for model, sums in self.totals.items()},
            by_time_of_day=self.by_time_of_day + other.by_time_of_day,
            by_temperature=self.by_temperature + other.by_temperature,
        )


class _TypeRows(NamedTuple):
    totals: Mapping[EventModel, LoadSums]
    fit: TemperatureFit | None
    by_type: Summary
    average_event: Summary
    events: Mapping[EventWindow, _EventRows]


@dataclass(frozen=True)
class ImpactEstimator:
    """What the estimates for all participants and for each segment have in common."""

    windows: Sequence[EventWindow]
    days: StudyDays
    model: EventModel
    level: float
    temperature_unit: Unit | None
    zone: str

    def estimate(
        self, loads: MatchedLoads, members: Bools, models: Sequence[EventModel]
    ) -> ImpactTables | None:
        """Estimate the impacts on ``members``; None if no event called any of them.

        ``models`` are those for which totals are wanted, and include the study's own.
        """
        windows = [window for window in self.windows if (window.event.dispatched & members).any()]
        if not windows:
            return None
        by_kind = {}
        for kind in sorted({window.event.kind for window in windows}):
            of_type = [window for window in windows if window.event.kind == kind]
            hours = usual_hours(of_type, loads.calendar)
            estimate_event = partial(self._estimate_event, loads, members, models, hours)
            by_kind[kind] = self._estimate_type(of_type, estimate_event, loads.calendar)

        types = list(by_kind.values())
        totals = {model: reduce(add, (rows.totals[model] for rows in types)) for model in models}
        events = {window: event for rows in types for window, event in rows.events.items()}
        zone = loads.calendar.zone
        return ImpactTables(
            totals=totals,
            overall=self.overall(totals[self.model]),
            by_type=stack_summaries([rows.by_type for rows in types]),
            by_event=stack_summaries([events[window].by_event for window in windows], zone),
            hourly=stack_summaries([events[window].hourly for window in windows], zone),
            average_event=stack_summaries([rows.average_event for rows in types]),
            energy=estimate_energy(loads, windows, self.model, self.level),
            forecaster=Forecaster(
                fits={kind: rows.fit for kind, rows in by_kind.items()},
                event_counts={kind: len(rows.events) for kind, rows in by_kind.items()},
                homes=int(members.sum()),
                level=self.level,
                temperature_unit=self.temperature_unit,
                zone=self.zone,
            ),
        )

    def summary(self, sums: LoadSums, labels: Mapping[str, ArrayLike]) -> Summary:
        return summarise(sums, self.model, self.level, labels)

    def overall(self, total: LoadSums) -> dict[str, float]:
        """Summarise sums that have a single row."""
        return {name: values.item() for name, values in self.summary(total, {}).items()}

    def _estimate_type(
        self,
        windows: Sequence[EventWindow],
        estimate_event: Callable[[EventWindow], tuple[_EventSums, _EventRows]],
        calendar: Calendar,
    ) -> _TypeRows:
        """Estimate the events of one type, adding up their sums as they come to bound memory."""
        results = a_few_at_a_time(estimate_event, windows)
        sums, first_rows = next(results)
        rows = [first_rows]
        for event_sums, event_rows in results:
            sums += event_sums
            rows.append(event_rows)

        kind = windows[0].event.kind
        events = dict(zip(windows, rows, strict=True))
        hours = np.concatenate([event.by_event["hours"] for event in rows])
        temperatures = np.concatenate([event.by_event["temperature"] for event in rows])
        type_labels: dict[str, ArrayLike] = {
            "type": kind,
            "events": np.count_nonzero(hours),
            "hours": hours.sum(),
            "temperature": _mean_of_known(temperatures),
        }
        day_labels: dict[str, ArrayLike] = {
            "type": kind,
            "hour": calendar.times_of_day,
            "event_share": _event_share(events, calendar),
        }
        return _TypeRows(
            totals=sums.totals,
            fit=sums.by_temperature.fit(),
            by_type=self.summary(sums.totals[self.model], type_labels),
            average_event=self.summary(sums.by_time_of_day, day_labels),
            events=events,
        )

    def _estimate_event(
        self,
        loads: MatchedLoads,
        members: Bools,
        models: Sequence[EventModel],
        forecast_hours: int,
        window: EventWindow,
    ) -> tuple[_EventSums, _EventRows]:
        dispatched = int((window.event.dispatched & members).sum())
        whole_days = loads.with_baselines(window.periods, window.event, window.busy_controls)
        by_period = sum_by_period(whole_days, self.model, dispatched)
        event_hours = whole_days.in_periods(window.in_event)
        del whole_days

        totals = {}
        for model in models:
            if model == self.model:
                totals[model] = by_period.total(window.in_event)
            else:
                totals[model] = sum_by_period(event_hours, model, dispatched).total()

        calendar = loads.calendar
        rows = self._rows(window, calendar, by_period, totals[self.model])
        temperature = rows.by_event["temperature"].item()
        sums = _EventSums(
            totals=totals,
            by_time_of_day=by_period.grouped(
                _times_in_average(window, calendar), calendar.periods_per_day
            ),
            by_temperature=temperature_sums(
                by_period, window, calendar, forecast_hours, temperature
            ),
        )
        return sums, rows

    def _rows(
        self, window: EventWindow, calendar: Calendar, by_period: LoadSums, total: LoadSums
    ) -> _EventRows:
        event = window.event
        temperatures = self.days.temperature_on(calendar.days[window.periods])
        names: dict[str, ArrayLike] = {"event": event.name, "type": event.kind}
        event_labels: dict[str, ArrayLike] = {
            **names,
            "start": event.start,
            "end": event.end,
            "hours": total.periods * calendar.period_hours,
            "temperature": temperatures[window.in_event].mean(),
        }
        period_labels: dict[str, ArrayLike] = {
            **names,
            "start": calendar.starts[window.periods],
            "hour": calendar.hours_of(window.periods),
            "in_event": window.in_event,
            "in_other_event": window.in_other_event,
            "phase": np.where(window.phases < 0, "outside", np.take(PHASES, window.phases)),
            "temperature": temperatures,
        }
        return _EventRows(
            by_event=self.summary(total, event_labels),
            hourly=self.summary(by_period, period_labels),
        )


def _mean_of_known(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _times_in_average(window: EventWindow, calendar: Calendar) -> Ints:
    """Each period's place in the average event's day; -1 in other events and on other days."""
    is_counted = ~window.in_other_event & np.isin(calendar.days[window.periods], window.event.days)
    return np.where(is_counted, calendar.positions[window.periods], -1)


def _event_share(events: Mapping[EventWindow, _EventRows], calendar: Calendar) -> Floats:
    """For each time of day, the share of the average event's periods that were event periods."""
    periods = np.zeros(calendar.periods_per_day)
    event_periods = np.zeros(calendar.periods_per_day)
    for window, rows in events.items():
        positions = _times_in_average(window, calendar)
        counted = (positions >= 0) & (rows.hourly["homes"] > 0)
        np.add.at(periods, positions[counted], 1)
        np.add.at(event_periods, positions[counted], window.in_event[counted])
    return np.asarray(event_periods / np.maximum(periods, 1))
