"""Life tables, Cox models, conditional odds and exact limits, against other routes to each."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight

from matchwise.stats.conditional_odds import ConditionalOdds
from matchwise.stats.exact_counts import IDENTITY, LOG, LOGIT, EventCount, exact_tail
from matchwise.stats.survival.hazards import CoxModel
from matchwise.stats.survival.life_table import Exits, LifeTable

each_seed = pytest.mark.parametrize("seed", range(4))


def follow_up(seed, size=60):
    """Tied times, all three statuses, and unequal weights."""
    rng = np.random.default_rng(seed)
    exits = Exits.of(rng.integers(0, 12, size).astype(float), rng.integers(0, 3, size))
    return exits, rng.uniform(0.2, 3, size), rng.random(size) < 0.4


def slopes(function, weights):
    """The derivative in each unit's weight."""
    nudges = 1e-6 * np.eye(len(weights))
    return np.array([function(weights + each) - function(weights - each) for each in nudges]) / 2e-6


def cox(exits, treated, weights, followed=None):
    tables = tuple(LifeTable(exits, weights * (treated == arm)) for arm in (False, True))
    return CoxModel(exits, treated, tables, followed)


@each_seed
def test_incidence_is_that_of_statsmodels(seed):
    exits, weights, _ = follow_up(seed)
    peer = CumIncidenceRight(exits.times[exits.step], exits.status, freq_weights=weights)
    risks = LifeTable(exits, weights).risk_steps.cumsum()
    assert risks[np.searchsorted(exits.times, peer.times)] == pytest.approx(peer.cinc[0])


@each_seed
def test_pseudo_outcomes_are_the_estimate_plus_each_influence(seed):
    exits, weights, _ = follow_up(seed)
    time_lost = 11 - exits.times

    def estimate(weights):
        return LifeTable(exits, weights).risk_steps @ time_lost

    expected = estimate(weights) + weights.sum() * slopes(estimate, weights)
    assert LifeTable(exits, weights).pseudo_outcomes(time_lost) == pytest.approx(expected, abs=1e-5)


def test_without_censoring_a_pseudo_outcome_is_the_outcome():
    exits, weights, _ = follow_up(0)
    status = np.where(exits.status == 0, 2, exits.status)
    table = LifeTable(Exits(exits.times, exits.step, status), weights)
    assert table.pseudo_outcomes() == pytest.approx(1.0 * (status == 1), abs=1e-12)


@each_seed
def test_the_band_sums_influences_by_cluster_at_every_time(seed):
    exits, weights, _ = follow_up(seed)
    clusters = np.random.default_rng(seed).integers(0, 15, len(weights))
    by_unit = weights[:, None] * slopes(lambda w: LifeTable(exits, w).risk_steps.cumsum(), weights)
    by_cluster = np.array([by_unit[clusters == each].sum(axis=0) for each in range(15)])
    expected = (by_cluster**2).sum(axis=0)
    assert LifeTable(exits, weights).risk_variances(clusters) == pytest.approx(expected, abs=1e-8)


@each_seed
@pytest.mark.parametrize("is_stratified", [False, True])
def test_cox_is_that_of_statsmodels(seed, is_stratified):
    exits, _, treated = follow_up(seed)
    strata = np.arange(60) % 7 if is_stratified else None
    time = exits.times[exits.step] + 1
    peer = PHReg(time, treated[:, None] * 1.0, exits.status == 1, strata=strata, ties="efron").fit()
    model = cox(exits.within(strata) if is_stratified else exits, treated, np.ones(60))
    assert model.log_ratio == pytest.approx(peer.params[0], abs=1e-7)
    assert model.information**-0.5 == pytest.approx(peer.bse[0])


@each_seed
@pytest.mark.parametrize("is_subdistribution", [False, True])
def test_scores_are_each_units_influence_on_the_hazard_ratio(seed, is_subdistribution):
    tied, weights, treated = follow_up(seed)
    exits = Exits.of(np.random.default_rng(seed).random(60), tied.status)
    followed = (LifeTable(exits, weights).followed_before,) * 2 if is_subdistribution else None
    model = cox(exits, treated, weights, followed)
    expected = slopes(lambda w: cox(exits, treated, w, followed).log_ratio, weights)
    assert model.scores() / model.information == pytest.approx(expected, abs=1e-6)


@each_seed
def test_conditional_odds_are_those_of_statsmodels(seed):
    rng = np.random.default_rng(seed)
    sets = np.repeat(np.arange(30), rng.integers(2, 7, 30))
    is_first = np.diff(sets, prepend=-1) > 0
    treated = is_first | ((rng.random(len(sets)) < 0.3) & ~np.roll(is_first, 1))
    events = rng.random(len(sets)) < 0.3 + 0.2 * treated
    with pytest.warns(UserWarning, match="Dropped"):
        peer = ConditionalLogit(events * 1, treated[:, None] * 1.0, groups=sets)
    fit = peer.fit(method="newton")
    model = ConditionalOdds(sets, treated, events)
    assert model.log_ratio == pytest.approx(fit.params[0], abs=1e-6)
    assert model.information**-0.5 == pytest.approx(fit.bse[0], rel=1e-4)
    assert model.scores().sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("link", [IDENTITY, LOG, LOGIT])
@pytest.mark.parametrize(
    "table", [(4, 100, 0, 100), (8, 10, 2, 10), (3, 20, 9, 4000), (5, 5, 0, 5)]
)
def test_exact_limits_go_with_fishers_test(table, link):
    events, size, other_events, other_size = table
    first = EventCount(events, 1 / size).binomial()
    second = EventCount(other_events, 1 / other_size).binomial()
    cells = [[events, size - events], [other_events, other_size - other_events]]
    expected = stats.fisher_exact(cells, alternative="greater").pvalue
    assert exact_tail(first, second, link)(0) == pytest.approx(expected, rel=1e-4)


def test_poisson_limits_go_with_the_binomial_test():
    tail = exact_tail(EventCount(7, 1 / 300), EventCount(2, 1 / 500), LOG)
    for ratio in (1, 2.5):
        share = 300 * ratio / (300 * ratio + 500)
        expected = stats.binomtest(7, 9, share, alternative="greater").pvalue
        assert tail(np.log(ratio)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("arm", [False, True])
def test_an_event_after_everyone_with_weight_has_left_has_no_score(arm):
    exits = Exits.of(np.arange(1.0, 6), np.ones(5, np.int64))
    treated = np.array([True, False, True, False, arm])
    slight, none = (cox(exits, treated, np.array([1, 1, 1, 1, last])) for last in (1e-12, 0))
    assert none.scores() == pytest.approx(slight.scores(), abs=1e-9)
