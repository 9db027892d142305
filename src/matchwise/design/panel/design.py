"""The result of matching a panel."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from matchwise.data.attrition import Attrition
from matchwise.data.covariates import Covariates
from matchwise.data.labels import read_labels
from matchwise.data.longitudinal.table import PanelTable
from matchwise.data.sample import Sample
from matchwise.design.assignment import Structure
from matchwise.design.estimand import attained
from matchwise.design.later_data import agree, join_later
from matchwise.design.method import Method
from matchwise.design.panel.balance import LagBalance
from matchwise.design.panel.lags import LaggedCovariates
from matchwise.design.panel.members import StratifiedMembers
from matchwise.design.panel.risk_sets import ControlGroup
from matchwise.design.panel.starts import LostStarts, RiskSetPlan
from matchwise.design.stack import Stack
from matchwise.design.storage.archive import destination, write_archive
from matchwise.design.storage.panel_writing import match_tables
from matchwise.design.storage.settings import to_setting
from matchwise.design.storage.writing import method_record, saved_decisions, saved_findings
from matchwise.display import Displayable, draw
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import (
    Frame,
    column,
    column_names,
    is_pandas,
    like,
    listing,
    nan_as_null,
    resolve,
    to_polars,
)
from matchwise.io.reader import frame_or_files
from matchwise.io.reading import Decision, decisions_of, findings_of
from matchwise.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelDesign(Displayable):
    """For each start of treatment, the controls that it is compared with.

    Give it to ``balance``, to ``report``, or to ``estimate``, which then takes ``horizons``.

    Parameters
    ----------
    controls
        Who could be a control: ``"not-yet"`` or ``"never"`` treated units.
    stack
        The members of each risk set that has matches.
    lost
        The starts that were left out, and why.
    term_balance
        Balance in each of the ``history``'s terms, over all risk sets.
    source_columns
        The columns of the data that the design was made from.
    """

    table: PanelTable
    history: LaggedCovariates
    method: Method
    controls: ControlGroup
    seed: int
    structure: Structure
    stack: Stack[StratifiedMembers]
    lost: Sequence[LostStarts]
    term_balance: LagBalance
    source_columns: tuple[str, ...]
    findings: tuple[Finding, ...] = ()

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The options of ``match_panel``, but for the method and the seed."""
        options = self.table.columns.given | {"controls": self.controls}
        if self.table.layout.status is None:
            return options
        return options | {"lags": self.history.lags, "anticipation": self.history.anticipation}

    @property
    def reading(self) -> tuple[Decision, ...]:
        """What was decided while reading the data."""
        return self.table.reading

    @property
    def estimand(self) -> str:
        """The ATT, or the "Feasible ATT" when some starts have no match."""
        return attained("ATT", self.targets_kept, self.targets_total)

    @cached_property
    def targets_kept(self) -> int:
        """How many starts have a match. A unit that switches on twice has two."""
        return sum(int(layer.treated.sum()) for layer in self.stack.layers)

    @property
    def targets_total(self) -> int:
        """How many starts of treatment there were, kept or not."""
        return self.targets_kept + sum(len(each.units) for each in self.lost)

    @cached_property
    def candidate_count(self) -> int:
        """How many distinct units could have been a control for some start."""
        was_candidate = np.zeros(self.stack.unit_count, bool)
        for risk_set in RiskSetPlan(self.history, self.controls, self.method.columns).risk_sets():
            if len(risk_set.treated):
                was_candidate[risk_set.candidates] = True
        return int(was_candidate.sum())

    @cached_property
    def control_count(self) -> int:
        """How many distinct units serve as controls."""
        members = self.stack.pooled
        return len(np.unique(members.units[members.links.weights.donor > 0]))

    @property
    def base_horizon(self) -> int:
        """The horizon from which changes are measured."""
        return -1 - self.history.anticipation

    def matched_horizons(self, column: str) -> range:
        """The horizons at which the design read this column as a covariate."""
        if column not in self.table.covariates.sources:
            return range(0)
        return self.history.baseline(0)

    @property
    def cohorts(self) -> Frame:
        """For each ``start``: its ``treated`` units, those ``matched``, and their ``controls``."""
        rows = [(each.cohort, len(each.units), 0, 0) for each in self.lost]
        for layer in self.stack.layers:
            treated = int(layer.treated.sum())
            controls = int(np.count_nonzero(layer.links.weights.donor))
            rows.append((int(layer.cohort[0]), treated, treated, controls))
        table = pl.DataFrame(rows, ["start", "treated", "matched", "controls"], orient="row")
        table = table.group_by("start").sum().sort("start")
        return self.labelled(dict(table.to_dict()))

    @property
    def dropped(self) -> Frame:
        """The starts that were left out: ``unit``, ``start`` and ``reason``."""
        counts = [len(each.units) for each in self.lost]
        reasons = pl.Series([each.reason for each in self.lost], dtype=pl.String)
        of_row = np.repeat(np.arange(len(counts)), counts)
        return self.labelled(
            {
                "unit": np.concatenate([np.zeros(0, np.int64), *(e.units for e in self.lost)]),
                "start": np.array([each.cohort for each in self.lost], np.int64)[of_row],
                "reason": reasons.gather(of_row),
            }
        )

    @property
    def pairs(self) -> Frame:
        """Who matched whom: ``start``, ``unit``, ``match``, ``distance`` and ``weight``."""
        if self.structure == "weights":
            raise MatchwiseError(
                "Listing pairs needs matches, but this design weights units without matching "
                "them. Use the weights in matched(), or match with a method such as Nearest."
            )
        members = self.stack.pooled
        pairs = members.links.pairs()
        return self.labelled(
            {
                "start": members.cohort[pairs.target],
                "unit": members.units[pairs.target],
                "match": members.units[pairs.donor],
                "distance": pl.Series(pairs.distance, nan_to_null=True),
                "weight": pairs.weight,
            }
        )

    def matched(self) -> Frame:
        """The units in use, once for each start in which they take part.

        Returns
        -------
        DataFrame
            ``start``, ``unit``, ``treated``, ``weight``, and the covariates and their lags.

        Examples
        --------
        >>> import matchwise as mw
        >>> panel = mw.match_panel(mw.datasets.firms(), "trained", "size", unit="firm", time="year")
        >>> panel.matched().columns
        ['start', 'unit', 'treated', 'weight', 'size_lag1']
        """
        members = self.stack.pooled
        weights = members.links.weights.total
        own = {
            "start": members.cohort,
            "unit": members.units,
            "treated": members.treated,
            "weight": weights,
        }
        for name, values in members.covariates.items():
            own[f"covariate_{name}" if name in (*own, "match") else name] = values
        return self.labelled({name: values[weights > 0] for name, values in own.items()})

    def labelled(self, columns: Mapping[str, Any]) -> Frame:
        """A result table, with periods and units written as the data writes them."""
        layout = self.table.layout
        labels = {
            "start": layout.periods.labels,
            "cohort": layout.periods.labels,
            "unit": layout.ids,
            "match": layout.ids,
        }
        named = {name: labels[name].gather(columns[name]) for name in labels if name in columns}
        return like(pl.DataFrame({**columns, **named}), self.table.data)

    def with_data(self, later: Frame) -> "PanelDesign":
        """Join columns that were measured later, by unit and period.

        Returns
        -------
        PanelDesign
            The same design. Rows for other units or periods than its own are left out.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.datasets.firms()
        >>> panel = mw.match_panel(data.drop("sales"), "trained", "size", unit="firm", time="year")
        >>> study = mw.estimate(panel.with_data(data.select("firm", "year", "sales")), "sales")
        """
        table = self.table
        ids = [name for name in (table.columns.unit, table.columns.time) if name is not None]
        rows = np.arange(len(table.data))
        by_row = Sample(
            data=table.data,
            labels=read_labels(table.data, ids),
            treatment=table.treatment,
            treatment_sources=table.treatment_sources,
            attrition=Attrition(np.zeros(len(rows))),
            rows=rows,
            treated=np.zeros(len(rows), bool),
            covariates=Covariates((), ()),
            arguments={"id": ids},
        )
        # An outcome whose lags were matched on has later values still to come.
        open_to_change = table.covariates.sources if table.columns.time else ()
        fixed = [name for name in self.source_columns if name not in open_to_change]
        joined = join_later(by_row, frame_or_files(later), fixed, continued=open_to_change)
        reading = (*table.reading, *joined.decisions)
        changed = [name for name in open_to_change if _was_changed(table.data, joined.data, name)]
        if changed:
            raise MatchwiseError(
                f"The later data has other values in {listing(changed)} than the design was made "
                "from. To analyse them, give their column another name, or match again."
            )
        return replace(
            self,
            table=replace(table, data=joined.data, reading=reading),
            findings=(*self.findings, *map(_as_warning, findings_of(joined.decisions, ()))),
        )

    def column_name(self, name: str, role: str) -> str:
        try:
            return resolve(name, column_names(self.table.data), role)
        except MatchwiseError as error:
            raise MatchwiseError(f"{error} Give columns that came later as data=.") from None

    def plot(
        self,
        kind: Literal["treatment", "flow"] = "treatment",
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw who is treated when, or the flow diagram of who was kept."""
        require_choice("kind", kind, ("treatment", "flow"))
        return draw("flow.of_design" if kind == "flow" else "panel.treatment", self, labels, ax)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the design to a ``.mw`` file, which ``matchwise.load`` opens.

        Returns
        -------
        Path
            The file. It holds the ``source_columns``, the matches and the settings.

        Examples
        --------
        >>> import matchwise as mw
        >>> panel = mw.match_panel(mw.datasets.firms(), "trained", "size", unit="firm", time="year")
        >>> mw.load(panel.save("panel.mw")).targets_kept == panel.targets_kept
        True
        """
        file = destination(path, self.reading)
        # Loading reads the covariates afresh, so later data must not have filled their gaps.
        table = self.history.table
        record = {
            "columns": to_setting(table.columns.given),
            "lags": self.history.lags,
            "anticipation": self.history.anticipation,
            "controls": self.controls,
            "seed": int(self.seed),
            "structure": self.structure,
            "periods": len(table.layout.periods),
            "is_pandas": is_pandas(table.data),
            "lost": [
                {"reason": each.reason, "cohort": int(each.cohort), "count": len(each.units)}
                for each in self.lost
            ],
            "reading": saved_decisions(decisions_of(table.data), self.source_columns),
            "findings": saved_findings(self.findings),
        }
        tables = {
            "data": to_polars(table.data, self.source_columns),
            "ids": table.layout.ids.to_frame("unit"),
            "balance": pl.DataFrame(self.term_balance._asdict()),
            **match_tables(self.stack.layers, self.lost),
        }
        write_archive(file, {"method": method_record(self.method), "panel": record}, tables)
        return file


def _was_changed(data: Frame, joined: Frame, name: str) -> bool:
    own = column(data, name)
    later = column(joined, name)
    in_both = nan_as_null(own).is_not_null() & nan_as_null(later).is_not_null()
    return not agree(own.filter(in_both), later.filter(in_both))


def _as_warning(finding: Finding) -> Finding:
    """Rows that fail to join are gaps to an event study, which would otherwise pass unnoticed."""
    return replace(finding, severity="warning")
