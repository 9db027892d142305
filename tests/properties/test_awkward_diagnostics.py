"""On any table, every diagnostic gives finite numbers or a reason."""

import numpy as np
import pytest

import matchwise as mw
from matchwise.reporting.records import as_json
from tests.properties.seeded import pick, success_rates, unless_refused
from tests.properties.test_awkward_tables import any_method, awkward_table


def check(result, table, *columns):
    assert np.isfinite(table.select(columns).to_numpy()).all()
    assert repr(result) and as_json(result)


def awkward_diagnostics(seed):
    rng = np.random.default_rng([seed, 1])
    data, covariates = awkward_table(rng)
    study = (data, "treat", covariates)
    options = {"estimand": pick(rng, "ATT", "ATT", "ATC", "ATE"), "missing": "drop"}
    weights = pick(rng, None, None, "mass")
    method = unless_refused(any_method, rng)
    design = unless_refused(mw.match, *study, method=method, weights=weights, **options)
    if design is not None:
        yield "design"
        if design.links is not None:
            yield "matches"
        by = pick(rng, None, "family")
        balance = unless_refused(mw.balance, design, interactions=True, bootstrap=5, by=by)
        if balance is not None:
            yield "balance"
            check(balance, balance.table, "smd", "ks", "ecdf_mean", "ks_p_value")
            check(balance, balance.imbalance, "ami", "ami_random", "l1", "l1_random")
        rule = pick(rng, None, "l1", "unchosen", 0.5)
        split = unless_refused(mw.feasible_split, design, "y", split=rule)
        if split is not None:
            yield "split"
            check(split, split.table, "estimate")
            assert split.satt.std_error > 0 or any(f.code == "no_std_error" for f in split.findings)
    comparison = unless_refused(mw.compare, *study, weights=weights, **options)
    if comparison is not None:
        yield "comparison"
        check(comparison, comparison.table, "imbalance", "error", "kept")
    frontier = unless_refused(mw.frontier, *study, metric=pick(rng, "mahalanobis", "l1"), **options)
    if frontier is not None:
        yield "frontier"
        check(frontier, frontier.table, "imbalance")
        effects = unless_refused(mw.frontier_effects, frontier, "y", points=3)
        if effects is not None:
            yield "effects"
            check(effects, effects.table, "estimate")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_diagnostics_are_finite_and_most_are_not_refused():
    successes = success_rates(awkward_diagnostics, 37)
    assert successes["design"] >= 0.45
    assert successes["balance"] >= 0.9 * successes["design"]
    assert successes["split"] >= 0.75 * successes["matches"]
    assert successes["comparison"] >= 0.9
    assert successes["frontier"] >= 0.75
    assert successes["effects"] >= 0.9 * successes["frontier"]
