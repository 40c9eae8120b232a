"""The terms that rules are made of, and where in a file each was written."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from cerlab.core.errors import SourceError
from cerlab.core.notes import Note

MAX_DEPTH = 100
MAX_TERM_SIZE = 200_000
MAX_OPEN_SIZE = 10_000  # Parts that hold variables, which are copied at every step of unfolding.
TOO_DEEP = f"This term is nested more than {MAX_DEPTH} deep. Split it with helper predicates."
# Terms that Prolog nests to the right, by the names of the tails that continue them. Here they are kept flat.
_CHAINS = {"[|]": ("[|]", "[]"), ",": (",",)}


class RuleError(SourceError):
    """The rules cannot be run as written."""


class NoValueError(RuleError):
    """A rule cannot be computed for some record, as when that makes it divide by zero."""


@dataclass(frozen=True, slots=True)
class Place:
    """A position in a rule text."""

    source: str = ""
    line: int = 0
    column: int = 0
    text: str = field(default="", repr=False, compare=False)

    def error(self, problem: str, kind: type[RuleError] = RuleError) -> RuleError:
        excerpt = self.text.split("\n")[self.line - 1] if self.line else ""
        return kind(problem, self.source, self.line, self.column, excerpt)

    def note(self, code: str, text: str) -> Note:
        return Note(code, f"{self}: {text}", place=str(self))

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}" if self.source else f"line {self.line}"


class Var:
    """A variable. Two variables are the same only if they are one object."""

    __slots__ = ("name",)

    def __init__(self, name: str = "_") -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


class Compound:
    """A name with arguments. Lists are named "[]", and a conjunction is one "," with all its members.

    A list whose tail is unknown is named "[|]", and has that tail as its last argument.
    """

    __slots__ = ("args", "depth", "ground", "name", "open_size", "place", "size")

    def __init__(self, name: str, args: Iterable["Term"], place: Place = Place()) -> None:
        self.name, self.args, self.place = name, tuple(args), place
        if name in _CHAINS and self.args and isinstance(tail := self.args[-1], Compound) and tail.name in _CHAINS[name]:
            self.name, self.args = tail.name, self.args[:-1] + tail.args
        inner = [arg for arg in self.args if isinstance(arg, Compound)]
        self.depth: int = 1 + max((arg.depth for arg in inner), default=0)
        self.size: int = len(self.args) + sum(arg.size for arg in inner)
        self.ground: bool = all(map(is_ground, self.args))
        self.open_size: int = 0 if self.ground else len(self.args) + sum(arg.open_size for arg in inner)
        if self.depth > MAX_DEPTH:
            raise place.error(TOO_DEEP)
        for size, limit in ((self.size, MAX_TERM_SIZE), (self.open_size, MAX_OPEN_SIZE)):
            if size > limit:
                raise place.error(f"This term has more than {limit:,} parts. Give large tables as facts.")

    def __repr__(self) -> str:
        return show(self, quoted=True)


Term: TypeAlias = Var | Compound | str | int | float
Bindings: TypeAlias = dict[Var, Term]
Signature: TypeAlias = tuple[str, int]


@dataclass(frozen=True, eq=False)
class Clause:
    """`head :- body.` as it was written; a fact has the body "true". `durations` are where it has one, such as 5m."""

    head: Term
    body: Term
    place: Place
    text: str
    durations: tuple[Place, ...] = field(default=(), kw_only=True)


def is_ground(term: Term) -> bool:
    return term.ground if isinstance(term, Compound) else not isinstance(term, Var)


def arguments(term: Term) -> tuple[Term, ...]:
    return term.args if isinstance(term, Compound) else ()


def signature(term: Term) -> Signature:
    """Name and arity; the name is empty for a number or a variable."""
    if isinstance(term, Compound):
        return term.name, len(term.args)
    return term if isinstance(term, str) else "", 0


def make(name: str, args: Iterable[Term]) -> Term:
    args = tuple(args)
    return Compound(name, args) if args else name


def parts_of(term: Term, shape: Signature) -> tuple[Term, ...] | None:
    """The term's arguments, if it has that name and arity. So [a, b, c] has the parts a and [b, c] of [X|Y]."""
    if not isinstance(term, Compound):
        return None
    if signature(term) == shape:
        return term.args
    name, arity = shape
    least = arity - 1 if term.name == "[]" else arity
    if term.name not in _CHAINS.get(name, ()) or len(term.args) < least:
        return None
    return *term.args[: arity - 1], Compound(term.name, term.args[arity - 1 :])


def conjuncts(term: Term) -> list[Term]:
    if signature(term)[0] == "," and arguments(term):
        return [member for part in arguments(term) for member in conjuncts(part)]
    return [term]


def occurrences(terms: Iterable[Term]) -> Iterator[Var]:
    for term in terms:
        if isinstance(term, Var):
            yield term
        elif isinstance(term, Compound) and not term.ground:
            yield from occurrences(term.args)


def variables(*terms: Term) -> list[Var]:
    """The distinct variables, in order of appearance."""
    return list(dict.fromkeys(occurrences(terms)))


def resolve(term: Term, bindings: Mapping[Var, Term]) -> Term:
    """The term with its bound variables replaced."""
    while isinstance(term, Var) and term in bindings:
        term = bindings[term]
    if isinstance(term, Compound) and not term.ground:
        return Compound(term.name, [resolve(arg, bindings) for arg in term.args], term.place)
    return term


def renamed(*terms: Term, keep: Iterable[Var] = ()) -> list[Term]:
    """Copies of the terms with fresh variables, apart from those to keep."""
    kept = set(keep)
    fresh: Bindings = {var: Var(var.name) for var in variables(*terms) if var not in kept}
    return [resolve(term, fresh) for term in terms]


def unify(
    left: Iterable[Term], right: Iterable[Term], bindings: Bindings, frozen: Iterable[Var] = ()
) -> list[tuple[Var, Term]] | None:
    """Extend `bindings` to make the sides equal, or give None.

    Frozen variables get their values from data, so what is asked of them is returned, to be tested then.
    """
    frozen = frozenset(frozen)
    tests = []
    pending = list(zip(left, right, strict=True))[::-1]
    while pending:
        a, b = (resolve(term, bindings) for term in pending.pop())
        if isinstance(b, Var) and (b not in frozen or not isinstance(a, Var)):
            a, b = b, a
        if a is b:
            continue
        if isinstance(a, Var):
            if a in variables(b):
                return None
            if a in frozen:
                tests.append((a, b))
            else:
                bindings[a] = b
        elif isinstance(a, Compound) and (parts := parts_of(b, signature(a))) is not None:
            pending += list(zip(a.args, parts, strict=True))[::-1]
        elif isinstance(b, Compound) and (parts := parts_of(a, signature(b))) is not None:
            pending += list(zip(parts, b.args, strict=True))[::-1]
        elif type(a) is not type(b) or a != b:
            return None
    return tests


def overlap(left: Iterable[Term], right: Iterable[Term]) -> bool:
    """Whether two patterns have an instance in common."""
    return unify(left, renamed(*right), {}) is not None


_TIGHT = {"=": 700, "+": 500, "-": 500, "*": 400, "/": 400, "//": 400, "**": 200, "^": 200, ",": 1000}
_SPACED = dict.fromkeys(("is", "<", ">", "=<", ">=", "=:=", "=\\=", "==", "\\==", "\\=", "@<", "@>", "@=<", "@>="), 700)
_PRIORITY = _TIGHT | _SPACED | {"mod": 400, "rem": 400, "div": 400}


def show(term: Term, *, quoted: bool = False, within: int = 999) -> str:
    """The term as text, the way Prolog writes it."""
    if isinstance(term, str):
        plain = not quoted or re.fullmatch(r"[a-z]\w*", term)
        return term if plain else "'" + term.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
    if not isinstance(term, Compound):
        return repr(term)
    if signature(term) == ("-", 1) and not arguments(term.args[0]) and not (quoted and is_ground(term)):
        return f"-{show(term.args[0], quoted=quoted)}"
    if term.name in _PRIORITY and len(term.args) == 2:
        priority = _PRIORITY[term.name]
        text = (term.name if term.name in _TIGHT else f" {term.name} ").join(
            show(arg, quoted=quoted, within=priority - position) for position, arg in enumerate(term.args)
        )
        return f"({text})" if priority > within else text
    shown = [show(arg, quoted=quoted) for arg in term.args]
    inside = ",".join(shown)
    if term.name == "[|]":
        return f"[{','.join(shown[:-1])}|{shown[-1]}]"
    return f"[{inside}]" if term.name == "[]" else f"{show(term.name, quoted=quoted)}({inside})"


def show_subject(name: str, terms: Sequence[Term], space: str) -> str:
    """An event or a fact with these arguments or, for a fluent, F=V with the last term as its value."""
    if space != "fluent":
        return show(make(name, terms))
    *args, value = terms
    return f"{show(make(name, args))}={show(value)}"
