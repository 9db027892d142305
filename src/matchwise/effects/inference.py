"""What ``inference=`` takes: a variance, an estimator, or a sensitivity analysis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import polars as pl

from matchwise.design.assignment import STRUCTURES, Structure
from matchwise.design.design import Design
from matchwise.effects.contrast import Contrast
from matchwise.effects.corrections.correction import BiasCorrection, CorrectionKind
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.stats.estimate import Estimate
from matchwise.stats.exact_counts import LinkFunction

# Outcomes are scaled to about 1, so a smaller variance is rounding.
NO_VARIANCE = 1e-26
LINKED: tuple[Structure, ...] = ("reuse", "sets", "strata")


@dataclass(frozen=True, kw_only=True)
class Inferred:
    """An inference's answer, in the units of ``outcome.values``.

    Parameters
    ----------
    estimate
        Its Student interval is used, unless ``interval`` and ``p_value`` are given.
    description
        The kind of standard error, as a phrase.
    citations
        Keys of ``citations.WORKS``.
    counts_score
        Whether the interval allows for a propensity score's having been estimated.
    is_exact
        Whether the interval and the test hold however few the events.
    means
        The treated's and the controls', if they are not the contrast's.
    details, tables
        Further results, in the outcome's own units. Tables are made on request.
    """

    estimate: Estimate
    description: str
    citations: tuple[str, ...] = ()
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    counts_score: bool = False
    is_exact: bool = False
    means: tuple[float, float] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, Callable[[], pl.DataFrame]] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


class Inference(ABC):
    """A frozen dataclass of options that turns a contrast into an interval.

    Subclass one of ``Variance``, ``Estimator`` and ``SensitivityAnalysis``.
    """

    # Its name on the command line.
    name: ClassVar[str]
    # Whether it allows for the clusters that a design declares. If not, it refuses such designs.
    honours_clusters: ClassVar[bool] = False
    # Whether it has ``infer_linked``.
    gives_ratios: ClassVar[bool] = False

    @property
    def default_correction(self) -> BiasCorrection:
        """The correction to use when none is named; None leaves it to the design."""
        return None

    @property
    def cluster_column(self) -> str | None:
        """The column to cluster on in place of the design's own, if any."""
        return None

    @abstractmethod
    def check(self, design: Design, correction: CorrectionKind) -> None:
        """Refuse, with the reason, a design or correction for which the interval is not valid."""

    @abstractmethod
    def infer(self, contrast: Contrast, level: float) -> Inferred: ...

    def infer_linked(self, contrast: Contrast, link: LinkFunction, level: float) -> Inferred:
        """The same for the gap between the two means' logarithms or log-odds, in those units."""
        raise NotImplementedError

    def refusal(self, reason: str, remedy: str = "") -> MatchwiseError:
        remedy = remedy or "Leave inference out to get the interval that suits this design."
        return MatchwiseError(f"{type(self).__name__} inference {reason}. {remedy}")

    def require_honoured_clusters(self, design: Design) -> None:
        if design.sample.cluster is not None and not self.honours_clusters:
            raise self.refusal(
                f"treats units as independent, but they are clustered on {design.sample.cluster!r}",
                "Leave inference out to allow for that, or match with cluster=False.",
            )

    def require_structure(
        self, design: Design, allowed: tuple[Structure, ...], needs: str, remedy: str = ""
    ) -> None:
        if design.structure not in allowed:
            has = STRUCTURES[design.structure]
            raise self.refusal(f"needs {needs}, but this design {has}", remedy)

    def require_sets(self, design: Design, remedy: str = "") -> None:
        self.require_structure(design, ("sets",), "small disjoint matched sets", remedy)

    def refuse_sampling_weights(self, design: Design) -> None:
        if design.sample.weights is not None:
            raise self.refusal("has no formula for sampling weights")

    def require_correction(self, correction: CorrectionKind) -> None:
        if correction == "none":
            raise self.refusal(
                "is built on the residuals of a bias correction",
                "Choose bias_correction='flexible', or leave inference out.",
            )

    def refuse_correction(self, correction: CorrectionKind, reason: str) -> None:
        if correction != "none":
            raise self.refusal(reason, "Leave bias_correction out.")


class Variance(Inference):
    """The sampling error of the contrast's own estimate.

    Only such an error carries over to a ratio, or to a difference between subgroups.
    """

    gives_ratios = True

    def infer_linked(self, contrast: Contrast, link: LinkFunction, level: float) -> Inferred:
        linear = self.infer(contrast.rescaled(*contrast.slopes(link)), level)
        estimate = replace(linear.estimate, value=link.gap(*contrast.means))
        linked = replace(linear, estimate=estimate, details={}, tables={})
        if linear.interval is None:
            return linked
        shift = estimate.value - linear.estimate.value
        interval = (linear.interval[0] + shift, linear.interval[1] + shift)
        return replace(linked, interval=interval, p_value=float(estimate.p_value))


class Estimator(Inference):
    """Puts an estimate of its own, with its error, in place of the contrast's."""

    @property
    def default_correction(self) -> BiasCorrection:
        return False


class SensitivityAnalysis(Inference):
    """Widens the interval for a stated amount of bias, and gives a ``curve`` over other amounts."""

    @property
    def default_correction(self) -> BiasCorrection:
        return False
