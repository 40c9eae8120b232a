"""Tables as virtual observations: which cell is a reading of what, and whether it is valid."""

from collections import abc
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.time import Duration, to_timedelta
from cerlab.ontology.owl.terms import WW
from cerlab.ontology.readings.site import Site
from cerlab.ontology.sparql.relations import ROWS

UNNAMED_BARRIER = WW + "site"
_ISO_TIME = r"^\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class Signal:
    """What a column measures. `property` may name a sensor instead, whose property and barrier the ontology knows."""

    property: str
    _: KW_ONLY
    unit: str | None = None
    sensor: str | None = None
    barrier: str | None = None


@dataclass(frozen=True, eq=False)
class Mapping:
    """A table of readings, in which each filled cell is one `sosa:Observation`.

    `signals` says what each column of a wide table measures; by default, columns are named after sensors or
    properties. A long table names the signal in its `tag` column and has the reading in `value`. `barrier` is a
    column, or the name of one barrier. A reading holds until the next, but no longer than `max_gap`: by default, one
    and a half times the recent spacing.
    """

    table: Frame = field(repr=False)
    signals: abc.Mapping[str, Signal | str] | None = None
    _: KW_ONLY
    time: str = "time"
    barrier: str | None = None
    tag: str | None = None
    value: str = "value"
    max_gap: Duration | None = None


class Source(NamedTuple):
    """One series of readings. `label` tells apart two that measure the same at one barrier."""

    property: str
    barrier: str
    sensor: str | None
    label: str


class Validator:
    """Turns rows of one mapping into valid readings (key, time, value) for each source, and rejected ones."""

    def __init__(self, mapping: Mapping, site: Site, numbers: dict[object, int]) -> None:
        self.mapping, self.site, self._numbers, self._rows = mapping, site, numbers, 0
        table = to_frame(mapping.table, "The mapping's table", [mapping.time])
        self.max_gap = None if mapping.max_gap is None else to_timedelta(mapping.max_gap, "max_gap")
        if self.max_gap is not None and self.max_gap.total_seconds() <= 0:
            raise DataError("max_gap must be longer than zero.")
        self.strangers: set[str] = set()  # The tags and barriers in the rows that the ontology lacks.
        self.by_barrier = mapping.barrier in table.columns
        self._barrier = None if self.by_barrier else self._named_barrier(mapping.barrier, table.columns)
        if not isinstance(mapping.signals, abc.Mapping | None):
            raise DataError('signals must be a dict, as in {"Flow_total": "flow"}.')
        self.signals = {str(name): self._resolve(name, signal) for name, signal in (mapping.signals or {}).items()}
        if mapping.signals is None and mapping.tag is None:
            others = [name for name in table.columns if name not in (mapping.time, mapping.barrier)]
            self.signals = {name: self._resolve(name, name) for name in others if site.is_signal(name)}
            unmapped = [name for name in others if name not in self.signals and table[name].dtype.is_numeric()]
            if not self.signals:
                raise DataError('No column is named after a sensor or property; pass signals={"column": "property"}.')
            if unmapped:
                warn(f"Columns that name no sensor or property are left out: {', '.join(unmapped)}. Pass signals=.")
        self.columns = [mapping.time, *([mapping.tag, mapping.value] if mapping.tag else self.signals)]
        self.columns += [str(mapping.barrier)] * self.by_barrier
        self.table = to_frame(table, "The mapping's table", self.columns)
        times = self.times(table)
        if table[mapping.time].count() and not times.count():
            raise DataError(
                f"Column {mapping.time!r} must hold timestamps; cerlab.read_table reads most forms of them."
            )
        self.zone: str | None = getattr(times.dtype, "time_zone", None)

    def _named_barrier(self, name: str | None, columns: abc.Sequence[str] = ()) -> str | None:
        if name is not None and self.site.individual(name) is None:
            hint = did_you_mean(str(name), [*columns, *map(self.site.names.short, self.site.individuals)])
            raise DataError(
                f"The barrier {name!r} is no {'column, and no ' * bool(columns)}individual of the ontology.{hint}"
            )
        return None if name is None else self.site.individual(name)

    def _resolve(self, name: str, signal: Signal | str) -> Source:
        signal, site = signal if isinstance(signal, Signal) else Signal(signal), self.site
        term = site.names.resolve(signal.property, "property or sensor")
        sensor = site.names.resolve(signal.sensor, "sensor") if signal.sensor else None
        if term in site.observes:
            sensor, term = term, site.observes[term]
        if not site.is_signal(term):
            raise DataError(
                f"Column {name!r} needs an observable property or a sensor; {signal.property!r} is neither."
            )
        if site.observes.get(sensor or "", term) != term:
            raise DataError(f"The sensor {signal.sensor!r} does not observe {signal.property!r}.")
        if signal.unit is not None and signal.unit != (unit := site.units.get(term, signal.unit)):
            raise DataError(f"{name!r} is in {signal.unit}, and the ontology's limits are in {unit}; convert it first.")
        barrier = self._named_barrier(signal.barrier) or self._barrier
        return Source(term, barrier or site.hosts.get(sensor or "", UNNAMED_BARRIER), sensor, sensor or str(name))

    def possible_sources(self) -> list[Source]:
        """Every source that rows could ever give."""
        signals, site = list(self.signals.values()), self.site
        if self.mapping.tag and self.mapping.signals is None:
            signals = [self._resolve(iri, iri) for iri in sorted(site.signals) if iri in site.names.iris]
        return [s._replace(barrier=iri) for s in signals for iri in site.individuals] if self.by_barrier else signals

    def times(self, rows: pl.DataFrame) -> pl.Series:
        """Text must be in ISO 8601. Where it is not, or only some of it has a zone, the time is null."""
        times = rows[self.mapping.time]
        if times.dtype == pl.String and (iso := times.set(~times.str.contains(_ISO_TIME), None)).count():
            zoned = iso.str.contains(r"\d:\d\d.*(Z|[+-]\d\d:?\d\d)$")
            zone = "UTC" if zoned.drop_nulls()[0] else None
            with suppress(pl.exceptions.PolarsError):
                return iso.set(zoned != bool(zone), None).str.to_datetime(time_unit="us", time_zone=zone, strict=False)
        if isinstance(times.dtype, pl.Datetime):
            return times.dt.cast_time_unit("us")
        return (times if times.dtype == pl.Date else times.clear(len(times))).cast(pl.Datetime("us"), strict=False)

    def tabulate(self, rows: dict[str, Any] | list[dict[str, Any]]) -> pl.DataFrame:
        """One record, a list of them or a dict of columns, as text: a live feed may send anything in any field."""
        if isinstance(rows, dict) and isinstance(rows.get(self.mapping.time), list):
            if not all(isinstance(own, list) and len(own) == len(rows[self.mapping.time]) for own in rows.values()):
                raise DataError("The columns must be lists of one length.")
            rows = [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
        records = [rows] if isinstance(rows, dict) else rows
        if not all(isinstance(record, dict) for record in records):
            raise DataError("push takes a frame, one row as a dict, or a list of such rows.")
        for name in {name for record in records for name in record} - set(self.table.columns):
            raise DataError(f"The mapping's table has no column {name!r}.{did_you_mean(str(name), self.columns)}")
        columns = {name: [_as_text(record.get(name)) for record in records] for name in self.columns}
        return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))

    def stamp(self, rows: object, zone: str | None) -> pl.DataFrame:
        """The mapped columns, with each row's number as "|row" and its time on the common clock as "|time"."""
        frame = to_frame(rows, "The table of readings", self.columns)
        times = self.times(frame)
        if times.count() and (times.dtype.time_zone is None) != (zone is None):  # type: ignore[attr-defined]
            raise DataError(
                "Some readings have a time zone and some have none; give all of them one, "
                "and the time column of a watch's mapping too."
            )
        times = times.dt.convert_time_zone(zone) if zone else times.dt.replace_time_zone(None)
        numbers = pl.int_range(self._rows, self._rows + frame.height, eager=True)
        self._rows += frame.height
        return frame.select(dict.fromkeys(self.columns).keys()).with_columns(
            times.alias("|time"), numbers.alias("|row")
        )

    def split(self, rows: pl.DataFrame, late: bool = False) -> tuple[dict[Source, pl.DataFrame], list[pl.DataFrame]]:
        """The valid readings of stamped rows in time order, and the rejected ones."""
        mapping, readings, rejected = self.mapping, dict[Source, pl.DataFrame](), []
        rows = rows if rows["|time"].is_sorted() else rows.sort("|time", maintain_order=True)
        keys = [key for key in (mapping.tag, mapping.barrier if self.by_barrier else None) if key]
        for key, part in rows.partition_by(keys, as_dict=True).items() if keys else [((), rows)]:
            columns = {str(key[0]): mapping.value} if mapping.tag else {name: name for name in self.signals}
            for name, column in columns.items():
                source, problem = self._source(name, key[-1] if self.by_barrier else "")
                cells = pl.DataFrame({"row": part["|row"], "time": part["|time"], "cell": part[column]})
                valid, invalid = self._check(cells, source, problem or ("late, or a duplicate" if late else None))
                if invalid.height:
                    rejected.append(invalid.select("row", "time", signal=pl.lit(name), value="cell", reason="reason"))
                if source:
                    first = self._numbers.setdefault((self, name), len(self._numbers)) * ROWS
                    valid = pl.DataFrame({"key": valid["row"] + first, "time": valid["time"], "value": valid["value"]})
                    if source in readings:
                        raise DataError(f"Two signals are the same sensor, {self.site.names.short(source.label)}.")
                    readings[source] = valid
        return readings, rejected

    def _source(self, name: str, barrier: object) -> tuple[Source | None, str | None]:
        if name not in self.signals and self.mapping.signals is None:
            if self.site.is_signal(name):
                self.signals[name] = self._resolve(name, name)
            else:
                self.strangers.add(f"signal {name!r}")
        if name not in self.signals:
            return None, "unknown signal"
        if not self.by_barrier:
            return self.signals[name], None
        if iri := self.site.individual(barrier):
            return self.signals[name]._replace(barrier=iri), None
        self.strangers.add(f"barrier {barrier!r}")
        return None, f"unknown barrier {barrier!r}"

    def _check(
        self, cells: pl.DataFrame, source: Source | None, problem: str | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        cell, value, time = pl.col("cell"), pl.col("value"), pl.col("time")
        dtype = cells["cell"].dtype
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            if dtype.is_nested() or dtype.is_object():
                raise DataError(f"Readings must be numbers, not {dtype}.")
            cells = cells.with_columns(cell.cast(pl.String).str.strip_chars().replace("", None))
        if dtype == pl.Float32:  # By way of text, so that 6.1 stays 6.1 when it is compared with a limit.
            cells = cells.with_columns(cell.cast(pl.String))
        cells = cells.drop_nulls("cell") if cells["cell"].has_nulls() else cells
        cells = cells.hstack([cells["cell"].cast(pl.Float64, strict=False).alias("value")])
        low, high = self.site.range_of(source.property if source else "")
        numbers, times = cells["value"].to_numpy(), cells["time"].to_physical().fill_null(0).to_numpy()
        good = np.isfinite(numbers) & (numbers >= low) & (numbers <= high) & cells["time"].is_not_null().to_numpy()
        good[np.flatnonzero(good)[1:][np.diff(times[good]) == 0]] = False
        if good.all() and not problem:
            return cells, cells.clear()
        good &= not problem
        faults = {
            "no valid time": time.is_null(),
            **({problem: pl.lit(True)} if problem else {}),
            "not a number": value.is_null() | ~value.is_finite(),
            f"outside the physical range {low:g} to {high:g}": ~value.is_between(low, high),
        }
        reason = pl.coalesce(
            *(pl.when(test).then(pl.lit(why)) for why, test in faults.items()), pl.lit("duplicate time")
        )
        return cells.filter(good), cells[np.flatnonzero(~good)].with_columns(cell.cast(pl.String), reason=reason)


def _as_text(cell: object) -> str | None:
    return None if cell is None else str(int(cell) if isinstance(cell, bool) else cell)
