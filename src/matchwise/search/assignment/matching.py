"""Optimal and full matching, by whichever solver suits the problem."""

from collections.abc import Callable
from functools import partial

import numpy as np

from matchwise.arrays import Ints
from matchwise.search.assignment.floors import (
    cover_nodes,
    cover_nodes_capped,
    match_nodes,
    match_nodes_at_worth,
)
from matchwise.search.assignment.line.cover import cover_line
from matchwise.search.assignment.line.layout import line_up
from matchwise.search.assignment.line.pairs import pair_on_line
from matchwise.search.assignment.network import (
    NodeMatches,
    network_of_matrix,
    network_of_points,
    node_of_units,
    share_out,
)
from matchwise.search.assignment.outliers import solve_past_outliers
from matchwise.search.assignment.problem import Matrix, Points, Solution
from matchwise.search.assignment.refinement import cells_worth_refining, solve_by_refinement
from matchwise.search.assignment.solver import Progress, open_ended_stages
from matchwise.search.assignment.variable_ratio import with_mean_ratio
from matchwise.search.duplicates import group_units, one_of_each

NodeSolver = Callable[..., NodeMatches]


def optimal(problem: Points | Matrix, k: int, progress: Progress = lambda _: None) -> Solution:
    """Give each query up to ``k`` units of the pool, using none twice.

    As many queries as possible get a first match, then as many as possible a second, and so on.
    Among such matchings, this one has the least total distance.
    """

    def solve(part: Points | Matrix) -> Solution:
        most = min(k, part.shape[1])
        if isinstance(part, Points) and part.pool.is_line:
            return Solution.of(part, *pair_on_line(line_up(part, most)))
        return _by_nodes(part, most, partial(match_nodes, k=most), progress)

    return solve_past_outliers(problem, solve, most_pairs=k * problem.shape[0])


def full(problem: Points | Matrix, progress: Progress = lambda _: None) -> Solution:
    """Put each unit that has an allowed partner in some pair, at the least total distance.

    The pairs fall into disjoint stars.
    """

    def solve(part: Points | Matrix) -> Solution:
        if isinstance(part, Points) and part.pool.is_line:
            return Solution.of(part, *cover_line(line_up(part, 1)))
        return _by_nodes(part, 1, cover_nodes, progress)

    return solve_past_outliers(problem, solve)


def variable_optimal(
    problem: Points | Matrix, mean: int, fewest: int, most: int, progress: Progress = lambda _: None
) -> Solution:
    """Give each query from ``fewest`` to ``most`` units of the pool, and ``mean`` on average.

    The first ``fewest`` are as many as in `optimal`. Among such matchings, this one has the least
    total distance.
    """
    stages = open_ended_stages(progress)

    def solve(part: Points | Matrix) -> Solution:
        least = min(fewest, part.shape[1])

        def at_worth(worth: float) -> Solution:
            nodes = partial(
                match_nodes_at_worth, fewest=least, most=min(most, part.shape[1]), worth=worth
            )
            return _by_nodes(part, least + 1, nodes, next(stages))

        return with_mean_ratio(part, optimal(part, fewest, next(stages)), mean, at_worth)

    return solve_past_outliers(problem, solve, most_pairs=mean * problem.shape[0])


def capped_full(
    problem: Points | Matrix, most: int, progress: Progress = lambda _: None
) -> Solution:
    """As `full`, with up to ``most`` pairs for one unit. As many units as possible have one."""

    def solve(part: Points | Matrix) -> Solution:
        nodes = partial(cover_nodes_capped, most=min(most, max(part.shape)))
        return _by_nodes(part, 2, nodes, progress)

    return solve_past_outliers(problem, solve)


def _by_nodes(
    problem: Points | Matrix, rounds: int, solve_nodes: NodeSolver, progress: Progress
) -> Solution:
    if isinstance(problem, Matrix):
        node_of = np.arange(sum(problem.shape))
        matches = solve_nodes(network_of_matrix(problem.values, rounds), progress=progress)
    else:
        node_of, matches = _match_points(problem, rounds, solve_nodes, progress)
    query, donor = share_out(node_of, matches)
    return Solution.of(problem, query, donor - problem.shape[0])


def _match_points(
    problem: Points, rounds: int, solve_nodes: NodeSolver, progress: Progress
) -> tuple[Ints, NodeMatches]:
    """Each unit's node, and the nodes' matches."""
    query_groups = group_units(problem.queries)
    pool_groups = group_units(problem.pool)
    queries = one_of_each(problem.queries, query_groups)
    pool = one_of_each(problem.pool, pool_groups)
    distinct = Points(queries, pool, problem.limits)
    group_of = node_of_units(query_groups, pool_groups)
    counts = np.concatenate([query_groups.counts, pool_groups.counts])
    cells = cells_worth_refining(distinct)
    if cells is None:
        return group_of, solve_nodes(network_of_points(distinct, counts, rounds), progress=progress)

    stages = open_ended_stages(progress)
    node_of, matches = solve_by_refinement(
        distinct, counts, cells, rounds, lambda network: solve_nodes(network, progress=next(stages))
    )
    progress(1.0)
    return node_of[group_of], matches
