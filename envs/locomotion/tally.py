"""Sums over each env's episode, from which its info is made."""

from collections.abc import Sequence

import numpy as np

from .terms import rewards
from .terms.state import State

_LEAST_PROGRESS = 0.6  # Of the distance that the commands ask for.


class Tally:
    def __init__(self, size: int, reward_names: Sequence[str]):
        self._names = [
            "velocity_error",
            "yaw_rate_error",
            *(f"reward/{name}" for name in reward_names),
        ]
        self._sums = np.zeros((size, len(self._names)))
        # In metres for each second of a step: along the commands, and what those ask for.
        self._covered = np.zeros(size)
        self._asked = np.zeros(size)
        self._steps = np.zeros(size, int)

    def add(self, state: State, rewards_by_term: np.ndarray, is_first: np.ndarray) -> None:
        self._sums[:, 0] += rewards.velocity_error(state)
        self._sums[:, 1] += rewards.yaw_rate_error(state)
        self._sums[:, 2:] += rewards_by_term
        wanted = state.command[:, :2]
        speeds = np.hypot(*wanted.T)
        self._covered += (state.velocity[:, :2] * wanted).sum(axis=1) / np.maximum(speeds, 1e-9)
        self._asked += speeds
        self._steps += 1
        for sums in (self._sums, self._covered, self._asked, self._steps):
            sums[is_first] = 0

    def was_asked_to_move(self, env: int) -> bool:
        return bool(self._asked[env] > 0)

    def has_got_on(self, env: int) -> bool:
        """False for a robot that is stuck, as before a step."""
        return bool(self._covered[env] >= _LEAST_PROGRESS * self._asked[env])

    def info(self, env: int) -> dict[str, float]:
        """Returns the mean errors, and the sum of each reward term."""
        totals = self._sums[env].copy()
        totals[:2] /= self._steps[env]
        return dict(zip(self._names, totals.tolist(), strict=True))
