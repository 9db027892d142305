"""Rebuild a saved panel design. Its data is laid out afresh, and its matches are as saved."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from matchwise.data.longitudinal.table import PanelColumns, read_panel_table
from matchwise.design.method import Method
from matchwise.design.panel.balance import LagBalance
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.lags import LaggedCovariates
from matchwise.design.panel.members import StratifiedMembers
from matchwise.design.panel.starts import LostStarts
from matchwise.design.stack import Stack
from matchwise.design.storage.link_tables import saved_links
from matchwise.design.storage.panel_writing import MEMBER_FIELDS
from matchwise.design.storage.settings import from_setting
from matchwise.findings import Finding
from matchwise.io.reading import Decision
from matchwise.io.recorded import with_decisions


def panel_design(
    record: Mapping[str, Any], tables: Mapping[str, pl.DataFrame], method: Method, origin: Decision
) -> PanelDesign:
    decisions = [*(Decision(**decision) for decision in record["reading"]), origin]
    data: Any = with_decisions(tables["data"], decisions)
    if record["is_pandas"]:
        data = data.to_pandas()
    table = read_panel_table(data, PanelColumns(**from_setting(record["columns"], {})))
    if not table.layout.ids.cast(pl.String).equals(tables["ids"]["unit"].cast(pl.String)):
        raise ValueError("other units")
    if len(table.layout.periods) != record["periods"]:
        raise ValueError("other periods")
    history = LaggedCovariates(table, record["lags"], record["anticipation"])
    counts = [each["count"] for each in record["lost"]]
    lost_units = np.split(tables["lost"]["unit"].to_numpy(), np.cumsum(counts, dtype=np.int64))
    return PanelDesign(
        table=table,
        history=history,
        method=method,
        controls=record["controls"],
        seed=record["seed"],
        structure=record["structure"],
        stack=Stack(list(_layers(tables, history)), len(table.clusters)),
        lost=[
            LostStarts(each["reason"], each["cohort"], units)
            for each, units in zip(record["lost"], lost_units, strict=False)
        ],
        term_balance=LagBalance(
            *(tables["balance"][name].to_numpy() for name in LagBalance._fields)
        ),
        source_columns=tuple(tables["data"].columns),
        findings=tuple(Finding(**finding) for finding in record["findings"]),
    )


def _layers(
    tables: Mapping[str, pl.DataFrame], history: LaggedCovariates
) -> Iterator[StratifiedMembers]:
    parts = [tables[name].partition_by("risk_set") for name in ("members", "links", "groups")]
    for members, ends, groups in zip(*parts, strict=True):
        links = saved_links(
            {"links": ends, "groups": groups},
            members["group"].to_numpy(),
            members["mass"].to_numpy(),
        )
        arrays: dict[str, Any] = {name: members[name].to_numpy() for name in MEMBER_FIELDS}
        baseline = history.baseline(int(arrays["cohort"][0]))
        terms = history.inputs(history.table.layout.panel, baseline, arrays["units"], ()).terms
        yield StratifiedMembers(
            **arrays, links=links, covariates=history.summarize(baseline, terms)
        )
