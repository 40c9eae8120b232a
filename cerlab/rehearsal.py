"""A run through the first things that a user does, so that their kernels are compiled before they are waited for."""

import tempfile
from pathlib import Path

import cerlab
from cerlab import fleet, views
from cerlab.core.errors import unheard
from cerlab.workspace import ROOT


def rehearse() -> None:
    """Recognizes the sample fleet, moves each slider, explains an episode, exports, and runs a one-line rule."""
    sample = ROOT / "datasets" / "fleet"
    with unheard(), tempfile.TemporaryDirectory() as folder:
        fixes = fleet.read_gps(sample / "gps.csv")
        result = fleet.recognize(
            fixes,
            stations=fleet.read_places(sample / "stations.csv"),
            weather=fleet.read_weather(sample / "weather.grib2"),
            vehicles=cerlab.read_table(sample / "vehicles.csv", time=False),
        )
        for fluent in result.fluents:
            result[fluent]
        bench = views.explore(result)
        for name, parameter in result.parameters.items():
            bench.set(**{name: parameter.default + parameter.step})
        fluent, args, _, start, _ = bench.result.intervals.row(0)
        bench.select(fluent, *args, at=start)
        views.save(views.timeline(result), Path(folder, "figure.pdf"))
        speeds = cerlab.signals(fixes.select("time", "vehicle", "speed_kmh"), by="vehicle")
        cerlab.recognize(cerlab.Rules("fast when mean(speed_kmh, 1m) > 80 for 1m."), speeds)["fast"]
