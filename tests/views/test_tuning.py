import random

import polars as pl
import pytest

import cerlab
from cerlab import views
from cerlab.core.errors import CerlabWarning
from tests.needs import ROOT
from tests.views.cases import bars, oven, texts

DAY = (20, 35, 20, 35, 50, 20, 50, 20, 28, 20)


def labels(*spans):
    return pl.DataFrame([("hot", "oven", *span) for span in spans], ["fluent", "unit", "start", "end"], orient="row")


def test_compare_tells_gained_lost_changed_and_same():
    changes = views.compare(oven(*DAY), oven(*DAY, limit=40)).select("change", "start", "baseline_start").rows()
    assert changes == [("lost", 11, 11), ("changed", 41, 31), ("same", 61, 61)]
    assert views.compare(oven(*DAY), oven(*DAY, limit=25))["change"].to_list() == ["same", "same", "same", "gained"]


def test_compare_agrees_with_the_definition_on_random_streams():
    def touches(a, others):
        return any(a[0] < (b[1] or 999) and b[0] < (a[1] or 999) for b in others)

    seeded = random.Random(4)
    for _ in range(15):
        results = [oven(*(seeded.choice([20, 40]) for _ in range(20))) for _ in range(2)]
        old, new = (result.intervals.select("start", "end").rows() for result in results)
        expected = {("same" if a in old else "changed" if touches(a, old) else "gained", *a) for a in new}
        expected |= {("lost", *a) for a in old if not touches(a, new)}
        assert set(views.compare(*results).select("change", "start", "end").rows()) == expected


def test_the_timeline_marks_changes(tmp_path):
    chart = views.timeline(oven(*DAY, limit=40), baseline=oven(*DAY))
    assert [bar["change"] for bar in bars(chart)] == ["lost", "changed", None]
    assert {"lost", "changed"} <= set(texts(views.save(chart, tmp_path / "a.svg")))


def test_labels_of_another_entity_do_not_match():
    with pytest.warns(CerlabWarning, match="no episode of the unit 'kiln'"):
        assert views.score(oven(*DAY), labels((8, 15)).with_columns(unit=pl.lit("kiln")))["f1"].item() == 0


def test_the_sample_scores_against_its_planted_episodes(sample):
    planted = pl.read_csv(ROOT / "datasets/fleet/planted.csv", try_parse_dates=True)
    assert views.score(sample, planted, fluent="reFuelOpportunity")["recall"].item() > 0.7
    with pytest.raises(cerlab.CerlabError, match="without a zone"):
        views.score(sample, planted.with_columns(pl.col("start", "end").dt.replace_time_zone(None)))


def test_sweep_of_one_parameter(tmp_path):
    swept = views.sweep(oven(*DAY), limit=[25, 30, 40, 60], labels=labels((41, 51))).sel(fluent="hot")
    assert swept["episodes"].values.tolist() == [4, 3, 2, 0]
    assert swept["duration"].values.tolist() == [50, 40, 20, 0]
    assert swept["f1"].values.tolist() == pytest.approx([0.4, 0.5, 2 / 3, 0])
    assert {"Limit (°C)", "F1"} <= set(texts(views.save(views.sweep_chart(swept, "f1"), tmp_path / "a.svg")))


def test_sweep_of_two_parameters_equals_separate_runs(sample, tmp_path):
    swept = views.sweep(sample, speedLimit=[80, 100, 120], hardBraking=[1.0, 5.0])
    alone = sample.rerun(params={"speedLimit": 100, "hardBraking": 1.0})["dangerousDriving"].height
    assert swept["episodes"].sel(speedLimit=100, hardBraking=1.0, fluent="dangerousDriving") == alone
    assert str(alone) in texts(views.save(views.sweep_chart(swept, fluent="dangerousDriving"), tmp_path / "a.svg"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "which values"),
        ({"limit": 3}, "several values"),
        ({"limt": [3]}, "limit"),
        ({"limit": range(10**9)}, "at most"),
    ],
)
def test_a_bad_sweep_is_refused(values, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        views.sweep(oven(*DAY), **values)


def test_ids_that_pandas_made_floats_of_still_tell_whose_episode_it_is():
    found = pl.DataFrame({"start": [0, 100], "end": [10, 110], "vehicle": [1, 2]})
    as_floats, swapped = (found.with_columns(vehicle=pl.Series(ids)) for ids in ([1.0, 2.0], [2.0, 1.0]))
    assert [views.score(found, labels)["f1"].item() for labels in (as_floats, swapped)] == [1, 0]
    assert views.score(as_floats, swapped)["f1"].item() == 0
    assert views.compare(found, as_floats, by="vehicle")["change"].to_list() == ["same", "same"]


def test_what_could_never_match_is_refused_and_not_scored_zero():
    rules = cerlab.Rules("""
        threshold(least, 0).
        initiatedAt(mode(X)=M, T) :- happensAt(set(X, M), T).
        initiatedAt(used(X)=true, T) :- happensAt(set(X, _), T).
    """)
    result = cerlab.recognize(rules, {"set": pl.DataFrame({"time": [1], "barrier": "inlet", "mode": "eco"})})
    spans = pl.DataFrame({"barrier": ["inlet"], "start": 1, "end": 9})
    with pytest.raises(cerlab.CerlabError, match="labels need a column 'value'"):
        views.score(result, spans, fluent="mode")
    with pytest.raises(cerlab.CerlabError, match="no episode of the kind 'used', only Storm"):
        views.score(spans.with_columns(kind=pl.lit("Storm")), result["used"], fluent="used")
    with pytest.raises(cerlab.CerlabError, match="Did you mean 'used'"):
        views.compare(result, result, fluent="Used")
    with pytest.raises(cerlab.CerlabError, match="Add it, or pass fluent= one of mode, used"):
        views.sweep(result, least=[0, 1], labels=spans)
