"""Where heavy work runs: local worker processes, or a Dask cluster, behind `concurrent.futures.Executor`.

Threads would not do, since PESQ holds the GIL.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import loky
import psutil

from earbench.core.errors import InputError

_MAX_WORKERS = 16
_IDLE_SECONDS = 1800
# One thread each, or the workers' maths libraries would fight over the cores.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# loky replaces a worker that has grown by this many bytes. Merely importing torch would pass its default.
_ROOM_TO_GROW = {"LOKY_MAX_MEMORY_LEAK_SIZE": "3e9"}
# loky keeps a pool for each thread that asks for one, and the server has many. So only this thread asks.
_pool_owner = ThreadPoolExecutor(1)


class Pool(NamedTuple):
    executor: Callable[[], Executor]  # called for each job, since a local pool is replaced if a worker dies
    room: Callable[[], int]  # how many jobs to keep in hand


def _end_with(parent: int) -> None:
    """A killed parent cannot stop its workers, so they watch for that themselves."""

    def watch() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def in_folder[Result](folder: Path, function: Callable[..., Result], *arguments: object) -> Result:
    """For relative paths: a local worker may have been started before its caller changed folder."""
    os.chdir(folder)
    return function(*arguments)


def in_home[Result](folder: Path, function: Callable[..., Result], *arguments: object) -> Result:
    """For the caller's trained models: a worker may have been started with another EARBENCH_HOME."""
    os.environ["EARBENCH_HOME"] = str(folder)
    return function(*arguments)


def worker_count() -> int:
    return int(min(loky.cpu_count(), _MAX_WORKERS))


def workers() -> Executor:
    """The shared local pool. loky's workers do not import the caller's script, so that needs no `__main__` guard."""
    pool: Executor = _pool_owner.submit(
        loky.get_reusable_executor,
        worker_count(),
        timeout=_IDLE_SECONDS,
        initializer=_end_with,
        initargs=(os.getpid(),),
        env=_ONE_THREAD | _ROOM_TO_GROW,
    ).result()
    return pool


def stop_workers() -> None:
    """For a process that is ending, which would otherwise wait for the jobs under way."""
    pool: Any = workers()
    pool.shutdown(kill_workers=True)


@contextmanager
def open_pool(scheduler: str | None) -> Iterator[Pool]:
    """The local pool, or the Dask cluster at that address, whose workers must see the same files."""
    if scheduler is None:
        yield Pool(workers, lambda: worker_count() + 1)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs one more package: pip install distributed") from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        executor = client.get_executor(pure=False)
        yield Pool(lambda: executor, lambda: 2 * sum(client.nthreads().values()) + 1)
