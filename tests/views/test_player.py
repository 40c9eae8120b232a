import json
import random

import polars as pl
import pytest

import cerlab
from cerlab import views
from tests.views.cases import HOT, drives, oven, texts

SEEDED = random.Random(2)
DAY = [SEEDED.choice([20, 40]) for _ in range(60)]


def test_a_replay_with_late_events_ends_at_the_batch_result(sample):
    player = views.player(sample, window="1h", step="20m", delayed=0.4, queries=100)
    assert player.stream.finished and player.monitor.late_count == 0
    assert player.monitor.result.intervals.equals(sample.intervals)
    assert player.linked.episodes.table.height == sample.intervals.height
    assert player.corrections.height > 0


@pytest.mark.parametrize("result", [lambda: oven(*DAY), lambda: drives(speeds=[degrees + 60 for degrees in DAY])])
def test_without_delays_nothing_is_a_correction(result):
    result = result()
    window, step = (60, 20) if isinstance(result.start, int) else ("60s", "20s")
    assert views.player(result, window=window, step=step, delayed=0, queries=100).corrections.is_empty()


def test_corrections_of_every_kind_are_drawn():
    # A reading under the limit that comes late withdraws what seemed to be a long spell.
    spells = HOT + "holdsFor(spell(U)=true, I) :- holdsFor(hot(U)=true, Hot), intDurGreater(Hot, 15, I)."
    player, drawn = views.player(oven(*DAY).rerun(rules=spells), window=100, step=20, delayed=0.7), set()
    while not player.stream.finished:
        player.advance()
        frame = json.loads(player.linked.frame)
        drawn |= {bar["change"] for bar in frame["timeline"]["datasets"]["bars"]}
        assert "withdrawn" not in json.dumps(frame["chart"])  # It shades no signal.
    assert drawn == {None, "added", "changed", "withdrawn"}


def test_every_episode_of_a_replay_can_be_clicked():
    player = views.player(oven(*DAY), window=100, step=20, queries=20)
    for episode in player.linked.episodes.table.to_dicts():
        player.linked.select(episode)
        assert "hot(oven)" in json.loads(player.linked.frame)["why"]


def test_sliders_start_again_and_a_step_longer_than_the_window_is_refused_in_place():
    player = views.player(oven(*DAY), window=100, step=20, queries=5)
    player.controls["step"].value = 50
    assert (player.stream.now, player.stream.step) == (oven(*DAY).start, 50)
    player.controls["window"].value = 10
    assert "The window (10) is shorter than the step (50)" in player.message.value


def test_nothing_plays_while_the_sliders_are_refused():
    player = views.player(oven(*DAY), window=100, step=20, queries=2)
    assert [button.description for button in player.buttons.values()] == ["Play", "Next query", "Start again"]
    player.buttons["Play"].click()
    player.play.value += 1
    now = player.stream.now
    assert (now, player.buttons["Play"].description) == (oven(*DAY).start + 60, "Pause")
    player.controls["window"].value = 10
    for button in player.buttons.values():
        assert button.disabled
        button.click()
    player.play.value += 1
    assert player.stream.now == now and not player.play.playing and "shorter than the step" in player.message.value
    with pytest.raises(cerlab.CerlabError, match="shorter than the step"):
        player.advance()
    player.controls["window"].value = 40
    player.buttons["Next query"].click()
    assert (player.stream.window, player.stream.now, player.message.value) == (40, oven(*DAY).start + 20, "")


def test_a_correction_has_its_former_bounds_and_the_late_record_behind_it(tmp_path):
    player, seen = views.player(oven(*DAY), window=100, step=20, delayed=0.5), 0
    while not player.stream.finished:
        said, earlier = player.monitor.result.intervals.select("start", "end").rows(), player.corrections.rows()
        player.advance()
        for row in player.corrections.to_dicts():
            is_fresh = tuple(row.values()) not in earlier
            if is_fresh and row["change"] == "changed" and row["start"] < row["former_start"]:
                seen += (row["former_start"], row["former_end"]) in said
                cause = f"reading(oven, 40) at {row['start'] - 1}"
                assert cause in row["cause"] and cause in player.latest.value
                tips = [bar["tip"] for bar in json.loads(player.linked.frame)["timeline"]["datasets"]["bars"]]
                assert any(f"was from {row['former_start']}" in tip and cause in tip for tip in tips)
    assert seen
    saved = pl.read_csv(views.save(player, tmp_path / "a.csv"))
    assert saved["cause"].count() == player.linked.episodes.table["cause"].count() > 0


def test_query_times_measures_both_methods(tmp_path):
    chart = views.query_times(oven(*DAY), [40, 80], step=20)
    assert [row["window"] for row in chart.data["values"] if row["ms"] > 0] == [40, 40, 80, 80]
    assert {"incremental", "from scratch"} <= set(texts(views.save(chart, tmp_path / "a.svg")))
    with pytest.raises(cerlab.CerlabError, match="do not fill"):
        views.query_times(oven(*DAY), [1000], step=200)


def test_a_replay_is_saved_as_far_as_it_has_played(tmp_path):
    player = views.player(drives(speeds=[80, 95, 95, 80] * 5), window="40s", step="20s", delayed=0, queries=4)
    features = json.loads(views.save(player, tmp_path / "a.geojson").read_text())["features"]
    assert [len(feature["geometry"]["coordinates"]) for feature in features] == [3, 3]
