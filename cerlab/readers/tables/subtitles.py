"""Subtitles in SubRip (SRT) or WebVTT, as a track of intervals."""

import html
import re
from datetime import timedelta

import polars as pl

from cerlab.readers.tables.sheet import ROW, Sheet

_TIME = r"(?:\d{1,6}:)?\d\d?:\d\d(?:[.,]\d{1,6})?"
TIMING = rf"[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME})(?![\d:])"
_VOICE = r"<v(?:\.[^\s>]+)?\s+([^>]+)>"
# Only the formats' own tags are taken for markup, since SubRip does not escape the sign in "a <b".
_MARKUP = r"(?i)</?(?:[biucv]|font|lang|ruby|rt)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}"
_SCHEMA = pl.Schema(
    {
        ROW: pl.UInt32(),
        "start": pl.Duration("us"),
        "end": pl.Duration("us"),
        "text": pl.String(),
        "speaker": pl.String(),
    }
)


def read_subtitles(sheet: Sheet, text: str) -> None:
    """A row for each voice of a cue: `start` and `end` as durations, `text` without markup, and any `speaker`."""
    is_webvtt = text.lstrip().startswith("WEBVTT")
    lines = text.replace("\r\n", "\n").split("\n")
    timings = [at for at, line in enumerate(lines) if "-->" in line]
    cues, broken = [], {}
    for at, following in zip(timings, [*timings[1:], None], strict=False):
        timing = re.match(TIMING, lines[at])
        if not timing:
            broken[at + 1] = lines[at]
            continue
        payload = _payload(lines[at + 1 : following], is_webvtt, is_last=following is None)
        for speaker, said in _voices(payload):
            words = re.sub(_MARKUP, "", said).strip()
            words = html.unescape(words) if is_webvtt else words
            cues.append((at + 1, _offset(timing[1]), _offset(timing[2]), words, speaker))
    sheet.record(list(broken), list(broken.values()), "a cue whose times cannot be read")
    frame = pl.DataFrame(cues, schema=_SCHEMA, orient="row")
    sheet.frame = frame if frame["speaker"].count() else frame.drop("speaker")
    sheet.typed, sheet.verbatim = True, {"text", "speaker"}


def _voices(payload: str) -> list[tuple[str | None, str]]:
    """Each speaker of a cue, with what they say."""
    before, *parts = re.split(_VOICE, payload)
    if not parts:
        return [(None, payload)]
    parts[1] = before + parts[1]
    return [(html.unescape(name.strip()), said) for name, said in zip(parts[::2], parts[1::2], strict=True)]


def _payload(lines: list[str], is_webvtt: bool, is_last: bool) -> str:
    """A cue's text, from the lines between its times and those of the next cue."""
    if is_webvtt:  # After an empty line come comments and the next cue's name.
        return "\n".join(lines[: [*lines, ""].index("")])
    if not is_last and lines and lines[-1].strip().isdigit():  # The next cue's number.
        lines = lines[:-1]
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _offset(written: str) -> timedelta:
    hours, minutes, seconds = ["0", *written.replace(",", ".").split(":")][-3:]
    return timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
