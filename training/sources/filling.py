"""Puts the episodes of a dataset into a replay buffer, as if envs had played them."""

import logging
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...agents.data.replay import Replay
from ...agents.policies.policy import Policy
from ...base.errors import ConfigError
from ...envs.batch import Task
from .source import padded

if TYPE_CHECKING:
    from ...formats.datasets import Dataset
    from ...formats.recordings import Recording

_log = logging.getLogger(__name__)
_BLOCK_ROWS = 256
_Lane = list[np.ndarray]  # The leaves of a `Trajectory`, for the rows that wait for one env.


def rows_needed(dataset: "Dataset", envs: int) -> int:
    """Each episode has a row for its last observation, and one env's may end after all others."""
    rows = dataset.lengths + 1
    return int(rows.sum() + (envs - 1) * rows.max())


def fill(replay: Replay, dataset: "Dataset", task: Task, seed: int) -> int:
    """Adds the episodes in a random order. Returns their checksum."""
    envs = replay.buffer.env_count
    capacity = replay.settings.capacity
    needed = rows_needed(dataset, envs)
    if needed > capacity:
        raise ConfigError(
            f"The dataset {dataset.name} does not fit the replay buffer. Set "
            f"{replay.settings.agent_name}.replay_capacity to {needed} or more."
        )
    count = len(dataset.lengths)
    _log.info("Read %d steps in %d episodes from %s.", dataset.lengths.sum(), count, dataset.name)
    order = np.random.default_rng(seed).permutation(count).tolist()
    episodes = (
        _as_rows(replay.policy, episode, dataset.name) for episode in dataset.episodes(task, order)
    )
    block_rows = min(_BLOCK_ROWS, capacity // envs // 2)
    checksum = 0
    for block in _side_by_side(episodes, envs, block_rows):
        replay.add(block)
        for array in tf.nest.flatten(block):
            checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


def _as_rows(policy: Policy, episode: "Recording", dataset_name: str) -> Trajectory:
    """Returns it as a driver would have collected it, with a last row that is no transition."""
    middle = [StepType.MID] * (len(episode.rewards) - 1)
    step_types = np.array([StepType.FIRST, *middle, StepType.LAST], np.int32)
    rows = len(step_types)
    samples = policy.actions.encode(episode.actions)
    mask = policy.encoder.mask
    if mask and not policy.actions.are_allowed(samples, episode.observations[mask.number][:-1]):
        raise ConfigError(f"The dataset {dataset_name} has an action that its mask forbids.")
    return Trajectory(
        step_type=step_types,
        observation=tf.nest.pack_sequence_as(policy.spec.observation, episode.observations),
        action=(),
        policy_info={"sample": padded(samples, rows)},
        next_step_type=np.roll(step_types, -1),
        reward=padded(episode.rewards, rows),
        discount=padded((~episode.terminations).astype(np.float32), rows),
    )


def _side_by_side(episodes: Iterator[Trajectory], envs: int, length: int) -> Iterator[Trajectory]:
    """Yields blocks of [envs, up to length + 1]. Each episode goes to the env that has least."""
    first = next(episodes)
    first_columns = tf.nest.flatten(first)
    lanes: list[_Lane] = [first_columns]
    lanes += [[column[:0] for column in first_columns] for _ in range(envs - 1)]
    while True:
        _top_up(lanes, episodes, length + 1)
        rows = min(length + 1, max(_rows_in(lane) for lane in lanes))
        if rows < 2:  # Only last observations are left.
            return
        columns = [
            np.stack([padded(of_one_env, rows) for of_one_env in column])
            for column in zip(*lanes, strict=True)
        ]
        yield tf.nest.pack_sequence_as(first, columns)
        # A block's last row is also the next one's first.
        lanes = [[column[rows - 1 :] for column in lane] for lane in lanes]


def _top_up(lanes: list[_Lane], episodes: Iterator[Trajectory], rows: int) -> None:
    """Adds episodes to the shortest lane until all have so many rows, or none are left."""
    while True:
        shortest = min(lanes, key=_rows_in)
        episode = next(episodes, None) if _rows_in(shortest) < rows else None
        if episode is None:
            return
        pairs = zip(shortest, tf.nest.flatten(episode), strict=True)
        shortest[:] = [np.concatenate(pair) for pair in pairs]


def _rows_in(lane: _Lane) -> int:
    return len(lane[0])
