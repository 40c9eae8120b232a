import itertools
import random

import polars as pl
import pytest

import cerlab
from cerlab import views
from tests.views.cases import oven

DAY = (20, 35, 20, 35, 50, 20, 50, 20, 28, 20)  # Hot from 11 to 21, 31 to 51 and 61 to 71.


def spans(*bounds):
    return pl.DataFrame([("hot", "oven", *span) for span in bounds], ["fluent", "unit", "start", "end"], orient="row")


def test_score_by_episode_and_by_time():
    [row] = views.score(oven(*DAY), spans((8, 15), (26, 45), (75, 80), (81, 84))).to_dicts()
    by_episode = {"labeled": 4, "detected": 3, "matched": 2, "precision": 2 / 3, "recall": 0.5, "f1": 4 / 7, "delay": 4}
    by_time = {"time_precision": 18 / 40, "time_recall": 18 / 34, "time_f1": 36 / 74}
    assert row == pytest.approx({"fluent": "hot"} | by_episode | by_time)


def test_a_fluent_that_is_always_on_scores_badly():
    always = oven(*DAY, limit=0)  # From 1, and open when the data ends at 90.
    [row] = views.score(always, spans((40, 42))).to_dicts()
    assert (row["f1"], row["time_recall"], row["time_precision"]) == (0, 1, pytest.approx(2 / 89))
    assert views.score(always.intervals, spans((40, 42)))["f1"].item() == 0
    assert views.score(always, spans((40, 42)), overlap=0)["f1"].item() == 1


def test_a_blip_does_not_find_a_long_label():
    assert [views.score(spans((50, end)), spans((0, 100)))["matched"].item() for end in (69, 70)] == [0, 1]


def test_tolerance_moves_an_episode_towards_its_label():
    matched = [views.score(spans((11, 21)), spans((5, 11)), tolerance=t)["matched"].item() for t in (0, 2, 3)]
    assert matched == [0, 0, 1]
    assert views.score(spans((11, 21)), spans((5, 11)), tolerance=1, overlap=0)["matched"].item() == 1
    assert views.score(spans((11, 21)), spans((5, 11)), tolerance=10**30)["time_f1"].item() == 0


def test_instants():
    assert views.score(spans((50, 50), (60, 60)), spans((0, 100))).select("recall", "precision").row(0) == (1, 0.5)
    [row] = views.score(spans((48, 53), (100, 900)), spans((50, 50), (500, 500)), tolerance=5).to_dicts()
    assert (row["matched"], row["time_f1"]) == (1, None)
    with pytest.raises(cerlab.CerlabError, match=r"instants.*tolerance="):
        views.score(spans((48, 53)), spans((50, 50)))


def test_centuries_of_nanoseconds_add_up():
    long = pl.DataFrame({"who": range(4), "start": 0, "end": 4 * 10**18})
    long = long.with_columns(pl.col("start", "end").cast(pl.Datetime("ns")))
    assert views.score(long, long[:2])["time_precision"].item() == 0.5


def test_scores_agree_with_their_definitions_on_random_spans():
    def drawn():
        return [(start, start + seeded.randint(1, 15)) for start in seeded.sample(range(30), seeded.randint(1, 4))]

    def is_match(label, episode):
        one, other = set(range(*label)), set(range(*episode))
        return len(one & other) / len(one | other) >= 0.2

    seeded = random.Random(18)
    for _ in range(40):
        labels, episodes = drawn(), drawn()
        orders = itertools.permutations([*episodes, *[(99, 100)] * (4 - len(episodes))])
        most = max(sum(map(is_match, labels, order)) for order in orders)
        labeled, found = ({tick for span in side for tick in range(*span)} for side in (labels, episodes))
        [row] = views.score(spans(*episodes), spans(*labels)).to_dicts()
        assert row["matched"] == most
        assert row["time_f1"] == pytest.approx(2 * len(labeled & found) / (len(labeled) + len(found)))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (spans((9, 5)), {}, "ends at 5, before it starts at 9"),
        (spans((5, 9)), {"overlap": 20}, "share from 0 to 1"),
        (spans((5, 9)), {"tolerance": -1}, "negative"),
    ],
)
def test_what_cannot_be_scored_is_refused(labels, options, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        views.score(oven(*DAY), labels, **options)
