"""The sentences on a design: the data, who was left out, the method, and who was kept."""

from collections.abc import Iterator, Sequence

from matchwise.citations import cite
from matchwise.data.gaps import gapped_columns, is_indicator
from matchwise.data.sample import Sample
from matchwise.design.design import Design
from matchwise.design.imputed import AnyDesign, ImputedDesign
from matchwise.design.panel.design import PanelDesign
from matchwise.design.storage.settings import Omitted
from matchwise.design.trimming import Trim
from matchwise.distances.choice import describe_distance, score_model
from matchwise.io.reading import Decision
from matchwise.reporting.flow import design_flow, row_filters, start_steps
from matchwise.reporting.labels import mention
from matchwise.reporting.methods.phrases import losses, mentions, with_counts, written
from matchwise.reporting.numbers import counted

PANEL_CONTROLS = {"never": "units never treated", "not-yet": "units not yet treated"}
_ESTIMANDS = {
    "ATT": "the average effect on the treated",
    "ATC": "the average effect on the controls",
    "ATE": "the average effect on all units",
    "ATO": "the average effect under overlap weights",
}
_TRIMMING_RULES = {
    "common": "to the range that both groups cover",
    "crump": f"by the cut that minimises the estimand's variance {cite('crump2009')}",
    "crump-ate": f"by the cut that minimises the ATE's variance {cite('crump2009')}",
}


def design_methods(design: AnyDesign | PanelDesign) -> str:
    if isinstance(design, PanelDesign):
        sentences = [*_panel_data(design), *_panel_method(design), *_panel_kept(design)]
    elif isinstance(design, ImputedDesign):
        sentences = [*on_sample(design.first.sample), *_method(design.first), *_imputations(design)]
    else:
        sentences = [*on_sample(design.sample), *_method(design), *_kept(design)]
    seed = design.first.seed if isinstance(design, ImputedDesign) else design.seed
    if seed:
        sentences.append(f"The random seed was {seed}.")
    return " ".join(sentences)


def on_sample(sample: Sample) -> Iterator[str]:
    """The sentences on the data, its covariates and its gaps."""
    yield from _filters(sample.reading)
    defined = mention(sample.treatment)
    for finding in sample.findings:
        if finding.code == "treatment_coding":
            levels = {group: written(names) for group, names in finding.data.items()}
            defined += f" ({levels['treated']} against {levels['control']})"
    yield (
        f"The data hold {counted(sample.attrition.total(True), 'treated unit')} and "
        f"{counted(sample.attrition.total(False), 'control')}, as defined by {defined}."
    )
    names = [each.name for each in sample.covariates.variables if not is_indicator(each)]
    yield from _covariates(names)
    if sample.covariates.constants:
        yield f"We left out {mentions(sample.covariates.constants)}, which did not vary."
    if sample.arguments.get("missing") == "drop":
        yield "Rows with a missing value in any column in use were excluded."
    if gapped := gapped_columns(sample.findings):
        yield _missing_indicators(mentions(gapped))
    if sample.weights is not None:
        yield f"Units carried the sampling weights in {mention(sample.arguments['weights'])}."
    if sample.whole_clusters:
        yield f"The design was applied to whole clusters of {mention(sample.cluster)}."
    elif sample.cluster is not None:
        yield f"Units were clustered by {mention(sample.cluster)}."


def _filters(reading: Sequence[Decision]) -> Iterator[str]:
    for condition, rows in row_filters(reading).items():
        yield f"We kept the rows for which {condition}, and left out {rows:,}."


def _covariates(names: Sequence[str]) -> Iterator[str]:
    if len(names) == 1:
        yield f"The only covariate was {mention(names[0])}."
    elif names:
        yield f"The {len(names):,} covariates were {mentions(names)}."


def _missing_indicators(columns: str) -> str:
    return (
        f"Units with missing values in {columns} were kept by the missing-indicator method "
        f"{cite('rosenbaum1984')}: a number was set to its mean and given an indicator, and a "
        "category was given a further level."
    )


def _method(design: Design) -> Iterator[str]:
    if "trim" in design.arguments:
        yield _trimming(design)
    if design.method.adjusts:
        works = ["rosenbaum1983"] if design.score is not None else []
        # A condition on the rows may have read what later turns out to be the outcome.
        opening = "We" if row_filters(design.reading) else "Without reference to the outcome, we"
        yield f"{opening} applied {_cited(design, works)}."
    else:
        yield "The groups were compared without matching or weighting."
    yield from (each.message for each in design.findings if each.code == "pool_not_held")
    rule = design.neighbor_rule
    if rule is not None and rule.grows:
        yield f"The number of neighbours, {rule.count:,}, followed from the sample's size."
    if rule is not None:
        yield "Tied matches were all kept, and shared their weight."
    if "bandwidth" in design.details:
        yield f"The bandwidth was {design.details['bandwidth']:.4g}."
    cited = f"; {cite('li2018')[1:-1]}" if design.target == "ATO" else ""
    yield f"The estimand was {_ESTIMANDS[design.target]} ({design.target}{cited})."


def _cited(design: Design | PanelDesign, more_works: Sequence[str] = ()) -> str:
    method = design.method
    works = dict.fromkeys([*method.citations, *more_works])
    return f"{method.description} {cite(*works)}" if works else method.description


def _trimming(design: Design) -> str:
    trim = design.arguments["trim"]
    if isinstance(trim, Omitted):
        return f"The sample was first trimmed by {trim}."
    if isinstance(trim, Trim):
        rule = trim.rule
        score = trim.score.description
    else:
        rule = trim
        own_score = score_model(design.method.chosen_distance or "propensity")
        score = describe_distance(own_score or "propensity")
        if own_score is None and design.score is not None:
            # A saved design has not kept its method's own model.
            score = "method's propensity score"
    if isinstance(rule, str):
        how = _TRIMMING_RULES[rule]
    else:
        low, high = rule if isinstance(rule, list | tuple) else (rule, 1 - rule)
        how = f"to probabilities of treatment from {low:g} to {high:g}"
    return f"The sample was first trimmed on the {score} {how}."


def _kept(design: Design) -> Iterator[str]:
    flow = design_flow(design)
    in_neither = {
        reason: count
        for reason, count in flow.everyone[-1].removed.items()
        if reason in design.attrition.counts()
    }
    if in_neither:
        yield f"Other rows were in neither group: {with_counts(in_neither)}."
    yield from losses(flow.treated, "treated units")
    yield from losses(flow.controls, "controls")
    yield (
        f"The design kept {counted(flow.treated[-1].units, 'treated unit')} and "
        f"{counted(flow.controls[-1].units, 'control')}."
    )
    yield from _narrowed(design)


def _narrowed(design: AnyDesign | PanelDesign) -> Iterator[str]:
    if design.targets_kept < design.targets_total:
        yield f"Results apply only to those kept (the {design.estimand.replace('F', 'f')})."


def _imputations(design: ImputedDesign) -> Iterator[str]:
    yield (
        f"Missing values had been multiply imputed, and the design was made separately within each "
        f"of the {len(design.designs):,} imputations in {design.column}."
    )
    flows = [design_flow(each) for each in design.designs.values()]
    treated = _range([flow.treated[-1].units for flow in flows])
    controls = _range([flow.controls[-1].units for flow in flows])
    yield f"It kept {treated} treated units and {controls} controls in each."
    yield from losses(flows[0].treated, "first imputation's treated units")
    yield from losses(flows[0].controls, "first imputation's controls")
    yield from _narrowed(design)


def _range(counts: Sequence[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def _panel_data(design: PanelDesign) -> Iterator[str]:
    layout = design.table.layout
    columns = design.table.columns
    yield from _filters(design.reading)
    units = counted(len(layout.ids), "unit")
    if columns.unit is not None:
        units += f" ({columns.unit})"
    if layout.status is None:
        since = f" from {mention(columns.entry)}" if columns.entry else ""
        yield f"The data followed {units}{since} until {mention(columns.end)}."
    else:
        periods = "period" if columns.spacing is None else f"{columns.spacing} period"
        span = counted(len(layout.periods), periods)
        yield f"The data followed {units} over {span} ({columns.time})."
    treatment = mention(design.table.treatment)
    if columns.treated is not None:
        treatment += f" = {written(columns.treated)}"
    yield f"Treatment was defined by {treatment}."
    yield from _covariates([lag.name for lag in design.history.lagged])
    if columns.missing == "drop":
        yield "A unit with a missing covariate was excluded from the comparisons that needed it."
    elif columns.missing == "indicator":
        yield _missing_indicators("a covariate")
    if columns.weights is not None:
        yield f"Units carried the sampling weights in {mention(columns.weights)}."
    if columns.cluster is not None:
        yield f"Units were clustered by {mention(columns.cluster)}."


def _panel_method(design: PanelDesign) -> Iterator[str]:
    history = design.history
    controls = PANEL_CONTROLS[design.controls]
    candidates = f"The candidates for each unit that started treatment were {controls}"
    if design.table.layout.status is None:
        yield (
            f"{candidates} that were still under follow-up at the same time since entry "
            f"{cite('li2001')}."
        )
    else:
        before = counted(history.lags + history.anticipation, "period")
        yield f"{candidates} with the same treatment over the {before} before {cite('imai2023')}."
    if history.anticipation:
        yield f"Treatment was allowed to act {counted(history.anticipation, 'period')} early."
    if design.method.adjusts:
        yield f"Within each cohort, we applied {_cited(design)}."
    else:
        yield "Each cohort was compared with all its candidates, without matching."
    yield f"The estimand was {_ESTIMANDS['ATT']} (ATT)."


def _panel_kept(design: PanelDesign) -> Iterator[str]:
    yield from losses(start_steps(design), f"{design.targets_total:,} starts of treatment")
    yield (
        f"The design kept {counted(design.targets_kept, 'start')} of treatment and "
        f"{counted(design.control_count, 'distinct control')}."
    )
    yield from _narrowed(design)
