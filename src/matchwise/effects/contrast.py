"""The weighted difference between the arms, and the pieces from which every variance is built."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.design.assignment import Assignment
from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS
from matchwise.design.links import Links
from matchwise.design.weights import Weights
from matchwise.effects.corrections.correction import Correction
from matchwise.effects.outcomes.outcome import Outcome
from matchwise.stats.estimate import Estimate, effective_count
from matchwise.stats.exact_counts import LinkFunction

_FEWEST_RESIDUALS = 10


@dataclass(frozen=True, eq=False)
class Contrast:
    """Targets against their donors, in the units of ``outcome.values``.

    ``part`` is the design itself, or its restriction to a subgroup. Arrays cover the sample.
    ``risk_variances`` are those that a model of a risk implies for the outcomes that it fits.
    """

    design: Design
    part: Assignment
    outcome: Outcome
    correction: Correction
    risk_variances: Floats | None = None

    @classmethod
    def of(
        cls, design: Design, part: Assignment, outcome: Outcome, correction: Correction
    ) -> "Contrast":
        variances = None
        if outcome.is_risk and correction.is_flexible:
            risk = (outcome.raw - outcome.unit * correction.residuals).clip(0, 1)
            variances = risk * (1 - risk) / outcome.unit**2
        return cls(design, part, outcome, correction, variances)

    def rescaled(self, treated_slope: float, control_slope: float) -> "Contrast":
        """The contrast of each arm's ``outcome.values`` times its slope, under the same models.

        To first order, its error is that of any function of the two means with these slopes.
        """
        fit = self.correction
        treated = self.design.sample.treated
        own = np.where(treated, treated_slope, control_slope)
        other = np.where(treated, control_slope, treated_slope)
        is_imputed = np.isin(treated, TARGET_ARMS[self.design.target])
        correction = replace(
            fit,
            predicted=fit.predicted * other,
            residuals=fit.residuals * own,
            stratum_levels=fit.stratum_levels * np.where(is_imputed, other, own),
        )
        outcome = replace(self.outcome, values=self.outcome.values * own, origin=0.0, unit=1.0)
        variances = None if self.risk_variances is None else self.risk_variances * own**2
        return Contrast(self.design, self.part, outcome, correction, variances)

    @property
    def weights(self) -> Weights:
        return self.part.unit_weights

    @property
    def links(self) -> Links:
        """For the inferences that have checked that the design has them."""
        assert self.part.links is not None
        return self.part.links

    @cached_property
    def sets(self) -> Ints:
        """Each unit's matched set or stratum in the whole design, or -1."""
        return self.design.require_links("This inference").sets()

    @cached_property
    def targets(self) -> Ints:
        return np.flatnonzero(self.weights.is_target)

    @cached_property
    def used(self) -> Ints:
        """The units that have any weight."""
        return np.flatnonzero(self.weights.total != 0)

    @cached_property
    def total(self) -> float:
        """The number of targets, or the sum of their sampling weights."""
        return float(self.weights.target.sum())

    @cached_property
    def signs(self) -> Floats:
        return 2.0 * self.design.sample.treated - 1

    @cached_property
    def unit_effects(self) -> Floats:
        """For each of ``targets``, its treated outcome less its untreated one, one imputed."""
        rows = self.targets
        imputed = self.correction.predicted[rows] + self._donors_residual()[rows]
        return self.signs[rows] * (self.outcome.values[rows] - imputed)

    @cached_property
    def difference(self) -> float:
        """The estimate: the targets' mean effect."""
        return self._mean_over_targets(self.unit_effects)

    @cached_property
    def means(self) -> tuple[float, float]:
        """The targets' mean outcome with treatment and without, in the outcome's own units."""
        outcome = self.outcome
        is_treated = self.design.sample.treated[self.targets]
        untreated = outcome.values[self.targets] - self.unit_effects * is_treated
        mean = self._mean_over_targets(untreated)
        return outcome.in_own_units(mean + self.difference), outcome.in_own_units(mean)

    @property
    def smooth_means(self) -> tuple[float, float]:
        """The same without the terms that the flexible model selected."""
        for_controls, for_treated = self.outcome.unit * self.correction.beyond_smooth / self.total
        return self.means[0] - for_treated, self.means[1] - for_controls

    def slopes(self, link: LinkFunction) -> tuple[float, float]:
        """How ``link`` of each of the ``means`` changes with ``outcome.values``."""
        treated, control = (link.slope(mean) * self.outcome.unit for mean in self.means)
        return treated, control

    @cached_property
    def outcome_weights(self) -> Floats:
        """The ``a`` for which the estimate is ``sum(signs * a * outcomes) / total``."""
        return self.weights.total + self.correction.added_weights

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's: how many equally weighted outcomes would be as informative."""
        return effective_count(self.outcome_weights**2)

    @cached_property
    def influence(self) -> Floats:
        """Each unit's share of the estimate's error, when the design is held fixed."""
        fit = self.correction
        residuals = fit.held_out_residuals
        if self.design.structure != "sets":
            # Within a set, the noise in a stratum's constant cancels. Elsewhere it hides some.
            residuals = np.sign(residuals) * np.sqrt(fit.residual_variances)
        return self._influence((self.weights.donor + fit.added_weights) * residuals)

    @property
    def influence_given_model(self) -> Floats:
        """The same, but taking the correction's model as known."""
        fit = self.correction
        return self._influence(self.weights.donor * fit.donor_factors * fit.residuals)

    def estimate(self, variance: float, degrees_of_freedom: float = np.inf) -> Estimate:
        """The difference, with a variance that some formula gave."""
        return Estimate(self.difference, self.influence, degrees_of_freedom, variance)

    @cached_property
    def effect_squares(self) -> float:
        """The weighted sum of squares of the unit effects about their mean."""
        gaps = self.weights.target[self.targets] * (self.unit_effects - self.difference)
        return float(gaps @ gaps)

    @cached_property
    def residual_variances(self) -> Floats:
        """Each fitted outcome's variance. One alone in its stratum takes half that of an effect."""
        fit = self.correction
        variances = fit.residual_variances
        if self.risk_variances is not None:
            # A heavily used donor without the event has a small residual, and was still at risk.
            variances = np.maximum(variances, (variances + self.risk_variances) / 2 * fit.is_fitted)
        return np.where(fit.is_alone, self.unit_effects.var() / 2, variances)

    @cached_property
    def local_outcome(self) -> Outcome:
        """The values whose variation among neighbours shows each outcome's variance.

        Neighbours differ by what a flexible model or their strata explain too, so that is removed.
        """
        fit = self.correction
        outcome = self.outcome
        has_residual = fit.is_fitted & ~fit.is_saturated & ~fit.is_alone
        treated = self.design.sample.treated
        residual_counts = [
            np.count_nonzero(has_residual & (treated != arm))
            for arm in TARGET_ARMS[self.design.target]
        ]
        if not fit.is_flexible or min(residual_counts) < _FEWEST_RESIDUALS:
            return replace(outcome, values=outcome.values - fit.stratum_levels)
        is_only_target = self.weights.is_target & ~fit.is_fitted
        values = np.where(is_only_target, outcome.values - fit.predicted, fit.held_out_residuals)
        return replace(outcome, values=values, known=has_residual | is_only_target)

    def reuse_factors(self, weights: Floats) -> Floats:
        """How often each outcome's variance counts under ``weights``, beyond ``effect_squares``."""
        within_effects = self.links.squared_donor_weight * self.correction.donor_factors**2
        return weights**2 - self.weights.target**2 - within_effects

    def population_variance(self, weights: Floats, outcome_variances: Floats) -> float:
        """Abadie and Imbens's formula for the population's effect."""
        from_reuse = self.reuse_factors(weights) @ outcome_variances
        return float((self.effect_squares + from_reuse) / self.total**2)

    def sample_variance(self, weights: Floats, outcome_variances: Floats) -> float:
        """Their formula for the effect on units with the sample's covariates."""
        return float(weights**2 @ outcome_variances / self.total**2)

    def donor_variance(self, outcome_variances: Floats) -> float:
        """What the donors' outcomes alone contribute.

        It serves as a floor: where a correction shrinks weights, ``reuse_factors`` are negative.
        """
        return self.sample_variance(self.outcome_weights - self.weights.target, outcome_variances)

    def _mean_over_targets(self, values: Floats) -> float:
        return float(self.weights.target[self.targets] @ values / self.total)

    def _donors_residual(self) -> Floats:
        """For each target, the mean residual of its matches, or else of the whole other arm."""
        residuals = self.correction.residuals * self.correction.donor_factors
        if self.part.links is not None:
            return self.part.links.average(residuals)
        means = np.zeros(len(residuals))
        treated = self.design.sample.treated
        for arm in (treated, ~treated):
            if target_total := self.weights.target[arm].sum():
                means[arm] = self.weights.donor[~arm] @ residuals[~arm] / target_total
        return means

    def _influence(self, weighted_residuals: Floats) -> Floats:
        rows = self.targets
        terms = self.signs * weighted_residuals
        against_model = self.outcome.values[rows] - self.correction.predicted[rows]
        terms[rows] += self.weights.target[rows] * (
            self.signs[rows] * against_model - self.difference
        )
        return terms / self.total
