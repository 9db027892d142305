"""Optimal full matching: every unit in a small set."""

from dataclasses import dataclass

import numpy as np

from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment
from matchwise.design.estimand import TARGET_ARMS, Estimand
from matchwise.design.matching.optimal import assignment_problem, require_small_strata
from matchwise.design.matching.pairing import Pairing, link_pairs, paired, tie_findings
from matchwise.distances.space import Space
from matchwise.findings import Finding
from matchwise.options import require_count
from matchwise.runtime.progress import tracker
from matchwise.search.assignment import capped_full, full
from matchwise.search.assignment.problem import Solution

# Beyond these numbers of units, a cap that binds can take many minutes.
_MOST_WITH_CAP = 100_000
_MOST_WITH_CAP_ON_LINE = 50_000


@dataclass(frozen=True, kw_only=True)
class Full(Pairing):
    """Put every unit in a set of one treated unit and some controls, or the reverse.

    The distances between treated units and controls within sets have the least possible sum. Only
    units that the rules allow no partner are left out. The sets are the same for every estimand.
    ``distance``, ``caliper``, ``exact`` and ``anti_exact`` are as for every pairing method.

    Parameters
    ----------
    max_set_size
        The most units in one set, counting both groups. As many units as then fit are matched.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "education"], method=mw.Full())
    >>> len(design.matched())
    445
    """

    max_set_size: int | None = None

    name = "full"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_set_size is not None:
            require_count("max_set_size", self.max_set_size, 2)

    @property
    def description(self) -> str:
        cap = "" if self.max_set_size is None else f"in sets of at most {self.max_set_size} "
        return f"optimal full matching {cap}{self.terms}"

    @property
    def citations(self) -> tuple[str, ...]:
        return ("rosenbaum1991",)

    def apply(self, space: Space, sample: Sample, target: Estimand, seed: int) -> Assignment:
        if not space.rules and self.max_set_size is None:
            # Every unit will be matched, so refuse before the work.
            space.refuse_unresolved(np.ones(len(sample), bool))
        treated, controls = space.ordered_arms(True, seed)
        advance = tracker("Matching")
        advance(0)
        pairs = full(assignment_problem(space, treated, controls), advance)
        advance(1)
        left_out = 0
        if self.max_set_size is not None and _largest_set(pairs) > self.max_set_size:
            job = "Full matching with a max_set_size that binds"
            require_small_strata(space, job, _MOST_WITH_CAP, _MOST_WITH_CAP_ON_LINE)
            left_out = _units_in(pairs)
            most = self.max_set_size - 1
            # Any unit of either group may be the one with the most partners.
            room = most * len(sample) // len(treated)
            problem = assignment_problem(space, treated, controls, room)
            pairs = capped_full(problem, most, tracker("Matching in capped sets"))
            left_out -= _units_in(pairs)
        units_of_arm = {True: treated[pairs.query], False: controls[pairs.donor]}
        arms = TARGET_ARMS[target]
        links = link_pairs(
            sample,
            np.concatenate([units_of_arm[arm] for arm in arms]),
            np.concatenate([units_of_arm[not arm] for arm in arms]),
            np.tile(pairs.distance, len(arms)),
        )
        return paired(
            space,
            target,
            links,
            "sets",
            can_run_out=left_out > 0,
            findings=[*tie_findings(space, links), *self._cap_findings(left_out)],
            details={"total_distance": float(pairs.distance.sum())},
        )

    def _cap_findings(self, left_out: int) -> list[Finding]:
        if not left_out:
            return []
        message = (
            f"With max_set_size={self.max_set_size}, no set has room for {left_out:,} of the units "
            "that have a possible partner. Raise it to keep them."
        )
        return [Finding("sets_capped", message, {"left_out": left_out}, "note")]


def _largest_set(pairs: Solution) -> int:
    partners = np.concatenate([np.bincount(pairs.query), np.bincount(pairs.donor)])
    return 1 + int(partners.max(initial=0))


def _units_in(pairs: Solution) -> int:
    return len(np.unique(pairs.query)) + len(np.unique(pairs.donor))
