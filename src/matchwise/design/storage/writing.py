"""Lay a design out as a record and tables. ``loading`` mirrors this, part by part."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment
from matchwise.design.method import Method
from matchwise.design.storage.link_tables import link_tables
from matchwise.design.storage.settings import to_setting
from matchwise.distances.embedding import Embedding
from matchwise.distances.propensity import Score
from matchwise.distances.space import Space
from matchwise.findings import Finding
from matchwise.io.frames import is_pandas, to_polars
from matchwise.io.reading import Decision

Record = dict[str, Any]
Remark = TypeVar("Remark", Decision, Finding)


class Contents:
    """Gathers the tables of a file, while each method returns its part of the record."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.tables: dict[str, pl.DataFrame] = {}

    def data(self, sample: Sample) -> Record:
        """The user's own columns, for every row, and the index if that names the units."""
        self.tables["data"] = to_polars(sample.data, self.columns)
        index_names = None
        if sample.labels.ids is None and not sample.labels.are_positions:
            index = sample.data.index
            numbered = index.set_names([f"level_{level}" for level in range(index.nlevels)])
            self.tables["index"] = to_polars(numbered.to_frame(index=False))
            index_names = to_setting(list(index.names))
        rows, removal = sample.attrition.dropped()
        removal_of_row = np.full(len(sample.attrition.arm), -1)
        removal_of_row[rows] = removal
        self._put("rows", arm=sample.attrition.arm, removal=removal_of_row)
        return {
            "is_pandas": is_pandas(sample.data),
            "index_names": index_names,
            "removals": [reason for reason, _ in sample.attrition.removals],
        }

    def sample(self, sample: Sample, table: str) -> Record:
        covariates = sample.covariates
        self._put(table, row=sample.rows, sampling_weight=sample.weights)
        self._put_numbered(table, "covariate", (v.observed for v in covariates.variables))
        return {
            "treatment": sample.treatment,
            "treatment_sources": sample.treatment_sources,
            "cluster": sample.cluster,
            "whole_clusters": sample.whole_clusters,
            "removal_count": len(sample.attrition.removals),
            "arguments": to_setting(sample.arguments),
            "reading": saved_decisions(sample.reading, self.columns),
            "findings": saved_findings(sample.findings),
            "covariates": [
                {"name": v.name, "kind": v.kind, "levels": v.levels, "precision": v.precision}
                for v in covariates.variables
            ],
            "covariate_sources": covariates.sources,
            "covariate_findings": _plain(covariates.findings),
            "constant_covariates": covariates.constants,
            "pool": self._pool(sample, table),
        }

    def assignment(self, assignment: Assignment, sample: Sample) -> Record:
        weights = assignment.unit_weights
        lost = np.full(len(sample), -1)
        for position, (_, units) in enumerate(assignment.lost):
            lost[units] = position
        self._put("units", target_weight=weights.target, donor_weight=weights.donor, lost=lost)
        links = assignment.links
        if links is not None:
            self._put("units", group=links.group)
            self.tables |= link_tables(links)
        rule = assignment.neighbor_rule
        return {
            "structure": assignment.structure,
            "lost": [reason for reason, _ in assignment.lost],
            "neighbor_rule": None if rule is None else _plain(rule),
            "score": None if assignment.score is None else self._score(assignment.score, sample),
            "space": None if assignment.space is None else self._space(assignment.space),
            "equations": to_setting(assignment.equations),
            "details": to_setting(assignment.details),
            "findings": saved_findings(assignment.findings),
        }

    def _pool(self, sample: Sample, table: str) -> Record | None:
        """What later steps need to know of a pool that is not held."""
        pool = sample.pool
        if pool is None or pool.draw is None:
            return None
        self._put(f"{table}_draw", **pool.draw._asdict())
        return {
            "size": pool.size,
            "effective_controls": pool.effective_controls,
            "weighted_controls": pool.weighted_controls,
            "moments": {
                name: np.asarray(value).tolist() for name, value in vars(pool.moments).items()
            },
            "unheld": sample.attrition.unheld,
        }

    def _score(self, score: Score, sample: Sample) -> Record:
        self._put("units", log_odds=score.log_odds, index=score.index, probability=score.supplied)
        coefficients = score.coefficients
        regressors = None
        if score.regressors is not None:
            regressors = self._embedding(score.regressors, "score_term", sample)
        return {
            "model": to_setting(score.model),
            "scale": score.model.scale,
            "link": score.link,
            "terms": score.terms,
            "regressors": regressors,
            "coefficients": None if coefficients is None else _plain(coefficients().to_dicts()),
        }

    def _space(self, space: Space) -> Record:
        self._put("units", stratum=space.strata)
        self._put_numbered("units", "caliper", (caliper.values for caliper in space.calipers))
        self._put_numbered("units", "anti_exact", space.anti_exact)
        return {
            "embedding": self._embedding(space.embedding, "coordinate", space.sample),
            "is_score": space.metric.score is not None,
            "is_supplied": space.metric.matrix is not None,
            "limits": to_setting(asdict(space.limits)),
            "calipers": [to_setting([caliper.name, caliper.width]) for caliper in space.calipers],
            "exact": space.exact,
            "rules": space.rules,
        }

    def _embedding(self, embedding: Embedding, prefix: str, sample: Sample) -> Record:
        on_covariates = _are_equal(embedding.columns, sample)
        if not on_covariates:
            self._put_numbered("units", prefix, embedding.columns)
        return {
            "on_covariates": on_covariates,
            "center": embedding.center.tolist(),
            "spread": embedding.spread.tolist(),
            "transform": embedding.transform.tolist(),
            "tie_unit": embedding.tie_unit,
        }

    def _put(self, table: str, **columns: Any) -> None:
        present = [
            pl.Series(name, values) for name, values in columns.items() if values is not None
        ]
        if present:
            self.tables[table] = pl.DataFrame([*self.tables.get(table, ()), *present])

    def _put_numbered(self, table: str, prefix: str, columns: Iterable[Any]) -> None:
        self._put(table, **{f"{prefix}_{number}": values for number, values in enumerate(columns)})


def method_record(method: Method) -> Record:
    """Its declarations go beside its options, for when those cannot rebuild it."""
    return {
        "options": to_setting(method),
        "description": method.description,
        "citations": method.citations,
        "exact_columns": method.exact_columns,
    }


def saved_decisions(reading: Iterable[Decision], columns: Sequence[str]) -> Any:
    """Without what would tell of other columns, or of the machine's folders."""
    kept = [
        replace(_without_quoted_rows(decision), path=None)
        for decision in reading
        if decision.column in (None, *columns) and decision.code != "design_loaded"
    ]
    return _plain(kept)


def saved_findings(findings: Iterable[Finding]) -> Any:
    return _plain(list(map(_without_quoted_rows, findings)))


def _without_quoted_rows(remark: Remark) -> Remark:
    """A row of totals that was left out may show the sum of an outcome."""
    if remark.code != "rows_left_out" or ": " not in remark.message:
        return remark
    return replace(remark, message=remark.message.partition(": ")[0] + ".")


def _are_equal(columns: Sequence[Floats], sample: Sample) -> bool:
    """Whether ``columns`` are the covariates themselves, and need not be saved again."""
    variables = sample.covariates.variables
    widths = [len(v.levels) if len(v.levels) > 2 else 1 for v in variables]
    if sum(widths) != len(columns):
        return False
    return all(map(np.array_equal, columns, sample.covariates.columns))


def _plain(value: Any) -> Any:
    """Findings, decisions and the like as JSON values; a number that is not finite is null."""

    def convert(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, Mapping):
            return dict(item)
        return asdict(item) if hasattr(item, "__dataclass_fields__") else str(item)

    return json.loads(json.dumps(value, default=convert), parse_constant=lambda _: None)
