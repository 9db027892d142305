"""Rosenbaum's bounds: how much hidden bias it would take to change the conclusion."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.design.design import Design
from matchwise.effects.contrast import Contrast
from matchwise.effects.corrections.correction import CorrectionKind
from matchwise.effects.inference import Inferred, SensitivityAnalysis
from matchwise.effects.sensitivity.pairs import McNemar, hodges_lehmann
from matchwise.effects.variance.clustered import Clustered
from matchwise.options import require_choice, require_number
from matchwise.runtime.progress import tracker
from matchwise.stats.estimate import Estimate, critical_value, two_sided

_MOST_GAMMA = 1e6
_CURVE_POINTS = 9
# Outcomes are scaled to about 1, and the ends of an interval are found more closely than this.
_NO_WIDTH = 1e-9


@dataclass(frozen=True, kw_only=True)
class Rosenbaum(SensitivityAnalysis):
    """An interval for a constant effect that holds despite some hidden bias.

    Parameters
    ----------
    gamma
        The factor by which the odds of treatment may differ within a matched set. 1 is no bias.
    statistic
        The ``"mean"`` difference or, for pairs, ``"wilcoxon"`` signed ranks, with Hodges and
        Lehmann's estimate. For pairs with a binary outcome, both are McNemar's exact test.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "re75"], method=mw.Optimal())
    >>> effect = mw.estimate(design, "re78", inference=mw.Rosenbaum(gamma=1.2))
    """

    gamma: float = 1.0
    statistic: Literal["mean", "wilcoxon"] = "mean"

    name = "rosenbaum"

    def __post_init__(self) -> None:
        require_number("gamma", self.gamma, 1, _MOST_GAMMA)
        require_choice("statistic", self.statistic, ("mean", "wilcoxon"))

    def check(self, design: Design, correction: CorrectionKind) -> None:
        self.require_sets(design, "Match with Nearest(replace=False), Optimal or Full.")
        self.refuse_sampling_weights(design)
        self.refuse_correction(correction, "compares raw outcomes within matched sets")
        set_sizes = np.bincount(design.require_links("Rosenbaum").sets() + 1)[1:]
        if self.statistic == "wilcoxon" and set_sizes.max() > 2:
            raise self.refusal("can use signed ranks only on pairs", "Use statistic='mean'.")

    def infer(self, contrast: Contrast, level: float) -> Inferred:
        inferred = replace(
            Clustered().infer(contrast, level),
            description="clustered on matched sets, with Rosenbaum's bounds for the interval",
        )
        permutation = _PermutationTest(contrast, self.statistic == "wilcoxon", level)
        test: _PermutationTest | McNemar = permutation
        if permutation.is_paired and len(np.unique(permutation.values)) == 2:
            test = McNemar(permutation.pair_differences, level)
            description = "clustered on pairs, with Rosenbaum's bounds on McNemar's exact test"
            inferred = replace(inferred, description=description, is_exact=True)
        elif permutation.ranked:
            inferred = replace(
                inferred,
                estimate=self._rank_estimate(permutation, contrast.outcome.name),
                description="of the Hodges-Lehmann estimate, with Rosenbaum's signed-rank bounds",
            )
        critical = test.critical_gamma()
        top = max(2.0, 1.5 * self.gamma, 1.5 * min(critical, 20))
        gammas = np.union1d(np.linspace(1, top, _CURVE_POINTS).round(2), self.gamma)
        return replace(
            inferred,
            citations=("rosenbaum2007",),
            interval=test.interval(self.gamma),
            p_value=test.p_value(self.gamma),
            details={"gamma": self.gamma, "critical_gamma": critical},
            tables={"curve": partial(_curve, test, gammas, contrast.outcome.unit)},
        )

    def _rank_estimate(self, test: "_PermutationTest", outcome: str) -> Estimate:
        """Its standard error is the one that the interval implies when there is no hidden bias."""
        lower, upper = test.interval(1)
        if upper - lower < _NO_WIDTH < np.ptp(test.pair_differences):
            raise self.refusal(
                f"cannot use signed ranks for {outcome!r}: so many pairs differ by the same amount "
                "that the interval would be a single point",
                "Use statistic='mean'.",
            )
        width = upper - lower if upper - lower > _NO_WIDTH else 0.0
        std_error = width / (2 * test.critical) if math.isfinite(width) else math.nan
        return Estimate.stated(test.estimate, std_error**2)


class _PermutationTest:
    """The permutation test within sets, each of which has one treated unit or one control."""

    def __init__(self, contrast: Contrast, ranked: bool, level: float) -> None:
        self.ranked = ranked
        self.critical = float(critical_value(level))
        # Units are held set by set.
        _, sets = np.unique(contrast.sets[contrast.used], return_inverse=True)
        rows = contrast.used[np.argsort(sets, kind="stable")]
        self.sets = np.sort(sets)
        self.values = contrast.outcome.values[rows]
        self.treated = contrast.design.sample.treated[rows]
        sizes = np.bincount(self.sets)
        self.starts = sizes.cumsum() - sizes
        self.size = sizes[self.sets]
        # A set's lone unit is the only one of its arm there.
        lone_is_treated = (np.bincount(self.sets, self.treated) == 1)[self.sets]
        self.is_lone = self.treated == lone_is_treated
        targets = np.bincount(self.sets, contrast.weights.target[rows])[self.sets]
        self.factor = np.where(lone_is_treated, 1, -1) * targets * self.size / (self.size - 1)
        self.is_paired = bool((sizes == 2).all())
        self.estimate: float = contrast.difference
        if ranked:
            self.estimate = hodges_lehmann(self.pair_differences)

    @property
    def pair_differences(self) -> Floats:
        return self.values[self.treated] - self.values[~self.treated]

    def deviate(self, effect: float, gamma: float, side: int) -> float:
        """The evidence, under the least favourable bias, for an effect on that ``side`` of this."""
        scores = side * self._scores(effect)
        observed = scores[self.is_lone].sum()
        if self.is_paired:
            scores = -np.sort(-scores.reshape(-1, 2)).ravel()
        else:
            scores = scores[np.lexsort((-scores, self.sets))]
        # The worst case gives odds of gamma to a set's few highest scores: try every count.
        favoured = np.arange(len(scores)) - self.starts[self.sets] + 1
        odds = self.size + (gamma - 1) * favoured
        mean, square = (self._favouring(power, gamma) / odds for power in (scores, scores**2))
        largest = np.maximum.reduceat(mean, self.starts)
        is_worst = mean >= largest[self.sets] - 1e-11
        variance = np.maximum.reduceat(np.where(is_worst, square - mean**2, 0), self.starts).sum()
        return float((observed - largest.sum()) / math.sqrt(variance)) if variance > 0 else 0.0

    def p_value(self, gamma: float) -> float:
        deviates = [self.deviate(0, gamma, side) for side in (1, -1)]
        return float(two_sided(max(0.0, *deviates)))

    def interval(self, gamma: float) -> tuple[float, float]:
        return self._end(gamma, 1), self._end(gamma, -1)

    def critical_gamma(self) -> float:
        """The least bias at which the interval includes no effect."""
        side = 1 if self.deviate(0, 1, 1) > 0 else -1

        def shortfall(log_gamma: float) -> float:
            return self.critical - self.deviate(0, math.exp(log_gamma), side)

        return 1.0 if shortfall(0) >= 0 else math.exp(_crossing(shortfall, 16))

    def _end(self, gamma: float, side: int) -> float:
        def excess(gap: float) -> float:
            return self.deviate(self.estimate - side * gap, gamma, side) - self.critical

        # Where many differences tie at the estimate, ranks may reject it, and it is then an end.
        if excess(0) > 0:
            return self.estimate
        return self.estimate - side * _crossing(excess, 1e4)

    def _scores(self, effect: float) -> Floats:
        """What each unit would add to the statistic, were it its set's lone one."""
        adjusted = self.values - effect * self.treated
        means = np.add.reduceat(adjusted, self.starts)[self.sets] / self.size
        scores: Floats = self.factor * (adjusted - means)
        if not self.ranked:
            return scores
        sizes = np.abs(scores[self.is_lone]).round(12)
        # As Rosenbaum does, pairs that do not differ take the lowest ranks, and then score 0.
        ranks = pl.Series(sizes).rank("average").to_numpy()
        signed_ranks: Floats = np.sign(scores) * (ranks * (sizes > 0))[self.sets] / len(ranks)
        return signed_ranks

    def _favouring(self, values: Floats, gamma: float) -> Floats:
        """For each unit, its set's sum with the values down to its own counted gamma times."""
        running = values.cumsum()
        running -= (running - values)[self.starts][self.sets]
        sums: Floats = np.add.reduceat(values, self.starts)[self.sets] + (gamma - 1) * running
        return sums


def _curve(test: _PermutationTest | McNemar, gammas: Floats, unit: float) -> pl.DataFrame:
    advance = tracker("Bounding the effect")
    intervals = []
    for gamma in gammas:
        intervals.append(test.interval(gamma))
        advance(len(intervals) / len(gammas))
    lower, upper = unit * np.array(intervals).T
    return pl.DataFrame(
        {
            "gamma": gammas,
            "estimate": np.full(len(gammas), unit * test.estimate),
            "lower": lower,
            "upper": upper,
            "p_value": [test.p_value(gamma) for gamma in gammas],
        }
    )


def _crossing(function: Callable[[float], float], limit: float) -> float:
    """Where a rising ``function`` that is not positive at 0 turns positive; else infinity."""
    from scipy.optimize import brentq

    low = 0.0
    high = 0.01
    while function(high) <= 0:
        low = high
        high *= 4
        if low > limit:
            return math.inf
    return float(brentq(function, low, high, xtol=1e-12))
