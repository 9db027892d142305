import os
import queue
import shutil
import signal
import subprocess
import sys

import pytest

import matchwise as mw
from matchwise.cli import console
from matchwise.cli.commands import COMMANDS
from matchwise.reporting.formats import WRITERS
from matchwise.runtime.progress import listening, tracker

PROGRAM = [sys.executable, "-m", "matchwise"]


def test_the_demo_gives_the_published_figures(cli):
    rows = cli("demo --json").json["estimates"]
    found = [(round(row["estimate"], 1), round(row["std_error"], 1), row["pairs"]) for row in rows]
    assert found[0] == (1794.3, 671.0, None)
    assert found[2:5] == [(2050.5, 1727.8, 201), (1468.7, 1385.5, 932), (1687.9, 1565.4, 2739)]


def test_the_demo_fits_eighty_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli("demo").out
    assert "1687.9" in text
    assert max(map(len, text.splitlines())) <= 80


def test_help_has_examples_and_loads_nothing_heavy():
    script = (
        "import sys; from matchwise.cli import main\n"
        f"for name in {list(COMMANDS)}: main([name, '--help'])\n"
        "main(['--help'])\n"
        "heavy = {'numpy', 'polars', 'numba', 'pandas', 'scipy'} & sys.modules.keys()\n"
        "sys.exit(str(heavy) if heavy else 0)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.count("For example:\n\n") == len(COMMANDS) + 1


def test_slow_steps_report_while_progress_shows(cli, monkeypatch, tmp_path):
    tasks = set()
    monkeypatch.setattr(
        console, "showing_progress", lambda: listening(lambda task, _: tasks.add(task))
    )
    path = mw.export(mw.datasets.lalonde("nsw"), tmp_path / "nsw.csv")
    line = f"match {path} --treatment treat --covariates age,re75 --outcome re78"
    cli(f"{line} --out {tmp_path / 'matched.csv'}")
    assert {"Modelling the outcome", "Writing matched"} <= tasks
    cli(f"{line} --no-replace --inference rosenbaum")
    assert "Bounding the effect" in tasks


def test_a_mistyped_command_gets_a_suggestion(cli):
    ran = cli("mach")
    assert ran.status == 2
    assert 'Did you mean "match"?' in ran.err


def test_ctrl_c_leaves_no_traceback_and_no_file(cli, monkeypatch, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr("matchwise.studies.lalonde.demo", interrupt)
    ran = cli("demo --report r.html")
    assert (ran.status, ran.err.strip(), list(tmp_path.iterdir())) == (130, "Interrupted.", [])


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["tables", "json"])
def test_a_closed_pipe_is_quiet_and_costs_no_output(flags, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = [*PROGRAM, "demo", "--out", tmp_path / "m.csv", *flags]
    ran = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE if flags else writer)
    os.close(writer)
    assert ran.returncode == 141
    assert b"Error" not in (ran.stderr or b"")
    assert (tmp_path / "m.csv").stat().st_size > 0


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_while_writing_leaves_no_draft(name, cli, monkeypatch, tmp_path):
    number = getattr(signal, name, None)
    if number is None or signal.getsignal(number) is signal.SIG_IGN:
        pytest.skip(f"{name} does not end programs here")

    def terminated(table, file):
        file.write(b"half")
        signal.raise_signal(number)

    monkeypatch.setitem(WRITERS, ".csv", terminated)
    assert cli("demo --out m.csv").status == 128 + number
    assert list(tmp_path.iterdir()) == []
    assert signal.getsignal(number) is signal.SIG_DFL


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize("words", [["demo", "--out", "m.csv"], ["--help"]], ids=["demo", "help"])
def test_a_full_standard_output_is_explained_and_costs_no_file(words, tmp_path):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with open("/dev/full", "w") as full:  # noqa: PTH123
        ran = subprocess.run(
            [*PROGRAM, *words], stdout=full, stderr=subprocess.PIPE, cwd=tmp_path, env=buffered
        )
    assert ran.returncode == 1
    assert b"No space left" in ran.stderr.splitlines()[-1]
    assert b"Exception" not in ran.stderr
    assert (tmp_path / "m.csv").exists() == ("m.csv" in words)


def test_a_closed_standard_output_is_explained(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        ran = cli("demo")
    assert ran.status == 1
    assert "Standard output is closed" in ran.err


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are any bytes")
def test_odd_file_names(cli, units, tmp_path):
    match = "--treatment treat --covariates age,x1"
    latin = os.fsdecode(b"caf\xe9.csv")
    for name in ("~d.csv", latin):
        shutil.copy("units.csv", name)
        assert cli(f"match {name} {match} --report ~r.html").status == 0
    assert (tmp_path / "~r.html").exists()
    assert "not valid UTF-8" in cli(f"match {latin} {match} --save s.toml").err
    long_name = "x" * 300
    for line in (f"match {long_name} {match}", f"match units.csv {match} --out {long_name}.csv"):
        ran = cli(line)
        assert ran.status == 1
        assert long_name in ran.err


def test_a_terminal_without_unicode_still_gets_the_numbers():
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    ran = subprocess.run([*PROGRAM, "demo"], capture_output=True, env=plain, check=True)
    assert b"2050.5" in ran.stdout


def test_long_work_reports_progress_on_standard_error(capsys, monkeypatch):
    monkeypatch.setattr(console, "_LOG_SECONDS", -1)
    with console.showing_progress():
        tracker("Matching [kwh]")(0.25)
    assert capsys.readouterr() == ("", "Matching [kwh]: 25%\n")


def test_progress_is_repeated_while_one_step_goes_on(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr(console, "mention", lines.put)
    monkeypatch.setattr(console, "_LOG_SECONDS", -1)
    monkeypatch.setattr(console, "_QUIET_SECONDS", 0.01)
    with console.showing_progress():
        tracker("Solving")(0.5)
        assert [lines.get(timeout=30) for _ in range(3)] == ["Solving: 50%"] * 3


def test_compiling_is_announced(capsys):
    import numba

    with console.showing_progress():
        numba.njit(lambda: 1)()
        numba.njit(lambda: 2)()
    assert capsys.readouterr().err.count("Compiling") == 1


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("words", "expected"),
    [("mat", "match"), ("match --cali", "--caliper"), ("match --distance ra", "rank")],
)
def test_bash_completes(words, expected, cli):
    script = cli("completion bash").out + (
        f"\nCOMP_WORDS=(matchwise {words}); COMP_CWORD={len(words.split())}; _matchwise"
        '\necho "${COMPREPLY[@]}"'
    )
    ran = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert ran.stdout.split() == [expected]


def test_a_plain_study_loads_only_what_it_needs(tmp_path):
    path = mw.export(mw.datasets.lalonde("nsw"), tmp_path / "nsw.csv")
    line = ["match", str(path), "--treatment=treat", "--covariates=age", "--outcome=re78"]
    script = (
        f"import sys; from matchwise.cli import main; status = main({line})\n"
        "idle = {'matplotlib', 'matchwise.energy', 'pandas'} & sys.modules.keys()\n"
        "sys.exit(str(idle) if idle else status)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert ran.returncode == 0, ran.stderr
