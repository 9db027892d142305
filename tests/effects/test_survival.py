"""Times to an event: their coding, their refusals, and their truth in a simulated cohort."""

import datetime

import numpy as np
import polars as pl
import pyreadstat
import pytest

import matchwise as mw

X = ["age", "sex", "diabetes"]
DEATH = mw.Survival("years", "died", horizon=5)
METHODS = [
    mw.Nearest(),
    mw.Nearest(replace=False),
    mw.Full(distance="propensity"),
    mw.Coarsened(),
    mw.Subclass(),
    mw.Entropy(),
    mw.InverseProbability(),
    mw.Kernel(),
    mw.Unmatched(),
]


@pytest.fixture(scope="module")
def cohort():
    return mw.datasets.cohort(1200)


@pytest.fixture(scope="module")
def design(cohort):
    return mw.match(cohort, "statin", X)


def with_columns(design, **columns):
    return design.with_data(design.sample.data.with_columns(**columns))


def codes_of(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_design_gives_its_weighted_curves(cohort, method):
    from statsmodels.duration.survfunc import SurvfuncRight

    design = mw.match(cohort, "statin", X, method=method)
    effect = mw.estimate(design, DEATH, bias_correction=False)
    restricted = mw.estimate(design, DEATH, scale="rmst", bias_correction=False)
    for arm, name in ((1, "mean_treated"), (0, "mean_control")):
        rows = design.matched().filter(statin=arm).to_pandas()
        peer = SurvfuncRight(rows.years, rows.died, freq_weights=rows.weight)
        early = peer.surv_times <= 5
        assert getattr(effect, name) == pytest.approx(1 - peer.surv_prob[early][-1])
        widths = np.diff([0, *peer.surv_times[early], 5])
        assert getattr(restricted, name) == pytest.approx(widths @ [1, *peer.surv_prob[early]])
    last = effect.survival.filter(group="control").row(-1, named=True)
    assert last["risk"] == pytest.approx(effect.mean_control)
    assert last["lower"] < last["survival"] < last["upper"]
    assert mw.estimate(design, DEATH).measures["std_error"].is_finite().all()


def test_without_censoring_a_risk_is_that_of_the_binary_outcome(design):
    design = with_columns(design, ended=pl.lit(1), early=pl.col("years") <= 5)
    timed = mw.estimate(design, mw.Survival("years", "ended", horizon=5))
    binary = mw.estimate(design, "early")
    assert (timed.estimate, *timed.interval) == pytest.approx((binary.estimate, *binary.interval))


def test_shorter_follow_up_is_no_effect():
    rng = np.random.default_rng(0)
    treated = np.arange(20_000) < 6000
    life = rng.exponential(8, 20_000)
    other = rng.exponential(4, 20_000)
    end = np.where(treated, rng.uniform(0, 5, 20_000), rng.uniform(5, 10, 20_000))
    data = pl.DataFrame(
        {
            "t": treated,
            "age": rng.normal(size=20_000),
            "time": np.min([end, life, other], axis=0),
            "status": np.argmin([end, life, other], axis=0),
        }
    )
    for method in (mw.Entropy(), mw.Unmatched()):
        design = mw.match(data, "t", ["age"], method=method)
        effect = mw.estimate(design, mw.Survival("time", "status", horizon=4))
        assert effect.measures["p_value"].min() > 0.01
        assert "informative_censoring" not in codes_of(effect)


def test_a_time_and_its_status_are_not_two_outcomes(design):
    with pytest.raises(mw.MatchwiseError, match=r"Use Survival\('years', 'died'\)"):
        mw.estimate(design, ("years", "died"))
    assert "censoring_ignored" in codes_of(mw.estimate(design, "years"))
    stay = with_columns(design, stay_days=pl.col("admissions") * 3)
    assert len(mw.estimate(stay, ["stay_days", "died"])) == 2


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ((0, 1, 2), {}),
        (("censored", "cardiac", "cancer"), {"event": "Cardiac"}),
        ((1, 2, 3), {"event": 2, "censored": 1}),
        ((0, 1, 9), {"competing": 9}),
        (("left", "heart", "lung"), {"event": "heart", "censored": ["left", "moved"]}),
    ],
)
def test_every_coding_of_competing_events_agrees(design, words, options):
    coding = dict(zip(("alive", "cardiac", "other"), words, strict=True))
    recoded = with_columns(design, status=pl.col("cause").replace_strict(coding))
    effect = mw.estimate(recoded, mw.Survival("years", "status", **options))
    expected = mw.estimate(design, mw.Survival("years", "cause", event="cardiac"))
    assert effect.interval == pytest.approx(expected.interval)
    assert effect.counts["competing"].min() > 0


@pytest.mark.parametrize("words", [(False, True), ("No", "Yes"), ("Alive", "Dead")])
def test_a_status_in_words_needs_no_option(design, words):
    recoded = with_columns(design, status=pl.col("died").replace_strict([0, 1], words))
    effect = mw.estimate(recoded, mw.Survival("years", "status", horizon=5))
    assert effect.estimate == pytest.approx(mw.estimate(design, DEATH).estimate)


@pytest.mark.parametrize(
    ("status", "options", "message"),
    [
        (pl.col("died") + 1, {}, "that is event=2 and censored=1"),
        (pl.col("died") + 1, {"event": 2}, "not clear what '1' means"),
        (pl.when(pl.col("age") > 80).then(9).otherwise("died"), {}, "unknown code '9'"),
        (pl.when(pl.col("age") > 80).then(-1).otherwise("died"), {}, "unknown code '-1'"),
        (pl.col("cause"), {}, "Choose among them for event="),
        (pl.col("cause"), {"event": "cardiac", "competing": "alive"}, "not clear what 'other'"),
        (pl.col("died"), {"censored": 0, "competing": 0}, "two meanings"),
        (pl.col("died"), {"competing": "lung"}, "not 'lung'"),
        (pl.col("years"), {}, "different values"),
        (pl.col("died") * pl.col("statin"), {}, "one group has no event"),
    ],
)
def test_a_doubtful_status_is_refused(design, status, options, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.estimate(with_columns(design, status=status), mw.Survival("years", "status", **options))


def test_impossible_times_and_horizons_are_refused(design):
    with pytest.raises(mw.MatchwiseError, match=r"'years' is negative for \d+ matched units"):
        mw.estimate(with_columns(design, years=pl.col("years") - 1), DEATH)
    with pytest.raises(mw.MatchwiseError, match="beyond the follow-up of the treated group"):
        mw.estimate(design, mw.Survival("years", "died", horizon=10))
    with pytest.raises(mw.MatchwiseError, match="Give one as horizon="):
        mw.estimate(design, mw.Survival("years", "died"), scale="rmst")
    with pytest.raises(mw.MatchwiseError, match="after 0"):
        mw.Survival("years", "died", horizon=0)
    assert "few_at_horizon" in codes_of(
        mw.estimate(design, mw.Survival("years", "died", horizon=8.8))
    )


def test_dates_count_days_from_the_start(design):
    days = (pl.col("years") * 365).ceil().cast(int)
    entry = pl.lit(datetime.date(2015, 3, 1)) + pl.duration(days=pl.col("patient"))
    left = (entry + pl.duration(days=days)).dt.strftime("%d %b %Y")
    dated = with_columns(design, days=days, entry=entry, left=left)
    effect = mw.estimate(dated, mw.Survival("left", "died", start="entry", horizon=1000))
    expected = mw.estimate(dated, mw.Survival("days", "died", horizon=1000))
    assert effect.interval == pytest.approx(expected.interval)
    with pytest.raises(mw.MatchwiseError, match="start="):
        mw.estimate(dated, mw.Survival("left", "died"))
    with pytest.raises(mw.MatchwiseError, match="is before 'left'"):
        mw.estimate(dated, mw.Survival("entry", "died", start="left"))


@pytest.mark.parametrize("scale", ["difference", "rmst", "hazard"])
def test_order_and_the_unit_of_time_do_not_matter(cohort, design, scale):
    shuffled = cohort.sample(fraction=1, shuffle=True, seed=1).with_columns(pl.col("years") * 64)
    longer = mw.Survival("years", "died", horizon=320)
    effect = mw.estimate(mw.match(shuffled, "statin", X), longer, scale=scale)
    expected = np.array(mw.estimate(design, DEATH, scale=scale).interval)
    assert effect.interval == pytest.approx(expected * (64 if scale == "rmst" else 1))


def test_copies_of_a_patient_add_nothing_once_clustered(cohort):
    hazard = mw.Survival("years", "died")
    options = {"method": mw.Unmatched(), "cluster": "patient"}
    once, thrice = (
        mw.estimate(mw.match(pl.concat([cohort] * copies), "statin", X, **options), hazard)
        for copies in (1, 3)
    )
    assert thrice.log_std_error == pytest.approx(once.log_std_error, rel=0.005)


def test_broken_assumptions_are_found():
    rng = np.random.default_rng(1)
    treated = rng.random(4000) < 0.4
    frailty = rng.normal(size=4000)
    life = rng.weibull(np.where(treated, 2, 0.8)) * np.exp(-frailty)
    end = rng.exponential(2 * np.exp(-frailty))
    data = pl.DataFrame(
        {"t": treated, "x": frailty, "time": np.minimum(life, end), "died": life < end}
    )
    effect = mw.estimate(mw.match(data, "t", ["x"]), mw.Survival("time", "died"))
    assert {"informative_censoring", "hazards_not_proportional"} <= set(codes_of(effect))


def test_one_column_may_serve_several_outcomes(design):
    outcomes = [DEATH, mw.Survival("years", "died", horizon=2), mw.Rate("died", "years"), "died"]
    names = [effect.outcome for effect in mw.estimate(design, outcomes)]
    assert names == ["died (to 5)", "died (to 2)", "died (rate)", "died"]


def test_the_plot_counts_those_at_risk(design):
    figure = mw.estimate(design, DEATH).plot()
    treated = design.matched().filter(statin=1)
    expected = [f"{(treated['years'] >= tick).sum():,}" for tick in figure.axes[0].get_xticks()]
    assert [text.get_text() for text in figure.axes[1].texts][: len(expected)] == expected


def test_the_report_reruns_other_designs_on_the_same_outcome(design, tmp_path):
    page = mw.report(design, DEATH, scale="rmst", by="sex", path=tmp_path / "a.html").read_text()
    assert "could not be run" not in page
    assert "Kaplan and Meier 1958" in page
    assert "those who are censored" in page


@pytest.mark.parametrize(
    "labels",
    [{0: "Dead", 1: "Alive"}, {0: "Event", 1: "Censored"}, {2: "Dead", 1: "Alive", 3: "Lost"}],
)
def test_a_status_of_one_gives_way_to_its_label(cohort, design, tmp_path, labels):
    dead, *alive = labels
    status = np.where(cohort["died"], dead, np.resize(alive, len(cohort)))
    table = cohort.with_columns(status=status).to_pandas()
    pyreadstat.write_sav(table, tmp_path / "a.sav", variable_value_labels={"status": labels})
    labelled = mw.match(mw.read(tmp_path / "a.sav"), "statin", X)
    effect = mw.estimate(labelled, mw.Survival("years", "status", horizon=5))
    assert effect.estimate == pytest.approx(mw.estimate(design, DEATH).estimate)


def test_a_column_named_for_censoring_must_say_which_value_that_is(design):
    flagged = with_columns(design, CNSR=1 - pl.col("died"))
    with pytest.raises(mw.MatchwiseError, match="with censored="):
        mw.estimate(flagged, mw.Survival("years", "CNSR"))
    effect = mw.estimate(flagged, mw.Survival("years", "CNSR", censored=1, horizon=5))
    assert effect.estimate == pytest.approx(mw.estimate(design, DEATH).estimate)


def test_another_number_does_not_stand_in_for_an_event_that_never_occurs(design):
    rivals_only = with_columns(design, status=2 * pl.col("died"))
    with pytest.raises(mw.MatchwiseError, match="Choose among them for event="):
        mw.estimate(rivals_only, mw.Survival("years", "status", event=1, horizon=5))
    effect = mw.estimate(rivals_only, mw.Survival("years", "status", event=2, horizon=5))
    assert effect.estimate == pytest.approx(mw.estimate(design, DEATH).estimate)


def test_words_for_leaving_are_censoring_and_others_are_questioned(design):
    ways = pl.Series(np.resize(["Alive with disease", "Withdrew consent", "Transferred"], 1200))
    left = with_columns(design, status=pl.when(died=1).then(pl.lit("Dead")).otherwise(ways))
    effect = mw.estimate(left, mw.Survival("years", "status", horizon=5))
    assert effect.estimate == pytest.approx(mw.estimate(design, DEATH).estimate)
    assert "competing_assumed" in codes_of(
        mw.estimate(design, mw.Survival("years", "cause", event="other"))
    )


def test_a_competing_event_may_have_a_column_of_its_own(design):
    apart = with_columns(design, cardiac=pl.col("cause") == "cardiac")
    effect = mw.estimate(apart, mw.Survival("years", "cardiac", competing="died", horizon=5))
    expected = mw.estimate(design, mw.Survival("years", "cause", event="cardiac", horizon=5))
    assert effect.interval == pytest.approx(expected.interval)


def test_a_competing_column_says_how_it_was_read(design):
    ending = pl.col("cause").cast(pl.String).replace({"cardiac": "true", "other": "transplant"})
    apart = with_columns(design, cardiac=pl.col("cause") == "cardiac")
    apart = with_columns(apart, ending=ending)
    effect = mw.estimate(apart, mw.Survival("years", "cardiac", competing="ending", horizon=5))
    findings = {finding.code: finding for finding in effect.findings}
    assert findings["competing_column"].data["values"] == ["transplant", "true"]
    assert findings["competing_assumed"].data["values"] == ["transplant"]
    with pytest.raises(mw.MatchwiseError, match="competing event 'cause' has the values"):
        mw.estimate(apart, mw.Survival("years", "cardiac", competing="cause"))


def test_a_date_of_death_needs_the_last_contact_beside_it(design):
    days = (pl.col("years") * 365).ceil().cast(int)
    entry = pl.lit(datetime.date(2015, 3, 1)) + pl.duration(days=pl.col("patient"))
    packed = (entry + pl.duration(days=days)).dt.strftime("%Y%m%d").cast(int)
    dated = with_columns(
        design,
        days=days,
        entry=entry.dt.strftime("%Y%m%d").cast(int),
        death_date=pl.when(died=1).then(packed),
        last_seen=packed,
    )
    with pytest.raises(mw.MatchwiseError, match="blank for 100% of the units that are censored"):
        mw.estimate(dated, mw.Survival("death_date", "died", start="entry"), missing="drop")
    both = mw.Survival(["death_date", "last_seen"], "died", start="entry", horizon=1000)
    expected = mw.estimate(dated, mw.Survival("days", "died", horizon=1000))
    assert mw.estimate(dated, both).interval == pytest.approx(expected.interval)


@pytest.fixture(scope="module")
def crossed_pairs():
    """No effect. Pairs ignore the stage, which triples the hazard."""
    rng = np.random.default_rng(2)
    late = rng.random(16_000) < 0.5
    life = rng.exponential(np.where(late, 1 / 3, 1))
    columns = {"t": rng.random(16_000) < 0.3, "x": rng.normal(size=16_000), "late": late}
    data = pl.DataFrame(columns).with_columns(time=np.minimum(life, 1), died=life < 1)
    return mw.match(data, "t", ["x"], method=mw.Nearest(replace=False))


@pytest.mark.parametrize(
    ("outcome", "scale"),
    [
        (mw.Survival("time", "died"), "hazard"),
        (mw.Survival("time", "died"), "conditional-hazard"),
        (mw.Rate("died", "time"), "ratio"),
        ("died", "conditional-odds"),
    ],
)
def test_matches_from_another_subgroup_make_no_effect(crossed_pairs, outcome, scale):
    effects = mw.estimate(crossed_pairs, outcome, scale=scale, by="late")
    for effect in effects:
        assert abs(np.log(effect.estimate)) < 2.5 * effect.log_std_error
