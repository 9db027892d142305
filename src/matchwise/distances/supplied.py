"""Distances that the user defines."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from matchwise.arrays import Floats
from matchwise.data.sample import Sample
from matchwise.distances.embedding import Embedding, covariate_moments, standardized_by
from matchwise.errors import MatchwiseError
from matchwise.io.frames import is_pandas, listing


@dataclass(frozen=True, eq=False)
class WeightMatrix:
    """The distance ``sqrt(d' W d)``, where ``d`` holds gaps in standardised covariates.

    Parameters
    ----------
    weights
        A positive semi-definite matrix with a row for each covariate column, its diagonal, or a
        mapping from each covariate's name to its weight.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> method = mw.Nearest(distance=mw.WeightMatrix({"age": 4, "re75": 1}))
    >>> mw.match(data, "treat", ["age", "re75"], method=method).targets_kept
    185
    """

    weights: Any
    description = "weighted Euclidean distance on standardised covariates"

    def embed(self, sample: Sample) -> Embedding:
        matrix = self._matrix(sample.covariates.names)
        variances, axes = np.linalg.eigh(matrix)
        if not np.allclose(matrix, matrix.T) or not variances[0] > -1e-10 * variances[-1]:
            raise MatchwiseError(
                "The weight matrix should be symmetric and positive semi-definite, and not all "
                "zero; otherwise it gives no distance."
            )
        root = axes * np.sqrt(variances.clip(0))
        return standardized_by(covariate_moments(sample), sample.covariates.columns).then(root)

    def _matrix(self, names: list[str]) -> Floats:
        weights = self.weights
        if hasattr(weights, "keys"):
            # A pandas column may be named by a number.
            key_of = {str(key): key for key in weights.keys()}  # noqa: SIM118
            absent = [name for name in names if name not in key_of]
            if absent:
                raise MatchwiseError(f"The weights leave out {listing(absent)}. Give each one.")
            keys = [key_of[name] for name in names]
            weights = weights.loc[keys, keys] if is_pandas(weights) else [weights[k] for k in keys]
        matrix = _numbers(weights, "weight matrix")
        matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
        if matrix.shape != (len(names), len(names)) or not np.isfinite(matrix).all():
            raise MatchwiseError(
                f"The weight matrix should hold finite numbers, in a row and a column for each of "
                f"{listing(names, 20)}. Its shape is {matrix.shape}."
            )
        return matrix


@dataclass(frozen=True, eq=False)
class DistanceMatrix:
    """Distances that you computed. Infinity forbids a pair.

    Parameters
    ----------
    distances
        A row for each treated unit and a column for each control: an array in the data's order,
        or a pandas frame labelled by unit. With ``id=``, name its axes after the id if their labels
        could also be the data's index.

    Examples
    --------
    >>> import matchwise as mw
    >>> import polars as pl
    >>> data = pl.DataFrame({"treat": [1, 0, 0], "age": [30, 31, 50]})
    >>> method = mw.Nearest(distance=mw.DistanceMatrix([[2.0, 0.5]]))
    >>> mw.match(data, "treat", ["age"], method=method).pairs["match"].to_list()
    [2]
    """

    distances: Any
    description = "supplied distances"

    def between(self, sample: Sample) -> Floats:
        """Distances from the sample's treated units to its controls."""
        matrix = _numbers(self.distances, "distance matrix")
        treated = sample.rows[sample.treated_rows]
        controls = sample.rows[sample.control_rows]
        if is_pandas(self.distances):
            locate = sample.labels.positions_in
            down = locate(self.distances.index, treated, "the distance matrix's rows")
            across = locate(self.distances.columns, controls, "the distance matrix's columns")
        else:
            # The array also covers units that were dropped for gaps, or trimmed.
            all_treated = np.flatnonzero(sample.attrition.arm == 1)
            all_controls = np.flatnonzero(sample.attrition.arm == 0)
            if matrix.shape != (len(all_treated), len(all_controls)):
                raise MatchwiseError(
                    f"The distance matrix has shape {matrix.shape}, but needs a row for each of "
                    f"{len(all_treated):,} treated and a column for each of "
                    f"{len(all_controls):,} controls."
                )
            down = np.searchsorted(all_treated, treated)
            across = np.searchsorted(all_controls, controls)
        matrix = matrix[np.ix_(down, across)]
        if not (matrix >= 0).all():
            raise MatchwiseError(
                "The distance matrix has negative or missing entries. "
                "Use infinity to forbid a pair."
            )
        return matrix


def _numbers(values: Any, what: str) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise MatchwiseError(f"The {what} should hold only numbers, in even rows.") from error
