"""Balance, estimates, reports and saved designs, when only some of the controls are held."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from matchwise.cli import main
from matchwise.reporting.flow import design_flow
from matchwise.reporting.views.design import unit_counts
from tests.design.pools.tables import X, patients, saved

EXACT = ["mean_treated", "mean_control", "smd", "variance_ratio", "p_value", "sd"]


@pytest.fixture(scope="module")
def table():
    gap = pl.when(pl.col("id") % 50 > 0).then("age")
    return patients().with_columns(age=gap, event=(pl.col("y") > 16).cast(pl.Int8))


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return saved(table, tmp_path_factory.mktemp("pool") / "files")


def both(table, folder, **options):
    options |= {"id": "id", "missing": "drop"}
    return (
        mw.match(folder, "treat", X, in_memory=False, **options),
        mw.match(table, "treat", X, **options),
    )


@pytest.mark.parametrize(
    "options", [{}, {"weights": "mass"}, {"method": mw.Nearest(distance="propensity")}]
)
def test_balance_and_counts_describe_the_whole_pool(table, folder, options):
    design, expected = both(table, folder, **options)
    found, wanted = mw.balance(design), mw.balance(expected)
    assert found.table["covariate"].equals(wanted.table["covariate"])
    np.testing.assert_allclose(found.table[EXACT], wanted.table[EXACT], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(found.table["ks"], wanted.table["ks"], atol=0.04)
    np.testing.assert_allclose(found.sizes[:, 2:], wanted.sizes[:, 2:])
    ones = [each.table_one().table.select(pl.selectors.numeric()) for each in (found, wanted)]
    np.testing.assert_allclose(*(one.cast(pl.Float64) for one in ones), rtol=1e-5, atol=1e-4)
    assert unit_counts(design) == unit_counts(expected)
    assert design_flow(design) == design_flow(expected)


@pytest.mark.parametrize("correction", [False, "linear"])
def test_estimates_that_use_only_the_matches_are_the_same(table, folder, correction):
    effects = [mw.estimate(d, "y", bias_correction=correction) for d in both(table, folder)]
    assert effects[0].estimate == pytest.approx(effects[1].estimate, rel=1e-9)
    assert effects[0].std_error == pytest.approx(effects[1].std_error, rel=0.1)


def test_a_score_has_the_coefficients_of_the_whole_pool(table, folder):
    designs = both(table, folder, method=mw.Nearest(distance="propensity"))
    found, wanted = (each.score_coefficients for each in designs)
    np.testing.assert_allclose(found["coefficient"], wanted["coefficient"], rtol=1e-7)
    assert found["std_error"].is_null().all()


@pytest.mark.parametrize("method", [mw.Coarsened(), mw.Coarsened(bins="q4"), mw.Exact()])
def test_cells_that_fit_are_held_whole(table, folder, method):
    covariates = ["visits", "region", "plan"] if isinstance(method, mw.Exact) else [*X, "region"]
    options = {"id": "id", "missing": "drop", "method": method}
    design = mw.match(folder, "treat", covariates, in_memory=False, **options)
    expected = mw.match(table, "treat", covariates, **options)
    assert design.details == expected.details
    if expected.matched().height < 1_000:
        columns = ["id", "weight"]
        np.testing.assert_allclose(design.matched()[columns], expected.matched()[columns])
    assert design.dropped.filter("treated").equals(expected.dropped.filter("treated"))


@pytest.mark.parametrize("method", [mw.Entropy(moments=2), mw.Coarsened(bins=2)])
def test_a_draw_of_the_weighted_controls_is_centred_on_the_whole(table, folder, method):
    design, expected = both(table, folder, method=method)
    assert len(design.sample) < len(expected.sample) / 3
    assert design.targets_kept == expected.targets_kept
    (note,) = (each for each in design.findings if each.code == "pool_not_held")
    assert note.data["weights_drawn"]
    whole = mw.estimate(expected, "y", bias_correction=False)
    draws = [
        mw.estimate(both(table, folder, method=method, seed=seed)[0], "y", bias_correction=False)
        for seed in range(8)
    ]
    gaps = np.array([draw.estimate - whole.estimate for draw in draws]) / whole.std_error
    assert abs(gaps.mean()) < 0.4
    assert abs(gaps).max() < 1.2
    assert all(0.9 < draw.std_error / whole.std_error < 1.25 for draw in draws)


def test_entropy_balances_the_draw_exactly(table, folder):
    design, _ = both(table, folder, method=mw.Entropy())
    after = mw.balance(design).table.filter(stage="after")
    assert after["smd"].abs().max() < 1e-6


def test_the_report_says_what_was_held(table, folder, tmp_path):
    design, _ = both(table, folder)
    page = mw.report(design, ["y", "event"], path=tmp_path / "r.html", benchmark="age").read_text()
    assert "The pool stayed in its files" in page
    assert "random sample of the pool" in page
    assert "6,000" in page


@pytest.mark.parametrize("method", [mw.Nearest(distance="propensity"), mw.Entropy()])
def test_a_saved_design_needs_neither_files_nor_pool(table, folder, tmp_path, method):
    design, _ = both(table, folder, method=method)
    loaded = mw.load(design.save(tmp_path / "design.mw"))
    assert mw.balance(loaded).table.equals(mw.balance(design).table)
    assert design_flow(loaded) == design_flow(design)
    later = table.select("id", "y")
    assert mw.estimate(loaded, "y", data=later).interval == mw.estimate(design, "y").interval


def test_a_design_in_the_third_format_opens():
    design = mw.load(Path(__file__).parents[1] / "designs-3" / "pool.mw")
    table = patients(treated=20, controls=2_000)
    assert design.attrition.total(False) == 2_000
    assert design.pairs[:, :2].equals(mw.match(table, "treat", X, id="id").pairs[:, :2])
    before = mw.balance(design).table.row(0, named=True)
    assert before["mean_control"] == pytest.approx(table.filter(treat=0)["age"].mean())


def test_what_needs_every_control_is_refused(table, folder):
    design, _ = both(table, folder, method=mw.Nearest(distance="propensity"))
    for job in (
        lambda: mw.balance(design).imbalance,
        lambda: mw.balance(design, bootstrap=10),
        lambda: mw.feasible_split(design, "y"),
        lambda: mw.estimate(design, "y", inference=mw.ScoreBootstrap()),
    ):
        with pytest.raises(mw.MatchwiseError, match=r"needs every control.*in_memory=True"):
            job()


def test_a_refusal_names_a_held_row_by_its_id(table, folder):
    design, _ = both(table, folder)
    unit = design.pairs["unit"][0]
    later = table.select("id", later=pl.when(pl.col("id") != unit).then("y"))
    with pytest.raises(mw.MatchwiseError, match=f"first in the row with the id '{unit}'"):
        mw.estimate(design, "later", data=later, missing="error")


def test_table_one_is_exact_for_the_columns_behind_terms_and_strata(table, folder):
    options = {"id": "id", "method": mw.Nearest(exact="plan")}
    found, wanted = (
        mw.balance(mw.match(data, "treat", "log(income) + I(visits > 2)", **options, **more))
        for data, more in ((folder, {"in_memory": False}), (table, {}))
    )
    # Only controls have the plan "legacy", so it is what the other plans leave.
    columns = ["smd", "mean_control", "sd_control", "count_control"]
    ones = [each.table_one().table[columns] for each in (found, wanted)]
    np.testing.assert_allclose(*ones, rtol=1e-5, atol=1e-3)
    assert "estimated from a random sample" in str(found.table_one()).replace("\n", " ")


@pytest.mark.parametrize("method", [mw.Entropy(), mw.Coarsened(bins=2)])
def test_a_draw_is_counted_and_makes_nothing_look_more_robust(table, folder, method):
    design, expected = both(table, folder, method=method)
    counts, whole = (unit_counts(each)["controls"] for each in (design, expected))
    assert counts["used"] + counts["undrawn"] == whole["used"]
    assert counts["spare"] == whole["spare"]
    effect, in_memory = (mw.estimate(each, "y") for each in (design, expected))
    found, wanted = (mw.sensitivity(each).robustness_value for each in (effect, in_memory))
    assert found == pytest.approx(wanted, rel=0.15)


def test_an_effect_says_what_the_draw_costs_it(table, folder):
    later = table.select("id", noisy=pl.col("risk") * (7 - 6 * pl.col("treat")))
    effect, whole = (
        mw.estimate(each, "noisy", data=later) for each in both(table, folder, method=mw.Entropy())
    )
    (cost,) = (each for each in effect.findings if each.code == "cost_of_draw")
    assert cost.severity == "warning"
    assert 1 + cost.data["increase"] == pytest.approx(effect.std_error / whole.std_error, rel=0.1)


@pytest.mark.parametrize("ids", ["id", None])
def test_later_outcomes_may_be_in_files_or_in_the_same_table(table, folder, tmp_path, ids):
    design = mw.match(folder, "treat", X[1:], id=ids, in_memory=False)
    expected = mw.estimate(design, "y").interval
    loaded = mw.load(design.save(tmp_path / "design.mw"))
    for later in (folder, table):
        assert mw.estimate(loaded, "y", data=later).interval == expected
    assert main(["estimate", str(tmp_path / "design.mw"), str(folder), "--outcome", "y"]) == 0
    if ids is None:
        for later in (table.reverse(), table.head(-1)):
            with pytest.raises(mw.MatchwiseError, match="not the same table"):
                mw.estimate(loaded, "y", data=later)


@pytest.mark.parametrize("ids", [["id"], ["id", "visit"]])
@pytest.mark.parametrize("spelling", ["{}.0", "00{}", " {} "])
def test_later_files_may_spell_ids_another_way(table, tmp_path, ids, spelling):
    table = table.with_columns(visit=1)
    design = mw.match(saved(table, tmp_path / "pool"), "treat", X[1:], id=ids, in_memory=False)
    later = table.select("visit", id=pl.format(spelling, "id"), later_y="y")
    effect = mw.estimate(design, "later_y", data=saved(later, tmp_path / "later"))
    assert effect.interval == mw.estimate(design, "y").interval


def test_a_refusal_counts_the_gaps_of_the_whole_pool(table, folder):
    gaps = table["age"].null_count()
    with pytest.raises(mw.MatchwiseError, match=f"Of all the 6,100 rows, {gaps} have gaps"):
        mw.match(folder, "treat", X, in_memory=False)
