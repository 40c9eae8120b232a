"""Timelines, maps and the live workbench."""

from cerlab.views import style
from cerlab.views.beside import pane
from cerlab.views.comparing import compare
from cerlab.views.controls import live
from cerlab.views.display import show
from cerlab.views.export import save
from cerlab.views.fitting import fit
from cerlab.views.lanes import timeline
from cerlab.views.maps import hotspots, route_map
from cerlab.views.replaying import player, query_times
from cerlab.views.reporting import report
from cerlab.views.safety import ranking
from cerlab.views.scoring import score
from cerlab.views.sweeping import sweep, sweep_chart
from cerlab.views.workbench import explore, recognize_file

__all__ = [
    "compare",
    "explore",
    "fit",
    "hotspots",
    "live",
    "pane",
    "player",
    "query_times",
    "ranking",
    "recognize_file",
    "report",
    "route_map",
    "save",
    "score",
    "show",
    "style",
    "sweep",
    "sweep_chart",
    "timeline",
]
