"""Experience from a dataset: to fill a replay buffer, or in place of the envs."""

import dataclasses
import logging
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...agents import Agent
from ...agents.algorithms.off_policy import OffPolicyAgent
from ...base.errors import ConfigError
from ...base.settings import Count, configurable
from ...base.state import Arrays
from ...envs.batch import Task
from ...envs.tf_environment import BatchedEnvironment
from .source import Collector, padded

if TYPE_CHECKING:
    from ...formats.datasets import Dataset, Recording

_log = logging.getLogger(__name__)
_BLOCK_ROWS = 256


@configurable
@dataclasses.dataclass
class Offline(Collector):
    """Collects nothing: the agent learns from `Experiment.dataset`, and the env only scores it.

    A step of the budget is one update, unless the agent's `updates_per_step` says otherwise.

    Attributes:
        steps: How many are taken in one call.
    """

    steps: Count = 250

    distributable = False

    def connect(self, env: BatchedEnvironment, agent: Agent) -> tuple[int, int]:
        assert isinstance(agent, OffPolicyAgent)
        agent.replay_capacity, agent.random_steps = 2 * self.steps, 0
        return 1, self.steps

    def load(self, agent: OffPolicyAgent, dataset: "Dataset", task: Task) -> None:
        """Gives the agent a buffer of the dataset's size, and fills it."""
        agent.reserve(max(_rows_needed(dataset, 1), agent.replay_capacity), 1)
        self._checksum = fill(agent, dataset, task)

    def next(self, steps_left: int) -> tuple[int, list[None]]:
        return self.steps, [None]

    def mark(self) -> None:
        pass

    def start_afresh(self, seed: Sequence[int]) -> None:
        pass

    def snapshot(self) -> Arrays:
        return {"checksum": np.array(self._checksum)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if arrays.get("checksum") != self._checksum:
            _log.warning("The dataset has changed. The run goes on with it as it is now.")


def _rows_needed(dataset: "Dataset", envs: int) -> int:
    """Each episode has a row for its last observation, and one env's may end after all others."""
    rows = dataset.lengths + 1
    return int(rows.sum() + (envs - 1) * rows.max())


def fill(agent: OffPolicyAgent, dataset: "Dataset", task: Task) -> int:
    """Adds the episodes to the agent's buffer, in a random order. Returns their checksum."""
    envs, capacity = agent.replay.env_count, agent.replay_capacity
    if (needed := _rows_needed(dataset, envs)) > capacity:
        raise ConfigError(
            f"The dataset {dataset.name} does not fit the replay buffer. Set "
            f"{type(agent).__name__}.replay_capacity to {needed} or more."
        )
    steps, count, checksum = dataset.lengths.sum(), len(dataset.lengths), 0
    _log.info("Read %d steps in %d episodes from %s.", steps, count, dataset.name)
    order = np.random.default_rng(agent.seed).permutation(count).tolist()
    episodes = (_as_rows(agent, each, dataset.name) for each in dataset.episodes(task, order))
    for block in _side_by_side(episodes, envs, min(_BLOCK_ROWS, capacity // envs // 2)):
        agent.remember(block)
        for array in tf.nest.flatten(block):
            checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


def _as_rows(agent: Agent, episode: "Recording", name: str) -> Trajectory:
    """As a driver would have collected it, with a last row that is no transition."""
    middle = [StepType.MID] * (len(episode.rewards) - 1)
    step_types = np.array([StepType.FIRST, *middle, StepType.LAST], np.int32)
    samples = agent.actions.encode(episode.actions)
    if mask := agent.encoder.mask:
        chosen = samples.astype(int) + np.cumsum(agent.actions.choices) - agent.actions.choices
        if not np.take_along_axis(episode.observations[mask.number][:-1], chosen, 1).all():
            raise ConfigError(f"The dataset {name} has an action that its mask forbids.")
    return Trajectory(
        step_types,
        tf.nest.pack_sequence_as(agent.time_step_spec.observation, episode.observations),
        (),
        {"sample": padded(samples, len(step_types))},
        np.roll(step_types, -1),
        padded(episode.rewards, len(step_types)),
        padded((~episode.terminations).astype(np.float32), len(step_types)),
    )


def _side_by_side(episodes: Iterator[Trajectory], envs: int, length: int) -> Iterator[Trajectory]:
    """Yields [envs, up to length + 1], as if so many envs had played the episodes."""
    first = next(episodes)
    lanes = [[each[: 0 if env else None] for each in tf.nest.flatten(first)] for env in range(envs)]
    while True:
        shortest = min(lanes, key=lambda lane: len(lane[0]))
        if len(shortest[0]) <= length and (episode := next(episodes, None)):
            shortest[:] = map(np.concatenate, zip(shortest, tf.nest.flatten(episode), strict=True))
            continue
        if (rows := min(length + 1, max(len(lane[0]) for lane in lanes))) < 2:
            return
        columns = [np.stack([padded(c, rows) for c in each]) for each in zip(*lanes, strict=True)]
        yield tf.nest.pack_sequence_as(first, columns)
        lanes = [[column[rows - 1 :] for column in lane] for lane in lanes]
