"""Roads prepared for matching: straight pieces to measure from, and a directed graph to drive through.

A *stretch* is a part of a line with no junction inside it. It gives an *edge* for each way that it may be driven.
Points and directions are in space, in meters from the center of the Earth, so no place needs a projection.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.columns import Frame, check
from cerlab.core.errors import DataError
from cerlab.core.stopping import stoppable
from cerlab.geo.places import copy_to_cells
from cerlab.geo.roads.lines import in_pieces, joined, nodes_of, vertices_of
from cerlab.geo.roads.tags import is_road, traits
from cerlab.geo.sphere import Array, degrees, points

SEARCH_M = 50.0  # A road further from a fix is not considered.
PIECE_M = 40.0
CELL_REACH_M = SEARCH_M + PIECE_M / 2  # from a fix to the middle of a piece
STRETCH_M = 160.0  # A longer one could wind past a fix twice.
NO_EDGE = -1
UNKNOWN = 0.0  # as a limit; it is lower than all known ones

# How unlikely a turn is, as minus the logarithm of its odds against driving straight on.
RIGHT_ANGLE = 0.6
U_TURN = 6.0
ONTO_MINOR = 1.5

PIECE = np.dtype(
    [
        ("start", "f8", 3),
        ("direction", "f8", 3),
        ("length", "f8"),
        ("offset", "f8"),  # from the start of its stretch
        ("forward", "i4"),  # the edges of its stretch
        ("backward", "i4"),
    ],
    align=True,
)
EDGE = np.dtype(
    [
        ("end", "f8", 3),
        ("length", "f8"),
        ("limit", "f8"),  # km/h
        ("fast", "f8"),  # km/h that few exceed
        ("road", "i4"),
        ("first_turn", "i4"),
        ("last_turn", "i4"),  # exclusive
        ("is_minor", "?"),
    ],
    align=True,
)
TURN = np.dtype([("onto", "i4"), ("cost", "f4")], align=True)


class Network(NamedTuple):
    """Arrays of `PIECE`, `EDGE` and `TURN`, and the middles of the pieces in cells, as `copy_to_cells` gives them."""

    pieces: Array
    edges: Array
    turns: Array
    cell_starts: Array
    cell_copies: Array

    @classmethod
    def of(cls, roads: Frame) -> "Network":
        """The network of `roads` as `fleet.read_roads` gives them. It never changes, and threads may share it."""
        roads = check_roads(roads)
        vertices, road_of_line = vertices_of(roads.select(pl.when(is_road(roads)).then("geometry")).to_series())
        if vertices.is_empty():
            raise DataError("roads has no line that a motor vehicle can use.")
        lines = traits(roads).with_row_index("road")[road_of_line]
        if "osm_id" not in roads.columns:  # OpenStreetMap's ways meet only where they share a node.
            vertices = stoppable(partial(joined, vertices, lines["level"].to_numpy()))
        vertices = in_pieces(vertices, PIECE_M)
        pieces, stretch, stretches = _pieces(vertices)
        ways = _both_ways(stretches.hstack(lines[stretches["line"]]))
        for side in "forward", "backward":
            edge_of_stretch = np.full(len(stretches), NO_EDGE)
            of_side = ways.filter(is_forward=side == "forward")
            edge_of_stretch[of_side["stretch"].to_numpy()] = of_side["edge"].to_numpy()
            pieces[side] = edge_of_stretch[stretch]
        starts, copies, _ = copy_to_cells(*degrees(_along(pieces, 0.5)), CELL_REACH_M)
        return cls(pieces, *_graph(ways, pieces), starts, copies)


def check_roads(roads: Frame) -> pl.DataFrame:
    """The user's `roads` as a Polars frame with a binary `geometry`."""
    roads = check(roads, "roads")
    if roads.schema.get("geometry") != pl.Binary:
        raise DataError("roads needs a column geometry of lines as WKB. fleet.read_roads(path) gives such a frame.")
    return roads


def _along(pieces: Array, share: Array | float) -> Array:
    return np.asarray(pieces["start"] + pieces["direction"] * (share * pieces["length"])[:, None])


def _pieces(vertices: pl.DataFrame) -> tuple[Array, Array, pl.DataFrame]:
    """The pieces without their edges, the stretch of each, and a table of the stretches."""
    line, node = vertices["line"].to_numpy(), nodes_of(vertices)
    spots = points(vertices["lat"].to_numpy(), vertices["lon"].to_numpy())
    start = np.flatnonzero(np.diff(line) == 0)
    pieces = np.zeros(len(start), PIECE)
    steps = spots[start + 1] - spots[start]
    pieces["start"], pieces["length"] = spots[start], np.linalg.norm(steps, axis=1)
    pieces["direction"] = steps / pieces["length"][:, None]

    table = pl.DataFrame({"line": line[start], "length": pieces["length"], "from": node[start], "to": node[start + 1]})
    before = pl.col("length").cum_sum() - pl.col("length")
    section = (before // STRETCH_M).over("line")
    at_junction = pl.lit(pl.Series(np.bincount(node)[node[start]] > 1))
    begins = pl.col("line").ne_missing(pl.col("line").shift()) | section.ne_missing(section.shift()) | at_junction
    table = table.with_columns(stretch=begins.cum_sum() - 1).with_row_index("piece")
    pieces["offset"] = table.select(before.over("stretch")).to_series().to_numpy()
    stretches = table.group_by("stretch", maintain_order=True).agg(
        pl.first("line", "from"), pl.last("to"), pl.sum("length"), first=pl.first("piece"), last=pl.last("piece")
    )
    return pieces, table["stretch"].to_numpy(), stretches


def _both_ways(stretches: pl.DataFrame) -> pl.DataFrame:
    """A row for each `edge`, whose nodes (`from`, `to`) and pieces (`first`, `last`) are in the order of driving."""
    forward = stretches.filter("forward").with_columns(is_forward=True, limit="forward_kmh")
    backward = stretches.filter("backward").with_columns(is_forward=False, limit="backward_kmh")
    backward = backward.rename({"from": "to", "to": "from", "first": "last", "last": "first"})
    return pl.concat([forward, backward.select(forward.columns)]).sort("stretch", "is_forward").with_row_index("edge")


def _graph(ways: pl.DataFrame, pieces: Array) -> tuple[Array, Array]:
    """The edges and the turns between them."""
    is_forward, is_minor = ways["is_forward"].to_numpy(), ways["minor"].to_numpy()
    first, last = pieces[ways["first"].to_numpy()], pieces[ways["last"].to_numpy()]
    edges = np.zeros(len(ways), EDGE)
    edges["end"], edges["is_minor"] = _along(last, is_forward), is_minor
    edges["length"], edges["road"] = ways["length"].to_numpy(), ways["road"].to_numpy()
    edges["limit"], edges["fast"] = ways["limit"].fill_null(UNKNOWN).to_numpy(), ways["fast_kmh"].to_numpy()

    pairs = ways.select("edge", "to").join(ways.select(onto="edge", to="from"), on="to").sort("edge", "onto")
    edge, onto = pairs["edge"].to_numpy(), pairs["onto"].to_numpy()
    counts = np.bincount(edge, minlength=len(edges))
    edges["last_turn"] = counts.cumsum()
    edges["first_turn"] = edges["last_turn"] - counts

    sign = np.where(is_forward, 1, -1)
    cosine = (last["direction"][edge] * first["direction"][onto]).sum(axis=1) * sign[edge] * sign[onto]
    stretch = ways["stretch"].to_numpy()
    turns_back = (stretch[edge] == stretch[onto]) & (edge != onto)
    is_dead_end = counts[edge] == 1
    turns = np.zeros(len(pairs), TURN)
    turns["onto"] = onto
    turns["cost"] = np.where(turns_back & ~is_dead_end, U_TURN, RIGHT_ANGLE * (1 - cosine).clip(min=0))
    turns["cost"] += ONTO_MINOR * (is_minor[onto] & ~is_minor[edge])
    return edges, turns
