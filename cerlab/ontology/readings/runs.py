"""The unbroken runs of the readings that belong to a class.

Everything here looks only backwards in time, so a feed gives the same runs however it is cut into pushes. Readings
that depend on later ones are taken in anew: a sensor's first few, and those that are provisional.
"""

from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.store import Store

Columns: TypeAlias = dict[str, NDArray[Any]]

_LABELS: dict[str, pl.DataType] = dict.fromkeys(("name", *Source._fields), pl.String())
_MEASURES: dict[str, pl.DataType] = {
    "holds": pl.Boolean(),
    **dict.fromkeys(("key", "readings", "start", "end"), pl.Int64()),
    **dict.fromkeys(("value", "low", "high"), pl.Float64()),
}
_FEW = 8  # So many old runs are not worth thinning out.


class Supplier(Protocol):
    """Something whose `store` has fresh readings after each push."""

    store: Store


class Runs:
    """For each source, the stretches in which its readings all meet a condition, or all fail it."""

    SAVED = ("_final", "by_source")

    def __init__(self, supplier: Supplier) -> None:
        self._supplier = supplier
        self._final: dict[Source, Columns] = {}
        self.by_source: dict[Source, Columns] = {}
        self._unrelated: set[Source] = set()
        self._telling: set[Source] = set()  # Of these, some reading has been known to be in the class or outside it.

    def add_class(self, concept: str) -> None:
        """Extends by the fresh readings of which it is known whether they belong to the class."""
        for source in self._supplier.store.readings:
            if source in self._unrelated:
                continue
            store = self._supplier.store.only(source)
            holding = store.members(concept, "observation")
            if holding is None:
                self._unrelated.add(source)
            elif source in self._telling and store.readings[source].has_baselines:
                self.add(source, holding)  # Nothing else could leave a reading unknown, so a query is saved.
            else:
                known = replace(store, relaxed=True).members(concept, "observation")
                self.add(source, holding, known)
                if known is not None and len(known):
                    self._telling.add(source)

    def add(self, source: Source, holding: pl.Series | None, known: pl.Series | None = None) -> None:
        """Extends by the fresh readings with the keys `known`, or all; those with the keys `holding` meet it."""
        readings = self._supplier.store.readings[source]
        keys, values = readings.fresh["key"].to_numpy(), readings.fresh["value"].to_numpy()
        starts, until = readings.times[readings.past :], readings.until
        if known is not None:
            is_known = np.isin(keys, known.to_numpy())
            if not is_known.all():
                keys, values, starts, until = (column[is_known] for column in (keys, values, starts, until))
        runs: Columns = {  # At first, each reading is a run.
            "key": keys,
            "value": values,
            "low": values,
            "high": values,
            "readings": np.ones_like(keys),
            "start": starts,
            "until": until,
            "holds": np.isin(keys, [] if holding is None else holding.to_numpy()),
        }
        first_provisional = readings.times[-readings.provisional] if readings.provisional else NEVER
        cut = np.searchsorted(starts, first_provisional)
        final = _extended(self._final.get(source) if readings.past else None, runs, slice(cut))
        self._final[source] = final
        self.by_source[source] = _extended(final, runs, slice(cut, None))
        if not len(self.by_source[source]["key"]):
            del self.by_source[source]

    def forget(self, source: Source, time: int) -> None:
        """Lets go of a source's runs that ended before a time. None of its readings may be provisional."""
        runs = self.by_source[source]
        self._final[source] = self.by_source[source] = _only(runs, _ends(runs) >= time)

    def thin_out(self, time: int) -> None:
        """Of the runs before a settled time, keeps only the last ones, which may yet be evidence."""
        for source, final in self._final.items():
            last = int(np.searchsorted(final["start"], time)) - 1
            if last > _FEW:
                holding = final["holds"][:last]
                is_kept = np.arange(len(self.by_source[source]["key"])) >= last
                is_kept[np.flatnonzero(holding)[-1:]] = True
                is_kept[np.flatnonzero(holding & (final["readings"][:last] > 1))[-1:]] = True
                self._final[source] = _only(final, is_kept[: len(final["key"])])
                self.by_source[source] = _only(self.by_source[source], is_kept)

    def table(self, now: int | None) -> pl.DataFrame:
        """These runs, as `tabulate` gives them."""
        return tabulate({"": self}, now)


def tabulate(named: dict[str, Runs], now: int | None) -> pl.DataFrame:
    """All runs. `value` and `key` are those of the first reading; `end` is null while a run lasts."""
    labels = [(name, *source) for name, runs in named.items() for source in runs.by_source]
    parts = [own | {"end": _ends(own)} for runs in named.values() for own in runs.by_source.values()]
    if not parts:
        return pl.DataFrame(schema=_LABELS | _MEASURES)
    # The parts are joined in NumPy, since a frame for each would cost more than its few rows.
    part_of_row = np.repeat(np.arange(len(parts)), [len(part["key"]) for part in parts])
    measures = pl.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in _MEASURES}, _MEASURES)
    table = pl.DataFrame(labels, _LABELS, orient="row")[part_of_row].hstack(measures)
    end = pl.col("end")
    return table.with_columns(end=pl.when(end <= pl.lit(now, pl.Int64)).then(end))


def _ends(runs: Columns) -> NDArray[Any]:
    """A run ends when its last reading goes stale, or when the next run starts, if that is sooner."""
    ends = runs["until"].copy()
    ends[:-1] = np.minimum(ends[:-1], runs["start"][1:])
    return ends


def _only(runs: Columns, is_kept: NDArray[np.bool_]) -> Columns:
    """Some of the runs, each of which keeps its end."""
    return {name: column[is_kept] for name, column in (runs | {"until": _ends(runs)}).items()}


def _extended(earlier: Columns | None, runs: Columns, rows: slice) -> Columns:
    """The earlier runs, followed by some rows of the others."""
    later = _joined({name: column[rows] for name, column in runs.items()})
    if earlier is None:
        return later
    return _joined({name: np.concatenate([earlier[name], column]) for name, column in later.items()})


def _joined(runs: Columns) -> Columns:
    """Each run joined to the one before it, if they agree and no gap lies between them."""
    if not len(runs["key"]):
        return runs
    differs = runs["holds"][1:] != runs["holds"][:-1]
    follows_a_gap = runs["start"][1:] > runs["until"][:-1]
    firsts = np.flatnonzero(np.r_[True, differs | follows_a_gap])
    lasts = np.r_[firsts[1:], len(runs["key"])] - 1
    return {
        **{name: runs[name][firsts] for name in ("key", "value", "start", "holds")},
        "low": np.minimum.reduceat(runs["low"], firsts),
        "high": np.maximum.reduceat(runs["high"], firsts),
        "readings": np.add.reduceat(runs["readings"], firsts),
        "until": runs["until"][lasts],
    }
