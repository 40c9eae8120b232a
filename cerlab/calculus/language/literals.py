"""Numbers, durations and quoted names, as rules spell them."""

import re
import sys

from cerlab.calculus.language.terms import Place, Term
from cerlab.core.errors import DataError
from cerlab.core.time import to_timedelta

NUMBER = r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?"

_ESCAPE = r"\\(x[0-9a-fA-F]+\\?|[0-7]+\\?|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|c\s*|\n[^\S\n]*|.)"
_CHARACTERS = dict(zip("abefnrstv\\'\"`", "\a\b\x1b\f\n\r \t\v\\'\"`", strict=True)) | {"c": "", "\n": ""}
_SURROGATES = range(0xD800, 0xE000)


def number(text: str) -> Term:
    """The number that `text` spells. With a leading zero it is an identifier, so 007 is not 7."""
    if re.match(r"[+-]?0\d", text) or len(text) > 300:
        return text
    return int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)


def seconds(text: str, place: Place) -> float:
    """The seconds in a duration such as 30m or 1h30m."""
    try:
        length = to_timedelta(str(text), "A duration").total_seconds()
    except DataError as error:
        raise place.error(
            f"{error} Other numbers have no unit, and a name that begins with a digit needs quotes."
        ) from None
    return int(length) if length.is_integer() else length


def unquoted(name: str, place: Place) -> str:
    """The name without its quotes, and with its escapes read as SWI-Prolog reads them."""
    quote = name[0]
    if quote not in "'\"":
        return name
    return re.sub(rf"{_ESCAPE}|{quote * 2}", lambda match: _escaped(match[0], place), name[1:-1])


def _escaped(escape: str, place: Place) -> str:
    kind, rest = escape[1], escape[2:].rstrip("\\")
    if kind in _CHARACTERS:
        return _CHARACTERS[kind]
    if kind in "01234567":
        code = int(kind + rest, 8)
    elif rest:
        code = int(rest, 16)
    else:
        raise place.error(f"{escape} has no meaning in quotes. Write a backslash as \\\\.")
    if code > sys.maxunicode or code in _SURROGATES:
        raise place.error(f"{escape} is no character.")
    return chr(code)
