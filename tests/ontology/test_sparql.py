import re
from datetime import UTC, datetime

import pyoxigraph
import pytest

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.ontology import QueryError
from tests.ontology.builders import EX, HEADER, graph, read

DATA = """
:a a :Tank ; :size 10 ; :name "Alpha" ; :feeds :b , :c ; :built "2020-01-01T00:00:00Z"^^xsd:dateTime ; :note 1 .
:b a :Tank ; :size 2.5 ; :name "Beta"@en ; :feeds :c ; :built "2021-06-01T02:00:00+02:00"^^xsd:dateTime ; :note "x" .
:c a :Tank ; :size -1.5 ; :open true ; :feeds :c ; :note :a .
:d a :Pump ; :size 10 ; :open false ; :name 'It\\'s "D" <b>' .
"""
QUERIES = r"""
SELECT * { ?x a :Tank ; :size ?s }
SELECT ?s { ?x :size ?s }
SELECT DISTINCT ?s { ?x :size ?s }
select ?x where { ?x :size ?s filter(?s>-1.5&&?s<10) }
SELECT ?x { ?x :size -1.5 }
SELECT ?x { ?x :size ?s FILTER(?s * 2 - 1 >= 4 || !(?s != -1.5)) }
SELECT ?x { ?x :size ?s FILTER(?s IN (10, 3) && ?x NOT IN (:d)) }
SELECT ?x { ?x :size ?s FILTER(?s IN ()) }
SELECT ?x ?r { ?x :size ?s BIND(5 / (?s - 10) AS ?r) }
SELECT ?x (ABS(-?s) + 1 AS ?r) { ?x :size ?s }
SELECT ?x { ?x :feeds ?x }
SELECT DISTINCT ?x ?y { ?x :feeds/:feeds ?y }
SELECT DISTINCT ?x ?y { ?x ^(:feeds/:note) ?y }
SELECT DISTINCT ?x { ?x :feeds [ :size 2.5 ] ; a :Tank ; . }
SELECT ?x { ?x :name "Beta"@en }
SELECT ?x { ?x :name "Beta" }
SELECT ?x { ?x :name 'It\'s "D" <b>' }
SELECT ?x ?n { ?x :name ?n }
SELECT ?x { ?x :open ?o FILTER(?o) }
SELECT ?x ?n { ?x a :Tank OPTIONAL { ?x :name ?n } }
SELECT ?x ?y { ?x :size ?s OPTIONAL { ?x :feeds ?y . ?y :size ?t FILTER(?t < ?s) } }
SELECT ?x { ?x :size ?s OPTIONAL { ?x :open ?o } FILTER(!BOUND(?o)) }
SELECT ?x ?v { ?x :size ?s OPTIONAL { ?x :feeds ?v } OPTIONAL { ?v a :Pump } }
SELECT ?x ?y { ?x :size ?s OPTIONAL { ?x :feeds ?y } ?y :size ?t }
SELECT ?x { OPTIONAL { ?x :size 99 } }
SELECT ?x ?s ?o { { ?x :size ?s } UNION { ?x :open ?o } UNION { ?x a :Pump } }
SELECT ?x ?y { ?x :note ?y . ?y :size ?s }
SELECT ?x { ?x :note ?y FILTER(?y > 0) }
SELECT ?x { ?x :note ?y . ?x :size ?y }
SELECT ?x ?s { VALUES ?x { :a :d } ?x :size ?s }
SELECT ?x ?s { VALUES (?x ?s) { (:b UNDEF) (UNDEF 10) } ?x :size ?s }
SELECT ?x ?s { ?x :size ?s } VALUES ?s { 10 }
SELECT ?x ?one { ?x a :Pump . :a :size 10 BIND(1 AS ?one) }
SELECT ?x ?y { ?x a :Pump . ?y a :Tank }
SELECT ?x { ?x :built ?t FILTER(?t >= "2021-06-01T00:00:00Z"^^xsd:dateTime) }
SELECT ?x { ?x :built ?t . :a :built ?u FILTER(?t - ?u > "P30D"^^xsd:dayTimeDuration && YEAR(?t) = 2021) }
SELECT (COUNT(*) AS ?n) (SUM(?s) AS ?t) (AVG(?s) AS ?m) (MIN(?s) AS ?l) (MAX(?s) AS ?h) { ?x :size ?s }
SELECT (COUNT(*) AS ?n) (SUM(?s) AS ?t) (AVG(?s) AS ?m) (MAX(?s) AS ?h) { ?x :size ?s FILTER(?s > 99) }
SELECT (COUNT(DISTINCT ?s) AS ?n) (SUM(DISTINCT ?s) AS ?t) (COUNT(DISTINCT *) AS ?r) { ?x :size ?s }
SELECT ?x (COUNT(?y) AS ?n) { ?x :size ?s OPTIONAL { ?x :feeds ?y } } GROUP BY ?x
SELECT ?x (MAX(?t) - MIN(?t) AS ?d) { ?x :feeds ?y . ?y :size ?t } GROUP BY ?x HAVING (COUNT(*) > 1)
SELECT ?big (COUNT(*) AS ?n) { ?x :size ?s } GROUP BY (?s > 5 AS ?big)
SELECT ?x ?s { ?x :size ?s } ORDER BY DESC(?s) ?x LIMIT 2 OFFSET 1
SELECT ?x { ?x a :Tank OPTIONAL { ?x :built ?t } } ORDER BY ?t
SELECT ?x { ?x :feeds ?y } GROUP BY ?x ORDER BY DESC(COUNT(*)) DESC(?x)
SELECT ?x { ?x a :Tank } LIMIT 0
ASK { :a :feeds :b }
ASK { :b :feeds :a }
ASK {}
"""


@pytest.fixture(scope="module")
def ontology(tmp_path_factory):
    return read(tmp_path_factory.mktemp("sparql"), DATA)


def oxigraph_rows(sparql, names, data=DATA):
    def value(term):
        kind = term.datatype.value.split("#")[-1] if isinstance(term, pyoxigraph.Literal) else ""
        convert = {"integer": float, "decimal": float, "double": float, "boolean": "true".__eq__}.get(kind, str)
        return None if term is None else convert(term.value)

    store = pyoxigraph.Store()
    store.load(HEADER + data, pyoxigraph.RdfFormat.TURTLE)
    result = store.query(sparql, prefixes={"": EX, "xsd": "http://www.w3.org/2001/XMLSchema#"})
    if isinstance(result, pyoxigraph.QueryBoolean):
        return [(bool(result),)]
    return [tuple(value(row[name]) for name in names) for row in result]


def comparable(rows, ordered):
    rows = [repr([round(float(cell), 9) if type(cell) in (int, float) else cell for cell in row]) for row in rows]
    return rows if ordered else sorted(rows)


@pytest.mark.parametrize("sparql", QUERIES.strip().splitlines())
def test_operators_agree_with_oxigraph(ontology, sparql):
    answers, ordered = ontology.query(sparql), "ORDER BY" in sparql
    assert comparable(answers.rows(), ordered) == comparable(oxigraph_rows(sparql, answers.columns), ordered)
    rewritten = oxigraph_rows(ontology.rewrite(sparql).sparql, answers.columns)
    assert set(comparable(rewritten, False)) == set(comparable(answers.rows(), False))


def test_columns_are_typed_and_mixed_ones_are_text(ontology):
    assert ontology.query("SELECT ?t { :b :built ?t }").item() == datetime(2021, 6, 1, tzinfo=UTC)
    assert set(ontology.query("SELECT ?n { ?x :note ?n }")["n"]) == {"1", "x", EX + "a"}


@pytest.mark.parametrize(
    ("sparql", "message"),
    [
        ("SELECT ?x { ?x a :Tnak }", "no class :Tnak. Did you mean :Tank?"),
        ("SELECT ?x { ?x a ww:Tank }", "Did you mean :Tank?"),
        ("SELECT ?x { ?x :sise ?s }", "no property :sise. Did you mean :size?"),
        ("SELECT ?x { ?x :feeds :bb }", "no individual :bb"),
        ("SELECT ?x { ?x a sossa:Sensor }", "Did you mean 'sosa'?"),
        ("SELECT ?t { ?x a :Tank }", "?t is never bound"),
        ("SELECT ?x { ?x :size ?size FILTER(?sizes > 1) }", "Did you mean '?size'?"),
        ("SELECT ?x (COUNT(*) AS ?n) { ?x a :Tank }", "?x must be in GROUP BY"),
        ("SELECT ?x { ?x :size ?s FILTER(SUM(?s) > 1) }", "SUM cannot be used inside a pattern"),
        ("SELECT ?x { ?x :size ?s BIND(1 AS ?s) }", "?s is already bound"),
        ("SELECT (DESC(?x) AS ?y) { ?x a :Tank }", "directly after ORDER BY"),
        ("SELECT ?x { ?x ?p ?y }", "variable predicate is not supported"),
        ("SELECT ?x { ?x a ?c }", "variable class is not supported"),
        ("SELECT ?c { ?c rdfs:subClassOf :Tank }", "about the schema"),
        ("SELECT ?x { ?x :feeds+ ?y }", "property path"),
        ("SELECT ?x { ?x :feeds* ?y }", "property path"),
        ("SELECT ?x { ?x :feeds? ?y }", "property path"),
        ("SELECT ?x { ?x :feeds|:note ?y }", "property path"),
        ("SELECT ?x { ?x !:feeds ?y }", "property path"),
        ("SELECT ?x { ?x a :Tank MINUS { ?x :size 1 } }", "MINUS is not supported"),
        ("SELECT ?x { ?x a :Tank FILTER NOT EXISTS { ?x :size 1 } }", "NOT EXISTS is not supported"),
        ("SELECT ?x { ?x a :Tank FILTER EXISTS { ?x :size 1 } }", "EXISTS is not supported"),
        ("SELECT ?x { ?x a :Tank FILTER(NOT EXISTS { ?x :size 1 }) }", "NOT EXISTS is not supported"),
        ("SELECT ?x { GRAPH ?g { ?x a :Tank } }", "GRAPH is not supported"),
        ("SELECT ?x { { SELECT ?x { ?x a :Tank } } }", "subquery is not supported"),
        ("CONSTRUCT { ?x a :Pump } { ?x a :Tank }", "CONSTRUCT is not supported"),
        ("DESCRIBE :a", "DESCRIBE is not supported"),
        ("INSERT DATA { :a a :Pump }", "INSERT is not supported"),
        ("SELECT ?x { ?x :name ?n FILTER(REGEX(?n, 'A')) }", "function REGEX is not supported"),
        ("SELECT ?x { ?x :name ?n FILTER(xsd:integer(?n) > 1) }", "function xsd:integer is not supported"),
        ("SELECT (GROUP_CONCAT(?n; separator=',') AS ?all) { ?x :name ?n }", "GROUP_CONCAT is not supported"),
        ("SELECT ?x { ?x :built 'soon'^^xsd:dateTime }", "not a valid xsd:dateTime"),
        ("SELECT ?x {\n ?x a :Tank ?x :size 1 }", "line 2, column 13: Unexpected '?x'"),
        ("SELECT ?x { ?x a :Tank", "ends too early"),
        ("", "ends too early"),
    ],
)
def test_faults_are_named(ontology, sparql, message):
    with pytest.raises(QueryError, match=re.escape(message)):
        ontology.query(sparql)


def test_a_time_compared_with_text_is_an_error_not_an_empty_answer(ontology):
    with pytest.raises(DataError, match="xsd:dateTime"):
        ontology.query("SELECT ?x { ?x :built ?t FILTER(?t > '2020-06-01') }")


@pytest.mark.parametrize("test", ['?t = "2020-01-01"', '?t IN ("2020-01-01")', "?t != 5", "?t - ?t < 60"])
def test_a_time_or_duration_against_text_or_a_number_is_refused(tmp_path, test):
    with pytest.raises(DataError, match=r"cannot combine (time|duration) and (text|number)\. Write a"):
        read(tmp_path, DATA).query(f"SELECT ?x {{ ?x :built ?t FILTER({test}) }}")


def test_a_time_stamp_is_a_time(tmp_path):
    sparql = 'SELECT ?x { ?x :built ?t FILTER(?t > "2021-01-01T00:00:00Z"^^xsd:dateTimeStamp) }'
    assert read(tmp_path, DATA).query(sparql).item() == EX + "b"


def test_the_hours_of_a_graph_are_said_to_be_in_utc(tmp_path):
    with pytest.warns(CerlabWarning, match="held in UTC"):
        assert read(tmp_path, "").query("SELECT (HOURS(?t) AS ?h) { :b :built ?t }", graph(DATA)).item() == 0
