"""Who acts in an evaluation, a recording or a film: a policy, or a plain function."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...agents.policies.policy import Policy
from ...agents.policies.sampling import SamplingPolicy
from ...agents.randomness import RandomStream, Stream
from ...base.errors import ConfigError
from ...envs import spaces
from ...envs.batch import FIRST, LAST
from ...envs.spaces import Observation
from ...envs.tf_environment import BatchedEnvironment
from .driver import UNLIMITED, Driver, as_trajectory

Rule = Callable[[Observation], Observation]  # From one observation to one action.


class Drives(Protocol):
    def run(self, max_steps: int = UNLIMITED, max_episodes: int = UNLIMITED) -> Trajectory | None:
        """Is `Driver.run`."""


class Player(Protocol):
    def driver(self, env: BatchedEnvironment, horizon: int, record: bool) -> Drives:
        """Takes the arguments of `Driver`."""

    def rewind(self) -> None:
        """Makes any noise to come the same as it was the last time."""


class PolicyPlayer:
    """Takes a policy's most likely actions, or samples them."""

    def __init__(self, policy: Policy, deterministic: bool, seed: int, replica: int = 0):
        self._noise = RandomStream(seed, replica, Stream.EVALUATING)
        self._policy = policy if deterministic else SamplingPolicy(policy, self._noise)

    def driver(self, env: BatchedEnvironment, horizon: int, record: bool) -> Driver:
        return Driver(env, self._policy, horizon, record)

    def rewind(self) -> None:
        self._noise.counter.assign(0)


class RulePlayer:
    """Asks a user's function for each action. It may keep state, so it plays one env."""

    def __init__(self, rule: Rule):
        self._rule = rule

    def driver(self, env: BatchedEnvironment, horizon: int, record: bool) -> "_RuleDriver":
        return _RuleDriver(self._rule, env, horizon, record)

    def rewind(self) -> None:
        pass


class _RuleDriver:
    """Unlike `Driver`, it asks once for each action, and only for those that are taken."""

    def __init__(self, rule: Rule, env: BatchedEnvironment, horizon: int, record: bool):
        self._rule = rule
        self._env = env
        self._task = env.task
        self._horizon = horizon
        self._records = record
        space = env.task.action_space
        self._no_action = np.zeros(env.task.action_shape, spaces.action_dtype(space))
        self._lowest, self._highest = spaces.flat_bounds(space)
        self._is_whole = np.concatenate(
            [
                np.full(spaces.entry_count(leaf), isinstance(leaf, spaces.DISCRETE))
                for _, leaf in spaces.leaf_spaces(space)
            ]
        )

    def run(self, max_steps: int = UNLIMITED, max_episodes: int = UNLIMITED) -> Trajectory | None:
        simulation = self._env.simulation
        rows = [simulation.current()]
        actions: list[np.ndarray] = []
        while len(actions) < self._horizon and max_steps > 0 and max_episodes > 0:
            actions.append(self._action_for(rows[-1][0]))
            rows.append(simulation.step(actions[-1][None]))
            (step_type,) = rows[-1]["step_type"]
            max_steps -= step_type != FIRST
            max_episodes -= step_type == LAST
        return self._as_trajectory(rows, [*actions, self._no_action]) if self._records else None

    def _action_for(self, row: np.void) -> np.ndarray:
        if row["step_type"] == LAST:  # The next step only resets the env.
            return self._no_action
        if row["step_type"] == FIRST and hasattr(self._rule, "reset"):
            self._rule.reset()
        leaves = (row[name].copy() for name in self._task.observation_leaves)
        return self._checked(self._rule(spaces.nested(self._task.observation_space, leaves)))

    def _checked(self, action: Observation) -> np.ndarray:
        """Clips continuous entries to their bounds, as a policy's are."""
        space = self._task.action_space
        try:
            leaves = [np.ravel(leaf) for _, leaf in spaces.leaves(space, action)]
            entries = np.concatenate(leaves).astype(float).reshape(self._lowest.shape)
        except (ValueError, TypeError, KeyError, IndexError):
            raise self._misfit(action) from None
        clipped = np.clip(entries, self._lowest, self._highest)
        is_no_option = self._is_whole & (entries != np.rint(clipped))
        if is_no_option.any() or not np.isfinite(entries).all():
            raise self._misfit(action)
        return clipped.reshape(self._no_action.shape).astype(self._no_action.dtype)

    def _misfit(self, action: Observation) -> ConfigError:
        space = self._task.action_space
        return ConfigError(f"The function returned {action!r}, which is no action of {space}.")

    def _as_trajectory(self, rows: list[np.ndarray], actions: list[np.ndarray]) -> Trajectory:
        packed = np.concatenate(rows).view(np.uint8).reshape(1, len(rows), -1)
        space = self._task.action_space
        batch = spaces.to_batched_action(space, np.stack(actions))
        spec = self._env.action_spec()
        columns = [
            tf.cast(leaf[None], leaf_spec.dtype)
            for (_, leaf), leaf_spec in zip(
                spaces.leaves(space, batch), tf.nest.flatten(spec), strict=True
            )
        ]
        action = tf.nest.pack_sequence_as(spec, columns)
        return as_trajectory(self._env.unpack(tf.constant(packed)), action, ())
