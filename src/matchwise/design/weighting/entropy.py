"""Entropy balancing: the most even weights that make the groups' means agree."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.sample import Sample, arm_name
from matchwise.design.assignment import Assignment
from matchwise.design.estimand import TARGET_ARMS, Estimand
from matchwise.design.method import Method
from matchwise.design.weighting.equations import WeightEquations, WeightGradient
from matchwise.design.weighting.outliers import balance_by_outliers
from matchwise.design.weights import Weights, relative_weights
from matchwise.distances.embedding import moments, standardized
from matchwise.errors import MatchwiseError
from matchwise.io.frames import listing
from matchwise.options import require_count, require_number
from matchwise.runtime import memory
from matchwise.runtime.threads import in_parallel
from matchwise.stats.projection import Projection
from matchwise.stats.tilting import Tilt, tilt

_MOMENTS = {1: "means", 2: "means and variances", 3: "means, variances and skewness"}
# A refusal offers the least of these that works.
TOLERANCES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)
# A term is named as an obstacle if its coefficient is this share of the largest.
_NOTABLE_SHARE = 0.1
# In standard deviations from the mean.
_LONG_TAIL = 6


@dataclass(frozen=True, kw_only=True)
class Entropy(Method):
    """Weight units as evenly as possible while giving each group the targets' covariate means.

    For the ATT the controls are weighted, for the ATC the treated, and for the ATE both.

    Parameters
    ----------
    moments
        1 balances means, 2 also variances, and 3 also skewness.
    tolerance
        The largest difference in means to allow, in standard deviations. Above 0, the weights are
        more even, and may exist where exact balance is impossible.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("psid")
    >>> design = mw.match(data, "treat", ["age", "education", "re75"], method=mw.Entropy())
    >>> round(mw.balance(design).table.filter(stage="after")["smd"].abs().max(), 6)
    0.0
    """

    moments: int = 1
    tolerance: float = 0.0

    name = "entropy"
    makes_links = False

    def __post_init__(self) -> None:
        require_count("moments", self.moments)
        require_number("moments", self.moments, 1, max(_MOMENTS))
        require_number("tolerance", self.tolerance, 0, 10)

    @property
    def description(self) -> str:
        within = f", to within {self.tolerance:g} standard deviations" if self.tolerance else ""
        return f"entropy balancing of {_MOMENTS[self.moments]}{within}"

    @property
    def citations(self) -> tuple[str, ...]:
        return ("hainmueller2012", "wang2020") if self.tolerance else ("hainmueller2012",)

    def fit(self, sample: Sample, target: Estimand, seed: int) -> "Goal":
        return Goal(sample, target, _terms(sample, self.moments))

    def apply(self, goal: "Goal", sample: Sample, target: Estimand, seed: int) -> Assignment:
        as_target = goal.mass * goal.is_target
        total = as_target.copy()
        binding: dict[bool, list[int]] = {True: [], False: []}
        for arm in goal.weighted_arms:
            rows, found = goal.tilted(arm, self.tolerance)
            if not found.is_balanced:
                raise self._refusal(goal, arm, found)
            total[rows] = goal.mass[rows] * relative_weights(found.exponents)
            is_binding = (found.coefficients != 0) | (self.tolerance == 0)
            binding[arm] = np.flatnonzero(is_binding).tolist()
        weights = Weights.normalized(total, as_target, sample.treated)
        check = partial(balance_by_outliers, weights=weights, treated=sample.treated)
        findings = in_parallel(check, goal.long_tailed_covariates())
        return Assignment(
            unit_weights=weights,
            structure="weights",
            equations=BalanceEquations(self.moments, binding[True], binding[False]),
            findings=tuple(chain(*findings)),
        )

    def _refusal(self, goal: "Goal", arm: bool, failure: Tilt) -> MatchwiseError:
        looser = [tolerance for tolerance in TOLERANCES if tolerance > self.tolerance]
        place = bisect_left(looser, True, key=goal.is_within_reach)
        if place:
            # What still fails under the loosest tolerance is the real obstacle.
            _, nearest_miss = goal.tilted(arm, looser[place - 1])
            if not nearest_miss.is_balanced:
                failure = nearest_miss
        remedy = "Trim the sample, merge rare levels, or leave covariates out."
        if self.moments > 1:
            remedy = f"Try moments={self.moments - 1}, trim the sample, or leave covariates out."
        if place < len(looser):
            remedy += f" Or accept near balance: tolerance={looser[place]:g} works."
        else:
            remedy += f" Not even tolerance={max(self.tolerance, *TOLERANCES):g} is enough."
        whose = "whole sample's" if len(goal.weighted_arms) == 2 else f"{arm_name(not arm)}s'"
        return MatchwiseError(
            f"Entropy balancing is impossible: no weights give the {arm_name(arm)}s the {whose} "
            f"means of {listing(goal.obstacles(failure))}. {remedy}"
        )


@dataclass(frozen=True)
class BalanceEquations(WeightEquations):
    """Each weighted arm's means equal the targets', or lie at the tolerance's limit.

    ``of_treated`` and ``of_controls`` number the terms for which that holds in each arm.
    """

    moments: int
    of_treated: Sequence[int]
    of_controls: Sequence[int]

    def influence(self, gradient: WeightGradient) -> Floats:
        """A target pulls the means its way, and the weights follow. A donor's pull is undone."""
        sample = gradient.sample
        weights = gradient.weights
        terms = _terms(sample, self.moments)
        influence = np.zeros(len(sample))
        for arm, binding in ((True, self.of_treated), (False, self.of_controls)):
            if not binding:
                continue
            rows = np.flatnonzero((sample.treated == arm) & (weights.total > 0))
            targets = np.flatnonzero(weights.is_target)
            total = weights.total[rows]
            columns = [terms[number].values for number in binding]
            points = standardized(columns, weights.total).points(np.concatenate([rows, targets]))
            fit = Projection(total).extended(points)
            by_weight = gradient.by_total[rows] / total
            of_rows, of_targets = np.split(fit.predict(by_weight), [len(rows)])
            of_rows -= np.average(of_rows, weights=total)
            of_targets -= np.average(of_targets, weights=weights.target[targets])
            if gradient.leaves_out:
                of_rows -= total * fit.prediction_variances()[: len(rows)] * by_weight
            influence[rows] -= total * of_rows
            influence[targets] += weights.target[targets] * of_targets
        return influence


class Goal:
    """The targets' means of the ``terms``, and the spreads in which gaps from them are measured."""

    def __init__(self, sample: Sample, target: Estimand, terms: list[Variable]) -> None:
        self.sample = sample
        self.terms = terms
        arms = TARGET_ARMS[target]
        self.weighted_arms = [not arm for arm in arms]
        self.is_target: Bools = np.isin(sample.treated, arms)
        self.mass = np.ones(len(sample)) if sample.pool_weights is None else sample.pool_weights
        summaries = [self._summary(arm) for arm in arms]
        arm_masses = [self.mass[sample.arm(arm)].sum() for arm in arms]
        self.means = np.average([mean for mean, _ in summaries], axis=0, weights=arm_masses)
        # As in a balance table: the targets' standard deviation, pooled if they are both arms.
        self.spreads = _pooled([spread for _, spread in summaries])
        self.is_constant = self.spreads == 0
        if self.is_constant.any():
            pooled = _pooled([self._summary(arm)[1] for arm in (True, False)])
            ranges = [term.bounds[1] - term.bounds[0] for term in terms]
            wider = np.where(pooled > 0, pooled, ranges)
            self.spreads = np.where(self.is_constant, wider, self.spreads)

    def weighable(self, arm: bool, tolerance: float) -> Ints:
        """The units of ``arm`` that may have weight."""
        rows = self.sample.arm(arm)
        if not tolerance and len(self.weighted_arms) == 1:
            return self._without_unwanted(rows)
        return rows

    def tilted(self, arm: bool, tolerance: float) -> tuple[Ints, Tilt]:
        """The `weighable` units, and the search for their weights."""
        rows = self.weighable(arm, tolerance)
        memory.require(
            8 * len(rows) * (len(self.terms) + 6),
            f"Balancing {len(self.terms):,} terms",
            "Use fewer covariates.",
        )
        gaps = np.empty((len(self.terms), len(rows)))

        def fill(number: int) -> None:
            np.take(self.terms[number].values, rows, out=gaps[number], mode="clip")
            gaps[number] -= self.means[number]
            gaps[number] /= self.spreads[number]

        in_parallel(fill, range(len(self.terms)))
        # Two weighted arms may miss on opposite sides, so each has half the tolerance.
        return rows, tilt(gaps, self.mass[rows], tolerance / len(self.weighted_arms))

    def is_within_reach(self, tolerance: float) -> bool:
        return all(self.tilted(arm, tolerance)[1].is_balanced for arm in self.weighted_arms)

    def long_tailed_covariates(self) -> list[Variable]:
        """Those with a value far from the targets' mean. No other can hold an outlier."""
        return [
            variable
            for number, variable in enumerate(self.sample.covariates.numeric)
            if max(abs(variable.bounds - self.means[number])) > _LONG_TAIL * self.spreads[number]
        ]

    def obstacles(self, failure: Tilt) -> list[str]:
        sizes = np.abs(failure.coefficients)
        notable = np.count_nonzero(sizes >= _NOTABLE_SHARE * sizes.max())
        return [self.terms[number].name for number in np.argsort(-sizes)[:notable]]

    def _summary(self, arm: bool) -> tuple[Floats, Floats]:
        """An arm's means and standard deviations."""
        rows = self.sample.arm(arm)
        weights = None if self.sample.pool_weights is None else self.mass[rows]
        found = moments(in_parallel(lambda term: term.values.take(rows), self.terms), weights)
        varies = np.diag(found.correlation) > 0
        return found.mean, found.sd * varies

    def _without_unwanted(self, rows: Ints) -> Ints:
        """If all targets lie at an end of a term's range, units elsewhere can have no weight.

        So it is with a level that no target has. Tilting would only ever approach that zero.
        """
        a_target = np.argmax(self.is_target)
        wanted = np.ones(len(rows), bool)
        for number in np.flatnonzero(self.is_constant):
            term = self.terms[number]
            if term.values[a_target] in term.bounds:
                wanted &= term.values[rows] == term.values[a_target]
        return rows[wanted] if wanted.any() else rows


def _terms(sample: Sample, highest_power: int) -> list[Variable]:
    """The covariates as numbers, and then the powers of those with more than two values."""
    numeric = sample.covariates.numeric
    if not numeric:
        raise MatchwiseError("Entropy balancing needs a covariate that varies. Add one.")
    pool = sample.pool
    terms = list(numeric)
    for power in range(2, highest_power + 1):
        for number, variable in enumerate(numeric):
            low, high = variable.bounds
            if not variable.is_binary:
                mean = variable.values.mean() if pool is None else pool.moments.mean[number]
                centred = (variable.values - mean) / (high - low)
                terms.append(Variable(f"{variable.name}^{power}", centred**power))
    return terms


def _pooled(spreads: list[Floats]) -> Floats:
    pooled: Floats = np.hypot.reduce(spreads, axis=0) / np.sqrt(len(spreads))
    return pooled
