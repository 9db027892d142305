"""The entry point to every estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, overload

from matchwise.design.design import Design
from matchwise.design.imputed import AnyDesign
from matchwise.design.panel.design import PanelDesign
from matchwise.design.pools.held_rows import naming_held_rows
from matchwise.effects.analysis import Analysis, require_design
from matchwise.effects.cautions import design_warnings
from matchwise.effects.corrections.correction import BiasCorrection, kind_of
from matchwise.effects.effect import Effect, Effects, heterogeneity_key
from matchwise.effects.estimation import Estimation
from matchwise.effects.inference import Inference
from matchwise.effects.outcomes.censoring import refuse_time_and_status
from matchwise.effects.outcomes.columns import read_later
from matchwise.effects.outcomes.endpoint import Endpoint, NotEstimable
from matchwise.effects.outcomes.missing import Missing
from matchwise.effects.outcomes.reading import (
    OutcomeOption,
    as_list,
    read_endpoints,
    refuse_unused_events,
)
from matchwise.effects.outcomes.survival import Survival
from matchwise.effects.panel.dispatch import taking_panels
from matchwise.effects.panel.result import EventStudy
from matchwise.effects.pooling import pooling_imputations
from matchwise.effects.scales import Scale
from matchwise.effects.several import effect_table, merged_findings, placebo_findings
from matchwise.effects.subgroups import divisions
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, like


@overload
def estimate(design: PanelDesign, outcome: str, **options: Any) -> EventStudy: ...
@overload
def estimate(design: PanelDesign, outcome: Survival, **options: Any) -> Effect: ...
@overload
def estimate(
    design: AnyDesign, outcome: OutcomeOption, *, by: None = None, **options: Any
) -> Effect: ...
@overload
def estimate(
    design: AnyDesign,
    outcome: OutcomeOption | Sequence[OutcomeOption],
    *,
    by: str | Sequence[str] | None = None,
    **options: Any,
) -> Effects: ...
@taking_panels  # type: ignore[misc]
@pooling_imputations
@naming_held_rows
def estimate(
    design: Design,
    outcome: OutcomeOption | Sequence[OutcomeOption],
    *,
    bias_correction: BiasCorrection = None,
    inference: Inference | None = None,
    level: float = 0.95,
    scale: Scale | None = None,
    event: str | float | Mapping[str, str | float] | None = None,
    missing: Missing | None = None,
    exact_tests: bool = True,
    by: str | Sequence[str] | None = None,
    placebo: str | Sequence[str] = (),
    horizons: Sequence[int] | None = None,
    data: Frame = None,
) -> Effect | Effects:
    """Estimate the treatment's effect. A list of outcomes, or ``by``, gives ``Effects``.

    Parameters
    ----------
    design
        What ``match`` or ``match_panel`` returned. With ``imputation=``, the imputations'
        effects are pooled.
    outcome
        A column of amounts or of events, a ``Survival`` or a ``Rate``; or a list of them.
    bias_correction
        The regression that removes what matching left unequal: ``"flexible"`` (the default,
        unless matching was exact or absent), its smooth part ``"curved"``, ``"linear"`` as in R
        and Stata, a scikit-learn regressor to cross-fit, or ``False``.
    inference
        How the interval is found, such as ``AbadieImbens()``. By default the design chooses.
    level
        The interval's confidence level.
    scale
        By default the ``"difference"`` of the two means, risks or rates, or the ``"hazard"`` ratio
        for a time to an event without a horizon. ``"ratio"`` and ``"odds"`` divide them or their
        odds, and ``"rmst"`` subtracts restricted mean times. The ``"cause-specific"`` hazard ratio
        censors competing events, and the conditional ratios are those within matched sets.
    event
        The value of the outcome that is the event, or one for each outcome by name.
    missing
        For a matched unit without an outcome: ``"drop"`` leaves it out, and ``"weight"`` models
        who has one. By default that is an error, unless the design dropped rows with gaps.
    exact_tests
        Whether intervals and tests widen to exact ones when events are few. The bounds of
        ``Honest`` and ``Rosenbaum`` never do, and a finding says when that matters.
    by
        A column, fixed before treatment, within whose levels to estimate; a condition such as
        ``"age >= 65"``; or a list of them, which are taken one at a time.
    placebo
        Outcomes measured before treatment and not matched on, which should show no effect.
    horizons
        For a panel design: the periods since treatment started at which to estimate. 0 is the
        first treated period. By default, all that the data has.
    data
        A table with outcomes that came after the design, or its files. It is joined by id.

    Returns
    -------
    Effect, Effects or EventStudy
        The estimate with its standard error, interval and findings. ``Effects`` holds one for each
        outcome and subgroup, and an ``EventStudy`` one for each horizon of a panel.

    Examples
    --------
    >>> import matchwise as mw
    >>> design = mw.match(mw.datasets.lalonde("nsw"), "treat", ["age", "education", "re75"])
    >>> effect = mw.estimate(design, "re78", bias_correction=False)
    >>> effect.estimand, effect.units
    ('ATT', 185)
    >>> len(mw.estimate(design, "re78", by="married"))
    2
    """
    require_design(design, "estimate")
    if data is not None:
        design = design.with_data(data)
    analysis = Analysis.checked(
        design, bias_correction, inference, level, scale, missing, exact_tests
    )
    wanted = as_list(outcome)
    if not wanted:
        raise MatchwiseError("No outcome was given. Name a column.")
    refuse_unused_events(event, [*wanted, *as_list(placebo)])
    is_corrected = analysis.correction is not False
    endpoints = read_endpoints(design, wanted, event, "outcome", is_corrected)
    refuse_time_and_status(endpoints)
    named_events = event if isinstance(event, Mapping) else None
    earlier = read_endpoints(
        design, as_list(placebo), named_events, "placebo outcome", is_corrected
    )
    placebos = tuple(Estimation(analysis.for_placebo(each), each).run().effect for each in earlier)
    findings = placebo_findings(placebos)

    whole = _on_everyone(analysis, endpoints)
    effects = whole
    heterogeneity: dict[str | tuple[str, str], float] = {}
    groupings = (
        [] if analysis.inference.cluster_column is None else [analysis.inference.cluster_column]
    )
    if by is not None:
        divided = divisions(design, by, within_sets=analysis.is_conditional)
        names = tuple(subgroups.column.name for subgroups in divided)
        by = names if isinstance(by, list | tuple) else names[0]
        effects = []
        for endpoint, subgroups in product(endpoints, divided):
            within, equal_p = subgroups.effects(analysis, endpoint)
            effects += within
            heterogeneity[heterogeneity_key(by, within[0])] = equal_p
        for subgroups in divided:
            findings += subgroups.findings(kind_of(analysis.correction))
            groupings += subgroups.sources

    in_use = [name for each in (*endpoints, *earlier) for name in each.columns] + groupings
    reading, of_reading = read_later(design, in_use)
    already_said = [finding for effect in effects for finding in effect.findings]
    findings += [finding for finding in of_reading if finding not in already_said]
    of_design = design_warnings(design, kind_of(analysis.correction))

    def completed(effect: Effect) -> Effect:
        return replace(effect, reading=reading, findings=(*of_design, *effect.findings))

    effects = [completed(effect) for effect in effects]
    if by is None and not isinstance(outcome, list | tuple):
        (effect,) = effects
        return replace(effect, placebos=placebos, findings=(*effect.findings, *findings))
    return Effects(
        effects=tuple(effects),
        table=like(effect_table(effects), design.sample.data),
        by=by,
        heterogeneity=heterogeneity,
        overall={} if by is None else {each.outcome: completed(each) for each in whole},
        placebos=placebos,
        findings=(*merged_findings(effects), *findings),
    )


def _on_everyone(analysis: Analysis, endpoints: Sequence[Endpoint]) -> list[Effect]:
    """An effect that cannot be estimated is an error, unless there are others to report."""
    effects = []
    errors = []
    for endpoint in endpoints:
        estimation = Estimation(analysis, endpoint)
        try:
            effects.append(estimation.run().effect)
        except NotEstimable as error:
            effects.append(estimation.not_estimable(error))
            errors.append(error)
    if len(errors) == len(endpoints):
        raise errors[0]
    return effects
