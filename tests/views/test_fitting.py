import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import cerlab
from benchmarks import bench_fitting
from cerlab import views
from cerlab.views.optimising import Search
from tests.needs import real_data
from tests.views.cases import HOT, oven

# Each hot spell reads 60, and each spell that is only warm reads 40.
DAYS = (20, 60, 20, 40, 20) * 6


def ovens(**degrees):
    readings = pl.concat(
        pl.DataFrame({"unit": unit, "celsius": values, "time": range(0, 10 * len(values), 10)})
        for unit, values in degrees.items()
    )
    return cerlab.recognize(cerlab.Rules(HOT + "threshold(idle, 7)."), {"reading": readings})


def f1(fit):
    return {(part, params): score for part, params, score in fit.scores.select("part", "params", "f1").rows()}


def test_a_fit_takes_the_middle_of_the_best_values_and_holds_out_the_last_labels():
    fit = views.fit(oven(*DAYS), oven(*DAYS, limit=50).intervals, tries=30)
    assert fit.params == {"limit": 49}
    assert fit.result.params["limit"] == 49
    assert fit.scores["labeled"].to_list() == [4, 4, 2, 2]
    assert (f1(fit)["held out", "before"], f1(fit)["held out", "after"]) == (pytest.approx(2 / 3), 1)
    assert "fitted on the data until 191" in repr(fit)
    assert "hot, held out (2 labels): F1 by episode 0.67 → 1.00" in repr(fit)


def test_what_is_held_out_has_no_say():
    result = ovens(a=DAYS, b=(20, 35, 20, 25, 20) * 12)
    labels = pl.concat([result.rerun({"limit": 50})["hot"], result["hot"].filter(unit="b")])
    fit = views.fit(result, labels, entities="a", vary={"limit": (0, 100, 5)})
    assert 40 <= fit.params["limit"] < 60
    assert (f1(fit)["fitted", "after"], f1(fit)["held out", "before"], f1(fit)["held out", "after"]) == (1, 1, 0)


def test_the_time_on_both_sides_of_a_stretch_is_held_out():
    fit = views.fit(oven(*DAYS), oven(*DAYS, limit=50), between=(100, 200), vary={"limit": (40, 60, 10)})
    assert fit.scores.select("labeled", "detected").rows() == [(2, 4), (2, 2), (4, 8), (4, 4)]


def test_a_parameter_that_makes_no_difference_keeps_its_value():
    result = ovens(a=DAYS)
    assert views.fit(result, result.rerun({"limit": 50}), tries=40).params == {"limit": 49, "idle": 7}


def test_one_label_leaves_nothing_to_hold_out():
    fit = views.fit(oven(20, 60, 20, 40, 20), oven(20, 60, 20, limit=50), tries=20)
    assert f1(fit)["fitted", "after"] == 1
    assert "held out (0 labels): no score" in repr(fit)


def test_durations_are_fitted_on_timestamps():
    noon = datetime(2026, 5, 4, 12, tzinfo=UTC)
    celsius = [5, 9, 5, 9, 9, 9, 9, 5] * 3
    table = pl.DataFrame({"time": [noon + timedelta(minutes=row) for row in range(24)], "celsius": celsius})
    rules = cerlab.Rules("threshold(hold, 30s). warm when celsius > 8 for hold.")
    result = cerlab.recognize(rules, cerlab.signals(table))
    labels = result.rerun({"hold": "3m"})["warm"].drop("duration")
    fit = views.fit(result, labels, vary={"hold": ("1m", "6m", "1m")})
    assert fit.params == {"hold": 180}
    assert fit.fitted_on == "the data until 2026-05-04 12:17:00+00:00"


def test_the_search_mostly_finds_the_best_of_a_rugged_field_in_a_fraction_of_the_runs():
    seeded, found = random.Random(18), []
    for seed in range(10):
        peaks = [(seeded.random(), seeded.randrange(60), seeded.randrange(60)) for _ in range(4)]

        def merit(setting, peaks=peaks):
            return max(0, *(height - (abs(setting[0] - x) + abs(setting[1] - y)) / 30 for height, x, y in peaks))

        search = Search(merit, [60, 60, 100, 100], (30, 30, 7, 7), 400)
        best = search.run(seed)
        found.append(merit(best) == max(peaks)[0])
        assert best[2:] == (7, 7)
        assert len(search.merits) < 450
    assert sum(found) >= 8


def test_real_manoeuvres_fitted_on_one_trip_are_found_on_the_other():
    real_data("gps/no-licence-seen/manoeuvres/trip20_labels.csv")
    result, labels = bench_fitting.trips()
    fit = views.fit(result.rerun({"hard": 6}), labels, entities="trip17", vary={"hard": (1, 6, 0.5)})
    assert f1(fit)["held out", "before"] < 0.3
    assert f1(fit)["held out", "after"] > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": "limt"}, "Did you mean 'limit'"),
        ({"vary": []}, "no parameter to fit"),
        ({"vary": {"limit": (5, 1)}}, "rising"),
        ({"vary": {"limit": range(5)}}, r"\(low, high\)"),
        ({"vary": {"limit": (0, 1, 1e-9)}}, "over 100,000 steps"),
        ({"entities": "ovn"}, "Did you mean 'oven'"),
        ({"between": (900, 990)}, "no labels to fit to in the data from 900 until 990"),
        ({"between": 5}, "two times"),
        ({"measure": "delay"}, "measure must be"),
        ({"tries": 10**6}, "10,000"),
    ],
)
def test_a_bad_fit_is_refused(options, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        views.fit(oven(*DAYS), oven(*DAYS, limit=50), **options)


def test_a_list_of_three_values_is_not_taken_for_a_range():
    with pytest.raises(cerlab.CerlabError, match="longer than the range"):
        views.fit(oven(*DAYS), oven(*DAYS, limit=50), vary={"limit": [30, 50, 70]})
