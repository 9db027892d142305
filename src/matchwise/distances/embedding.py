"""Linear maps from covariates to points, whose Euclidean distance is the chosen distance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.pool import Moments
from matchwise.data.sample import Sample
from matchwise.runtime.threads import in_parallel, one_blas_thread
from matchwise.search.typical import distinct_sample, lower_quartile_gap

EPSILON = float(np.finfo(float).eps)
# A direction with less than this share of the largest variance is rounding noise.
_REDUNDANT = 1e-11
_BLOCK_VALUES = 2**17
_TASKS = 8
# Generous counts of the roundings in a value, and in a distance once the map has been applied.
_ROUNDINGS_OF_A_VALUE = 4
_ROUNDINGS_OF_THE_MAP = 512
_OUTLYING = 1e4


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """Unit ``i`` lies at ``((columns[i] - center) / spread) @ transform``.

    Points are made on request, so equal rows can be grouped first. ``tie_unit`` is the squared
    distance that ``tie_tolerance`` is a share of.
    """

    columns: Sequence[Floats]
    center: Floats
    spread: Floats
    transform: Floats
    tie_unit: float = 1.0

    @property
    def dimensions(self) -> int:
        return int(self.transform.shape[1])

    @cached_property
    def slack(self) -> float:
        """How far float64's rounding, in the data and in the map, may move a usual distance."""
        if not self.has_far_outliers:
            return self._slack_from_moments
        # A power of two hides which units happened to be in the sample.
        return float(2.0 ** np.ceil(np.log2(self._slack_from_sample)))

    @cached_property
    def has_far_outliers(self) -> bool:
        """Whether some values are so far out that the mean and spread do not describe the rest."""
        return self.typical_distance > 0 and (
            self._slack_from_moments > _OUTLYING * self._slack_from_sample
        )

    @cached_property
    def typical_distance(self) -> float:
        return lower_quartile_gap(self._sample @ self.transform)

    @cached_property
    def typical_magnitude(self) -> float:
        """The magnitude of a unit that is certainly no outlier."""
        magnitudes = np.sort(abs(self._sample) @ self._row_lengths)
        return float(magnitudes[len(magnitudes) // 10])

    def columns_set_by_outliers(self, times: float = _OUTLYING) -> Ints:
        """Those whose ``spread`` is so many ``times`` the range of their middle four fifths."""
        ordered = np.sort(self._sample, axis=0)
        tenth = len(ordered) // 10
        middle_range = ordered[-1 - tenth] - ordered[tenth]
        return np.flatnonzero((middle_range > 0) & (middle_range < 1 / times))

    @property
    def column_weights(self) -> Floats:
        """How far a point moves when each column changes by 1."""
        return self._row_lengths / self.spread

    def magnitudes(self, rows: Ints) -> Floats:
        """For each unit, how far its point would move if each value in turn were set to 0."""
        total = np.zeros(len(rows))
        for column, weight in zip(self.columns, self.column_weights, strict=True):
            total += weight * abs(column[rows])
        return total

    def safe_from_outliers(self) -> "Embedding":
        """The same distances. Subtracting a mean that outliers have moved would erase the rest."""
        return replace(self, center=np.zeros_like(self.center)) if self.has_far_outliers else self

    def points(self, rows: Ints | None = None, *, by_column: bool = False) -> Floats:
        size = len(self.columns[0]) if rows is None else len(rows)
        points = np.empty((size, self.dimensions), order="F" if by_column else "C")
        transform = self.transform / self.spread[:, None]
        # For one column, a plain product is several times quicker.
        product = np.multiply if transform.size == 1 else np.matmul

        def place(part: slice, block: Floats) -> None:
            product(block.T, transform, out=points[part])

        _over_blocks(place, self.columns, self.center, rows)
        return points

    def then(self, matrix: Floats) -> "Embedding":
        """This map followed by ``matrix``."""
        return replace(self, transform=self.transform @ matrix)

    @cached_property
    def _row_lengths(self) -> Floats:
        lengths: Floats = np.hypot.reduce(self.transform, axis=1, initial=0)
        return lengths

    @cached_property
    def _sample(self) -> Floats:
        """The values of a few distinct units, in units of ``spread``."""
        rows = distinct_sample(self.columns)
        return np.column_stack([column[rows] for column in self.columns]) / self.spread

    @property
    def _slack_from_moments(self) -> float:
        in_spreads = _ROUNDINGS_OF_A_VALUE * abs(self.center) / self.spread + _ROUNDINGS_OF_THE_MAP
        return float(EPSILON * (in_spreads @ self._row_lengths))

    @property
    def _slack_from_sample(self) -> float:
        of_values = _ROUNDINGS_OF_A_VALUE * self.typical_magnitude
        return EPSILON * (of_values + _ROUNDINGS_OF_THE_MAP * self.typical_distance)


def moments(columns: Sequence[Floats], weights: Floats | None = None) -> Moments:
    """A constant column gets a standard deviation of 1 and no correlation, even with itself."""
    size = len(columns[0])
    mean = np.array([np.average(column, weights=weights) for column in columns])
    # Squares of huge or tiny values would overflow or vanish.
    scale = np.array([_power_of_two_near(column) for column in columns])
    root = None if weights is None else np.sqrt(weights / weights.mean())

    def multiply(part: slice, block: Floats) -> Floats:
        block *= 1 / scale[:, None]
        if root is not None:
            block *= root[part]
        # For a few columns, BLAS's symmetric product is slower than its general one.
        # Unlike the operator, np.dot lets other threads run, however small its result.
        products: Floats = np.dot(block, (block.copy() if len(block) < 16 else block).T)
        return products

    products = _over_blocks(multiply, columns, mean, None)
    mass = float(size if weights is None else weights.sum())
    return _from_products(mean, products, scale, size, mass)


def combined_moments(parts: Sequence[Moments]) -> Moments:
    """The moments of all the units of several ``parts`` together."""
    size = sum(part.size for part in parts)
    masses = np.array([part.mass for part in parts])
    means = np.array([part.mean for part in parts])
    mean = means[0] + np.average(means - means[0], axis=0, weights=masses)
    sds = np.array([part.sd * np.diag(part.correlation) for part in parts])
    scale = np.maximum(sds, abs(means - mean)).max(axis=0)
    scale[scale == 0] = 1
    products = np.zeros((len(mean), len(mean)))
    for part, sd in zip(parts, sds / scale, strict=True):
        within = part.correlation * np.outer(sd, sd) * (1 - 1 / part.size)
        gap = (part.mean - mean) / scale
        products += (within + np.outer(gap, gap)) * (size * part.mass / masses.sum())
    return _from_products(mean, products, scale, size, float(masses.sum()))


def _from_products(
    mean: Floats, products: Floats, scale: Floats, size: int, mass: float
) -> Moments:
    """``products`` are sums over the centred columns, each in units of its ``scale``."""
    norms = np.sqrt(np.diag(products))
    varies = norms / np.sqrt(size) > 2 * EPSILON * np.abs(mean) / scale
    norms = np.where(varies, norms, np.inf)
    sd = np.where(varies, scale * norms / np.sqrt(max(size - 1, 1)), 1.0)
    return Moments(mean, sd, products / np.outer(norms, norms), size, mass)


def covariate_moments(sample: Sample) -> Moments:
    """Over all the units, whether or not the sample holds them."""
    if sample.pool is not None:
        return sample.pool.moments
    return moments(sample.covariates.columns, sample.weights)


def whitened(columns: Sequence[Floats], weights: Floats | None = None) -> Embedding:
    """Mahalanobis distance: uncorrelated coordinates of variance 1, less redundant directions."""
    return whitened_by(moments(columns, weights), columns)


def whitened_by(found: Moments, columns: Sequence[Floats]) -> Embedding:
    # R's Matching measures its tolerance with the divisor n.
    tie_unit = 1 - 1 / found.size
    return Embedding(columns, found.mean, found.sd, whitening(found.correlation), tie_unit)


def whitening(correlation: Floats) -> Floats:
    """A matrix ``T`` for which ``T @ T.T`` is the (pseudo-)inverse of ``correlation``."""
    with one_blas_thread():
        variances, axes = np.linalg.eigh(correlation)
    kept = variances > _REDUNDANT * variances.max()
    if not kept.any():
        return np.ones((len(correlation), 1))
    transform: Floats = (axes[:, kept] / np.sqrt(variances[kept]))[:, ::-1].copy()
    return transform


def standardized(columns: Sequence[Floats], weights: Floats | None = None) -> Embedding:
    """Euclidean distance, with each column in its standard deviations."""
    return standardized_by(moments(columns, weights), columns)


def standardized_by(found: Moments, columns: Sequence[Floats]) -> Embedding:
    return Embedding(columns, found.mean, found.sd, np.eye(len(columns)))


def unscaled(columns: Sequence[Floats]) -> Embedding:
    """Euclidean distance, with each column in its own units."""
    found = moments(columns)
    return Embedding(columns, found.mean, found.sd, np.diag(found.sd))


def _power_of_two_near(column: Floats) -> float:
    """About the size of the largest value, judged from a sample unless that is all zeros."""
    largest = np.abs(column[:: max(1, len(column) // 256)]).max() or np.abs(column).max()
    return float(2.0 ** np.round(np.log2(largest))) if largest else 1.0


def _over_blocks(
    work: Callable[[slice, Floats], Floats | None],
    columns: Sequence[Floats],
    center: Floats,
    rows: Ints | None,
) -> Floats:
    """Add up what ``work`` returns for blocks of the centred columns that fit in the cache.

    The blocks depend only on the size of the data, so the sum is the same on any threads.
    """
    size = len(columns[0]) if rows is None else len(rows)
    step = max(_BLOCK_VALUES // len(columns), 4096)
    starts = range(0, size, step)

    def run(task: int) -> Any:
        buffer = np.empty((len(columns), min(step, size)))
        total = np.zeros(())
        for start in starts[task::_TASKS]:
            part = slice(start, min(start + step, size))
            block = buffer[:, : part.stop - start]
            for column, middle, out in zip(columns, center, block, strict=True):
                np.subtract(column[part] if rows is None else column[rows[part]], middle, out=out)
            result = work(part, block)
            if result is not None:
                total = total + result
        return total

    with one_blas_thread():
        return np.asarray(sum(in_parallel(run, range(min(len(starts), _TASKS)))))
