"""The charts of `cerlab.fleet.experiments`."""

import altair as alt
import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.views import style

_TITLES = {"distance_m": "θ (m)", "window_hours": "window (hours)", "ms_per_window": "milliseconds per window"}


def by_cores(table: Frame, setting: str, *measures: str) -> alt.HConcatChart | alt.ConcatChart:
    """A panel for each measure against the setting, with a line for each number of cores."""
    frame = to_frame(table, "The table", ["cores", setting, *measures]).sort("cores")
    frame = frame.with_columns(pl.col("cores").cast(pl.String))
    titles = {name: _TITLES.get(name, name.replace("_", " ")) for name in (setting, *measures)}
    ticks, cores = frame[setting].unique().sort().to_list(), frame["cores"].unique(maintain_order=True).to_list()
    lines = alt.Chart(frame, width=style.WIDTH // max(len(measures), 2) - 40, height=220).mark_line(point=True)
    lines = lines.encode(
        x=alt.X(f"{setting}:Q", title=titles[setting], axis=alt.Axis(values=ticks, format=",.4~f")),
        color=alt.Color("cores:N", scale=style.color_scale(cores), legend=alt.Legend(title="cores")),
        tooltip=["cores", setting, *(alt.Tooltip(f"{name}:Q", format=",.3~r") for name in measures)],
    )
    return alt.hconcat(*(lines.encode(y=alt.Y(f"{name}:Q", title=titles[name])) for name in measures))
