"""Rule bodies to alternatives of primitive goals. Prolog's search is done here, once, and never on the data."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import polars as pl

from cerlab.calculus.columns import algebra, arithmetic
from cerlab.calculus.compile.plans import Body, Goal
from cerlab.calculus.language.advice import FORMS, REFUSED, misspelt, suggest
from cerlab.calculus.language.program import Program, is_pair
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
from cerlab.core.errors import counted, did_you_mean

MAX_ALTERNATIVES = 2_000
MAX_STEPS = 20_000
MAX_CALL_DEPTH = 40

_FOUND = "found by findall"
_AGGREGATES = {"length": "count", "sum_list": "sum", "sumlist": "sum", "max_list": "max", "min_list": "min"}


@dataclass(frozen=True)
class State:
    """A body unfolded so far.

    `bound` variables get their values from data; `outer` ones belong to the head, so no negation owns them.
    """

    outer: tuple[Term, ...] = ()
    bindings: Bindings = field(default_factory=dict)
    goals: Body = ()
    bound: frozenset[Var] = frozenset()
    intervals: frozenset[Var] = frozenset()

    def then(self, goal: Goal) -> "State":
        binds = goal.variables + variables(goal.time) if goal.time is not None else goal.variables
        return replace(self, goals=(*self.goals, goal), bound=self.bound | (set() if goal.op == "not" else set(binds)))

    def value(self, term: Term) -> Term:
        return resolve(term, self.bindings)

    @property
    def body(self) -> Body:
        return tuple(goal.resolved(self.bindings) for goal in self.goals)


class Unfolder:
    """Unfolds the body of one clause. Each method takes a state to those in which its goal has succeeded."""

    def __init__(self, program: Program, place: Place, used: set[Signature]) -> None:
        self.program, self.place, self.used = program, place, used
        self.calls: list[Signature] = []
        self.steps = 0

    def solve(self, body: Term, states: Iterable[State]) -> list[State]:
        states = list(states)
        for term in conjuncts(body):
            states = self._few(after for state in states for after in self._goal(state.value(term), state))
        return states

    def _few(self, states: Iterable[State]) -> list[State]:
        kept = []
        for state in states:
            kept.append(state)
            if len(kept) > MAX_ALTERNATIVES:
                raise self.place.error(f"This rule has over {MAX_ALTERNATIVES:,} alternatives. Put them in facts.")
        return kept

    def _goal(self, term: Term, state: State) -> list[State]:
        self.steps += 1
        if self.steps > MAX_STEPS or len(state.goals) > 500:
            raise self.place.error("This rule is too large once its helpers are unfolded. Split it into fluents.")
        name, arity = key = signature(term)
        place = term.place if isinstance(term, Compound) and term.place.line else self.place
        if not name:
            raise place.error(f"{show(term)} is not a condition. Write a comparison or a predicate.")
        if key in self.program.definitions or key in self.program.dynamic:
            return self._call(term, state, place)
        if name in self.program.predicates:
            return self._python(name, arguments(term), state, place)
        if name in (",", ";") and arity > 1:
            return self.solve(term, [state]) if name == "," else self._choice(arguments(term), state, place)
        if key in BUILT_INS:
            return BUILT_INS[key](self, state, place, name, *arguments(term))
        if name in FORMS:
            raise place.error(f"{name} has {counted(arity, 'argument')} here. Write {FORMS[name]}.")
        if (advice := REFUSED.get(f"{name}/{arity}")) or not name[0].isalpha():
            raise place.error(f"{name} cannot be a condition. {advice or 'Compare it with something.'}")
        # What is left may come as facts with the data, but those hold no intervals and no F=V.
        is_no_fact = state.intervals & set(variables(term)) or any(map(is_pair, arguments(term)))
        helpers = [other for other, _ in self.program.helpers]
        if misspelt(name, FORMS) or (is_no_fact and name not in helpers):
            raise place.error(f"There is no predicate {name}.{suggest(name, [*FORMS, *helpers])}")
        return self._call(term, state, place)

    def _call(self, term: Term, state: State, place: Place) -> list[State]:
        key = signature(term)
        self.used.add(key)
        if key in self.calls or len(self.calls) > MAX_CALL_DEPTH:
            raise place.error(
                f"{key[0]} calls itself, or helpers nest over {MAX_CALL_DEPTH} deep. Give its answers as facts."
            )
        lookup = Goal("fact", key[0], arguments(term), place=place)
        found = [state.then(lookup)] if self.program.has_table(key) else []
        untried = [state]
        self.calls.append(key)
        for clause in self.program.helpers.get(key, []):
            head, body = renamed(clause.head, clause.body)
            guard, rest = split_at_cut(body)
            entry = Compound(",", [Compound("=", [head, term], place), guard])
            if rest is None:
                found += self.solve(entry, untried)
            else:
                found += self.solve(rest, [taken for each in untried for taken in self._commit(entry, each, place)])
                untried = [passed for each in untried for passed in self._fails(entry, each, place)]
        self.calls.pop()
        return found

    def _choice(self, options: Iterable[Term], state: State, place: Place) -> list[State]:
        found, untried = [], [state]
        for option in options:
            if signature(option) == ("->", 2):
                test, then = arguments(option)
                found += self.solve(then, [taken for each in untried for taken in self._commit(test, each, place)])
                untried = [passed for each in untried for passed in self._fails(test, each, place)]
            else:
                found += self.solve(option, untried)
        return found

    def _commit(self, test: Term, state: State, place: Place) -> list[State]:
        """The first solution of a test, where solutions have an order: that of clauses, facts and lists."""
        ways, found = self.solve(test, [state]), []
        shared, branches = self._branches(test, state) if len(ways) > 1 else ((), ())
        for number, way in enumerate(ways):
            own = way.goals[len(state.goals) :]
            bound = set(state.bound)
            for position, goal in enumerate(own):
                if goal.op in ("fact", "member") and any(var.name != "_" for var in set(goal.variables) - bound):
                    binds = variables(*(var for inner in own[position:] for var in inner.variables))
                    first = Goal("first", args=tuple(binds), branches=(own[position:],), place=place)
                    way = replace(way, goals=(*state.goals, *own[:position], first))
                    break
                bound |= set(goal.variables)
            if all(branches[:number]):
                earlier = Goal("not", args=shared, branches=branches[:number], place=place)
                found.append(way.then(earlier) if number else way)
        return found

    def _branches(self, goal: Term, state: State, keep: Iterable[Var] = ()) -> tuple[tuple[Var, ...], tuple[Body, ...]]:
        """The variables that a nested goal shares with the body around it, and its alternatives."""
        frozen = state.bound | set(keep)
        goal = state.value(goal)
        (own,) = renamed(goal, keep=frozen)
        ways = self.solve(own, [State(bound=frozen, intervals=state.intervals)])
        return tuple(var for var in variables(goal) if var in frozen), tuple(way.body for way in ways)

    def _fails(self, goal: Term, state: State, place: Place, keep: Iterable[Var] = ()) -> list[State]:
        shared, branches = self._branches(goal, state, keep)
        if not all(branches):
            return []
        if [[inner.op for inner in branch] for branch in branches] == [["not"]]:
            twice = branches[0][0].branches
            if len(twice) == 1 and all(set(inner.variables) <= set(shared) for inner in twice[0]):
                return [replace(state, goals=state.goals + twice[0])]
        return [state.then(Goal("not", args=shared, branches=branches, place=place)) if branches else state]

    def _python(self, name: str, args: tuple[Term, ...], state: State, place: Place) -> list[State]:
        function = self.program.predicates[name]
        try:
            listed = inspect.signature(function).parameters.values()
            takes = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in listed)
            takes = len(args) if any(each.kind == each.VAR_POSITIONAL for each in listed) else takes
            trial = function(*(pl.col(str(at)) for at in range(takes)))
        except Exception as error:
            raise place.error(f"The Python predicate {name} fails on Polars expressions: {error}") from error
        if not isinstance(trial, pl.Expr):
            raise place.error(f"The Python predicate {name} must return a Polars expression, not {trial!r}.")
        if len(args) not in (takes, takes + 1):
            raise place.error(
                f"{name} takes {counted(takes, 'argument')}, and one more for its value; here it has {len(args)}."
            )
        return [state.then(Goal("python", name, args[:takes], args[takes] if args[takes:] else None, place=place))]

    def negation(self, state: State, place: Place, name: str, goal: Term) -> list[State]:
        return self._fails(goal, state, place, keep=variables(*map(state.value, state.outer)))

    def rewritten(self, state: State, place: Place, name: str, *args: Term) -> list[State]:
        def term(name: str, *args: Term) -> Term:
            return Compound(name, args, place)

        if name in ("->", "once"):
            return self._choice([term("->", *args, *["true"] * (name == "once"))], state, place)
        if name == "forall":
            return self._goal(term("\\+", term(",", args[0], term("\\+", args[1]))), state)
        return self._goal(term("\\+", term(name[1:], *args)), state)

    def truth(self, state: State, place: Place, name: str, *args: Term) -> list[State]:
        return [] if name in ("fail", "false") else [state]

    def equal(self, state: State, place: Place, name: str, left: Term, right: Term) -> list[State]:
        for found, other in ((left, right), (right, left)):
            if signature(found)[0] == _FOUND and not isinstance(other, Var):
                if signature(other) == ("[]", 0):
                    return self.aggregate(state, place, "length", found, 0)
                if show(other) == "[|](_,_)":
                    return self._fails(Compound("=", [found, Compound("[]", [])], place), state, place)
                raise place.error("The list from findall is not built. Write member(X, L), length(L, N) or L = [].")
        if name == "==" and not (is_ground(left) and is_ground(right)) and not {left, right} & state.intervals:
            return [replace(state, goals=(*state.goals, Goal("==", "==", (left, right), place=place)))]
        bindings = dict(state.bindings)
        tests = unify([left], [right], bindings, state.bound)
        if tests is None:
            return []
        state = replace(state, bindings=bindings)
        for var, pattern in tests:
            goal = Goal("=", "=", (var, state.value(pattern)), place=place)
            if var in state.intervals:
                goal = Goal("empty", args=(var,), place=place)
                if signature(pattern) == ("[|]", 2):
                    goal = Goal("not", args=(var,), branches=((goal,),), place=place)
                elif signature(pattern) != ("[]", 0):
                    raise place.error("A list of intervals can only be compared with []. Filter it with findall.")
            state = state.then(goal)
        return [state]

    def test(self, state: State, place: Place, name: str, *args: Term) -> list[State]:
        if name == "is":
            return [state.then(Goal("is", name, args[1:], args[0], place=place))]
        op = "compare" if name in arithmetic.COMPARISONS else "order" if name in arithmetic.ORDERINGS else "type"
        return [replace(state, goals=(*state.goals, Goal(op, name, args, place=place)))]

    def query_time(self, state: State, place: Place, name: str, result: Term) -> list[State]:
        return [state.then(Goal("queryTime", name, result=result, place=place))]

    def member(self, state: State, place: Place, name: str, item: Term, items: Term) -> list[State]:
        if signature(items)[0] == _FOUND:
            template, goal = renamed(*arguments(items), keep=state.bound)
            return self.solve(Compound(",", [goal, Compound("=", [item, template], place)]), [state])
        if signature(items)[0] != "[]":
            raise place.error(
                "member needs a written list, as in member(X, [a, b]). "
                "Intervals are read by findall((S,E), (member((S,E), I), Test), Kept)."
            )
        if is_ground(items) and isinstance(item, Var):
            return [state.then(Goal("member", name, (item,), data=arguments(items), place=place))]
        return [after for each in arguments(items) for after in self.equal(state, place, "=", item, each)]

    def between(self, state: State, place: Place, name: str, low: Term, high: Term, item: Term) -> list[State]:
        if item not in state.bound and isinstance(low, int) and isinstance(high, int) and high - low < 100_000:
            return self.member(state, place, name, item, Compound("[]", range(low, high + 1)))
        return self.solve(Compound(",", [Compound("=<", pair, place) for pair in ((low, item), (item, high))]), [state])

    def happens(self, state: State, place: Place, name: str, event: Term, time: Term) -> list[State]:
        if signature(event) in (("start", 1), ("end", 1)) and is_pair(arguments(event)[0]):
            return self.holds(state, place, signature(event)[0], arguments(event)[0], time)
        if signature(event) in (("start", 1), ("end", 1)) and arguments(fluent := arguments(event)[0]):
            raise place.error(f"A fluent needs a value. Write {signature(event)[0]}({show(fluent, quoted=True)}=true).")
        if is_pair(event) or not signature(event)[0]:
            raise place.error("happensAt needs an event, as in moving(V, S), start(f(X)=true) or end(f(X)=true).")
        return [state.then(Goal("event", signature(event)[0], arguments(event), time=time, place=place))]

    def holds(self, state: State, place: Place, name: str, pair: Term, last: Term) -> list[State]:
        goal = Goal(name, *fluent_pattern(pair, place), place=place)
        return self._giving(state, goal, last) if name == "holdsFor" else [state.then(replace(goal, time=last))]

    def _giving(self, state: State, goal: Goal, result: Term) -> list[State]:
        """The state after a goal whose result is a list of intervals."""
        for operand in goal.args if goal.op != "holdsFor" else ():
            if operand not in state.intervals and signature(operand) != ("[]", 0):
                raise goal.place.error(f"{show(operand)} is not a list of intervals yet. Get it from holdsFor first.")
        fresh = Var(result.name if isinstance(result, Var) else "_")
        state = replace(state.then(replace(goal, result=fresh)), intervals=state.intervals | {fresh})
        return self.equal(state, goal.place, "=", fresh, result)

    def algebra(self, state: State, place: Place, name: str, *args: Term) -> list[State]:
        *first, listed, result = args
        if signature(listed)[0] == _FOUND:
            raise place.error("Every solution of a holdsFor rule counts, so for a union write holdsFor(f(_)=true, I).")
        if signature(listed)[0] != "[]":
            raise place.error(f"{name} needs a written list of interval lists. Write {FORMS[name]}.")
        op = "minus" if first else name.removesuffix("_all")
        return self._giving(state, Goal(op, name, (*first, *arguments(listed)), place=place), result)

    def allen(self, state: State, place: Place, name: str, *args: Term) -> list[State]:
        relation, source, target, mode, result = args if name == "allen" else (name, *args)
        mode = {"lhs": "source", "rhs": "target"}.get(show(mode), mode)
        for word, known in ((relation, algebra.RELATIONS), (mode, algebra.MODES)):
            if not isinstance(word, str) or word not in known:
                raise place.error(f"allen has no relation or mode {show(word)}.{did_you_mean(show(word), known)}")
        return self._giving(state, Goal("allen", str(relation), (source, target), data=mode, place=place), result)

    def findall(self, state: State, place: Place, name: str, template: Term, goal: Term, result: Term) -> list[State]:
        template, goal = renamed(template, goal, keep=state.bound)
        first, *tests = conjuncts(goal)
        if signature(first) == ("member", 2) and signature(arguments(first)[1]) == ("[]", 0):
            return self.equal(state, place, "=", result, arguments(first)[1])
        if signature(first) == ("member", 2) and arguments(first)[1] in state.intervals:
            edges = arguments(arguments(first)[0])
            if signature(template) != (",", 2) or arguments(template) != edges or len(variables(*edges)) != 2:
                raise place.error("Intervals are kept whole: write findall((S,E), (member((S,E), I), Test), Kept).")
            _, branches = self._branches(Compound(",", ["true", *tests]), state, keep=variables(*edges))
            kept = Goal("filter", name, arguments(first)[1:], branches=branches, data=edges, place=place)
            return self._giving(state, kept, result)
        return self.equal(state, place, "=", result, Compound(_FOUND, [template, goal]))

    def aggregate(self, state: State, place: Place, name: str, *args: Term) -> list[State]:
        if name == "aggregate_all" and signature(args[0]) in (("count", 0), ("sum", 1), ("max", 1), ("min", 1)):
            how, template, goal = signature(args[0])[0], (*arguments(args[0]), 1)[0], args[1]
        elif name == "length" and signature(args[0])[0] == "[]":
            return self.equal(state, place, "=", args[1], len(arguments(args[0])))
        elif name in _AGGREGATES and signature(args[0])[0] == _FOUND:
            how, (template, goal) = _AGGREGATES[name], arguments(args[0])
        else:
            raise place.error(f"{name} only sums up solutions. Write findall(X, Goal, L), length(L, N).")
        item = Var()
        giving = goal if how == "count" else Compound(",", [goal, Compound("is", [item, template], place)])
        shared, branches = self._branches(giving, state, keep=[item])
        shared = tuple(var for var in shared if var is not item)
        return [state.then(Goal("aggregate", how, shared, args[-1], branches=branches, data=item, place=place))]


def split_at_cut(body: Term) -> tuple[Term, Term | None]:
    """The goals before a cut, and those after it if there is one."""
    goals = conjuncts(body)
    if "!" not in goals:
        return body, None
    cut = goals.index("!")
    return Compound(",", ["true", *goals[:cut]]), Compound(",", ["true", *(g for g in goals[cut:] if g != "!")])


def fluent_pattern(pair: Term, place: Place) -> tuple[str, tuple[Term, ...]]:
    """The name of the fluent in F=V, and the patterns of its arguments and value."""
    if not is_pair(pair):
        raise place.error(f"A fluent needs a value. Write {show(pair, quoted=True)}=true.")
    fluent, value = arguments(pair)
    if not signature(fluent)[0]:
        raise place.error("Name the fluent, as in highSpeed(V)=true; it begins with a small letter.")
    return signature(fluent)[0], (*arguments(fluent), value)


BUILT_INS: dict[Signature, Callable[..., list[State]]] = {
    ("\\+", 1): Unfolder.negation,
    **dict.fromkeys([("->", 2), ("once", 1), ("forall", 2), ("\\=", 2), ("\\==", 2)], Unfolder.rewritten),
    **dict.fromkeys([("true", 0), ("fail", 0), ("false", 0), ("nonvar", 1)], Unfolder.truth),
    **dict.fromkeys([("=", 2), ("==", 2)], Unfolder.equal),
    **{(name, 2): Unfolder.test for name in ("is", *arithmetic.COMPARISONS, *arithmetic.ORDERINGS)},
    **{(name, 1): Unfolder.test for name in ("number", "integer", "float", "atom")},
    ("queryTime", 1): Unfolder.query_time,
    **dict.fromkeys([("member", 2), ("memberchk", 2)], Unfolder.member),
    ("between", 3): Unfolder.between,
    ("happensAt", 2): Unfolder.happens,
    **dict.fromkeys([("holdsAt", 2), ("holdsFor", 2)], Unfolder.holds),
    **{(name, 2): Unfolder.algebra for name in ("union_all", "intersect_all", "complement_all")},
    ("relative_complement_all", 3): Unfolder.algebra,
    **dict.fromkeys([("allen", 5), *((name, 4) for name in algebra.RELATIONS)], Unfolder.allen),
    ("findall", 3): Unfolder.findall,
    **dict.fromkeys([*((name, 2) for name in _AGGREGATES), ("aggregate_all", 3)], Unfolder.aggregate),
}
