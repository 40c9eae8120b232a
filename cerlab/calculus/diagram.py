"""The dependency graph of some rules, as SVG."""

from collections import defaultdict
from collections.abc import Container, Iterable
from html import escape
from itertools import accumulate
from statistics import fmean

from cerlab.calculus.plans import Node, Stage

_FILLS = {
    "input event": "#f1f1f1",
    "input fluent": "#f1f1f1",
    "event": "#fde9c8",
    "simple": "#d3e7f5",
    "static": "#d0eee3",
}
_LEGEND = {"input": "input event", "derived event": "event", "simple fluent": "simple", "interval rule": "static"}
_ROW, _BOX, _GAP, _LETTER = 40, 26, 70, 7.4


class Diagram:
    """Inputs stand on the left, and an arrow leads to whatever reads them. `str` gives the SVG."""

    def __init__(self, stages: Iterable[Stage], inputs: Container[Node]) -> None:
        self.kinds: dict[str, str] = {}
        self.edges: set[tuple[str, str]] = set()
        self._depth: dict[str, int] = {}
        for stage in stages:
            nodes = [node for node in stage.nodes if node.is_output or node in inputs]
            edges = {(source.name, node.name) for node in nodes for source in node.sources if source.kind != "domain"}
            depth = 1 + max((self._depth.get(source, -1) for source, _ in edges), default=-1)
            self.edges |= edges
            for node in nodes:
                self.kinds.setdefault(node.name, node.kind)
                self._depth.setdefault(node.name, depth)

    def _repr_svg_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return f"Diagram({len(self.kinds)} names, {len(self.edges)} dependencies)"

    def __str__(self) -> str:
        boxes, width, height = self._layout()
        parts = [_arrow(boxes[source], boxes[reader]) for source, reader in sorted(self.edges)]
        parts += [_box(name, self.kinds[name], *box) for name, box in boxes.items()]
        parts += [
            _box(label, kind, 10 + 125 * at, height + 25, 115) for at, (label, kind) in enumerate(_LEGEND.items())
        ]
        width, height = max(width, 510), height + 50
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" viewBox="0 0 {width:.0f} {height:.0f}" '
            'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
            '<marker id="tip" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto">'
            f'<path d="M0,0L7,3L0,6z" fill="#777"/></marker>{"".join(parts)}</svg>'
        )

    def _layout(self) -> tuple[dict[str, tuple[float, float, float]], float, float]:
        """Left edge, middle and width of each box. A box stands as near as it can to the middle of its sources."""
        columns = defaultdict(list)
        for name, depth in sorted(self._depth.items(), key=lambda item: item[1]):
            readers = [self._depth[reader] for source, reader in self.edges if source == name]
            columns[min(readers) - 1 if depth == 0 and readers and min(readers) else depth].append(name)
        ordered = [columns[depth] for depth in sorted(columns)]
        widths = [20 + _LETTER * max(map(len, names)) for names in ordered]
        lefts = list(accumulate((width + _GAP for width in widths), initial=10.0))
        boxes: dict[str, tuple[float, float, float]] = {}
        for names, left, width in zip(ordered, lefts, widths, strict=False):
            wanted = {
                name: fmean([boxes[s][1] for s, reader in self.edges if reader == name and s in boxes] or [1e9])
                for name in names
            }
            middle = max((box[1] for box in boxes.values()), default=0) if min(wanted.values()) == 1e9 else 0
            for name in sorted(names, key=wanted.__getitem__):
                middle = max(middle + _ROW, wanted[name] % 1e9)
                boxes[name] = left, middle, width
        return boxes, lefts[-1] - 20, max((box[1] for box in boxes.values()), default=0) + _ROW / 2


def _box(label: str, kind: str, left: float, middle: float, width: float) -> str:
    return (
        f'<rect x="{left:.0f}" y="{middle - _BOX / 2:.0f}" width="{width:.0f}" height="{_BOX}" rx="5" '
        f'fill="{_FILLS[kind]}" stroke="#777"/>'
        f'<text x="{left + width / 2:.0f}" y="{middle + 4:.0f}" text-anchor="middle" fill="#111">{escape(label)}</text>'
    )


def _arrow(source: tuple[float, float, float], reader: tuple[float, float, float]) -> str:
    x0, y0, x1, y1 = source[0] + source[2], source[1], reader[0], reader[1]
    bend = -(x1 - x0) / 2
    if x1 < x0:  # Within a cycle, arrows leave and enter on the right.
        x1, y0, y1, bend = reader[0] + reader[2], y0 - 6, y1 + 6, 35
    curve = f"M{x0:.0f},{y0:.0f} C{x0 + abs(bend):.0f},{y0:.0f} {x1 + bend:.0f},{y1:.0f} {x1:.0f},{y1:.0f}"
    return f'<path d="{curve}" fill="none" stroke="#777" marker-end="url(#tip)"/>'
