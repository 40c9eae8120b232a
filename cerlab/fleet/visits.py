"""The zones that each fix lies in, and where a vehicle enters and leaves one."""

from dataclasses import replace

import numpy as np
import polars as pl

from cerlab.fleet.fixes import Tracks
from cerlab.geo.sphere import Array
from cerlab.geo.zones import ZoneIndex

ZONE_ROWS = "zone_rows"  # the column of the fixes that lists the rows of their zones, or is null outside all


def zones_around(fixes: pl.DataFrame, index: ZoneIndex) -> pl.Series:
    """The column `ZONE_ROWS` for the `fixes`, from the zones in the `index`."""
    pairs = index.containing(fixes).cast({"zone_row": pl.UInt32}).set_sorted("row")
    inside = pairs.group_by("row", maintain_order=True).agg("zone_row")
    group = np.full(len(fixes), -1)
    group[inside["row"].to_numpy()] = np.arange(len(inside))
    return inside["zone_row"].gather(pl.Series(group).replace(-1, None)).alias(ZONE_ROWS)


def without_stray_visits(tracks: Tracks) -> Tracks:
    """The `tracks` with their motion, in which a position that jumps away stays in the zones of the fix before it."""
    fixes = tracks.fixes
    is_believed = ~fixes["stray"].to_numpy()
    if is_believed.all():
        return tracks
    is_believed[tracks.firsts[:-1]] = True
    believed = np.maximum.accumulate(np.where(is_believed, np.arange(len(fixes)), 0))
    return replace(tracks, fixes=fixes.with_columns(fixes[ZONE_ROWS].gather(believed)))


def zone_pairs(fixes: pl.DataFrame) -> tuple[Array, Array]:
    """Each row of the `fixes` with the row of each of its zones, in the order of the fixes."""
    lists = fixes[ZONE_ROWS]
    rows = np.repeat(np.arange(len(fixes)), lists.list.len().fill_null(0).to_numpy())
    return rows, lists.explode(empty_as_null=False, keep_nulls=False).to_numpy()


def zone_events(tracks: Tracks, zones: pl.DataFrame, silent: Array) -> dict[str, pl.DataFrame]:
    """`atZone`, `enterZone` and `leaveZone`, from `tracks` in these `zones` with their `silent` rows.

    A border counts as crossed only between two fixes with no silence between them.
    """
    names = zones["zone"].unique().sort()
    number = names.search_sorted(zones["zone"]).to_numpy().astype(np.int64)  # Polygons with one name are one zone.
    rows, zone_rows = zone_pairs(tracks.fixes)
    # In this order each visit is a run of consecutive numbers. The gap after a zone's last row keeps zones apart.
    stride = len(tracks.fixes) + 1
    visits = pl.Series(number[zone_rows] * stride + rows).sort().unique(maintain_order=True).to_numpy()
    zone, row = np.divmod(visits, stride)
    follows_silence = np.zeros(stride, np.bool_)
    follows_silence[np.r_[0, silent + 1]] = True
    enters = (np.diff(visits, prepend=-2) > 1) & ~follows_silence[row]
    leaves = (np.diff(visits, append=np.iinfo(np.int64).max) > 1) & ~follows_silence[row + 1]
    labels = names.cast(pl.Enum(names))

    def events(at: Array, which: Array) -> pl.DataFrame:
        return pl.DataFrame({"time": tracks.fixes["time"][at], "vehicle": tracks.keys[at], "zone": labels[which]})

    return {
        "atZone": events(row, zone),
        "enterZone": events(row[enters], zone[enters]),
        "leaveZone": events(row[leaves] + 1, zone[leaves]),
    }
