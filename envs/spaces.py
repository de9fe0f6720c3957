"""Which Gymnasium spaces Antics accepts, and how their values become flat lists of arrays."""

import logging
import math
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
DISCRETE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_FIXED_SIZE = (spaces.Box, *DISCRETE)
_NESTS = (spaces.Dict, spaces.Tuple)
_ADVICE = "Use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."


class ActionMask(spaces.Box):
    """Says of each option of each discrete action whether it is valid."""

    def __init__(self, options: int):
        super().__init__(0, 1, (options,), np.bool_)  # type: ignore[arg-type]


def parts(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, Space]]:
    """Returns the keys or indices of a nested space, each with its part.

    This is the one order in which Antics flattens anything. Keys are sorted, as `tf.nest` sorts
    them, and stored runs and exports depend on that.
    """
    if isinstance(space, spaces.Dict):
        return sorted(space.spaces.items())
    return list(enumerate(space.spaces))


def leaves(
    space: Space, value: Observation, name: str = "observation"
) -> Iterator[tuple[str, Observation]]:
    """Yields each array in a value of the space, with a name such as "observation['arm'][0]"."""
    if isinstance(space, _NESTS):
        for key, part in parts(space):
            yield from leaves(part, value[key], f"{name}[{key!r}]")
    else:
        yield name, value


def leaf_spaces(space: Space) -> Iterator[tuple[str, Space]]:
    """Like `leaves`, but yields the space of each array."""
    return leaves(space, space)


def nested(space: Space, arrays: Iterator[Observation]) -> Observation:
    """Undoes `leaves`. The keys of a dict come in the order of the space, as an env expects."""
    if not isinstance(space, _NESTS):
        return next(arrays)
    values = {key: nested(part, arrays) for key, part in parts(space)}
    if isinstance(space, spaces.Dict):
        return {key: values[key] for key in space.spaces}
    return tuple(values.values())


def without_unreadable_keys(space: Space) -> Space:
    """Leaves out the keys of a Dict that no network can read, such as a text, if others remain."""
    if not isinstance(space, spaces.Dict):
        return space
    by_key = {key: without_unreadable_keys(part) for key, part in space.items()}
    kept = {key: part for key, part in by_key.items() if _first_unreadable(part) is None}
    if all(isinstance(part, ActionMask) for part in kept.values()):
        return space  # There would be nothing to observe, so `check_spaces` refuses it.
    for key in sorted(by_key.keys() - kept.keys()):
        _log.warning(
            "The observation's '%s' is left out: Antics cannot read a %s.", key, _kind(by_key[key])
        )
    return spaces.Dict(list(kept.items()))


def check_spaces(observation_space: Space, action_space: Space) -> None:
    """Refuses spaces whose values have no fixed size."""
    unreadable = _first_unreadable(observation_space)
    if unreadable is not None:
        name, space = unreadable
        raise ConfigError(
            f"The space of {name} is {_kind(space)}, which Antics cannot read. {_ADVICE}"
        )
    unreadable = _first_unreadable(action_space)
    if unreadable is not None:
        _, space = unreadable
        raise ConfigError(
            f"The action space is {_kind(space)}, which Antics cannot drive. {_ADVICE}"
        )


def _first_unreadable(space: Space) -> tuple[str, Space] | None:
    for name, leaf in leaf_spaces(space):
        if not isinstance(leaf, _FIXED_SIZE):
            return name, leaf
    return None


def _kind(space: Space) -> str:
    name = type(space).__name__
    is_of_old_gym = type(space).__module__.startswith("gym.")
    return f"old Gym's {name}" if is_of_old_gym else name


def describe(space: Space, is_action: bool = False) -> Description:
    """Returns a space as JSON-ready data, from which `specs.from_description` makes specs."""
    if isinstance(space, _NESTS):
        described = {key: describe(part, is_action) for key, part in parts(space)}
        if isinstance(space, spaces.Dict):
            return {"dict": described}
        return {"tuple": list(described.values())}

    low, high = bounds(space)
    dtype = action_dtype(space) if is_action else leaf_dtype(space)
    description = {
        "shape": list(space.shape or ()),
        "dtype": dtype.name,
        "minimum": _bound_as_json(low),
        "maximum": _bound_as_json(high),
    }
    if isinstance(space, ActionMask):
        description["role"] = roles.MASK_SPEC
    elif isinstance(space, spaces.MultiDiscrete) and not is_action:
        description["role"] = roles.CATEGORIES_SPEC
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
    """Returns the shape of the one array in which an action travels from the policy to the env."""
    if isinstance(space, _NESTS):
        return (entry_count(space),)
    return space.shape or ()


def entry_count(space: Space) -> int:
    """Returns how many numbers a value of the space has."""
    return sum(math.prod(leaf.shape or ()) for _, leaf in leaf_spaces(space))


def discrete_entries(space: Space) -> np.ndarray:
    """Says of each entry of the space whether it is the number of an option."""
    leaves = [leaf for _, leaf in leaf_spaces(space)]
    is_discrete = [isinstance(leaf, DISCRETE) for leaf in leaves]
    return np.repeat(is_discrete, [entry_count(leaf) for leaf in leaves])


class ActionReader:
    """Checks the actions of a user's function, which errors call `who`."""

    def __init__(self, space: Space, who: str):
        self._space = space
        self._who = who
        self._lowest, self._highest = flat_bounds(space)
        self._is_discrete = discrete_entries(space)

    def entries(self, action: Observation, mask: np.ndarray | None = None) -> np.ndarray:
        """Continuous ones are clipped to their bounds, as a policy's are. `mask` is a policy's."""
        try:
            arrays = [np.ravel(leaf) for _, leaf in leaves(self._space, action)]
            entries = np.concatenate(arrays).astype(float).reshape(self._lowest.shape)
        except (ValueError, TypeError, KeyError, IndexError):
            raise self._misfit(action) from None
        clipped = np.clip(entries, self._lowest, self._highest)
        is_no_option = self._is_discrete & (entries != np.rint(clipped))
        if is_no_option.any() or not np.isfinite(entries).all():
            raise self._misfit(action)
        if mask is not None and mask.size:
            self._check_is_valid(action, clipped, mask)
        return clipped

    def _check_is_valid(self, action: Observation, entries: np.ndarray, mask: np.ndarray) -> None:
        options = (entries - self._lowest)[self._is_discrete]
        counts = (self._highest - self._lowest + 1)[self._is_discrete]
        places_in_mask = (np.cumsum(counts) - counts + options).astype(int)
        if not mask[places_in_mask].all():
            raise ConfigError(
                f"{self._who} returned {action}, which its mask {mask.astype(int)} forbids."
            )

    def _misfit(self, action: Observation) -> ConfigError:
        return ConfigError(f"{self._who} returned {action!r}, which is no action of {self._space}.")


def from_action(space: Space, action: Observation) -> np.ndarray:
    """Returns an action of the env's as one array, of `action_shape` and `action_dtype`."""
    flat = np.concatenate([np.ravel(leaf) for _, leaf in leaves(space, action)])
    return flat.reshape(action_shape(space)).astype(action_dtype(space))


def to_batched_action(space: Space, actions: np.ndarray) -> Observation:
    """Returns a batch of actions in the structure and the dtypes that the env declares."""
    if isinstance(space, _NESTS):
        return nested(space, iter(_split_by_leaf(space, actions)))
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
    by_row = zip(*_split_by_leaf(space, rows), strict=True)
    return [nested(space, iter(arrays)) for arrays in by_row]


def _split_by_leaf(space: Space, rows: np.ndarray) -> list[np.ndarray]:
    """Cuts a batch of flat rows into a batch for each leaf, in that leaf's shape and dtype."""
    rows = rows.reshape(-1, entry_count(space))
    batches = []
    start = 0
    for _, leaf in leaf_spaces(space):
        shape = leaf.shape or ()
        stop = start + math.prod(shape)
        batches.append(to_batched_action(leaf, rows[:, start:stop].reshape(-1, *shape)))
        start = stop
    return batches


def bounds(space: Space) -> tuple[ArrayLike, ArrayLike]:
    """Returns the lowest and the highest value of a space that is not nested."""
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.Box):
        with np.errstate(over="ignore"):
            return space.low.astype(np.float32), space.high.astype(np.float32)
    return 0, 1  # MultiBinary.


def flat_bounds(space: Space) -> np.ndarray:
    """Returns the lowest and the highest value of all the space's entries, as two rows."""
    lows, highs = [], []
    for _, leaf in leaf_spaces(space):
        low, high = bounds(leaf)
        lows.append(np.broadcast_to(low, leaf.shape or ()).ravel())
        highs.append(np.broadcast_to(high, leaf.shape or ()).ravel())
    return np.stack([np.concatenate(lows), np.concatenate(highs)])


def _bound_as_json(bound: ArrayLike) -> float | str | list[float | str]:
    """One number if all are alike, else a flat list. JSON has no infinity, so that is a string."""
    flat = np.ravel(bound)
    if (flat == flat[:1]).all():
        flat = flat[:1]
    values = [value if np.isfinite(value) else str(value) for value in flat.tolist()]
    return values[0] if len(values) == 1 else values
