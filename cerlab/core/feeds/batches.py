"""The times and senders of records, as arrays: those of a batch that has just come, and those that are held back."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import itemgetter
from statistics import median_low
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.feeds.records import KEPT_RECORDS, Mask
from cerlab.core.intervals import Ints

MANY_LEAPS = 10_000  # A time that is so far off is more likely a wrong date than the end of a pause.
_VOTERS = 16  # The senders of so many last records of a batch tell where it ends.
_ROWS_ASKED = 500  # Of a large batch, so many last records tell who is sending.

Sender: TypeAlias = str


@dataclass(frozen=True, eq=False)
class Batch:
    """Records in order of arrival. Without `senders`, all have the same one."""

    times: Ints
    senders: pl.Series | None

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def distinct(self) -> Ints:
        """The times in order, each once."""
        in_order = np.sort(self.times, kind="stable")  # Which is quick on times that are nearly in order.
        is_new = np.ones(len(in_order), np.bool_)
        is_new[1:] = in_order[1:] != in_order[:-1]
        return in_order[is_new]

    def names(self) -> list[Sender]:
        """The sender of each record."""
        return [""] * len(self) if self.senders is None else _as_names(self.senders).to_list()

    def distinct_senders(self, until: float = math.inf) -> set[Sender]:
        """The senders of the records up to a time."""
        if self.senders is None or not len(self):
            return {""} if (self.times <= until).any() else set()
        return set(_as_names(self.senders.filter(self.times <= until).unique()).to_list())

    def sender_count(self) -> int:
        """How many senders the records have."""
        return min(len(self), 1) if self.senders is None else self.senders.n_unique()

    def part(self, keep: Mask) -> "Batch":
        """The marked records."""
        if keep.all():
            return self
        return Batch(self.times[keep], None if self.senders is None else self.senders.filter(keep))

    def at(self, front: int | None, leap: int) -> Mask:
        """Which records are of the feed's own time: neither ahead of the front, nor far behind it."""
        if front is None:
            return np.zeros(len(self), np.bool_)
        return (self.times <= front) & (self.times >= front - leap)

    def latest_of_senders(self, among: Mask) -> dict[Sender, int]:
        """For each sender of the last marked records, the latest time of those."""
        marked = self.part(among)
        times = marked.times[-_ROWS_ASKED:]
        if marked.senders is None:
            return {"": int(times.max())} if len(times) else {}
        names = _as_names(marked.senders.tail(_ROWS_ASKED)).to_list()
        return dict(sorted(zip(names, times.tolist(), strict=True), key=itemgetter(1)))

    def consensus(self, leap: int) -> int:
        """The latest time of those last senders that agree with most. In a long batch no gap shows one to be ahead."""
        last = self.times[-_VOTERS:]
        newest_so_far = np.maximum(np.maximum.accumulate(last), self.times[:-_VOTERS].max(initial=last[0]))
        if (newest_so_far - last <= leap).all():  # They have come in order of time.
            return int(newest_so_far[-1])
        votes = self.times <= median_low(last.tolist()) + MANY_LEAPS * leap
        if self.senders is not None:
            votes &= self.senders.is_in(self.senders.tail(_VOTERS).implode(), nulls_equal=True).to_numpy()
        reached = self.latest_of_senders(votes).values()
        median = median_low(reached)
        return max(latest for latest in reached if latest <= median + leap)


@dataclass(frozen=True, eq=False)
class Held(Batch):
    """Records that are dated ahead.

    Attributes:
        doubted: Which are years ahead, or have seen the feed go on at the old time.
        texts: The records as the report shows them. Those of a new batch have none until it is known that they stay.
    """

    doubted: Mask
    texts: Sequence[str] = ()

    def only(self, keep: Mask) -> "Held":
        """The marked records."""
        if keep.all():
            return self
        part = self.part(keep)
        return Held(part.times, part.senders, self.doubted[keep], list(compress(self.texts, keep)))

    def after(self, time: int) -> "Held":
        """Those whose time has not come by then."""
        return self.only(self.times > time) if self else self

    def plus(self, new: Batch, doubted: Mask) -> "Held":
        """With further records, as far as the report keeps them."""
        both = Held(new.times, new.senders, doubted)
        if self:
            are_anonymous = self.senders is None and new.senders is None
            senders = None if are_anonymous else pl.concat([self._column(), both._column()], rechunk=True)
            both = Held(np.append(self.times, new.times), senders, np.append(self.doubted, doubted), self.texts)
        return both.only(np.arange(len(both)) >= len(both) - KEPT_RECORDS)

    def _column(self) -> pl.Series:
        return _as_names(pl.Series(self.names()) if self.senders is None else self.senders)

    def without(self, senders: Collection[Sender]) -> "Held":
        """Those of all other senders."""
        return self.only(~self._column().is_in(list(senders)).to_numpy()) if senders else self

    def all_doubted(self) -> "Held":
        """Once the feed has gone on at the old time."""
        return self if self.doubted.all() else replace(self, doubted=np.ones(len(self), np.bool_))

    def to_json(self) -> list[Any]:
        """For a checkpoint."""
        return list(zip(self.times.tolist(), self.names(), self.texts, self.doubted.tolist(), strict=True))

    @staticmethod
    def from_json(stored: Sequence[Any]) -> "Held":
        """From a checkpoint."""
        times, senders, texts, doubted = zip(*stored, strict=True) if stored else ((), (), (), ())
        return Held(np.array(times, np.int64), pl.Series(senders, dtype=pl.String), np.array(doubted, np.bool_), texts)


NOTHING_HELD = Held.from_json([])


def _as_names(senders: pl.Series) -> pl.Series:
    """As text, in which 7.0 is 7."""
    if (senders.dtype.is_integer() or senders.dtype == pl.String) and not senders.has_nulls():
        return senders.cast(pl.String)
    return pl.Series([_name(sender) for sender in senders], dtype=pl.String)


def _name(sender: object) -> Sender:
    return str(int(sender) if isinstance(sender, float) and sender.is_integer() else sender)
