"""Logistic regression on the matched rows, averaged over the targets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats
from matchwise.distances.embedding import whitened
from matchwise.effects.contrast import Contrast
from matchwise.effects.estimators.regression import Regression
from matchwise.effects.inference import Inferred
from matchwise.effects.outcomes.endpoint import NotEstimable
from matchwise.effects.variance.clustered import groupings, plain_clustered
from matchwise.findings import Finding
from matchwise.runtime import memory
from matchwise.stats.binary_regression import coefficient_influence, expit, fit_binary
from matchwise.stats.estimate import Estimate
from matchwise.stats.exact_counts import IDENTITY, LinkFunction

_SEPARATED = Finding(
    "outcome_separated",
    "The logistic model has no best fit, because the treatment or the covariates predict some "
    "outcomes perfectly. It takes those risks as certain, so the interval may be too narrow. "
    "Leave inference out, or give the model fewer terms.",
)


class _Risks(NamedTuple):
    """The targets' risk with treatment and without, and each unit's influence on each."""

    means: tuple[float, float]
    influences: list[Floats]
    is_separated: bool


@dataclass(frozen=True, kw_only=True)
class Logistic(Regression):
    """Fit a logistic model to the matched units, and average its risks with treatment and without.

    This is g-computation, as R's marginaleffects does it after MatchIt.

    Examples
    --------
    >>> import matchwise as mw
    >>> design = mw.match(mw.datasets.cohort(), "statin", ["age"], method=mw.Nearest(replace=False))
    >>> effect = mw.estimate(design, "died", inference=mw.Logistic(), scale="odds")
    """

    name = "logistic"
    gives_ratios = True

    def infer(self, contrast: Contrast, level: float) -> Inferred:
        return self.infer_linked(contrast, IDENTITY, level)

    def infer_linked(self, contrast: Contrast, link: LinkFunction, level: float) -> Inferred:
        outcome = contrast.outcome
        if not outcome.is_risk:
            raise self.refusal(f"needs a binary outcome, and {outcome.name!r} is not")
        rows = contrast.used
        risks, influences, is_separated = self._risks(contrast)
        influence = link.slope(risks[0]) * influences[0] - link.slope(risks[1]) * influences[1]
        clusters, findings = groupings(contrast, self.cluster)
        if is_separated:
            findings.append(_SEPARATED)
        variance, freedom = plain_clustered(influence, rows, clusters.values())
        errors = f"clustered on {' and on '.join(clusters)}" if clusters else "robust"
        return Inferred(
            estimate=Estimate.stated(link.gap(*risks), variance, freedom),
            description=f"logistic regression averaged over the targets, {errors}",
            means=risks,
            findings=tuple(findings),
        )

    def _risks(self, contrast: Contrast) -> _Risks:
        rows = contrast.used
        covariates = self._covariates(contrast.design, contrast.outcome.name)
        memory.require(50 * len(rows) * len(covariates.names), "The model", "Give it fewer terms.")
        treated = contrast.design.sample.treated[rows]
        occurred = contrast.outcome.raw[rows] == 1
        if occurred.all() or not occurred.any():
            raise NotEstimable(
                f"Logistic inference needs units with the event {contrast.outcome.name!r} and "
                "units without it, but the matched units are all alike. Leave inference out."
            )
        weights = contrast.weights.averaging_one(rows, treated)
        terms = whitened([column[rows] for column in covariates.columns]).points()
        regressors = np.column_stack([np.ones(len(rows)), treated, terms])
        fit = fit_binary(regressors[:, 1:], occurred, weights=weights)
        shares = contrast.weights.target[rows] / contrast.total
        risks = []
        influences = []
        for arm in (1, 0):
            as_if = regressors.copy()
            as_if[:, 1] = arm
            chances = expit(as_if @ fit.coefficients)
            risks.append(float(shares @ chances))
            gradient = (shares * chances * (1 - chances)) @ as_if
            through_model = coefficient_influence(
                regressors, occurred, fit.index, "logit", weights, gradient
            )
            influences.append(through_model + shares * (chances - risks[-1]))
        return _Risks((risks[0], risks[1]), influences, fit.separation is not None)
