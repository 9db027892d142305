"""The integer programme behind cardinality matching.

Its linear relaxation has few rows, so nearly every unit comes out wholly in or out. The integer
solver therefore sees only the units near the margin, and more of them if that falls short. A
search by swaps among those units can take its place.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.matching.swaps import Movable, largest_by_swaps
from matchwise.runtime.child_process import call_in_child
from matchwise.runtime.progress import tracker

# How many profiles of each arm the integer solver may change, at its first and second attempts.
_FREE_PROFILES = (200, 5_000)
# A limit on nodes, unlike one on time, stops every machine at the same answer.
_NODE_LIMIT = 300
_SWAPPED_PROFILES = 400
_SOLVER_NOISE = 1e-6

# HiGHS does not notice Ctrl-C, so longer or larger problems go to a process that can be ended.
_SECONDS_IN_PROCESS = 1.5
# With more coefficients than these, it goes on for seconds before it first looks at the clock.
_LARGEST_LINEAR_IN_PROCESS = 3_000_000
_LARGEST_INTEGER_IN_PROCESS = 50_000

# SciPy's codes for how a solver ended. The node limit has no code of its own.
_OPTIMAL = 0
_OUT_OF_TIME = 1
_INFEASIBLE = 2


@dataclass(frozen=True, eq=False)
class Profiles:
    """Groups of identical units: there are ``counts[i]`` with covariates ``values[i]``.

    ``distances`` are to the nearest unit of the other arm. They choose among equally large samples.
    """

    values: Floats
    is_target: Bools
    counts: Ints
    strata: Ints
    distances: Floats


@dataclass(frozen=True, eq=False)
class BalancedSample:
    """How many units of each profile to keep, and an upper bound on the targets that could be."""

    counts: Ints
    bound: int
    ran_out_of_time: bool


def largest_balanced(
    profiles: Profiles, tolerances: Floats, ratio: int, time_limit: float, *, by_swaps: bool = False
) -> BalancedSample:
    """Keep the most targets, with ``ratio`` others each, whose means are within ``tolerances``."""
    solver = _Solver(time_limit)
    programme = _Programme(profiles, tolerances, ratio, solver)
    advance = tracker("Choosing the largest balanced sample")
    advance(0)

    bound = programme.most_targets_by_count()
    relaxation = programme.relax(profiles.distances, targets=bound)
    if relaxation is None:
        largest = programme.relax(-programme.is_target, targets=None)
        if largest is not None:
            bound = programme.targets_in(largest.counts)
            relaxation = programme.relax(profiles.distances, targets=bound) or largest
    advance(0.5)

    best = np.zeros(len(profiles.counts), np.int64)
    for free_profiles in () if by_swaps else _FREE_PROFILES:
        kept = programme.targets_in(best)
        if relaxation is None or kept == bound:
            break
        found, proven_bound = programme.round(relaxation, free_profiles, kept + 1, bound)
        if found is not None:
            best = found
        if proven_bound is not None:
            bound = max(proven_bound, programme.targets_in(best))
    kept = programme.targets_in(best)
    if relaxation is not None and kept < bound and (not kept or solver.ran_out_of_time):
        found = programme.swap(relaxation, bound)
        if found is not None and programme.targets_in(found) > kept:
            best = found
    advance(1)
    return BalancedSample(best, bound, solver.ran_out_of_time)


@dataclass(frozen=True, eq=False)
class _Relaxation:
    """A solution in fractions of units. A profile of small reduced cost is near the margin."""

    counts: Floats
    reduced_costs: Floats


class _Solver:
    """Runs SciPy's solvers against one deadline, in such a way that Ctrl-C can stop them."""

    def __init__(self, time_limit: float) -> None:
        self.deadline = time.monotonic() + time_limit
        self.ran_out_of_time = False

    def run(self, solve: Callable[..., Any], is_small: bool, **options: object) -> Any:
        result = None
        if is_small:
            seconds = min(self._seconds_left(), _SECONDS_IN_PROCESS)
            result = solve(options={**options, "time_limit": seconds})
            # Starting afresh gives the same answer as going on would have. With less time than
            # has just been spent, it would get no further.
            if result.status == _OUT_OF_TIME and self._seconds_left() > seconds:
                result = None
        if result is None:
            options = {**options, "time_limit": self._seconds_left()}
            result = call_in_child(partial(solve, options=options))
        if result.status == _OUT_OF_TIME:
            self.ran_out_of_time = True
        return result

    def _seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.01)


class _Programme:
    """Keep ``x`` of each profile, such that ``balance @ x <= 0`` and ``ratios @ x == 0``.

    ``balance`` has two rows for each covariate, and ``ratios`` has one for each stratum.
    """

    def __init__(self, profiles: Profiles, tolerances: Floats, ratio: int, solver: _Solver) -> None:
        from scipy.sparse import csc_array

        self.profiles = profiles
        self.ratio = ratio
        self.solver = solver
        self.is_target = profiles.is_target.astype(np.float64)
        signs = np.where(profiles.is_target, ratio, -1.0)
        self.signs = signs
        self.tolerances = tolerances * (1 - _SOLVER_NOISE)
        differences = profiles.values.T * signs
        allowance = np.outer(self.tolerances, ratio * self.is_target)
        self.balance = np.vstack([differences - allowance, -differences - allowance])
        self.ratios = csc_array((signs, (profiles.strata, np.arange(len(signs)))))

    def targets_in(self, counts: Floats | Ints) -> int:
        return int(self.is_target @ counts + _SOLVER_NOISE)

    def most_targets_by_count(self) -> int:
        """The most targets that could be kept if balance did not matter."""
        return int(self._most_by_stratum(self.profiles.counts).sum())

    def _most_by_stratum(self, counts: Floats | Ints) -> Floats:
        profiles = self.profiles
        targets = np.bincount(profiles.strata, counts * profiles.is_target)
        others = np.bincount(profiles.strata, counts * ~profiles.is_target)
        most: Floats = np.minimum(targets, others // self.ratio)
        return most

    def relax(self, cost: Floats, targets: int | None) -> _Relaxation | None:
        """Minimise ``cost`` over fractions of units, keeping so many ``targets``, or any number."""
        from scipy.optimize import linprog
        from scipy.sparse import vstack

        equations = self.ratios
        totals = np.zeros(self.ratios.shape[0])
        if targets is not None:
            equations = vstack([equations, self.is_target[None]])
            totals = np.append(totals, targets)
        solve = partial(
            linprog,
            cost,
            A_ub=self.balance,
            b_ub=np.zeros(len(self.balance)),
            A_eq=equations,
            b_eq=totals,
            bounds=np.column_stack([np.zeros(len(cost)), self.profiles.counts]),
            method="highs-ds",
        )
        is_small = self.balance.size <= _LARGEST_LINEAR_IN_PROCESS
        result = self.solver.run(solve, is_small, presolve=False)
        if result.status != _OPTIMAL:
            return None
        return _Relaxation(result.x, np.abs(result.lower.marginals + result.upper.marginals))

    def round(
        self, relaxation: _Relaxation, free_profiles: int, fewest: int, most: int
    ) -> tuple[Ints | None, int | None]:
        """Solve in whole numbers near the margin, keeping from ``fewest`` to ``most`` targets.

        Return the counts, if any were found, and a bound on the targets, if one was proved.
        """
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import vstack

        is_free = self._near_the_margin(relaxation, free_profiles)
        free = np.flatnonzero(is_free)
        counts = np.where(is_free, 0, np.round(relaxation.counts))

        # What the fixed profiles contribute moves to the constraints' right-hand sides.
        balance_room = -self.balance @ counts
        ratio_totals = -(self.ratios @ counts)
        fixed_targets = self.is_target @ counts
        rows = vstack([self.balance[:, free], self.ratios[:, free], self.is_target[None, free]])
        lower = np.r_[np.full(len(balance_room), -np.inf), ratio_totals, fewest - fixed_targets]
        upper = np.r_[balance_room, ratio_totals, most - fixed_targets]
        solve = partial(
            milp,
            -self.is_target[free],
            constraints=LinearConstraint(rows, lower, upper),
            integrality=np.ones(len(free)),
            bounds=Bounds(0, self.profiles.counts[free]),
        )
        is_small = rows.nnz <= _LARGEST_INTEGER_IN_PROCESS
        result = self.solver.run(solve, is_small, node_limit=_NODE_LIMIT, mip_rel_gap=0)

        # The solver's proofs hold for the whole problem only if nothing was fixed.
        proven_bound = None
        if is_free.all() and result.status == _INFEASIBLE:
            proven_bound = fewest - 1
        elif is_free.all() and result.x is not None:
            proven_bound = min(most, int(-result.mip_dual_bound + _SOLVER_NOISE))
        if result.x is None:
            return None, proven_bound
        counts[free] = np.round(result.x)
        return counts.astype(np.int64), proven_bound

    def swap(self, relaxation: _Relaxation, most: int) -> Ints | None:
        """Search by swaps near the margin for counts that keep up to ``most`` targets."""
        profiles = self.profiles
        counts = self._rounded_in_ratio(relaxation)
        free = np.flatnonzero(self._near_the_margin(relaxation, _SWAPPED_PROFILES))
        free = free[np.argsort(~profiles.is_target[free], kind="stable")]
        movable = Movable(
            target_profiles=int(profiles.is_target[free].sum()),
            effects=np.ascontiguousarray(profiles.values[free].T * self.signs[free]),
            strata=profiles.strata[free],
            available=profiles.counts[free],
        )
        sums = np.einsum("ij,i->j", profiles.values, self.signs * counts)
        targets = self.targets_in(counts)
        kept = largest_by_swaps(
            movable, counts[free], sums, targets, most, self.tolerances, self.ratio
        )
        if kept is None:
            return None
        counts[free] = kept
        return counts

    def _rounded_in_ratio(self, relaxation: _Relaxation) -> Ints:
        """Whole counts near the relaxation's, with ``ratio`` others to a target in each stratum."""
        profiles = self.profiles
        rounded_up = np.ceil(relaxation.counts - _SOLVER_NOISE)
        targets = np.bincount(profiles.strata, relaxation.counts * self.is_target) + _SOLVER_NOISE
        targets = np.minimum(np.floor(targets), self._most_by_stratum(rounded_up))
        wanted = targets[profiles.strata] * np.where(profiles.is_target, 1, self.ratio)
        # Within each arm of a stratum, the counts that are nearest to rounding up are served first.
        group = 2 * profiles.strata + profiles.is_target
        order = np.lexsort(((rounded_up - relaxation.counts).round(7), group))
        before = rounded_up[order].cumsum() - rounded_up[order]
        before -= before[np.searchsorted(group[order], group[order])]
        counts = np.empty(len(wanted), np.int64)
        counts[order] = np.clip(wanted[order] - before, 0, rounded_up[order])
        return counts

    def _near_the_margin(self, relaxation: _Relaxation, free_profiles: int) -> Bools:
        """The profiles kept in fractions, and those of each arm that are cheapest to change."""
        is_near: Bools = np.abs(relaxation.counts - np.round(relaxation.counts)) > _SOLVER_NOISE
        by_cost = np.argsort(relaxation.reduced_costs.round(7), kind="stable")
        for in_arm in (self.profiles.is_target, ~self.profiles.is_target):
            of_arm = by_cost[in_arm[by_cost]]
            is_near[of_arm[:free_profiles]] = True
        return is_near
