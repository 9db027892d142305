"""What a study measures: an amount, an event, a rate or a time to an event."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.links import Links
from matchwise.effects.contrast import Contrast
from matchwise.effects.outcomes.outcome import Outcome
from matchwise.effects.scales import Scale
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.stats.exact_counts import EventCount

OutcomeKind = Literal["amount", "binary", "rate", "survival"]
# Pairs of values list the treated first.
ARM_NAMES = ("treated", "control")


class NotEstimable(MatchwiseError):
    """These units cannot give this measure, though those of another subgroup or outcome may."""


@dataclass(frozen=True, eq=False)
class Arms:
    """The units to compare. Those without weight take no part.

    ``sets`` link them in disjoint sets or strata, if there are any and the arms weigh the same in
    each.
    """

    treated: Bools
    weights: Floats
    sets: Links | None = None
    clusters: Ints | None = None

    @cached_property
    def used(self) -> Ints:
        return np.flatnonzero(self.weights != 0)

    @cached_property
    def members(self) -> tuple[Ints, Ints]:
        """Each arm's units in use."""
        in_use = self.weights != 0
        return np.flatnonzero(in_use & self.treated), np.flatnonzero(in_use & ~self.treated)

    @cached_property
    def shares(self) -> tuple[Floats, Floats]:
        """The weights of the ``members``, which add up to 1 in each arm."""
        treated, control = (self.weights[units] for units in self.members)
        return treated / treated.sum(), control / control.sum()

    @cached_property
    def set_numbers(self) -> Ints:
        """The sets of the units in use, numbered from 0 without gaps."""
        assert self.sets is not None
        return np.unique(self.sets.sets()[self.used], return_inverse=True)[1]

    def averaging_one(self) -> "Arms":
        """Scale each arm's weights, so that those of an unmatched sample are all 1."""
        treated_mean, control_mean = (self.weights[units].mean() for units in self.members)
        return replace(
            self, weights=self.weights / np.where(self.treated, treated_mean, control_mean)
        )

    def reweighted(self, weights: Floats) -> "Arms":
        """Other weights, scaled so that each arm keeps its total."""
        factors = [
            self.weights[arm].sum() / weights[arm].sum() for arm in (self.treated, ~self.treated)
        ]
        return Arms(self.treated, weights * np.where(self.treated, *factors))

    def means(self, values: Floats | Bools) -> tuple[float, float]:
        treated, control = (
            float(shares @ values[units])
            for units, shares in zip(self.members, self.shares, strict=True)
        )
        return treated, control

    def totals(self, values: Floats | Bools) -> list[Any]:
        """Each arm's plain sum, in which a unit counts once whatever its weight."""
        return [values[units].sum().item() for units in self.members]


class WithinSets(NamedTuple):
    """A conditional model's log ratio, its information, and the score of each unit in use."""

    log_ratio: float
    information: float
    scores: Floats


class Risks(NamedTuple):
    """Each arm's risk by some ``time``, and what makes the pseudo-outcomes for it."""

    time: float
    means: tuple[float, float]
    outcome: Callable[[], Outcome]


@dataclass(frozen=True, eq=False)
class Quantity:
    """An endpoint as the numbers that one scale compares.

    Parameters
    ----------
    event_counts
        The events behind each arm's mean, for exact inference when they are few.
    risks
        What to show as the arms' means, if those of ``outcome`` would say nothing to a reader.
    within_sets
        For a conditional scale, the estimate itself.
    is_linearised
        Whether ``outcome`` serves only for weights near those that it was made with.
    """

    outcome: Outcome
    event_counts: tuple[EventCount, EventCount] | None = None
    risks: Risks | None = None
    within_sets: WithinSets | None = None
    is_linearised: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Endpoint(ABC):
    """The checked columns behind an outcome. Arrays cover the design's sample.

    Parameters
    ----------
    columns
        Those that were read.
    event
        The value that counts as the event, unless it is 1 or true.
    """

    name: str
    known: Bools
    columns: tuple[str, ...]
    event: str | None = None
    horizon: float | None = None
    findings: tuple[Finding, ...] = ()

    kind: ClassVar[OutcomeKind]

    @property
    @abstractmethod
    def scales(self) -> tuple[Scale, ...]:
        """Those that it can be put on, the default first."""

    @property
    def distinct_scales(self) -> tuple[Scale, ...]:
        """Those worth showing side by side."""
        return self.scales

    @abstractmethod
    def quantity(self, scale: Scale, arms: Arms) -> Quantity:
        """Scales that only apply a link to the means are asked for as ``"difference"``."""

    def refusal_of(self, scale: Scale) -> str:
        """Why a scale that is not among ``scales`` cannot apply."""
        choices = ", ".join(map(repr, self.scales))
        return f"scale={scale!r} does not apply to {self.name!r}. Choose among {choices}."

    def counts(self, arms: Arms) -> dict[str, list[Any]]:
        """What was observed in each arm, as columns of a table. It is empty without events."""
        return {}

    def tables(self, arms: Arms, level: float) -> dict[str, Callable[[], pl.DataFrame]]:
        return {}

    def cautions(self, contrast: Contrast, arms: Arms) -> list[Finding]:
        """Doubts that the bias correction's model of the outcome brings to light."""
        return []


def ratio_counts(
    treated_count: float, control_count: float, ratio: float
) -> tuple[EventCount, EventCount]:
    """Two Poisson counts whose means are in this ``ratio``, for a ratio that no means give."""
    return (
        EventCount(treated_count, ratio / treated_count),
        EventCount(control_count, 1 / control_count),
    )
