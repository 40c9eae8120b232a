"""Rule text to clauses."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedInput

from cerlab.calculus.language.diagnosis import diagnosis
from cerlab.calculus.language.literals import number, seconds, unquoted
from cerlab.calculus.language.short.reader import read_rule
from cerlab.calculus.language.terms import MAX_DEPTH, TOO_DEEP, Clause, Compound, Place, Term, Var

MAX_TOKENS = 100_000
DIRECTIVE = ":-"


def normalized(text: str) -> str:
    """The text as its places count it."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse(text: str, source: str = "", *, at: Place | None = None) -> list[Clause]:
    """The clauses of a rule text. A directive is a clause whose head is `DIRECTIVE`.

    Text that stands for something else, as the expansion of a short rule does, is all `at` that one's place.
    """
    text = normalized(text)
    reading: Any = _lark().parse_interactive(text)
    last: Token | None = None
    read: list[Token] = []
    brackets: list[Token] = []
    length = 0
    try:
        for token in reading.lexer_thread.lex(reading.parser_state):
            reading.feed_token(token)
            last = token
            length = 0 if token.type in ("END", "SHORT") else length + 1
            if token.type in ("FUNCTOR", "LIST", "LPAR"):
                brackets.append(token)
            elif token.type in ("RPAR", "RSQB"):
                opening = brackets.pop()
                while read[-1] is not opening:
                    read.pop()
            read.append(token)
            if not length:
                read.clear()
            # No term within the limit of nesting needs so tall a stack, so there is no need to read on.
            if length > MAX_TOKENS or len(reading.parser_state.state_stack) > 20 * MAX_DEPTH:
                too_long = f"This clause has over {MAX_TOKENS:,} names and marks. Give large tables as facts."
                place = Place(source, token.line or 0, token.column or 0, text)
                raise place.error(too_long if length > MAX_TOKENS else TOO_DEEP)
        written = reading.feed_eof(last).children
    except UnexpectedInput as fault:
        position, problem = diagnosis(fault, text, read, brackets, reading.accepts())
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        raise Place(source, line, column, text).error(problem) from None
    return [_clause(_Builder(text, source, at), tree) for tree in written]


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

    def __init__(self, text: str, source: str, at: Place | None) -> None:
        self.text, self.source, self.at = text, source, at
        self.variables: dict[str, Var] = {}
        self.first: Token | None = None
        self.durations: list[Place] = []

    def place(self, token: Token) -> Place:
        if self.first is None or (token.start_pos or 0) < (self.first.start_pos or 0):
            self.first = token
        return self.at or Place(self.source, token.line or 0, token.column or 0, self.text)

    def clause(self, head: Term, *rest: Any) -> Clause:
        *neck_and_body, full_stop = rest
        _, body = neck_and_body or (None, "true")
        return self._ending_at(full_stop, head, body)

    def short(self, token: Token) -> Clause:
        return read_rule(str(token), self.place(token))

    def directive(self, neck: Token, *rest: Any) -> Clause:
        self.place(neck)
        *declaration, body, full_stop = rest
        return self._ending_at(full_stop, DIRECTIVE, Compound(str(*declaration), [body]) if declaration else body)

    def _ending_at(self, full_stop: Token, head: Term, body: Term) -> Clause:
        assert self.first is not None
        text = self.text[self.first.start_pos : full_stop.end_pos]
        return Clause(head, body, self.place(self.first), text, durations=tuple(self.durations))

    def infix(self, *parts: Any) -> Term:
        if len(parts) == 1:
            return parts[0]  # type: ignore[no-any-return]
        operands, operator = parts[::2], parts[1]
        return Compound(str(operator), operands, self.place(operator))

    conjunction = disjunction = infix

    def prefix(self, operator: Token, operand: Term) -> Term:
        place = self.place(operator)
        if operator in ("+", "-") and isinstance(operand, int | float):
            return -operand if operator == "-" else operand
        return Compound("\\+" if operator == "not" else str(operator), [operand], place)

    def number(self, token: Token) -> Term:
        self.place(token)
        return number(token.replace("_", ""))

    def duration(self, token: Token) -> Term:
        self.durations.append(self.place(token))
        return seconds(token, self.place(token))

    def variable(self, token: Token) -> Term:
        self.place(token)
        return Var() if token == "_" else self.variables.setdefault(str(token), Var(str(token)))

    def atom(self, token: Token) -> Term:
        if token[0].isupper():  # The grammar knows only the Latin capitals.
            return self.variable(token)
        self.place(token)
        return math.inf if token == "inf" else unquoted(str(token), self.place(token))

    def items(self, *parts: Any) -> tuple[Term, ...]:
        return parts[::2]

    def compound(self, functor: Token, args: tuple[Term, ...]) -> Term:
        return Compound(unquoted(functor[:-1], self.place(functor)), args, self.place(functor))

    def listing(self, bracket: Token, items: tuple[Term, ...] = ()) -> Term:
        return Compound("[]", items, self.place(bracket))

    def open_listing(self, bracket: Token, items: tuple[Term, ...], tail: Term) -> Term:
        return Compound("[|]", [*items, tail], self.place(bracket))
