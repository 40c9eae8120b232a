"""Rewriting against published sizes, querying against a triple store, and accuracy on planted events."""

import time

import polars as pl
import pyoxigraph
from rdflib import RDF

from benchmarks.harness import agree, best_of, reference, report
from cerlab.ontology import Mapping, Ontology
from cerlab.ontology.owl.rewriting import fold
from cerlab.ontology.owl.terms import SOSA, WW
from cerlab.simulate import plant
from cerlab.workspace import ROOT
from tests.ontology.builders import requiem_queries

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
    for kind, count, found, false in plant.score(alerts, planted).select("kind", "planted", "found", "false").rows():
        report(f"simulated {kind}", found, f"of {count} found", detail=f"{false} false alerts")
    watch, rows = ontology.watch(EVENTS, Mapping(records)), records[-100:].to_dicts()
    watch.push(records[:-100])
    began = time.perf_counter()
    for row in rows:
        watch.push(row)
    report(
        "one more record for a standing query, after 27 days", (time.perf_counter() - began) * 1000 / len(rows), "ms"
    )
    agree(watch.alerts.equals(alerts), "alerts live and in a batch")
