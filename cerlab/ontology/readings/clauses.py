"""What the clauses of an event class define and ask about, before they are compiled."""

from collections.abc import Iterator, Mapping

from cerlab.calculus.language.short.syntax import Number, ShortRule
from cerlab.calculus.language.terms import Clause, Compound, Term, arguments, signature

_DEFINERS = ("holdsFor", "initiatedAt", "terminatedAt")
_FLUENT_READERS = (*_DEFINERS, "holdsAt", "start", "end")


def least_seconds(clause: Clause, params: Mapping[str, float]) -> float:
    """The limit of the `intDurGreater` that gives a clause's intervals, that of its `for`, or 0."""
    if isinstance(clause, ShortRule) and (least := clause.when.least):
        return least.value if isinstance(least, Number) else params[least.name]
    goals = [term for term in subterms(clause.body) if isinstance(term, Compound)]
    thresholds = [goal.args for goal in goals if signature(goal) == ("threshold", 2)]
    values = {variable: params.get(str(name)) for name, variable in thresholds}
    head_intervals = arguments(clause.head)[-1]
    for _, limit, kept in (goal.args for goal in goals if signature(goal) == ("intDurGreater", 3)):
        if kept is head_intervals:
            seconds = values.get(limit, limit)
            return seconds if isinstance(seconds, int | float) else 0
    return 0


def subterms(term: Term) -> Iterator[Term]:
    yield term
    for argument in arguments(term):
        yield from subterms(argument)


def _functor(term: Term) -> str:
    name, _ = signature(term)
    return name


def fluents_in(term: Term) -> list[str]:
    """The fluents that a term speaks of."""
    readers = [part for part in subterms(term) if _functor(part) in _FLUENT_READERS and arguments(part)]
    subjects = [arguments(reader)[0] for reader in readers]
    pairs = [arguments(subject) for subject in subjects if signature(subject) == ("=", 2)]
    return [_functor(fluent) for fluent, _ in pairs]


def defined(clause: Clause) -> str | None:
    """The fluent that a clause defines, if any."""
    if _functor(clause.head) not in _DEFINERS:
        return None
    return next(iter(fluents_in(clause.head)), None)
