"""EnvPool as a backend. It steps on threads of its own, so it needs no worker processes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...base.errors import ConfigError, missing_extra, suggestion
from .. import spaces
from ..batch import LAST, EnvBatch, Steps, Task
from ..workers.cpus import own_cpus, polite_children


class EnvPoolBatch(EnvBatch):
    def __init__(
        self, name: str, size: int, threads: int, kwargs: dict[str, Any], info_keys: Sequence[str]
    ):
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
        self._info_keys = info_keys
        self._pool: Any = None
        self._ended = np.zeros(size, bool)

    def reset(self, seeds: Sequence[int]) -> Steps:
        # Seeds are fixed at creation, as seed + index. Ours is random, so runs do not overlap.
        self.close()
        with polite_children():
            self._pool = self._make(seeds[0] % 2**30)
        observation, info = self._pool.reset()
        no = np.zeros(self.size, bool)
        return self._steps(self._rows(~no, no, no, 0), observation, info)

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        actions = spaces.to_action(self.task.action_space, actions)
        observation, reward, terminated, truncated, info = self._pool.step(actions)
        if envs := [env for env in restart if not self._ended[env]]:
            self._ended[envs] = True
            leaves = functools.partial(spaces.leaves, self.task.observation_space)
            fresh = dict(leaves(self._pool.reset(np.array(envs, np.int32))[0]))
            for name, leaf in leaves(observation):
                leaf[envs] = fresh[name]
        rows = self._rows(self._ended, terminated, truncated, reward)
        return self._steps(rows, observation, info)

    def _steps(self, rows: np.ndarray, observation: Any, info: dict[str, Any]) -> Steps:
        for name, leaf in spaces.leaves(self.task.observation_space, observation):
            rows[name] = leaf
        self._ended = rows["step_type"] == LAST
        keys = [key for key in self._info_keys if np.ndim(info.get(key, 0)) == 1]
        ended = np.flatnonzero(self._ended).tolist() if keys else []
        return Steps(rows, {env: {key: float(info[key][env]) for key in keys} for env in ended})

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None
