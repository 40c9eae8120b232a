"""A monitor's snapshot in the archive that all feeds share."""

from collections.abc import Mapping

from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.online.migration import from_version_1
from cerlab.calculus.online.snapshot import Label, Snapshot
from cerlab.core.errors import DataError
from cerlab.core.feeds import checkpoints
from cerlab.core.files import FilePath


def write(path: FilePath, snapshot: Snapshot) -> None:
    """Replaces the file atomically."""
    labels = [label._asdict() for label in snapshot.frames]
    checkpoints.write_archive(path, "monitor", snapshot.about | {"frames": labels}, snapshot.frames.values())


def read(path: FilePath, predicates: Mapping[str, Predicate], kind: str = "monitor") -> tuple[Snapshot, Rules]:
    """The snapshot in a checkpoint of any format version, and its rules, planned anew. `kind` is the feed's."""
    with checkpoints.opened(path, kind) as (about, archive):
        missing = set(about["predicates"]) - set(predicates)
        if missing:
            raise DataError(f"The rules in {path} use Python predicates. Give {sorted(missing)} in predicates=.")
        rules = Rules.of([tuple(source) for source in about["rules"]], predicates)
        if about.pop("version") == 1:
            saved = from_version_1(about, archive, rules)
            checkpoints.check_kind(path, "fleet monitor" if saved.stage else "monitor", kind)
            return saved, rules
        labels = [Label(**label) for label in about.pop("frames")]
        frames = {label: checkpoints.frame_at(archive, number) for number, label in enumerate(labels)}
        return Snapshot(about, frames), rules
