"""A feed of readings, and the unbroken runs of those that belong to a class.

Everything here looks only backwards in time, so a feed gives the same runs however it is cut into pushes. The one
exception is a sensor's first reading, so its first few are taken in anew until their spacing is known.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.errors import warn
from cerlab.core.time import to_micros
from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.terms import Atom
from cerlab.ontology.readings.kernels import SETTLED, SPACINGS
from cerlab.ontology.readings.mapping import Mapping, Source, Validator
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.store import Readings, Store
from cerlab.ontology.sparql.relations import ROWS


class Feed:
    """Validates rows, and keeps as many past readings as the baselines need."""

    def __init__(self, mappings: Sequence[Mapping], site: Site, static: Store) -> None:
        numbers: dict[object, int] = {}
        self.validators = [Validator(mapping, site, numbers) for mapping in mappings]
        self.zone = next((validator.zone for validator in self.validators if validator.zone), None)
        self.clock = pl.Datetime("us", self.zone)
        self.store = replace(static, zone=self.zone, baselines=site.baselines)
        self.now: datetime | None = None
        self._memory = max((baseline.window for baseline in site.baselines.values()), default=timedelta())
        self._past: dict[Source, pl.DataFrame] = {}
        self._max_gaps: dict[Source, timedelta | None] = {}
        self._rejected: list[pl.DataFrame] = []
        self._warned_of: set[str] = set()

    @property
    def rejected(self) -> pl.DataFrame:
        schema = {"row": pl.Int64(), "time": self.clock, **dict.fromkeys(("signal", "value", "reason"), pl.String())}
        return pl.concat([pl.DataFrame(schema=schema), *self._rejected]).sort("row", "signal")

    def reject_late(self, rows: pl.DataFrame) -> None:
        self._reject(self.validators[0].split(rows, late=True)[1] if rows.height else [])

    def _reject(self, frames: list[pl.DataFrame]) -> None:
        self._rejected += frames
        if len(self._rejected) > 100:  # A broken sensor adds one with every push, and a frame far outweighs its row.
            self._rejected = [pl.concat(self._rejected, rechunk=True)]

    def read_tables(self, *, quietly: bool = False) -> "Feed":
        """Take in every mapping's own table."""
        tables = [validator.stamp(validator.table, self.zone) for validator in self.validators]
        self.extend(tables, pl.concat([table["|time"] for table in tables]).max())  # type: ignore[arg-type]
        valid = sum(own.frame.height for own in self.store.readings.values())
        if quietly:
            return self
        if sum(map(len, self._rejected)) > valid:
            commonest = self.rejected["reason"].mode().sort()[0]
            warn(f"Most readings were rejected ({commonest}); see Ontology.rejected(mapping).")
        else:
            self.warn_of_strangers()
        return self

    def warn_of_strangers(self) -> None:
        """A misspelled name loses a whole sensor or barrier. Each is named once."""
        if new := sorted({name for validator in self.validators for name in validator.strangers} - self._warned_of):
            self._warned_of.update(new)
            warn(f"Readings are rejected because the ontology has no {', '.join(new[:10])}{', ...' * (len(new) > 10)}.")

    def extend(self, tables: Sequence[pl.DataFrame], now: datetime | None) -> None:
        """Make the stamped rows of each mapping the fresh readings of `store`."""
        parts: dict[Source, list[pl.DataFrame]] = defaultdict(list)
        for validator, table in zip(self.validators, tables, strict=True):
            valid, rejected = validator.split(table)
            self._reject(rejected)
            for source, frame in valid.items():
                parts[source].append(frame)
                self._max_gaps[source] = validator.max_gap
        readings = {}
        for source, frames in parts.items():
            fresh = frames[0] if len(frames) == 1 else self._merged(source, frames)
            past = self._past.get(source, fresh.clear())
            frame, settled = pl.concat([past, fresh], rechunk=True), past.height if past.height >= SETTLED else 0
            readings[source] = own = Readings(frame, settled, self._max_gaps[source])
            recent = int(np.searchsorted(own.times, own.times[-1:] - to_micros(self._memory)).sum())
            self._past[source] = frame.slice(max(0, min(recent, frame.height - SPACINGS)))
        self.store, self.now = replace(self.store, readings=readings), now

    def _merged(self, source: Source, frames: list[pl.DataFrame]) -> pl.DataFrame:
        """One series from tables that may overlap in time."""
        merged, first = pl.concat(frames).sort("time", maintain_order=True), pl.col("time").is_first_distinct()
        columns = {
            "signal": pl.lit(source.label),
            "value": pl.col("value").cast(pl.String),
            "reason": pl.lit("duplicate time"),
        }
        self._rejected.append(merged.filter(~first).select((pl.col("key") % ROWS).alias("row"), "time", **columns))
        return merged.filter(first)


def members(store: Store, concept: str, kind: str = "observation") -> pl.Series | None:
    """The keys of a class's observations, or its episodes, maybe repeated; None where it can have none."""
    relation = store.answers(fold(Branch(("?x",), (Atom(concept, ("?x",)),)), store.tbox), ["?x"], distinct=False)
    if kind not in relation.value("?x"):
        return None
    return relation.frame.select(f"?x|{kind}").collect().to_series().drop_nulls()


class Runs:
    """For each source, the stretches in which its readings all meet a condition, or all fail it."""

    def __init__(self, feed: Feed) -> None:
        self.feed, self._runs = feed, dict[Source, dict[str, NDArray[Any]]]()
        self._unrelated: set[Source] = set()

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add_class(self, concept: str) -> "Runs":
        """Extend by the fresh readings of which it is known whether they belong to the class."""
        for source in (source for source in self.feed.store.readings if source not in self._unrelated):
            store = self.feed.store.only(source)
            if (known := members(replace(store, relaxed=True), concept)) is None:
                self._unrelated.add(source)
            else:
                self.add(source, members(store, concept), known)
        return self

    def add(self, source: Source, holding: pl.Series | None, known: pl.Series | None = None) -> None:
        """Extend by the fresh readings with the keys `known`, or all; those with the keys `holding` meet it."""
        readings = self.feed.store.readings[source]
        keys, values = readings.fresh["key"].to_numpy(), readings.fresh["value"].to_numpy()
        runs = {"key": keys, "value": values, "low": values, "high": values, "readings": np.ones_like(keys)}
        runs |= {"start": readings.times[readings.past :], "until": readings.until}
        runs["holds"] = np.isin(keys, [] if holding is None else holding.to_numpy())
        if known is not None and not (kept := np.isin(keys, known.to_numpy())).all():
            runs = {name: column[kept] for name, column in runs.items()}
        if readings.past and source in self._runs:
            runs = {name: np.concatenate([self._runs[source][name], column]) for name, column in runs.items()}
        if len(holds := runs["holds"]):
            begins = np.flatnonzero(np.r_[True, (holds[1:] != holds[:-1]) | (runs["start"][1:] > runs["until"][:-1])])
            totals = {"low": np.minimum, "high": np.maximum, "readings": np.add}
            merged = {name: total.reduceat(runs[name], begins) for name, total in totals.items()}
            merged["until"] = runs["until"][np.r_[begins[1:], len(holds)] - 1]
            self._runs[source] = {name: column[begins] for name, column in runs.items()} | merged

    def table(self) -> pl.DataFrame:
        return tabulate({"": self}, self.feed)


def tabulate(named: dict[str, Runs], feed: Feed) -> pl.DataFrame:
    """All runs. `value` and `key` are those of the first reading; `end` is null while a run lasts."""
    schema: dict[str, Any] = dict.fromkeys(("name", *Source._fields), pl.String) | {"holds": pl.Boolean}
    schema |= dict.fromkeys(("key", "readings", "start", "end"), pl.Int64)
    schema |= dict.fromkeys(("value", "low", "high"), pl.Float64)
    parts = []
    for name, runs in named.items():
        for source, own in runs._runs.items():
            ends = np.minimum(own["until"], np.r_[own["start"][1:], own["until"][-1]])
            labels = {field: pl.lit(text) for field, text in {"name": name, **source._asdict()}.items()}
            parts.append(
                pl.DataFrame(own | {"end": ends}).with_columns(**labels).select(schema.keys()).cast(pl.Schema(schema))
            )
    end = pl.col("end").cast(feed.clock)
    return pl.concat([pl.DataFrame(schema=schema), *parts]).with_columns(
        pl.col("start").cast(feed.clock), end=pl.when(end <= pl.lit(feed.now).cast(feed.clock)).then(end)
    )
