"""The cells of a column of times as timestamps, durations or numbers."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from cerlab.readers.tables.cells import numbers, text_of
from cerlab.readers.tables.dates import parse_dates
from cerlab.readers.tables.digits import COMPACT_CLOCK, order_error
from cerlab.readers.tables.hints import MICROS
from cerlab.readers.tables.names import time_unit_of
from cerlab.readers.tables.sheet import Sheet, as_text
from cerlab.readers.tables.time_columns import (
    DAY_NUMBERS,
    DAY_ZERO,
    EPOCHS,
    MIDNIGHT,
    epoch_unit,
    find_time,
    kind_of_times,
    sample_of,
)
from cerlab.readers.tables.zones import check_clock, with_zone

DECIMALS = "decimal numbers, kept as they are"
_DATE_CODES = "%-?[YyGjdeDFxcs+]"  # A format of strptime without any of these is that of a clock.
_DAY = "%Y-%m-%d "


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
    sources = sources or find_time(sheet)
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


def convert(sheet: Sheet, sources: list[str], by: str | None = None, days: pl.Series | None = None) -> pl.Series:
    """The times in one column, or in those of a date and a clock. Bare clock times take their dates from `days`."""
    name, column, offsets = sources[0], sheet.frame[sources[0]], None
    if form := sheet.hints.time_format:
        kind = "stamp" if re.search(_DATE_CODES, form) else "clock"
    else:
        kind = kind_of_times(sheet, name) or "stamp"
    if kind == "digits" and not sheet.hints.time_unit:
        raise order_error(sheet, sources, sample_of(sheet, name), may_be_epochs=bool(epoch_unit(numbers(sheet, name))))
    if len(sources) > 1:
        parts = [text_of(sheet.frame[source]).str.replace(DAY_ZERO, "") for source in sources]
        if not sheet.hints.time_format:
            parts[1] = parts[1].str.replace(COMPACT_CLOCK, "$1:$2:$3")
        text = pl.select(pl.concat_str(parts[0].str.replace(MIDNIGHT, ""), *parts[1:], separator=" ")).to_series()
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


def _are_day_numbers(values: pl.Series) -> bool:
    """Long fractions that all come to whole seconds of a day are no accident."""
    seconds, thousandths = values * 86_400, values * 1000
    whole_seconds = ((seconds - seconds.round()).abs() < 0.001).all()
    long_fractions = ((thousandths - thousandths.round()).abs() > 0.001).any()
    return long_fractions and whole_seconds and values.is_between(*DAY_NUMBERS).all()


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
    epoch = None if hints.origin else epoch_unit(values)
    unit = hints.time_unit or epoch or (time_unit_of(sheet, name) if hints.origin else None)
    unit = unit or ("excel" if not hints.origin and _are_day_numbers(values) else "tick")
    if unit == "excel" and not hints.time_unit:
        sheet.mention(f"{name!r} is read as a spreadsheet's day numbers. Give time_unit= to settle it.")
    if unit == "tick":
        return _kept_as_numbers(sheet, name, values)
    micros = (values // 1000 if unit == "ns" else (values * MICROS[unit]).round()).cast(pl.Int64, strict=False)
    if unit == "excel":  # Its day numbers are good to a millisecond at best.
        micros = (micros + 500) // 1000 * 1000
    if unit == epoch:
        _refuse_rounded(sheet, name, micros)
    low, high = EPOCHS if unit == epoch else (-(10**16), 10**16)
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
    are_days = values.is_between(*DAY_NUMBERS).all()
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
    cells = text_of(sheet.frame[name]).str.replace(DAY_ZERO, "")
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
        sheet.mention(f"the clock times are read as the time that has passed since {origin}.")
        return _after(_origin(sheet, origin), times - datetime.combine(origin, datetime.min.time())), None
    midnights = (times.forward_fill().diff() < -timedelta(hours=12)).fill_null(False).cum_sum()
    return times + midnights.cast(pl.Int64) * timedelta(days=1), offsets
