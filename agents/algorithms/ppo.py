"""Proximal policy optimization (Schulman et al., 2017)."""

import dataclasses
import functools

import tensorflow as tf

from ...base.settings import NonNegative, Positive, configurable
from ..data.minibatches import Batch
from ..maths import losses
from ..maths.schedules import Schedule
from ..maths.tensors import masked_mean, mean_over_steps
from ..optimizing.epochs import Loss
from ..optimizing.objectives import KLAdaptiveRate, KLPenalty, Objective
from ..types import Metrics, State, Tensor
from .on_policy import OnPolicyAgent


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class PPO(OnPolicyAgent):
    """Climbs the importance-weighted advantage for several epochs, held back by an objective.

    Attributes:
        objective: `@KLPenalty()`, the default, or `@ClippedRatio()`.
        rate_rule: Steers the learning rate, which `learning_rate` then only starts.
        entropy_weight: The factor on the entropy bonus. A schedule.
        value_clip: How far a value may usefully move in one update.
        bounds_weight: The factor on mean actions that lie outside the bounds of a Box.
    """

    objective: Objective = dataclasses.field(default_factory=KLPenalty)
    rate_rule: KLAdaptiveRate | None = None
    entropy_weight: Schedule = 0.0
    value_clip: Positive | None = None
    bounds_weight: NonNegative = 0.0

    distributable = True

    def minibatch_loss(self, batch: Batch, units: int = 1) -> Loss:
        new, value = self.predict(batch.inputs)
        log_ratio = new.log_prob(batch.sample) - batch.old.log_prob(batch.sample)
        ratio = tf.exp(tf.minimum(log_ratio * batch.mask, 20.0))
        columns = ratio, batch.advantage, batch.old.kl(new), batch.mask
        policy_loss, metrics = self.objective.loss(*(tf.reshape(c, [units, -1]) for c in columns))
        errors = losses.value_error(value, batch.value_target, batch.old_value, self.value_clip)
        value_loss = self.value_weight * masked_mean(errors, batch.mask)
        entropy = masked_mean(new.entropy(), batch.mask)
        total = policy_loss + value_loss - self._now(self.entropy_weight) * entropy
        if self.bounds_weight and not self.actions.is_discrete:
            excess = losses.bounds_excess(
                new.mode()[:, : len(self.actions.closed)], self.actions.closed
            )
            total += self.bounds_weight * masked_mean(excess, batch.mask)
        return Loss(total, {"loss/policy": policy_loss, "loss/value": value_loss} | metrics, new)

    def _improve(self, batch: Batch, units: int) -> Metrics:
        units = 1 if self.minibatch_size else units
        loss = functools.partial(self.minibatch_loss, units=units)
        on_kl = self._adapt_rate if self.rate_rule else None
        steps = self._epochs.run(batch, loss, on_kl, self._length)
        metrics = mean_over_steps(steps)
        if (cut_off := steps.get("policy/kl_cutoff")) is not None:
            # An epoch sees each unit once. Report the worst one, over all replicas.
            worst = tf.reduce_max(tf.reduce_sum(cut_off, 1))
            metrics["policy/kl_cutoff"] = tf.round(worst * self.replicas.count)
        kl = tf.reshape(batch.old.kl(self._policy_now(batch)), [units, -1])
        mask = tf.reshape(batch.mask, [units, -1])
        present = tf.reduce_max(mask, 1)
        sums = tf.stack([tf.reduce_sum(masked_mean(kl, mask, 1)), tf.reduce_sum(present)])
        total, count = tf.unstack(self.replicas.sum(sums))
        kl_change = total / tf.maximum(count, 1.0)
        return metrics | {"policy/kl_change": kl_change} | self.objective.adapt(kl_change)

    def _adapt_rate(self, kl: Tensor) -> None:
        assert self.rate_rule
        rate = self._optimizer.learning_rate
        rate.assign(self.rate_rule.next_rate(rate.value(), kl))

    def _learning_rate(self) -> Tensor:
        keeps_its_own = self.rate_rule is not None and self.train_step_counter > 0
        scheduled = super()._learning_rate() * self.objective.rate_factor()
        return tf.where(keeps_its_own, self._optimizer.learning_rate, scheduled)

    def state(self) -> State:
        return {**super().state(), "objective": self.objective}
