"""One copy of the locomotion task as a Gymnasium env, for wrappers and for other libraries."""

import os
from collections.abc import Iterable

import gymnasium
import numpy as np

from ..batch import LAST, Steps
from .description import source
from .gin_settings import read_settings
from .settings import Locomotion

_Observation = dict[str, np.ndarray]


class LocomotionEnv(gymnasium.Env):
    """A `LocomotionBatch` of one env, behind Gymnasium's interface."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(
        self,
        experiment: Locomotion | str | os.PathLike[str] = "ppo_kl_a1",
        render_mode: str | None = None,
    ):
        """`experiment` is the task, or a gin file that `antics robot` has written."""
        source.check_extra("Locomotion")
        from .batch import LocomotionBatch  # Late, as it needs that extra.

        if isinstance(experiment, Locomotion):
            settings = experiment
        else:
            settings = read_settings(os.fspath(experiment))
        self._batch = LocomotionBatch(
            settings, size=1, max_episode_steps=None, render_mode=render_mode
        )
        task = self._batch.task
        self.render_mode = render_mode
        self.observation_space = task.observation_space
        self.action_space = task.action_space
        self.symmetries = task.symmetries
        self.metadata = self.metadata | {"render_fps": round(task.frames_per_second)}

    @property
    def difficulty(self) -> float:
        return self._batch.difficulty

    @difficulty.setter
    def difficulty(self, value: float) -> None:
        self._batch.set_attribute("difficulty", value)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[_Observation, dict]:
        super().reset(seed=seed)
        if seed is not None:  # A seed must bring back the same episode.
            self._batch.forget_levels()
        steps = self._batch.reset_with([self.np_random])
        return _observation(steps, self._batch.observation_keys), {}

    def step(self, action: np.ndarray) -> tuple[_Observation, float, bool, bool, dict]:
        steps = self._batch.step(np.asarray(action)[None])
        row = steps.rows[0]
        info = steps.infos.get(0, {})
        terminated = bool(row["discount"] == 0)
        truncated = bool(row["step_type"] == LAST) and not terminated
        return (
            _observation(steps, self._batch.observation_keys),
            float(row["reward"]),
            terminated,
            truncated,
            info,
        )

    def render(self) -> np.ndarray | None:  # type: ignore[override]
        return self._batch.render() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self._batch.close()


def _observation(steps: Steps, keys: Iterable[str]) -> _Observation:
    return {key: steps.rows[f"observation[{key!r}]"][0] for key in keys}
