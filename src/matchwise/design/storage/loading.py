"""Open a saved design. ``writing`` lays out the parts that are read here."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from matchwise.data.attrition import Attrition, Removal, Unheld
from matchwise.data.covariates import Covariates, Variable, name_list
from matchwise.data.labels import read_labels
from matchwise.data.pool import Draw, Moments, Pool
from matchwise.data.sample import Sample
from matchwise.design.assignment import Assignment, NeighborRule
from matchwise.design.design import Design
from matchwise.design.estimand import Estimand
from matchwise.design.imputed import AnyDesign, ImputedDesign
from matchwise.design.links import Links
from matchwise.design.method import Method
from matchwise.design.panel.design import PanelDesign
from matchwise.design.registry import METHODS, WEIGHT_EQUATIONS
from matchwise.design.storage.archive import read_archive
from matchwise.design.storage.link_tables import saved_links
from matchwise.design.storage.panel_loading import panel_design
from matchwise.design.storage.settings import Omitted, from_setting
from matchwise.design.trimming import Trim
from matchwise.design.weights import Weights
from matchwise.distances.caliper import Caliper
from matchwise.distances.choice import Metric
from matchwise.distances.embedding import Embedding
from matchwise.distances.propensity import Propensity, Score
from matchwise.distances.score_coefficients import COEFFICIENT_SCHEMA
from matchwise.distances.space import ColumnCaliper, Space
from matchwise.distances.supplied import WeightMatrix
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame
from matchwise.io.reading import Decision
from matchwise.search.problem import Limits

Record = Mapping[str, Any]
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pl.exceptions.PolarsError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    # What zipfile raises when a damaged header claims encryption or another compression.
    RuntimeError,
)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Record, dict[str, pl.DataFrame]]]:
    """A saved file with its record and tables. What fails in the block is put down to damage."""
    try:
        file = Path(os.path.expanduser(path))  # noqa: PTH111
        yield file, *read_archive(file)
    except OSError as error:
        raise MatchwiseError(f"Could not open '{path}': {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise MatchwiseError(
            f"'{path}' is damaged, or is not a design or plan that matchwise saved. "
            "Use another copy of it, or make it and save it again."
        ) from error


def saved_design(
    file: Path, record: Record, tables: Mapping[str, pl.DataFrame]
) -> AnyDesign | PanelDesign:
    if "panel" in record:
        return _Saved(file, record, tables).panel()
    if "imputations" in record:
        return _imputed_design(file, record, tables)
    return _Saved(file, record, tables).design()


def _imputed_design(
    file: Path, record: Record, tables: Mapping[str, pl.DataFrame]
) -> ImputedDesign:
    """Each imputation is laid out as an ordinary design, with its tables in a folder."""
    designs = {}
    rows = {}
    for position, own in enumerate(record["imputations"]):
        folder = f"{position}/"
        names = [name for name in tables if name.startswith(folder)]
        own_tables = {name.removeprefix(folder): tables[name] for name in names}
        designs[own["label"]] = _Saved(file, own, own_tables).design()
        rows[own["label"]] = own_tables["places"]["row"].to_numpy()
    return ImputedDesign(designs=designs, column=record["imputation_column"], rows=rows)


@dataclass(frozen=True, kw_only=True)
class SavedMethod(Method):
    """Stands for a method with a setting that no file can hold, such as a scikit-learn model."""

    settings: str
    phrase: str
    works: tuple[str, ...]
    exact: tuple[str, ...]

    name = "saved"

    def __post_init__(self) -> None:
        object.__setattr__(self, "works", tuple(self.works))
        object.__setattr__(self, "exact", tuple(self.exact))

    @property
    def description(self) -> str:
        return self.phrase

    @property
    def citations(self) -> tuple[str, ...]:
        return self.works

    @property
    def exact_columns(self) -> tuple[str, ...]:
        return self.exact

    def fit(self, sample: Sample, target: Estimand, seed: int) -> None:
        raise MatchwiseError(
            f"This design was saved without all the settings of its method ({self.phrase}), so it "
            "cannot be matched again. Match the original data."
        )

    def apply(self, fitted: None, sample: Sample, target: Estimand, seed: int) -> Assignment:
        raise AssertionError("fit refuses first")


@dataclass(frozen=True)
class _Saved:
    path: Path
    record: Record
    tables: Mapping[str, pl.DataFrame]

    def design(self) -> Design:
        record = self.record
        data = self._data()
        sample = self._sample(record["sample"], "units", data)
        untrimmed = None
        if record["untrimmed"] is not None:
            untrimmed = self._sample(record["untrimmed"], "untrimmed", data)
        return Design.of(
            self._assignment(record["assignment"], sample),
            sample,
            saved_method(record["method"]),
            record["estimand"],
            record["seed"],
            untrimmed=untrimmed,
            fixed_columns=tuple(self.tables["data"].columns),
        )

    def panel(self) -> PanelDesign:
        method = saved_method(self.record["method"])
        return panel_design(self.record["panel"], self.tables, method, self._origin())

    def _data(self) -> Frame:
        if not self.record["data"]["is_pandas"]:
            return self.tables["data"]
        data = self.tables["data"].to_pandas()
        if "index" in self.tables:
            levels = self.tables["index"].to_pandas()
            data.index = levels.set_index(list(levels)).index
            data.index.names = _setting(self.record["data"]["index_names"])
        return data

    def _sample(self, record: Record, table: str, data: Frame) -> Sample:
        arm = self._column("rows", "arm")
        removal_of_row = self._column("rows", "removal")
        reasons = self.record["data"]["removals"][: record["removal_count"]]
        removals = tuple(
            Removal(reason, np.flatnonzero(removal_of_row == position))
            for position, reason in enumerate(reasons)
        )
        variables = tuple(
            Variable(
                about["name"], values, about["kind"], (*about["levels"],), about["precision"]
            ).completed()
            for about, values in zip(
                record["covariates"], self._numbered(table, "covariate"), strict=True
            )
        )
        arguments = _setting(record["arguments"])
        rows = self._column(table, "row")
        pool = record.get("pool")
        unheld = () if pool is None else tuple(Unheld(*each) for each in pool["unheld"])
        return Sample(
            data=data,
            labels=read_labels(data, name_list(arguments.get("id"), "id"), np.isnan(arm)),
            treatment=record["treatment"],
            treatment_sources=tuple(record["treatment_sources"]),
            attrition=Attrition(arm, removals, unheld),
            rows=rows,
            treated=arm[rows] == 1,
            covariates=Covariates(
                variables,
                tuple(record["covariate_sources"]),
                _findings(record["covariate_findings"]),
                tuple(record["constant_covariates"]),
            ),
            weights=self._optional(table, "sampling_weight"),
            cluster=record.get("cluster"),
            whole_clusters=record.get("whole_clusters", False),
            reading=(*(Decision(**decision) for decision in record["reading"]), self._origin()),
            findings=_findings(record["findings"]),
            arguments=arguments,
            pool=None if pool is None else self._pool(pool, f"{table}_draw"),
        )

    def _pool(self, record: Record, table: str) -> Pool:
        saved = record["moments"]
        arrays = {name: np.array(saved[name]) for name in ("mean", "sd", "correlation")}
        return Pool(
            size=record["size"],
            effective_controls=record["effective_controls"],
            weighted_controls=record["weighted_controls"],
            moments=Moments(**arrays, size=saved["size"], mass=saved["mass"]),
            draw=Draw(*(self._column(table, name) for name in Draw._fields)),
        )

    def _origin(self) -> Decision:
        return Decision(
            code="design_loaded",
            message="The design was loaded from this file, as it was saved.",
            source=self.path.name,
            path=str(self.path.resolve()),
        )

    def _assignment(self, record: Record, sample: Sample) -> Assignment:
        score = None if record["score"] is None else self._score(record["score"], sample)
        space = None if record["space"] is None else self._space(record["space"], sample, score)
        rule = record["neighbor_rule"]
        lost_for = self._column("units", "lost")
        return Assignment(
            unit_weights=Weights(
                self._column("units", "target_weight"), self._column("units", "donor_weight")
            ),
            structure=record["structure"],
            links=self._links(sample) if "links" in self.tables else None,
            space=space,
            score=score,
            neighbor_rule=None if rule is None else NeighborRule(**rule),
            equations=_setting(record["equations"]),
            lost=tuple(
                (reason, np.flatnonzero(lost_for == position))
                for position, reason in enumerate(record["lost"])
            ),
            details=_setting(record["details"]),
            findings=_findings(record["findings"]),
        )

    def _links(self, sample: Sample) -> Links:
        return saved_links(self.tables, self._column("units", "group"), sample.weights)

    def _score(self, record: Record, sample: Sample) -> Score:
        model = _setting(record["model"])
        coefficients = record.get("coefficients")
        regressors = None
        if record["regressors"] is not None:
            regressors = self._embedding(record["regressors"], "score_term", sample)
        return Score(
            Propensity(scale=record["scale"]) if isinstance(model, Omitted) else model,
            self._column("units", "log_odds"),
            link=record["link"],
            index=self._optional("units", "index"),
            regressors=regressors,
            terms=tuple(record["terms"]),
            supplied=self._optional("units", "probability"),
            coefficients=None
            if coefficients is None
            else partial(pl.DataFrame, coefficients, COEFFICIENT_SCHEMA),
        )

    def _space(self, record: Record, sample: Sample, score: Score | None) -> Space:
        metric = Metric(
            self._embedding(record["embedding"], "coordinate", sample),
            score=score if record["is_score"] else None,
            # Only the search needed the supplied distances, and the links keep those in use.
            matrix=np.empty((0, 0)) if record["is_supplied"] else None,
        )
        limits = _setting(record["limits"])
        calipers = zip(
            _setting(record["calipers"]), self._numbered("units", "caliper"), strict=True
        )
        return Space(
            sample=sample,
            metric=metric,
            limits=Limits(**{name: _frozen(value) for name, value in limits.items()}),
            strata=self._optional("units", "stratum"),
            exact=tuple(record["exact"]),
            calipers=tuple(
                ColumnCaliper(name, values, width) for (name, width), values in calipers
            ),
            anti_exact=tuple(self._numbered("units", "anti_exact")),
            score=score,
            rules=tuple(record["rules"]),
        )

    def _embedding(self, record: Record, prefix: str, sample: Sample) -> Embedding:
        on_covariates = record["on_covariates"]
        return Embedding(
            sample.covariates.columns if on_covariates else self._numbered("units", prefix),
            np.array(record["center"]),
            np.array(record["spread"]),
            np.array(record["transform"]),
            record["tie_unit"],
        )

    def _column(self, table: str, name: str) -> Any:
        return self.tables[table][name].to_numpy(writable=True)

    def _optional(self, table: str, name: str) -> Any:
        return self._column(table, name) if name in self.tables[table] else None

    def _numbered(self, table: str, prefix: str) -> list[Any]:
        names = [name for name in self.tables[table].columns if name.startswith(f"{prefix}_")]
        return [self._column(table, name) for name in names]


def saved_method(record: Record) -> Method:
    method: Method | Omitted = _setting(record["options"])
    if isinstance(method, Method):
        return method
    works = record["citations"]
    return SavedMethod(
        settings=str(method),
        phrase=record["description"],
        works=works,
        exact=record["exact_columns"],
    )


def _setting(saved: Any) -> Any:
    classes = (
        *METHODS.values(),
        *WEIGHT_EQUATIONS,
        Caliper,
        Propensity,
        SavedMethod,
        Trim,
        WeightMatrix,
    )
    return from_setting(saved, {each.__name__: each for each in classes})


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _findings(saved: list[dict[str, Any]]) -> tuple[Finding, ...]:
    return tuple(Finding(**finding) for finding in saved)
