"""Holds a declared symmetry against the simulator: mirrored actions from mirrored states."""

import copy
import logging
from collections.abc import Sequence

import numpy as np

from . import spaces
from .batch import MID, EnvBatch
from .simulation import Simulation
from .symmetry import mirrored
from .trial import random_rows

_log = logging.getLogger(__name__)
_STATES = 48
_TOLERANCE = 0.15  # Of an entry's spread. Contacts make even a true mirror image drift.


def check_symmetries(simulation: Simulation, symmetries: Sequence[spaces.Description]) -> None:
    """Warns of each that does not hold. Seed the simulation afterwards."""
    batch = simulation.batch
    rows = random_rows(simulation, 2 * _STATES // batch.size + 20).ravel()
    random = np.random.default_rng(0)
    count = -(-_STATES // batch.size) * batch.size
    states = _flat(batch, random.choice(rows[rows["discount"] > 0], count))
    (space := copy.deepcopy(batch.task.action_space)).seed(0)
    actions = np.array([spaces.from_action(space, space.sample()).ravel() for _ in states])
    if (plain := _play(batch, states, actions)) is None:
        _log.info("The symmetry is not checked, as the env has no set_observation method.")
        return

    def errors(symmetry: spaces.Description) -> np.ndarray:
        """Returns one for each entry of the observation, and then the reward's."""
        observation, action = symmetry["observation"], symmetry["action"]
        found = _play(batch, mirrored(states, observation), mirrored(actions, action))
        assert found is not None
        expected = np.hstack([mirrored(plain[:, :-1], observation), plain[:, -1:]])
        spread = np.maximum(expected.std(axis=0), found.std(axis=0)) + 1e-6
        return np.quantile(np.abs(found - expected), 0.75, axis=0) / spread

    for number, symmetry in enumerate(symmetries):
        if (found := errors(symmetry)).max() <= _TOLERANCE:
            continue
        worst = [each for each in np.argsort(-found).tolist() if found[each] > _TOLERANCE]
        entries = [each for each in worst if each < states.shape[1]][:8]
        names = [f"observations {entries}, the worst first"] if entries else []
        names += ["the reward"] if states.shape[1] in worst else []
        # One wrong sign spreads to other entries, so look for the sign that would mend them all.
        flips = {
            f"{part} {entry}": errors(_flipped(symmetry, part, entry)).sum()
            for part in ("observation", "action")
            for entry in range(len(symmetry[part]["signs"]))
            if states.shape[1] <= 256
        }
        best = min(flips, key=flips.__getitem__, default="")
        helps = best and flips[best] < 0.75 * found.sum()
        _log.warning(
            "Symmetry %d does not hold: mirrored actions from mirrored states gave other values "
            "for %s.%s A wrong map still trains, only worse.",
            number,
            ", and ".join(names),
            f" It fits better with the other sign for {best}." if helps else "",
        )


def _play(batch: EnvBatch, states: np.ndarray, actions: np.ndarray) -> np.ndarray | None:
    """Returns the observations, and then the reward, after taking each action twice.

    An observation may lag by a step, and an action may act on a speed first.
    """
    results = []
    for start in range(0, len(states), batch.size):
        share = slice(start, start + batch.size)
        taken = actions[share].reshape(batch.size, *batch.task.action_shape)
        if (steps := batch.play_from(states[share], taken)) is None:
            return None
        rows = np.where(steps.rows["step_type"] == MID, batch.step(taken).rows, steps.rows)
        results.append(np.column_stack([_flat(batch, rows), rows["reward"]]))
    return np.concatenate(results)


def _flat(batch: EnvBatch, rows: np.ndarray) -> np.ndarray:
    parts = [rows[name].reshape(len(rows), -1) for name in batch.task.observation_leaves]
    return np.hstack(parts).astype(np.float32)


def _flipped(symmetry: spaces.Description, part: str, entry: int) -> spaces.Description:
    other = copy.deepcopy(symmetry)
    other[part]["signs"][entry] *= -1
    return other
