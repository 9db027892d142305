"""The default correction: the curved model, with steps, hinges and products chosen from the data.

Given the chosen terms it is a least-squares fit, so leverages and implied weights follow exactly.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.strata import level_codes, strata_of
from matchwise.distances.embedding import standardized, whitened
from matchwise.effects.corrections.curvature import Curved, curved
from matchwise.effects.corrections.differences import differences_model, points_for_differences
from matchwise.effects.corrections.extrapolation import Predictions, beyond_data, blend
from matchwise.effects.corrections.locality import evenly_thinned, local_rows
from matchwise.effects.corrections.task import ArmModel, CorrectionTask, strata_among
from matchwise.runtime.progress import tracker
from matchwise.runtime.threads import one_blas_thread
from matchwise.stats.projection import Projection
from matchwise.stats.selection.selection import Selection, select_terms

# Terms are chosen on this many rows and a tenth of all, and then fitted to all.
_SELECTION_ROWS = 20_000
_EVENTS_PER_TERM = 25
_LEAST_SAY = 1e-3


@one_blas_thread()
def flexible_model(task: CorrectionTask) -> ArmModel:
    advance = tracker("Modelling the outcome")
    advance(0)
    flexible = _Flexible(task)
    advance(0.2)
    points = points_for_differences(flexible.start, flexible.local_columns)
    if points is None:
        model = flexible.model(advance)
    else:
        model = differences_model(task, flexible.rows, flexible.start, points)
    advance(1)
    return model


class ChosenTerms(NamedTuple):
    """The ``rows`` to fit with their ``weights``, and columns for them and then the targets."""

    rows: Ints
    weights: Floats
    linear: Floats
    others: Floats


def chosen_terms(task: CorrectionTask, *, smooth_only: bool, selection_rows: int) -> ChosenTerms:
    """The model's regressors, for fitting other outcomes that are like the task's."""
    flexible = _Flexible(task, selection_rows)
    fit = flexible.smooth.projection if smooth_only else flexible.detailed()[0]
    linear, *others = (terms.columns[: len(flexible.units)] for terms in fit.terms)
    return ChosenTerms(flexible.rows, fit.weights, linear, np.hstack([linear[:, :0], *others]))


class _Flexible:
    """Arrays cover ``units``: the fitted ``rows``, and then the targets."""

    def __init__(self, task: CorrectionTask, selection_rows: int = _SELECTION_ROWS) -> None:
        self.task = task
        self.selection_rows = selection_rows
        design = task.design
        self.columns = [*design.sample.covariates.columns, *task.further_columns()]
        strata = _strata(task)
        self.rows, weights = local_rows(task, self.columns, strata)
        self.size = len(self.rows)
        self.units = np.concatenate([self.rows, task.targets])
        task.require_memory(len(self.units), 2 * len(self.columns) + 100)
        self.say = weights
        if design.sample.weights is not None:
            weights = weights * design.sample.weights[self.rows]
            weights *= self.say.sum() / weights.sum()
        codes = None if strata is None else strata_among(strata, self.rows, task.targets)
        self.start = Projection(weights, strata=codes)
        if task.subgroups is not None:
            indicators = [column[self.units] for column in task.subgroup_indicators()]
            self.start = self.start.extended(np.column_stack(indicators))
        self.values = task.outcome.values[self.rows]
        self.local_columns = [column[self.units] for column in self.columns]
        self.points = whitened(self.local_columns).points(by_column=True)

    def model(self, advance: Callable[[float], None]) -> ArmModel:
        task = self.task
        size = self.size
        smooth = self.smooth.projection
        advance(0.5)
        detailed, outside = self.detailed()
        advance(0.9)
        smooth_values = smooth.predict(self.values)
        fitted, held, beyond_range = np.split(
            detailed.predict(self.values), [size, len(self.units)]
        )
        extended = held.copy()
        extended[outside] = beyond_range
        predictions = Predictions(smooth_values[size:], held, extended)

        smooth_variances = smooth.prediction_variances()
        variances = detailed.prediction_variances()[: len(self.units)]
        scores = self.smooth.discriminant
        beyond = beyond_data(scores[:size], scores[size:], (variances - smooth_variances)[size:])
        target_weights = task.part.unit_weights.target[task.targets]
        shares, shift, doubtful = blend(
            predictions, beyond, task.outcome.values[task.targets], target_weights
        )
        predicted = np.sum(np.multiply(shares, predictions), axis=0) + shift

        donor_weights = task.part.unit_weights.donor[self.rows]
        factors = self._donor_factors()
        on_extended = target_weights * shares.extended
        on_held = target_weights * shares.held + np.where(outside, 0, on_extended)
        through_detailed = np.concatenate([-donor_weights * factors, on_held, on_extended[outside]])
        through_smooth = np.concatenate([np.zeros(size), target_weights * shares.smooth])
        added_weights = donor_weights * (factors - 1)
        added_weights += detailed.implied_weights(through_detailed)
        added_weights += smooth.implied_weights(through_smooth)

        imputed = target_weights @ predicted + (donor_weights * factors) @ (self.values - fitted)
        by_smooth = target_weights @ predictions.smooth
        by_smooth += (donor_weights * factors) @ (self.values - smooth_values[:size])
        # Strata and subgroups rightly take the place of some slopes, but not of all.
        is_plain = self.start.strata is None and not self.start.terms
        slopes = self.points.shape[1] if is_plain or size == self.start.rank else 0
        return ArmModel(
            rows=self.rows,
            fitted=fitted,
            predicted=predicted + self._shift_into_range(imputed / target_weights.sum()),
            leverage=detailed.weights * variances[:size],
            stratum_leverage=detailed.stratum_leverage(),
            added_weights=added_weights,
            donor_factors=factors,
            stratum_levels=self.start.stratum_means(self.values),
            doubtful=doubtful,
            projection=detailed,
            beyond_smooth=float(imputed - by_smooth),
            findings=task.model_findings(self.linear, slopes, smooth_variances),
        )

    @cached_property
    def smooth(self) -> Curved:
        # Along an arbitrary direction, only equal rows coincide.
        direction = np.random.default_rng(0).normal(size=self.points.shape[1])
        distinct_rows = len(np.unique((self.points[: self.size] @ direction).round(9)))
        imbalance = self.task.imbalance(self.rows)
        return curved(self.start, self.points, self.values, imbalance, distinct_rows)

    @property
    def linear(self) -> Projection:
        return self.smooth.projection.first(len(self.start.terms) + 1)

    def detailed(self) -> tuple[Projection, Bools]:
        """The fit with the selected terms, and which targets lie outside those terms' range.

        Such targets appear a second time after the others, with the terms running on.
        """
        covariates = self._covariates()
        selection = self._selection(covariates)
        held = selection.columns(selection.within_range(covariates))
        extended = selection.columns([values[self.size :] for values in covariates])
        outside = (extended != held[self.size :]).any(axis=1)
        selected = np.concatenate([held, extended[outside]])
        selected /= np.maximum(held[: self.size].std(axis=0), 1e-9)
        smooth = self.smooth.projection.predicting(self.size + np.flatnonzero(outside))
        linear_count = len(self.linear.terms)
        fit = smooth.first(linear_count).extended(selected)
        shrunk = [terms.columns for terms in smooth.terms[linear_count:]]
        if self.in_subgroup is not None:
            # The outcome may follow every term differently in the targets' subgroup.
            inside = np.concatenate([self.in_subgroup, np.ones(np.count_nonzero(outside))])
            terms = np.hstack([smooth.terms[linear_count - 1].columns, selected, *shrunk])
            shrunk.append(terms * (inside - inside[: self.size].mean())[:, None])
        if shrunk:
            fit = fit.extended(np.hstack(shrunk), shrunk_for=self.values)
        return fit, outside

    @cached_property
    def in_subgroup(self) -> Floats | None:
        """1 for the units of the targets' subgroup, if only some of the fitted rows are in it."""
        subgroups = self.task.subgroups
        if subgroups is None:
            return None
        inside = subgroups[self.units] == subgroups[self.task.targets[0]]
        return inside.astype(float) if np.ptp(inside[: self.size].astype(int)) else None

    def _covariates(self) -> list[Floats]:
        """What terms are built from: standardised, and free of redundant columns and of sign."""
        points = standardized(self.local_columns).points(by_column=True)
        everyone = Projection(np.ones(len(points)))
        (terms,) = everyone.extended_in_order(points.copy("F"), np.zeros(points.shape[1])).terms
        kept = np.array(terms.root.any(axis=1))
        # The last level of a category adds nothing to a line, but may well matter in a product.
        start = 0
        for variable in self.task.design.sample.covariates.variables:
            width = len(variable.levels) if len(variable.levels) > 2 else 1
            kept[start : start + width] = kept[start : start + width].any()
            start += width
        covariates = [*(points[:, number] for number in np.flatnonzero(kept)), *self.smooth.indices]
        if self.in_subgroup is not None:
            covariates.append(self.in_subgroup)
        return [_oriented(column, self.size) for column in covariates or [points[:, 0]]]

    def _selection(self, covariates: list[Floats]) -> Selection:
        thinned = evenly_thinned(self.task, self.rows, self.selection_rows + self.size // 10)
        places = np.flatnonzero(np.isin(self.rows, thinned) & (self.say > _LEAST_SAY))
        base = self.smooth.projection.refitted(places, self.start.weights[places])
        values = self.values[places]
        most = len(values)
        if self.task.outcome.events is not None:
            events = int(np.count_nonzero(self.task.outcome.events.occurred[self.rows[places]]))
            most = min(events, len(values) - events) // _EVENTS_PER_TERM
        clusters = self.task.clusters
        if clusters is not None:
            clusters = np.unique(clusters[self.rows[places]], return_inverse=True)[1]
        return select_terms([column[places] for column in covariates], values, base, most, clusters)

    def _donor_factors(self) -> Floats:
        """What each donor's residual is multiplied by, to honour its sampling weight.

        A lone match takes its target's weight, and its own cancels. So each is weighted again by
        its sampling weight, over the one that is usual for its covariates.
        """
        task = self.task
        mass = task.design.sample.weights
        links = task.part.links
        if mass is None or links is None:
            return np.ones(self.size)
        is_target_arm = task.design.sample.treated == task.target_arm
        shared_equally = replace(links, sampling_weights=np.where(is_target_arm, mass, 1.0))
        logarithms = np.log(mass[self.rows])
        pooled = Projection(self.say).extended(self.points[: self.size].copy())
        unusual = np.exp(logarithms - pooled.predict(logarithms))
        wanted = shared_equally.weights.donor[self.rows] * unusual
        given = task.part.unit_weights.donor[self.rows]
        factors: Floats = np.divide(wanted, given, out=np.ones(self.size), where=given > 0)
        return factors * float(given.sum() / wanted.sum())

    def _shift_into_range(self, imputed_mean: float) -> float:
        """A risk, rate or time stays in its bounds, by half an event if the donors' own does."""
        task = self.task
        outcome = task.outcome
        if outcome.events is None:
            return 0.0
        observed = np.average(outcome.raw[task.donors], weights=task.uses[task.donors])
        half_event = 0.5 * outcome.events.size / len(task.donors)
        low, high = outcome.events.bounds
        mean = outcome.in_own_units(imputed_mean)
        bounded = np.clip(mean, min(low + half_event, observed), max(high - half_event, observed))
        return float((bounded - mean) / outcome.unit)


def _strata(task: CorrectionTask) -> Ints | None:
    """The strata within which the design compares units: blocks, cells or exact columns."""
    design = task.design
    if design.structure != "strata" or design.links is None:
        return None if design.space is None else design.space.strata
    if design.sample.weights is None or np.ptp(design.sample.weights) == 0:
        return design.links.sets()
    # Absorbing a small cell would leave its donors no residual for their weights to act on.
    exact = design.method.exact_columns
    return strata_of(level_codes(design.sample, exact)) if exact else None


def _oriented(column: Floats, size: int) -> Floats:
    """Point a covariate towards the targets, so that reversing its sign moves no knot."""
    gap = column[size:].mean() - column[:size].mean()
    if abs(gap) < 1e-9:
        gap = np.mean(column**3)
    return column if gap >= 0 else -column
