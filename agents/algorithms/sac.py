"""Soft actor-critic, with a learnt temperature (Haarnoja et al., 2018)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated

import tensorflow as tf

from ...base.settings import Positive, configurable, whole_number
from ..maths import losses, returns, targets
from ..maths.bins import Bins
from ..maths.distributions import SquashedGaussian
from ..networks.heads import VectorHead
from ..networks.model import Model
from ..optimizing.optimizers import Loss
from ..policies.outputs import PolicyOutput, SquashedOutput
from ..types import Head, Inputs, Metrics, Spec, State, Tensor, Variables
from .actor_critic import ActorCriticAgent
from .off_policy import ReplayBatch

_LARGEST_VALUE = 5.0  # Of a categorical critic.


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class SAC(ActorCriticAgent):
    """Maximizes reward plus entropy, at a price for entropy that keeps it near a target.

    Attributes:
        initial_temperature: The first price. It learns at the actor's rate.
        target_entropy: None is minus the number of action dimensions.
        mean_clip: A bound on the mean before tanh, as imported gSDE models have.
        value_bins: Has the critics classify the return into so many bins, in place of regressing
            it. Rewards are then scaled so that the returns fit, and their own size does not matter.
    """

    initial_temperature: Positive = 1.0
    target_entropy: float | None = None
    mean_clip: Positive | None = None
    value_bins: Annotated[int, whole_number(3, 1001)] | None = None

    @property
    def temperature(self) -> Tensor:
        """The price of entropy. No loss that uses it changes it."""
        return tf.stop_gradient(tf.exp(self.log_temperature))

    def sample_actor(self, inputs: Inputs, training: bool = False) -> tuple[Tensor, Tensor]:
        """Returns a fresh sample of the actor, and its log density."""
        policy = self.actor(inputs, training=training)
        return policy.sample_and_log_prob(self.random.normal(policy.mean.shape))

    def next_value(self, inputs: Inputs) -> Tensor:
        sample, log_prob = self.sample_actor(inputs)
        q = self._q_for_target(self.target_critics(inputs, sample))
        return targets.soft_value(q, log_prob, self.temperature)

    def actor_loss(self, batch: ReplayBatch) -> Loss:
        sample, log_prob = self.sample_actor(batch.inputs, self.training_mode)
        q = self._q_for_actor(self.critics(batch.inputs, sample))
        policy_loss = -tf.reduce_mean(targets.soft_value(q, log_prob, self.temperature))
        entropy = -tf.reduce_mean(log_prob)
        target = -self.actions.size if self.target_entropy is None else self.target_entropy
        temperature_loss = losses.temperature_loss(self.log_temperature, entropy, target)
        metrics = {
            "loss/actor": policy_loss,
            "policy/entropy": entropy,
            "policy/temperature": self.temperature,
        }
        return Loss(policy_loss + temperature_loss, metrics)

    def _q_for_actor(self, values: Sequence[Tensor]) -> Tensor:
        return targets.lowest([self._expected_value(value) for value in values])

    def _q_for_target(self, values: Sequence[Tensor]) -> Tensor:
        return self._q_for_actor(values)

    def _entropy_reward(self, history: Metrics) -> Tensor:
        entropy = history.get("policy/entropy", float(self.actions.size))
        return self.temperature * tf.reduce_max(tf.abs(entropy))

    # Categorical critics.

    @property
    def _bins(self) -> Bins | None:
        return Bins(self.value_bins, _LARGEST_VALUE) if self.value_bins else None

    def _critic_head(self, features: int) -> Head[Tensor]:
        if self._bins:
            return VectorHead(features, self._bins.count, self.group)
        return super()._critic_head(features)

    def _expected_value(self, output: Tensor) -> Tensor:
        return self._bins.mean(output) if self._bins else output

    def _critic_error(self, value: Tensor, target: Tensor) -> Tensor:
        if self._bins:
            return self._bins.cross_entropy(value, target)
        return super()._critic_error(value, target)

    def _scaled_rewards(self, rewards: Tensor) -> Tensor:
        if self._return_range is None:
            return rewards
        needed = returns.likely_range(rewards, self.scheduled(self.discount) ** self.n_step)
        return_range = self._return_range.assign(tf.maximum(self._return_range, needed))
        return _LARGEST_VALUE * tf.math.divide_no_nan(rewards, return_range)

    # Building, and state.

    def _policy_output(self, action_spec: Spec) -> PolicyOutput:
        self._check_actions(action_spec)
        return SquashedOutput(self.mean_clip)

    def _build_learner(self) -> None:
        super()._build_learner()
        self.actor: Model[SquashedGaussian]
        self.log_temperature = tf.Variable(math.log(self.initial_temperature))
        # The return that the last bin stands for. It only grows.
        self._return_range = tf.Variable(0.0, trainable=False) if self._bins else None

    def _actor_side_variables(self) -> Variables:
        return {"temperature/log": self.log_temperature} | super()._actor_side_variables()

    def critic_state(self) -> State:
        return {
            **super().critic_state(),
            "temperature": {"log": self.log_temperature},
            "return_range": self._return_range,
        }
