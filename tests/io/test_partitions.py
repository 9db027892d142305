import gzip
import sys
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw
from matchwise.io import large_text, partitions
from matchwise.io.options import ReadOptions
from matchwise.io.reading import files_of
from matchwise.runtime.progress import listening

TABLE = pl.DataFrame({"id": [f"{n:05}" for n in range(20_000)], "kwh": range(20_000)})


def pieces(source, options=None):
    parts = partitions.split(source, options, text=["id"])
    return list(partitions.each(pl.LazyFrame.collect, parts))


@pytest.mark.parametrize("row_group", [700, 20_000, None])
def test_parquet_files_and_frames_are_cut_to_size(tmp_path, monkeypatch, row_group):
    monkeypatch.setattr(partitions, "PARTITION_CELLS", 9000)
    TABLE.write_parquet(tmp_path / "a.parquet", row_group_size=row_group)
    found = pieces(tmp_path / "a.parquet" if row_group else TABLE)
    assert max(map(len, found)) <= 4500
    assert_frame_equal(pl.concat(found), TABLE)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_large_text_files_are_read_in_blocks(tmp_path, monkeypatch, name):
    monkeypatch.setattr(partitions, "WHOLE_FILE_BYTES", 1000)
    monkeypatch.setattr(large_text, "BLOCK_BYTES", 50_000)
    text = f"Meter export\n\n{TABLE.write_csv(separator=';')}Total;1\n".encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    found = pieces(tmp_path / name, ReadOptions(footer_rows=1))
    assert len(found) > 3
    assert_frame_equal(pl.concat(found), TABLE)


def test_folders_patterns_and_lists_give_each_file_once_in_order(tmp_path):
    for day in (2, 1):
        TABLE[day].write_parquet(tmp_path / f"date=2024-07-0{day}" / "x.parquet", mkdir=True)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").write_text("Two days.")
    shares = []
    for source in (tmp_path, str(tmp_path / "*" / "*.parquet"), [tmp_path, tmp_path]):
        with listening(lambda _, share: shares.append(share)):
            rows = pl.concat(pieces(source)).rows()
        assert rows == [("00001", 1, "2024-07-01"), ("00002", 2, "2024-07-02")]
    # Each source is listed, and then read.
    assert shares == [0.5, 1] * 2 * 3


def test_options_reach_typed_sources(tmp_path):
    TABLE.write_parquet(tmp_path / "a.parquet")
    for source in (TABLE, tmp_path):
        assert pl.concat(pieces(source, ReadOptions(na_values=("7",))))["kwh"].null_count() == 1


def test_only_a_few_results_wait(monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_CELLS", 300)
    started = []
    results = partitions.each(started.append, partitions.split(TABLE))
    next(results)
    results.close()
    assert len(started) <= 5


def test_missing_and_damaged_files_are_named(tmp_path):
    with pytest.raises(mw.MatchwiseError, match="holds no"):
        partitions.split(tmp_path)
    with pytest.raises(mw.MatchwiseError, match="No file matches"):
        partitions.split(tmp_path / "*.csv")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(mw.MatchwiseError, match=r"cut\.parquet' is not a whole"):
        partitions.split(tmp_path)


def test_a_cluster_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(mw.MatchwiseError, match=r"dask\[distributed\]"):
        next(partitions.each(len, partitions.split(TABLE), client="never dialled"))


def test_every_file_is_read_or_listed_and_none_can_be_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_CELLS", 9000)
    TABLE.write_parquet(tmp_path / "a.parquet", row_group_size=700)
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("b.csv", "id,kwh\nlast,7\nvery last,8\n")
    (tmp_path / "notes.pdf").touch()
    decisions = []
    parts = partitions.split(tmp_path, ReadOptions(na_values=("7", "19000")), text=["id"])
    tables = list(partitions.each(pl.LazyFrame.collect, parts, decisions=decisions))
    assert sum(map(len, tables)) == len(TABLE) + 2
    assert files_of(decisions) == {tmp_path / "a.parquet", tmp_path / "b.zip"}
    assert [d.data["files"] for d in decisions if d.code == "files_left_out"] == [["notes.pdf"]]
    missing = [d for d in decisions if d.code == "taken_as_missing" and d.column == "kwh"]
    assert [(d.source, d.data["count"]) for d in missing] == [("a.parquet", 2), ("b.zip", 1)]


def test_hives_folder_for_no_value_gives_nulls(tmp_path):
    for key in ("7", "__HIVE_DEFAULT_PARTITION__"):
        TABLE[0].write_parquet(tmp_path / f"zone={key}" / "x.parquet", mkdir=True)
    assert pl.concat(pieces(tmp_path))["zone"].to_list() == ["7", None]


@pytest.mark.parametrize("file_count", [2, partitions.MANY_FILES])
def test_a_file_that_changes_or_goes_after_it_was_listed_is_refused(
    tmp_path, monkeypatch, file_count
):
    monkeypatch.setattr(partitions, "KEPT_CELLS", 0)
    for number in range(file_count):
        (tmp_path / f"{number}.csv").write_text("id,kwh\na,1\n")
    parts = partitions.with_small_files_joined(partitions.split(tmp_path))
    (tmp_path / "1.csv").write_text("id,kwh\na,1\nb,2\n")
    with pytest.raises(mw.MatchwiseError, match=r"1\.csv' has 15 bytes, but had 11"):
        list(partitions.each(repr, parts))
    (tmp_path / "1.csv").unlink()
    with pytest.raises(mw.MatchwiseError, match=r"1\.csv' cannot be opened.*at the same paths"):
        list(partitions.each(repr, parts))
