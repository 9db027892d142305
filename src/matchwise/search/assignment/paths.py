"""Shortest augmenting paths: the exact solver.

Each step takes a node that wants more matches and runs Dijkstra's search on reduced costs until
it finds a node willing to take a match, or one on its own side willing to give one up. Prices
then move so that no pair has a negative reduced cost and every matched pair has none at all.
Pairs off a shortlist enter the search as one event, due when the first of them could matter.
"""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Ints
from matchwise.runtime.kernels import integer, lean_kernel, subroutine
from matchwise.search.assignment import heap
from matchwise.search.assignment.costs import NEVER
from matchwise.search.assignment.duals import Duals, floor_of
from matchwise.search.assignment.pricing import Side, cheapest, renew_shortlist
from matchwise.search.problem import offsets

# The size of a shortlist that proved too short in this search, and will be renewed after it.
_TOO_SHORT = -1


class NetworkFlow(NamedTuple):
    """Node ``v`` has ``load[v]`` matches, in ``degree[v]`` entries from ``start[v]`` on."""

    load: Ints
    start: Ints
    degree: Ints
    partner: Ints
    amount: Ints


class Dijkstra(NamedTuple):
    """Room for one search.

    Parameters
    ----------
    label, parent
        The length of the shortest path so far to each node, and the node before it. Between
        searches every label is ``NEVER``.
    saved_price
        The true price of a node that the search has finished with.
    labelled, to_renew
        Lists of the nodes with a label, and of those whose shortlists proved too short.
    keys, items
        The heap.
    more_partners, more_costs
        The partners found beyond a shortlist.
    """

    label: Ints
    parent: Ints
    saved_price: Ints
    labelled: Ints
    to_renew: Ints
    keys: Ints
    items: Ints
    more_partners: Ints
    more_costs: Ints


def empty_flow(duals: Duals) -> NetworkFlow:
    node_count = len(duals.price)
    start = offsets(np.minimum(duals.capacity, node_count) + 1)
    return NetworkFlow(
        load=np.zeros(node_count, np.int64),
        start=start,
        degree=np.zeros(node_count, np.int64),
        partner=np.empty(start[-1], np.int64),
        amount=np.empty(start[-1], np.int64),
    )


def new_dijkstra(duals: Duals) -> Dijkstra:
    node_count = len(duals.price)
    longest_shortlist = np.diff(duals.start).max()
    heap_room = 4 * node_count + longest_shortlist + 1
    return Dijkstra(
        label=np.full(node_count, NEVER),
        parent=np.empty(node_count, np.int64),
        saved_price=np.empty(node_count, np.int64),
        labelled=np.empty(node_count, np.int64),
        to_renew=np.empty(node_count, np.int64),
        keys=np.empty(heap_room, np.int64),
        items=np.empty(heap_room, np.int64),
        more_partners=np.empty(longest_shortlist, np.int64),
        more_costs=np.empty(longest_shortlist, np.int64),
    )


@lean_kernel
def satisfy(
    side: Side, duals: Duals, flow: NetworkFlow, state: Dijkstra, sources: Ints, most_work: float
) -> tuple[int, int]:
    """Satisfy ``sources``, all of one side, in turn, until a snapshot is due or work runs out.

    Return how many are satisfied, and the work done.
    """
    work = 0
    for done, source in enumerate(sources):
        while _wants_more(duals, flow, source):
            if work > min(side.snapshot_lasts, most_work):
                return done, work
            work += _augment(side, duals, flow, state, source, most_work - work)
    return len(sources), work


@subroutine
def _wants_more(duals: Duals, flow: NetworkFlow, node: int) -> bool:
    load = flow.load[node]
    return bool(load < duals.capacity[node] and duals.price[node] > floor_of(duals, node, load))


@subroutine
def _augment(
    side: Side, duals: Duals, flow: NetworkFlow, state: Dijkstra, source: int, most_work: float
) -> int:
    """Find and use one shortest path. If that takes over ``most_work``, only move the prices.

    The heap holds ``j`` for a node of the other side, ``node_count + i`` for a node of the source's
    side that has just been reached, and ``~i`` for the end of node ``i``'s shortlist.
    Keys are twice the path's length, plus one for a shortlist's end, which must lose ties.
    """
    price = duals.price
    label = state.label
    keys = state.keys
    items = state.items
    node_count = len(price)
    label[source] = 0
    state.labelled[0] = source
    labelled = 1
    to_renew = 0
    work = 0
    # The best way so far to end the path is for the source to go without.
    shortest = price[source] - floor_of(duals, source, flow.load[source])
    end = source
    size = heap.push(keys, items, integer(0), label[source], node_count + source)
    while size and keys[0] < 2 * shortest:
        now = keys[0] >> 1
        item = items[0]
        if work > most_work:
            shortest = now
            end = source
            break
        size = heap.drop_first(keys, items, size)
        work += 16

        if 0 <= item < node_count:
            # A node of the other side leads on to those that it is matched to.
            if price[item] == NEVER:
                continue
            _finish(state, price, item)
            for holder in flow.partner[flow.start[item] :][: flow.degree[item]]:
                if label[holder] == NEVER:
                    label[holder] = now
                    state.parent[holder] = item
                    state.labelled[labelled] = holder
                    labelled += 1
                    size = heap.push(keys, items, size, 2 * now, node_count + holder)
                    gives_up = now + price[holder] - floor_of(duals, holder, flow.load[holder] - 1)
                    if gives_up < shortest:
                        shortest = gives_up
                        end = holder
            continue

        # A node of the source's side leads on to its shortlist, or to the partners beyond it.
        node = item - node_count if item >= 0 else ~item
        base = label[node] + price[node]
        first = duals.start[node]
        if item >= 0:
            partners = duals.partner[first : first + duals.size[node]]
            costs = duals.cost[first : first + duals.size[node]]
            bound = duals.bound[node]
        else:
            room = duals.start[node + 1] - first
            partners = state.more_partners[:room]
            costs = state.more_costs[:room]
            found, bound, spent = cheapest(side, price, node, shortest - base, partners, costs)
            partners = partners[:found]
            work += spent
            if duals.size[node] != _TOO_SHORT:
                duals.size[node] = _TOO_SHORT
                state.to_renew[to_renew] = node
                to_renew += 1
        if size + len(partners) + node_count >= len(keys):
            size = _drop_superseded(state, size)
        work += 2 * len(partners)
        for entry, other in enumerate(partners):
            length = base + costs[entry] + price[other]
            if length >= shortest or length >= label[other] or price[other] == NEVER:
                continue
            if label[other] == NEVER:
                state.labelled[labelled] = other
                labelled += 1
            label[other] = length
            state.parent[other] = node
            if flow.load[other] < duals.capacity[other]:
                takes = length + max(0, floor_of(duals, other, flow.load[other]) - price[other])
                if takes < shortest:
                    shortest = takes
                    end = other
            elif flow.degree[other] == 1 and flow.partner[flow.start[other]] == node:
                # The node's own matches lead nowhere new, and it may have thousands.
                _finish(state, price, other)
                continue
            size = heap.push(keys, items, size, 2 * length, other)
        if base + bound < shortest:
            size = heap.push(keys, items, size, 2 * max(now, base + bound) + 1, ~node)

    for node in state.labelled[:labelled]:
        if side.first <= node < side.stop:
            price[node] -= shortest - label[node]
        elif price[node] == NEVER:
            price[node] = state.saved_price[node] + shortest - label[node]
        label[node] = NEVER
    if end != source:
        end_takes = not side.first <= end < side.stop
        _send(duals, flow, state.parent, source, end, end_takes)
    for node in state.to_renew[:to_renew]:
        work += renew_shortlist(side, duals, node)
    return work


@subroutine
def _finish(state: Dijkstra, price: Ints, node: int) -> None:
    """An endless price hides a finished node from every later scan and search."""
    state.saved_price[node] = price[node]
    price[node] = NEVER


@subroutine
def _drop_superseded(state: Dijkstra, size: int) -> int:
    """Rebuild the heap without the entries that a shorter path has replaced."""
    kept = integer(0)
    for entry in range(size):
        key = state.keys[entry]
        item = state.items[entry]
        if not 0 <= item < len(state.label) or key >> 1 == state.label[item]:
            kept = heap.push(state.keys, state.items, kept, key, item)
    return kept


@subroutine
def _send(
    duals: Duals, flow: NetworkFlow, parent: Ints, source: int, end: int, end_takes: bool
) -> None:
    """Move as many matches along the path as leave the floors of both its ends unchanged."""
    load = flow.load
    copies = duals.copies
    amount = copies[source] - load[source] % copies[source]
    if end_takes:
        amount = min(amount, copies[end] - load[end] % copies[end])
    else:
        amount = min(amount, (load[end] - 1) % copies[end] + 1)
    # The path's pairs gain and lose in turn, and none can lose more than it has.
    node = end
    gains = end_takes
    while node != source:
        if not gains:
            amount = min(amount, flow.amount[_entry(flow, node, parent[node])])
        node = parent[node]
        gains = not gains
    node = end
    change = amount if end_takes else -amount
    while node != source:
        _add(flow, node, parent[node], change)
        _add(flow, parent[node], node, change)
        node = parent[node]
        change = -change


@subroutine
def _entry(flow: NetworkFlow, node: int, partner: int) -> int:
    """Where ``partner`` stands among the node's entries, or else the first free place."""
    entry = flow.start[node]
    free = entry + flow.degree[node]
    while entry < free and flow.partner[entry] != partner:
        entry += 1
    return int(entry)


@subroutine
def _add(flow: NetworkFlow, node: int, partner: int, amount: int) -> None:
    entry = _entry(flow, node, partner)
    free = flow.start[node] + flow.degree[node]
    if entry == free:
        flow.partner[entry] = partner
        flow.amount[entry] = 0
        flow.degree[node] += 1
    flow.amount[entry] += amount
    flow.load[node] += amount
    if flow.amount[entry] == 0:  # The node's last entry fills the gap.
        flow.partner[entry] = flow.partner[free - 1]
        flow.amount[entry] = flow.amount[free - 1]
        flow.degree[node] -= 1
