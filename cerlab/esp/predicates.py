"""`where=`: a Polars expression or a Lua script as a test of many groups at once."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

import polars as pl

from cerlab.errors import DataError
from cerlab.esp.clock import Ints, Mask
from cerlab.esp.lua import Lua
from cerlab.esp.track import Track, explained

Where: TypeAlias = pl.Expr | Lua | None


class Predicate(Protocol):
    allowance: float  # Candidates that it may test for each row of the output limit.

    def __call__(self, tracks: Sequence[Track], rows: Sequence[Ints], *, dropping: bool = False) -> Mask:
        """Whether each group passes. With `dropping`, pairs that hold an earlier pass's second row may be skipped."""


class Expression:
    allowance = 10.0

    def __init__(self, expression: pl.Expr) -> None:
        self.expression = expression

    def __call__(self, tracks: Sequence[Track], rows: Sequence[Ints], *, dropping: bool = False) -> Mask:
        records = {f"record{n}": track.frame[rows[n]].to_struct() for n, track in enumerate(tracks)}
        if len(tracks) == 1:
            frame, columns = tracks[0].frame[rows[0]], ", ".join(tracks[0].frame.columns)
            frame = frame if "record0" in frame.columns else frame.with_columns(**records)
        else:
            frame = pl.DataFrame(records)
            columns = "; ".join(f"record{n} with {', '.join(track.frame.columns)}" for n, track in enumerate(tracks))
        with explained(f"where= sees {columns} (reach inside a record with esp.field('record0.name')), and fails"):
            passed = frame.with_columns(passed=self.expression)["passed"]
        if passed.dtype not in (pl.Boolean, pl.Null):
            raise DataError(f"where= must give true or false, not {passed.dtype}.")
        return passed.cast(pl.Boolean).fill_null(False).to_numpy()


def to_predicate(where: object) -> Predicate | None:
    if isinstance(where, Lua):
        return where.start()
    if isinstance(where, pl.Expr):
        return Expression(where)
    if where is not None:
        raise DataError(f"where= takes a Polars expression or an esp.Lua script, not {type(where).__name__}.")
    return None
