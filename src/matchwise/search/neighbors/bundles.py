"""Small branches of a tree, laid out so that a query can go through all their leaves at once."""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Ints
from matchwise.runtime.kernels import aligned, integer, lean_kernel
from matchwise.runtime.threads import in_parallel, spans
from matchwise.search.lanes import WIDE
from matchwise.search.neighbors.float32 import Singles
from matchwise.search.neighbors.screen import fill_screen, screen_size
from matchwise.search.neighbors.splitting import CHILD, LEAF, PARENT, START, STOP, WORTH_A_THREAD
from matchwise.search.neighbors.tree import Tree, column_length, ordered_leaves

# With fewer coordinates or leaves, a bundle would save nothing.
_FEWEST_DIMENSIONS = 5
_FEWEST_LEAVES = 4

# The columns of the table of branches.
BUNDLE, FIRST_LEAF, LEAF_COUNT = range(3)


class Bundles(NamedTuple):
    """A bundle is a largest branch with at most ``WIDE`` leaves, one to each lane of a vector.

    Parameters
    ----------
    branches
        For each node, the ``BUNDLE`` that it is a branch of, or -1. Then the lane of its
        ``FIRST_LEAF`` there, and its ``LEAF_COUNT``.
    leaves, boxes
        For each bundle, the leaf in each lane, and their ``LOW`` and ``HIGH`` values by column.
    screens, first_screen
        The leaf in lane ``i`` of bundle ``b`` has the screen ``screens[first_screen[b] + i]``.
    """

    branches: Ints
    leaves: Ints
    boxes: Singles
    screens: Singles
    first_screen: Ints


def bundle_leaves(tree: Tree, dimensions: int) -> Bundles:
    nodes = tree.nodes
    if dimensions < _FEWEST_DIMENSIONS:
        return _no_bundles(len(nodes))
    leaves, sizes = ordered_leaves(nodes)
    leaves = leaves[sizes > 0]
    first = np.searchsorted(nodes[leaves, START], nodes[:, START])
    counts = np.searchsorted(nodes[leaves, START], nodes[:, STOP]) - first

    fits = (counts <= WIDE) & (nodes[:, CHILD] > 0)
    parent_fits = fits[nodes[:, PARENT]] & (nodes[:, PARENT] >= 0)
    tops = np.flatnonzero(fits & ~parent_fits & (counts >= _FEWEST_LEAVES))
    # Spare lanes hold the leaves that follow, which no branch of this bundle asks for.
    in_lanes = leaves.take(first[tops, None] + np.arange(WIDE), mode="clip")
    is_own = np.arange(WIDE) < counts[tops, None]

    bundle_of_leaf = np.full(len(nodes), -1)
    lane_of_leaf = np.zeros(len(nodes), np.int64)
    screened = in_lanes[is_own]
    bundle_of_leaf[screened], lane_of_leaf[screened] = np.nonzero(is_own)
    leftmost = leaves.take(first, mode="clip")
    bundle = np.where(fits, bundle_of_leaf[leftmost], -1)

    by_column = tree.boxes[in_lanes].transpose(0, 2, 3, 1)
    boxes = aligned(by_column.size).reshape(by_column.shape)
    boxes[:] = by_column
    screens = aligned(len(screened) * screen_size(dimensions)).reshape(-1, screen_size(dimensions))
    in_parallel(
        lambda part: _fill_screens(tree, screened[part], dimensions, screens[part]),
        spans(len(screened), WORTH_A_THREAD // LEAF),
    )
    return Bundles(
        branches=np.column_stack([bundle, lane_of_leaf[leftmost], counts]),
        leaves=in_lanes,
        boxes=boxes,
        screens=screens,
        first_screen=counts[tops].cumsum() - counts[tops],
    )


def _no_bundles(node_count: int) -> Bundles:
    return Bundles(
        branches=np.full((node_count, 3), -1),
        leaves=np.empty((0, WIDE), np.int64),
        boxes=np.empty((0, 2, 0, WIDE), np.float32),
        screens=np.empty((0, 0), np.float32),
        first_screen=np.empty(0, np.int64),
    )


@lean_kernel
def _fill_screens(tree: Tree, leaves: Ints, dimensions: int, screens: Singles) -> None:
    for i in range(len(leaves)):
        leaf = leaves[i]
        length = column_length(tree.nodes[leaf, STOP] - tree.nodes[leaf, START])
        fill_screen(screens, i, tree.blocks, tree.offsets[leaf], integer(length), dimensions)
