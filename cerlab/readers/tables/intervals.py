"""Tables whose rows last from a start to an end."""

import re
from typing import NamedTuple

import polars as pl

from cerlab.readers.tables.cells import numbers, text_of
from cerlab.readers.tables.hints import MICROS
from cerlab.readers.tables.names import is_id, rank, time_unit_of, words
from cerlab.readers.tables.sheet import Sheet
from cerlab.readers.tables.time_columns import holds_days, kind_of_times
from cerlab.readers.tables.times import DECIMALS, convert, read_time

_STARTS = {"start", "starts", "started", "begin", "begins", "began", "beginning", "onset", "beginn", "inicio", "debut"}
_ENDS = {"end", "ends", "ended", "ending", "finish", "finished", "stop", "stopped", "offset", "ende", "fim", "fin"}
# With numbers under them, these are as often the two ends of a road or a pipe.
_FROM, _TO = {"from", "von", "since"}, {"to", "bis", "until", "till"}
_FILLERS = {"at", "on", "time", "date", "datetime", "timestamp", "ts", "dt", "utc", "local", "zeit", "datum"}
_DATED = ("stamp", "date", "clock", "epoch", "digits")


class Edges(NamedTuple):
    """The column of each edge, or those of its date and its clock."""

    start: list[str]
    end: list[str]


def read_times(sheet: Sheet, strict_clock: bool = False) -> None:
    """Make the column `time`, and any of `start`, `peak` and `end` that the table has.

    `strict_clock` is as for `read_time`.
    """
    edges = None if sheet.hints.time else _find_edges(sheet)
    if not edges:
        read_time(sheet, strict_clock=strict_clock)
        _read_moment(sheet, "peak")
        _read_moment(sheet, "end")
        return
    unit = time_unit_of(sheet, edges.start[0])
    if unit and not sheet.hints.time_unit and kind_of_times(sheet, edges.start[0]) == "number":
        for name in (*edges.start, *edges.end, *filter(lambda name: rank(name, "peak"), sheet.columns)):
            sheet.frame = sheet.frame.with_columns(_durations(sheet, name, time_unit_of(sheet, name) or unit))
    shares_date = edges.start[0] == edges.end[0]
    read_time(sheet, sources=edges.start, keep=edges.end[:1] if shares_date else [], strict_clock=strict_clock)
    _read_moment(sheet, "peak")
    if _put_moment(sheet, "end", edges.end, on_day_of_start=shares_date):
        at = sheet.frame.columns.index("time")
        sheet.put("start", sheet.frame["time"])
        sheet.frame = sheet.frame.drop("start").insert_column(at, sheet.frame["start"])
        sheet.decisions["start"] = sheet.decisions["time"]
        _restore_duration(sheet)


def _find_edges(sheet: Sheet) -> Edges | None:
    """Columns such as `started_at` and `finished_at`, unless the table has a time of its own beside them."""
    starts, ends = _sides(sheet, _STARTS | _FROM), _sides(sheet, _ENDS | _TO)
    subject = min(starts.keys() & ends.keys(), key=lambda subject: (len(subject), subject), default=None)
    if subject is None:
        return None
    start, end = _edge(sheet, starts[subject]), _edge(sheet, ends[subject])
    paired = {name for side in (starts, ends) for names in side.values() for name in names}
    others = {name: kind_of_times(sheet, name) for name in sheet.columns if rank(name, "time") and name not in paired}
    dates = [name for name in others if holds_days(sheet, name)]
    if dates and kind_of_times(sheet, start[0]) == "clock":
        return Edges([dates[0], *start], [dates[0], *end])
    own = [name for name in others if others[name] and name not in dates]
    if own == ["time"] and sheet.frame["time"].equals(sheet.frame[start[0]]):  # As `read_table` itself gives them.
        sheet.frame = sheet.frame.drop("time")
    elif own:
        return None
    return Edges(start, end)


def _sides(sheet: Sheet, markers: set[str]) -> dict[str, list[str]]:
    """The columns of times that have one of the words `markers`, by what else their names say, such as "trip"."""
    sides: dict[str, list[str]] = {}
    for name in sheet.columns:
        parts = words(re.sub(r"(?i)^(start|begin|end|stop)(?=time|date|zeit|datum)", r"\1_", name))
        found = markers.intersection(parts)
        if not found or is_id(name):
            continue
        rest = [word for word in parts if word not in found | _FILLERS]
        subject = " ".join(rest[:-1] if rest and time_unit_of(sheet, rest[-1]) else rest)
        column, kind = sheet.frame[name], kind_of_times(sheet, name)
        is_plain = not subject and (not found & (_FROM | _TO) or bool(_FILLERS.intersection(parts)))
        is_count = kind == "number" or column.dtype == pl.Duration or not column.count()
        if kind in _DATED or (is_plain and is_count):
            sides.setdefault(subject, []).append(name)
    return sides


def _edge(sheet: Sheet, names: list[str]) -> list[str]:
    by_kind = {kind_of_times(sheet, name): name for name in reversed(names)}
    date = by_kind.get("date") or by_kind.get("digits") or by_kind.get("stamp")
    return [date, by_kind["clock"]] if date and "clock" in by_kind else [by_kind.get("stamp", names[0])]


def _durations(sheet: Sheet, name: str, unit: str) -> pl.Series:
    """Numbers under a name such as `start_s`, which is how durations are saved as text."""
    return (numbers(sheet, name) * MICROS[unit]).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def _restore_duration(sheet: Sheet) -> None:
    """Episodes were saved with their `duration` in seconds, and the engines know it only as a duration."""
    if "duration_s" in sheet.columns and "duration" not in sheet.columns and sheet.frame["end"].dtype.is_temporal():
        sheet.put("duration", _durations(sheet, "duration_s", "s"), "duration_s")


def _read_moment(sheet: Sheet, role: str) -> None:
    """Make the column `end` or `peak`, if the table has one that holds times like those of `time`."""
    for name in filter(lambda name: rank(name, role) and not is_id(name), sheet.columns):
        column, kind = sheet.frame[name], kind_of_times(sheet, name)
        # A plain number is a time only beside starts that were plain numbers too.
        counted = role == "end" and "time unit" in sheet.decisions and (sheet.hints.time_unit or name.lower() == role)
        is_offset = column.dtype == pl.Duration and "time unit" in sheet.decisions
        is_count = (kind == "epoch" and role == "end") or (kind == "number" and counted)
        is_open = name.lower() == role == "end" and not column.count()
        is_clock = kind == "clock" and sheet.frame["time"].dtype == pl.Datetime
        is_time = kind in ("stamp", "date") or is_count or is_offset or is_open or is_clock
        if is_time and _put_moment(sheet, role, [name]):
            return


def _put_moment(sheet: Sheet, role: str, sources: list[str], on_day_of_start: bool = False) -> bool:
    """Make the column `role` from `sources`, if they hold the same kind of times as `time`."""
    starts, written = sheet.frame["time"], sheet.frame[sources[-1]]
    if not written.count():
        times = pl.repeat(None, len(starts), dtype=starts.dtype, eager=True)
    elif starts.dtype == pl.Datetime and kind_of_times(sheet, sources[0]) == "clock":
        times = _overnight(sheet, convert(sheet, sources, days=starts), role)
    else:
        times = convert(sheet, sources)
        times = _overnight(sheet, times, role) if on_day_of_start else times
    if {times.dtype, starts.dtype} == {pl.Int64(), pl.Float64()}:
        times, starts = times.cast(pl.Float64), starts.cast(pl.Float64)
        sheet.frame = sheet.frame.with_columns(starts)
        sheet.decisions["time unit"] = DECIMALS
    if times.dtype != starts.dtype:
        sheet.say(f"{sources[-1]!r} is not read as the {role}: its times are of another kind than the starts.")
        return False
    sheet.record_cells(sources[-1], times.is_null() & text_of(written).is_not_null(), "a time")
    sheet.put(role, times, *(reversed(sources) if on_day_of_start else sources))  # It takes the first one's place.
    early = times < starts
    if early.any():
        sheet.say(f"{early.sum()} row(s) {role} before they start, such as {sheet.example(times, early)}.")
    return True


def _overnight(sheet: Sheet, times: pl.Series, role: str) -> pl.Series:
    """A clock time before that of its start belongs to the next day."""
    starts = sheet.frame["time"]
    if times.dtype != starts.dtype or not (early := (times < starts).fill_null(False)).any():
        return times
    sheet.say(f"{early.sum()} row(s) are taken to {role} on the next day, such as {sheet.example(starts, early)}.")
    return times.dt.offset_by("1d").zip_with(early, times)
