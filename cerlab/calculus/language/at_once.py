"""Fluents that `holdsAt` sees at the very event which begins them, as the fact `holdsAtOnce(F=V)` declares.

By the usual law an event's effect shows only after it. That is wrong where a record merely reveals a state: the first
fix inside a zone is in the zone itself, and the first fix outside is not.
"""

from collections.abc import Collection
from dataclasses import replace

from cerlab.calculus.language.program import is_pair
from cerlab.calculus.language.terms import Clause, Compound, Signature, Term, arguments, signature


def with_effects_at_once(clauses: list[Clause]) -> list[Clause]:
    """The `clauses`, with each `holdsAt` of a declared fluent put in terms of the usual law."""
    pairs = [arguments(clause.head)[0] for clause in clauses if signature(clause.head) == ("holdsAtOnce", 1)]
    declared = {_fluent(pair) for pair in pairs if is_pair(pair)}
    if not declared:
        return clauses
    bodies = [_rewritten(clause.body, declared) for clause in clauses]
    both = zip(clauses, bodies, strict=True)
    return [clause if body is clause.body else replace(clause, body=body) for clause, body in both]


def _fluent(pair: Term) -> Signature:
    return signature(arguments(pair)[0])


def _rewritten(term: Term, declared: Collection[Signature]) -> Term:
    if not isinstance(term, Compound):
        return term
    if signature(term) == ("holdsAt", 2) and is_pair(term.args[0]) and _fluent(term.args[0]) in declared:
        return _begins_or_goes_on(term)
    args = [_rewritten(arg, declared) for arg in term.args]
    is_same = all(new is old for new, old in zip(args, term.args, strict=True))
    return term if is_same else Compound(term.name, args, term.place)


def _begins_or_goes_on(holds_at: Compound) -> Term:
    pair, time = holds_at.args

    def goal(name: str, *args: Term) -> Term:
        return Compound(name, args, holds_at.place)

    begins = goal("happensAt", goal("start", pair), time)
    ends = goal("happensAt", goal("end", pair), time)
    return goal(";", goal(",", holds_at, goal("\\+", ends)), begins)
