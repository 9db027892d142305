"""Scores from flexible classifiers, cross-fitted so that no unit's own treatment shapes them."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.clusters import with_singletons
from matchwise.data.covariates import Covariates
from matchwise.data.ordering import canonical_order
from matchwise.data.sample import Sample
from matchwise.distances.embedding import standardized
from matchwise.errors import MatchwiseError
from matchwise.runtime.threads import in_parallel, spans
from matchwise.stats.cross_fitting import (
    FOLDS,
    cluster_folds,
    out_of_fold,
    random_folds,
    seeded_copy,
    weight_keyword,
)

_ROWS_PER_TREE = 8_000
_ROWS_PREDICTED_AT_ONCE = 4_000
# On fewer values than this, threads spend longer waiting for each other than working.
_WORTH_THREADS = 200_000


def cross_fitted(model: Any, sample: Sample, covariates: Covariates, seed: int) -> Floats:
    """Each unit's probability of treatment, from a model fitted to the other folds."""
    smaller_arm = min(len(sample.treated_rows), len(sample.control_rows))
    if smaller_arm < FOLDS:
        raise MatchwiseError(
            f"A cross-fitted score needs {FOLDS} units in each group, but one has {smaller_arm}. "
            "Use the logit score or a covariate distance."
        )
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    order = canonical_order(
        sample, seed, [*covariates.columns, sample.attrition.arm[sample.rows], weights]
    )
    # Rounding removes what the order of summation left in the last digits.
    points = standardized(covariates.columns).points(order).round(9)
    treated = sample.treated[order]
    weights = weights[order] / weights.mean()
    clusters = None if sample.cluster_codes is None else sample.cluster_codes[order]
    folds = _folds(treated, clusters, seed)

    def predict(held_out: Bools) -> Floats:
        training = ~held_out
        classifier = seeded_copy(_classifier(model, int(training.sum())), seed)
        extra = {} if sample.weights is None else {_weight_keyword(classifier): weights[training]}
        try:
            with threadpool_limits(1 if points.size < _WORTH_THREADS else None, "openmp"):
                classifier.fit(points[training], treated[training].astype(int), **extra)
                if model == "forest":
                    return _forest_probabilities(classifier, points[held_out])
                return np.asarray(classifier.predict_proba(points[held_out])[:, 1])
        except (TypeError, ValueError) as error:
            raise MatchwiseError(
                f"The score model could not be fitted: {error} Check its settings."
            ) from error

    predicted = out_of_fold(folds, predict, "Fitting the score")
    # Units with the same covariates get one score, whichever folds they fell in.
    _, alike = np.unique(points, axis=0, return_inverse=True)
    scores = np.empty(len(order))
    scores[order] = (np.bincount(alike, predicted) / np.bincount(alike))[alike]
    # A forest may say exactly 0 or 1, which no finite sample can show and log-odds cannot hold.
    bound = 0.5 / len(order)
    return scores.clip(bound, 1 - bound)


def _forest_probabilities(forest: Any, points: Floats) -> Floats:
    """Share rows among threads. The forest would share trees, and add them up in any order."""
    forest.set_params(n_jobs=1)
    parts = spans(len(points), _ROWS_PREDICTED_AT_ONCE, per_thread=100)
    return np.concatenate(in_parallel(lambda part: forest.predict_proba(points[part])[:, 1], parts))


def _folds(treated: Bools, clusters: Ints | None, seed: int) -> Ints:
    rng = np.random.default_rng(seed)
    if clusters is None:
        folds = np.empty(len(treated), np.int64)
        for arm in (treated, ~treated):
            folds[arm] = random_folds(rng, int(arm.sum()))
        return folds
    folds = cluster_folds(rng, with_singletons(clusters), treated)
    if any(np.ptp(folds[arm]) == 0 for arm in (treated, ~treated)):
        raise MatchwiseError(
            "A cross-fitted score leaves out whole clusters in turn, but one group lies in a "
            "single cluster. Use the logit score or a covariate distance."
        )
    return folds


def _weight_keyword(classifier: Any) -> str:
    keyword = weight_keyword(classifier)
    if keyword is None:
        raise MatchwiseError(
            f"The score model, a {type(classifier).__name__}, takes no sample_weight, so it cannot "
            "honour the sampling weights. Choose a model that does."
        )
    return keyword


def _classifier(model: Any, size: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

    if model == "boosted":
        return HistGradientBoostingClassifier(learning_rate=0.05, max_depth=3, max_iter=150)
    if model == "forest":
        rows = min(size, _ROWS_PER_TREE)
        return RandomForestClassifier(200, min_samples_leaf=10, max_samples=rows, n_jobs=-1)
    return model
