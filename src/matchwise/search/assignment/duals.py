"""The dual side of a matching problem: prices, their floors, and each node's shortlist.

A match is worth minus the floors of its two ends, less its cost, and the solver finds the
matching of greatest worth. Prices prove it: no pair has a negative reduced cost (its cost plus
both prices), matched pairs have none, and a node goes short only when priced down to its floor.
"""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Ints
from matchwise.runtime.kernels import subroutine
from matchwise.search.assignment.costs import NEVER
from matchwise.search.problem import offsets

_SHORTLIST = 14


class Duals(NamedTuple):
    """Every array but ``partner`` and ``cost`` has an entry for each node.

    Parameters
    ----------
    copies, capacity
        How many interchangeable units the node stands for, and how many matches it takes.
    floor, step, ceiling
        Its least price, which rises by ``step`` whenever each of those units has gained a match,
        as far as ``ceiling``.
    start, size, partner, cost
        Its shortlist is ``size`` entries of ``partner`` and ``cost``, from ``start`` on.
    bound
        No partner left off its shortlist has a cost plus price below this.
    """

    copies: Ints
    capacity: Ints
    floor: Ints
    step: int
    ceiling: int
    price: Ints
    start: Ints
    size: Ints
    partner: Ints
    cost: Ints
    bound: Ints


def new_duals(
    copies: Ints,
    capacity: Ints,
    floor: Ints,
    step: int,
    longest_shortlist: int,
    ceiling: int = NEVER,
) -> Duals:
    """Every price is 0, and every shortlist is yet to be made."""
    start = offsets(np.minimum(_SHORTLIST + 2 * capacity, longest_shortlist))
    return Duals(
        copies=copies,
        capacity=capacity,
        floor=floor,
        step=step,
        ceiling=ceiling,
        price=np.zeros(len(copies), np.int64),
        start=start,
        size=np.zeros(len(copies), np.int64),
        partner=np.empty(start[-1], np.int64),
        cost=np.empty(start[-1], np.int64),
        bound=np.full(len(copies), -NEVER),
    )


def forget_shortlists(duals: Duals) -> None:
    duals.size[:] = 0
    duals.bound[:] = -NEVER


def shuffled(items: Ints) -> Ints:
    """Taken in sorted order, each unit would have to push all its neighbours along."""
    return np.random.default_rng(0).permutation(items)


@subroutine
def floor_of(duals: Duals, node: int, load: int) -> int:
    """The price at which a node with ``load`` matches is indifferent to one more."""
    if load < duals.copies[node]:
        return int(duals.floor[node])
    # In floating point first, since many rises could overflow before they met the ceiling.
    rises = load // duals.copies[node]
    if duals.floor[node] + (rises - 1.0) * duals.step > duals.ceiling:
        return duals.ceiling
    return int(min(duals.floor[node] + rises * duals.step, duals.ceiling))


@subroutine
def two_best(duals: Duals, node: int) -> tuple[int, int, int]:
    """The best entry of a shortlist, its cost plus price, and the runner-up's."""
    chosen = -1
    best = NEVER
    second = NEVER
    for entry in range(duals.start[node], duals.start[node] + duals.size[node]):
        value = duals.cost[entry] + duals.price[duals.partner[entry]]
        second = min(second, max(best, value))
        chosen = entry if value < best else chosen
        best = min(best, value)
    return chosen, best, second
