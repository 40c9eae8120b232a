"""Seeded expressions, paths and aggregates, with pyoxigraph's answers."""

import math
import random

import polars as pl
import pytest

from cerlab.ontology import Mapping, Ontology
from tests.ontology.builders import read
from tests.ontology.test_sparql import oxigraph_rows

EXACT = ["0", "1", "2", "-3", "0.1", "0.2", "0.3", "100.1", "100"]
NUMBERS = [*EXACT, "0.0", "0e0", "0.1e0", "0.2e0", "2e0"]


def term(rng, depth):
    if depth == 0:
        return rng.choice(["?a", "?b", rng.choice(NUMBERS)])
    if rng.random() < 0.15:
        return f"ABS({term(rng, depth - 1)})"
    return f"({term(rng, depth - 1)} {rng.choice('++-*')} {term(rng, rng.randrange(depth))})"


def condition(rng):
    left, right = term(rng, rng.randrange(3)), term(rng, rng.randrange(2))
    comparison = f"({left} {rng.choice(['<', '<=', '>', '>=', '=', '!='])} {right})"
    return rng.choice([comparison, f"!{comparison}", f"({comparison} || {term(rng, 1)})", f"({left} IN (?b, 0.3))"])


def comparable(rows):
    return sorted([f"{cell + 0.0:.10g}" if type(cell) in (int, float) else repr(cell) for cell in row] for row in rows)


def both(ontology, sparql, data):
    answers = ontology.query(sparql)
    return comparable(answers.rows()), comparable(oxigraph_rows(sparql, answers.columns, data))


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    data = "".join(f":n{place} :is {number} .\n" for place, number in enumerate(NUMBERS))
    return read(tmp_path_factory.mktemp("numbers"), data), data


@pytest.mark.parametrize("seed", range(20))
def test_expressions(numbers, seed):
    rng = random.Random(seed)
    columns = [term(rng, 2), f"{term(rng, 1)} / {term(rng, 0)}", condition(rng), condition(rng)]
    select = " ".join(f"({column} AS ?c{place})" for place, column in enumerate(columns))
    ours, theirs = both(numbers[0], f"SELECT ?x ?y {select} {{ ?x :is ?a . ?y :is ?b }}", numbers[1])
    # pyoxigraph wrongly leaves some products and quotients of zero and a decimal unbound.
    cells = [pair for rows in zip(ours, theirs, strict=True) for pair in list(zip(*rows, strict=True))[2:]]
    answered = [(our, their) for our, their in cells if their != "None"]
    assert len(answered) > len(cells) / 2 and [pair for pair in answered if len(set(pair)) > 1] == [], select


@pytest.mark.parametrize("seed", range(20))
def test_paths_and_aggregates(tmp_path, seed):
    rng = random.Random(seed)
    links = [f":n{rng.randrange(5)} :{name} :n{rng.randrange(5)} ." for name in "pq" for _ in range(7)]
    sizes = [f":n{node} :size {rng.choice(EXACT)} ." for node in range(5)]
    data = "\n".join(links + sizes)
    ontology = read(tmp_path, data)
    path = "/".join(rng.choice([":p", ":q", "^:p", "^:q"]) for _ in range(rng.randint(1, 3)))
    for pattern in f"?x {path}/:size ?v", f"?x {path} [ :size ?v ]", f"?x :p [] . [] {path} _:b . _:b :size ?v":
        totals = "(COUNT(*) AS ?n) (SUM(?v) AS ?s) (AVG(?v) AS ?m) (MIN(?v) + MAX(?v) AS ?e) (COUNT(DISTINCT ?v) AS ?d)"
        grouped = f"SELECT ?x {totals} {{ {pattern} }} GROUP BY ?x HAVING (SUM(?v) != 0.3)"
        for sparql in f"SELECT ?x ?v {{ {pattern} }}", grouped:
            ours, theirs = both(ontology, sparql, data)
            assert ours == theirs, sparql


def test_the_three_surprises_of_floats(numbers):
    sparql = 'SELECT ("NaN"^^xsd:double > 1 AS ?a) (0.1 + 0.2 <= 0.3 AS ?b) (1.0e0/0 AS ?c) (1.0/0 AS ?d) {}'
    assert numbers[0].query(sparql).row(0) == (False, True, math.inf, None)


@pytest.mark.parametrize("nan", ['"NaN"^^xsd:double', "(0e0 / 0)"])
def test_nan_passes_no_comparison(numbers, nan):
    tests = [f"{nan} {sign} {other}" for sign in ("<", "<=", ">", ">=", "=") for other in ("?a", nan)]
    count = "SELECT (COUNT(*) AS ?n) {{ ?x :is ?a FILTER({}) }}"
    assert numbers[0].query(count.format(" || ".join([*tests, nan]))).item() == 0
    assert numbers[0].query(count.format(f"{nan} != ?a && !({nan} > ?a)")).item() == len(NUMBERS)


def test_an_integer_that_overflows_is_unbound(numbers):
    assert numbers[0].query("SELECT (4000000000 * 4000000000 AS ?a) (2 * 3 AS ?b) {}").row(0) == (None, 6)


@pytest.mark.parametrize(
    "pattern", [":inletFlow ^sosa:madeBySensor/sosa:hasSimpleResult ?v", "[] sosa:hasSimpleResult ?v"]
)
def test_equal_readings_do_not_collapse(pattern):
    table = pl.DataFrame({"time": [0, 60, 120, 180], "inletFlow": [100.0, 100, 100, 900]})
    sparql = f"SELECT (AVG(?v) AS ?mean) (COUNT(*) AS ?n) {{ {pattern} }}"
    plant = Ontology.read("datasets/plant/plant.ttl")
    assert plant.query(sparql, Mapping(table, time_unit="1s")).row(0) == (300, 4)


def test_an_implied_individual_counts_once_and_only_where_none_is_named(tmp_path):
    data = """
    :Tank rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :has ; owl:someValuesFrom :Sensor ] .
    :a a :Tank ; :size 5 ; :has :s , :t . :s a :Sensor . :t a :Sensor . :b a :Tank ; :size 5 . :c a :Tank ; :size 5 .
    """
    assert read(tmp_path, data).query("SELECT (SUM(?v) AS ?n) { [] :size ?v ; :has [ a :Sensor ] }").item() == 20
