"""The update that PPO, A2C and TRPO share: advantages, then epochs of minibatches."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal

import keras
import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...base.limits import check_fits
from ...base.settings import MAX_ENVS, Count, Fraction, NonNegative, Positive
from ...base.state import Arrays
from ..agent import Agent
from ..data.hindsight import ScoreGoals
from ..data.minibatches import Batch
from ..graphs import compiled
from ..maths.moments import Moments
from ..maths.returns import StepMasks, generalized_advantages, running_returns
from ..maths.schedules import Schedule
from ..maths.tensors import masked_mean, mean_over_steps
from ..networks.bodies import Mlp, make_body
from ..networks.heads import PolicyHead, ValueHead
from ..networks.model import Model
from ..networks.normalizers import Normalizer
from ..optimizing.epochs import Epochs, Loss
from ..optimizing.optimizers import Adam, Optimizer
from ..state import Variables, trainable_variables
from ..types import Density, Metrics, State, Tensor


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
        value_weight: The factor on the squared value error.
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

    def _build(self) -> Model[Density]:
        body, head = make_body(self.policy_network, self.encoder.size), PolicyHead()
        self.actor: Model[Density] = Model(body, head.make(body.output_size, self.actions))
        if self.value_network:
            body = make_body(self.value_network, self.encoder.size)
        else:  # The critic is then only a head, on the actor's features.
            body = make_body(keras.layers.Identity, body.output_size)
        self.critic = Model(body, ValueHead(body.output_size, head.initializer))
        self._optimizer = Optimizer(self.optimizer, self._optimized(), self.max_gradient_norm)
        self._rewards, self._values = Normalizer(clip=10.0, center=False), Normalizer()
        self._running_returns = tf.Variable(tf.zeros([MAX_ENVS]), trainable=False)
        self._epochs = Epochs(
            self.epochs, self.minibatch_size, self._optimizer, self._train_random, self.replicas
        )
        # XLA cannot compile an all-reduce on a CPU, so replicas compile the parts between them.
        self._compiled_update = compiled(self._learn, xla=self.replicas.count == 1)
        return self.actor

    def _optimized(self) -> Variables:
        return trainable_variables(actor=self.actor, critic=self.critic)

    def connect(self, envs: int, horizon: int, score_goals: ScoreGoals | None = None) -> None:
        rows, name = envs * horizon, type(self).__name__
        width = max(self.actor.width, self.critic.width)
        check_fits(4 * rows * width, f"A network of {width} units on a rollout of {rows} steps")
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

    def predict(self, inputs: Tensor) -> tuple[Density, Tensor]:
        """Returns the action distribution and the value for encoded observations."""
        features = self.actor.features(inputs)
        return self.actor.head(features), self.critic(inputs if self.value_network else features)

    @abc.abstractmethod
    def minibatch_loss(self, batch: Batch) -> Loss:
        """Returns the loss to minimize, and scalars to average into the summaries."""

    def _update(self, experience: Trajectory) -> Metrics:
        return self._compiled_update(experience)

    def _learn(self, experience: Trajectory) -> Metrics:
        masks = StepMasks.of(experience)
        observations = self.encoder.flatten(experience.observation)
        observations = tf.reshape(observations, [*experience.reward.shape, self.encoder.size])
        batch, metrics = self._prepare(observations, experience, masks)
        self._optimizer.learning_rate.assign(self._learning_rate())
        # Without shuffling, each row of the experience stays a unit: an episode, or an env.
        metrics |= self._improve(batch, units=masks.valid.shape[0])
        metrics["update/learning_rate"] = self._optimizer.learning_rate.value()
        # Only now, or the normalizer's drift would count as a change of policy.
        self.encoder.absorb(observations[:, :-1], masks.valid, self.replicas.sum)
        self.train_step_counter.assign_add(1)
        return metrics

    def _learning_rate(self) -> Tensor:
        return self._now(self.learning_rate)

    def _prepare(
        self, observations: Tensor, experience: Trajectory, masks: StepMasks
    ) -> tuple[Batch, Metrics]:
        envs, length = experience.reward.shape

        def transitions(tensor: Tensor) -> Tensor:
            """Drops each env's last row from [envs * length, ...]."""
            rest = tensor.shape[1:]
            return tf.reshape(tf.reshape(tensor, [envs, length, *rest])[:, :-1], [-1, *rest])

        inputs = tf.reshape(self.encoder.normalize(observations), [envs * length, -1])
        old, values = self.predict(inputs)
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
            transitions(inputs),
            transitions(tf.reshape(experience.policy_info["sample"], [envs * length, -1])),
            tf.nest.map_structure(transitions, old),
            tf.reshape(advantages, [-1]),
            tf.reshape(self._values.normalize(values), [-1]),
            tf.reshape(self._values.normalize(returns), [-1]),
            tf.reshape(masks.valid, [-1]),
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
        return mean_over_steps(self._epochs.run(batch, self.minibatch_loss))
