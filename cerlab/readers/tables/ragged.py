"""Rows that do not fit their header: another separator above than below, and separators in unquoted text."""

from cerlab.readers.tables.layout import Rows, column_kinds, extent, kind_of
from cerlab.readers.tables.names import rank, words

SEPARATORS = "\t;|,"
_PROSE = {"address", "adresse", "anschrift", "description", "comment", "comments", "note", "notes", "remark"}
_PROSE |= {"remarks", "message", "text", "location", "place"}


def with_header_split(rows: Rows, separator: str) -> Rows:
    """The rows, with a header split at its own separator if that gives it just the width of the data."""
    first = next((at for at, row in enumerate(rows) if len(row) > 1), 0)
    if not first or len(rows[first - 1]) != 1 or "date" not in map(kind_of, rows[first]):
        return rows
    for other in SEPARATORS.replace(separator, ""):
        names = [name.strip() for name in rows[first - 1][0].split(other)]
        fits_the_data_too = all(separator.join(row).count(other) + 1 == len(names) for row in rows[first:] if any(row))
        is_no_title = len(names) > 2 or any(rank(name, "time") for name in names)
        if len(names) == len(rows[first]) and is_no_title and not fits_the_data_too:
            return [*rows[: first - 1], names, *rows[first:]]
    return rows


class Spill:
    """Mends rows that are too long because a column of text, such as an address, holds the separator."""

    def __init__(self, names: list[str], body: Rows, separator: str) -> None:
        self.width, self.joint = len(names), f"{separator} "
        fitting = [row for row in body if extent(row) <= self.width]
        self.kinds = column_kinds(fitting) if fitting else {}
        texts = [at for at in range(self.width) if at not in self.kinds]
        long = [row for row in body if extent(row) > self.width]
        possible = [at for at in texts if 2 * sum(self._fits(row, at) for row in long) >= len(long)]
        if len(possible) > 1 or not fitting:
            possible = [at for at in possible if _PROSE.intersection(words(names[at]))]
        # The column that holds the separator, if the rows leave only one.
        self.column = possible[0] if len(possible) == 1 else None

    def mended(self, row: list[str]) -> list[str] | None:
        """The row with its extra cells joined, or None if the other cells would not fit their columns."""
        return self._joined(row, self.column) if self.column is not None and self._fits(row, self.column) else None

    def _joined(self, row: list[str], at: int) -> list[str]:
        after = at + 1 + len(row) - self.width
        return [*row[:at], self.joint.join(row[at:after]), *row[after:]]

    def _fits(self, row: list[str], at: int) -> bool:
        has_words = "text" in map(kind_of, row[at : at + 1 + len(row) - self.width])
        joined = self._joined(row, at)
        return has_words and all(kind_of(joined[column]) in (kind, "missing") for column, kind in self.kinds.items())
