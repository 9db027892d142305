"""Difference in differences for each period, with errors clustered by household."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.energy.response.panel import Block

Model = Literal["adjusted", "difference", "ratio"]
MODELS: dict[Model, str] = {
    "adjusted": "Difference in differences, adjusted for load shape",
    "difference": "Plain difference in differences",
    "ratio": "Percentage difference in differences",
}
PERCENTILES = (10, 30, 50, 70, 90)
# With solar, a net load can be so near zero that no share of it means anything.
_LEAST_NET_SHARE = 0.2
# With fewer effective controls than this for each coefficient, the adjustment adds only noise.
_CONTROLS_A_COEFFICIENT = 8


@dataclass(frozen=True)
class Tally:
    """Sums of kW over homes and periods, one row for each estimate. Rows add up to averages.

    Parameters
    ----------
    periods, homes, called, controls
        How many periods were measured; the participants measured and dispatched in them, and the
        controls used.
    gross
        Observed load without its signs.
    reduction_parts, observed_parts
        Rows by homes: each home's share of the sampling error. A home's shares are added across
        hours and events before they are squared, which is what clusters the errors.
    """

    periods: Floats
    homes: Floats
    called: Floats
    controls: Floats
    reduction: Floats
    observed: Floats
    gross: Floats
    reduction_parts: Floats
    observed_parts: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(a + b for a, b in zip(self._arrays, other._arrays, strict=True)))

    def gathered(self, rows: Ints, size: int) -> "Tally":
        """Add each row to its one of ``size`` new ``rows``; -1 leaves it out."""
        sums = [np.zeros((size, *values.shape[1:])) for values in self._arrays]
        for total, values in zip(sums, self._arrays, strict=True):
            for row in np.flatnonzero(rows >= 0):
                total[rows[row]] += values[row]
        return Tally(*sums)

    def total(self, chosen: Bools | None = None) -> "Tally":
        every = np.zeros(len(self.homes), np.int64)
        return self.gathered(every if chosen is None else np.where(chosen, 0, -1), 1)

    @property
    def _arrays(self) -> Sequence[Floats]:
        return [getattr(self, field.name) for field in fields(self)]


@np.errstate(invalid="ignore", divide="ignore")
def tally(block: Block, model: Model, called: int) -> Tally:
    """Estimate each period's reduction: the controls' change less the participants'."""
    first, homes = block.participants, block.homes
    change, stretch = _CHANGES[model](block)
    own, other = block.sums(change)
    parts = np.empty(change.shape)
    _deviations(change[:, :first], block.weights[:, :first], -1.0, out=parts[:, :first])
    _deviations(change[:, first:], block.weights[:, first:], 1.0, out=parts[:, first:])
    parts[:, first:] *= stretch

    load = block.load[:, :first]
    load_parts = _deviations(load, block.weights[:, :first], 1.0, out=np.empty(load.shape))
    measured = (homes > 0).astype(float)
    return Tally(
        periods=measured,
        homes=homes,
        called=measured * called,
        controls=np.count_nonzero(block.weights[:, first:], axis=1).astype(float),
        reduction=other - own,
        observed=load.sum(axis=1),
        gross=np.abs(load).sum(axis=1),
        reduction_parts=parts,
        observed_parts=load_parts,
    )


def _difference(block: Block) -> tuple[Floats, Floats]:
    return block.load - block.baseline, np.ones(1)


def _ratio(block: Block) -> tuple[Floats, Floats]:
    """Scale every baseline as the controls' was scaled. NaN where theirs is near zero."""
    own_usual, usual = block.sums(block.baseline)
    usual[np.abs(usual) <= _LEAST_NET_SHARE * block.sums(np.abs(block.baseline))[1]] = np.nan
    usual[block.homes == 0] = 1
    growth = block.sums(block.load)[1] / usual
    return block.load - growth[:, None] * block.baseline, (own_usual / usual)[:, None]


def _adjusted(block: Block) -> tuple[Floats, Floats]:
    """Take out of each change what load shape predicts of it among the controls.

    Nearest neighbours are a little smaller and flatter than the homes they match. Events fall on
    extreme days, which magnify that gap, so the baseline alone does not remove it.
    """
    first, change = block.participants, block.load - block.baseline
    weights, homes = block.weights[:, first:], np.maximum(block.homes, 1)[:, None]
    traits = block.traits - block.traits[:, first:].mean(axis=1, keepdims=True)
    theirs, size = traits[:, first:], len(traits)
    means = weights @ theirs.T / homes
    products = (theirs[:, None] * theirs[None, :]).reshape(size * size, -1)
    spread = (weights @ products.T / homes).reshape(-1, size, size)
    spread -= means[:, :, None] * means[:, None, :]
    effective = homes[:, 0] ** 2 / _dot(weights, weights)
    enough = np.isfinite(effective) & (effective >= _CONTROLS_A_COEFFICIENT * (size + 1))
    inverse = np.linalg.pinv(spread * enough[:, None, None], rcond=1e-8, hermitian=True)

    weighted = weights * change[:, first:]
    moments = (weighted @ theirs.T - weighted.sum(axis=1, keepdims=True) * means) / homes
    change -= np.einsum("pij,pj->pi", inverse, moments) @ traits

    # A control also moves the estimate through the slopes, and draws the fit towards itself.
    gaps = block.weights[:, :first] @ traits[:, :first].T / homes - means
    tilt, pull = np.einsum("pij,pj->pi", inverse, gaps), np.einsum("pij,pj->pi", inverse, means)
    stretch = tilt @ theirs + (1 - _dot(tilt, means))[:, None]
    leverage = inverse.reshape(len(inverse), -1) @ products - 2 * pull @ theirs
    leverage += _dot(pull, means)[:, None]
    leverage *= weights / homes
    return change, stretch / np.sqrt(1 - leverage.clip(0, 0.9))


# Each gives every home's change, and the factor on each control's share of the error.
_CHANGES = {"adjusted": _adjusted, "difference": _difference, "ratio": _ratio}


def _deviations(values: Floats, weights: Floats, sign: float, *, out: Floats) -> Floats:
    """Write weighted deviations from each row's mean, enlarged for the mean's being estimated."""
    total = np.maximum(weights.sum(axis=1), 1)
    leverage = _dot(weights, weights) / total**2
    np.subtract(values, (_dot(weights, values) / total)[:, None], out=out)
    out *= weights
    out *= (sign / np.sqrt(np.where(leverage > 1 - 1e-9, 1, 1 - leverage)))[:, None]
    return out


@np.errstate(invalid="ignore", divide="ignore")
def summarise(sums: Tally, level: float) -> dict[str, Floats]:
    """Turn sums into means for each home, percentages and their uncertainty. NaN is unknown."""
    from scipy.special import stdtrit

    first = sums.observed_parts.shape[1]
    own, other = sums.reduction_parts[:, :first], sums.reduction_parts[:, first:]
    own_square, other_square = _dot(own, own), _dot(other, other)
    homes, reference = sums.homes / sums.periods, sums.observed + sums.reduction
    # Satterthwaite's degrees of freedom.
    used = np.stack([np.count_nonzero(own, axis=1), np.count_nonzero(other, axis=1)])
    freedom = (own_square + other_square) ** 2 / (
        own_square**2 / np.maximum(used[0] - 1, 1) + other_square**2 / np.maximum(used[1] - 1, 1)
    )
    freedom = np.nan_to_num(freedom, nan=np.inf)
    # One participant, or one control, shows nothing of how homes vary.
    variance = np.where(
        (homes > 1) & (sums.controls > sums.periods), own_square + other_square, np.nan
    )

    share = sums.reduction / reference
    share[~(reference > _LEAST_NET_SHARE * sums.gross)] = np.nan
    share_variance = (
        (1 - share) ** 2 * variance
        - 2 * share * (1 - share) * _dot(own, sums.observed_parts)
        + share**2 * _dot(sums.observed_parts, sums.observed_parts)
    )
    kw, error = sums.reduction / sums.homes, np.sqrt(variance) / sums.homes
    percent, percent_error = 100 * share, 100 * np.sqrt(share_variance.clip(0)) / reference
    reach = stdtrit(freedom, (1 + level) / 2)
    return {
        "homes": np.nan_to_num(homes),
        "reference_kw": reference / sums.homes,
        "observed_kw": sums.observed / sums.homes,
        "kw": kw,
        "kw_std_error": error,
        "kw_low": kw - reach * error,
        "kw_high": kw + reach * error,
        "percent": percent,
        "percent_std_error": percent_error,
        "percent_low": percent - reach * percent_error,
        "percent_high": percent + reach * percent_error,
        "mw": kw * homes / 1000,
        "dispatched": sums.called / sums.periods,
        "mw_dispatched": kw * sums.called / sums.periods / 1000,
        **{f"kw_p{n}": kw + stdtrit(freedom, n / 100) * error for n in PERCENTILES},
    }


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ph,ph->p", a, b))
