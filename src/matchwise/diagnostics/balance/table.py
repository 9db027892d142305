"""The balance table: a row for each term and stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from matchwise.arrays import Ints
from matchwise.data.covariates import Variable
from matchwise.diagnostics.balance.bootstrap_ks import bootstrap_ks
from matchwise.diagnostics.balance.differences import differences, row_names, smd_denominator
from matchwise.diagnostics.balance.terms import Term
from matchwise.diagnostics.balance.weighting import Weighting
from matchwise.runtime.progress import tracker
from matchwise.runtime.threads import in_parallel

_TEXT_COLUMNS = ("covariate", "stage", "sd_of", "role", "kind", "subgroup")


@dataclass(frozen=True, eq=False)
class Subset:
    """Weightings by the name of their stage, over the whole sample or one subgroup's ``rows``."""

    stages: Mapping[str, Weighting]
    subgroup: str | None = None
    rows: Ints | None = None


def balance_table(
    terms: Sequence[Term],
    subsets: Sequence[Subset],
    before: Weighting,
    target: str,
    bootstrap: int = 0,
    seed: int = 0,
) -> pl.DataFrame:
    """Rows come by subset, stage and term. All share the denominators of ``before``."""

    def rows_of(term: Term) -> list[dict[str, Any]]:
        """The term's rows, as columns, for each subset and stage."""
        variable = term.variable()
        if variable is None:
            return []
        names = row_names(variable)
        denominator = smd_denominator(variable, before, target)
        pieces = []
        for subset in subsets:
            within = variable
            if subset.rows is not None:
                filled = None if variable.filled is None else variable.filled[subset.rows]
                within = replace(variable, values=variable.values[subset.rows], filled=filled)
            found = differences(within, list(subset.stages.values()))
            for (stage, weighting), difference in zip(subset.stages.items(), found, strict=True):
                piece: dict[str, Any] = {
                    "covariate": names,
                    "stage": [stage] * len(names),
                    "mean_treated": difference.mean_treated,
                    "mean_control": difference.mean_control,
                    "smd": denominator.standardise(difference.gap),
                    "variance_ratio": difference.variance_ratio,
                    "ks": difference.ks,
                    "p_value": difference.p_value,
                    "ecdf_mean": difference.ecdf_mean,
                    "difference": difference.gap,
                    "sd": denominator.sd,
                    "sd_of": denominator.source,
                    "role": [term.role] * len(names),
                    "kind": [_kind(variable)] * len(names),
                }
                if bootstrap:
                    piece["ks_p_value"] = bootstrap_ks(within, weighting, bootstrap, seed)
                if subset.subgroup is not None:
                    piece = {"subgroup": [subset.subgroup] * len(names)} | piece
                pieces.append(piece)
        return pieces

    by_term = filter(None, in_parallel(rows_of, terms, tracker("Checking balance")))
    by_stage = zip(*by_term, strict=True)
    pieces = [piece for stage in by_stage for piece in stage]
    return pl.DataFrame([_column(name, [piece[name] for piece in pieces]) for name in pieces[0]])


def _kind(variable: Variable) -> str:
    if variable.levels:
        return "level"
    return "binary" if variable.kind == "number" and variable.is_binary else variable.kind


def _column(name: str, pieces: list[Any]) -> pl.Series:
    if name in _TEXT_COLUMNS:
        return pl.Series(name, [text for piece in pieces for text in piece], pl.String)
    return pl.Series(name, np.concatenate(pieces), pl.Float64, nan_to_null=True)
