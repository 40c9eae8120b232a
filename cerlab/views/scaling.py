"""The charts of `cerlab.fleet.experiments`."""

import altair as alt
import polars as pl

from cerlab.core.columns import ANYTHING, Frame, check
from cerlab.views import style

_TITLES = {"distance_m": "θ (m)", "window_hours": "window (hours)", "ms_per_window": "milliseconds per window"}


def by_cores(table: Frame, setting: str, *measures: str) -> alt.HConcatChart | alt.ConcatChart:
    """Draws a panel for each measure against a setting, with a line for each number of cores.

    Args:
        table: What an experiment of `cerlab.fleet.experiments` returned. It has the column `cores`.
        setting: The column for the x axis, such as "distance_m".
        measures: The columns for the y axes, such as "ms_per_window".

    Returns:
        An Altair chart.
    """
    frame = check(table, "The table", **dict.fromkeys(["cores", setting, *measures], ANYTHING)).sort("cores")
    frame = frame.with_columns(pl.col("cores").cast(pl.String))
    titles = {name: _TITLES.get(name, name.replace("_", " ")) for name in (setting, *measures)}
    ticks = frame[setting].unique().sort().to_list()
    cores = frame["cores"].unique(maintain_order=True).to_list()
    lines = alt.Chart(frame, width=style.WIDTH // max(len(measures), 2) - 40, height=220).mark_line(point=True)
    lines = lines.encode(
        x=alt.X(f"{setting}:Q", title=titles[setting], axis=alt.Axis(values=ticks, format=",.4~f")),
        color=alt.Color("cores:N", scale=style.color_scale(cores), legend=alt.Legend(title="cores")),
        tooltip=["cores", setting, *(alt.Tooltip(f"{name}:Q", format=",.3~r") for name in measures)],
    )
    return alt.hconcat(*(lines.encode(y=alt.Y(f"{name}:Q", title=titles[name])) for name in measures))
