"""Both sides in one sorted row."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.runtime.kernels import kernel
from matchwise.search.assignment.costs import NEVER, Scale, finest_scale
from matchwise.search.assignment.problem import Points
from matchwise.search.problem import offsets
from matchwise.search.typical import typical_distance


@dataclass(frozen=True, slots=True)
class Line:
    """The queries' slots, one for each match wanted, and the pool's units, by stratum and value.

    Parameters
    ----------
    row
        Each place's row in its own side.
    turn
        Which of its query's matches a slot is for, from 0; -1 for the pool.
    position
        Its value, on the scale of costs.
    last
        The last place within the limits of it.
    """

    row: Ints
    turn: Ints
    stratum: Ints
    position: Ints
    last: Ints
    scale: Scale

    @property
    def is_slot(self) -> Bools:
        return self.turn >= 0

    @property
    def sign(self) -> Ints:
        return np.where(self.is_slot, 1, -1)

    def shifts(self) -> tuple[Ints, Ints]:
        """The least and greatest ``s`` at which the ``r``-th slot may take the pool's ``r + s``."""
        is_slot = self.is_slot
        pool_before = offsets(~is_slot)
        rank = offsets(is_slot)[:-1]
        first = np.searchsorted(self.last, np.arange(len(is_slot)))
        return (
            np.where(is_slot, pool_before[first] - rank, -NEVER),
            np.where(is_slot, pool_before[self.last + 1] - 1 - rank, NEVER),
        )


def line_up(problem: Points, k: int) -> Line:
    queries = problem.queries
    pool = problem.pool
    limits = problem.limits
    owner, turn = np.divmod(np.arange(k * len(queries)), k)
    row = np.concatenate([owner, np.arange(len(pool))])
    turn = np.concatenate([turn, np.full(len(pool), -1)])
    stratum = np.zeros(len(row), np.int64)
    if queries.strata is not None and pool.strata is not None:
        stratum[:] = np.concatenate([queries.strata[owner], pool.strata])
    values = np.concatenate([queries.points[owner, 0], pool.points[:, 0]])
    radii = np.concatenate(
        [queries.plus_slack(limits.radius)[owner], pool.plus_slack(limits.radius)]
    )

    distinct, rank = _distinct(values, limits.slack)
    order = np.argsort(stratum * len(distinct) + rank, kind="stable")
    values = distinct[rank[order]]
    stratum = stratum[order]
    last = _last_within_radius(values, stratum, radii[order])
    values -= np.median(values)
    typical = typical_distance(distinct[:, None])
    scale = finest_scale(abs(values).sum(), len(row), k, limits.slack, typical)
    position = (values * scale.per_distance).astype(np.int64)
    return Line(row[order], turn[order], stratum, position, last, scale)


def _distinct(values: Floats, slack: float) -> tuple[Floats, Ints]:
    """The values that more than rounding sets apart, and each value's rank among them."""
    order = np.argsort(values)
    is_new = np.diff(values[order], prepend=-np.inf) > slack
    rank = np.empty_like(order)
    rank[order] = is_new.cumsum() - 1
    return values[order[is_new]].astype(float), rank


@kernel
def _last_within_radius(values: Floats, strata: Ints, radii: Floats) -> Ints:
    last = np.empty(len(values), np.int64)
    far = 0
    for near in range(len(values)):
        while (
            far < len(values)
            and strata[far] == strata[near]
            and values[far] - values[near] <= min(radii[near], radii[far])
        ):
            far += 1
        last[near] = far - 1
    return last
