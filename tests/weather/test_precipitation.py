"""Sums, means, units and names of precipitation, as weather services really write them."""

import bz2
import gc
import pickle
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xarray as xr

from cerlab import CerlabError
from cerlab.fleet import Monitor, read_weather
from cerlab.fleet.weather import source
from tests.core.test_archives import zipped
from tests.weather.files import dataset, frozen, hour, message, temperatures, write

INPUTS = Path(__file__).parent / "inputs"
LAND = {"lat": (50.9, 51.0), "lon": (5.0, 5.1)}


def hourly(weather, hours):
    return frozen(weather, *[(51, 5, hour(number)) for number in hours])


def series(values):
    return np.reshape(values, (-1, 1, 1))


def sums(hours, millimeters, **grid):
    weather = dataset(hours, **grid, t2m=(8, "C"), sf=(series(millimeters) / 1000, "m of water equivalent"))
    weather.sf.attrs["GRIB_stepType"] = "accum"
    return weather


def at_each_time(weather):
    times = [(50, 8, time.replace(tzinfo=hour(0).tzinfo)) for time in weather.time.values.astype("M8[us]").tolist()]
    return times, dict(zip([time.hour for *_, time in times], frozen(weather, *times), strict=True))


@pytest.mark.parametrize(
    ("name", "hours"),
    [
        ("era5land-running-sum.nc", [2]),
        ("cds-zip.nc", [2]),
        ("hrrr-hour-zero.grib2", [7, 8, 9]),
        ("icon-snow.grib2", [8, 9]),
    ],
)
def test_the_hours_in_which_it_snows(name, hours):
    _, found = at_each_time(read_weather(INPUTS / name))
    assert [number for number, is_frozen in found.items() if is_frozen] == hours
    assert None not in found.values()


def test_a_temperature_under_its_long_name():
    weather = read_weather(INPUTS / "2m-temperature.nc")
    assert set(temperatures(weather, *at_each_time(weather)[0])) == {-2}


def test_sums_from_midnight_start_again_each_day():
    weather = sums(range(9, 17), [3, 3, 4, 4, 0, 1, 1, 1], **LAND)  # from 21 h to 4 h
    assert hourly(weather, range(9, 17)) == [None, False, True, False, False, True, False, False]


def test_sums_that_never_start_again():
    assert hourly(sums(range(11, 16), [3, 3, 3, 4, 4], **LAND), range(11, 16)) == [None, False, False, True, False]


@pytest.mark.parametrize("grid", [LAND, {}])
def test_sums_that_fall_are_those_of_single_steps(grid):
    assert hourly(sums(range(5), [0, 2, 2, 1, 0], **grid), range(5)) == [False, True, True, True, False]


def test_sums_that_can_be_read_both_ways_are_asked_about_and_the_answer_counts():
    weather = sums(range(-11, -7), [0, 1, 1, 1])
    with pytest.raises(CerlabError, match=r"never falls.*attrs\['running'\]"):
        hourly(weather, [-10])
    for running, expected in (1, [False, True, False, False]), (0, [False, True, True, True]):
        weather["sf"].attrs["running"] = running
        assert hourly(weather, range(-11, -7)) == expected


def test_a_monitor_works_out_the_periods_of_sums_only_once(monkeypatch):
    tests, dated = [], source.dated
    monkeypatch.setattr(source, "dated", lambda *args: tests.append(args[0].name) or dated(*args))
    monitor = Monitor(window="5h", weather=sums(range(11, 16), [3, 3, 3, 4, 4], **LAND))
    for number in (12, 13, 14):
        monitor.push(pl.DataFrame({"vehicle": "a", "time": [hour(number)], "lat": 51.0, "lon": 5.0}))
        monitor.advance(hour(number))
    assert monitor.result.fixes["frozen_precipitation"].to_list() == [False, False, True]
    assert tests == ["sf"]


def totals(path, amounts, name="tp", kind="accum"):
    fields = [message(name, amount, step=f"0-{step}", stepType=kind) for step, amount in amounts.items()]
    return write(path, *fields, *[message("2t", 270, step=step) for step in amounts])


def test_the_first_total_of_a_cut_file_is_not_falling_now(tmp_path):
    weather = read_weather(totals(tmp_path / "a", {8: [[5, 0, 0, 0]] * 3, 9: [[5, 0, 0, 0]] * 3, 10: 6}))
    assert frozen(weather, *[(51, 4, hour(step)) for step in (8, 9, 10)]) == [None, False, True]
    assert hourly(weather, [8]) == [False]
    assert hourly(read_weather(totals(tmp_path / "b", {18: 5})), [18]) == [None]


def test_running_totals_opened_with_cfgrib(tmp_path):
    path = totals(tmp_path / "a", {1: 0, 2: 2, 3: 2, 4: 3})
    weather = xr.open_dataset(path, engine="cfgrib", indexpath="")
    assert hourly(weather, range(1, 5)) == [False, True, False, True]


@pytest.mark.parametrize(("name", "scale"), [("csnow", 1), ("prate", 1e-3)])
def test_means_since_the_start_flag_only_their_own_hours(tmp_path, name, scale):
    means = dict(enumerate(scale * np.array([1, 0.5, 0.33, 0.25, 0.2, 0.33]), 1))
    weather = read_weather(totals(tmp_path / "a", means, name, "avg"))
    assert hourly(weather, range(1, 7)) == [True, False, False, False, False, True]


def test_a_sum_counts_for_its_own_period(tmp_path):
    weather = read_weather(totals(tmp_path / "a", {6: 0, 12: 2, 18: 2}))
    times = [hour(6), hour(6) + timedelta(seconds=1), hour(12), hour(12.5)]
    assert frozen(weather, *[(51, 5, time) for time in times]) == [False, True, True, False]


def test_a_sum_over_no_time_says_nothing(tmp_path):
    assert hourly(read_weather(totals(tmp_path / "a", {0: 0})), [0]) == [None]


@pytest.mark.parametrize("seed", range(5))
def test_one_more_kind_never_thaws_a_fix_unless_all_are_ruled_out(seed):
    rng = np.random.default_rng(seed)
    places = [(lat, lon) for lat in (50, 51, 52) for lon in (4, 5, 6, 7)]
    known = {"t2m": (rng.uniform(-5, 2, (3, 4)), "C"), "tp": (rng.choice([0, 2, 2], (3, 4)), "mm")}
    before = frozen(dataset(**known), *places)
    for name in rng.permutation(["csnow", "cicep", "cfrzr"])[:2]:
        known[name] = (rng.random((3, 4)) < 0.2, "")
        after = frozen(dataset(**known), *places)
        assert any(before) and all(new for old, new in zip(before, after, strict=True) if old)
        before = after
    assert not any(frozen(dataset(**known | dict.fromkeys(["csnow", "cicep", "cfrzr"], (0, ""))), *places))


@pytest.mark.parametrize(
    ("unit", "two_mm_an_hour"),
    [
        *[(unit, 2 / 3600) for unit in ("mm s-1", "kg.m-2.s-1", "kg m**-2 s**-1", "kg/m^2/s", "kg/m2/s", "mm/s")],
        *[("m/s", 2 / 3.6e6), ("mm/hr", 2), ("mm day-1", 48), ("mm/6h", 12), ("in", 0.08), ("cm", 0.2), ("", 2)],
    ],
)
def test_any_spelling_of_a_unit(unit, two_mm_an_hour):
    weather = dataset(t2m=(-3, "C"), precipitation=([two_mm_an_hour, 0, 0, 0], unit))
    assert frozen(weather, (51, 4), (51, 5)) == [True, False]


@pytest.mark.parametrize("unit", ["buckets", "K", "9**9**9", "mm/0h", "(", ""])
def test_a_unit_that_is_not_understood_is_refused_and_the_hint_mends_it(unit):
    weather = dataset(t2m=(-3, "C"), tp=(0.002, unit))
    with pytest.raises(CerlabError, match=r"tp .*Give its true unit"):
        frozen(weather, (51, 5))
    weather["tp"].attrs["units"] = "m"
    assert frozen(weather, (51, 5)) == [True]


@pytest.mark.parametrize("centre", ["kwbc", "edzw", "ecmf", "cwao"])
@pytest.mark.parametrize("number", [12, 14, 15, 29, 34, 35, 36, 53, 55, 56, 66, 67, 68])
def test_grib_quantities_are_known_by_their_numbers(tmp_path, centre, number):
    keys = {"centre": centre, "tablesVersion": 30, "parameterCategory": 1, "parameterNumber": number}
    weather = read_weather(write(tmp_path / "a", message("prate", [[1, 0, 0, 0]] * 3, **keys)))
    assert frozen(weather, (51, 4), (51, 5)) == [True, False]


def test_snow_on_the_ground_is_not_snowfall(tmp_path):
    cover = message("2t", 30, edition=1, centre="kwbc", table2Version=2, indicatorOfParameter=65)
    assert frozen(read_weather(write(tmp_path / "a", cover, message("2t", 270))), (51, 5)) == [None]


@pytest.mark.parametrize(
    ("standard_name", "unit"),
    [("snowfall_flux", "kg m-2 s-1"), ("lwe_thickness_of_snowfall_amount", "mm"), ("rainfall_rate", "m s-1")],
)
def test_netcdf_quantities_are_known_by_their_standard_names(standard_name, unit):
    weather = dataset(a=(-3, "C"), b=([1, 0, 0, 0], unit))
    weather.a.attrs["standard_name"], weather.b.attrs["standard_name"] = "air_temperature", standard_name
    assert frozen(weather, (51, 4), (51, 5)) == [True, False]


def test_final_and_preliminary_era5_data_are_one_series(tmp_path):
    final, preliminary = (dataset([0, 9], t2m=(series(values), "C")) for values in ([1, np.nan], [np.nan, 2]))
    both = xr.concat([final, preliminary], xr.DataArray([1, 5], dims="expver")).transpose("time", "expver", ...)
    both.to_netcdf(tmp_path / "a.nc")
    for weather in both, read_weather(tmp_path / "a.nc"):
        assert temperatures(weather, (51, 5, hour(0)), (51, 5, hour(9))) == [1, 2]


def test_unpacked_files_last_as_long_as_the_weather(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    members = {"t.grib2.bz2": bz2.compress(message("2t", 270)), "p.grib2": message("prate", 1), "README.txt": b"GRIB"}
    weather = read_weather(write(tmp_path / "download.zip", zipped(members))).copy(deep=True)
    gc.collect()
    assert hourly(weather, [0]) == hourly(pickle.loads(pickle.dumps(weather)), [0]) == [True]
    del weather
    gc.collect()
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize(("name", "unit"), [("TOT_PREC", "kg m-2"), ("tp", "mm"), ("RAINNC", "mm")])
def test_a_running_sum_of_any_source_is_asked_about(name, unit):
    weather = dataset(range(4), **LAND, t2m=(-3, "C"), **{name: (series([0, 1, 1, 1]), unit)})
    with pytest.raises(CerlabError, match="never falls"):
        hourly(weather, [1])
    weather[name].attrs["running"] = 1
    assert hourly(weather, range(4)) == [False, True, False, False]


def test_a_total_that_stands_still_is_not_taken_for_snowfall():
    with pytest.raises(CerlabError, match="never falls"):
        hourly(sums(range(3), [2, 2, 2]), [1])


def test_a_first_hour_wetter_than_the_day_before_hides_no_later_snow():
    hours = [11, 12, 13, 14, 36, 37, 38]  # 13 and 37 are the first of their days.
    assert hourly(sums(hours, [1, 1, 5, 5, 5, 2, 2], **LAND), [13, 14, 37, 38]) == [True, False, True, False]


def test_the_snow_that_a_run_adds_to_the_ground_is_snowfall(tmp_path):
    cover = [message("sdwe", 20, step=step, parameterNumber=13) for step in (1, 2, 3)]
    added = [message("sdwe", step // 2, step=f"0-{step}", parameterNumber=13, stepType="accum") for step in (1, 2, 3)]
    assert hourly(read_weather(write(tmp_path / "a", *cover, *added)), [1, 2, 3]) == [False, True, False]


@pytest.mark.parametrize("template", [5, 6, 2])
def test_a_probability_a_percentile_or_a_spread_is_not_the_quantity(tmp_path, template):
    keys = {"productDefinitionTemplateNumber": template} | ({"derivedForecast": 2} if template == 2 else {})
    fields = message("2t", 270), message("prate", 0), message("prate", 40, **keys)
    weather = read_weather(write(tmp_path / "a", *fields))
    assert (len(weather.data_vars), hourly(weather, [0])) == (3, [False])


def test_sums_that_start_again_every_six_hours():
    weather = dataset(range(1, 11), t2m=(-3, "C"), APCP_surface=(series([0, 1, 1, 1, 1, 1, 0, 0, 2, 2]), "kg/m^2"))
    with pytest.raises(CerlabError, match="never falls"):
        hourly(weather, [1])
    weather["APCP_surface"].attrs["running"] = 1
    assert np.flatnonzero(hourly(weather, range(1, 11))).tolist() == [1, 8]
