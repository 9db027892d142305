"""The result of estimation on a panel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from matchwise.display import Displayable, draw
from matchwise.effects.effect import Effect
from matchwise.findings import Finding
from matchwise.io.frames import Frame
from matchwise.io.reading import Decision
from matchwise.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EventStudy(Displayable):
    """The effect of starting treatment, by the periods since it started.

    Parameters
    ----------
    table
        A row for each ``horizon``, where 0 is the first treated period. ``lower`` and ``upper``
        are its own interval; ``band_lower`` and ``band_upper`` hold for all horizons at once.
        ``p_value`` is its own test, and is blank where the horizon was matched on or is the base.
        ``treated``, ``controls`` and ``cohorts`` count those behind it. Its ``role`` is
        ``"effect"``, ``"pre-trend"``, ``"anticipation"``, ``"matched on"`` or ``"base"``.
    overall
        The mean effect over all the treated units' periods at the table's horizons from 0 on.
    by_cohort
        The same mean for each ``cohort``, which is the period in which its units started.
    pretrend_p
        Of a test that every ``"pre-trend"`` horizon has no effect. NaN if there is no such test.
    """

    table: Frame
    overall: Effect
    by_cohort: Frame
    pretrend_p: float
    findings: tuple[Finding, ...] = ()
    switches_off: bool = field(default=False, repr=False)

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return self.overall.reading

    def plot(
        self,
        kind: Literal["horizons", "flow"] = "horizons",
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw each horizon's effect with its interval and band, or the flow of who was kept."""
        require_choice("kind", kind, ("horizons", "flow"))
        if kind == "flow":
            return draw("flow.of_effect", self.overall, labels, ax)
        return draw("panel.event_study", self, labels, ax)
