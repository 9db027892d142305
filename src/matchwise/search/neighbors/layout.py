"""A search problem in the form that kernels read, and the room that they work in."""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import aligned, frozen
from matchwise.search.calipers import Calipers, caliper_ends, calipers_of
from matchwise.search.lanes import WIDE
from matchwise.search.neighbors.bundles import Bundles, bundle_leaves
from matchwise.search.neighbors.float32 import Rounded, Singles
from matchwise.search.neighbors.screen import screen_size
from matchwise.search.neighbors.splitting import DEPTH, Places
from matchwise.search.neighbors.tree import Tree, build_tree
from matchwise.search.problem import Limits, Units

# A packet is a batch of queries that walk the tree together, one to each lane of a vector.
PACKET = WIDE
_MOST_CANDIDATES = 2**21
_LARGEST_FLOAT32_CODE = 2**24


class Unrounded(NamedTuple):
    """One side as it was given, in the one layout that kernels are compiled for."""

    points: Floats
    caliper_values: Floats
    anti_exact: Ints


class Search(NamedTuple):
    """A pool's tree, and the queries for it.

    Parameters
    ----------
    query_rows
        Each query's float32 row, then the low ends of its calipers, then their high ends.
    margins, scale, relative
        The bound on float32's rounding, as in `Rounded`.
    roots, homes
        The root of each query's stratum, and the leaf that it falls in, which `find_homes` fills.
    radii, slacks
        Each query's radius and slack.
    """

    tree: Tree
    bundles: Bundles
    pool: Unrounded
    queries: Unrounded
    query_rows: Singles
    margins: Floats
    roots: Ints
    homes: Ints
    calipers: Calipers
    radii: Floats
    slacks: Floats
    tolerance: float
    scale: float
    relative: float


class Packet(NamedTuple):
    """Room for one walk. Each query has a lane, in which it collects candidates.

    Parameters
    ----------
    queries
        The lanes' float32 rows, column after column.
    screen, screen_limits
        The same rows as a screen, and each lane's `screen_limit`.
    bounds
        The greatest squared float32 distance that can still matter to each lane.
    sizes, tighten_at
        How many candidates each lane has, and the number at which its bound is next lowered.
    candidates, squares
        For each lane, places in the tree's order, and their squared float32 distances.
    leaf_squares
        One lane's squared distances to the units of one leaf.
    leaf_lanes
        For each leaf of one bundle, a mask of the lanes that may have a candidate in it.
    stack
        The nodes still to visit, each with a mask of the lanes that visit it.
    distances, buckets
        Room for ranking one lane's candidates.
    """

    queries: Singles
    screen: Singles
    screen_limits: Singles
    bounds: Singles
    sizes: Ints
    tighten_at: Ints
    candidates: Places
    squares: Singles
    leaf_squares: Singles
    leaf_lanes: Ints
    stack: Ints
    distances: Floats
    buckets: Ints


def prepare_search(queries: Rounded, pool: Rounded, limits: Limits) -> Search:
    """Build the pool's tree, and lay out the queries for it."""
    calipers = calipers_of(limits)
    # Kernels check no bounds, so a mismatch must not reach them.
    if {len(part) for part in calipers} != {pool.units.caliper_table.shape[1]}:
        raise ValueError("Each caliper column needs one width.")
    roots = np.zeros(len(queries.units), np.int64)
    stratum_count = 1
    if queries.units.strata is not None and pool.units.strata is not None:
        roots = queries.units.strata.astype(np.int64)
        stratum_count = 1 + int(max(roots.max(), pool.units.strata.max()))
    tree = build_tree(pool, calipers.widths, stratum_count)
    return Search(
        tree=tree,
        bundles=bundle_leaves(tree, pool.units.points.shape[1]),
        pool=_unrounded(pool.units),
        queries=_unrounded(queries.units),
        query_rows=_query_rows(queries, calipers),
        margins=queries.margins,
        roots=roots,
        homes=np.empty_like(roots),
        calipers=calipers,
        radii=queries.units.plus_slack(limits.radius),
        slacks=queries.units.plus_slack(limits.slack),
        tolerance=float(limits.tolerance),
        scale=float(pool.scale),
        relative=float(pool.relative),
    )


def new_packet(search: Search, room: int, lanes: int = PACKET) -> Packet:
    """A packet for up to ``lanes`` queries, with ``room`` candidates each."""
    room += 2 * WIDE
    lanes = max(1, min(lanes, _MOST_CANDIDATES // room))
    stack_height = search.tree.nodes[:, DEPTH].max() + WIDE + 2
    return Packet(
        queries=aligned(search.query_rows.shape[1] * PACKET),
        screen=aligned(screen_size(search.pool.points.shape[1])).reshape(1, -1),
        screen_limits=aligned(PACKET),
        bounds=aligned(PACKET),
        sizes=np.empty(lanes, np.int64),
        tighten_at=np.empty(lanes, np.int64),
        candidates=np.empty((lanes, room), np.int32),
        squares=np.empty(lanes * room + WIDE, np.float32),
        leaf_squares=aligned(WIDE),
        leaf_lanes=np.empty(WIDE, np.int64),
        stack=np.empty((stack_height, 2), np.int64),
        distances=np.empty(room),
        buckets=np.empty(room, np.int64),
    )


def _query_rows(queries: Rounded, calipers: Calipers) -> Singles:
    units = queries.units
    if not units.has_rules:
        return queries.rows
    ends = caliper_ends(units.caliper_table, calipers)
    rows = np.hstack([queries.rows, *map(queries.round_caliper_values, ends)])
    # Codes that float32 would confuse are left to the exact check: NaN equals nothing.
    codes = rows[:, units.points.shape[1] + len(calipers.widths) : queries.rows.shape[1]]
    codes[abs(codes) >= _LARGEST_FLOAT32_CODE] = np.nan
    return rows


def _unrounded(units: Units) -> Unrounded:
    return Unrounded(
        frozen(units.points, np.float64),
        frozen(units.caliper_table, np.float64),
        frozen(units.anti_exact_table, np.int64),
    )
