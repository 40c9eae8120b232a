"""The live workbench: its `state`, the `pages` of controls, the `texts` that describe it, and the `bench` itself."""

from cerlab.views.workbench.bench import Workbench, explore
from cerlab.views.workbench.opening.files import recognize_file

__all__ = ["Workbench", "explore", "recognize_file"]
