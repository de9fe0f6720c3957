"""What the train loop asks of a source of experience, and what those that step envs share."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Protocol

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...agents import Agent
from ...base.limits import check_fits
from ...base.settings import Settings
from ...base.state import Arrays, Stateful, under, with_prefix
from ...envs.tf_environment import BatchedEnvironment
from .driver import Driver

_WORKING_COPIES = 8  # Of a row, at most, while it is trained on.
_ROW_OVERHEAD = 256


class Source(Stateful, Protocol):
    """Its `restore` raises `CannotReplay` if the episodes under way are lost."""

    def next(self, steps_left: int) -> tuple[int, Iterable[Trajectory | None]]:
        """Returns the number of steps taken, and a block of experience for each update.

        A block of None is an update on what the agent's buffer holds already.
        """

    def mark(self) -> None:
        """Makes now the moment that `snapshot` describes: all before it has been learnt from."""

    def start_afresh(self, seed: Sequence[int]) -> None:
        """Drops the episodes under way."""


class Collector(Settings, abc.ABC):
    """A `Source` that runs the agent's collecting policy in the envs."""

    distributable: ClassVar[bool] = True

    @abc.abstractmethod
    def connect(self, env: BatchedEnvironment, agent: Agent) -> tuple[int, int]:
        """Checks that the experience will fit. Returns its numbers of rows and of steps in each."""

    @abc.abstractmethod
    def next(self, steps_left: int) -> tuple[int, Iterable[Trajectory | None]]: ...

    def _attach(self, env: BatchedEnvironment, agent: Agent, horizon: int) -> None:
        self._simulation, self._agent = env.simulation, agent
        self.driver = Driver(env, agent.collect_policy, horizon)
        self._marked: Arrays = {}

    def mark(self) -> None:
        self._simulation.mark()
        self._marked = with_prefix("agent/", self._agent.snapshot_episodes())
        for index, leaf in enumerate(tf.nest.flatten(self.driver.policy_state)):
            self._marked[f"policy_state/{index}"] = leaf.numpy()

    def snapshot(self) -> Arrays:
        return self._marked | with_prefix("envs/", self._simulation.snapshot())

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._simulation.restore(under("envs/", arrays))
        self._agent.restore_episodes(under("agent/", arrays))
        leaves = list(map(tf.constant, under("policy_state/", arrays).values()))
        if len(leaves) == len(tf.nest.flatten(self.driver.policy_state)):  # Unless reconfigured.
            self.driver.policy_state = tf.nest.pack_sequence_as(self.driver.policy_state, leaves)
        self._marked = {
            k: v for k, v in arrays.items() if k.startswith(("agent/", "policy_state/"))
        }

    def start_afresh(self, seed: Sequence[int]) -> None:
        self._simulation.seed(seed)


def check_rows_fit(rows: int, env: BatchedEnvironment, agent: Agent, what: str) -> None:
    row_bytes = agent.frame_stack * env.task.row_dtype.itemsize + _ROW_OVERHEAD
    check_fits(rows * row_bytes * _WORKING_COPIES, what)


def padded(column: np.ndarray, length: int) -> np.ndarray:
    """Cuts or fills it to so many rows. Zeros are no transitions: their next step type is FIRST."""
    filling = (0, max(0, length - len(column)))
    return np.pad(column[:length], [filling] + [(0, 0)] * (column.ndim - 1))
