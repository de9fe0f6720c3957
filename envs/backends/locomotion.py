"""The backend for `Env.id = @Locomotion()`."""

import importlib.util

from ...base.errors import ConfigError, missing_extra
from ..batch import EnvBatch
from ..bullet.robots import PHYSICS_CLIENT_BYTES
from ..env import Env
from ..locomotion.settings import Locomotion


class LocomotionBackend:
    has_own_threads = False
    runs_user_code = False

    def accepts(self, env: Env) -> bool:
        return isinstance(env.id, Locomotion) and not env.wrappers  # Those need single envs.

    def prepare(self, env: Env) -> None:
        if not importlib.util.find_spec("pybullet"):
            raise missing_extra(env.name, "bullet")

    def bytes_per_copy(self, env: Env) -> int:
        return PHYSICS_CLIENT_BYTES

    def for_filming(self, env: Env) -> Env:
        return env.with_kwargs(render_mode="rgb_array")

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        self.prepare(env)
        from ..locomotion.batch import LocomotionBatch

        assert isinstance(env.id, Locomotion)
        env.check_no_step_info()
        if env.action_mask:
            raise ConfigError(f"Env.action_mask needs discrete actions, which {env.name} lacks.")
        arguments = env.id, size, env.max_episode_steps
        env.check_kwargs(LocomotionBatch, *arguments)
        return LocomotionBatch(*arguments, **env.kwargs)
