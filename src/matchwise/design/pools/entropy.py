"""Draw the controls for entropy balancing, each in proportion to the weight that it would get.

The weights of the pilot set the chances. The controls that are drawn are then balanced exactly, so
an error in those weights costs only precision.
"""

from functools import partial

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.design.pools.lots import as_chances, chances_in_proportion, drawn
from matchwise.design.pools.parts import Part
from matchwise.design.pools.passes import Passes
from matchwise.design.pools.survey import Survey
from matchwise.design.weighting.entropy import TOLERANCES, Entropy, Goal


def drawn_by_weight(
    found: Survey, passes: Passes, method: Entropy, most: int
) -> tuple[pl.DataFrame, int]:
    """About ``most`` controls, and the number that they were drawn from."""
    _, pilot = found.pilot(passes)
    goal = method.fit(pilot, "ATT", passes.reader.seed)
    # The pool may allow a balance that the pilot does not, and near balance shows where to look.
    looser = [tolerance for tolerance in TOLERANCES if tolerance > method.tolerance]
    for tolerance in (method.tolerance, *looser):
        rows, tilt = goal.tilted(False, tolerance)
        if tilt.is_balanced:
            break
    slopes = tilt.coefficients / goal.spreads
    assert pilot.pool is not None and pilot.pool.draw is not None
    stands_for = pilot.pool.draw.stands_for[pilot.rows[rows]]
    shift = chances_in_proportion(_log_weights(goal, slopes, rows), stands_for, most)
    parts = passes.each(partial(_draw, method, slopes, shift), "Choosing controls")
    draws, counts = zip(*parts, strict=True)
    return pl.concat(draws), sum(counts)


def _draw(method: Entropy, slopes: Floats, shift: float, part: Part) -> tuple[pl.DataFrame, int]:
    goal = method.fit(part.sample, "ATT", part.reader.seed)
    rows = np.intersect1d(
        goal.weighable(False, method.tolerance), part.controls, assume_unique=True
    )
    chances = as_chances(_log_weights(goal, slopes, rows) + shift)
    return drawn(part.keys[rows], chances), len(rows)


def _log_weights(goal: Goal, slopes: Floats, rows: Ints) -> Floats:
    weights = goal.sample.weights
    total = np.zeros(len(rows)) if weights is None else np.log(weights[rows])
    for term, mean, slope in zip(goal.terms, goal.means, slopes, strict=True):
        total += slope * (term.values[rows] - mean)
    return total
