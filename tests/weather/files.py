"""Small weather files and fixes for tests."""

from datetime import UTC, datetime, timedelta

import eccodes
import numpy as np
import polars as pl
import xarray as xr

from cerlab.fleet.weather import add_weather

NOON = datetime(2024, 1, 15, 12, tzinfo=UTC)


def hour(hours):
    return NOON + timedelta(hours=hours)


def message(name, values, *, run=0, step=0, lat=(52, 50), lon=(4, 7), edition=2, **keys):
    """One GRIB field on a grid from the first to the last of `lat` and `lon`; a number fills 3 by 4 points."""
    values = np.full((3, 4), values, float) if np.ndim(values) == 0 else np.asarray(values, float)
    rows, columns = values.shape
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    settings = {
        "centre": "kwbc" if edition == 2 else "ecmf",
        "dataDate": int(f"{hour(run):%Y%m%d}"),
        "dataTime": int(f"{hour(run):%H%M}"),
        "Ni": columns,
        "Nj": rows,
        "jScansPositively": int(lat[1] > lat[0]),
        "latitudeOfFirstGridPointInDegrees": lat[0],
        "latitudeOfLastGridPointInDegrees": lat[1],
        "longitudeOfFirstGridPointInDegrees": lon[0],
        "longitudeOfLastGridPointInDegrees": lon[1],
        "iDirectionIncrementInDegrees": (lon[1] - lon[0]) % 360 / (columns - 1),
        "jDirectionIncrementInDegrees": abs(lat[1] - lat[0]) / (rows - 1),
        "shortName": name,
        "bitsPerValue": 24,
        **keys,
        "stepRange": str(step),
    }
    for key, value in settings.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set(handle, "bitmapPresent", int(np.isnan(values).any()))
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=9999).ravel())
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


def write(path, *messages):
    path.write_bytes(b"".join(messages))
    return path


def dataset(hours=(0,), lat=(50, 51, 52), lon=(4, 5, 6, 7), **variables):
    """A dataset as a user would build it. Each variable is `(values, units)`, and is broadcast over the grid."""
    shape, dims = (len(hours), len(lat), len(lon)), ("time", "lat", "lon")
    data = {
        name: (dims, np.broadcast_to(np.asarray(values, float), shape).copy(), {"units": units} if units else {})
        for name, (values, units) in variables.items()
    }
    times = [np.datetime64(hour(hours).replace(tzinfo=None), "ns") for hours in hours]
    return xr.Dataset(data, {"time": times, "lat": list(lat), "lon": list(lon)})


def fixes(*rows):
    """Each row is (lat, lon), at noon, or (lat, lon, time)."""
    schema = {"lat": pl.Float64, "lon": pl.Float64, "time": pl.Datetime("us", "UTC")}
    return pl.DataFrame([(*row, NOON)[:3] for row in rows], schema, orient="row")


def temperatures(weather, *rows, **options):
    return add_weather(fixes(*rows), weather, **options)["temperature_c"].round(2).to_list()


def frozen(weather, *rows, **options):
    return add_weather(fixes(*rows), weather, **options)["frozen_precipitation"].to_list()
