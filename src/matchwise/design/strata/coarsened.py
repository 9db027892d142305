"""Coarsened exact matching (Iacus, King and Porro 2012)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.data.covariates import Variable, category, name_list, to_variable
from matchwise.data.sample import Sample, arm_name
from matchwise.data.strata import level_codes, strata_of
from matchwise.design.assignment import Assignment
from matchwise.design.estimand import TARGET_ARMS, Estimand, refuse_ate
from matchwise.design.matching.greedy import match_greedily
from matchwise.design.matching.pairing import short_of_matches, tie_findings
from matchwise.design.method import Method
from matchwise.design.strata.binning import Closed, between_edges, equal_width, packed
from matchwise.design.strata.stratified import stratified
from matchwise.distances.choice import fit_metric
from matchwise.distances.space import build_space
from matchwise.errors import MatchwiseError
from matchwise.io.frames import listing, resolve
from matchwise.options import require_choice, require_count, require_flag

Bins = str | int | Sequence[Any]
MOST_BINS = 10_000


class Cells(NamedTuple):
    """Each unit's cell, and the inner edges of each binned covariate."""

    of_unit: Ints
    edges: dict[str, list[float]]


@dataclass(frozen=True, kw_only=True)
class Coarsened(Method):
    """Put each covariate in bins, and compare only units that share every bin.

    Bins include their lower edge, and the outer ones are open-ended. ``design.details["edges"]``
    lists the inner edges. Categories stay as they are unless grouped.

    Parameters
    ----------
    bins
        ``"sturges"`` for ``ceil(log2(n) + 1)`` equal bins, as in MatchIt; ``"cem"`` for one fewer,
        including their upper edge, as in R's cem; a number of equal bins; ``"q4"`` for four
        quantile bins; or ``"exact"``. A mapping gives one of these, or a list of inner edges, for
        each covariate that it names, and ``"sturges"`` to the rest.
    groups
        Levels to merge, such as ``{"region": [["north", "east"], ["south", "west"]]}``.
    exact
        Further columns in which units must agree.
    k_to_k
        Keep equal numbers of both groups in each cell, pairing the closest by Mahalanobis distance.
    neighbors
        Keep up to this many matches for each target from its cell: the closest that are unused.
        Every target gets a first before any gets a second. ``k_to_k`` alone means 1.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "education"], method=mw.Coarsened(bins=2))
    >>> design.details["edges"]["age"]
    [36.0]
    """

    bins: str | int | Mapping[str, Bins] = "sturges"
    groups: Mapping[str, Sequence[Sequence[Any]]] = field(default_factory=dict)
    exact: str | Sequence[str] | None = None
    k_to_k: bool = False
    neighbors: int | None = None

    name = "coarsened"

    def __post_init__(self) -> None:
        require_flag("k_to_k", self.k_to_k)
        if self.neighbors is not None:
            require_count("neighbors", self.neighbors)
        if isinstance(self.bins, Mapping):
            for rule in self.bins.values():
                if not isinstance(rule, list | tuple | np.ndarray):
                    _check_rule(rule)
        else:
            _check_rule(self.bins)
        if not isinstance(self.groups, Mapping) or not all(
            isinstance(lists, list | tuple) and all(isinstance(g, list | tuple) for g in lists)
            for lists in self.groups.values()
        ):
            raise MatchwiseError("groups should look like {'region': [['north', 'east'], ...]}.")
        object.__setattr__(self, "bins", deepcopy(self.bins))
        object.__setattr__(self, "groups", deepcopy(self.groups))
        object.__setattr__(self, "exact", name_list(self.exact, "exact") or None)

    @property
    def description(self) -> str:
        if isinstance(self.bins, Mapping):
            named = [f"{_describe_bins(bins)} for {name}" for name, bins in self.bins.items()]
            bins = f"{', '.join(named)} and otherwise Sturges's bins"
        else:
            bins = _describe_bins(self.bins)
        for name, groups in self.groups.items():
            merged = "; ".join(", ".join(map(str, group)) for group in groups)
            bins += f", with {name} grouped ({merged})"
        ending = ", k to k" if self.k_to_k else ""
        if self.neighbors is not None:
            ending = f", 1:{self.neighbors} within each cell"
        return f"coarsened exact matching with {bins}{self.exact_clause}{ending}"

    @property
    def citations(self) -> tuple[str, ...]:
        return ("iacus2012",)

    @property
    def exact_columns(self) -> tuple[str, ...]:
        return tuple(self.exact or ())

    def fit(self, sample: Sample, target: Estimand, seed: int) -> Cells:
        if self.pairs_units:
            refuse_ate(target, "Pairing within coarsened cells")
        edges: dict[str, list[float]] = {}
        keys = [*packed(self._coded(sample, edges)), *level_codes(sample, self.exact)]
        return Cells(strata_of(keys), edges)

    def apply(self, cells: Cells, sample: Sample, target: Estimand, seed: int) -> Assignment:
        assignment = stratified(sample, target, cells.of_unit, "shares its bins")
        if self.pairs_units and assignment.unit_weights.is_target.any():
            wanted = min(self.neighbors or 1, len(sample))
            assignment = _paired_within(cells, assignment, sample, target, seed, wanted)
        return replace(assignment, details={"edges": cells.edges})

    @property
    def pairs_units(self) -> bool:
        return self.k_to_k or self.neighbors is not None

    def quantile_counts(self, sample: Sample) -> dict[str, int]:
        """The number of bins of each covariate that is cut at its quantiles."""
        rules, default = self._rules(sample)
        numbers = [each.name for each in sample.covariates.variables if each.kind != "category"]
        counts = {name: _quantile_count(rules.get(name, default)) for name in numbers}
        return {name: count for name, count in counts.items() if count}

    def _rules(self, sample: Sample) -> tuple[dict[str, Bins], Bins]:
        """The rules for covariates by name, and the one for the others."""
        if isinstance(self.bins, Mapping):
            return _by_covariate(self.bins, sample), "sturges"
        return {}, self.bins

    def _coded(self, sample: Sample, edges: dict[str, list[float]]) -> Iterator[tuple[Ints, int]]:
        """Yield each covariate's codes and number of bins, and note its edges."""
        rules, default = self._rules(sample)
        groups = _by_covariate(self.groups, sample)
        for variable in sample.covariates.variables:
            name = variable.name
            rule = rules.get(name, default)
            is_exact = isinstance(rule, str) and rule == "exact"
            if variable.kind == "category" or name in groups or is_exact:
                if name in rules and not is_exact:
                    raise MatchwiseError(
                        f"bins cannot apply to the categories of {name!r}. Merge them with groups=."
                    )
                codes = _grouped(variable, groups.get(name, ()))
                yield codes, int(codes.max()) + 1
            else:
                codes, inner = _binned(variable, rule, sample)
                edges[name] = inner.tolist()
                yield codes, len(inner) + 1


def _check_rule(rule: object) -> None:
    if isinstance(rule, str) and rule[:1] == "q" and rule[1:].isdecimal():
        rule = int(rule[1:])
    if isinstance(rule, str):
        require_choice("bins", rule, ("sturges", "cem", "exact", "q4"))
        return
    require_count("bins", rule)
    if isinstance(rule, Integral) and int(rule) > MOST_BINS:
        raise MatchwiseError(f"bins may be at most {MOST_BINS:,}. For no bins, use 'exact'.")


def _by_covariate(option: Mapping[str, Any], sample: Sample) -> dict[str, Any]:
    """Key by the covariates' own spelling. Constant ones are gone, and so need no rule."""
    names = [variable.name for variable in sample.covariates.variables]
    known = list(dict.fromkeys([*names, *sample.covariates.constants]))
    return {resolve(name, known, "covariate"): value for name, value in option.items()}


def _binned(variable: Variable, rule: Bins, sample: Sample) -> tuple[Ints, Floats]:
    """Each unit's bin, and the inner edges."""
    values = variable.values
    if count := _quantile_count(rule):
        pool = sample.pool
        edges = quantile_edges(variable, count) if pool is None else pool.edges[variable.name]
    elif isinstance(rule, str | int | Integral):
        sturges = math.ceil(math.log2(sample.count(True, False)) + 1)
        named = {"sturges": sturges, "cem": sturges - 1}
        count = named[rule] if isinstance(rule, str) else int(rule)
        closed: Closed = "right" if rule == "cem" else "left"
        codes = equal_width(values, variable.bounds, count, closed, variable.precision)
        return codes, np.linspace(*variable.bounds, count + 1)[1:-1]
    else:
        given = to_variable(pl.Series(variable.name, list(rule), strict=False))
        if not len(rule) or given.kind != variable.kind or not given.is_complete:
            raise MatchwiseError(
                f"The edges for {variable.name!r} should be {variable.kind}s, not {listing(rule)}."
            )
        edges = np.unique(given.values)
    return between_edges(values, edges, variable.precision), edges


def _quantile_count(rule: Bins) -> int:
    """The 4 of ``"q4"``, or 0 for another kind of rule."""
    return int(rule[1:]) if isinstance(rule, str) and rule.startswith("q") else 0


def quantile_edges(variable: Variable, count: int) -> Floats:
    values = variable.observed
    edges = np.nanquantile(values, np.linspace(0, 1, count + 1)[1:-1])
    # An edge at the minimum would divide nothing; the next value up sets the minimum apart.
    return np.unique(edges.clip(values[values > variable.bounds[0]].min()))


def _grouped(variable: Variable, groups: Sequence[Sequence[Any]]) -> Ints:
    if variable.kind != "category":
        variable = category(pl.Series(variable.name, variable.observed)).completed()
    merged = np.arange(len(variable.levels))
    named = [str(level).removesuffix(".0") for group in groups for level in group]
    if wrong := [n for n in named if n not in variable.levels or named.count(n) > 1]:
        raise MatchwiseError(
            f"In the groups for {variable.name!r}, {listing(wrong)} are repeated or unknown. "
            f"Its levels are {listing(variable.levels, 20)}."
        )
    for group in groups:
        members = [variable.levels.index(str(level).removesuffix(".0")) for level in group]
        merged[members] = min(members, default=0)
    return merged[variable.values.astype(np.int64)]


def _paired_within(
    cells: Cells, whole_cells: Assignment, sample: Sample, target: Estimand, seed: int, wanted: int
) -> Assignment:
    (arm,) = TARGET_ARMS[target]
    space = replace(build_space(sample, fit_metric("mahalanobis", sample)), strata=cells.of_unit)
    in_use = whole_cells.unit_weights.total > 0
    targets, pool = (rows[in_use[rows]] for rows in space.ordered_arms(arm, seed))
    links, ties = match_greedily(space, targets, pool, wanted)
    outnumbered = np.sort(targets[~links.weights.is_target[targets]])
    return Assignment(
        unit_weights=links.weights,
        structure="sets",
        links=links,
        space=space,
        lost=(*whole_cells.lost, (f"no unused {arm_name(not arm)} shares its bins", outnumbered)),
        findings=(*tie_findings(space, links, ties), *short_of_matches(links, wanted)),
    )


def _describe_bins(bins: Bins) -> str:
    if isinstance(bins, Integral | int):
        return f"{bins} bins"
    if not isinstance(bins, str):
        return f"bins cut at {', '.join(map(str, bins))}"
    named = {"sturges": "Sturges's bins", "cem": "the cem package's bins", "exact": "exact values"}
    return named.get(bins, f"{bins.removeprefix('q')} quantile bins")
