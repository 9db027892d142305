"""A sample laid out for searching: its points, and the rules on who may pair with whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.ordering import canonical_order
from matchwise.data.sample import Sample, arm_name
from matchwise.data.strata import level_codes, strata_of
from matchwise.distances.caliper import Caliper
from matchwise.distances.choice import Metric
from matchwise.distances.embedding import Embedding
from matchwise.distances.propensity import Propensity, Score
from matchwise.distances.rounding import (
    ROUNDING_OF_A_GAP,
    Rounding,
    caliper_precision,
    refuse_inflated_sd,
    rounding_of,
    score_slack,
    score_variable,
)
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import listing
from matchwise.runtime import memory
from matchwise.search.calipers import are_within
from matchwise.search.duplicates import Groups, group_identical
from matchwise.search.problem import Limits, Units

_BYTES_PER_COORDINATE = 24


@dataclass(frozen=True, eq=False)
class ColumnCaliper:
    """A caliper on one column or score, in raw units."""

    name: str
    values: Floats
    width: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Space:
    """Arrays have an entry for each of the sample's units, and ``rows`` are positions in them.

    Parameters
    ----------
    strata, exact
        Each unit's stratum, and the names of the columns that define it.
    calipers
        The calipers on columns and scores. One on the distance is ``limits.radius``.
    anti_exact
        The codes of each anti-exact column.
    score
        The one that the distance or a caliper uses.
    rules
        Each constraint, in words.
    """

    sample: Sample
    metric: Metric
    limits: Limits
    strata: Ints | None = None
    exact: tuple[str, ...] = ()
    calipers: tuple[ColumnCaliper, ...] = ()
    anti_exact: tuple[Ints, ...] = ()
    score: Score | None = None
    rules: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def embedding(self) -> Embedding:
        return self.metric.embedding

    def units(self, rows: Ints) -> Units:
        """These rows as one side of a search."""
        memory.require(
            _BYTES_PER_COORDINATE * len(rows) * self.embedding.dimensions,
            f"Searching {len(rows):,} units in {self.embedding.dimensions:,} dimensions",
            "Match on fewer covariates or a score, or split the data by a column matched exactly.",
        )
        return Units(
            points=self.embedding.points(rows),
            strata=None if self.strata is None else self.strata[rows],
            caliper_values=_table([caliper.values for caliper in self.calipers], rows),
            anti_exact=_table(self.anti_exact, rows),
            slack=self.rounding.slack_of(rows),
        )

    @cached_property
    def rounding(self) -> Rounding:
        return rounding_of(self.sample, self.embedding, self.metric.score)

    def refuse_unresolved(self, is_matched: Bools) -> None:
        """Refuse if a matched unit is too far out to tell which match is nearest."""
        if self.metric.matrix is None and self.embedding.has_far_outliers:
            self.rounding.refuse_unresolved(np.flatnonzero(is_matched))

    def groups(self, rows: Ints) -> Groups:
        """Gather the ``rows`` that no distance or rule tells apart."""
        return group_identical([*self.embedding.columns, *self._rule_columns], rows)

    def ordered_arms(self, target_arm: bool, seed: int) -> tuple[Ints, Ints]:
        """The targets and the other arm, each in an order that shuffling the data leaves alone."""
        keys = self._rule_columns
        # A regression's score adds nothing to the covariates but rounding.
        if self.score is not None and self.score.index is None:
            keys.append(self.score.values)
        order = canonical_order(self.sample, seed, keys)
        is_target = self.sample.treated[order] == target_arm
        return order[is_target], order[~is_target]

    def supplied_costs(self, targets: Ints, pool: Ints) -> Floats | None:
        """A supplied matrix's distances from ``targets`` to ``pool``; infinite if forbidden."""
        if self.metric.matrix is None:
            return None
        target_arm = bool(self.sample.treated[targets[0]])
        down = np.searchsorted(self.sample.arm(target_arm), targets)
        across = np.searchsorted(self.sample.arm(not target_arm), pool)
        matrix = self.metric.matrix if target_arm else self.metric.matrix.T
        costs: Floats = matrix[np.ix_(down, across)]
        costs[costs > self.limits.radius] = np.inf
        if self.strata is not None:
            costs[self.strata[targets, None] != self.strata[pool]] = np.inf
        for caliper, precision in zip(self.calipers, self.limits.precisions, strict=True):
            values = caliper.values
            allowed = are_within(values[targets, None], values[pool], caliper.width, precision)
            costs[~allowed] = np.inf
        for codes in self.anti_exact:
            costs[codes[targets, None] == codes[pool]] = np.inf
        return costs

    def explain(self, lost: Ints, target_arm: bool, *, used_up: bool) -> list[tuple[str, Ints]]:
        """Say which rule left each of the ``lost`` targets without a match.

        ``used_up`` is whether other targets may have taken its possible matches.
        """
        other = arm_name(not target_arm)
        pool = self.sample.arm(not target_arm)
        reasons = []
        if self.strata is not None and len(lost):
            alone = ~np.isin(self.strata[lost], self.strata[pool])
            reasons.append((f"no {other} has the same {', '.join(self.exact)}", lost[alone]))
            lost = lost[~alone]
        for caliper, precision in zip(self.calipers, self.limits.precisions, strict=True):
            if len(lost) and self._can_tell_calipers_apart:
                alone = ~self._has_value_within(caliper, precision, lost, pool)
                reasons.append((f"no {other} is within the caliper on {caliper.name}", lost[alone]))
                lost = lost[~alone]
        if self.rules:
            lack = f"meets the {' and the '.join(self.rules)}"
        else:
            lack = "is left" if used_up else "is allowed"
        whom = f"unused {other}" if used_up else other
        return [*reasons, (f"no {whom} {lack}", lost)]

    @property
    def _can_tell_calipers_apart(self) -> bool:
        """Of a large pool, the controls that meet one rule but not another may not be held."""
        return self.sample.pool is None or len(self.rules) == 1 + bool(self.exact)

    def _has_value_within(
        self, caliper: ColumnCaliper, precision: float, rows: Ints, pool: Ints
    ) -> Bools:
        """For each of ``rows``, whether its stratum of the ``pool`` has a unit in the caliper."""
        # Complex numbers sort by their real part first: here by stratum, and then by value.
        keys = caliper.values if self.strata is None else self.strata + 1j * caliper.values
        offered = np.sort(keys[pool])
        place = np.searchsorted(offered, keys[rows])
        found = np.zeros(len(rows), bool)
        for beside in (offered.take(place - 1, mode="clip"), offered.take(place, mode="clip")):
            values = beside if self.strata is None else beside.imag
            is_near = are_within(caliper.values[rows], values, caliper.width, precision)
            if self.strata is not None:
                is_near &= beside.real == self.strata[rows]
            found |= is_near
        return found

    @property
    def _rule_columns(self) -> list[Floats | Ints]:
        strata = [] if self.strata is None else [self.strata]
        return [*strata, *(caliper.values for caliper in self.calipers), *self.anti_exact]


def build_space(
    sample: Sample,
    metric: Metric,
    calipers: Sequence[Caliper] = (),
    exact: Sequence[str] = (),
    anti_exact: Sequence[str] = (),
    seed: int = 0,
) -> Space:
    """Read the columns that the rules name, and settle each caliper's width."""
    rules = []
    if exact:
        rules.append(f"exact match on {listing(exact)}")
    if anti_exact:
        rules.append(f"anti-exact match on {listing(anti_exact)}")
    metric = replace(metric, embedding=metric.embedding.safe_from_outliers())
    space = Space(
        sample=sample,
        metric=metric,
        limits=Limits(slack=metric.slack),
        strata=strata_of(level_codes(sample, exact)) if exact else None,
        exact=tuple(exact),
        anti_exact=tuple(level_codes(sample, anti_exact, must_differ=True)),
        score=metric.score,
        rules=tuple(rules),
        findings=metric.findings,
    )
    for caliper in calipers:
        if isinstance(caliper.on, str):
            space = _with_column_caliper(space, caliper, caliper.on)
        elif isinstance(caliper.on, Propensity):
            space = _with_score_caliper(space, caliper, caliper.on.fit(sample, seed))
        else:
            space = _with_distance_caliper(space, caliper)
    return space


def _table(columns: Sequence[NDArray[Any]], rows: Ints) -> NDArray[Any] | None:
    return np.column_stack([column[rows] for column in columns]) if columns else None


def _with_column_caliper(space: Space, caliper: Caliper, name: str) -> Space:
    variable = space.sample.variable(name, "caliper column", allow_gaps=True)
    if variable.kind == "category":
        raise MatchwiseError(
            f"A caliper needs numbers or dates, but {variable.name!r} holds categories. "
            "Match on it with exact=."
        )
    observed = variable
    if variable.filled is not None:
        space = _keeping_gaps_apart(space, variable.name, variable.filled)
        observed = variable.take(np.flatnonzero(~variable.filled))
    if caliper.sd:
        refuse_inflated_sd(observed.values, [observed])
    space, width = _announced(space, caliper, variable.name, observed.values)
    on_column = ColumnCaliper(variable.name, variable.values, width)
    return _requiring(space, on_column, caliper_precision(variable))


def _keeping_gaps_apart(space: Space, name: str, gaps: Bools) -> Space:
    """A gap is not known to be near any value, so units with one may pair only with each other."""
    if np.count_nonzero(~gaps) < 2:
        raise MatchwiseError(f"{name!r} is missing for nearly every unit. Remove its caliper.")
    count = int(gaps.sum())
    message = (
        f"The caliper cannot apply to the {count:,} units that lack {name!r}, so they may be "
        "matched only to each other."
    )
    note = Finding("caliper_gaps", message, {"column": name, "units": count}, "note")
    strata = [] if space.strata is None else [space.strata]
    return replace(
        space,
        strata=strata_of([*strata, gaps.astype(np.int64)]),
        exact=(*space.exact, f"presence or absence of {name}"),
        findings=(*space.findings, note),
    )


def _with_score_caliper(space: Space, caliper: Caliper, score: Score) -> Space:
    if caliper.sd:
        refuse_inflated_sd(score.values, space.sample.covariates.numeric)
    name = score.model.name
    space, width = _announced(space, caliper, name, score.values)
    on_column = ColumnCaliper(name, score.values, width + score_slack(score))
    space = replace(space, score=space.score or score)
    return _requiring(space, on_column, caliper_precision(score_variable(score)))


def _with_distance_caliper(space: Space, caliper: Caliper) -> Space:
    score = space.metric.score
    if score is None:
        space, width = _announced(space, caliper, "the distance", None)
    else:
        if caliper.sd:
            refuse_inflated_sd(score.values, space.sample.covariates.numeric)
        space, width = _announced(space, caliper, score.model.name, score.values)
    radius = width * (1 + space.rounding.precision) + space.limits.slack
    return replace(space, limits=replace(space.limits, radius=min(space.limits.radius, radius)))


def _announced(
    space: Space, caliper: Caliper, name: str, values: Floats | None
) -> tuple[Space, float]:
    """Add the caliper to the rules and findings. Also return its width in raw units."""
    width = float(caliper.width)
    in_sds = ""
    if caliper.sd and values is not None:
        pool = space.sample.pool
        width *= float(values.std(ddof=1)) if pool is None else pool.sds[name]
        in_sds = f" ({caliper.width:g} standard deviations)"
    message = f"The caliper on {name} is {width:.6g} wide{in_sds}."
    note = Finding("caliper", message, {"on": name, "width": width}, "note")
    rules = (*space.rules, f"caliper on {name}")
    space = replace(space, rules=rules, findings=(*space.findings, note))
    return space, width * (1 + ROUNDING_OF_A_GAP)


def _requiring(space: Space, caliper: ColumnCaliper, precision: float) -> Space:
    limits = replace(
        space.limits,
        widths=(*space.limits.widths, caliper.width),
        precisions=(*space.limits.precisions, precision),
    )
    return replace(space, limits=limits, calipers=(*space.calipers, caliper))
