"""The coefficients of a fitted score, in the covariates' own units."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.clusters import with_singletons
from matchwise.data.covariates import Variable
from matchwise.data.sample import Sample
from matchwise.distances.embedding import moments
from matchwise.distances.stepwise import Product
from matchwise.stats.binary_regression import Link, index_derivatives

COEFFICIENT_SCHEMA = pl.Schema(
    {
        "term": pl.String(),
        "coefficient": pl.Float64(),
        "std_error": pl.Float64(),
        "p_value": pl.Float64(),
    }
)
# A term adds nothing if the earlier ones leave less than this share of its variance.
_REDUNDANT = 1e-11


def coefficient_table(
    sample: Sample,
    terms: Sequence[Variable],
    first_levels: Collection[str],
    index: Floats,
    link: Link,
    *,
    is_penalized: bool,
) -> pl.DataFrame:
    """Express the fitted ``index`` in ``terms``, leaving out those that the others determine.

    Of a category's indicators, the one in ``first_levels`` is left out, and is the reference.
    """
    from scipy.special import ndtr

    slope, curvature = index_derivatives(index, sample.treated, link, sample.weights)
    columns = [term.uncentred if isinstance(term, Product) else term.values for term in terms]
    # Weighted as the fit weighs them, so that a far outlier costs no precision.
    found = moments([*columns, index], curvature)
    references_last = sorted(range(len(terms)), key=lambda j: terms[j].name in first_levels)
    kept = sorted(_independent(found.correlation, references_last))
    inverse = np.linalg.inv(found.correlation[np.ix_(kept, kept)])
    means = found.mean[kept]
    sds = found.sd[kept]
    slopes = inverse @ found.correlation[kept, -1] * found.sd[-1] / sds
    coefficients = np.r_[found.mean[-1] - means @ slopes, slopes]

    standard = np.ones((len(sample), 1 + len(kept)))
    for place, j in enumerate(kept, start=1):
        standard[:, place] = (columns[j] - found.mean[j]) / found.sd[j]
    covariance = _covariance(sample, standard, slope, curvature)
    at_origin = np.r_[1.0, -means / sds]
    # Variances in a term's own units could overflow, where their roots do not.
    slope_errors = np.sqrt(np.diag(covariance)[1:]) / sds
    errors = np.r_[np.sqrt(at_origin @ covariance @ at_origin), slope_errors]
    if is_penalized or sample.pool is not None:
        errors = np.full(len(errors), np.nan)
    table = {
        "term": ["(intercept)", *(terms[j].name for j in kept)],
        "coefficient": coefficients,
        "std_error": errors,
        "p_value": 2 * ndtr(-abs(coefficients / errors)),
    }
    return pl.DataFrame(table, COEFFICIENT_SCHEMA, nan_to_null=True)


def _covariance(sample: Sample, regressors: Floats, slope: Floats, curvature: Floats) -> Floats:
    """The inverse of the information, or a sandwich where units are not a simple random sample."""
    information = regressors.T @ (regressors * curvature[:, None])
    inverse: Floats = np.linalg.pinv(information, hermitian=True).astype(float)
    clusters = sample.cluster_codes
    if sample.weights is None and clusters is None:
        return inverse
    influence = (regressors * slope[:, None]) @ inverse
    if clusters is None:
        return influence.T @ influence
    clusters = with_singletons(clusters)
    sums = np.column_stack([np.bincount(clusters, column) for column in influence.T])
    count = len(sums)
    return sums.T @ sums * (count / (count - 1) if count > 1 else np.nan)


def _independent(correlation: Floats, order: Sequence[int]) -> list[int]:
    """The columns that are no combination of those before them in ``order``."""
    unexplained = correlation.copy()
    kept = []
    for j in order:
        if unexplained[j, j] > _REDUNDANT:
            kept.append(j)
            unexplained -= np.outer(unexplained[j], unexplained[j]) / unexplained[j, j]
    return kept
