"""A stream, a watch and a ranker follow a file as the monitors do: through a bad line, a rotation and a checkpoint."""

import io
import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cerlab
from cerlab import esp, readers, topk, views
from cerlab.ontology import Mapping, Ontology, Watch
from tests.live.pumps import append
from tests.needs import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
DATA = ROOT / "datasets"


@pytest.fixture(params=["csv", "jsonl"])
def followed(request, tmp_path):
    """Follows a table in two runs. Gives the last follower, and all messages without their ids."""

    def follow(table, feed, load):
        path, checkpoint, sent = tmp_path / f"log.{request.param}", tmp_path / "checkpoint", []
        write = pl.DataFrame.write_csv if request.param == "csv" else pl.DataFrame.write_ndjson
        third, options = len(table) // 3, {"checkpoint": checkpoint, "to": sent.append, "every": "0"}
        path.write_text(write(table[:third]) + "{ not a record\n")
        cerlab.follow(feed, path, **options).stop()
        append(path, write(table[third : 2 * third]))
        path.rename(f"{path}.1")
        path.write_text(write(table[2 * third :]))
        follower = cerlab.follow(load(checkpoint), path, **options)
        follower.close()
        assert (follower.count, follower.feed.late_count) == (len(table), 0)
        assert len({message.pop("message_id") for message in sent}) == len(sent) > 0
        return follower, sent

    return follow


def as_json(frame):
    return [json.loads(line) for line in io.StringIO(frame.write_ndjson())]


def test_a_stream(followed):
    plates = cerlab.read_table(DATA / "tracks/plates.csv").sort("time")
    pipeline = esp.Pipeline({"cars": esp.Task(esp.deduplicate, "plates", by="plate", within="2s")})
    follower, sent = followed(plates, pipeline.stream(lateness="5s"), lambda path: esp.Stream.load(path, pipeline))
    expected = pipeline.run({"plates": plates})["cars"]
    assert [(each["task"], each["plate"], each["time"]) for each in sent] == [
        ("cars", row["plate"], row["time"]) for row in as_json(expected)
    ]
    last = follower.result["cars"].row(-1, named=True)
    assert last["start"] == expected["time"][-1]
    bench = views.explore(follower)
    bench.select("cars", at=last["start"])
    assert expected["plate"][-1] in str(bench.result.why("cars", at=last["start"]))


def test_a_stream_that_would_never_answer_is_pointed_out(tmp_path):
    (path := tmp_path / "log.csv").write_text("time,plate\n1,a\n")
    pipeline = esp.Pipeline({"cars": esp.Task(esp.deduplicate, "plates", by="plate", within=2)})
    with cerlab.follow(pipeline.stream(), path) as follower:
        assert "Make it with lateness=" in repr(follower)


def test_a_ranker(followed):
    stages, tags = (readers.read_table(DATA / f"home/{name}.csv", time=False) for name in ("stages", "tags"))
    uses = topk.object_uses(readers.read_rfid(DATA / "home/reads.csv"), tags, entity="reader").head(60).drop("duration")
    catalog, options = topk.Catalog.build(stages), {"k": 1, "window": "90s", "step": "5s"}
    follower, sent = followed(uses, topk.Ranker(catalog, **options), lambda path: topk.Ranker.load(path, catalog))
    assert sent == as_json(topk.rank(catalog, uses, **options))
    last = follower.result.intervals.sort("end").row(-1, named=True)
    assert (last["fluent"], last["args"]) == (sent[-1]["event"], [sent[-1]["entity"]])
    assert "its best rank is 1" in str(follower.result.why(last["fluent"], *last["args"], at=last["start"]))


def test_a_ranker_on_a_readers_raw_log(followed):
    stages, tags = (readers.read_table(DATA / f"home/{name}.csv", time=False) for name in ("stages", "tags"))
    log = readers.read_rfid(DATA / "home/reads.csv").head(150)
    catalog, options = topk.Catalog.build(stages), {"k": 1, "window": "90s", "step": "5s", "durations": True}
    ranker = topk.LogRanker(catalog, tags, entity="reader", **options)
    _, sent = followed(log.rename({"tag": "EPC"}), ranker, lambda path: topk.LogRanker.load(path, catalog))
    assert sent == as_json(topk.rank(catalog, topk.object_uses(log, tags, entity="reader"), **options))


def test_a_feed_of_uses_has_them_as_its_result(tmp_path):
    (path := tmp_path / "log.csv").write_text("time,tag\n1,cup\n2,cup\n4,cup\n30,pot\n")
    follower = cerlab.follow(topk.UseFeed(within=5), path, every="0")
    follower.close()
    assert follower.result.intervals.select("fluent", "start", "end").rows() == [("cup", 1, 4), ("pot", 30, 30)]


def test_a_watch_whose_times_have_a_name_of_their_own(followed):
    plant = Ontology.read(DATA / "plant/plant.ttl")
    records = pl.read_parquet(DATA / "plant/records.parquet").rename({"time": "Stamp"})
    records = records.head(4_400).gather_every(4)  # It has one discharge.
    mapping, question = Mapping(records, time="Stamp"), "SELECT ?event WHERE { ?event a :ComplexWaterEvent }"
    follower, sent = followed(records, plant.watch(question, mapping), Watch.load)
    expected = plant.alerts(question, mapping)
    assert_frame_equal(follower.feed.alerts, expected)
    assert [each["id"] for each in sent if each["change"] == "raised"] == expected["id"].to_list()
    assert {each["id"] for each in sent if each["change"] == "cleared"} == set(expected.drop_nulls("end")["id"])
