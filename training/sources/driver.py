"""The one compiled loop that runs a policy in an environment."""

from typing import NamedTuple

import tensorflow as tf
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.trajectories import PolicyStep, TimeStep, Trajectory

from ...agents.graphs import compiled, trace
from ...agents.types import Nest, Tensor
from ...envs.tf_environment import BatchedEnvironment

UNLIMITED = 2**31 - 1
# Where steps are recorded. A time step is bytes, and a GPU has no TensorArray of those.
_RECORDING_DEVICE = "CPU:0"


class _Loop(NamedTuple):
    """What the graph loop carries from one step to the next."""

    goes_on: Tensor
    counts: Tensor  # Of batched steps, of single envs' steps, and of episodes.
    packed: Tensor  # The latest time step.
    policy_state: Nest  # From before `decision`.
    decision: PolicyStep  # On the latest time step. It has not been acted on yet.
    recorded: Nest  # A TensorArray for each tensor of a `_row`.


def _row(packed: Tensor, decision: PolicyStep) -> Nest:
    return packed, decision.action, decision.info


class Driver:
    """Runs up to `horizon` batched steps in one compiled call. Without `record`, it keeps none."""

    def __init__(
        self, env: BatchedEnvironment, policy: TFPolicy, horizon: int, record: bool = True
    ):
        self._env = env
        self._policy = policy
        self._horizon = horizon
        self._records = record
        self.policy_state = policy.get_initial_state(env.batch_size)
        self._compiled_decide = compiled(self._decide)
        self.compiled = compiled(self._run, xla=False)  # XLA cannot call back into Python.
        self._only_horizon = tf.constant([horizon, UNLIMITED, UNLIMITED])

    def trace(self) -> None:
        packed = self._env.current_packed()
        trace(self.compiled, packed, self.policy_state, self._only_horizon)

    def run(self, max_steps: int = UNLIMITED, max_episodes: int = UNLIMITED) -> Trajectory | None:
        """Stops early at the batched step that reaches either count.

        Returns [envs, steps + 1]. The last row holds the latest observation and no transition.
        """
        limits = self._only_horizon
        if min(max_steps, max_episodes) < UNLIMITED:
            limits = tf.constant(
                [self._horizon, int(min(max_steps, UNLIMITED)), int(min(max_episodes, UNLIMITED))]
            )
        with self._env.original_errors():
            packed = self._env.current_packed()
            experience, self.policy_state = self.compiled(packed, self.policy_state, limits)
        return experience

    def _run(self, packed: Tensor, state: Nest, limits: Tensor) -> tuple[Trajectory | None, Nest]:
        """Returns the policy's state from before its last decision.

        That decision is not acted on. The next call makes it again, with the weights of that time.
        """

        def step(loop: _Loop) -> list[_Loop]:
            recorded = self._append(loop.recorded, _row(loop.packed, loop.decision))
            packed = self._env.step_packed(loop.decision.action)
            state = loop.decision.state
            goes_on, counts, decision = self._compiled_decide(packed, state, loop.counts, limits)
            return [_Loop(goes_on, counts, packed, state, decision, recorded)]

        zeros = tf.zeros([3], tf.int32)
        _, _, decision = self._compiled_decide(packed, state, zeros, limits)
        empty = self._empty_record(_row(packed, decision))
        start = _Loop(tf.constant(True), zeros, packed, state, decision, empty)
        (end,) = tf.while_loop(lambda loop: loop.goes_on, step, [start], parallel_iterations=1)
        if not self._records:
            return None, end.policy_state
        recorded = self._append(end.recorded, _row(end.packed, end.decision))
        return self._as_trajectory(recorded), end.policy_state

    def _decide(
        self, packed: Tensor, policy_state: Nest, counts: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor, PolicyStep]:
        """Does all of a step but the simulation, in one XLA call."""
        time_step = self._env.unpack(packed)
        steps = tf.reduce_sum(tf.cast(~time_step.is_first(), tf.int32))
        episodes = tf.reduce_sum(tf.cast(time_step.is_last(), tf.int32))
        counts += tf.stack([1, steps, episodes])
        goes_on = tf.reduce_all(counts < limits)
        return goes_on, counts, self._policy.action(time_step, policy_state)

    def _empty_record(self, row: Nest) -> Nest:
        def array_for(tensor: Tensor) -> tf.TensorArray:
            return tf.TensorArray(tensor.dtype, 0, dynamic_size=True, element_shape=tensor.shape)

        with tf.device(_RECORDING_DEVICE):
            return tf.nest.map_structure(array_for, row) if self._records else ()

    def _append(self, recorded: Nest, row: Nest) -> Nest:
        def append(array: tf.TensorArray, tensor: Tensor) -> tf.TensorArray:
            return array.write(array.size(), tensor)

        with tf.device(_RECORDING_DEVICE):
            return tf.nest.map_structure(append, recorded, row) if self._records else ()

    def _as_trajectory(self, recorded: Nest) -> Trajectory:
        def by_env(array: tf.TensorArray) -> Tensor:
            by_time = array.stack()
            return tf.transpose(by_time, [1, 0, *range(2, by_time.shape.rank)])

        with tf.device(_RECORDING_DEVICE):
            packed, action, info = tf.nest.map_structure(by_env, recorded)
            time_steps = self._env.unpack(packed)
        return as_trajectory(time_steps, action, info)


def as_trajectory(time_steps: TimeStep, action: Nest, info: Nest) -> Trajectory:
    """Joins columns of [envs, steps + 1]."""

    def of_next_step(column: Tensor) -> Tensor:
        # Zeros after the end make the last row's next step FIRST.
        return tf.pad(column[:, 1:], [[0, 0], [0, 1]])

    return Trajectory(
        step_type=time_steps.step_type,
        observation=time_steps.observation,
        action=action,
        policy_info=info,
        next_step_type=of_next_step(time_steps.step_type),
        reward=of_next_step(time_steps.reward),
        discount=of_next_step(time_steps.discount),
    )
