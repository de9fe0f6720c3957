"""Opens a batch of envs where it belongs: in worker processes, or in this one."""

from collections.abc import Callable

from ...base.limits import available_cpus
from ..backends.registry import backend_for, make_batch
from ..batch import EnvBatch
from ..env import Env
from ..games.seats import seated
from . import head_start
from .pool import PoolSettings, WorkerPool


def open_batch(
    env: Env,
    workers: int | None,
    timeout: float,
    restarts: int,
    while_waiting: Callable[[], None],
) -> EnvBatch:
    """Makes `env.count` copies. The arguments are those of `BatchedEnvironment`."""
    batch = _open_copies(env.without_opponent(), workers, timeout, restarts, while_waiting)
    return seated(batch, env)


def _open_copies(
    env: Env,
    workers: int | None,
    timeout: float,
    restarts: int,
    while_waiting: Callable[[], None],
) -> EnvBatch:
    if workers is None:
        workers = available_cpus()
    workers = min(workers, env.count)
    # A renderer can crash the process that it is in, so it gets a worker in any case.
    needs_no_workers = backend_for(env).has_own_threads and not env.kwargs.get("render_mode")
    if workers == 0 or needs_no_workers:
        return make_batch(env, env.count, threads=max(workers, 1))

    settings = PoolSettings(env, workers, timeout)
    pool = head_start.take_pool(settings) or WorkerPool(settings)
    pool.wait_until_ready(restarts, while_waiting)
    if pool.task.needs_one_process and workers > 1:
        # That shows only once the env has been made.
        pool.close()
        pool = WorkerPool(settings._replace(workers=1))
        pool.wait_until_ready(restarts, while_waiting)
    return pool
