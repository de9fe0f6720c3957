"""Hindsight experience replay (Andrychowicz et al., 2017)."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np

from ...base.errors import ConfigError
from ...base.settings import Count, Settings, configurable
from ..networks.inputs import leaves_of
from ..types import Spec
from .replay import Goals, ReplayBuffer, Windows

# From rows of achieved and desired goals to rewards, and to terminations if the env can tell.
ScoreGoals = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | None]]


@configurable
@dataclasses.dataclass
class Hindsight(Settings):
    """Replays transitions as if a goal that the episode achieved had been the desired one.

    Attributes:
        goals: k. A share k / (k + 1) of the samples gets another goal.
        strategy: Where it is from: "future", this step or a later one; "final", the episode's
            last step; "episode", any of its steps.
    """

    goals: Count = 4
    strategy: Literal["future", "final", "episode"] = "future"

    def connect(self, observation_spec: Spec, score_goals: ScoreGoals | None) -> None:
        keys = sorted(observation_spec) if isinstance(observation_spec, Mapping) else []
        if not {"achieved_goal", "desired_goal"} <= set(keys) or score_goals is None:
            raise ConfigError(
                "Hindsight replay needs a goal env: Dict observations with achieved_goal and "
                "desired_goal, and a compute_reward method."
            )
        achieved, desired = observation_spec["achieved_goal"], observation_spec["desired_goal"]
        self._shape = getattr(achieved, "shape", ())
        if not self._shape or self._shape != getattr(desired, "shape", ()):
            raise ConfigError("achieved_goal and desired_goal must be Boxes of one shape.")
        numbers = {leaf.path: leaf.number for leaf in leaves_of(observation_spec)}
        self._achieved, self._desired = numbers["achieved_goal",], numbers["desired_goal",]
        self._score_goals = score_goals

    def __call__(
        self, replay: ReplayBuffer, windows: Windows, random: np.random.Generator
    ) -> Windows:
        chosen = np.flatnonzero(random.random(len(windows.env)) < self.goals / (self.goals + 1))
        if not len(chosen):
            return windows
        earliest = {
            "future": windows.rows[:, 0],
            "final": windows.episode_end,
            "episode": windows.episode_start,
        }[self.strategy]
        sources = random.integers(earliest[chosen], windows.episode_end[chosen], endpoint=True)
        envs = windows.env[chosen]
        goals = replay.next_observations(self._achieved, sources, envs)
        after = replay.next_observations(self._achieved, windows.rows[chosen], envs[:, None])
        rewards, ended = self._score_goals(
            *(
                each.astype(np.float32).reshape(-1, *self._shape)
                for each in (after, np.broadcast_to(goals[:, None], after.shape))
            )
        )
        windows.reward[chosen] = np.reshape(rewards, (len(chosen), -1))
        if ended is not None:
            windows.bootstraps[chosen] = np.logical_not(ended).reshape(len(chosen), -1)
        return windows._replace(goals=Goals(self._desired, chosen, goals))
