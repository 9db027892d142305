import pytest

import matchwise as mw


@pytest.fixture(scope="session")
def data():
    return mw.energy.simulate_bills(120, 500, selection=0.5, seed=1)


@pytest.fixture(scope="session")
def plain(data):
    return mw.energy.savings(data.bills, data.participants, design="opt-in")


@pytest.fixture
def study(data):
    """Run the simulated study with some of its inputs or options changed."""

    def run(bills=data.bills, participants=data.participants, design="opt-in", **options):
        return mw.energy.savings(bills, participants, design=design, **options)

    return run
