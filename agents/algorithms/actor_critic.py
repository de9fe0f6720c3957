"""What DDPG, TD3, SAC and TQC share: an actor that climbs critics of the action."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import Count, Fraction
from ..encoding.actions import ActionDecoder
from ..maths import losses, targets
from ..maths.schedules import Schedule
from ..networks.bodies import Mlp, Network, NetworkSetting, as_network
from ..networks.heads import OFF_POLICY_GAIN, ValueHead
from ..networks.model import Critics, Model, soft_update
from ..optimizing.optimizers import Loss
from ..state import trainable_variables
from ..types import Head, Inputs, Metrics, Spec, State, Tensor, Variables, Weighted
from .off_policy import OffPolicyAgent, ReplayBatch


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ActorCriticAgent(OffPolicyAgent):
    """Fits critics to targets from slow copies of them, and the actor to the critics.

    Attributes:
        value_network: A critic's body, which sees the observation and the action.
        actor_every: The actor and the target networks are updated with every n-th critic update.
        actor_learning_rate: A number, or a schedule: a list of (share of the budget, value).
        critic_learning_rate: Likewise.
        target_rate: τ, the share of the way that the target networks move.
    """

    value_network: NetworkSetting = Mlp
    actor_every: Count = 1
    target_rate: Fraction = 0.005
    actor_learning_rate: Schedule = 3e-4
    critic_learning_rate: Schedule = 3e-4

    critic_count = 2
    has_target_critics: ClassVar[bool] = True  # Without them, `target_critics` is `critics`.
    _actor_goes_first: ClassVar[bool] = False

    @abc.abstractmethod
    def next_value(self, inputs: Inputs) -> Tensor:
        """Returns what the target networks make of next observations."""

    @abc.abstractmethod
    def actor_loss(self, batch: ReplayBatch) -> Loss:
        """Returns the loss that a step of the actor minimizes."""

    def critic_loss(self, batch: ReplayBatch) -> Loss:
        """Returns the loss that a step of the critics minimizes."""
        next_value = tf.stop_gradient(self.next_value(batch.next_inputs))
        target = targets.td_target(batch.reward, batch.discount, next_value)
        values = self.critics(batch.inputs, batch.sample, self.training_mode)
        errors = [tf.reduce_mean(self._critic_error(value, target)) for value in values]
        mean_value = tf.reduce_mean(self._expected_value(values[0]))
        return Loss(tf.add_n(errors), {"value/q": mean_value})

    def _expected_value(self, output: Tensor) -> Tensor:
        """Returns a critic's output as values."""
        return output

    def _critic_error(self, value: Tensor, target: Tensor) -> Tensor:
        return losses.squared_error(value, target)

    # Building.

    def _check_actions(self, action_spec: Spec) -> None:
        actions = ActionDecoder(action_spec)
        if len(actions.choices) or not actions.closed.all():
            found = "discrete" if len(actions.choices) else "unbounded"
            others = "DQN, PPO" if actions.is_discrete else "PPO"
            raise ConfigError(
                f"{self._kind} needs a Box action space with finite bounds, "
                f"and this one is {found}. {others}, A2C and TRPO can handle it."
            )

    def _critic_network(self) -> Network:
        return as_network(self.value_network)

    def _build_learner(self) -> None:
        self.critics = self._build_critics()
        self.target_critics = self.critics
        if self.has_target_critics:
            self.target_critics = self._build_critics()
            soft_update(self.target_critics, self.critics, 1.0)

    def _build_critics(self) -> Critics:
        view = self.value_view.with_action(self.actions.size)
        members = []
        for _ in range(self.critic_count):
            body = self._build_critic_body(view)
            members.append(Model(body, self._critic_head(body.output_size), self.group))
        return Critics(members)

    def _critic_head(self, features: int) -> Head[Tensor]:
        return ValueHead(features, self.group, "fan_in", OFF_POLICY_GAIN)

    def _trained_networks(self) -> list[Weighted]:
        return [self.actor, self.critics, self.owned]

    def _actor_side_variables(self) -> Variables:
        """Returns what the actor's optimizer trains beside the actor."""
        # Either loss may use a subclass's own models. Their regularizers go with the critics'.
        return trainable_variables({"owned": self.owned})

    def _build_optimizers(self) -> None:
        self._actor_optimizer = self._make_optimizer(
            self.optimizer,
            {"actor": self.actor},
            other_variables=self._actor_side_variables(),
        )
        self._critic_optimizer = self._make_optimizer(
            self.optimizer,
            {"critics": self.critics, "owned": self.owned},
        )

    # The update.

    @property
    def _updates_per_round(self) -> int:
        return self.actor_every

    def _apply_schedules(self) -> None:
        self._actor_optimizer.learning_rate.assign(self.scheduled(self.actor_learning_rate))
        self._critic_optimizer.learning_rate.assign(self.scheduled(self.critic_learning_rate))

    def _train_step(self, batches: Sequence[ReplayBatch]) -> Metrics:
        metrics: Metrics = {}
        if self._actor_goes_first:
            metrics |= self._actor_step(batches[-1])
        for batch in batches:
            metrics |= self._critic_step(batch)
        if not self._actor_goes_first:
            metrics |= self._actor_step(batches[-1])
        self._update_targets(self.target_rate)
        return metrics | {"loss/total": metrics["loss/critic"] + metrics["loss/actor"]}

    def _actor_step(self, batch: ReplayBatch) -> Metrics:
        loss = self._actor_optimizer.minimize(self.actor_loss, batch)
        return {"loss/actor": loss.total} | loss.metrics

    def _critic_step(self, batch: ReplayBatch) -> Metrics:
        loss = self._critic_optimizer.minimize(self.critic_loss, batch)
        return {"loss/critic": loss.total} | loss.metrics

    def _update_targets(self, rate: float) -> None:
        if self.has_target_critics:
            soft_update(self.target_critics, self.critics, rate)

    # State.

    def critic_state(self) -> State:
        return {"critics": self.critics}

    def state(self) -> State:
        return {
            **super().state(),
            "target_critics": self.target_critics if self.has_target_critics else None,
            "actor_optimizer": self._actor_optimizer,
            "critic_optimizer": self._critic_optimizer,
        }

    def after_warm_start(self) -> None:
        super().after_warm_start()
        self._update_targets(1.0)
