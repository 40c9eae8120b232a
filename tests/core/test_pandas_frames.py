import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cerlab import CerlabError
from cerlab.core.columns import check
from tests.needs import ROOT

NOON = datetime(2026, 1, 1, 12)
NOON_UTC = NOON.replace(tzinfo=UTC)
STAMPS = pd.Series([NOON, None], dtype="M8[us]")
BERLIN = STAMPS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
COLUMNS = {
    "floats": (pd.Series([1.5, np.nan]), pl.Float64, 1.5),
    "nullable integers": (pd.Series([2**60 + 1, None], dtype="Int64"), pl.Int64, 2**60 + 1),
    "nullable floats": (pd.Series([1.5, None], dtype="Float32"), pl.Float32, 1.5),
    "nullable booleans": (pd.Series([True, None], dtype="boolean"), pl.Boolean, True),
    "text": (pd.Series(["a", None]), pl.String, "a"),
    "Python text": (pd.Series(["a", None], dtype="string[python]"), pl.String, "a"),
    "text with NaN": (pd.Series(["a", np.nan], dtype=object), pl.String, "a"),
    "nothing": (pd.Series([None, None]), pl.String, None),
    "booleans with None": (pd.Series([True, None]), pl.Boolean, True),
    "boxed integers": (pd.Series([np.int64(3), pd.NA], dtype=object), pl.Int64, 3),
    "categories": (pd.Series(["a", None], dtype="category"), pl.Categorical, "a"),
    "numbered categories": (pd.Series(pd.Categorical([7, None])), pl.Int64, 7),
    "bins": (pd.cut(pd.Series([1, 9]), [0, 5]), pl.Categorical, "(0, 5]"),
    "periods": (STAMPS.dt.to_period("M"), pl.String, "2026-01"),
    "timestamps": (STAMPS, pl.Datetime("us"), NOON),
    "seconds": (STAMPS.dt.as_unit("s"), pl.Datetime("ms"), NOON),
    "a zone": (BERLIN.dt.as_unit("ns"), pl.Datetime("ns", "Europe/Berlin"), NOON_UTC),
    "zoneinfo": (BERLIN.dt.tz_convert(ZoneInfo("Asia/Tokyo")), pl.Datetime("us", "Asia/Tokyo"), NOON_UTC),
    "an offset": (BERLIN.dt.tz_convert("+02:00"), pl.Datetime("us", "Etc/GMT-2"), NOON_UTC),
    "an odd offset": (BERLIN.dt.tz_convert("+05:30"), pl.Datetime("us", "UTC"), NOON_UTC),
    "durations": (pd.Series([timedelta(seconds=5), None], dtype="m8[s]"), pl.Duration("ms"), timedelta(seconds=5)),
    "dates": (STAMPS.dt.date, pl.Date, date(2026, 1, 1)),
    "clock times": (STAMPS.dt.time, pl.Time, time(12)),
    "decimals": (pd.Series([Decimal("1.5"), None]), pl.Decimal, Decimal("1.5")),
    "lists": (pd.Series([["a", "b"], None]), pl.List(pl.String), ["a", "b"]),
    "arrays": (pd.Series([np.array(["a", "b"], object), None]), pl.List(pl.String), ["a", "b"]),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_keeps_its_values_and_its_gaps(kind):
    column, dtype, first = COLUMNS[kind]
    converted = check(column.to_frame("x"), "events")["x"]
    assert (converted.dtype, converted.to_list()) == (dtype, [first, None])
    assert check(column.to_frame("x")[:0], "events").shape == (0, 1)


def test_whole_and_decimal_numbers_may_share_a_column():
    assert check(pd.DataFrame({0: pd.Series([1, 2.5], dtype=object)}), "events")["0"].to_list() == [1.0, 2.5]


@pytest.mark.parametrize("cells", [[1, "a"], ["a", 1], [object(), None], [2**200, 1]])
def test_a_column_of_no_one_type_is_refused(cells):
    with pytest.raises(CerlabError, match="events cannot be read as a table"):
        check(pd.DataFrame({"x": cells}), "events")


@pytest.mark.slow
def test_pyarrow_is_not_needed():
    script = f"import sys, pytest; sys.modules['pyarrow'] = None; sys.exit(pytest.main([{__file__!r}, '--fast']))"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
