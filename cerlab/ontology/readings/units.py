"""The unit of a column of readings, and its conversion to that of the ontology's limits."""

import re

from cerlab.core.errors import DataError, warn
from cerlab.core.units import Conversion, conversion

AS_IT_IS = Conversion(1, 0)
_ADVICE = "Give its true unit with Sensor(..., unit=) in a plant, or Signal(..., unit=) in a mapping."
# The trade's own units, as Pint knows them. A litre of water weighs a kilogram, so parts per million are mg/L.
_TRADE = {
    "ppm": "mg/L",
    "ppb": "ug/L",
    "gpm": "gallon/minute",
    "mgd": "1000000 gallon/day",
    "mld": "megaliter/day",
    "cfs": "foot**3/second",
    "fnu": "NTU",
    "ftu": "NTU",
}
_SPECIES = re.compile(r"(?<=g)[ -]?(N|P|O2|COD|SS|TSS)(?=\s*/)")  # As in "mg N/L".
_IN_BRACKETS, _IN_PARENTHESES = re.compile(r"\[([^\[\]]+)\]"), re.compile(r"\(([^()]+)\)")
# With no brackets, only what can hardly be anything else: as in "Q_l/s", "Flow MGD" or "Temp °F", but not "Level_m".
_AT_THE_END = re.compile(rf"[\s_,]([^\s_,()]*[/°][^\s_,()]+|{'|'.join(_TRADE)})\s*$", re.IGNORECASE)


def converter(column: str, declared: str | None, wanted: str | None) -> Conversion:
    """From the unit that is `declared`, or else that in the column's name, to the one that is `wanted`."""
    if wanted is None:
        return AS_IT_IS
    if declared is not None:
        return _conversion(column, declared, wanted)
    bracketed = _IN_BRACKETS.search(column)
    if bracketed and _is_unit(bracketed[1], wanted):
        return _conversion(column, bracketed[1], wanted)
    # These also hold other things, such as the "A" of "Flow (A)".
    candidates = [*_IN_PARENTHESES.findall(column), *_AT_THE_END.findall(_SPECIES.sub("", column))]
    for unit in candidates:
        if _is_unit(unit, wanted) and (found := _between(unit, wanted)):
            return found
    if bracketed or any("/" in unit for unit in candidates):
        warn(f"{column!r} names no known unit that converts to {wanted}, so it is taken to be in that. {_ADVICE}")
    return AS_IT_IS


def without_unit(column: str) -> str:
    """The name of a column, up to its unit."""
    return _IN_BRACKETS.split(column)[0].strip() or column


def _conversion(column: str, unit: str, wanted: str) -> Conversion:
    found = _between(unit, wanted) if _is_unit(unit, wanted) else None
    if found is None:
        raise DataError(f"{column!r} is in {unit}, which cannot be converted to the ontology's {wanted}. {_ADVICE}")
    return found


def _is_unit(text: str, wanted: str) -> bool:
    try:
        return _is_same(text, wanted) or conversion(_spelled(text), _spelled(text)) is not None
    except DataError:
        return False


def _between(unit: str, wanted: str) -> Conversion | None:
    if _is_same(unit, wanted):
        return AS_IT_IS
    try:
        return conversion(_spelled(unit), _spelled(wanted))
    except DataError:  # The ontology's unit is one that Pint lacks, such as NTU.
        return None


def _is_same(unit: str, wanted: str) -> bool:
    return _spelled(unit) == _spelled(wanted) or _spelled(unit).upper() == wanted == "NTU"


def _spelled(unit: str) -> str:
    return _TRADE.get(unit.strip().lower(), _SPECIES.sub("", unit.strip()))
