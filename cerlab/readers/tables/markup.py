"""XML: KML's tracks, EPCIS events, and any document that repeats an element for each record."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cerlab.readers.tables.epcis import events_in, read_events
from cerlab.readers.tables.filling import Record, fill, name_vehicles, owners_of
from cerlab.readers.tables.names import rank
from cerlab.readers.tables.sheet import Sheet, unused

_SAMPLE = 50  # So many elements of a tag, and fields of each, show whether they hold times and positions.
_LABELS = ("name", "key", "k")  # The attributes that name a field, as in <value name="flow">.


def read_xml(sheet: Sheet, text: str) -> None:
    if "<!ENTITY" in text:
        raise sheet.error("the XML declares entities, which are not read.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise sheet.error(f"the XML is broken or truncated ({error}).") from None
    for element in root.iter():
        element.tag = _local(element.tag)
        element.attrib = {_local(key): value for key, value in element.attrib.items()}
    if root.tag == "kml":
        _read_tracks(sheet, root)
    elif root.tag.startswith("EPCIS"):
        try:
            read_events(sheet, events_in(root))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise sheet.error("its EPCIS events do not follow the standard.") from None
    else:
        _read_records(sheet, root)
    sheet.typed = False  # XML writes numbers as text.


def has_tracks(data: bytes) -> bool:
    """Whether KML has tracks. GDAL reads one as a line, without the times of its points."""
    return bool(re.search(rb"<(?:\w+:)?Track[\s>]", data))


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _read_tracks(sheet: Sheet, root: Element) -> None:
    sheet.decisions["format"] = "KML"
    records = []
    for number, placemark in enumerate(root.iter("Placemark"), 1):
        name = placemark.findtext("name") or f"track {number}"
        for track in placemark.iter("Track"):
            records += [point | {"part": name} for point in _points(sheet, track)]
    fill(sheet, records)
    name_vehicles(sheet)


def _points(sheet: Sheet, track: Element) -> list[Record]:
    """A track lists its times, its coordinates and any further values one after the other."""
    times = [when.text for when in track.findall("when")]
    places = [(place.text or "").replace(",", " ").split() for place in track.findall("coord")]
    if len(times) != len(places):
        raise sheet.error(f"a track has {len(times):,} times for {len(places):,} positions.")
    points = [
        {"time": time} | dict(zip(("lon", "lat", "elevation [m]"), place, strict=False))
        for time, place in zip(times, places, strict=True)
    ]
    for values in track.iter("SimpleArrayData"):
        for point, value in zip(points, values, strict=False):
            point.setdefault(values.get("name", "value"), value.text)
    return points


def _read_records(sheet: Sheet, root: Element) -> None:
    by_tag: dict[str, list[Element]] = defaultdict(list)
    for element in root.iter():
        if len(element) or element.attrib:
            by_tag[element.tag].append(element)
    if not by_tag:
        raise sheet.error("there are no records in it.")
    # Of equals, the innermost is taken.
    tag = max(reversed(by_tag), key=lambda tag: _merit(by_tag[tag]))
    sheet.decisions["format"] = f"XML, a row for each <{tag}>"
    groups = list(_groups(root, tag, {}))
    owners = owners_of([owner for owner, _ in groups])
    fill(sheet, [owner | _record(item) for owner, (_, items) in zip(owners, groups, strict=True) for item in items])


def _merit(elements: list[Element]) -> tuple[int, int]:
    """Records are the commonest elements, if possible with a time and a position."""
    names = {name for element in elements[:_SAMPLE] for name, _ in islice(_fields(element), _SAMPLE)}
    roles = sum(any(rank(name, role) for name in names) for role in ("time", "lat"))
    return roles, len(elements)


def _groups(parent: Element, tag: str, owner: Record) -> Iterator[tuple[Record, list[Element]]]:
    """Each run of records, with what the elements around it say about it."""
    holders = [child for child in parent if child.tag != tag and child.find(f".//{tag}") is not None]
    own = parent.attrib | {child.tag: _text(child) for child in parent if child.tag != tag and _text(child)}
    owner = owner | {f"{parent.tag}.{key}": value for key, value in own.items()}
    if items := [parent] if parent.tag == tag else parent.findall(tag):
        yield owner, items
    for child in holders:
        yield from _groups(child, tag, owner)


def _record(element: Element) -> Record:
    record: Record = {}
    for name, value in _fields(element):
        record[unused(name, record)] = value
    return record


def _fields(element: Element, path: str = "") -> Iterator[tuple[str, str]]:
    """The element's attributes and texts, and those of the elements in it, under dotted names."""
    prefix = f"{path}." if path else ""
    label = next((key for key in _LABELS if key in element.attrib and path and _text(element)), None)
    if label:
        path = element.attrib[label]
        prefix = f"{path}."
    yield from ((prefix + key, value) for key, value in element.attrib.items() if key != label)
    if _text(element):
        yield path or element.tag, _text(element)
    for child in element:
        yield from _fields(child, prefix + child.tag)


def _text(element: Element) -> str:
    return (element.text or "").strip()
