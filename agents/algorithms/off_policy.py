"""The core that DDPG, TD3 and SAC share: a replay buffer, critics, and many updates in one call."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar

import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...base.errors import ConfigError
from ...base.settings import Count, Fraction, Natural, Positive
from ..agent import Agent
from ..data.hindsight import Hindsight
from ..data.replay import ReplayBuffer, Transitions
from ..graphs import Dispatcher
from ..maths.returns import Rows
from ..maths.schedules import Schedule
from ..maths.tensors import Metrics, Tensor, mean_over_steps, repeat
from ..networks.bodies import Mlp
from ..networks.model import Critics, follow
from ..optimizing.optimizers import Adam, Optimizer


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class OffPolicyAgent(Agent):
    """`train` adds fresh experience to the buffer, and then learns from samples of it.

    Attributes:
        policy_network: Makes the actor's body.
        value_network: Makes a critic's body, which sees the observation and the action.
        replay_capacity: The steps that the buffer holds.
        random_steps: At first, actions are uniformly random and there are no updates.
        updates_per_step: Critic updates for each step of an env.
        actor_every: The actor and the target networks are updated with every n-th of those.
        n_step: How many rewards a target adds up before it bootstraps.
        hindsight: `@Hindsight()` relabels goals.
        target_rate: τ, the share of the way that the target networks move.
    """

    policy_network: Callable = Mlp
    value_network: Callable = Mlp
    replay_capacity: Count = 1_000_000
    random_steps: Natural = 1000
    updates_per_step: Positive = 1.0
    actor_every: Count = 1
    batch_size: Count = 256
    n_step: Count = 1
    hindsight: Hindsight | None = None
    target_rate: Fraction = 0.005
    optimizer: Callable = Adam
    actor_learning_rate: Schedule = 3e-4
    critic_learning_rate: Schedule = 3e-4

    critic_count: ClassVar[int] = 2
    actor_goes_first: ClassVar[bool] = False

    @abc.abstractmethod
    def _make_actor(self) -> Any:
        """Returns a new actor."""

    @abc.abstractmethod
    def next_value(self, inputs: Tensor) -> Tensor:
        """Returns what the target networks make of next observations."""

    @abc.abstractmethod
    def improve_actor(self, inputs: Tensor) -> Metrics:
        """Takes one step, on the actor and on any state of the algorithm's own."""

    def _build(self) -> Any:
        if self.actions.is_discrete or not self.actions.is_bounded:
            found = "discrete" if self.actions.is_discrete else "unbounded"
            raise ConfigError(
                f"{type(self).__name__} needs a Box action space with finite bounds, "
                f"and this one is {found}. PPO, A2C and TRPO can handle it."
            )
        actor, size = self._make_actor(), self.encoder.size + self.actions.size
        self.critics = Critics(self.value_network, size, self.critic_count)
        self.target_critics = Critics(self.value_network, size, self.critic_count)
        follow(self.target_critics, self.critics, 1.0)
        self._actor_optimizer = Optimizer(self.optimizer, actor.trainable)
        self._critic_optimizer = Optimizer(self.optimizer, self.critics.trainable)
        self._steps_seen = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._acts_at_random = tf.Variable(self.random_steps > 0, trainable=False)
        self._observe = Dispatcher(self._observe_uncompiled)
        self._compiled_update = Dispatcher(self._learn)
        return actor

    def connect(self, env_count: int, score_goals: Callable | None, check_fits: Callable) -> None:
        sizes = self.encoder.size, self.actions.size
        self._step_bytes, self._check_fits = ReplayBuffer.bytes_per_step(*sizes), check_fits
        setting = f"{type(self).__name__}.replay_capacity = {self.replay_capacity}"
        check_fits(self.replay_capacity * self._step_bytes, setting)
        if self.hindsight:
            self.hindsight.connect(self.time_step_spec.observation, score_goals)
        self.replay = ReplayBuffer(self.replay_capacity, env_count, *sizes)

    def state(self) -> dict[str, Any]:
        state = super().state()
        state["model"] |= {"critics": self.critics}
        return state | {
            "target_critics": self.target_critics,
            "actor_optimizer": self._actor_optimizer,
            "critic_optimizer": self._critic_optimizer,
            "steps_seen": self._steps_seen,
            "acts_at_random": self._acts_at_random,
        }

    def after_warm_start(self) -> None:
        self._move_targets(1.0)
        self._acts_at_random.assign(False)  # The policy fills the buffer better than chance.

    def _move_targets(self, rate: float) -> None:
        follow(self.target_critics, self.critics, rate)

    def _update(self, experience: Trajectory) -> Metrics:
        if self.replay is None:
            self.connect(experience.reward.shape[0], None, lambda size, what: None)
        columns, is_ready, discount = self._observe(experience)
        columns = {name: column.numpy() for name, column in columns.items()}
        self.replay.add(columns)
        metrics = {"replay/size": float(self.replay.size)}
        if not is_ready or not columns["valid"].any():
            return metrics
        rounds = math.ceil(columns["valid"].size * self.updates_per_step / self.actor_every)
        shape = rounds, self.actor_every, self.batch_size
        self._check_fits(
            4 * math.prod(shape) * self.n_step * self._step_bytes, "Sampling one rollout's batches"
        )
        random = self._train_random.numpy_generator()
        drawn = self.replay.sample(
            math.prod(shape), self.n_step, float(discount), random, self.hindsight
        )
        batches = Transitions(*(tf.constant(c.reshape(*shape, *c.shape[1:])) for c in drawn))
        return metrics | self._compiled_update(batches)

    def _observe_uncompiled(self, experience: Trajectory) -> tuple[dict, Tensor, Tensor]:
        """Returns the buffer's columns, whether it is time to learn, and the discount."""
        rows = Rows.of(experience)
        observations = self.encoder.flatten(experience.observation)
        observations = tf.reshape(observations, [*experience.reward.shape, self.encoder.size])
        self._absorb(observations[:, :-1], rows.valid)
        steps = self._steps_seen.assign_add(tf.cast(tf.reduce_sum(rows.valid), tf.int64))
        self._acts_at_random.assign(self._acts_at_random & (steps < self.random_steps))
        columns = {
            "observation": observations[:, :-1],
            "next_observation": observations[:, 1:],
            "sample": tf.clip_by_value(experience.policy_info["sample"][:, :-1], -1, 1),
            "reward": experience.reward[:, :-1],
            "bootstraps": rows.bootstraps,
            "starts_episode": experience.step_type[:, :-1] == StepType.FIRST,
            "valid": rows.valid > 0,
        }
        by_time = {k: tf.transpose(c, [1, 0, 2][: c.shape.rank]) for k, c in columns.items()}
        return by_time, steps >= self.random_steps, self._now(self.discount)

    def _learn(self, batches: Transitions) -> Metrics:
        """Takes batches of shape [rounds, actor_every, batch_size]."""
        self._actor_optimizer.learning_rate.assign(self._now(self.actor_learning_rate))
        self._critic_optimizer.learning_rate.assign(self._now(self.critic_learning_rate))
        batches = batches._replace(
            observation=self.encoder.normalizer.normalize(batches.observation),
            next_observation=self.encoder.normalizer.normalize(batches.next_observation),
        )

        def one_round(index: Tensor) -> Metrics:
            turns = [
                Transitions(*(column[index, turn] for column in batches))
                for turn in range(self.actor_every)
            ]
            metrics = self.improve_actor(turns[-1].observation) if self.actor_goes_first else {}
            for batch in turns:
                metrics |= self.improve_critics(batch)
            if not self.actor_goes_first:
                metrics |= self.improve_actor(turns[-1].observation)
            self._move_targets(self.target_rate)
            return metrics

        rounds = batches.reward.shape[0]
        history = repeat(rounds, lambda index, _: (one_round(index), ()))
        self.train_step_counter.assign_add(rounds * self.actor_every)
        metrics = mean_over_steps(history)
        return metrics | {"loss/total": metrics["loss/critic"] + metrics["loss/actor"]}

    def improve_critics(self, batch: Transitions) -> Metrics:
        future = batch.discount * self.next_value(batch.next_observation)
        target = self.reward_scale * batch.reward + future
        with tf.GradientTape() as tape:
            values = self.critics(batch.observation, batch.sample)
            loss = tf.add_n([tf.reduce_mean(tf.square(value - target)) for value in values])
        self._critic_optimizer.apply(self._critic_optimizer.gradients(tape, loss))
        return {"loss/critic": loss, "value/q": tf.reduce_mean(values[0])}
