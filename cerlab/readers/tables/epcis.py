"""GS1's EPCIS events, from JSON or XML: one row for each object of each event."""

import json
from typing import Any
from xml.etree.ElementTree import Element

import polars as pl

from cerlab.readers.tables.filling import Record, fill, flat
from cerlab.readers.tables.sheet import ROW, Sheet

_EPC_LISTS = ("epcList", "childEPCs", "inputEPCList", "outputEPCList")
_QUANTITY_LISTS = ("quantityList", "childQuantityList", "inputQuantityList", "outputQuantityList")
_OBJECT_LISTS = (*_EPC_LISTS, *_QUANTITY_LISTS)
_NUMBERS = ("minValue", "maxValue", "meanValue", "sDev", "percRank", "percValue")
_TEXTS = ("stringValue", "hexBinaryValue", "uriValue", "component", "chemicalSubstance", "microorganism", "exception")
# A sensor's report has the first four fields, and those of the others that the file uses.
_ALWAYS = {"time": pl.String, "type": pl.String, "value": pl.Float64, "uom": pl.String}
_IF_USED = dict.fromkeys(_NUMBERS, pl.Float64) | {"booleanValue": pl.Boolean} | dict.fromkeys(_TEXTS, pl.String)
# An error declaration repeats its event, but for these.
_BOOKKEEPING = ("errorDeclaration", "recordTime", "eventID", "@context")
_WRAPPERS = ("extension", "baseExtension")  # XML of EPCIS 1 puts its newer fields into these.


def is_event(record: Record) -> bool:
    return "eventTime" in record and any(key in record for key in _OBJECT_LISTS)


def read_events(sheet: Sheet, events: list[Record]) -> None:
    """Fill the sheet from events in the shape of EPCIS' JSON."""
    sheet.decisions["format"] = "EPCIS"
    records, rows, reports = [], [], []
    for number, event in enumerate(events, 1):
        content = _content(event)
        identity = str(event.get("eventID") or content)
        sheet.events[number] = {identity, content}
        if "errorDeclaration" in event:
            sheet.withdrawals.add(identity)
        rest = {key: value for key, value in event.items() if key not in (*_OBJECT_LISTS, "sensorElementList")}
        readings = [
            {"time": element.get("sensorMetadata", {}).get("time")} | report
            for element in event.get("sensorElementList", [])
            for report in element.get("sensorReport", [])
        ]
        for item in _objects(event):
            records.append(item | dict(flat(rest)))
            rows.append(number)
            reports.append(readings)
    fill(sheet, records, rows)
    if any(reports):
        sheet.frame = sheet.frame.with_columns(_sensor_reports(reports))
    sheet.frame = sheet.frame.drop(name for name in sheet.columns if name.startswith("errorDeclaration"))


def set_aside_withdrawn(sheets: list[Sheet]) -> None:
    """An error declaration often comes days after its event, so it counts for all files of a load."""
    withdrawals = {key for sheet in sheets for key in sheet.withdrawals}
    for sheet in sheets:
        if rows := [row for row, keys in sheet.events.items() if keys & withdrawals]:
            sheet.set_aside(sheet.frame[ROW].is_in(rows), "withdrawn by an errorDeclaration")


def _content(event: Record) -> str:
    return json.dumps({key: value for key, value in event.items() if key not in _BOOKKEEPING}, sort_keys=True)


def _objects(event: Record) -> list[Record]:
    objects: list[Record] = [{"tag": epc, "list": key} for key in _EPC_LISTS for epc in event.get(key) or []]
    for key in _QUANTITY_LISTS:
        objects += [
            {"tag": item["epcClass"], "list": key, "quantity": item.get("quantity")} for item in event.get(key) or []
        ]
    return objects or [{"tag": event.get("parentID") or event.get("epcClass")}]


def _sensor_reports(reports: list[list[Record]]) -> pl.Series:
    used = {key for readings in reports for reading in readings for key in reading}
    fields = _ALWAYS | {key: dtype for key, dtype in _IF_USED.items() if key in used}
    cells = [[{key: _typed(reading.get(key), fields[key]) for key in fields} for reading in row] for row in reports]
    return pl.Series("sensorReport", cells, pl.List(pl.Struct(fields)))


def _typed(value: Any, dtype: Any) -> Any:
    """XML writes every value as text."""
    if value is None:
        return None
    if dtype == pl.Boolean:
        return value in (True, "true", "1")
    return float(value) if dtype == pl.Float64 else str(value)


def events_in(root: Element) -> list[Record]:
    """The events of an XML document whose tags have no namespaces, in the shape that JSON gives them."""
    events = (element for element in root.iter() if element.find("eventTime") is not None)
    return [{"type": event.tag} | _fields(event) for event in events]


def _fields(element: Element) -> Record:
    fields: Record = dict(element.attrib)
    for child in element:
        if child.tag in _WRAPPERS:
            fields |= _fields(child)
        elif child.tag == "sensorReport":
            fields.setdefault(child.tag, []).append(_fields(child))
        elif child.tag in _OBJECT_LISTS or child.tag.endswith(("List", "IDs")):
            fields[child.tag] = [_value(item) for item in child]
        else:
            fields[child.tag] = _value(child)
    return fields


def _value(element: Element) -> Any:
    text = (element.text or "").strip()
    if not len(element) and not element.attrib:
        return text
    return _fields(element) | ({element.tag: text} if text else {})
