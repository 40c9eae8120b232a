"""Clauses sorted by what they are: rules, declarations, helper predicates and facts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, TypeAlias

import polars as pl

from cerlab.calculus.language.advice import misspelt
from cerlab.calculus.language.parser import DIRECTIVE, parse
from cerlab.calculus.language.terms import (
    Clause,
    Compound,
    Place,
    Signature,
    Term,
    arguments,
    conjuncts,
    is_ground,
    show,
    signature,
)
from cerlab.core.errors import counted

Predicate: TypeAlias = Callable[..., pl.Expr]

# How to write each head that the language reserves.
RULE_HEADS = {
    "initiatedAt": "initiatedAt(F=V, T)",
    "terminatedAt": "terminatedAt(F=V, T)",
    "initiates": "initiates(Event, F=V, T)",
    "terminates": "terminates(Event, F=V, T)",
    "initially": "initially(F=V)",
    "happensAt": "happensAt(Event, T)",
    "holdsFor": "holdsFor(F=V, I)",
    "fi": "fi(F=V, F=W, Delay)",
}
DECLARATIONS = {
    "grounding": "grounding(F=V)",
    "dynamicDomain": "dynamicDomain(domain(_))",
    "index": "index(F=V, Argument)",
    "collectIntervals": "collectIntervals(F=V)",
    "points": "points(F=V)",
    "buildFromPoints": "buildFromPoints(F=V)",
}
_EVERYDAY_NAMES = ("index", "points")  # With another arity these are the user's own predicates.

_PRELUDE = """
intDurGreater(All, Least, Kept) :-
    queryTime(Now),
    findall((S,E), (member((S,E), All), (E == inf -> Now - S > Least ; E - S > Least)), Kept).
intDurLess(All, Most, Kept) :-
    findall((S,E), (member((S,E), All), E \\== inf, E - S < Most), Kept).
"""
HIDDEN = "$"  # Begins the names of helper fluents and events, which no result shows.
BUILT_IN = "built in"
FOUND = "found by findall"  # The name of the term that stands for a list which is never built.


class Program:
    """An event description before planning."""

    def __init__(self, clauses: Iterable[Clause], files: Iterable[str], predicates: Mapping[str, Predicate]) -> None:
        self.predicates = dict(predicates)
        self.rules: list[Clause] = []
        self.definitions: dict[Signature, list[Clause]] = defaultdict(list)
        self.dynamic: set[Signature] = set()
        self.domains: set[Signature] = set()
        self.declared: list[Term] = []
        self._files = {PurePosixPath(file.replace("\\", "/")).stem for file in files}
        for clause in clauses:
            self._add(clause)
        self._check_heads()
        for clause in parse(_PRELUDE, BUILT_IN):
            self.definitions.setdefault(signature(clause.head), [clause])
        self.definitions = dict(self.definitions)
        self.facts: dict[Signature, list[Clause]] = {}
        self.helpers: dict[Signature, list[Clause]] = {}
        for key, group in self.definitions.items():
            in_order = key == ("grounding", 1) or any("!" in conjuncts(clause.body) for clause in group)
            for clause in group:
                home = self.facts if _is_row(clause) and not in_order else self.helpers
                home.setdefault(key, []).append(clause)

    @cached_property
    def any_form(self) -> set[Term]:
        """The inputs that are read in whatever form they come, as the fact anyForm(Name) declares."""
        return {arguments(clause.head)[0] for clause in self.facts.get(("anyForm", 1), [])}

    @cached_property
    def signatures(self) -> set[Signature]:
        """The predicates that it defines or declares."""
        return {*self.definitions, *self.dynamic, *self.domains}

    def has_table(self, key: Signature) -> bool:
        """Whether a predicate has rows, or may be given some."""
        return key in self.facts or key in self.dynamic or key in self.domains or key not in self.helpers

    def _add(self, clause: Clause) -> None:
        name, arity = key = signature(clause.head)
        form = (RULE_HEADS | DECLARATIONS).get(name)
        if name == DIRECTIVE:
            self._direct(clause)
        elif key == ("<", 2) and signature(arguments(clause.head)[1]) == ("-", 1):
            raise clause.place.error("<- has no meaning here. Write :- between a rule's head and its body.")
        elif key == ("=", 2) and isinstance(arguments(clause.head)[1], int | float):
            constant, value = map(show, arguments(clause.head))
            raise clause.place.error(f"To give a number a name, write threshold({constant}, {value}).")
        elif not name or not name[0].isalpha():
            raise clause.place.error(
                "A clause is a fact, as in limit(90), or a rule. Write :- between a rule's head and its body."
            )
        elif name == "holdsAt":
            raise clause.place.error("holdsAt is only a condition. Define a fluent with initiatedAt or holdsFor.")
        elif form and arity != form.count(",") + 1 and name not in _EVERYDAY_NAMES:
            raise clause.place.error(f"{name} has {counted(arity, 'argument')} here. Write {form}.")
        elif name in RULE_HEADS or (key == ("p", 1) and is_pair(arguments(clause.head)[0])):
            self.rules.append(clause)
        elif key == ("dynamicDomain", 1):
            self.domains.add(signature(arguments(clause.head)[0]))
        else:
            if form and arity == 1:
                self.declared.append(arguments(clause.head)[0])
            self.definitions[key].append(clause)

    def _check_heads(self) -> None:
        """A misspelt initiatedAt would pass for a helper that nothing calls."""
        for (name, arity), (clause, *_) in self.definitions.items():
            if not arity or name in DECLARATIONS or not (meant := misspelt(name, [*RULE_HEADS, *DECLARATIONS])):
                continue
            is_data = _is_row(clause) and not is_pair(arguments(clause.head)[0])
            everything = [*self.rules, *(other for group in self.definitions.values() for other in group)]
            if not is_data and name not in _names(other.body for other in everything):
                raise clause.place.error(f"Nothing would use this {name}. Did you mean {meant!r}?")

    def _direct(self, clause: Clause) -> None:
        name, _ = signature(clause.body)
        items = [item for arg in arguments(clause.body) for item in _listed(arg)]
        if name in ("dynamic", "multifile", "discontiguous"):
            for item in items:
                if signature(item) != ("/", 2) or [type(part) for part in arguments(item)] != [str, int]:
                    raise clause.place.error(f"Write :- {name} name/2. with a name and its number of arguments.")
                if name == "dynamic":
                    self.dynamic.add(arguments(item))  # type: ignore[arg-type]
        elif name in ("[]", "consult", "ensure_loaded", "include"):
            for item in items:
                if PurePosixPath(str(item)).stem not in self._files:
                    raise clause.place.error(
                        f"Rules cannot open files. Pass {str(item)!r}, or its folder, to Rules.read with the others."
                    )
        elif name != "style_check" and not _loads_library(clause.body):
            raise clause.place.error("Rules cannot run code. Remove this directive.")


def is_pair(term: Term) -> bool:
    return signature(term) == ("=", 2)


def fluent_pattern(pair: Term, place: Place) -> tuple[str, tuple[Term, ...]]:
    """The name of the fluent in F=V, and the patterns of its arguments and value."""
    if not is_pair(pair):
        raise place.error(f"A fluent needs a value. Write {show(pair, quoted=True)}=true.")
    fluent, value = arguments(pair)
    name, _ = signature(fluent)
    if not name:
        raise place.error("Name the fluent, as in highSpeed(V)=true; it begins with a small letter.")
    return name, (*arguments(fluent), value)


def split_at_cut(body: Term) -> tuple[Term, Term | None]:
    """The goals before a cut, and those after it if there is one."""
    goals = conjuncts(body)
    if "!" not in goals:
        return body, None
    cut = goals.index("!")
    after = [goal for goal in goals[cut:] if goal != "!"]
    return Compound(",", ["true", *goals[:cut]]), Compound(",", ["true", *after])


def _names(terms: Iterable[Term]) -> Iterator[str]:
    for term in terms:
        yield signature(term)[0]
        yield from _names(arguments(term))


def _listed(term: Term) -> list[Any]:
    return list(arguments(term)) if signature(term)[0] == "[]" else conjuncts(term)


def _loads_library(directive: Term) -> bool:
    return signature(directive)[0] == "use_module" and any(
        signature(arg) == ("library", 1) for arg in arguments(directive)[:1]
    )


def _is_row(clause: Clause) -> bool:
    """A fact that holds a list stays a clause, so that member can read the list."""
    has_list = any(isinstance(arg, Compound) and arg.name == "[]" for arg in arguments(clause.head))
    return clause.body == "true" and is_ground(clause.head) and not has_list
