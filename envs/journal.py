"""Remembers how each open episode began and what it was told, so that it can be played again."""

import json
from collections.abc import Mapping

import numpy as np

from ..base.state import Arrays, json_array
from .batch import FIRST, Attributes, EpisodeStart, OpenEpisode, Steps

_MAX_STEPS = 20_000  # Of one episode. Longer ones are not kept.


class Journal:
    def __init__(self, size: int):
        self._starts: list[EpisodeStart | None] = [None] * size
        self._ages = np.zeros(size, np.int64)
        self._actions: list[np.ndarray] = []  # Of each batched step. Only ever appended to.
        self._count = 0
        # The envs' attributes, each with the number of calls before the first that had them.
        self._calls, self._changes = 0, list[tuple[int, Attributes]]()

    def note(self, attributes: Attributes) -> None:
        """They hold from the next step on."""
        needed = [at for at, _ in self._changes if at < self._calls - self._ages.max()][-1:]
        kept = [
            each for each in self._changes if max(needed, default=each[0]) <= each[0] < self._calls
        ]
        self._changes = [*kept, (self._calls, dict(attributes))]

    def add(self, actions: np.ndarray | None, steps: Steps) -> None:
        self._calls += 1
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
        copy._calls, copy._changes = self._calls, self._changes
        return copy

    def snapshot(self) -> Arrays:
        """Is empty unless every episode can be played again."""
        if None in self._starts or self._ages.max() > self._count:
            return {}
        arrays = {"starts": json_array(self._starts), "ages": self._ages}
        if self._changes:
            arrays["changes"] = json_array([(at - self._calls, new) for at, new in self._changes])
        if longest := int(self._ages.max()):
            table = np.stack(self._actions[self._count - longest : self._count])
            own = [table[longest - age :, env] for env, age in enumerate(self._ages)]
            arrays["actions"] = np.concatenate(own)
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        episodes = open_episodes(arrays)
        self._starts, self._ages = [each.start for each in episodes], arrays["ages"].copy()
        self._count, self._actions = int(self._ages.max()), []
        self._calls, self._changes = 0, _changes(arrays)
        if self._count:
            actions = arrays["actions"]
            table = np.zeros((self._count, len(episodes), *actions.shape[1:]), actions.dtype)
            for env, episode in enumerate(episodes):
                table[self._count - len(episode.actions) :, env] = episode.actions
            self._actions = list(table)


def open_episodes(arrays: Mapping[str, np.ndarray]) -> list[OpenEpisode]:
    """Reads a journal's snapshot."""
    actions = np.split(arrays.get("actions", np.zeros(0)), np.cumsum(arrays["ages"])[:-1])
    starts, changes = json.loads(arrays["starts"].item()), _changes(arrays)
    return [
        OpenEpisode(start, own, {max(at + len(own) + 1, 0): new for at, new in changes})
        for start, own in zip(starts, actions, strict=True)
    ]


def _changes(arrays: Mapping[str, np.ndarray]) -> list[tuple[int, Attributes]]:
    """The latest call is -1."""
    return json.loads(arrays["changes"].item()) if "changes" in arrays else []
