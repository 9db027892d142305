"""From a sample that is already read to its design: trim, assign and review."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from matchwise.data.clusters import require_clusters
from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment
from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS, Estimand
from matchwise.design.method import Method
from matchwise.design.review import review
from matchwise.design.separation import without_separated
from matchwise.design.trimming import Rule, Trim
from matchwise.design.whole_clusters import assign_whole_clusters, trim_whole_clusters
from matchwise.distances.choice import score_model
from matchwise.distances.propensity import Propensity
from matchwise.options import require_choice, require_count


def match_sample(
    sample: Sample,
    method: Method,
    estimand: Estimand = "ATT",
    seed: int = 0,
    trim: Rule | Trim | None = None,
) -> Design:
    """Match a sample that is already read, as when several methods are tried on it."""
    require_choice("estimand", estimand, TARGET_ARMS)
    require_count("seed", seed, 0)
    score = score_model(method.chosen_distance or "propensity")
    rule = trim
    if trim is not None and not isinstance(trim, Trim):
        # A bare rule trims on the method's own score, or else on a logit.
        trim = Trim(trim, score=score or Propensity())
    sample = with_score_inputs(sample, method.score_models)
    before = sample
    if trim is not None:
        sample = with_score_inputs(sample, [trim.score])
        before = replace(sample, arguments={**sample.arguments, "trim": rule})
        sample, _ = without_separated(partial(_trimmed, trim, estimand, seed), before, estimand)
    assign = partial(_assigned, method, estimand, seed)
    assignment, sample = without_separated(assign, sample, estimand)
    design = Design.of(assignment, sample, method, estimand, seed)
    return reviewed(replace(design, untrimmed=None if sample is before else before))


def with_score_inputs(sample: Sample, models: Sequence[Propensity]) -> Sample:
    """The sample once the models' own columns and formulas are checked for gaps."""
    for model in models:
        if model.own_inputs:
            sample = sample.also_needing(model.own_inputs)
    return sample


def _trimmed(trim: Trim, target: Estimand, seed: int, sample: Sample) -> Sample:
    if sample.whole_clusters:
        return trim_whole_clusters(sample, trim, target, seed)
    return trim.apply(sample, target, seed)


def _assigned(method: Method, target: Estimand, seed: int, sample: Sample) -> Assignment:
    if sample.whole_clusters:
        return assign_whole_clusters(sample, method, target, seed)
    return method.assign(sample, target, seed)


def reviewed(design: Design) -> Design:
    """The design with the findings that every design gets."""
    sample = design.sample
    if sample.cluster is not None and sample.cluster_codes is not None:
        require_clusters(sample.cluster, sample.cluster_codes, design.unit_weights.total > 0)
    findings = (*sample.findings, *sample.covariates.findings, *review(design), *design.findings)
    return replace(design, findings=findings)
