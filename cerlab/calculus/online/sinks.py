"""Where a monitor sends finished history."""

import os
from pathlib import Path

import polars as pl

from cerlab.core.errors import DataError


class FileSink:
    """A JSON Lines file. A checkpoint holds its length, so that a resumed monitor writes each row once."""

    def __init__(self, path: str | os.PathLike[str], length: int | None = None) -> None:
        self.path, self.length = Path(path).absolute(), length or 0
        found = self.path.stat().st_size if self.path.exists() else 0
        if length is None and found:
            raise DataError(f"The sink {path} already holds something. Name a new file, or resume with Monitor.load.")
        if found < self.length:
            raise DataError(f"The sink {path} is shorter than when the checkpoint was saved. Restore or replace it.")

    def __call__(self, rows: pl.DataFrame) -> None:
        try:
            with self.path.open("ab") as file:
                file.truncate(self.length)  # Rows past the checkpoint are about to be written again.
                written = file.write(rows.write_ndjson().encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise DataError(f"Cannot write to the sink {self.path}: {error.strerror}.") from None
        self.length += written
