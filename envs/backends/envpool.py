"""EnvPool as a backend. It steps on threads of its own, so it needs no worker processes."""

import functools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...base.errors import ConfigError, missing_extra, suggestion
from ...base.scheduling import own_cpus, polite_children
from .. import spaces
from ..batch import LAST, EnvBatch, Steps, Task
from ..env import Env
from ..spaces import Observation

if TYPE_CHECKING:
    from envpool.python.protocol import EnvPool

_log = logging.getLogger(__name__)
_NAMESPACE = "envpool"


class EnvPoolBackend:
    has_own_threads = True
    runs_user_code = False

    def accepts(self, env: Env) -> bool:
        return isinstance(env.id, str) and env.id.partition("/")[0] == _NAMESPACE

    def prepare(self, env: Env) -> None:
        pass

    def bytes_per_copy(self, env: Env) -> int:
        return 0

    def for_filming(self, env: Env) -> Env:
        return env

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        if env.wrappers or env.action_mask:
            raise ConfigError(
                "EnvPool cannot take Env.wrappers or Env.action_mask. Use the task's Gymnasium id."
            )
        env.check_no_step_info()
        return EnvPoolBatch(env, size, threads)


class EnvPoolBatch(EnvBatch):
    def __init__(self, env: Env, size: int, threads: int):
        name = env.name.partition("/")[2]
        limit = {"max_episode_steps": env.max_episode_steps} if env.max_episode_steps else {}
        kwargs = env.kwargs | limit
        try:
            import envpool
        except ImportError:
            raise missing_extra(f"envpool/{name}", "envpool") from None
        if name not in (names := envpool.list_all_envs()):
            raise ConfigError(f"EnvPool has no task '{name}'.{suggestion(name, names)}")
        try:
            spec = envpool.make_spec(name, **kwargs)
        except TypeError as error:
            raise ConfigError(f"Env.kwargs does not fit envpool/{name}: {error}") from None
        self.size = size
        self.task = Task(spec.observation_space, spec.action_space, spec.config.max_episode_steps)
        threads = min(threads, size)
        if own_cpus(threads) == list(range(threads)):
            kwargs = {"thread_affinity_offset": 0} | kwargs
        self._make = lambda seed: envpool.make_gymnasium(
            name, num_envs=size, num_threads=threads, seed=seed, **kwargs
        )
        self._info_keys, self._unchecked_keys = env.info_keys, list(env.log_info)
        self._pool: EnvPool | None = None
        self._ended = np.zeros(size, bool)

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        # Seeds are fixed at creation, as seed + index. Ours is random, so runs do not overlap.
        self.close()
        with polite_children():
            self._pool = pool = self._make(seeds[0] % 2**30)
        observation, info = pool.reset()
        if dropped := [key for key in self._unchecked_keys if np.ndim(info.get(key, 0)) != 1]:
            _log.warning("Env.log_info drops %s: EnvPool has no such numbers.", dropped)
        self._unchecked_keys = []
        no = np.zeros(self.size, bool)
        return self._steps(self._rows(~no, no, no, 0), observation, info)

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        assert self._pool is not None
        actions = spaces.to_batched_action(self.task.action_space, actions)
        observation, reward, terminated, truncated, info = self._pool.step(actions)
        if envs := [env for env in restart if not self._ended[env]]:
            self._ended[envs] = True
            leaves = functools.partial(spaces.leaves, self.task.observation_space)
            fresh = dict(leaves(self._pool.reset(np.array(envs, np.int32))[0]))
            for name, leaf in leaves(observation):
                leaf[envs] = fresh[name]
        rows = self._rows(self._ended, terminated, truncated, reward)
        return self._steps(rows, observation, info)

    def _steps(
        self, rows: np.ndarray, observation: Observation, info: dict[str, np.ndarray]
    ) -> Steps:
        for name, leaf in spaces.leaves(self.task.observation_space, observation):
            rows[name] = leaf
        self._ended = rows["step_type"] == LAST
        keys = [key for key in self._info_keys if np.ndim(info.get(key, 0)) == 1]
        ended = np.flatnonzero(self._ended).tolist() if keys else []
        infos = {env: {key: float(info[key][env]) for key in keys} for env in ended}
        return Steps(rows, infos, {})

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None
