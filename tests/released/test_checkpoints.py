"""What a release stored resumes to the batch answer."""

from pathlib import Path

import polars as pl
import pytest

from cerlab import fleet
from cerlab.calculus.compile import graph
from tests.released.interrupted import FEEDS, QuotedDrives

STORED = sorted(Path(__file__).with_name("checkpoints").glob("*/*.zip"))


def assert_resumes(path):
    feed = FEEDS[path.stem]
    resumed, unbroken, batch = feed.kind.load(path), feed.halfway(), feed.batch()
    assert resumed.result.intervals.equals(unbroken.result.intervals)
    changes = [pl.concat(feed.finish(monitor)).drop("id") for monitor in (resumed, unbroken)]
    assert sorted(changes[0].rows(), key=repr) == sorted(changes[1].rows(), key=repr) != []
    assert resumed.result.intervals.equals(batch.intervals)
    assert resumed.result.events.equals(batch.events)
    assert set(batch.intervals["fluent"]) == set(batch.fluents)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_checkpoint_resumes_to_the_batch_answer(path):
    assert_resumes(path)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_checkpoint_does_not_depend_on_the_order_of_planning(path, monkeypatch):
    connect = graph.connect

    def backwards(planner):
        planner.plans.reverse()
        planner.feeds.reverse()
        return connect(planner)

    monkeypatch.setattr(graph, "connect", backwards)
    assert_resumes(path)


@pytest.mark.parametrize("name", FEEDS)
def test_a_checkpoint_of_today_resumes(name, tmp_path):
    FEEDS[name].halfway().save(tmp_path / f"{name}.zip")
    assert_resumes(tmp_path / f"{name}.zip")


def test_rules_that_quote_a_numbered_vehicle_go_on_finding_it():
    resumed = fleet.Monitor.load(Path(__file__).with_name("checkpoints") / "version-1-quoted-vehicle.zip")
    QuotedDrives((7, 12)).finish(resumed)
    assert resumed.result["flagged"]["vehicle"].to_list() == ["7"]
    assert resumed.result.intervals.equals(QuotedDrives(("7", "12")).batch().intervals)
