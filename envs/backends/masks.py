"""Reads an env's action mask, and makes it a part of the observation.

The policy gets one flat mask, with an entry for each option of each discrete action. Its actions
are in the order of `spaces.leaves`, which sorts the keys of a Dict. The env's own mask follows
the order of its space, as in Gymnasium, so it may have to be rearranged.
"""

from collections.abc import Iterator, Mapping

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, MultiBinary, Tuple

from ...base.errors import ConfigError
from ...base.roles import ACTION_MASK
from .. import spaces
from ..env import Env
from ..spaces import Observation

METHOD = "action_masks"
MISSING = object()  # No mask at all. Gymnasium's mask of None allows everything.

OR_IGNORE = "To train without the mask, set Env.action_mask = False."
_EITHER = 2  # In Gymnasium's mask for a switch: it may be 0 or 1.


def depends_on_env(settings: Env, action_space: gymnasium.Space) -> bool:
    """Whether a mask is to be used exactly if the env turns out to have one."""
    return settings.action_mask is None and option_counts(action_space).size > 0


def find(observation: Observation, info: object) -> Observation:
    """Returns the mask in the info, or else the one in the observation, or else MISSING."""
    for holder in (info, observation):
        if isinstance(holder, Mapping) and ACTION_MASK in holder:
            return holder[ACTION_MASK]
    return MISSING


def check_none_appears(info: object) -> None:
    """Refuses a mask in the info of a step, for an env that had none when it was reset."""
    if isinstance(info, Mapping) and ACTION_MASK in info:
        raise ConfigError(
            "The env's step() gives an 'action_mask' in its info, and its reset() gave none. "
            f"The first action needs a mask too. {OR_IGNORE}"
        )


class MaskReader:
    """Turns masks in any of the accepted forms into the policy's.

    Attributes:
        observation_space: The env's own, as a Dict with the mask added.
    """

    def __init__(self, observation_space: gymnasium.Space, action_space: gymnasium.Space):
        self._action_space = action_space
        self._counts = option_counts(action_space)
        if not self._counts.size:
            raise ConfigError(
                f"Env.action_mask needs discrete actions, and these are {action_space}."
            )
        self._first_options = np.cumsum(self._counts) - self._counts
        self._size = int(self._counts.sum())
        self._has_parts = isinstance(action_space, Dict | Tuple | MultiBinary)
        self._observes_dict = isinstance(observation_space, Dict)
        self.observation_space = Dict(self.attach(observation_space, spaces.ActionMask(self._size)))

    def attach(self, observation: Observation, mask: Observation) -> dict[str, Observation]:
        """Returns the observation as a dict that also holds the mask."""
        if self._observes_dict:
            return {**observation, ACTION_MASK: mask}
        return {"observation": observation, ACTION_MASK: mask}

    def read(self, given: Observation, is_last: bool) -> np.ndarray:
        """Returns the policy's mask for one env.

        No action follows the last observation of an episode, so there the env's mask may be
        missing or allow nothing.
        """
        if given is MISSING:
            if is_last:
                return np.ones(self._size, bool)
            raise ConfigError(
                "The run uses an action mask, but the env has no action_masks(), and neither "
                "its info nor its observation has an 'action_mask'. Give one with every reset "
                f"and step. {OR_IGNORE}"
            )
        if not self._has_parts and isinstance(given, np.ndarray) and given.dtype != object:
            mask = _booleans(given, self._action_space, self._size)  # The common case, quickly.
        else:
            mask = _read(self._action_space, given)
        if np.logical_or.reduceat(mask, self._first_options).all():
            return mask
        if is_last:
            return np.ones(self._size, bool)
        raise ConfigError(
            "The env's action mask allows no valid action, and the episode has not ended. "
            "End the episode in such a state, or allow an action that passes."
        )

    def first_valid(self, action: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Returns `action` with each discrete choice replaced by the first that `mask` allows.

        Both actions are in the form that `spaces.from_action` gives.
        """
        is_discrete = spaces.discrete_entries(self._action_space)
        lowest = spaces.flat_bounds(self._action_space)[0]
        offsets = [options.argmax() for options in np.split(mask, self._first_options[1:])]
        flat = np.array(action).ravel()
        flat[is_discrete] = lowest[is_discrete] + offsets
        return flat.reshape(np.shape(action))


def option_counts(space: gymnasium.Space) -> np.ndarray:
    """Returns the number of options of each discrete action, in the policy's order."""
    counts = [np.zeros(0, int)]
    for _, leaf in spaces.leaf_spaces(space):
        if isinstance(leaf, spaces.DISCRETE):
            low, high = spaces.flat_bounds(leaf).astype(int)
            counts.append(high - low + 1)
    return np.concatenate(counts)


def _read(space: gymnasium.Space, mask: Observation) -> np.ndarray:
    """Returns the policy's mask for `space`, which may be only a part of the action space."""
    size = int(option_counts(space).sum())
    if mask is None or size == 0:
        return np.ones(size, bool)
    if isinstance(space, Dict | Tuple):
        by_part = _split(space, mask)
        return np.concatenate([_read(part, by_part.get(key)) for key, part in spaces.parts(space)])
    if isinstance(space, MultiBinary) and _joined(mask).size == size // 2:
        return _from_gymnasium_switches(_joined(mask))
    if _is_list_of_arrays(mask):
        _check_one_array_per_action(space, mask)
    return _booleans(_joined(mask), space, size)


def _split(space: Dict | Tuple, mask: Observation) -> Mapping[str | int, Observation]:
    """Returns the mask of each part of the space, by key or by index."""
    parts = dict(space.spaces) if isinstance(space, Dict) else dict(enumerate(space.spaces))
    sizes = {key: int(option_counts(part).sum()) for key, part in parts.items()}
    discrete_keys = [key for key in parts if sizes[key]]

    if isinstance(mask, Mapping):
        missing = [key for key in discrete_keys if key not in mask]
        if missing:
            raise ConfigError(
                f"The env's action mask has nothing for {missing[0]!r} of {space}. {OR_IGNORE}"
            )
        return mask

    if _is_list_of_arrays(mask):
        for keys in (parts, discrete_keys):  # A Box needs no entry.
            if len(mask) == len(keys):
                return dict(zip(keys, mask, strict=True))

    flat = _booleans(_joined(mask), space, sum(sizes.values()))
    ends = np.cumsum(list(sizes.values()))
    return dict(zip(parts, np.split(flat, ends[:-1]), strict=True))


def _from_gymnasium_switches(mask: np.ndarray) -> np.ndarray:
    """Gymnasium gives each switch one number: it must be 0, it must be 1, or it may be either."""
    if mask.dtype == bool or not np.isin(mask, (0, 1, _EITHER)).all():
        raise ConfigError(
            f"The env's action mask for a MultiBinary is {mask}. As in Gymnasium, it needs a "
            "whole number for each switch: 0 if it must be off, 1 if it must be on, and 2 if it "
            f"may be either. {OR_IGNORE}"
        )
    may_be_off = mask != 1
    may_be_on = mask != 0
    return np.stack([may_be_off, may_be_on], axis=1).ravel()


def _booleans(mask: np.ndarray, space: gymnasium.Space, size: int) -> np.ndarray:
    """Returns a mask that has an entry for each option as a flat copy, after checking it."""
    if mask.size != size:
        raise ConfigError(
            f"The env's action mask has {mask.size} entries, and {space} needs {size}: one for "
            f"each option of each discrete action. {OR_IGNORE}"
        )
    allowed = mask.astype(bool)
    if mask.dtype != bool and (allowed != mask).any():
        raise ConfigError(
            f"The env's action mask has the value {mask[allowed != mask][0]}. A mask must be 0 "
            f"or 1 for each option, with 1 where the option is valid. {OR_IGNORE}"
        )
    return allowed.ravel()


def _check_one_array_per_action(space: gymnasium.Space, mask: Observation) -> None:
    lengths = [array.shape[-1] for array in _arrays(mask) for _ in np.ndindex(array.shape[:-1])]
    counts = option_counts(space).tolist()
    if len(lengths) > 1 and lengths != counts:
        raise ConfigError(
            f"The env's action mask has arrays of {lengths} entries, and {space} needs {counts}. "
            f"{OR_IGNORE}"
        )


def _is_list_of_arrays(mask: Observation) -> bool:
    if isinstance(mask, np.ndarray):
        return mask.dtype == object
    return isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))


def _arrays(mask: Observation) -> Iterator[np.ndarray]:
    """Yields the arrays in a mask, however deeply they are nested in tuples and lists."""
    if isinstance(mask, Mapping):
        raise ConfigError(
            f"The env's action mask has a dict where its action space has none. {OR_IGNORE}"
        )
    if _is_list_of_arrays(mask):
        for part in mask:
            yield from _arrays(part)
    elif mask is not None:
        yield np.atleast_1d(mask)


def _joined(mask: Observation) -> np.ndarray:
    arrays = [array.ravel() for array in _arrays(mask)]
    return np.concatenate(arrays) if arrays else np.zeros(0)
