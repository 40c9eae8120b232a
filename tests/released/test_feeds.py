"""A stored checkpoint of a watch, a stream or a ranker resumes to the batch answer.

`python -m tests.released.test_feeds` stores those that today's version lacks. A stored one is never replaced.
"""

import json
import zipfile
from pathlib import Path
from random import Random

import polars as pl
import pytest

from cerlab.core.feeds import checkpoints, json_lines
from cerlab.ontology import Mapping, Ontology, Watch
from tests.feeds import kinds
from tests.needs import ROOT

FOLDER = Path(__file__).with_name("feeds")
HALF = 20  # Of the records. One from 2099 is held by then, and a bad one has been set aside.


class Story:
    def __init__(self, kind):
        self.kind = kind()
        self.records = kinds.records_of(self.kind, Random(0), 14)
        self.records.insert(10, self.records[9] | {"time": kinds.START.replace(year=2099)})

    def halfway(self, sink=None):
        feed = self.kind.new(sink)
        feed.take([*self.records[:HALF], {"time": "noon"}])
        return feed

    def assert_resumes(self, path, folder):
        self.halfway(folder / "before")
        feed = self.kind.load(path, folder / "after")
        assert feed.set_aside["held"].to_list() == [False, True]
        feed.take(self.records[HALF:])
        feed.close()
        lines = [line for name in ("before", "after") for line in _lines(folder / name)]
        assert self.kind.rows(lines) == self.kind.batch(pl.DataFrame(self.records)) != []


class Plant:
    """A watch with rules and baselines, in the middle of a simulated discharge."""

    question = "SELECT ?event WHERE { ?event a :ComplexWaterEvent }"

    def __init__(self):
        self.plant = Ontology.read(ROOT / "datasets/plant/plant.ttl")
        self.records = pl.read_parquet(ROOT / "datasets/plant/records.parquet").head(4_400).gather_every(4)
        self.expected = self.plant.alerts(self.question, Mapping(self.records))
        self.is_before = pl.col("time") <= self.expected["detected"][0]

    def halfway(self):
        watch = self.plant.watch(self.question, Mapping(self.records))
        watch.push(self.records.filter(self.is_before))
        return watch

    def assert_resumes(self, path, _folder):
        watch = Watch.load(path)
        watch.push(self.records.filter(~self.is_before))
        watch.close()
        assert json_lines(watch.alerts) == json_lines(self.expected)


STORIES = {
    "stream": lambda: Story(kinds.Stream),
    "ranker": lambda: Story(kinds.Ranker),
    "log-ranker": lambda: Story(kinds.LogRanker),
    "uses": lambda: Story(kinds.Uses),
    "watch-readings": lambda: Story(kinds.Watch),
    "watch-plant": Plant,
}
TODAY = FOLDER / f"version-{checkpoints.VERSION}"
pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")


def _lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.zip")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_checkpoint_resumes_to_the_batch_answer(path, tmp_path):
    STORIES[path.stem]().assert_resumes(path, tmp_path)


OPTIONAL = {"opening", "_drift"}  # Attributes for which their class has a default.


def names_in(path):
    """Each kind of object in a watch's checkpoint, with the names of its attributes."""

    def walk(value):
        match value:
            case ["Snapshot", _]:  # The monitor's own format, which has its own tests.
                pass
            case [str(kind), dict(attributes)]:
                required = {name: own for name, own in attributes.items() if name not in OPTIONAL}
                yield kind, frozenset(required)
                yield from walk(list(required.values()))
            case list():
                for each in value:
                    yield from walk(each)

    with zipfile.ZipFile(path) as archive:
        about = json.loads(archive.read("state.json"))
    return set(walk([about["state"], about["mappings"]]))


@pytest.mark.parametrize("name", ["watch-readings", "watch-plant"])
def test_a_watch_is_saved_under_the_names_of_its_version(name, tmp_path):
    """An attribute that is added or renamed would be missing from a resumed watch, maybe only weeks later."""
    STORIES[name]().halfway().save(tmp_path / "today")
    assert names_in(tmp_path / "today") == names_in(TODAY / f"{name}.zip")


if __name__ == "__main__":
    TODAY.mkdir(parents=True, exist_ok=True)
    for name, story in STORIES.items():
        if not (TODAY / f"{name}.zip").exists():
            story().halfway().save(TODAY / f"{name}.zip")
