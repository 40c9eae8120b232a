"""The text of one rule in the short form, cut into words."""

import re
from dataclasses import replace
from typing import NamedTuple

from cerlab.calculus.language.terms import Place

MAX_WORDS = 400
KEYWORDS = ("when", "until", "for", "and", "or", "not")

_WORD = re.compile(
    r"""(?P<blank>\s+|%[^\n]*|/\*[\s\S]*?\*/)
    |(?P<clock>[0-9]+:[0-9:]+)
    |(?P<number>[0-9]+(_[0-9]+)*(\.[0-9]+)?([eE][+-]?[0-9]+)?(?!\w|\.[0-9]))
    |(?P<duration>[0-9](\w|\.[0-9])*)
    |(?P<name>[^\W\d]\w*)
    |(?P<quoted>'([^'\\\n]|\\.|'')*'|"([^"\\\n]|\\.|"")*")
    |(?P<mark>=:=|=\\=|[<>=!\\]=|=[<>]|<>|\*\*|&&|\|\||\\\+|:-|.)""",
    re.VERBOSE,
)


class Word(NamedTuple):
    """`kind` is the name of a group of `_WORD`, "keyword", or "end" after the last word."""

    kind: str
    text: str
    place: Place
    is_spaced: bool  # Whether a blank stands before it.


def words_of(text: str, place: Place) -> list[Word]:
    """The words of a rule that begins at a place."""
    words, is_spaced, after_last = [], False, place
    for match in _WORD.finditer(text):
        kind, spelt = str(match.lastgroup), match[0]
        if kind != "blank":
            words.append(Word("keyword" if spelt in KEYWORDS else kind, spelt, place, is_spaced))
        if len(words) > MAX_WORDS:
            raise place.error(f"This rule has over {MAX_WORDS} words and marks. Give its parts names of their own.")
        is_spaced, place = kind == "blank", _after(spelt, place)
        after_last = after_last if is_spaced else place
    return [*words, Word("end", "", after_last, is_spaced)]


def _after(spelt: str, place: Place) -> Place:
    if "\n" not in spelt:
        return replace(place, column=place.column + len(spelt))
    return replace(place, line=place.line + spelt.count("\n"), column=len(spelt) - spelt.rfind("\n"))
