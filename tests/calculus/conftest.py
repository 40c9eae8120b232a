import pytest

from cerlab.calculus.online import reruns, stretches


@pytest.fixture
def always_rerun(monkeypatch):
    """Windows as small as those of tests would otherwise be evaluated whole."""
    for cost in ("RUN_COST", "CHANGE_COST", "RECORD_COST", "STRETCH_COST"):
        monkeypatch.setattr(reruns, cost, 0)
    monkeypatch.setattr(stretches, "GROWTH", 2)
    monkeypatch.setattr(stretches, "FEW_RECORDS", 0)
