"""The rows of one mapping as valid readings of each source, and rejected ones with their reasons."""

from collections import abc
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import timedelta
from math import inf
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from cerlab.core.columns import ANYTHING, Frame, check
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.time import to_micros
from cerlab.ontology.readings.cells import Cells
from cerlab.ontology.readings.mapping import Mapping
from cerlab.ontology.readings.screen import Heard
from cerlab.ontology.readings.service import Maintenance, Status
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source, Sources, as_name
from cerlab.ontology.readings.timescale import Timescale
from cerlab.ontology.sparql.relations import ROWS

Records: TypeAlias = dict[str, Any] | list[dict[str, Any]]
Rows: TypeAlias = Frame | Records

# What `Validator.stamp` adds to the rows: their times in microseconds, and their numbers.
TIME, ROW = "|time", "|row"


class Split(NamedTuple):
    """What each source said, in time order; its times of maintenance; and frames of the rejected readings.

    Where each source has rows of its own, `first_rows` has the time of the first.
    """

    heard: dict[Source, Heard]
    maintenance: dict[Source, list[tuple[int, int]]]
    rejected: list[pl.DataFrame]
    first_rows: dict[Source, int]


class Validator:
    """Reads the rows of one mapping. `number_of` numbers its signals, apart from those of other mappings.

    Attributes:
        columns: Those that it reads. The `key_columns` hold a row's tag and barrier, the `value_columns` readings.
    """

    SAVED = ("_rows_seen", "_maintenance")

    def __init__(self, mapping: Mapping, site: Site, number_of: Callable[[str], int]) -> None:
        self.mapping, self._site, self._number_of = mapping, site, number_of
        self._rows_seen = 0
        table = check(mapping.table, "The mapping's table", **{mapping.time: ANYTHING})
        self.max_gap = None if mapping.max_gap is None else to_micros(mapping.max_gap, "max_gap")
        if self.max_gap is not None and self.max_gap <= 0:
            raise DataError("max_gap must be longer than zero.")
        self.sources = Sources(mapping, table, site)
        self.value_columns = [mapping.value] if mapping.tag else list(self.sources.signals)
        self.key_columns = [mapping.tag] if mapping.tag else []
        if self.sources.by_barrier:
            self.key_columns.append(str(mapping.barrier))
        self._status = Status(mapping, self.sources.signals)
        self._mapped = list(dict.fromkeys([*self.key_columns, *self.value_columns, *self._status.columns]))
        self.columns = dict.fromkeys([mapping.time, *self._mapped], ANYTHING)
        self.table = check(table, "The mapping's table", **self.columns)
        times = table[mapping.time]
        self.scale = Timescale.of(times, mapping.time_unit)
        if times.count() and not self.scale.encode(times).count():
            if mapping.time_unit is not None:
                raise DataError(f"Column {mapping.time!r} holds no number that can be a time in this time_unit.")
            raise DataError(
                f"Column {mapping.time!r} must hold timestamps, dates, durations, or numbers with a time_unit; "
                "cerlab.read_table reads most forms of text."
            )
        self._maintenance = Maintenance(mapping, self.scale, site, self.sources.signals)

    def without_rows(self, scale: Timescale) -> Mapping:
        """The mapping in plain values, for a checkpoint. Its table has only its columns' names and its kind of time."""
        mapping = self.mapping
        schema = {**dict.fromkeys(self.table.columns, pl.String()), mapping.time: scale.clock.dtype}
        return replace(
            mapping,
            table=pl.DataFrame(schema=schema),
            signals=None if mapping.signals is None else dict(mapping.signals),
            time_unit=f"{scale.unit}us" if scale.clock.is_numeric else None,
            max_gap=None if self.max_gap is None else f"{self.max_gap}us",
            status=dict(mapping.status) if isinstance(mapping.status, abc.Mapping) else mapping.status,
            good=self._status.good,
            maintenance=None,
        )

    def could_read(self, fields: Collection[str]) -> bool:
        """Whether a record with these fields has a reading of this mapping."""
        is_placed = all(name in fields for name in (self.mapping.time, *self.key_columns))
        return is_placed and any(name in fields for name in self.value_columns)

    def stamp(self, rows: Rows, scale: Timescale) -> pl.DataFrame:
        """The mapped columns of the rows, with `TIME` in place of their own column of times, and with `ROW`."""
        return self.numbered(self.timed(rows, scale))

    def numbered(self, timed: pl.DataFrame) -> pl.DataFrame:
        """With `ROW`, which goes on from the rows before."""
        first, self._rows_seen = self._rows_seen, self._rows_seen + timed.height
        return timed.hstack([pl.int_range(first, self._rows_seen, eager=True).alias(ROW)])

    def timed(self, rows: Rows, scale: Timescale) -> pl.DataFrame:
        """The mapped columns of the rows, with `TIME`. Rows that cannot be read are refused."""
        frame = self._tabulate(rows) if isinstance(rows, dict | list) else rows
        frame = check(frame, "The table of readings", **self.columns)
        schema = frame.schema
        for name in self.value_columns:
            if schema[name].is_nested() or schema[name].is_object():
                raise DataError(f"Readings must be numbers, not {schema[name]}.")
        times = scale.encode(frame[self.mapping.time]).alias(TIME)
        columns = [_as_names(frame[name]) if name in self.key_columns else frame[name] for name in self._mapped]
        return pl.DataFrame([*columns, times])

    def split(self, stamped: pl.DataFrame, *, refusal: str | None = None) -> Split:
        """Sorts the readings into valid and rejected ones. With a `refusal`, all are rejected for that reason."""
        split = Split({}, {}, [], {})
        for name, found, cells, rows in self._series(stamped):
            if isinstance(found, Source):
                if found in split.heard:
                    raise DataError(f"Two signals are the same sensor, {self._site.names.short(found.label)}.")
                split.maintenance[found] = self._maintenance.of(name, found)
                if self.key_columns and isinstance(first := rows[TIME].min(), int):
                    split.first_rows[found] = first
                cells.convert(self.sources.conversions[name])
                cells.distrust(split.maintenance[found], self._status.is_good(name, rows))
                faults = cells.faults(*self._site.range_of(found.property, found.sensor), refusal)
                number = self._number_of(name)
                split.heard[found] = Heard(cells.readings(faults, first_key=number * ROWS), cells.symptoms(faults))
            else:
                faults = cells.faults(-inf, inf, refusal=found)
            if faults:
                split.rejected.append(cells.rejections(faults, name))
        return split

    def _series(self, stamped: pl.DataFrame) -> Iterator[tuple[str, Source | str, Cells, pl.DataFrame]]:
        """Each signal at each barrier: its name, its source or why it has none, and its cells and rows in order."""
        mapping = self.mapping
        rows = stamped if stamped[TIME].is_sorted() else stamped.sort(TIME, maintain_order=True)
        parts = rows.partition_by(self.key_columns, as_dict=True) if self.key_columns else {(): rows}
        for key, part in parts.items():
            labels: dict[str | None, object] = dict(zip(self.key_columns, key, strict=True))
            for column in self.value_columns:
                name = str(labels[mapping.tag]) if mapping.tag else column
                cells = Cells(part[ROW], part[TIME], part[column])
                yield name, self.sources.find(name, labels.get(mapping.barrier)), cells, part

    def _tabulate(self, rows: Records) -> pl.DataFrame:
        """One record, a list of them or a dict of columns, as text: a live feed may send anything in any field."""
        records = as_records(rows, [self.mapping.time])
        unknown = {name for record in records for name in record} - set(self.table.columns)
        if unknown:
            name = min(unknown, key=str)
            raise DataError(f"The mapping's table has no column {name!r}.{did_you_mean(str(name), self.columns)}")
        columns = {name: [_as_text(record.get(name)) for record in records] for name in self.columns}
        return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def as_records(rows: Records, time_columns: Collection[str]) -> list[dict[str, Any]]:
    """One record, a list of them or a dict of columns, as a list of records."""
    if isinstance(rows, dict) and any(isinstance(rows.get(name), list) for name in time_columns):
        if len({len(column) if isinstance(column, list) else None for column in rows.values()}) > 1:
            raise DataError("The columns must be lists of one length.")
        return [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
    records = [rows] if isinstance(rows, dict) else rows
    if not all(isinstance(record, dict) for record in records):
        raise DataError("push takes a frame, one row as a dict, or a list of such rows.")
    return records


def _as_names(labels: pl.Series) -> pl.Series:
    """Tags or barriers as text, in which 7, 7.0 and "7" are the same."""
    if labels.dtype.is_nested() or labels.dtype.is_object():
        raise DataError(f"The column {labels.name!r} must hold names, not {labels.dtype}.")
    distinct = labels.unique().drop_nulls()
    names = pl.Series([as_name(label) for label in distinct], dtype=pl.String)
    if labels.dtype == pl.String and names.equals(distinct):
        return labels
    return labels.cast(pl.String).replace(distinct.cast(pl.String), names)


def _as_text(cell: object) -> str | None:
    if cell is None:
        return None
    if isinstance(cell, timedelta):
        return f"{to_micros(cell)}us"
    text = str(int(cell) if isinstance(cell, bool) else cell)
    return text.encode(errors="backslashreplace").decode()  # JSON can spell half a character, which no frame can hold.
