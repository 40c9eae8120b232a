"""One process at a time writes to a checkpoint or a sink. The system ends a claim when its process is killed."""

import threading
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from filelock import BaseFileLock, FileLock, Timeout

from cerlab.core.errors import DataError

_claims: WeakValueDictionary[Path, BaseFileLock] = WeakValueDictionary()
_claiming = threading.Lock()


def claim(path: Path, role: str) -> object:
    """Keeps other processes from a file for as long as what this returns is kept. `role` is what the file is.

    The feeds of one process share a claim, since a notebook's cell that is run again leaves its old feed alive.
    """
    file = path.resolve()
    with _claiming:
        if file not in _claims and file.parent.is_dir():  # A missing folder is reported by the first write.
            lock = FileLock(file.with_name(f".{file.name}.lock"), thread_local=False)
            with suppress(PermissionError):  # A log may be writable in a folder that is not.
                _claims[file] = _acquired(lock, f"the {role} {path}")
        return _claims.get(file)


def _acquired(lock: BaseFileLock, what: str) -> BaseFileLock:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise DataError(
            f"Another process, such as a script or a notebook's kernel, is using {what}. End it, or name another file."
        ) from None
    return lock
