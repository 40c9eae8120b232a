"""The live workbench: its `state`, the `pages` of controls, the `texts` that describe it, and the `bench` itself."""

from cerlab.views.workbench.bench import Workbench, explore

__all__ = ["Workbench", "explore"]
