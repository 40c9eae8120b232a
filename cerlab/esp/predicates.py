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


class Expression:
    """A Polars expression over the columns of one record, or over the structs `record0`, `record1`... of a group."""

    allowance = 10.0  # Candidates that it may test for each row of the output limit.

    def __init__(self, expression: pl.Expr) -> None:
        self.expression = expression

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
            passed = frame.with_columns(passed=self.expression)["passed"]
            # Candidates are tested in batches, so a mean or a shift over them would give arbitrary answers.
            if len(tracks) > 1 and not self._is_row_by_row(frame, passed):
                raise DataError("where= must judge each match alone. Put a mean, rank or shift in a column beforehand.")
        if passed.dtype not in (pl.Boolean, pl.Null):
            raise DataError(f"where= must give true or false, not {passed.dtype}.")
        return passed.cast(pl.Boolean).fill_null(False).to_numpy()

    def _is_row_by_row(self, frame: pl.DataFrame, passed: pl.Series) -> bool:
        """Polars also doubts harmless expressions, such as `is_in` a series, so those are tried on single rows."""
        rows = range(0, len(frame), len(frame) // 20 + 1)
        return self.expression.meta.is_row_separable(schema=frame.schema) or all(
            frame[row].with_columns(passed=self.expression)["passed"][0] == passed[row] for row in rows
        )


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
