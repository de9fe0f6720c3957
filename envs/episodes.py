"""Adds up episodes as rows go by, and says when to abandon some."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..base.state import Arrays
from .batch import FIRST, LAST, MID, Steps

_GROUPS = 8


class Episode(NamedTuple):
    env: int
    score: float
    length: int
    info: dict[str, float]


class EpisodeCounter:
    def __init__(self, size: int):
        self.steps = 0  # Transitions: a row that starts an episode is none.
        self.lengths = np.zeros(size, np.int64)  # Of the episodes under way.
        self.scored = np.ones(size, bool)  # The envs whose finished episodes are kept.
        self._scores = np.zeros(size)
        self._finished: list[Episode] = []

    def add(self, steps: Steps) -> None:
        step_types = steps.rows["step_type"].tolist()
        self._scores += steps.rows["reward"]
        self.lengths += 1
        self.steps += len(step_types) - step_types.count(FIRST)
        for env, step_type in enumerate(step_types):
            if step_type == LAST and self.scored[env]:
                score, length = float(self._scores[env]), int(self.lengths[env])
                self._finished.append(Episode(env, score, length, steps.infos.get(env, {})))
            if step_type != MID:
                self._scores[env] = self.lengths[env] = 0

    def take_finished(self) -> list[Episode]:
        finished, self._finished = self._finished, []
        return finished

    def snapshot(self) -> Arrays:
        return {"lengths": self.lengths.copy(), "scores": self._scores.copy()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.lengths, self._scores = arrays["lengths"].copy(), arrays["scores"].copy()


class RestartSchedule:
    """Seven groups of envs restart in turn, each once in `every` steps. The eighth never does.

    The groups are interleaved, so that all workers pay for their resets in the same step.
    """

    def __init__(self, size: int, every: int):
        groups = np.arange(size) % _GROUPS
        self.spared = groups == 0
        self._turns = np.where(self.spared, -1, every * groups // (_GROUPS - 1) % every)
        self._every = every

    def envs_at(self, step: int) -> list[int]:
        return np.flatnonzero(self._turns == step % self._every).tolist()
