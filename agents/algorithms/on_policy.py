"""The update that PPO, A2C and TRPO share: advantages, then epochs of minibatches."""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, Literal

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...base.errors import ConfigError
from ...base.limits import check_fits
from ...base.settings import MAX_ENVS, Count, Fraction, NonNegative, Positive
from ...base.specs import Description
from ...base.state import Arrays
from .. import divergence, subclasses
from ..agent import Agent
from ..data import minibatches
from ..data.minibatches import Batch
from ..data.replay import ExperienceShape
from ..data.rollout import Rollout
from ..encoding.normalizers import Normalizer
from ..graphs import compiled, trace
from ..maths.distributions import unpack_parameters
from ..maths.moments import Moments
from ..maths.returns import StepMasks, generalized_advantages, running_returns
from ..maths.schedules import Schedule
from ..maths.tensors import masked_mean, mean_over_steps
from ..networks import layers
from ..networks.bodies import Mlp, Network, NetworkSetting, as_network
from ..networks.heads import ValueHead
from ..networks.model import Model
from ..optimizing.epochs import Epochs
from ..optimizing.optimizers import Adam, Loss
from ..policies.outputs import PolicyHead, PolicyOutput
from ..policies.sampling import SamplingPolicy
from ..types import Density, Inputs, Metrics, Nest, Spec, State, Tensor, Weighted

_BLOCK_ROWS = 128  # Of images, in one pass that needs no gradient.


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class OnPolicyAgent(Agent):
    """An actor and a critic that learn from each rollout once. Subclasses give `minibatch_loss`.

    Attributes:
        value_network: The critic's body. With None, the critic shares the policy's.
        gae_lambda: 1 gives Monte-Carlo returns, bootstrapped where an episode is cut.
        normalize_advantages: Whether to standardize them over the rollout.
        normalize_rewards: Divides rewards by the deviation of single "rewards" or of running
            discounted "returns", and clips them to ±10.
        normalize_values: Whether the critic predicts standardized returns.
        epochs: Passes over the rollout.
        minibatch_size: The most rows in a gradient step. None takes the whole rollout.
        optimizer: `@Adam`, `@Muon`, `@RMSprop`, or a function that returns a Keras 3 optimizer.
        learning_rate: A number, or a schedule: a list of (share of the budget, value).
        max_gradient_norm: Larger gradients are scaled down to this norm.
        value_weight: The factor on the squared value error.
        sequence_length: For a network with a memory, the steps through which gradients flow.
            None takes each env's whole rollout.
    """

    policy_head: PolicyHead = dataclasses.field(default_factory=PolicyHead)
    value_network: NetworkSetting | None = Mlp
    gae_lambda: Fraction = 0.95
    normalize_advantages: bool = True
    normalize_rewards: Literal["rewards", "returns"] | None = None
    normalize_values: bool = True
    epochs: Count = 10
    minibatch_size: Count | None = 256
    optimizer: Callable = Adam
    learning_rate: Schedule = 3e-4
    max_gradient_norm: Positive | None = 0.5
    value_weight: NonNegative = 0.5
    sequence_length: Count | None = None

    _from_caller: ClassVar = (*Agent._from_caller, "policy_head")
    supports_memory = True

    @abc.abstractmethod
    def minibatch_loss(self, batch: Batch) -> Loss:
        """Returns the loss to minimize, and scalars to average into the summaries."""

    def predict(self, inputs: Inputs) -> tuple[Density, Tensor]:
        """Returns the action distribution and the value for a batch's inputs."""
        features, _ = self.actor.features(inputs, self._unrolled_steps, self.training_mode)
        distribution = self.actor.head(features, inputs.action_mask)
        if not self.value_network:
            return distribution, self.critic.head(features)
        return distribution, self._value(inputs, self._unrolled_steps, self.training_mode)

    def _value(self, inputs: Inputs, length: int, training: bool) -> Tensor:
        if self.value_network:
            inputs = inputs._replace(memory=inputs.value_memory)
        return self.critic(inputs, length, training)

    # Building.

    def _policy_output(self, action_spec: Spec) -> PolicyOutput:
        return self.policy_head

    def _critic_network(self) -> Network | None:
        return as_network(self.value_network) if self.value_network else None

    def _build_learner(self) -> None:
        self.actor: Model[Density]
        if self.value_network:
            body = self._build_critic_body(self.value_view)
        elif self.value_inputs is None or self.value_view.keys == self.policy.view.keys:
            body = self.actor.body
        else:
            raise ConfigError(
                f"{self._kind}.value_inputs needs a value_network of the critic's own."
            )
        head = ValueHead(body.output_size, self.group, self.policy_head.initializer)
        self.critic = Model(body, head, self.group, owns_body=bool(self.value_network))
        self._reward_normalizer = Normalizer(clip=10.0, center=False)
        self._value_normalizer = Normalizer()
        self._running_returns = tf.Variable(tf.zeros([MAX_ENVS]), trainable=False)

    def _optimized_networks(self) -> dict[str, Weighted]:
        return {"actor": self.actor, "critic": self.critic, "owned": self.owned}

    def _trained_networks(self) -> list[Weighted]:
        return list(self._optimized_networks().values())

    def _build_update(self) -> None:
        self._optimizer = self._make_optimizer(
            self.optimizer,
            self._optimized_networks(),
            max_gradient_norm=self.max_gradient_norm,
        )
        rows = self.replicas.share(self.minibatch_size) if self.minibatch_size else None
        uses_xla = not self.has_convolutions
        self._epochs = Epochs(
            self.epochs, rows, self._optimizer, self.random, self.replicas, uses_xla
        )
        # XLA cannot compile an all-reduce on a CPU, so replicas compile the parts between them.
        self._compiled_update = compiled(self._update, xla=uses_xla and self.replicas.count == 1)

    def _make_collect_policy(self) -> SamplingPolicy:
        return SamplingPolicy(
            self.policy,
            self._collect_random,
            for_training=True,
            critic=self.critic,
            records_distribution=True,
        )

    def check_experience(self, shape: ExperienceShape) -> None:
        super().check_experience(shape)
        rows = shape.rows * shape.steps
        units = max(layers.activation_count(self.actor), layers.activation_count(self.critic))
        check_fits(4 * rows * units, f"A network of {units} units on a rollout of {rows} steps")
        is_shuffled = self.minibatch_size is not None and rows > self.minibatch_size
        bytes_per_epoch = 32 + (8 * rows if is_shuffled else 0)
        check_fits(self.epochs * bytes_per_epoch, f"{self._kind}.epochs = {self.epochs}")

    # The update.

    def _train_on_fresh(self, experience: Trajectory) -> Metrics:
        self.owned.check_none_made_late(self)
        return self.learn([experience])

    def trace_update(self, experience: Trajectory) -> None:
        trace(self._compiled_update, experience)

    def learn(self, batches: Iterable[Trajectory]) -> Metrics:
        (experience,) = batches
        if self.encoder.frames > 1 and "earlier_frames" not in experience.policy_info:
            tf.debugging.assert_equal(
                experience.step_type[:, 0],
                StepType.FIRST,
                "With frame_stack, experience from another driver must begin with its episodes.",
            )
        metrics = self._compiled_update(experience)
        if tf.executing_eagerly():  # Inside a caller's graph there is no number to look at.
            bound = float(metrics[divergence.BOUND_TAG])
            divergence.check_value(float(metrics["value/value"]), bound, self._kind)
        return metrics

    def _update(self, experience: Trajectory) -> Metrics:
        memory_sizes = self.collect_policy.cell.memory_sizes
        rollout = Rollout(experience, self.encoder, memory_sizes, self.sequence_length)
        self._unrolled_steps = rollout.sequence_length
        self._reseed_layers()
        batch, metrics = self._estimate_advantages(rollout)
        self._optimizer.learning_rate.assign(self._learning_rate())
        metrics |= self._optimize(batch, rollout)
        metrics["update/learning_rate"] = self._optimizer.learning_rate.value()
        # Only now, or the normalizer's drift would count as a change of policy.
        self.policy.update_normalizer(rollout.frames, rollout.masks.valid, self.replicas.sum)
        if self.training_mode and self.replicas.count > 1:
            for statistic in layers.moving_statistics(*self._trained_networks()):
                statistic.assign(self.replicas.sum(statistic.value()) / self.replicas.count)
        self.train_step_counter.assign_add(1)
        return metrics

    def _learning_rate(self) -> Tensor:
        return self.scheduled(self.learning_rate)

    def _optimize(self, batch: Batch, rollout: Rollout) -> Metrics:
        steps = self._epochs.run(batch, self.minibatch_loss, length=rollout.sequence_length)
        return mean_over_steps(steps)

    def _estimate_advantages(self, rollout: Rollout) -> tuple[Batch, Metrics]:
        experience = rollout.experience
        masks = rollout.masks
        inputs = rollout.before_steps(rollout.inputs)
        next_inputs = rollout.after_steps(rollout.inputs)
        sample = rollout.as_rows(experience.policy_info["sample"][:, :-1])
        rewards = self._scaled_rewards(experience.reward[:, :-1], masks)
        if (bonus := self.reward_bonus(inputs, sample, next_inputs)) is not None:
            rewards += rollout.by_env(subclasses.checked_bonus(bonus, sample.shape[0], self._kind))

        discount = self.scheduled(self.discount)
        all_values = self._rollout_values(rollout)
        advantages = generalized_advantages(rewards, all_values, masks, discount, self.gae_lambda)
        values = all_values[:, :-1]
        returns = advantages + values
        # In one call, so that replicas exchange them together.
        stacked = tf.stack([returns, values, advantages], -1)
        moments = Moments.of(stacked, masks.valid, self.replicas.sum)
        of_returns, of_values, of_advantages = (moments.column(index) for index in range(3))
        if self.normalize_values:
            self._value_normalizer.update(of_returns)
        damping = tf.ones_like(advantages)
        if self.normalize_advantages:
            least = self._least_advantage_deviation(of_returns)
            advantages = of_advantages.standardize(advantages, least)
            deviation = of_advantages.deviation
            damping *= tf.where(deviation < least, deviation / least, 1.0)

        acting = self._acting_distribution(rollout)
        batch = Batch(
            inputs=inputs,
            sample=sample,
            old=acting,
            proximal=self._rollout_distribution(rollout) if rollout.spans_updates else acting,
            advantage=rollout.as_rows(advantages),
            damping=rollout.as_rows(damping),
            old_value=rollout.as_rows(self._value_normalizer.normalize(values)),
            value_target=rollout.as_rows(self._value_normalizer.normalize(returns)),
            mask=rollout.as_rows(masks.valid),
            reward=rollout.as_rows(experience.reward[:, :-1]),
            next_inputs=next_inputs,
            terminated=rollout.as_rows(1 - masks.bootstraps),
        )
        mean_value = tf.cast(of_values.mean, tf.float32)
        unexplained = tf.math.divide_no_nan(of_advantages.variance, of_returns.variance)
        largest_reward = tf.reduce_max(tf.abs(rewards) * masks.valid)
        return batch, {
            "value/return": tf.cast(of_returns.mean, tf.float32),
            "value/value": mean_value,
            "value/explained_variance": 1 - tf.cast(unexplained, tf.float32),
            "value/advantage": masked_mean(batch.advantage, batch.mask),
            "policy/entropy": masked_mean(batch.old.entropy(), batch.mask),
            divergence.BOUND_TAG: self._value_bound.update(largest_reward, discount, mean_value),
        }

    def _least_advantage_deviation(self, of_returns: Moments) -> Tensor:
        """Returns the least by which advantages are divided."""
        return tf.constant(0.0)

    def _rollout_values(self, rollout: Rollout) -> Tensor:
        """Returns [envs, steps + 1], in the units of the scaled rewards."""
        # Each row has its own stored memory, so each is a sequence of one step.
        values = self._on_all_rows(lambda rows: self._value(rows, 1, False), rollout.inputs, 1)
        values = self._value_normalizer.denormalize(values)
        return tf.reshape(values, [rollout.envs, rollout.steps + 1])

    def _acting_distribution(self, rollout: Rollout) -> Density:
        """Returns what each sample was drawn from, which may be from before the last update."""
        recorded = rollout.experience.policy_info.get("distribution")
        if recorded is None:  # Experience that was made by hand counts as the present policy's.
            return self._rollout_distribution(rollout)
        rows = rollout.as_rows(recorded[:, :-1])
        return unpack_parameters(rows, self.actions.continuous_size, self.actions.choices)

    def _rollout_distribution(self, rollout: Rollout) -> Density:
        """Returns what the policy would now do in each step, with the memory that it then had."""
        return rollout.before_steps(self._on_all_rows(self.actor, rollout.inputs, 1))

    def _present_distribution(self, batch: Batch) -> Density:
        """Returns what the policy would now act on, for a whole batch."""
        length = self._unrolled_steps
        return self._on_all_rows(lambda rows: self.actor(rows, length), batch.inputs, length)

    def _on_all_rows(self, function: Callable[[Inputs], Nest], rows: Inputs, length: int) -> Nest:
        """Applies a network to sequences of `length` rows. Images go block by block."""
        block_size = math.ceil(_BLOCK_ROWS / length) * length if self.has_convolutions else None
        return minibatches.in_blocks(function, rows, block_size)

    def _scaled_rewards(self, rewards: Tensor, masks: StepMasks) -> Tensor:
        if self.normalize_rewards:
            by_returns = self.normalize_rewards == "returns"
            measured = self._discounted_sums(rewards, masks) if by_returns else rewards
            self._reward_normalizer.update(Moments.of(measured, masks.valid, self.replicas.sum))
            rewards = self._reward_normalizer.normalize(rewards)
        return rewards * self.reward_scale

    def _discounted_sums(self, rewards: Tensor, masks: StepMasks) -> Tensor:
        """Returns each episode's sum so far, which carries on from the rollout before."""
        envs = rewards.shape[0]
        discount = self.scheduled(self.discount)
        sums, carried = running_returns(rewards, masks, discount, self._running_returns[:envs])
        self._running_returns.assign(tf.pad(carried, [[0, MAX_ENVS - envs]]))
        return sums

    # State.

    def critic_state(self) -> State:
        return {
            "critic": self.critic,
            "rewards": self._reward_normalizer,
            "values": self._value_normalizer,
        }

    def describe_critic(self) -> Description:
        return super().describe_critic() | {
            "normalize_rewards": self.normalize_rewards,
            "normalize_values": self.normalize_values,
        }

    def state(self) -> State:
        return {**super().state(), "optimizer": self._optimizer}

    def snapshot_episodes(self) -> Arrays:
        sums = self._running_returns.numpy() if self.normalize_rewards else np.zeros(0, np.float32)
        return super().snapshot_episodes() | {"running_returns": np.trim_zeros(sums, "b")}

    def restore_episodes(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore_episodes(arrays)
        sums = arrays["running_returns"]
        self._running_returns.assign(np.pad(sums, (0, MAX_ENVS - len(sums))))
