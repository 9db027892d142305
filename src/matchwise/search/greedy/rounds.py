"""Greedy matching, in which the pool's units get used up."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.runtime.kernels import lean_kernel
from matchwise.search.cells import grouping
from matchwise.search.cells.tree import RuleValues, build_cell_tree, rule_values
from matchwise.search.duplicates import Groups, group_units, one_of_each
from matchwise.search.greedy.available import (
    NEEDS_SEARCH,
    Available,
    PairSet,
    add_pair,
    choose,
    use,
)
from matchwise.search.greedy.line import greedy_on_line
from matchwise.search.greedy.supply import Supply
from matchwise.search.neighbors.float32 import Rounded, round_sides
from matchwise.search.neighbors.layout import prepare_search
from matchwise.search.neighbors.sorting import stable_order
from matchwise.search.problem import Limits, Neighbors, Units, offsets

# Between calls, Python reports progress and notices Ctrl-C.
_SEARCHES_PER_CALL = 2000
_COORDINATES_PER_CALL = 10**10  # At worst, each search scans them all.
_STEPS_PER_CALL = 200_000
_BATCH_GAIN = 8  # About how many shortlists can be made in the time of one single search.
_DIMENSIONS_OF_QUICK_SEARCH = 3  # In so few, a batch gains nothing.
_MOST_SPARE = 16
_FIRST_SPARE = 2
# Chains are put off only while many queries wait, and each pass matches this share of them.
_FEWEST_TO_PUT_OFF = 500
_LEAST_SHARE_MATCHED = 0.1
# The share of the progress shown for the first shortlists.
_SHARE_OF_FIRST_SEARCH = 0.7

# The entries of `_State.counters`: pairs made, pairs that a tie decided, the place reached in the
# queue of queries, and the length of the chain.
_PAIRS, _TIES, _TURN, _CHAIN = range(4)


class _Side(NamedTuple):
    """One side's cells, a point for each, and the values that tell a cell's members apart."""

    cells: Groups
    points: Units
    rules: RuleValues


class _State(NamedTuple):
    """The pairs made so far, and the state of the round.

    Parameters
    ----------
    query, unit, distance
        The pairs.
    made
        The same pairs as a set, filled only when a pair could otherwise be made twice.
    waiting
        Whether each query still wants a match in this round.
    chain, chain_distance, chain_tied
        Queries and pool units in turn, each the nearest to the one before, perhaps by a tie.
    in_chain
        Marks the chain's members, with the pool's units after the queries.
    is_put_off
        Marks, in the same way, those whose chains cannot go on until the shortlists are renewed.
    next_in_cluster
        Joins the pool's units that are used up together into a ring.
    """

    counters: Ints
    query: Ints
    unit: Ints
    distance: Floats
    made: PairSet
    waiting: Bools
    chain: Ints
    chain_distance: Floats
    chain_tied: Bools
    in_chain: Bools
    is_put_off: Bools
    next_in_cluster: Ints


class _Progress:
    """Reports the first search for each of ``sides``, and then the pairs made."""

    def __init__(self, show: Callable[[float], None], state: _State, sides: int) -> None:
        self._show = show
        self._state = state
        self._sides = sides
        self._searched = 0.0

    def searching(self, share: float) -> None:
        self._searched = min(int(self._searched) + share, self._sides)
        self.report()

    def report(self) -> None:
        searched = self._searched / self._sides
        paired = self._state.counters[_PAIRS] / len(self._state.query)
        self._show(_SHARE_OF_FIRST_SEARCH * searched + (1 - _SHARE_OF_FIRST_SEARCH) * paired)


def greedy(
    queries: Units,
    pool: Units,
    wanted: Ints,
    limits: Limits,
    *,
    capacity: int = 1,
    closest_first: bool = False,
    clusters: Ints | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[Neighbors, int]:
    """Give query ``q`` up to ``wanted[q]`` distinct units, each serving at most ``capacity``.

    Every query gets its first match before any gets a second. Within such a round the queries
    choose in the order given, or else the closest remaining pair goes first. Distances within
    the slack tie, and a tie goes to the lowest pool row, then the lowest query row.
    Of the pool's units with one code in ``clusters``, only one may serve. That needs a capacity of
    1, and queries that choose in the order given.
    Returns the matches, and how many of them were chosen from among ties.
    """
    wanted = np.minimum(wanted, len(pool))
    rounds = int(wanted.max(initial=0))
    capacity = int(min(capacity, len(queries)))
    most_pairs = min(int(wanted.sum()), capacity * len(pool))
    if not most_pairs:
        return Neighbors.none(len(queries)), 0
    if pool.is_line and capacity == 1 and not closest_first and clusters is None:
        query, unit, distance, ties = greedy_on_line(queries, pool, wanted, limits, progress)
        progress(1.0)
        return _by_query(len(queries), query, unit, distance), ties

    units, waiting = _sides(queries, pool, replace(limits, tolerance=0.0), closest_first)
    units.refill(capacity)
    state = _new_state(wanted > 0, len(pool), most_pairs, can_repeat=capacity > 1 and rounds > 1)
    if clusters is not None:
        assert capacity == 1 and not closest_first
        state = state._replace(next_in_cluster=_rings(clusters))
    shown = _Progress(progress, state, sides=2 if closest_first else 1)
    for done in range(rounds):
        first_pair = state.counters[_PAIRS]
        if waiting is not None:
            waiting.refill(state.waiting)
        # A unit that a query holds from an earlier round may still be on its list.
        held = done if capacity > 1 else 0
        _match_round(state, units, waiting, held, rounds - done, shown)
        served = state.query[first_pair : state.counters[_PAIRS]]
        state.waiting[served] = wanted[served] > done + 1
        if not state.waiting.any():
            break
    progress(1.0)
    made = slice(state.counters[_PAIRS])
    found = _by_query(len(queries), state.query[made], state.unit[made], state.distance[made])
    return found, int(state.counters[_TIES])


def _by_query(query_count: int, query: Ints, unit: Ints, distance: Floats) -> Neighbors:
    order = stable_order(query)
    starts = offsets(np.bincount(query, minlength=query_count))
    return Neighbors(starts, unit[order], distance[order])


def _sides(queries: Units, pool: Units, limits: Limits, both: bool) -> tuple[Supply, Supply | None]:
    """The pool, ready for the queries to search; and with ``both``, the other way round too."""
    query_side = _in_cells(queries)
    pool_side = _in_cells(pool)
    # The k-d tree applies the rules if it can. With many ties, the trees within cells do.
    tree_limits = limits
    cells = grouping.find_cells(query_side.points, pool_side.points, limits, grouping.FEW_TIES)
    if cells is not None:
        query_families, pool_families = grouping.number_families(queries, pool)
        cells = grouping.Cells(
            cells.queries.take(query_side.cells.of),
            cells.pool.take(pool_side.cells.of),
            cells.limits,
        )
        cells = grouping.split_by_large_families(cells, query_families, pool_families)
        query_side = _in_cells(cells.queries, rule_values(queries.caliper_table, query_families))
        pool_side = _in_cells(cells.pool, rule_values(pool.caliper_table, pool_families))
        tree_limits = cells.limits
    rounded_queries, rounded_pool = round_sides(query_side.points, pool_side.points)

    def supply(own: _Side, own_rounded: Rounded, askers: _Side, askers_rounded: Rounded) -> Supply:
        search = prepare_search(askers_rounded, own_rounded, tree_limits)
        members = build_cell_tree(own.cells, own.rules, askers.rules, limits)
        return Supply(search, own_rounded, members, own.cells.of, askers.cells.of)

    units = supply(pool_side, rounded_pool, query_side, rounded_queries)
    if not both:
        return units, None
    return units, supply(query_side, rounded_queries, pool_side, rounded_pool)


def _in_cells(units: Units, rules: RuleValues | None = None) -> _Side:
    """Make a cell of each group of identical ``units``."""
    if rules is None:
        rules = rule_values(np.empty((len(units), 0)), np.empty((len(units), 0), np.int64))
    cells = group_units(units)
    return _Side(cells, one_of_each(units, cells), rules)


def _new_state(waiting: Bools, pool_size: int, most_pairs: int, *, can_repeat: bool) -> _State:
    longest_chain = 2 * len(waiting) + 1
    table_size = 2 << most_pairs.bit_length() if can_repeat else 1
    return _State(
        counters=np.zeros(4, np.int64),
        query=np.empty(most_pairs, np.int64),
        unit=np.empty(most_pairs, np.int64),
        distance=np.empty(most_pairs),
        made=PairSet(np.zeros(table_size, np.int64), 1, len(waiting)),
        waiting=waiting,
        chain=np.empty(longest_chain, np.int64),
        chain_distance=np.empty(longest_chain),
        chain_tied=np.empty(longest_chain, bool),
        in_chain=np.zeros(len(waiting) + pool_size, bool),
        is_put_off=np.zeros(len(waiting) + pool_size, bool),
        next_in_cluster=np.arange(pool_size),
    )


def _rings(codes: Ints) -> Ints:
    """For each unit, the next with the same code. The last of them points back to the first."""
    order = np.argsort(codes, kind="stable")
    firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    lasts = np.append(firsts[1:], len(codes)) - 1
    following = np.empty(len(codes), np.int64)
    following[order[:-1]] = order[1:]
    following[order[lasts]] = order[firsts]
    return following


def _match_round(
    state: _State,
    units: Supply,
    queries: Supply | None,
    held: int,
    rounds_left: int,
    progress: _Progress,
) -> None:
    """Give each waiting query one match. With ``queries`` to search, the closest pairs go first.

    Shortlists run out as units are taken. The closest pairs can be found in any order, so a chain
    that meets such a list is put off until the next pass, which renews them all at once. Where
    that gains little, single searches stand in until they have cost about as much as a renewal.
    """
    closest_first = queries is not None
    dimensions = units.available.search.pool.points.shape[1]
    is_search_quick = dimensions <= _DIMENSIONS_OF_QUICK_SEARCH
    may_search = is_search_quick or not closest_first
    batch_gain = 1 if is_search_quick else _BATCH_GAIN
    spare = _FIRST_SPARE
    while state.waiting.any():
        turns = np.flatnonzero(state.waiting)
        asking = np.flatnonzero(np.bincount(units.available.asker_cell[turns]))
        length = held + min(rounds_left, _MOST_SPARE) + spare
        fewest = spare // 4 + 1
        units.renew_shortlists(asking, length, held + fewest, progress.searching)
        if queries is not None:
            likely, first_distance = units.likely_choices(asking)
            # Any order gives the same pairs, but close ones first makes for short chains.
            turns = turns[np.argsort(first_distance[units.available.asker_cell[turns]])]
            queries.renew_shortlists(likely, 3 + spare, fewest, progress.searching)
        # A list that runs out costs less if it can wait for the next batch.
        spare = min(2 * spare, _MOST_SPARE if may_search else _MOST_SPARE // 2)

        may_search |= len(asking) < _FEWEST_TO_PUT_OFF
        state.counters[_TURN] = 0
        state.is_put_off[:] = False
        # The kernel needs a second side even when it will not look at it.
        sides = (units.available, (queries or units).available)
        coordinates = max(side.search.pool.points.size for side in sides)
        per_call = min(_SEARCHES_PER_CALL, 1 + _COORDINATES_PER_CALL // (1 + coordinates))
        searches_left = (len(asking) + 1000) // batch_gain
        while searches_left > 0 and state.counters[_TURN] < len(turns):
            most_searches = min(per_call, searches_left)
            searches_left -= _pair_up(
                state, *sides, turns, closest_first, may_search, most_searches
            )
            progress.report()
        may_search |= bool(state.waiting.sum() > (1 - _LEAST_SHARE_MATCHED) * len(turns))


@lean_kernel
def _pair_up(
    state: _State,
    units: Available,
    queries: Available,
    turns: Ints,
    closest_first: bool,
    may_search: bool,
    most_searches: int,
) -> int:
    """Match waiting queries until about ``most_searches`` are spent, and return that number.

    A pair whose units are each other's nearest would be matched whatever came before it. So the
    closest pairs need no sorting: follow a chain of nearest neighbours until two choose each other.
    """
    counters = state.counters
    chain = state.chain
    in_chain = state.in_chain
    query_count = len(state.waiting)
    made_by_unit = PairSet(state.made.table, state.made.unit_stride, state.made.asker_stride)
    searches = 0
    for _ in range(_STEPS_PER_CALL):
        if searches >= most_searches:
            break
        length = counters[_CHAIN]
        if not length:
            while counters[_TURN] < len(turns) and not state.waiting[turns[counters[_TURN]]]:
                counters[_TURN] += 1
            if counters[_TURN] == len(turns):
                break
            chain[0] = turns[counters[_TURN]]
            in_chain[chain[0]] = True
            length = 1

        if length % 2:  # The chain ends in a query.
            side = units
            made = state.made
            first_mark = query_count
        else:
            side = queries
            made = made_by_unit
            first_mark = 0
        best, distance, tied, spent = choose(side, chain[length - 1], made, may_search)
        searches += spent
        if best == NEEDS_SEARCH or (best >= 0 and state.is_put_off[first_mark + best]):
            for place in range(length):
                mark = query_count + chain[place] if place % 2 else chain[place]
                in_chain[mark] = False
                state.is_put_off[mark] = True
            counters[_CHAIN] = 0
            counters[_TURN] += 1
            continue
        if best >= 0 and not in_chain[first_mark + best]:
            chain[length] = best
            state.chain_distance[length] = distance
            state.chain_tied[length] = tied
            in_chain[first_mark + best] = True
            length += 1
            counters[_CHAIN] = length
            if closest_first:
                continue

        # The chain's last two are a pair, unless a query is alone on it and has found nothing.
        last_query = length - 1 if length % 2 else length - 2
        query = chain[last_query]
        if length > 1:
            unit = chain[length - 2 if length % 2 else length - 1]
            pair = counters[_PAIRS]
            state.query[pair] = query
            state.unit[pair] = unit
            state.distance[pair] = state.chain_distance[length - 1]
            counters[_PAIRS] += 1
            counters[_TIES] += tied or state.chain_tied[length - 1]
            if len(state.made.table) > 1:
                add_pair(state.made, query, unit)
            use(units, unit)
            other = state.next_in_cluster[unit]
            while other != unit:
                use(units, other)
                other = state.next_in_cluster[other]
            in_chain[query_count + unit] = False
        if closest_first:
            use(queries, query)
        state.waiting[query] = False
        in_chain[query] = False
        counters[_CHAIN] = max(length - 2, 0)
    return searches
