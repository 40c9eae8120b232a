"""The short form and the calendar, a part of the entities at a time."""

import polars as pl
import pytest

import cerlab
from cerlab import cluster, fleet
from tests.calculus.test_calendar import MISSED, medicine
from tests.calculus.test_short_properties import END, Story
from tests.cluster.support import assert_same
from tests.fleet.test_short_form import SHORT
from tests.needs import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")


@pytest.mark.parametrize("seed", range(3))
def test_seeded_rules(client, seed):
    story = Story(seed)
    rules, events = cerlab.Rules(story.text), {name: frame.lazy() for name, frame in story.frames().items()}
    found = cluster.recognize(client, rules, events, start=story.time(0), end=story.time(END + 1), rows_per_part=100)
    expected = story.recognize(rules)
    assert_same(found, expected)
    assert str(found.why_not("r1", "y", at=story.time(50))) == str(expected.why_not("r1", "y", at=story.time(50)))


def test_daily_reaches_those_who_have_no_record(client):
    rules = cerlab.Rules(MISSED + "".join(f"patient(p{number}). " for number in range(9)))
    records = pl.concat([medicine()["medicine"]] * 4)
    found = cluster.recognize(client, rules, {"medicine": records.lazy()}, rows_per_part=3)
    assert_same(found, cerlab.recognize(rules, {"medicine": records}))


def test_a_fleet(client):
    fixes = fleet.read_gps(ROOT / "datasets/fleet/gps.csv")
    found = cluster.recognize_fleet(client, fixes.lazy(), rules=SHORT, rows_per_part=8000)
    assert_same(found, fleet.recognize(fixes, rules=SHORT))
