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
from cerlab.ontology.owl.tbox import SELF, Chain, TBox
from cerlab.ontology.owl.terms import THING, Atom, Concept, Role, Term, is_hidden, is_variable

MAX_FOLDED, MAX_CANDIDATES, MAX_UNION = 2_000, 100_000, 5_000


class Branch(NamedTuple):
    """A conjunctive query: the term behind each answer variable, its atoms, and the axioms that led to it."""

    head: tuple[Term, ...]
    atoms: tuple[Atom, ...]
    axioms: Chain = ()


# The terms for which the second atom makes the first one true.
Matcher: TypeAlias = Callable[[Atom, Atom], Iterable[tuple[Term, ...]]]


@lru_cache(maxsize=256)  # A standing query comes back with every push.
def fold(query: Branch, tbox: TBox) -> list[Branch]:
    """A union with the query's certain answers, when each atom is read with everything below it in the hierarchy."""
    queue = [(_simplify(query, tbox), frozenset[tuple[int, Term]]())]
    seen = {queue[0][0][:2]}
    for branch, unfolded in queue:
        steps = [(step, unfolded) for step in (*_drop_unnamed(branch, tbox), *_drop_reflexive(branch, tbox))]
        for step, history in (*steps, *_unfold(branch, unfolded, tbox)):
            if (step := _simplify(step, tbox))[:2] not in seen:
                seen.add(step[:2])
                queue.append((step, history))
        if len(queue) > MAX_FOLDED:
            raise LimitError(f"The rewriting has more than {MAX_FOLDED:,} branches; select more of the variables.")
    # A branch that another covers may still lead to a new one, so none is dropped until here.
    kept: list[Branch] = []
    for branch, _ in queue:
        if not any(covers(other, branch, entailed(tbox)) for other in kept[:50]):
            kept.append(branch)
    return kept


def may_be_unnamed(variable: str, atoms: Iterable[Atom], tbox: TBox) -> bool:
    """A quick test that holds at least for the deepest unnamed individual of any match."""
    links = [role for atom in atoms if len(atom.terms) == 2 for role in atom.seen_from(variable)]
    return any(tbox.reflexive or all(tbox.implies(g.role.inverted, link) for link in links) for g in tbox.generators)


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
            back, axioms = generator.role.inverted, [generator.axiom]
            known: list[Concept] = [back] if generator.filler == THING else [generator.filler, back]
            for atom in own:
                (wanted,) = atom.seen_from(leaf)
                if isinstance(wanted, Role) and len(atom.terms) == 2:
                    chains = [chain for role, chain in tbox.roles_below(wanted).items() if role == back]
                else:
                    chains = [tbox.below(wanted).get(said, ()) for said in known if tbox.implies(said, wanted)]
                if not chains:
                    break
                axioms += chains[0]
            else:
                atoms = [atom for atom in branch.atoms if atom not in own] + [Atom(generator.concept, (parent,))]
                yield _merged(branch, atoms, dict.fromkeys(parents, parent), axioms)


def _drop_reflexive(branch: Branch, tbox: TBox) -> Iterator[Branch]:
    for atom, (iri, axiom) in product(branch.atoms, tbox.reflexive.items()):
        below = tbox.roles_below(Role(str(atom.predicate))) if len(atom.terms) == 2 else {}
        for role in {Role(iri), Role(iri, True)} & below.keys():
            kept, other = sorted(atom.terms, key=lambda term: (is_variable(term), term not in branch.head, str(term)))
            if is_variable(other) or other == kept:
                atoms = [*(rest for rest in branch.atoms if rest != atom), Atom(THING, (kept,))]
                yield _merged(branch, atoms, {other: kept}, [*below[role], axiom])


def _unfold(
    branch: Branch, unfolded: frozenset[tuple[int, Term]], tbox: TBox
) -> Iterator[tuple[Branch, frozenset[tuple[int, Term]]]]:
    """Put the definition of a class in its place. Never doing so twice along one line of terms ends the search."""
    for atom in branch.atoms:
        for definition in tbox.definitions_of(atom.predicate) if len(atom.terms) == 1 else ():
            number, (term,) = tbox.definitions.index(definition), atom.terms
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
        for index, atom in enumerate(atoms):
            unused = [side for side, term in enumerate(atom.terms) if is_variable(term) and uses[term] == 1]
            if unused and len(atom.terms) == 2:
                atoms[index] = Atom(Role(str(atom.predicate), unused[-1] == 0), (atom.terms[1 - unused[-1]],))
        atoms = sorted(set(atoms), key=repr)
        if atoms == before:
            return branch._replace(atoms=tuple(atoms))


def entailed(tbox: TBox) -> Matcher:
    def match(wanted: Atom, known: Atom) -> list[tuple[Term, ...]]:
        if len(wanted.terms) == 1:
            return [(t,) for t in known.terms if any(tbox.implies(s, wanted.predicate) for s in known.seen_from(t))]
        below = tbox.roles_below(Role(str(wanted.predicate))) if len(known.terms) == 2 else {}
        return [known.terms[::step] for step in (1, -1) if Role(str(known.predicate), step < 0) in below]

    return match


def _identical(wanted: Atom, known: Atom) -> list[tuple[Term, ...]]:
    return [known.terms] if wanted.predicate == known.predicate and len(wanted.terms) == len(known.terms) else []


def covers(general: Branch, special: Branch, match: Matcher = _identical) -> bool:
    """Whether every answer of `special` is one of `general`: whether a homomorphism leads from it."""
    choices = [(general.head, [special.head])]
    for atom in general.atoms:
        choices.append((atom.terms, [terms for known in special.atoms for terms in match(atom, known)]))
        if not choices[-1][1]:
            return False

    def extend(images: dict[Term, Term], left: list[tuple[tuple[Term, ...], list[tuple[Term, ...]]]]) -> bool:
        if not left:
            return True
        terms, options = chosen = min(left, key=lambda choice: (images.keys().isdisjoint(choice[0]), len(choice[1])))
        for option in options:
            tried = dict(images)
            fits = all(
                (tried.setdefault(t, to) if is_variable(t) else t) == to for t, to in zip(terms, option, strict=True)
            )
            if fits and extend(tried, [choice for choice in left if choice is not chosen]):
                return True
        return False

    return extend({}, choices)


def minimal_union(folded: Sequence[Branch], tbox: TBox, asserted: Iterable[str] = ()) -> list[Branch]:
    """The smallest union that needs no reasoning at all. Of the hidden classes, only `asserted` have members."""
    options = [[_spellings(a, f"?.{i}", tbox, set(asserted)) for i, a in enumerate(b.atoms)] for b in folded]
    too_large = LimitError("The union is too large to spell out. The query still runs, with hierarchies folded.")
    if sum(prod(map(len, atoms)) for atoms in options) > MAX_CANDIDATES:
        raise too_large
    bits: dict[object, int] = {}
    kept: list[tuple[int, int, Branch]] = []
    # Short branches go first, as they tend to cover the long ones.
    for order, branch in sorted(enumerate(folded), key=lambda item: len(item[1].atoms)):
        for choice in product(*options[order]):
            axioms = dict.fromkeys([*branch.axioms, *(axiom for _, chain in choice for axiom in chain)])
            new = Branch(branch.head, tuple(dict.fromkeys(atom for atom, _ in choice)), tuple(axioms))
            marks = _signature(new, bits)
            if not any(own & marks == own and covers(old, new) for own, _, old in kept):
                kept = [old for old in kept if not (old[0] & marks == marks and covers(new, old[2]))]
                kept.append((marks, order, new))
                if len(kept) > MAX_UNION:
                    raise too_large
    return [_core(branch) for _, _, branch in sorted(kept, key=lambda item: item[1])]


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
    for atom in branch.atoms:
        shorter = branch._replace(atoms=tuple(other for other in branch.atoms if other != atom))
        if covers(branch, shorter):
            branch = shorter
    return branch
