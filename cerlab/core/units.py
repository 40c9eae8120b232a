"""Units as files spell them, converted by Pint."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from cerlab.core.errors import DataError

if TYPE_CHECKING:
    import pint

_LONGEST_LABEL = 60
# To Pint, C is the coulomb and F the farad. In a label that says nothing else, they are degrees.
_TEMPERATURE = re.compile(r"(?:°|deg(?:rees?)?)?[\s_]*(?:(k)(?:elvins?)?|(c)(?:elsius)?|(f)(?:ahrenheit)?)", re.I)
_SCALES = {"k": "kelvin", "c": "degC", "f": "degF"}
# CF's spellings: "kg.m-2.s-1", "m3/h" and "mm/6h".
_RESPELLINGS = (
    (r"(?<=[a-zA-Z\d])\.(?=[a-zA-Z])", " "),
    (r"/\s*(\d+)\s*([a-zA-Z]+)", r"/(\1 \2)"),
    (r"(?<=[a-zA-Z])(-?\d)(?!\d)", r"**\1"),
)
_POWER_OF_A_NUMBER = re.compile(r"[\d)]\s*(\*\*|\^)")  # No unit needs one, and it could take for ever to work out.


class Conversion(NamedTuple):
    """From one unit to another: times the `factor`, plus the `offset`."""

    factor: float
    offset: float


@cache
def conversion(unit: str, to: str) -> Conversion | None:
    """How to convert values between two units.

    Args:
        unit: The values' unit, such as "m³/h", "kg m-2 s-1" or "°C".
        to: The unit that is wanted.

    Returns:
        The conversion, or None if the two measure different things.

    Raises:
        DataError: If either is no unit.
    """
    given, wanted = _parsed(unit), _parsed(to)
    if given.dimensionality != wanted.dimensionality:
        return None
    quantity = _registry().Quantity
    zero, one = (quantity(n * given.magnitude, given.units).m_as(wanted.units) / wanted.magnitude for n in (0, 1))
    return Conversion(float(f"{one - zero:.12g}"), float(f"{zero:.12g}"))


@cache
def _registry() -> "pint.UnitRegistry[Any]":
    import pint  # It is slow to import, and few runs need it.

    return pint.UnitRegistry()


def _parsed(label: str) -> Any:
    unknown = DataError(f"{label!r} is not a known unit.")
    text = label.strip()
    if degrees := _TEMPERATURE.fullmatch(text):
        return _registry().Quantity(1, _SCALES[degrees[degrees.lastindex or 1].lower()])
    for spelling, respelt in _RESPELLINGS:
        text = re.sub(spelling, respelt, text)
    if len(label) > _LONGEST_LABEL or _POWER_OF_A_NUMBER.search(text):
        raise unknown
    try:
        parsed: Any = _registry().Quantity(_registry().parse_expression(text))
    except Exception as error:  # Pint lets the errors of Python's tokenizer and arithmetic through.
        raise unknown from error
    if not parsed.magnitude > 0:
        raise unknown
    return parsed
