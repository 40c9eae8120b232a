"""Every operator against its brute-force definition, on unsorted tracks with ties, durations, open ends and nulls."""

from random import Random

import pytest

from cerlab import esp
from cerlab.esp import search
from tests.esp import definition
from tests.esp.example import ids


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(search, "_BATCH", 25)
    monkeypatch.setattr(search, "_BLOCK", 7)


@pytest.mark.parametrize("kind", definition.JOINS)
def test_join(kind):
    random, answers = Random(kind), set()
    for _ in range(150):
        frames = [definition.random_track(random, letter) for letter in "abc"[: random.choice([2, 3])]]
        options, conditions = definition.random_options(random, kind, len(frames))
        expected = definition.join(kind, frames, conditions, options)
        assert ids(getattr(esp, kind)(*frames, **options)) == expected, options
        answers.add(expected)
    assert len(answers) > 30


SMALLER = esp.field("record0.size") < esp.field("record1.size")


def smaller(old, new):
    return None not in (old["size"], new["size"]) and old["size"] < new["size"]


@pytest.mark.parametrize(
    ("options", "identical"),
    [
        ({"by": []}, lambda old, new: True),
        ({"by": "key"}, lambda old, new: old["key"] == new["key"]),
        ({"by": ["key", "size"]}, lambda old, new: (old["key"], old["size"]) == (new["key"], new["size"])),
        ({"where": SMALLER}, smaller),
        ({"where": SMALLER, "by": "key"}, lambda old, new: old["key"] == new["key"] and smaller(old, new)),
    ],
)
def test_deduplicate(options, identical):
    random = Random(1)
    for _ in range(60):
        frame, within = definition.random_track(random, "a"), random.choice([0, 1, 2.5, 4, 30])
        assert ids(esp.deduplicate(frame, within=within, **options)) == definition.deduplicate(frame, within, identical)


def test_filter():
    random = Random(2)
    for _ in range(60):
        frame, least = definition.random_track(random, "a"), random.randint(0, 2)
        most = random.choice([None, least, 5])
        expected = [
            record["id"]
            for record in definition.records(frame)
            if least <= record["end"] - record["start"] <= (2 * definition.OPEN if most is None else most)
            and record["key"] == "p"
            and "1" in record["id"]
        ]
        where = esp.field("key") == "p"
        kept = esp.filter(frame, min_duration=least, max_duration=most, where=where, contains="1", column="id")
        assert ids(kept).split() == expected


def test_or():
    random = Random(3)
    for _ in range(60):
        frames = [definition.random_track(random, letter) for letter in "abc"]
        together = [record for frame in frames for record in definition.records(frame)]
        expected = sorted(together, key=lambda record: record["start"])
        merged = definition.records(esp.or_(*frames, names=list("abc")))
        moments = ("id", "start", "peak", "end")
        assert [[row[name] for name in moments] for row in merged] == [[row[n] for n in moments] for row in expected]
        assert all(row["track"] == row["id"][0] for row in merged)
