"""What each part must know of the whole data, so that it counts time as one process would."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from cerlab.calculus import Events
from cerlab.calculus.evaluate.events import Input
from cerlab.core.time import Clock


@dataclass(frozen=True)
class Whole:
    """The clock of all the records, and their first and last times as the engine counts them, if those are known.

    A run starts just before its first record. That instant is finer than any time that a user can write, so it cannot
    be given to a part as `start=`.
    """

    clock: Clock | None
    extent: tuple[int, int] | None = None

    @staticmethod
    def spanning(clock: Clock | None, extents: Iterable[tuple[int, int]]) -> "Whole":
        """The data on that `clock` that reaches over all these `extents`."""
        times = [time for extent in extents for time in extent]
        return Whole(clock, (min(times), max(times)) if times else None)

    def events(self, frames: Mapping[str, pl.DataFrame]) -> Events:
        """A part's `frames`, as events on the clock of the whole, and with its extent."""
        events = Events(frames, clock=self.clock)
        if self.extent is None:
            return events
        shares = {
            name: _Share(given.schema, given.table, given.lasting, given.has_arrival, whole=self.extent)
            for name, given in events.inputs.items()
        }
        return Events.of(shares, events.symbols, events.clock)


@dataclass(frozen=True, kw_only=True)
class _Share(Input):
    """Some of the records, which give a run the bounds that all of them would."""

    whole: tuple[int, int]

    @cached_property
    def extent(self) -> tuple[int, int]:
        return self.whole
