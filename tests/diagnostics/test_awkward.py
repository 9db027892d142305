"""On any table, every diagnostic gives finite numbers or a reason."""

import os
from contextlib import suppress

import numpy as np
import pytest

import matchwise as mw
from matchwise.reporting.records import as_json
from tests.test_awkward_tables import any_method, awkward_table, pick

STUDIES = int(os.environ.get("MATCHWISE_AWKWARD_STUDIES", "300")) // 8


def check(result, table, *columns):
    assert np.isfinite(table.select(columns).to_numpy()).all()
    assert repr(result) and as_json(result)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(STUDIES))
def test_diagnostics_are_finite_or_refused(seed):
    rng = np.random.default_rng([seed, 1])
    data, covariates = awkward_table(rng)
    study = (data, "treat", covariates)
    options = {"estimand": pick(rng, "ATT", "ATT", "ATC", "ATE"), "missing": "drop"}
    weights = pick(rng, None, None, "mass")
    with suppress(mw.MatchwiseError):
        design = mw.match(*study, method=any_method(rng), weights=weights, **options)
        balance = mw.balance(design, interactions=True, bootstrap=5, by=pick(rng, None, "family"))
        check(balance, balance.table, "smd", "ks", "ecdf_mean", "ks_p_value")
        check(balance, balance.imbalance, "ami", "ami_random", "l1", "l1_random")
        split = mw.feasible_split(design, "y", split=pick(rng, None, "l1", "unchosen", 0.5))
        check(split, split.table, "estimate")
        assert split.satt.std_error > 0 or any(f.code == "no_std_error" for f in split.findings)
    with suppress(mw.MatchwiseError):
        comparison = mw.compare(*study, weights=weights, **options)
        check(comparison, comparison.table, "imbalance", "error", "kept")
    with suppress(mw.MatchwiseError):
        frontier = mw.frontier(*study, metric=pick(rng, "mahalanobis", "l1"), **options)
        check(frontier, frontier.table, "imbalance")
        effects = mw.frontier_effects(frontier, "y", points=3)
        check(effects, effects.table, "estimate")
