"""The class hierarchy as indented text."""

from collections.abc import Iterator, Sequence

from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import THING, is_hidden


def tree(schema: Schema, roots: Sequence[str]) -> str:
    """The classes below those that `roots` names, or all classes."""
    tops = [schema.names.resolve(root, "class") for root in roots] or _top_classes(schema)
    return "\n".join(line for top in tops for line in _lines(schema, top, ()))


def _top_classes(schema: Schema) -> list[str]:
    named = sorted(schema.classes - {THING}, key=schema.names.short)
    lower = set()
    for iri in named:
        for sub in _subclasses(schema, iri):
            is_equivalent = iri in schema.tbox.below(sub)
            if not is_equivalent or iri < sub:  # Of equivalent classes, the first stays on top.
                lower.add(sub)
    return [iri for iri in named if iri not in lower]


def _subclasses(schema: Schema, iri: str) -> list[str]:
    direct = {sub for sub, _ in schema.tbox.subconcepts.get(iri, ()) if isinstance(sub, str) and not is_hidden(sub)}
    return sorted(direct, key=schema.names.short)


def _lines(schema: Schema, iri: str, above: tuple[str, ...]) -> Iterator[str]:
    mark = "  (rules)" if iri in schema.event_classes else ""
    yield "    " * len(above) + schema.names.short(iri) + mark
    for sub in _subclasses(schema, iri):
        if sub != iri and sub not in above:
            yield from _lines(schema, sub, (*above, iri))
