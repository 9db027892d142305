"""Nearest-neighbour matching, with replacement or greedily without."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.clusters import require_clusters
from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment, NeighborRule
from matchwise.design.estimand import TARGET_ARMS, Estimand, refuse_ate
from matchwise.design.matching.greedy import match_greedily
from matchwise.design.matching.pairing import Pairing, checked_range, paired, tie_findings
from matchwise.design.matching.replacement import match_with_replacement
from matchwise.design.separation import without_separated
from matchwise.distances.choice import score_model
from matchwise.distances.propensity import Propensity
from matchwise.distances.space import Space
from matchwise.errors import MatchwiseError
from matchwise.options import require_choice, require_count, require_flag, require_number

ORDERS = {
    "closest": "closest pair first",
    "score": "hardest to match first",
    "random": "in random order",
    "data": "in the data's order",
}


@dataclass(frozen=True, kw_only=True)
class Nearest(Pairing):
    """Match each target unit to its closest units in the other group.

    ``distance``, ``caliper``, ``exact`` and ``anti_exact`` are as for every pairing method.

    Parameters
    ----------
    neighbors
        Matches for each unit. With replacement, tied matches are all kept and share the weight.
        ``"auto"`` grows with the sample, at Lin, Ding and Han's rate.
    replace
        Whether a unit may serve as a match more than once.
    tie_tolerance
        Squared standardised distances this close count as tied. By default only rounding is
        forgiven; ``1e-5`` gives the ties of R's Matching.
    max_reuse
        With replacement, the most times that one unit may serve.
    order
        Who chooses first when matches can run out: ``"closest"`` pair, most extreme ``"score"``,
        ``"random"`` (by the seed) or ``"data"`` order. By default ``"score"`` for a score and
        ``"closest"`` otherwise. Everyone gets a first match before anyone gets a second.
    neighbor_range
        The fewest and most matches for one unit, without replacement. ``neighbors`` is then the
        mean, and units whose scores are common in the other group get the most.
    once_per_cluster
        Without replacement, let each cluster supply only one match, so that a unit observed in
        several periods serves once. ``"closest"`` then ranks the targets once, at the start.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "education"], method=mw.Nearest(replace=False))
    >>> len(design.pairs)
    185
    """

    neighbors: int | Literal["auto"] = 1
    replace: bool = True
    tie_tolerance: float = 0.0
    max_reuse: int | None = None
    order: Literal["closest", "score", "random", "data"] | None = None
    neighbor_range: tuple[int, int] | None = None
    once_per_cluster: bool = False

    name = "nearest"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_flag("replace", self.replace)
        require_flag("once_per_cluster", self.once_per_cluster)
        if self.once_per_cluster and self.replace:
            raise MatchwiseError("once_per_cluster=True needs replace=False. Add it.")
        require_number("tie_tolerance", self.tie_tolerance)
        if self.neighbors != "auto":
            require_count("neighbors", self.neighbors)
        if self.max_reuse is not None:
            require_count("max_reuse", self.max_reuse)
            if not self.replace:
                raise MatchwiseError("max_reuse needs replace=True. Remove one of the two.")
        if self.order is not None:
            require_choice("order", self.order, ORDERS)
        if self.is_greedy and (self.tie_tolerance or self.neighbors == "auto"):
            raise MatchwiseError(
                "tie_tolerance and neighbors='auto' need unlimited replacement. Remove them, or "
                "remove replace=False and max_reuse."
            )
        if not self.is_greedy and (self.order or self.neighbor_range):
            raise MatchwiseError(
                "order and neighbor_range apply only when matches can run out. Remove them, or "
                "set replace=False."
            )
        if self.neighbor_range is not None:
            bounds = checked_range(self.neighbor_range, int(self.neighbors))
            object.__setattr__(self, "neighbor_range", bounds)

    @property
    def is_greedy(self) -> bool:
        return not self.replace or self.max_reuse is not None

    @property
    def description(self) -> str:
        ratio = "" if self.neighbors == "auto" else f"1:{self.neighbors} "
        if self.neighbor_range is not None:
            fewest, most = self.neighbor_range
            ratio = f"variable-ratio (1:{fewest} to 1:{most}, and {ratio}on average) "
        reuse = "with replacement" if self.replace else "without replacement"
        if self.max_reuse is not None:
            reuse = f"with at most {self.max_reuse} uses of a unit"
        if self.once_per_cluster:
            reuse += ", with one match at most from each cluster"
        if self.tie_tolerance:
            reuse += f", with a tolerance of {self.tie_tolerance:g} for ties,"
        if self.is_greedy:
            reuse += f", {ORDERS[self._order]},"
        return f"{ratio}nearest-neighbour matching {reuse} {self.terms}"

    @property
    def citations(self) -> tuple[str, ...]:
        # Their work is on matching with replacement.
        return () if self.is_greedy else ("abadie2006",)

    @property
    def ranks_by_score(self) -> bool:
        """Whether it asks how hard each target is to match, which takes a score."""
        return self.is_greedy and (self._order == "score" or self.neighbor_range is not None)

    def neighbor_count(self, space: Space) -> int:
        return _growing_count(space) if self.neighbors == "auto" else self.neighbors

    def fit(self, sample: Sample, target: Estimand, seed: int) -> Space:
        if self.is_greedy:
            refuse_ate(target, "Matching with limited reuse")
        return super().fit(sample, target, seed)

    def apply(self, space: Space, sample: Sample, target: Estimand, seed: int) -> Assignment:
        neighbors = self.neighbor_count(space)
        if self.is_greedy:
            return self._greedy(space, target, seed, neighbors)
        wanted = min(neighbors, len(sample))
        links = match_with_replacement(space, target, wanted, self.tie_tolerance)
        details = {"neighbors": neighbors}
        assignment = paired(
            space, target, links, "reuse", can_run_out=False, wanted=wanted, details=details
        )
        rule = NeighborRule(neighbors, self.tie_tolerance, grows=self.neighbors == "auto")
        return replace(assignment, neighbor_rule=rule)

    @property
    def _order(self) -> str:
        return self.order or ("score" if score_model(self.distance) else "closest")

    def _greedy(self, space: Space, target: Estimand, seed: int, neighbors: int) -> Assignment:
        (arm,) = TARGET_ARMS[target]
        targets, pool = space.ordered_arms(arm, seed)
        wanted = np.zeros(len(space.sample), np.int64)
        wanted[targets] = min(neighbors, len(space.sample))
        if self.ranks_by_score:
            difficulty = _difficulty(space, arm, seed)[targets]
            hardest_first = targets[np.argsort(-difficulty, kind="stable")]
            if self._order == "score":
                targets = hardest_first
            if self.neighbor_range:
                counts = _variable_ratio(len(targets), neighbors, *self.neighbor_range)
                wanted[hardest_first] = counts
        if self._order == "random":
            targets = np.random.default_rng(seed).permutation(targets)
        elif self._order == "data":
            targets = np.sort(targets)
        closest_first = self._order == "closest"
        clusters = _pool_clusters(space.sample, pool) if self.once_per_cluster else None
        if closest_first and self.once_per_cluster:
            targets = _by_nearest_distance(space, target, targets)
            closest_first = False
        capacity = self.max_reuse or 1
        links, ties = match_greedily(
            space,
            targets,
            pool,
            wanted[targets],
            capacity=capacity,
            closest_first=closest_first,
            clusters=clusters,
        )
        return paired(
            space,
            target,
            links,
            "sets" if capacity == 1 else "reuse",
            can_run_out=True,
            wanted=wanted,
            findings=tie_findings(space, links, ties),
            details={"neighbors": neighbors},
        )


def _pool_clusters(sample: Sample, pool: Ints) -> Ints:
    if sample.cluster is None or sample.cluster_codes is None:
        raise MatchwiseError(
            "once_per_cluster=True is for matching units that lie in clusters. Name their column "
            "with cluster=, and leave out whole_clusters=True."
        )
    require_clusters(sample.cluster, sample.cluster_codes[pool])
    return sample.cluster_codes[pool]


def _by_nearest_distance(space: Space, target: Estimand, targets: Ints) -> Ints:
    """Those with the closest match first. Rounded, so that equal distances stay in order."""
    links = match_with_replacement(space, target, 1)
    distances = np.nan_to_num(links.by_unit(links.nearest_distances())[targets])
    relative = distances / (distances.max() or 1)
    return targets[np.argsort(relative.round(9), kind="stable")]


def _growing_count(space: Space) -> int:
    """``n ** (2 / (2 + dimensions))``, but no more than half the smaller arm."""
    sample = space.sample
    rate = math.ceil(sample.count(True, False) ** (2 / (2 + space.embedding.dimensions)))
    return max(1, min(rate, min(sample.count(True), sample.count(False)) // 2))


def _difficulty(space: Space, target_arm: bool, seed: int) -> Floats:
    """High where the other arm is scarce. Rounded, so that equal scores stay in order."""
    score = space.score
    scored = space.sample
    if score is None:
        target: Estimand = "ATT" if target_arm else "ATC"
        score, scored = without_separated(partial(Propensity().fit, seed=seed), scored, target)
    # No target is harder to match than one that the score separates.
    difficulty = np.full(len(space.sample), np.inf)
    has_score = np.isin(space.sample.rows, scored.rows)
    difficulty[has_score] = score.log_odds if target_arm else -score.log_odds
    return difficulty.round(9)


def _variable_ratio(size: int, mean: int, fewest: int, most: int) -> Ints:
    """Ming and Rosenbaum's (2000) extremes: spare matches all go to the end of the queue."""
    units_behind = np.arange(size)[::-1]
    spare = size * (mean - fewest) - units_behind * (most - fewest)
    wanted: Ints = fewest + spare.clip(0, most - fewest)
    return wanted
