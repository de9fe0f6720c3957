"""Behaviour cloning (Pomerleau, 1991)."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, ClassVar

import tensorflow as tf

from ...base.settings import Positive, Rule, configurable
from ..data.buffer import Transitions
from ..data.replay import ReplaySettings
from ..encoding.actions import ActionDecoder
from ..graphs import compiled
from ..maths.schedules import Schedule
from ..networks.heads import keep_noise_above
from ..networks.model import Model
from ..optimizing.optimizers import Loss
from ..policies.outputs import PolicyHead, PolicyOutput
from ..types import Density, Frames, Metrics, Spec, State, Tensor, Weighted
from .off_policy import OffPolicyAgent, ReplayBatch

_Share = Annotated[float, Rule[float]("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5)]


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class BC(OffPolicyAgent):
    """Makes the recorded actions likely. It learns from `--dataset` alone.

    Attributes:
        held_out: The share of the dataset that is only scored, as `loss/held_out`.
        least_noise: A floor for the policy's standard deviation, where the bounds are ±1. A run
            that goes on from the clone explores with it.
        learning_rate: A number, or a schedule: a list of (share of the budget, value).
    """

    policy_head: PolicyHead = dataclasses.field(default_factory=PolicyHead)
    held_out: _Share = 0.1
    least_noise: Positive = 0.1
    learning_rate: Schedule = 1e-3

    # It has no critic and sees no rewards, so most of these would do nothing.
    _from_caller: ClassVar = (
        *OffPolicyAgent._from_caller,
        "policy_head",
        "discount",
        "reward_scale",
        "value_inputs",
        "n_step",
        "random_steps",
        "replay_capacity",
    )
    needs_dataset = True

    def minibatch_loss(self, batch: ReplayBatch) -> Loss:
        """Returns the loss to minimize."""
        policy = self.actor(batch.inputs, training=self.training_mode)
        return Loss(-tf.reduce_mean(policy.log_prob(batch.sample)), {})

    def _policy_output(self, action_spec: Spec) -> PolicyOutput:
        # The actors of SAC and TD3 end in a tanh. With one here, they can take these weights.
        actions = ActionDecoder(action_spec)
        has_closed_bounds = not actions.is_discrete and bool(actions.closed.all())
        return dataclasses.replace(self.policy_head, squash_mean=has_closed_bounds)

    def _build_learner(self) -> None:
        self.actor: Model[Density]
        self._compiled_held_out_loss = compiled(self._held_out_loss, xla=False)

    def _trained_networks(self) -> list[Weighted]:
        return [self.actor, self.owned]

    def _build_optimizers(self) -> None:
        self._optimizer = self._make_optimizer(
            self.optimizer,
            {"actor": self.actor, "owned": self.owned},
        )

    def _replay_settings(self) -> ReplaySettings:
        return dataclasses.replace(super()._replay_settings(), held_out=self.held_out)

    def _apply_schedules(self) -> None:
        self._optimizer.learning_rate.assign(self.scheduled(self.learning_rate))

    def _train_step(self, batches: Sequence[ReplayBatch]) -> Metrics:
        (batch,) = batches
        loss = self._optimizer.minimize(self.minibatch_loss, batch)
        keep_noise_above(self.actor.head, self.least_noise)
        return loss.metrics | {"loss/total": loss.total}

    def _score_held_out(self, transitions: Transitions) -> dict[str, float]:
        loss = self._compiled_held_out_loss(transitions.observation, transitions.sample)
        return {"loss/held_out": float(loss)}

    def _held_out_loss(self, frames: Frames, sample: Tensor) -> Tensor:
        policy = self.actor(self.encoder.encode(frames))
        return -tf.reduce_mean(policy.log_prob(sample))

    def state(self) -> State:
        return {**super().state(), "optimizer": self._optimizer}
