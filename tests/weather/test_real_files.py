from datetime import UTC, datetime

import eccodes
import numpy as np
import pytest
import xarray as xr
from cfgrib.messages import multi_enabled

from cerlab import CerlabError
from cerlab.fleet.weather import add_weather
from cerlab.readers.weather.dataset import read_weather
from tests.needs import real_data
from tests.weather.files import fixes, frozen, temperatures

GFS = "gfs.t12z.pgrbf120.2p5deg.grib2"


def real(name, **options):
    return read_weather(real_data(f"weather/{name}"), **options)


def with_cfgrib(name, **keys):
    return xr.open_dataset(real_data(f"weather/{name}"), engine="cfgrib", indexpath="", filter_by_keys=keys)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def nearest(variable, lat, lon):
    distance = np.hypot(variable.latitude - lat, (variable.longitude - lon + 180) % 360 - 180)
    return variable.isel(distance.argmin(...)).values.tolist()


def test_gfs():
    weather, valid = real(GFS), utc(2011, 1, 15, 12)
    assert len(weather.data_vars) == 343
    assert [nearest(weather[name], 52.5, 7.5) for name in ("tp", "crain", "csnow")] == [[0.5], [1], [0]]
    assert [int(weather[name].sum()) for name in ("csnow", "cfrzr", "cicep")] == [2482, 9, 1]
    places = [(52.5, 7.5, valid), (42.5, -95, valid), (42.5, 265, valid), (42.5, -92.5, valid), (57.5, 25, valid)]
    assert temperatures(weather, *places[:3]) == [6.96, -1.67, -1.67]
    assert frozen(weather, *places) == [False, True, True, True, True]
    assert frozen(weather, (42.5, -95, utc(2011, 1, 10, 12))) == [None]


def test_lambert_grid():
    weather, valid = real("eta.grb"), utc(2004, 12, 9, 12)
    assert len(weather.data_vars) == 181
    assert int((weather.csnow > 0).sum()) == 563
    assert temperatures(weather, (46.819, -71.21, valid)) == [-16.15]
    places = [(46.819, -71.21), (50.06, -103.18), (37.01, -112.04), (52, 7), (60, -100), (13, -150)]
    assert frozen(weather, *[(*place, valid) for place in places]) == [False, True, True, None, False, None]


def test_lambert_grid_ends_half_a_cell_past_its_border():
    weather, valid = real("eta.grb"), utc(2004, 12, 9, 12)
    points = np.stack([weather.latitude, weather.longitude], axis=-1)
    for lines in (points, points[::-1], points.swapaxes(0, 1), points.swapaxes(0, 1)[::-1]):
        for steps, known in ((0.45, True), (0.55, False), (3, False)):
            places = [(*place, valid) for place in lines[0] + steps * (lines[0] - lines[1])]
            assert {value is not None for value in temperatures(weather, *places)} == {known}


def test_rows_scanned_in_turn_and_missing_cells():
    highs = real("ds.maxt.bin").tmax
    assert nearest(highs, 41.26, -95.932) == pytest.approx([295.9, 293.7, 294.3, 298.1])
    assert int(highs[0].isnull().sum()) == 371_039
    assert highs.time.dt.day.values.tolist() == [30, 1, 2, 3]


def test_the_instant_is_preferred_to_the_mean():
    weather, valid = real("cfrzr_and_cprat.grib"), utc(2023, 5, 10, 23)
    cells = [(*cell, valid) for cell in [(72, -8), (68, 44), (64, -40), (60, 128), (-60, -132), (64, -84), (90, 0)]]
    assert frozen(weather, *cells) == [True] * 5 + [False] * 2
    assert frozen(weather[["cfrzr_avg"]], *cells) == [True] * 6 + [False]


def test_reduced_grid_covers_the_globe():
    wind, valid = real("reduced_gg.grib"), utc(2017, 10, 18, 12)
    assert nearest(wind.u10, 51.294, 7.5) == pytest.approx([0.969528], abs=1e-6)
    weather = xr.Dataset({"temperature_c": (wind.u10.dims, wind.u10.values)}, wind.coords)
    assert temperatures(weather, (51.96, 7.63, valid)) == [0.97]
    places = [(*place, valid) for place in np.random.default_rng(1).uniform((-90, -180), (90, 180), (20_000, 2))]
    assert None not in temperatures(weather, (90, 0, valid), *places)


def test_kelvin_around_zero_is_caught():
    fix, missing = (45.5, 9, utc(2024, 1, 15, 1)), (46, 9, utc(2024, 1, 15, 1))
    weather = real("step_60m.grib")
    assert weather.sizes["time"] == 73
    assert nearest(weather.t2m[1], 45.5, 9) == pytest.approx(1.201825, abs=1e-6)
    with pytest.raises(CerlabError, match=r"t2m is labelled 'K'.*not plausible.*units=\{'t2m': 'C'\}"):
        temperatures(weather, fix)
    assert temperatures(real("step_60m.grib", units={"t2m": "C"}), fix, missing) == [1.2, None]


@pytest.mark.parametrize("opener", [real, with_cfgrib])
def test_grib_1_across_greenwich(opener):
    first, last = utc(2019, 3, 1), utc(2019, 3, 31, 23)
    places = fixes((53.5, -3, first), (53.5, 357, last), (53.5, 3, first), (49, -3, first))
    found = add_weather(places, opener("era5-2mt-2019-03-uk.grib"))
    assert (found["temperature_c"] + 273.15).to_list() == pytest.approx([280.551758, 278.695068, None, None], abs=1e-4)
    assert found["frozen_precipitation"].null_count() == 4


def test_packed_netcdf():
    weather = real("ERA5_2020-01-01_tp.nc")
    assert float(weather.tp.max()) == nearest(weather.tp[23], 48, 2) == pytest.approx(0.00118351, abs=1e-8)
    cold = weather.assign(t2m=xr.full_like(weather.tp, 270).assign_attrs(units="K", source_name="t2m"))
    assert frozen(cold, (48, 2, utc(2020, 1, 1, 23)), (52.5, 2.5, utc(2020, 1, 1, 12))) == [True, False]


@pytest.mark.parametrize(("name", "has"), [("ds.maxt.bin", "tmax"), ("reduced_gg.grib", "u10")])
def test_weather_that_says_nothing_of_ice_is_refused(name, has):
    with pytest.raises(CerlabError, match=f"neither a temperature.*It has: {has}"):
        temperatures(real(name), (41, -96))


def test_temperatures_aloft_are_not_the_road():
    with pytest.raises(CerlabError, match="neither a temperature"):
        temperatures(with_cfgrib(GFS, shortName="t", typeOfLevel="isobaricInhPa").isel(isobaricInhPa=0), (50, 5))


@pytest.mark.parametrize("name", [GFS, "eta.grb", "cfrzr_and_cprat.grib"])
def test_every_field_equals_what_eccodes_reads_alone(name):
    with real_data(f"weather/{name}").open("rb") as file, multi_enabled(file):
        expected = []
        while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
            eccodes.codes_set(handle, "missingValue", 1e30)
            expected.append((eccodes.codes_get(handle, "shortName"), eccodes.codes_get_values(handle).tobytes()))
            eccodes.codes_release(handle)
    found = [(field.GRIB_shortName, np.nan_to_num(field.values, nan=1e30).tobytes()) for field in real(name).values()]
    assert sorted(found) == sorted(expected)


def test_knowing_the_freezing_rain_hides_no_snow():
    weather = real(GFS)
    cells = [(lat, lon, utc(2011, 1, 15, 12)) for lat in weather.latitude.values for lon in weather.longitude.values]
    cold_and_wet = (weather.t2m < 273.151) & (weather.prate > 0.01 / 3600)
    assert sum(frozen(weather[["t2m", "prate"]], *cells)) == int(cold_and_wet.sum()) == 1468
    assert sum(frozen(weather[["t2m", "prate", "cfrzr"]], *cells)) == int((cold_and_wet | (weather.cfrzr > 0)).sum())
