"""Who acts in an evaluation, a recording or a film: a policy, or a plain function."""

import copy
from collections.abc import Callable
from typing import Protocol

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...agents.policies.policy import Policy
from ...agents.policies.sampling import SamplingPolicy
from ...agents.randomness import RandomStream, Stream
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
        self._env = env
        self._task = env.task
        self._horizon = horizon
        self._records = record
        space = env.task.action_space
        self._no_action = np.zeros(env.task.action_shape, spaces.action_dtype(space))
        self._actions = spaces.ActionReader(space, "The function")
        # The agents of a team are rows side by side, and each may have to remember.
        self._rules = [rule]
        for _ in range(1, env.batch_size):
            self._rules.append(copy.deepcopy(rule) if hasattr(rule, "reset") else rule)

    def run(self, max_steps: int = UNLIMITED, max_episodes: int = UNLIMITED) -> Trajectory | None:
        simulation = self._env.simulation
        rows = [simulation.current()]
        actions: list[np.ndarray] = []
        while len(actions) < self._horizon and max_steps > 0 and max_episodes > 0:
            actions.append(np.stack(list(map(self._action_for, self._rules, rows[-1]))))
            rows.append(simulation.step(actions[-1]))
            step_types = rows[-1]["step_type"]
            max_steps -= (step_types != FIRST).any()
            max_episodes -= (step_types == LAST).any()
        return (
            self._as_trajectory(rows, [*actions, self._no_action[None]]) if self._records else None
        )

    def _action_for(self, rule: Rule, row: np.void) -> np.ndarray:
        if row["step_type"] == LAST:  # The next step only resets the env.
            return self._no_action
        if row["step_type"] == FIRST and hasattr(rule, "reset"):
            rule.reset()
        leaves = []
        mask = None
        for name, space in self._task.observation_leaves.items():
            if isinstance(space, spaces.ActionMask):
                mask = row[name]
                leaves.append(mask.astype(np.int8))  # Gymnasium's `sample` takes no other dtype.
            else:
                leaves.append(row[name].copy())
        action = rule(spaces.nested(self._task.observation_space, iter(leaves)))
        entries = self._actions.entries(action, mask)
        return entries.reshape(self._no_action.shape).astype(self._no_action.dtype)

    def _as_trajectory(self, rows: list[np.ndarray], actions: list[np.ndarray]) -> Trajectory:
        packed = np.concatenate(rows).view(np.uint8).reshape(1, len(rows), -1)
        space = self._task.action_space
        batch = spaces.to_batched_action(space, np.concatenate(actions))
        spec = self._env.action_spec()
        columns = [
            tf.cast(leaf[None], leaf_spec.dtype)
            for (_, leaf), leaf_spec in zip(
                spaces.leaves(space, batch), tf.nest.flatten(spec), strict=True
            )
        ]
        action = tf.nest.pack_sequence_as(spec, columns)
        return as_trajectory(self._env.unpack(tf.constant(packed)), action, ())
