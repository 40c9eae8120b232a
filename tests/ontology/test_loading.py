import http.server
import threading

import pytest
from rdflib import Graph

from cerlab.core.errors import CerlabError, CerlabWarning, DataError, SourceError
from cerlab.ontology import WASTEWATER, Ontology, QueryError
from tests.needs import real_data
from tests.ontology.builders import EX, HEADER, PLANT, graph, read, some, threshold

SMALL = HEADER + ":A rdfs:subClassOf :B .\n:x a :A .\n"


def test_every_axiom_is_reported(tmp_path):
    turtle = f"""
        :A rdfs:subClassOf :B , [ owl:onProperty :p ; owl:allValuesFrom :B ] ,
            [ owl:onProperty :p ; owl:maxCardinality 1 ] .
        :C owl:equivalentClass [ owl:unionOf ( :A :B ) ] .
        :Line owl:equivalentClass {some(":p", ":Line")} .
        :p a owl:TransitiveProperty , owl:FunctionalProperty ; owl:propertyChainAxiom ( :p :q ) .
        :x owl:sameAs :y . :A owl:hasKey ( :p ) . [] a <http://www.w3.org/2003/11/swrl#Imp> .
        {threshold(":Acid", ":pH", "maxExclusive", 6.0)}
    """
    with pytest.warns(CerlabWarning, match="not used in full: 10"):
        statuses = dict(read(tmp_path, turtle).axioms.select("axiom", "status").iter_rows())
    assert statuses == {
        "A subClassOf B": "used",
        "Acid equivalentClass (observedProperty value pH) and (hasSimpleResult some decimal[< 6.0])": "compiled",
        "C equivalentClass A or B": "partly used",
        "Line equivalentClass p some Line": "partly used",
        **dict.fromkeys(["A subClassOf p only B", "A subClassOf p max 1", "A hasKey p", "x sameAs y"], "unsupported"),
        **dict.fromkeys(["p is transitive", "p is functional", "p propertyChainAxiom p, q", "SWRL 1"], "unsupported"),
    }


def test_our_ontology_is_used_in_full_and_reads_the_same_from_rdf_xml(tmp_path):
    ours = Ontology.read()
    assert set(ours.axioms["status"]) == {"used", "compiled"}
    (tmp_path / "water.owl").write_text(Graph().parse(WASTEWATER).serialize(format="xml"), encoding="utf-8")
    again = Ontology.read(tmp_path / "water.owl")
    assert again.axioms.equals(ours.axioms) and again.params == ours.params
    assert ours.tree("ComplexWaterEvent").split() == [
        *("ComplexWaterEvent", "HeavyRainfall", "(rules)", "IndustryDischarge", "(rules)", "PlantFault", "(rules)")
    ]


@pytest.mark.parametrize("name", ["a.ttl", "a.owl"])
@pytest.mark.parametrize("content", [SMALL, "\ufeff" + SMALL.replace("\n", "\r\n"), SMALL.rstrip(), "xml", "xml+bom"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, content):
    if content.startswith("xml"):
        content = "\ufeff" * content.endswith("bom") + Graph().parse(data=SMALL).serialize(format="xml")
    (tmp_path / name).write_bytes(content.encode())
    assert Ontology.read(tmp_path / name).query(f"SELECT ?x {{ ?x a <{EX}B> }}").rows() == [(EX + "x",)]


@pytest.mark.parametrize(
    ("broken", "line"),
    [
        (":a :b :c\n:d :e :f .", 7),
        (":a :b nope:c .", 6),
        (':a :b "open .\n:d :e :f .', 6),
        (":a :b [ :c :d .\n", 6),
        (':a :b """x\ny""" ; :c ( 1\n2 ) ; :d ;; ! .', 8),
        (":a :b", 6),
    ],
)
def test_broken_turtle_names_its_line(tmp_path, broken, line):
    with pytest.raises(SourceError, match=rf"test\.ttl, line {line}: broken Turtle"):
        read(tmp_path, ":fine :is :this .\n\n" + broken)


def test_a_published_broken_file_names_its_line():
    with pytest.raises(SourceError, match=r"dht22\.ttl, line 115"):
        Ontology.read(real_data("ontology/ssn/examples/dht22.ttl"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'<?xml version="1.0"?>\n<a>\n</b>', "line 3: broken RDF/XML"),
        (b'<?xml version="1.0"?>\n<Ontology xmlns="http://www.w3.org/2002/07/owl#" ontologyIRI="urn:a"/>', "OWL/XML"),
        (b"Prefix(:=<urn:a#>)\nOntology()", "Save the file as Turtle or RDF/XML"),
        (SMALL.encode("utf-16"), "not UTF-8"),
        ((HEADER + ":A rdfs:subClassOf _:r . _:r owl:onProperty :p ; owl:someValuesFrom _:r .").encode(), "itself"),
        (
            (
                HEADER
                + ":A owl:unionOf _:l . _:l <%sfirst> :B ; <%srest> _:l ."
                % (("http://www.w3.org/1999/02/22-rdf-syntax-ns#",) * 2)
            ).encode(),
            "itself",
        ),
    ],
)
def test_other_faults_of_a_file_are_named(tmp_path, content, message):
    (tmp_path / "a.owl").write_bytes(content)
    with pytest.raises(CerlabError, match=message):
        Ontology.read(tmp_path / "a.owl")


def test_published_sensor_ontologies_load_with_their_imports():
    with pytest.warns(CerlabWarning, match="not used in full"):
        ssn = Ontology.read(real_data("ontology/ssn/ssn-system.ttl"))
    assert not ssn.axioms["axiom"].str.contains(" imports ").any()
    data = Graph().parse(real_data("ontology/ssn/examples/apartment-134.ttl"))
    assert ssn.query("SELECT ?o { ?o a sosa:Observation ; sosa:madeBySensor [] }", data).height == 2
    with pytest.warns(CerlabWarning, match="not used in full"):
        assert "WaterMeter" in Ontology.read(real_data("ontology/saref/saref4watr.ttl")).tree()


def test_contradictions_are_reported(tmp_path):
    turtle = f"""
        :A owl:disjointWith :B . :Both rdfs:subClassOf :A , :B . :Holder rdfs:subClassOf {some(":p", ":Both")} .
        :q rdfs:domain :B ; a owl:AsymmetricProperty . :x a :A ; :q :y . :age rdfs:range xsd:integer .
    """
    with pytest.warns(CerlabWarning, match="contradicts itself"):
        ontology = read(tmp_path, turtle)
    assert ontology.check()["about"].to_list() == ["Both", "Holder", "x"]
    assert ontology.check(graph(':y :q :x ; :age "old" .')).drop("problem").rows()[3:] == [
        ("y", "age range integer"),
        ("x", "q is asymmetric"),
        ("y", "q is asymmetric"),
    ]


def test_axioms_in_the_data_are_not_ignored_in_silence(tmp_path):
    with pytest.warns(CerlabWarning, match="Axioms in the data graph"):
        read(tmp_path, ":A a owl:Class .").query("ASK { ?x a :A }", graph(":B rdfs:subClassOf :A ."))


@pytest.fixture
def server():
    """A loopback server that would serve an ontology, and the list of paths that it was asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/turtle")
            self.end_headers()
            self.wfile.write(SMALL.encode())

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", asked
        httpd.shutdown()


def test_no_address_is_ever_opened(tmp_path, server):
    address, asked = server
    with pytest.warns(CerlabWarning, match="never fetched"):
        ontology = read(tmp_path, f"<urn:a> a owl:Ontology ; owl:imports <{address}/other.ttl> . :x a :A .")
    with pytest.raises(DataError, match="local files only"):
        Ontology.read(f"{address}/other.ttl")
    for sparql in f"ASK {{ SERVICE <{address}/q> {{ ?x a :A }} }}", f"ASK FROM <{address}/g> {{ ?x a :A }}":
        with pytest.raises(QueryError, match=r"(SERVICE|FROM) is not supported"):
            ontology.query(sparql)
    (tmp_path / "entity.owl").write_text(f"""<?xml version="1.0"?>
        <!DOCTYPE r:RDF SYSTEM "{address}/dtd" [ <!ENTITY outside SYSTEM "{address}/entity"> ]>
        <r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="{EX}">
        <A r:about="{EX}x"><name>&outside;</name></A></r:RDF>""")
    assert Ontology.read(tmp_path / "entity.owl").query("SELECT ?n { ?x :name ?n }").item() == ""
    (tmp_path / "context.jsonld").write_text(f'{{"@context": "{address}/context"}}')
    with pytest.raises(SourceError):
        Ontology.read(tmp_path / "context.jsonld")
    assert asked == []
    assert len(Graph().parse(f"{address}/control")) == 2 and asked == ["/control"]


def test_an_import_is_found_beside_the_file_or_in_cerlab(tmp_path):
    (tmp_path / "base.ttl").write_text(SMALL)
    assert read(tmp_path, "<urn:a> owl:imports <http://example.org/base> .").query("ASK { :x a :B }").item()
    assert Ontology.read(PLANT / "plant.ttl").query("SELECT ?b { ?b :barrierOf :plantA }").height == 3
