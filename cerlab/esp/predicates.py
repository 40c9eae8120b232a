"""`where=`: a Polars expression or a Lua script as a test of many groups at once."""

from collections.abc import Sequence
from typing import TypeAlias

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.intervals import Ints
from cerlab.esp.fields import explained
from cerlab.esp.kernels import Mask
from cerlab.esp.lua import Lua, Script
from cerlab.esp.track import Track

Where: TypeAlias = pl.Expr | Lua | None

_TRIED = 20  # Rows of a batch on which a doubtful expression is tried alone.


class Expression:
    """A Polars expression over the columns of one record, or over the structs `record0`, `record1`... of a group."""

    allowance = 10.0  # Candidates that it may test for each row of the output limit.

    def __init__(self, expression: pl.Expr) -> None:
        self.expression = expression
        self._earlier: list[pl.DataFrame] = []  # The last few rows that it has judged, if Polars doubts it.

    def __call__(self, tracks: Sequence[Track], rows: Sequence[Ints], *, dropping: bool = False) -> Mask:
        """Whether each group passes. With `dropping`, pairs that hold an earlier pass's second row may be skipped."""
        records = {f"record{n}": track.frame[rows[n]].to_struct() for n, track in enumerate(tracks)}
        if len(tracks) == 1:
            frame = tracks[0].frame[rows[0]]
            columns = ", ".join(frame.columns)
            frame = frame if "record0" in frame.columns else frame.with_columns(**records)
        else:
            frame = pl.DataFrame(records)
            columns = "; ".join(f"record{n} with {', '.join(track.frame.columns)}" for n, track in enumerate(tracks))
        with explained(f"where= sees {columns} (reach inside a record with esp.field('record0.name')), and fails"):
            passed = self._judged(frame)
            if not self._judges_rows_alone(frame, may_be_whole=len(tracks) == 1):
                raise DataError("where= must judge each match alone. Put a mean, rank or shift in a column beforehand.")
        if passed.dtype not in (pl.Boolean, pl.Null):
            raise DataError(f"where= must give true or false, not {passed.dtype}.")
        return passed.cast(pl.Boolean).fill_null(False).to_numpy()

    def _judged(self, frame: pl.DataFrame) -> pl.Series:
        return frame.with_columns(passed=self.expression)["passed"]

    def _judges_rows_alone(self, frame: pl.DataFrame, *, may_be_whole: bool) -> bool:
        """Candidates and a stream's records come in batches, over which a mean or a shift would be arbitrary.

        Polars also doubts harmless expressions, such as `is_in` a series. So rows are tried both alone and together,
        also with earlier ones, since a batch may have just one. Only a first batch that `may_be_whole` is spared.
        """
        if self.expression.meta.is_row_separable(schema=frame.schema):
            return True
        is_spared = may_be_whole and not self._earlier
        together = pl.concat([*self._earlier, frame], how="diagonal_relaxed")
        self._earlier = [together.tail(_TRIED)]
        if is_spared:
            return True
        passed, rows = self._judged(together), range(0, len(together), len(together) // _TRIED + 1)
        return all(self._judged(together[row])[0] == passed[row] for row in rows)


Predicate: TypeAlias = Expression | Script


def to_predicate(where: object) -> Predicate | None:
    """The test that a user's `where=` stands for. A script is started here."""
    if isinstance(where, Lua):
        return Script(where)
    if isinstance(where, pl.Expr):
        return Expression(where)
    if where is not None:
        raise DataError(f"where= takes a Polars expression or an esp.Lua script, not {type(where).__name__}.")
    return None
