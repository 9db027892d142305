"""A plan: a comparison group, its checks and its power."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from matchwise.design.method import Method
from matchwise.design.storage.archive import destination, write_archive
from matchwise.design.storage.link_tables import link_tables, saved_links
from matchwise.design.storage.loading import saved_method
from matchwise.design.storage.settings import from_setting, to_setting
from matchwise.design.storage.writing import method_record, saved_decisions, saved_findings
from matchwise.display import Displayable, draw
from matchwise.energy.efficiency.impact import SavingsEstimate
from matchwise.energy.efficiency.options import Options
from matchwise.energy.inputs.bills.options import Fuel
from matchwise.energy.inputs.participants import Recruitment
from matchwise.energy.planning.group import ComparisonGroup
from matchwise.energy.planning.options import PowerOptions
from matchwise.energy.planning.power import minimum_detectable_percent, power_of
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, is_pandas, like, to_polars
from matchwise.io.reading import Decision, shown_name
from matchwise.options import require_choice, require_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BY_SIZE_COLUMNS = {
    "participants": pl.Int64,
    "controls": pl.Int64,
    "percent_std_error": pl.Float64,
    "minimum_detectable_percent": pl.Float64,
    "minimum_detectable": pl.Float64,
    "draws": pl.Int64,
}
_POWER_COLUMNS = {"participants": pl.Int64, "percent": pl.Float64, "power": pl.Float64}
# What a file holds of a plan, beside its method and its group.
_SAVED_SETTINGS = (
    "design",
    "fuel",
    "unit",
    "participants",
    "controls",
    "power_months",
    "placebo",
    "columns",
    "options",
    "power_options",
)
_SAVED_TABLES = ("balance", "attrition", "cleaning", "dropped")
_LOADED = "design_loaded"
_SAVED_CLASSES = (Options, PowerOptions, SavingsEstimate)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan(Displayable):
    """A comparison group that was chosen from baseline bills alone, for ``savings(plan=)``.

    Parameters
    ----------
    design
        ``"opt-in"`` or ``"randomized"``.
    fuel, unit
        What the figures measure. Of two fuels that is electricity, and ``fuels`` has both.
    participants, controls
        The distinct homes in each role.
    power_months
        The months of savings for which power is given; 0 if the bills are too few to give any.
    placebo
        The savings found in the last months of the baseline, when those are withheld from matching.
    balance
        Baseline use and its gap before and after matching, by month.
    attrition, cleaning, dropped
        The homes and the bills that each rule removed, and the participants that it left out.
    draws
        The placebo studies behind the power, one to a row.
    columns
        The column that was taken for each role.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_bills(200, 800, months_before=24)
    >>> plan = mw.energy.plan(data.bills, data.participants, design="opt-in", sizes=[100])
    >>> plan.by_size["participants"].to_list()
    [100, 200]
    """

    design: Recruitment
    fuel: Fuel
    unit: str
    participants: int
    controls: int
    power_months: int
    placebo: SavingsEstimate | None
    balance: Frame
    attrition: Frame
    cleaning: Frame
    columns: dict[str, str]
    findings: tuple[Finding, ...]
    reading: tuple[Decision, ...]
    dropped: Frame = field(repr=False)
    method: Method = field(repr=False)
    options: Options = field(repr=False)
    power_options: PowerOptions = field(repr=False)
    group: ComparisonGroup = field(repr=False)
    draws: pl.DataFrame = field(repr=False)
    inputs: Mapping[str, Frame] = field(default_factory=dict, repr=False)
    other_fuels: tuple["Plan", ...] = field(default=(), repr=False)

    @property
    def fuels(self) -> dict[str, "Plan"]:
        """The plan for each fuel, by its name."""
        return {each.fuel: each for each in (self, *self.other_fuels)}

    @property
    def minimum_detectable_percent(self) -> float | None:
        """The least savings that the planned study would find four times in five."""
        draws = self._draws_by_size.get(self.participants)
        return None if draws is None else minimum_detectable_percent(draws)

    @cached_property
    def by_size(self) -> Frame:
        """For each number of participants, the standard error and minimum detectable savings."""
        rows = []
        for size, draws in self._draws_by_size.items():
            percent = minimum_detectable_percent(draws)
            use = np.mean(draws["use"].to_numpy())
            errors = np.hypot(draws["participant_error"], draws["control_error"])
            row = {
                "participants": size,
                "controls": round(np.mean(draws["controls"].to_numpy())),
                "percent_std_error": errors.mean(),
                "minimum_detectable_percent": percent,
                "minimum_detectable": None if percent is None else use * percent / 100,
                "draws": len(draws),
            }
            rows.append(row)
        return like(pl.DataFrame(rows, schema=_BY_SIZE_COLUMNS), self.attrition)

    @cached_property
    def power(self) -> Frame:
        """The ``power`` for each number of ``participants`` and each true ``percent`` saved."""
        rows = [
            {"participants": size, "percent": percent, "power": power_of(draws, percent)}
            for size, draws in self._draws_by_size.items()
            for percent in self.power_options.percents
        ]
        return like(pl.DataFrame(rows, schema=_POWER_COLUMNS), self.attrition)

    @property
    def pairs(self) -> Frame:
        """Who matched whom: ``cohort``, ``participant``, ``control``, ``distance``, ``weight``."""
        return like(self.group.pairs(), self.attrition)

    @property
    def weights(self) -> Frame:
        """Every home whose bills a later study needs, with its weight in each cohort."""
        return like(self.group.weights(), self.attrition)

    def power_at(self, percent: float, participants: int | None = None) -> float:
        """The chance that the study tells true savings of ``percent`` from zero.

        Parameters
        ----------
        participants
            One of the sizes in ``by_size``; by default the programme's own.

        Returns
        -------
        float
            From 0 to 1, for a two-sided test at the plan's ``level``.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.energy.simulate_bills(200, 800, months_before=24)
        >>> plan = mw.energy.plan(data.bills, data.participants, design="opt-in", sizes=[100])
        >>> plan.power_at(2, 100) < plan.power_at(2) < plan.power_at(5)
        True
        """
        require_number("percent", percent, 0, 100)
        size = self.participants if participants is None else participants
        if size not in self._draws_by_size:
            raise MatchwiseError(
                f"The plan has no power for {size!r} participants. Its by_size lists the sizes "
                "that it has; ask for others with sizes=."
            )
        return power_of(self._draws_by_size[size], percent)

    def plot(
        self,
        kind: Literal["power", "balance", "flow"] = "power",
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the power at each size, the baseline's gap, or the flow of homes kept.

        Returns
        -------
        Figure
            A matplotlib figure, which is neither shown nor saved.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.energy.simulate_bills(200, 800)
        >>> plan = mw.energy.plan(data.bills, data.participants, design="opt-in", sizes=[100])
        >>> plan.plot().savefig("power.png")
        """
        require_choice("kind", kind, ("power", "balance", "flow"))
        return draw("flow.of_homes" if kind == "flow" else f"plan.{kind}", self, labels, ax)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the plan to a file, which holds homes' ids and matches but not their bills.

        Parameters
        ----------
        path
            Its name ends in ``.mw``. ``matchwise.load`` opens it, and ``savings`` takes it.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> import matchwise as mw
        >>> data = mw.energy.simulate_bills(200, 800)
        >>> plan = mw.energy.plan(data.bills, data.participants, design="opt-in", sizes=[100])
        >>> mw.load(plan.save("plan.mw")).participants
        200
        """
        file = destination(path, self.reading)
        records = []
        tables: dict[str, pl.DataFrame] = {}
        for fuel, plan in self.fuels.items():
            records.append(_record(plan))
            tables |= {f"{fuel}/{name}": table for name, table in _tables(plan).items()}
        write_archive(file, {"plans": records}, tables)
        return file

    @property
    def source(self) -> tuple[Decision, ...]:
        """The decision that names the plan's file, if it was loaded from one."""
        return tuple(each for each in self.reading if each.code == _LOADED)

    @cached_property
    def _draws_by_size(self) -> dict[int, pl.DataFrame]:
        return {each["participants"][0]: each for each in self.draws.partition_by("participants")}


def saved_plan(file: Path, record: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Plan:
    """The plan that `Plan.save` wrote as this record and these tables."""
    plans = []
    for own in record["plans"]:
        folder = f"{own['fuel']}/"
        names = [name for name in tables if name.startswith(folder)]
        plans.append(_plan(file, own, {name.removeprefix(folder): tables[name] for name in names}))
    return replace(plans[0], other_fuels=tuple(plans[1:]))


def _record(plan: Plan) -> dict[str, Any]:
    columns = [each.column for each in plan.reading if each.column]
    return {
        **{name: to_setting(getattr(plan, name)) for name in _SAVED_SETTINGS},
        "findings": saved_findings(plan.findings),
        "reading": saved_decisions(plan.reading, columns),
        "method": method_record(plan.method),
        "is_pandas": is_pandas(plan.attrition),
    }


def _tables(plan: Plan) -> dict[str, pl.DataFrame]:
    links = plan.group.links
    return {
        **{name: to_polars(getattr(plan, name)) for name in _SAVED_TABLES},
        "draws": plan.draws,
        "members": plan.group.members.with_columns(group=links.group),
        **link_tables(links),
    }


def _plan(file: Path, record: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Plan:
    classes = {each.__name__: each for each in _SAVED_CLASSES}
    values = {name: from_setting(record[name], classes) for name in _SAVED_SETTINGS}
    if values["placebo"] is not None:
        intervals = {
            name: tuple(value)
            for name, value in vars(values["placebo"]).items()
            if isinstance(value, list)
        }
        values["placebo"] = replace(values["placebo"], **intervals)
    loaded = Decision(
        code=_LOADED, message="Read a plan.", source=shown_name(file), path=str(file.resolve())
    )
    for name in _SAVED_TABLES:
        values[name] = tables[name].to_pandas() if record["is_pandas"] else tables[name]
    links = saved_links(tables, tables["members"]["group"].to_numpy())
    return Plan(
        **values,
        findings=tuple(Finding(**each) for each in record["findings"]),
        reading=(*(Decision(**each) for each in record["reading"]), loaded),
        method=saved_method(record["method"]),
        group=ComparisonGroup(members=tables["members"].drop("group"), links=links),
        draws=tables["draws"],
    )
