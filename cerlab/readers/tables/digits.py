"""Dates that are written as bare digits, such as 2025011500 or 250115."""

import re

import polars as pl

from cerlab.core.errors import DataError
from cerlab.readers.tables.sheet import Sheet

_MONTH_DAY, _HOUR = r"(?:0[1-9]|1[0-2])[0-3]\d", r"(?:[01]\d|2[0-4])"
_OFFSET = r"(?:Z|[+-][\d:]+)?"
# With the year first and in full, digits can be read in one way only.
COMPACT = rf"^(?:19|20)\d\d{_MONTH_DAY}(?:[T _]?{_HOUR}(?::?[0-5]\d(?:[0-5]\d(?:\d{{3}})?)?)?{_OFFSET})?$"
COMPACT_CLOCK = r"^([01]\d|2[0-3])([0-5]\d)([0-5]\d)$"
_PARTS = rf"^(\d{{4}})(\d\d)(\d\d)(?:[T _]?(\d\d)(?::?(\d\d))?(?::?(\d\d))?\.?(\d+)?)?({_OFFSET})$"
_DATES = ["%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y"]
_FORMS = [*_DATES, "%Y%m", "%Y%j", *(date + clock for clock in ("%H%M", "%H%M%S") for date in _DATES)]
_YEARS = range(1970, 2069)


def with_separators(text: pl.Series) -> pl.Series:
    """Compact dates in the form of ISO 8601, and any other text as it is."""
    if not text.str.contains(_PARTS).any():
        return text
    year, month, day, hour, minute, second, fraction, offset = text.str.extract_groups(_PARTS).struct.unnest()
    clock = [hour.fill_null("00"), minute.fill_null("00"), second.fill_null("00"), fraction.fill_null("0")]
    return pl.select(pl.format("{}-{}-{} {}:{}:{}.{}{}", year, month, day, *clock, offset)).to_series().fill_null(text)


def in_format(text: pl.Series, form: str) -> pl.Series:
    """Timestamps from text in a format of strptime, null where it does not fit."""
    text = text.str.strip_chars()
    if re.fullmatch(r"(?:%Y-%m-%d )?(?:%[YymdjHMS] ?)+", form):
        # A spreadsheet drops leading zeros, and 12000 would pass for 12:00:0.
        parts = text.str.splitn(" ", len(form.split())).struct.unnest()
        padded = [part.str.zfill(_width(codes)) for part, codes in zip(parts, form.split(), strict=True)]
        text = pl.select(pl.concat_str(padded, separator=" ")).to_series()
    # Polars wants a day to every month and a minute to every hour, and has its own code for fractions.
    if re.search("%[mbB]", form) and not re.search("%-?[de]", form):
        text, form = text + " 01", form + " %d"
    if re.search("%-?[HI]", form) and not re.search("%-?M", form):
        text, form = text + " 00", form + " %M"
    if re.search(r",%f", form):
        text = text.str.replace(r"(.*),", "$1.")
    return text.str.to_datetime(re.sub("[.,]%f", "%.f", form), strict=False, time_unit="us", cache=False)


def _width(codes: str) -> int:
    return len(codes) + 2 * codes.count("%Y") + codes.count("%j")


def formats_of(sample: pl.Series) -> list[str]:
    """The formats in which all these cells spell a date."""
    if not sample.str.contains(r"^\d{5,14}$").all():
        return []
    longest = sample.str.len_chars().sort()[-1]
    forms = [form for form in _FORMS if _width(form) in (longest, longest + longest % 2)]
    return [form for form in forms if in_format(sample, form).dt.year().is_in(_YEARS).fill_null(False).all()]


def order_error(sheet: Sheet, sources: list[str], sample: pl.Series, may_be_epochs: bool) -> DataError:
    """The question which of the formats that fit is meant."""
    clock = ""
    if len(sources) > 1:
        first = str(sheet.frame[sources[1]].drop_nulls()[0])
        clock = " " + ":".join(["%H", "%M", "%S"][: first.count(":") + 1]) if ":" in first else " %H%M%S"
    readings = [
        f"time_format={form + clock!r} for {in_format(sample.head(1), form)[0]:%Y-%m-%d}" for form in formats_of(sample)
    ]
    if may_be_epochs:
        readings.append("time_unit='s' for seconds since 1970")
    elif len(sources) == 1:
        readings.append("time_unit='tick' to keep the numbers")
    return sheet.error(
        f"the digits in {sources[0]!r}, such as {sample[0]}, can be read in more than one way. "
        f"Give {', or '.join(readings)}."
    )
