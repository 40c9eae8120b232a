"""A track or a result's episodes as WebVTT, which video players show as subtitles."""

import html
from datetime import datetime
from typing import Any

import polars as pl

from cerlab.core.columns import Times, check
from cerlab.core.errors import DataError
from cerlab.core.intervals import Timed

_SHOWN_MS = 2000  # A cue must last, so an instant is shown this long.
_NO_TEXT = ("time", "start", "peak", "end", "duration")


def to_webvtt(track: pl.DataFrame, origin: str | datetime | None) -> str:
    """A cue for each record, in order of start. An open record lasts until just after the last time in the track."""
    timed = Timed.of(track, "The track")
    edges = {timed.start: Times()} | ({timed.end: Times(nullable=True)} if timed.end else {})
    frame = check(timed.frame, "The track", **edges).sort(timed.start, maintain_order=True)
    starts = _milliseconds(frame[timed.start], origin)
    ends = _milliseconds(frame[timed.end], origin) if timed.end else starts
    if (starts < 0).any():
        raise DataError("Subtitles cannot begin before the video. Leave out the earlier records, or move origin= back.")
    if (ends < starts).any():
        raise DataError("The track has a record that ends before it starts.")
    last = max([0, *starts, *ends.drop_nulls()]) + _SHOWN_MS
    cues = ["WEBVTT\n"]
    for start, end, record in zip(starts, ends.fill_null(last), frame.iter_rows(named=True), strict=True):
        cues.append(f"{_stamp(start)} --> {_stamp(end if end > start else start + _SHOWN_MS)}\n{_payload(record)}\n")
    return "\n".join(cues)


def _milliseconds(times: pl.Series, origin: str | datetime | None) -> pl.Series:
    if not times.count():
        return times.cast(pl.Int64)
    if times.dtype.is_numeric():
        return (times.cast(pl.Float64) * 1000).round().cast(pl.Int64)
    if times.dtype != pl.Duration:
        times = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times
        times = times - _origin(origin, getattr(times.dtype, "time_zone", None))
    return (times.dt.total_microseconds() + 500) // 1000


def _origin(origin: str | datetime | None, zone: str | None) -> pl.Series:
    """The video's first moment in the track's zone, which is also that of an `origin` without one."""
    try:
        moment = pl.Series([datetime.fromisoformat(str(origin))])
    except ValueError:
        raise DataError(
            "Subtitles count from the beginning of a video, and this track has timestamps. "
            "Give the moment at which the video begins, as in origin='2024-03-01 10:00'."
        ) from None
    if not getattr(moment.dtype, "time_zone", None):
        return moment.dt.replace_time_zone(zone, ambiguous="earliest")
    if not zone:
        raise DataError("origin= has a zone, and the track's times have none. Leave it out.")
    return moment.dt.convert_time_zone(zone)


def _stamp(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"


def _payload(record: dict[str, Any]) -> str:
    """Escaping keeps tags and the arrow of a cue's times as text. An empty line would end the cue."""
    speaker = record.pop("speaker", None)
    if {"fluent", "value"} <= record.keys():  # An episode is named by what comes before its value, not by its measures.
        *name, value = list(record.values())[: list(record).index("value") + 1]
        record = {"text": [*name, None if value in (True, "true") else value]}
    voice = f"<v {html.escape(' '.join(str(speaker).split()), quote=False)}>" if speaker else ""
    lines = [line for line in html.escape(_words(record), quote=False).splitlines() if line.strip()]
    return voice + "\n".join(lines)


def _words(value: Any) -> str:
    """A record's `text`, or else all that it holds but its times."""
    if isinstance(value, dict):
        value = [value["text"]] if "text" in value else [part for key, part in value.items() if key not in _NO_TEXT]
    if isinstance(value, list):
        return " ".join(filter(None, map(_words, value)))
    return "" if value is None else str(value)
