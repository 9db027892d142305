"""Genetic matching (Diamond and Sekhon 2013): search the distance's weights for balance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from matchwise.arrays import Floats
from matchwise.data.covariates import name_list
from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment
from matchwise.design.estimand import Estimand
from matchwise.design.matching.genetic_loss import BalanceLoss
from matchwise.design.matching.nearest import Nearest
from matchwise.distances.choice import Distance
from matchwise.distances.space import Space
from matchwise.errors import MatchwiseError
from matchwise.options import require_choice, require_count
from matchwise.runtime.progress import listening, tracker

# Weights stay within this factor, on a log scale, of the largest.
_LOG_RANGE = np.log(1e6)


@dataclass(frozen=True, kw_only=True)
class Genetic(Nearest):
    """Nearest-neighbour matching, with each covariate's weight chosen to improve balance.

    The search raises the smallest p-value of paired t and Kolmogorov-Smirnov tests, then the next
    smallest, and so on. It starts from equal weights and never ends worse. ``design.details`` has
    the ``weights`` and ``p_values``. The options of ``Nearest`` apply too.

    Parameters
    ----------
    distance
        What is weighted: ``"scaled"`` covariates, as in R's Matching, or ``"mahalanobis"``, as in
        the paper.
    population
        Candidates in each generation. Each costs one match.
    generations
        The most generations to run.
    patience
        Stop after this many generations without improvement.
    balance
        Columns or a formula to balance, when they differ from the covariates.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "education"], method=mw.Genetic(population=4))
    >>> list(design.details["weights"])
    ['age', 'education']
    """

    distance: Distance = "scaled"
    population: int = 50
    generations: int = 20
    patience: int = 4
    balance: str | Sequence[str] | None = None

    name = "genetic"

    def __post_init__(self) -> None:
        require_choice("Genetic's distance", self.distance, ("scaled", "mahalanobis"))
        super().__post_init__()
        require_count("population", self.population, 2)
        require_count("generations", self.generations)
        require_count("patience", self.patience)
        if any(caliper.on is None for caliper in self.calipers):
            raise MatchwiseError(
                "Genetic changes the distance, so a caliper on it has no fixed meaning. "
                "Put the caliper on a column or a Propensity."
            )

    @property
    def description(self) -> str:
        balanced = ", ".join(name_list(self.balance, "balance")) or "the covariates"
        return (
            f"genetic {super().description}, reweighted for balance in {balanced} "
            f"({self.population} candidates, up to {self.generations} generations, and a patience "
            f"of {self.patience})"
        )

    @property
    def citations(self) -> tuple[str, ...]:
        return ("diamond2013",)

    def apply(self, space: Space, sample: Sample, target: Estimand, seed: int) -> Assignment:
        if sample.weights is not None:
            raise MatchwiseError(
                "Genetic's balance tests have no form for sampling weights. "
                "Leave the weights out, or use Nearest."
            )
        wanted = sample.covariates if self.balance is None else sample.more_covariates(self.balance)
        loss = BalanceLoss(wanted.without_constants().numeric, sample.treated)
        space = _along_covariates(space)

        def matched_with(log_weights: Floats) -> Assignment:
            with listening(None):
                return Nearest.apply(self, _stretched(space, log_weights), sample, target, seed)

        def fitness(log_weights: Floats) -> tuple[float, ...]:
            links = matched_with(log_weights).links
            assert links is not None
            return loss.log_p_values(links)

        best, log_p = self._evolve(fitness, space.embedding.dimensions, seed)
        assignment = matched_with(best)
        weights = dict(zip(sample.covariates.names, np.exp(best).tolist(), strict=True))
        found = {"weights": weights, "p_values": np.exp(log_p).tolist()}
        return replace(assignment, details={**assignment.details, **found})

    def _evolve(
        self, fitness: Callable[[Floats], tuple[float, ...]], width: int, seed: int
    ) -> tuple[Floats, tuple[float, ...]]:
        """Breed each generation from the best quarter so far, which always survives."""
        rng = np.random.default_rng(seed)
        advance = tracker("Searching for weights")
        advance(0)
        parents = [(fitness(np.zeros(width)), np.zeros(width))]
        stalled = 0
        for generation in range(self.generations if width > 1 else 0):
            record = parents[0][0]
            children = _offspring(np.array([genes for _, genes in parents]), self.population, rng)
            for born, genes in enumerate(children):
                parents.append((fitness(genes), genes))
                advance((generation + born / self.population) / self.generations)
            parents.sort(key=lambda parent: parent[0], reverse=True)
            del parents[max(2, self.population // 4) :]
            stalled = stalled + 1 if parents[0][0] == record else 0
            if stalled == self.patience:
                break
        advance(1)
        return parents[0][1], parents[0][0]


def _offspring(parents: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Move a good parent along the difference of two others, and mutate a few genes."""
    shape = (count, parents.shape[1])
    if len(parents) == 1:
        children = rng.normal(size=shape) * rng.uniform(0.5, 2.5, (count, 1))
    else:
        favoured = (len(parents) * rng.random(count) ** 3).astype(int)
        towards, away = parents[rng.integers(len(parents), size=(2, count))]
        mutations = rng.normal(size=shape) * (rng.random(shape) < max(0.2, 1 / shape[1]))
        step = rng.random((count, 1))
        children = parents[favoured] + step * (0.6 * (towards - away) + mutations)
    bounded: Floats = (children - children.max(axis=1, keepdims=True)).clip(-_LOG_RANGE)
    return bounded


def _along_covariates(space: Space) -> Space:
    """Rotate the points so that each coordinate stays as near as it can to one covariate."""
    embedding = space.embedding
    covariates, _, axes = np.linalg.svd(embedding.transform, full_matrices=False)
    return replace(
        space, metric=replace(space.metric, embedding=embedding.then(axes.T @ covariates.T))
    )


def _stretched(space: Space, log_weights: Floats) -> Space:
    embedding = space.embedding.then(np.diag(np.exp(log_weights / 2)))
    return replace(space, metric=replace(space.metric, embedding=embedding))
