"""Episodes as tables for files: `fluent`, the arguments, `value`, the times, and then any measures."""

from collections.abc import Sequence

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.intervals import with_duration
from cerlab.core.results import BaseResult
from cerlab.core.spreadsheet import free_name, plain_column
from cerlab.fleet import FleetResult
from cerlab.views.episodes import Episodes

_KEY = ["fluent", "args", "value", "start", "end"]
_CORRECTION = ["former_start", "former_end", "cause"]  # What the player knows of an episode beside its `change`.


def episode_table(result: BaseResult) -> pl.DataFrame:
    """All the episodes of a `result`: `fluent`, then the columns of `result[fluent]`."""
    frames = _frames(result, result.fluents)
    if not frames or len(frames) < len(result.fluents):
        return result.intervals
    return _stacked([(frame.select(fluent=pl.repeat(name, pl.len())), frame) for name, frame in frames.items()])


def shown_table(result: BaseResult, episodes: Episodes) -> pl.DataFrame:
    """The `episodes` that a view shows of a `result`, as in `episode_table` and with any `change`.

    Derived events and lost episodes are not in `result[fluent]`, so they have no measures.
    """
    marks = [name for name in ("change", *_CORRECTION) if episodes.changes and name in episodes.table.columns]
    shown = episodes.table.select(*_KEY, *marks)
    by_fluent = shown.partition_by("fluent", as_dict=True)
    names = list(dict.fromkeys(str(name) for (name,) in by_fluent)) or result.fluents[:1]
    frames, parts = _frames(result, names), []
    for name in names:
        others = by_fluent.get((name,), shown.clear())
        frame = frames.get(name)
        if frame is not None and name in result.fluents:
            keys = _keys(name, frame).cast(shown.select(_KEY).schema)
            own = keys.with_row_index("row").join(others.unique(_KEY), on=_KEY, nulls_equal=True).sort("row")
            parts.append((own.select("fluent", *marks), frame[own["row"]]))
            others = others.join(keys, on=_KEY, how="anti", nulls_equal=True, maintain_order="left")
        if others.height:
            parts.append((others.select("fluent", *marks), _unmeasured(others, frame, name in result.fluents)))
    return _stacked(parts) if parts else shown


def before_value(table: pl.DataFrame) -> list[str]:
    """The columns of a `table` of episodes that hold their fluent and its arguments."""
    return table.columns[: table.columns.index("value")]


def _frames(result: BaseResult, names: Sequence[str]) -> dict[str, pl.DataFrame]:
    frames = {}
    for name in names:
        try:
            frames[name] = _with_place_names(result[name], result)
        except DataError:  # A name with several arities has no one frame, nor has one that only a baseline knows.
            continue
    return frames


def _with_place_names(episodes: pl.DataFrame, result: BaseResult) -> pl.DataFrame:
    """A fleet's `place` is a row of its stations, which the reader of a file does not have. So it gets a name too."""
    if not isinstance(result, FleetResult) or result.stations is None or "value" not in episodes.columns:
        return episodes
    if "place" not in episodes.columns or "place" in before_value(episodes):
        return episodes
    stations = result.stations
    names = [_as_text(column) for column in stations if column.name.lower() == "name"]
    position = pl.format("{}, {}", *(pl.col(name).cast(pl.Float64).round(5) for name in ("lat", "lon")))
    labels = stations.select(pl.coalesce(*names, position)).to_series()
    rows = episodes["place"].cast(pl.Int64, strict=False)  # The fixes may have come with a `place` of their own.
    places = rows.replace_strict(range(len(labels)), labels, default=None, return_dtype=pl.String)
    after_place = episodes.columns.index("place") + 1
    return episodes.clone().insert_column(after_place, places.alias(free_name("place_name", episodes.columns)))


def _keys(fluent: str, frame: pl.DataFrame) -> pl.DataFrame:
    """The episodes in a fluent's `frame`, laid out as `result.intervals`."""
    texts = [pl.lit(_as_text(frame[name])) for name in before_value(frame)]
    args = pl.concat_list(texts).list.drop_nulls() if texts else pl.lit([], pl.List(pl.String))
    bounds = frame.select(pl.col("value").cast(pl.String), "start", "end")
    return bounds.with_columns(fluent=pl.lit(fluent), args=args).select(_KEY)


def _unmeasured(rows: pl.DataFrame, like: pl.DataFrame | None, is_fluent: bool) -> pl.DataFrame:
    """Some `rows` of intervals, with the columns for arguments that a frame which they are `like` has."""
    bounds = with_duration(rows.select("value", "start", "end"))
    if like is None:
        return bounds.insert_column(0, rows["args"])
    names = before_value(like) if is_fluent else like.columns[: like.columns.index("time")]
    if (rows["args"].list.len() > len(names)).any():
        return bounds.insert_column(0, rows["args"])
    for at, name in enumerate(names):
        texts = rows["args"].list.get(at, null_on_oob=True)
        typed = texts.cast(like.schema[name], strict=False) if like.schema[name].is_numeric() else texts
        column = typed if typed.count() == texts.count() else texts
        bounds.insert_column(at, column.alias(free_name(name, bounds.columns)))
    return bounds


def _stacked(parts: list[tuple[pl.DataFrame, pl.DataFrame]]) -> pl.DataFrame:
    """One table from `parts`, each our own columns and a frame of episodes. The data's names give way to ours."""
    ours = parts[0][0].columns
    taken = {*ours, *(name for _, frame in parts for name in frame.columns)}
    renamed = {name: free_name(name, taken) for name in ours}
    frames = [frame.rename(renamed, strict=False).cast({"value": pl.String}) for _, frame in parts]
    table = pl.concat(_in_shared_types(frames), how="diagonal_relaxed")
    arguments = dict.fromkeys(name for frame in frames for name in before_value(frame))
    fluent, *marks = pl.concat(own for own, _ in parts)
    theirs = [table[name] for name in dict.fromkeys([*arguments, "value", "start", "end", *table.columns])]
    return pl.DataFrame([fluent, *theirs, *marks])


def _in_shared_types(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """The `frames`, with text in each column that is of one kind in one of them and of another in the next."""
    kinds: dict[str, set[object]] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            if dtype != pl.Null:
                kinds.setdefault(name, set()).add("number" if dtype.is_numeric() else dtype)
    mixed = {name for name, found in kinds.items() if len(found) > 1} - {"start", "end", "duration"}
    return [frame.with_columns(_as_text(column) for column in frame if column.name in mixed) for frame in frames]


def _as_text(column: pl.Series) -> pl.Series:
    return plain_column(column).cast(pl.String)
