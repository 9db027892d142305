"""The default model of the outcome: linear, with a few terms for curvature."""

import numpy as np

from matchwise.arrays import Floats
from matchwise.effects.projection import Projection


def curved(points: Floats, values: Floats, gap: Floats) -> Projection:
    """Fit ``values``, which belong to the first rows of the whitened ``points``.

    The other rows are targets. ``gap`` weighs targets positively and their matches negatively.
    """
    size = len(values)
    fit = Projection(np.ones(size))
    if size < points.shape[1] + 3:
        return fit.extended(points[:, :0])
    fit = fit.extended(points)
    if size < 2 * (fit.rank + 3):
        return fit
    p = _standardized(points @ points[size:].mean(axis=0))
    g = _standardized(fit.predict(values))
    return fit.extended(np.array([p * p, g * g, p * g]).T)


def _standardized(index: Floats) -> Floats:
    spread = index.std()
    return (index - index.mean()) / spread if spread > 1e-12 else index * 0
