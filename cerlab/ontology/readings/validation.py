"""The rows of one mapping as valid readings of each source, and rejected ones with their reasons."""

from collections.abc import Iterator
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
from cerlab.ontology.readings.sources import Source, Sources
from cerlab.ontology.readings.timescale import Timescale
from cerlab.ontology.sparql.relations import ROWS

Records: TypeAlias = dict[str, Any] | list[dict[str, Any]]
Rows: TypeAlias = Frame | Records

# What `Validator.stamp` adds to the rows: their times in microseconds, and their numbers.
TIME, ROW = "|time", "|row"


class Split(NamedTuple):
    """What each source said, in time order; its times of maintenance; and frames of the rejected readings."""

    heard: dict[Source, Heard]
    maintenance: dict[Source, list[tuple[int, int]]]
    rejected: list[pl.DataFrame]


class Validator:
    """Reads the rows of one mapping. `signal_numbers` is shared by the mappings whose observations must differ."""

    def __init__(self, mapping: Mapping, site: Site, signal_numbers: dict[object, int]) -> None:
        self.mapping, self._site, self._signal_numbers = mapping, site, signal_numbers
        self._rows_seen = 0
        table = check(mapping.table, "The mapping's table", **{mapping.time: ANYTHING})
        self.max_gap = None if mapping.max_gap is None else to_micros(mapping.max_gap, "max_gap")
        if self.max_gap is not None and self.max_gap <= 0:
            raise DataError("max_gap must be longer than zero.")
        self.sources = Sources(mapping, table, site)
        self._value_columns = [mapping.value] if mapping.tag else list(self.sources.signals)
        self._key_columns = [mapping.tag] if mapping.tag else []
        if self.sources.by_barrier:
            self._key_columns.append(str(mapping.barrier))
        self._status = Status(mapping, self.sources.signals)
        self._mapped = list(dict.fromkeys([*self._key_columns, *self._value_columns, *self._status.columns]))
        self._columns = dict.fromkeys([mapping.time, *self._mapped], ANYTHING)
        self.table = check(table, "The mapping's table", **self._columns)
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

    @property
    def has_one_row_per_time(self) -> bool:
        """Whether a row holds all the readings of its time, as in a wide table with no column of barriers."""
        return not self._key_columns

    def stamp(self, rows: Rows, scale: Timescale) -> pl.DataFrame:
        """The mapped columns of the rows, with `TIME` in place of their own column of times, and with `ROW`."""
        frame = self._tabulate(rows) if isinstance(rows, dict | list) else rows
        frame = check(frame, "The table of readings", **self._columns)
        schema = frame.schema
        for name in self._value_columns:
            if schema[name].is_nested() or schema[name].is_object():
                raise DataError(f"Readings must be numbers, not {schema[name]}.")
        times = scale.encode(frame[self.mapping.time]).alias(TIME)
        numbers = pl.int_range(self._rows_seen, self._rows_seen + frame.height, eager=True).alias(ROW)
        self._rows_seen += frame.height
        return pl.DataFrame([*(frame[name] for name in self._mapped), times, numbers])

    def split(self, stamped: pl.DataFrame, *, refusal: str | None = None) -> Split:
        """Sorts the readings into valid and rejected ones. With a `refusal`, all are rejected for that reason."""
        split = Split({}, {}, [])
        for name, found, cells, rows in self._series(stamped):
            if isinstance(found, Source):
                if found in split.heard:
                    raise DataError(f"Two signals are the same sensor, {self._site.names.short(found.label)}.")
                split.maintenance[found] = self._maintenance.of(name, found)
                cells.convert(self.sources.conversions[name])
                cells.distrust(split.maintenance[found], self._status.is_good(name, rows))
                faults = cells.faults(*self._site.range_of(found.property, found.sensor), refusal)
                number = self._signal_numbers.setdefault((self, name), len(self._signal_numbers))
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
        parts = rows.partition_by(self._key_columns, as_dict=True) if self._key_columns else {(): rows}
        for key, part in parts.items():
            labels: dict[str | None, object] = dict(zip(self._key_columns, key, strict=True))
            for column in self._value_columns:
                name = str(labels[mapping.tag]) if mapping.tag else column
                cells = Cells(part[ROW], part[TIME], part[column])
                yield name, self.sources.find(name, labels.get(mapping.barrier)), cells, part

    def _tabulate(self, rows: Records) -> pl.DataFrame:
        """One record, a list of them or a dict of columns, as text: a live feed may send anything in any field."""
        if isinstance(rows, dict) and isinstance(rows.get(self.mapping.time), list):
            height = len(rows[self.mapping.time])
            if not all(isinstance(column, list) and len(column) == height for column in rows.values()):
                raise DataError("The columns must be lists of one length.")
            rows = [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
        records = [rows] if isinstance(rows, dict) else rows
        if not all(isinstance(record, dict) for record in records):
            raise DataError("push takes a frame, one row as a dict, or a list of such rows.")
        unknown = {name for record in records for name in record} - set(self.table.columns)
        if unknown:
            name = min(unknown, key=str)
            raise DataError(f"The mapping's table has no column {name!r}.{did_you_mean(str(name), self._columns)}")
        columns = {name: [_as_text(record.get(name)) for record in records] for name in self._columns}
        return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _as_text(cell: object) -> str | None:
    if cell is None:
        return None
    if isinstance(cell, timedelta):
        return f"{to_micros(cell)}us"
    return str(int(cell) if isinstance(cell, bool) else cell)
