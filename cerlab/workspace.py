"""The notebooks and sample data that ship with cerlab."""

import os
from pathlib import Path

from cerlab.core.errors import DataError

_PACKAGE = Path(__file__).parent
# A wheel carries the two folders inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "_workspace" if (_PACKAGE / "_workspace").is_dir() else _PACKAGE.parent


def init(directory: str | os.PathLike[str]) -> list[Path]:
    """Write `notebooks/` and `datasets/` into the directory, leaving alone whatever is there. Returns the new files."""
    shipped = (path.relative_to(ROOT) for folder in ("notebooks", "datasets") for path in (ROOT / folder).rglob("*"))
    written = []
    for name in sorted(shipped):
        target = Path(directory).expanduser() / name
        is_litter = any(part.startswith((".", "__")) for part in name.parts)
        if (ROOT / name).is_file() and not is_litter and not os.path.lexists(target):
            _copy(ROOT / name, target)
            written.append(target)
    return written


def _copy(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        file = target.open("xb")
        try:
            with file:
                file.write(source.read_bytes())
        except BaseException:
            target.unlink()  # Half a file would pass for the user's own the next time.
            raise
    except OSError as error:
        raise DataError(f"Cannot write {target}: {error.strerror} ({error.filename or 'while writing'}).") from None
