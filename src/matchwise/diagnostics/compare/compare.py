"""Try several designs and recommend one, without seeing any outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import polars as pl

from matchwise.data.sample import Sample, read_sample
from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS, Estimand, refuse_ato
from matchwise.design.keywords import explaining_keywords
from matchwise.design.match_steps import match_sample, with_score_inputs
from matchwise.design.method import Method
from matchwise.diagnostics.balance.ami import ami, within_arm_embedding
from matchwise.diagnostics.balance.balance import Balance, balance
from matchwise.diagnostics.balance.codes import unbalanced_codes
from matchwise.diagnostics.balance.l1 import Histogram
from matchwise.diagnostics.balance.verdict import BALANCED
from matchwise.diagnostics.balance.weighting import after_matching, unmatched
from matchwise.diagnostics.compare.candidates import (
    USUAL_NAMES,
    Methods,
    first_choices,
    last_resorts,
    named_methods,
    usual_methods,
)
from matchwise.diagnostics.compare.ranking import RankingRule, summary_table
from matchwise.diagnostics.frontier.frontier import METRICS, FrontierMetric, Pruned
from matchwise.display import Displayable, draw
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like, listing
from matchwise.io.reading import Decision
from matchwise.options import require_choice, require_count
from matchwise.runtime.progress import listening, tracker

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Displayable):
    """Designs of one sample, the best first.

    Parameters
    ----------
    table
        A row for each ``design``: whether it is ``acceptable``, its ``imbalance``, the share of
        targets ``kept``, its ``error``, and the differences and sizes behind them.
    designs
        Each design by name, in the table's order.
    acceptable
        Whether the best design meets the ``rule``. If not, it is only the least bad.
    rule
        The balance, and the share of targets kept, that make a design acceptable.
    """

    table: Frame
    designs: Mapping[str, Design] = field(repr=False)
    acceptable: bool
    rule: RankingRule
    findings: tuple[Finding, ...]

    @property
    def best_name(self) -> str:
        """The name of the best design in ``table`` and ``designs``."""
        return next(iter(self.designs))

    @property
    def best(self) -> Design:
        """The design that ranks first."""
        return self.designs[self.best_name]

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return self.best.reading

    @cached_property
    def best_balance(self) -> Balance:
        """The balance of the best design."""
        return balance(self.best)

    @cached_property
    def ami(self) -> dict[str, float]:
        """Each design's average Mahalanobis imbalance."""
        sample = self.best.before
        target = self.best.target
        embedding = within_arm_embedding(sample)
        return {
            name: ami(sample, embedding, after_matching(design), target)
            for name, design in self.designs.items()
        }

    @cached_property
    def l1(self) -> dict[str, float]:
        """Each design's L1 imbalance, all on the same bins."""
        return {name: self._histogram.l1(after_matching(d)) for name, d in self.designs.items()}

    def frontier_table(self, metric: FrontierMetric) -> pl.DataFrame | None:
        """The frontier to set beside ``ami`` or ``l1``; None if there is none for such data."""
        sample = self.best.before
        target = self.best.target
        if sample.weights is not None or (metric == "l1" and target == "ATE"):
            return None
        bins = self._histogram.counts if metric == "l1" else None
        return Pruned(metric=metric, bins=bins).fit(sample, target, self.best.seed).table

    def plot(
        self,
        metric: FrontierMetric = "mahalanobis",
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the space diagram: imbalance against sample size, with the metric's frontier."""
        require_choice("metric", metric, METRICS)
        return draw("compare.space", self, labels, ax, metric=metric)

    @cached_property
    def _histogram(self) -> Histogram:
        return Histogram(self.best.before, unmatched(self.best.before), seed=self.best.seed)


@explaining_keywords
def compare(
    data: Frame,
    treatment: str,
    covariates: str | Sequence[str],
    *,
    methods: Methods = None,
    usual: Sequence[str] = USUAL_NAMES,
    estimand: Estimand = "ATT",
    threshold: float = BALANCED,
    min_kept: float = 0.5,
    treated: object = None,
    control: object = None,
    id: str | Sequence[str] | None = None,
    seed: int = 0,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
    whole_clusters: bool = False,
    missing: Literal["error", "drop", "indicator"] = "error",
) -> Comparison:
    """Match in several ways, and rank the designs by a fixed rule. No outcome is read.

    Parameters
    ----------
    data, treatment, covariates, estimand, treated, control, id, seed, weights, cluster, missing
        As for ``match``.
    whole_clusters
        As for ``match``.
    methods
        A list of methods, or a mapping from names to methods, in place of the usual ones. The
        unmatched data is always among them.
    usual
        The usual designs to try, by names such as ``"score"`` and ``"entropy"``; by default all.
    threshold
        The largest standardised difference that counts as balanced.
    min_kept
        The least share of the target units that an acceptable design keeps.

    Returns
    -------
    Comparison
        A ``table`` of the designs, the ``best`` first, and the ``designs`` themselves.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> methods = {"closest": mw.Nearest(), "blocks": mw.Subclass()}
    >>> comparison = mw.compare(data, "treat", ["age", "education"], methods=methods)
    >>> sorted(comparison.designs), comparison.acceptable
    (['blocks', 'closest', 'unmatched'], True)
    """
    own = {} if methods is None else named_methods(methods)
    sample = read_sample(
        data,
        treatment,
        covariates,
        treated=treated,
        control=control,
        id=id,
        weights=weights,
        cluster=cluster,
        whole_clusters=whole_clusters,
        missing=missing,
        also_needed=[name for method in own.values() for name in method.columns],
    )
    for method in own.values():
        # Every design must lose the same rows to gaps, including those in a score's formula.
        sample = with_score_inputs(sample, method.score_models)
    return compare_sample(sample, methods, estimand, seed, threshold, min_kept, usual)


def compare_sample(
    sample: Sample,
    methods: Methods = None,
    estimand: Estimand = "ATT",
    seed: int = 0,
    threshold: float = BALANCED,
    min_kept: float = 0.5,
    usual: Sequence[str] = USUAL_NAMES,
) -> Comparison:
    """Compare designs of a sample that is already read."""
    require_choice("estimand", estimand, TARGET_ARMS)
    refuse_ato(estimand, "A comparison of designs")
    require_count("seed", seed, 0)
    rule = RankingRule(threshold, min_kept)
    offered = usual_methods(usual)
    if methods is not None and tuple(offered) != USUAL_NAMES:
        raise MatchwiseError("methods= takes the place of the usual designs. Remove it or usual=.")
    named = first_choices(offered, sample, estimand) if methods is None else named_methods(methods)
    designs, failures = _attempt(sample, named, estimand, seed)
    if methods is not None and failures and len(designs) == 1:
        name, why = next(iter(failures.items()))
        raise MatchwiseError(f"None of the methods could be used. For {name!r}: {why}")
    table = rule.rank(summary_table(designs))
    if methods is None and not table["acceptable"][0]:
        more, failed = _attempt(sample, last_resorts(offered, sample, estimand), estimand, seed)
        designs |= more
        failures |= failed
        if more:
            table = rule.rank(summary_table(designs))
    best = designs[table["design"][0]]
    return Comparison(
        table=like(table.drop("like_experiment"), sample.data),
        designs={name: designs[name] for name in table["design"]},
        acceptable=table["acceptable"][0],
        rule=rule,
        findings=(
            *_conclusion(table, best, rule),
            *_failures(failures, asked_for=methods is not None),
            *_time_outs(designs, best),
            *best.findings,
            *_unbalanced_codes(best, rule),
        ),
    )


def _attempt(
    sample: Sample, methods: Mapping[str, Method], target: Estimand, seed: int
) -> tuple[dict[str, Design], dict[str, str]]:
    """The designs that could be made, and why the others could not."""
    designs: dict[str, Design] = {}
    failures: dict[str, str] = {}
    advance = tracker("Trying designs")
    for name, method in methods.items():
        advance((len(designs) + len(failures)) / len(methods))
        try:
            with listening(None):
                designs[name] = match_sample(sample, method, target, seed)
        except MatchwiseError as error:
            failures[name] = str(error)
    advance(1)
    return designs, failures


def _conclusion(table: pl.DataFrame, best: Design, rule: RankingRule) -> list[Finding]:
    first = table.row(0, named=True)
    data = {"design": first["design"], "imbalance": first["imbalance"], "kept": first["kept"]}
    if not first["acceptable"]:
        message = (
            f"No design is acceptable: none has imbalance within {rule.threshold:g} while keeping "
            f"{rule.min_kept:.0%} of the target units and a usable sample. The least bad, "
            f"{first['design']!r}, leaves {first['imbalance']:.2f}, so its estimate will lean on a "
            "model. Look for a part of the sample that can be balanced, with frontier()."
        )
        return [Finding("no_acceptable_design", message, data)]
    if not best.method.adjusts:
        message = (
            "No matching is needed: the groups are already alike on these covariates, with no "
            f"standardised mean difference above {first['max_smd']:.3f}."
        )
        return [Finding("no_matching_needed", message, data, "note")]
    return []


def _time_outs(designs: Mapping[str, Design], best: Design) -> list[Finding]:
    """Given more time, another design might have won. The best has its own finding."""
    names = [
        name
        for name, design in designs.items()
        if design is not best
        and any(found.data.get("ran_out_of_time") for found in design.findings)
    ]
    if not names:
        return []
    message = (
        f"The solver for {listing(names)} ran out of time, so a rerun may rank the designs "
        "differently. To prevent that, give methods= a Cardinality with a higher time limit."
    )
    return [Finding("solver_timed_out", message, {"designs": names})]


def _unbalanced_codes(best: Design, rule: RankingRule) -> list[Finding]:
    sample = best.before
    stages = (unmatched(sample), after_matching(best))
    return unbalanced_codes(sample.covariates.variables, *stages, best.target, rule.threshold)


def _failures(failures: Mapping[str, str], *, asked_for: bool) -> list[Finding]:
    names: dict[str, list[str]] = {}
    for name, why in failures.items():
        names.setdefault(why, []).append(name)
    return [
        Finding(
            "design_failed",
            f"Left out {listing(which)}. {why}",
            {"designs": which},
            "warning" if asked_for else "note",
        )
        for why, which in names.items()
    ]
