import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

from cerlab import CerlabError
from cerlab.fleet.weather import add_weather
from tests.weather.files import NOON, dataset, fixes, frozen, hour, message, temperatures, write

BY_COLUMN = np.arange(4)
ROW = [(51, lon) for lon in (4, 5, 6, 7)]


def test_off_the_grid_is_unknown():
    weather = dataset(t2m=(BY_COLUMN, "degC"))
    assert temperatures(weather, (51, 3.6), (52.4, 7.4), (49.6, 5)) == [0, 3, 1]
    assert temperatures(weather, (51, 3.4), (51, 7.6), (52.6, 5), (49.4, 5), (-51, 5), (51, -175)) == [None] * 6


def test_far_in_time_is_unknown():
    weather = dataset([0, 12], t2m=([[[1]], [[2]]], "C"))
    times = [(51, 5, hour(hours)) for hours in (-3.01, -3, 3, 6, 9, 15, 15.01)]
    assert temperatures(weather, *times) == [None, 1, 1, None, 2, 2, None]
    assert temperatures(weather, *times, within="6h") == [1, 1, 1, 2, 2, 2, 2]


@pytest.mark.parametrize("lon", [(0, 90, 180, 270), (0, 90, -180, -90), (0, 90, 180, 270, 360)])
def test_a_global_grid_has_no_seam(lon):
    weather = dataset(lat=(-60, 0, 60), lon=lon, t2m=(np.arange(len(lon)) % 4, "C"))
    places = [(0, -1), (0, 359), (0, -46), (0, 180), (0, -180), (0, -136), (90, 90), (-90, 90), (91, 0)]
    assert temperatures(weather, *places) == [0, 0, 3, 2, 2, 2, 1, 1, None]


def test_a_region_across_the_180th_meridian():
    weather = dataset(lon=(178, 179, -180, -179), t2m=(BY_COLUMN, "C"))
    assert temperatures(weather, (51, 179.9), (51, -179.1), (51, 181), (51, 0), (51, -178)) == [2, 3, 3, None, None]


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_xarray_on_uneven_axes(seed):
    rng = np.random.default_rng(seed)
    hours, lat, lon = np.sort(rng.uniform(0, 9, 6)), np.sort(rng.uniform(0, 9, 7))[::-1], np.sort(rng.uniform(-9, 9, 8))
    weather = dataset(hours, lat, lon, t2m=(rng.uniform(-9, 9, (6, 7, 8)), "C"))
    rows = zip(*(rng.uniform(axis.min(), axis.max(), 300) for axis in (lat, lon, hours)), strict=True)
    places = fixes(*[(north, east, hour(hours)) for north, east, hours in rows])
    at = {name: xr.DataArray(places[name].to_numpy()) for name in places.columns}
    found = add_weather(places, weather.transpose("lon", "time", "lat"), within="9h")
    assert found["temperature_c"].to_list() == weather.t2m.sel(at, method="nearest").values.tolist()
    assert found.select(places.columns).equals(places)


def test_points_given_as_a_table_agree_with_axes():
    rng = np.random.default_rng(1)
    weather = dataset(t2m=(rng.uniform(-9, 9, (3, 4)), "C"))
    lat, lon = xr.broadcast(weather.lat, weather.lon)
    table = weather.rename(lat="y", lon="x").assign(XLAT=(("y", "x"), lat.values), XLONG=(("y", "x"), lon.values))
    places = [(lat + 0.3, lon - 0.3) for lat in range(47, 56) for lon in range(0, 12)]
    assert temperatures(table, *places) == temperatures(weather, *places)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"csnow": ([1, 0, 0, 0], ""), "cfrzr": ([0, 1, 0, 0], ""), "cicep": ([0, 0, 0.2, 0], "")}, [1, 1, 1, 0]),
        ({"cpofp": ([-50, 0.1, 30, 100], "%")}, [0, 0, 1, 1]),
        ({"cpofp": ([0, 0.001, 0.3, 1], "1")}, [0, 0, 1, 1]),
        ({"ptype": ([255, 11, 12, 200], "")}, [None, 0, 1, None]),
        ({"ptype": ([0, 1, 3, 5], "")}, [0, 0, 1, 1]),
        ({"sf": ([0, 1e-9, 1e-4, np.nan], "m of water equivalent")}, [0, 0, 1, None]),
        ({"t2m": ([273.15, 273.2, 260, 260], "K"), "tp": ([1e-3, 1e-3, 1e-12, np.nan], "m")}, [1, 0, 0, None]),
        ({"t2m": (-1, "C"), "prate": ([0, 1e-4, 0, 0], "kg m**-2 s**-1")}, [0, 1, 0, 0]),
        ({"t2m": (-1, "C"), "tp": (5, "mm"), "csnow": ([0, 0, 1, np.nan], "")}, [1, 1, 1, 1]),
        ({"t2m": (-1, "C")}, [None] * 4),
    ],
)
def test_frozen_precipitation(variables, expected):
    assert frozen(dataset(**variables), *ROW) == expected


@pytest.mark.parametrize(("value", "unit"), [(283.15, "K"), (283.15, ""), (10, "°C"), (50, "degrees_F")])
def test_temperature_units(value, unit):
    assert temperatures(dataset(air=(value, unit)), (51, 5)) == [10]


@pytest.mark.parametrize(("value", "unit"), [(10, "K"), (283, "degC"), (10, ""), ([280, 280, 280, 9999], "K")])
def test_implausible_temperatures_are_refused(value, unit):
    with pytest.raises(CerlabError, match="not plausible"):
        temperatures(dataset(t2m=(value, unit)), (51, 5))


def test_a_forecast_opened_with_cfgrib_is_read_at_its_valid_times(tmp_path):
    runs = [(0, 0), (0, 6), (0, 12), (6, 0), (6, 12)]
    path = write(tmp_path / "a", *[message("2t", 273.15 + run + step / 100, run=run, step=step) for run, step in runs])
    weather = xr.open_dataset(path, engine="cfgrib", indexpath="")
    places = [(51, 5, hour(hours)) for hours in (0, 6, 12, 18)]
    assert temperatures(weather, *places) == [0, 6, 0.12, 6.12]
    assert temperatures(weather.drop_vars("valid_time"), *places) == [0, 6, 0.12, 6.12]
    assert temperatures(weather.isel(time=1, step=2), *places) == [None, None, None, 6.12]


def test_zones_are_respected_and_kept():
    weather, at_noon = dataset([0, 9], t2m=([[[1]], [[2]]], "C")), fixes((51, 5))
    tokyo = at_noon.with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"))
    zoned_weather = weather.assign_coords(time=pd.DatetimeIndex([NOON, hour(9)]).tz_convert("America/Chicago"))
    for places in (tokyo, tokyo.to_pandas()):
        assert add_weather(places, weather)["temperature_c"].to_list() == [1]
    with pytest.raises(CerlabError, match="no zone"):
        add_weather(at_noon.with_columns(pl.col("time").dt.replace_time_zone(None)), weather)
    assert add_weather(tokyo, zoned_weather).equals(tokyo.with_columns(temperature_c=1.0, frozen_precipitation=None))


def test_missing_values_and_no_rows():
    weather = dataset(t2m=(1, "C"), csnow=(1, ""))
    assert frozen(weather, (None, 5), (51, np.nan), (51, np.inf), (51, 5, None), (51, 5)) == [None] * 4 + [True]
    assert frozen(weather.isel(time=slice(0)), (51, 5)) == [None]
    assert add_weather(fixes(), weather).schema == add_weather(fixes((51, 5)), weather).schema


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fixes": fixes((51, 5)).drop("lon")}, "no column 'lon'"),
        ({"fixes": fixes((51, 5)).with_columns(time=5)}, "timestamp"),
        ({"fixes": fixes((51, 5)).with_columns(lat=pl.lit("51N"))}, "lat must be a number"),
        ({"weather": "gfs.grib2"}, "read_weather"),
        ({"weather": dataset(t2m=(1, "C")).drop_vars("time")}, "no coordinate with dates"),
        ({"weather": dataset(t2m=(1, "C")).drop_vars("lat")}, "no grid"),
        ({"weather": dataset(lat=(5e6, 6e6), t2m=(1, "C"))}, "not all degrees"),
        ({"weather": dataset(t2m=(1, "C")).expand_dims(number=[3, 4])}, r"number: 3, 4.*sel\(number=3\)"),
        ({"within": "-1h"}, "negative"),
        ({"within": 3}, "a number and a unit"),
    ],
)
def test_bad_input_is_explained(change, cause):
    with pytest.raises(CerlabError, match=cause):
        add_weather(**{"fixes": fixes((51, 5)), "weather": dataset(t2m=(1, "C"))} | change)
