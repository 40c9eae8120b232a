"""Recognition across a range of parameter values, and its charts."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import altair as alt
import polars as pl

from cerlab.core.errors import DataError, LimitError, did_you_mean
from cerlab.core.parameters import Parameter
from cerlab.core.results import BaseResult
from cerlab.core.time import DECIMAL_PLACES, Span
from cerlab.views import style
from cerlab.views.arguments import require_result
from cerlab.views.display import Figure
from cerlab.views.labels import Labels
from cerlab.views.scoring import OVERLAP, SCORES, checked_labels, evidence, scores_of

if TYPE_CHECKING:
    import xarray as xr

MAX_SETTINGS = 10_000
_MAX_NUMBERED_CELLS = 12  # A heat map with more cells along a side has no room for their numbers.
_MEASURES = {"episodes": "Episodes", "entities": "Entities", "duration": "Total duration", **SCORES}


class _Subject(NamedTuple):
    """What every setting of a sweep starts from."""

    result: BaseResult
    labels: BaseResult | pl.DataFrame | None
    fluent: str | None
    tolerance: Span
    overlap: float


def sweep(
    result: BaseResult,
    grid: Mapping[str, Iterable[Any]] | None = None,
    /,
    *,
    labels: Labels | None = None,
    fluent: str | None = None,
    tolerance: Span = 0,
    overlap: float = OVERLAP,
    client: Any = None,
    **values: Iterable[Any],
) -> "xr.Dataset":
    """Recognizes again for every combination of values: `sweep(result, speedLimit=range(70, 121, 5))`.

    Args:
        result: Any result. Parameters that are not swept keep their values in it.
        grid: The values to try, by parameter, for names that cannot be keywords.
        labels, fluent, tolerance, overlap: The true episodes and what counts as a match, as for `score`.
        client: A `dask.distributed` client, which spreads the work over its cluster.
        values: The values to try, with each parameter as a keyword. There may be 10,000 combinations in all.

    Returns:
        An xarray Dataset with a dimension for each parameter and for `fluent`. It holds `episodes`, `entities` and
        `duration`, in seconds or in the unit of numeric times; open episodes count up to the end of the data. With
        `labels` it also holds the scores of `score`, from `precision` to `time_f1`.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> from cerlab import views
        >>> table = pl.DataFrame({"time": range(5), "celsius": [5, 9, 5, 12, 5]})
        >>> rules = cerlab.Rules("threshold(limit, 8). warm when celsius > limit.")
        >>> result = cerlab.recognize(rules, cerlab.signals(table))
        >>> views.sweep(result, limit=[4, 8, 10, 20])["episodes"].sel(fluent="warm").values.tolist()
        [1, 2, 1, 0]
    """
    result = require_result(result, "sweep", "recognizes again with other parameters")
    if not isinstance(grid, Mapping | None):
        raise DataError(f"The grid must be a dict from parameters to their values, not {type(grid).__name__}.")
    axes = _axes(result, {**(grid or {}), **values})
    settings = [dict(zip(axes, combination, strict=True)) for combination in itertools.product(*axes.values())]
    subject = _Subject(result, None if labels is None else checked_labels(result, labels), fluent, tolerance, overlap)
    if client is None:
        measured = [_measure(subject, setting) for setting in settings]
    else:
        from cerlab.cluster import map_shared

        measured = map_shared(client, _measure, subject, settings, "Sweep")
    return _dataset(result, axes, pl.concat(measured, how="vertical_relaxed"))


def _axes(result: BaseResult, values: Mapping[str, object]) -> dict[str, list[float]]:
    """The values of each parameter, checked."""
    axes = {}
    for name, given in values.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise DataError(f"{name}= needs several values to try, as in range(70, 121, 5); got {given!r}.")
        axes[name] = list(map(parameter_of(result, name).settle, itertools.islice(given, MAX_SETTINGS + 1)))
    if not axes or not all(axes.values()):
        raise DataError("Say which values to try, as in sweep(result, speedLimit=range(70, 121, 5)).")
    if math.prod(map(len, axes.values())) > MAX_SETTINGS:
        raise LimitError(f"A sweep takes at most {MAX_SETTINGS:,} combinations of values.")
    return axes


def parameter_of(result: BaseResult, name: str) -> Parameter:
    """The parameter of a `result` whose `name` a user gave."""
    if name not in result.parameters:
        raise DataError(f"The result has no parameter {name!r}.{did_you_mean(str(name), result.parameters)}")
    return result.parameters[name]


def _measure(subject: _Subject, setting: dict[str, float]) -> pl.DataFrame:
    """A row of measures for each fluent."""
    result = subject.result.rerun(setting)
    length = pl.col("end").fill_null(pl.lit(result.end)) - pl.col("start")
    if result.intervals["start"].dtype.is_temporal():
        length = length.dt.total_microseconds() / 1e6
    totals = result.intervals.group_by("fluent").agg(
        episodes=pl.len().cast(pl.Int64),
        entities=pl.col("args").n_unique().cast(pl.Int64),
        duration=length.clip(0).sum().round(DECIMAL_PLACES),
    )
    table = pl.DataFrame({"fluent": result.fluents}, {"fluent": pl.String})
    table = table.join(totals, on="fluent", how="left", maintain_order="left").fill_null(0)
    if subject.labels is None:
        return table
    scores = scores_of(evidence(result, subject.labels, subject.fluent, None), subject.tolerance, subject.overlap)
    return table.join(scores, on="fluent", how="left", maintain_order="left")


def _dataset(result: BaseResult, axes: dict[str, list[float]], table: pl.DataFrame) -> "xr.Dataset":
    import xarray as xr

    coordinates: dict[str, list[Any]] = {**axes, "fluent": list(result.fluents)}
    shape = [len(values) for values in coordinates.values()]
    measures = [name for name in _MEASURES if name in table.columns]
    arrays = {name: (list(coordinates), table[name].to_numpy().reshape(shape)) for name in measures}
    dataset = xr.Dataset(arrays, coordinates)
    time_unit = "s" if result.intervals["start"].dtype.is_temporal() else ""
    for name in measures:
        dataset[name].attrs = {
            "long_name": _MEASURES[name],
            "units": time_unit if name in ("duration", "delay") else "",
        }
    for name in axes:
        parameter = result.parameters[name]
        dataset[name].attrs = {"long_name": parameter.label or name, "units": parameter.unit or ""}
    return dataset


def sweep_chart(swept: "xr.Dataset", measure: str = "episodes", *, fluent: str | None = None) -> Figure:
    """Draws one measure of a sweep.

    Args:
        swept: What `sweep` returned, over one or two parameters. `swept.sel(name=value)` fixes any others.
        measure: "episodes", "entities" or "duration"; with labels also a score, such as "f1" or "time_f1".
        fluent: Draw only this fluent. A heat map of a result with several needs it.

    Returns:
        An Altair chart: a line for each fluent over one parameter, or one fluent's heat map over two.
    """
    import xarray as xr

    if not isinstance(swept, xr.Dataset) or "fluent" not in swept.coords:
        raise DataError(f"sweep_chart needs the Dataset that views.sweep returns, not {type(swept).__name__}.")
    names = [str(name) for name in swept.data_vars]
    if measure not in names:
        raise DataError(f"The sweep has no measure {measure!r}.{did_you_mean(str(measure), names)}")
    values = swept[measure] if "fluent" in swept[measure].dims else swept[measure].expand_dims("fluent")
    axes = [name for name in values.dims if name != "fluent"]
    colors = style.colors(values["fluent"].values.tolist())
    known = values.dropna("fluent", how="all")["fluent"].values.tolist() or list(colors)
    if fluent is not None and fluent not in known:
        raise DataError(f"The sweep has no {measure} for {fluent!r}.{did_you_mean(str(fluent), known)}")
    shown = [fluent] if fluent else known
    values = values.sel(fluent=shown).transpose(*axes, "fluent")
    if len(axes) == 1:
        return _lines(values, {name: colors[name] for name in shown})
    if len(axes) == 2 and len(shown) == 1:
        return _heat_map(values, shown[0])
    raise DataError(f"Chart one parameter, or two with fluent= one of {', '.join(known)}; .sel() fixes the others.")


def _lines(values: "xr.DataArray", colors: dict[str, str]) -> Figure:
    parameter, _ = values.dims
    points = values.to_series().dropna().items()
    rows = [{"x": x, "fluent": fluent, "value": value} for (x, fluent), value in points]
    x_title = _title(values[parameter])
    scale = alt.Scale(domain=list(colors), range=list(colors.values()))
    lines = alt.Chart().mark_line(point=alt.OverlayMarkDef(size=28))
    lines = lines.encode(
        x=alt.X("x:Q", title=x_title, scale=alt.Scale(zero=False, nice=False), axis=alt.Axis(tickCount=8)),
        y=alt.Y("value:Q", title=_title(values), axis=alt.Axis(tickCount=5)),
        color=alt.Color("fluent:N", scale=scale, legend=style.legend(list(colors))),
        tooltip=_tooltip(x_title, _title(values)),
    )
    return Figure(data={"values": rows}, layer=[lines], width=480, height=220)


def _heat_map(values: "xr.DataArray", fluent: str) -> Figure:
    across, up, _ = values.dims
    series = values.to_series().dropna()
    rows = [{"x": x, "y": y, "fluent": fluent, "value": value} for (x, y, _), value in series.items()]
    cells = alt.Chart().encode(
        x=alt.X("x:O", title=_title(values[across]), axis=alt.Axis(labelAngle=0, format=".4~g", labelOverlap=True)),
        y=alt.Y("y:O", title=_title(values[up]), sort="descending", axis=alt.Axis(format=".4~g", labelOverlap=True)),
        tooltip=_tooltip(_title(values[across]), _title(values)),
    )
    shade = alt.Color("value:Q", title=_title(values), scale=alt.Scale(scheme="blues"))
    layers = [cells.mark_rect().encode(color=shade)]
    if max(values.shape) <= _MAX_NUMBERED_CELLS:
        is_dark = alt.datum.value > (series.min() + series.max()) / 2
        ink = alt.when(is_dark).then(alt.value("white")).otherwise(alt.value(style.INK))
        layers.append(cells.mark_text(fontSize=10).encode(text=alt.Text("value:Q", format=".3~g"), color=ink))
    return Figure(data={"values": rows}, layer=layers, width=420, height=260, title=fluent)


def _tooltip(parameter: str, measure: str) -> list[alt.Tooltip]:
    value = alt.Tooltip("value:Q", title=measure, format=".4~g")
    return [alt.Tooltip("fluent:N"), alt.Tooltip("x:Q", title=parameter), value]


def _title(array: "xr.DataArray") -> str:
    name, unit = array.attrs.get("long_name", array.name), array.attrs.get("units")
    return f"{name} ({unit})" if unit else str(name)
