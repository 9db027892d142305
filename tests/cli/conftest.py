import json
import shlex
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from matchwise.cli import main


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line, given as one string, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        return Ran(main(shlex.split(line)), *capsys.readouterr())

    return run


@pytest.fixture
def units(tmp_path):
    """A small study, also saved as units.csv."""
    rng = np.random.default_rng(7)
    size = 240
    age, x1, x2 = rng.integers(20, 40, size), rng.normal(size=size), rng.normal(size=size)
    score = 1 / (1 + np.exp(1 - 0.5 * x1))
    treat = (rng.random(size) < score).astype(int)
    data = pl.DataFrame(
        {
            "id": [f"{i:04}" for i in range(size)],
            "treat": treat,
            "age": age,
            "x1": x1,
            "x2": x2,
            "region": rng.choice(["east", "north", "west"], size),
            "school": rng.integers(0, 30, size),
            "score": score,
            "mass": rng.uniform(1, 3, size),
            "earlier": x2 + rng.normal(size=size),
            "y": 5 + x1 + 2 * treat + rng.normal(size=size),
            "won": (rng.random(size) < 0.3 + 0.3 * treat).astype(int),
        }
    )
    data.write_csv(tmp_path / "units.csv")
    return data
