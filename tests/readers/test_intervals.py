"""Tables of intervals and subtitles, read and saved."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import cerlab
from cerlab import esp, views
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.readers import read_table
from tests.needs import real_data

TEN = datetime(2024, 3, 15, 10)
ELEVEN = TEN + timedelta(hours=1)


def seconds(*values):
    return [None if value is None else timedelta(seconds=value) for value in values]


@pytest.mark.parametrize(
    "header",
    ["Start time,End time", "start_time,end_time", "startedAt,endedAt", "from,to", "trip_start,trip_end", "Begin,Stop"],
)
def test_usual_names(saved, header):
    table = read_table(saved(f"who,{header},start_lat,end_lat\na,{TEN},{ELEVEN},1.5,2.5\n"))
    assert table.columns == ["time", "who", "start", "end", "start_lat", "end_lat"]
    assert table.rows() == [(TEN, "a", TEN, ELEVEN, 1.5, 2.5)]


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ("Start date,Start time,End date,End time\n15.03.2024,10:00,15.03.2024,11:00\n", {}),
        ("Date,Start Time,End Time\n2024-03-15 00:00:00,10:00:00,11:00:00\n", {}),
        ("Date,Start,End\n2024-03-15,10:00,11:00\n", {}),
        ("start,end\n10:00,11:00\n", {"origin": "2024-03-15"}),
        ("start_s,end_s\n0,3600\n", {"origin": TEN}),
        (f"time,start,end\n{TEN},{TEN},{ELEVEN}\n", {}),
    ],
)
def test_other_layouts(saved, text, hints):
    table = read_table(saved(text), **hints)
    assert (table.columns, table.rows()) == (["time", "start", "end"], [(TEN, TEN, ELEVEN)])


def test_a_stopwatchs_times_count_from_the_origin(saved):
    with pytest.warns(CerlabWarning, match="has passed since 2024-03-15 10:00"):
        assert read_table(saved("start,end\n00:00:00,01:00:00\n"), origin=TEN).rows() == [(TEN, TEN, ELEVEN)]


def test_a_night_shift_ends_on_the_next_day(saved):
    with pytest.warns(CerlabWarning, match="end on the next day"):
        table = read_table(saved("start,end\n10:00,11:00\n22:00,06:00\n"), origin="2024-03-15")
    assert table["end"].to_list() == [ELEVEN, datetime(2024, 3, 16, 6)]


def test_the_ends_of_a_pipe_are_no_times(saved):
    assert read_table(saved(f"time,from,to\n{TEN},1,2\n")).columns == ["time", "from", "to"]


def test_a_real_diary_reaches_the_rules_as_intervals():
    sensors = read_table(real_data("rfid/ordonez/OrdonezA_Sensors.txt")).select("time", "start", "end", "Location")
    rules = "holdsFor(inBed=true, I) :- holdsFor(active('Bed')=true, I)."
    episodes = cerlab.recognize(cerlab.Rules(rules), {"active": sensors})["inBed"]
    assert episodes.height == (sensors["Location"] == "Bed").sum()
    assert episodes.select("start", "end").row(0) == (
        datetime(2011, 11, 28, 2, 27, 59),
        datetime(2011, 11, 28, 10, 18, 11),
    )


def test_saved_durations_come_back(tmp_path):
    track = pl.DataFrame({"who": "a", "start": seconds(0, 1.500001), "end": seconds(4, None)})
    track = track.with_columns(duration=pl.col("end") - pl.col("start"))
    table = read_table(views.save(track, tmp_path / "track.csv"))
    assert table.drop("time").equals(track)
    assert table["time"].equals(track["start"])


SUBRIP = """1
00:00:01,000 --> 00:00:02,500 X1:10
<i>Hello</i>, {\\an8}Tom & Jo,
is a <b?

2
01:00:03,000 --> 01:00:04,000
42
"""
WEBVTT = """WEBVTT - a talk

NOTE made up

intro
00:01.000 --> 00:02.500 align:left
<c.red>Hello</c>, <00:01.500>Tom &amp; Jo,
is a &lt;b?

NOTE between

01:00:03.000 --> 01:00:04.000
42
"""
CUES = pl.DataFrame(
    {"start": seconds(1, 3603), "end": seconds(2.5, 3604), "text": ["Hello, Tom & Jo,\nis a <b?", "42"]}
)


@pytest.mark.parametrize(
    "content", [SUBRIP, "\ufeff" + SUBRIP.replace("\n", "\r\n"), SUBRIP.encode("utf-16"), WEBVTT, WEBVTT.strip()]
)
def test_subtitles_are_a_track(saved, content):
    track = read_table(saved(content))
    assert track.drop("time").equals(CUES)
    assert esp.filter(track, contains="Tom").height == 1


def test_subtitles_from_an_origin_and_with_a_broken_cue(saved):
    assert read_table(saved(WEBVTT), origin=TEN)["end"][1] == ELEVEN + timedelta(seconds=4)
    with pytest.warns(CerlabWarning, match=r"a cue whose times cannot be read \(first in row 7\)"):
        assert read_table(saved(SUBRIP.replace("01:00:04,000", "later"))).height == 1


def test_a_saved_track_comes_back_with_its_text_as_text(tmp_path):
    track = CUES.with_columns(text=pl.Series(["<b>a</b> --> b &amp;", "007"]), speaker=pl.Series(["Jo <3>", None]))
    assert read_table(views.save(track, tmp_path / "talk.vtt")).drop("time").equals(track)


def test_instants_open_ends_and_records_without_text(tmp_path):
    track = pl.DataFrame({"start": [5.0, 1.0, 0.5], "end": [5.0, None, 0.75], "light": ["red", "a\n\nb", "green"]})
    assert views.save(track, tmp_path / "lights.vtt").read_text() == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:00.750\ngreen\n\n00:00:01.000 --> 00:00:07.000\na\nb\n\n"
        "00:00:05.000 --> 00:00:07.000\nred\n"
    )


def test_timestamps_need_the_videos_beginning(tmp_path):
    events = {"go": pl.DataFrame({"time": [ELEVEN.replace(tzinfo=UTC)], "car": "a"})}
    result = cerlab.recognize(cerlab.Rules("initiatedAt(on(C)=true, T) :- happensAt(go(C), T)."), events)
    with pytest.raises(DataError, match="origin="):
        views.save(result, tmp_path / "a.vtt")
    with pytest.raises(DataError, match="before the video"):
        views.save(result, tmp_path / "a.vtt", origin="2024-03-16")
    cue = read_table(views.save(result, tmp_path / "a.vtt", origin=TEN)).select("start", "text").row(0)
    assert cue == (timedelta(hours=1), "on a")
