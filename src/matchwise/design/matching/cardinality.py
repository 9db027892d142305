"""Cardinality matching (Zubizarreta, Paredes and Rosenbaum 2014)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.covariates import name_list
from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment
from matchwise.design.estimand import TARGET_ARMS, Estimand, refuse_ate
from matchwise.design.matching.greedy import match_greedily
from matchwise.design.matching.largest_subset import BalancedSample, Profiles, largest_balanced
from matchwise.design.matching.pairing import tie_findings
from matchwise.design.method import Method
from matchwise.distances.choice import fit_metric
from matchwise.distances.embedding import standardized
from matchwise.distances.space import Space, build_space
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import resolve
from matchwise.options import require_choice, require_count, require_number
from matchwise.search.neighbors.nearest import nearest
from matchwise.search.problem import Units

DEFAULT_TOLERANCE = 0.05
MOST_UNITS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Cardinality(Method):
    """Keep the largest sample whose means are balanced, then pair it by Mahalanobis distance.

    Among equally large samples, units near the other group are preferred. ``design.details`` has
    the ``bound`` on how many targets any such sample could keep, and the ``gap`` to it as a share.

    Parameters
    ----------
    tolerance
        The largest difference in means, in standard deviations of the target group. A mapping
        gives one for each covariate that it names, and 0.05 to the rest.
    neighbors
        Matches for each target kept.
    exact
        Columns in which matched units must agree.
    time_limit
        Seconds after which the solver returns its best sample so far.
    solver
        ``"integer"`` programming can prove that its sample is the largest. ``"swaps"`` is a quick
        search that cannot, but often keeps more units when there are dozens of covariates.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("psid")
    >>> method = mw.Cardinality(tolerance=0.1)
    >>> design = mw.match(data, "treat", ["age", "education"], method=method)
    >>> design.targets_kept, design.details["gap"]
    (185, 0.0)
    """

    tolerance: float | Mapping[str, float] = DEFAULT_TOLERANCE
    neighbors: int = 1
    exact: str | Sequence[str] | None = None
    time_limit: float = 60
    solver: Literal["integer", "swaps"] = "integer"

    name = "cardinality"

    def __post_init__(self) -> None:
        if isinstance(self.tolerance, Mapping):
            object.__setattr__(self, "tolerance", dict(self.tolerance))
            for tolerance in self.tolerance.values():
                require_number("tolerance", tolerance, 0, 100)
        else:
            require_number("tolerance", self.tolerance, 0, 100)
        require_count("neighbors", self.neighbors)
        require_number("time_limit", self.time_limit, 0.01)
        require_choice("solver", self.solver, ("integer", "swaps"))
        object.__setattr__(self, "exact", name_list(self.exact, "exact") or None)

    @property
    def description(self) -> str:
        within = str(self.tolerance)
        if isinstance(self.tolerance, Mapping):
            named = [f"{width} for {name}" for name, width in self.tolerance.items()]
            within = f"{', '.join(named)} and otherwise {DEFAULT_TOLERANCE}"
        search = " by a search of swaps" if self.solver == "swaps" else ""
        return (
            f"1:{self.neighbors} cardinality matching{search}{self.exact_clause}, with "
            f"standardised differences within {within} and a time limit of "
            f"{self.time_limit:g} seconds"
        )

    @property
    def citations(self) -> tuple[str, ...]:
        return ("zubizarreta2014",)

    @property
    def exact_columns(self) -> tuple[str, ...]:
        return tuple(self.exact or ())

    def fit(self, sample: Sample, target: Estimand, seed: int) -> Space:
        refuse_ate(target, "Cardinality")
        if sample.weights is not None:
            raise MatchwiseError(
                "Cardinality counts units, so it cannot use sampling weights. "
                "Leave the weights out, or use Nearest, Full or Coarsened."
            )
        if len(sample) > MOST_UNITS:
            raise MatchwiseError(
                f"Cardinality takes at most {MOST_UNITS:,} units, not {len(sample):,}. "
                "Trim the sample first, or use Nearest."
            )
        return build_space(sample, fit_metric("mahalanobis", sample), exact=self.exact_columns)

    def apply(self, space: Space, sample: Sample, target: Estimand, seed: int) -> Assignment:
        (arm,) = TARGET_ARMS[target]
        all_targets, whole_pool = space.ordered_arms(arm, seed)
        targets, pool, subset = self._select(space, all_targets, whole_pool)
        links, ties = match_greedily(space, targets, pool, self.neighbors)
        gap = 1 - len(targets) / subset.bound
        lost = np.setdiff1d(all_targets, targets)
        return Assignment(
            unit_weights=links.weights,
            structure="sets",
            links=links,
            space=space,
            lost=(("keeping it would break the balance tolerance or the ratio", lost),),
            details={"bound": subset.bound, "gap": gap, "neighbors": self.neighbors},
            findings=(*tie_findings(space, links, ties), *_gap_findings(len(targets), subset)),
        )

    def _select(self, space: Space, targets: Ints, pool: Ints) -> tuple[Ints, Ints, BalancedSample]:
        """The targets kept, the units kept from the pool, and the solver's answer."""
        target_runs = _IdenticalRuns(space, targets)
        pool_runs = _IdenticalRuns(space, pool)
        profiles = _profiles(space, target_runs, pool_runs)
        tolerances = self._tolerances(space.sample)
        subset = largest_balanced(
            profiles, tolerances, self.neighbors, self.time_limit, by_swaps=self.solver == "swaps"
        )
        if not subset.counts.any():
            raise MatchwiseError(f"Nothing matched: {self._why_empty(subset)}")
        return (
            target_runs.first_units(subset.counts[profiles.is_target]),
            pool_runs.first_units(subset.counts[~profiles.is_target]),
            subset,
        )

    def _why_empty(self, subset: BalancedSample) -> str:
        remedy = "Raise tolerance=, or balance fewer covariates."
        if self.neighbors > 1:
            remedy = "Raise tolerance=, lower neighbors=, or balance fewer covariates."
        if subset.bound == 0:
            return f"no sample within the balance tolerance exists. {remedy}"
        if subset.ran_out_of_time:
            return (
                f"no sample within the balance tolerance was found in {self.time_limit:g} "
                f"seconds. {remedy} A higher time_limit= may also find one."
            )
        return (
            "no sample within the balance tolerance was found in the solver's fixed number of "
            f"steps, although one may exist. {remedy}"
        )

    def _tolerances(self, sample: Sample) -> Floats:
        """One for each column of the covariates: a category has several."""
        covariates = sample.covariates
        if not isinstance(self.tolerance, Mapping):
            return np.full(len(covariates.columns), float(self.tolerance))
        names = [*(variable.name for variable in covariates.variables), *covariates.constants]
        given = {resolve(name, names, "covariate"): value for name, value in self.tolerance.items()}
        tolerances = [
            given.get(variable.name, DEFAULT_TOLERANCE)
            for variable in covariates.variables
            for _ in variable.expanded()
        ]
        return np.array(tolerances, float)


class _IdenticalRuns:
    """One arm's units, cut into runs of identical ones. The canonical order keeps them together."""

    def __init__(self, space: Space, rows: Ints) -> None:
        self.rows = rows
        self.starts = np.flatnonzero(np.diff(space.groups(rows).of, prepend=-1))
        self.lengths = np.diff(self.starts, append=len(rows))
        self.representatives = rows[self.starts]

    def first_units(self, counts: Ints) -> Ints:
        """The first ``counts[i]`` units of each run ``i``."""
        stops = np.repeat(self.starts + counts, self.lengths)
        return self.rows[np.arange(len(self.rows)) < stops]


def _profiles(space: Space, targets: _IdenticalRuns, pool: _IdenticalRuns) -> Profiles:
    """Describe each run, in standard deviations of the targets from their mean."""
    rows = np.concatenate([targets.representatives, pool.representatives])
    values = standardized(space.sample.covariates.columns).points()
    of_targets = values[targets.rows]
    deviations = of_targets.std(axis=0, ddof=1 if len(of_targets) > 1 else 0)
    # Where the targets do not vary, the whole sample's standard deviation serves.
    deviations[deviations <= 1e-9] = 1
    values = (values[rows] - of_targets.mean(axis=0)) / deviations
    distances = [
        _distances_to_nearest(space, targets.representatives, pool.representatives),
        _distances_to_nearest(space, pool.representatives, targets.representatives),
    ]
    # Rounding keeps the last bits, which depend on the data's units, from steering the solver.
    return Profiles(
        values=values.round(10),
        is_target=np.arange(len(rows)) < len(targets.representatives),
        counts=np.concatenate([targets.lengths, pool.lengths]),
        strata=np.zeros(len(rows), np.int64) if space.strata is None else space.strata[rows],
        distances=np.concatenate(distances).round(8),
    )


def _distances_to_nearest(space: Space, rows: Ints, others: Ints) -> Floats:
    found = nearest(Units(space.embedding.points(rows)), Units(space.embedding.points(others)), 1)
    return found.distance[found.starts[:-1]]


def _gap_findings(kept: int, subset: BalancedSample) -> list[Finding]:
    remarks = []
    if kept < subset.bound:
        remarks.append(
            f"The solver kept {kept:,} target units, and could not rule out {subset.bound:,} "
            f"(a gap of {1 - kept / subset.bound:.2%}). Balance holds either way."
        )
    if subset.ran_out_of_time:
        remarks.append(
            "The solver ran out of time, so a rerun may keep other units. Raise time_limit=."
        )
    if not remarks:
        return []
    data = {"kept": kept, "bound": subset.bound, "ran_out_of_time": subset.ran_out_of_time}
    return [Finding("solver_gap", " ".join(remarks), data, "note")]
