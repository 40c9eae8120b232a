import gzip
import io
import pickle

import eccodes
import netCDF4
import numpy as np
import pytest
import xarray as xr

from cerlab import CerlabError
from cerlab.readers.weather import classic
from cerlab.readers.weather import fields as weather_fields
from cerlab.readers.weather.dataset import read_weather
from tests.weather.files import dataset, frozen, hour, message, temperatures, write

RAMP = 273.15 + np.arange(12).reshape(3, 4)
AT_80_M = {"typeOfLevel": "heightAboveGround", "level": 80}


def test_each_level_can_be_asked_for_and_an_ambiguous_request_lists_them(tmp_path):
    path = write(tmp_path / "a.grib2", message("2t", 280), message("10u", 3), message("u", 8, **AT_80_M))
    assert {name: float(field.mean()) for name, field in read_weather(path).items()} == {
        "t2m": 280,
        "u10": 3,
        "u_80m": 8,
    }
    assert list(read_weather(path, fields=["2t", "u_80m"])) == ["t2m", "u_80m"]
    with pytest.raises(CerlabError, match=r"u10 \(10m\), u_80m \(80m\)"):
        read_weather(path, fields="u")
    with pytest.raises(CerlabError, match="Did you mean 'u_80m'"):
        read_weather(path, fields="u80m")


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize(
    ("values", "layout"),
    [
        (RAMP, {}),
        (RAMP[::-1], {"lat": (50, 52)}),
        (RAMP.T.reshape(3, 4), {"jPointsAreConsecutive": 1}),
    ],
)
def test_the_order_of_points_does_not_matter(tmp_path, edition, values, layout):
    weather = read_weather(write(tmp_path / "a.grib", message("2t", values, edition=edition, **layout)))
    assert temperatures(weather, (52, 4), (52, 7), (51, 5), (50, 7)) == [0, 3, 5, 11]


def test_a_region_across_greenwich_in_eastern_longitudes(tmp_path):
    weather = read_weather(write(tmp_path / "a.grib2", message("2t", RAMP, lon=(358, 1))))
    assert temperatures(weather, (52, -2), (52, 359), (52, 1), (52, 2), (52, 180)) == [0, 1, 3, None, None]


@pytest.mark.parametrize("order", [1, -1])
def test_the_latest_run_wins_in_any_order_of_files(tmp_path, order):
    paths = [
        write(tmp_path / f"{run}-{step}", message("2t", 273.15 + run + step / 100, run=run, step=step))
        for run in (0, 6)
        for step in (0, 6, 12)
    ]
    weather = read_weather(paths[::order])
    assert temperatures(weather, *[(51, 5, hour(hours)) for hours in (0, 6, 12, 18)]) == [0, 6, 6.06, 6.12]
    assert weather.attrs["fields_superseded"] == 2


def test_a_field_that_one_time_lacks_comes_from_the_next_nearest(tmp_path):
    path = write(tmp_path / "a", message("2t", 270), message("2t", 271, step=3), message("csnow", 1, step=3))
    places = [(51, 5, hour(1)), (51, 5, hour(-1))]
    assert frozen(read_weather(path), *places) == [True, None]
    assert temperatures(read_weather(path), *places) == [-3.15, -3.15]


def test_totals_since_the_start_of_a_run_count_only_what_is_new(tmp_path):
    totals = {3: 0, 6: 2, 9: 2, 12: 2.5}
    fields = [message("tp", total, step=f"0-{step}", stepType="accum") for step, total in totals.items()]
    weather = read_weather(write(tmp_path / "a", *fields, *[message("2t", 270, step=step) for step in totals]))
    assert frozen(weather, *[(51, 5, hour(step)) for step in totals]) == [False, True, False, True]
    assert weather.tp.max(["latitude", "longitude"]).values.tolist() == list(totals.values())


def test_ensemble_members_are_kept_apart(tmp_path):
    members = [message("2t", 274.15 + n, productDefinitionTemplateNumber=1, number=n) for n in (0, 1)]
    weather = read_weather(write(tmp_path / "a", *members))
    with pytest.raises(CerlabError, match="more than once: t2m_member0, t2m_member1"):
        temperatures(weather, (51, 5))
    assert temperatures(weather.drop_vars("t2m_member0"), (51, 5)) == [2]


def test_variables_may_have_different_grids_but_one_variable_may_not(tmp_path):
    here, east = write(tmp_path / "here", message("2t", 274.15)), message("csnow", 1, lon=(6, 9))
    weather = read_weather([here, write(tmp_path / "snow", east)])
    assert temperatures(weather, (51, 4), (51, 9)) == [1, None]
    assert frozen(weather, (51, 4), (51, 9)) == [None, True]
    with pytest.raises(CerlabError, match=r"one grid in .*here and another in .*east"):
        read_weather([here, write(tmp_path / "east", message("2t", 280, run=3, lon=(6, 9)))])


def test_only_the_needed_fields_are_decoded(tmp_path, monkeypatch):
    for run in range(0, 24, 3):
        write(tmp_path / f"{run}.grib2", *[message(name, 1 + 273 * (name == "2t"), run=run) for name in ("2t", "10u")])
    decoded, decode = [], eccodes.codes_get_values

    def spy(handle):
        decoded.append((eccodes.codes_get(handle, "shortName"), eccodes.codes_get(handle, "dataTime")))
        return decode(handle)

    monkeypatch.setattr(eccodes, "codes_get_values", spy)
    weather = read_weather(tmp_path / "*.grib2")
    repr(weather)
    assert decoded == []
    temperatures(weather, (51, 5, hour(3)), (52, 6, hour(4)), (0, 0, hour(9)))
    assert decoded == [("2t", 1500)]


def test_a_folder_is_read_without_its_index_files_and_left_as_it_was(tmp_path):
    folder = tmp_path / "gfs [winter] é"
    folder.mkdir()
    write(folder / "a.grib2", message("2t", 274.15))
    dataset(csnow=(1, "")).to_netcdf(tmp_path / "b.nc")
    (tmp_path / "b.nc").rename(folder / "b.nc")
    (folder / "a.grib2.idx").write_text("1:0:d=2024011512:TMP")
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    weather = pickle.loads(pickle.dumps(read_weather(folder)))
    assert (temperatures(weather, (51, 5)), frozen(weather, (51, 5))) == ([1], [True])
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_files_join_along_time(tmp_path, kind):
    for hours in (0, 6):
        dataset([hours], t2m=(RAMP + hours, "K")).to_netcdf(tmp_path / f"{hours}.nc", format=kind)
    weather = read_weather(str(tmp_path / "*.nc"))
    assert temperatures(weather, (50, 5, hour(1)), (52, 7, hour(5))) == [1, 17]
    picked = weather.t2m.isel(time=[1, 0], latitude=[2, 0], longitude=[3, 1])
    np.testing.assert_allclose(picked - 273.15, [[[17, 15], [9, 7]], [[11, 9], [3, 1]]], atol=1e-9)


def test_netcdf_levels_become_variables(tmp_path):
    weather = dataset(t=(250, "K")).expand_dims(level=[500, 850]).assign(t2m=dataset(t2m=(274.15, "K")).t2m)
    weather.level.attrs["units"] = "hPa"
    weather.to_netcdf(tmp_path / "a.nc")
    assert list(read_weather(tmp_path / "a.nc")) == ["t_level500", "t_level850", "t2m"]
    assert temperatures(read_weather(tmp_path / "a.nc"), (51, 5)) == [1]
    with pytest.raises(CerlabError, match="neither a temperature"):
        temperatures(read_weather(tmp_path / "a.nc", fields="t_level850"), (51, 5))


def test_files_in_different_units_are_not_mixed(tmp_path):
    dataset([0], t2m=(5, "degC")).to_netcdf(tmp_path / "a.nc")
    dataset([3], t2m=(41, "degF")).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(CerlabError, match=r"one unit in .*a.nc and another in .*b.nc"):
        read_weather(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"vehicle,time,lat,lon\n", "neither GRIB nor NetCDF"),
        (b"<html>This GRIB file was not found</html>", "GRIB"),
        (gzip.compress(message("2t", 280)[:-9]), "cut short"),
        (message("2t", RAMP)[:-9], "cut short"),
        (message("2t", RAMP) + message("2t", RAMP, step=3)[:100], "cut short"),
        (message("2t", RAMP) + message("2t", RAMP, step=3)[:-2], "cut short"),
        (message("2t", RAMP, edition=1)[:-9], "cut short"),
        (message("2t", RAMP)[:-4] + b"0000", "damaged"),
    ],
    ids=range(9),
)
def test_bad_files_are_named(tmp_path, content, cause):
    write(tmp_path / "good.grib2", message("2t", 280))
    write(tmp_path / "bad.grib2", content)
    with pytest.raises(CerlabError, match=f"bad.grib2 .*{cause}"):
        read_weather(tmp_path / "*.grib2")


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("growing", [[], ["one"], ["one", "two"]])
def test_a_classic_file_is_whole_only_with_its_last_value(tmp_path, kind, growing):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=kind) as file:
        file.title = "odd"
        file.createDimension("time", None)
        file.createDimension("x", 3)
        file.createVariable("fixed", "i2", ["x"])[:] = [1, 2, 0x5A5A]
        for name in growing:
            file.createVariable(name, "i2", ["time", "x"])[:] = [[1, 2, 3], [4, 5, 0x5A5A]]
    content = (tmp_path / "a.nc").read_bytes()
    whole = [size for size in range(len(content) + 1) if classic.is_whole(io.BytesIO(content[:size]))]
    assert whole == list(range(content.rindex(b"\x5a\x5a") + 2, len(content) + 1))


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("end", [10, -8])
def test_truncated_netcdf_is_named(tmp_path, kind, end):
    dataset(t2m=(RAMP, "K")).to_netcdf(tmp_path / "whole.nc", format=kind)
    with pytest.raises(CerlabError, match=r"cut\.nc is cut short"):
        read_weather(write(tmp_path / "cut.nc", (tmp_path / "whole.nc").read_bytes()[:end]))


def test_what_is_not_there_is_named(tmp_path):
    xr.Dataset({"depth": ("x", [1.0])}).to_netcdf(tmp_path / "other.nc")
    for source, cause in [(tmp_path / "*.grib", r"\*.grib"), ([], "empty"), (5, "int"), (tmp_path, "other.nc holds")]:
        with pytest.raises(CerlabError, match=cause):
            read_weather(source)


def test_a_replaced_file_is_not_misread(tmp_path):
    weather = read_weather(write(tmp_path / "latest", message("2t", 280)))
    write(tmp_path / "latest", message("2t", 270, run=6))
    with pytest.raises(CerlabError, match="latest has changed"):
        temperatures(weather, (51, 5))


def test_too_large_a_grid_is_refused_from_its_header(tmp_path):
    content, points = bytearray(message("2t", 280)), weather_fields.MAX_POINTS * 40
    start = 16 + int.from_bytes(content[16:20])
    start += int.from_bytes(content[start : start + 4]) * (content[start + 4] == 2)
    content[start + 6 : start + 10] = points.to_bytes(4)
    with pytest.raises(CerlabError, match=f"huge has a grid of {points:,} points"):
        read_weather(write(tmp_path / "huge", content))


@pytest.mark.parametrize("rows", [800, 1500])
def test_grib_1_messages_past_8_and_16_megabytes(tmp_path, rows):
    values = np.linspace(274.15, 275.15, rows)[:, None].repeat(4001, axis=1)
    large = message("2t", values, edition=1, lat=(50, 50 + (rows - 1) / 100), lon=(0, 40))
    weather = read_weather(write(tmp_path / "a", large, message("10u", 5, edition=1)))
    assert (temperatures(weather, (50, 5)), float(weather.u10.max())) == ([1], 5)


def test_values_that_do_not_fill_the_grid_are_named(tmp_path):
    content = bytearray(message("2t", RAMP, edition=1))
    content[8 + int.from_bytes(content[8:11]) + 7] += 1
    with pytest.raises(CerlabError, match="wide is damaged"):
        read_weather(write(tmp_path / "wide", content)).load()
