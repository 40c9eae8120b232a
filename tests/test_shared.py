from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from cerlab import CerlabError
from cerlab.core.columns import to_frame
from cerlab.core.time import to_timedelta


@pytest.mark.parametrize(("text", "seconds"), [("5m", 300), ("-4s 500ms", -4.5), ("1.5 Hours", 5400), ("0", 0)])
def test_durations(text, seconds):
    assert to_timedelta(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", [5, "5", "1mo", "", "9" * 18 + "w"])
def test_a_duration_needs_a_known_unit(text):
    with pytest.raises(CerlabError, match="window"):
        to_timedelta(text, "window")


def test_a_pandas_frame_keeps_its_named_index_and_its_instants_and_is_not_changed():
    given = pd.DataFrame({"time": pd.to_datetime(["2026-01-01T10:00+05:30"])}, pd.Index(["a"], name="unit"))
    assert to_frame(given, "events").rows() == [("a", datetime(2026, 1, 1, 4, 30, tzinfo=UTC))]
    assert given["time"].iloc[0].hour == 10
