"""Intervals and tests for effects that rest on few events, where Student's are too narrow."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from matchwise.findings import Finding
from matchwise.stats.estimate import Estimate, upper_tail
from matchwise.stats.exact_counts import EventCount, LinkFunction, exact_tail

# Up to the first count the exact limits apply in full. Their say fades out by the second.
_FEW_EVENTS = 10
_ENOUGH_EVENTS = 20
_HALVINGS = 45


class ExactLimits(NamedTuple):
    lower: float
    upper: float
    p_value: float
    finding: Finding

    def left_unused(self, inference: str) -> Finding:
        """For bounds on bias, which exact limits for no bias cannot take the place of."""
        message = (
            "The comparison rests on few events, or few non-events, for which the bounds of "
            f"{inference} inference may be too narrow. Exact tests do not apply to them. Leave "
            "inference out to see the exact interval."
        )
        return replace(self.finding, code="few_events_for_bounds", message=message)


def exact_limits(
    estimate: Estimate, counts: tuple[EventCount, EventCount], link: LinkFunction, level: float
) -> ExactLimits | None:
    """Widen the interval for a gap in ``link`` to hold the exact one; None with enough events.

    The exact limits see only the weighted counts, and the estimate's own allow for the bias
    correction and for clusters. So each end is the further of the two.
    """
    fewest = min(count.fewest for count in counts)
    say = min((_ENOUGH_EVENTS - fewest) / (_ENOUGH_EVENTS - _FEW_EVENTS), 1)
    if say <= 0:
        return None
    has_error = estimate.std_error > 0
    treated, control = counts

    def tail(side: int) -> Callable[[float], float]:
        """The p-value against ``side`` times the effect being as small as a given gap."""
        exact = (
            exact_tail(treated, control, link) if side > 0 else exact_tail(control, treated, link)
        )

        def widened(gap: float) -> float:
            if not has_error:
                return exact(gap)
            statistic = (side * estimate.value - gap) / estimate.std_error
            usual = float(upper_tail(statistic, estimate.degrees_of_freedom))
            return usual + say * max(exact(gap) - usual, 0)

        return widened

    above = tail(1)
    below = tail(-1)
    step = estimate.std_error if has_error else abs(treated.size)
    lower = _where_it_falls_to((1 - level) / 2, above, estimate.value, step)
    upper = -_where_it_falls_to((1 - level) / 2, below, -estimate.value, step)
    message = (
        f"The comparison rests on few events, or few non-events: {max(fewest, 0):.0f} in one "
        "group, once weights are allowed for and what matches have in common is set aside. The "
        "interval and the test are widened to the exact ones."
    )
    finding = Finding("few_events", message, {"events": fewest}, "warning" if say == 1 else "note")
    return ExactLimits(lower, upper, min(2 * above(0), 2 * below(0), 1), finding)


def _where_it_falls_to(
    chance: float, rising: Callable[[float], float], start: float, step: float
) -> float:
    """The point at or below ``start`` at which a rising function equals ``chance``."""
    high = start
    low = start - step
    while rising(low) > chance:
        high = low
        low = start - 2 * (start - low)
        if start - low > 1e12 * step:
            return -math.inf
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if rising(middle) > chance:
            high = middle
        else:
            low = middle
    return float(high)
