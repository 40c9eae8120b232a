"""Running tasks on a Dask cluster. Only this module needs Dask, and only when it is used."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

from tqdm.auto import tqdm

from cerlab.core.errors import DataError, LimitError
from cerlab.core.threads import single_threaded_children

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def _distributed() -> ModuleType:
    try:
        import distributed
    except ImportError:
        raise DataError("A cluster needs Dask. Install cerlab with the extra 'dask' or 'all'.") from None
    return distributed


@contextmanager
def local(workers: int | None = None, *, memory: str = "auto") -> Iterator["Client"]:
    """A cluster on this machine, for a `with` block. It listens on the loopback address only and has no dashboard.

    Args:
        workers: How many processes to start, each with one thread. By default there is one for each core.
        memory: The most that each may use, such as "2GB". By default they share the machine's memory evenly.

    Returns:
        A context manager that gives a `dask.distributed.Client`, and stops the workers at its end.
    """
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise DataError(f"workers must be a whole number, 1 or more; got {workers!r}.")
    dask = _distributed()
    with (
        single_threaded_children(),
        dask.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Otherwise its status pages claim port 8787.
        ) as cluster,
        dask.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def threads(client: "Client") -> list[str]:
    """The address of a worker for each of the cluster's threads, taking the workers in turn."""
    if not isinstance(client, _distributed().Client):
        raise DataError(f"client must be a dask.distributed Client, not {type(client).__name__}.")
    if client.status != "running":
        raise DataError(f"The client is {client.status}. Use it inside its `with` block, or connect a new one.")
    counts = client.nthreads()
    return [worker for turn in range(max(counts.values(), default=0)) for worker in counts if turn < counts[worker]]


def map_shared(
    client: "Client", function: Callable[[Shared, Item], Answer], shared: Shared, items: Iterable[Item], label: str
) -> list[Answer]:
    """Calls a function for each of some items on a cluster, with a progress bar.

    Args:
        client: From `cluster.local()`, or any `dask.distributed.Client`.
        function: Called as `function(shared, item)`.
        shared: What all the calls need. It goes to each worker once.
        items: One for each call.
        label: What the progress bar and errors call this work.

    Returns:
        What the calls returned, in the order of the items.
    """
    dask, turns = _distributed(), threads(client)
    with warnings.catch_warnings():
        # Scattered data is lost with the worker that holds it. As a task, the scheduler can make it again.
        warnings.filterwarnings("ignore", "Sending large graph")
        held = client.submit(pickle.loads, dask.protocol.pickle.dumps(shared), pure=False)
        # Left to itself, the scheduler would queue every task on the worker that has `held`.
        hints = [{"workers": worker, "allow_other_workers": True} for worker in turns] or [{}]
        futures = [
            client.submit(function, held, item, pure=False, **hints[number % len(hints)])
            for number, item in enumerate(items)
        ]
    answers = {}
    try:
        for future in tqdm(dask.as_completed(futures, loop=client.loop), label, len(futures), delay=1, leave=False):
            answers[future.key] = future.result()
            future.release()
    except dask.KilledWorker as error:
        raise LimitError(
            f"{label}: one task was running each time that a worker died, most likely for lack of memory. "
            "Lower rows_per_part, or give the workers more memory."
        ) from error
    finally:
        client.cancel([held, *futures])
    return [answers[future.key] for future in futures]
