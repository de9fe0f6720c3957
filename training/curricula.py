"""Changes an attribute of the envs as a run goes on."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ..agents.maths.schedules import Points
from ..base.errors import ConfigError
from ..base.settings import Count, Settings, configurable
from ..base.state import Arrays
from .callbacks import Callback, Run


@configurable
@dataclasses.dataclass
class Curriculum(Settings, Callback):
    """Sets an attribute of every env, by the run's progress or by its score.

    Attributes:
        attribute: Its name.
        schedule: A list of (share of the budget, value), joined by straight lines.
        levels: Or the values to go through, one after another.
        score: The mean training return at which it goes on to the next level.
        episodes: How many episodes that mean is taken over.
        evaluation: Whether the envs that evaluate follow. Otherwise they stay as they were made.
    """

    attribute: str = ""
    schedule: Points | None = None
    levels: Sequence[object] = ()
    score: float | None = None
    episodes: Count = 50
    evaluation: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        by_score = bool(self.levels), self.score is not None
        if not self.attribute or by_score != (self.schedule is None,) * 2:
            raise ConfigError(
                "A Curriculum needs an attribute, and either a schedule or levels and a score."
            )
        self._level, self._count, self._total = 0, 0.0, 0.0

    def on_start(self, run: Run) -> None:
        if self.schedule:
            shares, values = zip(*self.schedule, strict=True)
            value: object = float(np.interp(run.steps / run.budget, shares, values))
        else:
            value = self.levels[min(self._level, len(self.levels) - 1)]
        run.set_env(self.attribute, value, evaluation=self.evaluation)

    def on_update(self, run: Run, metrics: Mapping[str, float]) -> None:
        if self.score is not None and (count := metrics.get("episode/count", 0)):
            self._count += count
            self._total += count * metrics["episode/mean_score"]
            if self._count >= self.episodes:
                self._level += self._total / self._count >= self.score
                self._count = self._total = 0.0
        self.on_start(run)

    def snapshot(self) -> Arrays:
        return {"state": np.array([self._level, self._count, self._total])}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        level, self._count, self._total = arrays["state"].tolist()
        self._level = int(level)
