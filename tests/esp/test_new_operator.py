"""An operator that is defined in one place runs as a function, from a task file and on a stream."""

import math
from unittest import mock

import numpy as np
import polars as pl
import pytest

from cerlab import esp
from cerlab.core.errors import DataError, SourceError
from cerlab.esp.buffers import Release
from cerlab.esp.operators.base import Operator, Output
from cerlab.esp.operators.registry import OPERATORS, register
from cerlab.esp.timebase import length
from tests.esp.example import at, ids, track

KNOCKS = track(a=0, b=1, c=5, d=7, e=20)
TASKS = "[Last]\nType=Debounce\nInput=Knocks\nQuietTime=2s\n[Both]\nType=And\nInput0=Last\nInput1=Knocks"


class Debounce(Operator):
    """Keeps the records after which the track is quiet for a while."""

    name = "debounce"
    task_type = "Debounce"
    task_keys = ("QuietTime",)
    takes_one_track = True

    def __init__(self, inputs, *, quiet=0):
        super().__init__(inputs)
        self.quiet = length(quiet, "quiet=")

    @classmethod
    def options_from(cls, section, inputs):
        return {"quiet": section.duration("QuietTime")}

    def apply(self, tracks):
        (given,) = tracks
        gaps = np.diff(given.times["start"])
        is_last = np.ones(len(given), bool)
        is_last[:-1] = gaps > math.floor(given.timebase.ticks(self.quiet))
        return Output(given.frame.filter(is_last), np.flatnonzero(is_last))

    def release(self, buffers, remembered):
        (buffer,) = buffers
        watermark = buffer.watermark - math.floor(buffer.track.timebase.ticks(self.quiet))
        due = buffer.track.times["start"] < watermark
        frame, rows = self.apply([buffer.track])
        ranks = buffer.records.ranks[rows[due[rows]]]
        return Release(frame.filter(due[rows]), ranks, watermark, held=[buffer.records.only(~due)])


def debounce(given, **options):
    return Debounce.run([given], options)


@pytest.fixture(autouse=True)
def registered():
    with mock.patch.dict(OPERATORS):
        register(Debounce)(debounce)
        yield


def test_as_a_function():
    assert ids(debounce(KNOCKS.reverse(), quiet="2s")) == "b d e"
    with pytest.raises(DataError, match=r"debounce has no option 'quite'\. Did you mean 'quiet'"):
        debounce(KNOCKS, quite="2s")


def test_as_a_task():
    pipeline = esp.Pipeline({"Last": esp.Task(debounce, "Knocks", quiet="4s")})
    assert repr(pipeline) == "Last = debounce(Knocks, quiet='4s')"
    assert ids(pipeline.run({"Knocks": KNOCKS})["Last"]) == "d e"


def test_from_a_task_file():
    assert ids(esp.Pipeline(TASKS).run({"Knocks": KNOCKS})["Both"]) == "b+b d+d e+e"
    with pytest.raises(SourceError, match=r"line 4: .*Did you mean 'QuietTime'"):
        esp.Pipeline(TASKS.replace("QuietTime", "QuietTimes"))


def test_on_a_stream():
    stream = esp.Pipeline(TASKS).stream(lateness=0)
    outputs = [stream.push({"Knocks": KNOCKS[row]}) for row in range(5)]
    outputs.append(stream.advance(at(20)))  # After so long a gap, the last knock alone does not move the clock.
    assert ids(stream.pending["Last"]) == "e"
    outputs += [stream.advance(at(22)), stream.advance(at(23))]
    assert [ids(output["Last"]) for output in outputs] == ["", "", "b", "", "", "d", "", "e"]
    assert ids(pl.concat(output["Both"] for output in outputs)) == "b+b d+d e+e"
    assert stream.held == 0
