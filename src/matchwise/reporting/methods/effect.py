"""The sentences on estimation: outcomes, gaps in them, the bias correction and the variance."""

import math
from collections.abc import Iterator

from matchwise.citations import cite
from matchwise.design.panel.design import PanelDesign
from matchwise.diagnostics.balance.verdict import BALANCED
from matchwise.effects.effect import Effect, Effects
from matchwise.effects.outcomes.missing import OUTCOMES_DROPPED, OUTCOMES_WEIGHTED
from matchwise.reporting import effect_words as words
from matchwise.reporting.labels import mention
from matchwise.reporting.methods.design import design_methods
from matchwise.reporting.methods.phrases import changed_options, joined, mentions, written
from matchwise.reporting.numbers import counted, percentage

_FOR_MISSING = {
    OUTCOMES_DROPPED: "they were left out, and the rest reweighted",
    OUTCOMES_WEIGHTED: (
        "this was allowed for by augmented inverse probability weighting, with models of response "
        "and of the outcome in each group"
    ),
}
# The options of an inference that its own description leaves unsaid.
_INFERENCE_OPTIONS = {
    "terms": "The regression adjusted for {}.",
    "hc1": "The small-sample factor was HC1.",
    "neighbors": "The inference used {} nearest neighbours of each unit.",
    "adjustment_distance": "The adjustment for the score matched on {} distance.",
    "gamma": "Hidden bias was allowed to change the odds of treatment by a factor of {}.",
    "lipschitz": "The Lipschitz constant was {}.",
    "scales": "In its distance, the covariates' scales were {}.",
    "norm": "That distance used the L{} norm.",
    "worst_bias": "The worst bias was a {} from the mean distance between matches.",
}


def study_methods(result: Effect | Effects, *on_comparison: str) -> str:
    """The design's sentences, any ``on_comparison``, and the estimate's."""
    first = result[0] if isinstance(result, Effects) else result
    design = first.design
    sentences = [design_methods(design)]
    if not isinstance(design, PanelDesign) or design.history.lagged:
        sentences.append(
            f"Balance was checked by standardised mean differences, with a limit of {BALANCED:g}."
        )
    return " ".join([*sentences, *on_comparison, effect_methods(result)])


def effect_methods(result: Effect | Effects) -> str:
    effects = [result] if isinstance(result, Effect) else list(result.overall.values() or result)
    estimated = [effect for effect in effects if not math.isnan(effect.estimate)]
    sentences = [sentence for effect in effects for sentence in _outcome(effect)]
    # What the outcomes share is said once.
    for describe in (_correction, _variance):
        found = [list(describe(effect)) for effect in estimated]
        for effect, own in zip(estimated, found, strict=True):
            if own and own != found[0]:
                own = [f"For {mention(effect.outcome)}, {own[0][0].lower()}{own[0][1:]}", *own[1:]]
            sentences += own
    if isinstance(result, Effects):
        sentences += _several(result)
    if result.placebos:
        outcomes = mentions(each.outcome for each in result.placebos)
        sentences.append(f"As a placebo test, the analysis was repeated for {outcomes}.")
    return " ".join(dict.fromkeys(sentences))


def _outcome(effect: Effect) -> Iterator[str]:
    measure = words.scale_name(effect)
    if effect.outcome_kind == "amount" and effect.scale == "difference":
        is_panel = isinstance(effect.design, PanelDesign)
        measure = "difference in differences" if is_panel else "difference in means"
    marked = {name: mention(name) for name in (effect.outcome, words.time_column(effect))}
    text = f"For {words.outcome_phrase(effect, marked)}, we estimated the {measure}"
    if effect.outcome_kind in ("survival", "rate"):
        text += f" from the columns {joined(effect.options['columns'])}"
    if effect.outcome_kind == "survival":
        text += f", by {_survival_model(effect)}"
    elif effect.outcome_kind == "rate":
        text += (
            f", as weighted events per {words.rate_unit(effect, marked)} of weighted time at risk"
        )
    elif effect.scale == "conditional-odds":
        text += " by conditional logistic regression"
    yield f"{text}."
    yield from _read_by_design(effect)
    if effect.outcome_kind == "survival" and isinstance(effect.design, PanelDesign):
        yield "Time counted from each start of treatment, and controls were censored when treated."
        yield "Events at the very time of a start were counted in neither group."
    if effect.outcome_kind == "survival" and effect.bias_correction != "none":
        yield "For a time to an event, each unit's influence was the outcome of the correction."
    for finding in effect.findings:
        if finding.code in _FOR_MISSING:
            treated = counted(finding.data["treated"], "treated unit")
            controls = counted(finding.data["controls"], "control")
            yield (
                f"The outcome {mention(effect.outcome)} was missing for {treated} and {controls} "
                f"in use; {_FOR_MISSING[finding.code]}."
            )
            if finding.code == OUTCOMES_DROPPED:
                yield (
                    f"That left {effect.units:,} of the {effect.units_total:,} units that the "
                    "estimand is about."
                )
        elif finding.code in ("event_coding", "competing_column"):
            yield finding.message
        elif finding.code == "few_events":
            yield (
                f"As {mention(effect.outcome)} had few events, its interval was widened by exact "
                f"tests {cite('fay2015')}."
            )


def _read_by_design(effect: Effect) -> Iterator[str]:
    """Where the outcome had a part in who was compared."""
    columns = {effect.outcome, *effect.options.get("columns", ())}
    for each in effect.reading:
        if each.code == "rows_filtered" and columns.intersection(each.data.get("columns", ())):
            yield (
                f"The condition {each.data['condition']} chose rows by the outcome, which can bias "
                "the estimate."
            )
    if isinstance(effect.design, PanelDesign) and effect.design.matched_horizons(effect.outcome):
        yield f"Earlier values of {mention(effect.outcome)} were among the covariates."


def _survival_model(effect: Effect) -> str:
    has_competing = effect.details.get("competing")
    if effect.scale == "hazard" and has_competing:
        is_pooled = effect.details.get("censoring") == "pooled"
        return (
            f"a weighted model of the subdistribution hazard {cite('fine1999')}, "
            f"with censoring estimated {'for both groups together' if is_pooled else 'by group'}"
        )
    if effect.scale in ("hazard", "cause-specific", "conditional-hazard"):
        kind = "stratified" if effect.scale == "conditional-hazard" else "weighted"
        return f"a {kind} Cox model of the treatment alone {cite('cox1972')}"
    if has_competing:
        return f"weighted cumulative incidences that allow for competing events {cite('aalen1978')}"
    return f"weighted Kaplan-Meier curves {cite('kaplan1958')}"


def _correction(effect: Effect) -> Iterator[str]:
    kind = effect.bias_correction
    if kind == "none":
        yield "No bias correction was applied."
        return
    model = words.CORRECTIONS[kind]
    if kind == "linear" and effect.is_matched:
        model += f" {cite('abadie2011')}"
    elif kind == "cross-fitted":
        model += f" ({type(effect.options['bias_correction']).__name__})"
    elif kind != "linear":
        model += f" (the {kind} correction of matchwise)"
    yield f"Remaining differences in the covariates were corrected by {model}."


def _variance(effect: Effect) -> Iterator[str]:
    cited = f" {cite(*effect.works)}" if effect.works else ""
    yield (
        f"Intervals are at the {percentage(effect.level)} level, and tests are two-sided. "
        f"Standard errors: {effect.inference}{cited}."
    )
    for name, value in changed_options(effect.options.get("inference")).items():
        if name in _INFERENCE_OPTIONS:
            yield _INFERENCE_OPTIONS[name].format(written(value))
    has_bounds = "curve" in effect.tables
    is_widened = effect.options.get("exact_tests", True)
    if effect.outcome_kind != "amount" and not is_widened and not has_bounds:
        yield "Exact tests were not used, however few the events."


def _several(effects: Effects) -> list[str]:
    sentences = []
    if effects.by:
        columns = mentions(dict.fromkeys(str(effect.by) for effect in effects))
        sentences.append(f"Effects were also estimated within each level of {columns}.")
    if any(math.isfinite(p) for p in effects.heterogeneity.values()):
        sentences.append("We tested whether those effects are equal.")
    if len(effects) > 1:
        sentences.append(f"Holm's method adjusted the p-values for {len(effects):,} tests.")
    return sentences
