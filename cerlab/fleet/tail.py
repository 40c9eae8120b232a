"""The rows that have been appended to a CSV file since it was last read."""

import os
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from cerlab.core.errors import DataError
from cerlab.readers import read_gps


class Bookmark(NamedTuple):
    """How many bytes were read, and a digest of the last of them, which shows whether the file was replaced."""

    offset: int
    digest: str


def read_appended(
    path: Path, bookmark: Bookmark | None, hints: dict[str, Any]
) -> tuple[pl.DataFrame | None, Bookmark | None]:
    """The fixes in the whole lines after the bookmark, if there are any, and the next bookmark."""
    hints = {"header": 1} | hints  # a stretch of rows cannot show where the file's header is
    if not isinstance(hints["header"], int):
        raise DataError(f"header= takes a row number, or False, not {hints['header']!r}.")
    try:
        with path.open("rb") as file:
            header = b"".join(file.read(2**16).splitlines(keepends=True)[: hints["header"]])
            is_same_file = bookmark is not None and bookmark.digest == _digest(file, bookmark.offset)
            offset = bookmark.offset if bookmark and is_same_file else len(header)
            file.seek(offset)
            lines = file.read()
            lines = lines[: max(lines.rfind(b"\n"), lines.rfind(b"\r")) + 1]  # the last may be half written
            if not lines.strip():
                return None, bookmark
            offset += len(lines)
            bookmark = Bookmark(offset, _digest(file, offset))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    with tempfile.TemporaryDirectory() as folder:
        stretch = Path(folder, path.name)  # a file without a vehicle column names its vehicle
        stretch.write_bytes(header + lines)
        try:
            return read_gps(stretch, **hints), bookmark
        except DataError as error:
            problem = str(error).replace(os.fspath(stretch), f"The new rows of {path}")
            raise DataError(f"{problem} They were read with header={hints['header']}.") from None


def _digest(file: BinaryIO, end: int) -> str:
    file.seek(max(end - 256, 0))
    return sha256(file.read(min(end, 256))).hexdigest()
