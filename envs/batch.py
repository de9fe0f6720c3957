"""The interface between the trainer and a simulator: a `Backend` makes an `EnvBatch`."""

import abc
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import AnticsError, ConfigError
from ..base.state import Arrays
from . import spaces
from .env import Env
from .symmetry import Symmetry

# TF-Agents' step types. A LAST row holds the true final observation; the next step resets.
FIRST, MID, LAST = 0, 1, 2

# Keys of `Steps.infos` by which a backend overrules the sum of an episode's rewards.
GAME_SCORE = "antics/game_score"  # A game is over, and this is the env's own score for it.
GAME_LENGTH = "antics/game_length"  # Its steps, over all its lives.
NOT_SCORED = "antics/not_scored"  # The episode that has ended was no whole game.

# What makes a reset repeat: its seed, or the state of the env's generator before it.
EpisodeStart = int | dict[str, object]
Attributes = dict[str, object]
# Rewards, and terminations if the env can tell, for rows of achieved and desired goals.
GoalScores = tuple[np.ndarray, np.ndarray | None]


class CannotReplay(AnticsError):
    """The episodes that were under way cannot be brought back. The message says why."""


class Steps(NamedTuple):
    """One time step of every env in a batch."""

    rows: np.ndarray  # One record per env, of `Task.row_dtype`.
    infos: dict[int, dict[str, float]]  # By env, for those whose episode has just ended.
    starts: dict[int, EpisodeStart]  # By env, for those that were reset, if the backend can tell.


class OpenEpisode(NamedTuple):
    """An episode that was under way at a checkpoint, with all it takes to play it again."""

    start: EpisodeStart
    actions: np.ndarray  # All that it has been given so far.
    # The env's attributes to set, before its reset (0) and before its n-th action.
    attributes: Mapping[int, Attributes]


@dataclasses.dataclass
class Task:
    """What all the envs of a batch have in common."""

    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    max_episode_steps: int | None
    has_goals: bool = False
    frames_per_second: float = 30.0
    symmetries: Sequence[Symmetry] = ()  # Those that the env declares.
    robot: spaces.Description | None = None  # What it takes to drive the real one.
    # True where the envs share a simulator, so that dividing them among workers changes the run.
    needs_one_process: bool = False
    resets_singly: bool = True  # Whether one env can surely be reset while the others go on.
    # The class names of the wrappers that change observations or actions, whoever applied them.
    changing_wrappers: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()  # Their names, if the env is a game.
    rows_per_env: int = 1  # A team has one for each agent. The first gets the env's score.

    def __post_init__(self) -> None:
        self.observation_space = spaces.without_unreadable_keys(self.observation_space)
        spaces.check_spaces(self.observation_space, self.action_space)

    @functools.cached_property
    def action_shape(self) -> tuple[int, ...]:
        return spaces.action_shape(self.action_space)

    @functools.cached_property
    def observation_leaves(self) -> dict[str, gymnasium.Space]:
        """The spaces of the observation's parts, by the names of their fields in a row."""
        return dict(spaces.leaf_spaces(self.observation_space))

    @functools.cached_property
    def row_dtype(self) -> np.dtype:
        """A `TimeStep` as one record, so that a batch crosses processes as one block of bytes."""
        fields: list[tuple[str, str, tuple[int, ...]]] = [
            ("step_type", "i4", ()),
            ("reward", "f4", ()),
            ("discount", "f4", ()),
        ]
        for name, leaf in self.observation_leaves.items():
            fields.append((name, spaces.leaf_dtype(leaf).str, leaf.shape or ()))
        return np.dtype(fields)

    def describe(self) -> spaces.Description:
        """Returns the task as JSON-ready data, which is what a run stores of it."""
        description = {
            "observation": spaces.describe(self.observation_space),
            "action": spaces.describe(self.action_space, is_action=True),
        }
        if self.robot:
            description["robot"] = self.robot
        return description


class EnvBatch(abc.ABC):
    """Several envs that step together."""

    task: Task
    size: int

    @abc.abstractmethod
    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        """Starts a new episode in every env. Later ones go on from the env's own generator,
        unless `seed_every_episode`."""

    @abc.abstractmethod
    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        """Steps every env. One whose previous row was LAST, or that is listed, resets instead."""

    @abc.abstractmethod
    def close(self) -> None:
        """Frees the simulators."""

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        """Plays an episode again in each env, after a `reset`. Returns where they are then."""
        raise CannotReplay("this backend cannot play them again")

    def snapshot(self) -> Arrays:
        """Returns what `replay` needs beside the episodes' starts and actions."""
        return {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """Takes a `snapshot`, right before `replay`."""

    def set_attribute(self, name: str, value: object) -> None:
        """Sets an existing attribute on every env."""
        raise ConfigError(f"'{name}' cannot be set: this backend's envs have no attributes.")

    def attribute_is_float(self, name: str) -> bool:
        """Whether the attribute holds a float now, as all those of our own simulators do."""
        return True

    def shared_counters(self) -> dict[str, str]:
        """Returns the values of the counters that the env keeps on its class or in its module."""
        return {}

    def render(self) -> np.ndarray:
        """Returns an RGB picture of the first env."""
        raise ConfigError("This backend cannot render. Use the task's Gymnasium id with --env.")

    def play_from(self, observations: np.ndarray, actions: np.ndarray) -> Steps | None:
        """Puts each env into the state that its flat observation shows, and takes one step.

        Returns None if the simulator cannot. Reset the envs afterwards.
        """
        return None

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> GoalScores:
        """Computes a goal env's results for other goals than it had, for hindsight replay."""
        raise NotImplementedError

    def _blank_steps(self) -> Steps:
        return Steps(np.zeros(self.size, self.task.row_dtype), {}, {})

    def _rows(
        self, first: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, reward: ArrayLike
    ) -> np.ndarray:
        """Returns rows that lack only their observations."""
        rows = np.empty(self.size, self.task.row_dtype)
        ended = terminated | truncated
        rows["step_type"] = np.where(first, FIRST, MID + ended)  # LAST is MID + 1.
        rows["reward"] = np.where(first, 0, reward)
        rows["discount"] = first | ~terminated
        return rows


class Backend(Protocol):
    """One way to run envs. `backends.registry` lists them."""

    has_own_threads: bool  # Then it runs in the trainer, not in worker processes.
    runs_user_code: bool  # Then the env gets a trial before training.

    def accepts(self, env: Env) -> bool:
        """Whether this backend is one that can run the env."""

    def prepare(self, env: Env) -> None:
        """Imports what defines the env, so that gin knows its names."""

    def bytes_per_copy(self, env: Env) -> int:
        """Returns the memory that one copy takes, or 0 if that is unknown."""

    def for_filming(self, env: Env) -> Env:
        """Returns the env with the arguments that `render` needs."""

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        """Makes `size` copies in this process."""
