"""A small monitor and a seeded feed for it, in which a record that is lost or counted twice changes the answer."""

import json
import random
import time

import polars as pl

import cerlab

RULES = cerlab.Rules("""
initiatedAt(on(X)=true, T) :- happensAt(start(X), T).
terminatedAt(on(X)=true, T) :- happensAt(stop(X), T).
""")
QUICKLY = "10ms"


def records(count, seed=0):
    """Each record starts or stops one of three pumps."""
    chance, running, made = random.Random(seed), set(), []
    for tick in range(1, count + 1):
        pump = chance.choice(["p1", "p2", "p3"])
        running ^= {pump}
        made.append({"event": "start" if pump in running else "stop", "time": tick, "pump": pump})
    return made


def batch(given):
    frames = pl.DataFrame(given).partition_by("event", as_dict=True, include_key=False)
    return episodes(cerlab.recognize(RULES, {name: frame for (name,), frame in frames.items()}))


def episodes(result):
    return sorted((args[0], start, end) for args, start, end in result.intervals["args", "start", "end"].rows())


def rebuilt(changes):
    """The episodes that a receiver has, once it has applied each message once."""
    standing = {}
    for change in {change["message_id"]: change for change in changes}.values():
        standing[change["id"]] = None if change["change"] == "withdrawn" else change
    return sorted((each["args"][0], each["start"], each["end"]) for each in standing.values() if each)


def monitor():
    return cerlab.Monitor(RULES, window=20)


def lines(given):
    return "".join(json.dumps(record) + "\n" for record in given)


def append(path, text):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def eventually(condition):
    """Waits for what another thread or process does. The limit only keeps a failure from hanging."""
    began = time.monotonic()
    while not condition():
        assert time.monotonic() - began < 120, "It never happened."
        time.sleep(0.02)
