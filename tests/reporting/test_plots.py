"""Flow diagrams, and the labels, axes and files of every plot."""

import re
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import matchwise as mw
from matchwise.cli import main
from matchwise.reporting.blocks import named_plots
from matchwise.reporting.flow import design_flow, effect_flow, homes_flow
from matchwise.reporting.views import view_of
from matchwise.studies.matching_study import study_design
from matchwise.studies.panel_study import study_panel

DATA = mw.datasets.cohort(500)
NAMES = ["age", "sex", "ldl"]
DEATH = mw.Survival("years", "died", horizon=3)


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def assert_adds_up(flow):
    for steps in flow:
        for before, after in pairwise(steps):
            assert min(after.removed.values(), default=1) > 0
            assert before.units - sum(after.removed.values()) == after.units


@pytest.fixture(scope="module")
def pairs():
    method = mw.Nearest(distance="propensity", replace=False, caliper=0.05)
    return mw.match(DATA, "statin", NAMES, method=method, missing="drop")


def test_the_flow_ends_with_the_pairs_that_have_both_outcomes(pairs):
    flow = effect_flow(mw.estimate(pairs, "wellbeing"))
    whole = pairs.matched().filter(pl.col("wellbeing").is_not_null().all().over("set"))
    for steps, arm in ((flow.treated, 1), (flow.controls, 0)):
        rows = DATA.filter(statin=arm)
        matched = pairs.matched().filter(statin=arm)
        expected = [len(rows), rows["ldl"].count(), len(matched), len(whole) // 2]
        assert [step.units for step in steps] == expected
    assert_adds_up(flow)


@pytest.mark.parametrize(
    "options",
    [
        {"estimand": "ATE", "method": mw.Nearest(caliper=0.1)},
        {"method": mw.Kernel(bandwidth=0.01), "trim": "common"},
        {"method": mw.Unmatched()},
        {"treatment": "smoking", "treated": "current", "control": "never"},
    ],
)
def test_the_flow_accounts_for_every_row(options):
    design = mw.match(DATA, **{"treatment": "statin"} | options, covariates=NAMES, missing="drop")
    flow = design_flow(design)
    assert_adds_up(flow)
    assert flow.everyone[0].units == len(DATA)
    assert flow.everyone[-1].units == flow.treated[0].units + flow.controls[0].units
    assert flow.treated[-1].units + flow.controls[-1].units == len(design.matched())


def matching_results():
    design = mw.match(DATA, "statin", NAMES, missing="indicator")
    yield study_design(design, [DEATH, "muscle_pain"]).with_sensitivity(benchmark="age")
    yield mw.estimate(mw.match(DATA, "statin", ["age"]), "years", inference=mw.Honest(0.1))
    yield mw.frontier_effects(mw.frontier(DATA, "statin", ["age", "diabetes"]), "years", points=3)


def panel_results():
    panel = mw.match_panel(mw.datasets.firms(), "trained", "size", unit="firm", time="year")
    assert_adds_up(design_flow(panel))
    yield study_panel(panel, "sales")


def energy_results():
    bills = mw.energy.simulate_bills(60, 200)
    savings = mw.energy.savings(bills.bills, bills.participants, design="opt-in")
    meters = mw.energy.simulate_events(40, 120, days=28, events=1)
    events = mw.energy.events(
        meters.intervals, meters.participants, meters.events, timezone=meters.timezone
    )
    assert homes_flow(savings.attrition).treated[-1].units == savings.participants
    assert homes_flow(events.attrition).treated[-1].units == events.attrition["participants"][-1]
    yield from (savings, events)


@pytest.mark.parametrize("results", [matching_results, panel_results, energy_results])
def test_every_plot_keeps_to_the_place_of_a_given_axis(results):
    plots = [plot for each in results() for _, plot in named_plots(view_of(each).blocks)]
    assert "flow" in [plot.name for plot in plots]
    for plot in plots:
        figure = Figure()
        left, right = figure.subplots(1, 2)
        place = right.get_position().padded(1e-9)
        assert plot.draw(ax=right, labels={"treated": "Given"}) is figure
        drawn = [axes for axes in figure.axes if axes is not left]
        assert any(axes.has_data() for axes in drawn), plot.name
        for axes in drawn:
            assert all(place.contains(*corner) for corner in axes.get_position().corners())
        assert not left.has_data()
        assert not figure.legends
        assert tuple(figure.get_size_inches()) == tuple(Figure().get_size_inches())


def test_an_axis_placed_by_hand_is_divided_too(pairs):
    figure = Figure()
    mw.balance(pairs).plot("overlap", ax=figure.add_axes((0.5, 0.5, 0.4, 0.3)))
    first, second = (axes.get_position() for axes in figure.axes)
    assert (first.x0, first.y0, second.x1, second.y1) == pytest.approx((0.5, 0.5, 0.9, 0.8))
    with pytest.raises(mw.MatchwiseError, match="one axis"):
        pairs.plot(ax=Figure().subplots(2))


def test_a_rare_treatments_probabilities_do_not_run_together():
    rng = np.random.default_rng(3)
    risk = rng.normal(size=40_000)
    treated = rng.random(len(risk)) < 0.0015 * np.exp(0.5 * risk)
    design = mw.match(pl.DataFrame({"treated": treated, "risk": risk}), "treated", ["risk"])
    figure = mw.balance(design).plot("overlap")
    figure.draw_without_rendering()
    for axes in figure.axes:
        boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
        assert all(left.x1 + 3 < right.x0 for left, right in pairwise(boxes))


@pytest.mark.parametrize("count", [7, 61, 75, 1000])
def test_evenly_spread_whole_numbers_are_drawn_flat(count):
    data = pl.DataFrame({"age": np.tile(np.arange(count), 2), "treated": np.repeat([0, 1], count)})
    figure = mw.balance(mw.match(data, "treated", ["age"])).plot("distributions")
    shares = figure.axes[0].patches[0].get_data().values
    assert shares.sum() == pytest.approx(1)
    assert np.ptp(shares[1:-1]) == pytest.approx(0)


def test_labels_name_covariates_outcomes_and_groups(pairs):
    labels = {"sex": "Sex", "ldl": "LDL", "died": "Death", "treated": "Statin", "control": "None"}
    assert "Sex: male" in texts(mw.balance(pairs).plot(labels=labels))
    assert "LDL is missing" in texts(pairs.plot(labels=labels))
    drawn = texts(mw.estimate(pairs, DEATH).plot(labels=labels))
    assert all(word in drawn for word in ("Death", "Statin", "None"))
    assert "Controls" not in drawn


def test_a_files_own_labels_are_the_default(tmp_path):
    path = tmp_path / "cohort.dta"
    table = DATA.select("age", treated="statin").to_pandas()
    table.to_stata(path, write_index=False, variable_labels={"age": "Age", "treated": "Got it?"})
    design = mw.match(mw.read(path), "treated", ["age"])
    drawn = texts(mw.balance(design).plot("distributions"))
    assert "Age" in drawn
    assert "Got it?" not in drawn


def test_the_command_writes_plots_in_which_text_stays_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name = "<b>$a$ & 5%"
    DATA.rename({"ldl": name}).write_csv("cohort.csv")
    line = "match cohort.csv --treatment statin --outcome years --missing drop --covariates"
    start = [*line.split(), f"age,{name}"]
    plots = ["flow=flow.svg", "love=love.pdf", "contours=contours.png"]
    assert main([*start, *(f"--plot={plot}" for plot in plots)]) == 0
    assert "&lt;b&gt;$a$ &amp; 5% is missing" in (tmp_path / "flow.svg").read_text("utf-8")
    assert (tmp_path / "love.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "contours.png").read_bytes().startswith(b"\x89PNG")
    assert main([*start, "--plot", "lvoe=love.png"]) != 0
    assert "'love'" in capsys.readouterr().err


def test_a_reports_contents_lead_to_each_of_its_sections(pairs, tmp_path):
    page = mw.report(pairs, "wellbeing", path=tmp_path / "study.html").read_text("utf-8")
    listed = re.findall(r'<li><a href="#(.+?)">(.+?)</a>', page)
    assert listed == re.findall(r'<section id="(.+?)">\n<h2>(.+?)</h2>', page)
    assert len(listed) == page.count("<h2>")


def test_a_forest_takes_its_unit_of_time_from_a_label():
    design = mw.match(DATA.rename({"years": "futime"}), "statin", ["age"])
    effect = mw.estimate(design, mw.Survival("futime", "died", horizon=3), scale="rmst")
    assert "mean time, units of futime" in texts(effect.plot("forest"))
    assert "mean time, years" in texts(effect.plot("forest", labels={"futime": "Years followed"}))


def test_a_figure_says_when_it_leaves_effects_out():
    copies = {f"outcome{power}": pl.col("years") ** (1 + power / 10) for power in range(13)}
    design = mw.match(DATA.with_columns(**copies), "statin", ["age"])
    effects = mw.estimate(design, list(copies), bias_correction=False)
    assert "Only the first 12 of 13 outcomes are drawn." in texts(effects.plot())
    assert "Only the first 6 of 13 effects are drawn." in texts(mw.sensitivity(effects).plot())
