"""Some rows of a feed, which are in memory, read as a file with them would be."""

from collections.abc import Callable, Sequence
from typing import Any

from cerlab.readers.tables import gps
from cerlab.readers.tables.delimited import read_delimited
from cerlab.readers.tables.files import as_lines
from cerlab.readers.tables.filling import Record, fill
from cerlab.readers.tables.hints import Hints
from cerlab.readers.tables.load import interpreted
from cerlab.readers.tables.read import GPS_HINTS, RFID_HINTS, to_reads, to_table
from cerlab.readers.tables.sheet import Sheet

_KINDS: dict[str, tuple[list[str], Callable[[Sheet], None]]] = {
    "records": ([], to_table),
    "fixes": (GPS_HINTS, gps.to_fixes),
    "reads": (RFID_HINTS, to_reads),
}


class StretchReader:
    """Reads `rows` that are "records", "fixes" or "reads" with the `hints` of `read_table`, `read_gps`, `read_rfid`.

    It warns of nothing: the sheet that it gives has the notes, and each row's number. Messages call the rows by
    their `name`, and the `label` names a vehicle that no column does.
    """

    def __init__(self, name: str, label: str, hints: dict[str, Any], rows: str) -> None:
        self.name, self.rows = name, rows
        own_hints, self._interpret = _KINDS[rows]
        self.hints = Hints.check(hints, own_hints)
        self._label = label

    def text(self, data: bytes) -> Sheet:
        """A text table. Its rows are numbered as its lines are."""
        return self._read("text table", lambda sheet: read_delimited(sheet, as_lines(sheet, data)))

    def records(self, records: Sequence[Record]) -> Sheet:
        """Flat records from JSON, numbered from 1."""
        return self._read("JSON", lambda sheet: fill(sheet, list(records)))

    def _read(self, form: str, read_cells: Callable[[Sheet], None]) -> Sheet:
        def read(sheet: Sheet) -> None:
            read_cells(sheet)
            self._interpret(sheet)

        return interpreted(Sheet(self.name, self._label, self.hints, decisions={"format": form}), read)
