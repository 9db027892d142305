import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import matchwise as mw
from matchwise.distances.score_regression import regress_treatment
from tests.design.studies import COVARIATES, codes, people


def by_score(data, columns=COVARIATES, match_options=(), **options):
    method = mw.Nearest(distance=mw.Propensity(**options))
    return mw.match(data, "treat", columns, method=method, **dict(match_options))


@pytest.mark.parametrize("model", ["logit", "probit"])
@pytest.mark.parametrize("size", [100, 50_000])
def test_scores_equal_statsmodels(model, size):
    data = people(size // 4, size)
    regressors = sm.add_constant(data.select(COVARIATES).to_numpy())
    kind = sm.Logit if model == "logit" else sm.Probit
    expected = kind(data["treat"].to_numpy(), regressors).fit(disp=0, tol=1e-12).predict()
    np.testing.assert_allclose(by_score(data, model=model).scores, expected, rtol=1e-9)


def test_sampling_weights_act_like_repeated_rows():
    data = people().with_columns(times=pl.col("family") + 1)
    repeated = data[np.repeat(np.arange(len(data)), data["times"])]
    weighted = by_score(data, match_options={"weights": "times"}).scores
    np.testing.assert_allclose(np.repeat(weighted, data["times"]), by_score(repeated).scores)


def test_a_score_may_have_its_own_formula():
    data, formula = people(), "age + I(age**2) + group"
    np.testing.assert_allclose(
        by_score(data, covariates=formula).scores, by_score(data, formula).scores
    )


def test_the_score_is_refitted_after_trimming():
    data = people(100, 200)
    trimmed = by_score(data, match_options={"trim": (0.25, 0.5)})
    first = by_score(data).scores
    kept = (first >= 0.25) & (first <= 0.5)
    assert (np.isfinite(trimmed.scores) == kept).all()
    np.testing.assert_allclose(trimmed.scores[kept], by_score(data.filter(kept)).scores)


def test_common_support_keeps_the_range_that_both_groups_cover():
    data = people().with_columns(pl.col("income") + pl.col("noise"))
    scores, treated = by_score(data).scores, data["treat"].to_numpy() == 1
    low = max(scores[treated].min(), scores[~treated].min())
    high = min(scores[treated].max(), scores[~treated].max())
    design = mw.match(data, "treat", COVARIATES, method=mw.Unmatched(), trim="common")
    assert ((design.weights > 0) == ((scores >= low) & (scores <= high))).all()


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_crumps_cut_minimises_the_variance_bound_of_the_estimand(estimand):
    rng = np.random.default_rng(0)
    p = rng.beta(0.6, 0.6, 600)
    treated = rng.random(600) < p
    data = pl.DataFrame({"treat": treated, "p": p})
    trim = mw.Trim("crump", score=mw.Propensity(scores="p"))
    design = mw.match(data, "treat", ["p"], method=mw.Unmatched(), estimand=estimand, trim=trim)
    cost = {"ATT": 1 / (1 - p), "ATC": 1 / p, "ATE": 1 / (p * (1 - p))}[estimand]
    of_targets = cost[{"ATT": treated, "ATC": ~treated, "ATE": slice(None)}[estimand]]

    def variance_bound(cut):
        kept = of_targets[of_targets <= cut]
        return kept.mean() / len(kept)

    least = min(map(variance_bound, of_targets))
    kept = design.weights > 0
    assert variance_bound(cost[kept].max()) == pytest.approx(least, rel=0.005)
    assert cost[kept].max() < cost[~kept].min()


@pytest.mark.parametrize("model", ["logit", "probit"])
@pytest.mark.parametrize(
    ("added", "named"),
    [
        (pl.col("treat") + pl.col("noise") / 100, r"'extra'"),
        ((pl.col("treat") == 1) & (pl.col("age") > 22), r"'extra'"),
        (pl.col("age") + pl.col("treat"), r"'(extra|age)', '(extra|age)'"),
    ],
)
def test_separation_is_refused_by_name(model, added, named):
    data = people().with_columns(extra=added)
    with pytest.raises(mw.MatchwiseError, match=f"separated: {named} tell"):
        by_score(data, [*COVARIATES, "extra"], model=model)
    assert by_score(data, [*COVARIATES, "extra"], model=model, penalty=1).targets_kept == 30


def test_scores_near_zero_are_not_separation(ten):
    assert 0 < by_score(mw.datasets.lalonde("psid"), ten).scores.min() < 1e-15


def test_constant_scores_are_named():
    data = pl.DataFrame({"treat": [1, 1, 0, 0, 0, 0], "x": [0, 1, 0, 1, 0, 1]})
    design = by_score(data, ["x"])
    assert "constant_score" in codes(design)
    assert design.weights.tolist() == [1, 1, 0.5, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("model", ["boosted", "forest", LogisticRegression()])
def test_classifiers_learn_the_score_whatever_the_row_order(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300).round(1)
    truth = 1 / (1 + np.exp(-2 * x))
    data = pl.DataFrame({"treat": rng.random(300) < truth, "x": x})
    scores = by_score(data, ["x"], model=model).scores
    assert np.corrcoef(scores, truth)[0, 1] > 0.9
    np.testing.assert_allclose(by_score(data.reverse(), ["x"], model=model).scores[::-1], scores)


def test_cross_fitting_stops_a_model_from_memorising_treatment():
    data = people(150, 150)
    scores = by_score(data, ["noise"], model=KNeighborsClassifier(1)).scores
    assert abs(np.corrcoef(scores, data["treat"])[0, 1]) < 0.25


def test_supplied_scores_are_aligned_by_label():
    data = people().to_pandas().set_index("id")
    fitted = by_score(data)
    data["p"] = fitted.scores
    for scores in ("p", data["p"].sort_index(), fitted.scores):
        np.testing.assert_allclose(by_score(data, scores=scores).weights, fitted.weights)
    for scores, message in [
        (data["p"].reset_index(drop=True), "no entry"),
        (fitted.scores[1:], "one value for each row"),
        ("age", "should be probabilities"),
        ("score", "exactly 0 or 1"),
    ]:
        with pytest.raises(mw.MatchwiseError, match=message):
            by_score(data, scores=scores)


def test_a_score_is_fitted_once_however_often_it_is_used(monkeypatch):
    fits = []

    def counted(*arguments):
        fits.append(arguments)
        return regress_treatment(*arguments)

    monkeypatch.setattr("matchwise.distances.propensity.regress_treatment", counted)
    data = mw.datasets.lalonde("nsw")
    score = mw.Propensity(covariates="age + re75")
    method = mw.Nearest(distance=score, caliper=mw.Caliper(0.2, score, sd=True))
    mw.match(data, "treat", ["age", "education"], method=method)
    assert len(fits) == 1
    mw.compare(data, "treat", ["age", "education"])
    assert len(fits) == 2


def test_the_errors_of_coefficients_follow_a_terms_unit_however_small():
    data = mw.datasets.cohort(300)
    plain, tiny = (
        mw.match(
            data.with_columns(data["age"] * unit), "statin", ["age"], method=mw.InverseProbability()
        ).score_coefficients["std_error"]
        for unit in (1.0, 1e-200)
    )
    assert tiny.to_list() == pytest.approx([plain[0], plain[1] * 1e200])
