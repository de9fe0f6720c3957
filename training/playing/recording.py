"""Plays a stored policy or a function, and writes its episodes as a dataset."""

import dataclasses
import functools
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np
import tensorflow as tf
from gymnasium.envs.registration import EnvSpec
from tf_agents.trajectories import Trajectory

from ...base.errors import ConfigError
from ...base.signals import StopSignal
from ...base.typed_json import EncodedAttributes
from ...envs import Env, spaces
from ...envs.backends.gymnasium.ids import registered
from ...envs.batch import Task
from ...envs.episodes import Episode
from ...formats import dataset_writer
from ...formats.dataset_writer import DatasetWriter
from ...formats.recordings import Recording
from ...formats.staging import staging_folder
from ...runs.archives import Record
from ...runs.storage import open_storage
from ..evaluation import Evaluator
from ..reporting.totals import EpisodeTotals
from ..sources.episodes import EpisodeSplitter
from ..sources.players import Drives
from .scoring import Opened

_STEPS_PER_CALL = 64
_SECONDS_FOR_A_HUNG_ENV = 8.0  # After a signal.


def record(opening: AbstractContextManager[Opened], output: str) -> Record:
    """Returns the episodes' scores, their steps and the dataset's id."""
    dataset_writer.check_is_new(output)
    stop = StopSignal()
    with (
        opening as (evaluator, attributes, name, _),
        stop.listening(),
        staging_folder(open_storage(output)) as folder,
    ):
        env, task = evaluator.described, evaluator.env.task
        if task.rows_per_env > 1:
            raise ConfigError(f"A dataset is of one agent, and {env.name} has a team of them.")
        writer = DatasetWriter(output, folder, task, _env_spec(env, task, attributes))
        totals = EpisodeTotals.of(env.info_keys)
        remove_folder = functools.partial(shutil.rmtree, folder, ignore_errors=True)
        with stop.may_hang(_SECONDS_FOR_A_HUNG_ENV, rescue=remove_folder):
            for episode, recordings in _play(evaluator, attributes, stop.check):
                for recording in recordings:
                    writer.add(recording)
                steps = sum(len(recording.rewards) for recording in recordings)
                totals += EpisodeTotals.of(env.info_keys, steps, [episode])
        writer.publish({"algorithm_name": name, "env_id": env.name})
    facts = {"steps": totals.steps, "dataset_id": dataset_writer.dataset_id(output)}
    return totals.report() | facts


def _play(
    evaluator: Evaluator,
    attributes: EncodedAttributes,
    check_for_stop: Callable[[], None],
) -> Iterator[tuple[Episode, list[Recording]]]:
    """Yields each episode of an evaluation as it ends, so that only those under way are in memory.

    A dataset's episode ends where the env's does. So a game has a recording for each of its lives.
    """
    evaluator.begin(attributes)
    driver = evaluator.player.driver(evaluator.env, _STEPS_PER_CALL, record=True)
    for quotas in evaluator.rounds():
        yield from _play_round(evaluator, driver, quotas, check_for_stop)


def _play_round(
    evaluator: Evaluator, driver: Drives, quotas: np.ndarray, check_for_stop: Callable[[], None]
) -> Iterator[tuple[Episode, list[Recording]]]:
    splitter = EpisodeSplitter(len(quotas))
    left_to_play = quotas.tolist()
    ended_by_env: list[list[Recording]] = [[] for _ in quotas]
    for steps, counted in evaluator.play(driver, quotas):
        check_for_stop()
        for env_index, columns in splitter.split(steps):
            if left_to_play[env_index]:  # An env that has played its share goes on.
                recording = _as_recording(tf.nest.pack_sequence_as(steps, columns))
                ended_by_env[env_index].append(recording)
        for episode in counted:
            ended = ended_by_env[episode.env]
            yield episode, _last_steps(ended[: episode.parts], episode.length)
            del ended[: episode.parts]
            left_to_play[episode.env] -= 1


def _last_steps(recordings: list[Recording], steps: int) -> list[Recording]:
    """Leaves out the lives of an earlier game that was not scored, as its start was not seen."""
    while sum(len(recording.rewards) for recording in recordings[1:]) >= steps:
        recordings = recordings[1:]
    return recordings


def _as_recording(episode: Trajectory) -> Recording:
    """The last row of `episode` holds only the final observation."""
    return Recording(
        observations=tf.nest.flatten(episode.observation),
        actions=[leaf[:-1] for leaf in tf.nest.flatten(episode.action)],
        rewards=episode.reward[:-1],
        terminations=episode.discount[:-1] == 0,
    )


def _env_spec(env: Env, task: Task, attributes: EncodedAttributes) -> EnvSpec | None:
    """Returns what lets Minari make the env again, or None.

    A dataset is made to be shared, and an env's arguments can hold a secret. A spec without them
    would make another env, so there is none unless the env is just as it is registered.
    """
    leaves = spaces.leaf_spaces(task.observation_space)
    has_mask = any(isinstance(leaf, spaces.ActionMask) for _, leaf in leaves)
    if not isinstance(env.id, str) or env.kwargs or env.wrappers or attributes or has_mask:
        return None
    spec = registered(env.id.rpartition(":")[2])
    if spec is None or not isinstance(spec.entry_point, str):
        return None
    has_arguments = spec.kwargs or spec.additional_wrappers
    if has_arguments and not spec.entry_point.startswith("gymnasium."):
        return None
    limit = env.max_episode_steps or spec.max_episode_steps
    return dataclasses.replace(spec, max_episode_steps=limit)
