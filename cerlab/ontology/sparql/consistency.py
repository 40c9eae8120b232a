"""Finds where an ontology contradicts itself or its data, by querying for what its axioms forbid."""

import polars as pl

from cerlab.ontology.owl.rewriting import Branch, covers, entailed, fold
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import Atom
from cerlab.ontology.sparql.dataset import Dataset


def contradictions(schema: Schema, data: Dataset) -> pl.DataFrame:
    """A row of `problem`, `about` and `axiom` for each class that can have no member, and each violation."""
    short, rows = schema.names.short, []
    for atoms, axiom in schema.tbox.forbidden:
        forbidden = fold(Branch((), atoms), schema.tbox)
        rows += [("unsatisfiable class", short(iri), axiom) for iri in _unsatisfiable(schema, forbidden)]
        if data.answers(forbidden, ()).frame.head(1).collect().height:
            named = data.answers(fold(Branch(("?x",), atoms), schema.tbox), ["?x"]).collect(["?x"])["x"].sort()
            rows += [("violation", short(name), axiom) for name in list(named) or ["an unnamed individual"]]
    return pl.DataFrame(rows, dict.fromkeys(("problem", "about", "axiom"), pl.String), orient="row")


def _unsatisfiable(schema: Schema, forbidden: list[Branch]) -> list[str]:
    """The classes of which one member would be enough to match a forbidden pattern."""
    tbox, match = schema.tbox, entailed(schema.tbox)
    of_classes = [branch for branch in forbidden if all(len(atom.terms) == 1 for atom in branch.atoms)]
    suspects = {sub for branch in of_classes for atom in branch.atoms for sub in tbox.below(atom.predicate)}
    unsatisfiable = []
    for iri in sorted(schema.classes & suspects):
        one_member = Branch((), (Atom(iri, ("?x",)),))
        if any(covers(branch, one_member, match) for branch in of_classes):
            unsatisfiable.append(iri)
    return unsatisfiable
