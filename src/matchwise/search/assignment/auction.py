"""Bertsekas's forward and reverse auction, which only estimates prices.

When many nodes compete, shortest paths grow to span the whole graph. From good prices they stay
short. Bids are made by slots, one for each match that a node can take. No pair of slots has a
negative reduced cost, no matched pair has more than a few times epsilon, the least rise in a bid,
and epsilon keeps shrinking.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Ints
from matchwise.runtime.kernels import lean_kernel, subroutine
from matchwise.search.assignment.costs import NEVER
from matchwise.search.assignment.duals import Duals, shuffled, two_best
from matchwise.search.assignment.pricing import Side, renew_shortlist, take_snapshot
from matchwise.search.problem import offsets

# Each round divides epsilon by this.
_SHRINK = 4
# In the first round, epsilon doubles when a slot has had to bid this many more times.
_PATIENCE = 8
# Once prices are roughly right, a rise of more epsilons than this would only have to be undone.
_GREATEST_RISE = 8
# A bid may overlook a partner that is better by this many epsilons, which saves most searches.
_OVERLOOKED = 6


class Slots(NamedTuple):
    """Node ``v`` owns slots ``start[v]`` to ``start[v + 1]``. Other arrays have one for each slot.

    ``mate`` is the slot that it is matched to at ``cost``, or -1. ``bids`` counts its bids.
    """

    start: Ints
    node: Ints
    floor: Ints
    price: Ints
    mate: Ints
    cost: Ints
    bids: Ints


def estimate_prices(
    sides: tuple[Side, Side], duals: Duals, progress: Callable[[float], None]
) -> None:
    """Move ``duals.price``, which must give no pair a negative reduced cost, near the optimum."""
    slots = _free_slots(duals)
    bidders = [
        shuffled(np.arange(slots.start[side.first], slots.start[side.stop])) for side in sides
    ]
    listed_costs = duals.cost[duals.start[:-1][duals.size > 0]]
    epsilon = int(np.median(np.append(listed_costs, 0))) // _SHRINK + 1
    for side, own in zip(sides, bidders, strict=True):
        epsilon = _hold_round(side, duals, slots, own, epsilon, _PATIENCE)
    rounds = int(np.log(epsilon) / np.log(_SHRINK))
    for done in range(rounds):
        progress(done / rounds)
        epsilon = max(epsilon // _SHRINK, 1)
        reduced_cost = slots.cost + slots.price + slots.price[slots.mate]
        slots.mate[(slots.mate >= 0) & (reduced_cost > epsilon)] = -1
        for side, own in zip(sides, bidders, strict=True):
            _hold_round(side, duals, slots, own, epsilon, 0)


def _free_slots(duals: Duals) -> Slots:
    start = offsets(duals.capacity)
    node = np.repeat(np.arange(len(duals.price)), duals.capacity)
    earlier_matches = (np.arange(len(node)) - start[node]) // duals.copies[node]
    # Counting only the rises below the ceiling keeps the product from overflowing.
    rises = np.minimum(earlier_matches, (duals.ceiling - duals.floor[node]) // duals.step + 1)
    floor = np.minimum(duals.floor[node] + rises * duals.step, duals.ceiling)
    floor = np.maximum(floor, duals.floor[node])
    return Slots(
        start=start,
        node=node,
        floor=floor,
        price=np.maximum(duals.price[node], floor),
        mate=np.full(len(node), -1),
        cost=np.zeros_like(node),
        bids=np.zeros_like(node),
    )


def _hold_round(
    side: Side, duals: Duals, slots: Slots, own: Ints, epsilon: int, patience: int
) -> int:
    """Let one side's slots bid until all are content. Return epsilon, which may have grown."""
    waiting = own[(slots.mate[own] < 0) & (slots.price[own] > slots.floor[own])]
    old_prices = duals.price.copy()
    slots.bids[:] = 0
    # If this grew with epsilon, a price war could outrun it and never notice a distant free slot.
    overlooked = _OVERLOOKED * epsilon
    while len(waiting):
        take_snapshot(side, duals.price)
        left, epsilon, patience = _bid(side, duals, slots, waiting, epsilon, patience, overlooked)
        waiting = waiting[:left]
    # The bidders' prices fell, so the other side's shortlists promise that much less.
    bounds = duals.bound[side.across :][: len(side.search.tree.order)]
    bounds[:] = np.maximum(bounds - (old_prices - duals.price).max(), -NEVER)
    return epsilon


@lean_kernel
def _bid(
    side: Side,
    duals: Duals,
    slots: Slots,
    waiting: Ints,
    epsilon: int,
    patience: int,
    overlooked: int,
) -> tuple[int, int, int]:
    """Bid until a snapshot is due. Return how many slots still wait, epsilon and the patience.

    Unless ``patience`` is 0, epsilon doubles whenever a slot has to bid more often than that.
    So the first round finds the scale of the prices, however far they have to climb.
    """
    left = len(waiting)
    work = 0
    while left and work < side.snapshot_lasts:
        slot = waiting[left - 1]
        left -= 1
        node = slots.node[slot]
        limit = -slots.floor[slot]
        entry, best, second = two_best(duals, node)
        bound_needed = best - overlooked if best < limit else limit
        if duals.bound[node] < bound_needed:
            work += renew_shortlist(side, duals, node)
            entry, best, second = two_best(duals, node)
        work += 2 * duals.size[node] + 16
        slots.bids[slot] += 1
        if best >= limit:  # No partner is worth its price.
            slots.price[slot] = -limit
        else:
            seller = duals.partner[entry]
            won, next_price = _cheapest_slot(slots, seller)
            second = min(second, limit, duals.bound[node], duals.cost[entry] + next_price)
            rise = max(second - best, epsilon)
            if not patience:
                rise = min(rise, _GREATEST_RISE * epsilon)
            elif slots.bids[slot] > patience:
                patience += _PATIENCE
                epsilon = min(2 * epsilon, duals.step)
            slots.price[won] += rise
            slots.price[slot] = -min(second, best + rise)
            duals.price[seller] = min(slots.price[won], next_price)
            outbid = slots.mate[won]
            if outbid >= 0:
                slots.mate[outbid] = -1
                waiting[left] = outbid
                left += 1
            slots.mate[won] = slot
            slots.mate[slot] = won
            slots.cost[won] = duals.cost[entry]
            slots.cost[slot] = duals.cost[entry]
            work += duals.capacity[seller]
        duals.price[node] = min(duals.price[node], slots.price[slot])
    return left, epsilon, patience


@subroutine
def _cheapest_slot(slots: Slots, node: int) -> tuple[int, int]:
    """A node's cheapest slot, and the price of its next cheapest."""
    chosen = slots.start[node]
    second = NEVER
    for slot in range(chosen + 1, slots.start[node + 1]):
        second = min(second, max(slots.price[chosen], slots.price[slot]))
        chosen = slot if slots.price[slot] < slots.price[chosen] else chosen
    return chosen, second
