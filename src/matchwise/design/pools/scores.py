"""Fit logits and probits to the whole pool, from sums over its parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.sample import Sample
from matchwise.design.pools.parts import FittedScore, Part, Separation
from matchwise.design.pools.passes import Passes, moments_among
from matchwise.design.pools.survey import Survey
from matchwise.design.separation import set_aside
from matchwise.distances.embedding import whitened, whitened_by
from matchwise.distances.propensity import Propensity, SeparationError
from matchwise.distances.rounding import outlier_error
from matchwise.errors import MatchwiseError
from matchwise.runtime.threads import one_blas_thread
from matchwise.stats.binary_regression import Derivatives, derivatives, fit_binary


def separation_in(found: Survey, models: Sequence[Propensity]) -> Separation | None:
    """The rule for the units that one of the scores separates, if there are any.

    The pilot has every level and every extreme, so what separates its units does so in the pool.
    """
    part, pilot = found.pilot(found.passes)
    for model in models:
        _, terms = model.inputs(pilot)
        try:
            model.regression(pilot, terms)
        except SeparationError as error:
            set_aside(error, pilot, part.before, "ATT")
            others = moments_among(np.flatnonzero(~error.separated), _terms(model, pilot))
            separation = Separation(model, others, error.terms)
            if not np.array_equal(separation.of(pilot), error.separated):
                raise
            return separation
    return None


def fit_score(found: Survey, passes: Passes, model: Propensity) -> FittedScore:
    """Newton's method, from the fit to the pilot."""
    _, pilot = found.pilot(passes)
    _, terms = model.inputs(pilot)
    rough = model.regression(pilot, terms)
    regressors = rough.regressors
    start: Floats | None = rough.fit.coefficients
    if model.penalty:
        # The penalty is on the slopes of terms that are whitened over all the units.
        spread = passes.moments(partial(_terms, model), "Scaling the score's terms")
        regressors = whitened_by(spread, regressors.columns)
        start = None
    without_columns = replace(regressors, columns=())
    assert pilot.pool is not None
    mean_weight = pilot.pool.moments.mass / pilot.pool.size

    def over_pool(coefficients: Floats) -> Derivatives:
        score = FittedScore(model, without_columns, coefficients)
        anchor = passes.anchor.sample
        parts = passes.each(partial(_of_controls, score), "Fitting the score")
        sums = [_derivatives(score, anchor, anchor.treated_rows), *parts]
        value, gradient, curvature = (np.sum(each, axis=0) for each in zip(*sums, strict=True))
        return value / mean_weight, gradient / mean_weight, curvature / mean_weight

    points = regressors.points(by_column=True)
    fit = fit_binary(
        points, pilot.treated, model.link, pilot.pool_weights, model.penalty, start, over_pool
    )
    if fit.separation is not None:
        raise _unsettled(model, terms)
    return FittedScore(model, without_columns, fit.coefficients)


def _unsettled(model: Propensity, terms: Sequence[Variable]) -> MatchwiseError:
    problem = f"the {model.description} has no best fit to the whole pool"
    outlying = whitened([term.values for term in terms]).columns_set_by_outliers()
    if len(outlying):
        term = terms[outlying[0]]
        extreme = max(term.bounds, key=abs)
        return outlier_error(term.name, extreme, f"and so {problem}", "Otherwise transform it.")
    return MatchwiseError(
        f"The likelihood keeps rising, so {problem}. Merge rare levels, or shrink the fit with "
        "Propensity(penalty=1)."
    )


def _terms(model: Propensity, sample: Sample) -> list[Floats]:
    return [term.values for term in model.inputs(sample)[1]]


def _of_controls(score: FittedScore, part: Part) -> Derivatives:
    return _derivatives(score, part.sample, part.controls)


def _derivatives(score: FittedScore, sample: Sample, units: Ints) -> Derivatives:
    regressors = replace(score.regressors, columns=_terms(score.model, sample))
    points = regressors.points(units, by_column=True)
    signs = np.where(sample.treated[units], 1.0, -1.0)
    weights = np.ones(len(units)) if sample.weights is None else sample.weights[units]
    with one_blas_thread():
        return derivatives(points, signs, weights, score.coefficients, score.model.link)
