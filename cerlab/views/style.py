"""What every view shares: colors, type and symbols."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from cerlab.ontology.owl.terms import SENSOR_FAULTS, local_name

Spec: TypeAlias = dict[str, Any]

# Okabe and Ito's color-blind safe set, then darker hues from Paul Tol's.
PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#666666",
    "#44AA99",
    "#AA4499",
)
FLEET_COLORS = {"highSpeed": "#E69F00", "dangerousDriving": "#B2182B", "reFuelOpportunity": "#0072B2"}
FAULT_NAMES = [local_name(iri) for iri in SENSOR_FAULTS]
_GRAYS = ("#8C8C8C", "#4D4D4D", "#B5B0A6")  # In color, a fault of a sensor would look like an event in the water.
INK, MUTED, GRID = "#222222", "#666666", "#E6E6E6"
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
WIDTH = 640

# Symbols as SVG paths around the origin, about two units wide.
_PLUS = "M-1,-.33H-.33V-1H.33V-.33H1V.33H.33V1H-.33V.33H-1Z"
_CROSS = "M-.95,-.5L-.5,-.95L0,-.45L.5,-.95L.95,-.5L.45,0L.95,.5L.5,.95L0,.45L-.5,.95L-.95,.5L-.45,0Z"
DOT = "M-.6,0A.6,.6 0 1 0 .6,0A.6,.6 0 1 0 -.6,0Z"
RING = "M-1,0A1,1 0 1 0 1,0A1,1 0 1 0 -1,0ZM-.6,0A.6,.6 0 1 1 .6,0A.6,.6 0 1 1 -.6,0Z"
DIAMOND = "M0,-1.1L1.1,0L0,1.1L-1.1,0Z"
MARKS = {
    "still open": "M-.87,-1L.87,0L-.87,1Z",
    "gained": _PLUS,
    "added": _PLUS,
    "changed": DIAMOND + "M0,-.7L-.7,0L0,.7L.7,0Z",
    "lost": _CROSS,
    "withdrawn": _CROSS,
}
GONE = ["lost", "withdrawn"]

CONFIG: Spec = {
    "font": FONT,
    "background": "white",
    "view": {"stroke": None},
    "range": {"category": list(PALETTE)},
    "mark": {"color": PALETTE[0]},
    "title": {"anchor": "start", "fontSize": 13, "color": INK, "subtitleColor": MUTED},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelColor": INK,
        "titleColor": INK,
        "gridColor": GRID,
        "domainColor": MUTED,
        "tickColor": MUTED,
    },
    "legend": {"labelFontSize": 11, "titleFontSize": 11, "titleFontWeight": "normal", "labelColor": INK},
}


def colors(names: Iterable[str]) -> dict[str, str]:
    """Chooses colors as the views do.

    Args:
        names: What is to be told apart, in order. The fleet's fluents always get their own colors, and the faults
            of a plant's sensors are gray.

    Returns:
        A color such as "#0072B2" for each name.
    """
    unique = list(dict.fromkeys(names))
    taken = {FLEET_COLORS[name] for name in unique if name in FLEET_COLORS}
    free = itertools.cycle(color for color in PALETTE if color not in taken)
    own = FLEET_COLORS | dict(zip(FAULT_NAMES, itertools.cycle(_GRAYS), strict=False))
    return {name: own.get(name) or next(free) for name in unique}


def color_scale(names: Iterable[str]) -> Spec:
    """The `colors` of these `names`, as the `scale=` of an Altair color channel."""
    chosen = colors(names)
    return {"domain": list(chosen), "range": list(chosen.values())}


def legend(labels: Sequence[str]) -> Spec:
    """The `legend=` of an Altair channel with these `labels`. It lies above the plot and wraps to its width."""
    entry = 30 + 5.6 * max(map(len, labels), default=0)
    columns = {"expr": f"max(1, floor(width / {entry:.0f}))"}
    return {"title": None, "orient": "top", "offset": 8, "columns": columns, "labelLimit": 260, "symbolLimit": 40}
