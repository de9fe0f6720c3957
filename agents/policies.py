"""The policies of every agent. Each owns its whole path from raw observation to bounded action."""

import math

import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.trajectories import PolicyStep, TimeStep

from .maths.distributions import to_uniform
from .networks.actions import ActionDecoder
from .networks.inputs import ObservationEncoder
from .networks.model import Model
from .randomness import RandomStream
from .types import Distribution, Nest, Spec, Tensor


class Policy(TFPolicy):
    """Takes the actor's most likely action."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Spec,
        encoder: ObservationEncoder,
        actor: Model[Distribution],
        **specs: Spec,
    ):
        super().__init__(time_step_spec, action_spec, clip=False, **specs)
        self.encoder, self._actor, self._decode = encoder, actor, ActionDecoder(action_spec)

    def serve(self, observation: Nest) -> Tensor:
        """Returns the deterministic actions for a batch of raw observations."""
        return self._decode(self._actor(self.encoder(observation)).mode())

    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        action = self.serve(time_step.observation)
        return PolicyStep(_with_outer_shape(action, time_step), policy_state, ())

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        step = self._action(time_step, policy_state)
        return step._replace(action=tfp.distributions.Deterministic(step.action))


class CollectPolicy(Policy):
    """Samples from the actor. Its info holds the sample, before any clipping, for training.

    Its state is the previous noise, with which the next has the given correlation.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Spec,
        encoder: ObservationEncoder,
        actor: Model[Distribution],
        random: RandomStream,
        correlation: float,
        acts_at_random: tf.Variable | None,
    ):
        vector = tf.TensorSpec([action_spec.shape.num_elements()], tf.float32)
        super().__init__(
            time_step_spec,
            action_spec,
            encoder,
            actor,
            info_spec={"sample": vector},
            policy_state_spec=vector if correlation else (),
            automatic_state_reset=False,
        )
        self._random, self._correlation = random, correlation
        self._acts_at_random = acts_at_random

    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        inputs = self.encoder(time_step.observation)
        noise = self._random.normal([tf.shape(inputs)[0], self._decode.size])
        if self._correlation:
            carried = self._correlation * policy_state + math.sqrt(1 - self._correlation**2) * noise
            noise = tf.where(tf.reshape(time_step.is_first(), [-1, 1]), noise, carried)
            policy_state = _with_outer_shape(noise, time_step)
        sample = self._actor(inputs).sample(noise)
        if self._acts_at_random is not None:
            sample = tf.where(self._acts_at_random, to_uniform(noise), sample)
        action = _with_outer_shape(self._decode(sample), time_step)
        return PolicyStep(action, policy_state, {"sample": _with_outer_shape(sample, time_step)})

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        raise NotImplementedError("Use `action`: clipped and correlated samples have no density.")


def _with_outer_shape(batch: Tensor, time_step: TimeStep) -> Tensor:
    outer = tf.convert_to_tensor(time_step.step_type)
    if outer.shape.rank == 1:
        return batch
    return tf.reshape(batch, tf.concat([tf.shape(outer), tf.shape(batch)[1:]], 0))
