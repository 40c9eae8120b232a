"""A feed of readings, and the unbroken runs of those that belong to a class.

Everything here looks only backwards in time, so a feed gives the same runs however it is cut into pushes.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from cerlab.errors import warn
from cerlab.ontology.mapping import Mapping, Source, Validator
from cerlab.ontology.relations import ROWS
from cerlab.ontology.rewriting import Branch, fold
from cerlab.ontology.site import Site
from cerlab.ontology.store import Readings, Store
from cerlab.ontology.terms import Atom

_SPACINGS, _GRACE = 15, 1.5  # One missing reading is a gap; a little jitter is not.
_UNTIL_NEXT = timedelta(days=36_500)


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
        self._timed: dict[Source, pl.DataFrame] = {}

    @property
    def rejected(self) -> pl.DataFrame:
        schema = {"row": pl.Int64(), "time": self.clock, **dict.fromkeys(("signal", "value", "reason"), pl.String())}
        return pl.concat([pl.DataFrame(schema=schema), *self._rejected]).sort("row", "signal")

    def reject_late(self, rows: pl.DataFrame) -> None:
        self._rejected += self.validators[0].split(rows, late=True)[1] if rows.height else []

    def read_tables(self, *, quietly: bool = False) -> "Feed":
        """Take in every mapping's own table."""
        tables = [validator.stamp(validator.table, self.zone) for validator in self.validators]
        self.extend(tables, pl.concat([table["|time"] for table in tables]).max())  # type: ignore[arg-type]
        valid, rejected = sum(own.frame.height for own in self.store.readings.values()), self.rejected
        if rejected.height > valid and not quietly:
            warn(
                f"Most readings were rejected ({rejected['reason'].mode().sort()[0]}); see Ontology.rejected(mapping)."
            )
        return self

    def extend(self, tables: Sequence[pl.DataFrame], now: datetime | None) -> None:
        """Make the stamped rows of each mapping the fresh readings of `store`."""
        parts: dict[Source, list[pl.DataFrame]] = defaultdict(list)
        for validator, table in zip(self.validators, tables, strict=True):
            valid, rejected = validator.split(table)
            self._rejected += rejected
            for source, frame in valid.items():
                parts[source].append(frame)
                self._max_gaps[source] = validator.max_gap
        readings = {}
        for source, frames in parts.items():
            fresh = frames[0] if len(frames) == 1 else self._merged(source, frames)
            past = self._past.get(source, fresh.clear())
            readings[source] = Readings(frame := pl.concat([past, fresh], rechunk=True), past.height)
            recent = frame.select(pl.col("time").search_sorted(pl.col("time").last() - self._memory)).item()
            self._past[source] = frame.slice(max(0, min(recent or 0, frame.height - _SPACINGS)))
        self.store, self.now, self._timed = replace(self.store, readings=readings), now, {}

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

    def timed(self, source: Source) -> pl.DataFrame:
        """The fresh readings, each with the time `until` which it may hold."""
        if source not in self._timed:
            readings, time = self.store.readings[source], pl.col("time")
            spacing = time.diff().cast(pl.Int64).rolling_quantile(0.5, "lower", window_size=_SPACINGS, min_samples=1)
            usual = (spacing * _GRACE).cast(pl.Int64).cast(pl.Duration("us")).fill_null(_UNTIL_NEXT)
            until = time + (self._max_gaps[source] or usual)
            self._timed[source] = readings.frame.with_columns(until=until).slice(readings.past)
        return self._timed[source]


def members(store: Store, concept: str, kind: str = "observation") -> pl.Series | None:
    """The keys of a class's observations, or its episodes; None where it can have none."""
    relation = store.answers(fold(Branch(("?x",), (Atom(concept, ("?x",)),)), store.tbox), ["?x"])
    return (
        relation.frame.select(f"?x|{kind}").collect().to_series().drop_nulls() if kind in relation.value("?x") else None
    )


class Runs:
    """For each source, the stretches in which its readings all meet a condition, or all fail it."""

    def __init__(self, feed: Feed) -> None:
        self.feed, self._runs = feed, dict[Source, pl.DataFrame]()

    def add_class(self, concept: str) -> "Runs":
        """Extend by the fresh readings of which it is known whether they belong to the class."""
        for source in self.feed.store.readings:
            store = self.feed.store.only(source)
            if (known := members(replace(store, relaxed=True), concept)) is not None:
                readings = self.feed.timed(source)
                if len(known) < readings.height:
                    readings = readings.filter(pl.col("key").is_in(known.implode()))
                self.add(source, readings, members(store, concept))
        return self

    def add(self, source: Source, readings: pl.DataFrame, keys: pl.Series | None) -> None:
        holds = pl.lit(False) if keys is None else pl.col("key").is_in(keys.implode())
        value = pl.col("value")
        runs = readings.select(
            "key", "until", "value", start="time", holds=holds, readings=pl.lit(1, pl.Int64), low=value, high=value
        )
        runs = pl.concat([self._runs[source], runs]) if source in self._runs else runs
        begins = (pl.col("holds") != pl.col("holds").shift()) | (pl.col("start") > pl.col("until").shift())
        totals = pl.col("until").last(), pl.col("readings").sum(), pl.col("low").min(), pl.col("high").max()
        groups = runs.with_columns(run=begins.fill_null(True).cum_sum().set_sorted()).group_by(
            "run", maintain_order=True
        )
        self._runs[source] = groups.agg(pl.col("key", "value", "start", "holds").first(), *totals).select(runs.columns)

    def table(self) -> pl.DataFrame:
        """All runs. `value` and `key` are those of the first reading; `end` is null while a run lasts."""
        clock, end = self.feed.clock, pl.min_horizontal("until", pl.col("start").shift(-1))
        schema = {**dict.fromkeys(Source._fields, pl.String()), "holds": pl.Boolean(), "start": clock, "end": clock}
        schema |= {"key": pl.Int64(), "readings": pl.Int64(), **dict.fromkeys(("value", "low", "high"), pl.Float64())}
        tables = [
            runs.with_columns(
                **{name: pl.lit(value, pl.String) for name, value in source._asdict().items()},
                end=pl.when(end <= pl.lit(self.feed.now).cast(clock)).then(end),
            ).select(schema.keys())
            for source, runs in self._runs.items()
        ]
        return pl.concat([pl.DataFrame(schema=schema), *tables])
