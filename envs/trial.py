"""A few random steps before training, in which an env's faults show while nothing is at stake."""

import copy
import logging

import gymnasium
import numpy as np

from ..base.errors import ConfigError
from ..base.roles import ACTION_MASK
from . import spaces
from .batch import FIRST
from .simulation import Simulation

_log = logging.getLogger(__name__)
_MASK = f"observation[{ACTION_MASK!r}]"
_STEPS = 4  # In each of two episodes.
_TOLERATED_SHARE = 0.1  # Of rewards that may differ, as rounding at a threshold can make them.


def try_out(simulation: Simulation) -> np.ndarray:
    """Returns rows of [time, envs]. Seed the simulation afterwards."""
    simulation.current()  # In some envs the very first reset differs from all later ones.
    rows, again = _play(simulation), _play(simulation)
    # Some envs draw a seed from the system at each reset that is given none. Then two plays agree
    # until that reset, and only a seed for every episode makes them repeat.
    after_second_reset = np.cumsum(rows["step_type"] == FIRST, axis=0) > 1
    differs = rows != again
    simulation.seed_every_episode = bool(differs.any() and after_second_reset[differs].all())
    simulation.repeats = simulation.seed_every_episode or not differs.any()
    return rows


def _play(simulation: Simulation) -> np.ndarray:
    return random_rows(simulation, 2 * _STEPS + 1, restart_at=_STEPS)


def random_rows(simulation: Simulation, steps: int, restart_at: int | None = None) -> np.ndarray:
    """Plays the same random actions from the same seeds at each call. No step is counted."""
    space, size = copy.deepcopy(simulation.task.action_space), simulation.batch.size
    space.seed(0)
    simulation.seed(0)
    rows = [simulation.reset()]
    for step in range(steps):
        actions = np.array([spaces.from_action(space, space.sample()) for _ in range(size)])
        if isinstance(simulation.task.observation_leaves.get(_MASK), spaces.ActionMask):
            actions = _valid(space, actions, rows[-1][_MASK])
        rows.append(simulation.step(actions, range(size) if step == restart_at else ()))
    simulation.episodes.take_finished()
    simulation.episodes.steps = 0
    return np.stack(rows)


def _valid(space: gymnasium.Space, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Moves each discrete action on to the next option that its mask allows."""
    flat, column, first = actions.reshape(len(actions), -1).copy(), 0, 0
    for _, leaf in spaces.leaf_spaces(space):
        for low, high in spaces.flat_bounds(leaf).T:
            if not isinstance(leaf, gymnasium.spaces.Box):
                count = high - low + 1
                distances = (np.arange(count) - (flat[:, [column]] - low)) % count
                allowed = masks[:, first : first + count]
                flat[:, column] = low + np.where(allowed, distances, count).argmin(axis=1)
                first += count
            column += 1
    return flat.reshape(actions.shape)


def check_goal_functions(simulation: Simulation, rows: np.ndarray) -> None:
    """Holds what hindsight replay will compute against what `step` returned in the trial."""
    rows = rows[rows["step_type"] != FIRST]
    achieved, desired = (rows[f"observation['{key}_goal']"] for key in ("achieved", "desired"))
    rewards, ended = simulation.batch.score_goals(achieved.astype("f4"), desired.astype("f4"))
    if (wrong := ~np.isclose(rewards, rows["reward"], 1e-3, 1e-4)).any():
        message = (
            f"compute_reward gave {rewards[wrong][0]:.4g} where step() paid "
            f"{rows['reward'][wrong][0]:.4g}. Hindsight replay needs them equal: it passes the "
            "observed goals and an empty info, and no wrapper changes the result."
        )
        if wrong.mean() > _TOLERATED_SHARE:
            raise ConfigError(message)
        _log.warning(message)
    terminated = rows["discount"] == 0
    if ended is not None and (np.bool_(ended) != terminated).any():
        _log.warning(
            "compute_terminated differs from what step() returned. In hindsight it alone decides."
        )
