"""Rewriting against published sizes, querying against a triple store, and accuracy on labelled events."""

import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pyoxigraph
from rdflib import RDF

import cerlab
from benchmarks.harness import agree, best_of, reference, report
from cerlab.ontology import Mapping, Ontology
from cerlab.ontology.owl.rewriting import fold
from cerlab.ontology.owl.terms import SOSA, WW
from cerlab.simulate import plant
from cerlab.workspace import ROOT
from tests.ontology.builders import HEADER, requiem_queries, threshold

PLANT = ROOT / "datasets" / "plant"
XSD = "http://www.w3.org/2001/XMLSchema#"
READINGS = """SELECT DISTINCT ?t ?barrier ?v WHERE {
    ?o a :AbnormalReading ; sosa:resultTime ?t ; sosa:hasSimpleResult ?v ; sosa:hasFeatureOfInterest ?barrier .
    ?barrier :barrierOf :plantA }"""
EVENTS = """SELECT DISTINCT ?t ?barrier WHERE {
    ?e a :ComplexWaterEvent ; :start ?t ; :atBarrier ?barrier . ?barrier :barrierOf :plantA }"""


def main():
    against_triples()
    planted_events()
    rewriting_sizes()
    labelled_events()


def rewriting_sizes():
    seconds = {}
    for name, query, sparql, size in requiem_queries(reference("data/ontology/requiem/queries.tsv")):
        path = reference(f"data/ontology/requiem/{name}.owl")
        seconds[f"{name} {query}"], found = best_of(lambda: len(Ontology.read(path).rewrite(sparql)), 1)  # noqa: B023
        agree(found == size, f"{name} {query} has {found} branches, not {size}")
    slowest = max(seconds, key=seconds.get)
    report(
        f"slowest of {len(seconds)} minimal rewritings, all of the published size",
        seconds[slowest],
        "s",
        at_most=30,
        detail=slowest,
    )


def against_triples():
    """The triple store is handed its text ready made, with the baselines and episodes that it could not work out."""
    ontology, records = Ontology.read(PLANT / "plant.ttl"), pl.read_parquet(PLANT / "records.parquet")
    text = _triples(ontology, Mapping(records))
    store = pyoxigraph.Store()
    loading, _ = best_of(lambda: store.bulk_load(text, pyoxigraph.RdfFormat.N_TRIPLES), 1)
    store.load(path=PLANT / "plant.ttl")
    for what, sparql in ("abnormal readings", READINGS), ("complex events", EVENTS):

        def ours(sparql=sparql):
            fold.cache_clear()
            return ontology.query(sparql, Mapping(records))

        seconds, answers = best_of(ours)
        rewritten = ontology.rewrite(sparql).sparql
        querying, rows = best_of(lambda: [[term.value for term in row] for row in store.query(rewritten)], 1)  # noqa: B023
        theirs = pl.DataFrame(rows, answers.columns, orient="row").with_columns(
            pl.col("t").str.to_datetime(time_zone="UTC")
        )
        agree(answers.height > 0 and answers.equals(theirs.cast(answers.schema).sort(answers.columns)), what)
        detail = f"{answers.height:,} answers in {seconds:.3f} s, against {loading:.1f} s to load "
        detail += f"{len(store):,} triples and {querying:.2f} s to query"
        report(
            f"{what}, table to answers, against pyoxigraph",
            (loading + querying) / seconds,
            "times faster",
            at_least=50,
            detail=detail,
        )


def _triples(ontology, mapping):
    def lines(sparql, template):
        table = ontology.query(sparql, mapping).with_columns(pl.col(pl.Datetime).dt.to_string("%FT%TZ"))
        subject, *values = table.columns
        parts = [pl.format(f"<{{}}> {line} .", subject, value) for line, value in zip(template, values, strict=True)]
        return table.select(pl.concat_str(parts, separator="\n").str.join("\n")).item()

    moment, number = f'"{{}}"^^<{XSD}dateTime>', f'"{{}}"^^<{XSD}double>'
    links = [f"<{SOSA}{link}> <{{}}>" for link in ("observedProperty", "madeBySensor", "hasFeatureOfInterest")]
    return "\n".join([
        lines(
            "SELECT ?o ?c ?p ?s ?b ?t ?v { VALUES ?c { sosa:Observation }"
            " ?o sosa:observedProperty ?p ; sosa:madeBySensor ?s ;"
            " sosa:hasFeatureOfInterest ?b ; sosa:resultTime ?t ; sosa:hasSimpleResult ?v }",
            [f"<{RDF.type}> <{{}}>", *links, f"<{SOSA}resultTime> {moment}", f"<{SOSA}hasSimpleResult> {number}"],
        ),
        lines(
            "SELECT ?o ?r { { ?o sosa:observedProperty :flow ; :ratioToBaseline ?r }"
            " UNION { ?o sosa:observedProperty :conductivity ; :ratioToBaseline ?r } }",
            [f"<{WW}ratioToBaseline> {number}"],
        ),
        lines(
            "SELECT ?e ?k ?b ?t { ?e :kind ?k ; :atBarrier ?b ; :start ?t }",
            [f"<{RDF.type}> <{{}}>", f"<{WW}atBarrier> <{{}}>", f"<{WW}start> {moment}"],
        ),
    ]).encode()  # fmt: skip


def planted_events():
    ontology, (records, planted) = Ontology.read(PLANT / "plant.ttl"), plant.simulate()
    alerts = ontology.alerts(EVENTS, Mapping(records))
    for kind, count, episodes, found, *_ in plant.score(alerts, planted).iter_rows():
        report(f"simulated {kind}", found, f"of {count} found", detail=f"{episodes - found} false alerts")
    watch, rows = ontology.watch(EVENTS, Mapping(records)), records[-100:].to_dicts()
    watch.push(records[:-100])
    began = time.perf_counter()
    for row in rows:
        watch.push(row)
    report(
        "one more record for a standing query, after 27 days", (time.perf_counter() - began) * 1000 / len(rows), "ms"
    )
    agree(watch.alerts.equals(alerts), "alerts live and in a batch")


def labelled_events():
    """GECCO 2018: limits on each signal's distance from its recent median, chosen greedily on the first half."""
    path = reference("data/wastewater/gecco2018/1_gecco2018_water_quality.csv")
    rows = cerlab.read_table(path, zone="Europe/Berlin")
    names, half = ["Tp", "Cl", "pH", "Redox", "Leit", "Trueb", "Cl_2", "Fm", "Fm_2"], rows.height // 2
    labels = rows["EVENT"].to_numpy()
    windows = ["1h", "4h", "12h"]
    turtle = "".join(f":{name} a sosa:ObservableProperty .\n" for name in names)
    turtle += "".join(f':step{window} ww:differenceFromMedianOf "{window}" .\n' for window in windows)
    first, candidates = Mapping(rows[:half].select("time", *names)), {}
    untuned = _read(turtle)
    for name, window in product(names, windows):
        sparql = (
            f"SELECT ?time ?step {{ [] sosa:observedProperty :{name} ; sosa:resultTime ?time ; :step{window} ?step }}"
        )
        steps = first.table.join(untuned.query(sparql, first), on="time", how="left", maintain_order="left")[
            "step"
        ].to_numpy()
        for share in 0.0005, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015:
            low, high = np.nanquantile(steps, [share, 1 - share]).round(4)
            candidates[name, window, "maxExclusive", low] = steps < low
            candidates[name, window, "minExclusive", high] = steps > high
    flagged, chosen = np.zeros(half, bool), []
    while True:
        best = max(candidates, key=lambda candidate: _f1(flagged | candidates[candidate], labels[:half]))
        if _f1(flagged | candidates[best], labels[:half]) < _f1(flagged, labels[:half]) + 0.01:
            break
        flagged |= candidates[best]
        chosen.append(best)
    for number, (name, window, facet, limit) in enumerate(chosen):
        turtle += threshold(f":Sign{number}", f":{name}", facet, f"{limit:.4f}", f":step{window}")
        turtle += f":Sign{number} rdfs:subClassOf :Unusual .\n"
    turtle += ':Change ww:rules "holdsFor(change(B)=true, I) :- holdsFor(unusual(B)=true, I)." .'
    episodes = _read(turtle).episodes(Mapping(rows.select("time", *names)))
    latest = rows.select("time").join_asof(episodes, left_on="time", right_on="detected")
    inside = pl.col("detected").is_not_null() & (pl.col("time") < pl.col("end")).fill_null(True)
    found = latest.select(inside).to_series().to_numpy()
    agree((found[:half] == flagged).all(), "the tuned limits and the ontology that states them")
    limits = ", ".join(
        f"{name} {'<' if facet.startswith('max') else '>'} {window} median {limit:+g}"
        for name, window, facet, limit in chosen
    )
    report("GECCO 2018, F1 by minute on the first half (tuned)", _f1(found[:half], labels[:half]), "", detail=limits)
    hits = (found & labels)[half:].sum()
    detail = f"precision {hits / found[half:].sum():.2f}, recall {hits / labels[half:].sum():.2f}"
    report("GECCO 2018, F1 by minute on the second half", _f1(found[half:], labels[half:]), "", detail=detail)


def _f1(found, labels):
    return 2 * (found & labels).sum() / (found.sum() + labels.sum())


def _read(turtle):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "gecco.ttl").write_text(HEADER + turtle, encoding="utf-8")
        return Ontology.read(path)
