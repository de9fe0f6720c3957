"""A goal env's `compute_reward` and `compute_terminated`, applied to many goals at once."""

import contextlib
import copy
import itertools
import logging
from collections.abc import Callable

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from ...base.errors import ConfigError
from ..batch import GoalScores
from ..wrappers import layers

_log = logging.getLogger(__name__)
_GoalFunction = Callable[[np.ndarray, np.ndarray, dict], ArrayLike]
_PROBES = 7


class GoalFunctions:
    def __init__(self, env: gymnasium.Env):
        _check_goals_are_unchanged(env)
        self._reward = _Batched("compute_reward", env.get_wrapper_attr("compute_reward"))
        self._terminated = None
        if env.has_wrapper_attr(name := "compute_terminated"):
            self._terminated = _Batched(name, env.get_wrapper_attr(name))
        elif is_success := getattr(getattr(env.unwrapped, "task", None), "is_success", None):
            # panda-gym ends an episode on success.
            self._terminated = _Batched("is_success", lambda a, d, info: is_success(a, d))

    def score(self, achieved: np.ndarray, desired: np.ndarray) -> GoalScores:
        rewards = self._reward(achieved, desired)
        return rewards, self._terminated(achieved, desired) if self._terminated else None


class _Batched:
    """Calls a function row by row, unless it gives the same for a whole batch."""

    def __init__(self, name: str, function: _GoalFunction):
        self._name, self._function = name, function
        self._takes_batches: bool | None = None

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if self._takes_batches is None:
            self._takes_batches = self._agrees_on(achieved[:_PROBES], desired[:_PROBES])
            if not self._takes_batches:
                _log.warning("%s is not vectorised, so it is called for each row.", self._name)
        return (self._at_once if self._takes_batches else self._row_by_row)(achieved, desired)

    def _agrees_on(self, achieved: np.ndarray, desired: np.ndarray) -> bool:
        # With goals that are reached too, as chance seldom reaches one.
        pairs = np.concatenate([achieved, achieved]), np.concatenate([desired, achieved])
        try:
            expected = self._row_by_row(*pairs)
        except ConfigError:
            with contextlib.suppress(Exception):  # It may take batches only.
                return np.shape(self._function(*pairs, {})) == (len(pairs[0]),)
            raise
        with contextlib.suppress(Exception):
            return np.allclose(self._at_once(*pairs), expected, 1e-4, 1e-6)
        return False

    def _at_once(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self._function(achieved, desired, {}), len(achieved))

    def _row_by_row(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        try:
            pairs = zip(achieved, desired, strict=True)
            return np.array([np.asarray(self._function(*pair, {})).item() for pair in pairs])
        except Exception as error:
            raise ConfigError(
                f"{self._name} raised {error!r}. For hindsight replay it must give one number "
                "from the two goals alone: it gets an empty info."
            ) from None


def _check_goals_are_unchanged(env: gymnasium.Env) -> None:
    """The function would get goals in other units than it was written for."""
    for layer in itertools.takewhile(lambda each: not hasattr(each, "compute_reward"), layers(env)):
        if isinstance(layer, gymnasium.ObservationWrapper):
            before = layer.env.observation_space.sample()
            after = layer.observation(copy.deepcopy(before))
            for key in ("achieved_goal", "desired_goal"):
                if isinstance(before, dict) and not _same(before.get(key), after[key]):
                    raise ConfigError(
                        f"{type(layer).__name__} changes {key}, so compute_reward would misjudge "
                        "it in hindsight. Give the wrapper a compute_reward of its own."
                    )


def _same(left: ArrayLike | None, right: ArrayLike) -> bool:
    return left is None or (np.shape(left) == np.shape(right) and np.allclose(left, right))
