"""From one endpoint and one design to an effect."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from matchwise.design.assignment import Assignment
from matchwise.design.design import Design
from matchwise.design.estimand import attained
from matchwise.effects.analysis import Analysis
from matchwise.effects.cautions import cautions, why_no_error, with_extrapolation
from matchwise.effects.conditional import conditional_inference
from matchwise.effects.contrast import Contrast
from matchwise.effects.corrections.correction import BiasCorrection, correct
from matchwise.effects.effect import Basis, Effect, measures_table
from matchwise.effects.few_events import ExactLimits, exact_limits
from matchwise.effects.inference import Inferred, SensitivityAnalysis, Variance
from matchwise.effects.outcomes.endpoint import ARM_NAMES, Arms, Endpoint, NotEstimable, Quantity
from matchwise.effects.outcomes.missing import Response, respond
from matchwise.effects.outcomes.outcome import Outcome
from matchwise.effects.scales import MEASURES, Measure, Scale
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like
from matchwise.stats.estimate import Estimate, critical_value
from matchwise.stats.exact_counts import IDENTITY, LOG, LOGIT


class Analysed(NamedTuple):
    """An effect, with what is needed to combine it with others.

    ``estimate`` times ``unit`` is the effect or, for a ratio, its logarithm.
    """

    effect: Effect
    estimate: Estimate
    unit: float
    contrast: Contrast


@dataclass(eq=False)
class Estimation:
    """One endpoint in a whole design, or in the ``part`` of it that is about a subgroup."""

    analysis: Analysis
    endpoint: Endpoint
    part: Assignment | None = None
    _fitted: dict[Scale, tuple[Quantity, Contrast]] = field(default_factory=dict, init=False)
    _effects: dict[Scale, Effect] = field(default_factory=dict, init=False)

    def run(self) -> Analysed:
        """The effect on the scale that was asked for, with its tables."""
        analysed = self._on(self.analysis.scale_for(self.endpoint))
        effect = analysed.effect
        self._effects[effect.scale] = effect
        tables = self._observed_tables(effect.mean_treated, effect.mean_control)
        if tables and isinstance(self.analysis.inference, Variance):
            tables["measures"] = _LazyTable(self._measures, self._design)
            assert effect.basis is not None
            basis = replace(effect.basis, on_every_scale=self._on_every_scale)
            effect = replace(effect, basis=basis)
        findings = (*effect.findings, *self.endpoint.cautions(analysed.contrast, self._arms))
        effect = replace(effect, tables={**effect.tables, **tables}, findings=findings)
        return analysed._replace(effect=effect)

    def not_estimable(self, error: NotEstimable) -> Effect:
        """An effect without numbers, to stand among others that have them."""
        effect = self._blank(self.analysis.scale_for(self.endpoint), self.part or self._design)
        finding = Finding("not_estimable", str(error))
        effect = replace(effect, findings=(*effect.findings, finding))
        if not self.endpoint.known[self._design.unit_weights.total > 0].all():
            return effect
        return replace(effect, tables=self._observed_tables(math.nan, math.nan))

    @property
    def _design(self) -> Design:
        return self.analysis.design

    @cached_property
    def _response(self) -> Response:
        part = self.part or self._design
        return respond(self._design, part, self.endpoint, self.analysis.missing)

    @cached_property
    def _arms(self) -> Arms:
        design = self._design
        response = self._response
        links = None
        if design.structure in ("sets", "strata") and response.inverse_chances is None:
            links = design.links
        arms = Arms(design.sample.treated, response.weights, links, self.analysis.clusters)
        # Only a hazard ratio depends on what the arms weigh in all. This is MatchIt's choice.
        if design.links is not None and self.endpoint.kind == "survival":
            return arms.averaging_one()
        return arms

    def _fit(self, scale: Scale) -> tuple[Quantity, Contrast]:
        """Scales that differ only in their link share one bias correction."""
        measure = MEASURES[scale]
        if measure.link is not IDENTITY:
            scale = "difference"
        if scale in self._fitted:
            return self._fitted[scale]
        quantity = self.endpoint.quantity(scale, self._arms)
        choice = False if measure.is_conditional else self.analysis.correction
        contrast = self._contrast(quantity, choice)
        if quantity.is_linearised and choice is not False:
            # A large correction would outrun a straight line, so start again from where it leads.
            implied = self._response.among_respondents(contrast.outcome_weights.clip(0))
            with suppress(NotEstimable):
                nearer = self.endpoint.quantity(scale, self._arms.reweighted(implied))
                contrast = self._contrast(nearer, choice)
        self._fitted[scale] = quantity, contrast
        return quantity, contrast

    def _contrast(self, quantity: Quantity, choice: BiasCorrection) -> Contrast:
        analysis = self.analysis
        part = self._response.part
        outcome = self._response.completed(quantity.outcome)
        correction = correct(
            self._design, part, outcome, choice, analysis.subgroups, analysis.clusters
        )
        return Contrast.of(self._design, part, outcome, correction)

    def _on(self, scale: Scale) -> Analysed:
        measure = MEASURES[scale]
        quantity, contrast = self._fit(scale)
        inferred, unit = self._infer(measure, quantity, contrast)
        estimate = inferred.estimate
        findings = [*self._response.findings, *quantity.findings, *contrast.correction.findings]
        findings += inferred.findings
        if reason := why_no_error(contrast, estimate.variance):
            estimate = replace(estimate, stated_variance=math.nan)
            findings.append(Finding("no_std_error", f"There is no standard error: {reason}."))
        else:
            findings += cautions(contrast, inferred)
        if reason or inferred.interval is None or inferred.p_value is None:
            interval = estimate.interval(self.analysis.level)
            p_value = estimate.p_value
        else:
            interval = inferred.interval
            p_value = inferred.p_value
        value, std_error, lower, upper = (
            unit * float(each) for each in (estimate.value, estimate.std_error, *interval)
        )
        if not math.isnan(inferred.estimate.variance) and len(contrast.targets) > 1:
            exact = self._exact_limits(measure, quantity, estimate, unit)
            if exact is not None and isinstance(self.analysis.inference, SensitivityAnalysis):
                if not inferred.is_exact:
                    findings.append(exact.left_unused(type(self.analysis.inference).__name__))
            elif exact is not None:
                lower, upper, p_value, finding = exact
                findings.append(finding)
                # Tests that combine effects must allow for the widening too.
                margin = critical_value(self.analysis.level, estimate.degrees_of_freedom)
                estimate = replace(
                    estimate, stated_variance=((upper - lower) / unit / 2 / margin) ** 2
                )
                if not measure.is_ratio and contrast.outcome.is_risk:
                    lower = max(lower, min(-1.0, value))
                    upper = min(upper, max(1.0, value))
        means = self._means(measure, quantity, inferred.means or contrast.means, value)
        blank = self._blank(scale, contrast.part)
        effect = replace(
            blank,
            estimate=value,
            std_error=std_error,
            interval=(lower, upper),
            p_value=float(p_value),
            inference=inferred.description,
            degrees_of_freedom=estimate.degrees_of_freedom,
            bias_correction=contrast.correction.kind,
            mean_treated=means[0],
            mean_control=means[1],
            details={**quantity.details, **inferred.details},
            findings=(*blank.findings, *findings),
            works=inferred.citations,
            tables={name: _LazyTable(make, self._design) for name, make in inferred.tables.items()},
            basis=Basis(self._design, contrast.weights, partial(_behind, quantity, self._response)),
        )
        return Analysed(_as_ratio(effect) if measure.is_ratio else effect, estimate, unit, contrast)

    def _infer(
        self, measure: Measure, quantity: Quantity, contrast: Contrast
    ) -> tuple[Inferred, float]:
        """The inference, and the unit of its numbers."""
        analysis = self.analysis
        if quantity.within_sets is not None:
            return conditional_inference(contrast, quantity.within_sets), 1.0
        if measure.link is IDENTITY:
            inferred = analysis.inference.infer(contrast, analysis.level)
            unit = contrast.outcome.unit
        else:
            self._require_ratio(measure, quantity, contrast)
            inferred = analysis.inference.infer_linked(contrast, measure.link, analysis.level)
            unit = 1.0
        return with_extrapolation(inferred, contrast, measure, unit), unit

    def _require_ratio(self, measure: Measure, quantity: Quantity, contrast: Contrast) -> None:
        outcome = quantity.outcome
        name = outcome.name
        remedy = "Use scale='difference', whose test is exact."
        if outcome.events is None and (outcome.raw < 0).any():
            raise NotEstimable(
                f"A ratio needs an outcome that is never negative, but {name!r} goes down to "
                f"{outcome.raw.min():.4g}. Use scale='difference'."
            )
        observed = self._arms.means(outcome.raw)
        for arm, seen, mean in zip(ARM_NAMES, observed, contrast.means, strict=True):
            if outcome.events is not None and seen <= 1e-12 * outcome.unit:
                raise NotEstimable(
                    f"The {arm} group has no events of {name!r}, so a ratio cannot be estimated. "
                    f"{remedy}"
                )
            if measure.link is LOGIT and max(seen, mean) >= 1 - 1e-12:
                raise NotEstimable(
                    f"All the {arm} group have the event {name!r}, so an odds ratio cannot be "
                    f"estimated. {remedy}"
                )
            if mean <= 1e-12 * outcome.unit:
                raise NotEstimable(
                    f"A ratio needs positive means, but that of {name!r} in the {arm} group is "
                    f"{mean:.4g}. Use scale='difference'."
                )

    def _exact_limits(
        self, measure: Measure, quantity: Quantity, estimate: Estimate, unit: float
    ) -> ExactLimits | None:
        analysis = self.analysis
        if quantity.event_counts is None or not analysis.exact_tests:
            return None
        link = LOG if measure.is_ratio and measure.link is IDENTITY else measure.link
        return exact_limits(estimate * unit, quantity.event_counts, link, analysis.level)

    def _means(
        self, measure: Measure, quantity: Quantity, estimated: tuple[float, float], value: float
    ) -> tuple[float, float]:
        if quantity.risks is not None:
            return quantity.risks.means
        if measure.is_ratio:
            return estimated
        # An estimator of its own changes the imputed mean, and never the observed one.
        treated, control = estimated
        if self._design.target == "ATC":
            return control + value, control
        return treated, treated - value

    def _blank(self, scale: Scale, part: Assignment) -> Effect:
        """What can be said of the effect without estimating it."""
        design = self._design
        endpoint = self.endpoint
        units = int(np.count_nonzero(part.unit_weights.is_target))
        return Effect(
            outcome=endpoint.name,
            estimand=attained(design.target, units, design.targets_total),
            estimate=math.nan,
            std_error=math.nan,
            interval=(math.nan, math.nan),
            p_value=math.nan,
            level=self.analysis.level,
            inference="none",
            degrees_of_freedom=math.nan,
            bias_correction="none",
            scale=scale,
            is_binary=endpoint.kind == "binary",
            outcome_kind=endpoint.kind,
            event=endpoint.event,
            horizon=endpoint.horizon,
            mean_treated=math.nan,
            mean_control=math.nan,
            units=units,
            units_total=design.targets_total,
            findings=endpoint.findings,
            design=design,
            options={
                "inference": self.analysis.inference,
                "bias_correction": self.analysis.correction,
                "exact_tests": self.analysis.exact_tests,
                "columns": endpoint.columns,
            },
            is_matched=design.links is not None,
        )

    def _observed_tables(self, *means: float) -> dict[str, Callable[[], Frame]]:
        if self.endpoint.kind == "amount":
            return {}
        makers = {"counts": partial(self._counts, means)}
        tables = makers | self.endpoint.tables(self._arms, self.analysis.level)
        return {name: _LazyTable(make, self._design) for name, make in tables.items()}

    def _counts(self, means: tuple[float, ...]) -> pl.DataFrame:
        units = [len(members) for members in self._arms.members]
        counts = self.endpoint.counts(self._arms)
        columns = {"group": ARM_NAMES, "units": units, **counts, "estimate": means}
        return pl.DataFrame(columns, strict=False).fill_nan(None)

    def _scales_beside(self, headline: Scale) -> list[Scale]:
        scales = self.endpoint.distinct_scales
        if headline == "conditional-odds":
            # The groups may be cases and controls, whose shares exposed are no risks.
            scales = ("odds", "conditional-odds")
        elif self.part is not None and not MEASURES[headline].is_conditional:
            # A subgroup's sets may reach outside it.
            scales = tuple(scale for scale in scales if not MEASURES[scale].is_conditional)
        return [scale for scale in scales if self.analysis.refusal(self.endpoint, scale) is None]

    def _on_every_scale(self) -> list[Effect]:
        """The effect on every scale that the endpoint and the design allow."""
        scales = self._scales_beside(self.analysis.scale_for(self.endpoint))
        for scale in scales:
            if scale in self._effects:
                continue
            try:
                self._effects[scale] = self._on(scale).effect
            except NotEstimable:
                self._effects[scale] = self._blank(scale, self._design)
        return [self._effects[scale] for scale in scales]

    def _measures(self) -> pl.DataFrame:
        return measures_table(self._on_every_scale())


def _behind(quantity: Quantity, response: Response) -> Outcome:
    """The outcome whose means an effect shows."""
    outcome = quantity.outcome if quantity.risks is None else quantity.risks.outcome()
    return response.completed(outcome)


def _as_ratio(logarithm: Effect) -> Effect:
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp([logarithm.estimate, *logarithm.interval]).tolist()
    return replace(
        logarithm,
        estimate=ratio,
        std_error=ratio * logarithm.std_error,
        log_std_error=logarithm.std_error,
        interval=(lower, upper),
    )


@dataclass(eq=False)
class _LazyTable:
    """A table that is made once, on request, as the kind of frame that the data is."""

    make: Callable[[], pl.DataFrame]
    design: Design

    def __call__(self) -> Frame:
        return like(self._made.clone(), self.design.sample.data)

    @cached_property
    def _made(self) -> pl.DataFrame:
        return self.make()
