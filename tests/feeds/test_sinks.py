"""The sink's file and the checkpoint's, when others touch them or the process is killed."""

import gzip
import subprocess
import sys
from random import Random

import pytest
from filelock import FileLock, Timeout

import cerlab
from cerlab.core.errors import DataError
from cerlab.core.feeds import Outlet, checkpoints
from tests.feeds.kinds import Rules, records_of


def outlet(path, saved=None):
    return Outlet(path, lambda number: f'{{"n":{number}}}\n', saved)


def send(sink, *numbers):
    for number in numbers:
        sink.send(number)


def numbers(*paths):
    return [
        int(line.removeprefix('{"n":').removesuffix("}")) for path in paths for line in path.read_text().splitlines()
    ]


@pytest.mark.parametrize("copies", [False, True])
def test_a_rotated_file_and_its_successor_have_each_line_once(tmp_path, copies):
    path, rotated = tmp_path / "out", tmp_path / "out.1"
    sink = outlet(path)
    send(sink, 1)
    saved = sink.position
    send(sink, 2)
    path.rename(rotated)
    if copies:
        path.touch()
    send(sink, 3)
    assert (numbers(rotated), numbers(path)) == ([1, 2], [3])
    send(outlet(path, saved), 2, 3, 4)
    assert (numbers(rotated), numbers(path)) == ([1, 2], [3, 4])


def test_lines_in_a_rotated_file_that_was_compressed_do_not_come_again(tmp_path):
    path = tmp_path / "out"
    sink = outlet(path)
    send(sink, 1)
    saved = sink.position
    send(sink, 2)
    (tmp_path / "out.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / "out.2.gz").write_bytes(b"damaged")
    path.unlink()
    send(outlet(path, saved), 2, 1, 3)
    assert numbers(path) == [1, 3]


def test_a_resumed_feed_replaces_its_own_lines(tmp_path):
    sink = outlet(tmp_path / "out")
    send(sink, 1)
    saved = sink.position
    send(sink, 2)
    send(outlet(tmp_path / "out", saved), 20)
    assert numbers(tmp_path / "out") == [1, 20]
    assert {file.name for file in tmp_path.iterdir()} <= {"out", ".out.lock"}


def test_two_feeds_on_one_path_keep_each_others_lines_also_when_one_resumes(tmp_path):
    one, other = outlet(tmp_path / "out"), outlet(tmp_path / "out")
    send(one, 1)
    saved = one.position
    send(one, 2)
    send(other, 10)
    resumed = outlet(tmp_path / "out", saved)
    send(resumed, 2)
    send(other, 11)
    send(resumed, 3)
    assert numbers(tmp_path / "out") == [1, 2, 10, 11, 3]


def test_a_monitor_refuses_one_path_for_both_sinks(tmp_path):
    with pytest.raises(DataError, match="each its own file"):
        cerlab.Monitor(Rules.rules, window=5, sink=tmp_path / "out", event_sink=tmp_path / "x" / ".." / "out")


def test_an_address_is_refused_without_showing_its_password():
    with pytest.raises(DataError, match="follow") as refusal:
        outlet("mqtt://user:secret@localhost/topic")
    assert "secret" not in str(refusal.value)


def test_the_next_save_clears_away_what_a_kill_has_left(tmp_path):
    path = tmp_path / "checkpoint"
    checkpoints.write(path, "stream", {"n": 1}, {}, {})
    killed = (
        "import os, sys; from cerlab.core.feeds import checkpoints; os.fsync = lambda file: os._exit(9); "
        "checkpoints.write(sys.argv[1], 'stream', {'n': 2}, {}, {})"
    )
    assert subprocess.run([sys.executable, "-c", killed, path], check=False).returncode == 9
    assert checkpoints.read(path, "stream").about["n"] == 1 and len(list(tmp_path.iterdir())) == 2
    checkpoints.write(path, "stream", {"n": 3}, {}, {})
    assert list(tmp_path.iterdir()) == [path]


def test_the_sink_of_another_process_is_refused_until_that_lets_go(tmp_path):
    other = FileLock(tmp_path / ".out.lock")  # To the system, each such lock is another holder.
    with other, pytest.raises(DataError, match="Another process"):
        outlet(tmp_path / "out")
    monitor = Rules().new(tmp_path / "out")
    with pytest.raises(Timeout):
        other.acquire(timeout=0)
    monitor.take(records_of(Rules(), Random(0), 1))
    monitor.close()
    with other.acquire(timeout=0):
        assert other.is_locked
