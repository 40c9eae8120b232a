"""Which column is the time, and what its cells count."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile

import polars as pl

from cerlab.readers.tables.cells import MISSING, holds_numbers, numbers, text_of
from cerlab.readers.tables.dates import CLOCK, DATE, STAMP, YEAR_LAST, ZONE, parse_dates
from cerlab.readers.tables.digits import COMPACT, COMPACT_CLOCK, formats_of, order_error
from cerlab.readers.tables.hints import MICROS
from cerlab.readers.tables.names import find, is_id, lacks, named, rank, time_unit_of
from cerlab.readers.tables.sheet import Sheet, as_text
from cerlab.readers.tables.zones import check_clock, with_zone

_EPOCHS = (631_152_000 * 10**6, 4_102_444_800 * 10**6)  # 1990 to 2100 in microseconds: narrow enough to tell the unit
_CALENDAR = {"year": range(1000, 2200), "month": range(1, 13), "day": range(1, 32)}
_CALENDAR |= {"hour": range(25), "minute": range(60), "second": range(61)}
_CLOCK_FORMS = {0: "", 1: " {}:00", 2: " {}:{}", 3: " {}:{}:{}"}  # By how many columns give the clock.
_DAY_ZERO = r"^(?:1899-12-3\d|1900-01-00|190[04]-01-01)[ T]"  # A workbook's date for a bare clock time.
_MIDNIGHT = r"[ T]00:00(?::00[.0]*)?$"
DECIMALS = "decimal numbers, kept as they are"
_DAY_NUMBERS = (25_000, 80_000)  # A spreadsheet's days from 1968 to 2119.
_ABOUT_TIME, _ABOUT_DATES = "(?i)time|date|datum|stamp|fecha|yymmdd", "(?i)date|datum|fecha|yy"
_FUTURE = 1_900_000_000  # Epoch seconds from 2030 on are more likely to be something else.
_MANY_TIMES = 30  # So many epochs do not all spell a date by chance.
_NO_RANK = 99
_DATE_CODES = "%-?[YyGjdeDFxcs+]"  # A format of strptime without any of these is that of a clock.
_DAY = "%Y-%m-%d "
_LENGTHS = "(?i)dur|dauer|elaps|run|idle"
_PATTERNS = {"date": DATE + "$", "stamp": STAMP, "clock": rf"(?i)^{CLOCK.replace('[:.]', ':')}{ZONE}"}


def read_time(
    sheet: Sheet,
    by: str | None = None,
    strict_clock: bool = False,
    sources: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> None:
    """Make the column `time` in place of its `sources` but those to `keep`, and set aside the rows that have none.

    `by` names the column that tells one clock from another. With `strict_clock`, a clock change needs a zone.
    """
    if hint := sheet.hints.time:
        sources = [named(sheet, name) for name in ([hint] if isinstance(hint, str) else hint)]
    elif not sources:
        _join_calendar(sheet)
        sources = _find(sheet)
    times = convert(sheet, list(sources), by)
    if 2 * times.null_count() > len(times):
        example = sheet.example(sheet.frame[sources[0]], times.is_null())
        raise sheet.error(
            f"most cells of {sources[0]!r} hold no time that can be read, such as {example}. "
            "Give time= for another column, or time_format=, such as '%d.%m.%Y %H:%M'."
        )
    sheet.set_aside(times.is_null(), "no readable time")
    sheet.put("time", times.drop_nulls(), *(name for name in sources if name not in keep))
    if isinstance(times.dtype, pl.Datetime):
        sheet.decisions["zone"] = times.dtype.time_zone or "none stated; times are as written"
        if not times.dtype.time_zone:
            check_clock(sheet, strict_clock)


def kind_of_times(sheet: Sheet, name: str) -> str | None:
    """What most of the column's first cells are: stamp, date, clock, digits (of a date), epoch or number."""
    column = sheet.frame[name]
    if column.dtype.is_nested():
        return None
    is_named_so = rank(name, "time") or re.search(_ABOUT_TIME, name) or name in _hinted(sheet)
    if sheet.has_header and not is_named_so and _are_small_numbers(column.head(200)):
        return "number"  # Most columns of a wide table are, and the patterns below are slow to compile.
    sample = _sample(sheet, name)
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
    if _epoch_unit(values):
        return "epoch"
    return "number" if holds_numbers(sheet, name) else None


def _are_small_numbers(column: pl.Series) -> bool:
    """Whether all cells are plain numbers, too small to be epochs."""
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    values = column.cast(pl.Float64, strict=False)
    return values.count() == column.count() > 0 and (values < _EPOCHS[0] / MICROS["s"]).all()


def _hinted(sheet: Sheet) -> Sequence[str]:
    hint = sheet.hints.time or ()
    return [hint] if isinstance(hint, str) else hint


def _sample(sheet: Sheet, name: str) -> pl.Series:
    sample = text_of(sheet.frame[name].drop_nulls().head(200)).str.replace(_DAY_ZERO, "")
    sample = sample.str.replace_all(r"\s+", " ").str.replace(*YEAR_LAST)
    return sample.filter(~sample.str.contains(MISSING))


def _may_spell_dates(name: str, values: pl.Series) -> bool:
    """Short numbers need a name such as `date`. Epochs that spell a date are common, so they need more evidence."""
    if _epoch_unit(values) == "s":
        return (values > _FUTURE).all() or (values.n_unique() >= _MANY_TIMES and (values // 100).n_unique() > 1)
    if re.search(_ABOUT_DATES, name):
        return not values.is_between(*_DAY_NUMBERS).all()
    return (values > 10**10).all() and values.n_unique() > 1 and not _epoch_unit(values)


def _join_calendar(sheet: Sheet) -> None:
    """Columns for the year, month and day, or the date, and for the hour and so on become one."""

    def found(*roles: str) -> list[str]:
        names = (find(sheet, role, partial(_holds, sheet, role)) for role in roles)
        return [str(name) for name in takewhile(bool, names)]

    day, clock = found("year", "month", "day"), found("hour", "minute", "second")
    if len(day) < 3 and not clock:
        return
    kinds = {name: kind_of_times(sheet, name) for name in sheet.columns}
    day = [name for name in kinds if kinds[name] == "date"][:1] or day
    if any(name.lower() == "max" for name in kinds) and [name.lower() for name in clock[1:2]] == ["min"]:
        clock = clock[:1]
    timed = any(kind == "stamp" or (kind == "epoch" and rank(name, "time")) for name, kind in kinds.items())
    clock = [] if "clock" in kinds.values() else clock
    if not timed and not sheet.hints.time_format and (len(day) == 3 or (day and kinds[day[0]] == "date" and clock)):
        cells = [text_of(sheet.frame[part]).str.replace(r"\.0+$", "").str.zfill(2) for part in [*day, *clock]]
        form = "-".join("{}" for _ in day) + _CLOCK_FORMS[len(clock)]
        sheet.put("date", pl.select(pl.format(form, *cells)).to_series(), *day, *clock)


def _holds(sheet: Sheet, role: str, name: str) -> bool:
    """Whether the column has the range of that part of a time: `hr` may as well be a heart rate."""
    if sheet.frame[name].dtype.is_nested():
        return False
    values = text_of(sheet.frame[name].head(200)).cast(pl.Float64, strict=False)
    return values.count() > 0 and values.is_in(pl.Series(_CALENDAR[role], dtype=pl.Float64).implode()).all()


def _find(sheet: Sheet) -> list[str]:
    """The column of the time, or those of the date and the clock: by name if that finds dates, else by content."""
    ranks = {name: (rank(name, "time") or (_NO_RANK, 0))[0] for name in sheet.columns}
    by_name = [name for name in ranks if ranks[name] < _NO_RANK or re.search(_ABOUT_TIME, name)]
    by_name.sort(key=ranks.__getitem__)
    kinds = {name: kind_of_times(sheet, name) for name in by_name}
    if not {"stamp", "epoch"} & set(kinds.values()):
        kinds |= {name: kind_of_times(sheet, name) for name in sheet.columns if name not in kinds}
    digits = [name for name in by_name if kinds[name] == "digits"]
    if digits and not sheet.hints.time_unit and not {"stamp", "date", "epoch"} & set(kinds.values()):
        is_day = (_sample(sheet, digits[0]).str.len_chars() <= 8).all()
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
        if by_name and by_name[0] not in dated and ranks[by_name[0]] < _NO_RANK:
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
    return kind == "date" or (kind == "stamp" and _sample(sheet, name).str.contains(_MIDNIGHT).all())


def _is_clock(sheet: Sheet, name: str, kind: str | None) -> bool:
    """Whether the column holds clock times, as 08:00 or under a name such as `time` as 080000."""
    if kind == "number" and rank(name, "time"):
        return _sample(sheet, name).str.zfill(6).str.contains(COMPACT_CLOCK).all()
    return kind == "clock" and not re.search(_LENGTHS, name)


def convert(sheet: Sheet, sources: list[str], by: str | None = None, days: pl.Series | None = None) -> pl.Series:
    """The times in one column, or in those of a date and a clock. Bare clock times take their dates from `days`."""
    name, column, offsets = sources[0], sheet.frame[sources[0]], None
    if form := sheet.hints.time_format:
        kind = "stamp" if re.search(_DATE_CODES, form) else "clock"
    else:
        kind = kind_of_times(sheet, name) or "stamp"
    if kind == "digits" and not sheet.hints.time_unit:
        raise order_error(sheet, sources, _sample(sheet, name), may_be_epochs=bool(_epoch_unit(numbers(sheet, name))))
    if len(sources) > 1:
        parts = [text_of(sheet.frame[source]).str.replace(_DAY_ZERO, "") for source in sources]
        if not sheet.hints.time_format:
            parts[1] = parts[1].str.replace(COMPACT_CLOCK, "$1:$2:$3")
        text = pl.select(pl.concat_str(parts[0].str.replace(_MIDNIGHT, ""), *parts[1:], separator=" ")).to_series()
        times, offsets = parse_dates(sheet, text)
    elif isinstance(column.dtype, pl.Datetime | pl.Date):
        times = column.cast(pl.Datetime("us", getattr(column.dtype, "time_zone", None)))
    elif column.dtype == pl.Duration:
        times = _from_durations(sheet, column)
    elif kind in ("epoch", "number", "digits"):
        times = _from_numbers(sheet, name)
    elif kind == "clock":
        times, offsets = _from_clock(sheet, name, days)
    else:
        times, offsets = parse_dates(sheet, as_text(column))
    header = " ".join(f"{source} {sheet.units.get(source, '')}" for source in sources)
    return with_zone(sheet, times, offsets, header, by) if times.dtype == pl.Datetime else times


def _epoch_unit(values: pl.Series) -> str | None:
    middle = values.cast(pl.Float64).median()
    if not isinstance(middle, float):
        return None
    return next((unit for unit in ("s", "ms", "us", "ns") if _EPOCHS[0] <= middle * MICROS[unit] <= _EPOCHS[1]), None)


def _are_day_numbers(values: pl.Series) -> bool:
    """Long fractions that all come to whole seconds of a day are no accident."""
    seconds, thousandths = values * 86_400, values * 1000
    whole_seconds = ((seconds - seconds.round()).abs() < 0.001).all()
    long_fractions = ((thousandths - thousandths.round()).abs() > 0.001).any()
    return long_fractions and whole_seconds and values.is_between(*_DAY_NUMBERS).all()


def _origin(sheet: Sheet, default: datetime) -> datetime:
    try:
        return datetime.fromisoformat(str(sheet.hints.origin)) if sheet.hints.origin else default
    except ValueError:
        raise sheet.error(f"origin= takes a date such as '2024-03-01', not {sheet.hints.origin!r}.") from None


def _from_numbers(sheet: Sheet, name: str) -> pl.Series:
    column, hints = sheet.frame[name], sheet.hints
    # Floats would lose the last digits of nanoseconds.
    values = column.cast(pl.Int64, strict=False)
    if values.count() < column.count() or not (column.dtype == pl.String or column.dtype.is_integer()):
        values = numbers(sheet, name)
    epoch = None if hints.origin else _epoch_unit(values)
    unit = hints.time_unit or epoch or (time_unit_of(sheet, name) if hints.origin else None)
    unit = unit or ("excel" if not hints.origin and _are_day_numbers(values) else "tick")
    if unit == "excel" and not hints.time_unit:
        sheet.say(f"{name!r} is read as a spreadsheet's day numbers. Give time_unit= to settle it.")
    if unit == "tick":
        return _kept_as_numbers(sheet, name, values)
    micros = (values // 1000 if unit == "ns" else (values * MICROS[unit]).round()).cast(pl.Int64, strict=False)
    if unit == "excel":  # Its day numbers are good to a millisecond at best.
        micros = (micros + 500) // 1000 * 1000
    if unit == epoch:
        _refuse_rounded(sheet, name, micros)
    low, high = _EPOCHS if unit == epoch else (-(10**16), 10**16)
    origin = _origin(sheet, sheet.day_zero if unit == "excel" else datetime(1970, 1, 1, tzinfo=UTC))
    sheet.decisions["time unit"] = f"{'days' if unit == 'excel' else unit} since {origin}"
    since = pl.when(micros.is_between(low, high)).then(micros.cast(pl.Duration("us")))
    return _after(origin, since)


def _after(origin: datetime, since: pl.Expr | pl.Series) -> pl.Series:
    return pl.select(pl.lit(origin.astimezone(UTC) if origin.tzinfo else origin) + since).to_series()


def _from_durations(sheet: Sheet, column: pl.Series) -> pl.Series:
    durations = column.cast(pl.Duration("us"))
    if not sheet.hints.origin:
        sheet.decisions["time unit"] = "durations, kept as they are"
        return durations
    origin = _origin(sheet, datetime.min)
    sheet.decisions["time unit"] = f"durations since {origin}"
    return _after(origin, durations)


def _kept_as_numbers(sheet: Sheet, name: str, values: pl.Series) -> pl.Series:
    """Integer or decimal times, unless the numbers may stand for dates."""
    column, is_whole = sheet.frame[name], (values == values.round()).all()
    is_in_doubt = not sheet.hints.time_unit and _may_be_dates(column, values, is_whole)
    if values.count() and (is_in_doubt or sheet.hints.origin):
        raise sheet.error(
            f"{name!r} holds numbers that are no dates, such as {sheet.example(column, values.is_not_null())}. "
            "Give time_unit='excel' for a spreadsheet's day numbers, another time_unit= with its origin=, "
            "time_format= for dates or clock times, or time_unit='tick' alone to keep the numbers."
        )
    if is_whole:
        sheet.decisions["time unit"] = "whole numbers, kept as they are"
        return values.cast(pl.Int64, strict=False)
    sheet.decisions["time unit"] = DECIMALS
    if column.dtype == pl.Float32:  # By way of text, a 32-bit 100.1 stays 100.1.
        values = values.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
    return values.set(values.is_infinite(), None)


def _may_be_dates(column: pl.Series, values: pl.Series, is_whole: bool) -> bool:
    """Whether the numbers could be a spreadsheet's days, or dates and clock times such as 15.03 and 081530.25."""
    is_called_date = "dat" in column.name.lower()
    are_days = values.is_between(*_DAY_NUMBERS).all()
    if is_whole:
        return is_called_date and are_days
    has_leading_zeros = column.dtype == pl.String and column.str.contains(r"^\s*0\d").any()
    is_compact_date = as_text(column.head(200)).str.contains(r"^(?:19|20)\d{6}(?:\d{6})?[.,]").any()
    return is_called_date or are_days or has_leading_zeros or is_compact_date


def _refuse_rounded(sheet: Sheet, name: str, micros: pl.Series) -> None:
    """A spreadsheet shows a long number as 1.51336E+12, and saves what it shows."""
    column = sheet.frame[name]
    if not (micros % 1_000_000_000 == 0).all():
        return
    off_the_minute_and_repeated = (micros % 60_000_000 != 0).any() and 100 * micros.n_unique() < len(micros)
    if off_the_minute_and_repeated or as_text(column.head(200)).str.contains(r"\d[eE]\+?\d").any():
        raise sheet.error(
            f"the times in {name!r} were rounded, as a spreadsheet does when it saves long numbers in scientific "
            f"notation: {sheet.example(column, micros.is_not_null())}, and only {micros.n_unique():,} distinct values "
            f"in {len(micros):,} rows. They cannot be recovered; export the data again from its source."
        )


def _from_clock(sheet: Sheet, name: str, days: pl.Series | None) -> tuple[pl.Series, pl.Series | None]:
    cells = text_of(sheet.frame[name]).str.replace(_DAY_ZERO, "")
    if days is not None and "time unit" not in sheet.decisions:
        return parse_dates(sheet, days.dt.to_string(_DAY) + cells, _DAY)
    if not sheet.hints.origin:
        otherwise = "" if sheet.decisions["format"] == "NMEA" else ", or two columns as time=[date, clock]"
        raise sheet.error(
            f"{name!r} holds times without a date, such as {sheet.example(cells, cells.is_not_null())}. "
            f"Give the first day as origin='2024-03-01'{otherwise}."
        )
    origin = _origin(sheet, datetime.min).replace(tzinfo=None)
    times, offsets = parse_dates(sheet, origin.strftime(_DAY) + cells, _DAY)
    # An origin later than the first clock time is no mere day: the cells are a stopwatch's, as in a video.
    if "time unit" in sheet.decisions or (times.drop_nulls().head(1) < origin).any():
        sheet.decisions["time unit"] = f"durations since {origin}"
        sheet.say(f"the clock times are read as the time that has passed since {origin}.")
        return _after(_origin(sheet, origin), times - datetime.combine(origin, datetime.min.time())), None
    midnights = (times.forward_fill().diff() < -timedelta(hours=12)).fill_null(False).cum_sum()
    return times + midnights.cast(pl.Int64) * timedelta(days=1), offsets
