"""Rule out a leaf for most queries by dot products of 16-bit integers.

Half a squared distance is half of each squared length, less the dot product. In integers, that
takes a quarter of the arithmetic of float32 differences, but is too coarse to rank candidates.

Each row is rounded to whole multiples of a step of its own. A screen holds ``WIDE`` such rows,
in a column for each pair of coordinates, then one of steps, and last one of half squared lengths.
"""

from typing import Any

import numpy as np

from matchwise.runtime.kernels import subroutine
from matchwise.search import lanes
from matchwise.search.lanes import NARROW, TILE, WIDE
from matchwise.search.neighbors.float32 import Singles

# A row is this many steps long. So coordinates fit in 16 bits, and dot products in 32.
_STEPS_IN_A_ROW = 32_000
# Every length is raised by this, so that no product of two steps underflows.
_LEAST_LENGTH = 1e-12
# Adding this rounds a small float32 to a whole number, and leaves that in its low 16 bits.
_ROUNDER = 1.5 * 2**23
# Half a step, and a little for float32's rounding in finding the step and dividing by it.
_STEPS_OFF = 0.53
# One half, less the share of two squared lengths by which float32 can miss in `_passes`.
_SAFE_HALF = 0.5 - 2.0**-21
# A cache line holds NARROW values.
_LINES_AT_ONCE = 32


def screen_size(dimensions: int) -> int:
    return ((dimensions + 1) // 2 + 2) * WIDE


@subroutine
def fill_screen(
    screens: Singles, number: int, block: Singles, offset: int, length: int, dimensions: int
) -> None:
    """Make ``screens[number]`` from the rows at ``block[offset]``, in columns of this length."""
    start = number * screens.shape[1]
    pair_count = (dimensions + 1) // 2
    for first in range(0, length, NARROW):
        squares = lanes.narrow(0.0)
        for j in range(dimensions):
            values = lanes.load_narrow(block, offset + j * length + first)
            squares = lanes.add_product(squares, values, values)
        lengths = lanes.plus(lanes.square_root(squares), _LEAST_LENGTH)
        steps = lanes.times(lengths, 1 / _STEPS_IN_A_ROW)
        per_step = lanes.divided(1.0, steps)

        rounder = lanes.narrow(_ROUNDER)
        whole_squares = lanes.narrow(0.0)
        for pair in range(pair_count):
            place = offset + 2 * pair * length + first
            one = lanes.add_product(rounder, lanes.load_narrow(block, place), per_step)
            other = rounder
            if 2 * pair + 1 < dimensions:
                other = lanes.add_product(other, lanes.load_narrow(block, place + length), per_step)
            pairs = lanes.pair_up(one, other)
            lanes.store(screens, start + pair * WIDE + first, pairs)
            whole_squares = lanes.add_pair_products(whole_squares, pairs, pairs)

        squares = lanes.times(lanes.to_floats(whole_squares), lanes.times(steps, steps))
        place = start + pair_count * WIDE + first
        lanes.store(screens, place, steps)
        lanes.store(screens, place + WIDE, lanes.times(squares, _SAFE_HALF))


@subroutine
def screen_limit(queries: Singles, lane: int, bound: float, dimensions: int) -> float:
    """The most that `_passes` can compute for a unit within the squared distance ``bound``."""
    pair_count = (dimensions + 1) // 2
    step = _value(queries, pair_count, lane)
    half_square = _value(queries, pair_count + 1, lane)
    # Both rows move by this many of their steps, and the unit's is at most `distance` longer.
    moved = _STEPS_OFF * np.sqrt(dimensions)
    distance = np.sqrt(np.float64(bound))
    farthest = distance + moved * (2 * step + distance / _STEPS_IN_A_ROW)
    return float(0.5 * farthest * farthest * (1 + 1e-6) - half_square)


@subroutine
def screen_leaf(
    queries: Singles,
    limits: Singles,
    active: int,
    screens: Singles,
    number: int,
    live: int,
    coming: int,
) -> int:
    """Those active lanes that might have a candidate among the ``live`` in ``screens[number]``.

    ``queries`` is the lanes' own screen. Meanwhile ``screens[coming]`` is fetched.
    """
    pair_count = screens.shape[1] // WIDE - 2
    start = number * screens.shape[1]
    # A short screen is fetched at once, and the rest of a longer one between the products.
    ahead = coming * screens.shape[1]
    for _ in range(min(screens.shape[1] // NARROW, _LINES_AT_ONCE)):
        lanes.prefetch(screens, ahead)
        ahead += NARROW
    passed = 0
    # Four lanes at a time share each load.
    while lanes.bit_count(active) >= 4:
        a, active = _take_lane(active)
        b, active = _take_lane(active)
        c, active = _take_lane(active)
        d, active = _take_lane(active)
        for first in range(0, WIDE, TILE):
            with_a = with_b = with_c = with_d = lanes.tile(0.0)
            for pair in range(pair_count):
                units = lanes.load_tile(screens, start + pair * WIDE + first)
                lanes.prefetch(screens, ahead)
                ahead += TILE // 16
                with_a = lanes.add_pair_products(with_a, units, _value(queries, pair, a))
                with_b = lanes.add_pair_products(with_b, units, _value(queries, pair, b))
                with_c = lanes.add_pair_products(with_c, units, _value(queries, pair, c))
                with_d = lanes.add_pair_products(with_d, units, _value(queries, pair, d))
            steps = lanes.load_tile(screens, start + pair_count * WIDE + first)
            halves = lanes.load_tile(screens, start + (pair_count + 1) * WIDE + first)
            passed |= _passes(with_a, steps, halves, live >> first, queries, limits, a)
            passed |= _passes(with_b, steps, halves, live >> first, queries, limits, b)
            passed |= _passes(with_c, steps, halves, live >> first, queries, limits, c)
            passed |= _passes(with_d, steps, halves, live >> first, queries, limits, d)
    while active:
        lane, active = _take_lane(active)
        products = lanes.wide(0.0)
        for pair in range(pair_count):
            all_units = lanes.load_wide(screens, start + pair * WIDE)
            products = lanes.add_pair_products(products, all_units, _value(queries, pair, lane))
        all_steps = lanes.load_wide(screens, start + pair_count * WIDE)
        all_halves = lanes.load_wide(screens, start + (pair_count + 1) * WIDE)
        passed |= _passes(products, all_steps, all_halves, live, queries, limits, lane)
    return passed


@subroutine
def _take_lane(active: int) -> tuple[int, int]:
    """The lowest active lane, and the mask without it."""
    return lanes.lowest_bit(active), lanes.without_lowest(active)


@subroutine
def _value(queries: Singles, column: int, lane: int) -> np.float32:
    return queries[0, np.uint64(column * WIDE + lane)]  # type: ignore[no-any-return]


@subroutine
def _passes(
    products: Any, steps: Any, halves: Any, live: int, queries: Singles, limits: Singles, lane: int
) -> int:
    """The lane's bit, if some unit's half square, less the dot product, is within its limit."""
    step = _value(queries, queries.shape[1] // WIDE - 2, lane)
    in_query_steps = lanes.times(lanes.to_floats(products), steps)
    remainders = lanes.add_product(halves, in_query_steps, -step)
    near = lanes.at_most(remainders, limits[np.uint64(lane)]) & live
    return 1 << lane if near else 0
