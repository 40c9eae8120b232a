"""A wide table as signals: an event `name(Entity, Value)` for each of its columns."""

import polars as pl

from cerlab.core.columns import Column, Frame, Times, check, is_pattern, to_frame
from cerlab.core.errors import DataError, did_you_mean

ONLY_ENTITY = "all"  # What the readings are about, if no column says.
_TIMES = ("time", "start", "end", "arrival")  # The engine reads columns of these names as times.


def signals(table: Frame, by: str | None = None) -> dict[str, pl.DataFrame]:
    """Makes a signal of each column of a table, for rules to read by the column's name.

    Args:
        table: A Polars or pandas frame. Its times are in the column `time` or, failing that, in its only column of
            timestamps. A column `arrival` goes with every signal, for `replay`.
        by: The column that says whose readings a row holds, such as "vehicle". Without it, there is one entity, "all".

    Returns:
        The events for `recognize` or `Monitor.push`: by the name of each other column, a frame of `time`, the entity
        and the value. Empty cells and NaN are left out, and so are columns of lists or records.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> table = pl.DataFrame({"time": [1, 2], "tank": ["a", "a"], "ph": [7.1, None], "level": [40, 42]})
        >>> events = cerlab.signals(table, by="tank")
        >>> events["ph"].rows(), events["level"].rows()
        ([(1, 'a', 7.1)], [(1, 'a', 40), (2, 'a', 42)])
    """
    frame = to_frame(table, "The table")
    if by is not None and not isinstance(by, str):
        raise DataError(f"by names one column, not {by!r}. Join several into one first, as with pl.concat_str.")
    time = _time_column(frame)
    if by == time:
        raise DataError(f"by names the column of entities, but {by!r} holds the times.")
    frame = check(frame, "The table", **{time: Times()}, **({} if by is None else {by: Column()}))
    if by is None:
        _check_one_entity(frame, time)
    entities = pl.repeat(ONLY_ENTITY, len(frame), eager=True) if by is None else frame[by]
    entity_label = "entity" if by is None or by in _TIMES else by
    shared = {"time": frame[time], entity_label: entities}
    if "arrival" in frame.columns and "arrival" not in (time, by):
        shared["arrival"] = frame["arrival"]
    found = {}
    for column in frame.get_columns():
        if column.name in (time, by, "arrival") or column.dtype.is_nested():
            continue
        label = "reading" if is_pattern(column.name) or column.name in (*_TIMES, entity_label) else column.name
        values = column.alias(label)
        values = values.fill_nan(None) if values.dtype.is_float() else values
        found[column.name] = pl.DataFrame(shared | {label: values}).filter(values.is_not_null())
    return found


def _check_one_entity(frame: pl.DataFrame, time: str) -> None:
    """The readings of several entities would pass for one signal that jumps about."""
    times = frame[time].n_unique()
    if 2 * times > len(frame):
        return
    for column in frame.get_columns():
        if _tells_apart(column, frame[time], times):
            raise DataError(
                f"The table has several rows for a time, which differ in {column.name!r}. "
                f"Say whose readings they are, as in by={column.name!r}, or drop that column."
            )


def _tells_apart(column: pl.Series, time: pl.Series, times: int) -> bool:
    """Whether a column looks like that of the entities, in a table that has so many distinct `times`."""
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text or column.dtype.is_integer()):
        return False
    pairs = pl.DataFrame({"time": time, "entity": column}).n_unique()
    # Whole numbers may also be readings. Those would not each occur at most times, and never twice at one.
    is_like_ids = is_text or (pairs == len(column) and column.n_unique() * times < 2 * pairs and times > 2)
    return is_like_ids and pairs >= 2 * times > 0


def _time_column(frame: pl.DataFrame) -> str:
    if "time" in frame.columns:
        return "time"
    stamped = [name for name, dtype in frame.schema.items() if dtype in (pl.Datetime, pl.Date)]
    if len(stamped) != 1:
        hint = did_you_mean("time", frame.columns)
        raise DataError(f"The table needs a column 'time'. Rename its column of times, or use cerlab.read_table.{hint}")
    return stamped[0]
