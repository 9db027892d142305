"""Tables of impacts: by period, by event, for the average event and over all event hours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.energy.response.calendar import HOUR, local
from matchwise.energy.response.estimator import MODELS, Model, Tally, summarise, tally
from matchwise.energy.response.panel import Panel
from matchwise.energy.response.proxies import Days
from matchwise.energy.response.result import Impacts
from matchwise.energy.response.timeline import Window
from matchwise.tables.frames import Frame

Columns = Mapping[str, object]


@dataclass(frozen=True)
class Estimates:
    """The tables for one set of participants.

    Parameters
    ----------
    totals
        The sums over all event hours, under each model that was asked for.
    """

    totals: Mapping[Model, Tally]
    overall: pl.DataFrame
    by_type: pl.DataFrame
    by_event: pl.DataFrame
    hourly: pl.DataFrame
    average_event: pl.DataFrame

    def impacts(self, framed: Callable[[pl.DataFrame], Frame]) -> Impacts:
        row = self.overall.fill_null(np.nan).row(0, named=True)
        names = ("percent", "percent_std_error", "kw", "kw_std_error", "reference_kw")
        return Impacts(
            **{name: row[name] for name in (*names, "observed_kw", "mw", "mw_dispatched", "homes")},
            percent_interval=(row["percent_low"], row["percent_high"]),
            kw_interval=(row["kw_low"], row["kw_high"]),
            by_type=framed(self.by_type),
            by_event=framed(self.by_event),
            hourly=framed(self.hourly),
            average_event=framed(self.average_event),
        )


@dataclass(frozen=True)
class Estimator:
    """What the estimates for all participants and for each segment have in common."""

    windows: Sequence[Window]
    known: Days
    model: Model
    level: float

    def estimate(
        self, panel: Panel, members: Bools, *, every_model: bool = False
    ) -> Estimates | None:
        """Estimate the impacts on ``members``; None if no event called any of them."""
        windows = [window for window in self.windows if (window.event.dispatched & members).any()]
        if not windows:
            return None
        models = list(MODELS) if every_model else [self.model]
        kinds = sorted({window.event.kind for window in windows})
        parts = [
            self._of_kind(panel, [w for w in windows if w.event.kind == kind], members, models)
            for kind in kinds
        ]
        totals = {model: reduce(add, (part.totals[model] for part in parts)) for model in models}
        return Estimates(
            totals,
            self.rows({}, totals[self.model]),
            pl.concat(part.by_type for part in parts),
            pl.concat(part.by_event for part in parts).sort("start", "end", "type"),
            pl.concat(part.hourly for part in parts).sort("_order", "start").drop("_order"),
            pl.concat(part.average_event for part in parts),
        )

    def rows(self, keys: Columns, sums: Tally) -> pl.DataFrame:
        return pl.DataFrame({**keys, **summarise(sums, self.level)}, nan_to_null=True)

    def _of_kind(
        self, panel: Panel, windows: Sequence[Window], members: Bools, models: Sequence[Model]
    ) -> Estimates:
        calendar, kind = panel.calendar, windows[0].event.kind
        totals: dict[Model, Tally] = {}
        by_event, hourly, average = [], [], None
        for window in windows:
            event, periods, inside = window.event, window.periods, window.inside
            block = panel.block(periods, event.dispatched)
            called = int((event.dispatched & members).sum())
            each = tally(block, self.model, called)
            own = each.total(inside)
            for model in models:
                sums = (
                    own if model == self.model else tally(block.rows(inside), model, called).total()
                )
                totals[model] = totals[model] + sums if model in totals else sums
            places = np.where(window.shared & ~inside, -1, calendar.positions[periods])
            shape = each.gathered(places, calendar.per_day)
            average = shape if average is None else average + shape

            keys = {"event": event.name, "type": kind}
            temperatures = self.known.temperatures[self.known.at(calendar.days[periods])]
            start, end = (local(np.array([t]), calendar.zone) for t in (event.start, event.end))
            about = {"start": start, "end": end, "hours": own.periods * calendar.period / HOUR}
            about["temperature"] = temperatures[inside].mean(keepdims=True)
            by_event.append(self.rows(keys | about, own))
            about = {
                "start": local(calendar.starts[periods], calendar.zone),
                "hour": calendar.positions[periods] * calendar.period / HOUR,
                "in_event": inside,
                "in_other_event": window.shared & ~inside,
                "temperature": temperatures,
            }
            hourly.append(self.rows(keys | about | {"_order": self.windows.index(window)}, each))

        assert average is not None
        events, periods_table = pl.concat(by_event), pl.concat(hourly)
        about = {
            "type": kind,
            "events": int((events["hours"] > 0).sum()),
            "hours": events["hours"].sum(),
            "temperature": np.array([events["temperature"].mean()], float),
        }
        by_type = self.rows(about, totals[self.model])
        hours = np.arange(calendar.per_day) * calendar.period / HOUR
        about = {"type": kind, "hour": hours, "event_share": _event_share(periods_table, hours)}
        return Estimates(totals, by_type, by_type, events, periods_table, self.rows(about, average))


def _event_share(hourly: pl.DataFrame, hours: Floats) -> Floats:
    """For each time of day, the share of the average event's periods that were event periods."""
    counted = hourly.filter(~pl.col("in_other_event"), pl.col("homes") > 0)
    at: Ints = np.searchsorted(hours, counted["hour"].to_numpy())
    inside = np.bincount(at, counted["in_event"].to_numpy(), len(hours))
    return np.asarray(inside / np.maximum(np.bincount(at, minlength=len(hours)), 1))
