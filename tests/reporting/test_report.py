import base64
import hashlib
import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw
from matchwise.citations import WORKS, cite, references
from matchwise.cli import main
from matchwise.reporting.blocks import Plot, View
from matchwise.reporting.plots.canvas import Canvas
from matchwise.reporting.provenance import frame_checksum
from matchwise.reporting.records import as_json
from matchwise.studies.matching_study import study_design

NAMES = ["<script>alert(1)</script>", "$a_{$", "[kwh] 電力", "a_very_long_name_" * 6]
OUTCOME = "<img src=x>"
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), 0
)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(300, len(NAMES)))
    treat = rng.random(300) < 1 / (1 + np.exp(1 - values[:, 0]))
    outcome = values.sum(axis=1) + 3 * treat + rng.normal(size=300)
    return pl.DataFrame(values, NAMES).with_columns(treat=treat, **{OUTCOME: outcome})


@pytest.fixture(scope="module")
def design(data):
    return mw.match(data, "treat", NAMES, method=mw.Nearest(caliper=1.0))


@pytest.fixture(scope="module")
def page(design, tmp_path_factory):
    return mw.report(design, OUTCOME, path=tmp_path_factory.mktemp("report") / "r.html", level=0.9)


def test_the_answer_leads_and_every_part_follows(page, design):
    text = page.read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", text) == [
        "Who was kept",
        "Balance",
        "Sensitivity to unmeasured confounding",
        "Findings",
        "Other specifications",
        "Assumptions",
        "Methods",
        "Rerunning this study",
    ]
    lead = text[text.index("<main>") : text.index("<h2>")]
    assert f"{mw.estimate(design, OUTCOME).estimate:.2f}"[:-1] in lead
    assert "90%" in lead
    for expected in (
        "does not remove hidden confounding",
        WORKS["abadie2006"].full,
        mw.__version__,
    ):
        assert expected in html.unescape(text)
    assert f">{design.targets_total - design.targets_kept}</td>" in text
    assert frame_checksum(design.sample.data) in text


def test_users_text_stays_text(page, design):
    text = page.read_text(encoding="utf-8")
    for markup in (text, design._repr_html_(), mw.balance(design)._repr_html_()):
        assert "<script" not in markup
        assert "<img src=x" not in markup
    assert all(html.escape(name) in text for name in [*NAMES, OUTCOME])
    love = base64.b64decode(re.search(r'base64,([^"]+)" alt="Standardised', text)[1])
    assert set(NAMES[:3]) <= set(ElementTree.fromstring(love).itertext())


def test_a_report_repeats_exactly(page, design, tmp_path):
    again = mw.report(design, OUTCOME, path=tmp_path / "again.html", level=0.9)
    assert again.read_bytes() == page.read_bytes()


def test_other_specifications_are_those_designs(design, data):
    alternatives = study_design(design, OUTCOME).with_alternatives().alternatives
    table = alternatives.table
    estimates = dict(table["design", "estimate"].iter_rows())
    means = dict(data.group_by("treat").agg(pl.col(OUTCOME).mean()).iter_rows())
    assert estimates["No matching"] == pytest.approx(means[True] - means[False])
    four = mw.match(data, "treat", NAMES, method=mw.Nearest(neighbors=4))
    assert estimates["Mahalanobis, 4 neighbours"] == mw.estimate(four, OUTCOME).estimate
    assert len(table) + len(alternatives.failures) == 8
    after = mw.balance(four).table.filter(stage="after")
    largest = table.filter(design="Mahalanobis, 4 neighbours")["largest_smd"].item()
    assert largest == pytest.approx(after["smd"].abs().max())


def test_other_specifications_are_the_same_on_threads(design, monkeypatch):
    study = study_design(design, OUTCOME)
    in_turn = study.with_alternatives().alternatives
    monkeypatch.setattr("matchwise.studies.alternatives._FEWEST_UNITS_FOR_THREADS", 0)
    at_once = study.with_alternatives().alternatives
    assert_frame_equal(at_once.table, in_turn.table)
    assert at_once.failures == in_turn.failures


def test_a_command_lists_its_files_but_no_folder(data, tmp_path):
    source, path = tmp_path / "units.parquet", tmp_path / "r.html"
    data.rename({NAMES[0]: "x"}).to_pandas().to_parquet(source)
    line = ["match", source, "--treatment", "treat", "--covariates", "x", "--report", path]
    assert main([*map(str, line), "--title", "A & B"]) == 0
    text = html.unescape(path.read_text(encoding="utf-8"))
    assert "<h1>A & B</h1>" in text
    assert 'file = "units.parquet"' in text
    assert hashlib.sha256(source.read_bytes()).hexdigest() in text
    assert tmp_path.name not in text


def test_a_crowded_plot_stays_small(tmp_path):
    def crowded(labels):
        canvas = Canvas()
        canvas.subplots().plot(*np.random.default_rng(0).normal(size=(2, 10_000)), ".")
        return canvas.figure

    view = View(title="Crowded", blocks=[Plot(crowded, "Dots")])
    assert mw.report(view, path=tmp_path / "r.html").stat().st_size < 200_000


def test_a_file_that_was_read_is_never_overwritten(data, tmp_path):
    path = mw.export(data, tmp_path / "units.parquet")
    with pytest.raises(mw.MatchwiseError, match="is an input"):
        mw.export(mw.match(mw.read(path), "treat", NAMES), path)


def test_refusals(design, data, tmp_path):
    path = tmp_path / "r.html"
    for arguments, options, message in [
        ((data,), {}, "not a result"),
        ((mw.balance(design), OUTCOME), {}, "goes with a design"),
        ((design,), {"level": 0.9}, "Without an outcome"),
        ((design, "study.html"), {}, "path="),
    ]:
        with pytest.raises(mw.MatchwiseError, match=message):
            mw.report(*arguments, path=path, **options)
    assert not path.exists()


def test_a_checksum_sees_values_but_not_row_order(data):
    assert frame_checksum(data) == frame_checksum(data.reverse().to_pandas())
    assert frame_checksum(data) != frame_checksum(data.with_columns(~pl.col("treat")))


def test_json_is_strict():
    values = {"a": np.array([1.5, np.nan]), "b": pl.DataFrame({"x": [np.inf]}), 3: np.int64(2)}
    assert json.loads(as_json(values)) == {"a": [1.5, None], "b": [{"x": None}], "3": 2}


def test_each_citation_finds_its_one_reference():
    for key, work in WORKS.items():
        assert references(f"As shown {cite(key)}.") == [work.full]


MEASURE = """<iframe src="r.html" style="width: {width}px; height: 800px; border: 0"></iframe>
<script>onload = () => {{
  const page = frames[0].document, root = page.documentElement;
  document.body.textContent = JSON.stringify({{
    overflow: root.scrollWidth - root.clientWidth,
    drawn: [...page.images].map(image => image.naturalWidth > 0),
    scripts: page.scripts.length,
    requests: frames[0].performance.getEntriesByType("resource").length,
  }});
}}</script>"""


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
@pytest.mark.parametrize("width", [360, 1200])
def test_in_a_browser(width, page, tmp_path):
    # The report allows no script, so a page that frames it does the measuring.
    harness = page.with_name(f"measure{width}.html")
    harness.write_text(MEASURE.format(width=width))
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking"
    flags += " --allow-file-access-from-files --dump-dom"
    line = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path}", harness.as_uri()]
    dom = subprocess.run(line, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(re.search(r"<body>(.*?)\s*</body>", dom, re.DOTALL)[1])
    assert seen == {"overflow": 0, "drawn": [True] * 5, "scripts": 0, "requests": 0}
