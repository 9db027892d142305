"""The bias of a weighted regression that leaves out a confounder (Cinelli and Hazlett 2020).

A confounder's strength is two partial R²: the shares that it explains of what the covariates
leave unexplained in the treatment, and of what they and the treatment leave in the outcome.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.sample import Sample
from matchwise.data.strata import strata_of
from matchwise.distances.embedding import standardized
from matchwise.effects.effect import Basis, Effect
from matchwise.effects.sensitivity.compared import ComparedUnits
from matchwise.effects.sensitivity.e_values import HAZARD_SCALES, ODDS_SCALES
from matchwise.errors import MatchwiseError
from matchwise.runtime import memory
from matchwise.stats.estimate import Numbers
from matchwise.stats.projection import Projection

# The treatment and the outcome are of size 1, so a smaller variance is rounding.
ROUNDING = 1e-20


class Unexplained(NamedTuple):
    """The variances that a regression leaves in the treatment and the outcome.

    ``rank`` is that of its covariates, and ``slope`` the treatment's coefficient.
    """

    treatment: float
    outcome: float
    rank: int
    slope: float


@dataclass(frozen=True, eq=False)
class Regressors:
    """What a design adjusted for: its covariates, and the strata of its exact columns."""

    covariates: tuple[Variable, ...]
    exact: tuple[Variable, ...]

    @classmethod
    def of(cls, sample: Sample, exact_columns: Collection[str]) -> "Regressors":
        exact = (sample.variable(name, "exact column", as_category=True) for name in exact_columns)
        return cls(sample.covariates.variables, tuple(exact))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in (*self.covariates, *self.exact)))

    def without(self, names: Collection[str]) -> "Regressors":
        return Regressors(
            tuple(each for each in self.covariates if each.name not in names),
            tuple(each for each in self.exact if each.name not in names),
        )

    def columns(self, rows: Ints) -> list[Floats]:
        """The covariates as numbers. Without any, one column of zeros."""
        parts = [part for each in self.covariates for part in each.take(rows).expanded()]
        memory.require(
            24 * len(rows) * len(parts), "The regression on the covariates", "Use fewer of them."
        )
        return [part.values for part in parts] or [np.zeros(len(rows))]

    def unexplained(self, units: ComparedUnits) -> Unexplained:
        strata = strata_of([each.values[units.rows] for each in self.exact]) if self.exact else None
        points = standardized(self.columns(units.rows), units.weights).points()
        projection = Projection(units.weights, strata=strata).extended(points)
        shares = units.weights / units.weights.sum()
        treatment = units.treated - projection.predict(units.treated.astype(float))
        outcome = units.outcome - projection.predict(units.outcome)
        treatment_variance = float(shares @ treatment**2)
        slope = float(shares @ (treatment * outcome)) / max(treatment_variance, ROUNDING)
        outcome_variance = float(shares @ (outcome - slope * treatment) ** 2)
        return Unexplained(treatment_variance, outcome_variance, projection.rank, slope)


@dataclass(frozen=True, eq=False)
class WeightedRegression:
    """Of an effect's outcome on the treatment and the regressors, under the design's weights."""

    basis: Basis

    @cached_property
    def units(self) -> ComparedUnits:
        return ComparedUnits.of(self.basis)

    @cached_property
    def regressors(self) -> Regressors:
        return Regressors.of(self.basis.design.sample, self.basis.design.method.exact_columns)

    @cached_property
    def unexplained(self) -> Unexplained:
        return self.regressors.unexplained(self.units)

    @property
    def slope(self) -> float:
        """The treatment's coefficient, in the outcome's own units."""
        return self.units.unit * self.unexplained.slope

    @property
    def bias_scale(self) -> float:
        """The outcome's unexplained standard deviation over the treatment's."""
        left = self.unexplained
        if left.treatment <= ROUNDING:
            raise MatchwiseError("the covariates predict the treatment exactly")
        if left.outcome <= ROUNDING:
            raise MatchwiseError("the covariates and the treatment predict the outcome exactly")
        return self.units.unit * math.sqrt(left.outcome / left.treatment)

    @property
    def control_share(self) -> float:
        """The controls' share of the targets. For them it is the treated mean that is biased."""
        is_control = ~self.basis.design.sample.treated
        return float(np.average(is_control, weights=self.basis.weights.target))


@dataclass(frozen=True, eq=False)
class OmittedVariable:
    """How a confounder of any strength would move an effect towards none."""

    effect: Effect
    bias_scale: float
    control_share: float

    @classmethod
    def of(cls, effect: Effect, regressions: Sequence[WeightedRegression]) -> "OmittedVariable":
        """An effect that is pooled over imputations has a regression for each."""
        bias_scale = fmean(each.bias_scale for each in regressions)
        means = np.array([effect.mean_treated, effect.mean_control])
        # A risk that is a sum of steps may fall short of 1 by rounding.
        means[np.isclose(means, 1, rtol=1e-12, atol=0)] = 1
        if effect.is_ratio and not np.isfinite(_linked(means, effect.scale)).all():
            reason = "the outcome is certain or absent in one of the groups"
            if effect.scale in HAZARD_SCALES:
                reason += ". Give the outcome a horizon at which it is neither"
            raise MatchwiseError(reason)
        return cls(effect, bias_scale, fmean(each.control_share for each in regressions))

    def adjusted(self, value: float, r2_treatment: Numbers, r2_outcome: Numbers) -> Numbers:
        """The estimate, or an end of its interval, once such a confounder is allowed for."""
        bias = self.bias_scale * np.sqrt(r2_outcome * r2_treatment / (1 - r2_treatment))
        return self._less_bias(value, bias)

    def adjusted_effect(self, r2_treatment: float, r2_outcome: float) -> tuple[float, float, float]:
        """The estimate and both ends."""
        values = (self.effect.estimate, *self.effect.interval)
        estimate, lower, upper = (self.adjusted(each, r2_treatment, r2_outcome) for each in values)
        return float(estimate), float(lower), float(upper)

    def robustness_value(self, value: float) -> float:
        """The partial R², with both treatment and outcome, that brings ``value`` to no effect."""
        cohens_f = self._bias_to_remove(value) / self.bias_scale
        return 2 * cohens_f / (math.hypot(cohens_f, 2) + cohens_f)

    def _less_bias(self, value: float, bias: Numbers) -> Numbers:
        """``bias`` is in the difference of the two means, whatever the effect's scale."""
        effect = self.effect
        if effect.estimate < effect.no_effect:
            bias = -bias
        if not effect.is_ratio:
            return value - bias
        if value in (0, math.inf):
            # An interval that is open at this end stays so.
            return np.full_like(bias, value)[()]
        treated = effect.mean_treated - self.control_share * bias
        control = effect.mean_control + (1 - self.control_share) * bias
        of_treated = _linked(treated, effect.scale) - _linked(effect.mean_treated, effect.scale)
        of_control = _linked(control, effect.scale) - _linked(effect.mean_control, effect.scale)
        return value * np.exp(of_treated - of_control)

    def _bias_to_remove(self, value: float) -> float:
        effect = self.effect
        if not effect.is_ratio or value == 1 or math.isnan(value):
            return abs(value - effect.no_effect)
        from scipy.optimize import brentq

        def beyond_one(bias: float) -> float:
            # The arctangent keeps an infinite ratio finite.
            return math.atan(self._less_bias(value, bias) - 1)

        # So much bias reverses any two means, and takes a risk to 0 or 1.
        most = 2 * max(effect.mean_treated, effect.mean_control)
        if effect.scale != "ratio":
            most = 2.0
        if beyond_one(0) * beyond_one(most) > 0:
            return 0.0
        return float(brentq(beyond_one, 0, most, xtol=1e-15 * most))


def _linked(mean: Numbers, scale: str) -> Numbers:
    """A mean on the scale whose differences are the ratio's logarithm; infinite out of range."""
    with np.errstate(divide="ignore"):
        risk = np.clip(mean, 0, 1)
        if scale in ODDS_SCALES:
            return np.log(risk) - np.log1p(-risk)
        if scale in HAZARD_SCALES:
            return np.log(-np.log1p(-risk))
        return np.log(np.maximum(mean, 0))
