"""Judging a setting: against a baseline, against labels, and across a range of values."""

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import altair as alt
import numpy as np
import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, LimitError, did_you_mean
from cerlab.core.time import Duration, to_micros
from cerlab.views import style
from cerlab.views.display import Figure
from cerlab.views.episodes import Episodes, is_result, of_result

if TYPE_CHECKING:
    import xarray as xr

MAX_SETTINGS = 10_000
_NEVER = 2**62
_KEY = pl.concat_str("fluent", "value", pl.col("args").list.join("\0"), separator="\0")
_SCORES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "delay": "Median detection delay"}


def _spans(intervals: pl.DataFrame) -> pl.DataFrame:
    """The intervals with a `key` and integer bounds `low` and `high`."""
    dated = intervals["start"].dtype.is_temporal()
    low, high = (pl.col(name).dt.epoch("us") if dated else pl.col(name).cast(pl.Int64) for name in ("start", "end"))
    return intervals.with_columns(key=_KEY, low=low, high=high.fill_null(_NEVER))


def compare(baseline: Any, result: Any) -> pl.DataFrame:
    """The episodes of `result` and those it lost, with their `change` since the baseline.

    `change` is "gained" or "lost" for an episode that overlaps none on the other side, "changed" for one that overlaps
    with other bounds, and "same". `baseline_start` and `baseline_end` give the first overlapping baseline episode.
    """
    if not (is_result(baseline) and is_result(result)):
        raise DataError("A comparison needs two results of recognize.")
    old, new = _spans(baseline.intervals), _spans(result.intervals)
    if old.height and new.height and old["start"].dtype.is_temporal() != new["start"].dtype.is_temporal():
        raise DataError("Only one of the two results has timestamps, so they cannot be compared.")
    same = (pl.col("low") == pl.col("other_low")) & (pl.col("high") == pl.col("other_high"))
    change = pl.when(~pl.col("overlaps")).then(pl.lit("gained")).when(same).then(pl.lit("same"))
    before = {f"baseline_{name}": pl.when("overlaps").then(f"other_{name}") for name in ("start", "end")}
    kept = _first_overlap(new, old).with_columns(**before, change=change.otherwise(pl.lit("changed")))
    lost = _first_overlap(old, new).filter(~pl.col("overlaps"))
    lost = lost.with_columns(baseline_start="start", baseline_end="end", change=pl.lit("lost"))
    columns = ["change", *result.intervals.columns, *before]
    return pl.concat([kept.select(columns), lost.select(columns)], how="vertical_relaxed").sort(
        "start", "fluent", "args"
    )


def against(result: Any, baseline: Any, row: str | None = None, color: str | None = None) -> Episodes:
    """The result's episodes, marked with their changes if there is a baseline."""
    if baseline is None:
        return of_result(result, row=row, color=color)
    table = compare(baseline, result).with_columns(pl.col("change").replace("same", None))
    return replace(of_result(result, table, row, color), changes=("gained", "lost", "changed"))


def _first_overlap(these: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """One key's episodes are disjoint, so only the first other that ends after a start can be the first to overlap."""
    others = others.select("key", pl.col("start", "end", "low", "high").name.prefix("other_")).sort("other_high")
    joined = these.sort("low").join_asof(
        others,
        left_on="low",
        right_on="other_high",
        by="key",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return joined.with_columns(overlaps=(pl.col("other_low") < pl.col("high")).fill_null(False))


def score(result: Any, labels: Frame, *, fluent: str | None = None, tolerance: Duration | int = 0) -> pl.DataFrame:
    """Precision, recall, F1 and detection delay for each fluent in `labels`.

    `labels` has `start`, `end`, `fluent` (unless given here), maybe `value`, and either `args` or the argument columns
    of `result[fluent]`. A label is found by an episode that overlaps it, or comes within `tolerance` of it. Each
    episode finds at most one label, so one endless episode does not score well. `delay` is the median time from a
    label's start to its episode's, in seconds or in the units of integer time; it is negative if the episode is early.
    """
    labels = to_frame(labels, "labels", ["start", "end", *([] if fluent else ["fluent"])])
    if "fluent" not in labels.columns:
        labels = labels.with_columns(fluent=pl.lit(fluent))
    found = _spans(result.intervals)
    dated = found["start"].dtype.is_temporal()
    slack = to_micros(tolerance, "tolerance") if dated or not isinstance(tolerance, int) else tolerance
    _check_times(labels, found["start"].dtype)
    rows = []
    for name in [fluent] if fluent else labels["fluent"].cast(pl.String).unique(maintain_order=True):
        if name not in result.fluents:
            raise DataError(f"The result has no fluent {name!r} to score.{did_you_mean(str(name), result.fluents)}")
        wanted, detected = _spans(_as_intervals(labels.filter(fluent=name), result, name)), found.filter(fluent=name)
        delays = _delays(wanted, detected, slack)
        hits, delay = len(delays), float(np.median(delays)) / (1e6 if dated else 1) if delays else None
        wholes = (detected.height, wanted.height, (detected.height + wanted.height) / 2)
        rows.append((name, wanted.height, detected.height, hits, *(hits / n if n else None for n in wholes), delay))
    counts = dict.fromkeys(["labeled", "detected", "matched"], pl.Int64)
    return pl.DataFrame(rows, {"fluent": pl.String, **counts, **dict.fromkeys(_SCORES, pl.Float64)}, orient="row")


def _check_times(labels: pl.DataFrame, wanted: pl.DataType) -> None:
    def kind(dtype: pl.DataType) -> str:
        zoned = "with a zone" if getattr(dtype, "time_zone", None) else "with no zone"
        return f"timestamps {zoned}" if dtype == pl.Datetime else "numbers" if dtype.is_numeric() else str(dtype)

    for column in labels.select("start", "end"):
        if column.null_count() < len(column) and kind(column.dtype) != kind(wanted):
            raise DataError(f"The labels' {column.name} holds {kind(column.dtype)}, but the result has {kind(wanted)}.")
    if labels["start"].has_nulls():
        raise DataError("Every label needs a start.")


def _as_intervals(labels: pl.DataFrame, result: Any, fluent: str) -> pl.DataFrame:
    args = pl.col("args")
    if "args" not in labels.columns:
        names = list(itertools.takewhile(lambda name: name != "value", result[fluent].columns))
        to_frame(labels, "labels", names)
        args = pl.concat_list(pl.col(names).cast(pl.String)) if names else pl.lit([])
    value = pl.col("value").cast(pl.String) if "value" in labels.columns else pl.lit("true")
    end = pl.col("end").cast(labels["start"].dtype)
    return labels.select("fluent", "start", end, args=args.cast(pl.List(pl.String)), value=value)


def _delays(labels: pl.DataFrame, episodes: pl.DataFrame, slack: int) -> list[int]:
    """Labels in order of their ends each take the first free episode that they touch, which matches the most."""
    free = episodes.sort("low").select("key", "low", "high").rows_by_key("key")
    delays = []
    for key, low, high in labels.sort("high").select("key", "low", "high").iter_rows():
        candidates = free.get(key, [])
        first = bisect.bisect_right(candidates, low - slack, key=lambda episode: episode[1])
        if first < len(candidates) and candidates[first][0] < max(high, low + 1) + slack:
            delays.append(candidates.pop(first)[0] - low)
    return delays


def sweep(
    result: Any,
    grid: Mapping[str, Iterable[Any]] | None = None,
    /,
    *,
    labels: Frame | None = None,
    client: Any = None,
    **values: Iterable[Any],
) -> "xr.Dataset":
    """Recognize again for every combination of values: `sweep(result, speedLimit=range(70, 121, 5))`.

    The Dataset has a dimension for each parameter and for `fluent`, and holds `episodes`, `entities` and `duration`
    (open episodes count up to the end of the data). With `labels` it also holds the figures of `score`. A
    `dask.distributed` `client` spreads the work over its cluster.
    """
    import xarray as xr

    axes = {}
    for name, given in {**(grid or {}), **values}.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise DataError(f"{name}= needs several values to try, as in range(70, 121, 5); got {given!r}.")
        axes[name] = list(itertools.islice(given, MAX_SETTINGS + 1))
    if not axes or not all(axes.values()):
        raise DataError("Say which values to try, as in sweep(result, speedLimit=range(70, 121, 5)).")
    if math.prod(map(len, axes.values())) > MAX_SETTINGS:
        raise LimitError(f"A sweep takes at most {MAX_SETTINGS:,} combinations of values.")
    axes = {name: [result.rules.settle({name: value})[name] for value in given] for name, given in axes.items()}
    settings = [dict(zip(axes, combination, strict=True)) for combination in itertools.product(*axes.values())]
    shared = (result, None if labels is None else to_frame(labels, "labels"))
    if client is None:
        measured = [_measure(shared, setting) for setting in settings]
    else:
        from cerlab.cluster import map_shared

        measured = map_shared(client, _measure, shared, settings, "Sweep")
    table, shape = pl.concat(measured), [*map(len, axes.values()), len(result.fluents)]
    unit = "s" if result.intervals["start"].dtype.is_temporal() else ""
    titles = {"episodes": "Episodes", "entities": "Entities", "duration": "Total duration", **_SCORES}
    dataset = xr.Dataset(
        {name: ([*axes, "fluent"], table[name].to_numpy().reshape(shape)) for name in titles if name in table.columns},
        {**axes, "fluent": list(result.fluents)},
    )
    for name in map(str, dataset.data_vars):
        dataset[name].attrs = {"long_name": titles[name], "units": unit if name in ("duration", "delay") else ""}
    for name in axes:
        parameter = result.rules.parameters[name]
        dataset[name].attrs = {"long_name": parameter.label or name, "units": parameter.unit or ""}
    return dataset


def _measure(shared: tuple[Any, pl.DataFrame | None], setting: dict[str, Any]) -> pl.DataFrame:
    result, labels = shared[0].rerun(params=setting), shared[1]
    length = pl.col("end").fill_null(pl.lit(result.end)) - pl.col("start")
    length = length.dt.total_microseconds() / 1e6 if result.intervals["start"].dtype.is_temporal() else length
    totals = result.intervals.group_by("fluent").agg(
        episodes=pl.len().cast(pl.Int64),
        entities=pl.col("args").n_unique().cast(pl.Int64),
        duration=length.clip(0).sum(),
    )
    table = pl.DataFrame({"fluent": result.fluents}, {"fluent": pl.String})
    table = table.join(totals, on="fluent", how="left", maintain_order="left").fill_null(0)
    return (
        table if labels is None else table.join(score(result, labels), on="fluent", how="left", maintain_order="left")
    )


def sweep_chart(swept: "xr.Dataset", measure: str = "episodes", *, fluent: str | None = None) -> Figure:
    """One measure of a sweep: a line for each fluent over one parameter, or one fluent's heat map over two."""
    names = [str(name) for name in swept.data_vars]
    if measure not in names:
        raise DataError(f"The sweep has no measure {measure!r}.{did_you_mean(measure, names)}")
    values = swept[measure] if "fluent" in swept[measure].dims else swept[measure].expand_dims("fluent")
    axes, colors = [name for name in values.dims if name != "fluent"], style.colors(values["fluent"].values.tolist())
    known = values.dropna("fluent", how="all")["fluent"].values.tolist() or list(colors)
    if fluent is not None and fluent not in known:
        raise DataError(f"The sweep has no {measure} for {fluent!r}.{did_you_mean(fluent, known)}")
    if len(axes) != 1 and (len(axes) != 2 or (fluent is None and len(known) > 1)):
        raise DataError(f"Chart one parameter, or two with fluent= one of {', '.join(known)}; .sel() fixes the others.")
    shown = [fluent] if fluent else known
    series = values.sel(fluent=shown).transpose(*axes, "fluent").to_series().dropna()
    rows = [{"x": at[0], "y": at[-2], "fluent": at[-1], "value": value} for at, value in series.items()]
    x, y, title = (_titled(array) for array in (swept[axes[0]], swept[axes[-1]], swept[measure]))
    base = alt.Chart().encode(
        tooltip=[
            alt.Tooltip("fluent:N"),
            alt.Tooltip("x:Q", title=x),
            alt.Tooltip("value:Q", title=title, format=".4~g"),
        ]
    )
    if len(axes) == 1:
        scale = alt.Scale(domain=shown, range=[colors[name] for name in shown])
        lines = base.mark_line(point=alt.OverlayMarkDef(size=28)).encode(
            x=alt.X("x:Q", title=x, scale=alt.Scale(zero=False, nice=False), axis=alt.Axis(tickCount=8)),
            y=alt.Y("value:Q", title=title, axis=alt.Axis(tickCount=5)),
            color=alt.Color("fluent:N", scale=scale, legend=style.legend(shown)),
        )
        return Figure(data={"values": rows}, layer=[lines], width=480, height=220)
    cells = base.encode(
        x=alt.X("x:O", title=x, axis=alt.Axis(labelAngle=0, format=".4~g", labelOverlap=True)),
        y=alt.Y("y:O", title=y, sort="descending", axis=alt.Axis(format=".4~g", labelOverlap=True)),
    )
    layers = [cells.mark_rect().encode(color=alt.Color("value:Q", title=title, scale=alt.Scale(scheme="blues")))]
    if max(values.sizes[name] for name in axes) <= 12:
        dark = alt.datum.value > (series.min() + series.max()) / 2
        ink = alt.when(dark).then(alt.value("white")).otherwise(alt.value(style.INK))
        layers.append(cells.mark_text(fontSize=10).encode(text=alt.Text("value:Q", format=".3~g"), color=ink))
    return Figure(data={"values": rows}, layer=layers, width=420, height=260, title=shown[0])


def _titled(array: "xr.DataArray") -> str:
    unit = array.attrs.get("units")
    return str(array.attrs.get("long_name", array.name)) + (f" ({unit})" if unit else "")
