"""Small results whose episodes can be checked by eye."""

import re
import warnings
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import polars as pl

import cerlab
from cerlab import fleet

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


def bars(chart):
    return chart.data["values"]


def layer(figure, label):
    return next(one for one in (figure.ground + figure.overlay).layers if one["label"] == label)


def texts(path):
    """The text that an SVG file shows."""
    root = ElementTree.parse(path).getroot()
    return [node.text for node in root.iter() if re.search(r"\}(text|tspan)$", node.tag) and node.text]
