"""A source's lines as records.

A few lines show too little: whether 7 is an id, which number is the day, what the unit of a speed is. So new lines
are read after a sample of the good ones before them, and the first ones wait until there are enough to be read.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, compress, groupby
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.errors import CerlabError, DataError
from cerlab.core.feeds import Record, Unreadable
from cerlab.core.feeds.records import TIME_FIELDS
from cerlab.live.sources import Line, Place, Report
from cerlab.readers.tables.filling import flat
from cerlab.readers.tables.names import words
from cerlab.readers.tables.sheet import ROW, Sheet
from cerlab.readers.tables.stretch import StretchReader

ENOUGH_LINES = 20  # If so many first lines cannot be used, the fault lies with the hints or the feed, not with them.
NAMING_FIELDS = {"event", "track"}  # Records that have one are of several kinds, each with fields of its own.
_FIRST_KEPT, _LAST_KEPT = 50, 150  # The lines of the sample.
_LONGEST_LINE = 1_000_000
_LONGEST_SAMPLED = 2_000
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")
_OUTER_QUOTE = re.compile(rb'(?:^|[,;|\t ])"|"(?:$|[,;|\t])')  # One that begins or ends a cell.
_NUMBER = r"^\s*[+-]?(?:[\d,' ]*\.?\d+|[\d.]*,\d+)(?:[eE][+-]?\d+)?\s*$"  # With either decimal mark.
_ROW_NUMBER = re.compile(r" \(first in row \d+\)| in row \d+")  # Those of a stretch mean nothing to the user.

Outcome: TypeAlias = Record | Unreadable


class Parser:
    """Gives the records of lines, by a `reader` and from a `place` on. A line's topic goes in the `topic_field`.

    `trouble` says why lines are waiting, or is empty. A source that `has_one_sender`, such as a file, need not name it.
    A record's time is called `time`, unless the source calls it by one of the `time_fields`.
    """

    def __init__(
        self,
        reader: StretchReader,
        place: Place,
        report: Report,
        *,
        topic_field: str | None,
        time_fields: Collection[str],
        has_one_sender: bool,
    ) -> None:
        self.trouble = ""
        self._reader, self._report = reader, report
        self._topic_field, self._time_fields, self._has_one_sender = topic_field, time_fields, has_one_sender
        self._sample, self._waiting = _from_json(place.get("sample", [])), _from_json(place.get("waiting", []))
        self._numeric: list[str] = place.get("numeric", [])  # The columns that hold numbers in the sample.
        self._settled: dict[str, Any] = {}
        self._settle(place.get("settled", {}))

    @property
    def place(self) -> Place:
        """All that it must remember."""
        lines = {"sample": _to_json(self._sample), "waiting": _to_json(self._waiting)}
        return lines | {"numeric": self._numeric, "settled": dict(self._settled)}

    def parse(self, lines: Sequence[Line]) -> list[Outcome]:
        """The records in the `lines` and in any that were waiting. Raises if they need other hints."""
        outcomes: list[Outcome] = []
        sound = []
        for line in lines:
            try:
                sound += self._as_json(line) if line.header is None else [_as_row(line)]
            except _BadLineError as fault:
                outcomes.append(_unreadable(line, str(fault)))
        if not sound and (self.trouble or not self._waiting):
            return outcomes
        sound, self._waiting, self.trouble = self._waiting + sound, [], ""
        for header, run in groupby(sound, lambda line: line.header):
            alike = list(run)
            outcomes += self.give_up()
            if self._sample and self._sample[0].header != header:
                self._sample, self._numeric = [], []
            outcomes += self._isolating(alike) if self._sample else self._first(alike)
        return outcomes

    def give_up(self) -> list[Unreadable]:
        """The lines that were waiting for more like them, which will not come."""
        lost = [_unreadable(line, self.trouble) for line in self._waiting]
        self._waiting, self.trouble = [], ""
        return lost

    def _as_json(self, line: Line) -> list[Line]:
        """A line of flat JSON for each record in a message, which may hold a list of them."""
        _refuse_if_long(line)
        try:
            found = json.loads(line.text)
            records = found if isinstance(found, list) else [found]
            if not all(isinstance(record, dict) for record in records):
                raise _BadLineError("It is neither a JSON object nor a list of them.")
            topic = {self._topic_field: line.topic} if self._topic_field and line.topic else {}
            return [Line(json.dumps(topic | dict(flat(record)), ensure_ascii=False).encode()) for record in records]
        except (ValueError, RecursionError) as error:
            raise _BadLineError(f"It is not JSON: {error}.") from None

    def _first(self, lines: list[Line]) -> list[Outcome]:
        """With no good line to go by, one cannot be blamed."""
        try:
            return self._read(lines)
        except CerlabError as error:
            problem = _ROW_NUMBER.sub("", str(error))
        header = lines[0].header
        if len(lines) >= ENOUGH_LINES or (header and not self._is_readable(header)):
            advice = "" if header is None else f" They were read with header={self._reader.hints.header}."
            raise DataError(problem + advice)
        self._waiting, self.trouble = lines, f"{problem} They wait for further lines, which may settle it."
        return []

    def _is_readable(self, header: bytes) -> bool:
        try:
            self._reader.text(header)
        except CerlabError:
            return False
        return True

    def _isolating(self, lines: list[Line]) -> list[Outcome]:
        """Halves the lines until those that cannot be read are alone."""
        try:
            return self._read(lines)
        except CerlabError as error:
            if len(lines) == 1:
                return [_unreadable(lines[0], self._plain(str(error)))]
        half = len(lines) // 2
        return self._isolating(lines[:half]) + self._isolating(lines[half:])

    def _read(self, lines: list[Line]) -> list[Outcome]:
        return list(chain.from_iterable(self._by_line(lines)))

    def _by_line(self, lines: list[Line]) -> list[list[Outcome]]:
        """The outcomes of each line.

        A garbled number, or a first id with a letter, makes text of a whole numeric column. Lines with such a cell
        are read apart and stay out of the sample, so that all others keep their numbers.
        """
        sheet, first_row = self._sheet(lines)
        spoiled = [name for name in self._numeric if sheet.frame.schema.get(name) == pl.String]
        for name in spoiled:
            odd_rows = set(sheet.frame[ROW].filter(~sheet.frame[name].str.contains(_NUMBER)))
            is_odd = [row in odd_rows for row in range(first_row, first_row + len(lines))]
            if any(is_odd) and not all(is_odd):
                plain = iter(self._by_line([line for line, apart in zip(lines, is_odd, strict=True) if not apart]))
                odd = iter(self._by_line(list(compress(lines, is_odd))))
                return [next(odd if apart else plain) for apart in is_odd]
        outcomes, good = self._outcomes(lines, sheet, first_row)
        if not spoiled:
            self._learn(sheet, good)
        self._tell(sheet)
        return outcomes

    def _sheet(self, lines: list[Line]) -> tuple[Sheet, int]:
        """The sample and the lines as they are read together, and the row of the first of the lines."""
        header, everything = lines[0].header, self._sample + lines
        if header is None:
            sheet = self._reader.records([json.loads(line.text) for line in everything])
        else:
            sheet = self._reader.text(header + b"".join(line.text + b"\n" for line in everything))
        if self._reader.rows == "fixes":
            self._check_vehicle(sheet)
        return sheet, len((header or b"").splitlines()) + len(self._sample) + 1

    def _outcomes(self, lines: list[Line], sheet: Sheet, first_row: int) -> tuple[list[list[Outcome]], list[Line]]:
        """Those of each line, and the lines that are good for the sample."""
        new = sheet.frame.filter(sheet.frame[ROW] >= first_row)
        rows = dict(zip(new[ROW], new.drop(ROW).iter_rows(named=True), strict=True))
        reasons = {row: reason for aside in sheet.asides for row, reason in aside["row", "reason"].rows()}
        if not self._sample and first_row not in rows:
            _refuse_if_header(lines[0], sheet, first_row)
        by_line, good = [], []
        for number, line in enumerate(lines, first_row):
            row, reason = rows.get(number), reasons.get(number)
            outcomes: list[Outcome] = []
            if row is None and not (reason or self._sample) and _has_units(line, sheet):
                good.append(line)
            elif row is None:
                outcomes.append(_unreadable(line, f"It is no record: {reason or 'it holds no values'}."))
            else:
                if reason and (line.header is not None or self._reader.rows != "records"):
                    outcomes.append(_unreadable(line, f"It counts without one cell, which is {reason}."))
                elif len(line.text) <= _LONGEST_SAMPLED or not (self._sample or good):
                    good.append(line)
                outcomes.append(self._record(row, line, sheet, has_stray=bool(reason)))
            by_line.append(outcomes)
        return by_line, good

    def _record(self, row: dict[str, Any], line: Line, sheet: Sheet, has_stray: bool) -> Record:
        if self._reader.rows != "records":
            return row
        record = _with_own_values(row, json.loads(line.text), has_stray) if line.header is None else _without_gaps(row)
        for name in self._time_fields:
            if sheet.decisions.get("time") == f"from {name!r}":
                record[name] = record.pop("time")
        return record

    def _check_vehicle(self, sheet: Sheet) -> None:
        """A whole file can show that it is of one vehicle. Its first lines cannot."""
        if "vehicle" in sheet.hints.columns or not sheet.decisions["vehicle"].startswith("no column"):
            return
        if not self._has_one_sender or not sheet.has_header or ["id"] in map(words, sheet.columns):
            raise sheet.error(
                "it is not clear whose fixes they are. Name the field with vehicle=, such as vehicle='id'. If a "
                "wildcard in the topic stands for it, give topic_field='vehicle'. If all are of one, give "
                "vehicle=False."
            )

    def _learn(self, sheet: Sheet, good: list[Line]) -> None:
        sample = self._sample + good
        self._sample = sample[:_FIRST_KEPT] + sample[_FIRST_KEPT:][-_LAST_KEPT:]
        self._settle({"day_first": sheet.day_first, "speed_unit": sheet.speed_unit})
        self._numeric = [name for name, dtype in sheet.frame.schema.items() if dtype.is_numeric()]

    def _tell(self, sheet: Sheet) -> None:
        for note, is_harmless in sheet.notes.items():
            if not is_harmless and " set aside: " not in note:
                self._report(f"{sheet.name}: {_ROW_NUMBER.sub('', note)}")

    def _settle(self, shown: dict[str, Any]) -> None:
        """What lines have shown once stays so, when they have left the sample."""
        hints = self._reader.hints
        new = {name: value for name, value in shown.items() if value is not None and getattr(hints, name) is None}
        self._settled |= new
        self._reader.hints = replace(hints, **new)

    def _plain(self, problem: str) -> str:
        return _ROW_NUMBER.sub("", problem).replace(f"{self._reader.name}: ", "It cannot be read: ")


class _BadLineError(Exception):
    """A line that would spoil the reading of those around it."""


def _as_row(line: Line) -> Line:
    _refuse_if_long(line)
    if line.text.removeprefix(BOM_UTF8) in (line.header or b"").removeprefix(BOM_UTF8).splitlines():
        raise _BadLineError("It repeats the header.")
    if _CONTROL.search(line.text):
        raise _BadLineError("It is not text.")
    if line.text.count(b'"') % 2 and _OUTER_QUOTE.search(line.text):
        raise _BadLineError("A quotation mark has no partner on its line.")
    return line


def _refuse_if_header(line: Line, sheet: Sheet, row: int) -> None:
    """A first `line` of words, under a header that leaves columns unnamed, is the true header."""
    has_unnamed = any(re.fullmatch(r"column_\d+", name) for name in sheet.columns)
    is_words = (sheet.separator or ",").encode() in line.text and not re.search(rb"(?<!\w)\d", line.text)
    if line.header and has_unnamed and is_words and not _has_units(line, sheet):
        raise sheet.error(f"line {row} seems to be the header. Give header={row}.")


def _has_units(line: Line, sheet: Sheet) -> bool:
    """Whether a line that gave no row is the row of units under the header."""
    return any(unit.encode() in line.text for unit in sheet.units.values())


def _refuse_if_long(line: Line) -> None:
    if len(line.text) > _LONGEST_LINE:
        raise _BadLineError(f"It is past the limit of {_LONGEST_LINE:,} bytes.")


def _unreadable(line: Line, reason: str) -> Unreadable:
    return Unreadable(line.text.decode(errors="backslashreplace"), reason)


def _with_own_values(row: dict[str, Any], given: dict[str, Any], has_stray: bool) -> dict[str, Any]:
    """The `row` with the fields that JSON has `given`, in their order.

    A field may be a number in one kind of record and a word in the next. The reader then makes text of the numbers,
    or takes the word for a stray one, and both are undone here.
    """
    times = {name: row[name] for name in TIME_FIELDS if row.get(name) is not None}
    values: dict[str, Any] = {"end": None} if "start" in times else {}
    for name, value in given.items():
        if name in row:
            is_own = has_stray and row[name] is None if isinstance(value, str) else row[name] is not None
            values[name] = value if is_own else row[name]
    return values | times


def _without_gaps(row: dict[str, Any]) -> dict[str, Any]:
    """In a table of several kinds of record, each leaves the others' columns empty."""
    if NAMING_FIELDS.isdisjoint(row):
        return row
    return {name: value for name, value in row.items() if value is not None or (name == "end" and "start" in row)}


def _to_json(lines: list[Line]) -> list[Any]:
    """Runs of lines, each with its header. Latin-1 spells any bytes."""
    runs = groupby(lines, lambda line: line.header)
    return [
        (None if header is None else header.decode("latin-1"), [line.text.decode("latin-1") for line in run])
        for header, run in runs
    ]


def _from_json(runs: list[Any]) -> list[Line]:
    return [
        Line(text.encode("latin-1"), None if header is None else header.encode("latin-1"))
        for header, texts in runs
        for text in texts
    ]
