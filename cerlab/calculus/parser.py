"""Rule text to clauses."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from cerlab.calculus.terms import Clause, Compound, Place, Term, Var

MAX_CHARACTERS = 5_000_000
DIRECTIVE = ":-"

# What people type from other languages, and what to write here.
_SLIPS = {
    "<=": "Write =< for 'at most'.",
    "=>": "Write >= for 'at least'.",
    "!=": "Write \\= for 'differs from', or =\\= between numbers.",
    "&&": "Write a comma for 'and'.",
    "||": "Write ; for 'or'.",
    "<-": "Write :- between a head and its body.",
    "#": "Comments begin with %.",
    "/*": "This comment is never closed with */.",
    "'": "This quote is not closed on its line.",
    '"': "This quote is not closed on its line.",
    "‘": "Use straight quotes, not curly ones.",
    "“": "Use straight quotes, not curly ones.",
}


def parse(text: str, source: str = "") -> list[Clause]:
    """The clauses of a rule text. A directive is a clause whose head is `DIRECTIVE`."""
    if len(text) > MAX_CHARACTERS:
        raise Place(source).error(f"A rule text may have {MAX_CHARACTERS:,} characters. Give large tables as facts=.")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        written = _lark().parse(text).children
    except UnexpectedInput as fault:
        raise _syntax_error(fault, text, source) from None
    return [_clause(_Builder(text, source), tree) for tree in written]


def number(text: str) -> Term:
    """The number that `text` spells. With a leading zero it is an identifier, so 007 is not 7."""
    if re.match(r"[+-]?0\d", text) or len(text) > 400:
        return text
    return int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)


@cache
def _lark() -> Lark:
    return Lark.open(str(Path(__file__).with_name("grammar.lark")), parser="lalr")


def _clause(builder: "_Builder", tree: Any) -> Clause:
    """Walks the tree with a stack of its own, since nesting is only measured as terms are built."""
    order, pending = [], [tree]
    while pending:
        order.append(node := pending.pop())
        pending += [child for child in node.children if not isinstance(child, Token)]
    built: dict[int, Any] = {}
    for node in reversed(order):
        children = [child if isinstance(child, Token) else built.pop(id(child)) for child in node.children]
        built[id(node)] = getattr(builder, node.data)(*children)
    return built[id(tree)]  # type: ignore[no-any-return]


class _Builder:
    """One method for each rule of the grammar, for one clause."""

    def __init__(self, text: str, source: str) -> None:
        self.text, self.source = text, source
        self.variables: dict[str, Var] = {}
        self.first: Token | None = None

    def place(self, token: Token) -> Place:
        if self.first is None or (token.start_pos or 0) < (self.first.start_pos or 0):
            self.first = token
        return Place(self.source, token.line or 0, token.column or 0, self.text)

    def clause(self, head: Term, *rest: Any) -> Clause:
        assert self.first is not None
        text = self.text[self.first.start_pos : rest[-1].end_pos]
        return Clause(head, rest[1] if len(rest) > 1 else "true", self.place(self.first), text)

    def directive(self, neck: Token, *rest: Any) -> Clause:
        self.place(neck)
        return self.clause(DIRECTIVE, neck, Compound(str(rest[0]), [rest[1]]) if len(rest) > 2 else rest[0], rest[-1])

    def infix(self, *parts: Any) -> Term:
        if len(parts) == 1:
            return parts[0]  # type: ignore[no-any-return]
        return Compound(str(parts[1]), parts[::2], self.place(parts[1]))

    conjunction = disjunction = infix

    def prefix(self, operator: Token, operand: Term) -> Term:
        place = self.place(operator)
        if operator in ("+", "-") and isinstance(operand, int | float):
            return -operand if operator == "-" else operand
        return Compound("\\+" if operator == "not" else str(operator), [operand], place)

    def number(self, token: Token) -> Term:
        self.place(token)
        return number(str(token))

    def variable(self, token: Token) -> Term:
        self.place(token)
        return Var() if token == "_" else self.variables.setdefault(str(token), Var(str(token)))

    def atom(self, token: Token) -> Term:
        if token[0].isupper():  # The grammar knows only the Latin capitals.
            return self.variable(token)
        self.place(token)
        return math.inf if token == "inf" else _unquoted(str(token))

    def items(self, *parts: Any) -> tuple[Term, ...]:
        return parts[::2]

    def compound(self, functor: Token, args: tuple[Term, ...]) -> Term:
        return Compound(_unquoted(functor[:-1]), args, self.place(functor))

    def listing(self, bracket: Token, items: tuple[Term, ...] = ()) -> Term:
        return Compound("[]", items, self.place(bracket))

    def open_listing(self, bracket: Token, items: tuple[Term, ...], tail: Term) -> Term:
        return Compound("[|]", [*items, tail], self.place(bracket))


def _unquoted(name: str) -> str:
    if name[0] not in "'\"":
        return name
    escapes = {"n": "\n", "t": "\t"}
    return re.sub(rf"\\(.)|{name[0] * 2}", lambda m: escapes.get(m[1], m[1] or name[0]), name[1:-1])


def _syntax_error(fault: UnexpectedInput, text: str, source: str) -> Exception:
    token = fault.token if isinstance(fault, UnexpectedToken) else None
    position = fault.pos_in_stream or 0
    before, after = text[:position], text[position:]
    expected = fault.interactive_parser.accepts() if fault.interactive_parser else set()
    slips = (hint for slip, hint in _SLIPS.items() if after.startswith(slip) or slip == before[-1:] + after[:1])
    advice = next(slips, "")
    problem = f"Unexpected {str(token) if token else after[:1]!r}."
    if token is not None and token.type == "$END":
        problem, position = "The text ends in the middle of a clause.", token.end_pos or len(text)
    if advice:
        pass
    elif after.startswith("(") and re.search(r"\w[ \t]+$", before[-80:]):
        advice = "Remove the space between the name and its bracket."
    elif after.startswith("(") and re.search(r"\b[A-Z_]\w*$", before[-80:]):
        advice = "A name before a bracket begins with a small letter; capitals are variables."
    elif expected & {"RPAR", "RSQB"}:
        advice = f"A comma or a closing {')' if 'RPAR' in expected else ']'} is missing before it."
    elif "END" in expected:
        advice = "A comma or a full stop is missing before it, or a bracket is closed twice."
    else:
        advice = "A name, a number or a variable belongs here."
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return Place(source, line, column, text).error(f"{problem} {advice}")
