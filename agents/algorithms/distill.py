"""Distillation of a teacher on the student's own rollouts (DAgger; Ross et al., 2011)."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar

from ...base.errors import ConfigError
from ...base.settings import Count, Positive, configurable
from ..data.minibatches import Batch
from ..data.rollout import Rollout
from ..maths import losses
from ..maths.schedules import Schedule
from ..maths.tensors import masked_mean
from ..networks.heads import keep_noise_above
from ..optimizing.optimizers import Loss
from ..policies.policy import Policy
from ..types import Metrics
from .on_policy import OnPolicyAgent


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Distill(OnPolicyAgent):
    """Makes likely what the run of `--teacher` would do, in the states that the student reaches.

    It also trains a critic, so that PPO can go on from it with `--init_from`.

    Attributes:
        least_noise: A floor for the policy's standard deviation, where the bounds are ±1.
    """

    load_teacher: Callable[[], Policy] | None = None
    least_noise: Positive = 0.05

    epochs: Count = 2
    learning_rate: Schedule = 1e-3

    _from_caller: ClassVar = (*OnPolicyAgent._from_caller, "load_teacher")
    needs_teacher = True

    def build(self) -> None:
        if self.load_teacher is None:
            raise ConfigError("Distill learns from another run. Give that as --teacher.")
        # As a part of the agent it is in every checkpoint, so a resume needs no other run.
        self.teacher = self.load_teacher()
        if self.teacher.state_size:
            raise ConfigError(
                "The --teacher has a memory or stacked frames, which Distill cannot follow. Record "
                "it with `antics record`, and clone that with --gin_file=bc."
            )

    def minibatch_loss(self, batch: Batch) -> Loss:
        """Here `batch.sample` is the teacher's."""
        policy, value = self.predict(batch.inputs)
        imitation_loss = -masked_mean(policy.log_prob(batch.sample), batch.mask)
        errors = losses.squared_error(value, batch.value_target)
        value_loss = self.value_weight * masked_mean(errors, batch.mask)
        metrics = {"loss/imitation": imitation_loss, "loss/value": value_loss}
        return Loss(imitation_loss + value_loss, metrics)

    def _optimize(self, batch: Batch, rollout: Rollout) -> Metrics:
        advice = self.teacher.cell(rollout.experience.observation, ()).distribution.mode()
        labels = rollout.before_steps(self.actions.clip(advice))
        metrics = super()._optimize(batch._replace(sample=labels), rollout)
        keep_noise_above(self.actor.head, self.least_noise)
        return metrics
