"""The update that PPO, A2C and TRPO share: advantages, then epochs of minibatches."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...base.errors import ConfigError
from ...base.limits import check_fits
from ...base.settings import MAX_ENVS, Count, Fraction, NonNegative, Positive
from ...base.state import Arrays
from ..agent import Agent
from ..data import minibatches
from ..data.frames import stacked
from ..data.hindsight import ScoreGoals
from ..data.minibatches import Batch
from ..graphs import compiled
from ..maths.moments import Moments
from ..maths.returns import StepMasks, generalized_advantages, running_returns
from ..maths.schedules import Schedule
from ..maths.tensors import masked_mean, mean_over_steps
from ..networks import layers
from ..networks.bodies import Mlp
from ..networks.heads import PolicyHead, ValueHead
from ..networks.model import Model
from ..networks.normalizers import Normalizer
from ..networks.views import View
from ..optimizing.epochs import Epochs, Loss
from ..optimizing.optimizers import Adam, Optimizer
from ..types import Density, Frames, Inputs, Metrics, Nest, State, Tensor, Weighted

_BLOCK_ROWS = 128  # Of images, in one pass that needs no gradient.


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class OnPolicyAgent(Agent):
    """An actor and a critic that learn from each rollout once. Subclasses give `minibatch_loss`.

    Attributes:
        policy_network: Makes the policy's body.
        value_network: Makes the critic's body. With None, the critic shares the policy's.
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

    policy_network: Callable = Mlp
    value_network: Callable | None = Mlp
    gae_lambda: Fraction = 0.95
    normalize_advantages: bool = True
    normalize_rewards: Literal["rewards", "returns"] | None = None
    normalize_values: bool = False
    epochs: Count = 10
    minibatch_size: Count | None = 256
    optimizer: Callable = Adam
    learning_rate: Schedule = 3e-4
    max_gradient_norm: Positive | None = 0.5
    value_weight: NonNegative = 0.5
    sequence_length: Count | None = None

    remembers = True

    def _network_settings(self) -> list[Callable[[], object]]:
        return [each for each in (self.policy_network, self.value_network) if each]

    def _build(self) -> Model[Density]:
        body, head, group = (
            self._body(self.policy_network, self.policy_view),
            PolicyHead(),
            self.group,
        )
        self.actor: Model[Density] = Model(
            body, head.make(body.output_size, self.actions, group), group
        )
        if self.value_network:
            body = self._body(self.value_network, self.value_view)
        elif self.value_inputs is not None and self.value_view.keys != self.policy_view.keys:
            name = type(self).__name__
            raise ConfigError(f"{name}.value_inputs needs a value_network of the critic's own.")
        value_head = ValueHead(body.output_size, group, head.initializer)
        self.critic = Model(body, value_head, group, owns_body=bool(self.value_network))
        self._has_memory = bool(self.actor.memory_size or self.critic.memory_size)
        self._length = 1  # Of the sequences in the batch that is being learnt from.
        self._optimizer = Optimizer(self.optimizer, self._optimized(), self.max_gradient_norm)
        self._rewards, self._values = Normalizer(clip=10.0, center=False), Normalizer()
        self._running_returns = tf.Variable(tf.zeros([MAX_ENVS]), trainable=False)
        rows = self.minibatch_size and self.replicas.share(self.minibatch_size)
        self._epochs = Epochs(
            self.epochs,
            rows,
            self._optimizer,
            self._train_random,
            self.replicas,
            not self.convolves,
        )
        # XLA cannot compile an all-reduce on a CPU, so replicas compile the parts between them.
        self._compiled_update = compiled(
            self._learn, xla=self.replicas.count == 1 and not self.convolves
        )
        return self.actor

    def _optimized(self) -> dict[str, Weighted]:
        return {"actor": self.actor, "critic": self.critic}

    def _trained_networks(self) -> list[Weighted]:
        return list(self._optimized().values())

    def _remembering_critic(self) -> Model[Tensor]:
        return self.critic

    def connect(self, envs: int, horizon: int, score_goals: ScoreGoals | None = None) -> None:
        rows, name = envs * horizon, type(self).__name__
        units = max(layers.width(self.actor), layers.width(self.critic))
        check_fits(4 * rows * units, f"A network of {units} units on a rollout of {rows} steps")
        shuffled = rows if rows > (self.minibatch_size or rows) else 0
        check_fits(self.epochs * (8 * shuffled + 32), f"{name}.epochs = {self.epochs}")

    def model_state(self) -> State:
        own = {"critic": self.critic, "rewards": self._rewards, "values": self._values}
        return {**super().model_state(), **own}

    def state(self) -> State:
        return {**super().state(), "optimizer": self._optimizer}

    def snapshot_episodes(self) -> Arrays:
        returns = self._running_returns.numpy() if self.normalize_rewards else np.zeros(0, "f4")
        return super().snapshot_episodes() | {"running_returns": np.trim_zeros(returns, "b")}

    def restore_episodes(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore_episodes(arrays)
        returns = arrays["running_returns"]
        self._running_returns.assign(np.pad(returns, (0, MAX_ENVS - len(returns))))

    def predict(self, inputs: Tensor | Inputs) -> tuple[Density, Tensor]:
        """Returns the action distribution and the value for a batch's inputs."""
        return self._predict(Inputs.of(inputs), self._length, self.training_mode)

    def _predict(self, inputs: Inputs, length: int, training: bool) -> tuple[Density, Tensor]:
        features = self.actor.features(inputs, length, training)[0]
        policy = self.actor.head(features, inputs.action_mask)
        if not self.value_network:
            return policy, self.critic.head(features)
        return policy, self.critic(inputs._replace(memory=inputs.value_memory), length, training)

    def _on_all_rows(self, function: Callable[[Nest], Nest], rows: Nest, length: int) -> Nest:
        size = -(-_BLOCK_ROWS // length) * length if self.convolves else None
        return minibatches.in_blocks(function, rows, size)

    def _policy_now(self, batch: Batch) -> Density:
        """Returns the distribution that would be acted on, for a whole batch."""
        length = self._length
        return self._on_all_rows(lambda rows: self.actor(rows, length), batch.inputs, length)

    @abc.abstractmethod
    def minibatch_loss(self, batch: Batch) -> Loss:
        """Returns the loss to minimize, and scalars to average into the summaries."""

    def _update(self, experience: Trajectory) -> Metrics:
        if self.frame_stack > 1 and "earlier_frames" not in experience.policy_info:
            tf.debugging.assert_equal(
                experience.step_type[:, 0],
                StepType.FIRST,
                "With frame_stack, experience from another driver must begin with its episodes.",
            )
        return self._compiled_update(experience)

    def _learn(self, experience: Trajectory) -> Metrics:
        masks, frames = StepMasks.of(experience), self.encoder.read(experience.observation)
        horizon = masks.valid.shape[1]
        self._length = min(self.sequence_length or horizon, horizon) if self._has_memory else 1
        batch, metrics = self._prepare(self._inputs(frames, experience), experience, masks)
        self._reseed_layers()
        self._optimizer.learning_rate.assign(self._learning_rate())
        # Without shuffling, each row of the experience stays a unit: an episode, or an env.
        metrics |= self._improve(batch, units=masks.valid.shape[0])
        metrics["update/learning_rate"] = self._optimizer.learning_rate.value()
        # Only now, or the normalizer's drift would count as a change of policy.
        flat = tf.reshape(
            self.encoder.flatten(frames), [*experience.reward.shape, self.encoder.size]
        )
        self._absorb(flat[:, :-1], masks.valid)
        if self.training_mode and self.replicas.count > 1:
            for each in layers.moving_statistics(*self._trained_networks()):
                each.assign(self.replicas.sum(each.value()) / self.replicas.count)
        self.train_step_counter.assign_add(1)
        return metrics

    def _learning_rate(self) -> Tensor:
        return self._now(self.learning_rate)

    def _inputs(self, frames: Frames, experience: Trajectory) -> Inputs:
        """Returns a row for each step of each env, the last one included."""
        info, is_first = experience.policy_info, experience.step_type == StepType.FIRST
        if self.frame_stack > 1:
            frames = dict(frames)
            for leaf in View.of(self.encoder).leaves:
                own = tf.reshape(frames[leaf.number], [*is_first.shape, *leaf.spec.shape])
                blank = tf.zeros([own.shape[0], self.frame_stack - 1, *leaf.spec.shape])
                earlier = info.get("earlier_frames", {}).get(leaf.number, blank)
                frames[leaf.number] = stacked(own, earlier, is_first)
        inputs = self.encoder.encode(frames)
        if not self._has_memory:
            return inputs
        names = self.collect_policy.perception.memory_sizes
        memories = {name: tf.reshape(info[name], [-1, size]) for name, size in names.items()}
        return inputs._replace(is_first=tf.reshape(is_first, [-1]), **memories)

    def _prepare(
        self, inputs: Inputs, experience: Trajectory, masks: StepMasks
    ) -> tuple[Batch, Metrics]:
        envs, length = experience.reward.shape
        padding = -(length - 1) % self._length  # To whole sequences.

        def as_rows(by_env: Tensor) -> Tensor:
            """Takes [envs, length - 1, ...]."""
            rest = by_env.shape[2:]
            if padding:
                by_env = tf.concat([by_env, tf.zeros([envs, padding, *rest], by_env.dtype)], 1)
            return tf.reshape(by_env, [envs * by_env.shape[1], *rest])

        def transitions(tensor: Tensor) -> Tensor:
            """Drops each env's last row from [envs * length, ...]."""
            return as_rows(tf.reshape(tensor, [envs, length, *tensor.shape[1:]])[:, :-1])

        # Each row has its own memory, so each is a sequence of one step.
        old, values = self._on_all_rows(lambda rows: self._predict(rows, 1, False), inputs, 1)
        values = tf.reshape(self._values.denormalize(values), [envs, length])
        rewards = self._scaled_rewards(experience.reward[:, :-1], masks)
        discount = self._now(self.discount)
        advantages = generalized_advantages(rewards, values, masks, discount, self.gae_lambda)
        values = values[:, :-1]
        returns = advantages + values
        moments = Moments.of(
            tf.stack([returns, values, advantages], -1), masks.valid, self.replicas.sum
        )
        if self.normalize_values:
            self._values.absorb(moments.column(0))
        if self.normalize_advantages:
            advantages = moments.column(2).standardize(advantages)
        batch = Batch(
            tf.nest.map_structure(transitions, inputs).plain(),
            as_rows(experience.policy_info["sample"][:, :-1]),
            tf.nest.map_structure(transitions, old),
            as_rows(advantages),
            as_rows(self._values.normalize(values)),
            as_rows(self._values.normalize(returns)),
            as_rows(masks.valid),
        )
        means, variances = (tf.cast(each, tf.float32) for each in (moments.mean, moments.variance))
        return batch, {
            "value/return": means[0],
            "value/value": means[1],
            "value/explained_variance": 1 - tf.math.divide_no_nan(variances[2], variances[0]),
            "value/advantage": masked_mean(batch.advantage, batch.mask),
            "policy/entropy": masked_mean(batch.old.entropy(), batch.mask),
        }

    def _scaled_rewards(self, rewards: Tensor, masks: StepMasks) -> Tensor:
        if self.normalize_rewards:
            measured = rewards
            if self.normalize_rewards == "returns":
                carried = self._running_returns[: rewards.shape[0]]
                measured, carry = running_returns(rewards, masks, self._now(self.discount), carried)
                self._running_returns.assign(tf.pad(carry, [[0, MAX_ENVS - rewards.shape[0]]]))
            self._rewards.absorb(Moments.of(measured, masks.valid, self.replicas.sum))
            rewards = self._rewards.normalize(rewards)
        return rewards * self.reward_scale

    def _improve(self, batch: Batch, units: int) -> Metrics:
        return mean_over_steps(self._epochs.run(batch, self.minibatch_loss, length=self._length))
