"""Soft actor-critic, with a learnt temperature (Haarnoja et al., 2018)."""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf

from ...base.settings import Positive, configurable
from ..data.replay import Transitions
from ..maths import losses, targets
from ..maths.distributions import SquashedGaussian
from ..networks.heads import SquashedHead
from ..networks.model import Model
from ..state import Variables
from ..types import Distribution, Inputs, Metrics, State, Tensor
from .actor_critic import ActorCriticAgent


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class SAC(ActorCriticAgent):
    """Maximizes reward plus entropy, at a price for entropy that keeps it near a target.

    Attributes:
        initial_temperature: The first price. It learns at the actor's rate.
        target_entropy: None is minus the number of action dimensions.
        mean_clip: A bound on the mean before tanh, as imported gSDE models have.
    """

    initial_temperature: Positive = 1.0
    target_entropy: float | None = None
    mean_clip: Positive | None = None

    def _make_networks(self) -> Model[Distribution]:
        self.log_temperature = tf.Variable(math.log(self.initial_temperature))
        return super()._make_networks()

    def _make_actor(self) -> Model[SquashedGaussian]:
        body = self._body(self.policy_network, self.policy_view)
        head = SquashedHead(body.output_size, self.actions.size, self.mean_clip, self.group)
        self.actor: Model[SquashedGaussian] = Model(body, head, self.group)
        return self.actor

    def _own_variables(self) -> Variables:
        return {"temperature/log": self.log_temperature}

    def _q_for_actor(self, values: Sequence[Tensor]) -> Tensor:
        return targets.lowest(values)

    def _q_for_target(self, values: Sequence[Tensor]) -> Tensor:
        return targets.lowest(values)

    def _sample(self, inputs: Inputs, training: bool = False) -> tuple[Tensor, Tensor]:
        """Returns a fresh sample of the actor, and its log density."""
        policy = self.actor(inputs, training=training)
        return policy.sample_and_log_prob(self._train_random.normal(policy.mean.shape))

    def _soft(self, q: Tensor, log_prob: Tensor) -> Tensor:
        return targets.soft_value(q, log_prob, tf.stop_gradient(tf.exp(self.log_temperature)))

    def next_value(self, inputs: Inputs) -> Tensor:
        sample, log_prob = self._sample(inputs)
        return self._soft(self._q_for_target(self.target_critics(inputs, sample)), log_prob)

    def improve_actor(self, batch: Transitions) -> Metrics:
        target = -self.actions.size if self.target_entropy is None else self.target_entropy
        with tf.GradientTape() as tape:
            sample, log_prob = self._sample(batch.observation, self.training_mode)
            value = self._soft(self._q_for_actor(self.critics(batch.observation, sample)), log_prob)
            loss, entropy = -tf.reduce_mean(value), -tf.reduce_mean(log_prob)
            total = loss + losses.temperature_loss(self.log_temperature, entropy, target)
        self._actor_optimizer.apply(self._actor_optimizer.gradients(tape, total))
        temperature = tf.exp(self.log_temperature)
        return {"loss/actor": loss, "policy/entropy": entropy, "policy/temperature": temperature}

    def model_state(self) -> State:
        return {**super().model_state(), "temperature": {"log": self.log_temperature}}
