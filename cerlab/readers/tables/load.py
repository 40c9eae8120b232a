"""What every reader does: open each file, give its cells their meaning, join the files, and report."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl
from tqdm import tqdm

from cerlab.core.archives import Member
from cerlab.core.columns import to_frame
from cerlab.core.errors import CerlabNote, CerlabWarning, DataError
from cerlab.core.stopping import stoppable
from cerlab.readers.tables.dates import DayOrderError
from cerlab.readers.tables.epcis import set_aside_withdrawn
from cerlab.readers.tables.files import read_file
from cerlab.readers.tables.hints import Hints
from cerlab.readers.tables.names import unit_named
from cerlab.readers.tables.report import remember
from cerlab.readers.tables.sheet import ROW, Sheet, are_alike, unused
from cerlab.readers.tables.sources import choice_of_member, files_of

Meaning = Callable[[Sheet], None]
LONG_LOAD_BYTES = 20_000_000
_MANY_FILES = 100
_MOST_NOTES = 8  # in the warning


def load_sheets(source: object, hints: Hints, meaning: Meaning, places: bool = False) -> list[Sheet]:
    """One sheet for each table. Each is judged alone, as files with one header can differ in their units."""
    if isinstance(source, pl.LazyFrame) or hasattr(source, "columns"):
        sheet = Sheet("the frame", "vehicle", hints, _to_table(source).with_row_index(ROW, 1), typed=True)
        sheet.decisions["format"] = "frame"
        return [interpreted(sheet, meaning)]
    sheets: list[Sheet] = []
    undecided: dict[int, DayOrderError] = {}
    with files_of(source, hints) as members:
        for cells in _cells(members, hints, places):
            try:
                sheets.append(interpreted(cells.copy(), meaning))
            except DayOrderError as doubt:
                undecided[len(sheets)] = doubt
                sheets.append(cells)
    shown = {sheet.day_first for sheet in sheets} - {None}
    for at, error in undecided.items():
        if len(shown) != 1:
            raise error
        sheets[at].hints = replace(hints, day_first=next(iter(shown)))
        interpreted(sheets[at], meaning).decisions["dates"] += ", like the other files"
    set_aside_withdrawn(sheets)
    return sheets


def _cells(members: list[Member], hints: Hints, places: bool) -> Iterator[Sheet]:
    """Each table's cells as they are written. Files are read when they are needed, to save memory."""
    stems = Counter(member.path.stem for member in members)
    sizes = {member: member.path.stat().st_size for member in members}
    quiet = sum(sizes.values()) < LONG_LOAD_BYTES and len(members) < _MANY_FILES

    def read(member: Member) -> list[Sheet]:
        file = Sheet(
            member.name, member.path.stem if stems[member.path.stem] == 1 else member.name, hints, of_places=places
        )
        with _guarded(file):
            return stoppable(lambda: read_file(file, member.path))

    with tqdm(total=sum(sizes.values()), desc="Reading", unit="B", unit_scale=True, leave=False, disable=quiet) as bar:
        packed = [member for member in members if member.inside]
        ahead = _of_one_kind(packed, read) if len(packed) > 1 and not hints.member else {}
        for member in members:
            sheets = ahead.pop(member, None) or read(member)
            bar.update(sizes[member] // 2)
            yield from sheets
            bar.update(sizes[member] - sizes[member] // 2)


def _of_one_kind(packed: list[Member], read: Callable[[Member], list[Sheet]]) -> dict[Member, list[Sheet]]:
    """The files of an archive. Nobody has chosen them, so they must show that they are parts of one table."""
    try:
        files = {member: read(member) for member in packed}
    except DataError as error:
        raise choice_of_member(packed, str(error)) from None
    first, *others = (sheets[0] for sheets in files.values())
    for other in others:
        if not are_alike(first.columns, other.columns):
            raise choice_of_member(packed, f"{first.name} and {other.name} have different columns.")
    return files


def _to_table(frame: Any) -> pl.DataFrame:
    """pandas keeps times in its index, often unnamed. With a name, that becomes a column."""
    index = getattr(frame, "index", None)
    usual_name = {"DatetimeIndex": "index", "TimedeltaIndex": "time"}.get(type(index).__name__)
    if usual_name:
        frame = frame.rename_axis(unused(frame.index.name or usual_name, list(frame.columns)))
    return to_frame(frame, "the frame")


def interpreted(sheet: Sheet, meaning: Meaning) -> Sheet:
    with _guarded(sheet):
        decimals = [column for column in sheet.frame if column.dtype == pl.Decimal]
        sheet.frame = sheet.frame.with_columns(map(_from_decimals, decimals))
        stoppable(lambda: meaning(sheet))
    page_names_vehicle = sheet.decisions.get("vehicle", "").startswith("no column")
    if sheet.page and not page_names_vehicle:
        pages = pl.repeat(sheet.page, sheet.frame.height, dtype=pl.String, eager=True)
        sheet.put(unused("sheet", sheet.columns), pages)
    return sheet


def _from_decimals(column: pl.Series) -> pl.Series:
    """A database's decimal numbers as the engines take them. Whole ones that are too long to count are ids."""
    text = column.cast(pl.String)
    if text.str.contains(".", literal=True).any():
        return text.cast(pl.Float64)
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.count() == text.count() else text


@contextmanager
def _guarded(sheet: Sheet) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, RecursionError, UnicodeError) as error:
        raise sheet.error(
            f"it cannot be read; it may be damaged or truncated ({str(error).splitlines()[0]})."
        ) from error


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
    return pl.DataFrame([frame[name] for name in dict.fromkeys([*order, *frame.columns])])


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
        lines = notes[:_MOST_NOTES]
        if len(notes) > _MOST_NOTES:
            lines.append(f"... and {len(notes) - _MOST_NOTES} more; see cerlab.load_report(frame).")
        is_harmless = all(all(sheet.notes.values()) for sheet in sheets)
        warnings.warn("\n".join(lines), CerlabNote if is_harmless else CerlabWarning, stacklevel=3)
    return frame
