import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest

import cerlab
from tests.calculus.support import HERE, ON, brief, stream
from tests.needs import ROOT

# Uses every part of the state: facts, parameters, nested terms, deadlines, a domain and a duration filter.
RULES = """
threshold(patience, 6).
initially(state(_)=idle).
initiatedAt(state(X)=busy(Job), T) :- happensAt(take(X, Job, Load), T), limit(X, Most), Load =< Most.
fi(state(X)=busy(_), state(X)=idle, Delay) :- threshold(patience, Delay).
holdsFor(rested(X)=true, I) :- holdsFor(state(X)=idle, Idle), intDurGreater(Idle, 8, I).
happensAt(freed(X), T) :- happensAt(start(state(X)=idle), T).
"""
OPTIONS = {"facts": {"limit": pl.DataFrame({"unit": ["a", "007"], "most": 2.5})}, "params": {"patience": 7}}
RECORDS = "2 take a wash 1.5, 4 take 007 dry 2.5, 17 take a dry 0.5, 23 take 007 wash 1.5"

KILLED = """
import os, sys, cerlab
from tests.calculus.support import ON, stream
folder = sys.argv[1]
watch = cerlab.Monitor(cerlab.Rules(ON), window=10, sink=folder + "/history.jsonl")
for time in range(10, 100, 10):
    watch.push(stream(f"{time - 5} up a, {time - 2} down a"))
    watch.advance(time)
    if time == 50:
        watch.save(folder + "/checkpoint")
os._exit(9)
"""


def halfway():
    watch = cerlab.Monitor(cerlab.Rules(RULES), window=5, start=0, **OPTIONS)
    watch.push(stream(RECORDS))
    for time in range(5, 25, 5):
        watch.advance(time)
    watch.push(stream("1 take a wash 1.5, 21 take a wash 9.5"))
    return watch


@pytest.mark.parametrize("stored", [None, *sorted((HERE / "checkpoints").glob("*.zip"))])
def test_a_checkpoint_of_every_format_version_resumes(stored, tmp_path):
    if stored is None:
        halfway().save(stored := tmp_path / "now.zip", extra={"feed": pl.DataFrame({"offset": [12]})})
    watch, unbroken = cerlab.Monitor.load(stored), halfway()
    for time in range(25, 50, 5):
        assert watch.advance(time).sort("id").equals(unbroken.advance(time).sort("id"))
    assert brief(watch.result) == brief(cerlab.recognize(watch.rules, stream(RECORDS), start=0, end=45, **OPTIONS))
    assert (watch.late_count, watch.extra["feed"].item()) == (1, 12)


def test_after_a_kill_a_file_sink_loses_and_repeats_nothing(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=ROOT).returncode == 9
    watch = cerlab.Monitor.load(tmp_path / "checkpoint", sink=tmp_path / "history.jsonl")
    for time in range(watch.now + 10, 130, 10):
        watch.push(stream(f"{time - 5} up a, {time - 2} down a" if time <= 100 else ""))
        watch.advance(time)
    history = pl.read_ndjson(tmp_path / "history.jsonl")
    assert history.select("id", "start", "end").rows() == [(n, 10 * n + 6, 10 * n + 9) for n in range(10)]


def test_a_new_monitor_does_not_overwrite_a_sink(tmp_path):
    (tmp_path / "history.jsonl").write_text("precious")
    with pytest.raises(cerlab.CerlabError, match="already holds"):
        cerlab.Monitor(cerlab.Rules(ON), window=10, sink=tmp_path / "history.jsonl")
    cerlab.Monitor(cerlab.Rules(ON), window=10, sink=tmp_path / "other.jsonl").save(tmp_path / "checkpoint")
    with pytest.raises(cerlab.CerlabError, match="already holds"):
        cerlab.Monitor.load(tmp_path / "checkpoint", sink=tmp_path / "history.jsonl")


def test_a_failed_save_leaves_the_old_checkpoint(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    watch = halfway()
    watch.save(tmp_path / "checkpoint")
    watch.advance(25)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(cerlab.CerlabError, match="No space"):
        watch.save(tmp_path / "checkpoint")
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]
    assert cerlab.Monitor.load(tmp_path / "checkpoint").now == 20


@pytest.mark.parametrize("fault", ["missing", "empty", "cut", "newer"])
def test_what_is_no_checkpoint_is_named(fault, tmp_path):
    path = tmp_path / "checkpoint"
    halfway().save(path)
    if fault == "missing":
        path.unlink()
    elif fault == "newer":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("state.json", json.dumps({"format": "cerlab monitor", "version": 99}))
    else:
        path.write_bytes(path.read_bytes()[: 500 * (fault == "cut")])
    with pytest.raises(cerlab.CerlabError, match="version 99" if fault == "newer" else "checkpoint"):
        cerlab.Monitor.load(path)


def test_python_predicates_are_given_again(tmp_path):
    predicates = {"odd": lambda number: number % 2 == 1}
    rules = cerlab.Rules("initiatedAt(f(X)=true, T) :- happensAt(e(X), T), odd(X).", predicates=predicates)
    cerlab.Monitor(rules, window=5).save(tmp_path / "checkpoint")
    with pytest.raises(cerlab.CerlabError, match="odd"):
        cerlab.Monitor.load(tmp_path / "checkpoint")
    watch = cerlab.Monitor.load(tmp_path / "checkpoint", predicates=predicates)
    watch.push(stream("1 e 2, 1 e 3"))
    assert watch.advance(1)["args"].to_list() == [["3"]]
