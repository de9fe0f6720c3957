"""Deep Q-learning (Mnih et al., 2015), with the extensions that have lasted."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import Fraction, Positive, configurable
from ..data.priorities import Prioritized
from ..data.replay import ReplaySettings
from ..encoding.actions import ActionDecoder
from ..maths import losses, targets
from ..maths.distributions import EpsilonGreedy
from ..maths.schedules import FractionSchedule, Schedule
from ..networks.model import Model, soft_update
from ..optimizing.optimizers import Loss
from ..policies.outputs import ActionValueOutput, PolicyOutput, Quantiles
from ..types import Metrics, Spec, State, Weighted
from .off_policy import ERRORS, OffPolicyAgent, ReplayBatch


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

    epsilon: FractionSchedule = ((0, 1.0), (0.1, 0.05))
    double: bool = True
    dueling: bool = True
    quantiles: Quantiles | None = None
    priorities: Prioritized | None = None
    learning_rate: Schedule = 5e-4
    target_rate: Fraction = 0.005
    max_gradient_norm: Positive | None = 10.0

    _from_caller: ClassVar = (*OffPolicyAgent._from_caller, "value_inputs")  # It has one network.

    def minibatch_loss(self, batch: ReplayBatch) -> Loss:
        """Returns the loss to minimize. Priorities follow its metric "errors", one for each row."""
        next_values = self.target(batch.next_inputs)
        chooser = self.actor(batch.next_inputs) if self.double else next_values
        next_value = tf.stop_gradient(next_values.quantiles_of(chooser.mode()))
        target = targets.td_target(batch.reward, batch.discount, next_value)
        value = self.actor(batch.inputs, training=self.training_mode).quantiles_of(batch.sample)
        if self.policy.spec.output.quantiles:
            row_losses = losses.quantile_huber(value, target)
        else:
            row_losses = losses.huber(value, target)
        if self.priorities:
            row_losses *= batch.weight
        errors = tf.abs(tf.reduce_mean(value - target, 1))
        return Loss(tf.reduce_mean(row_losses), {"value/q": tf.reduce_mean(value), ERRORS: errors})

    def _policy_output(self, action_spec: Spec) -> PolicyOutput:
        actions = ActionDecoder(action_spec)
        if not actions.is_discrete or actions.size != 1:
            found = "several choices" if actions.is_discrete else "continuous actions"
            raise ConfigError(f"DQN needs one Discrete action, and this env has {found}. Use PPO.")
        return ActionValueOutput(self.dueling, self.quantiles)

    def _build_learner(self) -> None:
        self.actor: Model[EpsilonGreedy]
        self.target: Model[EpsilonGreedy] = self.policy.build_actor()
        soft_update(self.target, self.actor, 1.0)
        self._epsilon = self.policy.exploration()["epsilon"]
        self._epsilon.assign(self.scheduled(self.epsilon))

    def _trained_networks(self) -> list[Weighted]:
        return [self.actor, self.owned]

    def _build_optimizers(self) -> None:
        self._optimizer = self._make_optimizer(
            self.optimizer,
            {"actor": self.actor, "owned": self.owned},
            max_gradient_norm=self.max_gradient_norm,
        )

    def _replay_settings(self) -> ReplaySettings:
        return dataclasses.replace(super()._replay_settings(), priorities=self.priorities)

    def _apply_schedules(self) -> None:
        self._optimizer.learning_rate.assign(self.scheduled(self.learning_rate))
        self._epsilon.assign(self.scheduled(self.epsilon))

    def _train_step(self, batches: Sequence[ReplayBatch]) -> Metrics:
        (batch,) = batches
        loss = self._optimizer.minimize(self.minibatch_loss, batch)
        if self.priorities and ERRORS not in loss.metrics:
            raise ConfigError(
                f"{self._kind}.priorities needs the metric '{ERRORS}' from minibatch_loss, with "
                "the size of each row's error."
            )
        soft_update(self.target, self.actor, self.target_rate)
        return loss.metrics | {"loss/total": loss.total, "policy/epsilon": self._epsilon.value()}

    def state(self) -> State:
        return {**super().state(), "target": self.target, "optimizer": self._optimizer}

    def after_warm_start(self) -> None:
        super().after_warm_start()
        soft_update(self.target, self.actor, 1.0)
