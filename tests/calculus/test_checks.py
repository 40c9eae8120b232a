"""Common mistakes: each names its line and says what to write."""

import re

import polars as pl
import pytest

import cerlab
from cerlab.calculus.compile import rules, unfold
from cerlab.calculus.language import parser, terms
from tests.calculus.support import ON, stream

# Lines 1 to 3 are right, so that every mistake stands on line 4.
RIGHT = ON.lstrip() + "threshold(speedLimit, 90). capacity(a, 5).\n"
RULE = "initiatedAt(f(X)=true, T) :- happensAt(reading(X, N), T), "
LIST = "holdsFor(f(X)=true, I) :- holdsFor(on(X)=true, A), "
EVENTS = "1 up a, 2 down a, 3 reading a 7, 4 tag a red"

ERRORS = [
    # Syntax
    ("initiatedAt(f(X)=true, T :- happensAt(up(X), T).", "closing ) is missing"),
    ("initiatedAt(f(X)=true, T) :- happensAt(up(X), T)", "full stop"),
    (RULE + "N > 1 N < 5.", "A comma or a full stop is missing"),
    (RULE + "N <= 5.", "Write =<"),
    (RULE + "N => 5.", "Write >="),
    (RULE + "N != 5.", "Write \\="),
    (RULE + "N > 1 && N < 5.", "Write a comma"),
    (RULE + "N > 1 and N < 5.", "Write a comma"),
    (RULE + "N > 1 or N < 5.", "Write ;"),
    (RULE + "1 < N < 5.", "two comparisons"),
    (RULE + "N > .5.", "0.5"),
    (RULE + "N > 5).", "never opened"),
    (RULE + "X = a.b.", "needs quotes"),
    (RULE + "N > , N < 5.", "A name, a number or a variable belongs here"),
    (RULE + "N > 1, .", "No condition follows this ','"),
    (RULE + "N > 1,", "ends with ','. Write a full stop"),
    (RULE + "N > 1,\nterminatedAt(f(X)=true, T) :- happensAt(up(X), T).", "ends with ','. Write a full stop"),
    ("capacity(b, 6), capacity(c, 7).", "A fact ends with a full stop"),
    (RULE + "N ≤ 5.", "Write =<"),
    (RULE + "N ≥ 5.", "Write >="),
    (RULE + "N ≠ 5.", "Write \\="),
    (RULE + "!holdsAt(on(X)=true, T).", "Write \\+ for 'not'"),
    (RULE + "¬holdsAt(on(X)=true, T).", "Write \\+ for 'not'"),
    ("initiatedAt(f(X)=true, T) <- happensAt(reading(X, N), T), N > 1.", "'<-'. Write :-"),
    ("initiatedAt(f(X)=true, T) ← happensAt(up(X), T).", "Write :-"),
    (RULE + "X = ‘a’.", "straight quotes"),
    (RULE + "X = 'a.", "quote is not closed"),
    ("# a comment", "Comments begin with %"),
    ("// a comment", "Comments begin with %"),
    ("/* a comment", "never closed"),
    ("initiatedAt (f(X)=true, T) :- happensAt(up(X), T).", "Remove the space"),
    ("InitiatedAt(f(X)=true, T) :- happensAt(up(X), T).", "small letter"),
    ("initiatedAt(f(X)=true, T) <- happensAt(up(X), T).", "Write :-"),
    ("initiatedAt(f(X)=true, T) :- happensAt(ping(), T).", "without brackets"),
    # Names
    ("initatedAt(f(X)=true, T) :- happensAt(up(X), T).", "Did you mean 'initiatedAt'?"),
    ("initiatesAt(f(X)=true, T) :- happensAt(up(X), T).", "Did you mean 'initiatedAt'?"),
    ("terminated_at(on(X)=true, T) :- happensAt(up(X), T).", "Did you mean 'terminatedAt'?"),
    ("intially(on(a)=true).", "Did you mean 'initially'?"),
    ("initiatedAt(f(X)=true, T) :- happenAt(up(X), T).", "Did you mean 'happensAt'?"),
    ("initiatedAt(f(X)=true, T) :- happens(up(X), T).", "Did you mean 'happensAt'?"),
    (RULE + "holds(on(X)=true, T).", "Did you mean 'holdsAt'?"),
    (LIST + "unionAll([A], I).", "Did you mean 'union_all'?"),
    (LIST + "union([A], I).", "Did you mean 'union_all'?"),
    (LIST + "intersection_all([A], I).", "Did you mean 'intersect_all'?"),
    (LIST + "intDurGreter(A, 5, I).", "Did you mean 'intDurGreater'?"),
    (LIST + "allen(durin, A, A, source, I).", "Did you mean 'during'?"),
    (RULE + "capasity(X, N).", "Did you mean 'capacity'?"),
    (RULE + "unheardOf(X).", "Define it, or give it in facts="),
    (RULE + "threshold(speedLimt, L), N > L.", "Did you mean 'speedLimit'?"),
    (RULE + "N > sqr(4).", "Did you mean 'sqrt'?"),
    (RULE + "on(X).", "Write holdsAt(on(...)=true, T)"),
    ("initiatedAt(speeding(X)=true, T) :- happensAt(start(speedng(X)=true), T).", "Did you mean 'speeding'?"),
    ("thresholdRange(speedLimt, 1, 2).", "Did you mean 'speedLimit'?"),
    # Arity and form
    ("initiatedAt(f(X)=true) :- happensAt(up(X), T).", "Write initiatedAt(F=V, T)"),
    ("initiatedAt(f(X), T) :- happensAt(up(X), T).", "Write f(X)=true"),
    ("initiatedAt(f(X)=true, T) :- happensAt(up(X)).", "Write happensAt(Event, T)"),
    ("initiatedAt(f(X)=true, T) :- happensAt(start(on(X)), T).", "Write start(on(X)=true)"),
    (RULE + "holdsAt(on(X), T).", "Write on(X)=true"),
    (RULE + "holdsAt(on(X, N)=true, T).", "on has 2 arguments here, but 1"),
    (RULE + "capacity(X).", "capacity has 1 argument here, but 2"),
    (RULE + "happensAt(reading(X), T).", "but 2"),
    ("initiatedAt(f(X)=true, T) :- happensAt(reading(X), T).", "its frame has 2 columns"),
    ("terminatedAt(on(X, Y)=true, T) :- happensAt(reading(X, Y), T).", "on has 2 arguments here, but 1"),
    (LIST + "union_all(A, I).", "Write union_all([I1, I2], I)"),
    ("fi(on(X)=true, off(X)=true, 5).", "another value of the same fluent"),
    ("fi(on(X)=true, on(X)=false, 0).", "positive number"),
    ("threshold(speedLimit, 80).", "given twice"),
    # Variables
    (RULE + "N > Limit.", "Limit is unbound"),
    ("initiatedAt(f(Unit)=true, T) :- happensAt(up(Unitt), T).", "Did you mean 'Unitt'?"),
    ("terminatedAt(on(Y)=true, T) :- happensAt(down(X), T).", "Y is unbound"),
    ("initiatedAt(f(X)=True, T) :- happensAt(up(X), T).", "write true"),
    (RULE + "holdsAt(on(X)=true, T2).", "T2 may lie after the time of the rule"),
    (RULE + "holdsAt(on(X)=true, t).", "The time of a condition is a variable"),
    ("initiatedAt(f(X)=true, T) :- holdsAt(on(X)=true, T).", "Add a happensAt"),
    (LIST + "union_all([A, B], I).", "B is not a list of intervals"),
    (LIST + "union_all([A], J).", "I is not a list of intervals"),
    # Text and numbers
    (RULE + "N > high.", "high is text, not a number"),
    (RULE + "N > '5'.", "is text, not a number"),
    (RULE + "N > speedLimit.", "threshold(speedLimit, X)"),
    (RULE + "X > 5.", "holds text"),
    (RULE + "1 / (N - 7) > 0.", "division by zero"),
    # Cycles
    ("holdsFor(f(X)=true, I) :- holdsFor(f(X)=true, I).", "has no meaning"),
    ("happensAt(a(X), T) :- happensAt(b(X), T). happensAt(b(X), T) :- happensAt(a(X), T).", "has no meaning"),
    ("terminatedAt(on(X)=true, T) :- happensAt(start(on(X)=true), T).", "holdsAt"),
    (RULE + "above(X, b). above(X, Y) :- capacity(X, Z), above(Z, Y).", "Give its answers as facts"),
    # Unsupported
    (RULE + "N > 1, !.", "Write (Test -> Then ; Else)"),
    (RULE + "findall(C, capacity(_, C), [5]).", "member(X, L)"),
    ("holdsFor(f=true, I) :- findall(J, holdsFor(on(_)=true, J), L), union_all(L, I).", "holdsFor(f(_)=true, I)"),
    (RULE + "setof(Y, capacity(Y, _), L).", "Write findall"),
    (RULE + "atom_length(X, 1).", "Python predicate"),
    (RULE + "holdsFor(on(X)=true, I).", "Write holdsAt"),
    (LIST + "happensAt(up(X), T), I = A.", "Use holdsFor"),
    ("holdsAt(f(X)=true, T) :- happensAt(up(X), T).", "Define a fluent with initiatedAt or holdsFor"),
    ("happensAt(up(a), 5).", "come in as data"),
    ("holdsFor(on(X)=true, I) :- holdsFor(busy(X)=true, I).", "not both"),
    ("initiatedAt(f(X)=true, T) :- initiatedAt(on(X)=true, T).", "start("),
    # Code
    (":- shell('touch intruder').", "cannot run code"),
    (":- initialization(halt).", "cannot run code"),
    (":- consult('other.prolog').", "cannot open files"),
    (":- ['other.prolog'].", "cannot open files"),
    (":- use_module('other.pl').", "cannot run code"),
    (RULE + "shell('touch intruder').", "cannot run code"),
    (RULE + "open('intruder', write, S).", "cannot run code"),
    (RULE + "assertz(seen(X)).", "cannot run code"),
    (RULE + "call(halt).", "cannot run code"),
    (RULE + "G = shell('touch intruder'), G.", "cannot run code"),
    (RULE + "'__import__'(os).", "cannot be a condition"),
    (RULE + "N > eval('open(\"intruder\", \"w\")').", "is not arithmetic"),
]  # fmt: skip

WARNINGS = [
    ("initiatedAt(f(X)=true, T) :- happensAt(dwon(X), T).", "no event 'dwon'. Did you mean 'down'?"),
    ("initiatedAt(f(X)=true, T) :- happensAt(readng(X, _), T).", "Did you mean 'reading'?"),
    ("initiatedAt(f(X)=true, T) :- happensAt(unseen(X), T).", "the data has no event 'unseen'."),
    (RULE + "holdsAt(onn(X)=true, T).", "Did you mean 'on'?"),
    (RULE + "holdsAt(on(X)=ture, T).", "Did you mean 'true'?"),
    (RULE + "happensAt(on(X), T).", "start(on(...)=true)"),
    ("terminatedAt(onn(X)=true, T) :- happensAt(down(X), T).", "Did you mean 'on'?"),
    ("terminatedAt(on(X)=ture, T) :- happensAt(down(X), T).", "Did you mean 'true'?"),
    ("running(X, T) :- holdsAt(on(X)=true, T).", "no rule uses running"),
    ("preProcessing(Q) :- assertz(seen(Q)).", "preProcessing is never called"),
    (RULE + "a = b.", "can never succeed"),
    ("initiatedAt(f(X)=true, T) :- happensAt(reading(X, '7'), T).", "never equals"),
    ("initiatedAt(f(X)=true, T) :- happensAt(tag(X, 5), T).", "never equals"),
    (RULE + "N = '7'.", "never equals"),
    (RULE + "N == seven.", "never equals"),
    ("initiatedAt(f(Unit)=true, T) :- happensAt(up(Unit), T), holdsAt(on(Untit)=true, T).", "Did you mean 'Unit'?"),
    ("grounding(onn(X)=true) :- capacity(X, _).", "Did you mean 'on'?"),
    ("grounding(on(X)=ture) :- capacity(X, _).", "Did you mean 'true'?"),
]


def attempt(mistake):
    return cerlab.recognize(cerlab.Rules(RIGHT + mistake), stream(EVENTS))


@pytest.mark.parametrize(("mistake", "advice"), ERRORS)
def test_errors(mistake, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cerlab.RuleError, match=re.escape(advice)) as caught:
        attempt(mistake)
    assert caught.value.line == 4
    assert mistake[:60] in str(caught.value) or caught.value.column > 80
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("mistake", "advice"), WARNINGS)
def test_warnings(mistake, advice):
    with pytest.warns(cerlab.CerlabWarning, match=f"line 4: .*{re.escape(advice)}") as caught:
        result = attempt(mistake)
    assert [str(warning.message) for warning in caught] == result.notes


def test_a_rerun_warns_of_a_mistake_in_its_new_rules():
    with pytest.warns(cerlab.CerlabWarning, match="Did you mean 'down'"):
        attempt("").rerun(rules=RIGHT.replace("down", "dwon"))


def test_a_syntax_error_shows_file_line_column_and_caret(tmp_path):
    (tmp_path / "mine.prolog").write_text("a(1).\nb(2).\nc(3 :- a(1).\n")
    with pytest.raises(cerlab.RuleError) as caught:
        cerlab.Rules.read(tmp_path / "mine.prolog")
    assert str(caught.value).splitlines() == [
        "mine.prolog, line 3, column 5: Unexpected ':-'. A comma or a closing ) is missing before it.",
        "    c(3 :- a(1).",
        "        ^",
    ]


def test_a_missing_full_stop_is_shown_where_it_belongs():
    with pytest.raises(cerlab.RuleError, match="full stop") as caught:
        cerlab.Rules("a(1) % one\n\n\nb(2).")
    assert (caught.value.line, caught.value.column) == (1, 5)


def test_an_unclosed_bracket_is_traced_to_its_line():
    with pytest.raises(cerlab.RuleError, match=r"The happensAt\( on line 2 is still open"):
        cerlab.Rules("happensAt(e(X), T) :-\n  happensAt(up(X, T),\n  unit(X).")


def test_files_that_cannot_be_read_are_named(tmp_path):
    (tmp_path / "old.txt").write_bytes("% café".encode("latin-1"))
    for path, cause in [("absent.prolog", "absent.prolog"), ("old.txt", "UTF-8"), ("", "no .prolog or .pl file")]:
        with pytest.raises(cerlab.CerlabError, match=cause):
            cerlab.Rules.read(tmp_path / path)


def test_a_folder_is_read_without_its_hidden_copies(tmp_path):
    for name in ("rules.prolog", ".ipynb_checkpoints/rules-checkpoint.prolog"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\ufeff" + RIGHT, encoding="utf-8", newline="\r\n")
    assert cerlab.Rules.read(tmp_path, tmp_path / "rules.prolog").text == RIGHT


def test_facts_must_fit_their_predicate():
    limited = cerlab.Rules(RULE + "limit(X, L), N > L.")
    with pytest.raises(cerlab.RuleError, match="its frame has 1 column"):
        cerlab.recognize(limited, stream(EVENTS), facts={"limit": pl.DataFrame({"limit": [1]})})
    with pytest.raises(cerlab.RuleError, match="Did you mean 'limits'"):
        cerlab.recognize(limited, stream(EVENTS), facts={"limits": pl.DataFrame({"x": ["a"], "limit": [1]})})


@pytest.mark.parametrize(
    ("params", "advice"),
    [({"speedLimt": 1}, "Did you mean 'speedLimit'"), ({"speedLimit": None}, "must be a number"), ([1], "mapping")],
)
def test_bad_parameters(params, advice):
    with pytest.raises(cerlab.CerlabError, match=advice):
        cerlab.recognize(cerlab.Rules(RIGHT), stream(EVENTS), params=params)


@pytest.mark.parametrize("predicate", [3, lambda n: n.no_such_method(), lambda n: 1 / 0, lambda n: n + 1, lambda: True])
def test_a_bad_python_predicate_is_named(predicate):
    with pytest.raises(cerlab.CerlabError, match="mine"):
        cerlab.recognize(cerlab.Rules(RULE + "mine(N).", predicates={"mine": predicate}), stream(EVENTS))


def doubling(step):
    """Helpers that double something thirty times."""
    return RULE + "h30(N, _). h0(A, A). " + " ".join(f"h{n + 1}(A, B) :- {step.format(h=f'h{n}')}." for n in range(30))


TOO_LARGE = {
    "characters": "%" * (rules.MAX_CHARACTERS + 1),
    "nested more than": f"a({'f(' * 50_000}x{')' * 50_000}).",
    "nested more than ": RULE + "\\+ " * 50_000 + "N > 1.",
    "nested more than  ": RULE + "N > 1" + "+1" * 500 + ".",
    "alternatives": RULE + "(N > 1 ; N < 1), " * 30 + "true.",
    "too large": doubling("{h}(A, C), {h}(C, B)"),
    "parts": doubling("{h}(f(A, A), B)"),
    "helpers nest": RULE + "h0(N). " + " ".join(f"h{n}(N) :- h{n + 1}(N)." for n in range(unfold.MAX_CALL_DEPTH + 5)),
}


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_input_past_a_limit_is_refused(limit):
    with pytest.raises(cerlab.RuleError, match=limit.strip()):
        cerlab.Rules(TOO_LARGE[limit])


def test_a_clause_past_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(parser, "MAX_TOKENS", 500)
    assert len(cerlab.Rules("a(1). " * 500).program.facts["a", 1]) == 500
    with pytest.raises(cerlab.RuleError, match="over 500 names and marks"):
        cerlab.Rules(f"a({list(range(300))}).")


@pytest.mark.parametrize("value", ["1e308", "1e-323", "inf", "0", "-5", "9" * 300])
def test_any_number_makes_a_usable_parameter(value):
    parameter = cerlab.Rules(f"threshold(a, {value}).").parameters["a"]
    assert parameter.low < parameter.high
    assert parameter.step > 0


def test_input_near_the_limits_is_run():
    depth = terms.MAX_DEPTH - 10
    deep = f"deep({'f(' * depth}x{')' * depth})."
    assert attempt(f"{RULE} deep(_), member(N, {list(range(2_000))}), {'N > 0, ' * 200} true. {deep}")["f"].height == 1


@pytest.mark.parametrize("clause", ["initially(f(a)=true).", "threshold(other, 3)."])
def test_a_clause_after_a_rule_that_ends_with_a_comma(clause):
    with pytest.raises(cerlab.RuleError, match="end line 4 with a full stop, not a comma"):
        cerlab.Rules(f"{RIGHT}{RULE}N > 1,\n\n{clause}")
