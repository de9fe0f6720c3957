"""Adds up episodes as rows go by, and says when to abandon some."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..base.state import Arrays
from .batch import FIRST, GAME_LENGTH, GAME_SCORE, LAST, MID, NOT_SCORED, Steps

_GROUPS = 8


class Episode(NamedTuple):
    env: int
    score: float
    length: int
    info: dict[str, float]
    parts: int = 1  # The env's own episodes since the last score, such as the lives of a game.
    seed: int | None = None  # That of its reset, where an evaluation knows it.


class EpisodeCounter:
    """Counts the steps of a batch, and scores its episodes.

    Attributes:
        steps: The transitions so far. A row that starts an episode is none, and the rows of one env
            count as one.
        lengths: The steps of each episode under way.
        scored: The envs whose finished episodes are kept.
    """

    def __init__(self, size: int, rows_per_env: int = 1):
        self._rows_per_env = rows_per_env
        self.steps = 0
        self.lengths = np.zeros(size, np.int64)
        self.scored = np.ones(size, bool)
        self._scores = np.zeros(size)
        self._parts = np.zeros(size, np.int64)
        self._finished: list[Episode] = []

    def add(self, steps: Steps) -> None:
        step_types = steps.rows["step_type"].tolist()
        self._scores += steps.rows["reward"]
        self.lengths += 1
        by_env = steps.rows["step_type"].reshape(-1, self._rows_per_env)
        self.steps += int(np.count_nonzero((by_env != FIRST).any(axis=1)))
        for env, step_type in enumerate(step_types):
            if step_type == MID:
                continue
            if self.scored[env]:
                self._score(env, step_type, steps.infos.get(env, {}))
            self._scores[env] = 0
            self.lengths[env] = 0

    def _score(self, env: int, step_type: int, info: dict[str, float]) -> None:
        """A game's score may come with a FIRST row, if only the reset showed that it was over."""
        if step_type == LAST:
            self._parts[env] += 1
        if GAME_SCORE in info:
            score, length = info[GAME_SCORE], info[GAME_LENGTH]
        elif step_type == LAST and NOT_SCORED not in info:
            score, length = self._scores[env], self.lengths[env]
        else:
            return
        self._finished.append(Episode(env, float(score), int(length), info, int(self._parts[env])))
        self._parts[env] = 0

    def take_finished(self) -> list[Episode]:
        finished, self._finished = self._finished, []
        return finished

    def snapshot(self) -> Arrays:
        return {"lengths": self.lengths.copy(), "scores": self._scores.copy()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.lengths = arrays["lengths"].copy()
        self._scores = arrays["scores"].copy()


class RestartSchedule:
    """Seven groups of envs restart in turn, each once in `every` steps. The eighth never does.

    The groups are interleaved, so that all workers pay for their resets in the same step.
    """

    def __init__(self, size: int, every: int, rows_per_env: int = 1):
        groups = np.arange(size) // rows_per_env % _GROUPS
        self.spared = groups == 0
        # The step within each period at which an env restarts. No step is -1.
        self._turns = (every * groups // (_GROUPS - 1)) % every
        self._turns[self.spared] = -1
        self._every = every

    def envs_at(self, step: int) -> list[int]:
        return np.flatnonzero(self._turns == step % self._every).tolist()
