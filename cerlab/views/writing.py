"""Exported files, which are written whole or not at all."""

from pathlib import Path

from cerlab.core.files import replacing


def write(path: Path, content: str | bytes) -> Path:
    """Puts the `content` at a `path`, whose folder is made if it is missing, and gives the path."""
    with replacing(path, durable=False) as draft:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    return path
