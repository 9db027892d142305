"""The panel design against plain loops, on firms that adopt a policy in different years."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from matchwise.data.panel import NEVER, Panel
from matchwise.design.panel.balance import balance_by_lag
from matchwise.design.panel.gaps import fill_gaps
from matchwise.design.panel.matching import History, match_risk_sets
from matchwise.design.panel.risk_sets import Stratification, cohort_risk_sets
from matchwise.design.stack import Stack
from matchwise.effects.panel.event_study import event_study
from matchwise.stats.estimate import Estimate

FIRMS = 90
YEARS = 9
LAGS = 2
NEIGHBORS = 3
METHOD = mw.Nearest(distance="euclidean", neighbors=NEIGHBORS)
EVERYONE = np.ones(FIRMS, bool)


def make_firms(seed):
    """Firms adopt in years 3 to 6, or never. From year 6 some miss a year and some close."""
    random = np.random.default_rng(seed)
    start = random.choice([3, 4, 6, NEVER], FIRMS, p=[0.15, 0.15, 0.2, 0.5])
    last = random.choice([5, 6, 7, 8], FIRMS, p=[0.1, 0.1, 0.1, 0.7])
    year = np.arange(YEARS)[:, None]
    observed = (year <= last) & ((year < 6) | (random.random((YEARS, FIRMS)) > 0.2))
    panel = Panel(
        mass=observed * random.integers(1, 4, (YEARS, FIRMS)),
        treated=start != NEVER,
        cohort=start,
        untreated_until=start,
        treated_from=start,
        last_period=last,
    )
    sales = random.normal(size=FIRMS) + random.normal(size=(YEARS, FIRMS)) + 2 * (year >= start)
    history = History(
        values=sales,
        names=[f"sales_{year}" for year in range(YEARS)],
        attributes=pl.DataFrame({"industry": random.choice(["food", "steel"], FIRMS)}),
        summarize=lambda baseline, lags: {"last": lags[-1]},
    )
    return panel, history


def risk_sets_of(panel, controls="not-yet"):
    cohorts = cohort_risk_sets(panel, EVERYONE, range(YEARS), controls)
    return [replace(cohort, baseline=cohort.baseline[-LAGS:]) for cohort in cohorts]


def stack_of(results):
    return Stack([result.members for result in results], FIRMS)


def candidates_by_loop(panel, year, controls):
    return [
        firm
        for firm in range(FIRMS)
        if panel.last_period[firm] >= year
        and (panel.cohort[firm] == NEVER or (controls == "not-yet" and panel.cohort[firm] > year))
    ]


def matches_by_loop(panel, sales, controls="not-yet"):
    matches = {}
    for firm in range(FIRMS):
        year = panel.cohort[firm]
        if year <= panel.last_period[firm]:
            lags = sales[year - LAGS : year]
            others = np.array(candidates_by_loop(panel, year, controls))
            distances = ((lags[:, others] - lags[:, [firm]]) ** 2).sum(axis=0)
            matches[firm] = others[np.argsort(distances)[:NEIGHBORS]].tolist()
    return matches


def weights_by_loop(panel, matches, cohort, year):
    """The weight of each firm in one cohort's comparison."""
    weights = defaultdict(float)
    for firm, others in matches.items():
        present = [
            other for other in others if panel.mass[year, other] and year < panel.cohort[other]
        ]
        if panel.cohort[firm] == cohort and panel.mass[year, firm] and present:
            weights[firm] = panel.mass[year, firm]
            for other in present:
                share = panel.mass[year, other] / panel.mass[year, present].sum()
                weights[other] += panel.mass[year, firm] * share
    return dict(weights)


@pytest.mark.parametrize("controls", ["never", "not-yet"])
@pytest.mark.parametrize("seed", range(3))
def test_risk_sets_matches_and_weights_equal_loops(seed, controls):
    panel, history = make_firms(seed)
    matches = matches_by_loop(panel, history.values, controls)
    results = match_risk_sets(panel, risk_sets_of(panel, controls), history, METHOD)
    assert [result.risk_set.cohort for result in results] == [3, 4, 6]
    for result in results:
        cohort = result.risk_set.cohort
        assert result.risk_set.candidates.tolist() == candidates_by_loop(panel, cohort, controls)
        sections = [*result.members.baseline(panel), *result.members.follow_up(panel)]
        assert [rows.period for rows in sections] == list(range(cohort - LAGS, YEARS))
        for rows in sections:
            found = dict(zip(rows.unit.tolist(), rows.weight, strict=True))
            assert found == pytest.approx(weights_by_loop(panel, matches, cohort, rows.period))
            assert rows.treated.tolist() == (panel.cohort[rows.unit] == cohort).tolist()


def test_the_event_study_equals_a_regression_on_rows_listed_by_hand():
    import statsmodels.api as sm

    panel, history = make_firms(0)
    sales = history.values
    matches = matches_by_loop(panel, sales)
    stack = stack_of(match_risk_sets(panel, risk_sets_of(panel), history, METHOD))
    gaps = list(event_study(panel, stack.pooled, sales, adjust_for=["last"]))
    assert [gap.horizon for gap in gaps] == list(range(-LAGS, 6))
    for gap in gaps:
        rows = pl.DataFrame(
            {
                "firm": firm,
                "cohort": cohort,
                "weight": float(weight),
                "sales": sales[cohort + gap.horizon, firm],
                "treated": float(panel.cohort[firm] == cohort),
                "last": sales[cohort - 1, firm],
            }
            for cohort in (3, 4, 6)
            if cohort + gap.horizon < YEARS
            for firm, weight in weights_by_loop(
                panel, matches, cohort, cohort + gap.horizon
            ).items()
        )
        columns = rows.select("treated", "last", "cohort").to_dummies("cohort").to_numpy()
        model = sm.WLS(rows["sales"].to_numpy(), columns, rows["weight"].to_numpy())
        peer = model.fit(cov_type="cluster", cov_kwds={"groups": rows["firm"].to_numpy()})
        assert gap.adjusted.value == pytest.approx(peer.params[0], abs=1e-10)
        assert gap.adjusted.std_error == pytest.approx(peer.bse[0], abs=1e-10)
        controls = rows.filter(treated=0)
        assert gap.control_mean == pytest.approx(
            np.average(controls["sales"], weights=controls["weight"])
        )


def test_a_stack_adds_a_units_influence_over_all_its_roles_before_squaring():
    panel, history = make_firms(1)
    stack = stack_of(match_risk_sets(panel, risk_sets_of(panel), history, METHOD))
    roles = defaultdict(list)
    for layer in stack.layers:
        for firm, treated in zip(layer.units, layer.treated, strict=True):
            roles[firm].append(1 if treated else -2)
    assert [-2, 1] in roles.values()

    def estimator(layer):
        by_member = Estimate(len(layer.units), np.where(layer.treated, 1.0, -2.0))
        return by_member.clustered(layer.clusters.of_member)

    total = stack.estimate(estimator)
    assert total.value == sum(map(len, roles.values()))
    assert total.variance == sum(sum(influences) ** 2 for influences in roles.values())


def test_balance_by_lag_equals_means_over_the_treated():
    panel, history = make_firms(2)
    sales = history.values
    matches = matches_by_loop(panel, sales)
    balance = balance_by_lag(match_risk_sets(panel, risk_sets_of(panel), history, METHOD))
    assert balance.horizon.tolist() == [-2, -1]
    for position, horizon in enumerate(balance.horizon):
        own, before, after = [], [], []
        for firm, others in matches.items():
            cohort = panel.cohort[firm]
            values = sales[cohort + horizon]
            own.append(values[firm])
            before.append(
                values[firm] - values[candidates_by_loop(panel, cohort, "not-yet")].mean()
            )
            after.append(values[firm] - values[others].mean())
        assert balance.treated_sd[position] == pytest.approx(np.std(own, ddof=1))
        assert balance.gap_before[position] == pytest.approx(np.mean(before))
        assert balance.gap_after[position] == pytest.approx(np.mean(after))


def test_nothing_from_the_start_of_treatment_on_is_read():
    panel, history = make_firms(0)
    hidden = history.values.copy()
    hidden[np.arange(YEARS)[:, None] >= panel.cohort] = np.nan
    hidden[panel.mass == 0] = np.nan
    seen, blind = (
        stack_of(match_risk_sets(panel, risk_sets_of(panel), known, METHOD)).pooled
        for known in (history, replace(history, values=hidden))
    )
    np.testing.assert_array_equal(seen.units, blind.units)
    np.testing.assert_array_equal(seen.links.weights.total, blind.links.weights.total)


def test_a_control_leaves_as_soon_as_it_anticipates_treatment():
    panel, history = make_firms(0)
    panel = replace(panel, untreated_until=np.where(panel.treated, panel.cohort - 1, NEVER))
    first = match_risk_sets(panel, risk_sets_of(panel), history, None)[0].members
    later_cohorts = {
        rows.period: set(panel.cohort[rows.unit[~rows.treated]]) - {NEVER}
        for rows in first.follow_up(panel)
    }
    assert later_cohorts == {3: {6}, 4: {6}, 5: set(), 6: set(), 7: set(), 8: set()}


def test_strata_equal_a_methods_exact_column():
    panel, history = make_firms(0)
    industry = (history.attributes["industry"] == "steel").to_numpy().astype(np.int64)
    by_industry = Stratification(industry, industry)
    split = [part for whole in risk_sets_of(panel) for part in by_industry.split(whole)]
    exact = replace(METHOD, exact="industry")
    pairs = []
    for risk_sets, method in ((split, METHOD), (risk_sets_of(panel), exact)):
        members = stack_of(match_risk_sets(panel, risk_sets, history, method)).pooled
        listed = members.links.pairs()
        pairs.append(
            set(zip(members.units[listed.target], members.units[listed.donor], strict=True))
        )
    assert pairs[0] == pairs[1]
    assert all(industry[firm] == industry[other] for firm, other in pairs[0])


def test_a_risk_set_that_fails_leaves_the_others_alone():
    panel, history = make_firms(0)
    first, second, third = risk_sets_of(panel)
    without_candidates = replace(first, eligible=~EVERYONE)
    # Only the last cohort has this lag.
    method = replace(METHOD, caliper={"sales_5": 10})
    results = match_risk_sets(panel, [without_candidates, second, third], history, method)
    assert [len(result.matched) for result in results] == [0, 0, len(third.treated)]
    assert results[0].failure is None
    assert "sales_5" in results[1].failure
    assert results[1].remainder().treated.tolist() == second.treated.tolist()
    assert results[2].remainder() is None


def test_a_risk_set_in_which_nothing_matches_says_why():
    panel, history = make_firms(0)
    method = replace(METHOD, caliper={"sales_2": 1e-9})
    (result,) = match_risk_sets(panel, risk_sets_of(panel)[:1], history, method)
    assert result.members is None
    assert result.failure.startswith("Nothing matched")


@pytest.mark.parametrize(
    "method",
    [
        mw.Nearest(exact="size"),
        mw.Nearest(anti_exact="size"),
        mw.Optimal(caliper={"size": 1}),
        mw.Coarsened(exact="size"),
    ],
)
def test_a_gap_in_a_column_that_the_method_names_is_never_matched_on(method):
    panel, history = make_firms(0)
    size = pl.Series("size", np.arange(FIRMS) % 2).scatter(np.flatnonzero(~panel.treated), None)
    history = replace(history, attributes=size.to_frame())
    (result,) = match_risk_sets(panel, risk_sets_of(panel)[:1], history, method)
    assert result.members is None
    assert "'size'" in result.failure
    assert "missing" in result.failure


def test_a_method_without_links_is_refused():
    panel, history = make_firms(0)
    with pytest.raises(mw.MatchwiseError, match="InverseProbability weights units without"):
        match_risk_sets(panel, risk_sets_of(panel), history, mw.InverseProbability())


def test_gaps_are_filled_alike_in_any_order_however_many_units():
    random = np.random.default_rng(0)
    values = random.normal(size=10_001) + random.normal(size=(4, 10_001))
    known = random.random(values.shape) < 0.9
    order = random.permutation(10_001)
    shuffled = values[:, order]
    fill_gaps(values, known)
    fill_gaps(shuffled, known[:, order])
    np.testing.assert_allclose(shuffled, values[:, order], atol=1e-9)


def test_gaps_are_filled_with_their_conditional_means():
    random = np.random.default_rng(0)
    level = random.normal(size=5000)
    values = level + random.normal(0, 0.5, (4, 5000)) + np.arange(4)[:, None]
    known = np.ones(values.shape, bool)
    known[1, :200] = False
    filled = np.where(known, values, 1e6)
    fill_gaps(filled, known)
    # Three readings with noise of variance 1/4 shrink the level by 3 / (3 + 1/4).
    expected = 1 + (values[[0, 2, 3], :200].T - [0, 2, 3]).sum(axis=1) / 3.25
    np.testing.assert_allclose(filled[1, :200], expected, atol=0.08)
    np.testing.assert_array_equal(filled[known], values[known])
