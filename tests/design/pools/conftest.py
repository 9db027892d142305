import pytest

from matchwise.design.pools import files, match


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Make a pool of thousands behave as one of many millions does."""
    monkeypatch.setattr(files, "STRETCH_CELLS", 12_000)
    monkeypatch.setattr(match, "FEWEST_HELD", 600)
    monkeypatch.setattr(match, "MOST_HELD", 600)
