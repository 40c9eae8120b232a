"""The usual names of columns, and the units that headers state."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from cerlab.core.errors import did_you_mean
from cerlab.readers.tables.sheet import Sheet

# Best first. A name also matches with a prefix such as "gps" or an ending such as "id" or a unit, but ranks lower.
_USUAL = {
    "time": "time timestamp datetime eventtime fixtime recordedat date ts t utc epoch unix unixtime zeit zeitstempel "
    "datum uhrzeit heure fecha hora firstseen start starttime begin",
    "peak": "peak peaktime",
    "end": "end endtime stop stoptime finish",
    "year": "year yr yyyy jahr",
    "month": "month mo monat",
    "day": "day dy dd tag",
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
    "fuel": "fuel fuellevel fuelshare fuelremaining fuellevelinput tanklevel tankinhalt",
    "tag": "tag epc tagepc idhex uid rfid tid card transponder id",
    "reader": "reader readpoint hostname device",
    "antenna": "antenna ant antennaport port",
    "rssi": "rssi peakrssi signalstrength",
}
_PREFIXES = {"gps", "gnss", "obd", "vehicle", "position", "pos", "location", "geo", "coord", "coords", "decimal"}
_ENDINGS = {"id", "no", "nr", "number", "name", "ref", "raw", "gps", "utc", "gmt", "local", "wgs", "wgs84", "dd", "in"}
_ENDINGS |= {"e6", "e7"}  # Degrees as whole millionths or ten-millionths.
_ID_WORDS = {"id", "ids", "code", "zip", "postcode", "plz", "serial", "phone", "tel", "route", "number", "nr"}
_ID_WORDS |= {"vehicle", "plate", "imei", "vin", "device", "tag", "epc", "uid", "tid", "idhex", "rfid", "reader"}

_SPELLINGS = {
    "km/h": "kmh kph kmph kmhr kmperh kmperhour",
    "mph": "mph mih milesperhour",
    "knots": "kn kt kts knot knots",
    "m/s": "ms mps msec ms1 mpers",
    "l": "l ltr liter liters litre litres",
    "gal": "gal gallon gallons",
    "%": "% pct percent percentage",
    "share": "share fraction",
    "deg": "° deg degree degrees",
    "rad": "rad radians",
    "other": "s us ns sec seconds millis dbm",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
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
    """The unit in "Flow [l/s]"."""
    match = re.search(r"\S\s*\[(.*?)\]", name) or re.search(r"\S" + _BRACKETS, name)
    return match[1] if match else None


def stated_unit(sheet: Sheet, name: str) -> str | None:
    """The unit in the column's cells, units row or header."""
    stated = sheet.units.get(name) or bracketed(name)
    if stated:
        return unit_named(stated) or stated
    parts = words(name)
    return next(filter(None, (unit_named("".join(parts[at:])) for at in range(len(parts)))), None)


@lru_cache(maxsize=10_000)
def rank(name: str, role: str) -> tuple[int, int] | None:
    """How well `name` fits `role`: lower is better, None is not at all."""
    usual, fits = _USUAL[role].split(), []
    for parts in (words(name), words(name.rpartition(".")[2]) if "." in name else []):
        for first in range(2 if parts and parts[0] in _PREFIXES else 1):
            for last in range(first + 1, len(parts) + 1):
                core, rest = "".join(parts[first:last]), [word for word in parts[last:] if word not in _ENDINGS]
                if not rest or unit_named("".join(rest)):
                    spellings = {core} if role == "time" else {core, core.removesuffix("id")}
                    fits += [(usual.index(word), first) for word in spellings if word in usual]
    return min(fits, default=None)


def named(sheet: Sheet, name: str) -> str:
    """The column that the user means by `name`, whatever its letter case."""
    for column in (name, *sheet.columns):
        if column in sheet.columns and column.casefold() == name.strip().casefold():
            return column
    raise sheet.error(f"there is no column {name!r}.{did_you_mean(name, sheet.columns)}")


def find(sheet: Sheet, role: str, suits: Callable[[str], bool] = lambda _: True) -> str | None:
    """The column that a hint gives for `role`, or else the best-named one whose content `suits`."""
    hint = sheet.hints.columns.get(role)
    if hint is not None:
        return named(sheet, hint) if hint else None
    taken = {name.casefold() for name in sheet.hints.columns.values() if name}
    fits = {name: rank(name, role) for name in sheet.columns if name.casefold() not in taken}
    ranks = {name: fit for name, fit in fits.items() if fit}
    return next(filter(suits, sorted(ranks, key=ranks.__getitem__)), None)


def lacks(sheet: Sheet, what: str, hint: str) -> Exception:
    """The error for a column that cannot be found."""
    shown = ", ".join(name[:40] for name in sheet.columns[:30]) + (", ..." if len(sheet.columns) > 30 else "")
    fix = f"Name it with {hint}." if sheet.has_header else f"The file has no header: give names=[...], or {hint}."
    return sheet.error(f"found no {what} column among: {shown}. {fix}")
