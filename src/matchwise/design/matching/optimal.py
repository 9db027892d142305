"""Matching without replacement, at the least total distance."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Ints
from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment
from matchwise.design.estimand import TARGET_ARMS, Estimand, refuse_ate
from matchwise.design.links import Links
from matchwise.design.matching.pairing import (
    Pairing,
    checked_range,
    link_pairs,
    paired,
    tie_findings,
)
from matchwise.distances.space import Space
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.options import require_count
from matchwise.runtime import memory
from matchwise.runtime.progress import tracker
from matchwise.search.assignment import Matrix, Points, optimal, variable_optimal

_BYTES_PER_UNIT = 700
_BYTES_PER_MATCH = 400
_BYTES_PER_COORDINATE = 40
# Beyond these numbers of units, a variable ratio that strains the pool takes many minutes.
_MOST_WITH_RANGE = 50_000
_MOST_WITH_RANGE_ON_LINE = 10_000


@dataclass(frozen=True, kw_only=True)
class Optimal(Pairing):
    """Match without replacement so that the pairs' distances have the least possible sum.

    When not every unit can be matched, as many as possible are. ``distance``, ``caliper``,
    ``exact`` and ``anti_exact`` are as for every pairing method.

    Parameters
    ----------
    neighbors
        Matches for each unit. As many units as possible get a first before any gets a second.
    neighbor_range
        The fewest and most matches for one unit. ``neighbors`` is then the mean, and the further
        matches go where they add the least distance.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "education"], method=mw.Optimal())
    >>> len(design.pairs)
    185
    """

    neighbors: int = 1
    neighbor_range: tuple[int, int] | None = None

    name = "optimal"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("neighbors", self.neighbors)
        if self.neighbor_range is not None:
            bounds = checked_range(self.neighbor_range, self.neighbors)
            object.__setattr__(self, "neighbor_range", bounds)

    @property
    def description(self) -> str:
        ratio = f"1:{self.neighbors}"
        if self.neighbor_range is not None:
            fewest, most = self.neighbor_range
            ratio = f"variable-ratio (1:{fewest} to 1:{most}, and {ratio} on average)"
        return f"{ratio} optimal matching without replacement {self.terms}"

    @property
    def citations(self) -> tuple[str, ...]:
        return ("rosenbaum1989",)

    def fit(self, sample: Sample, target: Estimand, seed: int) -> Space:
        refuse_ate(target, "Optimal matching")
        return super().fit(sample, target, seed)

    def apply(self, space: Space, sample: Sample, target: Estimand, seed: int) -> Assignment:
        (arm,) = TARGET_ARMS[target]
        targets, pool = space.ordered_arms(arm, seed)
        fewest, most = self.neighbor_range or (self.neighbors, self.neighbors)
        k = min(most, len(pool))
        problem = assignment_problem(space, targets, pool, k)
        advance = tracker("Matching")
        advance(0)
        if fewest == most:
            pairs = optimal(problem, k, advance)
        else:
            if 2 * self.neighbors * len(targets) > len(pool):
                job = "A neighbor_range that uses over half of the possible matches"
                require_small_strata(space, job, _MOST_WITH_RANGE, _MOST_WITH_RANGE_ON_LINE)
            pairs = variable_optimal(problem, self.neighbors, fewest, most, advance)
        advance(1)
        links = link_pairs(sample, targets[pairs.query], pool[pairs.donor], pairs.distance)
        return paired(
            space,
            target,
            links,
            "sets",
            can_run_out=True,
            wanted=min(fewest, len(sample)),
            findings=[*tie_findings(space, links), *self._short_of_mean(links)],
            details={"neighbors": self.neighbors, "total_distance": float(pairs.distance.sum())},
        )

    def _short_of_mean(self, links: Links) -> list[Finding]:
        counts = links.match_counts[links.weights.is_target]
        if self.neighbor_range is None or counts.sum() == self.neighbors * len(counts):
            return []
        mean = float(counts.mean())
        if counts.min() < self.neighbor_range[0]:
            return []  # The finding on those units gives the mean too.
        message = (
            f"Matched units have {mean:.2f} matches on average, not {self.neighbors}, because no "
            "more were allowed or left."
        )
        return [Finding("fewer_matches", message, {"mean_matches": mean})]


def require_small_strata(space: Space, job: str, most: int, most_on_line: int) -> None:
    """Refuse a ``job`` whose time grows with the square of the units that compete for matches."""
    largest = len(space.sample) if space.strata is None else int(np.bincount(space.strata).max())
    is_line = space.embedding.dimensions == 1 and space.metric.matrix is None
    limit = most_on_line if is_line else most
    if largest > limit:
        where = " on a single score or covariate" if is_line else ""
        raise MatchwiseError(
            f"{job} takes up to {limit:,} units at once{where}, but here {largest:,} compete. "
            "Divide them by a column matched with exact=, or remove that option."
        )


def assignment_problem(space: Space, targets: Ints, pool: Ints, k: int = 1) -> Points | Matrix:
    """What the solver needs to give each of ``targets`` up to ``k`` matches, if that can fit."""
    per_unit = _BYTES_PER_UNIT + _BYTES_PER_COORDINATE * space.embedding.dimensions
    memory.require(
        per_unit * len(space.sample) + _BYTES_PER_MATCH * k * len(targets),
        f"Optimal matching of {len(space.sample):,} units",
        "Ask for fewer neighbors, use Nearest, or split the data by a column matched exactly.",
    )
    if (costs := space.supplied_costs(targets, pool)) is not None:
        return Matrix(costs)
    return Points(space.units(targets), space.units(pool), space.limits)
