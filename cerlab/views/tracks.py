"""A timeline of tracks in which matched records are joined."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import altair as alt
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import Timed
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.views import style
from cerlab.views.arguments import frame_of
from cerlab.views.axis import TimeAxis
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import gather
from cerlab.views.lanes import Timeline, timeline_spec
from cerlab.views.stacks import as_layered, field, layer
from cerlab.views.style import Spec

MAX_LINKS, MAX_LABELS = 2000, 200
_ROW_HEIGHT = 50


def matches(
    inputs: Mapping[str, BaseResult | Frame],
    output: BaseResult | Frame,
    *,
    name: str = "Output",
    label: str | None = None,
    colors: Mapping[str, str] | None = None,
    between: Sequence[Time] | None = None,
    title: str | None = None,
    width: int = style.WIDTH,
) -> Timeline:
    """Draws an operator's inputs and output, a row each.

    Lines join partners, and dots lead from an output record to its source.

    Args:
        inputs: The tracks by name, in the order that the operator took them.
        output: The track that it gave.
        name: The name of the output's row.
        label: A column to write beside the records that have it; a group takes it from its first such member.
        colors: The colors of some rows, by name.
        between: Draw only this stretch, given as two times, as in `timeline`.
        title: The chart's heading.
        width: The plot's width in pixels.

    Returns:
        An Altair chart.
    """
    if not isinstance(inputs, Mapping) or not inputs or name in inputs:
        raise DataError(f"Give the inputs as a dict from name to track, none of them called {name!r}.")
    tracks = {str(row): frame_of(track, str(row)) for row, track in [*inputs.items(), (name, output)]}
    episodes = gather(tracks).only(between=between)
    low, high = episodes.domain
    room = (high - low) / 20 if label and between is None and len(episodes.table) else 0  # For the last label.
    episodes = replace(episodes, domain=(low, high + room), colors=episodes.colors | dict(colors or {}))
    panel, notes = matches_panel(tracks, episodes, width, MAX_LINKS)
    if label is not None:
        texts = labels(tracks, _columns_called(tracks, label), episodes)
        if texts.height > MAX_LABELS:
            notes.append("Too many records to label; narrow the view with between=.")
        else:
            panel["layer"].append(label_layer(texts, episodes.axis))
    chart = as_layered(panel, Timeline)
    if title or notes:
        chart.title = alt.Title(title or "", subtitle=notes or alt.Undefined)
    return chart


def matches_panel(
    tracks: Mapping[str, pl.DataFrame], episodes: Episodes, width: int, most_links: int
) -> tuple[Spec, list[str]]:
    """The `episodes` that were gathered from `tracks`, of which the last is the output, with the lines between them.

    The panel is `width` pixels wide, and the notes tell if it has left out lines beyond the `most_links`.
    """
    spec, notes = timeline_spec(episodes, width), []
    links = _links(tracks, episodes.axis).filter(pl.any_horizontal(pl.col("x", "x2").is_between(*episodes.domain)))
    if links.height > most_links:
        notes.append(f"Showing the first {most_links:,} of {links.height:,} lines.")
    mark = {"type": "rule", "clip": True, "color": style.INK, "strokeDash": {"expr": "datum.partner ? [] : [1, 3]"}}
    lines = layer(links.head(most_links), mark, **_place(episodes.axis), x2={"field": "x2"}, y2={"field": "row2"})
    return spec | {"height": _ROW_HEIGHT * len(tracks), "layer": [*spec["layer"], lines]}, notes


def labels(tracks: Mapping[str, pl.DataFrame], columns: Mapping[str, pl.Series], episodes: Episodes) -> pl.DataFrame:
    """The words in the `columns` of some of the `tracks`, placed within the domain of their `episodes`."""
    texts = [
        pl.DataFrame({"x": _starts(tracks[row], episodes.axis), "text": _text(column)}).with_columns(row=pl.lit(row))
        for row, column in columns.items()
    ]
    # Above and below in turn, which keeps neighbors apart.
    is_above = pl.int_range(pl.len()).over("row") % 2 == 0
    placed = pl.concat(texts).drop_nulls().sort("x").with_columns(dy=pl.when(is_above).then(-12).otherwise(14))
    return placed.filter(pl.col("x").is_between(*episodes.domain))


def label_layer(texts: pl.DataFrame, axis: TimeAxis) -> Spec:
    """The layer of the `texts` that `labels` has placed on an `axis`."""
    mark = {"type": "text", "clip": True, "align": "left", "dx": 2, "dy": {"expr": "datum.dy"}, "fontSize": 9}
    return layer(texts, mark | {"color": style.INK}, **_place(axis), text=field("text"))


def _place(axis: TimeAxis) -> Spec:
    return {"x": field("x", axis.field_type), "y": field("row")}


def _starts(track: pl.DataFrame, axis: TimeAxis) -> pl.Series:
    starts = track[Timed.of(track, "A track").start].cast(axis.clock.dtype)
    return starts.to_frame("x").select(axis.position("x")).to_series()


def plain_columns(track: pl.DataFrame) -> Iterator[tuple[str, pl.Series]]:
    """Every column of plain values in a `track`, with its dotted path: a record's own, then its members'."""
    for column in track:
        if not column.dtype.is_nested():
            yield column.name, column
    for column in track:
        if column.dtype == pl.Struct:
            for path, inner in plain_columns(column.struct.unnest()):
                yield f"{column.name}.{path}", inner


def _columns_called(tracks: Mapping[str, pl.DataFrame], label: str) -> dict[str, pl.Series]:
    """For each track that has one, its first column of that name."""
    found, known = {}, set()
    for row, track in tracks.items():
        columns = dict(plain_columns(track))
        known |= {path.rpartition(".")[-1] for path in columns}
        if fitting := [column for path, column in columns.items() if f".{path}".endswith(f".{label}")]:
            found[row] = fitting[0]
    if not found:
        raise DataError(f"label= needs a column of plain values, not {label!r}.{did_you_mean(label, known)}")
    return found


def _text(column: pl.Series) -> pl.Series:
    return column.dt.to_string("polars") if column.dtype == pl.Duration else column.cast(pl.String)


def _links(tracks: Mapping[str, pl.DataFrame], axis: TimeAxis) -> pl.DataFrame:
    """The lines between records: `x`, `row`, `x2`, `row2`, and whether they join a `partner`."""
    *inputs, name = tracks
    output = tracks[name]

    def lines(upper: pl.DataFrame, row: pl.Series | str, lower: pl.DataFrame, row2: pl.Series | str) -> pl.DataFrame:
        ends = pl.DataFrame({"x": _starts(upper, axis), "x2": _starts(lower, axis)})
        return ends.with_columns(row=pl.lit(row), row2=pl.lit(row2)).with_columns(partner=pl.col("row2") != name)

    def sources(records: pl.DataFrame, otherwise: str) -> pl.Series | str:
        """The rows that records name in the column that Or and Combine add."""
        column = max((column for column in records.columns if column.rstrip("_") == "track"), default=None)
        if column is None or records[column].dtype != pl.String:
            return otherwise
        known = {f"input{n}": row for n, row in enumerate(inputs)} | {row: row for row in inputs}
        return records[column].replace_strict(known, default=otherwise, return_dtype=pl.String)

    links = [lines(output, sources(output, inputs[0]), output, name)]
    if output.schema == tracks[inputs[0]].schema:
        inputs = inputs[:1]  # The records were only selected: any members are from an earlier operator.
    if isinstance(output.schema.get("combined"), pl.List) and len(inputs) > 1:
        pairs = output.explode("combined").drop_nulls("combined")
        partners = pairs["combined"].struct.unnest()
        links.append(lines(pairs, inputs[0], partners, sources(partners, inputs[1])))
    for number in range(1, len(inputs)):
        if isinstance(output.schema.get(f"record{number}"), pl.Struct):
            upper, lower = (output[f"record{n}"].struct.unnest() for n in (number - 1, number))
            links.append(lines(upper, inputs[number - 1], lower, inputs[number]))
    return pl.concat(links).unique(maintain_order=True).sort("x", maintain_order=True)
