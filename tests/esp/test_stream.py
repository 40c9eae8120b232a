from random import Random

import polars as pl
import pytest

from cerlab import esp
from cerlab.core.errors import CerlabError, CerlabWarning, DataError
from tests.esp import definition
from tests.esp.example import at, ids, track


def instants(**times):
    return pl.DataFrame({"time": list(times.values()), "id": list(times)})


def single(operator, *inputs, **options):
    return esp.Pipeline({"Out": esp.Task(operator, *inputs, **options)})


def test_an_absence_is_reported_when_the_clock_passes_with_no_further_record():
    stream = single(esp.and_not_then, "A", "B", within=10, by="id").stream()
    assert ids(stream.push({"A": instants(x=0, y=0), "B": instants(x=5)})["Out"]) == ""
    assert [ids(stream.advance(clock)["Out"]) for clock in (9, 10, 11, 12)] == ["", "", "y", ""]


def test_an_absence_needs_no_record_of_the_other_track_at_all():
    stream = single(esp.and_not_then, "A", "B", within="10s", by="id").stream()
    stream.push({"a": track(y=0)})
    assert ids(stream.advance(at(11), "A")["Out"]) == ""
    assert ids(stream.advance(at(11), ["B"])["Out"]) == "y"


def test_a_match_is_pending_until_closing_yields_it():
    stream = single(esp.and_then, "A", "B", "C", within=10).stream(lateness=0)
    assert ids(stream.push({"A": instants(a=1), "B": instants(b=2), "C": instants(c=3)})["Out"]) == ""
    assert ids(stream.pending["Out"]) == "a"
    assert repr(stream) == "Stream(open, 1 pending, 3 held, 0 late)"
    assert ids(stream.close()["Out"]) == "a+b+c"
    assert (stream.pending["Out"].height, stream.held) == (0, 0)
    with pytest.raises(DataError, match="closed"):
        stream.push({"A": instants(a=20)})


def test_an_open_record_does_not_hold_back_the_others():
    stream = single(esp.and_not_then, "A", "B", when="start1 <= end0").stream()
    stream.push({"A": track(open=(0, None), short=(1, 2))})
    assert ids(stream.advance(at(3))["Out"]) == "short"
    assert ids(stream.pending["Out"]) == "open"


def test_records_behind_the_watermark_are_shown_and_not_used():
    stream = single(esp.filter, "A").stream(lateness=5)
    stream.push({"A": instants(first=19, second=20)})
    stream.push({"A": instants(late=14, just=15)})
    stream.push({"A": instants(later=3)})
    assert (ids(stream.late["A"]), stream.late_counts) == ("late later", {"A": 2})
    assert ids(stream.close()["Out"]) == "just first second"


def test_a_refused_chunk_changes_nothing():
    stream = single(esp.and_, "A", "B", max_rows=1).stream(lateness=0)
    stream.push({"A": instants(a=1), "B": instants(b=1)})
    too_many = {"A": instants(a=1, z=9), "B": instants(z=9)}
    for chunk in (too_many, {"A": instants(a=1), "B": track(b=1)}, {"A": instants(a=1), "Bee": instants(b=1)}):
        with pytest.raises(CerlabError):
            stream.push(chunk)
    assert ids(stream.close()["Out"]) == "a+b"


def test_chunks_may_change_their_time_unit():
    stream = single(esp.deduplicate, "A", within="2s", by=[]).stream(lateness=0)
    coarse = track(a=0, b=1).cast({"start": pl.Datetime("ms", "UTC"), "end": pl.Datetime("ms", "UTC")})
    outputs = [stream.push({"A": coarse}), stream.push({"A": track(c=1.999999, d=2.000001)}), stream.close()]
    assert [ids(output["Out"]) for output in outputs] == ["a", "", "d"]


def test_state_stays_bounded():
    tasks = {
        "Once": esp.Task(esp.deduplicate, "A", within=3, by="key"),
        "Either": esp.Task(esp.or_, "Once", "B"),
        "Overlaps": esp.Task(esp.and_, "Either", "B", when="start1 <= end0, end1 >= start0"),
        "Latest": esp.Task(esp.combine_with_last, "Overlaps", "B", by="key"),
    }
    stream, held = esp.Pipeline(tasks).stream(lateness=2), []
    for begin in range(0, 3000, 100):
        chunk = pl.select(start=pl.int_range(begin, begin + 100))
        chunk = chunk.with_columns(end=pl.col("start") + 4, key=pl.col("start") % 5)
        assert stream.push({"A": chunk, "B": chunk})["Latest"].height > 1000
        held.append(stream.held)
    assert held[-1] == held[0] < 100


def test_a_task_that_could_never_forget_is_refused():
    with pytest.raises(CerlabError, match=r"Task 'Out'.*age limit"):
        single(esp.combine_with_last, "A", "B", where=pl.lit(True)).stream().push({"A": instants(a=1)})


def random_pipeline(random, kind):
    """A join between a deduplication and tasks that are sensitive to the order of ties."""
    inputs = ["Once", "B", "C"][: random.choice([2, 3])]
    options, conditions = definition.random_options(random, kind, len(inputs))
    if not conditions:
        options.pop("where", None)
    smaller = random.choice([None, esp.field("record0.size") < esp.field("record1.size")])
    tasks = {
        "Once": esp.Task(esp.deduplicate, "A", within=random.choice([0, 3]), by="key", where=smaller),
        "Joined": esp.Task(getattr(esp, kind), *inputs, **options),
        "Short": esp.Task(esp.filter, "Joined", max_duration=30),
        "Thinned": esp.Task(esp.deduplicate, "Short", within=2, by=[]),
        "Either": esp.Task(esp.or_, "Joined", "C"),
        "Latest": esp.Task(esp.combine_with_last, "B", "Either"),
    }
    return esp.Pipeline(tasks), "when" not in options


@pytest.mark.parametrize("kind", definition.JOINS)
def test_chunked_runs_equal_whole_runs(kind):
    random, early = Random(kind), 0
    for _ in range(12):
        pipeline, in_order = random_pipeline(random, kind)
        tracks = {}
        for name in "ABC":
            frame = definition.random_track(random, name.lower())
            delays = pl.Series([random.randint(0, 4) for _ in range(frame.height)], dtype=int)
            tracks[name] = frame.with_columns(arrival=pl.nth(1) + delays).sort("arrival")
        stream, outputs, clock = pipeline.stream(lateness=random.choice([None, 4])), [], -10
        while clock < 25:
            before, clock = clock, clock + random.randint(1, 12)
            now = pl.col("arrival").is_between(before, clock, closed="left")
            outputs.append(stream.push({name: frame.filter(now) for name, frame in tracks.items()}))
            outputs.append(stream.advance(clock - 4, random.sample("ABC", random.choice([1, 3, 3]))))
        early += sum(output["Joined"].height for output in outputs)
        outputs.append(stream.close())
        assert stream.late_counts == dict.fromkeys("ABC", 0)
        for name, whole in pipeline.run(tracks).items():
            chunked = pl.concat([output[name] for output in outputs])
            assert chunked.schema == whole.schema
            arrange = list if in_order else sorted
            assert arrange(map(str, chunked.rows())) == arrange(map(str, whole.rows())), pipeline
    assert early


def test_a_filter_that_reads_other_records_does_not_judge_each_chunk_by_itself():
    n = pl.col("n")
    rising, listed = (
        single(esp.filter, "A", where=where).stream() for where in (n > n.shift(), n.is_in(pl.Series([1]).implode()))
    )
    for stream in (rising, listed):
        stream.push({"A": pl.DataFrame({"time": [0, 1], "n": [0, 1]})})
        assert stream.advance(1)["Out"].is_empty()
    assert listed.advance(2)["Out"]["n"].to_list() == [1]
    with pytest.warns(CerlabWarning, match="judge each match alone"):
        rising.advance(2)


@pytest.mark.parametrize("change", [{"within": (0, 9)}, {"by": ["id", "lane"]}])
def test_a_checkpoint_knows_the_options_that_have_several_values(change, tmp_path):
    options = {"within": (0, 5), "by": ["id", pl.col("lane")]}
    single(esp.and_, "A", "B", **options).stream().save(tmp_path / "saved")
    assert esp.Stream.load(tmp_path / "saved", single(esp.and_, "A", "B", **options)).held == 0
    with pytest.raises(DataError, match="These tasks differ: Out"):
        esp.Stream.load(tmp_path / "saved", single(esp.and_, "A", "B", **options | change))
