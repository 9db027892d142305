"""Optimal matching of points on a line, in O(n log n).

A line has so many tied optima that a general solver wanders among them. But some optimum pairs
the chosen units in sorted order. And the cheapest way to add a pair is always to choose two free
units with no free unit between them, and to pair anew the stretch that they enclose: an augmenting
path that passed over a free unit could have stopped there.
"""

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.search.assignment import heap
from matchwise.search.assignment.costs import NEVER, Grid, blurred, lay_grid
from matchwise.search.assignment.line_seats import choose_seats
from matchwise.search.assignment.market import offsets
from matchwise.search.compiled import kernel
from matchwise.search.problem import Limits, Units


def is_line(pool: Units) -> bool:
    return pool.points.shape[1] == 1 and pool.windows is None and pool.avoid is None


def match_on_line(queries: Units, pool: Units, k: int, limits: Limits) -> tuple[Ints, Ints]:
    """The rows of an optimal matching's pairs. Each query has ``k`` seats to fill."""
    seats = k * len(queries)
    rows = np.concatenate([np.repeat(np.arange(len(queries)), k), np.arange(len(pool))])
    values = np.concatenate([queries.points[rows[:seats], 0], pool.points[:, 0]])
    strata = np.zeros(len(rows), np.int64)
    if queries.strata is not None and pool.strata is not None:
        strata[:seats], strata[seats:] = queries.strata[rows[:seats]], pool.strata
    order, values = _line_up(values, strata, limits.slack)
    is_seat = order < seats
    last = _last_in_reach(values, strata[order], float(limits.radius))
    values -= np.median(values)
    grid = lay_grid(abs(values).sum(), seats, limits.slack, k)
    position = (values * grid.scale).astype(np.int64)

    chosen = _choose_pairs(is_seat, position, last, grid)
    donors, filled = chosen & ~is_seat, chosen & is_seat
    if k > 1 and filled.sum() < seats:
        # Where seats stay empty the whole pool is used, so only the seats were chosen unfairly.
        filled = choose_seats(np.where(is_seat, order % k, -1), donors, position, last, grid)
    return rows[order[filled]], rows[order[donors]]


def _choose_pairs(is_seat: Bools, position: Ints, last: Ints, grid: Grid) -> Bools:
    """Mark the units of the cheapest largest matching."""
    pool_before, rank = offsets(~is_seat), offsets(is_seat)[:-1]
    first = np.searchsorted(last, np.arange(len(last)))
    low = np.where(is_seat, pool_before[first] - rank, -NEVER)
    high = np.where(is_seat, pool_before[last + 1] - 1 - rank, NEVER)
    sign = np.where(is_seat, 1, -1)
    return _add_pairs(offsets(sign), offsets(sign * position), low, high, grid)


def _line_up(values: Floats, strata: Ints, slack: float) -> tuple[Ints, Floats]:
    """The order by stratum, value and row, and the values in it. Rounding parts no values."""
    order = np.argsort(values)
    is_new = np.diff(values[order], prepend=-np.inf) > slack
    rank = np.empty_like(order)
    rank[order] = is_new.cumsum() - 1
    distinct = values[order[is_new]]
    order = np.argsort(strata * len(distinct) + rank, kind="stable")
    return order, distinct[rank[order]]


@kernel
def _last_in_reach(values: Floats, strata: Ints, radius: float) -> Ints:
    last, far = np.empty(len(values), np.int64), 0
    for near in range(len(values)):
        while (
            far < len(values)
            and strata[far] == strata[near]
            and values[far] - values[near] <= radius
        ):
            far += 1
        last[near] = far - 1
    return last


@kernel
def _add_pairs(level: Ints, signed: Ints, low: Ints, high: Ints, grid: Grid) -> Bools:
    """Add the cheapest pair until none can be added, and mark the units used.

    Before place ``p`` the seats outnumber the pool by ``level[p]``, and their positions exceed
    the pool's by ``signed[p]`` in all. A stretch from ``p`` pairs the seat of rank ``r`` with the
    pool's ``r - level[p]``, and that shift must lie from ``low`` to ``high`` for each seat in it.
    """
    size = len(low)
    # Pairing the stretch between two places of one level costs the difference of their `spent`.
    spent, seen = np.zeros(size + 1, np.int64), np.zeros(2 * size + 1, np.int64)
    for place in range(size + 1):
        before = seen[size + level[place]]
        if before:
            spent[place] = spent[before - 1] + abs(signed[place] - signed[before - 1])
        seen[size + level[place]] = place + 1

    # A free unit links to the free ones beside it, and its limits cover the stretch after it too.
    chosen = np.zeros(size, np.bool_)
    previous, following = np.arange(-1, size - 1), np.arange(1, size + 1)
    inner_low, inner_high = np.full(size, -NEVER), np.full(size, NEVER)
    offer = np.full(size, NEVER)
    keys, items = np.empty(2 * size, np.int64), np.empty(2 * size, np.int64)
    waiting, unpriced, left = np.int64(0), size - 1, size - 2
    while left >= 0 or waiting:
        if left >= 0:
            right, offer[left] = following[left], NEVER
            if right < size and level[left] == level[right + 1]:
                least = max(low[left], inner_low[left], low[right])
                if least <= -level[left] <= min(high[left], inner_high[left], high[right]):
                    extra = spent[right + 1] - spent[left] - (spent[right] - spent[left + 1])
                    offer[left] = blurred(grid, float(extra), left, right)
                    waiting = heap.push(keys, items, waiting, offer[left], left)
            unpriced = max(unpriced - 1, 0)
            left = unpriced - 1
            continue
        key, first = keys[0], items[0]
        waiting = heap.drop_first(keys, items, waiting)
        if chosen[first] or key != offer[first]:
            continue
        second = following[first]
        chosen[first] = chosen[second] = True
        left, right = previous[first], following[second]
        if right < size:
            previous[right] = left
        if left >= 0:
            following[left] = right
            for unit in (first, second):
                inner_low[left] = max(inner_low[left], low[unit], inner_low[unit])
                inner_high[left] = min(inner_high[left], high[unit], inner_high[unit])
    return chosen
