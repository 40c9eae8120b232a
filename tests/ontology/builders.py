"""Small ontologies and tables that a reader can check by eye."""

import csv
import re
from datetime import datetime, timedelta

import polars as pl
from rdflib import Graph

from cerlab.ontology import Ontology
from tests.needs import ROOT

PLANT = ROOT / "datasets" / "plant"
EX = "http://example.org/"
HEADER = f"""@prefix : <{EX}> . @prefix ww: <urn:cerlab:water#> . @prefix sosa: <http://www.w3.org/ns/sosa/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""
NOON = datetime(2024, 3, 1, 12)


def read(folder, turtle, *others):
    path = folder / "test.ttl"
    path.write_text(HEADER + turtle, encoding="utf-8")
    return Ontology.read(*others, path)


def graph(turtle):
    return Graph().parse(data=HEADER + turtle, format="turtle")


def some(prop, filler="owl:Thing"):
    return f"[ a owl:Restriction ; owl:onProperty {prop} ; owl:someValuesFrom {filler} ]"


def threshold(name, observed, facet, limit, via="sosa:hasSimpleResult"):
    limits = f"[ a rdfs:Datatype ; owl:onDatatype xsd:decimal ; owl:withRestrictions ( [ xsd:{facet} {limit} ] ) ]"
    about = f"[ owl:onProperty sosa:observedProperty ; owl:hasValue {observed} ]"
    return f"{name} owl:equivalentClass [ owl:intersectionOf ( {about} {some(via, limits)} ) ] .\n"


def minute(number):
    return NOON + timedelta(minutes=number)


def table(**columns):
    """One row a minute from noon."""
    rows = len(next(iter(columns.values())))
    return pl.DataFrame({"time": [minute(number) for number in range(rows)], **columns}, strict=False)


def requiem_queries(path):
    """Each query of the rewriting benchmark: its ontology, name, SPARQL and published minimal size."""
    for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter="\t"):
        # One query misspells a class of its own ontology, which cerlab would refuse with a hint.
        head, body = row["text"].replace("Dependant", "Dependent").replace("?", "?v").split("<-")
        atoms = re.findall(r"([\w-]+)\((\?\w+),?(\?\w+)?\)", body)
        patterns = [f"{x} :{name} {y}" if y else f"{x} a :{name}" for name, x, y in atoms]
        selected = " ".join(re.findall(r"\?\w+", head))
        yield row["ontology"], row["query"], f"SELECT DISTINCT {selected} {{ {' . '.join(patterns)} }}", int(row["RSC"])


def triples(ontology, mapping):
    """The virtual observations of a mapping, written out in Turtle."""
    sparql = """SELECT * { ?o sosa:observedProperty ?p ; sosa:hasSimpleResult ?v ; sosa:hasFeatureOfInterest ?b }"""
    template = "<{}> sosa:observedProperty <{}> ; sosa:hasSimpleResult {} ; sosa:hasFeatureOfInterest <{}> .\n"
    return "".join(template.format(*row) for row in ontology.query(sparql, mapping).iter_rows())


def plant_table(*changes, minutes=420):
    """Steady readings of the sample plant, with a day before noon for the baselines.

    Each change is a sensor, a value, and the minutes after noon from and until which it reads that.
    """
    steady = {"inletFlow": 1000, "inletPh": 7, "inletConductivity": 1000, "reactorOxygen": 2, "filterTurbidity": 0.4}
    rows = pl.DataFrame({"time": pl.datetime_range(minute(-1440), minute(minutes), "1m", eager=True)})
    rows = rows.with_columns(**{sensor: float(value) for sensor, value in steady.items()})
    for sensor, value, start, end in changes:
        during = pl.col("time").is_between(minute(start), minute(end), closed="left")
        rows = rows.with_columns(pl.when(during).then(value).otherwise(sensor).alias(sensor))
    return rows
