"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

import dataclasses

import tensorflow as tf

from ...base.settings import Positive, configurable
from ..data.replay import Transitions
from ..networks.heads import DeterministicHead
from ..networks.model import Model, follow
from ..types import Distribution, Inputs, Metrics, State, Tensor
from .actor_critic import ActorCriticAgent


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class DDPG(ActorCriticAgent):
    """Moves a deterministic actor up the slope of one critic.

    Attributes:
        noise: The standard deviation of the exploration noise, where the bounds are ±1. With
            `noise_correlation` it is Ornstein-Uhlenbeck noise.
    """

    noise: Positive = 0.1

    critic_count = 1
    actor_goes_first = True  # Then the two steps are independent, and can run on two threads.

    def _make_actor(self) -> Model[Distribution]:
        body = self._body(self.policy_network, self.policy_view)
        head = DeterministicHead(body.output_size, self.actions.size, self.noise, self.group)
        return Model(body, head, self.group)

    def _make_networks(self) -> Model[Distribution]:
        actor = super()._make_networks()
        self.target_actor = self._make_actor()
        follow(self.target_actor, actor, 1.0)
        return actor

    def next_value(self, inputs: Inputs) -> Tensor:
        return self.target_critics(inputs, self.target_actor(inputs).mode())[0]

    def improve_actor(self, batch: Transitions) -> Metrics:
        with tf.GradientTape() as tape:
            sample = self.actor(batch.observation, training=self.training_mode).mode()
            loss = self._actor_loss(self.critics(batch.observation, sample)[0], sample, batch)
        self._actor_optimizer.apply(self._actor_optimizer.gradients(tape, loss))
        return {"loss/actor": loss}

    def _actor_loss(self, q: Tensor, sample: Tensor, batch: Transitions) -> Tensor:
        return -tf.reduce_mean(q)

    def _move_targets(self, rate: float) -> None:
        super()._move_targets(rate)
        follow(self.target_actor, self.actor, rate)

    def state(self) -> State:
        return {**super().state(), "target_actor": self.target_actor}
