"""Reads one rule in the short form. The methods run from the loosest operator to the tightest."""

import re
from collections.abc import Callable
from dataclasses import replace

from cerlab.calculus.language.literals import number, seconds, unquoted
from cerlab.calculus.language.short.syntax import (
    CALENDAR,
    FUNCTIONS,
    WINDOWS,
    Calculation,
    Comparison,
    Daily,
    Logic,
    Name,
    Number,
    Part,
    ShortRule,
    Stretch,
    Window,
    function_meant,
)
from cerlab.calculus.language.short.words import KEYWORDS, Word, words_of
from cerlab.calculus.language.terms import Compound, Place, RuleError, Term, Var
from cerlab.core.errors import in_words

MAX_NESTING = 25
_SPELLINGS = {"<": "<", ">": ">", "<=": "<= =< ≤", ">=": ">= ≥", "=": "= == =:=", "!=": "!= \\= =\\= <> ≠"}
_COMPARISONS = {spelling: operator for operator, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_DAYS = {"monday": 1, "tuesday": 2, "wednesday": 3, "thursday": 4, "friday": 5, "saturday": 6, "sunday": 7}

# What people type in place of a word of the short form, and what to write.
_SLIPS = {
    "&& & , AND And while but": "Write 'and'.",
    "|| | ; OR Or": "Write 'or'.",
    "! ~ \\+ NOT Not": "Write 'not'.",
    "=>": "Write >= for 'at least'.",
    "is above below over under between": "Compare with < <= = != >= or >, as in 3 < flow < 5.",
    "during within in": "Write 'for 30m' for a condition that lasts, or count(event, 30m) for a window.",
    "unless": "Write 'and not'.",
    "till": "Write 'until'.",
    "for": "One 'for' follows a whole condition. To wait on a part, give that part a rule of its own.",
    "when until": "Write: name when Condition for D until Condition for D.",
    "# //": "Comments begin with %.",
    "' \"": "This quote is not closed on its line.",
    "‘ ’ “ ”": "Use straight quotes, not curly ones.",
    ")": "This bracket was never opened.",
}
_ADVICE = {word: advice for words, advice in _SLIPS.items() for word in words.split()}


def read_rule(text: str, place: Place) -> ShortRule:
    """The rule whose `text` begins at a `place`."""
    return _Reader(text, place).rule()


class _Reader:
    def __init__(self, text: str, place: Place) -> None:
        self.text, self.place = text, place
        self.words, self.at, self.depth = words_of(text, place), 0, 0

    @property
    def word(self) -> Word:
        """The next word."""
        return self.words[self.at]

    def take_unquoted(self) -> str:
        """Takes the next word, without its quotes."""
        word = self.take()
        return unquoted(word.text, word.place)

    def take(self) -> Word:
        self.at += 1
        return self.words[self.at - 1]

    def takes(self, *texts: str) -> bool:
        """Whether the next word is one of these. If so, it is taken."""
        is_there = self.word.text in texts
        self.at += is_there
        return is_there

    def expect(self, text: str, advice: str) -> None:
        if not self.takes(text):
            raise self.unexpected(advice)

    def since(self, first: int) -> tuple[str, Place]:
        """The text and the place of the words from the `first` on."""
        words = self.words[first : self.at]
        return "".join(" " * word.is_spaced + word.text for word in words).strip(), words[0].place

    def unexpected(self, advice: str) -> RuleError:
        word = self.word
        if word.kind == "clock":
            advice = f"Write hour >= 22 for the hour, or daily('{word.text}') for the moment."
        elif word.text == "." and self.words[self.at + 1].kind != "end":
            advice = "Write a digit before a decimal point, as in 0.5, and a space or a new line after a full stop."
        elif word.text == "," and self.is_between_digits:
            advice = "A number has no comma. Write 3000 for thousands, and 0.5 for decimals."
        found = "The rule ends too early." if word.kind == "end" else f"Unexpected {word.text[:40]!r}."
        return word.place.error(f"{found} {advice}")

    @property
    def is_between_digits(self) -> bool:
        """Whether the next word touches a number on both sides."""
        before, word, after = self.words[self.at - 1 : self.at + 2]
        return before.kind == after.kind == "number" and not (word.is_spaced or after.is_spaced)

    def rule(self) -> ShortRule:
        name = self.take().text
        if name[0].isupper() or name[0] == "_":
            raise self.place.error(f"A rule's name begins with a small letter. Write {_decapitalized(name)}.")
        if name in (*KEYWORDS, *CALENDAR, "true", "false"):
            raise self.place.error(f"{name} is a word of the short form. Give the rule another name.")
        self.expect("when", "Write: name when Condition.")
        when = self.stretch()
        until = self.stretch() if self.takes("until") else None
        self.full_stop()
        head = Compound("holdsFor", [Compound("=", [Compound(name, [Var("Entity")]), "true"]), Var("I")])
        durations = tuple(word.place for word in self.words if word.kind == "duration")
        return ShortRule(head, "true", self.place, self.text, name, when, until, durations=durations)

    def full_stop(self) -> None:
        word, last = self.word, self.words[self.at - 1]
        if word.text == "." and self.words[self.at + 1].kind == "end":
            return
        begins_clause = word.kind == "name" and word.text not in _ADVICE and word.place.line > last.place.line
        if word.kind == "end" or begins_clause:
            is_percent = re.search(rf"\b{re.escape(last.text)} ?%", self.text) and last.kind == "number"
            hint = " A % begins a comment, so write a share as 0.1." if is_percent else ""
            after_last = replace(last.place, column=last.place.column + len(last.text))
            raise after_last.error(f"A full stop is missing here.{hint}")
        if word.text in ("and", "or"):
            raise self.unexpected(_ADVICE["for"])
        if word.kind == "name" and last.kind == "number" and word.text not in _ADVICE:
            raise self.unexpected("A number has no unit here, and a duration is one word, as in 30m.")
        otherwise = "Join conditions with 'and' or 'or'. A name with spaces or marks in it needs quotes."
        raise self.unexpected(_ADVICE.get(word.text, otherwise))

    def stretch(self) -> Stretch:
        condition = self.either()
        return Stretch(condition, self.length() if self.takes("for") else None)

    def length(self) -> Number | Name:
        advice = "A duration belongs here, such as 30m, 2h or 3d, or the name of a threshold."
        if self.word.kind == "quoted":
            raise self.unexpected("Write a duration without quotes, as in 30m.")
        if self.word.kind not in ("number", "duration", "name") or self.words[self.at + 1].text == "(":
            raise self.unexpected(advice)
        if self.word.kind == "number" and self.words[self.at + 1].text in ("s", "m", "min", "minutes", "h", "hours"):
            spelt = self.word.text + self.words[self.at + 1].text
            raise self.word.place.error(f"A duration is one word. Write {spelt}.")
        length = self.primary()
        assert isinstance(length, Number | Name)
        return length

    def either(self) -> Part:
        return self.joined("or", self.both)

    def both(self) -> Part:
        return self.joined("and", self.negation)

    def joined(self, operator: str, operand: Callable[[], Part]) -> Part:
        first, operands = self.at, [operand()]
        while self.takes(operator):
            operands.append(operand())
        return Logic(*self.since(first), operator, tuple(operands)) if operands[1:] else operands[0]

    def negation(self) -> Part:
        first = self.at
        if not self.takes("not"):
            return self.comparison()
        operand = self.nested(self.negation)
        return Logic(*self.since(first), "not", (operand,))

    def comparison(self) -> Part:
        """3 < flow < 5 is two comparisons."""
        first = left_first = self.at
        left, chain = self.sum(), []
        while self.word.text in _COMPARISONS:
            operator, right_first = _COMPARISONS[self.take().text], self.at
            right = self.sum()
            chain.append(Comparison(*self.since(left_first), operator, _with_days_as_numbers(left, right)))
            left, left_first = right, right_first
        if chain[1:]:
            return Logic(*self.since(first), "and", tuple(chain))
        return chain[0] if chain else left

    def sum(self) -> Part:
        return self.from_the_left(("+", "-"), self.product)

    def product(self) -> Part:
        return self.from_the_left(("*", "/"), self.signed)

    def from_the_left(self, operators: tuple[str, ...], operand: Callable[[], Part]) -> Part:
        first, left = self.at, operand()
        while self.word.text in operators:
            operator, right = self.take().text, operand()
            left = Calculation(*self.since(first), operator, (left, right))
        return left

    def signed(self) -> Part:
        first = self.at
        if self.word.text in ("-", "+"):
            operator, operand = self.take().text, self.nested(self.signed)
            return Calculation(*self.since(first), operator, (operand,))
        base = self.primary()
        if not self.takes("**", "^"):
            return base
        exponent = self.nested(self.signed)
        return Calculation(*self.since(first), "**", (base, exponent))

    def nested(self, read: Callable[[], Part]) -> Part:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.word.place.error(f"This is nested over {MAX_NESTING} deep. Give its parts names of their own.")
        part = read()
        self.depth -= 1
        return part

    def primary(self) -> Part:
        word = self.word
        if self.takes("("):
            inner = self.nested(self.either)
            self.close()
            return inner
        if word.kind == "number":
            self.take()
            return Number(word.text, word.place, _finite(word))
        if word.kind == "duration":
            self.take()
            return Number(word.text, word.place, seconds(word.text, word.place))
        return self.call() if self.is_call else self.name()

    @property
    def is_call(self) -> bool:
        """Whether the next words begin one of the short form's own functions."""
        return self.word.text in (*WINDOWS, *FUNCTIONS, "daily") and self.words[self.at + 1].text == "("

    def close(self) -> None:
        self.expect(")", _ADVICE.get(self.word.text, "A closing ) is missing before it."))

    def call(self) -> Part:
        first, function, _ = self.at, self.take().text, self.take()
        if function == "daily":
            if self.word.kind != "quoted":
                raise self.word.place.error("Write the time of day in quotes, as in daily('10:00').")
            time = self.take_unquoted()
            self.close()
            return Daily(*self.since(first), time)
        if function in FUNCTIONS:
            operand = self.nested(self.either)
            self.close()
            return Calculation(*self.since(first), function, (operand,))
        form = f"{function} takes one name and a duration, as in {function}(flow, 7d)."
        if self.word.kind not in ("name", "quoted") or self.is_call:
            raise self.unexpected(form)
        subject = self.name()
        if self.word.text in _COMPARISONS and function == "count":
            raise self.unexpected(f"{form} To count a condition, give it a rule: high when flow > 5. Then count high.")
        self.expect(",", form)
        length = self.length()
        self.expect(")", form)
        return Window(*self.since(first), function, subject, length)

    def name(self) -> Name:
        first, word = self.at, self.word
        if word.kind not in ("name", "quoted"):
            is_slip = word.text in _ADVICE and word.text not in (*KEYWORDS, ")", ",")
            raise self.unexpected(_ADVICE[word.text] if is_slip else "A name or a number belongs here.")
        name, args = self.take_unquoted(), list[Term]()
        if self.word.text == "(" and not self.word.is_spaced:
            while self.takes("," if args else "("):
                args.append(self.argument(name))
            self.close()
        return Name(*self.since(first), name, tuple(args), word.kind == "quoted")

    def argument(self, name: str) -> Term:
        """A constant that follows the entity, or _ for any."""
        word = self.word
        meant = function_meant(name)
        if word.kind == "duration":
            raise word.place.error(f"There is no function {name}.{meant or f' There are {in_words(WINDOWS)}.'}")
        if self.takes("_"):
            return Var()
        if word.kind == "name" and (word.text[0].isupper() or word.text[0] == "_"):
            advice = f"Write {name}, as the entity goes without saying, or quote a name: {name}('{word.text}')."
            raise word.place.error(f"The short form has no variables. {advice}")
        if word.kind not in ("name", "quoted", "number"):
            raise self.unexpected(f"A name or a number belongs here.{meant}")
        self.take()
        return number(word.text) if word.kind == "number" else unquoted(word.text, word.place)


def _with_days_as_numbers(*sides: Part) -> tuple[Part, ...]:
    """Beside weekday, monday is 1."""
    if not any(side.text == "weekday" for side in sides):
        return sides
    days = [_DAYS.get(side.name.lower()) if isinstance(side, Name) else None for side in sides]
    return tuple(Number(side.text, side.place, day) if day else side for side, day in zip(sides, days, strict=True))


def _finite(word: Word) -> float:
    value = float(word.text)
    if value == float("inf"):
        raise word.place.error("This number is too large.")
    return int(value) if word.text.replace("_", "").isdigit() and value < 2**51 else value


def _decapitalized(name: str) -> str:
    letters = name.lstrip("_") or "name"
    return letters[0].lower() + letters[1:]
