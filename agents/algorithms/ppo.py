"""Proximal policy optimization (Schulman et al., 2017)."""

import dataclasses

import tensorflow as tf

from ...base.settings import NonNegative, Positive, configurable
from ..data.minibatches import Batch
from ..data.rollout import Rollout
from ..maths import losses
from ..maths.moments import Moments
from ..maths.schedules import Schedule
from ..maths.tensors import masked_mean, mean_over_steps
from ..optimizing.objectives import KLAdaptiveRate, KLPenalty, Objective
from ..optimizing.optimizers import Loss
from ..types import Metrics, State, Tensor
from .on_policy import OnPolicyAgent

_LARGEST_LOG_RATIO = 20.0  # Beyond it, the gradient of the ratio could overflow.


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

    supports_replicas = True

    def minibatch_loss(self, batch: Batch) -> Loss:
        policy, value = self.predict(batch.inputs)
        log_ratio = policy.log_prob(batch.sample) - batch.old.log_prob(batch.sample)
        ratio = tf.exp(tf.minimum(log_ratio * batch.mask, _LARGEST_LOG_RATIO))
        policy_loss, objective_metrics = self.objective.loss(
            ratio=self._by_unit(ratio),
            advantage=self._by_unit(batch.advantage),
            kl=self._by_unit(batch.proximal.kl(policy)),
            mask=self._by_unit(batch.mask),
        )
        errors = losses.value_error(value, batch.value_target, batch.old_value, self.value_clip)
        value_loss = self.value_weight * masked_mean(errors, batch.mask)
        # The bonus shrinks with the advantages, or it alone would steer a policy that has solved
        # its task.
        entropy = masked_mean(batch.damping * policy.entropy(), batch.mask)
        total = policy_loss + value_loss - self.scheduled(self.entropy_weight) * entropy
        if self.bounds_weight and not self.actions.is_discrete:
            mean_action = policy.mode()[:, : self.actions.continuous_size]
            excess = losses.bounds_excess(mean_action, self.actions.closed)
            total += self.bounds_weight * masked_mean(excess, batch.mask)
        metrics = {"loss/policy": policy_loss, "loss/value": value_loss} | objective_metrics
        return Loss(total, metrics, policy)

    def _build_learner(self) -> None:
        super()._build_learner()
        self.objective.state()  # Makes its variables, which a compiled update could not.
        self._units = 1  # In a minibatch of the update that is being traced.

    def _least_advantage_deviation(self, of_returns: Moments) -> Tensor:
        # On a solved task, a rollout's returns differ far less than those of the whole run.
        over_run = self._value_normalizer.moments.deviation
        narrowing = tf.nn.relu(over_run - of_returns.deviation)
        return self.objective.least_deviation(narrowing, self.progress)

    def _by_unit(self, rows: Tensor) -> Tensor:
        """Returns [units, rows]. A unit is what the KL is averaged over, before it is cut off."""
        return tf.reshape(rows, [self._units, -1])

    def _optimize(self, batch: Batch, rollout: Rollout) -> Metrics:
        # A shuffled minibatch is one unit. In a full batch, each episode or env is one.
        self._units = 1 if self.minibatch_size else rollout.envs
        on_kl = self._adapt_rate if self.rate_rule else None
        steps = self._epochs.run(batch, self.minibatch_loss, on_kl, rollout.sequence_length)
        metrics = mean_over_steps(steps)
        if "policy/kl_cutoff" in steps:
            # An epoch sees each unit once. Report the worst epoch, over all replicas.
            worst = tf.reduce_max(tf.reduce_sum(steps["policy/kl_cutoff"], 1))
            metrics["policy/kl_cutoff"] = tf.round(worst * self.replicas.count)
        kl_change = self._kl_change(batch)
        return metrics | {"policy/kl_change": kl_change} | self.objective.adapt(kl_change)

    def _kl_change(self, batch: Batch) -> Tensor:
        """Returns how far this update has moved the policy, as the mean KL over the steps."""
        kl = batch.proximal.kl(self._present_distribution(batch))
        sums = tf.stack([tf.reduce_sum(kl * batch.mask), tf.reduce_sum(batch.mask)])
        total, count = tf.unstack(self.replicas.sum(sums))
        return total / tf.maximum(count, 1.0)

    def _adapt_rate(self, kl: Tensor) -> None:
        assert self.rate_rule
        rate = self._optimizer.learning_rate
        rate.assign(self.rate_rule.next_rate(rate.value(), kl))

    def _learning_rate(self) -> Tensor:
        scheduled = super()._learning_rate() * self.objective.rate_factor()
        if not self.rate_rule:
            return scheduled
        has_started = self.train_step_counter > 0
        return tf.where(has_started, self._optimizer.learning_rate, scheduled)

    def state(self) -> State:
        return {**super().state(), "objective": self.objective}
