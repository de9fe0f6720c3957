"""Which Gymnasium spaces Antics accepts, and how their values become flat lists of arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from ..base.errors import ConfigError

Description = dict[str, Any]  # A space as JSON, which has no narrower type.
Observation = Any  # Whatever an env returns. Its space says how to take it apart.

_ACTION_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def check_spaces(observation_space: Space, action_space: Space) -> None:
    for name, space in leaf_spaces(observation_space):
        if not isinstance(space, spaces.Box | spaces.Discrete):
            raise ConfigError(
                f"The space of {name} is {_kind(space)}, which Antics cannot read. "
                "Use Gymnasium's Box, Discrete, Dict or Tuple."
            )
    if not isinstance(action_space, _ACTION_SPACES):
        raise ConfigError(
            f"The action space is {_kind(action_space)}, which Antics cannot drive. "
            "Use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary."
        )


def _kind(space: Space) -> str:
    old = type(space).__module__.startswith("gym.")
    return ("old Gym's " if old else "") + type(space).__name__


def leaves(
    space: Space, value: Observation, name: str = "observation"
) -> Iterator[tuple[str, Observation]]:
    """Yields the (name, leaf) pairs of a value. Keys are sorted, as `tf.nest` sorts them."""
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces):
            yield from leaves(space[key], value[key], f"{name}[{key!r}]")
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, value[index], f"{name}[{index}]")
    else:
        yield name, value


def leaf_spaces(space: Space) -> Iterator[tuple[str, Space]]:
    return leaves(space, space)


def describe(space: Space) -> Description:
    """Returns a space as JSON-ready data, from which `specs.from_description` makes specs."""
    if isinstance(space, spaces.Dict):
        return {"dict": {key: describe(space[key]) for key in sorted(space.spaces)}}
    if isinstance(space, spaces.Tuple):
        return {"tuple": [describe(part) for part in space.spaces]}
    low, high = bounds(space)
    return {
        "shape": list(space.shape or ()),
        "dtype": leaf_dtype(space).name,
        "minimum": _compact(low),
        "maximum": _compact(high),
    }


def describe_actions(space: Space) -> Description:
    """Like `describe`, but a Box of whole numbers is continuous too; `to_action` rounds it."""
    return describe(space) | ({"dtype": "float32"} if isinstance(space, spaces.Box) else {})


def leaf_dtype(space: Space) -> np.dtype:
    """Categories are int64, images stay uint8, and every other quantity is float32."""
    if isinstance(space, spaces.Box):
        return np.dtype(np.uint8 if space.dtype == np.uint8 else np.float32)
    return np.dtype(np.int64)


def to_action(space: Space, actions: np.ndarray) -> np.ndarray:
    """Returns a batch of actions in the dtype that the env declares."""
    if actions.dtype.kind == "f" and np.dtype(space.dtype).kind != "f":
        actions = np.rint(actions)
    return actions.astype(space.dtype)


def bounds(space: Space) -> tuple[ArrayLike, ArrayLike]:
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.Box):
        with np.errstate(over="ignore"):
            return space.low.astype(np.float32), space.high.astype(np.float32)
    return 0, 1


def _compact(bound: ArrayLike) -> float | str | list[float | str]:
    """One number if all are alike, else a flat list. JSON has no infinity, so that is a string."""
    values = [v if np.isfinite(v) else str(v) for v in np.ravel(bound).tolist()]
    return values[0] if len(set(values)) == 1 else values
