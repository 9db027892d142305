"""Who is matched to whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.weights import Weights
from matchwise.runtime import memory
from matchwise.runtime.kernels import frozen, lean_kernel

_BYTES_PER_PAIR = 90


class Pairs(NamedTuple):
    target: Ints
    donor: Ints
    distance: Floats
    weight: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """Links between groups of interchangeable units, so that ties cost nothing until listed.

    A group lies within one arm: identical rows, one arm of a stratum, or a single unit. A link says
    that every unit of group ``source`` (the targets) is matched to every unit of group ``donor``.
    Each target spreads its ``mass`` over all its donors, in proportion to theirs.

    Donor groups may be nested, so that a few links can say "everyone with these covariates, but
    for my own family". A group then holds the units of all the groups inside it.

    Parameters
    ----------
    group
        Each unit's own, innermost group, or -1.
    source, donor, distance
        One entry for each link. Strata have no distance, and hold NaN.
    sampling_weights
        Each unit's mass; by default 1.
    parent
        If groups are nested, the group that each lies inside, or -1. A parent has a higher number
        than its children, is no unit's own group, and is never a ``source``.
    """

    group: Ints
    source: Ints
    donor: Ints
    distance: Floats
    sampling_weights: Floats | None = None
    parent: Ints | None = None

    @classmethod
    def of_pairs(
        cls, size: int, targets: Ints, donors: Ints, distance: Floats, weights: Floats | None
    ) -> "Links":
        """Match each of ``targets`` to the donor beside it, among ``size`` units."""
        used = np.zeros(size, bool)
        used[targets] = True
        used[donors] = True
        group = np.full(size, -1)
        group[used] = np.arange(used.sum())
        return cls(group, group[targets], group[donors], distance, weights)

    @classmethod
    def of_strata(
        cls, strata: Ints, treated: Bools, target_arms: tuple[bool, ...], weights: Floats | None
    ) -> "Links":
        """Match everyone in a stratum to all of its other arm. Stratum -1 is left out."""
        # Stratum s holds groups 2s (its controls) and 2s + 1 (its treated units).
        group = np.where(strata < 0, -1, 2 * strata + treated)
        counts = np.bincount(group[group >= 0], minlength=2 * strata.max(initial=0) + 2)
        with_both_arms = np.flatnonzero(counts.reshape(-1, 2).all(axis=1))
        source = np.concatenate([2 * with_both_arms + arm for arm in target_arms])
        donor = np.concatenate([2 * with_both_arms + (not arm) for arm in target_arms])
        return cls(group, source, donor, np.full(len(source), np.nan), weights)

    @classmethod
    def to_other_arm(
        cls, treated: Bools, *, targets: Bools, donors: Bools, weights: Floats | None
    ) -> "Links":
        """Match each of ``targets`` to all the ``donors`` of the other arm."""
        one_stratum = np.where(donors | targets, 0, -1)
        return cls.of_strata(one_stratum, treated, (False, True), weights).for_targets(targets)

    @classmethod
    def joined(cls, parts: Sequence["Links"]) -> "Links":
        """Put links side by side: the units of each part follow those of the one before."""
        groups = []
        sources = []
        donors = []
        parents = []
        offset = 0
        for part in parts:
            groups.append(np.where(part.group < 0, -1, part.group + offset))
            sources.append(part.source + offset)
            donors.append(part.donor + offset)
            parent = np.full(part.group_count, -1) if part.parent is None else part.parent
            parents.append(np.where(parent < 0, -1, parent + offset))
            offset += part.group_count
        is_nested = any(part.parent is not None for part in parts)
        is_weighted = any(part.sampling_weights is not None for part in parts)
        return cls(
            np.concatenate(groups),
            np.concatenate(sources),
            np.concatenate(donors),
            np.concatenate([part.distance for part in parts]),
            np.concatenate([part.mass for part in parts]) if is_weighted else None,
            np.concatenate(parents) if is_nested else None,
        )

    def require_sound(self) -> None:
        """Check links that came from a file, since compiled code trusts their positions."""
        parent = self.parent
        ends = np.concatenate([self.source, self.donor])
        positions = np.concatenate([ends, self.group, [] if parent is None else parent])
        if ends.min() < 0 or positions.max() >= self.group_count:
            raise ValueError("a link to no group")
        if parent is not None and ((parent >= 0) & (parent <= np.arange(len(parent)))).any():
            raise ValueError("a group inside itself")

    def for_targets(self, chosen: Bools) -> "Links":
        """Keep the links of the ``chosen`` targets. Other units may still serve as donors."""
        # Group g splits into 2g + 1 (its chosen units) and 2g (the rest).
        group = np.where(self.group < 0, -1, 2 * self.group + chosen)
        sizes = np.bincount(group[group >= 0], minlength=2 * self.group_count)
        parent = None
        if self.parent is not None:
            parent = np.column_stack([2 * self.parent, 2 * self.parent + 1]).ravel().clip(min=-1)
        exists = _with_children(sizes, parent) > 0
        source = np.repeat(2 * self.source + 1, 2)
        donor = np.column_stack([2 * self.donor, 2 * self.donor + 1]).ravel()
        distance = np.repeat(self.distance, 2)
        kept = exists[source] & exists[donor]
        return Links(
            group, source[kept], donor[kept], distance[kept], self.sampling_weights, parent
        )

    def among(self, kept: Bools) -> "Links":
        """Leave out the other units. A donor's share passes to its targets' remaining donors."""
        remaining = replace(self, group=np.where(kept, self.group, -1))
        sizes = np.bincount(remaining.group + 1, minlength=self.group_count + 1)[1:]
        exists = _with_children(sizes, self.parent) > 0
        linked = exists[self.source] & exists[self.donor]
        return replace(
            remaining,
            source=self.source[linked],
            donor=self.donor[linked],
            distance=self.distance[linked],
        )

    def take(self, units: Ints) -> "Links":
        """The links among ``units``, in that order, with the groups numbered afresh."""
        group = self.group[units]
        sizes = np.bincount(group[group >= 0], minlength=self.group_count)
        exists = _with_children(sizes, self.parent) > 0
        # The spare last entry is where group -1 points.
        number = np.append(np.cumsum(exists) - 1, -1)
        kept = exists[self.source] & exists[self.donor]
        return Links(
            number[group],
            number[self.source[kept]],
            number[self.donor[kept]],
            self.distance[kept],
            None if self.sampling_weights is None else self.sampling_weights[units],
            None if self.parent is None else number[self.parent[exists]],
        )

    @cached_property
    def weights(self) -> Weights:
        target, donor = np.zeros((2, 1, len(self.group)))
        self._spread(self.mass[None], target, donor)
        return Weights(target[0], donor[0])

    def reweighted(self, mass: Floats | Bools) -> Floats:
        """Each unit's total weight, were its mass this. Each row of ``mass`` is a separate case.

        A donor of mass 0 passes its share to the target's other donors, and a target left with
        none weighs 0. So the two arms always weigh the same.
        """
        weights = np.zeros(mass.shape)
        by_case = weights.reshape(-1, len(self.group))
        self._spread(mass.reshape(by_case.shape), by_case, by_case)
        return weights

    @cached_property
    def group_count(self) -> int:
        if self.parent is not None:
            return len(self.parent)
        return int(self.group.max(initial=-1)) + 1

    @cached_property
    def mass(self) -> Floats:
        return np.ones(len(self.group)) if self.sampling_weights is None else self.sampling_weights

    @cached_property
    def group_size(self) -> Ints:
        sizes = np.bincount(self.group + 1, minlength=self.group_count + 1)[1:]
        return _with_children(sizes, self.parent).astype(np.int64)

    @cached_property
    def share(self) -> Floats:
        """For each link, the weight that a target gives to one unit of donor mass."""
        donor_mass = self.sum_by_group(self.mass)[self.donor]
        return 1 / self._sum_links_by(self.source, donor_mass)[self.source]

    @cached_property
    def squared_donor_weight(self) -> Floats:
        """The sum of the squares of the weights that a unit receives from each target."""
        squares = self.sum_by_group(self.mass**2)[self.source] * self.share**2
        return self._sum_for_donors(squares) * self.mass**2

    @cached_property
    def match_counts(self) -> Ints:
        """How many matches each unit has as a target."""
        counts = self._sum_links_by(self.source, self.group_size[self.donor])
        return self.by_unit(counts).astype(np.int64)

    @cached_property
    def use_counts(self) -> Ints:
        """How many targets each unit is a match for."""
        return self._sum_for_donors(self.group_size[self.source]).astype(np.int64)

    @property
    def pair_count(self) -> int:
        return int(self.group_size[self.source] @ self.group_size[self.donor])

    def nearest_distances(self) -> Floats:
        """Each group's distance to its nearest match; NaN if it is no target, or in a stratum."""
        distances = np.full(self.group_count, np.nan)
        np.fmin.at(distances, self.source, self.distance)
        return distances

    def average(self, values: Floats) -> Floats:
        """For each target, the weighted mean of ``values`` over its matches; 0 for other units."""
        totals = self.sum_by_group(values * self.mass)
        return self.by_unit(self._sum_links_by(self.source, totals[self.donor] * self.share))

    def sum_by_group(self, values: Floats) -> Floats:
        """For each group, the sum of ``values`` over all the units that it holds."""
        sums = np.bincount(self.group + 1, values, self.group_count + 1)[1:]
        return _with_children(sums, self.parent)

    def memberships(self) -> tuple[Ints, Ints]:
        """List each unit beside every group that holds it. Units' own groups come first."""
        units = [np.flatnonzero(self.group >= 0)]
        groups = [self.group[units[0]]]
        while self.parent is not None and len(groups[-1]):
            outer = self.parent[groups[-1]]
            units.append(units[-1][outer >= 0])
            groups.append(outer[outer >= 0])
        return np.concatenate(units), np.concatenate(groups)

    def by_unit(self, by_group: Floats | Ints) -> Floats:
        """Give each unit its group's value, and 0 to units in no group."""
        return np.append(by_group, 0.0)[self.group]

    def pairs(self) -> Pairs:
        """List every pair of units, by target and then by distance."""
        memory.require(
            _BYTES_PER_PAIR * self.pair_count,
            f"Listing {self.pair_count:,} pairs",
            "Use the design's weights or sets, which hold the same matches compactly.",
        )
        units, groups = self.memberships()
        members = units[np.argsort(groups, kind="stable")]
        first_member = np.cumsum(self.group_size) - self.group_size
        # Each link stands for a grid of pairs, its targets down and its donors across.
        widths = self.group_size[self.donor]
        counts = self.group_size[self.source] * widths
        link = np.repeat(np.arange(len(counts)), counts)
        place_in_grid = np.arange(len(link)) - (counts.cumsum() - counts)[link]
        down, across = np.divmod(place_in_grid, widths[link])
        targets = members[first_member[self.source][link] + down]
        donors = members[first_member[self.donor][link] + across]
        weight = self.share[link] * self.mass[targets] * self.mass[donors]
        if self.parent is None:
            order = np.argsort(targets, kind="stable")
        else:
            # Groups are numbered as their rows appear, so this is the order of unnested links.
            order = np.lexsort((self.group[donors], self.distance[link], targets))
        return Pairs(targets[order], donors[order], self.distance[link[order]], weight[order])

    def sets(self) -> Ints:
        """Number the disjoint sets that links join, from 0; -1 for units in none."""
        # Disjoint sets are stars or single links, so a set's lowest group is two steps away.
        lowest = np.arange(self.group_count)
        for _ in range(2):
            ends = np.minimum(lowest[self.source], lowest[self.donor])
            np.minimum.at(lowest, self.source, ends)
            np.minimum.at(lowest, self.donor, ends)
        is_lowest = np.zeros(self.group_count, bool)
        is_lowest[lowest[self.source]] = True
        set_of_link = (is_lowest.cumsum() - 1)[lowest[self.source]]
        set_of_group = np.full(self.group_count + 1, -1)
        set_of_group[self.source] = set_of_link
        set_of_group[self.donor] = set_of_link
        return set_of_group[self.group]

    def _sum_links_by(self, end: Ints, values: Floats | Ints) -> Floats:
        return np.bincount(end, values, self.group_count).astype(float, copy=False)

    def _sum_for_donors(self, by_link: Floats | Ints) -> Floats:
        """For each unit, the sum over the links in which it is a donor."""
        sums = self._sum_links_by(self.donor, by_link)
        if self.parent is not None:
            _add_to_children(frozen(self.parent, np.int64), sums)
        return self.by_unit(sums)

    def _spread(self, mass: NDArray[Any], as_target: Floats, as_donor: Floats) -> None:
        _spread_mass(
            frozen(mass, mass.dtype.type),
            frozen(self.group, np.int64),
            frozen(self.source, np.int64),
            frozen(self.donor, np.int64),
            frozen(() if self.parent is None else self.parent, np.int64),
            np.empty((3, self.group_count)),
            as_target,
            as_donor,
        )


def _with_children(own: Floats | Ints, parent: Ints | None) -> Floats:
    """Each group's ``own`` value plus those of all the groups inside it."""
    sums = own.astype(float)
    if parent is not None:
        _add_to_parents(frozen(parent, np.int64), sums)
    return sums


@lean_kernel
def _add_to_parents(parent: Ints, values: Floats) -> None:
    for group in range(len(parent)):
        if parent[group] >= 0:
            values[parent[group]] += values[group]


@lean_kernel
def _add_to_children(parent: Ints, values: Floats) -> None:
    for group in range(len(parent) - 1, -1, -1):
        if parent[group] >= 0:
            values[group] += values[parent[group]]


@lean_kernel
def _spread_mass(
    mass: Floats,
    group: Ints,
    source: Ints,
    donor: Ints,
    parent: Ints,
    scratch: Floats,
    as_target: Floats,
    as_donor: Floats,
) -> None:
    """Add each unit's weights to ``as_target`` and ``as_donor``, which may be one array."""
    group_mass = scratch[0]
    offered = scratch[1]
    received = scratch[2]
    for case in range(len(mass)):
        scratch[:] = 0
        for unit in range(len(group)):
            if group[unit] >= 0:
                group_mass[group[unit]] += mass[case, unit]
        _add_to_parents(parent, group_mass)
        for link in range(len(source)):
            offered[source[link]] += group_mass[donor[link]]
        for link in range(len(source)):
            if offered[source[link]] > 0:
                received[donor[link]] += group_mass[source[link]] / offered[source[link]]
        _add_to_children(parent, received)
        for unit in range(len(group)):
            if group[unit] >= 0:
                as_target[case, unit] += mass[case, unit] * (offered[group[unit]] > 0)
                as_donor[case, unit] += mass[case, unit] * received[group[unit]]
