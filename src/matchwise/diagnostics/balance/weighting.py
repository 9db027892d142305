"""The weights of one stage, before or after matching, in the forms that diagnostics need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.sample import Sample
from matchwise.design.design import Design
from matchwise.design.links import Links


class WholeArm(NamedTuple):
    size: int
    effective_size: float


@dataclass(frozen=True, eq=False)
class WeightedArm:
    """The units of one arm that have any weight. Their ``shares`` sum to 1.

    They may stand for a ``whole`` arm, of which they are only some.
    """

    rows: Ints
    shares: Floats
    whole: WholeArm | None = None

    @property
    def size(self) -> int:
        return len(self.rows) if self.whole is None else self.whole.size

    @cached_property
    def effective_size(self) -> float:
        """Kish's count of equally weighted units that would give as precise a mean."""
        if self.whole is not None:
            return self.whole.effective_size
        if len(self.rows) == 0 or np.ptp(self.shares) == 0:
            return float(len(self.rows))
        return float(1 / np.square(self.shares).sum())


@dataclass(frozen=True, eq=False)
class PairWeights:
    """A design's pairs, between groups numbered among the units in use.

    Unit ``rows[i]`` lies in ``group[i]``, and is listed again for each group that holds that one.
    A pair weighs its link's ``share`` times the ``mass`` of both its units. The pairs' weights sum
    to 1, and a unit's own pairs to its ``weight``, which only its first entry carries.
    """

    rows: Ints
    group: Ints
    mass: Floats
    weight: Floats
    source: Ints
    donor: Ints
    share: Floats
    effective_targets: float


@dataclass(frozen=True, eq=False)
class Weighting:
    """A weight for each unit of the unmatched sample, with the ``pairs`` of a paired design.

    Before matching, the controls may stand for ``all_controls`` of a large pool.
    """

    treated: Bools
    weights: Floats
    pairs: PairWeights | None = None
    all_controls: WholeArm | None = None

    @cached_property
    def arms(self) -> tuple[WeightedArm, WeightedArm]:
        """The treated, then the controls."""
        used = self.weights > 0
        controls = replace(self._arm(used & ~self.treated), whole=self.all_controls)
        return self._arm(used & self.treated), controls

    def arm(self, treated: bool) -> WeightedArm:
        treated_arm, control_arm = self.arms
        return treated_arm if treated else control_arm

    @cached_property
    def contrast(self) -> Floats:
        """The coefficients that give the treated mean minus the control mean."""
        contrast = np.zeros(len(self.weights))
        for arm, sign in zip(self.arms, (1, -1), strict=True):
            contrast[arm.rows] = sign * arm.shares
        return contrast

    @property
    def has_both_arms(self) -> bool:
        return all(len(arm.rows) for arm in self.arms)

    @property
    def noise(self) -> float:
        """The standard error of a standardised difference, had treatment been randomised."""
        return float(np.sqrt(sum(1 / arm.effective_size for arm in self.arms)))

    def among(self, rows: Ints) -> "Weighting":
        return Weighting(self.treated[rows], self.weights[rows])

    def observing(self, variable: Variable) -> "Weighting":
        """The weights of the units that have a value of the variable."""
        if variable.filled is None:
            return self
        return Weighting(self.treated, self.weights * ~variable.filled)

    def _arm(self, members: Bools) -> WeightedArm:
        rows = np.flatnonzero(members)
        weights = self.weights[rows]
        return WeightedArm(rows, weights / weights.sum())


def unmatched(sample: Sample) -> Weighting:
    weights = np.ones(len(sample)) if sample.pool_weights is None else sample.pool_weights
    if sample.pool is None:
        return Weighting(sample.treated, weights)
    all_controls = WholeArm(sample.count(False), sample.pool.effective_controls)
    return Weighting(sample.treated, weights, all_controls=all_controls)


def after_matching(design: Design, *, paired: bool = False) -> Weighting:
    """``paired`` asks for the pairs too, where the design has any."""
    sample = design.before
    weights = design.unit_weights.total if sample is design.sample else design.weights[sample.rows]
    if paired and design.links is not None and design.structure in ("reuse", "sets"):
        return Weighting(sample.treated, weights, _pair_weights(design, design.links))
    return Weighting(sample.treated, weights)


def _pair_weights(design: Design, links: Links) -> PairWeights:
    units, groups = links.memberships()
    has_weight = links.weights.total[units] > 0
    units = units[has_weight]
    groups = groups[has_weight]
    is_own_group = groups == links.group[units]
    in_use = np.zeros(links.group_count, bool)
    in_use[groups] = True
    new_number = np.cumsum(in_use) - 1
    # Sampling weights of any size must survive being multiplied in pairs.
    total = links.weights.target.sum()
    target_shares = links.mass[links.weights.is_target] / total
    return PairWeights(
        rows=np.searchsorted(design.before.rows, design.sample.rows[units]),
        group=new_number[groups],
        mass=links.mass[units] / total,
        weight=links.weights.total[units] * is_own_group / total,
        source=new_number[links.source],
        donor=new_number[links.donor],
        share=links.share * total,
        effective_targets=float(1 / np.square(target_shares).sum()),
    )
