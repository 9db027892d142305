"""Values from R's Matching, Stata's teffects and the lecture."""

from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

import matchwise as mw

AS_R = {"bias_correction": False, "inference": mw.AbadieImbens(homoskedastic=True)}
PROBABILITY = mw.Propensity(scale="probability")


def pair(effect):
    return effect.estimate, effect.std_error


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (2050.5, 1727.8)),
        ({"neighbors": 5}, (1468.7, 1385.5)),
        ({"neighbors": 5, "distance": PROBABILITY}, (1687.9, 1565.4)),
    ],
)
def test_the_lecture(ten, options, expected):
    method = mw.Nearest(tie_tolerance=1e-5, **options)
    design = mw.match(mw.datasets.lalonde("psid"), "treat", ten, method=method)
    assert pair(mw.estimate(design, "re78", **AS_R)) == pytest.approx(expected, abs=0.051)


def test_every_stored_result_of_r_matching(shared_data, lalonde, ten):
    stored = pl.read_csv(shared_data.parent / "reference" / "nearest.csv")
    assert len(stored) == 96
    for (name, estimand, distance, neighbors), rows in stored.group_by(stored.columns[:4]):
        method = mw.Nearest(distance=distance, neighbors=neighbors)
        data = lalonde(name.removeprefix("lalonde_"))
        design = mw.match(data, "treat", ten, method=method, estimand=estimand)
        for row in rows.iter_rows(named=True):
            near = row["variance_neighbors"] or None
            effect = mw.estimate(
                design,
                "re78",
                bias_correction=row["bias_correction"] and "linear",
                inference=mw.AbadieImbens(neighbors=near, homoskedastic=near is None),
            )
            assert pair(effect) == pytest.approx((row["estimate"], row["se"]), abs=1e-6), row


def test_units_lost_to_a_caliper_do_not_shrink_the_error(lalonde):
    data = lalonde("nsw")
    widths = {name: 0.05 * data[name].std(ddof=0) for name in ("age", "re75")}
    method = mw.Nearest(distance="scaled", caliper=widths, tie_tolerance=1e-5)
    effect = mw.estimate(mw.match(data, "treat", list(widths), method=method), "re78", **AS_R)
    assert (effect.estimand, effect.units, effect.units_total) == ("Feasible ATT", 119, 185)
    assert pair(effect) == pytest.approx((1496.187039, 763.354215), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "estimand", "expected"),
    [
        ("cps", "ATT", (1806.9759, 852.5290, 25.8293)),
        ("nsw", "ATT", (1676.7782, 768.7016, 78.9199)),
        ("nsw", "ATE", (2091.0059, 938.1434, 99.8989)),
    ],
)
def test_robust_interval_after_the_linear_correction(lalonde, ten, name, estimand, expected):
    method = mw.Nearest(tie_tolerance=1e-5)
    design = mw.match(lalonde(name), "treat", ten, method=method, estimand=estimand)
    effect = mw.estimate(design, "re78", bias_correction="linear")
    assert (*pair(effect), effect.degrees_of_freedom) == pytest.approx(expected, abs=1e-4)


def test_few_degrees_of_freedom_widen_the_interval(lalonde, ten):
    design = mw.match(lalonde("psid"), "treat", ten, method=mw.Nearest(tie_tolerance=1e-5))
    effect = mw.estimate(design, "re78", bias_correction="linear")
    assert (effect.estimate, effect.degrees_of_freedom) == pytest.approx((2519.9188, 3.9606), 2e-5)
    assert effect.std_error > 1071.2448
    assert "weak_overlap" in {finding.code for finding in effect.findings}


@pytest.fixture(scope="module")
def births():
    """Cattaneo's (2010) births, the example of Stata's manual."""
    folder = Path(find_spec("statsmodels").origin).parent
    return pl.read_csv(folder / "treatment/tests/results/cataneo2.csv", infer_schema_length=None)


@pytest.mark.parametrize(
    ("estimand", "options", "expected"),
    [
        ("ATE", {"neighbors": 1}, (-210.9683, 32.02100)),
        ("ATT", {"neighbors": 1, "adjustment_distance": "euclidean"}, (-236.7848, 26.57789)),
        ("ATT", {"neighbors": 1}, (-236.7848, 26.5856)),
        ("ATT", {"homoskedastic": True}, (-236.7848, 26.11698)),
    ],
)
def test_stata_psmatch(births, estimand, options, expected):
    terms = "mmarried_ + mage + I(mage**2) + fbaby_ + medu"
    method = mw.Nearest(distance=PROBABILITY)
    design = mw.match(births, "mbsmoke_", terms, method=method, estimand=estimand)
    inference = mw.AbadieImbens(**options)
    effect = mw.estimate(design, "bweight", bias_correction=False, inference=inference)
    assert pair(effect) == pytest.approx(expected, abs=6e-5)


@pytest.mark.parametrize(
    ("covariates", "correction", "expected"),
    [(["mage"], False, (-240.3306, 28.43006)), (["mage", "fage"], "linear", (-223.8389, 26.19973))],
)
def test_stata_nnmatch(births, covariates, correction, expected):
    method = mw.Nearest(exact=["prenatal1_", "mmarried_", "fbaby_"])
    design = mw.match(births, "mbsmoke_", covariates, method=method, estimand="ATE")
    effect = mw.estimate(design, "bweight", bias_correction=correction, inference=mw.AbadieImbens())
    assert pair(effect) == pytest.approx(expected, abs=6e-5)


def test_difference_in_means(ten):
    design = mw.match(mw.datasets.lalonde("nsw"), "treat", ten, method=mw.Unmatched())
    assert pair(mw.estimate(design, "re78")) == pytest.approx((1794.343, 670.9967), abs=5e-4)


def test_lins_regression(ten):
    data = mw.datasets.lalonde("nsw")
    design = mw.match(data, "treat", ten, method=mw.Unmatched(), estimand="ATE")
    assert pair(mw.estimate(design, "re78")) == pytest.approx((1794.343, 670.9967), abs=5e-4)
    effect = mw.estimate(design, "re78", inference=mw.Lin())
    assert pair(effect) == pytest.approx((1583.468, 678.0574), abs=5e-4)


SCALES = {
    "age": 0.15,
    "education": 0.6,
    "black": 2.5,
    "hispanic": 2.5,
    "married": 2.5,
    "re74": 0.5,
    "re75": 0.5,
    "u74": 0.1,
    "u75": 0.1,
}


def honest(data, **options):
    data = data.with_columns(pl.col("re74", "re75", "re78") / 1000)
    inference = mw.Honest(1, scales=SCALES, norm=1, **options)
    return mw.estimate(mw.match(data, "treat", list(SCALES)), "re78", inference=inference)


@pytest.mark.parametrize(
    ("name", "options", "expected", "within"),
    [
        ("nsw", {"neighbors": 1}, (1.972065231, 1.169562181, 0.776610073, 2.446984166), 1e-7),
        ("nsw", {"neighbors": 4}, (1.950381099, 1.397101047, 0.692856145, 2.536748036), 1e-7),
        ("psid", {"neighbors": 1}, (1.39161850, 1.48333929, 1.10875517, 3.30716290), 1e-7),
        ("nsw", {"optimize": "rmse"}, (1.58910, 1.18582, 0.75576, 2.42895), 2e-4),
        ("nsw", {"optimize": "length"}, (1.62293, 1.23506, 0.71414, 2.40971), 2e-4),
        ("psid", {"optimize": "rmse"}, (0.94489, 1.64341, 1.04091, 3.35556), 2e-4),
        ("psid", {"optimize": "length"}, (0.94039, 1.80686, 0.96490, 3.39398), 2e-4),
    ],
)
def test_atehonest(lalonde, name, options, expected, within):
    effect = honest(lalonde(name), **options)
    half = effect.interval[1] - effect.estimate
    found = effect.estimate, effect.details["worst_case_bias"], effect.std_error, half
    assert found == pytest.approx(expected, abs=within)


def test_atehonest_population_error(lalonde):
    effect = honest(lalonde("nsw"), neighbors=1, population=True)
    assert effect.std_error == pytest.approx(0.765157503, abs=1e-7)
