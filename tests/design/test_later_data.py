"""Later data reaches the right units with its own meaning, and a saved design tells of none."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from pyreadstat import write_sav

import matchwise as mw
from matchwise import MatchwiseError

GRADES = {30: "poor", 40: "fair", 50: "good", 60: "great"}


@pytest.fixture
def units():
    rng = np.random.default_rng(0)
    treat = np.arange(120) % 3 == 0
    grade = 30 + 10 * (rng.integers(0, 3, 120) + treat)
    return pd.DataFrame({"id": range(1, 121), "t": treat * 1, "x": rng.random(120), "y": grade})


@pytest.fixture
def labelled(tmp_path):
    def save_and_read(frame, **labels):
        write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
        return mw.read(tmp_path / "a.sav")

    return save_and_read


def matched(data, **options):
    return mw.match(data, "t", ["x"], **options)


def effect(design, later=None):
    return mw.estimate(design, "y", data=later, bias_correction=False)


def truth(units):
    return pytest.approx(effect(matched(units)).estimate)


@pytest.mark.parametrize("as_pandas", [False, True])
@pytest.mark.parametrize("labels", [GRADES, {30: "1", 40: "2", 50: "3", 60: "4"}])
def test_a_later_column_keeps_its_own_codes(units, labelled, tmp_path, labels, as_pandas):
    reversed_codes = {90 - code: label for code, label in labels.items()}
    baseline = labelled(units.assign(y=90 - units.y), y=reversed_codes)
    later = labelled(units[["id", "y"]].rename(columns={"y": "Y"}), Y=labels)
    design = matched(baseline.to_pandas() if as_pandas else baseline, id="id")
    assert effect(design, later).estimate == truth(units)
    loaded = mw.load(design.save(tmp_path / "d.mw"))
    assert effect(loaded, later.to_pandas()).estimate == truth(units)
    other = design.with_data(units[["id"]].assign(z=1))
    assert -effect(other).estimate == truth(units)


@pytest.mark.parametrize("spelling", [int, str, "{:03}".format])
def test_later_data_may_be_files(units, tmp_path, spelling):
    units = units.assign(id=units["id"].map(spelling))
    paths = [tmp_path / "late.csv", tmp_path / "early.csv"]
    units[["id", "y"]][99:].to_csv(paths[0], index=False)
    units[["id", "y"]][:99].to_csv(paths[1], index=False)
    design = matched(units.drop(columns="y"), id="id")
    for later in (paths, tmp_path, str(tmp_path / "*.csv")):
        assert effect(design, later).estimate == truth(units)


def test_codes_used_as_numbers_are_listed_and_fill_codes_refused(units, labelled):
    findings = effect(matched(labelled(units, y=GRADES))).findings
    assert any("30 (poor)" in finding.message for finding in findings)
    for code, label in [(99, "Moved away"), (70, "Lost to follow-up"), (-9, "Elsewhere")]:
        data = labelled(units.assign(y=units.y.mask(units.id < 4, code)), y=GRADES | {code: label})
        with pytest.raises(MatchwiseError, match=rf"na_values=\['{label}'\]"):
            effect(matched(data))


@pytest.mark.parametrize("labels", [{0: "Treated", 1: "Control"}, {0: "Yes", 1: "No"}])
def test_labels_that_contradict_the_treatments_codes_are_refused(units, labelled, labels):
    data = labelled(units.assign(t=1 - units.t), t=labels)
    with pytest.raises(MatchwiseError, match="treated="):
        matched(data)
    assert effect(matched(data, treated=labels[0])).estimate == truth(units)


def test_unrelated_indexes_are_refused(units):
    design = matched(units.sort_values("x").drop(columns="y"))
    later = units[["id", "y"]].sample(frac=1, random_state=0)
    assert effect(design, later).estimate == truth(units)
    with pytest.raises(MatchwiseError, match="values of 'id' in other rows"):
        effect(design, later.reset_index(drop=True).sort_values("y"))
    design = matched(units.set_index("id").drop(columns="y"))
    with pytest.raises(MatchwiseError, match=r"'id'.*'visit'.*rename_axis"):
        effect(design, later.set_index("id").rename_axis("visit"))
    with pytest.raises(MatchwiseError, match="reset_index"):
        matched(units.set_index("id"), id="id")


@pytest.mark.parametrize("spelling", [int, str, "{:03} ".format, "{:.1f}".format])
def test_ids_join_without_their_zeros_or_spaces(units, spelling):
    design = matched(units.assign(id=units.id.map("{:03}".format)).drop(columns="y"), id="id")
    result = effect(design, units[["y"]].assign(id=units.id.map(spelling)))
    assert result.estimate == truth(units)
    assert any("without leading zeros" in decision.message for decision in result.reading)


def test_ids_that_only_their_zeros_tell_apart_are_not_guessed(units):
    ids = ["01", "001", *map(str, units.id[2:])]
    design = matched(units.assign(id=ids).drop(columns="y"), id="id")
    assert design.with_data(units[["id", "y"]]).sample.data["y"].isna().sum() == 2


def test_a_saved_design_holds_no_total_and_saves_again_as_it_was(units, tmp_path):
    (tmp_path / "a.csv").write_text(units.to_csv(index=False) + "Total,,,98765.4\n")
    design = matched(mw.read(tmp_path / "a.csv"), id="id")
    first = design.save(tmp_path / "first.mw")
    record = zipfile.ZipFile(first).read("design.json").decode()
    assert "Left out row 122" in record
    assert "98765" not in record
    assert mw.load(first).save(tmp_path / "again.mw").read_bytes() == first.read_bytes()
