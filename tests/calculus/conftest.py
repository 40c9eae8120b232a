import pytest

from cerlab.calculus.online import repair


@pytest.fixture
def always_repair(monkeypatch):
    """Tables as small as those of tests would otherwise be solved afresh."""
    monkeypatch.setattr(repair, "MIN_REPAIRED_ROWS", 0)
    monkeypatch.setattr(repair, "MAX_NEW_SHARE", 1)
