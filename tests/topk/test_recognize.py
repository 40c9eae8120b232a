"""Rankings as activity episodes: the common result."""

import pickle
from datetime import timedelta

import polars as pl
import pytest

import cerlab
from benchmarks import bench_activities
from cerlab import topk, views
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.simulate import home
from cerlab.views import display
from tests.needs import real_data
from tests.topk.builders import KITCHEN, TEA, frame, reads

DAY = frame(
    [
        (1, 4, "Ada", "kettle"),
        (10, 10, "Ada", "cup"),
        (11, 20, "Ada", "pan"),
        (3, 3, "Ben", "tap"),
        (30, 30, "Ben", "cup"),
    ],
    ["start", "end", "entity", "primitive"],
)


@pytest.fixture(scope="module")
def kitchen():
    return topk.Catalog.build(KITCHEN)


@pytest.fixture(scope="module")
def day(kitchen):
    return topk.recognize(kitchen, DAY, window=3, step=1)


def bounds(result, name):
    return result[name].select("entity", "start", "end").rows()


def test_an_activity_holds_while_it_ranks_for_its_own_entity(day):
    assert day.fluents == ["soup", "tea"]
    assert day["soup"].rows() == [("Ada", "true", 11, 23, 12, 0.3), ("Ben", "true", 3, 6, 3, 0.2)]
    assert bounds(day, "tea") == [("Ada", 1, 7), ("Ada", 10, 11), ("Ben", 30, None)]
    assert day.intervals.row(0) == ("soup", ["Ada"], "true", 11, 23)
    assert (day.start, day.end, day.notes, day.counts()) == (1, 30, [], {"soup": 2, "tea": 3})
    assert day.episodes("tea", bridge=3, at_least=5).select("start", "end").rows() == [(1, 11), (30, None)]


def test_each_parameter_changes_the_episodes(day, kitchen):
    assert day.params == {"window": 3, "step": 1, "k": 1, "min_score": 0}
    assert all(each.label and each.low <= each.default <= each.high for each in day.parameters.values())
    assert bounds(day.rerun({"min_score": 0.15}), "tea") == [("Ada", 1, 7)]
    assert bounds(day.rerun({"k": 2.0}), "tea")[1:3] == [("Ada", 10, 13), ("Ben", 3, 6)]
    changed = day.rerun({"window": 6}).rerun({"step": 2})
    assert changed.intervals.equals(topk.recognize(kitchen, DAY, window=6, step=2).intervals)
    assert changed.parameters == day.parameters
    assert day.params["window"] == 3


def test_a_slider_may_leave_the_window_between_two_steps(day):
    moved = day.rerun({"step": 2})
    assert (moved.params["window"], moved.notes) == (4, ["The window is 4, a whole number of steps."])


def test_why_gives_the_evidence_at_the_beginning_and_the_end(day):
    assert repr(day.why("tea", "Ada", at=10)).splitlines() == [
        "tea(Ada) holds from 10 to 11.",
        "  It began at 10: it had rank 1, with a score of 0.1.",
        "    cup gave 0.1: it was read at 10, with confidence 1.",
        "    Not read in the window: kettle, tap, tea box.",
        "  It ended at 11: its score of 0.1 was not among the best 1, behind soup (0.3).",
        "    cup gave 0.1: it was read at 10, with confidence 1.",
        "    Not read in the window: kettle, tap, tea box.",
    ]
    assert "pan gave 0.3: it was read from 11 to 20" in repr(day.why("soup", "Ada", at=22))


def test_why_not_names_what_was_missing(day):
    assert "it scored nothing" in repr(day.why_not("soup", "Ada", at=23))
    assert "0.1 was below min_score, 0.15" in repr(day.rerun({"min_score": 0.15}).why_not("tea", "Ada", at=10))
    assert "Nothing is known" in repr(day.why_not("tea", "Ben", at=31))


def test_why_not_names_stage_order_and_short_uses():
    catalog = topk.Catalog.build(KITCHEN.with_columns(duration=20))
    given = reads((1, "Ada", "kettle", 1, 5), (2, "Ada", "cup", 1, 5))
    result = topk.recognize(catalog, given, window=5, step=1, ordered=True, durations=True, min_score=0.5)
    said = repr(result.why_not("tea", at=2))
    assert "in use for 5 of the expected 20" in said and "cup gave nothing: it was read out of stage order" in said


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda day: day["sopu"], "Did you mean 'soup'"),
        (lambda day: day.why("tea", "Adda", at=1), "Did you mean 'Ada'"),
        (lambda day: day.why("tea", at=1), "one argument"),
        (lambda day: day.why("tea", "Ada", at=1, value="off"), "only ever true"),
        (lambda day: day.rerun({"windw": 5}), "Did you mean 'window'"),
        (lambda day: day.rerun({"k": 1.5}), "k must be a whole number"),
        (lambda day: day.rerun({"step": 0}), "step must be positive"),
        (lambda day: day.rerun({"min_score": 2}), "from 0 to 1"),
    ],
)
def test_mistakes(day, call, message):
    with pytest.raises(DataError, match=message):
        call(day)


def test_notes_say_what_had_no_effect(kitchen):
    given = pl.concat([TEA, reads((3, "Ada", "cat"))]).with_columns(duration=1)
    with pytest.warns(CerlabWarning):
        result = topk.recognize(kitchen, given, window=2, step=1, durations=True)
    assert [note.code for note in result.notes] == ["unknown", "durations"]
    assert result.notes[0] == "Ignored 1 read of primitives not in the catalog: 'cat'."


def test_no_reads_give_no_episodes(kitchen, day):
    empty = topk.recognize(kitchen, DAY.clear(), window=3, step=1)
    assert (empty["tea"].schema, empty.intervals.schema) == (day["tea"].schema, day.intervals.schema)
    assert (empty.start, empty.rerun({"k": 2}).counts()) == (None, {"soup": 0, "tea": 0})


def test_numbered_events_and_decimal_times():
    catalog = topk.Catalog.build(KITCHEN.with_columns(pl.col("event").replace_strict({"tea": 10, "soup": 9})))
    result = topk.recognize(catalog, reads((0.1, 7, "cup")), window=0.2, step=0.1, end=1)
    assert (result.fluents, result[10].rows()) == (["9", "10"], [(7, "true", 0.1, 0.3, 0.2, 0.1)])
    assert "cup gave 0.1" in repr(result.why(10, 7, at=0.25))
    assert bounds(result.rerun({"window": 0.7}), 10) == [(7, 0.1, 0.8)]


def test_a_rebuilt_catalog_is_not_mixed_with_an_old_result(tmp_path):
    with topk.Catalog.build(KITCHEN, tmp_path / "home.db") as catalog:
        result = topk.recognize(catalog, DAY, window=3, step=1)
        topk.Catalog.build(KITCHEN.head(2), tmp_path / "home.db").close()
        with pytest.raises(DataError, match="built anew"):
            result.why("tea", "Ada", at=1)


def test_it_can_be_sent_to_a_worker(day):
    sent = pickle.loads(pickle.dumps(day))
    assert sent.rerun({"k": 2}).intervals.equals(day.rerun({"k": 2}).intervals)


def test_the_views_and_rules_take_a_simulated_morning():
    morning = home.morning()
    uses = topk.object_uses(morning.reads, morning.tags, entity="reader")
    with pytest.warns(CerlabWarning, match="E280FFFF"):
        result = topk.recognize(topk.Catalog.build(morning.stages), uses, window="90s", step="5s", min_score=0.15)
    labels = morning.truth.rename({"event": "fluent"})
    assert set(views.score(result, labels, tolerance="90s")["recall"]) == {1}
    assert "asthma attack" in display.to_svg(views.timeline(result))
    assert "lost" in views.compare(result, result.rerun({"min_score": 0.4}))["change"]
    swept = views.sweep(result, window=["30s", "90s"], labels=labels)
    short, long = swept["duration"].sum("fluent").values
    assert short < long and swept["window"].attrs["units"] == "s"
    rules = cerlab.Rules("slow when tea for 80s.")
    slow = cerlab.recognize(rules, {"tea": result["make tea"]})["slow"]
    long_teas = result["make tea"].filter(pl.col("duration") >= timedelta(seconds=80))
    assert len(slow) and slow.select("entity", "start").equals(long_teas.select("entity", "start"))


def test_the_sleep_in_the_ordonez_home_is_found():
    confusion = bench_activities.evaluate(*bench_activities.read_ordonez(real_data("rfid/ordonez")))["cerlab"]
    sleep = bench_activities.per_activity(confusion).row(by_predicate=pl.col("activity") == "Sleeping", named=True)
    assert sleep["hours"] == pytest.approx(66.5, abs=0.05)
    assert sleep["recall"] >= 0.9 and sleep["precision"] >= 0.9


@pytest.mark.parametrize("house", "AC")
def test_sleep_is_found_in_houses_whose_doors_stay_open(house):
    reads, activities = bench_activities.read_house(real_data("rfid/houses"), house)
    split = bench_activities.middle_midnight(activities)
    times = bench_activities.steps(split, split + timedelta(days=3))
    is_asleep = bench_activities.under_way(times, activities, "event") == "go-to-bed"
    is_found = bench_activities.recognized(reads, activities, split, times) == "go-to-bed"
    assert is_found.filter(is_asleep).mean() > 0.7 and is_asleep.filter(is_found).mean() > 0.7
