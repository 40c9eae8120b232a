"""What is said of real drives: their stops, their fuel, and what their fixes cannot show."""

import warnings
from datetime import timedelta

import polars as pl
import pytest

from cerlab import CerlabWarning, fleet
from tests.fleet.drives import IDLING
from tests.needs import real_data


def read(path, **hints):
    with warnings.catch_warnings(action="ignore", category=CerlabWarning):
        return fleet.read_gps(real_data(path), **hints)


def test_idling_ends_with_the_drive():
    result = fleet.recognize(read("gps/driveplotr/nds_data.csv"), rules=IDLING)
    assert result["idle"]["duration"].sum() / timedelta(minutes=1) == pytest.approx(88, abs=1)
    assert len(result.episodes("idle", at_least="3m")) == 8


@pytest.mark.parametrize(
    ("path", "unit"), [("gps/capmetro/2016-03-22.csv", None), ("gps/shapes/capmetro_2015-03-08.csv", "mph")]
)
def test_buses_with_a_fix_every_minute_or_two_are_too_sparse_to_tell(path, unit):
    result = fleet.recognize(read(path, speed_unit=unit))
    assert result.notes[0].startswith("Too sparse to tell")
    assert "no fast fix had a measurable acceleration" in "".join(result.notes)
    assert "calm" not in "".join(result.notes)
    assert result.coverage["highSpeed"].mean() > 0.95 and result.coverage["dangerousDriving"].mean() < 0.01


def test_ships_loiter_below_the_speed_at_which_cars_rest():
    rules = """
        initiatedAt(loitering(V)=true, T) :- happensAt(moving(V, S), T), S < 4.
        terminatedAt(loitering(V)=true, T) :- happensAt(moving(V, S), T), S >= 4.
        terminatedAt(loitering(V)=true, T) :- happensAt(stopped(V), T).
        terminatedAt(loitering(V)=true, T) :- happensAt(signalLost(V), T).
    """
    result = fleet.recognize(
        read("gps/ais/NYHarbor_2020_06_30_first_hour.csv", speed="SOG", speed_unit="knots"), rules=rules
    )
    assert result["loitering"].is_empty()
    assert len(result.rerun({"restSpeed": 0.9}).episodes("loitering", at_least="10m")) >= 3


@pytest.fixture(scope="module")
def drivers():
    """The workbook, with the decimal points put back that a spreadsheet dropped."""

    def degrees(column, digits):
        text = pl.col(column).str.strip_prefix("-")
        return -(text.str.head(digits) + "." + text.str.slice(digits)).cast(pl.Float64, strict=False)

    sheet = pl.read_excel(real_data("gps/no-licence-seen/19drivers.xlsx"), infer_schema_length=0)
    return sheet.select(
        vehicle="VEHICLE_ID",
        time=pl.from_epoch(pl.col("TIME").cast(pl.Int64), "ms"),
        lat=degrees("LATITUDE", 1),
        lon=degrees("LONGITUDE", 2),
        speed_kmh=pl.col("SPEED").str.strip_suffix("km/h").cast(pl.Float64, strict=False),
        fuel_share=pl.col("FUEL_LEVEL").cast(pl.Float64, strict=False),
    ).filter(pl.col("lat") != 0)


@pytest.mark.parametrize("unit", [{"fuel_share": 1}, {"fuel_l": 45}], ids=str)
def test_sloshing_tanks_are_not_refueled(drivers, unit):
    ((name, tank),) = unit.items()
    fixes = drivers.drop("fuel_share").with_columns((drivers["fuel_share"] * tank).alias(name))
    assert fleet.refuelings(fixes).is_empty()
    assert 0 <= fleet.fuel_spent(fixes).filter(vehicle="s1")["spent"].item() < 0.1 * tank


@pytest.mark.parametrize("low", [0.16, 0.17, 0.18, 0.2, 0.22])
def test_a_sloshing_tank_gives_one_opportunity(drivers, low):
    fixes = drivers.filter(vehicle="s1")
    result = fleet.recognize(fixes, stations=fixes, params={"speedLimit": 30, "lowFuelShare": low})
    assert result["reFuelOpportunity"]["ended_by"].to_list() == ["silence"]
