import os
import signal
from contextlib import contextmanager

from distributed import WorkerPlugin
from polars.testing import assert_frame_equal


def assert_same(found, expected):
    assert_frame_equal(found.intervals, expected.intervals)
    assert_frame_equal(found.events, expected.events)
    assert (found.start, found.end, found.ignored) == (expected.start, expected.end, expected.ignored)
    assert (found.fluents, found.params) == (expected.fluents, expected.params)
    for name in {*expected.fluents, *expected.rules.output_events}:
        if len({(node.space, node.arity) for node in expected.rules.outputs(name)}) == 1:
            assert_frame_equal(found[name], expected[name])


class _Killer(WorkerPlugin):
    def __init__(self, task, marker):
        self.task, self.marker, self.begun = task, marker, 0

    def transition(self, key, start, finish, **_):
        self.begun += finish == "executing" and key.lstrip("_").startswith(self.task)
        if self.begun == 2 and not self.marker.exists():
            self.marker.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def a_worker_dies(client, task, folder):
    """The first worker to begin its second task of that name is killed."""
    before = set(client.run(os.getpid).values())
    client.register_plugin(_Killer(task, folder / "killed"), name="killer")
    yield
    client.wait_for_workers(2, timeout=120)
    client.unregister_worker_plugin("killer")
    assert len(before - set(client.run(os.getpid).values())) == 1
