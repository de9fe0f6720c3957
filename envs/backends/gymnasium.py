"""A batch of any Gymnasium envs, stepped one after another."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from ...base.errors import ConfigError
from ...base.startup import native_output_silenced
from .. import spaces
from ..batch import LAST, EnvBatch, Steps, Task
from .shared_world import SharedWorldCheck


class GymnasiumBatch(EnvBatch):
    def __init__(self, make: Callable[[], gymnasium.Env], size: int, info_keys: Sequence[str]):
        self.size = size
        self._info_keys = info_keys
        self._world_check: SharedWorldCheck | None = SharedWorldCheck()
        with native_output_silenced():
            self._envs = [make() for _ in range(size)]
        env = self._envs[0]
        self.task = Task(
            env.observation_space,
            env.action_space,
            time_limit(env),
            has_goals=env.has_wrapper_attr("compute_reward"),
            frames_per_second=env.metadata.get("render_fps") or 30,
        )
        self._ended = np.zeros(size, bool)

    def reset(self, seeds: Sequence[int]) -> Steps:
        with native_output_silenced():
            observations = [_reset(env, seed) for env, seed in zip(self._envs, seeds, strict=True)]
        if self._world_check:
            self._world_check.after_reset(self.size)
            self._world_check = None
        self._ended = no = np.zeros(self.size, bool)
        return Steps(self._with_observations(self._rows(~no, no, no, 0), observations), {})

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        for index in restart:
            self._ended[index] = True
        terminated, truncated = np.zeros((2, self.size), bool)
        rewards, observations, infos = np.zeros(self.size), [], {}
        actions = spaces.to_action(self.task.action_space, actions)
        for index, env in enumerate(self._envs):
            if self._ended[index]:
                observations.append(_reset(env, None))
                continue
            result = env.step(actions[index])
            if len(result) != 5:
                raise _old_gym(f"step() returned {len(result)} values")
            observation, reward, terminated[index], truncated[index], info = result
            rewards[index] = np.asarray(reward).item()
            observations.append(observation)
            if terminated[index] or truncated[index]:
                infos[index] = _numbers(info, self._info_keys)
        rows = self._rows(self._ended, terminated, truncated, rewards)
        self._ended = rows["step_type"] == LAST
        return Steps(self._with_observations(rows, observations), infos)

    def _with_observations(self, rows: np.ndarray, observations: list[Any]) -> np.ndarray:
        for index, observation in enumerate(observations):
            try:
                leaves = list(spaces.leaves(self.task.observation_space, observation))
            except (KeyError, IndexError, TypeError) as error:
                raise ConfigError(
                    f"The env's observation lacks a part ({error}) that its space, "
                    f"{self.task.observation_space}, declares."
                ) from None
            for name, leaf in leaves:
                column = rows[name]
                if np.shape(leaf) != column.shape[1:]:
                    raise ConfigError(
                        f"The env returned an {name} of shape {np.shape(leaf)}, "
                        f"but its observation_space says {column.shape[1:]}."
                    )
                column[index] = leaf
        return rows

    def render(self) -> np.ndarray:
        frame: Any = self._envs[0].render()
        if np.ndim(frame) != 3:
            raise ConfigError("The env drew no picture: it needs the render mode 'rgb_array'.")
        return np.asarray(frame, np.uint8)[..., :3]

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[Any, Any]:
        env = self._envs[0]
        rewards = env.get_wrapper_attr("compute_reward")(achieved, desired, {})
        if np.shape(rewards) != achieved.shape[:1]:
            raise ConfigError(
                f"compute_reward gave shape {np.shape(rewards)} for {len(achieved)} goals. "
                "Hindsight replay needs it vectorised: one reward per row."
            )
        if env.has_wrapper_attr("compute_terminated"):
            ended = env.get_wrapper_attr("compute_terminated")(achieved, desired, {})
            return rewards, np.broadcast_to(ended, len(achieved))
        # panda-gym ends an episode on success.
        is_success = getattr(getattr(env.unwrapped, "task", None), "is_success", None)
        return rewards, is_success(achieved, desired) if is_success else None

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _reset(env: gymnasium.Env, seed: int | None) -> Any:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "keyword argument" not in str(error):
            raise
        raise _old_gym(f"reset() does not take seed and options ({error})") from None
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise _old_gym("reset() did not return (observation, info)")
    return result[0]


def _old_gym(symptom: str) -> ConfigError:
    return ConfigError(
        f"The env's {symptom}, as in old Gym. Gymnasium's reset(seed, options) returns "
        "(observation, info), and step returns (observation, reward, terminated, truncated, info)."
    )


def _numbers(info: dict[str, Any], keys: Sequence[str]) -> dict[str, float]:
    values = {key: np.asarray(info[key]) for key in keys if key in info}
    return {
        key: float(value.item())
        for key, value in values.items()
        if value.size == 1 and isinstance(value.item(), numbers.Real)
    }


def time_limit(env: Any) -> int | None:
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)
