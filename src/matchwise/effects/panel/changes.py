"""Each member's share in a difference in differences, at one horizon after another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.design import Design
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.members import StratifiedMembers
from matchwise.design.panel.stacked import stacked_design
from matchwise.design.weighting.equations import WeightGradient
from matchwise.effects.corrections.correction import CorrectionKind
from matchwise.effects.corrections.flexible import chosen_terms
from matchwise.effects.corrections.task import CorrectionTask
from matchwise.effects.outcomes.outcome import scaled_outcome
from matchwise.errors import MatchwiseError
from matchwise.stats.projection import Projection

# A risk set has slopes of its own once it has this many controls, and ten more for each term.
_CONTROLS_FOR_OWN_SLOPES = 100
# Each regression's terms are chosen on this many controls, and a tenth of all.
_SELECTION_ROWS = 2_000
# Above this leverage a unit's residual says nothing about its variance.
_SATURATED = 0.99
# Curves that multiply the estimate's variance by more than this are extrapolating, not correcting.
_MOST_VARIANCE_FOR_CURVES = 4
# How far past the last control the regression is trusted to stand in for a match.
_MARGIN_IN_SD = 0.5


@dataclass(frozen=True, eq=False)
class Contributions:
    """An entry for each member. The estimate is the sum of ``value`` over the treated ``weight``.

    Parameters
    ----------
    noise
        The member's part in the error of that sum.
    weight
        How much its change counts, in either arm.
    is_donor, has_no_match
        Whether it serves as a match; and whether it is treated, but all its matches have left. It
        then has no weight, unless the regression can stand in for them.
    """

    value: Floats
    noise: Floats
    weight: Floats
    is_donor: Bools
    has_no_match: Bools

    @classmethod
    def zeros(cls, size: int) -> "Contributions":
        value, noise, weight = np.zeros((3, size))
        is_donor, has_no_match = np.zeros((2, size), bool)
        return cls(value, noise, weight, is_donor, has_no_match)

    @classmethod
    def joined(cls, parts: Sequence["Contributions"]) -> "Contributions":
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __add__(self, other: "Contributions") -> "Contributions":
        return Contributions(
            self.value + other.value,
            self.noise + other.noise,
            self.weight + other.weight,
            self.is_donor | other.is_donor,
            self.has_no_match | other.has_no_match,
        )

    def take(self, members: Ints) -> "Contributions":
        return Contributions(*(getattr(self, field.name)[members] for field in fields(self)))


class _Regression(NamedTuple):
    """Each member's weight in the fit, and its regressors, members by terms.

    The linear terms are a stage of their own. If the controls that remain at some horizon cannot
    tell a hinge from a line, the line then gets the slope.
    """

    say: Floats
    stages: Sequence[Floats]


class _Refit(NamedTuple):
    """A risk set's weights, solved again. ``members`` are the rows of the design's data."""

    design: Design
    members: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class _Comparison:
    """All that depends on who is present, and not on their outcomes.

    ``projection`` is fitted to the members in ``controls``, and predicts those in ``targets``.
    ``residual_factors`` make up for the part of each control's noise that the fit absorbs.
    """

    controls: Ints
    targets: Ints
    projection: Projection
    donor_weights: Floats
    outcome_weights: Floats
    residual_factors: Floats
    has_no_match: Bools
    refits: Sequence[_Refit]


def sharing_slopes(design: PanelDesign) -> Iterator[list[StratifiedMembers]]:
    """Each large risk set alone, and the small ones together, to have one regression each."""
    least = _CONTROLS_FOR_OWN_SLOPES + 10 * len(design.history.terms)
    small = []
    for layer in design.stack.layers:
        if np.count_nonzero(~layer.treated) >= least:
            yield [layer]
        else:
            small.append(layer)
    if small:
        yield small


class ChangeModel:
    """Compares changes from the base period, in risk sets that share a bias correction.

    The correction's terms are chosen once, and its slopes are fitted afresh at each horizon.
    """

    def __init__(
        self,
        design: PanelDesign,
        layers: Sequence[StratifiedMembers],
        outcome: Floats,
        kind: CorrectionKind,
    ) -> None:
        """``outcome`` is periods by units, with NaN for a gap."""
        self.design = design
        self.layers = layers
        self.members = StratifiedMembers.joined(layers)
        self.outcome = outcome
        self.kind = kind
        self.base = outcome[self.members.cohort + design.base_horizon, self.members.units]
        self.could_not_refit = False
        self._latest: tuple[Bools, _Comparison | None] | None = None

    def changes(self, horizon: int) -> Floats:
        """Each member's change from the base period; NaN where it does not count."""
        members = self.members
        period = members.cohort + horizon
        counts = (members.baseline_start <= period) & (period < members.follow_up_stop)
        if not counts.any():
            return np.full(len(counts), np.nan)
        cells = period * self.outcome.shape[1] + members.units
        return np.where(counts, self.outcome.take(cells, mode="clip") - self.base, np.nan)

    def contributions(self, horizon: int) -> Contributions:
        changes = self.changes(horizon)
        present = np.isfinite(changes)
        # Neighbouring horizons often have the same members, and then share a factorisation.
        if self._latest is None or not np.array_equal(self._latest[0], present):
            self._latest = (present, self._comparison(present))
        comparison = self._latest[1]
        shares = Contributions.zeros(len(changes))
        if comparison is None:
            return shares
        controls = comparison.controls
        targets = comparison.targets
        predicted = comparison.projection.predict(changes[controls])
        predicted = np.broadcast_to(predicted, len(controls) + len(targets))
        residuals = changes[controls] - predicted[: len(controls)]
        gaps = changes[targets] - predicted[len(controls) :]
        target_weights = self.members.links.mass[targets]
        shares.weight[targets] = target_weights
        shares.weight[controls] = comparison.outcome_weights
        shares.value[targets] = target_weights * gaps
        shares.value[controls] = -comparison.donor_weights * residuals
        shares.noise[targets] = shares.value[targets]
        held_out = residuals * comparison.residual_factors
        shares.noise[controls] = -comparison.outcome_weights * held_out
        shares.is_donor[controls] = comparison.donor_weights > 0
        shares.has_no_match[:] = comparison.has_no_match
        self._add_lone_controls(comparison, gaps, shares)
        for refit in comparison.refits:
            fitted = refit.members[refit.design.sample.rows]
            shares.noise[fitted] += self._through_weights(refit.design, shares.value[fitted])
        return shares

    def _comparison(self, present: Bools) -> _Comparison | None:
        members = self.members
        if not (present & members.treated).any():
            return None
        mass = members.links.mass * present
        refits = list(self._refits(present)) if self.design.structure == "weights" else []
        for refit in refits:
            mass[refit.members] = refit.design.weights
        weights = members.links.reweighted(mass)
        for refit in refits:
            weights[refit.members] = mass[refit.members]
        has_no_match = present & members.treated & (weights == 0)

        say = self._say(weights) * (present & ~members.treated)
        controls = np.flatnonzero(say > 0)
        strata, stratum_of_control = _renumbered(members.stratum, controls)
        # Without its matches, a unit can still be compared with what the regression predicts, as
        # long as controls like it remain.
        is_target = weights > 0
        if self.kind != "none":
            lost = np.flatnonzero(has_no_match & (strata >= 0))
            is_target[lost[self._lie_among(lost, controls)]] = True
        targets = np.flatnonzero(is_target & members.treated)
        if not len(targets):
            return None
        rows = np.concatenate([controls, targets])
        has_strata = stratum_of_control.any()
        projection = Projection(say[controls], strata=strata[rows] if has_strata else None)
        outcome_weights = weights[controls]
        factors = np.ones(len(controls))
        if self.kind != "none":
            imbalance = np.concatenate([-weights[controls], members.links.mass[targets]])
            stages = [columns.take(rows, axis=0) for columns in self._regression.stages]
            projection = _fitted(projection, stages, imbalance)
            outcome_weights = outcome_weights + projection.implied_weights(imbalance)
            left = 1 - np.minimum(projection.stratum_leverage(), _SATURATED)
            leverage = projection.weights * projection.prediction_variances()[: len(controls)]
            factors = 1 / (1 - np.minimum(leverage / left, _SATURATED)) / np.sqrt(left)
        return _Comparison(
            controls=controls,
            targets=targets,
            projection=projection,
            donor_weights=weights[controls],
            outcome_weights=outcome_weights,
            residual_factors=factors,
            has_no_match=has_no_match,
            refits=refits,
        )

    def _lie_among(self, lost: Ints, controls: Ints) -> Bools:
        """Whether each is near the controls' range, in every term and where the two differ."""
        among = np.ones(len(lost), bool)
        if not len(lost):
            return among
        points = self._regression.stages[0]
        direction = points[lost].mean(axis=0) - points[controls].mean(axis=0)
        for values in (*self.members.covariates.values(), (points @ direction).round(9)):
            of_controls = values[controls]
            margin = _MARGIN_IN_SD * of_controls.std()
            among &= of_controls.min() - margin <= values[lost]
            among &= values[lost] <= of_controls.max() + margin
        return among

    def _say(self, weights: Floats) -> Floats:
        """Each control's weight in the regression, given its ``weights`` as a donor."""
        if self.kind == "none" or (self.kind == "linear" and self.design.structure != "weights"):
            return weights
        say = self._regression.say
        return np.where((say == 0) & (weights > 0), say[say > 0].min(), say)

    @cached_property
    def _regression(self) -> _Regression:
        members = self.members
        stacked = stacked_design(self.design, members)
        sample = stacked.sample
        if not sample.covariates.variables:
            return _Regression(members.links.mass, [np.empty((len(sample), 0))])
        if self.kind == "linear":
            assert stacked.space is not None
            mass = np.ones(len(sample)) if sample.weights is None else sample.weights
            return _Regression(mass, [stacked.space.embedding.points()])
        trend = scaled_outcome("trend", self._trends(), np.ones(len(sample), bool))
        task = CorrectionTask(stacked, stacked, trend, target_arm=True)
        fit = chosen_terms(task, smooth_only=self.kind == "curved", selection_rows=_SELECTION_ROWS)
        covered = np.concatenate([fit.rows, task.targets])
        say = np.zeros(len(sample))
        say[fit.rows] = fit.weights
        # A member that is not covered has no say, so any row will do for it.
        place = np.zeros(len(sample), np.int64)
        place[covered] = np.arange(len(covered))
        return _Regression(
            say, [columns.take(place, axis=0) for columns in (fit.linear, fit.others)]
        )

    def _trends(self) -> Floats:
        """Each control's change a period after the start, beyond its stratum's; else 0."""
        members = self.members
        total = np.zeros(len(members.units))
        elapsed = np.zeros(len(members.units))
        for horizon in range(len(self.outcome) - members.cohort.min()):
            changes = self.changes(horizon)
            rows = np.flatnonzero(np.isfinite(changes) & ~members.treated)
            if len(rows):
                _, strata = _renumbered(members.stratum, rows)
                total[rows] += Projection(np.ones(len(rows)), strata=strata).centred(changes[rows])
                elapsed[rows] += horizon - self.design.base_horizon
        trends: Floats = total / np.maximum(elapsed, 1)
        return trends

    def _add_lone_controls(
        self, comparison: _Comparison, gaps: Floats, shares: Contributions
    ) -> None:
        """A control alone in its stratum has no residual, yet its noise is in all its targets'."""
        strata = self.members.stratum
        counts = np.bincount(strata[comparison.controls])
        alone = comparison.controls[counts[strata[comparison.controls]] == 1]
        if len(alone):
            squares = shares.weight[comparison.targets] ** 2
            counted = np.bincount(strata[comparison.targets], squares, len(counts))[strata[alone]]
            uncounted = np.maximum(shares.weight[alone] ** 2 - counted, 0)
            shares.noise[alone] = np.sqrt(uncounted * gaps.var() / 2)

    def _refits(self, present: Bools) -> Iterator[_Refit]:
        """Weights that were fitted to everyone no longer balance those who remain."""
        design = self.design
        first = 0
        for layer in self.layers:
            here = np.flatnonzero(present[first : first + len(layer.units)])
            members = first + here
            first += len(layer.units)
            treated = layer.treated[here]
            if treated.all() or not treated.any():
                continue
            baseline = design.history.baseline(int(layer.cohort[0]))
            inputs = design.history.inputs(
                design.table.layout.panel, baseline, layer.units[here], design.method.columns
            )
            try:
                refitted = inputs.design(treated, design.method, design.seed)
            except MatchwiseError:
                refitted = None
            if refitted is None or refitted.targets_kept < treated.sum():
                self.could_not_refit = True
            else:
                yield _Refit(refitted, members)

    def _through_weights(self, design: Design, values: Floats) -> Floats | float:
        """Each member's part in the error that comes from having fitted the weights."""
        if design.equations is None:
            return 0.0
        donor = design.unit_weights.donor
        of_donors = np.where(design.sample.treated, 0, values)
        gradient = WeightGradient(
            sample=design.sample,
            target="ATT",
            weights=design.unit_weights,
            score=design.score,
            by_total=of_donors - donor * of_donors.sum() / donor.sum(),
            by_target=np.zeros(len(values)),
            leaves_out=self.kind not in ("none", "linear"),
        )
        influence = design.equations.influence(gradient)
        return 0.0 if influence is None else influence


def _fitted(start: Projection, stages: Sequence[Floats], imbalance: Floats) -> Projection:
    """Add the stages, unless the curves would make the estimate rest on a wild extrapolation."""
    linear, *curves = stages
    line = start.extended(linear)
    if not curves:
        return line
    curved = line.extended(curves[0])
    donor_weights = -imbalance[: len(start.weights)]
    target_weights = imbalance[len(start.weights) :]
    variances = [
        np.sum((donor_weights + fit.implied_weights(imbalance)) ** 2) + np.sum(target_weights**2)
        for fit in (line, curved)
    ]
    return curved if variances[1] <= _MOST_VARIANCE_FOR_CURVES * variances[0] else line


def _renumbered(strata: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Number from 0 the strata that hold ``rows``. Give every member's, or -1, and the rows'."""
    is_present = np.bincount(strata[rows], minlength=strata.max() + 1) > 0
    numbers = np.where(is_present, np.cumsum(is_present) - 1, -1)[strata]
    return numbers, numbers[rows]
