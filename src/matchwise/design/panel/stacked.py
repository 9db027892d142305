"""The members of a panel design as one ordinary design, with a row for each."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from matchwise.data.attrition import Attrition
from matchwise.data.covariates import Covariates, Variable
from matchwise.data.labels import Labels
from matchwise.data.sample import Sample
from matchwise.design.design import Design
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.members import StratifiedMembers
from matchwise.distances.choice import Metric
from matchwise.distances.embedding import standardized
from matchwise.distances.space import Space
from matchwise.search.problem import Limits


def stacked_design(
    design: PanelDesign, members: StratifiedMembers, more: Sequence[pl.Series] = ()
) -> Design:
    """Risk sets become exact strata, and units clusters. ``more`` columns join its data."""
    table = design.table
    cluster = str(table.columns.cluster or table.columns.unit or "unit")
    arms = pl.Series(table.treatment, members.treated)
    data = pl.DataFrame([arms, pl.Series(cluster, table.clusters[members.units]), *more])
    data = data.with_columns(
        series for series in _exact_columns(design, members) if series.name not in data.columns
    )
    variables = [Variable(name, values) for name, values in members.covariates.items()]
    varying = tuple(variable for variable in variables if not variable.is_constant)
    is_weighting = design.structure == "weights"
    weights = None
    if table.weights is not None:
        weights = table.weights.values[table.layout.rows[members.baseline_stop - 1, members.units]]
    sample = Sample(
        data=data,
        labels=Labels(data),
        treatment=arms.name,
        treatment_sources=(arms.name,),
        attrition=Attrition(members.treated.astype(float)),
        rows=np.arange(len(data)),
        treated=members.treated,
        covariates=Covariates(varying, sources=()),
        weights=weights,
        cluster=cluster,
    )
    space = None
    if varying:
        strata = members.stratum - members.stratum.min()
        space = Space(
            sample=sample,
            metric=Metric(standardized(sample.covariates.columns)),
            limits=Limits(),
            strata=strata if strata.any() else None,
        )
    return Design(
        unit_weights=members.links.weights,
        structure=design.structure,
        links=None if is_weighting else members.links,
        space=space,
        sample=sample,
        method=design.method,
        target="ATT",
        seed=design.seed,
        fixed_columns=(arms.name, cluster),
    )


def _exact_columns(design: PanelDesign, members: StratifiedMembers) -> Iterator[pl.Series]:
    """The method's exact columns, as they stood when each member was matched."""
    names = design.method.exact_columns
    rows = design.table.layout.rows
    base_period = members.baseline_stop - 1
    for series in design.history.columns_of(names):
        yield series.gather(rows[base_period, members.units])
    for lag in design.history.lagged:
        if lag.periods_before is not None and lag.name in names:
            yield pl.Series(
                lag.name, lag.column.values[rows[base_period - lag.depth, members.units]]
            )
