"""The smooth model of the outcome: linear, with terms for curvature that grow with the sample.

No term depends on the covariates' units, or on which columns span them.
"""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats
from matchwise.stats.projection import Projection, cross_products, row_blocks

# Terms join once the fit has this many rows for each dimension, and for five more.
_ROWS_FOR_INDICES = 3
_ROWS_FOR_RADIUS = 8
_ROWS_FOR_BENDS = 25
_ROWS_FOR_MOMENTS = (50, 200)


class Curved(NamedTuple):
    """The fit, and for every row the directions that its terms were built on.

    ``indices`` are the discriminant and the prognosis, held within the fitted rows' range, if the
    fit was large enough to use them. ``discriminant`` is never held, and always there.
    """

    projection: Projection
    discriminant: Floats
    indices: tuple[Floats, ...] = ()


def curved(
    start: Projection,
    points: Floats,
    values: Floats,
    imbalance: Floats,
    distinct_rows: float = np.inf,
) -> Curved:
    """Extend ``start`` to fit ``values``, those of the first rows of the whitened ``points``.

    The other rows are targets. ``imbalance`` weighs them positively, and their matches negatively.
    Only the ``distinct_rows`` among those fitted can pin a curve down.
    """
    size = len(values)
    dimensions = points.shape[1]
    free_rows = size - (start.rank - 1)
    rows_per_dimension = min(free_rows, distinct_rows) / (dimensions + 5)
    # The direction in which the arms differ.
    gap = points[size:].mean(axis=0) - points[:size].mean(axis=0)
    unbounded = points @ gap
    if free_rows < dimensions + 3:
        return Curved(start.extended(points[:, :0]), unbounded)
    fit = start.extended(points.copy("K"))
    if rows_per_dimension < _ROWS_FOR_INDICES:
        return Curved(fit, unbounded)
    radius = np.sqrt(np.einsum("ij,ij->i", points, points))
    discriminant = _index(unbounded, size)
    # The direction in which the outcome rises.
    prognosis = _index(points @ fit.last_slopes(values), size)
    terms = [discriminant**2, prognosis**2, discriminant * prognosis]
    if rows_per_dimension >= _ROWS_FOR_RADIUS:
        terms.append(_index(radius, size))
    if rows_per_dimension >= _ROWS_FOR_BENDS:
        bounded = np.tanh(prognosis / 1.5)
        terms += [bounded, bounded**2]
    fit = fit.extended(np.array(terms).T)
    # Outliers are drawn towards the centre, or a few of them would decide every squared term.
    excess = np.maximum(radius / np.sqrt(2 * dimensions + 4), 1)
    shrunk = points / np.sqrt(excess)[:, None]
    for least in _ROWS_FOR_MOMENTS:
        if rows_per_dimension >= least:
            remaining = imbalance.copy()
            remaining[:size] -= fit.implied_weights(imbalance)
            fit = fit.extended(_index(_most_unbalanced_form(shrunk, remaining), size)[:, None])
    return Curved(fit, unbounded, (discriminant, prognosis))


def _most_unbalanced_form(points: Floats, imbalance: Floats) -> Floats:
    """The quadratic form whose matrix is the gap in second moments.

    Matches lie nearer the centre than their targets do, which biases any outcome that curves.
    Balancing this one form removes most of that without fitting every square and product.
    """
    moments = cross_products(points, points, imbalance) / np.abs(imbalance).sum()
    form = np.empty(len(points))
    for rows in row_blocks(points):
        form[rows] = np.einsum("ij,ij->j", moments @ points[rows].T, points[rows].T)
    return form


def _index(values: Floats, size: int) -> Floats:
    """Standardise, and hold within the range of the fitted rows, so no curve is extrapolated."""
    values = values.clip(values[:size].min(), values[:size].max())
    spread = values.std()
    return (values - values.mean()) / spread if spread > 1e-9 else values * 0
