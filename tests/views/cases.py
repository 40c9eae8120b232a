"""Small results whose episodes can be checked by eye."""

import functools
import io
import re
import warnings
from datetime import UTC, date, datetime, timedelta
from xml.etree import ElementTree

import polars as pl

import cerlab
from cerlab import esp, fleet, readers, topk
from cerlab.core.errors import unheard
from cerlab.core.explanation import Explanation
from cerlab.core.parameters import Parameter
from cerlab.core.results import BaseResult
from cerlab.ontology import Barrier, Mapping, Ontology
from tests.needs import ROOT

NOON = datetime(2025, 1, 15, 12, tzinfo=UTC)
NAMES = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    "{{7*7}} {% x",
    "=1+1",
    "o'`${a}` \\2 <b>",
]
HOT = """
initiatedAt(hot(U)=true, T) :- happensAt(reading(U, C), T), threshold(limit, L), C > L.
terminatedAt(hot(U)=true, T) :- happensAt(reading(U, C), T), threshold(limit, L), C =< L.
threshold(limit, 30).
thresholdRange(limit, 0, 100).
thresholdStep(limit, 1).
thresholdUnit(limit, '°C').
thresholdLabel(limit, 'Limit').
"""


def oven(*degrees, **params):
    """One oven, read at 0, 10, 20 and so on."""
    readings = pl.DataFrame({"unit": "oven", "celsius": degrees, "time": range(0, 10 * len(degrees), 10)})
    return cerlab.recognize(cerlab.Rules(HOT), {"reading": readings}, params=params)


# For each kind of time: the time that a whole number stands for, and the length that it stands for.
KINDS = {
    "integer": (lambda n: n, lambda n: n),
    "decimal": (lambda n: n / 100, lambda n: n / 100),
    "timestamp": (lambda n: NOON + timedelta(seconds=n), lambda n: f"{n}s"),
    "naive": (lambda n: NOON.replace(tzinfo=None) + timedelta(seconds=n), lambda n: f"{n}s"),
    "date": (lambda n: date(2025, 1, 1) + timedelta(days=n), lambda n: f"{n}d"),
    "duration": (lambda n: timedelta(minutes=n), lambda n: f"{n}m"),
}


class Spells(BaseResult):
    """The least that a result can be: no rules, no inputs. It keeps the spells whose height is over a limit."""

    SPELLS = pl.DataFrame({"room": ["a", "a", "b"], "start": [0, 20, 5], "end": [10, 30, None], "height": [1, 3, 2]})

    def __init__(self, limit=0):
        self.fluents, self.notes, self.start, self.end = ["loud"], [], 0, 40
        self.params, self.parameters = {"limit": limit}, {"limit": Parameter("limit", 0, 0, 5, 1, "dB", "Limit")}

    def __getitem__(self, name):
        kept = self.SPELLS.filter(pl.col("height") > self.params["limit"])
        return kept.select(
            "room", value=pl.lit("true"), start="start", end="end", duration=pl.col("end") - pl.col("start")
        )

    @property
    def intervals(self):
        return self["loud"].select(
            pl.lit("loud").alias("fluent"), pl.concat_list("room").alias("args"), "value", "start", "end"
        )

    @property
    def events(self):
        return pl.DataFrame(schema={"event": pl.String, "args": pl.List(pl.String), "time": pl.Int64})

    def rerun(self, params=None):
        return Spells(**self.params | dict(params or {}))

    def why(self, fluent, *args, at, value="true"):
        return Explanation(f"It is loud at {at}.")

    def why_not(self, fluent, *args, at, value="true"):
        return Explanation(f"It is quiet at {at}.")


def drives(names=("van",), speeds=(80, 85, 95, 100, 95, 85, 80), lon=10.0, start=NOON - timedelta(seconds=20)):
    """Vehicles that drive east side by side, with a fix every 10 seconds. By default they speed from noon for 30."""
    rows = [
        (name, start + timedelta(seconds=10 * i), 50 + row / 200, (lon + i / 300 + 180) % 360 - 180, float(speed))
        for row, name in enumerate(names)
        for i, speed in enumerate(speeds)
    ]
    schema = {"vehicle": pl.String, "time": pl.Series([start]).dtype, "lat": float, "lon": float, "speed_kmh": float}
    stations = pl.DataFrame({"name": NAMES[:1], "lat": 49.998, "lon": lon})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cerlab.CerlabWarning)
        return fleet.recognize(pl.DataFrame(rows, schema, orient="row"), stations=stations)


def trips_in_a_year(prefix=""):
    """Four short trips. That of "van 10" on day 200 has two episodes, each of "van 2" has one, and "idle" has none."""
    fast = [80, 95, 80]
    trips = [
        ("van 2", 0, fast),
        ("van 10", 200, [*fast, 95, 95, 95, 80]),
        ("van 2", 360, fast),
        ("idle", 100, [80] * 3),
    ]
    fixes = [
        drives([prefix + name], speeds, lon, NOON + timedelta(days=day)).fixes
        for lon, (name, day, speeds) in enumerate(trips, 10)
    ]
    return fleet.recognize(pl.concat(fixes).select("vehicle", "time", "lat", "lon", "speed_kmh"))


def bars(chart):
    return chart.data["values"]


def layer(figure, label):
    return next(one for one in (figure.ground + figure.overlay).layers if one["label"] == label)


def texts(path):
    """The text that an SVG file shows."""
    root = ElementTree.parse(path).getroot()
    return [node.text for node in root.iter() if re.search(r"\}(text|tspan)$", node.tag) and node.text]


def shown(figure, width=640):
    """The text on a printed map."""
    return texts(io.StringIO(figure.to_svg(width)))


@functools.cache
def plant():
    """The first days of the simulated plant."""
    records = pl.read_parquet(ROOT / "datasets/plant/records.parquet")
    records = records.filter(pl.col("time") < pl.min("time") + timedelta(days=5))
    inlet = Barrier("influent", "Inlet", {"inletFlow": "flow", "inletPh": "pH", "inletConductivity": "conductivity"})
    barriers = [inlet, Barrier("sandFilter", "Filter", {"filterTurbidity": "turbidity"})]
    with unheard():
        return Ontology.read().with_plant("North works", *barriers).recognize(Mapping(records))


@functools.cache
def home():
    """The simulated home's activities."""
    stages, tags = (readers.read_table(ROOT / f"datasets/home/{name}.csv", time=False) for name in ("stages", "tags"))
    with unheard():
        uses = topk.object_uses(readers.read_rfid(ROOT / "datasets/home/reads.csv"), tags, entity="reader")
        return topk.recognize(topk.Catalog.build(stages), uses, window="90s", step="5s", min_score=0.15)


@functools.cache
def news():
    """The tasks of the simulated newscast."""
    folder = ROOT / "datasets/tracks"
    tracks = {name: readers.read_table(folder / f"{name}.csv") for name in ("captions", "speech", "logos")}
    return esp.Pipeline.read(folder / "news.cfg").recognize(tracks)
