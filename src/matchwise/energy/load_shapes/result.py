"""What a study of load impacts found. Reductions are positive; kW are for each participant."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from matchwise.display import Displayable, draw
from matchwise.findings import Finding
from matchwise.io.frames import Frame
from matchwise.io.reading import Decision
from matchwise.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoadImpacts(Displayable):
    """The lasting change in participants' load, with the evidence. An unknown number is NaN.

    Parameters
    ----------
    percent, kw
        The reduction over all hours after enrolment, as a share of the reference load and for each
        home.
    kwh
        The energy saved by all participants together, in the hours that were measured.
    reference_kw, observed_kw
        The mean participant's load, without the programme and with it.
    participants, controls
        How many homes count in the estimate.
    hourly
        A row for each season, day type and hour of the day.
    by_period, by_season, by_day_type, by_month
        A row for each.
    placebo
        The reduction found in the end of the baseline, where there should be none: a row for all
        hours, and one for each named period.
    balance
        A row for each term that was matched on, before and after matching.
    attrition, cleaning
        The homes, and the readings with their kWh, that each rule removed.
    matches
        Each home in the study, with its cohort and its weight there.
    columns
        The column behind each role.
    inputs
        Those that were given as frames, for a report's checksums.
    reading
        What was decided while reading each input.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_tariff(40, 120, days=56)
    >>> result = mw.energy.load_impacts(
    ...     data.intervals, data.participants, design="opt-in", timezone=data.timezone
    ... )
    >>> result.by_day_type["day_type"].to_list()
    ['weekday', 'weekend']
    >>> result.hourly.height
    48
    """

    percent: float
    percent_std_error: float
    percent_interval: tuple[float, float]
    percent_p_value: float
    kw: float
    kw_std_error: float
    kw_interval: tuple[float, float]
    kw_p_value: float
    kwh: float
    kwh_std_error: float
    kwh_interval: tuple[float, float]
    kwh_p_value: float
    reference_kw: float
    observed_kw: float
    participants: int
    controls: int
    level: float
    hourly: Frame
    by_period: Frame
    by_season: Frame
    by_day_type: Frame
    by_month: Frame
    placebo: Frame
    balance: Frame
    attrition: Frame
    cleaning: Frame
    matches: Frame = field(repr=False)
    columns: Mapping[str, str]
    inputs: Mapping[str, Frame] = field(repr=False)
    settings: Mapping[str, object]
    reading: tuple[Decision, ...]
    findings: tuple[Finding, ...]

    def plot(
        self,
        kind: Literal["loads", "months", "flow"] = "loads",
        *,
        day_type: Literal["weekday", "weekend"] | None = None,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw each season's load shape and reduction, each month's, or the flow of homes kept.

        Parameters
        ----------
        day_type
            Which days' load shapes to draw. By default weekdays.

        Returns
        -------
        Figure
            A matplotlib figure, which is neither shown nor saved.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.energy.simulate_tariff(40, 120, days=56)
        >>> result = mw.energy.load_impacts(
        ...     data.intervals, data.participants, design="opt-in", timezone=data.timezone
        ... )
        >>> result.plot(day_type="weekend").savefig("weekends.png")
        """
        require_choice("kind", kind, ("loads", "months", "flow"))
        return draw("load_impacts.impact_plot", self, labels, ax, kind=kind, day_type=day_type)
