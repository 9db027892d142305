"""Optimal and full matching, proven over all pairs without listing them."""

from matchwise.search.assignment.matching import Matrix, Pairs, Points, full, optimal

__all__ = ["Matrix", "Pairs", "Points", "full", "optimal"]
