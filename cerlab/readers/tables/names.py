"""The usual names of columns, and the units that headers state."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import polars as pl

from cerlab.core.errors import did_you_mean
from cerlab.readers.tables.sheet import Sheet

# Best first. A name also matches with a prefix such as "gps" or an ending such as "id" or a unit, but ranks lower.
_USUAL = {
    "time": "time timestamp datetime eventtime fixtime recordedat date ts t utc epoch unix unixtime zeit zeitstempel "
    "datum uhrzeit heure fecha hora firstseen start starttime begin",
    "peak": "peak peaktime",
    "end": "end endtime stop stoptime finish",
    "year": "year yr yyyy yy jahr",
    "month": "month mo monat mm",
    "day": "day dy dd tag",
    "day of the year": "doy dayofyear yday jday julianday",
    "hour": "hour hr hh stunde",
    "minute": "minute min mn",
    "second": "second sec sekunde",
    "vehicle": "vehicle veh vin plate licenseplate licenceplate numberplate registration car truck bus van taxi cab "
    "fahrzeug kennzeichen vehicule vehiculo mmsi device imei tracker unit asset sensor driver user entity object "
    "drive track trajectory traj trip id",
    "lat": "lat latitude latit breite breitengrad latitud y",
    "lon": "lon longitude lng long longit lontit lange laenge langengrad laengengrad longitud x",
    "speed": "speed velocity spd vel groundspeed sog geschwindigkeit vitesse velocidad kmh kph mph knots",
    "heading": "heading bearing course cog azimuth hdg direction kurs richtung",
    "fuel": "fuel fuellevel fuelshare fuelremaining fuellevelinput fueltanklevel fueltanklevelinput fueltank "
    "fuelvolume fuelintank tanklevel tankinhalt tankfullstand tank",
    "valid": "valid validity isvalid fixvalid fixtype fixquality fixstatus fixmode fix status quality",
    "zone": "utcoffset gmtoffset tzoffset timezoneoffset zoneoffset timezone tz tzcd tzname timezoneabbreviation zone "
    "zeitzone",
    "tag": "tag epc tagepc idhex uid rfid tid card transponder id",
    "reader": "reader readpoint hostname device",
    "antenna": "antenna ant antennaport port",
    "rssi": "rssi peakrssi signalstrength",
}
_PREFIXES = {"gps", "gnss", "obd", "vehicle", "position", "pos", "location", "geo", "coord", "coords", "decimal"}
_ENDINGS = {"id", "no", "nr", "number", "name", "ref", "raw", "gps", "utc", "gmt", "local", "wgs", "wgs84", "dd", "in"}
_ENDINGS |= {"value"}
_ENDINGS |= {"e6", "e7"}  # Degrees as whole millionths or ten-millionths.
# In a dotted name, these words name a part of whatever comes before them, as in "pressure.unit".
_OF_ITS_PARENT = {"unit", "id", "entity", "object", "status", "quality", "valid", "zone"}
# After these, a word is about something else than the row's own vehicle, as in "wind.speed".
_OTHER_THINGS = {"wind", "engine", "motor", "fan", "wave", "max", "min", "avg", "average", "mean", "limit"}
_OTHER_THINGS |= {"target", "destination", "origin", "home"}
_ID_WORDS = {"id", "ids", "code", "zip", "postcode", "plz", "serial", "phone", "tel", "route", "number", "nr"}
_ID_WORDS |= {"vehicle", "plate", "imei", "vin", "device", "tag", "epc", "uid", "tid", "idhex", "rfid", "reader"}

_SPELLINGS = {
    "km/h": "kmh kph kmph kmhr kmperh kmperhour kilometershour kilometersperhour kilometresperhour",
    "mph": "mph mih mileshour milesperhour",
    "knots": "kn kt kts knot knots",
    "m/s": "ms mps msec ms1 mpers meterssecond metressecond meterspersecond metrespersecond",
    "l": "l ltr liter liters litre litres",
    "gal": "gal gallon gallons",
    "%": "% pct percent percents percentage",
    "share": "share fraction",
    "deg": "° deg degree degrees",
    "rad": "rad radians",
    "other": "s us ns sec seconds millis dbm ew",  # Also the hemispheres, N/S and E/W.
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_TIME_UNITS = {"s": "s", "sec": "s", "secs": "s", "seconds": "s", "ms": "ms", "millis": "ms", "milliseconds": "ms"}
NO_RANK = 99  # Worse than that of any usual name.
_LONGEST_NAME = 4  # in words, of the usual ones
_BRACKETS = r"\s*[\[(]([^\])]*)[\])]"


def words(name: str) -> list[str]:
    """The words gps and speed, from "GpsSpeed [km/h]"."""
    plain = unicodedata.normalize("NFKD", re.sub(_BRACKETS + ".*", "", name) or name)
    plain = "".join(letter for letter in plain if not unicodedata.combining(letter))
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower()
    return re.findall(r"[^\W_]+|[%°]", re.sub("^gps|speed|heading", r"\g<0> ", plain))


def is_id(name: str) -> bool:
    """Whether the column names things, so that its cells are never measurements."""
    return bool(_ID_WORDS.intersection(words(name)[-1:]))


def unit_named(spelling: str) -> str | None:
    """The unit's one name, such as "km/h" for "KPH"."""
    return _UNITS.get(re.sub(r"[^a-z0-9%°]", "", spelling.lower()))


def bracketed(name: str) -> str | None:
    """The unit in "Flow [l/s]". Of several brackets, a known unit comes first, then a square one, then the last."""
    brackets = re.findall(r"\[(.*?)\]|\(([^()]*)\)", name.lstrip()[1:])
    square, every = [inside for inside, _ in brackets if inside], ["".join(pair) for pair in brackets]
    return next(iter([*filter(unit_named, reversed(every)), *square, *reversed(every)]), None)


def stated_unit(sheet: Sheet, name: str) -> str | None:
    """The unit in the column's cells, units row or header, or in a column such as "speed_unit" beside it."""
    stated = sheet.units.get(name) or _unit_beside(sheet, name) or bracketed(name)
    if stated:
        return unit_named(stated) or stated
    parts = words(name)
    return next(filter(None, (unit_named("".join(parts[at:])) for at in range(len(parts)))), None)


def _unit_beside(sheet: Sheet, name: str) -> str | None:
    subject = [word for word in words(name) if word != "value"]
    for other in sheet.columns:
        if words(other) in ([*subject, "unit"], [*subject, "units"]) and sheet.frame[other].dtype == pl.String:
            spellings = sheet.frame[other].drop_nulls().unique(maintain_order=True).str.strip_chars()
            units = list(dict.fromkeys(unit_named(spelling) or spelling for spelling in spellings if spelling))
            if len(units) > 1:
                raise sheet.error(f"{name!r} is in {units[0]} and in {units[1]}, as {other!r} says. Convert it to one.")
            return units[0] if units else None
    return None


def time_unit_of(sheet: Sheet, name: str) -> str | None:
    """The unit, as time_unit= calls it, of a column such as "start_s" or "Start [ms]"."""
    stated = sheet.units.get(name) or bracketed(name) or "".join(words(name)[-1:])
    return _TIME_UNITS.get(stated.lower())


def stated_vehicle(sheet: Sheet) -> str | None:
    """The vehicle that a title such as "Device: Van A" names."""
    keys = [key for key in sheet.stated if rank(key, "vehicle") and not {"user", "id"}.issuperset(words(key))]
    return sheet.stated[min(keys, key=lambda key: rank(key, "vehicle") or (0, 0))] if keys else None


@lru_cache(maxsize=50_000)
def rank(name: str, role: str) -> tuple[int, int] | None:
    """How well `name` fits `role`: lower is better, None is not at all. A dotted name may fit by its last part."""
    fits = _fits(words(name), role)
    parent, _, last = name.rpartition(".")
    if parent and not _OTHER_THINGS.intersection(words(parent)) and not _OF_ITS_PARENT.issuperset(words(last)):
        fits += [(place, prefixes + 2) for place, prefixes in _fits(words(last), role)]
    return min(fits, default=None)


def time_rank(name: str) -> int:
    """The place of `name` among the usual names of the time, or else `NO_RANK`."""
    fit = rank(name, "time")
    return fit[0] if fit else NO_RANK


def _fits(parts: list[str], role: str) -> list[tuple[int, int]]:
    """For each way to read the words as a usual name: its place among those, and how many prefixes it has."""
    usual, fits = _USUAL[role].split(), []
    for first in range(2 if parts and parts[0] in _PREFIXES else 1):
        for last in range(first + 1, min(len(parts), first + _LONGEST_NAME) + 1):
            core, rest = "".join(parts[first:last]), [word for word in parts[last:] if word not in _ENDINGS]
            if not rest or unit_named("".join(rest)):
                spellings = {core} if role == "time" else {core, core.removesuffix("id")}
                fits += [(usual.index(word), first) for word in spellings if word in usual]
    return fits


def named(sheet: Sheet, name: str) -> str:
    """The column that the user means by `name`, whatever its letter case."""
    for column in (name, *sheet.columns):
        if column in sheet.columns and column.casefold() == name.strip().casefold():
            return column
    raise sheet.error(f"there is no column {name!r}.{did_you_mean(name, sheet.columns)}")


def candidates(sheet: Sheet, role: str) -> list[str]:
    """The columns whose names fit `role`, best first, but for those that hints give to a role."""
    taken = {name.casefold() for name in sheet.hints.columns.values() if name}
    ranks = {name: fit for name in sheet.columns if name.casefold() not in taken and (fit := rank(name, role))}
    return sorted(ranks, key=ranks.__getitem__)


def find(sheet: Sheet, role: str, suits: Callable[[str], bool] = lambda _: True) -> str | None:
    """The column that a hint gives for `role`, or else the best-named one whose content `suits`."""
    hint = sheet.hints.columns.get(role)
    if hint is not None:
        return named(sheet, hint) if hint else None
    return next(filter(suits, candidates(sheet, role)), None)


def lacks(sheet: Sheet, what: str, hint: str) -> Exception:
    """The error for a column that cannot be found."""
    shown = ", ".join(name[:40] for name in sheet.columns[:30]) + (", ..." if len(sheet.columns) > 30 else "")
    fix = f"Name it with {hint}." if sheet.has_header else f"The file has no header: give names=[...], or {hint}."
    return sheet.error(f"found no {what} column among: {shown}. {fix}")
