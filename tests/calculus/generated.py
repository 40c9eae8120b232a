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


def frames(records, time="time"):
    """The records as the engine takes them; `time` may turn their integers into timestamps."""
    found = {}
    for name, args in INPUTS.items():
        schema = {"time": pl.Int64} | {arg: pl.Int64 if arg == "N" else pl.String for arg in args.split(", ")}
        rows = [(at, *event[1:]) for at, event in records if event[0] == name]
        found[name] = pl.DataFrame(rows, schema, orient="row").with_columns(time=time)
    return found
