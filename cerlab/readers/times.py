"""Which column is the time, what its numbers count, and which zone it is in."""

import re
from datetime import UTC, datetime, timedelta

import polars as pl

from cerlab.readers.cells import MISSING, holds_numbers, numbers, text_of
from cerlab.readers.dates import CLOCK, DATE, STAMP, ZONE, parse_dates
from cerlab.readers.names import is_id, lacks, named, rank, words
from cerlab.readers.sheet import MICROS, ROW, Sheet, as_text

_EPOCHS = (631_152_000e6, 4_102_444_800e6)  # From 1990 to 2100, in microseconds: narrow enough to tell the unit.
_COMPACT = r"^(?:19|20)\d\d[01]\d[0-3]\d(?:[T _]?[0-2]\d[0-5]\d(?:\d\d)?(?:Z|[+-][\d:]+)?)?$"
_DAY_ZERO = r"^(?:1899-12-3\d|1900-01-00|190[04]-01-01)[ T]"  # A workbook's date for a bare clock time.


def read_time(sheet: Sheet, by: str | None = None, strict_clock: bool = False) -> None:
    """Make the column `time`, and set aside the rows that have none.

    `by` names the column that tells one clock from another. With `strict_clock`, a clock change needs a zone.
    """
    sources = _find_time(sheet)
    times = _convert(sheet, sources, by)
    if 2 * times.null_count() > len(times):
        cells = sheet.frame[sources[0]]
        raise sheet.error(
            f"most cells of {sources[0]!r} hold no time that can be read, such as {sheet.example(cells, times.is_null())}. "
            "Give time= for another column, or time_format=, such as '%d.%m.%Y %H:%M'."
        )
    sheet.set_aside(times.is_null(), "no readable time")
    sheet.put("time", times.drop_nulls(), *sources)
    if isinstance(times.dtype, pl.Datetime):
        sheet.decisions["zone"] = times.dtype.time_zone or "none stated; times are as written"
        if not times.dtype.time_zone:
            _check_clock(sheet, strict_clock)


def read_end(sheet: Sheet) -> None:
    """Make the column `end`, if the table has one that holds times."""
    for name in sheet.columns:
        if rank(name, "end") and _kind(sheet, name) in ("stamp", "date", "epoch"):
            ends = _convert(sheet, [name], None)
            if ends.dtype == sheet.frame["time"].dtype:
                strays = ends.is_null() & text_of(sheet.frame[name]).is_not_null()
                sheet.record(
                    sheet.frame[ROW].filter(strays),
                    as_text(sheet.frame[name].filter(strays)),
                    "no readable end",
                    "cell",
                )
                sheet.put("end", ends, name)
                if (early := ends < sheet.frame["time"]).any():
                    sheet.say(f"{early.sum()} row(s) end before they start, such as {sheet.example(ends, early)}.")
            return


def _kind(sheet: Sheet, name: str) -> str | None:
    """What most of the column's first cells are: stamp, date, clock, epoch or number."""
    column = sheet.frame[name]
    if column.dtype.is_nested():
        return None
    sample = column.head(200) if column.head(200).count() else column.drop_nulls().head(200)
    sample = text_of(sample).drop_nulls().str.replace(_DAY_ZERO, "").str.replace_all(r"\s+", " ")
    sample = sample.filter(~sample.str.contains(MISSING))
    patterns = {"date": DATE + "$", "stamp": STAMP, "clock": rf"(?i)^{CLOCK.replace('[:.]', ':')}{ZONE}"}
    for kind, pattern in patterns.items():
        if 2 * sample.str.contains(pattern).sum() >= len(sample) > 0:
            return kind
    if len(sample) and sample.str.contains(_COMPACT).all() and (rank(name, "time") or not sheet.has_header):
        return "date" if (sample.str.len_chars() == 8).all() else "stamp"
    values = sample.str.replace(",", ".").cast(pl.Float64, strict=False)
    return "epoch" if _epoch_unit(values) else "number" if len(sample) and holds_numbers(sheet, name) else None


def _find_time(sheet: Sheet) -> list[str]:
    """The column of the time, or those of the date and the clock."""
    if hint := sheet.hints.time:
        return [named(sheet, name) for name in ([hint] if isinstance(hint, str) else hint)]
    ranks = {name: rank(name, "time") or (99, not re.search("time|date|stamp", name.lower())) for name in sheet.columns}
    ordered = sorted(ranks, key=ranks.__getitem__)
    by_name = [name for name in ordered if ranks[name] != (99, True)]
    kinds = {name: _kind(sheet, name) for name in ordered}
    dated = [
        name
        for name, kind in kinds.items()
        if kind in ("stamp", "date")
        or (kind == "epoch" and not is_id(name) and (name in by_name or not sheet.has_header))
    ]
    clocks = [name for name in ordered if kinds[name] == "clock"]
    if by_name and (
        not dated
        or sheet.hints.time_format
        or sheet.hints.time_unit
        or (kinds[by_name[0]] is None and ranks[by_name[0]][0] < 3)
    ):
        days = [name for name in by_name[1:] if words(name) in (["date"], ["datum"])]
        return [*days[:1], by_name[0]] if kinds[by_name[0]] == "clock" or sheet.hints.time_format else by_name[:1]
    if not dated:
        raise lacks(sheet, "time", "time= (time=False if the table has no times)")
    best = next((name for name in dated if kinds[name] != "date" or clocks), dated[0])
    if clocks and (
        kinds[best] == "date" or as_text(sheet.frame[best].head(200)).str.contains(r"[ T]00:00(?::00[.0]*)?$").all()
    ):
        return [best, clocks[0]]
    if rivals := [
        name for name in dated if name != best and ranks[name][0] == ranks[best][0] and not rank(name, "end")
    ]:
        sheet.say(f"took {best!r} as the time, not {rivals[0]!r}. Choose with time=.")
    if kinds[best] == "date" and by_name and kinds[by_name[0]] == "number":
        raise sheet.error(
            f"{by_name[0]!r} holds numbers beside the dates in {best!r}. Give time= and, for both, time_format=."
        )
    return [best]


def _convert(sheet: Sheet, sources: list[str], by: str | None) -> pl.Series:
    name, hints = sources[0], sheet.hints
    column, kind, offsets = sheet.frame[name], _kind(sheet, name), None
    if len(sources) > 1:
        cells = [text_of(sheet.frame[source]) for source in sources]
        day, clock = (
            cells[0].str.replace(r"[ T]00:00(?::00[.0]*)?$", ""),
            [cell.str.replace(_DAY_ZERO, "") for cell in cells[1:]],
        )
        times, offsets = parse_dates(sheet, pl.select(pl.concat_str([day, *clock], separator=" ")).to_series())
    elif isinstance(column.dtype, pl.Datetime | pl.Date):
        times = column.cast(pl.Datetime("us", getattr(column.dtype, "time_zone", None)))
    elif kind in ("epoch", "number") and not hints.time_format:
        times = _from_numbers(sheet, name)
    elif kind == "clock" and not hints.time_format:
        times, offsets = _from_clock(sheet, name)
    elif column.dtype.is_nested():
        raise sheet.error(f"{name!r} holds lists, not times. Give time=.")
    else:
        times, offsets = parse_dates(sheet, as_text(column))
    if not isinstance(times.dtype, pl.Datetime):
        return times
    if offsets is not None:
        instants = (
            times
            if not offsets.abs().sum() and not offsets.has_nulls()
            else times - offsets.cast(pl.Int64) * timedelta(minutes=1)
        )
        bare = instants.is_null() & times.is_not_null()
        if bare.any() and not hints.zone:
            raise sheet.error(
                f"some times have an offset and some have none, such as {sheet.example(column, bare)}. Give zone= for those."
            )
        instants = instants.dt.replace_time_zone("UTC")
        times = instants.fill_null(_localize(sheet, times, by).dt.convert_time_zone("UTC")) if bare.any() else instants
    elif not times.dtype.time_zone:
        header = " ".join([*sources, *(sheet.units.get(source, "") for source in sources)])
        if re.search(r"(?i)(?:utc|gmt)(?![a-z]|\s*[+-]\s*\d)", header):
            times = times.dt.replace_time_zone("UTC")
        elif hints.zone:
            times = _localize(sheet, times, by)
    return times.dt.convert_time_zone(hints.zone) if hints.zone else times


def _epoch_unit(values: pl.Series) -> str | None:
    middle = values.median()
    units = [
        unit
        for unit in ("s", "ms", "us", "ns")
        if isinstance(middle, float) and _EPOCHS[0] <= middle * MICROS[unit] <= _EPOCHS[1]
    ]
    return units[0] if units else None


def _origin(sheet: Sheet, default: datetime) -> datetime:
    try:
        return datetime.fromisoformat(str(sheet.hints.origin)) if sheet.hints.origin else default
    except ValueError:
        raise sheet.error(f"origin= takes a date such as '2024-03-01', not {sheet.hints.origin!r}.") from None


def _from_numbers(sheet: Sheet, name: str) -> pl.Series:
    column, unit = sheet.frame[name], sheet.hints.time_unit
    whole = (
        column
        if column.dtype.is_integer()
        else as_text(column).cast(pl.Int64, strict=False)
        if column.dtype == pl.String
        else None
    )
    values = whole if whole is not None and whole.count() == column.count() else numbers(sheet, name)
    epoch = None if unit or sheet.hints.origin else _epoch_unit(values)
    if (unit := unit or epoch or "tick") == "tick":
        serial = values.is_between(25_000, 80_000).all() and "dat" in name.lower()
        if (values != values.round()).any() or sheet.hints.origin or (serial and not sheet.hints.time_unit):
            raise sheet.error(
                f"{name!r} holds numbers that are no dates, such as {sheet.example(column, values.is_not_null())}. Give "
                "time_unit='excel' for a spreadsheet's day numbers, or a unit such as time_unit='s' and, if known, origin=."
            )
        sheet.decisions["time unit"] = "whole numbers, kept as they are"
        return values.cast(pl.Int64, strict=False)
    if unit == "ns" and values.dtype.is_integer():
        micros = values // 1000
    elif values.dtype.is_integer() and unit == "us":
        micros = values.cast(pl.Int64)
    else:
        # A spreadsheet's day number is good to a millisecond at best.
        micros = (values.cast(pl.Float64) * MICROS[unit]).round(0).cast(pl.Int64, strict=False)
        micros = (micros + 500) // 1000 * 1000 if unit == "excel" else micros
    if epoch or _epoch_unit(values) == unit:
        _refuse_rounded(sheet, name, micros, unit)
    low, high = _EPOCHS if epoch else (-1e16, 1e16)
    micros = pl.select(pl.when(micros.is_between(int(low), int(high))).then(micros)).to_series()
    origin = _origin(sheet, datetime(1899, 12, 30) if unit == "excel" else datetime(1970, 1, 1, tzinfo=UTC))
    sheet.decisions["time unit"] = f"{'days' if unit == 'excel' else unit} since {origin}"
    times = (micros + (origin - datetime(1970, 1, 1, tzinfo=origin.tzinfo and UTC)) // timedelta(microseconds=1)).cast(
        pl.Datetime("us")
    )
    return times.dt.replace_time_zone("UTC") if origin.tzinfo else times


def _refuse_rounded(sheet: Sheet, name: str, micros: pl.Series, unit: str) -> None:
    """A spreadsheet shows a long number as 1.51336E+12, and saves what it shows."""
    column = sheet.frame[name]
    in_exponent_form = column.dtype == pl.String and column.head(200).str.contains(r"\d[eE]\+?\d").any()
    coarse = (micros % 1_000_000_000 == 0).all() and len(micros) > 0
    if coarse and (in_exponent_form or ((micros % 60_000_000 != 0).any() and 2 * micros.n_unique() < len(micros))):
        raise sheet.error(
            f"the times in {name!r} ({unit} since 1970) were rounded, as a spreadsheet does when it saves long numbers in "
            f"scientific notation: {sheet.example(column, micros.is_not_null())}, and only {micros.n_unique():,} distinct "
            f"values in {len(micros):,} rows. They cannot be recovered; export the data again from its source."
        )


def _from_clock(sheet: Sheet, name: str) -> tuple[pl.Series, pl.Series | None]:
    cells = text_of(sheet.frame[name]).str.replace(_DAY_ZERO, "")
    if not sheet.hints.origin:
        raise sheet.error(
            f"{name!r} holds times without a date, such as {sheet.example(cells, cells.is_not_null())}. "
            "Give the first day as origin='2024-03-01', or two columns as time=[date, clock]."
        )
    times, offsets = parse_dates(sheet, f"{_origin(sheet, datetime.min):%Y-%m-%d} " + cells)
    midnights = (times.forward_fill().diff() < -timedelta(hours=12)).fill_null(False).cum_sum()
    return times + midnights.cast(pl.Int64) * timedelta(days=1), offsets


def _localize(sheet: Sheet, times: pl.Series, by: str | None) -> pl.Series:
    """Clock readings as instants. In the hour that occurs twice, the order of the rows tells which pass it is."""
    early, late = (
        times.dt.replace_time_zone(sheet.hints.zone, ambiguous=which, non_existent="null")
        for which in ("earliest", "latest")
    )
    if (skipped := early.is_null() & times.is_not_null()).any():
        sheet.say(
            f"{skipped.sum()} time(s) do not exist in {sheet.hints.zone}, such as {sheet.example(times, skipped)}. Is the zone right?"
        )
    if not (early != late).any():
        return early
    newest_first = (times.diff() < timedelta()).sum() > (times.diff() > timedelta()).sum()
    rows = pl.DataFrame({"time": times, "twice": (early != late).fill_null(False), "by": sheet.frame[by] if by else 0})
    rows = (rows.reverse() if newest_first else rows).with_columns(run=pl.col("twice").rle_id().over("by"))
    step = pl.col("time").diff()
    back = ((step < timedelta()) | ((step == timedelta()) & (pl.len() == 2))).fill_null(False)
    rows = rows.with_columns(second=(back.cum_sum() > 0).over("by", "run"), steps=back.sum().over("by", "run"))
    rows = rows.reverse() if newest_first else rows
    if (unsure := rows["twice"] & (rows["steps"] != 1)).any():
        sheet.say(
            f"{unsure.sum()} time(s) lie in the hour that occurs twice, and the order of the rows does not tell in which "
            f"pass, such as {sheet.example(times, unsure)}. The first pass was taken."
        )
    return late.zip_with(rows["second"] & ~unsure, early)


def _check_clock(sheet: Sheet, strict: bool) -> None:
    """Notice the end of summer time in readings without a zone: a step back within one small hour of a Sunday."""
    times = sheet.frame["time"]
    steps = times.diff()
    if (steps < timedelta()).sum() > len(times) / 4:
        return
    back = sheet.frame.select(ROW, "time", before=times.shift()).filter(
        steps.is_between(-timedelta(hours=1), -timedelta(minutes=30))
    )
    time = pl.col("time").dt
    back = back.filter(
        time.weekday() == 7,
        time.hour() <= 3,
        time.hour() == pl.col("before").dt.hour(),
        time.month().is_in([3, 4, 10, 11]),
    )
    if back.height:
        problem = (
            f"the clock steps back from {back['before'][0]} to {back['time'][0]} in row {back[ROW][0]}, as at the end of "
            "summer time, so an hour occurs twice. Give its zone, such as zone='Europe/Berlin'."
        )
        if strict:
            raise sheet.error(problem)
        sheet.say(problem)
