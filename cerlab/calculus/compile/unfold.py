"""Rule bodies to alternatives of primitive goals. Prolog's search is done here, once, and never on the data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from cerlab.calculus.columns.sliding import TOTALS
from cerlab.calculus.compile.conditions.comparisons import Identical, Unifies
from cerlab.calculus.compile.conditions.facts import Fact, Member
from cerlab.calculus.compile.conditions.intervals import Filter, GivesIntervals, IsEmpty
from cerlab.calculus.compile.conditions.nested import Aggregate, First, Not
from cerlab.calculus.compile.conditions.python import Python
from cerlab.calculus.compile.conditions.timed import Timed
from cerlab.calculus.compile.goal import FORMS, READERS, Body, Goal
from cerlab.calculus.language.advice import REFUSED, comma_before, misspelt, suggest
from cerlab.calculus.language.program import FOUND, Program, is_pair, split_at_cut
from cerlab.calculus.language.terms import (
    Bindings,
    Compound,
    Place,
    Signature,
    Term,
    Var,
    arguments,
    conjuncts,
    is_ground,
    renamed,
    resolve,
    show,
    signature,
    unify,
    variables,
)
from cerlab.core.errors import counted

MAX_ALTERNATIVES = 2_000
MAX_GOALS = 500
MAX_STEPS = 20_000
MAX_CALL_DEPTH = 40
MAX_LISTED = 100_000  # Numbers that between/3 may enumerate.

_AGGREGATES = {"length": "count", "sum_list": "sum", "sumlist": "sum", "max_list": "max", "min_list": "min"}
_NO_ITEMS = ("[]", 0)
_OTHER_FORMS = {
    "findall": "findall(X, Goal, L)",
    "intDurGreater": "intDurGreater(All, Length, Kept)",
    "intDurLess": "intDurLess(All, Length, Kept)",
}


@dataclass(frozen=True)
class Branch:
    """One alternative of a body, as far as it has been unfolded.

    `bound` variables get their values from data; `outer` ones belong to the head, so no negation owns them.
    `intervals` are the variables that hold lists of intervals.
    """

    outer: tuple[Term, ...] = ()
    bindings: Bindings = field(default_factory=dict)
    goals: Body = ()
    bound: frozenset[Var] = frozenset()
    intervals: frozenset[Var] = frozenset()

    def then(self, goal: Goal) -> "Branch":
        times = variables(goal.time) if isinstance(goal, Timed) else []
        return replace(self, goals=(*self.goals, goal), bound=self.bound | {*goal.binds, *times})

    def value(self, term: Term) -> Term:
        return resolve(term, self.bindings)

    def of_head(self, *apart_from: Term) -> set[Var]:
        """The head's variables, which a nested goal shares with the rule even before they are bound."""
        return set(variables(*map(self.value, self.outer))) - set(variables(*apart_from))

    @property
    def body(self) -> Body:
        return tuple(goal.resolved(self.bindings) for goal in self.goals)


class Unfolder:
    """Unfolds the body of one clause. Each method takes a branch to those in which its goal has succeeded."""

    def __init__(self, program: Program, place: Place, used: set[Signature]) -> None:
        self.program, self.place, self.used = program, place, used
        self.calls: list[Signature] = []
        self.steps = 0

    def solve(self, body: Term, branches: Iterable[Branch]) -> list[Branch]:
        branches = list(branches)
        for term in conjuncts(body):
            branches = self._few(after for branch in branches for after in self._goal(branch.value(term), branch))
        return branches

    def _few(self, branches: Iterable[Branch]) -> list[Branch]:
        kept = []
        for branch in branches:
            kept.append(branch)
            if len(kept) > MAX_ALTERNATIVES:
                raise self.place.error(f"This rule has over {MAX_ALTERNATIVES:,} alternatives. Put them in facts.")
        return kept

    def _goal(self, term: Term, branch: Branch) -> list[Branch]:
        self.steps += 1
        if self.steps > MAX_STEPS or len(branch.goals) > MAX_GOALS:
            raise self.place.error("This rule is too large once its helpers are unfolded. Split it into fluents.")
        key, args = signature(term), arguments(term)
        name, arity = key
        place = term.place if isinstance(term, Compound) and term.place.line else self.place
        if not name:
            raise place.error(f"{show(term)} is not a condition. Write a comparison or a predicate.")
        if key in self.program.definitions or key in self.program.dynamic:
            return self._call(term, branch, place)
        if name in self.program.predicates:
            return [branch.then(Python.of(self.program.predicates[name], name, args, place))]
        if name == "," and arity > 1:
            return self.solve(term, [branch])
        if name == ";" and arity > 1:
            return self._choice(args, branch, place)
        if key in CONTROL:
            return CONTROL[key](self, branch, place, name, *args)
        if key in READERS:
            goal = READERS[key](name, args, place)
            return self._giving(branch, goal) if isinstance(goal, GivesIntervals) else [branch.then(goal)]
        self._check_may_be_fact(term, branch, place)
        return self._call(term, branch, place)

    def _check_may_be_fact(self, term: Term, branch: Branch, place: Place) -> None:
        """An unknown predicate may come as facts with the data, but those hold no intervals and no F=V."""
        (name, arity), forms = signature(term), FORMS | _OTHER_FORMS
        if name in forms:
            raise place.error(f"{name} has {counted(arity, 'argument')} here. Write {forms[name]}.")
        advice = REFUSED.get(f"{name}/{arity}")
        if advice or not name[0].isalpha():
            raise place.error(
                f"{comma_before(place)}{name} cannot be a condition. {advice or 'Compare it with something.'}"
            )
        is_no_fact = branch.intervals & set(variables(term)) or any(map(is_pair, arguments(term)))
        helpers = [other for other, _ in self.program.helpers]
        if misspelt(name, forms) or (is_no_fact and name not in helpers):
            raise place.error(f"{comma_before(place)}There is no predicate {name}.{suggest(name, [*forms, *helpers])}")

    def _call(self, term: Term, branch: Branch, place: Place) -> list[Branch]:
        key = signature(term)
        name = key[0]
        self.used.add(key)
        if key in self.calls or len(self.calls) > MAX_CALL_DEPTH:
            raise place.error(
                f"{name} calls itself, or helpers nest over {MAX_CALL_DEPTH} deep. Give its answers as facts."
            )
        found = [branch.then(Fact(name, arguments(term), place=place))] if self.program.has_table(key) else []
        untried = [branch]
        self.calls.append(key)
        for clause in self.program.helpers.get(key, []):
            head, body = renamed(clause.head, clause.body)
            guard, rest = split_at_cut(body)
            entry = Compound(",", [Compound("=", [head, term], place), guard])
            if rest is None:
                found += self.solve(entry, untried)
            else:
                taken, untried = self._if_then(entry, rest, untried, place)
                found += taken
        self.calls.pop()
        return found

    def _choice(self, options: Iterable[Term], branch: Branch, place: Place) -> list[Branch]:
        found, untried = [], [branch]
        for option in options:
            if signature(option) == ("->", 2):
                test, then = arguments(option)
                taken, untried = self._if_then(test, then, untried, place)
                found += taken
            else:
                found += self.solve(option, untried)
        return found

    def _if_then(
        self, test: Term, then: Term, branches: list[Branch], place: Place
    ) -> tuple[list[Branch], list[Branch]]:
        """The branches in which the test passes, continued, and those in which it fails."""
        passing = [after for branch in branches for after in self._commit(test, branch, place)]
        continued = self.solve(then, passing)
        return continued, [after for branch in branches for after in self._fails(test, branch, place)]

    def _commit(self, test: Term, branch: Branch, place: Place) -> list[Branch]:
        """The first solution of a test, where solutions have an order: that of clauses, facts and lists."""
        ways, found = self.solve(test, [branch]), []
        shared, bodies = self._alternatives(test, branch) if len(ways) > 1 else ((), ())
        for number, way in enumerate(ways):
            way, earlier = _first_only(way, branch, place), bodies[:number]
            if number == 0:
                found.append(way)
            elif all(earlier):  # An empty body always succeeds, and so leaves nothing to the later ones.
                found.append(way.then(Not(args=shared, branches=earlier, place=place)))
        return found

    def _alternatives(
        self, goal: Term, branch: Branch, keep: Iterable[Var] = ()
    ) -> tuple[tuple[Var, ...], tuple[Body, ...]]:
        """The variables that a nested goal shares with the body around it, and its alternatives."""
        frozen = branch.bound | set(keep)
        goal = branch.value(goal)
        (own,) = renamed(goal, keep=frozen)
        ways = self.solve(own, [Branch(bound=frozen, intervals=branch.intervals)])
        return tuple(var for var in variables(goal) if var in frozen), tuple(way.body for way in ways)

    def _fails(self, goal: Term, branch: Branch, place: Place, keep: Iterable[Var] = ()) -> list[Branch]:
        shared, bodies = self._alternatives(goal, branch, keep)
        if not bodies:
            return [branch]
        if not all(bodies):
            return []
        match bodies:
            # A double negation that binds nothing is the plain condition.
            case [[Not(branches=[twice])]] if all(set(inner.variables) <= set(shared) for inner in twice):
                return [replace(branch, goals=branch.goals + twice)]
        return [branch.then(Not(args=shared, branches=bodies, place=place))]

    def _giving(self, branch: Branch, goal: GivesIntervals) -> list[Branch]:
        """The branch after a goal whose result is a list of intervals."""
        for operand in goal.operands:
            if operand not in branch.intervals and signature(operand) != _NO_ITEMS:
                raise goal.place.error(f"{show(operand)} is not a list of intervals yet. Get it from holdsFor first.")
        written = goal.result
        assert written is not None
        fresh = Var(written.name if isinstance(written, Var) else "_")
        branch = replace(branch.then(replace(goal, result=fresh)), intervals=branch.intervals | {fresh})
        return self.equal(branch, goal.place, "=", fresh, written)

    def negation(self, branch: Branch, place: Place, name: str, goal: Term) -> list[Branch]:
        return self._fails(goal, branch, place, keep=branch.of_head())

    def implication(self, branch: Branch, place: Place, name: str, test: Term, then: Term = "true") -> list[Branch]:
        return self._if_then(test, then, [branch], place)[0]

    def forall(self, branch: Branch, place: Place, name: str, goal: Term, test: Term) -> list[Branch]:
        exception = Compound(",", [goal, Compound("\\+", [test], place)], place)
        return self.negation(branch, place, name, exception)

    def differs(self, branch: Branch, place: Place, name: str, left: Term, right: Term) -> list[Branch]:
        return self.negation(branch, place, name, Compound(name.removeprefix("\\"), [left, right], place))

    def truth(self, branch: Branch, place: Place, name: str, *args: Term) -> list[Branch]:
        return [] if name in ("fail", "false") else [branch]

    def equal(self, branch: Branch, place: Place, name: str, left: Term, right: Term) -> list[Branch]:
        for found, other in ((left, right), (right, left)):
            if signature(found)[0] == FOUND and not isinstance(other, Var):
                return self._found_equals(branch, place, found, other)
        if name == "==" and not (is_ground(left) and is_ground(right)) and not {left, right} & branch.intervals:
            return [branch.then(Identical(name, (left, right), place=place))]
        bindings = dict(branch.bindings)
        tests = unify([left], [right], bindings, branch.bound)
        if tests is None:
            return []
        branch = replace(branch, bindings=bindings)
        for var, pattern in tests:
            if var in branch.intervals:
                branch = branch.then(_emptiness(var, pattern, place))
            else:
                branch = branch.then(Unifies("=", (var, branch.value(pattern)), place=place))
        return [branch]

    def _found_equals(self, branch: Branch, place: Place, found: Term, other: Term) -> list[Branch]:
        if signature(other) == _NO_ITEMS:
            return self.aggregate(branch, place, "length", found, 0)
        if show(other) == "[_|_]":
            return self._fails(Compound("=", [found, Compound("[]", [])], place), branch, place)
        raise place.error("The list from findall is not built. Write member(X, L), length(L, N) or L = [].")

    def member(self, branch: Branch, place: Place, name: str, item: Term, items: Term) -> list[Branch]:
        if signature(items)[0] == FOUND:
            template, goal = renamed(*arguments(items), keep=branch.bound | branch.of_head())
            return self.solve(Compound(",", [goal, Compound("=", [item, template], place)]), [branch])
        if signature(items)[0] != "[]":
            raise place.error(
                "member needs a written list, as in member(X, [a, b]). "
                "Intervals are read by findall((S,E), (member((S,E), I), Test), Kept)."
            )
        if is_ground(items) and isinstance(item, Var):
            return [branch.then(Member(name, (item,), items=arguments(items), place=place))]
        return [after for each in arguments(items) for after in self.equal(branch, place, "=", item, each)]

    def first_member(self, branch: Branch, place: Place, name: str, item: Term, items: Term) -> list[Branch]:
        return self.implication(branch, place, name, Compound("member", [item, items], place))

    def between(self, branch: Branch, place: Place, name: str, low: Term, high: Term, item: Term) -> list[Branch]:
        if item not in branch.bound and isinstance(low, int) and isinstance(high, int) and high - low < MAX_LISTED:
            return self.member(branch, place, name, item, Compound("[]", range(low, high + 1)))
        bounds = [Compound("=<", [low, item], place), Compound("=<", [item, high], place)]
        # The item may be a time that only these bounds give, and a later negation must not take it for its own.
        return self.solve(Compound(",", bounds), [replace(branch, bound=branch.bound | set(variables(item)))])

    def findall(
        self, branch: Branch, place: Place, name: str, template: Term, goal: Term, result: Term
    ) -> list[Branch]:
        template, goal = renamed(template, goal, keep=branch.bound | branch.of_head(template))
        first, *tests = conjuncts(goal)
        if signature(first) == ("member", 2):
            item, listed = arguments(first)
            if signature(listed) == _NO_ITEMS:
                return self.equal(branch, place, "=", result, listed)
            if listed in branch.intervals:
                edges = variables(item)
                if signature(template) != (",", 2) or arguments(template) != arguments(item) or len(edges) != 2:
                    raise place.error("Intervals are kept whole: write findall((S,E), (member((S,E), I), Test), Kept).")
                _, bodies = self._alternatives(Compound(",", ["true", *tests]), branch, keep=edges)
                kept = Filter(name, (listed,), result, branches=bodies, edges=(edges[0], edges[1]), place=place)
                return self._giving(branch, kept)
        return self.equal(branch, place, "=", result, Compound(FOUND, [template, goal]))

    def aggregate(self, branch: Branch, place: Place, name: str, subject: Term, result: Term) -> list[Branch]:
        """`length(L, N)`, `sum_list(L, N)` and the like, where L comes from findall."""
        if name == "length" and signature(subject)[0] == "[]":
            return self.equal(branch, place, "=", result, len(arguments(subject)))
        if signature(subject)[0] != FOUND:
            raise place.error(f"{name} only sums up solutions. Write findall(X, Goal, L), length(L, N).")
        template, goal = arguments(subject)
        return self._total(branch, place, _AGGREGATES[name], template, goal, result)

    def aggregate_all(
        self, branch: Branch, place: Place, name: str, how: Term, goal: Term, result: Term
    ) -> list[Branch]:
        if how == "count":
            return self._total(branch, place, "count", 1, goal, result)
        if signature(how) not in [(total, 1) for total in TOTALS]:
            known = ", ".join(f"{total}(X)" for total in TOTALS)
            hint = suggest(signature(how)[0], ["count", *TOTALS])
            raise place.error(f"{name} only sums up solutions. Its first argument is count or one of {known}.{hint}")
        return self._total(branch, place, signature(how)[0], arguments(how)[0], goal, result)

    def _total(self, branch: Branch, place: Place, how: str, template: Term, goal: Term, result: Term) -> list[Branch]:
        item = Var()
        giving = goal if how == "count" else Compound(",", [goal, Compound("is", [item, template], place)])
        shared, bodies = self._alternatives(giving, branch, keep=[item, *branch.of_head(template, result)])
        shared = tuple(var for var in shared if var is not item)
        return [branch.then(Aggregate(how, shared, result, branches=bodies, item=item, place=place))]


def _first_only(way: Branch, before: Branch, place: Place) -> Branch:
    """The way, keeping only the first solution from its first new goal that has several."""
    own, bound = way.goals[len(before.goals) :], set(before.bound)
    for position, goal in enumerate(own):
        if goal.enumerates and any(var.name != "_" for var in set(goal.variables) - bound):
            chosen = own[position:]
            binds = variables(*(var for inner in chosen for var in inner.variables))
            first = First(args=tuple(binds), branches=(chosen,), place=place)
            return replace(way, goals=(*before.goals, *own[:position], first))
        bound |= set(goal.variables)
    return way


def _emptiness(listed: Var, pattern: Term, place: Place) -> Goal:
    """A list of intervals matched with [] or with [_|_]."""
    is_empty = IsEmpty(args=(listed,), place=place)
    if signature(pattern) == ("[|]", 2):
        return Not(args=(listed,), branches=((is_empty,),), place=place)
    if signature(pattern) != _NO_ITEMS:
        raise place.error("A list of intervals can only be compared with []. Filter it with findall.")
    return is_empty


# Prolog's control and list predicates, which unfolding works out itself. Other conditions are in `READERS`.
CONTROL: dict[Signature, Callable[..., list[Branch]]] = {
    ("\\+", 1): Unfolder.negation,
    ("forall", 2): Unfolder.forall,
    ("member", 2): Unfolder.member,
    ("memberchk", 2): Unfolder.first_member,
    ("between", 3): Unfolder.between,
    ("findall", 3): Unfolder.findall,
    ("aggregate_all", 3): Unfolder.aggregate_all,
    **dict.fromkeys([("->", 2), ("once", 1)], Unfolder.implication),
    **dict.fromkeys([("true", 0), ("fail", 0), ("false", 0), ("nonvar", 1)], Unfolder.truth),
    **dict.fromkeys([("=", 2), ("==", 2)], Unfolder.equal),
    **dict.fromkeys([("\\=", 2), ("\\==", 2)], Unfolder.differs),
    **dict.fromkeys([(name, 2) for name in _AGGREGATES], Unfolder.aggregate),
}
