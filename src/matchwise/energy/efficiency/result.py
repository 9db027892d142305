"""The result of a savings study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import polars as pl

from matchwise.data.attrition import Attrition
from matchwise.design.method import Method
from matchwise.display import Displayable, draw
from matchwise.energy.efficiency.analysis import Analysis
from matchwise.energy.efficiency.baselines import Baselines
from matchwise.energy.efficiency.impact import SavingsEstimate
from matchwise.energy.efficiency.options import Options
from matchwise.energy.efficiency.review.checks import on_placebo, with_other_fuels
from matchwise.energy.efficiency.tables import alternatives, breakdowns, filing, records
from matchwise.energy.efficiency.tables.claims import Claims
from matchwise.energy.inputs.bills.options import Fuel
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like
from matchwise.io.reading import Decision
from matchwise.options import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Savings(Displayable, SavingsEstimate):
    """The headline savings, with their evidence. Properties are computed on first use.

    Parameters
    ----------
    design
        ``"opt-in"`` or ``"randomized"``.
    model
        The regression behind the headline.
    estimand
        ``"ITT"`` for an experiment. Otherwise ``"SATT"``, or ``"FSATT"`` if participants were lost.
    fuel, unit
        What the figures measure. Of two fuels that is electricity, and ``fuels`` has both.
    columns
        The column that was taken for each role, as ``columns=`` would name it.
    among_treated
        The effect on homes that took the programme up, given a ``took_up`` column.
    net_of_others
        Savings less those that other programmes claim, given an ``other_savings`` column.
    normalised
        Savings over a year of typical weather, if that was given.
    attrition, cleaning
        The homes and the bills that each rule removed, by group.
    balance
        Baseline use and its gap before and after matching, by month.
    reading
        What was decided while reading the bills, the participants and any weather.
    plan_changes
        If the study follows a plan, the ``id`` of each home that has had a ``change`` since.
    inputs
        Those given as frames, for a report's checksums.
    headline_findings
        All of ``findings`` but the placebo's, which takes a second analysis.
    baselines_for_matching
        Forms the risk sets of the matched analysis that stands beside an experiment.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.energy.simulate_bills(200, 800, cohorts=2, seed=1)
    >>> result = mw.energy.savings(data.bills, data.participants, design="opt-in")
    >>> result.by_cohort["cohort"].to_list()
    ['2024-01', '2024-02']
    """

    design: Literal["opt-in", "randomized"]
    estimand: Literal["ITT", "SATT", "FSATT"]
    model: str
    fuel: Fuel
    unit: str
    columns: dict[str, str]
    among_treated: SavingsEstimate | None
    net_of_others: SavingsEstimate | None
    normalised: SavingsEstimate | None
    attrition: Frame
    cleaning: Frame
    balance: Frame
    reading: tuple[Decision, ...]
    plan_changes: Frame | None
    headline_findings: tuple[Finding, ...] = field(repr=False)
    claims: Claims | None = field(repr=False)
    method: Method = field(repr=False)
    analysis: Analysis = field(repr=False)
    removals: Attrition = field(repr=False)
    baselines_for_matching: Callable[[], Baselines] = field(repr=False)
    inputs: Mapping[str, Frame] = field(repr=False)
    other_fuels: tuple["Savings", ...] = field(default=(), repr=False)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Those of any other fuel follow, each opening with its name."""
        own = (
            *self.headline_findings,
            *on_placebo(self.placebo, self.unit),
            *filing.on_realisation(self._realisation, self.participants),
        )
        return with_other_fuels(own, {other.fuel: other.findings for other in self.other_fuels})

    @property
    def fuels(self) -> dict[str, "Savings"]:
        """The whole result for each fuel, by its name."""
        return {each.fuel: each for each in (self, *self.other_fuels)}

    @property
    def options(self) -> Options:
        """The study's options, with any choice that was left open now made."""
        return self.analysis.options

    @property
    def stratum_columns(self) -> tuple[str, ...]:
        """The columns in which a participant and its controls agree."""
        return self.analysis.homes.stratum_columns

    @cached_property
    def by_month(self) -> Frame:
        """The savings in each month."""
        return self._frame(breakdowns.by_month(self.analysis))

    @cached_property
    def by_cohort(self) -> Frame:
        """The savings of the homes that enrolled in each month."""
        return self._frame(breakdowns.by_cohort(self.analysis))

    @cached_property
    def by_segment(self) -> Frame:
        """The savings within each segment."""
        return self._frame(breakdowns.by_segment(self.analysis))

    @cached_property
    def by_fuel(self) -> Frame:
        """Each fuel's savings in its own unit, and a last row for all of them in MMBtu."""
        return self._frame(filing.by_fuel(self._fuel_studies))

    @cached_property
    def annual(self) -> Frame:
        """A whole year's savings and realisation rate by wave and fuel, in any typical weather."""
        return self._frame(filing.annual(self._fuel_studies))

    @cached_property
    def by_year(self) -> Frame:
        """``annual`` for each year since homes enrolled, beside the savings measured in it."""
        return self._frame(filing.by_year(self._fuel_studies))

    @property
    def realisation_rate(self) -> float | None:
        """A whole year's savings as a share of those claimed, among homes with claims.

        It is None without claims, and NaN if it is withheld; a finding then says why.
        """
        return self._realisation.rate if self._realisation else None

    @property
    def realisation_interval(self) -> tuple[float, float] | None:
        """The interval of ``realisation_rate``."""
        return self._realisation.interval if self._realisation else None

    @property
    def realisation_homes(self) -> int | None:
        """How many participants ``realisation_rate`` is for."""
        return self._realisation.homes if self._realisation else None

    @cached_property
    def _realisation(self) -> filing.Realisation | None:
        return filing.overall_realisation(self._fuel_studies[0])

    @cached_property
    def _fuel_studies(self) -> list[filing.FuelStudy]:
        return [
            filing.FuelStudy(each.fuel, each.unit, each.analysis, each.claims)
            for each in self.fuels.values()
        ]

    @cached_property
    def matched_analysis(self) -> Analysis:
        """The headline's analysis, or for an experiment the matched one that stands beside it."""
        if self.design == "opt-in":
            return self.analysis
        return self.analysis.matching(self.baselines_for_matching().risk_sets, self.method)

    @cached_property
    def matched(self) -> SavingsEstimate | None:
        """The estimate after matching. None for an experiment without a baseline."""
        return self.analysis.summarize(self.matched_analysis.impact)

    @cached_property
    def placebo(self) -> SavingsEstimate | None:
        """The same analysis of withheld baseline months, in which there should be no savings."""
        return self.analysis.placebo()

    @cached_property
    def specifications(self) -> Frame:
        """The savings under each model, matched and not. The first row is the headline."""
        return self._frame(alternatives.specifications(self.analysis, self.matched_analysis))

    @cached_property
    def feasible(self) -> Frame:
        """FSATT for matched participants, NFSATT extrapolated for any others, and SATT for both."""
        return self._frame(alternatives.feasible(self._matched()))

    @cached_property
    def comparison(self) -> Frame:
        """Homes kept, median L1, mean difference and savings under five ways of matching."""
        risk_sets = self._matched().risk_sets
        return self._frame(alternatives.comparison(self.analysis, risk_sets, self.method))

    @cached_property
    def gap(self) -> Frame:
        """Both groups' mean use and its gap, month by month, as the headline weighs them."""
        return self._frame(breakdowns.gap_table(self.analysis))

    @cached_property
    def gap_before_matching(self) -> Frame:
        """``gap`` with every candidate as a control, which for an experiment is the headline's."""
        if self.design == "randomized":
            return self.gap
        return self._frame(breakdowns.gap_table(self.analysis.unmatched))

    @cached_property
    def gap_after_matching(self) -> Frame:
        """``gap`` among matched homes, which for an opt-in study is the headline's."""
        if self.design == "opt-in":
            return self.gap
        return self._frame(breakdowns.gap_table(self._matched()))

    @cached_property
    def gap_by_wave(self) -> Frame:
        """``gap`` for each ``wave``, both ``matched`` and not.

        Waves differ in their homes and seasons, so their pooled means jump where one ends. If the
        participants name none, a pause of over three months in enrolment starts a new wave.
        """
        sides = {False: self.analysis.unmatched}
        if self.matched is not None:
            sides[True] = self.matched_analysis
        return self._frame(breakdowns.gap_by_wave(sides))

    @property
    def control_use(self) -> dict[str, float]:
        """The ``distinct`` matched controls, their ``effective`` number and the ``most_uses``."""
        return records.control_use(self._matched())

    @property
    def pairs(self) -> Frame:
        """Who matched whom: ``cohort``, ``participant``, ``control``, ``distance``, ``weight``."""
        return self._frame(records.pairs(self._matched()))

    @property
    def weights(self) -> Frame:
        """Each home's weight in the headline, by cohort, before it is multiplied by days."""
        return self._frame(records.weights(self.analysis))

    @property
    def dropped(self) -> Frame:
        """Every home that is not in the estimate, and why."""
        return self._frame(records.dropped_homes(self.removals, self.analysis.homes.listed.ids))

    @property
    def monthly_use(self) -> Frame:
        """The cleaned bills, calendarised: ``id``, ``month``, ``days``, ``use`` and ``per_day``."""
        return self._frame(records.monthly_use(self.analysis))

    @property
    def regression_rows(self) -> Frame:
        """The rows, weights and regressors behind the headline."""
        return self._frame(records.regression_rows(self.analysis))

    @property
    def table_lengths(self) -> dict[str, int]:
        """The rows of ``monthly_use`` and any ``pairs``, found without building those tables."""
        lengths = {"monthly_use": self.analysis.monthly.billed_month_count}
        if self.matched is not None:
            lengths["pairs"] = self.matched_analysis.members.links.pair_count
        return lengths

    def plot(
        self,
        kind: Literal["gap", "means", "savings", "flow"] = "gap",
        *,
        labels: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the monthly gap, both groups' means, savings, or the flow of homes kept.

        Returns
        -------
        Figure
            A matplotlib figure, which is neither shown nor saved.
        """
        require_choice("kind", kind, ("gap", "means", "savings", "flow"))
        return draw("flow.of_homes" if kind == "flow" else f"savings.{kind}", self, labels, ax)

    def with_finding(self, finding: Finding) -> "Savings":
        """The same result, with ``finding`` before its others."""
        return replace(self, headline_findings=(finding, *self.headline_findings))

    def _matched(self) -> Analysis:
        if self.matched is None:
            raise MatchwiseError(
                "No home in this experiment could be matched, which takes "
                f"{self.options.min_baseline_months} months of bills before enrolment."
            )
        return self.matched_analysis

    def _frame(self, table: pl.DataFrame) -> Frame:
        return like(table, self.attrition)
