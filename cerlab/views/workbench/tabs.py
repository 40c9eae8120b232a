"""Pages of which one is open at a time."""

from typing import Any

import ipywidgets


class Tabs(ipywidgets.VBox):  # type: ignore[misc]
    """A button for each of the `pages`, by title. A click on that of the open one folds it away, to make room.

    The children of `beside` stand in the rest of the buttons' line.
    The Tab of ipywidgets is not used, as its pages no longer open once the browser has reloaded the notebook.
    """

    def __init__(self) -> None:
        self.pages: dict[str, Any] = {}
        self.opened: str | None = None
        self._buttons: dict[str, Any] = {}
        self._strip = ipywidgets.HBox().add_class("cerlab-tabs")
        self._body = ipywidgets.VBox().add_class("cerlab-pages")
        self.beside = ipywidgets.HBox().add_class("cerlab-beside")
        super().__init__([self._strip, self._body])

    def put(self, title: str, page: Any) -> None:
        """Adds a `page` with a `title` after the others, or in the place of one with that title."""
        if title not in self._buttons:
            self._buttons[title] = ipywidgets.Button(description=title)
            self._buttons[title].on_click(lambda _: self.turn_to(None if title == self.opened else title))
        self.pages[title] = page
        self._strip.children = [*self._buttons.values(), self.beside]
        self._body.children = list(self.pages.values())
        self.turn_to(self.opened)

    def turn_to(self, title: str | None) -> None:
        """Shows the page with this `title`, or none."""
        self.opened = title
        for name, page in self.pages.items():
            page.layout.display = None if name == title else "none"
            self._buttons[name].button_style = "primary" if name == title else ""
