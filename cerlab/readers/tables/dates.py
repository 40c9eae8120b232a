"""Dates and clock times as people write them."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.threads import in_parallel
from cerlab.readers.tables.digits import in_format, with_separators
from cerlab.readers.tables.sheet import Sheet

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
# Hours ahead of UTC. Abbreviations that several zones share, such as CST, IST and BST, need zone=.
ZONES: dict[str, float] = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
ZONES |= {"MEZ": 1, "MESZ": 2, "MSK": 3, "SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "NZST": 12, "NZDT": 13}
ZONES |= {"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "HST": -10, "AKST": -9, "AKDT": -8}
ZONES |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
ABBREVIATION = "Z|UTC|GMT|MESZ|MEZ|MSK|[A-Z]{2,3}T"
DATE = rf"(?i)^(?:[a-z]{{3,9}},? +)??(?P<a>\d{{1,4}}|{_MONTH})[-/. ] ?(?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/., ] ?(?P<c>\d{{1,4}})\.?"  # noqa: E501
CLOCK = r"(?P<h>\d\d?)[:.](?P<m>\d\d)(?:[:.](?P<s>\d\d)(?:[.,](?P<f>\d+))?)? *(?P<half>[ap]\.?m\.?)?"
_OFFSET = r"(?:(?P<sign>[+-])(?P<oh>\d\d?):?(?P<om>\d\d)?)?"
ZONE = rf" *(?P<zone>{ABBREVIATION})? *{_OFFSET}$"
_NAMED_ZONE = rf" (?P<zone>{ABBREVIATION})\b{_OFFSET}"
STAMP = rf"{DATE}(?:(?:[T_]|,? +){CLOCK}{ZONE}|$)"
# As C, Java and the command `date` write it: Wed Jan 15 08:00:00 GMT+08:00 2025.
YEAR_LAST = rf"(?i)^(?:[a-z]{{3}} )?({_MONTH} \d\d?) (\d\d?:\d\d.*?) (\d{{4}})$", "$1 $3 $2"
_ISO_OFFSET = r"[+-][0-9]{2}:[0-9]{2}$"
_ISO = [
    f"%Y-%m-%d{gap}%H:%M:%S{fraction}{zone}" for gap in "T " for fraction in ("", "%.f") for zone in ("", "Z", "%#z")
]
_PART_ROWS = 250_000  # Enough for a thread to pay.


class DayOrderError(DataError):
    """A file cannot tell day from month, though another file of the same load may."""


def parse_dates(sheet: Sheet, text: pl.Series, added: str = "") -> tuple[pl.Series, pl.Series | None]:
    """Clock readings (null where unreadable), and their offsets from UTC in minutes if any cell has one.

    `added` is the format of a date that the caller has put before each cell.
    """
    if sheet.hints.time_format:
        form = added + sheet.hints.time_format
        try:
            times, offsets = _as_read(in_format(text, form), form)
        except pl.exceptions.PolarsError as error:
            raise sheet.error(f"time_format={form!r} cannot be used ({str(error).splitlines()[0]}).") from None
        if "%Z" in form:  # Polars passes over a zone's name.
            offsets = offsets_in(sheet, text.str.extract_groups(_NAMED_ZONE).struct.unnest())
        return times, offsets
    if quickly_read := _in_one_iso_form(text):
        return quickly_read
    text = with_separators(text.str.strip_chars().str.replace_all(r"\s+", " ").str.replace(*YEAR_LAST))
    parts = text.str.extract_groups(STAMP).struct.unnest()
    number = {name: pl.col(name).cast(pl.Int32, strict=False) for name in "hms"}
    half = pl.col("half").str.head(1).str.to_lowercase()
    hour_of_half = number["h"] % 12
    hour = pl.when(half.is_null()).then(number["h"]).when(half == "p").then(hour_of_half + 12).otherwise(hour_of_half)
    hour = hour.fill_null(0)
    minute, second = number["m"].fill_null(0), number["s"].fill_null(0)
    micros = pl.col("f").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    clock = pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=micros)
    valid = (minute < 60) & (second <= 60) & (clock <= pl.duration(days=1))
    read = parts.select(pl.when(valid).then(pl.lit(_dates(sheet, parts, text)).cast(pl.Datetime("us")) + clock))
    offsets = offsets_in(sheet, parts)
    return read.to_series(), offsets if offsets.count() else None


def _in_one_iso_form(text: pl.Series) -> tuple[pl.Series, pl.Series | None] | None:
    """The quick way, for a column that a program wrote."""
    if not text.head(100).str.contains(r"^\d{4}-").any():
        return None
    offsets = None
    # Polars parses offsets several times more slowly than the rest, and a file has only a few different ones.
    if text.head(100).str.contains(_ISO_OFFSET).all():
        tails = text.str.tail(len("+01:00"))
        distinct = tails.drop_nulls().unique()
        if distinct.str.contains(_ISO_OFFSET).all():
            minutes = {tail: int(tail[:3]) * 60 + int(tail[0] + tail[4:]) for tail in distinct}
            text, offsets = text.str.head(-len("+01:00")), tails.replace_strict(minutes, return_dtype=pl.Int32)
    for form in _ISO:
        if text.head(100).str.to_datetime(form, strict=False).count() == text.head(100).count():
            times = _parsed(text, form)
            if times.count() == text.count():
                return _as_read(times, form) if offsets is None else (times.dt.replace_time_zone(None), offsets)
    return None


def _parsed(text: pl.Series, form: str) -> pl.Series:
    """The `text` as timestamps in one `form`. Polars would parse a whole column on one core."""
    parts = [text.slice(first, _PART_ROWS) for first in range(0, len(text), _PART_ROWS)]
    return pl.concat(
        in_parallel(lambda part: part.str.to_datetime(form, strict=False, time_unit="us", cache=False), parts)
    )


def _as_read(times: pl.Series, form: str) -> tuple[pl.Series, pl.Series | None]:
    in_utc = form.endswith("Z") or bool(getattr(times.dtype, "time_zone", None))
    return times.dt.replace_time_zone(None), pl.zeros(1, pl.Int32, eager=True) if in_utc else None


def offsets_in(sheet: Sheet, parts: pl.DataFrame) -> pl.Series:
    """Minutes ahead of UTC, from the groups that the pattern `ZONE` has found."""
    hours, minutes = (pl.col(name).cast(pl.Int32, strict=False) for name in ("oh", "om"))
    stated = pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (hours * 60 + minutes.fill_null(0))
    names = parts["zone"].str.to_uppercase()
    used = set(names.drop_nulls().unique())
    known = ZONES | ({"CST": -6} if "CDT" in used else {}) | abbreviations(sheet.hints.zone)
    if unknown := sorted(used - known.keys()):
        raise sheet.error(
            f"the times are in {unknown[0]}, which may stand for several zones or none. "
            "Give the zone that has this abbreviation, such as zone='America/Chicago' for CST."
        )
    named = names.replace_strict({name: round(known[name] * 60) for name in used}, default=None, return_dtype=pl.Int32)
    return parts.select(pl.coalesce(stated, named)).to_series()


def abbreviations(zone: str | None) -> dict[str, float]:
    """What the zone calls its winter and its summer time, with their hours ahead of UTC."""
    seasons = [datetime(2020, month, 1, tzinfo=ZoneInfo(zone)) for month in (1, 7)] if zone else []
    return {str(day.tzname()): (day.utcoffset() or timedelta()) / timedelta(hours=1) for day in seasons}


def _dates(sheet: Sheet, parts: pl.DataFrame, text: pl.Series) -> pl.Series:
    """Each cell's date. A leading year or a month's name settles a cell; the others must settle it together."""
    a, b, c = (parts[name] for name in "abc")
    first, second, third = (_number(part) for part in (a, b, c))
    year_first, month_first, month_second = a.str.contains(r"^\d{4}"), a.str.contains(r"^\D"), b.str.contains(r"^\D")
    year = pl.select(
        pl.when(third >= 1000).then(third).when(third < 69).then(third + 2000).when(third < 100).then(third + 1900)
    ).to_series()
    ymd, dmy, mdy = _date(first, second, third), _date(year, second, first), _date(year, first, second)
    undecided = (~year_first & ~month_first & ~month_second).fill_null(False)
    day_first = sheet.day_first if sheet.hints.day_first is None else sheet.hints.day_first
    if day_first is None and undecided.any():
        only_dmy, only_mdy = (
            undecided & dmy.is_not_null() & mdy.is_null(),
            undecided & mdy.is_not_null() & dmy.is_null(),
        )
        if only_dmy.any() and only_mdy.any():
            raise sheet.error(
                f"the dates disagree: {sheet.example(text, only_dmy)} has the day first, "
                f"{sheet.example(text, only_mdy)} the month. Correct them, or give day_first= to set the others aside."
            )
        differ = undecided & (dmy != mdy)
        if only_dmy.any() or only_mdy.any():
            day_first = sheet.day_first = only_dmy.any()
        elif differ.any():
            raise DayOrderError(
                f"{sheet.name}: no date tells whether the day or the month comes first, as in "
                f"{sheet.example(text, differ)}. Give day_first=True or day_first=False."
            )
        if (a.str.len_chars() == 2).all() and (c.str.len_chars() == 2).all() and day_first is not False:
            _check_year_is_last(sheet, first, third, text)
    if undecided.any():
        sheet.decisions["dates"] = "month first" if day_first is False else "day first"
    by_month = month_first | (undecided & (day_first is False))
    return pl.select(pl.when(year_first).then(ymd).when(by_month).then(mdy).otherwise(dmy)).to_series()


def _check_year_is_last(sheet: Sheet, first: pl.Series, third: pl.Series, text: pl.Series) -> None:
    """In 21-07-01 the year may be either end. It changes less than the day, and after dots or slashes it is last."""
    if (third <= 31).all() and first.n_unique() <= third.n_unique():
        example = sheet.example(text, first.is_not_null())
        fix = "Give day_first=True if it is last, or else time_format=, such as '%y-%m-%d %H:%M:%S'."
        if first.n_unique() < third.n_unique() or text.str.contains(r"^\d\d-").any():
            raise sheet.error(f"the year may come first or last in {example}. {fix}")
        sheet.say(f"the year is taken to come last in {example}. {fix}")


def _number(part: pl.Series) -> pl.Series:
    months = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
    digits = part.cast(pl.Int32, strict=False)
    if digits.count() == part.count():
        return digits
    return digits.fill_null(part.str.head(3).str.to_lowercase().replace_strict(months, default=None).cast(pl.Int32))


def _date(year: pl.Series, month: pl.Series, day: pl.Series) -> pl.Series:
    digits = (
        (year * 10_000 + month * 100 + day)
        .cast(pl.String)
        .zip_with((month <= 12) & (day <= 31) & (year >= 1000), pl.Series([None], dtype=pl.String))
    )
    return digits.str.to_date("%Y%m%d", strict=False)
