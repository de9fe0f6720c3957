"""The one compiled loop that runs a policy in an environment."""

import numpy as np
import tensorflow as tf
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.trajectories import PolicyStep, Trajectory

from ...agents.graphs import compiled
from ...agents.types import Nest, Tensor
from ...envs.tf_environment import BatchedEnvironment

UNLIMITED = 2**31 - 1


class Driver:
    """Runs up to `horizon` batched steps in one compiled call."""

    def __init__(
        self, env: BatchedEnvironment, policy: TFPolicy, horizon: int, record: bool = True
    ):
        self._env, self._policy, self._horizon, self._record = env, policy, horizon, record
        self.policy_state = policy.get_initial_state(env.batch_size)
        self._decide = compiled(self._decide_uncompiled)
        self.compiled = compiled(self._run, xla=False)
        self._unlimited = tf.constant([horizon, UNLIMITED, UNLIMITED])

    def run(self, max_steps: int = UNLIMITED, max_episodes: int = UNLIMITED) -> Trajectory | None:
        """Stops early at the batched step that reaches either count.

        Returns [envs, steps + 1]. The last row holds the latest observation and no transition.
        """
        limits = self._unlimited
        if min(max_steps, max_episodes) < UNLIMITED:
            limits = tf.constant(
                [self._horizon, *np.minimum([max_steps, max_episodes], UNLIMITED).tolist()]
            )
        with self._env.original_errors():
            packed = self._env.current_packed()
            experience, self.policy_state = self.compiled(packed, self.policy_state, limits)
        return experience

    def _run(self, packed: Tensor, state: Nest, limits: Tensor) -> tuple[Trajectory | None, Nest]:
        """Returns the policy's state from before its last decision, which is made again."""

        def step(
            _: Tensor,
            counts: Tensor,
            packed: Tensor,
            state: Nest,
            decision: PolicyStep,
            arrays: Nest,
        ) -> Nest:
            if self._record:
                row = packed, decision.action, decision.info
                arrays = tf.nest.map_structure(lambda a, v: a.write(a.size(), v), arrays, row)
            packed, state = self._env.step_packed(decision.action), decision.state
            go_on, counts, decision = self._decide(packed, state, counts, limits)
            return go_on, counts, packed, state, decision, arrays

        *_, decision = self._decide(packed, state, tf.zeros([3], tf.int32), limits)
        row = (packed, decision.action, decision.info) if self._record else ()
        arrays = tf.nest.map_structure(
            lambda v: tf.TensorArray(v.dtype, 0, dynamic_size=True, element_shape=v.shape), row
        )
        start = True, tf.zeros([3], tf.int32), packed, state, decision, arrays
        *_, packed, state, decision, arrays = tf.while_loop(
            lambda go_on, *_: go_on, step, start, parallel_iterations=1
        )
        if not self._record:
            return None, state

        def by_env(array: tf.TensorArray, last: tf.Tensor) -> tf.Tensor:
            by_time = array.write(array.size(), last).stack()
            return tf.transpose(by_time, [1, 0, *range(2, by_time.shape.rank)])

        last_row = packed, decision.action, decision.info
        packed, action, info = tf.nest.map_structure(by_env, arrays, last_row)
        now = self._env.unpack(packed)
        # Zeros after the end make the last row's next step FIRST.
        step_type, reward, discount = (tf.pad(c[:, 1:], [[0, 0], [0, 1]]) for c in now[:3])
        experience = Trajectory(
            now.step_type, now.observation, action, info, step_type, reward, discount
        )
        return experience, state

    def _decide_uncompiled(
        self, packed: Tensor, policy_state: Nest, counts: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor, PolicyStep]:
        """All of a step but the simulation. Counts are of batched steps, steps and episodes."""
        now = self._env.unpack(packed)
        steps, episodes = (
            tf.reduce_sum(tf.cast(f, tf.int32)) for f in (~now.is_first(), now.is_last())
        )
        counts += tf.stack([1, steps, episodes])
        return tf.reduce_all(counts < limits), counts, self._policy.action(now, policy_state)
