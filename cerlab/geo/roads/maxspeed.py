"""Speed limits as people write them, in OpenStreetMap's `maxspeed` and elsewhere.

Where a text allows several limits the highest counts, so that doubt never makes an offense.
"""

import math
import re

import polars as pl

MPH = 1.609344
KNOT = 1.852
WALK = 15.0  # "Walking pace" has no number in law, and readings of it run from 4 to 15 km/h.
NO_LIMIT = math.inf

_UNITS = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "kmph": 1.0, "mph": MPH, "knots": KNOT, "kn": KNOT}
_WORDS = {"none": NO_LIMIT, "unlimited": NO_LIMIT, "inf": NO_LIMIT, "walk": WALK}
_NO_NUMBER = {"", "signals", "variable", "unknown", "unposted", "default", "implicit", "national", "no", "nan"}

_NUMBER = re.compile(r"(-?\d+(?:[.,]\d)?\d*) *([a-z/]*)")
_ZONE = re.compile(r"([a-z]{2})(?:-\w+)?:(?:zone:?)?(\d+)")  # DE:zone30, DE:zone:30 and DE:30
_SEPARATOR = re.compile(r"[;|]|, +|,(?=\d\d)")  # between values and between lanes, but not a decimal comma
_CONDITION = re.compile(r"@ *(?:\([^)]*\)|[^;]*)")

# A car's limit where no sign stands. Where the law has several for one kind of road, this is the highest.
_KINDS = ("urban", "rural", "trunk", "motorway", "living_street")
_BY_COUNTRY: dict[str, tuple[float | None, ...]] = {
    "at": (50, 100, 100, 130, WALK),
    "be": (50, 90, 120, 120, 20),
    "be-bru": (30, 70, 120, 120, 20),
    "be-vlg": (50, 70, 120, 120, 20),
    "bg": (50, 90, 120, 140, 20),
    "by": (60, 90, None, 110, 20),
    "ch": (50, 80, 100, 120, 20),
    "cz": (50, 90, 110, 130, 20),
    "de": (50, 100, None, NO_LIMIT, WALK),
    "dk": (50, 80, 80, 130, 15),
    "ee": (50, 90, None, None, 20),
    "es": (50, 90, 100, 120, 20),
    "fi": (50, 80, 100, 120, 20),
    "fr": (50, 90, 110, 130, 20),
    "gr": (50, 90, 110, 130, 20),
    "hr": (50, 90, 110, 130, WALK),
    "hu": (50, 90, 110, 130, 20),
    "it": (50, 90, 110, 130, None),
    "lt": (50, 90, 120, 130, 20),
    "lu": (50, 90, None, 130, 20),
    "lv": (50, 90, 110, None, 20),
    "nl": (50, 80, 100, 130, 15),
    "no": (50, 80, None, 110, WALK),
    "pl": (50, 100, 120, 140, 20),
    "pt": (50, 90, 100, 120, 20),
    "ro": (50, 90, 100, 130, 20),
    "rs": (50, 80, 100, 130, WALK),
    "ru": (60, 90, None, 110, 20),
    "se": (50, 70, None, 110, WALK),
    "si": (50, 90, 110, 130, WALK),
    "sk": (50, 90, 130, 130, 20),
    "tr": (50, 90, 110, 140, 20),
    "ua": (50, 90, 110, 130, 20),
    "za": (60, 100, None, 120, None),
}
_LIKE_A_LIMIT = re.compile("speed|spd|limit|vmax|v_max|tempo|mph|kmh|kph", re.IGNORECASE)
_BRITISH_MPH = {"nsl_restricted": 30, "urban": 30, "nsl_single": 60, "nsl_dual": 70, "rural": 70, "motorway": 70}
_BRITAIN = ("gb", "uk")
_IMPLICIT = {
    **{f"{country}:{kind}": kmh for country, row in _BY_COUNTRY.items() for kind, kmh in zip(_KINDS, row, strict=True)},
    **{f"{country}:{kind}": mph * MPH for country in _BRITAIN for kind, mph in _BRITISH_MPH.items()},
    "at:bicycle_road": 30,
    "de:bicycle_road": 30,
}


def limits_kmh(column: pl.Series) -> pl.Series:
    """A `column` of limits, as numbers in km/h or as text, in km/h: infinite for no limit, and null if unknown."""
    texts = column.cast(pl.String)
    known = {text: limit_kmh(text) for text in texts.drop_nulls().unique()}
    return texts.replace_strict(known, default=None, return_dtype=pl.Float64).cast(pl.Float64)


def with_named_unit(column: pl.Series) -> pl.Series:
    """A `column` of limits as text, whose plain numbers have the unit that its name ends in, as in `limit_mph`."""
    unit = re.search(r"(mph|knots|kn)[\W_]*$", column.name.lower())
    texts = column.cast(pl.String)
    return texts.str.replace(r"^\s*(\d[\d.]*)\s*$", f"$1 {unit[1]}") if unit else texts


def possible_limits(features: pl.DataFrame) -> list[str]:
    """The attributes of the `features` that may be limits, to judge by their names and values."""
    named = [features[name] for name in features.columns if _LIKE_A_LIMIT.search(name)]
    plain = [column for column in named if column.dtype == pl.String or column.dtype.is_numeric()]
    return [column.name for column in plain if limits_kmh(column).count()]


def unreadable(column: pl.Series) -> list[str]:
    """The values of a `column` of limits that are neither a limit nor a usual way to say that none is known."""
    texts = column.cast(pl.String).drop_nulls().unique(maintain_order=True)
    return [text for text in texts if not all(_is_readable(part) for part in _parts(text))]


def limit_kmh(text: str) -> float | None:
    """The highest limit that a `text` such as "55 mph", "DE:urban" or "100; 80 @ wet" allows. None if unknown."""
    limits = [_single(part) for part in _parts(text)]
    known = [limit for limit in limits if limit is not None]
    return max(known) if known and len(known) == len(limits) else None


def _parts(text: str) -> list[str]:
    parts = _SEPARATOR.split(_CONDITION.sub("", text.lower()))
    return [part.strip() for part in parts if part.strip()]


def _is_readable(part: str) -> bool:
    is_placeholder = re.fullmatch(r"-[\d.]+|0[0.]*", part) is not None
    return _single(part) is not None or part in _NO_NUMBER or is_placeholder


def _single(text: str) -> float | None:
    if number := _NUMBER.fullmatch(text):
        value, unit = float(number[1].replace(",", ".")), number[2]
        # Databases write 0 or -1 for a limit that they do not know.
        return value * _UNITS[unit] if value > 0 and unit in _UNITS else None
    if zone := _ZONE.fullmatch(text):
        return float(zone[2]) * (MPH if zone[1] in (*_BRITAIN, "us") else 1) or None
    without_region = re.sub(r"-\w+:", ":", text)
    limit = _WORDS.get(text) or _IMPLICIT.get(text) or _IMPLICIT.get(without_region)
    return None if limit is None else float(limit)
