"""The propensity score: each unit's probability of treatment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats
from matchwise.data.covariates import Covariates, Variable, is_name, name_list
from matchwise.data.gaps import is_indicator
from matchwise.data.sample import Sample
from matchwise.distances.classifiers import cross_fitted
from matchwise.distances.embedding import Embedding, unscaled
from matchwise.distances.score_coefficients import coefficient_table
from matchwise.distances.score_regression import ScoreRegression, regress_treatment
from matchwise.distances.stepwise import stepwise_terms
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import listing, resolve
from matchwise.options import require_choice, require_number
from matchwise.stats.binary_regression import Link, expit, log_odds, logit

_REGRESSIONS = ("logit", "probit", "stepwise")
_SAME_SCORE = 1e-12


class SeparationError(MatchwiseError):
    """The ``terms`` give the ``separated`` units of a sample a score of exactly 0 or 1."""

    separated: Bools
    terms: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """Fitted scores for a sample's units.

    A maximum-likelihood fit also has its ``link``, its linear ``index``, and ``regressors``, whose
    points (with an intercept) span the model's ``terms``. Any regression has ``coefficients``,
    which makes their table when called.
    """

    model: "Propensity"
    log_odds: Floats
    link: Link | None = None
    index: Floats | None = None
    regressors: Embedding | None = None
    terms: tuple[str, ...] = ()
    supplied: Floats | None = None
    coefficients: Callable[[], pl.DataFrame] | None = None

    @cached_property
    def probability(self) -> Floats:
        return expit(self.log_odds) if self.supplied is None else self.supplied

    @property
    def values(self) -> Floats:
        """The score on the scale that is matched on."""
        return self.log_odds if self.model.scale == "logit" else self.probability

    @cached_property
    def embedding(self) -> Embedding:
        line = unscaled([self.values])
        return replace(line, tie_unit=float(line.spread[0] ** 2))

    @property
    def slack(self) -> float:
        """How far rounding may move the gap between two scores."""
        if self.regressors is None:
            return _SAME_SCORE
        return max(_SAME_SCORE, self.regressors.slack * float(self.values.std()))

    @property
    def findings(self) -> tuple[Finding, ...]:
        if np.ptp(self.probability) > 1e-9:
            return ()
        message = (
            "Every unit has the same score, so matching on it cannot improve balance. "
            "The groups may already be alike in the score's terms."
        )
        return (Finding("constant_score", message),)


@dataclass(frozen=True, kw_only=True)
class Propensity:
    """Match on the probability of treatment.

    Parameters
    ----------
    model
        ``"logit"``, ``"probit"``, ``"stepwise"`` (Imbens's stepwise logit), ``"boosted"``,
        ``"forest"`` or a scikit-learn classifier. The last three are cross-fitted.
    scale
        Compare units by log-odds (``"logit"``) or by ``"probability"``.
    covariates
        The model's own columns or formula, when they differ from the study's.
    essential
        Covariates that the stepwise model always includes.
    penalty
        A ridge penalty on the whitened slopes of a logit or probit. Every unit then gets a score
        between 0 and 1, even where the groups are separated.
    scores
        Probabilities that you already have: a column's name, a pandas Series (aligned by label)
        or an array with one for each row. With ``id=``, a Series' labels are ids if its index is
        named after the id, and the data's index if it equals that.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> score = mw.Propensity(model="probit", covariates="age + age^2 + education")
    >>> design = mw.match(data, "treat", ["age", "education"], method=mw.Nearest(distance=score))
    >>> round(float(design.scores.mean()), 2)
    0.42
    """

    model: Any = "logit"
    scale: Literal["logit", "probability"] = "logit"
    covariates: str | Sequence[str] | None = None
    essential: Sequence[str] = ()
    penalty: float = 0.0
    scores: Any = None

    def __post_init__(self) -> None:
        if not hasattr(self.model, "predict_proba"):
            require_choice("model", self.model, (*_REGRESSIONS, "boosted", "forest"))
        require_choice("scale", self.scale, ("logit", "probability"))
        require_number("penalty", self.penalty)
        object.__setattr__(self, "essential", name_list(self.essential, "essential"))
        if is_name(self.scores):
            object.__setattr__(self, "scores", str(self.scores))
        if not isinstance(self.covariates, str | list | tuple | None):
            object.__setattr__(self, "covariates", name_list(self.covariates, "covariates"))
        if self.essential and self.model != "stepwise":
            raise MatchwiseError("essential applies only to model='stepwise'. Remove it.")
        if self.penalty and self.model not in ("logit", "probit"):
            raise MatchwiseError("penalty applies only to a logit or probit. Remove it.")
        if self.scores is not None and (self.model != "logit" or self.covariates or self.penalty):
            raise MatchwiseError("Supplied scores need no model. Give only scores and scale.")

    @property
    def description(self) -> str:
        model = self.model if isinstance(self.model, str) else type(self.model).__name__
        if self.scores is not None:
            source = f"supplied in {self.scores}" if isinstance(self.scores, str) else "supplied"
        elif model in ("logit", "probit", "stepwise"):
            source = model
        else:
            source = f"cross-fitted {model}"
        if self.covariates is not None:
            source += f" on {', '.join(name_list(self.covariates, 'covariates'))}"
        if self.essential:
            source += f", always with {', '.join(self.essential)}"
        if self.penalty:
            source += f", with a ridge penalty of {self.penalty:g}"
        scale = "log-odds" if self.scale == "logit" else "probability"
        return f"propensity score ({source}, as {scale})"

    @property
    def name(self) -> str:
        """What a rule on the score calls it."""
        return f"the {self.description}"

    @property
    def link(self) -> Link:
        return "probit" if self.model == "probit" else "logit"

    @property
    def own_inputs(self) -> str | Sequence[str]:
        """The formula or columns that the model reads beside the study's covariates."""
        return self.covariates if isinstance(self.covariates, str) else self.columns

    @property
    def columns(self) -> tuple[str, ...]:
        """Columns that the model names beside the study's covariates."""
        if isinstance(self.scores, str):
            return (self.scores,)
        return () if isinstance(self.covariates, str) else name_list(self.covariates, "covariates")

    def fit(self, sample: Sample, seed: int = 0) -> Score:
        """Raises ``SeparationError`` unless every unit has finite log-odds."""
        if self.scores is not None:
            return self._from_probabilities(sample.aligned(self.scores, "scores"))
        # A caliper, and each design of a comparison, often ask for a score that is already there.
        for fitted_seed, score in sample.fitted_scores:
            if fitted_seed == seed and score.model == self:
                return cast(Score, score)
        score = self._fit_model(sample, seed)
        sample.fitted_scores.append((seed, score))
        return score

    def inputs(self, sample: Sample) -> tuple[Covariates, list[Variable]]:
        """The model's covariates, and those of their numeric columns that vary."""
        covariates = sample.covariates
        if self.covariates is not None:
            covariates = sample.more_covariates(self.covariates)
        return covariates, [term for term in covariates.numeric if not term.is_constant]

    def _fit_model(self, sample: Sample, seed: int) -> Score:
        covariates, terms = self.inputs(sample)
        if terms and self.model not in _REGRESSIONS:
            covariates = covariates.without_constants()
            return self._from_probabilities(cross_fitted(self.model, sample, covariates, seed))
        if self.model == "stepwise":
            terms = stepwise_terms(sample, terms, self._essential_columns(covariates))
        if not terms:
            share = np.average(sample.treated, weights=sample.weights)
            return self._from_probabilities(np.full(len(sample), share))
        regression = self.regression(sample, terms)
        return self.scored(sample, covariates, terms, regression.regressors, regression.fit.index)

    def regression(self, sample: Sample, terms: list[Variable]) -> ScoreRegression:
        columns = [term.values for term in terms]
        weights = sample.pool_weights
        regression = regress_treatment(columns, sample.treated, weights, self.link, self.penalty)
        if regression.separated.any():
            raise _separation_error(sample, terms, regression)
        return regression

    def scored(
        self,
        sample: Sample,
        covariates: Covariates,
        terms: list[Variable],
        regressors: Embedding,
        index: Floats,
    ) -> Score:
        """The scores that a regression's fitted ``index`` gives."""
        link = self.link
        first_levels = {f"{v.name}={v.levels[0]}" for v in covariates.variables if v.levels}
        score = Score(
            self,
            log_odds(index, link),
            terms=tuple(term.name for term in terms),
            coefficients=partial(
                coefficient_table,
                # A copy, so that the sample and its scores do not keep each other in memory.
                replace(sample),
                terms,
                first_levels,
                index,
                link,
                is_penalized=bool(self.penalty),
            ),
        )
        if self.penalty:
            return score
        return replace(score, link=link, index=index, regressors=regressors)

    def _from_probabilities(self, probability: Floats) -> Score:
        low = probability.min()
        high = probability.max()
        if low < 0 or high > 1:
            raise MatchwiseError(
                f"Scores should be probabilities, but run from {low:g} to {high:g}. To match on "
                "another kind of score, make it the only covariate, with distance='euclidean'."
            )
        if self.scale == "logit" and (low == 0 or high == 1):
            raise MatchwiseError(
                "Some scores are exactly 0 or 1, which have no log-odds. "
                "Use scale='probability', or drop those units."
            )
        return Score(self, logit(probability), supplied=probability)

    def _essential_columns(self, covariates: Covariates) -> set[str]:
        by_name = {variable.name: variable for variable in covariates.variables}
        known = [*by_name, *covariates.constants]
        names = [resolve(name, known, "essential covariate") for name in self.essential]
        # Without its indicator, a fill would count as a value.
        names += [variable.name for variable in covariates.variables if is_indicator(variable)]
        return {part.name for name in names if name in by_name for part in by_name[name].expanded()}


def _separation_error(
    sample: Sample, terms: list[Variable], regression: ScoreRegression
) -> SeparationError:
    def splits(values: Floats) -> bool:
        treated = values[sample.treated]
        controls = values[~sample.treated]
        return bool(treated.min() >= controls.max() or controls.min() >= treated.max())

    culprits = [term.name for term in terms if splits(term.values)]
    direction = regression.fit.separation
    if direction is None:
        direction = regression.fit.coefficients
    if not culprits:
        # No term separates alone, so name those that weigh in the combination that does.
        weight = np.abs(regression.regressors.transform @ direction[1:])
        is_slight = weight < 0.05 * weight.max()
        culprits = [terms[j].name for j in np.argsort(-weight) if not is_slight[j]]
    separated = regression.separated
    error = SeparationError(
        f"The score model is separated: {listing(culprits)} tell "
        f"{separated[sample.treated].sum():,} of {len(sample.treated_rows):,} treated units and "
        f"{separated[~sample.treated].sum():,} of {len(sample.control_rows):,} controls from the "
        "other group perfectly, so those units have no counterparts. Leave out any column that "
        "records the treatment, merge rare levels, or shrink the fit with Propensity(penalty=1)."
    )
    error.separated = separated
    error.terms = culprits
    return error
