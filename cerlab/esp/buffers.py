"""What a stream hands to an operator at each step, and what the operator hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cerlab.core.intervals import Ints, time_columns
from cerlab.esp.kernels import Mask
from cerlab.esp.timebase import Timebase
from cerlab.esp.track import Track, stack


@dataclass(frozen=True)
class Records:
    """Part of a track. `ranks` break ties of start as a whole run would, whenever the records were released."""

    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    ranks: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.ranks)

    def only(self, keep: Mask) -> "Records":
        """The records for which `keep` is true."""
        return Records(self.frame.filter(keep), self.ranks[keep]) if len(self) else self

    def plus(self, new: "Records", timebase: Timebase) -> "Records":
        """These records and the new ones, in order of start and rank."""
        if not len(self) and new.frame.width:
            return new  # Even with no record, it declares the columns.
        if not len(new):
            return self
        frame = stack([self.frame, new.frame], timebase)
        ranks = np.concatenate([self.ranks, new.ranks])
        starts = timebase.encode(frame[time_columns(frame.columns)["start"]], "A chunk")
        order = np.lexsort((ranks, starts))
        return Records(frame[order], ranks[order])


@dataclass(frozen=True)
class Buffer:
    """One input of a task: the `records` that were held and that have just come, and the same rows as a `track`.

    No record still to come starts before the `watermark`, which is in ticks, or infinite.
    """

    records: Records
    track: Track
    watermark: float

    @property
    def passed(self) -> Mask:
        """Which records start before the watermark, so that no other can come before them or tie with them."""
        return self.track.times["start"] < self.watermark


@dataclass(frozen=True)
class Release:
    """What an operator gives out at one step of a stream, and what it keeps.

    Attributes:
        frame: The output that has become final.
        ranks: For each of its rows, the rank of the input record behind it. None means that no later output will tie
            with these rows, which then are ranked in their own order.
        watermark: No later output starts before this.
        held: For each input, the records to have in its buffer again at the next step.
        remembered: Any other records that the operator needs at the next step.
    """

    frame: pl.DataFrame
    ranks: Ints | None
    watermark: float
    held: Sequence[Records]
    remembered: Records = field(default_factory=Records)
