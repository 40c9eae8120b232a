"""The notebooks, sample data and manual that ship with cerlab."""

import os
from pathlib import Path

from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, replacing, to_path

_PACKAGE = Path(__file__).parent
# A wheel carries these folders inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "_workspace" if (_PACKAGE / "_workspace").is_dir() else _PACKAGE.parent
# Not all of notebooks/, since in a checkout the user's own uploads and exports lie there too.
_SHIPPED = ("notebooks/*.ipynb", "datasets/**/*", "docs/**/*")


def init(directory: FilePath) -> list[Path]:
    """Writes `notebooks/`, `datasets/` and `docs/` into a folder, leaving alone whatever is there.

    Args:
        directory: The folder, which is made if need be.

    Returns:
        The files that are new.
    """
    shipped = (path.relative_to(ROOT) for pattern in _SHIPPED for path in ROOT.glob(pattern))
    written = []
    for name in sorted(shipped):
        target = to_path(directory, "directory") / name
        is_litter = any(part.startswith((".", "__")) for part in name.parts)
        if (ROOT / name).is_file() and not is_litter and not os.path.lexists(target):
            _copy(ROOT / name, target)
            written.append(target)
    return written


def _copy(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"Cannot write {target}: {error.strerror} ({error.filename}).") from None
    # Half a file would pass for the user's own the next time.
    with replacing(target, durable=False) as draft:
        draft.write_bytes(source.read_bytes())
