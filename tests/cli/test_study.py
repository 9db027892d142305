import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from matchwise.cli.app import COMMANDS, build
from matchwise.cli.study import _options

MATCH = "match units.csv --treatment treat --covariates age,'x[12]'"
PLAIN = 'command = "match"\nfile = "units.csv"\ntreatment = "treat"\n'


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--outcome y,won --no-replace --order random --seed 3 --caliper age=2,0.9 --level 0.9",
        "--outcome y --method coarsened --bins 'age=[25,30],x1=2' --k-to-k --na-values=-999",
        "--outcome y --trim 0.1,0.6 --score-formula 'age + x1' --no-population-effect",
    ],
)
def test_a_saved_study_gives_the_same_result(flags, cli, units):
    first = cli(f"{MATCH} {flags} --save study.toml --json")
    assert cli("run study.toml --json").json == first.json


def test_a_study_moves_with_its_files(cli, units, tmp_path):
    Path("project/studies").mkdir(parents=True)
    units.rename({"x1": "a, b"}).write_csv("project/units.csv")
    first = cli(
        f"""match {tmp_path}/project/units.csv --treatment treat --covariates '"a, b",age' """
        "--save project/studies/s.toml --json"
    )
    shutil.move("project", "moved")
    saved = tomllib.loads(Path("moved/studies/s.toml").read_text())
    assert (saved["file"], saved["covariates"]) == ("../units.csv", ["a, b", "age"])
    assert cli("run moved/studies/s.toml --json").json == first.json


def test_options_replace_saved_ones(cli, units):
    cli(f"{MATCH} --neighbors 2 --no-replace --outcome y --save study.toml")
    rerun = cli("run study.toml --neighbors=3 --replace --outcome won --json")
    assert rerun.json == cli(f"{MATCH} --neighbors 3 --outcome won --json").json


def test_a_changed_input_is_noticed(cli, units):
    cli(f"{MATCH} --save study.toml")
    assert "has changed" not in cli("run study.toml").err
    units.head(200).write_csv("units.csv")
    assert "'units.csv' has changed" in cli("run study.toml").err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_study_written_by_hand(encoding, cli, units):
    text = PLAIN + 'covariates = "age,x1,x2"\ntie_tolerance = 0.5\n'
    Path("study.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert cli("run study.toml --json").json == cli(f"{MATCH} --tie-tolerance 0.5 --json").json


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "formula = \"I(open('made', 'w'))\"", "formula"),
        (PLAIN + 'report = "made.html"', "may not set 'report'"),
        ('command = "events"\nscheduler = "somewhere"', "may not set 'scheduler'"),
        (PLAIN + "neighbours = 2", "Did you mean 'neighbors'?"),
        (PLAIN + "bins = {age = 2}", "should be text"),
        ('command = "run"', "name its command"),
        ("command = match", "not a study"),
        ("a = " + "[" * 5000, "not a study"),
        ("#" * 1_000_001, "too large"),
    ],
    ids=range(9),
)
def test_bad_studies(text, message, cli, units, tmp_path):
    Path("study.toml").write_text(text)
    ran = cli("run study.toml")
    assert ran.status > 0
    assert message in ran.err
    assert {path.name for path in tmp_path.iterdir()} == {"study.toml", "units.csv"}


KEYS = [key for key, _, _ in _options(build()["match"]) if key not in ("draws", "population")]
SCALARS = st.one_of(
    st.sampled_from(["age", "y", "region", "age=2", "--help", "", "=", "[", "nan", "1e999", "\0"]),
    st.text(max_size=4),
    st.integers(-2, 5),
    st.floats(),
    st.booleans(),
    st.dates(),
)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.text(max_size=2), SCALARS)


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.dictionaries(st.sampled_from([*KEYS, "command", "version", "sha256"]), VALUES, max_size=2)
)
def test_any_study_runs_or_is_refused(cli, units, options):
    base = tomllib.loads(PLAIN) | {"covariates": ["age", "x1"], "outcome": "y"}
    Path("study.toml").write_bytes(tomli_w.dumps(base | options).encode())
    ran = cli("run study.toml --json")
    assert "Error: " in ran.err if ran.status else "findings" in ran.json


@pytest.mark.parametrize(
    "command", [name for name in COMMANDS if name not in ("run", "completion")]
)
def test_no_two_options_share_a_key(command):
    keys = [key for key, _, _ in _options(build()[command])]
    assert len(keys) == len(set(keys))
