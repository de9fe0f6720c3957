"""Prioritized experience replay (Schaul et al., 2016)."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ...base.settings import Fraction, Settings, configurable
from ...base.state import Arrays
from ..types import Tensor
from .replay import Draws, Layout, ReplayBuffer

_LEAST_ERROR = 1e-3  # So that every transition can still be drawn.


@configurable
@dataclasses.dataclass
class Prioritized(Settings):
    """Draws each transition in proportion to a power of its latest error.

    Attributes:
        exponent: That power. 0 draws uniformly.
        correction: How far the loss's weights undo the bias at first. It rises to 1 by the end.
    """

    exponent: Fraction = 0.6
    correction: Fraction = 0.4


class PrioritizedBuffer(ReplayBuffer):
    """A whole rollout's batches are drawn at once, so one pass over the priorities beats a tree."""

    def __init__(
        self, capacity: int, env_count: int, layout: Layout, settings: Prioritized, progress: Tensor
    ):
        super().__init__(capacity, env_count, layout)
        self._settings, self._progress = settings, progress
        # Of the rows that are held, from the oldest. Infinity marks one that was never drawn.
        self._priorities = np.zeros((0, env_count), np.float32)

    def _write(self, columns: Mapping[str, np.ndarray]) -> None:
        super()._write(columns)
        fresh = np.where(columns["valid"], np.float32(np.inf), 0)
        self._priorities = np.concatenate([self._priorities, fresh])[-self._length :]

    def _draw(self, count: int, random: np.random.Generator, part: tuple[float, float]) -> Draws:
        is_new = np.isinf(priorities := self._priorities.ravel())
        priorities = np.where(is_new, priorities.max(where=~is_new, initial=0) or 1, priorities)
        chances = priorities / priorities.sum(dtype=np.float64)
        self._drawn = random.choice(len(chances), count, p=chances)
        start, progress = self._settings.correction, min(float(self._progress), 1)
        weights = chances[self._drawn] ** -(start + (1 - start) * progress)
        row, env = np.divmod(self._drawn, self.env_count)
        return Draws(self._oldest + row, env, (weights / weights.mean()).astype(np.float32))

    def note_errors(self, errors: np.ndarray) -> None:
        """They are those of the first transitions of the latest draw."""
        priorities = (errors + _LEAST_ERROR) ** self._settings.exponent
        self._priorities.flat[self._drawn[: len(errors)]] = priorities

    def snapshot(self) -> Arrays:
        return super().snapshot() | {"priorities": self._priorities.copy()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        if count := min(len(arrays.get("priorities", ())), len(self._priorities)):
            held = self._priorities[-count:]
            held[held > 0] = np.maximum(arrays["priorities"][-count:][held > 0], 1e-30)
