"""What a road's attributes say: whether a vehicle can use it, which way, and how fast."""

import math

import polars as pl

from cerlab.core.columns import letters
from cerlab.geo.roads.maxspeed import limits_kmh

_SIDES = ("forward", "backward")
# Where no sign is tagged, these name the law that sets the limit, as in DE:urban.
_IMPLICIT = ("maxspeed:type", "source:maxspeed", "zone:maxspeed", "zone:traffic")
_ACCESS = ("motorcar", "motor_vehicle", "vehicle", "access")  # the more specific first
_FLEETS = ("psv", "bus", "hgv")
_STATED = ("speedLimit", "speedLimitKmh", "speedLimi")  # A shapefile cuts SPEED_LIMIT at ten letters.
SIGNED = (*_STATED, "speedLimitMph", "maxspeed", *(f"maxspeed:{side}" for side in _SIDES))
TAGS = (
    *("name", "ref", "highway", "maxspeed", "oneway", "junction", "bridge", "tunnel", "layer"),
    *(*_ACCESS, *_FLEETS, *_IMPLICIT),
    *(f"maxspeed:{side}" for side in _SIDES),
    *(f"maxspeed:lanes{side}" for side in ("", ":forward", ":backward")),
    *(f"maxspeed{side}:conditional" for side in ("", ":forward", ":backward")),
    *("oneway:bus", "oneway:psv", "oneway:motor_vehicle", "oneway:conditional"),
)

_PATHS = ["footway", "path", "cycleway", "bridleway", "trail"]  # A tag of access can open these to vehicles.
_NO_ROADS = [
    *("steps", "corridor", "elevator", "platform", "via_ferrata", "bus_stop", "rest_area", "services"),
    *("proposed", "planned", "abandoned", "disused", "razed", "no"),
]
_OTHER_LINES = ("railway", "waterway", "aerialway", "barrier")
_MINOR = ["service", "track", "living_street", "pedestrian", "construction", *_PATHS]
_ALLOWED = ["yes", "designated", "permissive", "destination", "delivery", "private"]
_CLOSED = ["no", "private", "agricultural", "forestry"]
_ALONG = ["yes", "true", "1", "1.0", "y", "ft", "forward"]
_AGAINST = ["-1", "-1.0", "reverse", "tf", "backward"]
_UNSET = ["no", "false", "f", "0", "0.0"]

_MOSTLY = 0.9  # Where this share of a file's numbers is in mph, the others have most likely only lost their unit.
_FAST_ON_MINOR, _FAST_IN_STREET = 50.0, 80.0  # km/h that are rarely exceeded on such roads, if they have no limit
_FAST_OVER_LIMIT = 1.5  # times the limit that is rarely exceeded


def is_osm(lines: pl.DataFrame) -> bool:
    """Whether the `lines` are all of OpenStreetMap's ways as GDAL gives them, with power lines and fences."""
    return {"osm_id", "other_tags"} <= set(lines.columns)


def is_road(lines: pl.DataFrame) -> pl.Series:
    """Which of the `lines` a motor vehicle can use. A closed road counts, as fleets are often let in."""
    kind = _kind(lines)
    is_opened = pl.any_horizontal(_text(lines, name).is_in(_ALLOWED) for name in (*_ACCESS[:-1], *_FLEETS))
    is_other = pl.any_horizontal(_text(lines, name).is_not_null() for name in _OTHER_LINES)
    usable = (
        pl.when(kind.is_null())
        .then(~is_other & (not is_osm(lines)))
        .when(kind.is_in(_PATHS))
        .then(is_opened.fill_null(False))
        .otherwise(~kind.is_in(_NO_ROADS))
    )
    return lines.with_columns(usable=usable)["usable"]


def traits(roads: pl.DataFrame) -> pl.DataFrame:
    """For each of the `roads`, what matching needs to know.

    `forward` and `backward` say whether it may be driven along and against its line, and `forward_kmh` and
    `backward_kmh` are the limits, or null. A `minor` road carries no through traffic, and on any road `fast_kmh` is
    rarely exceeded. A line crosses those of its own `level` at a junction, and those with none nowhere.
    """
    kind = _kind(roads)
    limits = {f"{side}_kmh": _limit(roads, side) for side in _SIDES}
    is_closed = pl.coalesce(_text(roads, name) for name in _ACCESS).is_in(_CLOSED)
    is_apart = pl.any_horizontal(
        kind == "motorway", *(~_text(roads, tag).is_in(_UNSET) for tag in ("bridge", "tunnel"))
    )
    columns = {
        **limits,
        **_directions(roads),
        "minor": (kind.is_in(_MINOR) | is_closed).fill_null(False),
        "level": pl.when(~is_apart.fill_null(False)).then(_text(roads, "layer").cast(float, strict=False).fill_null(0)),
    }
    usual = pl.when(kind.is_in(_MINOR)).then(_FAST_ON_MINOR).when(kind == "residential").then(_FAST_IN_STREET)
    fast = pl.coalesce(_FAST_OVER_LIMIT * pl.max_horizontal(*limits), usual, math.inf)
    return roads.with_columns(**columns).with_columns(fast_kmh=fast).select(*columns, "fast_kmh")


def attribute(roads: pl.DataFrame, name: str) -> pl.Series:
    """An attribute as text, null where it is blank or absent. Case and punctuation in its name do not matter."""
    spellings = [column for column in roads.columns if letters(column) == letters(name)]
    texts = [pl.col(column).cast(pl.String).str.strip_chars().replace(["", "NaN"], None) for column in spellings]
    return roads.select(pl.coalesce(*texts, pl.repeat(None, pl.len(), dtype=pl.String)).alias(name)).to_series()


def _text(roads: pl.DataFrame, name: str) -> pl.Expr:
    return pl.lit(attribute(roads, name).str.to_lowercase())


def _kind(roads: pl.DataFrame) -> pl.Expr:
    """OpenStreetMap's class of road. Geofabrik's shapefiles call it `fclass`, and add a track's grade."""
    return pl.coalesce(_text(roads, "highway"), _text(roads, "fclass").str.replace(r"_grade\d", ""))


def _directions(roads: pl.DataFrame) -> dict[str, pl.Expr]:
    oneway = pl.coalesce(_text(roads, "oneway:motor_vehicle"), _text(roads, "oneway"))
    if "fclass" in roads.columns:  # Geofabrik writes F for along the line, T for against it, and B for both.
        oneway = oneway.replace({"f": "yes", "t": "-1"})
    is_implied = (_kind(roads) == "motorway") | _text(roads, "junction").is_in(["roundabout", "circular"])
    oneway = pl.coalesce(oneway, pl.when(is_implied).then(pl.lit("yes")))
    # Buses, or all traffic at some hours, may go the other way.
    has_exception = pl.any_horizontal(
        _text(roads, "oneway:bus") == "no",
        _text(roads, "oneway:psv") == "no",
        _text(roads, "oneway:conditional").is_not_null(),
    )
    oneway = pl.when(~has_exception.fill_null(False)).then(oneway).fill_null("no")
    return {"forward": ~oneway.is_in(_AGAINST), "backward": ~oneway.is_in(_ALONG)}


def _limit(roads: pl.DataFrame, side: str) -> pl.Expr:
    """The highest limit on one `side` of the road, in any lane and at any time."""
    is_mph = _is_mostly_mph(attribute(roads, "maxspeed"))

    def first_given(*names: str) -> pl.Series:
        return pl.select(pl.coalesce(attribute(roads, name) for name in names)).to_series()

    def in_kmh(texts: pl.Series) -> pl.Expr:
        return pl.lit(limits_kmh(texts.str.replace(r"^(\d?[05])$", "${1} mph") if is_mph else texts))

    signed = first_given(f"maxspeed:{side}", "maxspeed")
    lanes = in_kmh(first_given(f"maxspeed:lanes:{side}", "maxspeed:lanes"))
    by_law = pl.when(signed.is_null()).then(pl.coalesce(limits_kmh(attribute(roads, name)) for name in _IMPLICIT))
    usual = pl.max_horizontal(in_kmh(signed), lanes, by_law)
    at_times = in_kmh(first_given(f"maxspeed:{side}:conditional", "maxspeed:conditional"))
    # A limit for some hours says nothing of the others.
    tagged = pl.when(usual.is_not_null()).then(pl.max_horizontal(usual, at_times))
    stated = limits_kmh(first_given(*_STATED))
    stated_in_mph = limits_kmh(attribute(roads, "speedLimitMph").str.replace(r"^([\d.]+)$", "${1} mph"))
    return pl.coalesce(stated, stated_in_mph, tagged)


def _is_mostly_mph(maxspeed: pl.Series) -> bool:
    numbers = maxspeed.filter(maxspeed.str.contains(r"^[1-9]"))
    return bool(numbers.str.contains("(?i)mph").sum() > _MOSTLY * len(numbers))
