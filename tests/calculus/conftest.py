import pytest

from cerlab.calculus.online import window


@pytest.fixture
def always_repair(monkeypatch):
    """Tables as small as those of tests would otherwise be solved afresh."""
    monkeypatch.setattr(window, "MIN_REPAIRED_ROWS", 0)
    monkeypatch.setattr(window, "MAX_NEW_SHARE", 1)
