"""Experience in whole episodes."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...agents import Agent
from ...base.errors import ConfigError
from ...base.settings import Count, configurable
from ...base.state import Arrays, under
from ...envs.batch import FIRST, LAST
from ...envs.tf_environment import BatchedEnvironment
from .source import Collector, check_rows_fit, padded

_Columns = list[np.ndarray]  # The leaves of a `Trajectory`, for some steps of one env.


class EpisodeSplitter:
    """Cuts the stretches that a driver runs into whole episodes."""

    def __init__(self, envs: int):
        self.open: list[list[_Columns]] = [[] for _ in range(envs)]

    def split(self, stretch: Trajectory) -> list[tuple[int, _Columns]]:
        """Returns the episodes that end in it, in that order, each with its env."""
        columns = [np.asarray(each) for each in tf.nest.flatten(stretch)]
        next_types = np.asarray(stretch.next_step_type)[:, :-1]
        starts, ended = [0] * len(self.open), []
        for time, env in np.argwhere(np.isin(next_types.T, (FIRST, LAST))):
            if next_types[env, time] == LAST:
                # With the row after, which holds the final observation.
                self.open[env].append([c[env, starts[env] : time + 2] for c in columns])
                ended.append((env, _joined(self.open[env])))
            self.open[env], starts[env] = [], time + 1
        for env, start in enumerate(starts):
            self.open[env].append([column[env, start:-1] for column in columns])
        return ended


@configurable
@dataclasses.dataclass
class Episodes(Collector):
    """Gathers `count` whole episodes, one to a row, padded with rows that are no transitions.

    It stops at the end of a phase exactly. Episodes that are finished wait for the next update.

    Attributes:
        count: The episodes in one update.
        max_length: The longest episode to expect, if the env has no time limit.
    """

    count: Count = 30
    max_length: Count = 1000

    distributable = False

    def connect(self, env: BatchedEnvironment, agent: Agent) -> tuple[int, int]:
        self._length = env.task.max_episode_steps or self.max_length
        what = f"Episodes.count = {self.count} with up to {self._length} steps each"
        check_rows_fit((self.count + env.batch_size) * self._length, env, agent, what)
        self._attach(env, agent, min(self._length, 250))
        self._structure = agent.collect_policy.trajectory_spec
        self._splitter = EpisodeSplitter(env.batch_size)
        self._finished: list[_Columns] = []
        # The last batched step of a phase may overshoot. That counts in the next.
        self._surplus = 0
        self._marked_episodes: dict[str, list[_Columns]] = {}
        return self.count, self._length

    def next(self, steps_left: int) -> tuple[int, list[Trajectory]]:
        counter = self._simulation.episodes
        while len(self._finished) < self.count and self._surplus < steps_left:
            before = counter.steps
            rows = self.driver.run(steps_left - self._surplus, self.count - len(self._finished))
            self._surplus += counter.steps - before
            self._finished += [episode for _, episode in self._splitter.split(rows)]
            if counter.lengths.max() >= self._length:
                raise ConfigError(
                    f"An episode went on for over {self._length} steps. Give the env a time limit "
                    "with Env.max_episode_steps, or raise Episodes.max_length."
                )
        steps = min(self._surplus, steps_left)
        self._surplus -= steps
        if len(self._finished) < self.count:
            return steps, []
        episodes, self._finished = self._finished[: self.count], self._finished[self.count :]
        columns = [
            tf.constant(np.stack([padded(each, self._length + 1) for each in column]))
            for column in zip(*episodes, strict=True)
        ]
        return steps, [tf.nest.pack_sequence_as(self._structure, columns)]

    def mark(self) -> None:
        super().mark()
        self._marked["surplus"] = np.array(self._surplus)
        finished = {f"finished/{index}": [each] for index, each in enumerate(self._finished)}
        self._marked_episodes = finished | {
            f"open/{e}": [*p] for e, p in enumerate(self._splitter.open)
        }

    def snapshot(self) -> Arrays:
        return super().snapshot() | {
            f"{name}/{index}": column
            for name, parts in self._marked_episodes.items()
            for index, column in enumerate(_joined(parts))
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        def columns(name: str) -> _Columns:
            return list(under(f"{name}/", arrays).values())

        super().restore(arrays)
        self._splitter.open = [
            [each] if (each := columns(f"open/{e}")) else []
            for e in range(len(self._splitter.open))
        ]
        while episode := columns(f"finished/{len(self._finished)}"):
            self._finished.append(episode)
        self._surplus = int(arrays.get("surplus", 0))
        self.mark()

    def start_afresh(self, seed: Sequence[int]) -> None:
        super().start_afresh(seed)
        self._splitter = EpisodeSplitter(self._simulation.batch.size)


def _joined(parts: Sequence[_Columns]) -> _Columns:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]
