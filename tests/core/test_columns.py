from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from cerlab import CerlabError
from cerlab.core.columns import ANYTHING, Column, Identifiers, Numbers, Times, check


def test_a_pandas_frame_keeps_its_named_index_and_its_instants_and_is_not_changed():
    given = pd.DataFrame({"time": pd.to_datetime(["2026-01-01T10:00+05:30"])}, pd.Index(["a"], name="unit"))
    assert check(given, "events").rows() == [("a", datetime(2026, 1, 1, 4, 30, tzinfo=UTC))]
    assert given["time"].iloc[0].hour == 10


def test_columns_come_back_in_the_types_that_engines_use():
    given = pl.DataFrame({"id": [7.0, None], "share": pl.Series([0.1, float("nan")], dtype=pl.Float32), "rest": "x"})
    wanted = {"id": Identifiers(nullable=True), "share": Numbers(nullable=True), "absent": Column(optional=True)}
    checked = check(given, "reads", **wanted)
    assert checked.rows() == [(7, 0.1, "x"), (None, None, "x")]
    assert checked.dtypes == [pl.Int64, pl.Float64, pl.String]


@pytest.mark.parametrize(
    ("values", "wanted", "message"),
    [
        ([1, None], Column(), "1 missing value, the first in row 1"),
        ([1.0, float("nan")], Numbers(), "1 missing value"),
        ([1.5], Identifiers(), "text or a whole number, but row 0"),
        ([True], Identifiers(), "not Boolean"),
        ([0.5, 0.0], Numbers(above=0, high=1), "above 0 and at most 1, but row 1"),
        ([91], Numbers(low=-90, high=90), "from -90 to 90"),
        ([float("inf")], Numbers(), "a finite number"),
        (["1", "one"], Numbers(), "a number, but row 1"),
        (["noon"], Times(), "read_table"),
    ],
)
def test_a_wrong_column_is_named_with_its_frame_and_row(values, wanted, message):
    with pytest.raises(CerlabError, match=f"reads: x .*{message}"):
        check(pl.DataFrame({"x": values}), "reads", x=wanted)


def test_an_absent_column_gets_a_hint():
    with pytest.raises(CerlabError, match=r"reads has no column 'time'\. Did you mean 'Time'"):
        check(pl.DataFrame({"Time": [1]}), "reads", time=ANYTHING)
