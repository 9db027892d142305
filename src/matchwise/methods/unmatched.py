"""The data as it is, for comparison."""

from dataclasses import dataclass

import numpy as np

from matchwise.methods.design import TARGET_ARMS, Design, Estimand
from matchwise.methods.matches import Matches
from matchwise.methods.method import Method
from matchwise.tables.sample import Sample


@dataclass(frozen=True, kw_only=True)
class Unmatched(Method):
    """Compare the two whole groups, as in an experiment or as a benchmark."""

    selects = False

    @property
    def description(self) -> str:
        return "no matching"

    def apply(self, sample: Sample, target: Estimand, seed: int) -> Design:
        one_stratum = np.zeros(len(sample), np.int64)
        matches = Matches.of_strata(
            one_stratum, sample.treated, TARGET_ARMS[target], sample.weights
        )
        return Design(
            sample=sample,
            method=self,
            target=target,
            matches=matches,
            structure="strata",
            seed=seed,
        )
