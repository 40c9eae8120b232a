"""Which column is the time, and what kind of times a column holds."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

import polars as pl

from cerlab.readers.tables.cells import MISSING, holds_numbers, text_of
from cerlab.readers.tables.dates import CLOCK, DATE, STAMP, YEAR_LAST, ZONE
from cerlab.readers.tables.digits import COMPACT, COMPACT_CLOCK, formats_of
from cerlab.readers.tables.hints import MICROS
from cerlab.readers.tables.names import NO_RANK, find, is_id, lacks, named, rank, time_rank
from cerlab.readers.tables.sheet import Sheet

EPOCHS = (631_152_000 * 10**6, 4_102_444_800 * 10**6)  # 1990 to 2100 in microseconds: narrow enough to tell the unit
_CALENDAR = {"year": range(1000, 2200), "month": range(1, 13), "day": range(1, 32), "day of the year": range(1, 367)}
_CALENDAR |= {"hour": range(25), "minute": range(60), "second": range(61)}
_CLOCK_FORMS = {0: "", 1: " {}:00", 2: " {}:{}", 3: " {}:{}:{}"}  # By how many columns give the clock.
DAY_ZERO = r"^(?:1899-12-3\d|1900-01-00|190[04]-01-01)[ T]"  # A workbook's date for a bare clock time.
MIDNIGHT = r"[ T]00:00(?::00[.0]*)?$"
DAY_NUMBERS = (25_000, 80_000)  # A spreadsheet's days from 1968 to 2119.
_ABOUT_TIME, _ABOUT_DATES = "(?i)time|date|datum|stamp|fecha|yymmdd", "(?i)date|datum|fecha|yy"
_FUTURE = 1_900_000_000  # Epoch seconds from 2030 on are more likely to be something else.
_MANY_TIMES = 30  # So many epochs do not all spell a date by chance.
_LENGTHS = "(?i)dur|dauer|elaps|run|idle"
_PATTERNS = {"date": DATE + "$", "stamp": STAMP, "clock": rf"(?i)^{CLOCK.replace('[:.]', ':')}{ZONE}"}


def kind_of_times(sheet: Sheet, name: str) -> str | None:
    """What most of the column's first cells are: stamp, date, clock, digits (of a date), epoch or number."""
    column = sheet.frame[name]
    if column.dtype.is_nested():
        return None
    is_named_so = rank(name, "time") or re.search(_ABOUT_TIME, name) or name in _hinted(sheet)
    if sheet.has_header and not is_named_so and _are_small_numbers(column.head(200)):
        return "number"  # Most columns of a wide table are, and the patterns below are slow to compile.
    sample = sample_of(sheet, name)
    if sample.is_empty():
        return None
    for kind, pattern in _PATTERNS.items():
        if 2 * sample.str.contains(pattern).sum() >= len(sample):
            return kind
    if sample.str.contains(COMPACT).all() and (is_named_so or not sheet.has_header) and not sheet.hints.time_unit:
        return "date" if (sample.str.len_chars() == 8).all() else "stamp"
    values = sample.str.replace(",", ".").cast(pl.Float64, strict=False)
    if is_named_so and _may_spell_dates(name, values) and formats_of(sample):
        return "digits"
    if epoch_unit(values):
        return "epoch"
    return "number" if holds_numbers(sheet, name) else None


def _are_small_numbers(column: pl.Series) -> bool:
    """Whether all cells are plain numbers, too small to be epochs."""
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    values = column.cast(pl.Float64, strict=False)
    return values.count() == column.count() > 0 and (values < EPOCHS[0] / MICROS["s"]).all()


def _hinted(sheet: Sheet) -> Sequence[str]:
    hint = sheet.hints.time or ()
    return [hint] if isinstance(hint, str) else hint


def sample_of(sheet: Sheet, name: str) -> pl.Series:
    """The column's first cells that hold something, as text in one spelling."""
    sample = text_of(sheet.frame[name].drop_nulls().head(200)).str.replace(DAY_ZERO, "")
    sample = sample.str.replace_all(r"\s+", " ").str.replace(*YEAR_LAST)
    return sample.filter(~sample.str.contains(MISSING))


def _may_spell_dates(name: str, values: pl.Series) -> bool:
    """Short numbers need a name such as `date`. Epochs that spell a date are common, so they need more evidence."""
    if epoch_unit(values) == "s":
        return (values > _FUTURE).all() or (values.n_unique() >= _MANY_TIMES and (values // 100).n_unique() > 1)
    if re.search(_ABOUT_DATES, name):
        return not values.is_between(*DAY_NUMBERS).all()
    return (values > 10**10).all() and values.n_unique() > 1 and not epoch_unit(values)


def find_time(sheet: Sheet) -> list[str]:
    """The column of the time, or those of the date and the clock, as the hints name them or else as they show."""
    if sheet.hints.time:
        return [named(sheet, name) for name in _hinted(sheet)]
    _join_calendar(sheet)
    return _find(sheet)


def _join_calendar(sheet: Sheet) -> None:
    """Columns for the year, month and day, or the date, and for the hour and so on become one."""

    def found(*roles: str) -> list[str]:
        names = (find(sheet, role, partial(_holds, sheet, role)) for role in roles)
        return [str(name) for name in takewhile(bool, names)]

    day, clock = found("year", "month", "day"), found("hour", "minute", "second")
    if len(clock) == 1:
        clock += _minutes_named_like_months(sheet, day, clock[0])
    ordinal = found("year", "day of the year") if len(day) < 3 else []
    is_ordinal = len(ordinal) == 2
    if len(day) < 3 and not clock and not is_ordinal:
        return
    kinds = {name: kind_of_times(sheet, name) for name in sheet.columns}
    dates = [name for name in kinds if kinds[name] == "date"][:1]
    day = dates or (ordinal if is_ordinal else day)
    if any(name.lower() == "max" for name in kinds) and [name.lower() for name in clock[1:2]] == ["min"]:
        clock = clock[:1]
    timed = any(kind == "stamp" or (kind == "epoch" and rank(name, "time")) for name, kind in kinds.items())
    clock = [] if "clock" in kinds.values() else clock
    is_spread = bool(clock) if dates else len(day) == 3 or is_ordinal
    if timed or sheet.hints.time_format or not is_spread:
        return
    cells = [text_of(sheet.frame[part]).str.replace(r"\.0+$", "").str.zfill(2) for part in [*day, *clock]]
    date = pl.concat_str(cells[: len(day)], separator="-")
    if day == ordinal:
        date = date.str.to_date("%Y-%j", strict=False)
    text = pl.format("{}" + _CLOCK_FORMS[len(clock)], date, *cells[len(day) :])
    sheet.put("date", pl.select(text).to_series(), *day, *clock)


def _minutes_named_like_months(sheet: Sheet, day: list[str], hour: str) -> list[str]:
    """The second `mm` of a header such as "YY MM DD hh mm", in any letter case. Elsewhere, mm is the rain."""
    if [name.lower() for name in (*day[1:2], hour)] != ["mm", "hh"]:
        return []
    others = [name for name in sheet.columns if name != day[1] and name.lower() in ("mm", "mm_2")]
    return [name for name in others if _holds(sheet, "minute", name)][:1]


def _holds(sheet: Sheet, role: str, name: str) -> bool:
    """Whether the column has the range of that part of a time: `hr` may as well be a heart rate."""
    if sheet.frame[name].dtype.is_nested():
        return False
    values = text_of(sheet.frame[name].head(200)).cast(pl.Float64, strict=False)
    return values.count() > 0 and values.is_in(pl.Series(_CALENDAR[role], dtype=pl.Float64).implode()).all()


def _find(sheet: Sheet) -> list[str]:
    """By name if that finds dates, and else by content."""
    ranks = {name: time_rank(name) for name in sheet.columns}
    by_name = [name for name in ranks if ranks[name] < NO_RANK or re.search(_ABOUT_TIME, name)]
    by_name.sort(key=ranks.__getitem__)
    kinds = {name: kind_of_times(sheet, name) for name in by_name}
    if not {"stamp", "epoch"} & set(kinds.values()):
        kinds |= {name: kind_of_times(sheet, name) for name in sheet.columns if name not in kinds}
    digits = [name for name in by_name if kinds[name] == "digits"]
    if digits and not sheet.hints.time_unit and not {"stamp", "date", "epoch"} & set(kinds.values()):
        is_day = (sample_of(sheet, digits[0]).str.len_chars() <= 8).all()
        beside = [name for name in kinds if name != digits[0] and _is_clock(sheet, name, kinds[name])]
        return [digits[0], *beside[:1]] if is_day else digits[:1]
    counts = [name for name in (by_name if sheet.has_header else kinds) if kinds[name] == "epoch" and not is_id(name)]
    dated = [name for name in kinds if kinds[name] in ("stamp", "date") or name in counts]
    clocks = [name for name in kinds if kinds[name] == "clock" and not re.search(_LENGTHS, name)]
    if by_name and (not dated or sheet.hints.time_unit or (sheet.hints.time_format and not clocks)):
        return by_name[:1]
    if not dated:
        raise lacks(sheet, "time", "time= (time=False if the table has no times)")
    best = next((name for name in dated if kinds[name] != "date" or clocks), dated[0])
    if holds_days(sheet, best):
        if clocks:
            return [best, clocks[0]]
        if by_name and by_name[0] not in dated and ranks[by_name[0]] < NO_RANK:
            if text_of(sheet.frame[by_name[0]]).str.contains(COMPACT_CLOCK).all():
                return [best, by_name[0]]
            raise sheet.error(
                f"{best!r} holds dates, but {by_name[0]!r} holds no clock times that can be read. "
                f"Give time={best!r} for the dates alone, or time=[{best!r}, {by_name[0]!r}] and time_format=."
            )
    rivals = [name for name in dated if name != best and ranks[name] == ranks[best] and not rank(name, "end")]
    if rivals:
        sheet.say(f"took {best!r} as the time, not {rivals[0]!r}. Choose with time=.")
    return [best]


def holds_days(sheet: Sheet, name: str) -> bool:
    """Whether the column holds dates without a clock time. A workbook writes them with midnight."""
    kind = kind_of_times(sheet, name)
    return kind == "date" or (kind == "stamp" and sample_of(sheet, name).str.contains(MIDNIGHT).all())


def _is_clock(sheet: Sheet, name: str, kind: str | None) -> bool:
    """Whether the column holds clock times, as 08:00 or under a name such as `time` as 080000."""
    if kind == "number" and rank(name, "time"):
        return sample_of(sheet, name).str.zfill(6).str.contains(COMPACT_CLOCK).all()
    return kind == "clock" and not re.search(_LENGTHS, name)


def epoch_unit(values: pl.Series) -> str | None:
    """The unit in which these numbers count from 1970 to about now, if there is one."""
    middle = values.cast(pl.Float64).median()
    if not isinstance(middle, float):
        return None
    return next((unit for unit in ("s", "ms", "us", "ns") if EPOCHS[0] <= middle * MICROS[unit] <= EPOCHS[1]), None)
