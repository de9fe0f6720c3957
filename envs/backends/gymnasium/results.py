"""Takes what a user's env returns, and names whatever is not as Gymnasium has it."""

import contextlib
import inspect
import numbers
from collections.abc import Mapping, Sequence
from typing import NoReturn

import gymnasium
import numpy as np

from ....base.errors import ConfigError
from ... import spaces
from ...batch import Task
from ...env import Env
from ...spaces import Observation


def reset(env: gymnasium.Env, seed: int | None) -> tuple[Observation, object]:
    """Returns the first observation and its info."""
    try:
        result = env.reset(seed=seed)
    except (TypeError, ValueError):
        _refuse_if_reset_is_old(env.unwrapped, seed)
        raise
    return _two_values(result)


def _refuse_if_reset_is_old(env: gymnasium.Env, seed: int | None) -> None:
    """A wrapper trips over an env of old Gym with an error that does not say so."""
    try:
        inspect.signature(env.reset).bind(seed=seed, options=None)
    except TypeError as error:
        _refuse_old_gym(f"reset() does not take seed and options ({error})")
    with contextlib.suppress(TypeError, ValueError):
        _two_values(env.reset(seed=seed))


def _two_values(result: object) -> tuple[Observation, object]:
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None):
        return result
    _refuse_old_gym("reset() did not return (observation, info)")


def step(env: gymnasium.Env, action: Observation) -> tuple[Observation, float, bool, bool, object]:
    """Returns Gymnasium's five results, with the reward and the two flags as plain values."""
    try:
        result = env.step(action)
    except (TypeError, ValueError):
        # A wrapper may have tripped over the four results of old Gym. If so, say that instead.
        with contextlib.suppress(TypeError, ValueError):
            _five_values(env.unwrapped.step(action))
        raise
    observation, reward, terminated, truncated, info = _five_values(result)
    reward = one_number("reward", reward)
    terminated = terminated is not None and bool(one_number("terminated", terminated))
    truncated = truncated is not None and bool(one_number("truncated", truncated))
    return observation, reward, terminated, truncated, info


def _five_values(result: object) -> Sequence[Observation]:
    if not isinstance(result, Sequence):
        _refuse_old_gym(f"step() returned a {type(result).__name__}")
    if len(result) != 5:
        _refuse_old_gym(f"step() returned {len(result)} values")
    return result


def one_number(name: str, value: object) -> float:
    if isinstance(value, int | float):
        return value
    array = np.asarray(value)
    number = array.item() if array.size == 1 else None
    if not isinstance(number, numbers.Number):
        shown = " ".join(repr(value).split())[:80]
        raise ConfigError(f"The env's {name} must be one number, and step() returned {shown}.")
    return float(number)  # type: ignore[arg-type]


def _refuse_old_gym(symptom: str) -> NoReturn:
    raise ConfigError(
        f"The env's {symptom}, as in old Gym. Gymnasium's reset(seed, options) returns "
        "(observation, info), and step returns (observation, reward, terminated, truncated, info)."
    ) from None


class ObservationReader:
    """Takes observations apart, and holds each part against its space."""

    def __init__(self, task: Task, settings: Env):
        self._task = task
        self._is_one_array = "observation" in task.observation_leaves
        self._shapes = {name: task.row_dtype[name].shape for name in task.observation_leaves}
        self._dtypes = {name: task.row_dtype[name].base for name in task.observation_leaves}
        self._allows_lossy_cast = settings.allow_lossy_cast

    def leaves(self, observation: Observation, num_envs: int | None = None) -> list[np.ndarray]:
        """Returns its parts in the order of a row's fields. `num_envs` is for a vector's."""
        if self._is_one_array:  # The common case, at every step of every env.
            return [self._checked("observation", np.asarray(observation), num_envs)]
        space = self._task.observation_space
        try:
            leaves = list(spaces.leaves(space, observation))
        except (KeyError, IndexError, TypeError) as error:
            raise ConfigError(
                f"The env's observation lacks a part ({error}) that its space, {space}, declares."
            ) from None
        return [self._checked(name, np.asarray(leaf), num_envs) for name, leaf in leaves]

    def _checked(self, name: str, leaf: np.ndarray, num_envs: int | None) -> np.ndarray:
        shape = self._shapes[name] if num_envs is None else (num_envs, *self._shapes[name])
        if leaf.shape != shape:
            source = "observation_space says"
            if num_envs is not None:
                source = "single_observation_space and num_envs say"
            raise ConfigError(
                f"The env returned an {name} of shape {leaf.shape}, but its {source} {shape}."
            )
        dtype = self._dtypes[name]
        if dtype.kind == "f" or leaf.dtype == dtype:
            return leaf

        with np.errstate(invalid="ignore"):
            cast = leaf.astype(dtype)
        changed = cast != leaf
        if changed.any() and not self._allows_lossy_cast:
            raise ConfigError(
                f"The env's {name} has the value {leaf[changed][0]}, which its space, "
                f"{self._task.observation_leaves[name]}, turns into {cast[changed][0]}. Correct "
                "the space's dtype. If the change is meant, set Env.allow_lossy_cast = True."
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
