"""Outcomes that are missing for units which the design uses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.assignment import Assignment
from matchwise.design.design import Design
from matchwise.distances.embedding import whitened
from matchwise.effects.corrections.curvature import curved
from matchwise.effects.outcomes.endpoint import Endpoint, NotEstimable
from matchwise.effects.outcomes.outcome import Outcome, scaled_outcome
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.stats.binary_regression import expit, fit_binary
from matchwise.stats.projection import Projection

Missing = Literal["error", "drop", "weight"]
# The codes of the findings that say what was done about gaps.
OUTCOMES_DROPPED = "outcomes_dropped"
OUTCOMES_WEIGHTED = "outcomes_weighted"
_LOW_CHANCE = 0.1
_FEWEST_RESPONDENTS = 5
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Response:
    """How a design, or its part about a subgroup, makes do with the outcomes that are known.

    ``inverse_chances`` weigh each unit for its chance of having an outcome, if that is modelled.
    """

    design: Design
    part: Assignment
    inverse_chances: Floats | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def weights(self) -> Floats:
        return self.among_respondents(self.part.unit_weights.total)

    def among_respondents(self, weights: Floats) -> Floats:
        return weights if self.inverse_chances is None else weights * self.inverse_chances

    def completed(self, outcome: Outcome) -> Outcome:
        """Give every unit in use a value, which is right on average if either model is.

        It is the unit's predicted outcome, plus any residual over its chance of being seen.
        """
        if self.inverse_chances is None:
            return outcome
        values = outcome.values.copy()
        for units in _arms_with_gaps(self.design, self.part, outcome.known):
            units = units[np.argsort(~outcome.known[units], kind="stable")]
            predicted = self._predicted(outcome, units)
            values[units] = predicted + self.inverse_chances[units] * (values[units] - predicted)
        known = outcome.known | (self.part.unit_weights.total > 0)
        raw = outcome.origin + outcome.unit * values
        return scaled_outcome(outcome.name, raw, known, outcome.events, is_risk=outcome.is_risk)

    def _predicted(self, outcome: Outcome, units: Ints) -> Floats:
        """The ``units`` with an outcome come first. None is predicted from its own."""
        assert self.inverse_chances is not None
        size = int(np.count_nonzero(outcome.known[units]))
        seen = outcome.values[units[:size]]
        imbalance = self.part.unit_weights.total[units] * (1 - self.inverse_chances[units])
        points = _points(self.design, units)
        fit = curved(Projection(np.ones(size)), points, seen, imbalance).projection
        predicted = np.broadcast_to(fit.predict(seen), len(units)).copy()
        leverage = np.minimum(fit.prediction_variances()[:size], _MOST_LEVERAGE)
        residuals = (seen - predicted[:size]) / (1 - leverage)
        predicted[:size] = seen - residuals
        if self.design.space is not None and self.design.space.strata is not None:
            predicted += _others_mean(residuals, self.design.space.strata[units])
        return predicted


def respond(design: Design, part: Assignment, endpoint: Endpoint, missing: Missing) -> Response:
    known = endpoint.known
    if known.all():
        return Response(design, part)
    gaps = np.flatnonzero(~known & (part.unit_weights.total > 0))
    if not len(gaps):
        count = int(np.count_nonzero(~known & (design.unit_weights.total == 0)))
        message = f"{endpoint.name!r} is missing for {count:,} units that the design does not use."
        data = {"column": endpoint.name, "units": count}
        findings = (Finding("unused_outcomes_missing", message, data, "note"),) if count else ()
        return Response(design, part, findings=findings)
    if missing == "error":
        raise missing_error(
            design,
            endpoint,
            "Leave them out with missing='drop', or model who "
            "has an outcome with missing='weight'.",
        )
    return (_dropped if missing == "drop" else _weighted)(design, part, endpoint, gaps)


def missing_error(design: Design, endpoint: Endpoint, remedy: str) -> MatchwiseError:
    gaps = np.flatnonzero(~endpoint.known & (design.unit_weights.total > 0))
    return MatchwiseError(
        f"The outcome {_columns(endpoint)} is missing for {len(gaps):,} matched units "
        f"(first in row {design.sample.rows[gaps[0]] + 1:,}). {remedy}"
    )


def gap_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Those that say how many units in use lack the outcome, and what was done about it."""
    return [each for each in findings if each.code in (OUTCOMES_DROPPED, OUTCOMES_WEIGHTED)]


def _dropped(design: Design, part: Assignment, endpoint: Endpoint, gaps: Ints) -> Response:
    links = None
    weights = part.unit_weights.among(endpoint.known, design.sample.treated)
    if part.links is not None:
        links = part.links.among(endpoint.known)
        weights = links.weights
    if weights is None or not weights.is_target.any():
        raise NotEstimable(
            f"No treated unit and control that the design compares both have {endpoint.name!r}. "
            "Check the column."
        )
    lost = int(np.count_nonzero(part.unit_weights.is_target & ~weights.is_target))
    consequence = "They were left out"
    if lost:
        consequence += f", and the estimate is about {lost:,} fewer units"
    consequence += ". missing='weight' would keep them, by modelling who has an outcome."
    finding = _gap_finding(OUTCOMES_DROPPED, design, part, endpoint, gaps, consequence)
    return Response(design, replace(part, links=links, unit_weights=weights), None, (finding,))


def _weighted(design: Design, part: Assignment, endpoint: Endpoint, gaps: Ints) -> Response:
    known = endpoint.known
    inverse_chances = known.astype(float)
    lowest = 1.0
    for units in _arms_with_gaps(design, part, known):
        if np.count_nonzero(known[units]) < _FEWEST_RESPONDENTS:
            raise NotEstimable(
                f"In one group, fewer than {_FEWEST_RESPONDENTS} units have {endpoint.name!r}, too "
                "few to model who does. Use missing='drop'."
            )
        mass = None if design.sample.weights is None else design.sample.weights[units]
        # The slight penalty gives an answer even where a rare level has no gaps, or only gaps.
        fit = fit_binary(_points(design, units), known[units], weights=mass, penalty=1.0)
        chances = expit(fit.index)
        inverse_chances[units] = known[units] / chances
        lowest = min(lowest, float(chances.min()))
    consequence = (
        "The others stand in for them, which is right if the covariates explain who has an outcome."
    )
    findings = [_gap_finding(OUTCOMES_WEIGHTED, design, part, endpoint, gaps, consequence)]
    if lowest < _LOW_CHANCE:
        message = (
            f"Some kinds of unit hardly ever have {endpoint.name!r} (a chance of {lowest:.1%}), so "
            "the estimate rests on a model of their outcome. missing='drop' leaves them out."
        )
        findings.append(Finding("rarely_observed", message, {"chance": lowest}))
    return Response(design, part, inverse_chances, tuple(findings))


def _gap_finding(
    code: str, design: Design, part: Assignment, endpoint: Endpoint, gaps: Ints, consequence: str
) -> Finding:
    treated = design.sample.treated
    in_use = np.bincount(treated[part.unit_weights.total > 0], minlength=2)
    missing = np.bincount(treated[gaps], minlength=2)
    message = (
        f"{_columns(endpoint)} is missing for {missing[1]:,} of {in_use[1]:,} treated units and "
        f"{missing[0]:,} of {in_use[0]:,} controls in use. {consequence}"
    )
    data = {"column": endpoint.name, "treated": int(missing[1]), "controls": int(missing[0])}
    return Finding(code, message, data)


def _columns(endpoint: Endpoint) -> str:
    return " or ".join(map(repr, endpoint.columns))


def _arms_with_gaps(design: Design, part: Assignment, known: Bools) -> list[Ints]:
    in_use = part.unit_weights.total > 0
    arms = (units[in_use[units]] for units in map(design.sample.arm, (True, False)))
    return [units for units in arms if not known[units].all()]


def _points(design: Design, units: Ints) -> Floats:
    return whitened([column[units] for column in design.sample.covariates.columns]).points()


def _others_mean(residuals: Floats, strata: Ints) -> Floats:
    """The mean of the others' ``residuals`` in each unit's stratum, shrunk as if one more were 0.

    Only the first units have residuals.
    """
    has_residual = np.arange(len(strata)) < len(residuals)
    own = np.zeros(len(strata))
    own[has_residual] = residuals
    others = np.bincount(strata, has_residual)[strata] - has_residual
    means: Floats = (np.bincount(strata, own)[strata] - own) / (others + 1)
    return means
