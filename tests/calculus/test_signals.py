"""`cerlab.signals`: a wide table as events."""

from datetime import datetime

import polars as pl
import pytest

import cerlab

TABLE = pl.DataFrame(
    {"time": [1, 2, 3], "tank": ["a", "a", "b"], "flow": [1.5, float("nan"), 2.5], "on": [None, True, False]}
)


def test_each_column_is_a_signal_without_its_empty_cells():
    found = cerlab.signals(TABLE, by="tank")
    assert {name: frame.rows() for name, frame in found.items()} == {
        "flow": [(1, "a", 1.5), (3, "b", 2.5)],
        "on": [(2, "a", True), (3, "b", False)],
    }
    assert found["flow"].columns == ["time", "tank", "flow"]


def test_without_by_there_is_one_entity():
    assert cerlab.signals(TABLE.drop("tank"))["flow"].rows() == [(1, "all", 1.5), (3, "all", 2.5)]
    assert len(cerlab.signals(pl.DataFrame({"time": [1, 1, 2, 2, 3, 3], "level": [4, 5, 5, 6, 8, 7]}))["level"]) == 6
    assert cerlab.signals(TABLE.clear())["flow"].shape == (0, 3)


def test_the_only_column_of_timestamps_is_the_time():
    table = pl.DataFrame({"Zeit": [datetime(2026, 1, 1)], "end": [4], "entity": [5], "^a.*$": [6], "parts": [[1]]})
    events = cerlab.Events(cerlab.signals(table))
    assert {name: events[name].row(0)[1:] for name in events} == {
        "end": ("all", 4),
        "entity": ("all", 5),
        "^a.*$": ("all", 6),
    }


@pytest.mark.parametrize(
    ("table", "by", "message"),
    [
        (TABLE, "tanks", "no column 'tanks'. Did you mean 'tank'"),
        (pl.DataFrame({"time": [1, 1, 2, 2], "tank": [*"abab"], "flow": 5}), None, "as in by='tank'"),
        (pl.DataFrame({"time": [1, 1, 2, 2, 3, 3], "flow": range(6), "tank": [7, 8] * 3}), None, "as in by='tank'"),
        (TABLE, ["tank"], "by names one column"),
        (TABLE, "time", "holds the times"),
        (TABLE, "on", "on must be given"),
        (TABLE.rename({"time": "Time"}), None, "needs a column 'time'"),
        (TABLE.cast({"time": pl.String}), None, "read_table parses text"),
    ],
)
def test_mistakes(table, by, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        cerlab.signals(table, by=by)
