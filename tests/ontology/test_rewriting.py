import random
from itertools import product

import pyoxigraph
import pytest

from cerlab.core.errors import CerlabWarning, LimitError
from cerlab.ontology import Ontology
from tests.needs import real_data
from tests.ontology.builders import EX, HEADER, graph, read, requiem_queries, some


def test_the_published_minimal_sizes():
    queries = list(requiem_queries(real_data("ontology/requiem/queries.tsv")))
    ontologies = {name: Ontology.read(real_data(f"ontology/requiem/{name}.owl")) for name, *_ in queries}
    assert len(queries) == 35
    assert [len(ontologies[name].rewrite(sparql)) for name, _, sparql, _ in queries] == [size for *_, size in queries]


def test_an_individual_in_two_subclasses_is_returned_once(tmp_path):
    ontology = read(tmp_path, ":Rain rdfs:subClassOf :Event . :Fault rdfs:subClassOf :Event .")
    data = graph(":e a :Rain , :Fault .")
    assert ontology.query("SELECT ?e { ?e a :Event }", data).rows() == [(EX + "e",)]
    assert ontology.query("SELECT (COUNT(*) AS ?n) { ?e a :Event }", data).item() == 1


def test_unnamed_individuals_match_blank_nodes_and_unselected_variables_of_a_distinct_query(tmp_path):
    ontology = read(tmp_path, f":Pump rdfs:subClassOf {some(':has', ':Sensor')} . :p a :Pump .")
    assert ontology.query("SELECT ?x { ?x :has [ a :Sensor ] }").height == 1
    assert ontology.query("SELECT DISTINCT ?x { ?x :has ?s . ?s a :Sensor }").height == 1
    assert ontology.query("ASK { ?s a :Sensor }").item()
    with pytest.warns(CerlabWarning, match=r"implies their \?s but gives it no name"):
        assert ontology.query("SELECT ?x { ?x :has ?s }").height == 0
    assert ontology.query("SELECT ?x { ?x :has ?s }", graph(":p :has :one , :two .")).height == 2
    assert ontology.query("SELECT DISTINCT ?x ?s { ?x :has ?s }").height == 0


def test_each_branch_names_its_axioms(tmp_path):
    ontology = read(tmp_path, ":A rdfs:subClassOf :B . :B rdfs:subClassOf :C . :p rdfs:range :C .")
    rewriting = ontology.rewrite("SELECT ?x { ?x a :C }")
    assert rewriting.branches.drop("pattern").rows() == [
        ("?x a :C .", []),
        ("?x a :B .", ["B subClassOf C"]),
        ("?_1 :p ?x .", ["p range C"]),
        ("?x a :A .", ["B subClassOf C", "A subClassOf B"]),
    ]
    assert "# A subClassOf B" in rewriting.sparql


def test_the_rewriting_is_escaped_in_a_notebook(tmp_path):
    page = read(tmp_path, ":x :name 1 .").rewrite('SELECT ?x { ?x :name "<script>" }')._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_a_defined_class_finds_members_that_were_never_declared(tmp_path):
    definition = f"[ owl:intersectionOf ( :A {some(':hasB', ':B')} ) ]"
    ontology = read(tmp_path, f":C owl:equivalentClass {definition} . :D rdfs:subClassOf :A , {some(':hasB', ':B')} .")
    data = graph(":yes a :A ; :hasB [ a :B ] . :no a :A ; :hasB :other . :implied a :D .")
    assert ontology.query("SELECT ?x { ?x a :C }", data)["x"].to_list() == [EX + "implied", EX + "yes"]


def test_a_union_too_large_to_show_is_refused_and_still_runs(tmp_path):
    ontology = read(tmp_path, "".join(f":C{n} rdfs:subClassOf :C . " for n in range(60)) + ":a a :C7 .")
    sparql = "SELECT * { ?x a :C . ?y a :C . ?z a :C }"
    with pytest.raises(LimitError, match="too large"):
        ontology.rewrite(sparql)
    assert ontology.query(sparql).height == 1


CLASSES, PROPERTIES, INDIVIDUALS = [":A", ":B", ":C"], [":p", ":q"], [":a", ":b", ":c"]


def random_case(rng):
    """Axioms as (left, right). A side is a class, a (property, inverse) or a (property, inverse, filler)."""

    def role():
        return rng.choice(PROPERTIES), rng.random() < 0.4

    axioms = []
    for _ in range(rng.randint(4, 8)):
        left = rng.choice([rng.choice(CLASSES), (*role(), "owl:Thing")])
        right = rng.choice([*CLASSES, *((*role(), filler) for filler in [*CLASSES, "owl:Thing"])])
        axioms.append((left, right) if rng.random() < 0.8 else ((rng.choice(PROPERTIES), False), role()))
    reflexive = rng.random() < 0.1

    def atoms(terms, count):
        binary = [atom for atom in product(terms, PROPERTIES, terms) if atom[0] != atom[2] or rng.random() < 0.2]
        return rng.sample([*product(terms, ["a"], CLASSES), *binary], count)

    pattern = atoms(["?x", "?y", "?z", rng.choice(["?w", ":a"])], rng.randint(1, 4))
    variables = sorted({term for atom in pattern for term in atom if term[0] == "?"})
    head = rng.sample(variables, rng.randint(0, min(2, len(variables))))
    return axioms, reflexive, set(atoms(INDIVIDUALS, rng.randint(2, 6))), pattern, head


def as_turtle(axioms, reflexive):
    def text(side):
        if isinstance(side, str):
            return side
        role = f"[ owl:inverseOf {side[0]} ]" if side[1] else side[0]
        return some(role, side[2]) if len(side) == 3 else role

    lines = [f"{name} a owl:Class ." for name in CLASSES] + [f"{name} a owl:ObjectProperty ." for name in PROPERTIES]
    for left, right in axioms:
        is_property = isinstance(left, tuple) and len(left) == 2
        lines.append(f"{text(left)} rdfs:{'subPropertyOf' if is_property else 'subClassOf'} {text(right)} .")
    return "\n".join(lines + [":p a owl:ReflexiveProperty ."] * reflexive)


def chase(axioms, reflexive, facts, depth=4):
    """Apply the axioms until nothing changes, inventing individuals down to a depth."""
    facts = set(facts)
    while True:
        before = set(facts)
        if reflexive:
            facts |= {(x, ":p", x) for s, p, o in before for x in ([s] if p == "a" else [s, o])}
        for left, right in axioms:
            if isinstance(left, str):
                pairs = [(s, None) for s, p, o in before if (p, o) == ("a", left)]
            else:
                pairs = [(o, s) if left[1] else (s, o) for s, p, o in before if p == left[0]]
            for x, y in pairs:
                if isinstance(right, str):
                    facts.add((x, "a", right))
                    continue
                if len(right) == 3:
                    if x.count("_") >= depth:
                        continue
                    y = f"{x}_{right[0][1:]}{int(right[1])}{right[2][-1]}"
                    facts |= {(y, "a", right[2])}
                facts.add((y, right[0], x) if right[1] else (x, right[0], y))
        if facts == before:
            return facts


def oxigraph_rows(facts, sparql):
    store = pyoxigraph.Store()
    store.load(HEADER + "".join(" ".join(fact) + " .\n" for fact in facts), pyoxigraph.RdfFormat.TURTLE)
    result = store.query(sparql, prefixes={"": EX})
    if isinstance(result, pyoxigraph.QueryBoolean):
        return {(bool(result),)}
    return {tuple(term.value for term in row) for row in result}


@pytest.mark.parametrize("seed", range(5))
def test_answers_equal_those_of_the_chase(seed, tmp_path, cases=30):
    rng, inferred = random.Random(seed), 0
    for _ in range(cases):
        axioms, reflexive, facts, pattern, head = case = random_case(rng)
        sparql = f"{'SELECT DISTINCT ' + ' '.join(head) if head else 'ASK'} {{ {' . '.join(map(' '.join, pattern))} }}"
        expected = {row for row in oxigraph_rows(chase(axioms, reflexive, facts), sparql) if "_" not in str(row)}
        ontology = read(tmp_path, as_turtle(axioms, reflexive))
        answers = ontology.query(sparql, graph("".join(" ".join(fact) + " . " for fact in facts))).rows()
        assert sorted(answers) == sorted(expected), case
        things = {(x, "a", "owl:Thing") for s, p, o in facts for x in ([s] if p == "a" else [s, o])}
        assert oxigraph_rows(facts | things, ontology.rewrite(sparql).sparql) == expected, case
        inferred += expected != oxigraph_rows(facts, sparql)
    assert inferred >= cases / 10
