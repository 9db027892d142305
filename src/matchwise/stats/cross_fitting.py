"""Predictions from scikit-learn models that never saw the unit that they predict."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.runtime.progress import tracker

FOLDS = 5


def random_folds(rng: np.random.Generator, size: int) -> Ints:
    """Folds from 0, as equal in size as they can be."""
    return rng.permutation(size) % FOLDS


def cluster_folds(rng: np.random.Generator, clusters: Ints, marked: Bools) -> Ints:
    """Folds that keep each cluster together, since its members' values tell of each other's.

    The clusters with ``marked`` units are spread evenly over the folds, and so are those with
    unmarked ones.
    """
    _, codes = np.unique(clusters, return_inverse=True)
    marked_share = np.bincount(codes, marked) / np.bincount(codes)
    shuffled = rng.permutation(len(marked_share))
    in_turn = shuffled[np.argsort(marked_share[shuffled], kind="stable")]
    fold_of_cluster = np.empty(len(in_turn), np.int64)
    fold_of_cluster[in_turn] = np.arange(len(in_turn)) % FOLDS
    return fold_of_cluster[codes]


def out_of_fold(folds: Ints, predict: Callable[[Bools], Floats], task: str) -> Floats:
    """Gather ``predict(held_out)`` for each fold; it must fit to the other units alone."""
    predictions = np.empty(len(folds))
    advance = tracker(task)
    advance(0)
    for fold in range(FOLDS):
        held_out = folds == fold
        if held_out.any():
            predictions[held_out] = predict(held_out)
        advance((fold + 1) / FOLDS)
    return predictions


def seeded_copy(model: Any, seed: int) -> Any:
    """An unfitted copy, in which every random state that the user left unset follows ``seed``."""
    from sklearn.base import clone

    model = clone(model)
    parameters = model.get_params()
    unseeded = [
        name
        for name, value in parameters.items()
        if name.endswith("random_state") and value is None
    ]
    # A splitter such as KFold is no estimator, so its state is not among the parameters.
    for value in parameters.values():
        if hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None:
            value.random_state = seed % 2**32
    return model.set_params(**dict.fromkeys(unseeded, seed % 2**32))


def weight_keyword(model: Any) -> str | None:
    """The keyword by which the model's ``fit`` takes sampling weights, if it has one.

    A pipeline hands a keyword to the step that it names, and a search hands all of them on.
    """
    from sklearn import get_config
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if get_config()["enable_metadata_routing"] or has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if isinstance(model, Pipeline):
        name, last_step = model.steps[-1]
        keyword = weight_keyword(last_step)
        return None if keyword is None else f"{name}__{keyword}"
    for wrapped in ("estimator", "regressor"):
        if getattr(model, wrapped, None) is not None:
            return weight_keyword(getattr(model, wrapped))
    parameters = signature(model.fit).parameters.values()
    takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return "sample_weight" if takes_any_keyword else None
