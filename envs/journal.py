"""Remembers how each open episode began and what it was told, so that it can be played again."""

import json
from collections.abc import Mapping

import numpy as np

from ..base.state import Arrays, json_array
from .batch import FIRST, EpisodeStart, OpenEpisode, Steps

_MAX_STEPS = 20_000  # Of one episode. Longer ones are not kept.


class Journal:
    def __init__(self, size: int):
        self._starts: list[EpisodeStart | None] = [None] * size
        self._ages = np.zeros(size, np.int64)
        self._actions: list[np.ndarray] = []  # Of each batched step. Only ever appended to.
        self._count = 0

    def add(self, actions: np.ndarray | None, steps: Steps) -> None:
        if actions is not None:
            self._actions.append(actions)
            self._count += 1
            self._ages += 1
        for env in np.flatnonzero(steps.rows["step_type"] == FIRST).tolist():
            self._starts[env], self._ages[env] = steps.starts.get(env), 0
        if self._count > 2 * (needed := min(int(self._ages.max()) + 1, _MAX_STEPS)):
            self._actions, self._count = self._actions[-needed:], needed

    def frozen(self) -> "Journal":
        """Returns a copy, at a cost that does not grow with the episodes."""
        copy = Journal(0)
        copy._starts, copy._ages = list(self._starts), self._ages.copy()
        copy._actions, copy._count = self._actions, self._count
        return copy

    def snapshot(self) -> Arrays:
        """Is empty unless every episode can be played again."""
        if None in self._starts or self._ages.max() > self._count:
            return {}
        arrays = {"starts": json_array(self._starts), "ages": self._ages}
        if longest := int(self._ages.max()):
            table = np.stack(self._actions[self._count - longest : self._count])
            own = [table[longest - age :, env] for env, age in enumerate(self._ages)]
            arrays["actions"] = np.concatenate(own)
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        episodes = open_episodes(arrays)
        self._starts, self._ages = [each.start for each in episodes], arrays["ages"].copy()
        self._count, self._actions = int(self._ages.max()), []
        if self._count:
            actions = arrays["actions"]
            table = np.zeros((self._count, len(episodes), *actions.shape[1:]), actions.dtype)
            for env, episode in enumerate(episodes):
                table[self._count - len(episode.actions) :, env] = episode.actions
            self._actions = list(table)


def open_episodes(arrays: Mapping[str, np.ndarray]) -> list[OpenEpisode]:
    """Reads a journal's snapshot."""
    actions = np.split(arrays.get("actions", np.zeros(0)), np.cumsum(arrays["ages"])[:-1])
    return list(map(OpenEpisode, json.loads(arrays["starts"].item()), actions))
