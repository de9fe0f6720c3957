"""Soft actor-critic, with a learnt temperature (Haarnoja et al., 2018)."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from ...base.settings import Positive, configurable
from ..maths.tensors import Metrics, Tensor
from ..networks.model import Critics, SquashedActor
from ..optimizing.optimizers import Optimizer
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

    def _make_actor(self) -> SquashedActor:
        sizes = self.encoder.size, self.actions.size
        return SquashedActor(self.policy_network, *sizes, self.mean_clip)

    def _build(self) -> SquashedActor:
        actor = super()._build()
        self.log_temperature = tf.Variable(math.log(self.initial_temperature))
        self._actor_optimizer = Optimizer(self.optimizer, [*actor.trainable, self.log_temperature])
        return actor

    def _soft_value(self, critics: Critics, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns Q plus the entropy's worth at a fresh sample, and that sample's log density."""
        policy = self.actor(inputs)
        sample, log_prob = policy.sample_and_log_prob(self._train_random.normal(policy.mean.shape))
        temperature = tf.stop_gradient(tf.exp(self.log_temperature))
        return tf.minimum(*critics(inputs, sample)) - temperature * log_prob, log_prob

    def next_value(self, inputs: Tensor) -> Tensor:
        return self._soft_value(self.target_critics, inputs)[0]

    def improve_actor(self, inputs: Tensor) -> Metrics:
        target = -self.actions.size if self.target_entropy is None else self.target_entropy
        with tf.GradientTape() as tape:
            value, log_prob = self._soft_value(self.critics, inputs)
            loss, entropy = -tf.reduce_mean(value), -tf.reduce_mean(log_prob)
            total = loss + self.log_temperature * tf.stop_gradient(entropy - target)
        self._actor_optimizer.apply(self._actor_optimizer.gradients(tape, total))
        temperature = tf.exp(self.log_temperature)
        return {"loss/actor": loss, "policy/entropy": entropy, "policy/temperature": temperature}

    def state(self) -> dict[str, Any]:
        state = super().state()
        state["model"] |= {"temperature": {"log": self.log_temperature}}
        return state
