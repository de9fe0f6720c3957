"""The backend for our own PyBullet walkers, which steps its envs as one batch."""

import importlib.util
import logging

from ...base.errors import missing_extra
from ..batch import EnvBatch
from ..bullet.robots import PHYSICS_CLIENT_BYTES, ROBOTS
from ..env import Env

_log = logging.getLogger(__name__)


class WalkerBackend:
    """The four classic walkers, such as AntBulletEnv-v0."""

    has_own_threads = False
    runs_user_code = False

    def accepts(self, env: Env) -> bool:
        # Wrappers need single Gymnasium envs, which the reference implementation provides.
        return isinstance(env.id, str) and env.id in ROBOTS and not env.wrappers

    def prepare(self, env: Env) -> None:
        if not importlib.util.find_spec("pybullet"):
            raise missing_extra(env.name, "bullet")

    def bytes_per_copy(self, env: Env) -> int:
        return PHYSICS_CLIENT_BYTES

    def for_filming(self, env: Env) -> Env:
        return env.with_kwargs(render_mode="rgb_array")

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        self.prepare(env)
        env.check_no_step_info()
        env.check_no_action_mask()
        from ..bullet.walkers import WalkerBatch

        if env.log_info:
            _log.warning("Env.log_info drops %s: %s has no info.", list(env.log_info), env.name)
        arguments = ROBOTS[env.name], size, env.max_episode_steps or 1000
        env.check_kwargs(WalkerBatch, *arguments)
        return WalkerBatch(*arguments, **env.kwargs)
