"""What the panes share that are stacks of panels."""

from abc import abstractmethod

from cerlab.views import style
from cerlab.views.display import to_spec, to_svg
from cerlab.views.panes.pane import Pane, Shown
from cerlab.views.stacks import Panels, as_panels
from cerlab.views.style import Spec

SCREEN_WIDTH = 300  # The browser fits the panels to the pane, so this only decides how much detail is sent.


class StackedPane(Pane):
    """A pane that is one chart, on screen and on paper."""

    @abstractmethod
    def stack(self, shown: Shown, width: int) -> Spec:
        """The spec of what is `shown`, in panels that are `width` pixels wide."""

    def draw(self, shown: Shown) -> Spec:
        """What is `shown`, as the "chart" of `linked.js`."""
        return {"chart": to_spec(self.stack(shown, SCREEN_WIDTH))}

    def figure(self, shown: Shown) -> Panels:
        """What is `shown`, as an Altair chart."""
        return as_panels(self.stack(shown, style.WIDTH))

    def to_svg(self, shown: Shown) -> str:
        """What is `shown`, as wide as on screen."""
        return to_svg(self.stack(shown, SCREEN_WIDTH))
