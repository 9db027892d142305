"""From the ``distance=`` option to an embedding."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.sample import Sample
from matchwise.distances.embedding import (
    Embedding,
    covariate_moments,
    moments,
    standardized_by,
    unscaled,
    whitened,
    whitened_by,
)
from matchwise.distances.propensity import Propensity, Score
from matchwise.distances.rounding import outlier_error, score_slack
from matchwise.distances.supplied import DistanceMatrix, WeightMatrix
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.options import require_choice

Distance = str | Propensity | WeightMatrix | DistanceMatrix
NAMED = {
    "mahalanobis": "Mahalanobis distance",
    "scaled": "Euclidean distance on standardised covariates",
    "euclidean": "Euclidean distance",
    "rank": "rank-based Mahalanobis distance",
    "propensity": Propensity().description,
}
# Beyond these sizes, squares overflow or vanish.
_SMALLEST = 1e-140
_LARGEST = 1e140
# A column hardly counts once its standard deviation is this many times its usual range.
_HARDLY_COUNTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """A distance worked out for one sample.

    With a supplied ``matrix`` (treated by controls), the embedding is Mahalanobis, and serves only
    to compare units of the same group.
    """

    embedding: Embedding
    score: Score | None = None
    matrix: Floats | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def slack(self) -> float:
        """How far rounding may move a usual distance. No outlier adds to it."""
        if self.matrix is not None:
            return _matrix_slack(self.matrix)
        if self.score is not None:
            return score_slack(self.score)
        return self.embedding.slack


def check_distance(distance: Distance) -> None:
    if not isinstance(distance, Propensity | WeightMatrix | DistanceMatrix):
        require_choice("distance", distance, NAMED)


def describe_distance(distance: Distance) -> str:
    return NAMED[distance] if isinstance(distance, str) else distance.description


def score_model(distance: Distance) -> Propensity | None:
    """The model of the score, if the distance is one."""
    if isinstance(distance, Propensity):
        return distance
    return Propensity() if distance == "propensity" else None


def fit_metric(distance: Distance, sample: Sample, seed: int = 0) -> Metric:
    """Learn from the sample what the distance needs: a covariance, scales or a score."""
    model = score_model(distance)
    if model is not None:
        score = model.fit(sample, seed)
        embedding = score.embedding
        if sample.pool is not None and model.name in sample.pool.sds:
            embedding = replace(embedding, tie_unit=sample.pool.sds[model.name] ** 2)
        return Metric(embedding, score, findings=score.findings)
    if isinstance(distance, WeightMatrix):
        embedding = distance.embed(sample)
        return Metric(embedding, findings=_outliers(sample, embedding))
    columns = sample.covariates.columns
    if isinstance(distance, DistanceMatrix):
        return Metric(whitened(columns), matrix=distance.between(sample))
    if distance == "euclidean":
        return Metric(_euclidean(sample))
    if distance == "rank":
        embedding = _rank_based(sample)
        return Metric(embedding, findings=_redundancy(sample, embedding))
    if distance == "scaled":
        embedding = standardized_by(covariate_moments(sample), columns)
        return Metric(embedding, findings=_outliers(sample, embedding))
    embedding = whitened_by(covariate_moments(sample), columns)
    findings = (*_redundancy(sample, embedding), *_outliers(sample, embedding))
    return Metric(embedding, findings=findings)


def _matrix_slack(matrix: Floats) -> float:
    """Judged from each row's least entry, since most of the others may stand for "never"."""
    least = matrix.min(axis=1, where=matrix > 0, initial=np.inf)
    sizes = least[np.isfinite(least)]
    return 1e-12 * float(np.quantile(sizes, 0.1, method="lower")) if len(sizes) else 0.0


def _euclidean(sample: Sample) -> Embedding:
    for variable in sample.covariates.numeric:
        extreme = max(variable.bounds, key=abs)
        if abs(extreme) > _LARGEST:
            raise outlier_error(
                variable.name,
                extreme,
                "which is too large to square",
                "Otherwise rescale the column, or use distance='scaled'.",
            )
    embedding = unscaled(sample.covariates.columns)
    if embedding.spread.max() < _SMALLEST:
        raise MatchwiseError(
            "The covariates are too small to square. Rescale them, or use distance='scaled'."
        )
    return embedding


def _rank_based(sample: Sample) -> Embedding:
    """Rosenbaum's distance: ties do not shrink a rank's variance, so rare traits do not rule."""
    if sample.pool is None or sample.pool.rank_moments is None:
        ranks = [average_ranks(column) for column in sample.covariates.columns]
        found = moments(ranks)
    else:
        ranks = [column[sample.rows] for column in sample.pool.ranks]
        found = sample.pool.rank_moments
    untied_sd = np.sqrt(found.size * (found.size + 1) / 12)
    return replace(whitened_by(found, ranks), spread=np.full(len(ranks), untied_sd))


def average_ranks(values: Floats) -> Floats:
    return pl.Series(values).rank("average").to_numpy()


def _outliers(sample: Sample, embedding: Embedding) -> tuple[Finding, ...]:
    """Name the covariates that an outlier has scaled out of the distance."""
    variables = sample.covariates.numeric
    if len(variables) == 1:
        return ()
    findings = []
    for position in embedding.columns_set_by_outliers(_HARDLY_COUNTS):
        if not embedding.column_weights[position]:
            continue
        variable = variables[position]
        low, high = variable.bounds
        extreme = high if np.median(variable.values) < (low + high) / 2 else low
        message = (
            f"Column {variable.name!r} holds {extreme:g}, which inflates its standard deviation so "
            "much that the column hardly counts in the distance. If it marks a missing value, make "
            "it missing. Otherwise transform the column, or use distance='rank'."
        )
        data = {"column": variable.name, "value": extreme}
        findings.append(Finding("outlying_value", message, data))
    return tuple(findings)


def _redundancy(sample: Sample, embedding: Embedding) -> tuple[Finding, ...]:
    # The indicators of a category always sum to one, which is no news.
    expected = sum(len(variable.levels) > 2 for variable in sample.covariates.variables)
    redundant = len(embedding.columns) - embedding.dimensions - expected
    if redundant <= 0:
        return ()
    if embedding.dimensions >= len(sample) - 1:
        message = (
            f"With {len(embedding.columns):,} covariate columns and only {len(sample):,} units, "
            "every pair is equally far apart by Mahalanobis distance. "
            "Use distance='scaled'."
        )
        return (Finding("too_many_covariates", message),)
    message = (
        f"{redundant:,} of the covariate columns can be computed from the others, "
        "and so add nothing to the distance."
    )
    return (Finding("redundant_covariates", message, {"count": redundant}, "note"),)
