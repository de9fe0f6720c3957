"""The interface that every simulator backend implements."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError
from . import spaces

# TF-Agents' step types. A LAST row holds the true final observation; the next step resets.
FIRST, MID, LAST = 0, 1, 2


class Steps(NamedTuple):
    """One time step of every env in a batch."""

    rows: np.ndarray  # One record per env, of `Task.row_dtype`.
    infos: dict[int, dict[str, float]]  # By env, for those whose episode has just ended.


@dataclasses.dataclass
class Task:
    """What all the envs of a batch have in common."""

    observation_space: Any
    action_space: Any
    max_episode_steps: int | None
    has_goals: bool = False
    frames_per_second: float = 30.0

    def __post_init__(self) -> None:
        spaces.check_spaces(self.observation_space, self.action_space)

    @functools.cached_property
    def row_dtype(self) -> np.dtype:
        """A `TimeStep` as one record, so that a batch crosses processes as one block of bytes."""
        fields: list[Any] = [("step_type", "i4"), ("reward", "f4"), ("discount", "f4")]
        for name, leaf in spaces.leaves(self.observation_space, self.observation_space):
            fields.append((name, spaces.leaf_dtype(leaf), leaf.shape))
        return np.dtype(fields)

    def describe(self) -> dict[str, Any]:
        return {
            "observation": spaces.describe(self.observation_space),
            "action": spaces.describe_actions(self.action_space),
        }


class EnvBatch(abc.ABC):
    """Several envs that step together."""

    task: Task
    size: int

    @abc.abstractmethod
    def reset(self, seeds: Sequence[int]) -> Steps:
        """Starts a new episode in every env."""

    @abc.abstractmethod
    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        """Steps every env. One whose previous row was LAST, or that is listed, resets instead."""

    @abc.abstractmethod
    def close(self) -> None:
        """Frees the simulators."""

    def render(self) -> np.ndarray:
        """Returns an RGB picture of the first env."""
        raise ConfigError("This environment cannot render. Use its Gymnasium id with --env.")

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[Any, Any]:
        """Returns rewards, and terminations (None if the env cannot tell), for other goals."""
        raise NotImplementedError

    def _rows(self, first: Any, terminated: Any, truncated: Any, reward: Any) -> np.ndarray:
        """Returns rows that lack only their observations."""
        rows = np.empty(self.size, self.task.row_dtype)
        rows["step_type"] = np.where(first, FIRST, MID + (terminated | truncated))
        rows["reward"] = np.where(first, 0, reward)
        rows["discount"] = first | ~terminated
        return rows
