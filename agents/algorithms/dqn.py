"""Deep Q-learning (Mnih et al., 2015), with the extensions that have lasted."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import Fraction, Positive, configurable
from ..data.priorities import Prioritized, PrioritizedBuffer
from ..data.replay import ReplayBuffer, Transitions
from ..maths import losses, targets
from ..maths.distributions import EpsilonGreedy
from ..maths.schedules import Schedule
from ..networks.heads import QHead, Quantiles
from ..networks.model import Model, follow
from ..optimizing.optimizers import Optimizer
from ..types import Distribution, Metrics, State
from .off_policy import OffPolicyAgent


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class DQN(OffPolicyAgent):
    """Learns the value of each discrete action, and mostly takes the best.

    Attributes:
        epsilon: The chance of a random action. A number, or a schedule.
        double: Whether the network chooses the next action, and its target only values it.
        dueling: Whether the head predicts the state's value apart from the actions' advantages.
        quantiles: Predicts so many quantiles of the return in place of its mean (QR-DQN).
        priorities: `@Prioritized()` replays the transitions with large errors more often.
        learning_rate: A number, or a schedule: a list of (share of the budget, value).
        target_rate: τ, the share of the way that the target network moves with each update.
        max_gradient_norm: Longer gradients are scaled down to it.
    """

    epsilon: Schedule = ((0, 1.0), (0.1, 0.05))
    double: bool = True
    dueling: bool = True
    quantiles: Quantiles | None = None
    priorities: Prioritized | None = None
    learning_rate: Schedule = 5e-4
    target_rate: Fraction = 0.005
    max_gradient_norm: Positive | None = 10.0

    _from_caller: ClassVar = (*OffPolicyAgent._from_caller, "value_inputs")  # It has one network.

    def _make_networks(self) -> Model[Distribution]:
        if not self.actions.is_discrete or self.actions.size != 1:
            found = "several choices" if self.actions.is_discrete else "continuous actions"
            raise ConfigError(f"DQN needs one Discrete action, and this env has {found}. Use PPO.")
        self._check_is_fraction("epsilon", self.epsilon)
        self._epsilon = tf.Variable(self._now(self.epsilon), trainable=False)
        self.actor: Model[EpsilonGreedy] = self._make_q_network()
        self.target = self._make_q_network()
        follow(self.target, self.actor, 1.0)
        self._optimizer = Optimizer(self.optimizer, {"actor": self.actor}, self.max_gradient_norm)
        return self.actor

    def _make_q_network(self) -> Model[EpsilonGreedy]:
        body = self._body(self.policy_network, self.policy_view)
        shape = int(self.actions.choices[0]), self.quantiles or 1
        return Model(body, QHead(body.output_size, shape, self.dueling, self._epsilon), self.group)

    def _make_replay(self, envs: int) -> ReplayBuffer:
        if not self.priorities:
            return super()._make_replay(envs)
        parts = self.replay_capacity, envs, self._layout
        return PrioritizedBuffer(*parts, self.priorities, self.progress)

    def _follow_schedules(self) -> None:
        self._optimizer.learning_rate.assign(self._now(self.learning_rate))
        self._epsilon.assign(self._now(self.epsilon))

    def _take_rounds(self, rounds: int, discount: float) -> Metrics:
        metrics = super()._take_rounds(rounds, discount)
        errors = metrics.pop("errors")
        if isinstance(self.replay, PrioritizedBuffer):
            self.replay.note_errors(np.ravel(errors)[: rounds * self.batch_size])
        return metrics

    def improve(self, batches: Sequence[Transitions]) -> Metrics:
        (batch,) = batches
        after = self.target(batch.next_observation)
        best = (self.actor(batch.next_observation) if self.double else after).mode()
        reward = self.reward_scale * batch.reward
        target = targets.td_target(reward, batch.discount, after.quantiles_of(best))
        with tf.GradientTape() as tape:
            now = self.actor(batch.observation, training=self.training_mode)
            value = now.quantiles_of(batch.sample)
            errors = (losses.quantile_huber if self.quantiles else losses.huber)(value, target)
            loss = tf.reduce_mean(errors * batch.weight if self.priorities else errors)
        self._optimizer.apply(self._optimizer.gradients(tape, loss))
        follow(self.target, self.actor, self.target_rate)
        return {
            "loss/total": loss,
            "value/q": tf.reduce_mean(value),
            "policy/epsilon": tf.identity(self._epsilon),
            "errors": tf.abs(tf.reduce_mean(value - target, 1)),
        }

    def state(self) -> State:
        own = {"target": self.target, "optimizer": self._optimizer, "epsilon": self._epsilon}
        return {**super().state(), **own}

    def after_warm_start(self) -> None:
        super().after_warm_start()
        follow(self.target, self.actor, 1.0)
