"""Which units a model of the outcome should learn from: those that lie where the targets do."""

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.distances.embedding import moments, whitening
from matchwise.effects.corrections.task import CorrectionTask

# More unused units than this would add time, and next to no precision.
_MOST_UNUSED = 20_000
# A donor helps to mark out the region of interest once it has this share of a typical one's weight.
_SLIGHT_USE = 0.05
# A unit keeps its full say up to this far outside that region, in widths of it, and then fades.
_FADE_STARTS = 0.25
_FADE_ENDS = 0.75


def local_rows(
    task: CorrectionTask, columns: list[Floats], strata: Ints | None
) -> tuple[Ints, Floats]:
    """The rows to fit, and the say that each has, above 0 and at most 1. Every donor is there."""
    donors = task.donors
    unused = task.pool[task.uses[task.pool] == 0]
    if strata is not None:
        unused = unused[np.isin(strata[unused], strata[task.targets])]
    rows = np.concatenate([donors, evenly_thinned(task, unused, _MOST_UNUSED)])
    uses = task.uses[rows]
    # Sampling weights say how many people a unit stands for, not how close it lies.
    if task.design.sample.weights is not None and task.part.links is None:
        uses = uses / task.design.sample.weights[rows]
    relative_use = uses / (_SLIGHT_USE * np.average(uses, weights=uses))
    if task.design.structure == "reuse":
        relative_use = np.sign(uses)
    core = np.concatenate([task.targets, rows[relative_use >= 1]])
    fringe = np.flatnonzero(relative_use < 1)
    say = np.ones(len(rows))
    if len(fringe):
        outside = _distance_outside(columns, core, rows[fringe])
        fading = (_FADE_ENDS - outside) / (_FADE_ENDS - _FADE_STARTS)
        say[fringe] = np.maximum(fading.clip(0, 1), relative_use[fringe] ** 2)
    say[: len(donors)] = say[: len(donors)].clip(1e-30)
    return rows[say > 0], say[say > 0]


def evenly_thinned(task: CorrectionTask, rows: Ints, most: int) -> Ints:
    """At most ``most`` of ``rows``, evenly spaced in an order that shuffling leaves alone."""
    if len(rows) <= most:
        return rows
    is_offered = np.zeros(len(task.design.sample), bool)
    is_offered[rows] = True
    offered = task.order[is_offered[task.order]]
    return np.sort(offered[np.arange(most) * len(rows) // most])


def _distance_outside(columns: list[Floats], core: Ints, rows: Ints) -> Floats:
    """How far each of ``rows`` lies outside the ``core`` units, as a share of their extent.

    That is in any one covariate, or in Mahalanobis distance from their centre.
    """
    outside = np.zeros(len(rows))
    varying = []
    for column in columns:
        of_core = column[core]
        low = of_core.min()
        high = of_core.max()
        # A value that no core unit has is another level of a flag, not a far-off amount.
        if high > low:
            values = column[rows]
            outside = np.maximum(outside, np.maximum(low - values, values - high) / (high - low))
            varying.append(column)
    # With few units for each covariate, the core's covariance would make every other unit far.
    if varying and len(core) > 10 * len(varying):
        spread = moments([column[core] for column in varying])
        transform = whitening(spread.correlation) / spread.sd[:, None]

        def radii(units: Ints) -> Floats:
            centred = np.array([column[units] for column in varying]) - spread.mean[:, None]
            lengths: Floats = np.linalg.norm(transform.T @ centred, axis=0)
            return lengths

        outside = np.maximum(outside, (radii(rows) / radii(core).max() - 1) / 2)
    return outside
