"""What DDPG, TD3, SAC and TQC share: an actor that climbs critics of the action."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import Count, Fraction
from ..data.replay import Transitions
from ..maths import losses, targets
from ..maths.schedules import Schedule
from ..networks.bodies import Mlp
from ..networks.heads import OFF_POLICY_GAIN, ValueHead
from ..networks.model import Critics, Model, follow
from ..optimizing.optimizers import Optimizer
from ..state import Variables
from ..types import Distribution, Head, Inputs, Metrics, State, Tensor, Weighted
from .off_policy import OffPolicyAgent


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ActorCriticAgent(OffPolicyAgent):
    """Fits critics to targets from slow copies of them, and the actor to the critics.

    Attributes:
        value_network: Makes a critic's body, which sees the observation and the action.
        actor_every: The actor and the target networks are updated with every n-th critic update.
        actor_learning_rate: A number, or a schedule: a list of (share of the budget, value).
        critic_learning_rate: Likewise.
        target_rate: τ, the share of the way that the target networks move.
    """

    value_network: Callable = Mlp
    actor_every: Count = 1
    target_rate: Fraction = 0.005
    actor_learning_rate: Schedule = 3e-4
    critic_learning_rate: Schedule = 3e-4

    critic_count = 2
    actor_goes_first: ClassVar[bool] = False

    @abc.abstractmethod
    def _make_actor(self) -> Model[Distribution]:
        """Returns a new actor."""

    @abc.abstractmethod
    def next_value(self, inputs: Inputs) -> Tensor:
        """Returns what the target networks make of next observations."""

    @abc.abstractmethod
    def improve_actor(self, batch: Transitions) -> Metrics:
        """Takes one step, on the actor and on any state of the algorithm's own."""

    @property
    def _updates_per_round(self) -> int:
        return self.actor_every

    def _network_settings(self) -> list[Callable[[], object]]:
        return [self.policy_network, self.value_network]

    def _trained_networks(self) -> list[Weighted]:
        return [self.actor, self.critics]

    def _make_networks(self) -> Model[Distribution]:
        if len(self.actions.choices) or not self.actions.closed.all():
            found = "discrete" if len(self.actions.choices) else "unbounded"
            others = "DQN, PPO" if self.actions.is_discrete else "PPO"
            raise ConfigError(
                f"{type(self).__name__} needs a Box action space with finite bounds, "
                f"and this one is {found}. {others}, A2C and TRPO can handle it."
            )
        actor = self._make_actor()
        self.critics, self.target_critics = self._make_critics(), self._make_critics()
        follow(self.target_critics, self.critics, 1.0)
        self._actor_optimizer = Optimizer(
            self.optimizer, {"actor": actor}, others=self._own_variables()
        )
        self._critic_optimizer = Optimizer(self.optimizer, {"critics": self.critics})
        return actor

    def _make_critics(self) -> Critics:
        view = self.value_view.with_action(self.actions.size)
        bodies = (self._body(self.value_network, view) for _ in range(self.critic_count))
        return Critics([Model(b, self._critic_head(b.output_size), self.group) for b in bodies])

    def _critic_head(self, features: int) -> Head[Tensor]:
        return ValueHead(features, self.group, "fan_in", OFF_POLICY_GAIN)

    def _own_variables(self) -> Variables:
        """Returns what the actor's optimizer trains beside the actor."""
        return {}

    def model_state(self) -> State:
        return {**super().model_state(), "critics": self.critics}

    def state(self) -> State:
        return {
            **super().state(),
            "target_critics": self.target_critics,
            "actor_optimizer": self._actor_optimizer,
            "critic_optimizer": self._critic_optimizer,
        }

    def after_warm_start(self) -> None:
        super().after_warm_start()
        self._move_targets(1.0)

    def _move_targets(self, rate: float) -> None:
        follow(self.target_critics, self.critics, rate)

    def _follow_schedules(self) -> None:
        self._actor_optimizer.learning_rate.assign(self._now(self.actor_learning_rate))
        self._critic_optimizer.learning_rate.assign(self._now(self.critic_learning_rate))

    def improve(self, batches: Sequence[Transitions]) -> Metrics:
        metrics = self.improve_actor(batches[-1]) if self.actor_goes_first else {}
        for batch in batches:
            metrics |= self.improve_critics(batch)
        if not self.actor_goes_first:
            metrics |= self.improve_actor(batches[-1])
        self._move_targets(self.target_rate)
        return metrics | {"loss/total": metrics["loss/critic"] + metrics["loss/actor"]}

    def improve_critics(self, batch: Transitions) -> Metrics:
        next_value = self.next_value(batch.next_observation)
        target = targets.td_target(self.reward_scale * batch.reward, batch.discount, next_value)
        with tf.GradientTape() as tape:
            values = self.critics(batch.observation, batch.sample, self.training_mode)
            loss = tf.add_n([tf.reduce_mean(self._critic_loss(value, target)) for value in values])
        self._critic_optimizer.apply(self._critic_optimizer.gradients(tape, loss))
        return {"loss/critic": loss, "value/q": tf.reduce_mean(values[0])}

    def _critic_loss(self, value: Tensor, target: Tensor) -> Tensor:
        return losses.squared_error(value, target)
