"""Average Mahalanobis imbalance: the mean distance to the nearest unit of the other arm."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.ordering import canonical_order
from matchwise.data.sample import Sample
from matchwise.design.estimand import TARGET_ARMS
from matchwise.diagnostics.balance.weighting import Weighting, unmatched
from matchwise.distances.embedding import Embedding, whitened, whitening
from matchwise.runtime.progress import tracker
from matchwise.search.duplicates import group_identical
from matchwise.search.neighbors.nearest import nearest
from matchwise.search.problem import Units

# Random assignments are drawn until this many distances are known; enough for two or three digits.
_RANDOM_DISTANCES = 5_000
_MOST_DRAWS = 50


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    """A sample's measures of imbalance by Mahalanobis distance, under any weighting."""

    sample: Sample
    target: str
    seed: int = 0

    @cached_property
    def embedding(self) -> Embedding:
        return within_arm_embedding(self.sample)

    def between_means(self, weighting: Weighting) -> float:
        return float(np.linalg.norm(gap_in_means(self.embedding, weighting)))

    def ami(self, weighting: Weighting) -> float:
        return ami(self.sample, self.embedding, weighting, self.target)

    def random_ami(self, weighting: Weighting) -> float:
        """The AMI to expect if the units in use had been split into these arms at random."""
        used = self._order[weighting.weights[self._order] > 0]
        sizes = {arm: len(weighting.arm(arm).rows) for arm in (True, False)}
        total = sum(sizes[arm] for arm in TARGET_ARMS[self.target])
        generator = np.random.default_rng(self.seed)
        means = []
        for _ in range(min(_MOST_DRAWS, ceil(_RANDOM_DISTANCES / total))):
            controls, treated = np.split(generator.permutation(used), [sizes[False]])
            assigned = {True: treated, False: controls}
            targets = []
            pools = []
            for arm in TARGET_ARMS[self.target]:
                enough = ceil(sizes[arm] * _RANDOM_DISTANCES / total)
                targets.append(assigned[arm][:enough])
                pools.append(np.sort(assigned[not arm]))
            means.append(_mean_distance(self.sample, self.embedding, targets, pools))
        return float(np.mean(means))

    @cached_property
    def _order(self) -> Ints:
        mass = self.sample.weights
        return canonical_order(self.sample, self.seed, [] if mass is None else [mass])


def within_arm_embedding(sample: Sample) -> Embedding:
    """Mahalanobis distance by the pooled within-arm covariance, which imbalance cannot stretch.

    If some combination of covariates varies only between the arms, that covariance has no inverse,
    and the whole sample's is used.
    """
    columns = sample.covariates.columns
    size = len(sample)
    whole = whitened(columns, sample.weights)
    gap = gap_in_means(whole, unmatched(sample))
    share = np.average(sample.treated, weights=sample.weights)
    # Whitened, the whole covariance is the identity. Take away the part between the arms.
    between = np.outer(gap, gap) * share * (1 - share) * size / (size - 1)
    within = np.eye(len(gap)) - between
    if size <= 2 or np.linalg.eigvalsh(within)[0] < 1e-9:
        return whole
    return whole.then(whitening(within * (size - 1) / (size - 2)))


def gap_in_means(embedding: Embedding, weighting: Weighting) -> Floats:
    """The treated units' mean point less the controls'."""
    contrast = weighting.contrast
    raw_gaps = [
        np.sum(contrast * (column - center))
        for column, center in zip(embedding.columns, embedding.center, strict=True)
    ]
    gap: Floats = (raw_gaps / embedding.spread) @ embedding.transform
    return gap


def ami(sample: Sample, embedding: Embedding, weighting: Weighting, target: str) -> float:
    """Averaged over the targets that have weight. Any other unit with weight may be the nearest."""
    targets = [weighting.arm(arm).rows for arm in TARGET_ARMS[target]]
    pools = [weighting.arm(not arm).rows for arm in TARGET_ARMS[target]]
    return _mean_distance(sample, embedding, targets, pools)


def _mean_distance(
    sample: Sample, embedding: Embedding, targets: list[Ints], pools: list[Ints]
) -> float:
    distances = [_nearest_distances(embedding, *pair) for pair in zip(targets, pools, strict=True)]
    mass = None if sample.weights is None else sample.weights[np.concatenate(targets)]
    return float(np.average(np.concatenate(distances), weights=mass))


def _nearest_distances(embedding: Embedding, targets: Ints, pool: Ints) -> Floats:
    distinct_targets = group_identical(embedding.columns, targets)
    distinct_pool = group_identical(embedding.columns, pool)
    found = nearest(
        Units(embedding.points(distinct_targets.first)),
        Units(embedding.points(distinct_pool.first)),
        1,
        progress=tracker("Measuring imbalance"),
    )
    distances = found.distance[found.starts[:-1]]
    return np.where(distances > embedding.slack, distances, 0)[distinct_targets.of]
