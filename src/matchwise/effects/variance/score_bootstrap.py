"""A wild bootstrap for score matching, after Bodory, Camponovo, Huber and Lechner (2016)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from matchwise.arrays import Bools, Floats
from matchwise.design.design import Design
from matchwise.design.separation import without_separated
from matchwise.design.weights import Weights
from matchwise.effects.contrast import Contrast
from matchwise.effects.corrections.correction import BiasCorrection, CorrectionKind
from matchwise.effects.inference import Inferred, Variance
from matchwise.effects.local import Neighborhoods, matched_space
from matchwise.effects.variance.estimated_score import is_adjustable
from matchwise.effects.variance.resampling import require_draws, wild_sums
from matchwise.errors import MatchwiseError
from matchwise.runtime.progress import listening, tracker
from matchwise.stats.projection import Projection


@dataclass(frozen=True, kw_only=True)
class ScoreBootstrap(Variance):
    """Redraw treatments from the fitted score, then refit it, rematch and perturb the residuals.

    Parameters
    ----------
    draws
        How many times; each costs one match. The design's seed governs them.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "re75"], method=mw.Nearest(distance="propensity"))
    >>> effect = mw.estimate(design, "re78", inference=mw.ScoreBootstrap(draws=19))
    """

    draws: int = 499

    name = "score-bootstrap"

    def __post_init__(self) -> None:
        require_draws(self.draws)

    @property
    def default_correction(self) -> BiasCorrection:
        return False

    def check(self, design: Design, correction: CorrectionKind) -> None:
        self.refuse_sampling_weights(design)
        design.sample.require_whole("ScoreBootstrap")
        if not is_adjustable(design):
            raise self.refusal(
                "needs every unit matched, with replacement, on a fitted logit or probit alone"
            )
        self.refuse_correction(correction, "is for score matching without a bias correction")

    def infer(self, contrast: Contrast, level: float) -> Inferred:
        if contrast.part is not contrast.design:
            raise self.refusal("is for the whole sample", "Remove by or inference.")
        return Inferred(
            estimate=contrast.estimate(float(np.var(self._errors(contrast), ddof=1))),
            description=f"wild bootstrap with redrawn treatments, {self.draws:,} draws",
            citations=("bodory2016",),
            counts_score=True,
        )

    def _errors(self, contrast: Contrast) -> list[float]:
        """A draw of the estimate's error for each redrawn treatment."""
        design = contrast.design
        assert design.score is not None
        control_means, control_residuals = _outcome_model(contrast, False)
        treated_means, treated_residuals = _outcome_model(contrast, True)
        effect_gaps = treated_means - control_means - contrast.difference
        # Units that tie in this order are interchangeable, so the rows' order cannot matter.
        keys = (contrast.outcome.values, design.sample.treated, design.score.log_odds.round(9))
        order = np.lexsort(keys)
        place_in_order = np.argsort(order)
        rng = np.random.default_rng(design.seed)
        advance = tracker("Bootstrapping")
        errors: list[float] = []
        failures = 0
        while len(errors) < self.draws:
            treated = rng.random(len(order))[place_in_order] < design.score.probability
            weights = _rematched(design, treated)
            if weights is None:
                failures += 1
                if failures > 50 + 3 * len(errors):
                    raise self.refusal("could not refit the score to most redrawn treatments")
                continue
            residuals = np.where(treated, treated_residuals, -control_residuals)
            terms = weights.is_target * effect_gaps + weights.total * residuals
            errors.append(wild_sums(rng, terms[order] / weights.is_target.sum(), 1)[0])
            advance(len(errors) / self.draws)
        return errors


def _outcome_model(contrast: Contrast, arm: bool) -> tuple[Floats, Floats]:
    """A cubic in the score, and for every unit a residual: its own, or its nearest neighbour's."""
    design = contrast.design
    outcome = contrast.outcome
    assert design.score is not None
    is_fitted = (design.sample.treated == arm) & outcome.known
    probability = design.score.probability
    centred = (probability - probability.mean()) / (probability.std() or 1.0)
    cubic = Projection(is_fitted.astype(float)).extended(centred[:, None] ** [1, 2, 3])
    fitted = cubic.predict(outcome.values)
    residuals = outcome.values - fitted
    others = np.flatnonzero(~is_fitted)
    near = Neighborhoods(matched_space(design), others, np.flatnonzero(is_fitted), 1)
    # Tied neighbours lend their mean square: their mean would understate the noise.
    residuals[others] = np.sqrt(near.mean(residuals**2))
    return fitted, residuals


def _rematched(design: Design, treated: Bools) -> Weights | None:
    """None when an arm is too small, or the score separates the arms."""
    assert design.neighbor_rule is not None
    if min(treated.sum(), (~treated).sum()) < max(design.neighbor_rule.count, 2):
        return None
    sample = replace(design.sample, treated=treated)
    assign = partial(design.method.assign, target=design.target, seed=design.seed)
    try:
        with listening(None):
            assignment, matched = without_separated(assign, sample, design.target)
    except MatchwiseError:
        return None
    is_matched = np.isin(sample.rows, matched.rows)
    weights = Weights(np.zeros(len(sample)), np.zeros(len(sample)))
    weights.target[is_matched] = assignment.unit_weights.target
    weights.donor[is_matched] = assignment.unit_weights.donor
    return weights
