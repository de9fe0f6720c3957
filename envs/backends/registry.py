"""The choice of a backend for an env."""

from ...base.limits import check_fits
from ..batch import Backend, EnvBatch
from ..env import Env
from .bullet import WalkerBackend
from .envpool import EnvPoolBackend
from .gymnasium.backend import GymnasiumBackend
from .locomotion import LocomotionBackend
from .pettingzoo.backend import PettingZooBackend
from .pettingzoo.batch import GamesBatch

# The first that accepts an env runs it. Gymnasium accepts all.
BACKENDS: list[Backend] = [
    EnvPoolBackend(),
    WalkerBackend(),
    LocomotionBackend(),
    PettingZooBackend(),
    GymnasiumBackend(GamesBatch),
]


def backend_for(env: Env) -> Backend:
    return next(backend for backend in BACKENDS if backend.accepts(env))


def make_batch(env: Env, size: int, threads: int = 1) -> EnvBatch:
    """Makes `size` of the env's copies in this process, if all its copies fit in memory."""
    backend = backend_for(env)
    check_fits(env.count * backend.bytes_per_copy(env), f"Env.count = {env.count}")
    return backend.make(env, size, threads)
