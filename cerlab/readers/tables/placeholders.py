"""Numbers that loggers write for "no reading", such as -999 and 99.00."""

from typing import Any

import polars as pl

from cerlab.readers.tables.names import is_id, words
from cerlab.readers.tables.sheet import ROW, Sheet, as_text

_CERTAIN = (-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999)
# One such value may be a reading. It is a code if it comes again, or if another column has one too.
_LIKELY = (-99, -99.9, -99.99, -6999, -7999, -32767, -32768, 999, 999.9, 9999, 9999.9, 99999, 32767, 65535)
# These are everyday readings, and codes only in a file that also fills a wider column with nines.
_TWO_NINES, _MORE_NINES = (99, 99.9, 99.99), (999, 999.9, 9999, 9999.9, 99999)
_OF_MONEY = {"price", "cost", "amount", "fee", "fare", "total", "eur", "usd", "gbp"}  # Prices like to end in nines.
_PREPARED = ("frame", "Parquet")  # No logger writes these, and a frame that was saved must come back as it was.

# The US National Data Buoy Center has a code for each column, which may fill it. Its recent files write MM.
_OF_BUOYS = {
    **dict.fromkeys(["WSPD", "GST", "WVHT", "DPD", "APD", "VIS", "PTDY", "TIDE"], 99),
    **dict.fromkeys(["WDIR", "WD", "MWD", "ATMP", "WTMP", "DEWP"], 999),
    **dict.fromkeys(["PRES", "BAR"], 9999),
}
_FEWEST_OF_BUOYS = 3  # of those names, by which such a file is known
_WAVE_HEIGHT = "WVHT"  # This one is enough.


def blank_buoy_gaps(sheet: Sheet) -> None:
    """Empties the cells in which a buoy's file has MM, so that their columns can be numbers."""
    for name in _buoy_codes(sheet):
        if sheet.frame.schema.get(name) == pl.String and name not in sheet.hints.text:
            sheet.frame = sheet.frame.with_columns(pl.col(name).replace("MM", None))


def set_aside_placeholders(sheet: Sheet, names: list[str]) -> None:
    """Empties the cells that stand for no reading, in those of these columns that hold numbers."""
    if sheet.decisions["format"] in _PREPARED or sheet.hints.missing in ([], ()):
        return
    columns = [sheet.frame[name] for name in names if sheet.frame.schema[name].is_numeric() and not is_id(name)]
    of_buoys = _buoy_codes(sheet)
    codes = [(values.name, of_buoys[values.name]) for values in columns if values.name in of_buoys]
    codes += _codes_in(sheet, [values for values in columns if values.name not in of_buoys])
    for name, code in codes:
        values = sheet.frame[name]
        marked = (values == code).fill_null(False)
        if marked.any():
            reason = f"{code!s} in {name!r} stands for no reading, unless you give missing=[]"
            sheet.record(sheet.frame[ROW].filter(marked), as_text(values.filter(marked)), reason, "cell")
            sheet.frame = sheet.frame.with_columns(values.set(marked, None))


def _buoy_codes(sheet: Sheet) -> dict[str, int]:
    """The code of each column, if the file is a buoy's. Stations on land use some of the names in small letters."""
    codes = {name: _OF_BUOYS[name.upper()] for name in sheet.columns if name.upper() in _OF_BUOYS}
    has_waves = _WAVE_HEIGHT in map(str.upper, codes)
    return codes if has_waves or sum(map(str.isupper, codes)) >= _FEWEST_OF_BUOYS else {}


def _codes_in(sheet: Sheet, columns: list[pl.Series]) -> list[tuple[str, Any]]:
    """The name of each column with a code, and that code. One that may as well be a reading gets a warning."""
    suspects = [(values, extreme) for values in columns for extreme in _lone_extremes(sheet, values)]
    varying = [(values, extreme) for values, extreme in suspects if (values != extreme).any()]
    witnesses = {values.name: extreme for values, extreme in varying if extreme not in _TWO_NINES}
    codes = [(values.name, extreme) for values, extreme in suspects if extreme in _CERTAIN]
    for values, extreme in varying:
        others = [code for name, code in witnesses.items() if name != values.name]
        follows_suit = extreme in _TWO_NINES and any(code in _MORE_NINES for code in others)
        comes_again = extreme in _LIKELY and (others or (values == extreme).sum() > 1)
        if follows_suit or comes_again:
            codes.append((values.name, extreme))
        elif extreme in _LIKELY or (extreme in _TWO_NINES and _stands_far_apart(values, extreme)):
            sheet.say(f"{extreme!s} in {values.name!r} may stand for no reading. If so, give missing=[{extreme!s}].")
    # A column that holds nothing but a code of the other columns has no sensor behind it.
    known = {code for _, code in codes}
    unmeasured = [(values.name, extreme) for values, extreme in suspects if extreme in known and values.n_unique() == 1]
    return list(dict.fromkeys([*codes, *unmeasured]))


def _stands_far_apart(values: pl.Series, extreme: float) -> bool:
    """Whether the other `values` are decimals with a digit fewer, as 1.20 is beside 99.00."""
    return values.dtype.is_float() and (values.filter(values != extreme).abs() < extreme / 10).all()


def _lone_extremes(sheet: Sheet, values: pl.Series) -> list[Any]:
    """The lowest and the highest value, each if it is a usual code and no other value is even half as far from 0."""
    # A format that has a null of its own seldom needs a code.
    are_unlikely = sheet.typed or _OF_MONEY.intersection(words(values.name))
    codes = _CERTAIN if are_unlikely else (*_CERTAIN, *_LIKELY, *_TWO_NINES)
    extremes: list[Any] = [extreme for extreme in dict.fromkeys([values.min(), values.max()]) if extreme in codes]
    return [extreme for extreme in extremes if not (values.filter(values != extreme) / extreme > 1 / 2).any()]
