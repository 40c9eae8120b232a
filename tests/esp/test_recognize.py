"""A pipeline's common result, text that ignores case, and matching by overlap."""

import pickle
import random
from datetime import timedelta

import polars as pl
import pytest

import cerlab
from cerlab import esp, views
from cerlab.core.errors import DataError, SourceError
from cerlab.views import display
from tests.needs import ROOT

CALLS = pl.DataFrame({"start": [0, 0, 50], "end": [5, 5, None], "line": ["x", "y", "x"], "value": [1, 2, 3]})
ANSWERS = pl.DataFrame({"time": [4, 13], "line": ["x", "y"]})
PHONES = {"Calls": CALLS, "Answers": ANSWERS}


def recognized(operator, *inputs, **options):
    return esp.Pipeline({"T": esp.Task(operator, *(inputs or PHONES), **options)}).recognize(PHONES)


def seconds(frame):
    return frame.with_columns(
        pl.duration(seconds=name).alias(name) for name in frame.columns if name in ("start", "end", "time")
    )


@pytest.fixture(scope="module")
def missed():
    return recognized(esp.and_not_then, within=10, by="line")


def test_ignoring_case():
    words = pl.DataFrame({"time": range(5), "text": ["Straße", "STRASSE", "ΟΔΟΣ a.c", None, "abc"]})
    assert esp.filter(words, equals="strasse").is_empty()
    assert esp.filter(words, equals="strasse", ignore_case=True)["time"].to_list() == [0, 1]
    assert esp.filter(words, contains="οδοσ A.", ignore_case=True)["time"].to_list() == [2]
    task = "[F]\nType=Filter\nInput=Words\nRequiredSubstring=A.C\nIgnoreCase="
    assert esp.Pipeline(task + "True").run({"Words": words})["F"]["time"].to_list() == [2]
    assert esp.Pipeline(task + "false").run({"Words": words})["F"].is_empty()
    with pytest.raises(SourceError, match=r"line 5: .*IgnoreCase must be true or false"):
        esp.Pipeline(task + "perhaps")
    with pytest.raises(DataError, match="applies only to a required text"):
        esp.filter(words, ignore_case=True)


def test_a_name_spoken_in_the_middle_of_a_logo_accompanies_it():
    logos = seconds(pl.DataFrame({"start": [0, 100], "end": [30, 130]}))
    speech = seconds(pl.DataFrame({"start": [15, 133], "end": [16, 134]}))
    assert len(esp.and_not(logos, speech, within="5s")) == 2
    assert esp.and_not(logos, speech, overlap=True).equals(logos.tail(1))
    assert esp.and_not(logos, speech, overlap="3s").is_empty()
    task = "[Alone]\nType=AndNot\nInput0=Logos\nInput1=Speech\nOverlap="
    for value, alone in [("true", 1), ("3s", 0), ("false", 2)]:
        assert len(esp.Pipeline(task + value).run({"Logos": logos, "Speech": speech})["Alone"]) == alone
    with pytest.raises(SourceError, match="give no other beside it"):
        esp.Pipeline(task + "true\nMaxTimeInterval=1s")
    with pytest.raises(DataError, match="cannot be negative"):
        esp.and_(logos, speech, overlap="-1s")


@pytest.mark.parametrize("overlap", [True, 0, 1, 3])
def test_overlap_is_sharing_an_instant_in_a_run_and_on_a_stream(overlap):
    draw = random.Random(int(overlap))
    starts = [sorted(draw.randint(0, 80) for _ in range(12)) for _ in "AB"]
    a, b = ([(start, start + draw.choice([0, 2, 9])) for start in own] for own in starts)
    margin = 0 if overlap is True else overlap
    expected = [(one, other) for one in a for other in b if max(one[0], other[0]) <= min(one[1], other[1]) + margin]
    tracks = {name: pl.DataFrame(rows, ["start", "end"], orient="row") for name, rows in {"A": a, "B": b}.items()}
    pipeline = esp.Pipeline({"Both": esp.Task(esp.and_, "A", "B", overlap=overlap)})
    stream = pipeline.stream(lateness=0)
    chunks = [stream.push({name: track[rows] for name, track in tracks.items()}) for rows in (slice(6), slice(6, 12))]
    for found in (pipeline.run(tracks)["Both"], pl.concat(chunk["Both"] for chunk in [*chunks, stream.close()])):
        pairs = [(tuple(one.values()), tuple(other.values())) for one, other in found.select("^record.$").rows()]
        assert sorted(pairs) == sorted(expected)


def test_each_record_is_an_episode_of_its_key(missed):
    assert missed["T"].columns == ["line", "value", "start", "end", "duration", "value_"]
    assert missed["T"].rows() == [("y", "true", 0, 5, 5, 2), ("x", "true", 50, None, None, 3)]
    assert missed.intervals.rows() == [("T", ["x"], "true", 50, None), ("T", ["y"], "true", 0, 5)]
    assert (missed.start, missed.end, missed.notes, missed.counts()) == (0, 50, [], {"T": 2})
    assert missed.episodes("T", at_least=6)["line"].to_list() == ["x"]
    rules = cerlab.Rules("holdsFor(waiting(L)=true, I) :- holdsFor(missed(L)=true, I).")
    assert cerlab.recognize(rules, {"missed": missed["T"]})["waiting"]["line"].to_list() == ["x", "y"]


def test_a_group_has_the_key_of_its_first_record():
    result = recognized(esp.and_then, within=20, by=[pl.col("line").str.to_uppercase()])
    assert result.intervals["args"].to_list() == [["X"], ["Y"]]
    assert result["T"].columns[-2:] == ["record0", "record1"]


@pytest.mark.parametrize(
    ("stated", "params", "meant"),
    [
        ({"within": 3}, {"T_within": 13}, {"within": 13}),
        ({"within": (-2, 3)}, {"T_earliest": 5, "T_latest": 13}, {"within": (5, 13)}),
        ({"overlap": True}, {"T_overlap": 8}, {"overlap": 8}),
        ({"when": "start0 <= start1 <= end0 + 2"}, {"T_limit": -2}, {"when": "start0 <= start1 <= end0 - 2"}),
        (
            {"when": "start1 >= start0-1 AND start1 <= start0 + 5"},
            {"T_limit1": -10, "T_limit2": 13},
            {"when": "start1 >= start0 + 10, start1 <= start0 + 13"},
        ),
    ],
)
def test_every_stated_limit_is_a_parameter(stated, params, meant):
    result = recognized(esp.and_any, by="line", **stated)
    assert list(result.parameters) == list(params)
    assert all(each.label and each.low <= each.default <= each.high for each in result.parameters.values())
    expected = recognized(esp.and_any, by="line", **meant).intervals
    assert result.rerun(params).rerun().intervals.equals(expected) and not result.intervals.equals(expected)
    assert pickle.loads(pickle.dumps(result)).rerun(params).intervals.equals(expected)


def test_limits_with_a_unit_are_in_seconds():
    pipeline = esp.Pipeline("[T]\nType=AndAny\nInput0=Calls\nInput1=Answers\nMaxTimeInterval=500ms\nBy=line")
    timed = {name: seconds(track) for name, track in PHONES.items()}
    for result in (pipeline.recognize(timed), pipeline.recognize(PHONES, unit="s")):
        assert (result.params, result.parameters["T_within"].unit) == ({"T_within": 0.5}, "s")
        assert [len(result.rerun({"T_within": limit})["T"]) for limit in (0.5, 4, "13s", timedelta(0))] == [0, 1, 2, 0]
    assert len(pipeline.recognize(timed, params={"T_within": 4})["T"]) == 1


def test_why_names_the_nearest_miss_and_why_not_the_partner(missed):
    assert repr(missed.why("T", "y", at=2)).splitlines() == [
        "T(y) holds from 0 to 5.",
        "  Calls from 0 to 5 (line = y, value = 2) is kept.",
        "    It has no partner in Answers.",
        "    The nearest outside the time limits misses them by 3: Answers at 13 (line = y).",
    ]
    assert repr(missed.why_not("T", "x", at=2)).splitlines()[1:] == [
        "  Calls from 0 to 5 (line = x, value = 1) is left out.",
        "    Partner: Answers at 4 (line = x).",
    ]
    assert "Calls has no record with that key then" in repr(missed.why_not("T", "y", at=30))


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "at", "said"),
    [
        (esp.filter, ["Calls"], {"min_duration": 6}, 1, "Its duration is outside the limits"),
        (esp.filter, ["Calls"], {"equals": "z"}, 1, "Its text is not 'z'"),
        (esp.filter, ["Calls"], {"where": pl.col("value") > 2}, 1, "It does not pass the predicate"),
        (esp.deduplicate, ["Answers"], {"within": 10, "by": []}, 13, "It repeats: Answers at 4"),
        (esp.or_, [], {}, 13, "track = Answers"),
        (esp.or_, [], {}, 20, "None of Calls, Answers has a record then"),
        (esp.and_, [], {"within": 4}, 1, "Partner: Answers at 4"),
        (esp.and_, [], {"within": 4, "where": pl.lit(False)}, 1, "no group passes the predicate"),
        (esp.and_any, [], {"within": 4, "where": pl.lit(False)}, 1, "In time, but failing the predicate: Answers at 4"),
        (esp.combine_with_last, [], {}, 60, "kept.\n    Partner: Answers at 13"),
    ],
)
def test_each_operator_gives_its_reasons(operator, inputs, options, at, said):
    assert said in repr(recognized(operator, *inputs, **options).why("T", at=at))


def test_why_not_follows_a_record_back_to_the_task_that_dropped_it():
    tasks = {
        "Long": esp.Task(esp.filter, "Calls", min_duration=6),
        "T": esp.Task(esp.and_, "Long", "Answers", within=9),
    }
    said = repr(esp.Pipeline(tasks).recognize(PHONES).why_not("T", at=1))
    assert "Long has no record then" in said and "Its duration is outside the limits" in said


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result["U"], "no fluent 'U'"),
        (lambda result: result.why("T", at=1), "T has 1 argument"),
        (lambda result: result.rerun({"T_witin": 1}), "Did you mean 'T_within'"),
        (lambda result: result.rerun({"T_within": -1}), "cannot be negative"),
    ],
)
def test_mistakes(missed, call, message):
    with pytest.raises((DataError, SourceError), match=message):
        call(missed)


@pytest.mark.parametrize("nothing", [CALLS.clear(), pl.DataFrame()])
def test_an_empty_track_is_noted(nothing):
    pipeline = esp.Pipeline({"T": esp.Task(esp.and_not, "Calls", "Answers", within=1, by="line")})
    assert [note.place for note in pipeline.recognize({"Calls": CALLS, "Answers": nothing}).notes] == ["Answers"]
    empty = pipeline.recognize({"Calls": nothing, "Answers": nothing})
    assert (empty.counts(), empty.start, empty["T"].columns[0]) == ({"T": 0}, None, "line")


def test_the_views_take_it():
    folder = ROOT / "datasets" / "tracks"
    tracks = {name: cerlab.read_table(folder / f"{name}.csv") for name in ("lights", "plates", "planted")}
    tasks = {
        "Red": esp.Task(esp.filter, "lights", equals="RED", ignore_case=True),
        "Crossings": esp.Task(esp.deduplicate, "plates", by="plate", within="2s"),
        "Jumped": esp.Task(esp.and_any, "Crossings", "Red", overlap=True),
    }
    result = esp.Pipeline(tasks).recognize(tracks)
    labels = tracks["planted"].filter(light="red").select(start="time", end="time", fluent=pl.lit("Jumped"))
    assert views.score(result, labels)["f1"].to_list() == [1]
    assert "Jumped" in display.to_svg(views.timeline(result))
    assert "gained" in views.compare(result, result.rerun({"Jumped_overlap": 5}))["change"]
    exact, loose = views.sweep(result, Jumped_overlap=[0, 5], labels=labels)["precision"].sel(fluent="Jumped").values
    assert exact == 1 > loose
