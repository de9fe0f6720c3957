"""Finds which actions an env allows, and makes that a part of its observation."""

import logging
from collections.abc import Mapping

import gymnasium
import numpy as np

from ...base.errors import ConfigError
from ...base.roles import ACTION_MASK
from .. import spaces
from ..spaces import Observation

_log = logging.getLogger(__name__)
_METHOD = "action_masks"


class MaskReader:
    """A mask has an entry for each option of each discrete action, in turn."""

    def __init__(self, env: gymnasium.Env):
        self._actions = env.action_space
        discrete = [leaf for _, leaf in spaces.leaf_spaces(self._actions) if _is_discrete(leaf)]
        if not discrete:
            raise ConfigError(
                f"Env.action_mask needs discrete actions, and these are {self._actions}."
            )
        low, high = spaces.flat_bounds(gymnasium.spaces.Tuple(discrete))
        options = high - low + 1
        self._firsts, self._size = np.cumsum(options) - options, int(options.sum())
        observed = env.observation_space
        self._is_dict = isinstance(observed, gymnasium.spaces.Dict)
        parts = dict(observed) if isinstance(observed, Mapping) else {"observation": observed}
        self.observation_space = gymnasium.spaces.Dict(
            {**parts, ACTION_MASK: spaces.ActionMask(self._size)}
        )

    def add_mask(
        self, env: gymnasium.Env, observation: Observation, info: object, is_last: bool
    ) -> Observation:
        """No action follows an episode's last observation, so that one may lack a mask."""
        found = _find(env, observation, info)
        if found is None and not is_last:
            raise ConfigError(
                "Env.action_mask is True, but the env has no action_masks() method, and neither "
                "its info nor its observation has an 'action_mask'."
            )
        mask = np.ones(self._size, bool) if found is None else _flat(found) != 0
        if mask.size != self._size:
            raise ConfigError(
                f"The env's action mask has {mask.size} entries, and {self._actions} needs "
                f"{self._size}: one for each option of each discrete action."
            )
        if not np.logical_or.reduceat(mask, self._firsts).all():
            if not is_last:
                raise ConfigError(
                    "The env's action mask allows no valid action, and the episode has not ended. "
                    "End the episode in such a state, or allow an action that passes."
                )
            mask[:] = True
        parts = observation if self._is_dict else {"observation": observation}
        return {**parts, ACTION_MASK: mask}


def hint_at_unused_mask(env: gymnasium.Env, observation: Observation, info: object) -> None:
    has_mask = env.has_wrapper_attr(_METHOD) or _held(observation, info) is not None
    if has_mask and any(_is_discrete(leaf) for _, leaf in spaces.leaf_spaces(env.action_space)):
        _log.warning("The env has an action mask, which is not used. Set Env.action_mask = True.")


def _is_discrete(space: gymnasium.Space) -> bool:
    return not isinstance(space, gymnasium.spaces.Box)


def _find(env: gymnasium.Env, observation: Observation, info: object) -> Observation:
    if env.has_wrapper_attr(_METHOD):
        return env.get_wrapper_attr(_METHOD)()
    return _held(observation, info)


def _held(observation: Observation, info: object) -> Observation:
    holders = (each for each in (info, observation) if isinstance(each, Mapping))
    return next((each[ACTION_MASK] for each in holders if ACTION_MASK in each), None)


def _flat(mask: Observation) -> np.ndarray:
    """Gymnasium has one array for each action, in a tuple or a dict, and None for a Box."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask)]
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        return np.concatenate([_flat(part) for part in mask if part is not None])
    return np.ravel(mask)
