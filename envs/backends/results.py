"""Takes what a user's env returns, and names whatever is not as Gymnasium has it."""

import contextlib
import inspect
import logging
import numbers
from collections.abc import Mapping, Sequence
from typing import NoReturn

import gymnasium
import numpy as np

from ...base.errors import ConfigError
from .. import spaces
from ..batch import Task
from ..spaces import Observation

_log = logging.getLogger(__name__)


def reset(env: gymnasium.Env, seed: int | None) -> tuple[Observation, object]:
    try:
        result = env.reset(seed=seed)
    except (TypeError, ValueError):  # A wrapper may be the first to trip over the env.
        try:
            inspect.signature(env.unwrapped.reset).bind(seed=seed, options=None)
        except TypeError as error:
            _refuse(f"reset() does not take seed and options ({error})")
        with contextlib.suppress(TypeError, ValueError):
            _two_values(env.unwrapped.reset(seed=seed))
        raise
    return _two_values(result)


def _two_values(result: object) -> tuple[Observation, object]:
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None):
        return result
    _refuse("reset() did not return (observation, info)")


def step(env: gymnasium.Env, action: np.ndarray) -> tuple[Observation, float, bool, bool, object]:
    try:
        result = env.step(action)
    except (TypeError, ValueError):  # As in `reset`.
        with contextlib.suppress(TypeError, ValueError):
            _five_values(env.unwrapped.step(action))
        raise
    observation, reward, terminated, truncated, info = _five_values(result)
    return (
        observation,
        _one_number("reward", reward),
        bool(_one_number("terminated", False if terminated is None else terminated)),
        bool(_one_number("truncated", False if truncated is None else truncated)),
        info,
    )


def _five_values(result: object) -> Sequence[Observation]:
    if not isinstance(result, Sequence):
        _refuse(f"step() returned a {type(result).__name__}")
    if len(result) != 5:
        _refuse(f"step() returned {len(result)} values")
    return result


def _one_number(name: str, value: object) -> float:
    if isinstance(value, int | float):
        return value
    array = np.asarray(value)
    if array.size != 1 or not isinstance(number := array.item(), numbers.Number):
        shown = " ".join(repr(value).split())[:80]
        raise ConfigError(f"The env's {name} must be one number, and step() returned {shown}.")
    return float(number)  # type: ignore[arg-type]


def _refuse(symptom: str) -> NoReturn:
    raise ConfigError(
        f"The env's {symptom}, as in old Gym. Gymnasium's reset(seed, options) returns "
        "(observation, info), and step returns (observation, reward, terminated, truncated, info)."
    ) from None


class ObservationWriter:
    def __init__(self, task: Task):
        self._space, self._leaf_spaces = task.observation_space, task.observation_leaves
        self._dtype, self._warned = task.row_dtype, set[str]()

    def leaves(self, observation: Observation) -> list[np.ndarray]:
        """Returns its parts, in the order of a row's fields."""
        try:
            leaves = list(spaces.leaves(self._space, observation))
        except (KeyError, IndexError, TypeError) as error:
            raise ConfigError(
                f"The env's observation lacks a part ({error}) that its space, "
                f"{self._space}, declares."
            ) from None
        return [self._checked(name, np.asarray(leaf)) for name, leaf in leaves]

    def _checked(self, name: str, leaf: np.ndarray) -> np.ndarray:
        field = self._dtype[name]
        if leaf.shape != field.shape:
            raise ConfigError(
                f"The env returned an {name} of shape {leaf.shape}, "
                f"but its observation_space says {field.shape}."
            )
        if field.base.kind == "f" or leaf.dtype == field.base:
            return leaf
        with np.errstate(invalid="ignore"):
            cast = leaf.astype(field.base)
        if name not in self._warned and (changed := cast != leaf).any():
            self._warned.add(name)
            _log.warning(
                "The env's %s has the value %s, which its space, %s, turns into %s.",
                *(name, leaf[changed][0], self._leaf_spaces[name], cast[changed][0]),
            )
        return cast


def picture(frame: object) -> np.ndarray:
    """Returns RGB bytes, from a grey, RGB or RGBA frame of bytes or of floats up to 1."""
    pixels = np.asarray(frame)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in "biuf":
        raise ConfigError(
            "The env drew no picture. Have its constructor take render_mode, and its render() "
            "return [height, width, 3] when that is 'rgb_array'."
        )
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = np.rint(255.0 * pixels)
    pixels = np.clip(pixels[..., :3], 0, 255).astype(np.uint8)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()
