"""Rewrites a conjunctive query so that plain data gives its certain answers.

`fold` deals with all that changes the shape of a query: individuals that are implied but unnamed, and defined classes.
Its atoms still stand for their whole hierarchies, and it is what runs. `minimal_union` spells the hierarchies out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

from cerlab.core.errors import LimitError
from cerlab.ontology.owl.tbox import SELF, Chain, Generator, TBox
from cerlab.ontology.owl.terms import THING, Atom, Concept, Role, Term, is_hidden, is_variable

MAX_FOLDED, MAX_CANDIDATES, MAX_UNION = 2_000, 100_000, 5_000
_MOST_COMPARED = 50  # A covered branch that is kept costs time, but changes no answer.


class Branch(NamedTuple):
    """A conjunctive query: the term behind each answer variable, its atoms, and the axioms that led to it."""

    head: tuple[Term, ...]
    atoms: tuple[Atom, ...]
    axioms: Chain = ()


# The terms for which the second atom makes the first one true.
Matcher: TypeAlias = Callable[[Atom, Atom], Iterable[tuple[Term, ...]]]
# The definitions, by number, that were unfolded on the way to a branch, each with its term.
_Unfolded: TypeAlias = frozenset[tuple[int, Term]]


class _Goal(NamedTuple):
    """Some terms of one branch, and the terms of another that they could stand for."""

    terms: tuple[Term, ...]
    options: list[tuple[Term, ...]]


class _Candidate(NamedTuple):
    """A branch of a union, its `_signature`, and the place of the folded branch that it spells out."""

    branch: Branch
    signature: int
    order: int


@lru_cache(maxsize=256)  # A standing query comes back with every push.
def fold(query: Branch, tbox: TBox) -> list[Branch]:
    """A union with the query's certain answers, when each atom is read with everything below it in the hierarchy."""
    first = _simplify(query, tbox)
    queue: list[tuple[Branch, _Unfolded]] = [(first, frozenset())]
    seen = {(first.head, first.atoms)}
    for branch, unfolded in queue:
        steps = [(step, unfolded) for step in (*_drop_unnamed(branch, tbox), *_drop_reflexive(branch, tbox))]
        for step, history in (*steps, *_unfold(branch, unfolded, tbox)):
            simple = _simplify(step, tbox)
            if (simple.head, simple.atoms) not in seen:
                seen.add((simple.head, simple.atoms))
                queue.append((simple, history))
        if len(queue) > MAX_FOLDED:
            raise LimitError(f"The rewriting has more than {MAX_FOLDED:,} branches; select more of the variables.")
    # A branch that another covers may still lead to a new one, so none is dropped until here.
    kept: list[Branch] = []
    for branch, _ in queue:
        if not any(covers(other, branch, entailed(tbox)) for other in kept[:_MOST_COMPARED]):
            kept.append(branch)
    return kept


def may_be_unnamed(variable: str, atoms: Iterable[Atom], tbox: TBox) -> bool:
    """A quick test that holds at least for the deepest unnamed individual of any match."""
    links = [role for atom in atoms if len(atom.terms) == 2 for role in atom.seen_from(variable)]
    back_links = [generator.role.inverted for generator in tbox.generators]
    return any(tbox.reflexive or all(tbox.implies(back, link) for link in links) for back in back_links)


def _drop_unnamed(branch: Branch, tbox: TBox) -> Iterator[Branch]:
    """Let a variable be an unnamed individual: its neighbors become the one individual that implies it."""
    for leaf in dict.fromkeys(term for atom in branch.atoms for term in atom.terms):
        if not is_variable(leaf) or leaf in branch.head:
            continue
        own = [atom for atom in branch.atoms if leaf in atom.terms]
        parents = sorted({term for atom in own for term in atom.terms} - {leaf}, key=lambda t: (is_variable(t), str(t)))
        if any(atom.terms == (leaf, leaf) for atom in own) or not all(map(is_variable, parents[1:])):
            continue
        parent = parents[0] if parents else leaf
        for generator in tbox.generators:
            axioms = _why_generated(leaf, own, generator, tbox)
            if axioms is not None:
                atoms = [atom for atom in branch.atoms if atom not in own] + [Atom(generator.concept, (parent,))]
                yield _merged(branch, atoms, dict.fromkeys(parents, parent), axioms)


def _why_generated(leaf: Term, atoms: list[Atom], generator: Generator, tbox: TBox) -> list[str] | None:
    """The axioms by which the generator's unnamed individual meets all the atoms on `leaf`; None if it does not."""
    back, axioms = generator.role.inverted, [generator.axiom]
    known: list[Concept] = [back] if generator.filler == THING else [generator.filler, back]
    for atom in atoms:
        (wanted,) = atom.seen_from(leaf)
        if isinstance(wanted, Role) and len(atom.terms) == 2:
            chains = [chain for role, chain in tbox.roles_below(wanted).items() if role == back]
        else:
            chains = [tbox.below(wanted).get(said, ()) for said in known if tbox.implies(said, wanted)]
        if not chains:
            return None
        axioms += chains[0]
    return axioms


def _drop_reflexive(branch: Branch, tbox: TBox) -> Iterator[Branch]:
    for atom, (iri, axiom) in product(branch.atoms, tbox.reflexive.items()):
        below = tbox.roles_below(Role(str(atom.predicate))) if len(atom.terms) == 2 else {}
        for role in {Role(iri), Role(iri, True)} & below.keys():
            kept, other = sorted(atom.terms, key=lambda term: (is_variable(term), term not in branch.head, str(term)))
            if is_variable(other) or other == kept:
                atoms = [*(rest for rest in branch.atoms if rest != atom), Atom(THING, (kept,))]
                yield _merged(branch, atoms, {other: kept}, [*below[role], axiom])


def _unfold(branch: Branch, unfolded: _Unfolded, tbox: TBox) -> Iterator[tuple[Branch, _Unfolded]]:
    """Put the definition of a class in its place. Never doing so twice along one line of terms ends the search."""
    for atom in branch.atoms:
        if len(atom.terms) != 1:
            continue
        (term,) = atom.terms
        for definition in tbox.definitions_of(atom.predicate):
            number = tbox.definitions.index(definition)
            if (number, term) in unfolded or f"/{number}?" in term:
                continue
            stem = term if is_variable(term) else f"?{term}"
            names = {t: f"{stem}/{number}{t}" for part in definition.body for t in part.terms if is_variable(t)}
            atoms = [rest for rest in branch.atoms if rest != atom]
            atoms += [part.renamed({**names, SELF: term}) for part in definition.body]
            axioms = [*tbox.below(atom.predicate)[definition.concept], definition.axiom]
            yield _merged(branch, atoms, {}, axioms), unfolded | {(number, term)}


def _merged(branch: Branch, atoms: list[Atom], names: dict[Term, Term], axioms: list[str]) -> Branch:
    head = tuple(names.get(term, term) for term in branch.head)
    return Branch(head, tuple(atom.renamed(names) for atom in atoms), tuple(dict.fromkeys([*branch.axioms, *axioms])))


def _simplify(branch: Branch, tbox: TBox) -> Branch:
    """Drop the atoms that others imply, and turn a property whose value is not used into a concept."""
    atoms, match = sorted(set(branch.atoms), key=repr), entailed(tbox)
    while True:
        before = list(atoms)
        for atom in before:
            if any(atom.terms in match(atom, other) for other in atoms if other != atom):
                atoms.remove(atom)
        uses = Counter([*branch.head, *(term for atom in atoms for term in atom.terms)])
        unused = {term for term, count in uses.items() if count == 1 and is_variable(term)}
        atoms = sorted({_without_unused(atom, unused) for atom in atoms}, key=repr)
        if atoms == before:
            return branch._replace(atoms=tuple(atoms))


def _without_unused(atom: Atom, unused: set[Term]) -> Atom:
    if len(atom.terms) == 2:
        subject, value = atom.terms
        if value in unused:
            return Atom(Role(str(atom.predicate)), (subject,))
        if subject in unused:
            return Atom(Role(str(atom.predicate), inverse=True), (value,))
    return atom


def entailed(tbox: TBox) -> Matcher:
    """Matches atoms by the hierarchies of classes and properties."""

    def match(wanted: Atom, known: Atom) -> list[tuple[Term, ...]]:
        if len(wanted.terms) == 1:
            return [
                (term,)
                for term in known.terms
                if any(tbox.implies(said, wanted.predicate) for said in known.seen_from(term))
            ]
        if len(known.terms) == 1:
            return []
        below, role = tbox.roles_below(Role(str(wanted.predicate))), Role(str(known.predicate))
        return [own.between(*known.terms).terms for own in (role, role.inverted) if own in below]

    return match


def _identical(wanted: Atom, known: Atom) -> list[tuple[Term, ...]]:
    return [known.terms] if wanted.predicate == known.predicate and len(wanted.terms) == len(known.terms) else []


def covers(general: Branch, special: Branch, match: Matcher = _identical) -> bool:
    """Whether every answer of `special` is one of `general`: whether a homomorphism leads from it."""
    goals = [_Goal(general.head, [special.head])]
    for atom in general.atoms:
        options = [terms for known in special.atoms for terms in match(atom, known)]
        if not options:
            return False
        goals.append(_Goal(atom.terms, options))
    return _can_meet(goals, {})


def _can_meet(goals: list[_Goal], images: dict[Term, Term]) -> bool:
    """Whether the variables' `images` can be extended to meet all goals. The most constrained is tried first."""
    if not goals:
        return True
    chosen = min(goals, key=lambda goal: (images.keys().isdisjoint(goal.terms), len(goal.options)))
    for option in chosen.options:
        extended = _extended(images, chosen.terms, option)
        if extended is not None and _can_meet([goal for goal in goals if goal is not chosen], extended):
            return True
    return False


def _extended(images: dict[Term, Term], terms: tuple[Term, ...], targets: tuple[Term, ...]) -> dict[Term, Term] | None:
    """The images with each term sent to its target, or None if one is a constant or sent elsewhere."""
    extended = dict(images)
    for term, target in zip(terms, targets, strict=True):
        image = extended.setdefault(term, target) if is_variable(term) else term
        if image != target:
            return None
    return extended


def minimal_union(folded: Sequence[Branch], tbox: TBox, asserted: Iterable[str] = ()) -> list[Branch]:
    """The smallest union that needs no reasoning at all. Of the hidden classes, only `asserted` have members."""
    options = [
        [_spellings(atom, f"?.{place}", tbox, set(asserted)) for place, atom in enumerate(branch.atoms)]
        for branch in folded
    ]
    too_large = LimitError("The union is too large to spell out. The query still runs, with hierarchies folded.")
    if sum(prod(map(len, atoms)) for atoms in options) > MAX_CANDIDATES:
        raise too_large
    bits: dict[object, int] = {}
    kept: list[_Candidate] = []
    # Short branches go first, as they tend to cover the long ones.
    for order in sorted(range(len(folded)), key=lambda order: len(folded[order].atoms)):
        branch = folded[order]
        for choice in product(*options[order]):
            axioms = dict.fromkeys([*branch.axioms, *(axiom for _, chain in choice for axiom in chain)])
            spelled = Branch(branch.head, tuple(dict.fromkeys(atom for atom, _ in choice)), tuple(axioms))
            marks = _signature(spelled, bits)
            # The signatures are compared in line, since this runs for every pair of branches.
            if any(old.signature & marks == old.signature and covers(old.branch, spelled) for old in kept):
                continue
            kept = [old for old in kept if not (old.signature & marks == marks and covers(spelled, old.branch))]
            kept.append(_Candidate(spelled, marks, order))
            if len(kept) > MAX_UNION:
                raise too_large
    return [_core(candidate.branch) for candidate in sorted(kept, key=lambda candidate: candidate.order)]


def _spellings(atom: Atom, fresh: str, tbox: TBox, asserted: set[str]) -> list[tuple[Atom, Chain]]:
    if len(atom.terms) == 2:
        return [(role.between(*atom.terms), why) for role, why in tbox.roles_below(Role(str(atom.predicate))).items()]
    return [
        (concept.between(atom.terms[0], fresh) if isinstance(concept, Role) else Atom(concept, atom.terms), why)
        for concept, why in tbox.below(atom.predicate).items()
        if not is_hidden(concept) or concept in asserted
    ]


def _signature(branch: Branch, bits: dict[object, int]) -> int:
    """One bit for each pair of places that share a term. A homomorphism keeps them all, which rules most out."""
    places: dict[Term, list[object]] = defaultdict(list)
    for predicate, terms in (("head", branch.head), *branch.atoms):
        for side, term in enumerate(terms):
            places[term].append((predicate, side))
    pairs = {pair for shared in places.values() for pair in product(shared, repeat=2)}
    return sum(1 << bits.setdefault(pair, len(bits)) for pair in pairs)


def _core(branch: Branch) -> Branch:
    """The branch without the atoms that its answers do not depend on."""
    for atom in branch.atoms:
        shorter = branch._replace(atoms=tuple(other for other in branch.atoms if other != atom))
        if covers(branch, shorter):
            branch = shorter
    return branch
