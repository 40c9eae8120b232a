"""What every operator must say about itself."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import Ints
from cerlab.core.stopping import stoppable
from cerlab.esp.buffers import Buffer, Records, Release
from cerlab.esp.section import Section
from cerlab.esp.timebase import Timebase
from cerlab.esp.track import Track, to_tracks


class Output(NamedTuple):
    """An operator's records in order of start, and for each the row of input 0 that is behind it."""

    frame: pl.DataFrame
    origins: Ints


class Operator(ABC):
    """An operator with its options. The plain functions, pipelines and streams all run these.

    Its constructor takes the number of inputs, and then the options by keyword.
    """

    name: ClassVar[str]  # That of its function.
    task_type: ClassVar[str]  # Its `Type` in a task file.
    task_keys: ClassVar[tuple[str, ...]] = ()  # Its keys there, besides `Type` and the inputs.
    takes_one_track: ClassVar[bool] = False
    fewest_tracks: ClassVar[int] = 1
    merges: ClassVar[bool] = False  # Whether its output comes from all inputs alike, and not from the rows of input 0.

    def __init__(self, inputs: int) -> None:
        if self.takes_one_track and inputs != 1:
            raise DataError(f"{self.name} takes one track; got {inputs}.")
        if inputs < self.fewest_tracks:
            fewest = {1: "one", 2: "two"}.get(self.fewest_tracks, self.fewest_tracks)
            raise DataError(f"{self.name} takes {fewest} or more tracks; got {inputs}.")
        self.inputs = inputs

    @abstractmethod
    def apply(self, tracks: Sequence[Track]) -> Output:
        """The output for whole tracks."""

    @abstractmethod
    def release(self, buffers: Sequence[Buffer], remembered: Records) -> Release:
        """One step of a stream: the output that has become final, and what to keep.

        `remembered` is what the step before asked for. The operator itself keeps no records, so that a step which
        fails changes nothing.
        """

    def reasons(self, tracks: Sequence[Track], row: int) -> list[str]:
        """Sentences on what decided the outcome for one `row` of input 0, for `why` and `why_not`. By default none."""
        return []

    def pending(self, held: Sequence[Records]) -> Sequence[Records]:
        """Of the records held for each input, those that wait for their own outcome: by default, those of input 0."""
        return held[:1]

    @classmethod
    def options_from(cls, section: Section, inputs: int) -> dict[str, object]:
        """The options that the `task_keys` of a task file's section stand for. One that is None keeps its default."""
        return {}

    @classmethod
    def build(cls, inputs: int, options: Mapping[str, Any]) -> Self:
        """The operator with a user's options, whose names are checked."""
        known = inspect.signature(cls).parameters.keys() - {"inputs"}
        for option in options:
            if option not in known:
                raise DataError(f"{cls.name} has no option {option!r}.{did_you_mean(option, known)}")
        return cls(inputs, **options)

    @classmethod
    def run(cls, frames: Sequence[Frame], options: Mapping[str, Any], names: Sequence[str] = ()) -> pl.DataFrame:
        """What the operator's function returns. The frames are called "input0", "input1"... unless given `names`."""
        operator = cls.build(len(frames), options)
        names = names or [f"input{number}" for number in range(len(frames))]
        tracks = stoppable(lambda: to_tracks(frames, names, Timebase()))
        return operator.apply(tracks).frame
