"""Episodes as tables for files."""

import json

import numpy as np
import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult
from cerlab.core.spreadsheet import plain
from cerlab.views.routes import Routes


def episode_table(result: BaseResult) -> pl.DataFrame:
    """All the episodes of a `result`: `fluent`, then the columns of `result[fluent]`."""
    try:
        parts = [result[name].select(pl.lit(name).alias("fluent"), pl.exclude("fluent")) for name in result.fluents]
    except DataError:  # a name with several arities has no typed frame
        parts = []
    if not parts:
        return result.intervals
    table: pl.DataFrame = pl.concat([part.cast({"value": pl.String}) for part in parts], how="diagonal_relaxed")
    leading = dict.fromkeys(name for part in parts for name in _before_value(part))
    return table.select(*leading, pl.exclude(*leading))


def _before_value(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("value")]


def to_geojson(result: object) -> str:
    """The episodes of a `result` with positions, as features along the routes."""
    routes = Routes(result)
    assert isinstance(result, BaseResult)
    table = episode_table(result)
    arguments = pl.col("args")
    if table.schema.get("args") != pl.List:
        _, *names = _before_value(table)
        arguments = pl.concat_list(pl.col(names).cast(pl.String), pl.lit(""))
    placed = routes.with_vehicle(table.select("start", "end", args=arguments).with_row_index())
    geometries = {}
    for index, first, last in zip(placed["index"], *routes.stretches(placed), strict=True):
        points = np.column_stack([routes.lon[first : last + 1], routes.lat[first : last + 1]]).tolist()
        if len(points) > 1:
            geometries[index] = {"type": "LineString", "coordinates": points}
        else:
            geometries[index] = {"type": "Point", "coordinates": points[0]}
    features = [
        {"type": "Feature", "geometry": geometries.get(index), "properties": properties}
        for index, properties in enumerate(plain(table).iter_rows(named=True))
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})
