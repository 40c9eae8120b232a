"""Every feed through the same mishaps, with records out of order, kills and a rotated sink, against its batch run.

CERLAB_SEEDS=50 tries more.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from random import Random

import polars as pl
import pytest

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.core.feeds import Feed, Unreadable
from cerlab.core.feeds.front import WITNESSES
from tests.feeds.kinds import KINDS, PACE, START, as_json, records_of

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
SEEDS = range(int(os.environ.get("CERLAB_SEEDS", "1")))
STEPS = 24
FAR = START.replace(year=2099)


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param()


class Story:
    """The records that count, each with the time at which it arrives, and those that must be set aside."""

    def __init__(self, kind, random):
        self.kind, self.random, self.bad, self.spellings = kind, random, [], [_as_it_is]
        self.good = [(self.arrival(record), record) for record in records_of(kind, random, STEPS)]

    def arrival(self, record):
        is_delayed = self.random.random() < 0.3
        return record["time"] + self.kind.disorder * self.random.random() * is_delayed

    def some_moment(self):
        return START + PACE * self.random.uniform(2, STEPS - 2)

    def some_record(self, **fields):
        return self.random.choice(self.good)[1] | fields

    def one_from_2099(self):
        self.good.append((self.some_moment(), self.some_record(time=FAR)))

    def first_from_2099(self):
        self.good.append((START - PACE, self.some_record(time=FAR + PACE)))

    def fast_tracker(self):
        fast = self.random.choice(self.kind.senders)
        for _, record in self.good:
            if record[self.kind.sender] == fast:
                record["time"] += timedelta(hours=2)

    def weekend(self):
        friday, pause = START + PACE * STEPS // 2, timedelta(days=2)
        for place, (arrival, record) in enumerate(self.good):
            if arrival > friday and record["time"] > friday:
                self.good[place] = arrival + pause, record | {"time": record["time"] + pause}

    def bad_records(self):
        bad = [
            Unreadable("{oops", "It is no JSON."),
            [1, 2],
            self.some_record(time="noon"),
            self.some_record(time={"hour": 12}),
            self.some_record(time=None),
        ]
        self.bad += [(self.some_moment(), record) for record in bad]
        if self.kind.poison:
            moment = START + PACE * self.random.randint(2, 6)
            self.bad.append((moment, self.some_record(time=moment, **self.kind.poison)))

    def ids_as_decimals(self):
        self.spellings = [_as_it_is, _as_decimal]

    def batches(self):
        """The records as they come, a few at a time."""
        arriving = [record for _, record in sorted([*self.good, *self.bad], key=lambda each: each[0])]
        batches, sender = [], self.kind.sender
        while arriving:
            size, spelled = (
                self.random.choice([1, 2, 5, 12]),
                self.random.choice(self.spellings) if batches else _as_it_is,
            )
            batch, arriving = arriving[:size], arriving[size:]
            batches.append(
                [as_json(each | {sender: spelled(each[sender])}) if isinstance(each, dict) else each for each in batch]
            )
        return batches


def _as_it_is(sender):
    return sender


def _as_decimal(sender):
    return float(sender) if isinstance(sender, int) else sender


def lines_in(folder):
    return [line for file in folder.glob("sink.jsonl*") for line in file.read_text().splitlines()]


def run(kind, batches, random, folder):
    """Drives a feed that is killed now and then, and whose sink is rotated. Gives it, still open."""
    sink, checkpoint = folder / "sink.jsonl", folder / "checkpoint"
    feed, place, kills = kind.new(sink), 0, set(random.sample(range(len(batches)), 3))
    rotation = random.randrange(len(batches) // 2, len(batches))
    feed.save(checkpoint, extra={"source": pl.DataFrame({"place": [0]})})
    while place < len(batches):
        feed.take(batches[place])
        if place == rotation and sink.exists() and not sink.with_suffix(".jsonl.1").exists():
            sink.rename(sink.with_suffix(".jsonl.1"))
        if place in kills:
            kills.remove(place)
            if sink.exists():
                sink.write_bytes(sink.read_bytes() + b'{"half a ro')
            feed = kind.load(checkpoint, sink)
            place = feed.extra["source"].item()
            continue
        place += 1
        if random.random() < 0.4:
            feed.save(checkpoint, extra={"source": pl.DataFrame({"place": [place]})})
    return feed


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "mishaps",
    [
        "one_from_2099 bad_records",
        "first_from_2099 weekend ids_as_decimals",
        "fast_tracker",
        "fast_tracker weekend one_from_2099 bad_records ids_as_decimals",
    ],
)
def test_a_feed_ends_as_its_batch_run(kind, mishaps, seed, tmp_path):
    random = Random(f"{mishaps} {seed}")
    story = Story(kind, random)
    for mishap in mishaps.split():
        getattr(story, mishap)()
    feed = run(kind, story.batches(), random, tmp_path)
    aside = feed.set_aside
    feed.close()
    assert isinstance(feed, Feed) and feed.late_count == 0
    expected = kind.batch(pl.DataFrame([record for _, record in story.good]))
    assert expected and kind.rows(lines_in(tmp_path)) == expected
    assert aside.filter(held=False).height == len(story.bad)
    assert aside.filter(held=True)["record"].str.contains("2099-").sum() == mishaps.count("2099")
    # The clock has moved with the records, also after the weekend, so that close() has not done all the work.
    misdated = mishaps.count("2099") + STEPS * ("fast_tracker" in mishaps)
    assert aside.filter(held=True).height < misdated + WITNESSES


def test_a_record_from_2099_is_reported_and_waits_in_a_checkpoint(kind, tmp_path):
    records = [as_json(record) for record in records_of(kind, Random(0), 6)]
    feed = kind.new(None)
    feed.take(records[:9])
    with pytest.warns(CerlabWarning, match="held back.*2099"):
        feed.take([records[9] | {"time": FAR.isoformat()}])
    feed.take(records[9:])
    feed.save(tmp_path / "checkpoint")
    assert feed.late_count == 0 and feed.set_aside["held"].to_list() == [True]
    assert kind.load(tmp_path / "checkpoint", None).set_aside.equals(feed.set_aside)
    feed.close()
    assert feed.set_aside.is_empty()


def test_a_feed_tells_how_many_records_it_has_accepted(kind):
    records, feed = [as_json(record) for record in records_of(kind, Random(0), 3)], kind.new(None)
    bad = [Unreadable("{oops", "It is no JSON."), records[0] | {"time": "noon"}, records[0] | {"time": None}]
    feed.take([*records[:2], *bad, *records[2:]])
    assert feed.accepted == len(records)
    feed.take(bad)
    assert feed.accepted == 0


def test_one_thread_takes_records_while_another_queries_and_saves(kind, tmp_path):
    records, feed = records_of(kind, Random(0), 8), kind.new(tmp_path / "sink.jsonl")
    feed.take(records[:3])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            taking = pool.submit(lambda: [feed.take(record) for record in records[3:]])
            for _ in range(8):
                feed.take([])
                feed.save(tmp_path / "checkpoint")
            taking.result()
    finally:
        sys.setswitchinterval(interval)
    feed.close()
    assert kind.rows(lines_in(tmp_path)) == kind.batch(pl.DataFrame(records)) != []


def test_a_sink_that_fails_loses_nothing(kind, tmp_path):
    records, folder = records_of(kind, Random(0), STEPS), tmp_path / "out"
    waiting = [records[start : start + 18] for start in range(0, len(records), 18)]
    folder.mkdir()
    feed = kind.new(folder / "sink.jsonl")
    folder.rename(tmp_path / "away")
    with pytest.raises(DataError, match="Cannot write to the sink"):
        while waiting:
            feed.take(waiting.pop(0))
        feed.close()
    feed.save(tmp_path / "checkpoint")
    (tmp_path / "away").rename(folder)
    feed = kind.load(tmp_path / "checkpoint", folder / "sink.jsonl")
    for batch in waiting:
        feed.take(batch)
    feed.close()
    assert kind.rows(lines_in(folder)) == kind.batch(pl.DataFrame(records))


def test_a_damaged_checkpoint_is_refused_clearly_or_is_whole(kind, tmp_path):
    feed, path, random = kind.new(None), tmp_path / "checkpoint", Random(0)
    feed.take(records_of(kind, random, 4))
    feed.save(path)
    whole, refused = path.read_bytes(), 0
    directory = whole.index(b"PK\x01\x02")  # Its fields hold the version, the flags and the method of compression.
    damaged = [whole[: len(whole) // 2], b""]
    for place in [*range(directory + 6, directory + 12), *random.sample(range(len(whole)), 6)]:
        damaged += [whole[:place] + bytes([byte]) + whole[place + 1 :] for byte in (12, 99)]
    for content in damaged:
        path.write_bytes(content)
        try:
            assert kind.load(path, None).late_count == 0
        except DataError as error:
            refused += "damaged" in str(error)
    assert refused > 6


def test_a_closed_feed_stays_closed_and_only_its_own_kind_loads_it(kind, tmp_path):
    feed, path = kind.new(None), tmp_path / "checkpoint"
    feed.close()
    feed.save(path)
    with pytest.raises(DataError, match="closed"):
        kind.load(path, None).take([])
    other = KINDS[KINDS.index(type(kind)) - 1]()
    with pytest.raises(DataError, match=rf"Use \w+\.{type(feed).__name__}\.load"):
        other.load(path, None)
