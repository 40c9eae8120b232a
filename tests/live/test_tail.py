"""Whatever happens to a growing file, every line is read once."""

import gzip
import json
import os
import random
import shutil

import pytest

from cerlab import CerlabError
from cerlab.live import tail
from cerlab.live.tail import Tail
from tests.live.pumps import append

HEADER = "time,value\n"


class Log:
    """A file with its writer and its reader."""

    def __init__(self, path):
        self.path, self.written, self.read, self.notes = path, [], [], []
        path.write_text(HEADER)
        self.tail = Tail(path, {}, self.notes.append, 1)
        self.tail.open()

    def write(self, count=2, path=None):
        path = path or self.path
        for _ in range(count):
            self.written.append(f"{len(self.written)},{'x' * 40}")
            append(path, self.written[-1] + "\n")
        os.utime(path, (len(self.written), len(self.written)))  # A file system's own clock is too coarse for a test.

    def poll(self):
        while True:
            poll = self.tail.read()
            self.read += [line.text.decode() for line in poll.lines]
            if not poll.has_more:
                return poll

    def restart(self):
        self.tail.close(False)
        self.tail = Tail(self.path, json.loads(json.dumps(self.tail.place)), self.notes.append, 1)
        self.tail.open()

    def rotate(self, move=os.rename):
        for number in range(60, 0, -1):
            if (older := self.path.with_name(f"{self.path.name}.{number}")).exists():
                older.rename(self.path.with_name(f"{self.path.name}.{number + 1}"))
        move(self.path, f"{self.path}.1")
        self.path.write_text(HEADER)


@pytest.fixture(params=[True, False], ids=["held open", "as on Windows"])
def log(tmp_path, request, monkeypatch):
    monkeypatch.setattr(tail, "_HOLDS_FILES", request.param and os.name == "posix")
    made = Log(tmp_path / "van1.csv")
    yield made
    made.tail.close(True)


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_of_rotations_absences_and_restarts(log, seed):
    chance = random.Random(seed)
    (log.path.parent / "van12.csv.1").write_text(HEADER + "1,another log\n")

    def absent():
        log.path.rename(log.path.parent / "away")
        assert not log.poll().is_current and "Waiting for it" in log.tail.trouble
        (log.path.parent / "away").rename(log.path)

    def replace_by_a_copy():
        shutil.copy2(log.path, log.path.parent / "draft").replace(log.path)

    log.write()
    log.poll()
    for _ in range(40):
        log.write(chance.randrange(3))
        chance.choice([log.poll, log.poll, log.restart, log.rotate, lambda: log.rotate(shutil.copy2), absent])()
        if chance.random() < 0.1:
            replace_by_a_copy()
    log.write()
    log.poll()
    assert log.read == log.written and not log.notes


def test_the_writer_may_stay_with_the_old_file_for_a_while(log):
    log.write()
    log.poll()
    log.rotate()
    log.poll()
    log.write(path=log.path.with_name("van1.csv.1"))
    log.write()
    log.poll()
    assert log.read == log.written


def test_a_file_that_was_rotated_and_compressed_meanwhile(log):
    log.write()
    log.poll()
    log.restart()
    log.write()
    log.written.append("the last line, with no end")
    log.path.with_name("van1.csv.1.gz").write_bytes(gzip.compress(log.path.read_bytes() + log.written[-1].encode()))
    log.path.write_text(HEADER)
    log.write()
    log.poll()
    assert log.read == log.written and not log.notes


def test_a_file_that_is_deleted_with_unread_lines(log):
    log.write()
    log.poll()
    log.write()
    log.path.unlink()
    log.path.write_text(HEADER)
    log.write()
    log.poll()
    if tail._HOLDS_FILES:
        assert log.read == log.written and not log.notes
    else:
        assert len(log.read) == 4 and "the old file is gone" in log.notes[0]


@pytest.mark.parametrize("removed", [2, 3])
def test_a_line_that_is_edited_out_repeats_no_other(log, removed):
    log.write(4)
    log.poll()
    log.path.write_text(log.path.read_text().replace(log.written[removed] + "\n", ""))
    log.write()
    log.poll()
    assert log.read == log.written and not log.notes


def test_a_file_that_is_written_anew_in_several_steps(log):
    log.write(6)
    log.poll()
    whole = log.path.read_text()
    for length in (0, len(whole) // 2, len(whole)):
        log.path.write_text(whole[:length])
        log.poll()
    log.write()
    log.poll()
    assert log.read == log.written and not log.notes


def test_a_long_file_is_read_in_parts_and_an_endless_line_does_not_block_it(log, monkeypatch):
    monkeypatch.setattr(tail, "_MOST_BYTES", 100)
    log.write(5)
    append(log.path, "y" * 250 + "\n")
    log.write(5)
    log.poll()
    assert [line for line in log.read if "y" not in line] == log.written


def test_what_cannot_grow_by_lines_is_refused(tmp_path):
    for content in (gzip.compress(b"a"), b"PAR1", HEADER.encode("utf-16")):
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(CerlabError, match="cannot be followed"):
            Tail(tmp_path / "file", {}, print, 1).open()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("rotate", [os.rename, shutil.copy])
def test_files_that_are_rotated_before_the_first_line_is_read(tmp_path, rotate, restarts):
    path = tmp_path / "log.csv"

    def write(file, lines, seconds):
        file.write_text(HEADER + lines)
        os.utime(file, (seconds, seconds))

    write(tmp_path / "log.csv.3", "0,before\n", 1)
    write(path, "", 1)
    source = Tail(path, {}, print, 1)
    source.open()
    for number in 1, 2:
        write(path, f"{number},x\n", 1 + number)
        rotate(path, rotated := tmp_path / f"log.csv.{3 - number}")
        os.utime(rotated, (1 + number, 1 + number))
    write(path, "3,x\n", 4)
    if restarts:
        source = Tail(path, json.loads(json.dumps(source.place)), print, 1)
    assert [line.text for _ in range(4) for line in source.read().lines] == [b"1,x", b"2,x", b"3,x"]
    source.close(True)
