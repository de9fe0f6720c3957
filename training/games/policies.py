"""A policy in the seats of a game that are not the learner's."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from ...agents.graphs import compiled
from ...agents.policies.policy import Policy
from ...agents.types import Nest, Tensor
from ...base import roles
from ...base.state import Arrays
from ...envs import spaces
from ...envs.backends.pettingzoo.game import Game, SeatView
from ...envs.games.others import Others, Turns
from ..descriptions import check_same_spaces, task_of

_SMALLEST_BATCH = 16


class PolicyOthers(Others):
    """Acts with the policy's weights of the moment. Each seat of each game has its own memory."""

    def __init__(self, game: Game, count: int, policy: Policy, deterministic: bool = False):
        """`count` is the number of games."""
        super().__init__(game)
        self._policy = policy
        self._is_deterministic = deterministic
        self._view = _view_for(policy, game)
        self._states = np.zeros((count, game.seats, policy.state_size), np.float32)
        # It is called within a driver's step, which holds the executor's only thread. So it must be
        # an XLA call, which needs no such thread.
        self._compiled_decide = compiled(self._decide)

    def begin(self, game: int) -> None:
        self._states[game] = 0

    def act(self, turns: Turns) -> np.ndarray:
        count = len(turns.games)
        # Each size of batch is compiled anew, so there are only a few.
        size = _SMALLEST_BATCH
        while size < count:
            size *= 4
        rows = np.arange(size) % count
        noise = np.zeros((size, self._policy.actions.size), np.float32)
        for row, game in zip(noise, turns.games, strict=False):
            turns.generators[game].standard_normal(dtype=np.float32, out=row)
        observations = self._view.observe(turns.records[rows], turns.seats[rows])
        states = self._states[turns.games[rows], turns.seats[rows]]
        actions, states = self._compiled_decide(observations, states, noise)
        self._states[turns.games, turns.seats] = states.numpy()[:count]
        return actions.numpy()[:count]

    def _decide(self, observations: Nest, states: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        policy = self._policy
        output = policy.cell(observations, states if policy.state_size else ())
        distribution = output.distribution
        sample = distribution.mode() if self._is_deterministic else distribution.sample(noise)
        leaves = tf.nest.flatten(policy.actions(sample))
        entries = [tf.reshape(tf.cast(leaf, tf.float32), [noise.shape[0], -1]) for leaf in leaves]
        return tf.concat(entries, 1), output.state if policy.state_size else states

    def snapshot(self) -> Arrays:
        return {"states": self._states.copy()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if "states" in arrays and arrays["states"].shape == self._states.shape:
            self._states = arrays["states"].copy()


def _view_for(policy: Policy, game: Game) -> SeatView:
    """Returns what the policy was trained to see, which need not be what the learner sees."""
    task = task_of(policy.spec)
    parts = task["observation"].get("dict", {})
    has_mask = parts.get(roles.ACTION_MASK, {}).get("role") == roles.MASK_SPEC
    has_state = roles.CENTRAL_STATE in parts
    view = SeatView(game, has_mask and bool(game.mask_size), roles.AGENT_INDEX in parts, has_state)
    shown = spaces.describe(view.space)
    if has_state and not game.state_space:  # Only its critic has read that.
        shown_parts = shown.get("dict", {"observation": shown})
        shown = {"dict": shown_parts | {roles.CENTRAL_STATE: parts[roles.CENTRAL_STATE]}}
        shown["dict"] = dict(sorted(shown["dict"].items()))
    found = {"observation": shown, "action": spaces.describe(game.action_space, is_action=True)}
    check_same_spaces(task, found, "the opponent's seat")
    return view
