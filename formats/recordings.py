"""One recorded episode as agents take it, and the checks that a stored one must pass."""

from typing import NamedTuple

import numpy as np
from gymnasium import Space

from ..base.roles import ACTION_MASK
from ..envs import spaces
from ..envs.backends.masks import MaskReader
from ..envs.batch import Task
from .minari_files import StoredEpisode


class Recording(NamedTuple):
    """One episode of T steps. The spaces' leaves are in the order of `spaces.leaves`."""

    observations: list[np.ndarray]  # T + 1 of each leaf.
    actions: list[np.ndarray]
    rewards: np.ndarray
    terminations: np.ndarray  # Without one at the end, it was cut short.


def with_masks(episode: StoredEpisode, reader: MaskReader) -> StoredEpisode:
    """Makes the masks in an episode's infos a part of its observations."""
    steps = len(episode.rewards)
    if episode.masks is None or len(episode.masks) != steps + 1:
        raise ValueError(f"lacks an '{ACTION_MASK}' in the infos of its reset and of each step")
    masks = [reader.read(mask, is_last=row == steps) for row, mask in enumerate(episode.masks)]
    return episode._replace(observations=reader.attach(episode.observations, np.stack(masks)))


def checked_recording(episode: StoredEpisode, task: Task, steps: int) -> Recording:
    """Raises ValueError with the end of a sentence whose subject is the episode."""
    rewards = np.ravel(episode.rewards).astype(np.float32)
    if len(rewards) != steps or not np.isfinite(rewards).all():
        raise ValueError("lacks a finite reward for each step")
    terminations = np.ravel(episode.terminations).astype(bool)
    if len(terminations) != steps:
        raise ValueError("does not say of each step whether it is the last")
    return Recording(
        _checked_leaves(task.observation_space, episode.observations, "observation", steps + 1),
        _checked_leaves(task.action_space, episode.actions, "action", steps),
        rewards,
        terminations,
    )


def _checked_leaves(
    space: Space, values: spaces.Observation, role: str, rows: int
) -> list[np.ndarray]:
    """Returns the arrays of an "observation" or "action" nest, in the dtypes that agents take."""
    dtype_in_agent = spaces.action_dtype if role == "action" else spaces.leaf_dtype
    leaf_spaces = dict(spaces.leaves(space, space, role))
    arrays = []
    for name, stored in spaces.leaves(space, values, role):
        leaf = leaf_spaces[name]
        shape = (rows, *(leaf.shape or ()))
        if np.shape(stored) != shape:
            raise ValueError(f"has {name} of shape {np.shape(stored)}, and not {shape}")
        if not np.isfinite(stored).all():
            raise ValueError(f"has an {name} that is not finite")
        is_choice = dtype_in_agent(leaf) == np.int64
        low, high = spaces.bounds(leaf)
        if is_choice and ((stored < low) | (stored > high)).any():
            raise ValueError(f"has an {name} outside its space")
        array = np.asarray(stored, spaces.leaf_dtype(leaf))
        is_kept = np.isfinite(array) if array.dtype.kind == "f" else array == stored
        if not is_kept.all():
            raise ValueError(f"has an {name} that the env's {array.dtype} cannot hold")
        arrays.append(array)
    return arrays
