"""The balance-sample size frontier: the least imbalance attainable at every size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from matchwise.data.sample import Sample, read_sample
from matchwise.design.assignment import Assignment
from matchwise.design.design import Design
from matchwise.design.estimand import Estimand, refuse_ato
from matchwise.design.keywords import explaining_keywords
from matchwise.design.match_steps import match_sample, reviewed
from matchwise.design.method import Method
from matchwise.design.strata.binning import Closed
from matchwise.design.strata.unmatched import Unmatched
from matchwise.diagnostics.balance.l1 import Bins, Histogram
from matchwise.diagnostics.balance.weighting import unmatched
from matchwise.diagnostics.frontier.curve import Curve
from matchwise.diagnostics.frontier.l1 import L1Curve
from matchwise.diagnostics.frontier.mahalanobis import MahalanobisCurve
from matchwise.display import Displayable, draw
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like
from matchwise.io.reading import Decision
from matchwise.options import require_choice, require_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FrontierMetric = Literal["mahalanobis", "l1"]
METRICS = {"mahalanobis": "Mahalanobis", "l1": "L1"}
_FEWEST_UNITS = 20
_LEAST_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Pruned(Method):
    """The point of a frontier at which ``dropped`` units are gone."""

    metric: FrontierMetric = "mahalanobis"
    dropped: int = 0
    bins: Bins = None
    closed: Closed = "right"

    name = "frontier"

    def __post_init__(self) -> None:
        require_choice("metric", self.metric, METRICS)
        require_count("dropped", self.dropped, 0)
        if self.metric != "l1" and (self.bins is not None or self.closed != "right"):
            raise MatchwiseError("bins and closed apply only to metric='l1'. Remove them.")

    @property
    def description(self) -> str:
        return f"the {METRICS[self.metric]} frontier, with {self.dropped:,} dropped"

    def fit(self, sample: Sample, target: Estimand, seed: int) -> Curve:
        if sample.weights is not None:
            raise MatchwiseError("A frontier counts units, so it takes no sampling weights.")
        if self.metric == "mahalanobis":
            return MahalanobisCurve(sample, target)
        return L1Curve(Histogram(sample, unmatched(sample), self.bins, self.closed, seed), target)

    def point(self, curve: Curve) -> int:
        """The first row of the curve's table with at least ``dropped`` units gone."""
        counts = curve.table["dropped"]
        if self.dropped > counts[-1]:
            raise MatchwiseError(
                f"The frontier ends at {counts[-1]:,} units dropped, so dropped={self.dropped:,} "
                "is past it. Choose a value from the table's dropped column."
            )
        return int(counts.search_sorted(int(self.dropped)))

    def apply(self, curve: Curve, sample: Sample, target: Estimand, seed: int) -> Assignment:
        counts = curve.table["dropped"]
        point = self.point(curve)
        assignment = curve.assignment(point)
        if counts[point] == self.dropped:
            return assignment
        message = (
            f"Dropped {counts[point]:,} units rather than {self.dropped:,}, because units equally "
            "far from their matches leave together."
        )
        note = Finding("tied_on_frontier", message, {"dropped": counts[point]}, "note")
        return replace(assignment, findings=(note,))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frontier(Displayable):
    """The best-balanced sample of every size.

    Parameters
    ----------
    table
        For each number of units ``dropped``, the ``imbalance`` and the ``treated`` and
        ``controls`` in use. A Mahalanobis frontier adds the ``largest_distance`` to a match.
    metric
        The measure of imbalance: ``"mahalanobis"`` or ``"l1"``.
    target
        The estimand asked for.
    """

    metric: FrontierMetric
    target: Estimand
    table: Frame
    findings: tuple[Finding, ...]
    sample: Sample = field(repr=False)
    _seed: int
    _method: Pruned
    _curve: Curve

    @property
    def prunable(self) -> int:
        """How many units ``dropped`` counts among."""
        return self._curve.prunable

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return self.sample.reading

    def design(self, dropped: int) -> Design:
        """The design at that point, or at the next one if ``dropped`` falls inside a tie."""
        asked = replace(self._method, dropped=dropped)
        assignment = asked.apply(self._curve, self.sample, self.target, self._seed)
        method = replace(asked, dropped=self._curve.table["dropped"][asked.point(self._curve)])
        return reviewed(Design.of(assignment, self.sample, method, self.target, self._seed))

    def grid(self, points: int) -> pl.DataFrame:
        """Evenly spaced rows of the table, up to the least imbalance of a usable sample."""
        table = self._curve.table
        fewest: float = _FEWEST_UNITS
        # Thinning a large pool may go further than dropping targets, which changes the estimand.
        if self.metric != "l1":
            fewest = max(fewest, _LEAST_SHARE * self.prunable)
        most_dropped = int(self.prunable - fewest)
        usable = table.head(max(1, table["dropped"].search_sorted(most_dropped, "right")))
        # If no point improves on the first, show them all.
        last = usable["dropped"][usable["imbalance"].arg_min() or -1]
        wanted = np.linspace(0, last, points).round()
        return table[np.unique(np.searchsorted(table["dropped"], wanted, "right") - 1)]

    def plot(
        self, *, labels: Mapping[str, str] | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw imbalance against the number of units dropped."""
        return draw("frontier.curve", self, labels, ax)


@explaining_keywords
def frontier(
    data: Frame,
    treatment: str,
    covariates: str | Sequence[str],
    *,
    metric: FrontierMetric = "mahalanobis",
    estimand: Estimand = "ATT",
    bins: Bins = None,
    closed: Closed = "right",
    treated: object = None,
    control: object = None,
    id: str | Sequence[str] | None = None,
    seed: int = 0,
    cluster: str | Literal[False] | None = None,
    missing: Literal["error", "drop", "indicator"] = "error",
) -> Frontier:
    """Find the least imbalance for every number of units dropped. No outcome is read.

    Parameters
    ----------
    data, treatment, covariates, treated, control, id, seed, cluster, missing
        As for ``match``.
    metric
        ``"mahalanobis"`` drops the units farthest from a match. ``"l1"`` keeps every target, and
        thins the other group until its histogram is most like theirs.
    estimand
        Whose effect is wanted, and so whom a Mahalanobis frontier drops: the treated (``"ATT"``),
        the controls (``"ATC"``) or both (``"ATE"``).
    bins, closed
        The histogram for L1, as for ``balance``.

    Returns
    -------
    Frontier
        A ``table`` of imbalance by units dropped, and the ``design`` at any of its points.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> frontier = mw.frontier(data, "treat", ["age", "re74", "re75"])
    >>> frontier.design(dropped=10).targets_kept
    175
    """
    method = Pruned(metric=metric, bins=bins, closed=closed)
    sample = read_sample(
        data,
        treatment,
        covariates,
        treated=treated,
        control=control,
        id=id,
        cluster=cluster,
        missing=missing,
    )
    refuse_ato(estimand, "The frontier")
    as_it_stands = match_sample(sample, Unmatched(), estimand, seed)
    curve = method.fit(sample, estimand, seed)
    return Frontier(
        metric=metric,
        target=estimand,
        table=like(curve.table.clone(), sample.data),
        findings=as_it_stands.findings,
        sample=sample,
        _seed=seed,
        _method=method,
        _curve=curve,
    )
