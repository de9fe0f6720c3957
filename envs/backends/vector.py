"""A Gymnasium `VectorEnv` as a batch, in each of its autoreset modes."""

import contextlib
import copy
import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ...base.errors import ConfigError
from .. import spaces
from ..batch import FIRST, LAST, MID, EnvBatch, Steps, Task
from ..env import Env
from ..spaces import Observation
from . import results
from .infos import InfoReader

_log = logging.getLogger(__name__)


class VectorBatch(EnvBatch):
    """The first `size` envs of as many `VectorEnv`s as that takes.

    Here an env spends a step on its reset, as in the mode NEXT_STEP. In the other modes it goes on
    stepping with its neighbours, so it is reset once more, alone, when that step is over.
    """

    def __init__(self, first: VectorEnv, make: Callable[[int], VectorEnv], size: int, env: Env):
        self.size = size
        with contextlib.ExitStack() as opened:
            opened.callback(first.close)
            if env.action_mask or env.wrappers:
                raise ConfigError("A VectorEnv takes neither Env.action_mask nor Env.wrappers.")
            limit = env.max_episode_steps or getattr(first.spec, "max_episode_steps", None)
            self.task = Task(
                first.single_observation_space,
                first.single_action_space,
                limit,
                frames_per_second=first.metadata.get("render_fps") or 30,
            )
            mode = AutoresetMode(first.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
            resets_one = first.num_envs == 1 or _takes_reset_mask(first, self.task)
            width = first.num_envs
            if not resets_one and (mode != AutoresetMode.NEXT_STEP or env.max_episode_steps):
                width, resets_one = 1, True
                _log.warning(
                    "%s ignores options={'reset_mask': ...}, so each env gets a VectorEnv of its "
                    "own, which is slow. Take that option, or use the autoreset mode NEXT_STEP "
                    "with a time limit of the env's own.",
                    env.name,
                )
            self._groups: list[_Group] = []
            for start in range(0, size, width):
                vector = make(width) if start else first
                if start:
                    opened.callback(vector.close)
                share = slice(start, min(start + width, size))
                self._groups.append(_Group(vector, share, self.task, mode, resets_one, env))
            self._opened = opened.pop_all()

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        steps = Steps(np.zeros(self.size, self.task.row_dtype), {}, {})
        for group in self._groups:
            group.reset(steps, seeds[group.share.start])
        return steps

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        steps = Steps(np.zeros(self.size, self.task.row_dtype), {}, {})
        restarts = np.isin(np.arange(self.size), restart)
        for group in self._groups:
            group.step(steps, actions[group.share], restarts[group.share])
        return steps

    def set_attribute(self, name: str, value: object) -> None:
        for vector in (group.vector.unwrapped for group in self._groups):
            if hasattr(vector, name):
                setattr(vector, name, value)
            elif isinstance(vector, SyncVectorEnv | AsyncVectorEnv) and all(
                vector.call("has_wrapper_attr", name)
            ):
                vector.set_attr(name, [value] * vector.num_envs)
            else:
                raise ConfigError(f"The env has no attribute '{name}' to set.")

    def render(self) -> np.ndarray:
        frames = self._groups[0].vector.render()
        return results.picture(None if frames is None else frames[0])

    def close(self) -> None:
        self._opened.close()


class _Group:
    """One `VectorEnv`, and the rows of the batch that it fills."""

    def __init__(
        self,
        vector: VectorEnv,
        share: slice,
        task: Task,
        mode: AutoresetMode,
        resets_one: bool,
        env: Env,
    ):
        self.vector, self.share, self._task = vector, share, task
        self._mode, self._resets_one, self._limit = mode, resets_one, env.max_episode_steps
        self._size = share.stop - share.start
        self._infos = InfoReader(env)
        self._ended, self._ages = np.zeros(self._size, bool), np.zeros(self._size, int)
        # By our time limit, which the env does not know.
        self._was_cut = np.zeros(self._size, bool)
        self._has_warned = False

    def reset(self, steps: Steps, seed: int | None) -> None:
        rows = steps.rows[self.share]
        rows["step_type"], rows["discount"] = FIRST, 1
        self._write(rows, self.vector.reset(seed=seed)[0])
        self._ended[:] = self._was_cut[:] = self._ages[:] = 0
        for env in range(self._size):
            self._infos.start(env)

    def step(self, steps: Steps, actions: np.ndarray, restart: np.ndarray) -> None:
        if restart.all():
            return self.reset(steps, None)
        if restart.any() and not self._resets_one:
            if not self._has_warned:
                _log.warning("Rollouts.restart_every needs a VectorEnv that takes a reset_mask.")
            self._has_warned, restart = True, np.zeros_like(restart)
        rows, first = steps.rows[self.share], self._ended | restart
        padded = np.resize(actions, (self.vector.num_envs, *actions.shape[1:]))
        observation, *numbers, info = self.vector.step(
            spaces.to_batched_action(self._task.action_space, padded)
        )
        all_ended = np.logical_or(*numbers[1:])
        reward, terminated = (np.asarray(each)[: self._size] for each in numbers[:2])
        self._ages = np.where(first, 0, self._ages + 1)
        is_cut = self._ages == self._limit
        self._ended = ~first & (all_ended[: self._size] | is_cut)
        rows["step_type"] = np.select([first, self._ended], [FIRST, LAST], MID)
        rows["reward"] = np.where(first, 0, reward)
        rows["discount"] = first | np.logical_not(terminated)
        self._write(rows, observation)
        for env in (
            range(self._size) if self._infos.each_step else np.flatnonzero(self._ended).tolist()
        ):
            has_reset = self._mode == AutoresetMode.SAME_STEP and all_ended[env]
            own = _of_one(info.get("final_info", {}) if has_reset else info, env)
            self._infos.add(env, own)
            if first[env]:
                self._infos.start(env)
            elif self._ended[env]:
                steps.infos[self.share.start + env] = self._infos.numbers(env, own)
                if has_reset:
                    for name, leaf in spaces.leaves(
                        self._task.observation_space, _final(info, env)
                    ):
                        rows[name][env] = leaf
        wanted = restart | self._was_cut if self._mode == AutoresetMode.NEXT_STEP else first
        self._was_cut = is_cut & ~all_ended[: self._size]
        mask = np.pad(wanted, (0, self.vector.num_envs - self._size))
        if self._mode == AutoresetMode.DISABLED:
            mask |= all_ended
        if mask.any():
            self._write(rows, self.vector.reset(options={"reset_mask": mask})[0], wanted)

    def _write(
        self, rows: np.ndarray, observation: Observation, envs: np.ndarray | slice = np.s_[:]
    ) -> None:
        for name, leaf in spaces.leaves(self._task.observation_space, observation):
            if np.shape(leaf) != (shape := (self.vector.num_envs, *rows[name].shape[1:])):
                raise ConfigError(
                    f"The env returned an {name} of shape {np.shape(leaf)}, "
                    f"but its single_observation_space and num_envs say {shape}."
                )
            rows[name][envs] = np.asarray(leaf)[: self._size][envs]


def _final(info: Mapping[str, Observation], env: int) -> Observation:
    if "final_obs" not in info:
        raise ConfigError("In the autoreset mode SAME_STEP, the env's info must have 'final_obs'.")
    final = info["final_obs"]
    return _of_one(final, env) if isinstance(final, Mapping) else final[env]


def _of_one(info: Mapping[str, Observation], env: int) -> dict[str, Observation]:
    """A vector's info has an array for each key, and under "_key" the envs that have set it."""
    return {
        key: _of_one(value, env) if isinstance(value, Mapping) else value[env]
        for key, value in info.items()
        if (isinstance(value, Mapping) or np.ndim(value))
        and (f"_{key}" not in info or info[f"_{key}"][env])
    }


def _takes_reset_mask(vector: VectorEnv, task: Task) -> bool:
    """Resets the first env alone. The others must stay where some steps have taken them."""

    def others(observation: Observation) -> bytes:
        leaves = spaces.leaves(task.observation_space, observation)
        return b"".join(np.asarray(leaf)[1:].tobytes() for _, leaf in leaves)

    (actions := copy.deepcopy(vector.action_space)).seed(0)
    start = others(vector.reset(seed=0)[0])
    for _ in range(100):
        observation, _, terminated, truncated, _ = vector.step(actions.sample())
        if (before := others(observation)) != start or np.any(terminated) or np.any(truncated):
            break
    try:
        mask = np.arange(vector.num_envs) == 0
        after = others(vector.reset(options={"reset_mask": mask})[0])
    except (AssertionError, NotImplementedError, ValueError):
        return False
    return after == before != start
