"""The other designs that a referee would ask about, run on a study's own sample."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import polars as pl

from matchwise.data.sample import Sample
from matchwise.design.design import Design
from matchwise.design.imputed import AnyDesign, ImputedDesign, first_design
from matchwise.design.match_steps import match_sample
from matchwise.design.matching.nearest import Nearest
from matchwise.design.method import Method
from matchwise.design.strata.coarsened import Coarsened
from matchwise.design.strata.unmatched import Unmatched
from matchwise.design.weighting.entropy import Entropy
from matchwise.design.weighting.inverse_probability import InverseProbability
from matchwise.diagnostics.balance.verdict import covariate_smds
from matchwise.distances.propensity import Propensity
from matchwise.effects.effect import Effect
from matchwise.effects.estimate import estimate
from matchwise.effects.outcomes.reading import OutcomeOption, event_of
from matchwise.effects.scales import MEASURES
from matchwise.effects.variance.clustered import Clustered
from matchwise.effects.variance.sandwich import Sandwich
from matchwise.errors import MatchwiseError
from matchwise.runtime import memory
from matchwise.runtime.progress import tracker
from matchwise.runtime.tasks import in_order
from matchwise.runtime.threads import one_blas_thread, thread_count

Result = TypeVar("Result")

OTHER_METHODS: Mapping[str, Method] = {
    "Mahalanobis, 1 neighbour": Nearest(),
    "Mahalanobis, 4 neighbours": Nearest(neighbors=4),
    "Score, 1 neighbour": Nearest(distance="propensity"),
    "Coarsened exact": Coarsened(),
    "Entropy balancing": Entropy(),
    "No matching": Unmatched(),
}
# No other method serves the ATO.
OVERLAP_METHODS: Mapping[str, Method] = {
    "Overlap weights, logit": InverseProbability(),
    "Overlap weights, probit": InverseProbability(score=Propensity(model="probit")),
}
# A ratio within sets needs sets that share no unit.
SET_METHODS: Mapping[str, Method] = {
    "Mahalanobis pairs": Nearest(replace=False),
    "Score pairs": Nearest(distance="propensity", replace=False),
    "Coarsened exact": Coarsened(),
}
_UNCORRECTED = "This design, uncorrected"
_FEWEST_UNITS_FOR_THREADS = 20_000
# A generous allowance for one bias correction, which has columns for covariates and chosen terms.
_BYTES_PER_VALUE = 64
_CHOSEN_TERMS = 50


@dataclass(frozen=True, eq=False)
class Alternatives:
    """A study's other specifications.

    Parameters
    ----------
    table
        A row for each ``design``, the study's own first: the targets ``kept``, the
        ``largest_smd``, and with an outcome its ``estimate``, ``lower`` and ``upper``.
    failures
        For each design that could not be run, the reason.
    on_random_part
        Whether the other designs had only a large pool's random sample of controls.
    """

    table: pl.DataFrame
    failures: Mapping[str, str]
    on_random_part: bool = False


class MainEffect(NamedTuple):
    """A study's first ``effect`` over the whole sample, and what ``estimate`` was given for it."""

    outcome: OutcomeOption
    effect: Effect
    estimation: Mapping[str, Any]


class _Trial(NamedTuple):
    """A row of the table: a design, and the options of ``estimate`` that are its own."""

    name: str
    design: AnyDesign
    options: Mapping[str, Any]


def run_alternatives(own: AnyDesign, main: MainEffect | None) -> Alternatives:
    """Set the usual designs beside a study's ``own``."""
    effect = None if main is None else main.effect
    methods = _other_methods(first_design(own), effect)
    trials = []
    failures = {}
    if effect is not None and effect.bias_correction != "none":
        trials.append(_Trial(_UNCORRECTED, own, {"bias_correction": False}))
    for name, method in methods.items():
        try:
            trials.append(_Trial(name, _rematched(own, method), {}))
        except MatchwiseError as error:
            failures[name] = str(error)

    def row_of(trial: _Trial) -> dict[str, Any] | None:
        try:
            return _describe(trial.name, trial.design, _effect_of(trial, main))
        except MatchwiseError as error:
            failures[trial.name] = str(error)
            return None

    rows = [_describe("This study", own, effect)]
    if _is_worth_threads(first_design(own).before):
        # A match uses every processor by itself, but an estimate mostly one.
        rows += filter(None, _side_by_side(row_of, trials))
    else:
        rows += filter(None, map(row_of, trials))
    reasons = {name: failures[name] for name in (_UNCORRECTED, *methods) if name in failures}
    return Alternatives(pl.DataFrame(rows), reasons, first_design(own).sample.pool is not None)


def _other_methods(own: Design, effect: Effect | None) -> dict[str, Method]:
    methods = OVERLAP_METHODS if own.target == "ATO" else OTHER_METHODS
    if effect is not None and MEASURES[effect.scale].is_conditional:
        methods = SET_METHODS
    repeated = own.method if own.untrimmed is None else None
    return {name: method for name, method in methods.items() if method != repeated}


def _side_by_side(work: Callable[[_Trial], Result], trials: list[_Trial]) -> list[Result]:
    advance = tracker("Trying other designs")
    advance(0)
    results: list[Result] = []
    # The last designs keep the most units and take longest, so they start first.
    with one_blas_thread(), closing(in_order(work, trials[::-1])) as found:
        for result in found:
            results.insert(0, result)
            advance(len(results) / len(trials))
    return results


def _is_worth_threads(sample: Sample) -> bool:
    """Small estimates would only wait for each other, and large ones must fit in memory at once."""
    if len(sample) < _FEWEST_UNITS_FOR_THREADS:
        return False
    needed = _BYTES_PER_VALUE * len(sample) * (len(sample.covariates.columns) + _CHOSEN_TERMS)
    return needed * min(thread_count(), len(OTHER_METHODS)) < memory.available()


def _effect_of(trial: _Trial, main: MainEffect | None) -> Effect | None:
    if main is None:
        return None
    shared = _shared_options(main, first_design(trial.design))
    effect: Effect = estimate(trial.design, main.outcome, **shared, **trial.options)
    return effect


def _rematched(design: AnyDesign, method: Method) -> AnyDesign:
    def rematched(each: Design) -> Design:
        return match_sample(each.before.random_part(), method, each.target, each.seed)

    if isinstance(design, ImputedDesign):
        return replace(design, designs=design.each(rematched))
    return rematched(design)


def _shared_options(main: MainEffect, design: Design) -> dict[str, Any]:
    """The options of ``estimate`` that suit every design. Each picks its own variance."""
    estimation = main.estimation
    names = ("level", "scale", "missing", "exact_tests")
    shared = {name: estimation[name] for name in names if name in estimation}
    shared["event"] = event_of(main.outcome, estimation.get("event"))
    inference = estimation.get("inference")
    if inference is not None and inference.cluster_column is not None:
        variance = Sandwich if design.structure == "weights" else Clustered
        shared["inference"] = variance(cluster=inference.cluster_column)
    return shared


def _describe(name: str, design: AnyDesign, effect: Effect | None) -> dict[str, Any]:
    designs = design.designs.values() if isinstance(design, ImputedDesign) else [design]
    smds = pl.concat(map(covariate_smds, designs)).group_by("covariate").mean()["smd"]
    row = {"design": name, "kept": design.targets_kept, "largest_smd": smds.abs().max()}
    if effect is None:
        return row
    lower, upper = effect.interval
    return row | {"estimate": effect.estimate, "lower": lower, "upper": upper}
