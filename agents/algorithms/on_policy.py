"""The update that PPO, A2C and TRPO share: advantages, then epochs of minibatches."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...base.settings import MAX_ENVS, Count, Fraction, NonNegative, Positive
from ..agent import Agent
from ..graphs import Dispatcher
from ..maths.returns import Rows, generalized_advantages, running_returns
from ..maths.schedules import Schedule
from ..maths.tensors import Metrics, Tensor, masked_mean, mean_over_steps
from ..networks.bodies import Mlp, Network, PolicyHead, StochasticActor, dense
from ..networks.normalizers import Moments, Normalizer
from ..optimizing.epochs import Epochs, Loss
from ..optimizing.optimizers import Adam, Optimizer


class Batch(NamedTuple):
    """Rows to train on, all along one axis."""

    inputs: Tensor  # Encoded observations.
    sample: Tensor
    old: Any  # The distribution that the samples came from.
    advantage: Tensor
    old_value: Tensor  # This and the next are normalized, if values are.
    value_target: Tensor
    mask: Tensor  # 0 for a row that is no transition.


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

    def _build(self) -> StochasticActor:
        body = Network.from_factory(self.policy_network, self.encoder.size)
        self.actor = StochasticActor(body, head := PolicyHead(), self.actions)
        self._value_body = None
        if self.value_network:
            self._value_body = body = Network.from_factory(self.value_network, self.encoder.size)
        self._value_head = Network(dense(1, head.initializer), body.output_size)
        self._optimizer = Optimizer(self.optimizer, self._optimized(), self.max_gradient_norm)
        self._rewards, self._values = Normalizer(clip=10.0, center=False), Normalizer()
        # Not state: episodes start afresh on a resume.
        self._running_returns = tf.Variable(tf.zeros([MAX_ENVS]), trainable=False)
        self._epochs = Epochs(
            self.epochs, self.minibatch_size, self._optimizer, self._train_random, self.replicas
        )
        # XLA cannot compile an all-reduce on a CPU, so replicas compile the parts between them.
        self._compiled_update = Dispatcher(self._learn, xla=self.replicas.count == 1)
        return self.actor

    @property
    def _critic_variables(self) -> list[tf.Variable]:
        body = self._value_body.trainable if self._value_body else ()
        return [*body, *self._value_head.trainable]

    def _optimized(self) -> list[tf.Variable]:
        return [*self.actor.trainable, *self._critic_variables]

    def state(self) -> dict[str, Any]:
        state = super().state()
        state["model"] |= {
            "critic": {"body": self._value_body, "head": self._value_head},
            "rewards": self._rewards,
            "values": self._values,
        }
        return state | {"optimizer": self._optimizer}

    def predict(self, inputs: Tensor) -> tuple[Any, Tensor]:
        """Returns the action distribution and the value for encoded observations."""
        features = self.actor.body(inputs)
        value = self._value_head(self._value_body(inputs) if self._value_body else features)
        return self.actor.from_features(features), value[:, 0]

    @abc.abstractmethod
    def minibatch_loss(self, batch: Batch) -> Loss:
        """Returns the loss to minimize, and scalars to average into the summaries."""

    def _update(self, experience: Trajectory) -> Metrics:
        return self._compiled_update(experience)

    def _learn(self, experience: Trajectory) -> Metrics:
        rows = Rows.of(experience)
        observations = self.encoder.flatten(experience.observation)
        observations = tf.reshape(observations, [*experience.reward.shape, self.encoder.size])
        batch, metrics = self._prepare(observations, experience, rows)
        self._optimizer.learning_rate.assign(self._learning_rate())
        # Without shuffling, each row of the experience stays a unit: an episode, or an env.
        metrics |= self._improve(batch, units=rows.valid.shape[0])
        metrics["update/learning_rate"] = self._optimizer.learning_rate.value()
        # Only now, or the normalizer's drift would count as a change of policy.
        self._absorb(observations[:, :-1], rows.valid)
        self.train_step_counter.assign_add(1)
        return metrics

    def _learning_rate(self) -> Tensor:
        return self._now(self.learning_rate)

    def _prepare(
        self, observations: Tensor, experience: Trajectory, rows: Rows
    ) -> tuple[Batch, Metrics]:
        envs, length = experience.reward.shape

        def transitions(tensor: Tensor) -> Tensor:
            """Drops each env's last row from [envs * length, ...]."""
            rest = tensor.shape[1:]
            return tf.reshape(tf.reshape(tensor, [envs, length, *rest])[:, :-1], [-1, *rest])

        inputs = tf.reshape(self.encoder.normalizer.normalize(observations), [envs * length, -1])
        old, values = self.predict(inputs)
        values = tf.reshape(self._values.denormalize(values), [envs, length])
        rewards = self._scaled_rewards(experience.reward[:, :-1], rows)
        discount = self._now(self.discount)
        advantages = generalized_advantages(rewards, values, rows, discount, self.gae_lambda)
        values = values[:, :-1]
        returns = advantages + values
        moments = Moments.of(tf.stack([returns, values, advantages], -1), rows.valid, self.replicas)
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
            tf.reshape(rows.valid, [-1]),
        )
        means, variances = (tf.cast(each, tf.float32) for each in (moments.mean, moments.variance))
        return batch, {
            "value/return": means[0],
            "value/value": means[1],
            "value/explained_variance": 1 - tf.math.divide_no_nan(variances[2], variances[0]),
            "value/advantage": masked_mean(batch.advantage, batch.mask),
            "policy/entropy": masked_mean(batch.old.entropy(), batch.mask),
        }

    def _scaled_rewards(self, rewards: Tensor, rows: Rows) -> Tensor:
        if self.normalize_rewards:
            measured = rewards
            if self.normalize_rewards == "returns":
                carried = self._running_returns[: rewards.shape[0]]
                measured, carry = running_returns(rewards, rows, self._now(self.discount), carried)
                self._running_returns.assign(tf.pad(carry, [[0, MAX_ENVS - rewards.shape[0]]]))
            self._rewards.absorb(Moments.of(measured, rows.valid, self.replicas))
            rewards = self._rewards.normalize(rewards)
        return rewards * self.reward_scale

    def _improve(self, batch: Batch, units: int) -> Metrics:
        return mean_over_steps(self._epochs.run(batch, self.minibatch_loss))
