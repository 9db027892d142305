import pytest

import matchwise as mw
from tests.energy.response.studies import run


@pytest.fixture(scope="session")
def summer():
    return mw.energy.simulate_events(40, 120, days=35, events=3)


@pytest.fixture(scope="session")
def clean(summer):
    return run(summer)


@pytest.fixture(scope="session")
def quarters():
    return mw.energy.simulate_events(20, 50, days=21, events=2, minutes=15)
