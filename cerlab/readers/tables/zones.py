"""Clock readings to instants: offsets, zones, and the hour that occurs twice."""

import re
from datetime import timedelta

import polars as pl

from cerlab.readers.tables.cells import numbers_in, text_of
from cerlab.readers.tables.dates import ZONE, ZONES, abbreviations, offsets_in
from cerlab.readers.tables.hints import is_zone
from cerlab.readers.tables.names import candidates, rank, words
from cerlab.readers.tables.sheet import ROW, Sheet

_NO_TIME = timedelta()
_FROM_UTC = r"(?i)(?:utc|gmt)(?![a-z]) ?(?:([+−–-]) ?(\d\d?(?:\.(?:5|75))?)[:.]?(\d\d)?)?"
_ALSO_WORDS = {"WEST", "WET", "Z"}
_AMBIGUOUS = {"CST", "IST", "BST", "AST"}
_THOUSANDS = r"^[+-]?\d{1,2}(?:[.,' ]\d00)+$"  # As a spreadsheet groups the seconds of an offset.
_MOST_ZONES = 1000  # More than there are, so a column with more values holds something else.


def with_zone(sheet: Sheet, times: pl.Series, offsets: pl.Series | None, header: str, by: str | None) -> pl.Series:
    """The cells' `offsets` (minutes) come first, then the header's, then what the file states, then `zone=`.

    With none of them, times stay as written.
    """
    zone = sheet.hints.zone
    if not getattr(times.dtype, "time_zone", None):
        if offsets is None:
            offsets = _header_offsets(sheet, times, header, by)
        if offsets is None:
            offsets = _stated_offsets(sheet, times, by)
        if offsets is None:
            return _localize(sheet, times, zone, by) if zone else times
        instants = (times - offsets.cast(pl.Int64) * timedelta(minutes=1)).dt.replace_time_zone("UTC")
        bare = instants.is_null() & times.is_not_null()
        if bare.any():
            if not zone:
                raise sheet.error(f"only some times have an offset; {sheet.example(times, bare)} has none. Give zone=.")
            instants = instants.fill_null(
                _localize(sheet, times.set(~bare, None), zone, by).dt.convert_time_zone("UTC")
            )
        times = instants
    return times.dt.convert_time_zone(zone) if zone else times


def _header_offsets(sheet: Sheet, times: pl.Series, header: str, by: str | None) -> pl.Series | None:
    """Minutes ahead of UTC, by a header such as "Time (UTC+1)", "Time (Europe/Berlin)" or "Time (EST)"."""
    if stated := re.search(_FROM_UTC, header):
        sign, hours, minutes = stated.groups("0")
        ahead = round(float(hours) * 60) + int(minutes)
        return pl.Series([ahead if sign == "+" else -ahead])
    if zone := next(filter(is_zone, re.findall(r"[A-Z][a-z]+(?:/[\w-]+)+", header)), None):
        return _offsets_of(_localize(sheet, times, zone, by))
    # In small letters, these are words.
    names = {word.upper() for word in re.findall("[A-Za-z]+", header) if word not in ("est", "Est", "ist", "Ist")}
    names &= (ZONES.keys() - _ALSO_WORDS) | _AMBIGUOUS
    if not names or names & abbreviations(sheet.hints.zone).keys():
        return None
    name = min(names)
    if len(names) > 1 or name in _AMBIGUOUS:
        if not sheet.hints.zone:
            sheet.say(f"the times stay as written, as {'/'.join(sorted(names))} does not tell their zone. Give zone=.")
        return None
    sheet.say(
        f"the times are taken to be in {name} (UTC{ZONES[name]:+g}) all year, as the header says. "
        "If the clock changes for the summer, give its zone=."
    )
    return pl.Series([round(ZONES[name] * 60)])


def _offsets_of(instants: pl.Series) -> pl.Series:
    return (instants.dt.base_utc_offset() + instants.dt.dst_offset()).dt.total_minutes()


def _stated_offsets(sheet: Sheet, times: pl.Series, by: str | None) -> pl.Series | None:
    """Minutes ahead of UTC, by a column such as `tz` or a title such as "Time zone: UTC+1"."""
    names = [name for name in candidates(sheet, "zone") if name not in sheet.hints.text]
    columns = {name: sheet.frame[name] for name in names if not sheet.frame[name].dtype.is_nested()}
    keys = sorted((key for key in sheet.stated if rank(key, "zone")), key=lambda key: _precedence(sheet, key))
    titles = {key: pl.repeat(sheet.stated[key], len(times), dtype=pl.String, eager=True) for key in keys}
    for name, cells in (columns | titles).items():
        offsets = _offsets(sheet, name, text_of(cells), times, by)
        if offsets is not None and 2 * offsets.count() > times.count():
            otherwise = f" If they are not, give text=[{name!r}]." if name in columns else ""
            sheet.mention(f"the times are taken to be local to the zone that {name!r} states.{otherwise}")
            return offsets
    return None


def _precedence(sheet: Sheet, key: str) -> tuple[bool, tuple[int, int] | None]:
    """A title that states an offset, as "GMT-4" does, keeps it all year. That wins over a zone's name beside it."""
    stated = sheet.stated[key].strip()
    is_offset = "offset" in words(key) or stated in ZONES or re.fullmatch(_FROM_UTC, stated)
    return not is_offset, rank(key, "zone")


def _offsets(sheet: Sheet, name: str, cells: pl.Series, times: pl.Series, by: str | None) -> pl.Series | None:
    """What cells such as "EST", "+01:00", "Europe/Berlin" or -14400 say, or None if they are something else."""
    parts = words(name)
    are_counts = 2 * cells.str.contains(r"^[^\p{L}:]*\d(?:[eE][+-]?\d+)?[^\p{L}:]*$").sum() > cells.count()
    if are_counts and not (cells.str.contains(r"^[+-](?:0\d|1[0-4])[034][05]$").all() and "seconds" not in parts):
        if parts == ["zone"]:
            return None
        counted = _counted_offsets(parts, numbers_in(sheet, _ungrouped(name, cells).alias(name)))
        if counted is None and "offset" in parts:
            sheet.say(f"{name!r} is passed over, as it is no clear offset from UTC. Check the times, or give zone=.")
        return counted
    if zones := [zone for zone in cells.drop_nulls().unique().head(_MOST_ZONES) if "/" in zone and is_zone(zone)]:
        offsets = pl.repeat(None, len(times), dtype=pl.Int64, eager=True)
        for zone in zones:
            instants = _localize(sheet, times.set((cells != zone).fill_null(True), None), zone, by)
            offsets = offsets.fill_null(_offsets_of(instants))
        return offsets
    if parts == ["zone"] and not cells.str.contains(rf"^(?:{'|'.join(ZONES.keys() - _ALSO_WORDS)})\b").any():
        return None  # An area, such as "EAST".
    return offsets_in(sheet, cells.str.extract_groups(rf"^{ZONE}").struct.unnest())


def _ungrouped(name: str, cells: pl.Series) -> pl.Series:
    """Seconds such as -14.400 without their mark for thousands. Those that can be hours, as 5.500 can, stay."""
    may_be_hours = cells.str.contains(r"^[+-]?(?:\d|1[0-4])[.,][05]00$") & ("sec" not in name.lower())
    is_grouped = cells.str.contains(_THOUSANDS) & ~may_be_hours
    return cells.str.replace_all("[.,' ]", "").zip_with(is_grouped.fill_null(False), cells)


def _counted_offsets(name: list[str], numbers: pl.Series) -> pl.Series | None:
    """Offsets are at most 14 hours and come in quarters of an hour, so their size tells their unit."""
    if name == ["timezone", "offset"] and numbers.abs().is_between(15, 14 * 60).any():
        return None  # JavaScript counts these minutes westwards, and others eastwards.
    for per_hour in (1, 60, 3600, 3_600_000):
        minutes = numbers * 60 / per_hour
        if ((minutes.abs() <= 14 * 60) & (minutes % 15 == 0)).all():
            return minutes.round().cast(pl.Int64)
    return None


def _localize(sheet: Sheet, times: pl.Series, zone: str, by: str | None) -> pl.Series:
    """In the hour that occurs twice, the order of the rows (of each `by`) tells which pass it is."""
    early = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    late = times.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    skipped = early.is_null() & times.is_not_null()
    if skipped.any():
        sheet.say(f"{skipped.sum()} time(s) do not exist in {zone}, such as {sheet.example(times, skipped)}.")
    if not (early != late).any():
        return early
    newest_first = (times.diff() < _NO_TIME).sum() > (times.diff() > _NO_TIME).sum()
    rows = pl.DataFrame({"time": times, "twice": (early != late).fill_null(False), "by": sheet.frame[by] if by else 0})
    rows = (rows.reverse() if newest_first else rows).with_columns(run=pl.col("twice").rle_id().over("by"))
    step = pl.col("time").diff()
    # An hourly log shows the change as one time written twice.
    back = ((step < _NO_TIME) | ((step == _NO_TIME) & (pl.len() == 2))).fill_null(False)
    rows = rows.with_columns(second=(back.cum_sum() > 0).over("by", "run"), steps=back.sum().over("by", "run"))
    rows = rows.reverse() if newest_first else rows
    unsure = rows["twice"] & (rows["steps"] != 1)
    if unsure.any():
        sheet.say(
            f"{unsure.sum()} time(s) lie in the hour that occurs twice, and the order of the rows does not tell "
            f"in which pass, such as {sheet.example(times, unsure)}. The first pass was taken."
        )
    return late.zip_with(rows["second"] & ~unsure, early)


def check_clock(sheet: Sheet, strict: bool) -> None:
    """Notice the end of summer time in readings without a zone: a step back within a small hour of such a Sunday."""
    times, time = sheet.frame["time"], pl.col("time").dt
    steps = times.diff()
    if (steps < _NO_TIME).sum() > max(1, len(times) / 4):
        return
    back = sheet.frame.select(ROW, "time", before=times.shift()).filter(steps < -timedelta(minutes=5))
    back = back.filter(
        time.truncate("1h") == pl.col("before").dt.truncate("1h"),
        time.hour() <= 3,
        time.weekday() == 7,
        ((time.month() == 10) & (time.day() >= 25)) | (time.month().is_in([4, 11]) & (time.day() <= 7)),
    )
    if back.height:
        problem = (
            f"the clock steps back from {back['before'][0]} to {back['time'][0]} in row {back[ROW][0]}, as at the end "
            "of summer time, so an hour occurs twice. Give its zone, such as zone='Europe/Berlin'."
        )
        if strict:
            raise sheet.error(problem)
        sheet.say(problem)
