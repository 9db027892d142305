"""The tables from which a reviewer can redo the study."""

import numpy as np
import polars as pl

from matchwise.arrays import Ints
from matchwise.data.attrition import Attrition
from matchwise.design.panel.members import CrossSection, Members
from matchwise.energy.efficiency.analysis import Analysis
from matchwise.energy.efficiency.models import LaggedMonth
from matchwise.energy.efficiency.options import LAGGED_MODELS
from matchwise.runtime import memory

_BYTES_A_ROW = 150
_GROUPS = {"participants": True, "controls": False}


def removals_by_rule(attrition: Attrition) -> pl.DataFrame:
    """A row for each rule: the homes that it removed from each group, and those then left."""
    columns: dict[str, object] = {"rule": ["Listed", *attrition.counts()]}
    for group, treated in _GROUPS.items():
        removed = np.array([0, *attrition.counts(treated).values()])
        columns[f"{group}_removed"] = removed
        columns[f"{group}_left"] = attrition.total(treated) - removed.cumsum()
    return pl.DataFrame(columns)


def dropped_homes(attrition: Attrition, ids: pl.Series) -> pl.DataFrame:
    homes, removal = attrition.dropped()
    reasons = pl.Series([reason for reason, _ in attrition.removals])
    return pl.DataFrame(
        {
            "id": ids.gather(homes),
            "treated": attrition.arm[homes].astype(bool),
            "reason": reasons.gather(removal),
        }
    )


def monthly_use(analysis: Analysis) -> pl.DataFrame:
    monthly = analysis.monthly
    _require_memory(monthly.billed_month_count)
    home, month = np.nonzero(monthly.days.T)
    days = monthly.days[month, home].astype(np.int64)
    per_day = monthly.use[month, home]
    return pl.DataFrame(
        {
            "id": analysis.homes.listed.ids.gather(home),
            "month": _month_labels(analysis, month),
            "days": days,
            "use": per_day * days,
            "per_day": per_day,
        }
    )


def pairs(analysis: Analysis) -> pl.DataFrame:
    members = analysis.members
    ids = analysis.homes.listed.ids
    listed = members.links.pairs()
    table = {
        "cohort": _month_labels(analysis, members.cohort[listed.target]),
        "participant": ids.gather(members.units[listed.target]),
        "control": ids.gather(members.units[listed.donor]),
        "distance": pl.Series(listed.distance, nan_to_null=True),
        "weight": listed.weight,
    }
    return pl.DataFrame(table).sort("participant", "distance", "control")


def weights(analysis: Analysis) -> pl.DataFrame:
    members = analysis.members
    table = {
        "id": analysis.homes.listed.ids.gather(members.units),
        "cohort": _month_labels(analysis, members.cohort),
        "treated": members.treated,
        "weight": members.links.weights.total,
    }
    keys = ["id", "cohort", "treated"]
    return pl.DataFrame(table).group_by(keys).sum().sort(keys)


def control_use(analysis: Analysis) -> dict[str, float]:
    members = analysis.members
    weight_by_home = np.bincount(members.units, members.links.weights.donor)
    return {
        "distinct": int(np.count_nonzero(weight_by_home)),
        "effective": float(weight_by_home.sum() ** 2 / (weight_by_home @ weight_by_home)),
        "most_uses": int(np.bincount(members.units, members.links.use_counts).max()),
    }


def regression_rows(analysis: Analysis) -> pl.DataFrame:
    monthly = analysis.monthly
    _require_memory(len(analysis.members.units) * monthly.panel.period_count)

    def month_table(layer: int, members: Members, rows: CrossSection, post: bool) -> pl.DataFrame:
        month = LaggedMonth.of(members, rows, monthly, analysis.options.model)
        table = {
            "stack": layer,
            "month": monthly.label(rows.period),
            "post": post,
            "id": analysis.homes.listed.ids.gather(rows.unit),
            "member": rows.member,
            "treated": rows.treated,
            "exposure": month.dose if post else 0.0,
            "use": month.use,
            "weight": month.weight,
            "size": month.size,
            **{f"baseline_{name}": values for name, values in month.baseline.items()},
        }
        return pl.DataFrame(table)

    tables = []
    for layer, members in enumerate(analysis.stack.layers):
        if analysis.options.model not in LAGGED_MODELS:
            for rows in members.baseline(monthly.panel):
                tables.append(month_table(layer, members, rows, post=False))
        for rows in members.follow_up(monthly.panel):
            tables.append(month_table(layer, members, rows, post=True))
    return pl.concat(tables)


def _month_labels(analysis: Analysis, months: Ints) -> pl.Series:
    first = int(months.min())
    labels = [analysis.monthly.label(month) for month in range(first, int(months.max()) + 1)]
    return pl.Series(labels).gather(months - first)


def _require_memory(rows: int) -> None:
    memory.require(_BYTES_A_ROW * rows, f"A table of {rows:,} rows", "Study fewer homes at once.")
