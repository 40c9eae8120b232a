"""`by=`: the columns on which records must agree, as one small number for each record."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import Ints
from cerlab.esp.fields import explained, fields
from cerlab.esp.track import Track

By: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr] | None


def key_columns(by: object) -> list[Any]:
    """The names, paths or expressions in a `by=`, which may be None, one of them or a list."""
    if by is None:
        return []
    return list(by) if isinstance(by, list | tuple) else [by]


def select(track: Track, columns: object) -> pl.DataFrame:
    """The named columns, paths or expressions, under their numbers."""
    known = fields(track.frame.schema)
    chosen = []
    for column in key_columns(columns):
        if isinstance(column, pl.Expr):
            chosen.append(column)
        elif str(column) in known:
            chosen.append(known[str(column)])
        else:
            raise DataError(f"{track.name} has no column {column!r}.{did_you_mean(str(column), known)}")
    with explained(f"by= fails on {track.name}"):
        return pl.DataFrame({str(n): track.frame.with_columns(key=key)["key"] for n, key in enumerate(chosen)})


def key_codes(tracks: Sequence[Track], by: By, *, nulls_equal: bool = False) -> list[Ints]:
    """For each record a small number that stands for its key; -1 if the key is null and so equals no other."""
    if not key_columns(by) or not any(len(track) for track in tracks):
        return [np.zeros(len(track), np.int64) for track in tracks]
    categories = pl.selectors.by_dtype(pl.Categorical) | pl.selectors.enum()
    keys = [select(track, by).cast({categories: pl.String}) for track in tracks if len(track)]
    for name in keys[0].columns:
        types = {frame[name].dtype for frame in keys if frame[name].null_count() < frame.height}
        if pl.String() in types and len(types) > 1:
            raise DataError(f"The key {by!r} is text in one track and not in another. Cast one of them.")
    with explained(f"The key {by!r} cannot be compared"):
        codes = _numbered(pl.concat(keys, how="vertical_relaxed"), nulls_equal)
    flat = codes.cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    return np.split(flat, np.cumsum([len(track) for track in tracks[:-1]], dtype=np.int64))


def _numbered(keys: pl.DataFrame, nulls_equal: bool) -> pl.Series:
    first = keys.to_series()
    if keys.width == 1 and first.dtype.is_integer() and first.is_between(0, len(first) - 1).all(ignore_nulls=False):
        return first  # Small numbers can stand for themselves.
    known = keys.unique().with_row_index("code")
    return keys.join(known, on=keys.columns, how="left", nulls_equal=nulls_equal, maintain_order="left")["code"]
