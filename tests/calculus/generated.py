"""Seeded rule sets and streams that use the whole language."""

import random
from itertools import product

import polars as pl

from tests.calculus.reference import ALLEN, MODES

ENTITIES, VALUES, END = "abc", ("lo", "hi", "mid"), 24
INPUTS = {"up": "X", "down": "X", "ping": "X", "level": "X, N", "link": "X, Y"}


class Story:
    """Random rules, in layers that read earlier layers and test their own fluents, and records for them.

    `domain` says where entities come from: "facts", a "dynamic" domain that only some inputs fill, or the "data".
    With `online`, no rule with a time reads a fluent that is made from whole intervals.
    """

    def __init__(self, seed, online=False):
        self.random = rng = random.Random(seed)
        self.online, self.domain = online, rng.choice(["facts", "dynamic", "data"])
        self.arities, self.values, self.events, self.whole, self.lines = {}, {}, [], set(), []
        self.relates_entities = rng.random() < 0.5
        self.feeders = list(INPUTS) if rng.random() < 0.6 else rng.sample(list(INPUTS), 3)
        for _ in range(rng.randint(1, 3)):
            self._layer()
            for _ in range(rng.randint(0, 2)):
                self._static()
        self._declarations()
        self.text = "\n".join(self.lines)
        self.records = [self.record() for _ in range(rng.randint(15, 60))]

    def record(self):
        rng = self.random
        name, time = rng.choice(list(INPUTS)), rng.randint(1, END)
        known = ENTITIES if time > END // 2 else ENTITIES[:2]  # One entity comes late.
        extra = {"level": [rng.randint(0, 9)], "link": [rng.choice(known)]}.get(name, [])
        return time, (name, rng.choice(known), *extra)

    def instances(self, records):
        """Every pair and derived event over the entities that these records and the rules know of."""
        feeders = {"facts": [], "dynamic": self.feeders, "data": INPUTS}[self.domain]
        seen = {arg for _, (name, *args) in records if name in feeders for arg in args if isinstance(arg, str)}
        entities = ENTITIES if self.domain == "facts" else sorted(seen)
        return [(name, entity) for name in self.events for entity in entities] + [
            ("=", (name, *args), value)
            for name, arity in self.arities.items()
            for args in product(entities, repeat=arity)
            for value in self.values[name]
        ]

    def _pair(self, name, args=None, value=None):
        args = args or ["X", "Y"][: self.arities[name]]
        return f"{name}({', '.join(args)})={value or self.random.choice(self.values[name])}"

    def _layer(self):
        rng = self.random
        earlier = [name for name in self.arities if not (self.online and name in self.whole)]
        fresh = [f"f{len(self.arities) + at}" for at in range(rng.randint(1, 2))]
        for name in fresh:
            self.arities[name] = 2 if self.relates_entities and rng.random() < 0.3 else 1
            self.values[name] = VALUES[: rng.randint(1, 3)]
        testable = earlier + fresh * (rng.random() < 0.6)
        for name in fresh:
            if rng.random() < 0.4:
                event = f"d{len(self.events)}"
                self.lines.append(f"happensAt({event}(X), T) :- {self._body(1, earlier, testable)}.")
                self.events.append(event)
            self._simple(name, earlier, testable)
            earlier = [*earlier, name]

    def _simple(self, name, earlier, testable):
        rng, values, arity = self.random, self.values[name], self.arities[name]
        for value in values:
            self.lines.append(
                f"initiatedAt({self._pair(name, value=value)}, T) :- {self._body(arity, earlier, testable)}."
            )
        if len(values) > 1 and arity == 1 and rng.random() < 0.3:
            self.lines.append(f"initiatedAt({name}(X)=V, T) :- happensAt(level(X, N), T), (N > 6 -> V = hi ; V = lo).")
        for _ in range(rng.randint(1, 2)):
            args = rng.choice([["X", "Y"], ["X", "_"], ["_", "X"]]) if arity == 2 else ["X"]
            args = ["_"] if arity == 1 and self.relates_entities and rng.random() < 0.1 else args
            head = self._pair(name, args, rng.choice([None, "_"]))
            self.lines.append(f"terminatedAt({head}, T) :- {self._body(1 + ('Y' in args), earlier, testable)}.")
        if rng.random() < 0.3:
            self.lines.append(f"initially({self._pair(name, ['_'] * arity)}).")
        for value in values if len(values) > 1 and rng.random() < 0.5 else []:
            if rng.random() < 0.6:
                other = rng.choice([other for other in values if other != value])
                pairs = f"{self._pair(name, value=value)}, {self._pair(name, value=other)}"
                self.lines.append(f"fi({pairs}, {rng.randint(1, 6)}).")
                self.lines += [f"p({self._pair(name, value=value)})."] * (rng.random() < 0.4)

    def _body(self, arity, earlier, testable):
        rng = self.random
        triggers = ["up(X)", "down(X)", "ping(X)", *(f"{event}(X)" for event in self.events)]
        triggers += [
            f"{rng.choice(['start', 'end'])}({self._pair(name)})" for name in earlier if self.arities[name] == 1
        ]
        goals = [f"happensAt({'link(X, Y)' if arity == 2 else rng.choice(triggers)}, T)"]
        if arity == 1 and rng.random() < 0.2:
            goals = [f"happensAt(level(X, N), T), N {rng.choice(['<', '>='])} {rng.randint(2, 7)}"]

        def condition():
            if not testable or rng.random() < 0.25:
                return f"happensAt({rng.choice(triggers)}, T)"
            name = rng.choice(testable)
            args = [rng.choice(["X", "Y"][:arity]), rng.choice(["X", "_"])][: self.arities[name]]
            args = ["_"] * len(args) if self.relates_entities and rng.random() < 0.1 else args
            return f"holdsAt({self._pair(name, args, rng.choice([None, None, '_']))}, T)"

        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            form = rng.choice(["{}", "\\+ {}", "\\+ {}", "({} ; {})", "\\+ ({}, \\+ {})"])
            goals.append(form.format(condition(), condition()))
        counted = [name for name in earlier if self.arities[name] == 1 and name not in testable[len(earlier) - 1 :]]
        if counted and self.relates_entities and rng.random() < 0.15:
            goals.append(f"aggregate_all(count, holdsAt({self._pair(counted[0], ['_'])}, T), C), C < 2")
        return ", ".join(goals)

    def _static(self):
        rng, name = self.random, f"s{len(self.arities)}"
        operands = rng.choices(list(self.arities), k=3)
        arity = max(self.arities[operand] for operand in operands)
        goals = [f"holdsFor({self._pair(operand)}, I{at})" for at, operand in enumerate(operands)]
        last = 2
        for _ in range(rng.randint(1, 3)):
            other, last = f"I{rng.randrange(last)}", last + 1
            form = rng.choice(
                [
                    "union_all([{0}, {1}], {2})",
                    "union_all([{0}, {1}], {2})",
                    "intersect_all([{0}, {1}], {2})",
                    "\\+ {0} = [], relative_complement_all({0}, [{1}], {2})",
                    "relative_complement_all({1}, [{0}], {2})",
                    "complement_all([{0}], {2})",
                    f"intDurGreater({{0}}, {rng.randint(1, 5)}, {{2}})",
                    f"intDurLess({{0}}, {rng.randint(2, 6)}, {{2}})",
                    f"allen({rng.choice(list(ALLEN))}, {{0}}, {{1}}, {rng.choice(list(MODES))}, {{2}})",
                ]
            )
            goals.append(form.format(f"I{last - 1}", other, f"I{last}"))
        if any(word in goal for goal in goals for word in ("intDur", "allen", "[], ")) or self.whole & set(operands):
            self.whole.add(name)
        self.arities[name], self.values[name] = arity, ("true",)
        self.lines.append(f"holdsFor({self._pair(name)}, I{last}) :- {', '.join(goals)}.")

    def _declarations(self):
        def units(args):
            return ", ".join(f"unit({arg})" for arg in args.split(", ") if arg != "N")

        if self.domain == "data":
            # One rule that cannot succeed puts every position in one sort.
            reads = [f"happensAt({name}({args.replace('Y', 'X')}), T)" for name, args in INPUTS.items()]
            reads += [f"happensAt({event}(X), T)" for event in self.events]
            reads += [f"holdsAt({self._pair(n, ['X'] * a)}, T)" for n, a in self.arities.items() if n not in self.whole]
            self.lines.append(f"happensAt(never(X), T) :- {', '.join(reads)}, 1 > 2.")
            return
        self.lines += [f"grounding({event}(X)) :- unit(X)." for event in self.events]
        for name, arity in self.arities.items():
            self.lines.append(f"grounding({self._pair(name, value='_')}) :- {units('X, Y'[: 3 * arity - 2])}.")
        if self.domain == "facts":
            self.lines += [f"unit({entity})." for entity in ENTITIES]
        else:
            self.lines.append("dynamicDomain(unit(_)).")
            self.lines += [f"grounding({name}({INPUTS[name]})) :- {units(INPUTS[name])}." for name in self.feeders]


class Present(Story):
    """A story whose rules keep entities apart, and read only the present: no cycle, deadline or whole interval."""

    def _layer(self):
        self.relates_entities = False
        super()._layer()
        self.lines = [line for line in self.lines if not line.startswith(("fi(", "p("))]
        if self.domain != "facts":
            self.lines = [line for line in self.lines if not line.startswith("initially")]

    def _body(self, arity, earlier, testable):
        return super()._body(arity, earlier, earlier)

    def _static(self):
        rng, name = self.random, f"s{len(self.arities)}"
        one, other = (self._pair(operand) for operand in rng.choices(list(self.arities), k=2))
        forms = ["union_all([A, B], I)", "intersect_all([A, B], I)", "relative_complement_all(A, [B], I)"]
        form = rng.choice(forms + ["complement_all([A, B], I)"] * (self.domain == "facts"))
        self.arities[name], self.values[name] = 1, ("true",)
        self.lines.append(f"holdsFor({self._pair(name)}, I) :- holdsFor({one}, A), holdsFor({other}, B), {form}.")

    def _declarations(self):
        super()._declarations()
        self.lines = [line.replace("link(X, Y)) :- unit(X), unit(Y)", "link(X, _)) :- unit(X)") for line in self.lines]


class Recalling(Story):
    """A story whose rules also look back at earlier layers, and wait. Unless `online`, some bounds are left out."""

    def _layer(self):
        settled = [name for name, arity in self.arities.items() if arity == 1]
        self.settled = [name for name in settled if not (self.online and name in self.whole)]
        self.past_events = ["up(X)", "down(X)", "ping(X)", "level(X, _)", *(f"{event}(X)" for event in self.events)]
        self.past_events += [f"{self.random.choice(['start', 'end'])}({self._pair(name)})" for name in self.settled]
        if not self.lines:
            self.lines = [f"threshold(span, {self.random.randint(0, 6)}).", "patience(a, 2). patience(b, 5)."]
            self.count = 0
        super()._layer()

    def _fresh(self, name):
        self.count += 1
        return f"{name}{self.count}"

    def _body(self, arity, earlier, testable):
        rng, goals = self.random, [super()._body(arity, earlier, testable)]
        if arity == 1 and rng.random() < 0.3:
            goals = [self._delayed()]
            tested = [name for name in testable if self.arities[name] == 1]
            goals += [f"\\+ holdsAt({self._pair(rng.choice(tested))}, T)"] if tested and rng.random() < 0.5 else []
        kinds = [self._earlier, self._earlier, self._total, self._total, self._sequence, self._previous]
        kinds += [self._state] * 3 if self.settled else []
        return ", ".join([*goals, *(rng.choice(kinds)() for _ in range(rng.choice([0, 1, 1, 1, 2])))])

    def _event(self, time):
        """An event at a time, and maybe a test of it."""
        rng = self.random
        if rng.random() < 0.2:
            number, limit = self._fresh("N"), self._fresh("L")
            return f"happensAt(level(X, {number}), {time}), threshold(span, {limit}), {number} > {limit}"
        event = rng.choice([*self.past_events, "link(X, _)", *["up(_)"] * self.relates_entities])
        test = rng.choice(["", "", ", holdsAt({}, {})", ", \\+ holdsAt({}, {})"]) if self.settled else ""
        return f"happensAt({event}, {time})" + (test and test.format(self._pair(rng.choice(self.settled)), time))

    def _bounds(self, time, upper=("{0} =< T", "{0} < T", "T > {0}", "{0} =< T - 2")):
        rng, length, named = self.random, self.random.randint(1, 9), self._fresh("W")
        lower = [
            "T - {0} < {1}",
            "{0} >= T - {1}",
            "{0} + {1} > T",
            "(T - {0}) / 2 =< {1} / 4",
            "abs({0} - T) < {1}",
            "{2} is T - {1}, {0} > {2}",
            "{2} is T - {0}, {2} =< {1}",
            "threshold(span, {2}), T - {0} < {2} * 2",
            "patience(X, {2}), T - {0} =< {2}",
            *["true"] * (not self.online),
        ]
        return ", ".join(rng.sample([rng.choice(upper), rng.choice(lower)], 2)).format(time, length, named)

    def _earlier(self):
        time = self._fresh("T")
        form = self.random.choice(["{0}, {1}", "\\+ ({0}, {1})", "\\+ (({0} ; {2}), {1})", "{3} is T - 2, {0}"])
        return form.format(self._event(time), self._bounds(time), self._event(time), time)

    def _total(self):
        rng, (time, number, total) = self.random, map(self._fresh, "TNM")
        how = rng.choice(["count", "count", "findall", "sum", "min", "max", "mean", "median", "std", "change"])
        relation, bounds = rng.choice(["<", ">="]), self._bounds(time)
        if how == "count":
            return f"aggregate_all(count, ({self._event(time)}, {bounds}), {total}), {total} {relation} 2"
        if how == "findall":
            found = f"findall({time}, ({self._event(time)}, {bounds}), {number}), length({number}, {total})"
            return f"{found}, {total} {relation} 2"
        # A test that names T cannot be shared by all rows.
        test = rng.choice(["true", "true", f"{number} > 1", f"{number} * 3 > T - {time}"])
        found = f"aggregate_all({how}({number}), (happensAt(level(X, {number}), {time}), {bounds}, {test}), {total})"
        return f"{found}, {total} {relation} {rng.randint(1, 6)}"

    def _sequence(self):
        first, second = self._fresh("T"), self._fresh("T")
        between = f"{self._event(second)}, {first} < {second}, {second} =< T"
        if self.random.random() < 0.5:
            return f"{self._event(first)}, {self._bounds(first)}, \\+ ({between})"
        return f"{self._event(first)}, {between}, T - {first} < {self.random.randint(3, 12)}"

    def _previous(self):
        rng, (time, last, number) = self.random, map(self._fresh, "TTN")
        found = f"happensAt(level(X, _), {time}), {self._bounds(time)}"
        picked = f"aggregate_all({rng.choice(['min', 'max'])}({time}), ({found}), {last})"
        return f"{picked}, happensAt(level(X, {number}), {last}), {number} > T - {last}"

    def _state(self):
        rng, (time, since) = self.random, map(self._fresh, "TS")
        held, length = f"holdsAt({self._pair(rng.choice(self.settled))}, {time})", rng.randint(0, 6)
        sometime = f"{held}, {self._bounds(time, upper=['{0} =< T'])}"
        forms = [
            f"{time} is T - {length}, {held}",
            f"{time} is T - {length}, \\+ {held}",
            sometime,
            f"\\+ ({sometime})",
        ]
        forms.append(f"{since} is T - {length}, forall(between({since}, T, {time}), {held})")
        if not self.online:  # Only integer times can be counted.
            forms.append(f"{since} is T - {length}, aggregate_all(count, (between({since}, T, {time}), {held}), 2)")
        return rng.choice(forms)

    def _delayed(self):
        rng, (time, later, delay) = self.random, map(self._fresh, "TTD")
        wait = rng.choice(
            [
                f"{self._event(time)}, T is {time} + {rng.randint(0, 7)}",
                f"{self._event(time)}, threshold(span, {delay}), T is {delay} + {time}",
                f"{self._event(time)}, patience(X, {delay}), T is {time} + {delay} + 1",
                f"happensAt(level(X, {delay}), {time}), {delay} =< 7, T is {time} + {delay}",
            ]
        )
        return wait + rng.choice(["", f", \\+ ({self._event(later)}, {later} > {time}, {later} =< T)"])


def frames(records, time="time"):
    """The records as the engine takes them; `time` may turn their integers into timestamps."""
    found = {}
    for name, args in INPUTS.items():
        schema = {"time": pl.Int64} | {arg: pl.Int64 if arg == "N" else pl.String for arg in args.split(", ")}
        rows = [(at, *event[1:]) for at, event in records if event[0] == name]
        found[name] = pl.DataFrame(rows, schema, orient="row").with_columns(time=time)
    return found
