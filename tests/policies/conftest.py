import pytest

from fewpix_policies import checks


@pytest.fixture
def untrained(monkeypatch):
    """Random networks hardly respond to real frames, which would cast doubt on their scale."""
    monkeypatch.setattr(checks, "FLAT", 0)
