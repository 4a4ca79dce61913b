"""Worker processes for scoring. PESQ holds the GIL, so in a thread it would stall a server."""

from concurrent.futures import Executor

import loky

_MAX_WORKERS = 8
_IDLE_SECONDS = 1800
# One thread each, or the workers' maths libraries would fight over the cores.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def worker_count() -> int:
    return int(min(loky.cpu_count(), _MAX_WORKERS))


def workers() -> Executor:
    """The shared pool, replaced if a worker has died.

    loky's workers do not import the caller's script, so that needs no `__main__` guard.
    """
    pool: Executor = loky.get_reusable_executor(worker_count(), timeout=_IDLE_SECONDS, env=_ONE_THREAD)
    return pool
