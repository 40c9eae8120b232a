"""What every reader does: open each file, give its cells their meaning, join the files, and report."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from tqdm import tqdm

from cerlab.core.columns import to_frame
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.readers.tables.dates import DayOrderError
from cerlab.readers.tables.files import paths_of, read_file
from cerlab.readers.tables.hints import Hints
from cerlab.readers.tables.names import unit_named
from cerlab.readers.tables.report import remember
from cerlab.readers.tables.sheet import ROW, Sheet, unused

Meaning = Callable[[Sheet], None]
LONG_LOAD_BYTES = 20_000_000


def load_sheets(source: object, hints: Hints, meaning: Meaning, places: bool = False) -> list[Sheet]:
    """One sheet for each file. Each is judged alone, as files with one header can differ in their units."""
    if isinstance(source, pl.LazyFrame) or hasattr(source, "columns"):
        sheet = Sheet("the frame", "vehicle", hints, _to_table(source).with_row_index(ROW, 1), typed=True)
        sheet.decisions["format"] = "frame"
        return [_guarded(sheet, meaning)]
    paths = paths_of(source)
    stems = Counter(path.stem for path in paths)
    sizes = {path: path.stat().st_size for path in paths}
    quiet = sum(sizes.values()) < LONG_LOAD_BYTES and len(paths) < 100
    with tqdm(total=sum(sizes.values()), desc="Reading", unit="B", unit_scale=True, leave=False, disable=quiet) as bar:

        def load(path: Path, hints: Hints) -> Sheet:
            label = path.stem if stems[path.stem] == 1 else str(path)
            sheet = _guarded(Sheet(str(path), label, hints), lambda sheet: read_file(sheet, path, places))
            bar.update(sizes[path] // 2)
            _guarded(sheet, meaning)
            bar.update(sizes[path] - sizes[path] // 2)
            return sheet

        sheets, undecided = {}, {}
        for path in paths:
            try:
                sheets[path] = load(path, hints)
            except DayOrderError as error:
                undecided[path] = error
        shown = {sheet.day_first for sheet in sheets.values()} - {None}
        for path, doubt in undecided.items():
            if len(shown) != 1:
                raise doubt
            sheets[path] = load(path, replace(hints, day_first=next(iter(shown))))
            sheets[path].decisions["dates"] += ", like the other files"
    return [sheets[path] for path in paths]


def _to_table(frame: Any) -> pl.DataFrame:
    """pandas keeps times in its index, often unnamed. With a name, that becomes a column."""
    index = getattr(frame, "index", None)
    usual_name = {"DatetimeIndex": "index", "TimedeltaIndex": "time"}.get(type(index).__name__)
    if usual_name:
        frame = frame.rename_axis(unused(frame.index.name or usual_name, list(frame.columns)))
    return to_frame(frame, "the frame")


def _guarded(sheet: Sheet, step: Meaning) -> Sheet:
    try:
        step(sheet)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, RecursionError, UnicodeError) as error:
        raise sheet.error(
            f"it cannot be read; it may be damaged or truncated ({str(error).splitlines()[0]})."
        ) from error
    return sheet


def joined(sheets: list[Sheet], first: list[str]) -> pl.DataFrame:
    """The sheets' rows in one frame, which begins with those of the columns `first` that it has."""
    frames = [sheet.frame for sheet in sheets if sheet.frame.height] or [sheets[0].frame]
    _check_alike([sheet for sheet in sheets if sheet.frame.height])
    zoned = pl.selectors.datetime(time_zone="*")
    types = {item for frame in frames for item in frame.select(zoned).schema.items()}
    if len(types) > len(dict(types)):
        frames = [frame.with_columns(zoned.dt.convert_time_zone("UTC")) for frame in frames]
    spellings: dict[str, str] = {}
    for at, frame in enumerate(frames):
        # One column may be spelled in another letter case in each file.
        known = {name: spellings.setdefault(name.casefold(), name) for name in frame.columns}
        frames[at] = frame.rename({name: usual for name, usual in known.items() if usual not in known})
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{sheets[0].name} and the other files differ too much to be joined: {error}") from error
    order = [name for name in first if name in frame.columns]
    return pl.DataFrame(frame[name] for name in [*order, *(name for name in frame.columns if name not in order)])


def _check_alike(sheets: list[Sheet]) -> None:
    """One column cannot hold two kinds of time, or two units."""
    seen: dict[str, dict[str, str]] = defaultdict(dict)
    for sheet in sheets:
        if "time" in sheet.decisions:
            kind = _kind_of_time(sheet.frame["time"].dtype)
            seen["times"][f"intervals with {kind}" if "start" in sheet.decisions else kind] = sheet.name
        for name in sheet.units.keys() & sheet.columns:
            unit = unit_named(sheet.units[name]) or sheet.units[name].lower()
            seen[f"columns {name.casefold()!r}"][unit] = sheet.name
    for what, kinds in seen.items():
        if len(kinds) > 1:
            found = ", but ".join(f"{name} has {kind}" for kind, name in kinds.items())
            fix = "Give zone=, time_unit= or time=." if what == "times" else "Read them apart, and convert one."
            raise DataError(f"The files' {what} cannot be joined: {found}. {fix}")


def _kind_of_time(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return "a zone" if dtype.time_zone else "no zone"
    return "durations" if dtype == pl.Duration else "plain numbers"


def finished(frame: pl.DataFrame, sheets: list[Sheet]) -> pl.DataFrame:
    """The frame for the user, who is told in one warning what they must know about it."""
    for sheet in sheets:
        if sheet.frame.is_empty():
            sheet.say("there are no rows to read.")
    frame = frame.drop(ROW)
    notes = remember(frame, sheets).notes
    if notes:
        more = [f"... and {len(notes) - 8} more; see cerlab.load_report(frame)."] if len(notes) > 8 else []
        warnings.warn("\n".join([*notes[:8], *more]), CerlabWarning, stacklevel=3)
    return frame
