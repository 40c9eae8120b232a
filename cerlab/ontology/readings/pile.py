"""A frame that grows by a few rows at a time."""

import polars as pl

_MOST_PARTS = 100  # A frame far outweighs its row, so the parts are joined from time to time.


class Pile:
    """Rows with the columns of an `empty` frame. With `most`, only so many of the last are kept."""

    SAVED = ("frame",)

    def __init__(self, empty: pl.DataFrame, most: int | None = None) -> None:
        self._parts, self._most = [empty], most
        self._added = 0  # Since the parts were last joined.

    @property
    def frame(self) -> pl.DataFrame:
        """The rows, in the order in which they were added."""
        return self._last_of(pl.concat(self._parts))

    @frame.setter
    def frame(self, rows: pl.DataFrame) -> None:
        self._parts, self._added = [rows], 0

    def add(self, rows: pl.DataFrame) -> None:
        self._parts.append(rows)
        self._added += rows.height
        if len(self._parts) > _MOST_PARTS or (self._most is not None and self._added > self._most):
            self.frame = self.frame.rechunk()

    def _last_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self._most is None or rows.height <= self._most:
            return rows
        # A slice would share the buffers of its text with the rows that are dropped, and so keep them in memory.
        copy = rows.tail(self._most).write_ipc(None, compat_level=pl.CompatLevel.oldest())
        return pl.read_ipc(copy.getvalue())
