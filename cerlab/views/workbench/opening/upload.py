"""Uploads from the browser. They come in pieces, as the server drops the kernel's connection at a message of 10 MB."""

import filecmp
import itertools
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import anywidget

from cerlab.core.errors import LimitError
from cerlab.views.display import asset, widget_script

_MOST_BYTES = 3 * 10**9  # No reader takes more.


class Upload(anywidget.AnyWidget):
    """A button that copies a file into a `folder`, and then calls `on_file` with its path. No file is overwritten."""

    _esm = widget_script(asset("workbench/opening/upload.js"))

    def __init__(self, folder: Path, on_file: Callable[[Path], None]) -> None:
        super().__init__()
        self._folder, self._on_file = folder, on_file
        self._draft = folder / f".{uuid.uuid4().hex}.draft"
        self.on_msg(self._on_piece)

    def _on_piece(self, _: object, piece: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        """Adds the bytes of a `piece`, which has the file's `name` and `size`, and the `offset` at which it begins."""
        try:
            path = self._add(piece, b"".join(buffers))
        except (OSError, LimitError) as error:
            cause = f"Cannot write to {self._folder}: {error.strerror}." if isinstance(error, OSError) else str(error)
            with suppress(OSError):
                self._draft.unlink()  # It may have filled the disk.
            self.send({"error": cause})
        else:
            self.send({"error": ""})
            if path:
                self._on_file(path)

    def _add(self, piece: dict[str, Any], content: bytes) -> Path | None:
        """The file's path, once it is whole."""
        if piece["size"] > _MOST_BYTES:
            raise LimitError(f"The file is past the limit of {_MOST_BYTES:,} bytes. Read the data in parts.")
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._draft.open("ab" if piece["offset"] else "wb") as draft:
            draft.write(content)
        if self._draft.stat().st_size < piece["size"]:
            return None
        name = Path(PureWindowsPath(piece["name"]).name.lstrip(".") or "upload")
        # A file's name can be its vehicle's, so a namesake goes into a numbered folder.
        numbered = (self._folder / str(number) / name for number in itertools.count(2))
        choices = itertools.chain([self._folder / name], numbered)
        path = next(path for path in choices if not path.exists() or filecmp.cmp(path, self._draft, shallow=False))
        path.parent.mkdir(exist_ok=True)
        return self._draft.replace(path)
