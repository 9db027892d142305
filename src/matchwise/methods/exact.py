"""Exact matching, or blocking."""

from dataclasses import dataclass

from matchwise.methods.design import Design, Estimand
from matchwise.methods.method import Method
from matchwise.methods.strata import strata_of, stratified
from matchwise.tables.sample import Sample


@dataclass(frozen=True, kw_only=True)
class Exact(Method):
    """Compare only units that agree on every covariate."""

    @property
    def description(self) -> str:
        return "exact matching"

    def apply(self, sample: Sample, target: Estimand, seed: int) -> Design:
        strata = strata_of([variable.values for variable in sample.covariates.variables])
        return stratified(self, sample, target, seed, strata, "has the same covariates")
