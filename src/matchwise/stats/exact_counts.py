"""Exact comparison of two means that rest on few events (Fay, Proschan and Brittain 2015).

Each mean has exact confidence limits, as Clopper and Pearson's or Garwood's. Treating those as
distributions gives limits for a difference or ratio. The test that goes with them is Fisher's for
two samples, and McNemar's for the discordant pairs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats
from matchwise.stats.binary_regression import expit, logit

# So many trials make a binomial count a Poisson one.
POISSON = 1e9
# Normal scores, over which the trapezoid rule converges very quickly.
_SCORES = np.linspace(-6.5, 6.5, 131)
_SCORE_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


class LinkFunction(NamedTuple):
    """The function of two means whose difference is wanted, with its inverse and its slope."""

    of: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    slope: Callable[[float], float]

    def gap(self, treated_mean: float, control_mean: float) -> float:
        return float(self.of(treated_mean) - self.of(control_mean))


IDENTITY = LinkFunction(np.asarray, np.asarray, lambda mean: 1.0)
LOG = LinkFunction(lambda mean: np.log(np.maximum(mean, 1e-300)), np.exp, lambda mean: 1 / mean)
LOGIT = LinkFunction(
    lambda mean: logit(np.clip(mean, 1e-300, 1 - 1e-16)),
    expit,
    lambda mean: 1 / (mean * (1 - mean)),
)


@dataclass(frozen=True)
class EventCount:
    """A mean of ``base + size * count``, in which only the count of events is in doubt.

    With unequal weights, ``count`` is the number of equal events that would be as informative.
    """

    count: float
    size: float
    base: float = 0.0
    trials: float = POISSON

    @classmethod
    def of(
        cls, counts: Floats | Bools, sizes: Floats, usual_size: float, base: float = 0.0
    ) -> "EventCount":
        """Each unit has ``counts`` events, that each add its entry of ``sizes`` to the mean.

        The events that were seen may by chance be light ones, so none counts as under the usual.
        """
        total = float(counts @ sizes)
        size = max(float(counts @ sizes**2) / total, usual_size) if total else usual_size
        return cls(total / size, size, float(base))

    def binomial(self) -> "EventCount":
        """For a risk, which cannot exceed 1."""
        return replace(self, trials=1 / self.size)

    def taken_from(self, whole: float) -> "EventCount":
        """The count behind ``whole`` less this mean."""
        return replace(self, size=-self.size, base=whole - self.base)

    @property
    def fewest(self) -> float:
        """The events, or the units without one."""
        return min(self.count, self.trials - self.count)

    def limit(self, side: int) -> "_Limit":
        """The distribution of the lower limit for a ``side`` of -1, and of the upper for 1."""
        events = self.count + (side * self.size > 0)
        shape = np.maximum([events, self.trials + 1 - events], 1e-9)
        return _Limit(self.base, self.size * self.trials, *shape)


@dataclass(frozen=True)
class _Limit:
    """``base`` plus ``extent`` times a beta variable."""

    base: float
    extent: float
    events: float
    others: float

    def quantiles(self) -> Floats:
        from scipy.special import betaincinv, ndtr

        shares: Floats = betaincinv(self.events, self.others, ndtr(_SCORES))
        return self.base + self.extent * shares

    def chance_below(self, means: Floats) -> Floats:
        from scipy.special import betainc

        shares = ((means - self.base) / self.extent).clip(0, 1)
        chances: Floats = betainc(self.events, self.others, shares)
        return chances if self.extent > 0 else 1 - chances


def exact_tail(high: EventCount, low: EventCount, link: LinkFunction) -> Callable[[float], float]:
    """The one-sided p-value against ``link(high) - link(low)`` being as small as a given gap."""
    first = high.limit(-1)
    second = low.limit(1)
    first_values = link.of(first.quantiles())
    second_values = link.of(second.quantiles())

    def tail(gap: float) -> float:
        with np.errstate(over="ignore"):
            # Averaging over the narrower distribution leaves a smooth function to integrate.
            if np.ptp(first_values) < np.ptp(second_values):
                chances = 1 - second.chance_below(link.inverse(first_values - gap))
            else:
                chances = first.chance_below(link.inverse(second_values + gap))
        return float(_SCORE_WEIGHTS @ chances)

    return tail
