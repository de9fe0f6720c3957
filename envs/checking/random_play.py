"""Random actions for the checks of an env, which are the same at each call."""

import copy
from collections.abc import Sequence

import gymnasium
import numpy as np

from ...base.roles import ACTION_MASK
from .. import spaces
from ..batch import LAST, EnvBatch
from ..episodes import Episode
from ..simulation import Simulation

_MASK = f"observation[{ACTION_MASK!r}]"
_FIRST_STEPS = 8


def random_rows(simulation: Simulation, steps: int, restart_at: int | None = None) -> np.ndarray:
    rows, _ = play(simulation, steps, restart_at)
    return rows


def play(
    simulation: Simulation, steps: int, restart_at: int | None = None
) -> tuple[np.ndarray, list[Episode]]:
    """Plays the same random actions from the same seeds at each call. No step is counted.

    Returns rows as [time, envs], and the episodes that have ended. At the step `restart_at`, every
    env begins a new episode.
    """
    space = seeded_action_space(simulation.batch)
    all_envs = range(simulation.batch.size)
    simulation.seed(0)
    rows = [simulation.reset()]
    simulation.episodes.take_finished()
    for step in range(steps):
        actions = np.array([spaces.from_action(space, space.sample()) for _ in all_envs])
        actions = allowed_actions(simulation.batch, actions, rows[-1])
        rows.append(simulation.step(actions, all_envs if step == restart_at else ()))
    simulation.episodes.steps = 0
    return np.stack(rows), simulation.episodes.take_finished()


def first_episode(batch: EnvBatch, seeds: Sequence[int]) -> np.ndarray:
    """Returns the first rows of the first env. Each env's seed also picks its random actions."""
    action_spaces = [copy.deepcopy(batch.task.action_space) for _ in seeds]
    for space, seed in zip(action_spaces, seeds, strict=True):
        space.seed(seed)
    rows = [batch.reset(seeds).rows]
    while len(rows) <= _FIRST_STEPS and rows[-1]["step_type"][0] != LAST:
        actions = np.array([spaces.from_action(space, space.sample()) for space in action_spaces])
        rows.append(batch.step(allowed_actions(batch, actions, rows[-1])).rows)
    return np.stack(rows)[:, 0]


def seeded_action_space(batch: EnvBatch) -> gymnasium.Space:
    """Returns a copy of the action space, whose samples are the same at each call."""
    space = copy.deepcopy(batch.task.action_space)
    space.seed(0)
    return space


def flat_observations(batch: EnvBatch, rows: np.ndarray) -> np.ndarray:
    """Returns the observations of the rows as [rows, entries]."""
    parts = [rows[name].reshape(len(rows), -1) for name in batch.task.observation_leaves]
    return np.hstack(parts).astype(np.float32)


def allowed_actions(batch: EnvBatch, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Moves each discrete action on to the next option that the rows' masks allow, if any."""
    if not isinstance(batch.task.observation_leaves.get(_MASK), spaces.ActionMask):
        return actions
    flat = actions.reshape(len(actions), -1).copy()
    column = 0  # Of the actions.
    first_option = 0  # Of the masks, which have an entry for each option of each discrete column.
    for _, leaf in spaces.leaf_spaces(batch.task.action_space):
        for low, high in spaces.flat_bounds(leaf).T:
            if not isinstance(leaf, gymnasium.spaces.Box):
                options = high - low + 1
                is_allowed = rows[_MASK][:, first_option : first_option + options]
                chosen = flat[:, [column]] - low
                distances = (np.arange(options) - chosen) % options
                flat[:, column] = low + np.where(is_allowed, distances, options).argmin(axis=1)
                first_option += options
            column += 1
    return flat.reshape(actions.shape)
