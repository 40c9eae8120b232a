"""What stands beside the workbench's timeline, and which of it suits a result."""

from cerlab.core.results import BaseResult
from cerlab.views.maps.subject import Subject
from cerlab.views.panes.map import MapPane
from cerlab.views.panes.pane import Pane, Shown

__all__ = ["MapPane", "Pane", "Shown", "pane_for"]


def pane_for(result: BaseResult, **drawn_with: object) -> Pane | None:
    """The pane that suits a `result`, if any. What is `drawn_with` it is as for `route_map`."""
    subject = Subject.with_routes(result, **drawn_with)
    return MapPane(subject) if subject else None
