"""Weighted least squares, with the leverages and implied weights that variances need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from matchwise.arrays import Floats, Ints

# Columns have a variance near 1, so a direction with less than this is rounding noise.
_REDUNDANT = 1e-10
# In order, a column is redundant when earlier ones leave less than this share of its squares.
_COLLINEAR = 1e-11
# Tall tables are worked on in blocks of rows, so that intermediate results stay in the cache.
_BLOCK_VALUES = 2**16
_FEWEST_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns that were added together, less what the constant and earlier terms explain.

    Over the fitted rows, ``columns @ root`` is orthonormal under the weights. So
    ``root @ root.T`` inverts the columns' cross products.
    """

    columns: Floats
    root: Floats

    @property
    def rank(self) -> int:
        return int(self.root.shape[1])

    def solve(self, products: Floats) -> Floats:
        """The slopes that go with these products of the columns and some values."""
        return self.root @ (self.root.T @ products)


@dataclass(frozen=True, eq=False)
class Projection:
    """A least-squares fit on a constant and successive ``terms``.

    The first ``len(weights)`` rows are fitted, and any others only predicted. With ``strata``,
    which number all the rows from 0, each stratum has a constant of its own.
    """

    weights: Floats
    terms: tuple[Terms, ...] = ()
    strata: Ints | None = None

    @property
    def rank(self) -> int:
        return len(self._totals) + sum(terms.rank for terms in self.terms)

    def extended(self, columns: Floats, *, shrunk_for: Floats | None = None) -> "Projection":
        """Add ``columns``, which should have variances near 1, and are overwritten.

        Where the fitted rows leave a direction undetermined its slope is zero, whichever columns
        span it. With ``shrunk_for``, the slopes are shrunk as far as those values suggest, and no
        further terms may follow.
        """
        variances, axes = np.linalg.eigh(self._remaining_products(columns))
        real = variances > _REDUNDANT * max(self.weights.sum(), variances.max(initial=0))
        variances = variances[real]
        axes = axes[:, real]
        if shrunk_for is not None and len(variances):
            residuals = shrunk_for - self._fitted(self.predict(shrunk_for))
            products = (self.weights * residuals) @ self._fitted(columns) @ axes
            freedom = int(np.count_nonzero(self.weights)) - self.rank
            squares = float(self.weights @ residuals**2)
            penalty = _ridge_penalty(variances, products, squares, freedom)
            variances = variances + min(penalty, self.weights.sum())
        return replace(self, terms=(*self.terms, Terms(columns, axes / np.sqrt(variances))))

    def extended_in_order(self, columns: Floats, negligible: Floats) -> "Projection":
        """Add ``columns`` of any scale, which are overwritten, passing over redundant ones.

        A column is redundant if earlier ones explain it, or if its weighted sum of squares is at
        most its entry in ``negligible``. Its row of the new terms' ``root`` is then zero.
        """
        products = self._remaining_products(columns)
        root = np.zeros((len(products), 0))
        # Gram-Schmidt, on the cross products alone.
        for column, square in enumerate(np.diag(products)):
            explained = products[column] @ root
            left = square - explained @ explained
            if square > negligible[column] and left >= _COLLINEAR * square:
                direction = -root @ explained
                direction[column] = 1
                root = np.column_stack([root, direction / np.sqrt(left)])
        return replace(self, terms=(*self.terms, Terms(columns, root)))

    def first(self, count: int) -> "Projection":
        """The fit before all but the first ``count`` terms were added."""
        return replace(self, terms=self.terms[:count])

    def predicting(self, rows: Ints) -> "Projection":
        """The same fit, which also predicts these rows a second time, after all the others."""
        if not len(rows):
            return self
        terms = tuple(
            Terms(np.concatenate([each.columns, each.columns[rows]]), each.root)
            for each in self.terms
        )
        strata = None if self.strata is None else np.append(self.strata, self.strata[rows])
        return Projection(self.weights, terms, strata)

    def refitted(self, rows: Ints, weights: Floats) -> "Projection":
        """The same columns, fitted to some of the rows alone."""
        strata = None
        if self.strata is not None:
            strata = np.unique(self.strata[rows], return_inverse=True)[1]
        columns = np.hstack([terms.columns[rows] for terms in self.terms])
        return Projection(weights, strata=strata).extended(columns)

    def predict(self, values: Floats) -> Floats:
        """Fitted values for every row, given ``values`` for the fitted rows."""
        weighted = self.weights * self.centred(values)
        fitted = self._means(values)
        for terms in self.terms:
            fitted = fitted + terms.columns @ terms.solve(weighted @ self._fitted(terms.columns))
        return fitted

    def last_slopes(self, values: Floats) -> Floats:
        """The slopes of the columns that were added last."""
        terms = self.terms[-1]
        return terms.solve((self.weights * self.centred(values)) @ self._fitted(terms.columns))

    def centred(self, values: Floats) -> Floats:
        """The fitted rows' ``values``, less their mean or their stratum's."""
        means = self._means(values)
        return values - (means if self.strata is None else self._fitted(means))

    def stratum_means(self, values: Floats) -> Floats | None:
        """For every row, the mean of the fitted ``values`` in its stratum, if there are strata."""
        return None if self.strata is None else self._means(values)

    def stratum_leverage(self) -> Floats:
        """Each fitted row's share of its stratum's weight; 0 without strata."""
        if self.strata is None:
            return np.zeros(len(self.weights))
        return self.weights / self._totals[self.strata[: len(self.weights)]]

    def prediction_variances(self) -> Floats:
        """``x' (X'WX)^-1 x`` for every row. Times a fitted row's weight, this is its leverage.

        The strata's own constants are left out: see ``stratum_leverage``.
        """
        of_constant = 1 / self._totals[0] if self.strata is None else 0.0
        variances = np.full(len(self.terms[0].columns), of_constant)
        for terms in self.terms:
            for rows in row_blocks(terms.columns):
                orthonormal = terms.root.T @ terms.columns[rows].T
                variances[rows] += np.einsum("ij,ij->j", orthonormal, orthonormal)
        return variances

    def implied_weights(self, contrast: Floats) -> Floats:
        """The weights ``u`` on fitted rows for which ``u @ y`` is ``contrast @ predict(y)``."""
        if self.strata is None:
            factors = np.full(len(self.weights), contrast.sum() / self._totals[0])
        else:
            by_stratum = np.bincount(self.strata, contrast) / self._totals
            factors = by_stratum[self.strata[: len(self.weights)]]
        for terms in self.terms:
            factors += self._fitted(terms.columns) @ terms.solve(contrast @ terms.columns)
        factors *= self.weights
        return factors

    def remove_from(self, columns: Floats) -> None:
        """Take out of ``columns``, in place, what the fit explains."""
        if self.strata is None:
            columns -= self._means(self._fitted(columns))
        else:
            for column in columns.T:
                column -= self._means(self._fitted(column))
        for terms in self.terms:
            slopes = terms.solve(cross_products(terms.columns, columns, self.weights))
            for rows in row_blocks(columns):
                # Written so, the result is stored as columns are, which saves a slow mixed pass.
                if columns.flags.f_contiguous:
                    columns[rows] -= (slopes.T @ terms.columns[rows].T).T
                else:
                    columns[rows] -= terms.columns[rows] @ slopes

    @cached_property
    def _totals(self) -> Floats:
        """The weight of each stratum, or of all."""
        if self.strata is None:
            return np.array([self.weights.sum()])
        return np.bincount(self.strata[: len(self.weights)], self.weights).astype(float)

    def _means(self, values: Floats) -> Floats:
        """The mean of the fitted rows' ``values``; with strata, one for every row."""
        if self.strata is None:
            mean: Floats = self.weights @ values / self._totals[0]
            return mean
        sums = np.bincount(self.strata[: len(values)], self.weights * values)
        return (sums / self._totals)[self.strata]

    def _fitted(self, columns: Floats) -> Floats:
        return columns[: len(self.weights)]

    def _remaining_products(self, columns: Floats) -> Floats:
        self.remove_from(columns)
        return cross_products(columns, columns, self.weights)


def cross_products(first: Floats, second: Floats, weights: Floats) -> Floats:
    """``first.T @ diag(weights) @ second``, over the rows that have weights."""
    if first.shape[1] < second.shape[1]:
        # The narrower table is the cheaper one to weight.
        return cross_products(second, first, weights).T
    first = first[: len(weights)]
    second = second[: len(weights)]
    if (weights == 1).all():
        return first.T @ second
    products = np.zeros((first.shape[1], second.shape[1]))
    for rows in row_blocks(second):
        products += first[rows].T @ (second[rows] * weights[rows, None])
    return products


def row_blocks(table: Floats) -> list[slice]:
    size, width = table.shape
    step = max(_BLOCK_VALUES // max(width, 1), _FEWEST_BLOCK_ROWS)
    return [slice(start, start + step) for start in range(0, size, step)]


def _ridge_penalty(variances: Floats, products: Floats, squares: float, freedom: int) -> float:
    """MacKay's (1992) empirical Bayes penalty, for uncorrelated columns with these ``variances``.

    ``products`` are theirs with the outcome, and ``squares`` is its own sum of squares.
    """
    penalty = 0.0
    for _ in range(4):
        slopes = products / (variances + penalty)
        parameters = float(np.sum(variances / (variances + penalty)))
        left = squares - float(slopes @ (2 * products - variances * slopes))
        noise = max(left, 0) / max(freedom - parameters, 1)
        if not slopes @ slopes > 1e-12 * noise * parameters:
            return np.inf
        penalty = float(noise * parameters / (slopes @ slopes))
    return penalty
