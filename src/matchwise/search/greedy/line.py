"""Greedy matching on a single score or covariate, by the sorted order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import lean_kernel, subroutine
from matchwise.runtime.threads import spans
from matchwise.search.neighbors.sorting import stable_order
from matchwise.search.problem import Limits, Units

_TURNS_PER_CALL = 100_000
# The two directions along the line.
_DOWN = 0
_UP = 1


class _Runs(NamedTuple):
    """The pool, sorted by stratum and value, in runs of equal units. Each end has an empty run.

    Parameters
    ----------
    values, strata
        Those of each run.
    rows, starts, stops
        A run's unused units are ``rows[starts[run]:stops[run]]``, lowest first.
    skip
        In each direction, the run itself if it has units left, and else a later one to try.
    """

    values: Floats
    strata: Ints
    rows: Ints
    starts: Ints
    stops: Ints
    skip: Ints


class _Queries(NamedTuple):
    """``above`` is the first run that does not sort before the query."""

    values: Floats
    strata: Ints
    above: Ints
    radii: Floats
    slacks: Floats


def greedy_on_line(
    queries: Units, pool: Units, wanted: Ints, limits: Limits, progress: Callable[[float], None]
) -> tuple[Ints, Ints, Floats, int]:
    """As `greedy`, when queries choose in the order given and no unit serves twice.

    Returns the pairs' queries, units and distances, and how many a tie decided.
    """
    runs = _sorted_runs(pool)
    values = np.array(queries.points[:, 0], np.float64)
    strata = _strata(queries)
    above = np.empty(len(queries), np.int64)
    # In sorted order, the searches read the same part of the runs.
    _find_places(runs, values, strata, np.argsort(values), above)
    radii = queries.plus_slack(limits.radius)
    askers = _Queries(values, strata, above, radii, queries.plus_slack(limits.slack))

    pairs = []
    ties = 0
    rounds = int(wanted.max())
    turns = np.flatnonzero(wanted)
    for done in range(rounds):
        unit = np.empty(len(turns), np.int64)
        distance = np.empty(len(turns))
        for part in spans(len(turns), _TURNS_PER_CALL, per_thread=1000):
            ties += _take_turns(runs, askers, turns[part], unit[part], distance[part])
            progress((done + part.start / len(turns)) / rounds)
        is_served = unit >= 0
        pairs.append((turns[is_served], unit[is_served], distance[is_served]))
        turns = turns[is_served & (wanted[turns] > done + 1)]
        if not len(turns):
            break
    query, unit, distance = (np.concatenate(column) for column in zip(*pairs, strict=True))
    return query, unit, distance, ties


def _strata(units: Units) -> Ints:
    return np.zeros(len(units), np.int64) if units.strata is None else units.strata.astype(np.int64)


def _sorted_runs(pool: Units) -> _Runs:
    values = np.asarray(pool.points[:, 0], np.float64)
    strata = _strata(pool)
    rows = np.argsort(values)
    if pool.strata is not None:
        rows = rows[stable_order(strata[rows])]
        strata = strata[rows]
    values = values[rows]
    is_first = np.append(True, (values[1:] != values[:-1]) | (strata[1:] != strata[:-1]))
    starts = np.flatnonzero(is_first)
    if len(starts) < len(pool):
        # The quick sort above leaves equal units in any order.
        rows = np.sort(is_first.cumsum() * len(pool) + rows) % len(pool)
    return _Runs(
        values=np.pad(values[starts], 1),
        strata=np.pad(strata[starts], 1, constant_values=-1),
        rows=rows,
        starts=np.pad(starts, 1),
        stops=np.concatenate([[0], starts[1:], [len(pool), 0]]),
        skip=np.tile(np.arange(len(starts) + 2), (2, 1)),
    )


@lean_kernel
def _find_places(runs: _Runs, values: Floats, strata: Ints, order: Ints, above: Ints) -> None:
    for query in order:
        low = 1
        high = len(runs.values) - 1
        while low < high:
            middle = (low + high) // 2
            if (runs.strata[middle], runs.values[middle]) < (strata[query], values[query]):
                low = middle + 1
            else:
                high = middle
        above[query] = low


@lean_kernel
def _take_turns(runs: _Runs, queries: _Queries, turns: Ints, unit: Ints, distance: Floats) -> int:
    """Give each query the lowest of its nearest units, or -1. Return how many a tie decided."""
    ties = 0
    for turn, query in enumerate(turns):
        below = _next_left(runs, _DOWN, queries.above[query] - 1)
        above = _next_left(runs, _UP, queries.above[query])
        least = min(_gap(runs, queries, query, below), _gap(runs, queries, query, above))
        unit[turn] = -1
        if least == np.inf:
            continue
        best = 0
        tied = 0
        for direction, step, run in ((_DOWN, -1, below), (_UP, 1, above)):
            while _gap(runs, queries, query, run) <= least + queries.slacks[query]:
                if not tied or runs.rows[runs.starts[run]] < runs.rows[runs.starts[best]]:
                    best = run
                tied += runs.stops[run] - runs.starts[run]
                run = _next_left(runs, direction, run + step)
        unit[turn] = runs.rows[runs.starts[best]]
        distance[turn] = _gap(runs, queries, query, best)
        ties += tied > 1
        runs.starts[best] += 1
        if runs.starts[best] == runs.stops[best]:
            runs.skip[_DOWN, best] = best - 1
            runs.skip[_UP, best] = best + 1
    return ties


@subroutine
def _gap(runs: _Runs, queries: _Queries, query: int, run: int) -> float:
    """The distance to a run, or infinity if the query may not take from it."""
    gap = abs(runs.values[run] - queries.values[query])
    is_allowed = runs.strata[run] == queries.strata[query] and gap <= queries.radii[query]
    return float(gap) if is_allowed else np.inf


@subroutine
def _next_left(runs: _Runs, direction: int, run: int) -> int:
    """The first run from ``run`` on that has units left, or the end. Later calls skip further."""
    skip = runs.skip[direction]
    while skip[run] != run:
        skip[run] = skip[skip[run]]
        run = skip[run]
    return run
