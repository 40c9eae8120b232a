"""A run through the first things that a user does, so that their kernels are compiled before they are waited for."""

import tempfile
from pathlib import Path

import cerlab
from cerlab import fleet, topk, views
from cerlab.core.errors import unheard
from cerlab.ontology import Barrier, Mapping, Ontology
from cerlab.workspace import ROOT

SAMPLES = ROOT / "datasets"


def rehearse() -> None:
    """Runs the README's fleet, plant and home, and a one-line rule."""
    with unheard():
        _fleet()
        _plant()
        _home()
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


def _home() -> None:
    tags = cerlab.read_table(SAMPLES / "home/tags.csv", time=False)
    uses = topk.object_uses(cerlab.read_rfid(SAMPLES / "home/reads.csv"), tags, entity="reader")
    catalog = topk.Catalog.build(cerlab.read_table(SAMPLES / "home/stages.csv", time=False))
    views.explore(topk.recognize(catalog, uses, window="90s", step="5s", min_score=0.15))


def _short_rule() -> None:
    fixes = fleet.read_gps(SAMPLES / "fleet/gps.csv")
    speeds = cerlab.signals(fixes.select("time", "vehicle", "speed_kmh"), by="vehicle")
    cerlab.recognize(cerlab.Rules("fast when mean(speed_kmh, 1m) > 80 for 1m."), speeds)["fast"]
