from pathlib import Path

import polars as pl
import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data that may not be redistributed with the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def lalonde(shared_data):
    """Load Dehejia and Wahba's unrounded "nsw", "psid" or "cps" sample."""
    return lambda name: pl.read_csv(shared_data / f"lalonde_{name}.csv")


@pytest.fixture(scope="session")
def ten():
    """The ten LaLonde covariates."""
    return "age education black hispanic married nodegree re74 re75 u74 u75".split()  # noqa: SIM905
