"""The policies of every agent. Each owns its whole path from raw observation to bounded action."""

import math

import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.trajectories import PolicyStep, TimeStep

from ..base.errors import ConfigError, ShapeError
from .maths.distributions import at_random
from .networks.actions import ActionDecoder
from .perception import Perception
from .randomness import RandomStream
from .types import Nest, Spec, Tensor


class Policy(TFPolicy):
    """Takes the actor's most likely action.

    One with a memory or stacked frames has a state: `state_size` numbers for each env.
    """

    def __init__(
        self, time_step_spec: TimeStep, action_spec: Spec, perception: Perception, **specs: Spec
    ):
        self.state_size = perception.state_size
        specs.setdefault("policy_state_spec", _vector(self.state_size))
        super().__init__(
            time_step_spec, action_spec, clip=False, automatic_state_reset=False, **specs
        )
        self.perception, self.encoder = perception, perception.encoder
        self._decode = ActionDecoder(action_spec)
        # Where `variables` and SavedModel look for them.
        self._parts = perception.encoder.normalizer, perception.actor

    @tf.autograph.experimental.do_not_convert  # It needs no converting, and AutoGraph trips on it.
    def serve(self, observation: Nest, state: Tensor | None = None) -> Nest:
        """Returns the deterministic actions for a batch of raw observations.

        Given a `state`, it returns the actions and the next state. An episode starts from zeros,
        as `get_initial_state(batch_size)` gives them.
        """
        if state is None and self.state_size:
            raise ConfigError(
                "This policy remembers. Call action, state = policy.serve(observation, state), and "
                "start each episode from policy.get_initial_state(batch_size)."
            )
        rows: Nest = tf.cast(state, tf.float32) if self.state_size else ()
        if self.state_size and rows.shape[1:] != [self.state_size]:
            raise ShapeError(f"The policy's state is [batch, {self.state_size}], not {rows.shape}.")
        if (mask := self.encoder.mask) and tf.executing_eagerly():
            self._decode.check_mask(self.encoder.read(observation, [mask])[mask.number][:, 0])
        percept = self.perception(observation, rows)
        action = self._decode(percept.distribution.mode())
        return action if state is None else (action, percept.state)

    @tf.autograph.experimental.do_not_convert
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        action, state = self.serve(time_step.observation, _restarted(policy_state, time_step))
        return PolicyStep(*_with_outer_shape((action, state), time_step), ())

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        step = self._action(time_step, policy_state)
        return step._replace(
            action=tf.nest.map_structure(tfp.distributions.Deterministic, step.action)
        )


class CollectPolicy(Policy):
    """Samples from the actor. Its info holds, for training, the sample before any clipping, and
    the memories from which it was drawn.

    Its state also has the previous noise, with which the next has the given correlation.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Spec,
        perception: Perception,
        random: RandomStream,
        correlation: float,
        acts_at_random: tf.Variable | None,
    ):
        sample = _vector(ActionDecoder(action_spec).size)
        memories = {name: _vector(size) for name, size in perception.memory_sizes.items()}
        noise, own = sample if correlation else (), _vector(perception.state_size)
        super().__init__(
            time_step_spec,
            action_spec,
            perception,
            info_spec={"sample": sample} | memories,
            policy_state_spec=(noise, own) if perception.state_size else noise,
        )
        self._random, self._correlation = random, correlation
        self._acts_at_random = acts_at_random

    def start_info(self, policy_state: Nest) -> dict[str, Nest]:
        """Returns what a rollout that begins at this state needs, beside each step's info."""
        if self.encoder.frames == 1:
            return {}
        return {"earlier_frames": self.perception.split(policy_state[1])[0]}

    @tf.autograph.experimental.do_not_convert
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        last_noise, state = policy_state if self.state_size else (policy_state, ())
        percept = self.perception(time_step.observation, _restarted(state, time_step))
        is_first = tf.reshape(time_step.is_first(), [-1, 1])
        noise = self._random.normal([tf.shape(is_first)[0], self._decode.size])
        if self._correlation:
            carried = self._correlation * last_noise + math.sqrt(1 - self._correlation**2) * noise
            last_noise = noise = tf.where(is_first, noise, carried)
        sample = percept.distribution.sample(noise)
        if self._acts_at_random is not None:
            sample = tf.where(self._acts_at_random, at_random(percept.distribution, noise), sample)
        state = (last_noise, percept.state) if self.state_size else last_noise
        step = PolicyStep(self._decode(sample), state, {"sample": sample} | percept.memories)
        return _with_outer_shape(step, time_step)

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        raise NotImplementedError("Use `action`: clipped and correlated samples have no density.")


def _vector(size: int) -> Spec:
    return tf.TensorSpec([size], tf.float32) if size else ()


def _restarted(state: Nest, time_step: TimeStep) -> Nest:
    def restart(rows: Tensor) -> Tensor:
        rows = tf.reshape(rows, [-1, rows.shape[-1]])
        return tf.where(tf.reshape(time_step.is_first(), [-1, 1]), 0.0, rows)

    return tf.nest.map_structure(restart, state)


def _with_outer_shape(batches: Nest, time_step: TimeStep) -> Nest:
    outer = tf.convert_to_tensor(time_step.step_type)
    if outer.shape.rank == 1:
        return batches
    return tf.nest.map_structure(
        lambda batch: tf.reshape(batch, tf.concat([tf.shape(outer), tf.shape(batch)[1:]], 0)),
        batches,
    )
