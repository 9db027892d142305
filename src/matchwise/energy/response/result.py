"""What a study of events found. Reductions are positive; kW are for each participant."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import polars as pl

from matchwise.design.design import Design
from matchwise.diagnostics.balance.balance import balance
from matchwise.display import Displayable, draw
from matchwise.energy.inputs.intervals.layout import checked_roles
from matchwise.energy.response.forecast import Forecast, Forecaster
from matchwise.energy.response.scenarios import ScenarioSource, read_scenarios
from matchwise.energy.response.slopes import SLOPE_NAME
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like, to_polars
from matchwise.io.options import ReadOptions
from matchwise.io.reader import check_options
from matchwise.io.reading import Decision
from matchwise.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Impacts:
    """The impacts on one set of participants. An unknown number is NaN.

    Parameters
    ----------
    percent, kw
        The reduction over all event hours, as a share of the reference load and for each home.
    reference_kw, observed_kw
        The mean home's load in those hours, without the events and with them.
    mw
        The reduction in the mean event hour, for the ``homes`` measured in it.
    mw_dispatched
        The same, extrapolated to all participants who were dispatched.
    event_count, event_hours
        How many events, and how many hours of them, were measured.
    by_type, by_event
        A row for each type of event, and for each event.
    hourly
        A row for each event and each period of its days, and of its hours before and after.
    average_event
        A row for each type and time of day, leaving out the hours of other events.
    energy, energy_by_type, energy_by_event
        kWh saved by a home in the mean event: a row for each ``phase``, of ``"before"``,
        ``"event"``, ``"after"`` and their ``"net"``. Pre-cooling and snapback are negative.
        None unless the study had ``before=`` or ``after=``.
    homes
        How many participants were measured in the mean event hour.
    """

    percent: float
    percent_std_error: float
    percent_interval: tuple[float, float]
    percent_p_value: float
    kw: float
    kw_std_error: float
    kw_interval: tuple[float, float]
    kw_p_value: float
    reference_kw: float
    observed_kw: float
    mw: float
    mw_dispatched: float
    homes: float
    event_count: int
    event_hours: float
    by_type: Frame
    by_event: Frame
    hourly: Frame
    average_event: Frame
    energy: Frame | None
    energy_by_type: Frame | None
    energy_by_event: Frame | None
    _forecaster: Forecaster

    def forecast(
        self,
        weather: ScenarioSource,
        *,
        columns: Mapping[str, str] | None = None,
        reading: ReadOptions | None = None,
    ) -> Forecast:
        """Forecast an event's reduction in given weather, from a line through this season's events.

        Parameters
        ----------
        weather
            A day's mean temperature, in the unit of the study's weather; several by name; or a
            frame or file of ``scenario, temperature`` or ``date, temperature``.
        columns
            Your names for the roles ``scenario`` and ``temperature``.
        reading
            Settles what such a file leaves open.

        Returns
        -------
        Forecast
            With intervals that count the errors of both homes and events.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.energy.simulate_events(50, 150, days=42, events=5)
        >>> inputs = (data.intervals, data.participants, data.events)
        >>> result = mw.energy.events(*inputs, weather=data.weather, timezone=data.timezone)
        >>> forecast = result.forecast({"1-in-2": 26, "1-in-10": 35})
        >>> forecast.table.select("scenario", "extrapolated").rows()
        [('1-in-2', False), ('1-in-10', True)]
        """
        options = reading or ReadOptions()
        check_options(options, weather)
        columns = checked_roles(columns, ("scenario", "temperature"), {"temperature": "air"})
        unit = self._forecaster.temperature_unit
        scenarios = read_scenarios(
            weather, unit, self._forecaster.zone, columns, options, shares_columns=False
        )
        return self._forecaster.forecast(scenarios, self.hourly)


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation:
    """How well controls tracked participants on ordinary days that were not matched on.

    Parameters
    ----------
    bias_percent, slope, cv_rmse_percent
        Compare the two groups' mean loads from noon to 9 pm and at the times of events.
    slope_passes, precision_passes
        Whether the slope is within 0.95–1.05, and 1.645 × CV(RMSE) under 10%.
    placebo_percent
        The reduction found in pretended events, where there should be none.
    placebo_coverage
        The share of their intervals that hold zero.
    loads, placebos
        The mean loads in each period, and a row for each pretended event.
    """

    days: int
    bias_percent: float
    slope: float
    cv_rmse_percent: float
    slope_passes: bool
    precision_passes: bool
    placebo_percent: float
    placebo_std_error: float
    placebo_coverage: float
    loads: Frame = field(repr=False)
    placebos: Frame = field(repr=False)

    @cached_property
    def average_day(self) -> Frame:
        """Each group's mean load at each time of day, over the validation days."""
        loads = to_polars(self.loads, ["hour", "participants_kw", "controls_kw"])
        return like(loads.group_by("hour").mean().sort("hour"), self.loads)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EventImpacts(Impacts, Displayable):
    """The impacts on all participants, with the evidence behind them.

    Parameters
    ----------
    segments, by_segment
        Each segment's own impacts, and a row for each segment and type of event.
    specifications
        The overall impact under each model.
    days
        Every proxy day, with its role.
    attrition
        The homes that each rule removed.
    cleaning
        The readings on the days in use, and their kWh, that each rule removed.
    design
        The match on load shapes, for ``matchwise.balance`` and for its ``pairs``. In a randomised
        study, the two groups of the first event that has controls.
    scenarios
        The forecast that ``forecast=`` asked for, if it did.
    columns
        The column of the inputs behind each role.
    effective_controls
        Kish's effective sample size of the controls, given their weights.
    most_uses
        The most participants for whom one control is a match.
    inputs
        Those that were given as frames, for a report's checksums.
    reading
        What was decided while reading each input.
    validation
        How well the controls tracked the participants on ordinary days that were not matched on.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_events(50, 150, days=28, events=2)
    >>> result = mw.energy.events(
    ...     data.intervals, data.participants, data.events, timezone=data.timezone
    ... )
    >>> result.by_segment["segment"].to_list()
    ['flat', 'house']
    >>> result.segments["house"].hourly.height
    48
    """

    level: float
    segments: Mapping[str, Impacts]
    by_segment: Frame
    specifications: Frame
    validation: Validation
    days: Frame
    attrition: Frame
    cleaning: Frame
    design: Design
    scenarios: Forecast | None
    columns: Mapping[str, str]
    effective_controls: float
    most_uses: int
    inputs: Mapping[str, Frame] = field(repr=False)
    settings: Mapping[str, object]
    reading: tuple[Decision, ...]
    findings: tuple[Finding, ...]

    @cached_property
    def balance_by_hour(self) -> Frame:
        """The table of ``matchwise.balance`` for the load shapes that were matched on."""
        return like(to_polars(balance(self.design).table), self.hourly)

    @cached_property
    def balance_summary(self) -> Frame:
        """Before and after matching: mean kW in each group, their gap, and the largest ``smd``."""
        by_hour = to_polars(self.balance_by_hour).filter(pl.col("covariate") != SLOPE_NAME)
        by_stage = by_hour.group_by("stage", maintain_order=True)
        summary = by_stage.agg(
            pl.col("mean_treated", "mean_control").mean(),
            gap=(pl.col("mean_treated") - pl.col("mean_control")).mean(),
            smd=pl.col("smd").abs().max(),
        )
        return like(summary, self.hourly)

    def with_finding(self, finding: Finding) -> "EventImpacts":
        """The same result, with ``finding`` before its others."""
        return replace(self, findings=(finding, *self.findings))

    def plot(
        self,
        kind: Literal["loads", "events", "energy", "validation", "flow"] = "loads",
        *,
        event: str | int | None = None,
        segment: str | None = None,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw load shapes, each event's kW or kWh, the validation, or the flow of homes kept.

        Parameters
        ----------
        event
            For load shapes, one event's name or its number from 1. By default the average event.
        segment
            Draw one segment's participants, and not all.

        Returns
        -------
        Figure
            A matplotlib figure, which is neither shown nor saved.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.energy.simulate_events(50, 150, days=28, events=2)
        >>> result = mw.energy.events(
        ...     data.intervals, data.participants, data.events, timezone=data.timezone
        ... )
        >>> result.plot(event=1, segment="house").savefig("first-event.png")
        """
        require_choice("kind", kind, ("loads", "events", "energy", "validation", "flow"))
        return draw("events.event_plot", self, labels, ax, kind=kind, event=event, segment=segment)
