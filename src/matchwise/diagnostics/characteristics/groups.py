"""The groups that Table 1 describes, for an ordinary design or a panel's."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.columns import ColumnReader
from matchwise.data.covariates import Variable
from matchwise.data.gaps import is_indicator, require_finite_or_missing
from matchwise.design.design import Design
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.starts import RiskSetPlan
from matchwise.diagnostics.balance.terms import Term
from matchwise.diagnostics.balance.weighting import Weighting
from matchwise.io.frames import column_names, resolve


class Characteristic(NamedTuple):
    """A completed variable. In a panel, ``lag`` counts periods before the start of treatment."""

    variable: Variable
    lag: int | None = None


class DescribedGroups(ABC):
    """Each stage's weights over the same units, and those units' values.

    ``declared`` holds variables as the design read them, where ``C(x)`` made ``x`` a category.
    """

    stages: Mapping[str, Weighting]
    default_columns: Sequence[str]
    declared: Mapping[str, Variable]
    reader: ColumnReader

    def name_of(self, name: str) -> str:
        """The spelling of a column, or of a term of a formula."""
        return resolve(name, list(dict.fromkeys([*column_names(self.reader.data), *self.declared])))

    @abstractmethod
    def characteristics(self, name: str) -> list[Characteristic]:
        """There are several for a column of vectors, and for a panel's lags."""


class SampleGroups(DescribedGroups):
    def __init__(
        self, design: Design, terms: Sequence[Term], stages: Mapping[str, Weighting]
    ) -> None:
        sample = design.before
        single = [term for term in terms if term.second is None and not is_indicator(term.first)]
        self.stages = stages
        self.rows = sample.rows
        self.reader = sample.reader()
        self.declared = {term.first.name: term.first for term in single}
        self.default_columns = [
            *sample.covariates.sources,
            *design.method.exact_columns,
            *(term.first.name for term in single if term.role == "extra"),
        ]

    def characteristics(self, name: str) -> list[Characteristic]:
        if name in self.declared:
            return [Characteristic(self.declared[name])]
        return [Characteristic(_at(whole, self.rows)) for whole in self.reader.variables(name)]


class PanelGroups(DescribedGroups):
    """A unit counts once for each base period in which it is treated or could be a control.

    Before matching, each cohort's candidates together weigh as much as its treated units.
    """

    def __init__(self, design: PanelDesign) -> None:
        table = design.table
        self.history = design.history
        self.reader = table.reader
        self.default_columns = table.covariates.sources
        self.declared = {each.name: each for each in table.covariates.variables}
        weights = _panel_weights(design)
        in_use = {key: np.flatnonzero(each.any(axis=0)) for key, each in weights.items()}
        counts = [len(units) for units in in_use.values()]
        self.units = np.concatenate(list(in_use.values()))
        self.base_periods = np.repeat([period for period, _ in in_use], counts)
        treated = np.repeat([is_treated for _, is_treated in in_use], counts)
        before, after = np.hstack([weights[key][:, units] for key, units in in_use.items()])
        self.stages = {"before": Weighting(treated, before), "after": Weighting(treated, after)}

    def characteristics(self, name: str) -> list[Characteristic]:
        if name not in self.declared:
            return [self._lagged(whole, 0) for whole in self.reader.variables(name)]
        depths = [lag.depth for lag in self.history.lagged if lag.column.name == name]
        whole = self.declared[name]
        whole = replace(whole, values=whole.observed, filled=None)
        return [self._lagged(whole, depth) for depth in depths]

    def _lagged(self, whole: Variable, depth: int) -> Characteristic:
        layout = self.history.table.layout
        variable = _at(whole, layout.rows[self.base_periods - depth, self.units])
        if not layout.varies(whole.values).any():
            return Characteristic(variable)
        return Characteristic(variable, self.history.anticipation + 1 + depth)


def _at(whole: Variable, rows: Ints) -> Variable:
    require_finite_or_missing([whole], rows)
    return whole.take(rows).completed()


def _panel_weights(design: PanelDesign) -> dict[tuple[int, bool], Floats]:
    """For each base period and arm, every unit's weight before matching and after."""
    table = design.table
    unit_count = design.stack.unit_count
    weights: dict[tuple[int, bool], Floats] = defaultdict(lambda: np.zeros((2, unit_count)))
    layers = {
        (layer.cohort[0], unit): layer
        for layer in design.stack.layers
        for unit in layer.units[layer.treated]
    }
    for risk_set in RiskSetPlan(design.history, design.controls, design.method.columns).risk_sets():
        starts = ((risk_set.cohort, unit) for unit in risk_set.treated)
        matched = next((layers[start] for start in starts if start in layers), None)
        if matched is None:
            continue
        period = risk_set.baseline[-1]
        for is_treated, units in ((True, risk_set.treated), (False, risk_set.candidates)):
            before, after = weights[period, is_treated]
            mass = np.ones(len(units))
            if table.weights is not None:
                mass = table.weights.values[table.layout.rows[period][units]]
            before[units] += mass / mass.sum() * len(risk_set.treated)
            in_arm = matched.treated == is_treated
            mass = matched.links.weights.total[in_arm]
            after[matched.units[in_arm]] += mass / mass.sum() * matched.treated.sum()
    return weights
