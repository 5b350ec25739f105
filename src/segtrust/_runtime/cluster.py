"""`parallel.bounded_map` on a Dask cluster."""

import pickle
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from segtrust._runtime.errors import InputError

# A task costs Dask a few milliseconds, so quick items travel in batches that take about this long.
BATCH_SECONDS = 0.25
LARGEST_BATCH = 64

_unpacking = threading.Lock()


class _Shipment(WorkerPlugin):
    """The work. As a plugin it reaches each worker once, also one that joins or restarts later."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.pickled = cloudpickle.dumps(work)
        self.work = None

    def unpack(self) -> Any:
        # Not on arrival: the imports would block the worker's heartbeat.
        with _unpacking:
            if self.work is None:
                self.work = pickle.loads(self.pickled)
        return self.work


def _run_batch(shipment: str, prepare: Callable[[], None], batch: bytes) -> tuple[list[Any], float]:
    prepare()
    work, items = get_worker().plugins[shipment].unpack(), pickle.loads(batch)
    start = time.perf_counter()
    return [work(item) for item in items], (time.perf_counter() - start) / len(items)


def _connect(address: str) -> Client:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler` and give the address it prints."
        ) from error
    if not client.nthreads():
        warnings.warn(f"Waiting for workers: start one with `dask worker {address}`.", stacklevel=1)
    return client


def cluster_map(
    work: Callable[[Any], Any], items: Iterable[Any], address: str, prepare: Callable[[], None]
) -> Iterator[Any]:
    """`work` on each item, in order, with two batches in flight per worker thread, on which `prepare` runs first."""
    name, remaining = f"segtrust-{uuid.uuid4().hex}", iter(items)
    pending: deque[Any] = deque()
    batch_size, capacity, counted_at = 1, 0, float("-inf")
    with _connect(address) as client:
        shipment = _Shipment(work)
        try:
            client.register_plugin(shipment, name=name)
        except OSError:  # A worker died just then, and Dask did not wait for the others.
            client.register_plugin(shipment, name=name)
        try:
            while True:
                if time.monotonic() > counted_at + 1:  # Workers come and go.
                    capacity, counted_at = 2 * max(sum(client.nthreads().values()), 1), time.monotonic()
                while len(pending) < capacity and (batch := list(islice(remaining, batch_size))):
                    # As bytes, or Dask would search the items for tasks, and its scheduler unpickle them.
                    pending.append(client.submit(_run_batch, name, prepare, cloudpickle.dumps(batch), pure=False))
                if not pending:
                    return
                results, seconds_each = pending.popleft().result()
                batch_size = max(1, min(LARGEST_BATCH, 2 * batch_size, int(BATCH_SECONDS / max(seconds_each, 1e-6))))
                yield from results
        except KilledWorker as error:
            raise InputError(
                "The same task killed several Dask workers. Give each more memory, or fewer threads."
            ) from error
        finally:
            if client.status == "running":
                client.cancel(list(pending))
                with suppress(OSError):  # A worker that has just died has nothing left to forget.
                    client.unregister_worker_plugin(name)
