"""Mutated rules either run, and can be explained, or raise our own error."""

import os
import random
import re

import pytest

import cerlab
from tests.calculus.support import CASES

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")

ROUNDS = int(os.environ.get("CERLAB_FUZZ_ROUNDS", "8"))
SMALL = [case for case in CASES if (case.folder / "stream.csv").stat().st_size < 2_000]
TOKEN = re.compile(r"\w+|[-+*/\\=<>@:]+|\S")
MARKS = [*"()[],.;|!'\"%\\ \n\0é٣²", ":-", "->", "\\+", "/*", "=", "==", "is", "-", "mod", "0'", "1e999", "9" * 5_000]
TERMS = ["_", "X", "T", "I", "[]", "[X|_]", "inf", "0", "-1", "2.5", "''", "f(X)", "a=b", "(a,b)", "X+1", "!", "true"]
WRAPPERS = ["\\+ ({})", "({} ; true)", "({} -> true ; fail)", "once(({}))", "findall(X, ({}), L), length(L, N)"]


def mutated(text, draw):
    """The text with a mark, a name, a term or a line changed. Most changes keep the syntax, to reach the planner."""
    spot = draw.choice(list(TOKEN.finditer(text)))
    words = list(re.finditer(r"\w+", text))
    word, lines = draw.choice(words), text.split("\n")
    line = draw.randrange(len(lines))
    goals = list(re.finditer(r"(?m)^ +(\S.*)[,.]$", text)) or list(re.finditer(r"(\w+)", text))
    goal = draw.choice(goals)
    alike = [other[0] for other in words if other[0][0].islower() == word[0][0].islower()]
    leaf = draw.choice([each for each in words if text[each.end() : each.end() + 1] != "("])
    changes = [
        (spot.span(), draw.choice(["", *MARKS])),
        (word.span(), draw.choice(alike)),
        (leaf.span(), draw.choice(TERMS)),
        (goal.span(1), draw.choice(goals)[1]),
        (goal.span(1), f"{goal[1]}, {draw.choice(goals)[1]}"),
        (goal.span(1), draw.choice(WRAPPERS).format(goal[1])),
        ((0, len(text)), "\n".join(lines[:line] + lines[line + 1 :])),
    ]
    (begin, end), new = draw.choice(changes)
    return text[:begin] + new + text[end:]


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.folder.name)
def test_mutated_rules(case):
    draw = random.Random(f"{case.folder.name} {ROUNDS}")
    original, events = case.load()
    for _ in range(ROUNDS):
        text = re.sub(r"%.*", "", original.text)
        for _ in range(draw.randint(1, 2)):
            text = mutated(text, draw)
        try:
            result = cerlab.recognize(cerlab.Rules(text), events, **case.bounds)
            str(result.rules.graph())
            for fluent, args, value, start, _ in result.intervals.sample(fraction=1, shuffle=True, seed=0).rows()[:2]:
                assert str(result.why(fluent, *args, value=value, at=start))
                assert str(result.why_not(fluent, *args, value=value, at=start - case.bounds["tick"]))
                assert len(result[fluent])
        except cerlab.CerlabError as error:
            assert str(error)
        except Exception as error:
            error.add_note(text)
            raise


def test_random_marks_never_escape_the_parser():
    draw = random.Random(0)
    refused = 0
    for _ in range(200 * ROUNDS):
        try:
            cerlab.Rules("".join(draw.choices([*MARKS, *TERMS, "a(", "fi(", "holdsFor("], k=draw.randint(1, 8))) + ".")
        except cerlab.RuleError:
            refused += 1
    assert 0 < refused < 200 * ROUNDS
