"""Public test suites: LUBM, and the W3C's entailment tests."""

import tarfile

import pytest
from rdflib import Graph, Namespace
from rdflib.query import Result

from cerlab.core.errors import CerlabWarning
from cerlab.ontology import Ontology, QueryError
from tests.needs import real_data

# With every axiom applied. Query 11 needs transitivity, which no rewriting can give.
LUBM = {1: 4, 2: 0, 3: 6, 4: 34, 5: 719, 6: 7790, 7: 67, 8: 7790, 9: 208, 10: 4, 12: 15, 13: 1, 14: 5916}
WITHIN = "lang owlds02 parent2 plainLit rdf04 rdfs02 rdfs03 rdfs04 rdfs06 rdfs07 rdfs09 rdfs10 rdfs12"
WITHIN += " sparqldl-01 sparqldl-04 sparqldl-05 sparqldl-06 sparqldl-07 sparqldl-08 sparqldl-09"
OUTSIDE = {
    "variable predicate": "bind01 bind02 bind03 bind04 bind05 bind06 bind07 bind08 rdfs01 rdfs11",
    "variable class": "owlds01 paper-sparqldl-Q4 rdfs05 sparqldl-02 sparqldl-03",
    "about the schema": "paper-sparqldl-Q1 paper-sparqldl-Q1-rdfs paper-sparqldl-Q5 rdfs08 rdfs13",
}
MANIFEST = Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#")
ACTION = Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-query#")


def test_lubm():
    data = Graph()
    with tarfile.open(real_data("ontology/lubm/lubm-data.tar.gz")) as archive:
        for member in (member for member in archive if member.isfile()):
            data.parse(data=archive.extractfile(member).read(), format="xml", publicID=f"urn:lubm:{member.name}")
    with pytest.warns(CerlabWarning, match="subOrganizationOf is transitive"):
        ontology = Ontology.read(real_data("ontology/lubm/univ-bench.ttl"))
    queries = {number: real_data(f"ontology/lubm/queries/q{number}.rq").read_text() for number in LUBM}
    assert {number: ontology.query(sparql, data).height for number, sparql in queries.items()} == LUBM


@pytest.fixture(scope="module")
def case():
    path = real_data("ontology/w3c-entailment/manifest.ttl")
    manifest = Graph().parse(path)

    def files(name):
        (entry,) = (entry for entry in manifest.subjects(MANIFEST.action) if entry.endswith("#" + name))
        action = manifest.value(entry, MANIFEST.action)
        iris = (
            manifest.value(action, ACTION.query),
            manifest.value(action, ACTION.data),
            manifest.value(entry, MANIFEST.result),
        )
        query, data, result = (path.with_name(iri.rpartition("/")[2]) for iri in iris)
        return Ontology.read(data), query.read_text(), result

    return files


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("name", WITHIN.split())
def test_w3c_entailment(case, name):
    ontology, sparql, path = case(name)
    with path.open("rb") as file:
        expected, answers = Result.parse(file, format="xml"), ontology.query(sparql)
    if expected.type == "ASK":
        assert answers.item() == expected.askAnswer
    else:
        rows = [[row[column] for column in answers.columns] for row in expected]
        blank_or_text = [["_:" if term.n3().startswith("_:") else str(term) for term in row] for row in rows]
        assert sorted([["_:" if cell.startswith("_:") else cell for cell in row] for row in answers.rows()]) == sorted(
            blank_or_text
        )


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize(("reason", "name"), [(why, name) for why, names in OUTSIDE.items() for name in names.split()])
def test_w3c_entailment_outside_the_subset_is_refused(case, reason, name):
    ontology, sparql, _ = case(name)
    with pytest.raises(QueryError, match=reason):
        ontology.query(sparql)
