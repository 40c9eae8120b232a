"""The files that hold a workbench's changes. Their format is in docs/keeping.md, and every later version reads it."""

import glob
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cerlab.core.errors import DataError
from cerlab.core.files import read_text, replacing
from cerlab.views.workbench.keeping.changes import Change, Setting
from cerlab.views.workbench.keeping.place import Place

FORMAT, VERSION = "cerlab workbench", 1
_EARLIER = "earlier"


class Kept(NamedTuple):
    """What the file at a `path` holds."""

    path: Path
    statement: str
    statements: list[str]
    changes: list[Change]


class Shelf:
    """The work of the workbench at a `place`, on the `data` with that fingerprint.

    Attributes:
        kept: What was kept for this data, if anything was.
        for_other_data: The latest work of the same workbench on other data, if there is any.
        troubles: A sentence for each file that cannot be read. Such a file is never touched.
    """

    def __init__(self, place: Place, data: str) -> None:
        self._place, self._data = place, data
        self.troubles: list[str] = []
        found = list(self._found())
        self.kept = next((kept for kept in found if self._is_for_this_data(kept.path)), None)
        self.for_other_data = next((kept for kept in found if not self._is_for_this_data(kept.path)), None)
        self.path = self.kept.path if self.kept else None
        if self.kept and (self.kept.path.parent.name, self.kept.statements) != (place.notebook, [*place.statements]):
            with suppress(DataError):  # It is found again the next time, and the next change tells of the trouble.
                self.write(self.kept.changes)

    def _is_for_this_data(self, path: Path) -> bool:
        return path.name.split(".")[3] == self._data

    def _found(self) -> Iterator[Kept]:
        """The files of this workbench, beginning with the latest. Those from before a renaming or an edit come last."""
        place = self._place
        pattern = f"*/{glob.escape(place.cell)}.*.{place.turn}.*.json"
        paths = [path for home in place.homes for path in home.glob(pattern) if path.is_file()]
        for path in sorted(paths, key=lambda path: (self._is_own(path), path.stat().st_mtime_ns), reverse=True):
            try:
                kept = read(path)
            except DataError as error:
                if self._is_for_this_data(path) and place.succeeds(path.parent.name, path.name.split(".")[1], []):
                    self.troubles.append(f"{error} It is left as it is, and new changes go to another file.")
            else:
                if place.succeeds(path.parent.name, kept.statement, kept.statements):
                    yield kept

    def _is_own(self, path: Path) -> bool:
        return (path.parent.name, path.name.split(".")[1]) == (self._place.notebook, self._place.statement)

    def write(self, changes: Iterable[Change]) -> None:
        """Keeps these `changes` in place of the last. With none, there is no file."""
        entries = [_entry(change) for change in changes]
        former = self.path
        self.path = self._written(entries) if entries else None
        if former and former != self.path:
            with suppress(OSError):  # In a read-only folder it stays, and the later file wins.
                former.unlink()
        if former and not entries and former.exists():
            self.path = self._written([])

    def _written(self, entries: list[dict[str, Any]]) -> Path:
        place = self._place
        head = {"format": FORMAT, "version": VERSION, "statement": place.statement, "statements": place.statements}
        text = json.dumps(head | {"changes": entries}, indent=1, ensure_ascii=False) + "\n"
        name = f"{place.cell}.{place.statement}.{place.turn}.{self._data}"
        errors = []
        for home in place.homes:
            try:
                return _put(text, home / place.notebook, name, self.path)
            except DataError as error:
                errors.append(error)
        raise errors[0]

    def keep_a_copy(self) -> None:
        """Copies the file, if there is one, to where nothing overwrites it."""
        if not self.path or not self.path.exists():
            return
        text, folder = read_text(self.path), Path(self._place.notebook, _EARLIER)
        for home in self._place.homes:
            with suppress(DataError):
                _put(text, home / folder, self.path.stem, None)
                return
        raise DataError(f"Cannot write to {self._place.homes[0]}.")


def _put(text: str, folder: Path, name: str, own: Path | None) -> Path:
    """Writes a `text` under a `name` in a `folder`, with a number if need be. Only one's `own` file is replaced."""
    numbered = (folder / f"{name}.{number}.json" for number in itertools.count(2))
    choices = itertools.chain([folder / f"{name}.json"], numbered)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"Cannot write to {folder}: {error.strerror}.") from None
    path = next(path for path in choices if path == own or not path.exists())
    with replacing(path) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))  # Which is how JSON writes half a character too.
    return path


def _entry(change: Change) -> dict[str, Any]:
    what, name = change.setting
    return {"what": what} | ({"name": name} if name else {}) | {"from": change.was, "to": change.now}


def read(path: Path) -> Kept:
    """What the file at a `path` holds. One that is damaged, or of a later version, is refused."""
    try:
        stored = json.loads(read_text(path))
        if stored["format"] == FORMAT and stored["version"] > VERSION:
            raise DataError(f"{path} is from a newer cerlab (version {stored['version']}). Upgrade to restore it.")
        changes = [
            Change(Setting(entry["what"], entry.get("name", "")), entry["from"], entry["to"])
            for entry in stored["changes"]
        ]
        is_whole = all(isinstance(name, str) and _CHECKS[what](now) for (what, name), _, now in changes)
        if is_whole and (stored["format"], stored["version"]) == (FORMAT, VERSION) and _is_lines(stored["statements"]):
            return Kept(path, str(stored["statement"]), stored["statements"], changes)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise DataError(f"{path} is damaged, so its work was not restored.")


def _is_lines(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(line, str) for line in value)


def _is_recipe(value: dict[str, Any]) -> bool:
    has_rules = value["rules"] is None or _is_lines(value["rules"])
    return has_rules and isinstance(value["params"], dict) and isinstance(value["episodes"], str)


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "rules": _is_lines,
    "draft": _is_lines,
    "parameter": lambda value: isinstance(value, int | float),
    "filter": lambda value: value is None or isinstance(value, list),
    "baseline": lambda value: value is None or _is_recipe(value),
    "file": lambda value: isinstance(value["path"], str) and isinstance(value["answers"], dict),
}
