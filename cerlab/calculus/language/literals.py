"""Numbers, durations and quoted names, as rules spell them."""

import re

from cerlab.calculus.language.terms import Place, Term
from cerlab.core.errors import DataError
from cerlab.core.time import to_timedelta

NUMBER = r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?"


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
        raise place.error(f"{error} A name that begins with a digit needs quotes.") from None
    return int(length) if length.is_integer() else length


def unquoted(name: str) -> str:
    if name[0] not in "'\"":
        return name
    escapes = {"n": "\n", "t": "\t"}
    return re.sub(rf"\\(.)|{name[0] * 2}", lambda m: escapes.get(m[1], m[1] or name[0]), name[1:-1])
