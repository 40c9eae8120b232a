"""The notebooks and sample data that ship with cerlab."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the two folders inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "_workspace" if (_PACKAGE / "_workspace").is_dir() else _PACKAGE.parent
