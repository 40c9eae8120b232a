"""Time as readings are worked on: whole microseconds, and stretches of them as arrays."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.intervals import Ints

Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
NEVER = 2**62  # Later than any time, and still so small that a length can be added to it.


class Spans(NamedTuple):
    """They may overlap, and lie in any order. One that is open ends `NEVER`."""

    starts: Ints
    ends: Ints

    @staticmethod
    def of(frame: pl.DataFrame) -> "Spans":
        return Spans(frame["start"].to_numpy(), frame["end"].fill_null(NEVER).to_numpy())

    @staticmethod
    def of_pairs(pairs: Sequence[tuple[int, int]]) -> "Spans":
        return Spans(*np.array(pairs, np.int64).reshape(-1, 2).T)

    def cover(self, times: Ints) -> Flags:
        """For each time, whether it lies in one of them."""
        begun = np.searchsorted(np.sort(self.starts), times, "right")
        return np.asarray(begun > np.searchsorted(np.sort(self.ends), times, "right"))
