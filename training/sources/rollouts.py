"""The two ways to gather experience for an update: a fixed horizon, or whole episodes."""

import abc
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...base.errors import ConfigError
from ...base.limits import check_fits
from ...base.settings import Count, Settings, configurable
from ...envs.batch import FIRST, LAST
from ...envs.tf_environment import BatchedEnvironment
from .driver import Driver

_WORKING_COPIES = 8  # Of a row, at most, while it is trained on.
_ROW_OVERHEAD = 256


class Collector(Settings, abc.ABC):
    distributable = True

    @abc.abstractmethod
    def connect(self, env: BatchedEnvironment, policy: Any) -> None:
        """Also checks that the experience will fit."""

    @abc.abstractmethod
    def collect(self, phase_steps_left: int) -> tuple[int, Trajectory | None]:
        """Returns the number of steps taken, and experience if there is enough for an update."""


def _check_rows_fit(rows: int, env: BatchedEnvironment, what: str) -> None:
    check_fits(rows * (env.task.row_dtype.itemsize + _ROW_OVERHEAD) * _WORKING_COPIES, what)


@configurable
@dataclasses.dataclass
class Rollouts(Collector):
    """Gathers `horizon` steps of every env. Episodes carry on from one rollout to the next.

    Attributes:
        restart_every: Seven envs in eight abandon their episodes after this many steps.
    """

    horizon: Count = 128
    restart_every: Count | None = None

    def connect(self, env: BatchedEnvironment, policy: Any) -> None:
        what = f"Rollouts.horizon = {self.horizon} with Env.count = {env.batch_size}"
        _check_rows_fit(self.horizon * env.batch_size, env, what)
        if self.restart_every:
            env.restart_every(self.restart_every)
        self._env, self.driver = env, Driver(env, policy, self.horizon)

    def collect(self, phase_steps_left: int) -> tuple[int, Trajectory | None]:
        before = self._env.episodes.steps
        experience = self.driver.run()
        return self._env.episodes.steps - before, experience


@configurable
@dataclasses.dataclass
class Episodes(Collector):
    """Gathers `count` whole episodes, one to a row, padded with rows that are no transitions.

    It stops at the end of a phase exactly. Episodes that are finished wait for the next update.

    Attributes:
        max_length: The longest episode to expect, if the env has no time limit.
    """

    count: Count = 30
    max_length: Count = 1000

    distributable = False

    def connect(self, env: BatchedEnvironment, policy: Any) -> None:
        self._length = env.task.max_episode_steps or self.max_length
        what = f"Episodes.count = {self.count} with up to {self._length} steps each"
        _check_rows_fit((self.count + env.batch_size) * self._length, env, what)
        self._env, self.driver = env, Driver(env, policy, min(self._length, 250))
        self._structure = policy.trajectory_spec
        self._open: list[list[list[np.ndarray]]] = [[] for _ in range(env.batch_size)]
        self._finished: list[list[np.ndarray]] = []
        self._reported = 0

    def collect(self, phase_steps_left: int) -> tuple[int, Trajectory | None]:
        # The last batched step of a phase may overshoot. Its surplus counts in the next phase.
        while len(self._finished) < self.count and self._unreported < phase_steps_left:
            missing = phase_steps_left - self._unreported, self.count - len(self._finished)
            self._split(tf.nest.map_structure(np.asarray, self.driver.run(*missing)))
            if self._env.episodes.lengths.max() >= self._length:
                raise ConfigError(
                    f"An episode went on for over {self._length} steps. Give the env a time limit "
                    "with Env.max_episode_steps, or raise Episodes.max_length."
                )
        steps = min(self._unreported, phase_steps_left)
        self._reported += steps
        if len(self._finished) < self.count:
            return steps, None
        episodes, self._finished = self._finished[: self.count], self._finished[self.count :]
        columns = [tf.constant(np.stack(column)) for column in zip(*episodes, strict=True)]
        return steps, tf.nest.pack_sequence_as(self._structure, columns)

    @property
    def _unreported(self) -> int:
        return self._env.episodes.steps - self._reported

    def _split(self, rows: Trajectory) -> None:
        """Files the rows of one call under their episodes, in the order that those ended."""
        columns = tf.nest.flatten(rows)
        next_types = rows.next_step_type[:, :-1]
        starts = [0] * len(self._open)
        for time, env in np.argwhere(np.isin(next_types.T, (FIRST, LAST))):
            if next_types[env, time] == LAST:
                # With the row after, which holds the final observation.
                self._open[env].append([c[env, starts[env] : time + 2] for c in columns])
                self._finished.append([self._padded(p) for p in zip(*self._open[env], strict=True)])
            self._open[env], starts[env] = [], time + 1
        for env, start in enumerate(starts):
            self._open[env].append([column[env, start:-1] for column in columns])

    def _padded(self, parts: tuple[np.ndarray, ...]) -> np.ndarray:
        """Zeros are padding, since their next step type is FIRST."""
        column = np.concatenate(parts)
        return np.pad(column, [(0, self._length + 1 - len(column))] + [(0, 0)] * (column.ndim - 1))
