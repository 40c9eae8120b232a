"""Following a topic of a real Mosquitto."""

import json
import math
import signal
import subprocess
import sys
from shutil import which

import polars as pl
import pytest
from paho.mqtt import publish

import cerlab
from cerlab import CerlabError, fleet, live
from cerlab.live.redelivery import Ledger, Message
from cerlab.live.subscription import Subscription
from tests.live import pumps
from tests.live.pumps import QUICKLY, eventually
from tests.live.test_sending import SECRET, all_that_shows, content_of
from tests.needs import ROOT, need

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")


def send(broker, records, topic="pumps", qos=1):
    """As a device would, in MQTT 3.1.1 and with no name for its messages."""
    messages = [(topic, json.dumps(record), qos, False) for record in records]
    publish.multiple(messages, hostname="127.0.0.1", port=broker.port)


def persistent(folder):
    return f"persistence true\npersistence_location {folder}/\n"


def kill(broker, folder):
    """Kills the broker once it has saved what it holds. What a broker has not saved, nobody can bring back."""
    (folder / "mosquitto.db").unlink(missing_ok=True)
    broker.process.send_signal(signal.SIGUSR1)
    eventually((folder / "mosquitto.db").exists)
    broker.process.kill()
    broker.process.wait()


CLIENT = """
import os, signal, sys
import cerlab
from cerlab.live.subscription import Subscription
from tests.live import pumps

source, checkpoint, webhook, moment = sys.argv[1:]
monitor = cerlab.Monitor.load(checkpoint)
owner, name = (cerlab.Monitor, "save") if moment == "before saving" else (Subscription, "acknowledge")
step, begun = getattr(owner, name), monitor.now
def deadly(*args):
    if monitor.now != begun:
        os.kill(os.getpid(), signal.SIGKILL)
    step(*args)
setattr(owner, name, deadly)
cerlab.follow(monitor, source, checkpoint=checkpoint, to=webhook).wait()
"""


def test_the_client_is_killed_in_mid_stream(mosquitto, webhook, tmp_path, monkeypatch):
    monkeypatch.setattr("cerlab.live.follower._FAREWELL_S", 0)
    broker, server, given, checkpoint = mosquitto(), webhook(503), pumps.records(200), tmp_path / "checkpoint"
    source, options = f"{broker.address}/pumps", {"checkpoint": checkpoint, "to": server.address, "every": QUICKLY}
    with cerlab.follow(pumps.monitor(), source, **options) as follower:
        send(broker, given[:50])
        eventually(lambda: follower.count == 50)
    for moment, part in {"before saving": given[50:100], "before acknowledging": given[100:150]}.items():
        send(broker, part)
        client = subprocess.run([sys.executable, "-c", CLIENT, source, checkpoint, server.address, moment], cwd=ROOT)
        assert client.returncode == -signal.SIGKILL
    server.status = 200
    monitor = cerlab.Monitor.load(checkpoint)
    assert monitor.now > 50
    follower = cerlab.follow(monitor, source, **options)
    send(broker, given[150:])
    eventually(lambda: monitor.now == 200)
    follower.catch_up()
    follower.close()
    assert (follower.count, monitor.late_count, follower.notes) == (200, 0, [])
    assert pumps.episodes(monitor.result) == pumps.rebuilt(server.received) == pumps.batch(given)


def test_the_broker_is_killed_in_mid_stream(mosquitto, tmp_path):
    """It is both the source and the destination, and dies with messages in flight that are counted already."""
    broker, given = mosquitto(persistent(tmp_path)), pumps.records(150)
    receiver = Subscription(live.Topic(f"{broker.address}/changes"), {}, print, is_lasting=True)
    receiver.open()
    options = {"checkpoint": tmp_path / "checkpoint", "to": f"{broker.address}/changes", "every": QUICKLY}
    follower = cerlab.follow(monitor := pumps.monitor(), f"{broker.address}/pumps", **options)
    send(broker, given[:50])
    eventually(lambda: follower.count == 50)
    follower.catch_up()
    with monitor.lock:
        send(broker, given[50:100])
        kill(broker, tmp_path)
    eventually(lambda: follower.count == 100 and "connection" in " ".join(follower.notes))
    broker.start()
    send(broker, given[100:])
    eventually(lambda: monitor.now == 150)
    follower.catch_up()
    follower.close()
    assert (follower.count, monitor.late_count, follower.notes) == (150, 0, [])
    assert pumps.episodes(monitor.result) == pumps.batch(given)
    changes = []
    eventually(lambda: changes.extend(receiver.read().lines) or len(changes) >= len(follower.recent))
    receiver.close(True)
    assert len(changes) == len(follower.recent)
    assert pumps.rebuilt(json.loads(line.text) for line in changes) == pumps.batch(given)


def test_equal_readings_both_count_and_a_redelivered_one_does_not(mosquitto):
    broker, read = mosquitto(), []
    topic, place = live.Topic(f"{broker.address}/pumps"), {}
    for expected in (2, 4):  # Nothing is acknowledged, so the second time the first two come again.
        source = Subscription(topic, place, print, is_lasting=True, keeps_repeats=True)
        source.open()
        send(broker, [{"time": 1}] * 2)
        eventually(lambda: read.extend(source.read().lines) or len(source._owed) == expected)  # noqa: B023
        place = json.loads(json.dumps(source.place))
        source.close(False)
        assert len(read) == expected


def test_a_burst_beyond_the_brokers_queue_while_the_feed_is_busy(mosquitto, tmp_path):
    broker, given = mosquitto("max_queued_messages 50"), pumps.records(600)
    follower = cerlab.follow(pumps.monitor(), f"{broker.address}/#", checkpoint=tmp_path / "checkpoint", every="1h")
    with follower.feed.lock:
        send(broker, given)
    eventually(lambda: follower.count == 600 or follower.stop())
    assert pumps.episodes(follower.feed.result) == pumps.batch(given)


def test_a_broker_with_few_messages_in_flight_does_not_wait_for_the_next_reading(mosquitto, monkeypatch):
    monkeypatch.setattr("cerlab.live.subscription.MOST_IN_FLIGHT", 10)
    broker = mosquitto()
    with cerlab.follow(pumps.monitor(), f"{broker.address}/pumps", every="1h") as follower:
        send(broker, pumps.records(100))
        eventually(lambda: follower.count > 90)


def test_what_the_broker_drops_or_forgets_is_reported(mosquitto):
    broker, given, monitor = mosquitto("max_queued_messages 10"), pumps.records(40), pumps.monitor()
    source = f"{broker.address}/pumps"
    with cerlab.follow(monitor, source, every=QUICKLY) as follower:
        send(broker, given[:5])
        eventually(lambda: follower.count == 5)
    send(broker, given[5:30])
    with cerlab.follow(monitor, source, every=QUICKLY) as follower:
        eventually(lambda: follower.count == 15)
        send(broker, given[30:])
        eventually(lambda: follower.count == 25)
        assert "failed to deliver 15 messages" in repr(follower)
    broker.stop()
    with cerlab.follow(monitor, source, every=QUICKLY) as follower:
        assert "Cannot reach" in repr(follower)
        broker.start()
        eventually(lambda: "has lost our session" in repr(follower))


def test_a_replay_through_a_topic_equals_the_batch_run(mosquitto):
    broker = mosquitto()
    fixes = fleet.read_gps(ROOT / "datasets/fleet/gps.csv").filter(vehicle="van-02").head(400)
    monitor = fleet.Monitor(window="10m")
    follower = cerlab.follow(monitor, f"{broker.address}/fleet/+/gps", topic_field="vehicle", every="100ms")
    live.publish(fixes.drop("vehicle"), f"{broker.address}/fleet/van-02/gps", speed=math.inf).wait()
    eventually(lambda: follower.count == 400)
    follower.close()
    assert len(monitor.result.intervals) and monitor.result.intervals.equals(fleet.recognize(fixes).intervals)


def test_a_login_over_tls(mosquitto, certificate, tmp_path):
    need(which("mosquitto_passwd"), "the program mosquitto_passwd")
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "ada", SECRET], check=True)
    files = f"certfile {certificate[0]}\nkeyfile {certificate[1]}\npassword_file {tmp_path / 'users'}"
    broker, trusted = mosquitto(files), {"ca_file": certificate[0]}
    address = f"mqtts://ada:{SECRET}@127.0.0.1:{broker.port}/pumps"
    refused = {
        "is not trusted: self.signed": address,
        "is not trusted: Hostname mismatch": live.Topic(address.replace("127.0.0.1", "localhost"), **trusted),
        "refuses the connection: Not authorized": live.Topic(address, password=f"{SECRET}!", **trusted),
        "does not answer as an MQTT 5 broker|Cannot reach": address.replace("mqtts", "mqtt"),
    }
    for message, source in refused.items():
        with pytest.raises(CerlabError, match=message) as caught:
            cerlab.follow(pumps.monitor(), source)
        assert SECRET not in all_that_shows(caught.value)
    topic = live.Topic(address, **trusted)
    with cerlab.follow(pumps.monitor(), topic, checkpoint=tmp_path / "checkpoint", every=QUICKLY) as follower:
        live.publish(pl.DataFrame(pumps.records(5)), topic, speed=math.inf).wait()
        eventually(lambda: follower.count == 5)
    assert SECRET not in repr(follower) + repr(vars(topic)) + content_of(tmp_path / "checkpoint")


def message(connection, packet, payload=b"same", *, is_repeat=False, name=""):
    return Message(connection, packet, is_repeat, name, "topic", payload)


def test_a_broker_that_uses_its_numbers_again_loses_no_equal_reading():
    ledger = Ledger({}, keeps_repeats=True)
    arrivals = [message(0, 1), message(0, 1), message(1, 2, b"other"), message(1, 1), message(2, 1, is_repeat=True)]
    assert [ledger.is_new(each) for each in arrivals] == [True, True, True, True, False]
    assert ledger.missing == 0


def test_a_publishers_own_repeat_counts_once_and_the_brokers_numbers_may_wrap():
    ledger = Ledger({})
    arrivals = zip([65_534, 65_535, 1, 2], ["run-7", "run-8", "run-8", "run-11"], strict=True)
    assert [ledger.is_new(message(0, packet, name=name)) for packet, name in arrivals] == [True, True, False, True]
    assert ledger.missing == 2


def test_what_a_device_sends_again_counts_once_also_after_a_checkpoint():
    ledger = Ledger({})
    assert ledger.is_new(message(0, 1)) and ledger.is_new(message(0, 2, b"other"))
    ledger = Ledger(json.loads(json.dumps(ledger.place)))
    again, with_own_id, at_qos_0 = message(1, 3), message(1, 4, name="second"), message(1, 0)
    assert [ledger.is_new(each) for each in (again, with_own_id, at_qos_0)] == [False, True, True]
    assert (ledger.repeats, ledger.missing) == (1, 0)
