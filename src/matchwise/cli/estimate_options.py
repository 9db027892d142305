"""The options of ``estimate``. A flag sets the inference's field of the same name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from matchwise.cli.building import (
    check_fields,
    check_required,
    field_names,
    flag,
    given,
    pairs,
    settings,
    value_of,
)
from matchwise.cli.options import ColumnName, Names, Switch

if TYPE_CHECKING:
    from matchwise.effects.inference import Inference

# Fields whose own names the matching methods have taken as flags.
_FLAGS = {"neighbors": "inference_neighbors", "population": "population_effect"}


def _inference_names(_: object) -> list[str]:
    from matchwise.effects.registry import INFERENCES

    return list(INFERENCES)


@Parameter(name="*", group=Group("Inference", sort_key=50))
@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """How the interval is found.

    Parameters
    ----------
    inference
        robust, abadie-imbens, clustered, stratified, efficient, wild-bootstrap, score-bootstrap,
        bootstrap, regression, lin, honest or rosenbaum. By default the design chooses, or the
        flags below do.
    cluster
        A column whose groups were sampled or treated together.
    population_effect
        Whether the effect is the population's, or that for this sample's covariates.
    homoskedastic
        For abadie-imbens: assume one variance for all outcomes, as R's Matching does.
    inference_neighbors
        For abadie-imbens: the neighbours from which each outcome's variance comes. For honest:
        match again with this many, in its own distance.
    adjustment_distance
        For abadie-imbens on a fitted score: euclidean agrees with Stata.
    draws
        For a bootstrap: the number of draws.
    multipliers
        For wild-bootstrap: the kind of random weights.
    terms
        For regression and lin: the regressors, as columns or as a formula.
    lipschitz
        For honest: the most that the untreated outcome changes for each unit of distance.
    scales
        For honest: each covariate's weight in that distance, as in age=0.15,education=0.6.
    norm
        For honest: the distance's norm.
    optimize
        For honest: what the best weights should minimise, in place of the design's weights.
    gamma
        For rosenbaum: the factor by which hidden bias may change the odds of treatment.
    statistic
        For rosenbaum: the test statistic.
    set_inference
        Any other option of the inference.
    """

    inference: Annotated[str | None, Parameter(metavar="NAME", completer=_inference_names)] = None
    cluster: ColumnName = None
    population_effect: bool | None = None
    homoskedastic: Switch = False
    inference_neighbors: int | None = None
    adjustment_distance: Literal["mahalanobis", "euclidean"] | None = None
    draws: int | None = None
    multipliers: Literal["wild", "multinomial", "dirichlet"] | None = None
    terms: Names = ()
    lipschitz: float | None = None
    scales: Names = ()
    norm: Literal[1, 2] | None = None
    optimize: Literal["rmse", "length"] | None = None
    gamma: float | None = None
    statistic: Literal["mean", "wilcoxon"] | None = None
    set_inference: Annotated[tuple[str, ...], Parameter(metavar="NAME=VALUE")] = ()

    def build(self) -> "Inference | None":
        """Without ``--inference``, take the first kind that has every flag given."""
        from matchwise.effects.registry import INFERENCES
        from matchwise.options import require_choice

        values = self._values()
        if not values and self.inference is None:
            return None
        name = self.inference or max(
            INFERENCES, key=lambda name: len(values.keys() & field_names(INFERENCES[name]))
        )
        require_choice("--inference", name, INFERENCES)
        check_fields("--inference", INFERENCES[name], values, INFERENCES, _flag)
        check_required(f"--inference {name}", INFERENCES[name], values)
        return INFERENCES[name](**values)

    def _values(self) -> dict[str, Any]:
        fields = {own: field for field, own in _FLAGS.items()}
        values = {fields.get(name, name): value for name, value in given(self).items()}
        values.pop("inference", None)
        if len(self.terms) == 1:
            values["terms"] = self.terms[0]
        if self.scales:
            scales = pairs("--scales", self.scales, "age=0.15,education=0.6")
            values["scales"] = {name: value_of(text) for name, text in scales.items()}
        others = settings(values.pop("set_inference", ()))
        return values | others


def _flag(field: str) -> str:
    return flag(_FLAGS.get(field, field))


@Parameter(name="*", group=Group("Effects", sort_key=40))
@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """What to estimate.

    Parameters
    ----------
    outcome
        One or more outcomes, as names or patterns. Without any, only the design is made.
    bias_correction
        The regression that removes what matching left unequal; by default curved. linear is R's
        and Stata's, and boosted and forest are cross-fitted.
    level
        The intervals' confidence level; by default 0.95.
    scale
        ratio divides the mean outcomes, which for a binary outcome is the risk ratio.
    by
        A column within whose levels to estimate.
    placebo
        Outcomes from before treatment, not matched on, which should show no effect.
    split
        Also estimate apart for well and poorly matched units. The poorly matched are those
        dropped, alone in their l1 cell, unchosen by any control, or beyond a distance such as 1.5.
    """

    outcome: Names = ()
    bias_correction: Literal["curved", "linear", "boosted", "forest", "none"] | None = None
    level: float | None = None
    scale: Literal["difference", "ratio"] | None = None
    by: ColumnName = None
    placebo: Names = ()
    split: Annotated[str | None, Parameter(metavar="RULE")] = None
    interval: InferenceOptions = InferenceOptions()

    def arguments(self, seed: int) -> dict[str, Any]:
        """Return the keywords for ``estimate``."""
        values = given(self, ("level", "scale", "by", "placebo"))
        if self.bias_correction is not None:
            values["bias_correction"] = _correction(self.bias_correction, seed)
        if (inference := self.interval.build()) is not None:
            values["inference"] = inference
        return values


def _correction(name: str, seed: int) -> Any:
    if name not in ("boosted", "forest"):
        return False if name == "none" else name
    from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

    if name == "boosted":
        return HistGradientBoostingRegressor(random_state=seed)
    return RandomForestRegressor(min_samples_leaf=5, random_state=seed)


ESTIMATE = EstimateOptions()
