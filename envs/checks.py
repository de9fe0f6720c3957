"""Holds the numbers that envs return against their spaces, before anything learns from them."""

import logging

import gymnasium
import numpy as np

from ..base.errors import AnticsError, ConfigError
from . import spaces
from .batch import Task

_log = logging.getLogger(__name__)
_ABSURD = 1e6  # Times the largest value so far.
_SLACK = 1e-3  # Of a Box's bounds, for rounding.


class RowCheck:
    def __init__(self, task: Task):
        self._spaces = {
            "reward": gymnasium.spaces.Box(-np.inf, np.inf, ())
        } | task.observation_leaves
        self._strays: dict[str, int] = {}  # The one value outside each Discrete space.
        # Values within these need no closer look.
        self._usual: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._largest = dict.fromkeys(self._spaces, 1.0)
        self._bounds = {name: _with_slack(space) for name, space in self._spaces.items()}
        for name in self._spaces:
            self._widen(name, 1.0)

    def __call__(self, rows: np.ndarray, ages: np.ndarray) -> None:
        """`ages` are the steps that each episode had taken before these rows."""
        for name, (low, high) in self._usual.items():
            values = rows[name]
            if values.itemsize > 1 and not ((values >= low) & (values <= high)).all():
                _check_finite(name, values, ages)
                if isinstance(self._spaces[name], gymnasium.spaces.Discrete):
                    self._check_categories(name, values[rows["discount"] > 0])
                elif isinstance(self._spaces[name], gymnasium.spaces.MultiDiscrete):
                    self._check_in_space(name, values[rows["discount"] > 0])
                else:
                    self._check_box(name, values)

    def _check_categories(self, name: str, values: np.ndarray) -> None:
        """One stray value is still told apart, as its one-hot code is all zeros. Two are not."""
        space = self._spaces[name]
        for value in (each for each in values.tolist() if each not in space):
            message = f"The env's {name} has the value {value}, which is outside {space}."
            if name not in self._strays:
                self._strays[name] = value
                _log.warning(message)
            elif self._strays[name] != value:
                raise ConfigError(
                    f"{message} A policy could not tell it from {self._strays[name]}. "
                    "Correct the space's size or its start."
                )

    def _check_in_space(self, name: str, values: np.ndarray) -> None:
        low, high = self._bounds[name]
        for value in values[
            ((values < low) | (values > high)).reshape(len(values), low.size).any(axis=1)
        ]:
            raise ConfigError(
                f"The env's {name} has the value {value.tolist()}, which is outside "
                f"{self._spaces[name]}. Correct the space's sizes or its starts."
            )

    def _check_box(self, name: str, values: np.ndarray) -> None:
        (low, high), space = self._bounds[name], self._spaces[name]
        largest = float(np.abs(values).max())
        if (outside := (values < low) | (values > high)).any():
            self._bounds[name] = np.array(-np.inf), np.array(np.inf)  # Once is enough.
            value = values[outside][0]
            _log.warning("The env's %s has the value %g, which is outside %s.", name, value, space)
        elif largest > _ABSURD * self._largest[name]:
            _log.warning(
                "The env's %s, in %s, has the value %g, which is far beyond any before it.",
                *(name, space, values.flat[np.abs(values).argmax()]),
            )
        self._widen(name, largest)

    def _widen(self, name: str, largest: float) -> None:
        self._largest[name] = max(self._largest[name], largest)
        (low, high), limit = self._bounds[name], min(_ABSURD * self._largest[name], 3e38)
        self._usual[name] = np.maximum(low, -limit), np.minimum(high, limit)


def _with_slack(space: gymnasium.Space) -> tuple[np.ndarray, np.ndarray]:
    low, high = (np.asarray(bound, np.float64) for bound in spaces.bounds(space))
    if isinstance(space, gymnasium.spaces.Discrete | gymnasium.spaces.MultiDiscrete):
        return low, high
    return low - _SLACK * (1 + np.abs(low)), high + _SLACK * (1 + np.abs(high))


def _check_finite(name: str, values: np.ndarray, ages: np.ndarray) -> None:
    if not (finite := np.isfinite(values)).all():
        env = int(np.argwhere(~finite)[0, 0])
        raise AnticsError(
            f"Env {env} returned a non-finite {name} at step {ages[env] + 1} of its episode. "
            "It was not trained on."
        )
