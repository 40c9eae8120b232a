"""One story, told in every kind of time, through every engine and the timeline: something lasts from day 2 to day 5."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
import pytest

import cerlab
from cerlab import esp, fleet, topk, views
from cerlab.core.feeds import Feed
from cerlab.ontology import Mapping, Ontology
from tests.calculus.support import ON
from tests.needs import ROOT
from tests.views.cases import bars

DAYS = range(1, 9)
FIRST_DATE = date(2026, 3, 1)


@dataclass
class Kind:
    dtype: pl.DataType
    day: float | timedelta = timedelta(days=1)  # Plain numbers are seconds.

    @property
    def tick(self):
        """With integer times, rules show an effect one time-point after its cause."""
        return 1 if self.dtype.is_integer() else 0 * self.day

    def times(self, *days):
        if self.dtype in (pl.Date, pl.Datetime):
            return pl.Series([FIRST_DATE + timedelta(days=day) for day in days]).cast(self.dtype)
        return pl.Series([day * self.day for day in days]).cast(self.dtype)

    def shown(self, *days):
        """Dates come back as their midnights."""
        times = self.times(*days)
        return (times.cast(pl.Datetime("us")) if self.dtype == pl.Date else times).to_list()

    def episode(self, first, last):
        return [tuple(time + self.tick for time in self.shown(first, last))]


KINDS = [
    Kind(pl.Int32(), 86_400),
    Kind(pl.Int64(), 86_400),
    Kind(pl.Float64(), 86_400.25),
    Kind(pl.Date()),
    Kind(pl.Datetime("ms")),
    Kind(pl.Datetime("us", "Asia/Tokyo")),
    Kind(pl.Datetime("ns", "UTC")),
    Kind(pl.Duration("ms")),
    Kind(pl.Duration("ns")),
]


def spans(frame):
    return frame.select("start", "end").rows()


def switches(kind):
    return {name: pl.DataFrame({"time": kind.times(day), "unit": "a"}) for name, day in (("up", 2), ("down", 5))}


def levels(kind, low, high):
    return pl.DataFrame({"time": kind.times(*DAYS), "level": [high if 2 <= day < 5 else low for day in DAYS]})


def fixes(kind):
    return levels(kind, 50.0, 120.0).select("time", vehicle=7, lat=50.0, lon=8.0, speed_kmh="level")


def followed(feed, records, kind):
    assert isinstance(feed, Feed)
    feed.push(records)
    feed.advance(kind.times(3)[0])
    feed.close()
    assert feed.late_count == 0
    return feed


def rules(kind):
    result = cerlab.recognize(cerlab.Rules(ON), switches(kind))
    assert spans(result["on"]) == spans(result.episodes("on", at_least=3 * kind.day)) == kind.episode(2, 5)
    assert result.why("on", "a", at=kind.times(3)[0]).began_by == ["up"]
    return result


def monitor(kind):
    feed = followed(cerlab.Monitor(cerlab.Rules(ON), window=kind.day), switches(kind), kind)
    assert spans(feed.result["on"]) == kind.episode(2, 5)
    return feed.result


def drives(kind):
    result = fleet.recognize(fixes(kind), params={"maxSilence": "2d"})
    assert spans(result["highSpeed"]) == kind.episode(2, 5)
    return result


def live_drives(kind):
    feed = followed(fleet.Monitor(window=kind.day, params={"maxSilence": "2d"}), fixes(kind), kind)
    assert spans(feed.result["highSpeed"]) == kind.episode(2, 5)
    return feed.result


def tracks(kind):
    up, down = switches(kind).values()
    assert esp.and_then(up, down, within=2 * kind.day).is_empty()
    pairs = esp.and_then(up, down, within=3 * kind.day)
    assert pairs.select("start", esp.field("record1.time")).rows() == [tuple(kind.times(2, 5))]
    return pairs


def track_stream(kind):
    stream = esp.Pipeline({"Alone": esp.Task(esp.and_not_then, "up", "down", within=2 * kind.day)}).stream()
    assert isinstance(stream, Feed)
    stream.push(switches(kind))
    assert stream.advance(kind.times(3)[0])["Alone"].is_empty()
    alone = stream.close()["Alone"]
    assert alone["time"].to_list() == kind.times(2).to_list()
    return alone


def ranking(kind):
    stages = pl.DataFrame({"event": ["tea"], "importance": 1.0, "position": 1, "primitive": "cup", "weight": 1.0})
    uses = topk.object_uses(pl.DataFrame({"time": kind.times(2, 2), "tag": "cup"}), within=kind.day)
    options = {"k": 1, "window": 3 * kind.day, "step": kind.day}
    ranks = topk.rank(topk.Catalog.build(stages), uses, end=kind.times(8)[0], **options)
    assert ranks["time"].to_list() == kind.shown(2, 3, 4)
    followed(topk.Ranker(topk.Catalog.build(stages), **options), uses, kind)
    return ranks


def plant(kind):
    site = Ontology.read(ROOT / "datasets/plant/high-flow.ttl")
    unit = {"time_unit": "s"} if kind.dtype.is_numeric() else {}
    mapping = Mapping(levels(kind, 100.0, 20_000.0), {"level": "flow"}, barrier="influent", **unit)
    episodes = site.episodes(mapping)
    assert spans(episodes) == [tuple(kind.shown(2, 5))]
    watch = site.watch("SELECT ?storm { ?storm a :StormInflow }", mapping)
    assert isinstance(watch, Feed)
    assert [alert.start for alert in watch.replay("1d")] == kind.shown(2)
    return episodes


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: str(kind.dtype))
@pytest.mark.parametrize("engine", [rules, monitor, drives, live_drives, tracks, track_stream, ranking, plant])
def test_every_kind_of_time_goes_through_every_engine_and_the_timeline(engine, kind):
    found = engine(kind)
    during, after = (views.timeline(found, between=tuple(kind.times(*days))) for days in ((1, 6), (7, 8)))
    assert (len(bars(during)) > 0, len(bars(after))) == (True, 0)
