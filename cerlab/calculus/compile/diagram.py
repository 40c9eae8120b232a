"""The dependency graph of some rules, as SVG."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from html import escape
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from cerlab.calculus.compile.plans import Node, Stratum
from cerlab.core.characters import printable


class Slot(NamedTuple):
    """In its own column a name has a box; in later ones, a lane that keeps its arrows off other boxes."""

    name: str
    column: int


class Spot(NamedTuple):
    """Where a slot is drawn, in pixels."""

    left: float
    middle: float
    width: float


_LOOKS = {
    "input event": ("input", "#f1f1f1"),
    "input fluent": ("input", "#f1f1f1"),
    "event": ("derived event", "#fde9c8"),
    "simple": ("simple fluent", "#d3e7f5"),
    "static": ("interval rule", "#d0eee3"),
}
# Sizes in pixels.
_ROW = 40  # From one box to the next below it.
_LANE = 14  # The height for an arrow that passes through a column.
_BOX = 26  # The height of a box.
_GAP = 70  # Between columns.
_LETTER = 7  # The width of a letter, about.


class Diagram:
    """Inputs stand on the left, and an arrow leads to whatever reads them. `str` gives the SVG."""

    def __init__(self, strata: Iterable[Stratum], inputs: Container[Node]) -> None:
        self.kinds: dict[str, str] = {}
        self.edges: set[tuple[str, str]] = set()
        self._column: dict[str, int] = {}
        for stratum in strata:
            nodes = [node for node in stratum.nodes if not node.is_hidden and (node.is_output or node in inputs)]
            edges = {
                (source.name, node.name)
                for node in nodes
                for source in _shown_sources(node)
                if source.kind != "domain" and (stratum.cyclic or source.name != node.name)
            }
            column = 1 + max((self._column.get(source, -1) for source, _ in edges), default=-1)
            self.edges |= edges
            for node in nodes:
                self.kinds.setdefault(node.name, node.kind)
                self._column.setdefault(node.name, column)
        for name in [name for name, column in self._column.items() if column == 0]:
            readers = [self._column[reader] for source, reader in self.edges if source == name]
            self._column[name] = max(0, min(readers, default=0) - 1)

    def _repr_svg_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return f"Diagram({len(self.kinds)} names, {len(self.edges)} dependencies)"

    def __str__(self) -> str:
        links = sorted({link for edge in self.edges for link in pairwise(self._route(*edge))})
        columns = self._ordered(links)
        widths = [
            20 + _LETTER * max(len(slot.name) if self._is_box(slot) else 0 for slot in column) for column in columns
        ]
        lefts = list(accumulate((width + _GAP for width in widths), initial=10.0))
        middles = self._middles(columns)
        height = 2 * max(middles.values(), default=0) + _ROW
        places = {
            slot: Spot(lefts[at], middles[slot] + height / 2 + 5, widths[at])
            for at, column in enumerate(columns)
            for slot in column
        }
        parts = [_link(places[one], places[other], self._is_box(other)) for one, other in links]
        parts += [
            _box(slot.name, self.kinds[slot.name], *place) for slot, place in places.items() if self._is_box(slot)
        ]
        legend = dict(look for kind, look in _LOOKS.items() if kind in self.kinds.values())
        width = max(lefts[-1] - 25, 110 * len(legend))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" viewBox="0 0 {width:.0f} {height + 35:.0f}" '
            'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
            '<marker id="tip" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto">'
            f'<path d="M0,0L7,3L0,6z" fill="#777"/></marker>{"".join([*parts, *_legend(legend, height + 15)])}</svg>'
        )

    def _is_box(self, slot: Slot) -> bool:
        return self._column[slot.name] == slot.column

    def _route(self, source: str, reader: str) -> list[Slot]:
        first, last = self._column[source], self._column[reader]
        return [Slot(source, first), *(Slot(source, column) for column in range(first + 1, last)), Slot(reader, last)]

    def _ordered(self, links: list[tuple[Slot, Slot]]) -> list[list[Slot]]:
        """The slots by column. Sweeps to and fro put each by the middle of its neighbors, which undoes crossings."""
        by_number, neighbors = defaultdict(list), defaultdict(list)
        for slot in dict.fromkeys([*map(Slot._make, self._column.items()), *(other for _, other in links)]):
            by_number[slot.column].append(slot)
        for one, other in links:
            if one.column < other.column:
                neighbors[one, True].append(other)
                neighbors[other, False].append(one)
        columns = [by_number[number] for number in sorted(by_number)]
        middles = self._middles(columns)
        for backward in (False, True) * 3:
            for column in reversed(columns) if backward else columns:
                column.sort(key=lambda slot: fmean(middles[other] for other in neighbors[slot, backward] or [slot]))
                middles |= self._middles([column])
        return columns

    def _middles(self, columns: list[list[Slot]]) -> dict[Slot, float]:
        """The height of each slot, with every column centered on 0."""
        middles: dict[Slot, float] = {}
        for column in columns:
            edges = list(accumulate((_ROW if self._is_box(slot) else _LANE for slot in column), initial=0))
            middles |= {slot: fmean(ends) - edges[-1] / 2 for slot, ends in zip(column, pairwise(edges), strict=True)}
        return middles


def _box(name: str, kind: str, left: float, middle: float, width: float) -> str:
    label = escape(printable(name))
    return (
        f'<rect x="{left:.0f}" y="{middle - _BOX / 2:.0f}" width="{width:.0f}" height="{_BOX}" rx="5" '
        f'fill="{_LOOKS[kind][1]}" stroke="#777"/>'
        f'<text x="{left + width / 2:.0f}" y="{middle + 4:.0f}" text-anchor="middle" fill="#111">{label}</text>'
    )


def _link(source: Spot, target: Spot, arrives: bool) -> str:
    x0, y0, x1, y1, bend = source.left + source.width, source.middle, target.left, target.middle, -_GAP / 2
    if x1 < x0:  # Within a cycle, arrows leave and enter on the right.
        x1, y0, y1, bend = target.left + target.width, y0 - 9, y1 + 9, _GAP / 2
    curve = f"M{x0:.0f},{y0:.0f} C{x0 + abs(bend):.0f},{y0:.0f} {x1 + bend:.0f},{y1:.0f} {x1:.0f},{y1:.0f}"
    ending = '" marker-end="url(#tip)"' if arrives else f' h{target.width:.0f}"'
    return f'<path d="{curve}{ending} fill="none" stroke="#777"/>'


def _legend(fills: dict[str, str], top: float) -> Iterator[str]:
    for at, (label, fill) in enumerate(fills.items()):
        yield f'<rect x="{10 + 110 * at}" y="{top:.0f}" width="12" height="12" rx="2" fill="{fill}" stroke="#777"/>'
        yield f'<text x="{27 + 110 * at}" y="{top + 10:.0f}" fill="#555" font-size="11">{label}</text>'


def _shown_sources(node: Node) -> list[Node]:
    """What a node reads, directly or by way of helpers."""
    found = list(node.sources)
    for source in found:  # It grows on the way.
        if source.is_hidden:
            found += [further for further in source.sources if further not in found]
    return [source for source in found if not source.is_hidden]
