"""Every name that the README, the manual and the notebooks show stays where they show it."""

import inspect
import pkgutil

import polars as pl
import pytest

import cerlab
from cerlab import esp, fleet, topk, views
from cerlab.ontology import Mapping, Ontology
from tests.calculus.support import ON, stream
from tests.fleet.drives import drive
from tests.needs import ROOT

# A name, and after it the keywords that are shown with it.
NAMES = {
    "cerlab": """CerlabError; CerlabWarning; Events; RuleError; load_report; read_rfid; read_rtec; read_table;
        Rules predicates; Rules.read; Rules.graph; recognize facts params start end tick;
        replay window step start end; Monitor window sink event_sink incremental; Monitor.load sink predicates;
        Monitor.push; Monitor.retract; Monitor.advance; Monitor.save extra; Result.rerun params rules events;
        Result.why at value; Result.why_not at value""",
    "cerlab.cluster": """local; map_shared; recognize rows_per_part scratch; enrich stations weather within_m;
        recognize_fleet stations weather vehicles rows_per_part scratch; ClusterResult.load; ClusterResult.rerun""",
    "cerlab.datasets": "UnavailableError; available; credit; fetch; local",
    "cerlab.esp": """Lua max_memory max_steps max_seconds; Task; field; Pipeline.read scripts;
        Pipeline.run unit; Pipeline.stream lateness unit; Stream.push; Stream.advance tracks; Stream.close;
        filter where equals contains min_duration max_duration column; deduplicate by within where; or_ names;
        and_; and_then; and_any; and_not; and_then_any; and_not_then; combine; combine_with_last""",
    "cerlab.fleet": """RULES; add_places within_m; add_weather within; fuel_spent; refuelings; read_gps; read_places;
        read_weather fields units; recognize stations weather vehicles roads rules params;
        FleetResult.episodes bridge at_least; Monitor window stations weather vehicles roads sink event_sink;
        Monitor.load weather; Monitor.follow every clock; Monitor.push; Monitor.retract; Monitor.advance;
        Monitor.save""",
    "cerlab.fleet.experiments": "enrichment distances_m cores; recognition windows cores",
    "cerlab.ontology": """Alert; Mapping barrier tag value max_gap; Signal unit; Ontology.read; Ontology.tree;
        Ontology.check data; Ontology.query data short; Ontology.rewrite; Ontology.explain data; Ontology.readings;
        Ontology.rejected; Ontology.runs; Ontology.episodes; Ontology.with_params; Ontology.alerts name hold_off;
        Ontology.watch on_alert on_clear name hold_off lateness; Watch.push; Watch.advance; Watch.close;
        Watch.replay""",
    "cerlab.readers": "read_rfid; read_table",
    "cerlab.simulate.fleet": "simulate",
    "cerlab.simulate.home": "catalog_stages; stream",
    "cerlab.simulate.plant": "score",
    "cerlab.topk": """Catalog.build bands stage_count cache timeout; Catalog.open cache timeout; Catalog.stages;
        Catalog.close; rank k window step per_entity explain ordered durations end depth; object_uses entity within;
        Ranker k window step per_entity; Ranker.push; Ranker.advance; Ranker.flush; stages_from_counts soften;
        stages_from_logs importance soften; with_time_of_day""",
    "cerlab.topk.study": "BASE; sweep",
    "cerlab.views": """timeline entities fluents between baseline row color;
        route_map entities fluents between baseline bounds hide credit tiles;
        explore entities fluents between baseline tiles credit labels; live; show; compare; score tolerance;
        sweep labels client; sweep_chart fluent; save width dpi; report title;
        player window step delayed queries credit; query_times step delayed""",
    "cerlab.views.ranks": "costs; evidence; explore; over_time",
    "cerlab.views.scaling": "by_cores",
    "cerlab.views.signals": "shaded signals between kinds",
    "cerlab.views.tracks": "matches name label colors",
}
SHOWN = [(module, *entry.split()) for module, entries in NAMES.items() for entry in entries.split(";")]


def batch():
    return cerlab.recognize(cerlab.Rules(ON), stream("1 up a, 5 down a"))


def plant():
    return Ontology.read(ROOT / "datasets/plant/plant.ttl")


def watch():
    records = pl.read_parquet(ROOT / "datasets/plant/records.parquet").head(5)
    return plant().watch("SELECT ?event { ?event a :ComplexWaterEvent }", Mapping(records))


def catalog():
    return topk.Catalog.build(cerlab.read_table(ROOT / "datasets/home/stages.csv", time=False))


def drives():
    return fleet.recognize(drive([50, 120, 120, 50]))


def pipeline():
    return esp.Pipeline({"Both": esp.Task(esp.and_, "A", "B")})


MONITOR = "result late late_count now extra"
MEMBERS = {
    "rules": (lambda: cerlab.Rules(ON), "text"),
    "rule error": (lambda: cerlab.RuleError("A problem."), "line column"),
    "result": (batch, "intervals events notes ignored start end"),
    "explanation": (lambda: batch().why("on", "a", at=3), "text reasons began_by signals"),
    "monitor": (lambda: cerlab.Monitor(cerlab.Rules(ON), window=5), MONITOR),
    "fleet monitor": (lambda: fleet.Monitor(window="5m"), MONITOR),
    "fleet result": (drives, "fixes intervals notes"),
    "load report": (lambda: cerlab.load_report(cerlab.read_table(ROOT / "datasets/tracks/lights.csv")), "set_aside"),
    "pipeline": (pipeline, "sources"),
    "stream": (lambda: pipeline().stream(), "pending late late_counts held"),
    "ontology": (plant, "axioms params"),
    "rewriting": (lambda: plant().rewrite("SELECT ?r { ?r a :AbnormalPh }"), "sparql branches __len__"),
    "watch": (watch, "alerts rejected"),
    "stats": (lambda: catalog().stats, "rows queries windows reads late unknown"),
    "ranker": (lambda: topk.Ranker(catalog(), k=1, window=10, step=1), "stats"),
    "workbench": (
        lambda: views.explore(drives()),
        "result params selected settings code set edit filter select pin unpin changes timeline route_map export",
    ),
    "player": (lambda: views.player(drives(), window="1m", step="5s"), "advance corrections monitor"),
}


@pytest.mark.parametrize("shown", SHOWN, ids=lambda shown: ".".join(shown[:2]))
def test_a_name_is_where_it_was_and_takes_its_keywords(shown):
    module, name, *keywords = shown
    found = pkgutil.resolve_name(f"{module}:{name}")
    if keywords:
        inspect.signature(found).bind_partial(**dict.fromkeys(keywords))


@pytest.mark.parametrize("kind", MEMBERS)
def test_an_object_has_its_members(kind):
    make, members = MEMBERS[kind]
    assert set(members.split()) - set(dir(make())) == set()
