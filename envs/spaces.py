"""Which Gymnasium spaces Antics accepts, and how their values become flat lists of arrays."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from ..base import roles
from ..base.errors import ConfigError

Description = dict[str, Any]  # A space as JSON, which has no narrower type.
Observation = Any  # Whatever an env returns or takes. Its space says how to take it apart.

_log = logging.getLogger(__name__)
_FIXED_SIZE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_NESTS = (spaces.Dict, spaces.Tuple)
_ADVICE = "Use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."


class ActionMask(spaces.Box):
    """Says of each option of each discrete action whether it is valid."""

    def __init__(self, options: int):
        super().__init__(0, 1, (options,), np.bool_)  # type: ignore[arg-type]


def without_unreadable_keys(space: Space) -> Space:
    """Leaves out such keys of a Dict as a text, if anything else remains."""
    if not isinstance(space, spaces.Dict):
        return space
    parts = {key: without_unreadable_keys(part) for key, part in space.items()}
    kept = {key: part for key, part in parts.items() if not _unreadable(part)}
    if not kept:
        return space
    for key in sorted(parts.keys() - kept.keys()):
        _log.warning(
            "The observation's '%s' is left out: Antics cannot read a %s.", key, _kind(parts[key])
        )
    return spaces.Dict(kept)


def check_spaces(observation_space: Space, action_space: Space) -> None:
    for name, space in _unreadable(observation_space):
        raise ConfigError(
            f"The space of {name} is {_kind(space)}, which Antics cannot read. {_ADVICE}"
        )
    for _, space in _unreadable(action_space):
        raise ConfigError(
            f"The action space is {_kind(space)}, which Antics cannot drive. {_ADVICE}"
        )


def _unreadable(space: Space) -> list[tuple[str, Space]]:
    return [(name, leaf) for name, leaf in leaf_spaces(space) if not isinstance(leaf, _FIXED_SIZE)]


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


def nested(space: Space, parts: Iterator[Observation]) -> Observation:
    """Undoes `leaves`."""
    if isinstance(space, spaces.Dict):
        return {key: nested(space[key], parts) for key in sorted(space.spaces)}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(part, parts) for part in space.spaces)
    return next(parts)


def leaf_spaces(space: Space) -> Iterator[tuple[str, Space]]:
    return leaves(space, space)


def describe(space: Space, is_action: bool = False) -> Description:
    """Returns a space as JSON-ready data, from which `specs.from_description` makes specs."""
    if isinstance(space, spaces.Dict):
        return {"dict": {key: describe(space[key], is_action) for key in sorted(space.spaces)}}
    if isinstance(space, spaces.Tuple):
        return {"tuple": [describe(part, is_action) for part in space.spaces]}
    low, high = bounds(space)
    description = {
        "shape": list(space.shape or ()),
        "dtype": (action_dtype(space) if is_action else leaf_dtype(space)).name,
        "minimum": _compact(low),
        "maximum": _compact(high),
    }
    if isinstance(space, ActionMask):
        return description | {"role": roles.MASK_SPEC}
    if isinstance(space, spaces.MultiDiscrete) and not is_action:
        return description | {"role": roles.CATEGORIES_SPEC}
    return description


def leaf_dtype(space: Space) -> np.dtype:
    """Categories are int64. A quantity keeps its dtype if that is narrower than float32."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.dtype(np.int64)
    own = np.dtype(space.dtype)
    return own if own.itemsize < 4 else np.dtype(np.float32)


def action_dtype(space: Space) -> np.dtype:
    """A Box of whole numbers is continuous too. A Dict or Tuple travels as one vector."""
    return np.dtype(np.float32 if isinstance(space, (spaces.Box, *_NESTS)) else np.int64)


def action_shape(space: Space) -> tuple[int, ...]:
    return (sum(_sizes(space)),) if isinstance(space, _NESTS) else space.shape or ()


def _sizes(space: Space) -> list[int]:
    return [int(np.prod(leaf.shape or ())) for _, leaf in leaf_spaces(space)]


def from_action(space: Space, action: Observation) -> np.ndarray:
    """Returns one action as it travels."""
    parts = [np.ravel(leaf) for _, leaf in leaves(space, action)]
    return np.concatenate(parts).reshape(action_shape(space)).astype(action_dtype(space))


def to_batched_action(space: Space, actions: np.ndarray) -> Observation:
    """Returns a batch of actions in the structure and the dtypes that the env declares."""
    if isinstance(space, _NESTS):
        return nested(space, iter(_columns(space, actions)))
    if actions.dtype.kind == "f" and np.dtype(space.dtype).kind != "f":
        actions = np.rint(actions)
    return actions.astype(space.dtype)


def to_actions(space: Space, actions: np.ndarray) -> list[Observation]:
    """Like `to_batched_action`, but one by one."""
    if isinstance(space, _NESTS):
        return unflattened(space, actions)
    return list(to_batched_action(space, actions))


def unflattened(space: Space, rows: np.ndarray) -> list[Observation]:
    """Returns the value of the space that each flat row holds."""
    return [nested(space, iter(row)) for row in zip(*_columns(space, rows), strict=True)]


def _columns(space: Space, actions: np.ndarray) -> list[np.ndarray]:
    sizes = _sizes(space)
    columns = np.split(actions.reshape(-1, sum(sizes)), np.cumsum(sizes)[:-1], axis=1)
    return [
        to_batched_action(leaf, column.reshape(-1, *leaf.shape or ()))
        for (_, leaf), column in zip(leaf_spaces(space), columns, strict=True)
    ]


def bounds(space: Space) -> tuple[ArrayLike, ArrayLike]:
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.Box):
        with np.errstate(over="ignore"):
            return space.low.astype(np.float32), space.high.astype(np.float32)
    return 0, 1


def flat_bounds(space: Space) -> np.ndarray:
    """Returns the lowest and the highest value of all the space's entries, as two rows."""
    return np.hstack(
        [
            [np.broadcast_to(end, leaf.shape or ()).ravel() for end in bounds(leaf)]
            for _, leaf in leaf_spaces(space)
        ]
    )


def _compact(bound: ArrayLike) -> float | str | list[float | str]:
    """One number if all are alike, else a flat list. JSON has no infinity, so that is a string."""
    flat = np.ravel(bound)
    flat = flat[:1] if (flat == flat[:1]).all() else flat
    values = [value if np.isfinite(value) else str(value) for value in flat.tolist()]
    return values[0] if len(values) == 1 else values
