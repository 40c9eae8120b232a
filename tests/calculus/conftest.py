import pytest

from cerlab.calculus.online import reruns


@pytest.fixture
def always_rerun(monkeypatch):
    """Windows as small as those of tests would otherwise be evaluated whole."""
    for cost in ("RUN_COST", "RECORD_COST", "STRETCH_COST"):
        monkeypatch.setattr(reruns, cost, 0)
    monkeypatch.setattr(reruns, "FIRST_RECORDS", 1)
    monkeypatch.setattr(reruns, "GROWTH", 2)
