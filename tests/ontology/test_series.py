import numpy as np
import polars as pl

from cerlab.ontology.readings import series
from cerlab.ontology.readings.site import Baseline


def test_medians_are_the_same_when_two_threads_share_them(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"key": 0, "time": rng.integers(1, 4, 200).cumsum(), "value": rng.random(200)})
    baseline = Baseline(window=12, is_ratio=False)
    whole = series.Readings(frame, past=5).compared_with(baseline)
    monkeypatch.setattr(series, "MANY_READINGS", 10)
    assert series.Readings(frame, past=5).compared_with(baseline).equals(whole)
    assert whole.count() > 190
