"""Binary outcomes and rates: which value is the event, the scales, and few events."""

import pickle

import numpy as np
import polars as pl
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.genmod.families import Poisson

import matchwise as mw

PAIRS = mw.Nearest(replace=False)


def paired(treated, control, **more):
    """Pairs whose members agree in ``x``, with these outcomes."""
    size = len(treated)
    columns = {"t": [1] * size + [0] * size, "x": [*range(size)] * 2, "y": [*treated, *control]}
    return mw.match(pl.DataFrame(columns | more), "t", ["x"], method=PAIRS)


def from_cells(both, treated_only, control_only, neither, codes=(0, 1)):
    counts = [both, treated_only, control_only, neither]
    arms = (np.repeat([1, 1, 0, 0], counts), np.repeat([1, 0, 1, 0], counts))
    return paired(*([codes[each] for each in arm] for arm in arms))


def codes_of(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize(
    ("codes", "event", "named"),
    [
        ((False, True), None, None),
        (("No", "Yes"), None, None),
        (("Alive", "Dead"), None, "Dead"),
        (("censored", "DIED"), None, "DIED"),
        ((1, 2), 2, "2"),
        ((2, 1), 1, None),
        (("Remission", "Relapse"), "relapse", "Relapse"),
        ((0.0, 1.0), {"y": 1}, None),
    ],
)
def test_every_coding_gives_the_same_ratio(codes, event, named):
    design = from_cells(20, 60, 20, 300, codes)
    effect = mw.estimate(design, "y", scale="ratio", event=event, bias_correction=False)
    assert (effect.estimate, effect.event) == (pytest.approx(2), named)
    assert effect.counts["events"].to_list() == [80, 40]


@pytest.mark.parametrize("labels", [{1: "Yes", 2: "No"}, {1: "Dead", 2: "Alive"}])
def test_labels_rule_over_codes(tmp_path, labels):
    data = from_cells(20, 60, 20, 300, (2, 1)).sample.data.to_pandas()
    pyreadstat.write_sav(data, tmp_path / "a.sav", variable_value_labels={"y": labels})
    design = mw.match(mw.read(tmp_path / "a.sav"), "t", ["x"], method=PAIRS)
    assert mw.estimate(design, "y", bias_correction=False).estimate == pytest.approx(0.1)


@pytest.mark.parametrize("codes", [(1, 2), (1, 5), ("Remission", "Relapse")])
def test_a_ratio_never_guesses_the_event(codes):
    with pytest.raises(mw.MatchwiseError, match="Say which one is the event, with event="):
        mw.estimate(from_cells(20, 60, 20, 300, codes), "y", scale="ratio")


def test_a_difference_in_codes_of_one_and_two_names_its_event():
    effect = mw.estimate(from_cells(20, 60, 20, 300, (1, 2)), "y", bias_correction=False)
    assert (effect.estimate, effect.mean_treated) == pytest.approx((0.1, 0.2))
    assert "y = 2" in repr(effect)


@pytest.mark.parametrize("values", [[0, 1, 9], [0, 1, -1], ["No", "Yes", "Unknown"]])
def test_an_unknown_code_is_not_taken_for_no_event(values):
    with pytest.raises(mw.MatchwiseError, match="unknown code"):
        mw.estimate(paired(values * 10, values * 10), "y", event=values[1])


def test_an_event_that_is_not_there_is_refused():
    design = from_cells(2, 6, 2, 30, ("Alive", "Dead"))
    with pytest.raises(mw.MatchwiseError, match="not 'Deceased'"):
        mw.estimate(design, "y", event="Deceased")
    with pytest.raises(mw.MatchwiseError, match="event= names 'z'"):
        mw.estimate(design, "y", event={"z": "Dead"})


def test_the_measures_of_pairs_are_the_textbooks():
    effect = mw.estimate(from_cells(80, 60, 20, 40), "y", bias_correction=False)
    measures = {row["scale"]: row for row in effect.measures.to_dicts()}
    expected = {"difference": 0.2, "ratio": 1.4, "odds": 7 / 3, "conditional-odds": 3}
    assert {scale: row["estimate"] for scale, row in measures.items()} == pytest.approx(expected)
    assert measures["conditional-odds"]["std_error"] == pytest.approx(3 * (1 / 60 + 1 / 20) ** 0.5)
    paired_log_error = np.sqrt((60 + 20) / (140 * 100) * 200 / 199)
    assert measures["ratio"]["std_error"] == pytest.approx(1.4 * paired_log_error)
    assert pickle.loads(pickle.dumps(effect)).measures.equals(effect.measures)


@pytest.mark.parametrize("cells", [(0, 4, 0, 96), (40, 8, 0, 52), (1, 9, 2, 88), (90, 1, 7, 2)])
def test_few_discordant_pairs_get_mcnemars_exact_test(cells):
    effect = mw.estimate(from_cells(*cells), "y", bias_correction=False)
    expected = stats.binomtest(cells[1], cells[1] + cells[2]).pvalue
    assert effect.p_value == pytest.approx(expected, rel=1e-4)
    assert (effect.interval[0] < 0 < effect.interval[1]) == (expected > 0.05)
    assert "few_events" in codes_of(effect)


def test_four_events_against_none():
    design = from_cells(0, 4, 0, 96)
    assert mw.estimate(design, "y").p_value == pytest.approx(0.125, rel=1e-4)
    assert mw.estimate(design, "y", exact_tests=False).p_value < 0.05
    for scale in ("ratio", "odds"):
        with pytest.raises(mw.MatchwiseError, match="control group has no events of 'y'"):
            mw.estimate(design, "y", scale=scale)


@pytest.mark.parametrize("inference", [mw.Regression(), mw.Lin(), mw.Logistic()])
def test_a_regression_on_few_events_gets_the_exact_test_too(inference):
    design = from_cells(1, 7, 1, 91)
    effect = mw.estimate(design, "y", inference=inference)
    assert effect.p_value == pytest.approx(stats.binomtest(7, 8).pvalue, rel=1e-4)
    assert effect.interval[0] < 0
    assert mw.estimate(design, "y", inference=inference, exact_tests=False).interval[0] > 0


def test_bounds_that_are_not_exact_warn_of_few_events():
    design = from_cells(1, 7, 1, 91)
    honest = mw.estimate(design, "y", inference=mw.Honest(lipschitz=0.01))
    assert "few_events_for_bounds" in codes_of(honest)
    mcnemar = mw.estimate(design, "y", inference=mw.Rosenbaum())
    assert "few_events_for_bounds" not in codes_of(mcnemar)


def test_a_sparse_conditional_odds_ratio_has_clopper_and_pearsons_limits():
    effect = mw.estimate(from_cells(30, 9, 2, 59), "y", scale="conditional-odds")
    shares = stats.binomtest(9, 11).proportion_ci()
    assert effect.interval == pytest.approx([share / (1 - share) for share in shares], rel=1e-3)


def test_the_exact_limits_fade_without_a_jump():
    widening = []
    for events in range(8, 23):
        design = from_cells(0, 30, events, 500)
        exact, plain = (
            np.ptp(mw.estimate(design, "y", bias_correction=False, exact_tests=each).interval)
            for each in (True, False)
        )
        widening.append(exact / plain)
    assert widening[0] > 1.05
    assert widening[-1] == 1
    assert np.abs(np.diff(widening)).max() < 0.02


def test_a_subgroup_without_events_does_not_stop_the_others():
    stage = ["I"] * 20 + ["II", "III"] * 90
    treated = [0] * 20 + [1, 1, 0] * 60
    control = [0] * 20 + [0, 0, 1] * 60
    design = paired(treated, control, stage=stage * 2)
    effects = mw.estimate(design, "y", by="stage", scale="ratio", bias_correction=False)
    assert effects.table["estimate"].to_list() == [None, pytest.approx(2), pytest.approx(2)]
    assert effects.table["treated_events"].to_list() == [0, 60, 60]
    assert effects.overall["y"].estimate == pytest.approx(2)
    assert effects.heterogeneity["y"] == pytest.approx(1)
    assert "For y where stage is I: The treated group has no events" in repr(effects)
    texts = [text.get_text() for axes in effects.plot().axes for text in axes.texts]
    assert {"not estimable", "60/90", "120/200"} <= set(texts)
    assert effects.plot().axes[1].get_xscale() == "log"


def test_conditional_scales_refuse_what_cannot_apply(people):
    with pytest.raises(mw.MatchwiseError, match="needs matched sets"):
        mw.estimate(mw.match(people, "treat", ["a"]), "yes", scale="conditional-odds")
    pairs = mw.match(people, "treat", ["a"], method=PAIRS)
    with pytest.raises(mw.MatchwiseError, match="Leave out bias_correction"):
        mw.estimate(pairs, "yes", scale="conditional-odds", bias_correction="linear")
    with pytest.raises(mw.MatchwiseError, match="does not apply to 'y'"):
        mw.estimate(pairs, "y", scale="odds")


def test_logistic_averages_the_risks_of_statsmodels(people):
    design = mw.match(people, "treat", ["a", "b"], method=PAIRS)
    rows = design.matched().cast({"treat": int, "yes": int}).to_pandas()
    fit = smf.logit("yes ~ treat + a + b", rows).fit(disp=False)
    risks = [fit.predict(rows[rows.treat == 1].assign(treat=arm)).mean() for arm in (1, 0)]
    effect = mw.estimate(design, "yes", inference=mw.Logistic(), scale="ratio")
    assert [effect.mean_treated, effect.mean_control] == pytest.approx(risks)
    assert effect.estimate == pytest.approx(risks[0] / risks[1])
    with pytest.raises(mw.MatchwiseError, match="needs a binary outcome"):
        mw.estimate(design, "y", inference=mw.Logistic())


@pytest.mark.parametrize(("events", "is_separated"), [(0, True), (5, False)])
def test_logistic_says_when_a_group_without_events_leaves_it_no_fit(events, is_separated):
    rng = np.random.default_rng(0)
    design = paired(rng.permutation(70) < events, rng.permutation(70) < 8)
    effect = mw.estimate(design, "y", inference=mw.Logistic())
    assert ("outcome_separated" in [each.code for each in effect.findings]) == is_separated


def test_a_rate_is_weighted_events_over_weighted_time():
    design = mw.match(mw.datasets.cohort(1500), "statin", ["age"], method=mw.Full())
    rows = design.matched().to_pandas()
    fit = smf.glm(
        "admissions ~ statin",
        rows,
        family=Poisson(),
        exposure=rows.years,
        freq_weights=rows.weight,
    ).fit()
    rate = mw.Rate("admissions", "years", per=100)
    effect = mw.estimate(design, rate, scale="ratio", bias_correction=False)
    assert effect.estimate == pytest.approx(np.exp(fit.params["statin"]))
    assert effect.mean_control == pytest.approx(100 * np.exp(fit.params["Intercept"]))


def test_few_events_over_time_get_the_exact_poisson_test():
    counts = [[2, 1, 1, 3] + [0] * 46, [1] + [0] * 49]
    design = paired(*counts, time=[3.0] * 50 + [5.0] * 50)
    effect = mw.estimate(design, mw.Rate("y", "time"), bias_correction=False)
    exact = 2 * stats.binomtest(7, 8, 3 / 8, alternative="greater").pvalue
    assert effect.p_value >= exact * 0.999
    assert effect.estimate == pytest.approx(7 / 150 - 1 / 250)


@pytest.mark.parametrize(
    ("counts", "time", "message"),
    [
        ([0, 1, -2], [1, 1, 1], "count 'y' is negative"),
        ([0, 1, 2], [1, -1, 1], "time 'time' is negative"),
        ([1, 2, 2], [1, 1, 1], "event="),
        ([0, 0, 0], [0, 0, 0], "no time at risk"),
    ],
)
def test_impossible_rates_are_refused(counts, time, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.estimate(paired(counts * 5, counts * 5, time=time * 10), mw.Rate("y", "time"))


@pytest.mark.parametrize("codes", [[0, 1, 9], [1, 2, 99], [0, 1, -1]])
@pytest.mark.parametrize("repeats", [1, 10])
def test_a_flag_with_a_code_for_unknown_is_no_amount(codes, repeats):
    with pytest.raises(mw.MatchwiseError, match="unknown code"):
        mw.estimate(paired(codes * repeats, codes * repeats), "y")


def test_a_tiny_subgroup_cannot_make_an_interaction():
    group = ["large"] * 300 + ["tiny"] * 3
    design = paired([0, 1] * 150 + [1, 1, 1], [1, 0] * 150 + [0, 0, 1], group=group * 2)
    effects = mw.estimate(design, "y", by="group", bias_correction=False)
    assert effects.heterogeneity["y"] > 0.2
    assert effects["tiny"].interval[1] <= 1


def test_a_rate_with_its_columns_swapped_is_refused():
    design = paired([0, 1] * 10, [1, 0] * 10, time=list(range(1, 41)))
    with pytest.raises(mw.MatchwiseError, match="events first"):
        mw.estimate(design, mw.Rate("time", "y"))


def test_a_logistic_model_of_no_events_is_refused():
    data = pl.DataFrame({"t": [1, 1, 0, 0, 0], "x": [1, 2, 1, 2, 9], "y": [0, 0, 0, 0, 1]})
    with pytest.raises(mw.MatchwiseError, match="matched units are all alike"):
        mw.estimate(mw.match(data, "t", ["x"], method=PAIRS), "y", inference=mw.Logistic())
