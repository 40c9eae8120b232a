"""Text cells to numbers: decimal marks, units, and the words for a missing value."""

import math
import re
from collections.abc import Callable
from functools import cache, partial

import polars as pl

from cerlab.readers.tables.names import bracketed, is_id, named, words
from cerlab.readers.tables.placeholders import blank_buoy_gaps, set_aside_placeholders
from cerlab.readers.tables.sheet import ROW, Sheet, as_text

MISSING = r"(?i)^(?:|-+|\?+|\.|#.*|\\N|n/?a|n\.a\.|-?nan|nat|null|none|nil|[+-]?inf(?:inity)?|bad(?: input| value)?|no ?data|missing|invalid|err(?:or)?|i/o timeout)$"  # noqa: E501
UNIT = r"(?i:[a-zµ°]+[23²³]?/[a-z]+[23²³]?|°[cf]?|%|mph|kph|kmh|kn|kts?|knots|deg|rpm|dbm|[kh]?pa|m?bar|psi|pp[mb]|ntu|gal|lit(?:er|re)s?|[kcm]?m|m[3³]|ft|kg|l|m?v|ma|kwh?|m?s|c)"  # noqa: E501
_USUAL_GAPS = ["NA", "N/A", "#N/A", "NaN", "NAN", "nan", "null", "NULL", "-", "Bad"]  # of those in `MISSING`
_FLOAT_ID = r"^\s*\d+\.0+\s*$"
_STYLES = {
    ".": r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$",
    ",": r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:[eE][+-]?\d+)?$",
}


def text_of(column: pl.Series) -> pl.Series:
    """Trimmed text in one spelling of accents and spaces, null where empty."""
    text = as_text(column).str.strip_chars()
    if (text.str.len_bytes() > text.str.len_chars()).any():
        text = text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return text.set(text == "", None) if (text == "").any() else text


def identifiers(sheet: Sheet, name: str) -> pl.Series:
    """Ids as written, but for the ".0" that whole numbers get in a column of floats."""
    column = sheet.frame[name]
    column = column.fill_nan(None) if column.dtype.is_float() else column
    distinct = as_text(column.unique()).drop_nulls()
    rounded = distinct.filter(distinct.str.contains(r"^\d[.,]\d+E\+\d+$"))
    if len(rounded):
        raise sheet.error(f"a spreadsheet has rounded the ids in {name!r}, such as {rounded[0]}. Export them as text.")
    if distinct.str.contains(_FLOAT_ID).all():
        return text_of(column).str.replace(r"\.0+$", "")
    return as_text(column) if distinct.equals(text_of(distinct)) else text_of(column)


def numbers(sheet: Sheet, name: str, cells: pl.Series | None = None) -> pl.Series:
    """The column as floats, or `cells` in its stead. Cells that hold no number are set aside."""
    column = sheet.frame[name] if cells is None else cells
    if not column.dtype.is_numeric():
        column, strays = _parse(sheet, name, text_of(column))
        sheet.record_cells(name, strays, "a number")
    return _without_missing(sheet, column.cast(pl.Float64))


def numbers_in(sheet: Sheet, text: pl.Series) -> pl.Series:
    """The numbers that these cells spell, with nothing set aside and nothing decided about the sheet."""
    return _parse(sheet.copy(), text.name, text)[0]


def holds_numbers(sheet: Sheet, name: str) -> bool:
    """Whether most of the column's first cells begin like a number."""
    column = sheet.frame[name]
    if column.dtype.is_nested() or column.dtype.is_temporal() or column.null_count() == len(column) > 0:
        return False
    sample = text_of(column.drop_nulls().head(1000)).drop_nulls()
    sample = sample.filter(~sample.str.contains(MISSING))
    return bool(2 * sample.str.contains(r"^[-+−(]?[.,]?\d").sum() >= len(sample))


def set_aside_total(sheet: Sheet) -> None:
    """A last row of sums has no time to give it away here. The word alone is no proof: Total also sells fuel."""
    last = [text_of(column.tail(1))[0] or "" for column in sheet.frame if column.dtype == pl.String and len(column) > 2]
    if any(re.match(r"(?i)(grand )?(total|sum|summe|gesamt)\b", cell) for cell in last):
        for name in filter(lambda name: holds_numbers(sheet, name), sheet.columns):
            values = text_of(sheet.frame[name]).str.replace(",", ".").cast(pl.Float64, strict=False)
            if values[-1] and math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-6):
                sheet.set_aside(sheet.frame[ROW] == sheet.frame[ROW][-1], "the sum of the rows above")
                return


def type_columns(sheet: Sheet, done: list[str], measurements: bool = True) -> None:
    """Give each column but those `done` the type of its cells. Only `measurements` may lose stray words."""
    as_written = [named(sheet, name) for name in sheet.hints.text if not set(done) & {name}]
    as_written += sheet.verbatim.intersection(sheet.columns)
    blank_buoy_gaps(sheet)
    typed, gaps = [], 0
    uses_points = cache(partial(_uses_points, sheet))
    for name in sheet.columns:
        column = sheet.frame[name]
        if name in as_written:
            typed.append(as_text(column))
        elif name not in done and (plain := _plain_numbers(sheet, column)) is not None:
            typed.append(plain)
            gaps += plain.null_count() - column.null_count()
        elif name not in done and column.dtype == pl.String:
            text = text_of(column)
            values = text if _are_pairs(sheet, text, uses_points) else _typed(sheet, name, text, measurements)
            typed.append(values)
            gaps += values.null_count() - text.null_count()
        elif name not in done and column.dtype.is_numeric():
            typed.append(_without_missing(sheet, column))
        unit = bracketed(name)
        if unit and name not in done:
            sheet.units.setdefault(name, unit)
    sheet.frame = sheet.frame.with_columns(typed)
    set_aside_placeholders(sheet, [column.name for column in typed])
    if gaps:
        sheet.decisions["words read as missing"] = f"{gaps:,} cells"


def _plain_numbers(sheet: Sheet, column: pl.Series) -> pl.Series | None:
    """A short way for numbers that leave nothing to decide. The long way takes seconds for thousands of columns."""
    if sheet.typed or column.dtype != pl.String or is_id(column.name):
        return None
    cells = column.set(column.is_in(_USUAL_GAPS).fill_null(False), None)
    mark = "," if sheet.separator == ";" else "."
    if not cells.count() or not cells.str.contains(rf"^-?(?:0|[1-9][0-9]{{0,17}})(?:[{mark}][0-9]+)?$").all():
        return None
    if not cells.str.contains(mark, literal=True).any():
        return _without_missing(sheet, cells.cast(pl.Int64))
    if not cells.str.contains(rf"[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}})$").any():  # It may mark thousands.
        return None
    sheet.marks.add(mark)
    if mark == ",":
        sheet.decisions["decimal mark"] = "comma"
    return _without_missing(sheet, cells.str.replace(",", ".", literal=True).cast(pl.Float64))


def _uses_points(sheet: Sheet) -> bool:
    """Whether some column shows that commas are no decimal marks here: it has points, or a value with a flag."""
    unread = [text_of(cells) for cells in sheet.frame.head(1000) if cells.dtype == pl.String]
    has_flags = sheet.separator == "," and any(cells.str.contains(r"^[+-]0\d+,\d$").any() for cells in unread)
    return has_flags or "." in sheet.marks or "." in map(_votes, unread)


def _are_pairs(sheet: Sheet, text: pl.Series, uses_points: Callable[[], bool]) -> bool:
    """Whether cells such as "-0017,5" are a value and its flag. Any two of three signs show that.

    The signs are commas between the file's columns, leading zeros, and decimal points in other columns.
    """
    sample = text.head(1000)
    if sheet.hints.decimal == "," or not sample.str.contains(",", literal=True).any() or _votes(sample) != ",":
        return False
    is_padded = sample.str.contains(r"^[+-]?0\d").any()
    signs = (sheet.separator == ",") + is_padded
    if not signs or signs + uses_points() < 2:
        return False
    example = sheet.example(text, text.str.contains(",", literal=True))
    sheet.say(f"{text.name!r} stays text, as the comma in {example} seems no decimal mark. If it is, give decimal=','.")
    return True


def _typed(sheet: Sheet, name: str, text: pl.Series, measurements: bool) -> pl.Series:
    if is_id(name) and text.str.contains(_FLOAT_ID).all():
        text = text.str.replace(r"\.0+$", "")
    distinct = text.drop_nulls().unique()
    distinct = distinct.filter(~_is_missing(sheet, distinct))
    if distinct.is_empty():
        return text if is_id(name) else pl.repeat(None, len(text), dtype=pl.Float64, eager=True).alias(name)
    if distinct.str.contains(r"^[+-]?[0-9]+$").all():
        whole = text.cast(pl.Int64, strict=False)
        # Leading zeros, a dialing code or more than 18 digits mark an id.
        is_label = distinct.str.contains(r"^0\d|^\+\d{7}|\d{19}").any() or (
            is_id(name) and whole.count() < text.count()
        )
        # So does text in a format that has numbers of its own, unless it is called a value.
        is_meant_as_text = sheet.typed and whole.count() == text.count() and words(name)[-1:] != ["value"]
        return text if is_label or is_meant_as_text else _without_missing(sheet, whole)
    if distinct.str.contains("(?i)^(?:true|false)$").all():
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if is_id(name) or not holds_numbers(sheet, name):
        return text
    values, strays = _parse(sheet, name, text)
    if strays.any():
        # Among whole numbers, "12a" is a label like the rest; among decimals it is a fault.
        labels = text.filter(strays).str.contains(r"^\d|\d$").any() and (values == values.round()).all()
        if labels or not measurements or strays.sum() > max(1, values.count() / 20):
            if measurements and not labels and values.count():
                example = sheet.example(text, strays)
                sheet.say(f"{name!r} stays text, as many cells are like {example}. If they are gaps, give missing=.")
            sheet.units.pop(name, None)
            return text
        sheet.record_cells(name, strays, "a number")
    return _without_missing(sheet, values)


def _parse(sheet: Sheet, name: str, text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The numbers, and which cells hold neither one nor a word for a missing one."""
    text = text.set(_is_missing(sheet, text), None) if len(text) else text
    if text.cast(pl.Float64, strict=False).null_count() > text.null_count():
        text = _plain(sheet, name, text)
    mark = _decimal_mark(sheet, name, text)
    if mark == ",":
        sheet.decisions["decimal mark"] = "comma"
    digits = text.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".", literal=True)
    readable = text.str.contains(_STYLES[mark]).fill_null(False)
    values = pl.select(pl.when(readable).then(digits.cast(pl.Float64, strict=False))).to_series().alias(text.name)
    return values, text.is_not_null() & values.is_null()


def _plain(sheet: Sheet, name: str, text: pl.Series) -> pl.Series:
    """Numbers without their unit, their spaces between thousands and their typographic signs."""
    text = text.str.normalize("NFKC").str.replace_all("[−–]", "-").str.replace_all("μ", "µ")
    units = text.str.extract(rf"\d\s*({UNIT})$").drop_nulls()
    if units.str.to_lowercase().n_unique() == 1:
        sheet.units[name] = units[0]
        text = text.str.replace(rf"(\d)\s*{UNIT}$", "$1")
    text = text.str.replace(r"^\(([\d., ]+)\)$|^([\d., ]+)-$", "-$1$2")
    grouped = text.str.contains(r"^[+-]?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d+)?$")
    return text.str.replace_all("[ '’]", "").zip_with(grouped.fill_null(False), text)


def _votes(text: pl.Series) -> str | None:
    """The decimal mark of most cells that can be read in one way only."""
    point, comma = (text.str.contains(style) for style in _STYLES.values())
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if not points and not commas:
        return None
    return "." if points >= commas else ","


def _decimal_mark(sheet: Sheet, name: str, text: pl.Series) -> str:
    """The column's own evidence comes first, as some loggers mix both marks; then the hint; then the other columns."""
    mark = _votes(text.head(1000)) or _votes(text) or sheet.hints.decimal
    if mark:
        sheet.marks.add(mark)
        return mark
    doubtful = text.str.contains(r"^[+-]?\d{1,3}[.,]\d{3}$")
    if not doubtful.any():
        return "."
    written = "," if "," in text.filter(doubtful)[0] else "."
    unread = [text_of(cells) for cells in sheet.frame.head(1000) if cells.dtype == pl.String]
    others = sheet.marks | set(filter(None, map(_votes, unread)))
    # Semicolons come from the countries that write decimal commas; three decimals in every cell are no thousands.
    usual = sheet.separator == ";" if written == "," else sheet.separator != ";" or doubtful.all()
    if written in others or (usual and not others):
        return written
    if others == {"."} and sheet.separator == ",":
        return "."
    raise sheet.error(
        f"in column {name!r}, the mark in {sheet.example(text, doubtful)} may stand for decimals or for thousands. "
        "Give decimal=',' or decimal='.'."
    )


def _is_missing(sheet: Sheet, text: pl.Series) -> pl.Series:
    return (text.str.contains(MISSING) | text.is_in([str(word) for word in sheet.hints.missing or ()])).fill_null(False)


def _without_missing(sheet: Sheet, column: pl.Series) -> pl.Series:
    keep = column.is_finite()
    if sheet.hints.missing:
        codes = pl.Series([str(word) for word in sheet.hints.missing]).cast(pl.Float64, strict=False)
        keep &= ~column.cast(pl.Float64).is_in(codes.drop_nulls().to_list())
    return column if keep.all() else pl.select(pl.when(keep).then(column)).to_series().alias(column.name)
