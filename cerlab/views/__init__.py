"""Timelines, maps and the live workbench."""

from cerlab.views import style
from cerlab.views.display import live, show
from cerlab.views.export import save
from cerlab.views.lanes import timeline

__all__ = ["live", "save", "show", "style", "timeline"]
