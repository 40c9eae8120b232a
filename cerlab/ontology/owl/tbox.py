"""An ontology's axioms in the normal form that rewriting needs. Each keeps the text of the axiom it came from."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias, TypeVar

from cerlab.ontology.owl.terms import THING, Atom, Concept, Facet, Role

Chain: TypeAlias = tuple[str, ...]
Node = TypeVar("Node")
SELF = "?self"


class Generator(NamedTuple):
    """Every member of `concept` has a `role` to a `filler`, which may have no name."""

    concept: Concept
    role: Role
    filler: str
    axiom: str


class Definition(NamedTuple):
    """Whatever `SELF` matches in `body` is a member of `concept`. This goes beyond OWL 2 QL."""

    concept: Concept
    body: tuple[Atom, ...]
    axiom: str


class TBox:
    def __init__(self) -> None:
        self.subconcepts: dict[Concept, list[tuple[Concept, str]]] = defaultdict(list)
        self.subroles: dict[Role, list[tuple[Role, str]]] = defaultdict(list)
        self.generators: list[Generator] = []
        self.definitions: list[Definition] = []
        self.reflexive: dict[str, str] = {}
        self.forbidden: list[tuple[tuple[Atom, ...], str]] = []  # Patterns that consistent data never matches.
        self.data_properties: set[str] = set()
        self._below: dict[Concept, dict[Concept, Chain]] = {}
        self._roles_below: dict[Role, dict[Role, Chain]] = {}

    def include(self, sub: Concept, concept: Concept, axiom: str) -> None:
        self.subconcepts[concept].append((sub, axiom))

    def include_role(self, sub: Role, role: Role, axiom: str) -> None:
        for lower, upper in (sub, role), (sub.inverted, role.inverted):
            self.subroles[upper].append((lower, axiom))
            self.include(lower, upper, axiom)

    def below(self, concept: Concept) -> dict[Concept, Chain]:
        """The concept and all that imply it, each with the shortest chain of axioms that says so."""
        if concept not in self._below:
            self._below[concept] = _descend(concept, self.subconcepts)
        return self._below[concept]

    def roles_below(self, role: Role) -> dict[Role, Chain]:
        if role not in self._roles_below:
            self._roles_below[role] = _descend(role, self.subroles)
        return self._roles_below[role]

    def implies(self, sub: Concept, concept: Concept) -> bool:
        below = self.below(concept)
        if sub in below:
            return True
        is_value = isinstance(sub, Facet) or (isinstance(sub, Role) and sub.inverse and sub.iri in self.data_properties)
        return THING in below and not is_value

    def definitions_of(self, concept: Concept) -> list[Definition]:
        """The definitions that can add members: not those that ask for the concept in the first place."""
        return [
            definition
            for definition in self.definitions
            if definition.concept in self.below(concept)
            and not any(self.implies(said, concept) for atom in definition.body for said in atom.seen_from(SELF))
        ]

    def is_recursive(self, definition: Definition) -> bool:
        """Whether one individual's membership can hang on another's, to any depth."""

        def used_by(atoms: list[Atom]) -> list[Definition]:
            return [used for atom in atoms if len(atom.terms) == 1 for used in self.definitions_of(atom.predicate)]

        reached = used_by([atom for atom in definition.body if SELF not in atom.terms])
        for other in reached:
            reached += [used for used in used_by(list(other.body)) if used not in reached]
        return definition in reached


def _descend(top: Node, children: dict[Node, list[tuple[Node, str]]]) -> dict[Node, Chain]:
    chains: dict[Node, Chain] = {top: ()}
    queue = [top]
    for node in queue:
        for child, axiom in children.get(node, ()):
            if child not in chains:
                chains[child] = (*chains[node], axiom)
                queue.append(child)
    return chains
