"""Which episodes to abandon, and when, so that training sees more of their beginnings."""

import numpy as np

_GROUPS = 8


class Restarts:
    """Seven groups of envs restart in turn, each once in `every` steps. The eighth never does.

    The groups are interleaved, so that all workers pay for their resets in the same step.
    """

    def __init__(self, size: int, every: int):
        groups = np.arange(size) % _GROUPS
        self.spared = groups == 0
        self._turns = np.where(self.spared, -1, every * groups // (_GROUPS - 1) % every)
        self._every, self._steps = every, 0

    def next_step(self) -> list[int]:
        """Returns the envs that restart in it."""
        self._steps += 1
        return np.flatnonzero(self._turns == self._steps % self._every).tolist()
