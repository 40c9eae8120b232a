"""Each kind of feed behind one face: its records, how it is made and loaded, and what its batch run gives."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl

import cerlab
from cerlab import esp, fleet, ontology, topk
from cerlab.core.feeds import json_lines

START = datetime(2026, 3, 6, 8, tzinfo=UTC)
PACE = timedelta(minutes=2)


class Kind:
    """A record is a dict with a `time`, and its sender in the field `sender`."""

    sender: str
    senders = (1, 2, 3)
    disorder = timedelta(minutes=4)  # How late a record may come.
    poison = None  # Fields that make a well-formed record fail.

    def rows(self, lines):
        """What is compared of a sink's lines."""
        return sorted(json.dumps(json.loads(line, parse_int=float), sort_keys=True) for line in lines)

    def of_frame(self, answer):
        return self.rows(json_lines(answer).splitlines())


class Monitors(Kind):
    def rows(self, lines):
        return super().rows(json.dumps(json.loads(line) | {"id": None}) for line in lines)


class Rules(Monitors):
    sender = "pump"
    poison = {"event": "level", "value": 0}  # noqa: RUF012
    rules = cerlab.Rules("""
        initiatedAt(low(P)=true, T) :- happensAt(level(P, V), T), 100 / V > 25.
        terminatedAt(low(P)=true, T) :- happensAt(refill(P, _), T).
    """)

    def fields(self, random, step):
        return {"event": random.choice(["level", "level", "refill"]), "value": random.randint(1, 6)}

    def new(self, sink):
        return cerlab.Monitor(self.rules, window="10m", sink=sink)

    def load(self, path, sink):
        return cerlab.Monitor.load(path, sink=sink)

    def batch(self, table):
        events = {name: table.filter(event=name).drop("event") for name in ("level", "refill")}
        return self.of_frame(cerlab.recognize(self.rules, events).intervals)


class Fleet(Monitors):
    sender = "vehicle"
    rules = "fast when speed_kmh > 90."

    def fields(self, random, step):
        return {"lat": 48 + step / 50, "lon": 16.0, "speed_kmh": random.choice([60.0, 70.0, 100.0])}

    def new(self, sink):
        return fleet.Monitor(self.rules, window="10m", sink=sink)

    def load(self, path, sink):
        return fleet.Monitor.load(path, sink=sink)

    def batch(self, table):
        return self.of_frame(fleet.recognize(table, rules=self.rules).intervals)


class Stream(Kind):
    sender = "line"
    pipeline = esp.Pipeline({"Unanswered": esp.Task(esp.and_not_then, "Calls", "Answers", within="5m", by="line")})

    def fields(self, random, step):
        return {"track": random.choice(["Calls", "Answers"])}

    def new(self, sink):
        return self.pipeline.stream(lateness="5m", sink=sink)

    def load(self, path, sink):
        return esp.Stream.load(path, self.pipeline, sink=sink)

    def batch(self, table):
        tracks = {name: table.filter(track=name).drop("track") for name in ("Calls", "Answers")}
        return self.of_frame(self.pipeline.run(tracks))


class Ranker(Kind):
    sender = "entity"
    disorder = timedelta()  # A ranking is never revised, so a ranker waits for no read.
    options = {"k": 2, "window": "10m", "step": "2m", "explain": True, "ordered": True}  # noqa: RUF012

    def __init__(self):
        stages = {"event": ["tea", "tea", "meal"], "primitive": ["kettle", "cup", "pan"], "position": [1, 2, 1]}
        self.catalog = topk.Catalog.build(pl.DataFrame(stages).with_columns(importance=1.0, weight=0.5))

    def fields(self, random, step):
        return {"primitive": random.choice(["kettle", "cup", "pan"]), "confidence": random.randint(1, 10) / 10}

    def new(self, sink):
        return topk.Ranker(self.catalog, **self.options, sink=sink)

    def load(self, path, sink):
        return topk.Ranker.load(path, self.catalog, sink=sink)

    def batch(self, table):
        return self.of_frame(topk.rank(self.catalog, table, **self.options))


class Uses(Kind):
    sender = "reader"

    def fields(self, random, step):
        return {"tag": random.choice(["kettle", "cup"])}

    def new(self, sink):
        return topk.UseFeed(entity="reader", within=timedelta(minutes=5), sink=sink)

    def load(self, path, sink):
        return topk.UseFeed.load(path, sink=sink)

    def batch(self, table):
        return self.of_frame(topk.object_uses(table, entity="reader", within="5m"))


class LogRanker(Ranker):
    sender = "reader"
    disorder = Kind.disorder

    def fields(self, random, step):
        return {"tag": random.choice(["kettle", "cup", "pan"])}

    def new(self, sink):
        return topk.LogRanker(self.catalog, entity="reader", within="5m", **self.options, sink=sink)

    def load(self, path, sink):
        return topk.LogRanker.load(path, self.catalog, sink=sink)

    def batch(self, table):
        return super().batch(topk.object_uses(table, entity="reader", within="5m"))


class Watch(Kind):
    sender = "sensor"
    senders = ("ph", "sparePh", "effluentPh")
    query = "SELECT ?v { [] a :AbnormalReading ; sosa:hasSimpleResult ?v }"

    def __init__(self):
        barriers = [
            ontology.Barrier(f"tank{number}", "Inlet", {name: "pH"}) for number, name in enumerate(self.senders)
        ]
        self.plant = ontology.Ontology.read().with_plant("Works", *barriers)

    def fields(self, random, step):
        return {"value": (4.5 if step % 12 >= 6 else 7.2) + random.random() / 10}

    def new(self, sink):
        table = pl.DataFrame(schema={"time": pl.Datetime("us", "UTC"), "sensor": pl.String, "value": pl.Float64})
        return self.plant.watch(self.query, ontology.Mapping(table, tag="sensor"), sink, lateness="5m")

    def load(self, path, sink):
        return ontology.Watch.load(path, sink)

    def rows(self, lines):
        return sorted(json.loads(line)["id"] for line in lines)

    def batch(self, table):
        return sorted(self.plant.alerts(self.query, ontology.Mapping(table, tag="sensor"))["id"])


KINDS = [Rules, Fleet, Stream, Watch, Ranker, Uses, LogRanker]


def records_of(kind, random, steps):
    """A record from each sender at each step, in order of time."""
    return [
        {"time": START + step * PACE + timedelta(seconds=place), kind.sender: sender, **kind.fields(random, step)}
        for step in range(steps)
        for place, sender in enumerate(kind.senders)
    ]


def as_json(record):
    """As a source gives it."""
    is_timed = isinstance(record, dict) and isinstance(record.get("time"), datetime)
    return record | {"time": record["time"].isoformat()} if is_timed else record
