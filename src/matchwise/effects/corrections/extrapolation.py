"""What to predict for targets that lie beyond the units that a model was fitted to.

There the fitted outcomes cannot tell a smooth model from a detailed one, nor a term that levels
off from one that runs on. The targets' own outcomes can: a difference between two models is kept
as far as those outcomes vary with it. That would be wrong if the effect itself varied so, and so
the difference also counts as error. Last, a target whose prediction is in far more doubt than
effects vary is drawn towards the others' mean effect, and that move counts as error too.
"""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats

# A target is half beyond the data when this many fitted units lie further out than it does:
# a fixed number, and more for each target out there.
_FEW_FITTED = 1
_FITTED_PER_TARGET = 0.08
# Or when the selected terms make the variance of its prediction this many outcomes' variances.
_WILD_VARIANCE = 25
# The slopes of the targets' outcomes on a difference at which none of it is kept, and all.
_NO_SUPPORT = 0.2
_FULL_SUPPORT = 0.9
# Full support takes this share off the difference that counts as error.
_DOUBT_LIFTED = 0.4
_PLAUSIBLE_SPREADS = 2
# A target's effect has half its say when its prediction's squared error is this many times the
# variance of the effects. Full support takes a share off that error.
_UNRELIABLE_VARIANCES = 2
_ERROR_LIFTED = 0.8


class Predictions(NamedTuple):
    """Three models' predictions for the targets.

    ``held`` and ``extended`` have the selected terms, held within the data's range or not.
    """

    smooth: Floats
    held: Floats
    extended: Floats


class Blend(NamedTuple):
    """Each target's share of each model, a shift of all, and the weighted sums in doubt."""

    shares: Predictions
    shift: float
    doubtful: tuple[float, float, float]


def beyond_data(fitted_scores: Floats, target_scores: Floats, added_variances: Floats) -> Floats:
    """From 0 for a target among the fitted units to 1 for one far beyond them.

    The scores run along the direction in which the targets differ from the fitted units.
    """
    # Equal scores must count alike, whatever rounding did to them.
    order = np.argsort(target_scores)
    from_here = target_scores[order] - 1e-7
    fitted_further = len(fitted_scores) - np.searchsorted(np.sort(fitted_scores), from_here)
    targets_further = len(target_scores) - np.searchsorted(target_scores[order], from_here)
    plenty = np.empty(len(order))
    plenty[order] = (fitted_further / (_FEW_FITTED + _FITTED_PER_TARGET * targets_further)) ** 2
    within: Floats = plenty / (1 + plenty) / (1 + (added_variances.clip(0) / _WILD_VARIANCE) ** 2)
    return 1 - within


def blend(predictions: Predictions, beyond: Floats, outcomes: Floats, weights: Floats) -> Blend:
    """``outcomes`` and ``weights`` are the targets' own."""
    detail = predictions.held - predictions.smooth
    for_detail = _support(detail, outcomes - predictions.smooth, weights)
    detailed = 1 - beyond * (1 - for_detail)
    so_far = predictions.smooth + detailed * detail
    extension = detailed * (predictions.extended - predictions.held)
    for_extension = _support(extension, outcomes - so_far, weights)
    shares = Predictions(1 - detailed, detailed * (1 - for_extension), detailed * for_extension)
    effects = outcomes - so_far - for_extension * extension
    deviations = np.abs(effects - np.average(effects, weights=weights))
    # A model that misses a target by far more than effects vary is refuted, not in doubt.
    plausible = deviations + _PLAUSIBLE_SPREADS * np.sqrt(
        np.average(deviations**2, weights=weights)
    )

    def in_doubt(difference: Floats, support: float) -> float:
        total = weights @ difference.clip(-plausible, plausible)
        return float(total) * (1 - _DOUBT_LIFTED * support)

    # Beyond the data, two models that happen to agree may both be as wrong as they usually differ.
    errors = (beyond * (1 - _ERROR_LIFTED * for_detail)) ** 2 * (detail**2 + 2 * detail.var())
    shift = _pull_of_unreliable(effects, errors, weights)
    doubtful = (
        in_doubt(beyond * detail, for_detail),
        in_doubt(extension, for_extension),
        shift * float(weights.sum()),
    )
    return Blend(shares, shift, doubtful)


def _pull_of_unreliable(effects: Floats, errors: Floats, weights: Floats) -> float:
    """How far the mean effect is moved by targets whose ``errors``, as variances, are large."""
    reliability = np.ones(len(effects))
    for _ in range(4):
        mean = np.average(effects, weights=weights * reliability)
        spread = np.average((effects - mean) ** 2, weights=weights * reliability)
        if not spread > 0:
            return 0.0
        reliability = 1 / (1 + (errors / spread / _UNRELIABLE_VARIANCES) ** 2)
    return float(
        np.average(effects, weights=weights) - np.average(effects, weights=weights * reliability)
    )


def _support(difference: Floats, residuals: Floats, weights: Floats) -> float:
    centred = difference - np.average(difference, weights=weights)
    squares = weights @ centred**2
    if not squares > 1e-20 * (weights @ residuals**2):
        return 0.0
    slope = (weights * centred) @ residuals / squares
    return float(np.clip((slope - _NO_SUPPORT) / (_FULL_SUPPORT - _NO_SUPPORT), 0, 1))
