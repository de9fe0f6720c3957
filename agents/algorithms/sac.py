"""Soft actor-critic, with a learnt temperature (Haarnoja et al., 2018)."""

import dataclasses
import math

import tensorflow as tf

from ...base.settings import Positive, configurable
from ..maths import losses, targets
from ..maths.distributions import SquashedGaussian
from ..networks.heads import SquashedHead
from ..networks.model import Critics, Model
from ..state import Variables
from ..types import Distribution, Inputs, Metrics, State, Tensor
from .off_policy import OffPolicyAgent


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class SAC(OffPolicyAgent):
    """Maximizes reward plus entropy, at a price for entropy that keeps it near a target.

    Attributes:
        initial_temperature: The first price. It learns at the actor's rate.
        target_entropy: None is minus the number of action dimensions.
        mean_clip: A bound on the mean before tanh, as imported gSDE models have.
    """

    initial_temperature: Positive = 1.0
    target_entropy: float | None = None
    mean_clip: Positive | None = None

    def _build(self) -> Model[Distribution]:
        self.log_temperature = tf.Variable(math.log(self.initial_temperature))
        return super()._build()

    def _make_actor(self) -> Model[SquashedGaussian]:
        body = self._body(self.policy_network, self.policy_view)
        head = SquashedHead(body.output_size, self.actions.size, self.mean_clip, self.group)
        self.actor: Model[SquashedGaussian] = Model(body, head, self.group)
        return self.actor

    def _own_variables(self) -> Variables:
        return {"temperature/log": self.log_temperature}

    def _soft_value(
        self, critics: Critics, inputs: Inputs, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns Q plus the entropy's worth at a fresh sample, and that sample's log density."""
        policy = self.actor(inputs, training=training)
        sample, log_prob = policy.sample_and_log_prob(self._train_random.normal(policy.mean.shape))
        temperature = tf.stop_gradient(tf.exp(self.log_temperature))
        return targets.soft_value(
            targets.lowest(critics(inputs, sample)), log_prob, temperature
        ), log_prob

    def next_value(self, inputs: Inputs) -> Tensor:
        return self._soft_value(self.target_critics, inputs)[0]

    def improve_actor(self, inputs: Inputs) -> Metrics:
        target = -self.actions.size if self.target_entropy is None else self.target_entropy
        with tf.GradientTape() as tape:
            value, log_prob = self._soft_value(self.critics, inputs, self.training_mode)
            loss, entropy = -tf.reduce_mean(value), -tf.reduce_mean(log_prob)
            total = loss + losses.temperature_loss(self.log_temperature, entropy, target)
        self._actor_optimizer.apply(self._actor_optimizer.gradients(tape, total))
        temperature = tf.exp(self.log_temperature)
        return {"loss/actor": loss, "policy/entropy": entropy, "policy/temperature": temperature}

    def model_state(self) -> State:
        return {**super().model_state(), "temperature": {"log": self.log_temperature}}
