"""Errors clustered on matched sets, on a column, or on both."""

from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.effects.contrast import Contrast, effective_count
from matchwise.effects.correction import Kind
from matchwise.effects.inference import Inference, Inferred
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.methods.design import Design
from matchwise.methods.strata import strata_of
from matchwise.tables.covariates import category

_FEW_CLUSTERS = 20


@dataclass(frozen=True)
class Clustered(Inference):
    """Let outcomes be correlated within matched sets, and within the groups of a column.

    Parameters
    ----------
    cluster
        A column such as school or feeder, whose units were sampled or treated together.
    """

    cluster: str | None = None

    def __post_init__(self) -> None:
        require_cluster_name(self.cluster)

    def check(self, design: Design, correction: Kind) -> None:
        if self.cluster is None and design.structure != "sets":
            why = "units are reused" if design.structure == "reuse" else "it compares whole strata"
            raise self.refusal(
                f"needs small disjoint matched sets, which this design lacks because {why}",
                "Name a column to cluster on, or leave inference out.",
            )

    def infer(self, contrast: Contrast, level: float) -> Inferred:
        design = contrast.design
        influence = contrast.influence(fit_noise=True)
        groupings, names, findings = [], [], []
        if design.structure == "sets":
            groupings.append(_with_singletons(design.matches.sets()))
            names.append("matched sets")
        if self.cluster is not None:
            codes = read_clusters(design, self.cluster)
            groupings.append(_with_singletons(codes))
            names.append(self.cluster)
            findings = few_clusters(self.cluster, codes[contrast.matches.weights > 0])
        variances, freedoms = zip(
            *(_one_way(contrast, influence, codes) for codes in groupings), strict=True
        )
        variance = variances[-1]
        if len(groupings) == 2:
            both = strata_of(groupings)
            # Cameron, Gelbach and Miller's sum can fall below either part, and even below zero.
            variance = max(sum(variances) - _one_way(contrast, influence, both)[0], min(variances))
        return Inferred(
            description=f"clustered on {' and on '.join(names)}",
            variance=variance if np.isfinite(variances).all() else np.nan,
            works=("abadie2022",) if design.structure == "sets" else (),
            degrees_of_freedom=min(freedoms),
            findings=tuple(findings),
        )


def require_cluster_name(name: object) -> None:
    if name is not None and not isinstance(name, str):
        raise MatchwiseError(f"cluster should name one column, not be {type(name).__name__}.")


def read_clusters(design: Design, name: str) -> Ints:
    """Each unit's cluster; -1 for an unused unit that has none."""
    codes = category(design.sample.column(name, "cluster column")).values
    if gaps := np.count_nonzero(np.isnan(codes) & (design.matches.weights > 0)):
        raise MatchwiseError(
            f"The cluster column {name!r} is missing for {gaps:,} matched units. "
            "Fill it in, or drop those rows before matching."
        )
    return np.nan_to_num(codes, nan=-1).astype(np.int64)


def few_clusters(name: str, codes: Ints) -> list[Finding]:
    count = int(np.count_nonzero(np.bincount(codes)))
    if count >= _FEW_CLUSTERS:
        return []
    message = (
        f"The matched units fall in only {count:,} clusters of {name!r}, too few for clustered "
        "errors to be reliable."
    )
    return [Finding("few_clusters", message, {"clusters": count})]


def _with_singletons(codes: Ints) -> Ints:
    """Give each unit outside all clusters one of its own."""
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _one_way(contrast: Contrast, influence: Floats, codes: Ints) -> tuple[float, float]:
    """The variance and its degrees of freedom. Pairs give the paired t-test's."""
    sums = np.bincount(codes, influence)
    weights, treated = contrast.matches.weights, contrast.design.sample.treated
    # A cluster pulls the mean of its arm towards itself, which hides that share of its error.
    shares = [np.bincount(codes, weights * arm) / contrast.total for arm in (treated, ~treated)]
    hidden = np.maximum(*shares)
    if hidden.max() > 1 - 1e-9:
        return np.nan, np.nan
    sizes = np.bincount(codes, contrast.outcome_weights**2)
    return float(sums**2 @ (1 / (1 - hidden))), max(effective_count(sizes) - 1, 1)
