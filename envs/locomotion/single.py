"""One copy of the locomotion task as a Gymnasium env, for wrappers and for other libraries."""

import os
import pkgutil

import gymnasium
import numpy as np

from ...base import gin_text
from ...config import gin_files
from ..batch import LAST, Steps
from .batch import LocomotionBatch
from .settings import Commands, Locomotion, Randomization, Rewards

_Observation = dict[str, np.ndarray]


class LocomotionEnv(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(
        self,
        experiment: Locomotion | str | os.PathLike[str] = "ppo_kl_a1",
        render_mode: str | None = None,
    ):
        """`experiment` is the task, or a gin file that `antics robot` has written."""
        settings = (
            experiment if isinstance(experiment, Locomotion) else _read(os.fspath(experiment))
        )
        self._batch = LocomotionBatch(settings, 1, None, render_mode=render_mode)
        task, self.render_mode = self._batch.task, render_mode
        self.observation_space, self.action_space = task.observation_space, task.action_space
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
        return _observation(self._batch.start([self.np_random])), {}

    def step(self, action: np.ndarray) -> tuple[_Observation, float, bool, bool, dict]:
        steps = self._batch.step(np.asarray(action)[None])
        row, info = steps.rows[0], steps.infos.get(0, {})
        terminated = bool(row["discount"] == 0)
        truncated = bool(row["step_type"] == LAST) and not terminated
        return _observation(steps), float(row["reward"]), terminated, truncated, info

    def render(self) -> np.ndarray | None:  # type: ignore[override]
        return self._batch.render() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self._batch.close()


def _observation(steps: Steps) -> _Observation:
    return {key: steps.rows[f"observation[{key!r}]"][0] for key in ("privileged", "sensors")}


def _read(experiment: str) -> Locomotion:
    """Takes only the task's bindings, as the agent's would need TensorFlow."""
    bound = gin_text.values("\n".join(source.text for source in gin_files.read(experiment)))

    def settings(owner: type) -> dict:
        prefix = f"{owner.__name__}."
        own = {
            key.removeprefix(prefix): value
            for key, value in bound.items()
            if key.startswith(prefix)
        }
        return {name: _resolved(value) for name, value in own.items()}

    parts: dict = {
        kind.__name__.lower(): kind(**settings(kind)) for kind in (Rewards, Commands, Randomization)
    }
    return Locomotion(**settings(Locomotion) | parts)


def _resolved(value: object) -> object:
    if isinstance(value, gin_text.Reference):
        return pkgutil.resolve_name(value.text[1:])
    if isinstance(value, dict):
        return {key: _resolved(item) for key, item in value.items()}
    return [_resolved(item) for item in value] if isinstance(value, list | tuple) else value
