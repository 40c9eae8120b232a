"""Users' files to frames."""

from typing import Any

import polars as pl

from cerlab.frames import to_frame

_NAMES = {
    "vehicle_id": "vehicle", "drive": "vehicle", "timestamp": "time", "time_utc": "time", "Time": "time",
    "datetime": "time", "latitude": "lat", "longitude": "lon", "gps_lat": "lat", "gps_long": "lon",
    "bearing_deg": "heading_deg", "gps_heading_raw": "heading_deg", "fuel_l": "fuel",
}  # fmt: skip


def read_table(source: Any, **hints: Any) -> pl.DataFrame:
    """A timed table."""
    frame = (
        pl.read_csv(source, try_parse_dates=True, infer_schema_length=None)
        if not hasattr(source, "columns")
        else to_frame(source, "source")
    )
    return frame.rename(_NAMES, strict=False)


def read_gps(source: Any, **hints: Any) -> pl.DataFrame:
    """GPS fixes."""
    frame = read_table(source).with_columns(pl.col("vehicle").cast(pl.String))
    return frame.with_columns(speed_kmh=pl.col("speed_mph") * 1.609344) if "speed_mph" in frame.columns else frame


def read_places(source: Any, **hints: Any) -> pl.DataFrame:
    """Places."""
    return read_table(source)


def read_rfid(source: Any, **hints: Any) -> pl.DataFrame:
    """Tag reads."""
    return read_table(source)
