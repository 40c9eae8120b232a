"""A simulated home whose residents wear RFID readers, and a synthetic workload of any size."""

import random
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.files import FilePath, to_path

# Each activity's importance, and its stages as (object, weight, usual seconds in hand).
# fmt: off
ACTIVITIES = {
    "make tea": (0.5, [("cup", 0.1, 8), ("kettle", 0.15, 25), ("tap", 0.05, 12), ("tea box", 0.45, 10),
                       ("milk", 0.1, 8), ("spoon", 0.15, 12)]),
    "make coffee": (0.5, [("kettle", 0.15, 25), ("tap", 0.05, 12), ("coffee jar", 0.35, 12), ("press", 0.3, 20),
                          ("cup", 0.05, 8), ("milk", 0.1, 8)]),
    "eat cereal": (0.45, [("bowl", 0.25, 10), ("cereal box", 0.45, 15), ("milk", 0.15, 8), ("spoon", 0.15, 40)]),
    "make toast": (0.45, [("bread", 0.25, 10), ("toaster", 0.35, 10), ("plate", 0.1, 8), ("knife", 0.1, 20),
                          ("butter", 0.2, 15)]),
    "cook soup": (0.65, [("knife", 0.1, 40), ("chopping board", 0.2, 30), ("pan", 0.25, 15), ("tap", 0.05, 12),
                         ("stove", 0.3, 10), ("bowl", 0.1, 10)]),
    "wash up": (0.35, [("tap", 0.1, 12), ("detergent", 0.35, 6), ("sponge", 0.35, 40), ("plate", 0.1, 15),
                       ("cup", 0.1, 10)]),
    "brush teeth": (0.4, [("toothbrush", 0.4, 40), ("toothpaste", 0.4, 8), ("glass", 0.1, 8), ("towel", 0.1, 8)]),
    "take pills": (0.8, [("pill box", 0.7, 15), ("glass", 0.2, 8), ("tap", 0.1, 6)]),
    "do laundry": (0.35, [("laundry basket", 0.3, 25), ("towel", 0.1, 8), ("detergent", 0.2, 8),
                          ("washing machine", 0.4, 20)]),
    "go out": (0.6, [("shoes", 0.25, 25), ("coat", 0.2, 12), ("handbag", 0.1, 10), ("keys", 0.2, 8),
                     ("front door", 0.25, 6)]),
    "asthma attack": (1.0, [("handbag", 0.1, 12), ("inhaler", 0.25, 20), ("spacer", 0.25, 25), ("glass", 0.05, 8),
                            ("phone", 0.15, 30), ("alarm button", 0.2, 5)]),
}
MORNINGS = {
    "Ada": ["brush teeth", "make tea", "make toast", "take pills", "wash up", "make tea", "asthma attack"],
    "Ben": ["make coffee", "eat cereal", "do laundry", "brush teeth", "cook soup", "wash up", "go out"],
}
# fmt: on
INTERRUPTED = "make tea", "asthma attack"


class Home(NamedTuple):
    """A simulated home.

    Attributes:
        stages: The catalog: `event`, `importance`, `position`, `primitive`, `weight` and `duration` in seconds.
        tags: Each `tag`, and the `primitive` that bears it.
        reads: The readers' raw log: `time`, `reader`, `tag` and `confidence`.
        truth: What really happened: `entity`, `event`, `start` and `end`.
    """

    stages: pl.DataFrame
    tags: pl.DataFrame
    reads: pl.DataFrame
    truth: pl.DataFrame

    def write(self, folder: FilePath) -> None:
        """Writes the four tables as CSV files into `folder`."""
        folder = to_path(folder, "folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in zip(self._fields, self, strict=True):
            table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%dT%H:%M:%S%.3f%:z")


def morning(seed: int = 0) -> Home:
    """Two residents' morning. Readers repeat tags, miss objects, and pick up nearby and foreign tags weakly.

    Args:
        seed: The same seed gives the same morning.

    Returns:
        The simulated frames `stages` (the catalog), `tags`, `reads` and `truth`.
    """
    draw = random.Random(seed)
    stages = [
        (event, importance, position, primitive, weight, seconds)
        for event, (importance, steps) in ACTIVITIES.items()
        for position, (primitive, weight, seconds) in enumerate(steps, 1)
    ]
    tags = {name: f"E280{draw.getrandbits(32):08X}" for name in sorted({stage[3] for stage in stages})}
    nearby = [*tags.values(), *["E280FFFF0001", "E280FFFF0002"] * 3]
    start = datetime(2026, 3, 2, 7, tzinfo=UTC)
    reads, truth = [], []
    for resident, plan in MORNINGS.items():
        now = start + timedelta(seconds=draw.randint(10, 90))
        for event, following in zip(plan, [*plan[1:], ""], strict=True):
            began, cut_short = now, (event, following) == INTERRUPTED
            for primitive, _, seconds in ACTIVITIES[event][1][: 4 if cut_short else None]:
                held, missed = round(seconds * draw.uniform(0.7, 1.4)), draw.random() < 0.05
                for second in range(held):
                    time = now + timedelta(seconds=second, milliseconds=draw.randrange(400))
                    if not missed and draw.random() < 0.8:
                        reads.append((time, resident, tags[primitive], round(draw.uniform(0.7, 1), 2)))
                    if draw.random() < 0.02:
                        reads.append((time, resident, draw.choice(nearby), round(draw.uniform(0.1, 0.4), 2)))
                now += timedelta(seconds=held + draw.randint(2, 10))
            truth.append((resident, event, began, now))
            now += timedelta(seconds=0 if cut_short else draw.randint(100, 220))
    return Home(
        pl.DataFrame(stages, ["event", "importance", "position", "primitive", "weight", "duration"], orient="row"),
        pl.DataFrame({"tag": tags.values(), "primitive": tags.keys()}),
        pl.DataFrame(sorted(reads), ["time", "reader", "tag", "confidence"], orient="row"),
        pl.DataFrame(truth, ["entity", "event", "start", "end"], orient="row"),
    )


def catalog_stages(events: int = 100_000, *, primitives: int = 2000, seed: int = 0) -> pl.DataFrame:
    """A simulated catalog: events of 2 to 8 distinct primitives drawn by Zipf's law, with weights that total 1.

    Args:
        events: How many events there are.
        primitives: How many primitives they draw from.
        seed: The same seed gives the same catalog.

    Returns:
        `event`, `importance`, `primitive`, `weight` and `position`, for `topk.Catalog.build`.
    """
    rng = np.random.default_rng(seed)
    drawn = pl.DataFrame({"primitive": _zipf(rng, primitives, (events, 20))})
    distinct = pl.col("primitive").arr.to_list().list.unique(maintain_order=True)
    return (
        drawn.select(
            event=pl.int_range(events),
            importance=pl.Series(rng.uniform(0.05, 1, events)),
            primitive=distinct.list.head(pl.lit(pl.Series(rng.integers(2, 9, events)))),
        )
        .explode("primitive")
        .pipe(lambda stages: stages.with_columns(weight=pl.Series(1 - rng.random(len(stages)))))
        .with_columns(
            position=pl.int_range(1, pl.len() + 1).over("event"),
            weight=pl.col("weight") / pl.col("weight").sum().over("event"),
        )
    )


def stream(stages: pl.DataFrame, seconds: int, *, rate: float = 1.4, entities: int = 10, seed: int = 0) -> pl.DataFrame:
    """Simulated reads of entities that act out random events. One read in five is a stray.

    Args:
        stages: The events to act out, as `catalog_stages` gives them.
        seconds: The length of the stream. Its times are the integers from 1 to this.
        rate: The reads in a second, of all entities together.
        entities: How many entities there are.
        seed: The same seed gives the same reads.

    Returns:
        `time`, `entity`, `primitive` and `confidence`, for `topk.rank`.
    """
    draw = random.Random(seed)
    events = stages.group_by("event", maintain_order=True).agg("primitive")["primitive"]
    ahead: list[list[object]] = [[] for _ in range(entities)]
    reads, total = [], round(rate * seconds)
    for number in range(total):
        entity = draw.randrange(entities)
        ahead[entity] = ahead[entity] or events[draw.randrange(len(events))].to_list()
        stray = draw.random() < 0.2
        primitive = stages["primitive"][draw.randrange(len(stages))] if stray else ahead[entity].pop(0)
        reads.append((1 + number * seconds // total, entity, primitive, draw.uniform(0.7, 1)))
    return pl.DataFrame(reads, ["time", "entity", "primitive", "confidence"], orient="row")


def _zipf(rng: np.random.Generator, kinds: int, shape: tuple[int, int]) -> np.ndarray:
    shares = 1 / np.arange(1, kinds + 1)
    return rng.choice(kinds, shape, p=shares / shares.sum())
