"""Behaviour cloning (Pomerleau, 1991)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...base.settings import Positive, Rule, configurable
from ..data.replay import Transitions
from ..graphs import compiled
from ..maths.schedules import Schedule
from ..networks.actions import ActionDecoder
from ..networks.heads import PolicyHead
from ..networks.model import Model
from ..optimizing.optimizers import Optimizer
from ..types import Density, Distribution, Frames, Metrics, State, Tensor
from .off_policy import OffPolicyAgent

_Share = Annotated[float, Rule[float]("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5)]
_HELD_OUT_BATCHES = 8


def squashes_mean(actions: ActionDecoder) -> bool:
    """Then the actors of SAC and TD3, which end in a tanh, can take the weights as they are."""
    return bool(actions.closed.all()) and not actions.is_discrete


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

    held_out: _Share = 0.1
    least_noise: Positive = 0.1
    learning_rate: Schedule = 1e-3

    _from_caller: ClassVar = (
        *OffPolicyAgent._from_caller,
        *("discount", "reward_scale", "value_inputs", "n_step", "random_steps", "replay_capacity"),
    )

    def _make_networks(self) -> Model[Distribution]:
        body = self._body(self.policy_network, self.policy_view)
        head = dataclasses.replace(PolicyHead(), squash_mean=squashes_mean(self.actions))
        self.actor: Model[Density] = Model(
            body, head.make(body.output_size, self.actions, self.group), self.group
        )
        self._optimizer = Optimizer(self.optimizer, {"actor": self.actor})
        self._score = compiled(self._held_out_loss, xla=False)
        return self.actor

    def _follow_schedules(self) -> None:
        self._optimizer.learning_rate.assign(self._now(self.learning_rate))

    def _draw(self, count: int, discount: float) -> Transitions:
        random, part = self._train_random.numpy_generator(), (0, 1 - self.held_out)
        return self.replay.sample(count, 1, discount, random, self.hindsight, part)

    def improve(self, batches: Sequence[Transitions]) -> Metrics:
        (batch,) = batches
        with tf.GradientTape() as tape:
            policy = self.actor(batch.observation, training=self.training_mode)
            loss = -tf.reduce_mean(policy.log_prob(batch.sample))
        self._optimizer.apply(self._optimizer.gradients(tape, loss))
        for log_std in (each for each in self.actor.head.weights if "log_std" in each.name):
            log_std.assign(tf.maximum(log_std, math.log(self.least_noise)))
        return {"loss/total": loss}

    def _update(self, experience: Trajectory | None) -> Metrics:
        metrics = super()._update(experience)
        if not self.held_out:
            return metrics
        count, part = _HELD_OUT_BATCHES * self.batch_size, (1 - self.held_out, 1)
        # The same transitions each time, so that the curve shows the policy and not the draw.
        batch = self.replay.sample(count, 1, 1.0, np.random.default_rng(0), None, part)
        return metrics | {"loss/held_out": self._score(batch.observation, batch.sample)}

    def _held_out_loss(self, frames: Frames, sample: Tensor) -> Tensor:
        return -tf.reduce_mean(self.actor(self.encoder.encode(frames)).log_prob(sample))

    def state(self) -> State:
        return {**super().state(), "optimizer": self._optimizer}
