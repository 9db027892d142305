"""How one variable differs between the arms, under several weightings at once.

Every statistic is an array with an entry for each level of a category, or one for a number.
Units that lack a number are left out of its statistics, which are NaN if an arm then has none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.diagnostics.balance.weighting import PairWeights, WeightedArm, Weighting
from matchwise.runtime.kernels import frozen, lean_kernel
from matchwise.stats.balance_tests import paired_p_value

_EPS = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Denominator:
    """The standard deviation that differences are divided by, and whose it is."""

    sd: Floats
    source: list[str]

    def standardise(self, gap: Floats) -> Floats:
        return np.divide(gap, self.sd, out=np.zeros(len(gap)), where=gap != 0)


@dataclass(frozen=True, eq=False)
class Difference:
    """One weighting's statistics. ``gap`` is the treated mean less the control mean."""

    mean_treated: Floats
    mean_control: Floats
    gap: Floats
    variance_ratio: Floats
    p_value: Floats
    ks: Floats
    ecdf_mean: Floats


class Steps(NamedTuple):
    """The order that sorts some values, and the last place in it of each distinct value."""

    order: Ints
    ends: Ints


class _Moments(NamedTuple):
    mean: Floats
    variance: Floats


def row_names(variable: Variable) -> list[str]:
    return [f"{variable.name}={level}" for level in variable.levels] or [variable.name]


def usual_denominator(target: str) -> str:
    """Whose standard deviation an estimand's differences are divided by."""
    return {"ATT": "treated", "ATC": "control"}.get(target, "pooled")


def smd_denominator(variable: Variable, before: Weighting, target: str) -> Denominator:
    """The unmatched targets' standard deviation, or a wider group's where theirs is zero."""
    scaled = _Scaled(variable)
    observed = before.observing(variable)
    usual = usual_denominator(target)
    if usual != "pooled":
        # The targets are often a small part of the sample, and nearly always enough.
        variance = scaled.moments(observed.arm(usual == "treated")).variance
        if (variance > 0).all():
            return Denominator(np.sqrt(variance) * scaled.width, [usual] * len(variance))
    treated, control = map(scaled.moments, observed.arms)
    variances = {
        "treated": np.nan_to_num(treated.variance),
        "control": np.nan_to_num(control.variance),
    }
    variances["pooled"] = (variances["treated"] + variances["control"]) / 2
    # What is left when each arm is constant: the spread between the two.
    size = len(before.treated)
    count = np.count_nonzero(before.treated)
    of_treatment = count / size * (size - count) / (size - 1)
    variances["whole sample"] = (treated.mean - control.mean) ** 2 * of_treatment
    sources = [usual, "pooled", "whole sample"]
    candidates = np.array([variances[source] for source in sources])
    first_positive = np.argmax(candidates > 0, axis=0)
    sd = np.sqrt(np.choose(first_positive, candidates)) * scaled.width
    return Denominator(sd, [sources[choice] for choice in first_positive])


def differences(variable: Variable, weightings: Sequence[Weighting]) -> list[Difference]:
    scaled = _Scaled(variable)
    steps = None if variable.levels or variable.is_binary else distinct_steps(variable.values)
    return [_difference(scaled, steps, weighting.observing(variable)) for weighting in weightings]


def standardised_gaps(
    variable: Variable, before: Weighting, after: Weighting, target: str
) -> Floats:
    """The standardised differences under ``after`` alone, which need no sorting."""
    scaled = _Scaled(variable)
    treated, control = map(scaled.moments, after.observing(variable).arms)
    gap = scaled.gap(treated, control) * scaled.width
    return smd_denominator(variable, before, target).standardise(gap)


def _difference(scaled: "_Scaled", steps: Steps | None, weighting: Weighting) -> Difference:
    treated, control = map(scaled.moments, weighting.arms)
    gap = scaled.gap(treated, control)
    pairs = weighting.pairs
    if pairs is None:
        p_value = _welch(gap, treated.variance, control.variance, weighting)
    else:
        pair_variance = (scaled.mean_squared_gap(pairs) - gap**2).clip(0)
        count = pairs.effective_targets
        p_value = paired_p_value(gap, pair_variance * count, count)
    if steps is None or not weighting.has_both_arms:
        # An indicator's two distribution functions differ in one place, by the gap in means.
        ks = ecdf_mean = np.abs(gap)
    else:
        ecdf_gaps = abs(np.cumsum(weighting.contrast[steps.order])[steps.ends]).round(12)
        ks = ecdf_gaps.max(keepdims=True)
        ecdf_mean = ecdf_gaps.mean(keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(control.variance > 0, treated.variance / control.variance, np.nan)
    return Difference(
        mean_treated=scaled.origin + scaled.width * treated.mean,
        mean_control=scaled.origin + scaled.width * control.mean,
        gap=gap * scaled.width,
        variance_ratio=ratio,
        p_value=p_value,
        ks=ks,
        ecdf_mean=ecdf_mean,
    )


def distinct_steps(values: Floats) -> Steps:
    # Sorting is several times quicker than argsort, so row numbers ride in the values' last bits.
    last_bits = (1 << len(values).bit_length()) - 1
    leading_bits = (values - values.min()).view(np.int64) & ~last_bits
    order = np.sort(leading_bits | np.arange(len(values))) & last_bits
    ranked = values[order]
    if (ranked[1:] < ranked[:-1]).any():
        # Some values differed only in the bits that were overwritten.
        repair = np.argsort(ranked, kind="stable")
        order = order[repair]
        ranked = ranked[repair]
    return Steps(order, np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True)))


class _Scaled:
    """A number mapped into -1 to 1, where squaring is safe, or a category's indicators."""

    def __init__(self, variable: Variable) -> None:
        self.values = variable.values
        self.level_count = len(variable.levels)
        low, high = (0.0, 1.0) if variable.levels else variable.bounds
        # The point of the range that is nearest to zero.
        self.origin = min(max(0.0, low), high)
        self.width = (high - low) or 1.0
        # The relative error that summing the values may leave.
        self.rounding = _EPS * (len(self.values) + 100)

    def moments(self, arm: WeightedArm) -> _Moments:
        """Means and unbiased variances. A lone unit has no variance."""
        if not len(arm.rows):
            return _Moments(np.array([np.nan]), np.array([np.nan]))
        if self.level_count:
            mean = np.bincount(self._codes(arm.rows), arm.shares, self.level_count).astype(float)
            spread = np.where(mean > 1 - self.rounding, 0, mean * (1 - mean))
        else:
            values = frozen(self.values, np.float64)
            found = _mean_and_spread(values, arm.rows, arm.shares, self.origin, self.width)
            mean, spread = np.reshape(found, (2, 1))
            spread[spread <= (100 * _EPS * mean) ** 2] = 0
        size = arm.effective_size
        return _Moments(mean, spread * (size / (size - 1) if size > 1 else np.nan))

    def gap(self, treated: _Moments, control: _Moments) -> Floats:
        """The difference in means, or 0 if rounding alone could have made it."""
        gap = treated.mean - control.mean
        larger_sd = np.sqrt(np.fmax(np.fmax(treated.variance, control.variance), 0))
        magnitude = abs(treated.mean) + abs(control.mean) + larger_sd
        gap[abs(gap) <= self.rounding * magnitude] = 0
        return gap

    def mean_squared_gap(self, pairs: PairWeights) -> Floats:
        """The mean over pairs of (a - b)² = a² + b² - 2ab, from sums over groups of units."""
        if self.level_count:
            from scipy.sparse import csr_array

            codes = self._codes(pairs.rows)
            shape = (pairs.group.max() + 1, self.level_count)
            sums = csr_array((pairs.mass, (pairs.group, codes)), shape)
            squares = np.bincount(codes, pairs.weight, self.level_count)
            products = pairs.share @ (sums[pairs.source] * sums[pairs.donor])
        else:
            values = self._numbers(pairs.rows)
            values -= values.mean()
            sums = np.bincount(pairs.group, pairs.mass * values)
            squares = np.einsum("i,i,i", values, values, pairs.weight)
            products = np.einsum("i,i,i", sums[pairs.source], sums[pairs.donor], pairs.share)
        return np.atleast_1d(squares - 2 * products).astype(float)

    def _codes(self, rows: Ints) -> Ints:
        return self.values[rows].astype(np.int64)

    def _numbers(self, rows: Ints) -> Floats:
        values = self.values[rows]
        values -= self.origin
        values /= self.width
        return values


@lean_kernel
def _mean_and_spread(
    values: Floats, rows: Ints, shares: Floats, origin: float, width: float
) -> tuple[float, float]:
    """The weighted mean of ``(values[rows] - origin) / width``, and the mean square about it."""
    mean = 0.0
    for i in range(len(rows)):
        mean += shares[i] * ((values[rows[i]] - origin) / width)
    # The second pass also finds what rounding did to the first.
    error = 0.0
    squares = 0.0
    for i in range(len(rows)):
        deviation = (values[rows[i]] - origin) / width - mean
        error += shares[i] * deviation
        squares += shares[i] * deviation**2
    return mean + error, squares - error**2


def _welch(gap: Floats, variance_1: Floats, variance_0: Floats, weighting: Weighting) -> Floats:
    """Welch's test, with effective sizes for counts. 1 is the treated, and 0 the controls."""
    from scipy.special import stdtr

    size_1, size_0 = (arm.effective_size for arm in weighting.arms)
    part_1 = variance_1 / size_1
    part_0 = variance_0 / size_0
    total = part_1 + part_0
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = 1 / ((part_1 / total) ** 2 / (size_1 - 1) + (part_0 / total) ** 2 / (size_0 - 1))
        p_value = 2 * stdtr(freedom, -abs(gap) / np.sqrt(total))
    return np.select([gap == 0, total == 0], [1.0, 0.0], p_value)
