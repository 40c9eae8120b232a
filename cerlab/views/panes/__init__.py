"""What stands beside the workbench's timeline, and which of it suits a result."""

from cerlab.core.results import BaseResult
from cerlab.esp.result import Matches
from cerlab.topk.result import Activities
from cerlab.views.arguments import frame_of
from cerlab.views.labels import Labels, labels_for
from cerlab.views.maps.subject import Subject
from cerlab.views.panes.map import MapPane
from cerlab.views.panes.pane import Pane, Shown
from cerlab.views.panes.ranking import RankingPane
from cerlab.views.panes.signals import SignalsPane
from cerlab.views.panes.tracks import TracksPane

__all__ = ["MapPane", "Pane", "RankingPane", "Shown", "pane_for"]


def pane_for(result: BaseResult, labels: Labels | None = None, **drawn_with: object) -> Pane | None:
    """The pane that suits a `result` with its `labels`, if any. What is `drawn_with` it is as for `route_map`."""
    if subject := Subject.with_routes(result, **drawn_with):
        return MapPane(subject)
    if isinstance(result, Activities):
        return RankingPane(None if labels is None else frame_of(labels_for(result, labels), "labels"))
    if isinstance(result, Matches):
        return TracksPane()
    return SignalsPane() if result.traced else None
