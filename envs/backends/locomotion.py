"""The backend for legged robots, which MuJoCo steps as one batch on its own threads."""

import dataclasses

from ..batch import EnvBatch
from ..env import Env
from ..locomotion.description import source
from ..locomotion.settings import Locomotion

_BYTES_PER_WORLD = 100_000


class LocomotionBackend:
    """A robot from its maker's file, which learns to follow velocity commands."""

    has_own_threads = True
    runs_user_code = False

    def accepts(self, env: Env) -> bool:
        return isinstance(env.id, Locomotion) and not env.wrappers

    def prepare(self, env: Env) -> None:
        source.check_extra(env.name)

    def bytes_per_copy(self, env: Env) -> int:
        return _BYTES_PER_WORLD

    def for_filming(self, env: Env) -> Env:
        """A film should show the gait, so its robot is not told to stand, unless it always is.

        Its ground is of the highest level.
        """
        task = env.id
        assert isinstance(task, Locomotion)
        if task.commands.standing < 1:
            task = task.changed(commands=dataclasses.replace(task.commands, standing=0))
        task = task.changed(terrain=task.terrain.changed(levels=1))
        return dataclasses.replace(env, id=task).with_kwargs(render_mode="rgb_array")

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        self.prepare(env)
        env.check_no_step_info()
        env.check_no_action_mask()
        from ..locomotion.batch import LocomotionBatch

        assert isinstance(env.id, Locomotion)
        arguments = env.id, size, env.max_episode_steps, threads
        env.check_kwargs(LocomotionBatch, *arguments)
        return LocomotionBatch(*arguments, **env.kwargs)
