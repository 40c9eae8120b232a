"""From what the user names to the files to read, with archives unpacked."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from cerlab.core.archives import Member, unpacked
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.files import FileKind, find_files, read_head
from cerlab.readers.tables.hints import Hints
from cerlab.readers.tables.sheet import Sheet

MAX_BYTES = 3_000_000_000  # of one load
_ABOUT_THE_DATA = r"(?i)(?:read_?me|licen[cs]e|copying|citation)\b"
_BESIDE_A_SHAPEFILE = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".qmd", ".sbn", ".sbx")


@contextmanager
def files_of(source: object, hints: Hints) -> Iterator[list[Member]]:
    """The files that a path, a pattern or a list of them names, if they are few enough bytes for one load."""
    paths = find_files(source)
    load = Sheet(f"{paths[0]} and the other files" if len(paths) > 1 else str(paths[0]), "", hints)
    load.limit(sum(path.stat().st_size for path in paths), MAX_BYTES, "bytes in one load")
    with unpacked(paths) as members:
        if hints.member:
            yield _chosen(load, members, hints.member)
        else:
            yield [member for member in members if not (member.inside and _is_accessory(member.path))] or members


def _chosen(load: Sheet, members: list[Member], pattern: str) -> list[Member]:
    def fits(member: Member) -> bool:
        return any(name == pattern or fnmatch(name, pattern) for name in (member.inside, member.path.name))

    if chosen := list(filter(fits, members)):
        return chosen
    known = [member.inside or member.path.name for member in members]
    raise load.error(f"it holds no file {pattern!r}.{did_you_mean(pattern, known)}")


def _is_accessory(path: Path) -> bool:
    """Whether a file in an archive only goes with the data."""
    is_of_shapefile = path.suffix.lower() in _BESIDE_A_SHAPEFILE or path.name.lower().endswith(".shp.xml")
    is_picture = FileKind.of(read_head(path)) is FileKind.PICTURE
    return is_of_shapefile or is_picture or bool(re.match(_ABOUT_THE_DATA, path.name))


def choice_of_member(members: list[Member], problem: str) -> DataError:
    """The error for an archive whose files are not all parts of one table."""
    largest_first = sorted(members, key=lambda member: -member.path.stat().st_size)
    names = [member.inside for member in largest_first if member.inside]
    listed = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
    return DataError(f"{problem} The archive holds {listed}. Choose by name or pattern, as with member={names[0]!r}.")
