import json
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.readers import load_report, read_table

CLEAN = "time,site,flow\n2024-03-15 10:00:00,Süd,1234.5\n2024-03-15 10:05:00,Nord,-0.25\n"
ROWS = [(datetime(2024, 3, 15, 10), "Süd", 1234.5), (datetime(2024, 3, 15, 10, 5), "Nord", -0.25)]
RECORDS = [{"time": str(time), "site": site, "flow": flow} for time, site, flow in ROWS]
SAVINGS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crlf written through a text file on Windows": CLEAN.replace("\n", "\r\r\n"),
    "json in utf-32": json.dumps(RECORDS).encode("utf-32"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "no last line end": CLEAN.strip(),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CLEAN.replace("1234", "1\u202f234"),
    "minus sign": CLEAN.replace("-0.25", "−0.25"),
    "titles": 'Plant report, March\nPipe,5" main\n\n' + CLEAN,
    "export details": "Exported,2024-03-16\nRows,2\n" + CLEAN,
    "long details": "Site,Süd\nFrom,2024-03-15\nTo,2024-03-16\nRows,2\nBy,me\n\n" + CLEAN,
    "a block of details": "# Export\nsite,lat,lon,height\na,1.5,2.5,3\n\n" + CLEAN,
    "commas only in the header": CLEAN.replace(",", ";").replace(";", ",", 2),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",Süd", ', "Süd"'),
    "units row": CLEAN.replace("flow\n", "flow\n,,m3/h\n"),
    "units in cells": CLEAN.replace("5\n", "5 m3/h\n"),
    "group row": ",Where,What\n" + CLEAN,
    "aligned tabs": CLEAN.replace(",S", "\t\tS").replace(",", "\t"),
    "json": json.dumps(RECORDS),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "wrapped json": json.dumps({"count": 2, "data": RECORDS}),
    "json columns": pd.DataFrame(RECORDS).to_json(),
    "json split": pd.DataFrame(RECORDS).to_json(orient="split"),
}


@pytest.mark.parametrize("content", SAVINGS.values(), ids=SAVINGS)
def test_one_table_saved_in_many_ways(saved, content):
    table = read_table(saved(content))
    assert (table.columns, table.rows()) == (["time", "site", "flow"], ROWS)


def test_frames_and_parquet(tmp_path):
    frame = pl.DataFrame(ROWS, schema=["Timestamp", "site", "flow"], orient="row")
    frame.write_parquet(tmp_path / "data [1].parquet")
    for source in (frame, frame.lazy(), frame.to_pandas().set_index("Timestamp"), tmp_path / "data [1].parquet"):
        assert read_table(source).rows() == ROWS
    assert frame.columns == ["Timestamp", "site", "flow"]


def test_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "data.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "Readings")
        page = book.add_worksheet("March")
        page.write(1, 1, "Plant report")
        page.write_row(3, 1, ["Date", "Time", "Probe", "Trace"])
        page.write_row(4, 1, [datetime(2024, 3, 1), datetime(2024, 3, 1, 10, 5).time(), "007", 1.25e-12])
        page.write_row(6, 1, [datetime(2024, 3, 2), datetime(2024, 3, 1, 0, 0).time(), "012", "Bad"])
    with pytest.warns(CerlabWarning, match="'March', and not 'About'"):
        table = read_table(tmp_path / "data.xlsx")
    assert table.rows() == [(datetime(2024, 3, 1, 10, 5), "007", 1.25e-12), (datetime(2024, 3, 2), "012", None)]
    assert read_table(tmp_path / "data.xlsx", sheet="March").equals(table)
    with pytest.raises(DataError, match="Did you mean 'March'"):
        read_table(tmp_path / "data.xlsx", sheet="Marc")


def test_a_western_code_page_is_read_and_said(saved):
    with pytest.warns(CerlabWarning, match=r"windows-1252.*encoding="):
        assert read_table(saved(CLEAN.encode("cp1252"))).rows() == ROWS
    assert read_table(saved(CLEAN.replace("Süd", "Юг").encode("cp1251")), encoding="cp1251")["site"][0] == "Юг"


def column(saved, cells, name="value", separator="\t", **hints):
    lines = [f"time{separator}{name}", *(f"{at}{separator}{cell}" for at, cell in enumerate(cells))]
    return read_table(saved("\n".join(lines) + "\n"), **hints)[name].to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "Bad", "#N/A", "NaN", "-", "", "inf"], [1.5, *[None] * 6]),
        (["Bad", "Bad"], [None, None]),
        (["Good", "Bad", "None"], ["Good", "Bad", "None"]),
        (["007", "12"], ["007", "12"]),
        (["7"] * 400 + ["007"], ["7"] * 400 + ["007"]),
        (["303435880305615963001234"], ["303435880305615963001234"]),
        (["12", "14", "14A"], ["12", "14", "14A"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1.5"] * 400 + ["Bad"], [1.5] * 400 + [None]),
        (["(2.5)", "3.5-"], [-2.5, -3.5]),
        (["3 m", "4 ft"], ["3 m", "4 ft"]),
    ],
)
def test_cells(saved, cells, values):
    assert column(saved, cells) == values


def test_ids_are_never_measurements(saved):
    assert column(saved, ["1.10", "1.1", "3E5"], "probe_id") == ["1.10", "1.1", "3E5"]
    assert column(saved, ["1.10", "1.1"], text="value") == ["1.10", "1.1"]


def test_own_codes_for_missing_values(saved):
    assert column(saved, ["1.5", "-9999", "Calib"], missing=[-9999, "Calib"]) == [1.5, None, None]


def test_a_stray_cell_is_set_aside_and_kept_in_the_report(saved):
    with pytest.warns(CerlabWarning, match=r"1 cell set aside: not a number in 'nh4', such as '<0.01'"):
        table = read_table(saved("time,nh4\n1,0.5\n2,<0.01\n3,0.7\n"))
    assert table["nh4"].to_list() == [0.5, None, 0.7]
    assert load_report(table).set_aside.select("row", "text").rows() == [(3, "<0.01")]


@pytest.mark.parametrize(("cells", "separator"), [(["1,234", "987"], "\t"), (["1.234", "987"], ";")])
def test_a_mark_that_may_be_either_is_not_guessed(saved, cells, separator):
    with pytest.raises(DataError, match=r"row 2 may stand for decimals or for thousands\. Give decimal="):
        column(saved, cells, separator=separator)
    readings = {column(saved, cells, separator=separator, decimal=mark)[0] for mark in ".,"}
    assert readings == {1234, 1.234}


def test_without_a_header(saved):
    path = saved("0014 1700000000 -61.5\n0015 1700000060 -62.0\n")
    assert read_table(path).columns == ["time", "column_1", "column_3"]
    assert read_table(path, names=["tag", "time", "rssi"]).row(1)[1:] == ("0015", -62.0)
    with pytest.raises(DataError, match="2 names for 3 columns"):
        read_table(path, names=["tag", "time"])


def test_columns_named_by_numbers(saved):
    assert read_table(saved("time,1,2\n2024-03-15,5,6\n2024-03-16,7,8\n")).columns == ["time", "1", "2"]


def test_sparse_first_rows_are_data(saved):
    assert read_table(saved("time,a,b,c\n1,,,\n2,Bad,Bad,Bad\n3,1,2,3\n4,1,2,3\n"))["a"].to_list() == [None, None, 1, 1]


def test_rows_of_another_length_are_said(saved):
    with pytest.warns(CerlabWarning, match=r"(?s)more cells .*row 3.*too few cells.*row 4"):
        table = read_table(saved("time,site,n\n1,a,1\n2,b,2,x\n3,d\n4,e,4\n5,f,5\n"))
    assert table["time"].to_list() == [1, 3, 4, 5]
    with pytest.warns(CerlabWarning, match="too few cells"):
        read_table(saved("time,site,n\n1,a,1\n3,d\n4,e,4\n"))
    with pytest.raises(DataError, match="decimal commas"):
        read_table(saved("time,flow\n1,2,5\n2,3,5\n"))


def test_inch_marks_and_line_ends_in_cells(saved):
    assert column(saved, ['5" pipe', "plain", '6" pipe'], separator=",") == ['5" pipe', "plain", '6" pipe']
    assert column(saved, ['"two\nlines"', "plain"], separator=",") == ["two\nlines", "plain"]


def test_a_row_of_totals_is_no_data(saved):
    with pytest.warns(CerlabWarning, match="the sum of the rows above"):
        assert read_table(saved("vehicle,tank\na,50\nb,70\nTotal,120\n"), time=False).height == 2
    assert read_table(saved("brand,pumps\nEsso,5\nShell,7\nTotal,4\n"), time=False).height == 3


def test_lists_and_patterns(saved, tmp_path):
    first, second = saved("Time,Flow\n1,2\n", "a.csv"), saved("time;flow;ph\n2;2,5;7\n", "b.csv")
    for source in ([first, second], tmp_path / "*.csv", [first, tmp_path / "*.csv"]):
        assert read_table(source).rows() == [(1, 2.0, None), (2, 2.5, 7)]


def test_a_long_load_shows_progress(saved, monkeypatch, capsys):
    read_table(saved(CLEAN))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("cerlab.readers.tables.load.LONG_LOAD_BYTES", 10)
    read_table(saved(CLEAN))
    assert "Reading" in capsys.readouterr().err


def test_the_report(saved):
    table = read_table(saved("Report\nZeit;<b> [l/s]\n15.03.2024 10:00;1,5\n"), zone="Europe/Berlin")
    report = load_report(table)
    assert dict(report.decisions.select("about", "decision").rows()) == {
        "format": "text table",
        "separator": "';'",
        "header": "row 2",
        "dates": "day first",
        "time": "from 'Zeit'",
        "zone": "Europe/Berlin",
        "decimal mark": "comma",
    }
    assert report.units == {"<b> [l/s]": "l/s"}
    assert "&lt;b&gt;" in report._repr_html_()
    with pytest.raises(DataError, match="the very frame"):
        load_report(table.clone())


def test_a_column_of_numbers_and_states_loses_neither(saved):
    cells = ["1.5", "OPEN", "2.5", "SHUT", "3.5"]
    with pytest.warns(CerlabWarning, match=r"stays text.*missing="):
        assert column(saved, cells) == cells


def test_points_beside_decimal_commas_are_not_taken_for_decimals(saved):
    path = saved("time;count\n1710511500,25;3.776\n1710511501,25;2.000\n")
    with pytest.raises(DataError, match="Give decimal="):
        read_table(path)
    assert read_table(path, decimal=",")["count"].to_list() == [3776, 2000]
