"""The matched tracks beside the timeline."""

from dataclasses import replace

import polars as pl

from cerlab.core.intervals import Timed
from cerlab.core.results import BaseResult
from cerlab.esp.result import Matches
from cerlab.views.arguments import is_text
from cerlab.views.axis import in_one_type
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import gather
from cerlab.views.navigation import bursts
from cerlab.views.panes.charts import SCREEN_WIDTH, StackedPane
from cerlab.views.panes.pane import Shown
from cerlab.views.stacks import heading, note
from cerlab.views.style import Spec
from cerlab.views.tracks import label_layer, labels, matches_panel, plain_columns

MAX_TASKS = 6
_INPUT_COLOR = "#888888"
_PIXELS_PER_LINK, _PIXELS_PER_LABEL = 1, 8  # With more than this, they would only hide each other.
_LABEL_WIDTH, _AXIS_ROOM = 76, 12
_NO_EPISODE = -2  # An id that is never picked: -1 is that of no selection.


class TracksPane(StackedPane):
    """For each task of a pipeline, the tracks that it reads and puts out, with lines between the matched records.

    The selected episode's task comes first, and shows only the records of its key.
    """

    name = "tracks"

    def stack(self, shown: Shown, width: int) -> Spec:
        """The tracks that are `shown`, in panels that are `width` pixels wide."""
        chosen = shown.chosen["fluent"] if shown.chosen else None
        tasks = sorted(shown.fluents, key=lambda task: task != chosen)
        panels = [_panel(task, shown, width) for task in tasks[:MAX_TASKS]]
        if len(tasks) > MAX_TASKS:
            panels.append(note(f"Showing {MAX_TASKS} of {len(tasks)} tasks. Filter, or select an episode.", width))
        colors = {"scale": {"color": "independent"}}
        return {"vconcat": panels, "spacing": 10, "resolve": colors, "usermeta": {"margin": _LABEL_WIDTH + _AXIS_ROOM}}

    def stretches(self, result: BaseResult, entities: list[str] | None) -> pl.DataFrame:
        """The stretches in which the tracks of a `result` have records, whatever their `entities`."""
        assert isinstance(result, Matches)
        tracks = {name: Timed.of(track, name) for name, track in result.tracks.items() if len(track)}
        times = {name: own.frame.select(start=own.start, end=own.end or own.start) for name, own in tracks.items()}
        return bursts(in_one_type({"the result": result.intervals.clear(), **times}, "start", "end"))


def _panel(task: str, shown: Shown, width: int) -> Spec:
    result, in_view = shown.result, shown.in_view
    assert isinstance(result, Matches)
    selected_key = shown.chosen["args"] if shown.chosen and shown.chosen["fluent"] == task else None
    tracks = result.matched(task, selected_key or shown.entities)
    if all(track.is_empty() for track in tracks.values()):
        return note(f"{task} has no records.", width)
    records = gather({name: _in_span(track, in_view) for name, track in tracks.items()})
    colors = dict.fromkeys(tracks, _INPUT_COLOR) | {task: in_view.colors[task]}
    axis = replace(records.axis, shift_ms=in_view.axis.shift_ms, title=in_view.axis.title)
    records = _linked(replace(records, axis=axis, domain=in_view.domain, colors=colors), task, shown)

    panel, notes = matches_panel(tracks, records, width, width // _PIXELS_PER_LINK)
    for layer in panel["layer"]:
        if rows := layer["encoding"].get("y", {}).get("axis"):
            rows["labelLimit"] = _LABEL_WIDTH * width // SCREEN_WIDTH
    if notes:  # Lines for only the first part of the span would mislead.
        panel["layer"].pop()
    if words := {name: text for name, track in tracks.items() if (text := _first_text(track)) is not None}:
        texts = labels(tracks, words, records)
        if len(texts) <= width // _PIXELS_PER_LABEL:
            panel["layer"].append(label_layer(texts, axis))
    title = f"{task}({', '.join(selected_key)})" if selected_key else task
    return panel | {"title": heading(title, ["Zoom in to see which records are matched."] if notes else [])}


def _in_span(track: pl.DataFrame, in_view: Episodes) -> pl.DataFrame:
    """The records of a track that touch the timeline's span."""
    if track.is_empty():
        return track
    timed, (low, high) = Timed.of(track, "A track"), in_view.domain
    times = timed.frame.select(start=timed.start, end=timed.end or timed.start)
    times, _ = in_one_type({"a track": times, "the result": in_view.table.select("start", "end")}, "start", "end")
    start, end = in_view.axis.position("start"), in_view.axis.position("end").fill_null(high)
    return timed.frame.filter(times.select((start <= high) & (end >= low)).to_series())


def _linked(records: Episodes, task: str, shown: Shown) -> Episodes:
    """The records with the ids of their episodes, so that a click selects those. An input's records have none."""
    episodes, picked = shown.standing.filter(fluent=task), shown.in_view.picked
    # Of several episodes with the same times, the selected one is meant, or else the first.
    ids = episodes.sort(pl.col("id") != picked, "id").select("id", "x", "x2", row=pl.lit(task))
    ids = ids.unique(["x", "x2"], keep="first")
    table = records.placed().drop("id").join(ids, on=["row", "x", "x2"], how="left", maintain_order="left")
    table = table.with_columns(pl.col("id").fill_null(_NO_EPISODE)).drop("x", "x2")
    return replace(records, table=table, picked=picked)


def _first_text(track: pl.DataFrame) -> pl.Series | None:
    """The column that best tells a track's records apart at a glance."""
    texts = [
        column for path, column in plain_columns(track) if is_text(column.dtype) and path not in ("value", "track")
    ]
    return texts[0] if texts else None
