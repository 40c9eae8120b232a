"""A run through the first things that a user does, so that their kernels are compiled before they are waited for."""

import tempfile
from pathlib import Path

import cerlab
from cerlab import fleet, views
from cerlab.core.errors import unheard
from cerlab.ontology import Barrier, Mapping, Ontology
from cerlab.workspace import ROOT

SAMPLES = ROOT / "datasets"


def rehearse() -> None:
    """Runs the README's fleet and plant, and a one-line rule. Its home needs no kernels of its own."""
    with unheard():
        _fleet()
        _plant()
        _short_rule()


def _fleet() -> None:
    """Recognizes, moves each slider, explains an episode, and exports."""
    result = fleet.recognize(
        fleet.read_gps(SAMPLES / "fleet/gps.csv"),
        stations=fleet.read_places(SAMPLES / "fleet/stations.csv"),
        weather=fleet.read_weather(SAMPLES / "fleet/weather.grib2"),
        vehicles=cerlab.read_table(SAMPLES / "fleet/vehicles.csv", time=False),
    )
    for fluent in result.fluents:
        result[fluent]
    bench = views.explore(result)
    for name, parameter in result.parameters.items():
        bench.set(**{name: parameter.default + parameter.step})
    fluent, args, _, start, _ = bench.result.intervals.row(0)
    bench.select(fluent, *args, at=start)
    with tempfile.TemporaryDirectory() as folder:
        views.save(views.timeline(result), Path(folder, "figure.pdf"))


def _plant() -> None:
    records = cerlab.read_table(SAMPLES / "plant/records.parquet")
    inlet = Barrier("influent", "Inlet", {"inletFlow": "flow", "inletPh": "pH", "inletConductivity": "conductivity"})
    views.explore(Ontology.read().with_plant("North works", inlet).recognize(Mapping(records)))


def _short_rule() -> None:
    fixes = fleet.read_gps(SAMPLES / "fleet/gps.csv")
    speeds = cerlab.signals(fixes.select("time", "vehicle", "speed_kmh"), by="vehicle")
    cerlab.recognize(cerlab.Rules("fast when mean(speed_kmh, 1m) > 80 for 1m."), speeds)["fast"]
