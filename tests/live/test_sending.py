"""A destination that fails loses nothing, and no secret shows."""

import json
import traceback
import zipfile

import polars as pl
import pytest

import cerlab
from cerlab import CerlabError, live
from tests.live import pumps
from tests.live.pumps import QUICKLY, append, eventually, lines

SECRET = "hunter2"


def all_that_shows(error):
    """A traceback with the values of cerlab's variables, as a notebook or an error tracker can show it."""
    inside = error.__traceback__.tb_next
    return "".join(traceback.TracebackException(type(error), error, inside, capture_locals=True).format())


def content_of(checkpoint):
    with zipfile.ZipFile(checkpoint) as archive:
        frames = [pl.read_parquet(archive.read(name)).rows() for name in archive.namelist() if "parquet" in name]
        return archive.read("state.json").decode() + repr(frames)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "pumps.jsonl").write_text(lines(pumps.records(10)))
    return tmp_path / "pumps.jsonl"


@pytest.mark.parametrize("status", [500, 404, 302])
def test_a_webhook_is_tried_again_and_delays_no_other_destination(source, webhook, tmp_path, status):
    server, given = webhook(status), pumps.records(20)
    address = server.address.replace("//", f"//user:{SECRET}@") + f"/{SECRET}?key={SECRET}"
    to = [live.Webhook(address, headers={"X-Key": SECRET}), tmp_path / "changes.jsonl"]
    follower = cerlab.follow(pumps.monitor(), source, to=to, checkpoint=tmp_path / "checkpoint", every=QUICKLY)
    append(source, lines(given[10:]))
    eventually(lambda: follower.count == 20 and follower.notes and to[1].exists())
    assert f"answers with status {status}" in repr(follower) and follower.unsent
    assert SECRET not in repr(follower) + content_of(tmp_path / "checkpoint") + repr(vars(to[0]))
    server.status = 200
    follower.close()
    assert pumps.rebuilt(server.received) == pumps.batch(given)
    assert server.received == [json.loads(line) for line in to[1].read_text().splitlines()]
    assert {path for path, _ in server.requests} == {f"/{SECRET}?key={SECRET}"}
    headers = server.requests[-1][1]
    assert (headers["X-Key"], headers["Idempotency-Key"]) == (SECRET, server.received[-1]["message_id"])


def test_what_a_wrong_address_did_not_get_goes_to_the_corrected_one(source, webhook, tmp_path, monkeypatch):
    monkeypatch.setattr("cerlab.live.follower._FAREWELL_S", 0)
    checkpoint, right = tmp_path / "checkpoint", webhook()
    with pytest.warns(cerlab.CerlabWarning, match="unsent"):
        cerlab.follow(pumps.monitor(), source, to=webhook(404).address, checkpoint=checkpoint).stop()
    with cerlab.follow(cerlab.Monitor.load(checkpoint), source, to=right.address, every=QUICKLY) as follower:
        follower.catch_up()
    assert pumps.rebuilt(right.received) == pumps.batch(pumps.records(10))


def test_nothing_is_sent_that_the_checkpoint_lacks(source, tmp_path, monkeypatch):
    monitor, sent = pumps.monitor(), []
    source.write_text("")
    follower = cerlab.follow(monitor, source, to=sent.append, checkpoint=tmp_path / "checkpoint", every=QUICKLY)
    monkeypatch.setattr(monitor, "save", lambda path: cerlab.Monitor.save(monitor, tmp_path / "no folder" / "file"))
    append(source, lines(pumps.records(10)))
    with pytest.raises(CerlabError, match="Cannot write"):
        follower.wait()
    assert follower.unsent and not sent


def test_a_webhooks_certificate_is_verified(source, webhook, certificate):
    server = webhook(certificate=certificate)
    with pytest.raises(CerlabError, match="no certificate that is trusted") as caught:
        live.publish(pl.DataFrame({"time": [1]}), f"{server.address}/{SECRET}")
    assert not server.requests and SECRET not in all_that_shows(caught.value)
    live.publish(pl.DataFrame({"time": [1]}), live.Webhook(server.address, ca_file=certificate[0])).wait()
    assert server.received == [{"time": 1}]


@pytest.mark.parametrize(
    "address",
    [
        f"mqtt://user:{SECRET}@127.0.0.1",
        f"mqtt://user:{SECRET}@127.0.0.1:99999/topic",
        f"mqtt://user:{SECRET}@127.0.0.1/a/#/b",
        f"mqtt://127.0.0.1:1/{SECRET}@127.0.0.1/topic",
        f"mqtt://user:{SECRET}/topic",
        f"mqtt:/user:{SECRET}@127.0.0.1/topic",
        f"tcp://user:{SECRET}@127.0.0.1/topic",
        f"user:{SECRET}@127.0.0.1/topic",
        f"http://user:a/{SECRET}@127.0.0.1/",
        f"http://user:a#{SECRET}@127.0.0.1/",
    ],
    ids=range(10),
)
def test_a_mistyped_address_is_refused_and_not_repeated(source, address):
    for arguments in ({"source": address}, {"source": source, "to": [address]}):
        with pytest.raises(CerlabError) as caught:
            cerlab.follow(pumps.monitor(), **arguments)
        assert SECRET not in all_that_shows(caught.value)


def test_the_parts_of_a_topics_address():
    topic = live.Topic("mqtts://me%40work:p@ss#?%2F@[::1]/fleet/+/#")
    assert (topic.user, topic.password.text, topic.host) == ("me@work", "p@ss#?/", "::1")
    assert repr(topic) == "mqtts://[::1]:8883/fleet/+/#"


def test_a_destination_may_stop_the_follower(source):
    source.write_text("")
    follower = cerlab.follow(pumps.monitor(), source, to=lambda _: follower.stop(), every=QUICKLY)
    append(source, lines(pumps.records(10)))
    eventually(lambda: not follower.is_running)
    assert (follower.unsent, follower.error) == (0, None)
