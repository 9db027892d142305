"""A balanced sample by tabu search: swap units in and out until every mean is within tolerance.

With dozens of covariates, the integer solver takes many seconds to find a good sample, and this
takes a fraction of one. It proves nothing. Its number of swaps is fixed, so it is repeatable.
"""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.runtime.kernels import integer, lean_kernel

_ATTEMPTS = 150
_SWAPS_IN_AN_ATTEMPT = 200
# A unit that has moved stays where it is for up to this many swaps.
_LONGEST_TABU = 7
# A sum is penalised from this many standard deviations inside its allowance, as one swap can move
# it about so far.
_MARGIN = 3.0
# A covariate gains weight while it is out of balance, and slowly loses it afterwards.
_WEIGHT_GAINED = 0.1
_WEIGHT_KEPT = 0.99
_ROUNDING = 1e-8


class Movable(NamedTuple):
    """The profiles that may gain and lose units. Those of the targets come first.

    Parameters
    ----------
    effects
        In a row for each covariate, what one unit adds to its sum of differences.
    available
        The units that each profile has.
    """

    target_profiles: int
    effects: Floats
    strata: Ints
    available: Ints


class _Selection(NamedTuple):
    """The sample so far.

    Parameters
    ----------
    kept, tabu_until
        For each profile: its units in the sample, and the swap before which it should not move.
    sums, allowances, weights
        For each covariate: its sum of differences, how far from 0 that may be, and its weight.
    penalties, is_eligible
        Room for choosing among the profiles.
    """

    kept: Ints
    tabu_until: Ints
    sums: Floats
    allowances: Floats
    weights: Floats
    penalties: Floats
    is_eligible: Bools


def largest_by_swaps(
    movable: Movable,
    kept: Ints,
    sums: Floats,
    targets: int,
    most_targets: int,
    tolerances: Floats,
    ratio: int,
) -> Ints | None:
    """The units to keep of each movable profile, or None if no balanced sample was found.

    The search starts from ``kept``, in a sample with these ``sums`` and so many ``targets``. That
    shrinks until it can be balanced, and then grows each time that it is.
    """
    selection = _Selection(
        kept=kept.copy(),
        tabu_until=np.zeros(len(kept), np.int64),
        sums=sums.copy(),
        allowances=np.empty(len(sums)),
        weights=np.ones(len(sums)),
        penalties=np.empty(len(kept)),
        is_eligible=np.empty(len(kept), bool),
    )
    best = None
    for attempt in range(_ATTEMPTS):
        selection.allowances[:] = tolerances * ratio * targets + _ROUNDING
        now = attempt * _SWAPS_IN_AN_ATTEMPT
        if targets and _swap_until_balanced(movable, selection, now):
            best = selection.kept.copy()
            change = 1
        elif best is None:
            change = -1 if targets else 1
        else:
            continue
        targets += change
        if targets > most_targets or not _resize(movable, selection, ratio, change, now):
            break
    return best


def _resize(movable: Movable, selection: _Selection, ratio: int, change: int, now: int) -> bool:
    """Add or remove a target and ``ratio`` others of its stratum. Return whether that can be."""
    others = slice(movable.target_profiles, None)
    room = movable.available - selection.kept if change > 0 else selection.kept
    room_in_stratum = np.bincount(movable.strata[others], room[others], movable.strata.max() + 1)
    selection.is_eligible[:] = room_in_stratum[movable.strata] >= ratio
    target = _move(movable, selection, True, change, now)
    if target < 0:
        return False
    selection.is_eligible[:] = movable.strata == movable.strata[target]
    for _ in range(ratio):
        _move(movable, selection, False, change, now)
    return True


@lean_kernel
def _swap_until_balanced(movable: Movable, selection: _Selection, start: int) -> bool:
    """Swap units within a stratum, of each arm in turn. Return whether balance was reached."""
    weights = selection.weights
    for now in range(start, start + _SWAPS_IN_AN_ATTEMPT):
        is_balanced = True
        for covariate, total in enumerate(selection.sums):
            if abs(total) > selection.allowances[covariate]:
                is_balanced = False
                weights[covariate] += _WEIGHT_GAINED
            else:
                weights[covariate] = 1 + (weights[covariate] - 1) * _WEIGHT_KEPT
        if is_balanced:
            return True
        of_targets = now % 2 == 0
        selection.is_eligible[:] = True
        removed = _move(movable, selection, of_targets, integer(-1), now)
        if removed >= 0:
            for profile, stratum in enumerate(movable.strata):
                selection.is_eligible[profile] = stratum == movable.strata[removed]
            _move(movable, selection, of_targets, integer(1), now)
    return False


@lean_kernel
def _move(movable: Movable, selection: _Selection, of_targets: bool, change: int, now: int) -> int:
    """Add or remove the eligible unit that leaves the least imbalance. Return its profile or -1."""
    start = 0 if of_targets else movable.target_profiles
    stop = movable.target_profiles if of_targets else len(selection.kept)
    penalties = selection.penalties[start:stop]
    penalties[:] = 0
    for covariate in range(len(selection.sums)):
        effects = movable.effects[covariate, start:stop]
        total = selection.sums[covariate]
        free_up_to = max(selection.allowances[covariate] - _MARGIN, 0.0)
        weight = selection.weights[covariate]
        for i in range(len(effects)):
            excess = max(abs(total + change * effects[i]) - free_up_to, 0.0)
            penalties[i] += weight * excess * excess

    chosen = -1
    best = (True, np.inf)
    for profile in range(start, stop):
        can_change = 0 <= selection.kept[profile] + change <= movable.available[profile]
        rank = (selection.tabu_until[profile] > now, selection.penalties[profile])
        if can_change and selection.is_eligible[profile] and rank < best:
            chosen = profile
            best = rank
    if chosen >= 0:
        selection.kept[chosen] += change
        selection.tabu_until[chosen] = now + now % _LONGEST_TABU
        for covariate in range(len(selection.sums)):
            selection.sums[covariate] += change * movable.effects[covariate, chosen]
    return chosen
