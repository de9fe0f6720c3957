"""Lets workers build their envs while the trainer is still loading TensorFlow."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from ...base.errors import AnticsError
from ...base.limits import WORKER_TIMEOUT, available_cpus
from ..backends.registry import backend_for
from ..env import Env
from .pool import WorkerPool

_early: list[tuple[tuple[Env, int, float], WorkerPool]] = []


@contextlib.contextmanager
def head_start(bindings: Mapping[str, object]) -> Iterator[None]:
    """Starts the pool that the config's text suggests. `open_pool` takes it if that was right.

    Only for our own simulators: a user's env may need other bindings, or must not be made in vain.
    """
    settings = {key[4:]: value for key, value in bindings.items() if key.startswith("Env.")}
    machine = (
        bindings.get("Machine.workers"),
        bindings.get("Machine.worker_timeout", WORKER_TIMEOUT),
    )
    with contextlib.suppress(AnticsError, TypeError):  # Reading the config in full will say why.
        backend = backend_for(env := Env(**settings))  # type: ignore[arg-type]
        if machine == (None, WORKER_TIMEOUT) and not (
            backend.runs_user_code or backend.has_own_threads
        ):
            wanted = env, min(available_cpus(), env.count), WORKER_TIMEOUT
            _early.append((wanted, WorkerPool(*wanted)))
    try:
        yield
    finally:
        _close_early()


def open_pool(
    env: Env, workers: int, timeout: float, restarts: int, while_waiting: Callable[[], None]
) -> WorkerPool:
    if _early and _early[0][0] == (env, workers, timeout):
        return _early.pop()[1].ready(restarts, while_waiting)
    _close_early()
    return WorkerPool(env, workers, timeout).ready(restarts, while_waiting)


def _close_early() -> None:
    while _early:
        _early.pop()[1].close()
