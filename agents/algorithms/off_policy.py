"""The core that DDPG, TD3 and SAC share: a replay buffer, critics, and many updates in one call."""

import abc
import collections
import dataclasses
import math
import operator
from collections.abc import Callable
from typing import ClassVar

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...base.errors import ConfigError
from ...base.limits import check_fits
from ...base.settings import Count, Fraction, Natural, Positive
from ..agent import Agent
from ..data.hindsight import Hindsight, ScoreGoals
from ..data.replay import Layout, ReplayBuffer, Transitions, observation_column
from ..graphs import compiled, repeat
from ..maths import losses, targets
from ..maths.returns import StepMasks
from ..maths.schedules import Schedule
from ..networks.bodies import Mlp
from ..networks.heads import OFF_POLICY_GAIN, ValueHead
from ..networks.layers import convolves
from ..networks.model import Critics, Model, follow
from ..optimizing.optimizers import Adam, Optimizer
from ..state import Variables
from ..types import Distribution, Inputs, Metrics, Nest, State, Tensor, Weighted

_DRAW_BYTES = 64 << 20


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
        batch_size: The transitions in one update.
        n_step: How many rewards a target adds up before it bootstraps.
        hindsight: `@Hindsight()` relabels goals.
        optimizer: `@Adam`, `@Muon`, `@RMSprop`, or a function that returns a Keras 3 optimizer.
        actor_learning_rate: A number, or a schedule: a list of (share of the budget, value).
        critic_learning_rate: Likewise.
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
    def _make_actor(self) -> Model[Distribution]:
        """Returns a new actor."""

    @abc.abstractmethod
    def next_value(self, inputs: Inputs) -> Tensor:
        """Returns what the target networks make of next observations."""

    @abc.abstractmethod
    def improve_actor(self, inputs: Inputs) -> Metrics:
        """Takes one step, on the actor and on any state of the algorithm's own."""

    def _network_settings(self) -> list[Callable[[], object]]:
        return [self.policy_network, self.value_network]

    def _trained_networks(self) -> list[Weighted]:
        return [self.actor, self.critics]

    def _build(self) -> Model[Distribution]:
        if len(self.actions.choices) or not self.actions.closed.all():
            found = "discrete" if len(self.actions.choices) else "unbounded"
            raise ConfigError(
                f"{type(self).__name__} needs a Box action space with finite bounds, "
                f"and this one is {found}. PPO, A2C and TRPO can handle it."
            )
        self.actor = self._make_actor()
        self.critics, self.target_critics = self._make_critics(), self._make_critics()
        follow(self.target_critics, self.critics, 1.0)
        self._actor_optimizer = Optimizer(
            self.optimizer, {"actor": self.actor}, others=self._own_variables()
        )
        self._critic_optimizer = Optimizer(self.optimizer, {"critics": self.critics})
        self._steps_seen = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._acts_at_random: tf.Variable = tf.Variable(self.random_steps > 0, trainable=False)
        # The fraction of a round of updates that is earned and not yet taken.
        self._update_credit = tf.Variable(0, dtype=tf.float64, trainable=False)
        self.replay: ReplayBuffer | None = None
        specs = [leaf.spec for leaf in self.encoder.leaves]
        arrays = [(tuple(spec.shape), np.dtype(spec.dtype.name)) for spec in specs]
        self._layout = Layout(arrays, self.actions.size, self.frame_stack)
        self._observe = compiled(self._observe_uncompiled)
        self._compiled_update = compiled(self._learn, not convolves(self.actor, self.critics))
        return self.actor

    def _make_critics(self) -> Critics:
        view, group = self.value_view.with_action(self.actions.size), self.group
        bodies = (self._body(self.value_network, view) for _ in range(self.critic_count))
        return Critics(
            [
                Model(b, ValueHead(b.output_size, group, "fan_in", OFF_POLICY_GAIN), group)
                for b in bodies
            ]
        )

    def _own_variables(self) -> Variables:
        """Returns what the actor's optimizer trains beside the actor."""
        return {}

    def _most_rounds(self, steps: int) -> int:
        return math.ceil(steps * self.updates_per_step / self.actor_every)

    def _rounds_at_once(self, steps: int) -> int:
        """As many as a rollout of so many steps can earn, unless their images are too large."""
        frames = 2 * self.frame_stack * self.actor_every * self.batch_size
        fitting = _DRAW_BYTES // (frames * self._layout.bytes_per_step)
        return max(1, min(self._most_rounds(steps), fitting))

    def connect(self, envs: int, horizon: int, score_goals: ScoreGoals | None = None) -> None:
        name, step_bytes = type(self).__name__, self._layout.bytes_per_step
        check_fits(
            self.replay_capacity * step_bytes, f"{name}.replay_capacity = {self.replay_capacity}"
        )
        drawn = self._rounds_at_once(envs * horizon) * self.actor_every * self.batch_size
        check_fits(
            8 * drawn * (self.n_step + self.frame_stack) * step_bytes,
            f"Drawing {drawn} steps at once",
        )
        width = self.actor.width + sum(critic.width for critic in self.critics.members)
        check_fits(4 * self.batch_size * width, f"{name}.batch_size on networks of {width} units")
        if self.hindsight:
            self.hindsight.connect(self.time_step_spec.observation, score_goals)
        self.replay = ReplayBuffer(self.replay_capacity, envs, self._layout)
        self.replay.check_takes(horizon)

    def model_state(self) -> State:
        return {**super().model_state(), "critics": self.critics}

    def state(self) -> State:
        return {
            **super().state(),
            "target_critics": self.target_critics,
            "actor_optimizer": self._actor_optimizer,
            "critic_optimizer": self._critic_optimizer,
            "steps_seen": self._steps_seen,
            "acts_at_random": self._acts_at_random,
            "update_credit": self._update_credit,
        }

    def after_warm_start(self) -> None:
        self._move_targets(1.0)
        self._acts_at_random.assign(False)  # The policy fills the buffer better than chance.

    def _move_targets(self, rate: float) -> None:
        follow(self.target_critics, self.critics, rate)

    def _update(self, experience: Trajectory) -> Metrics:
        envs, horizon = experience.reward.shape[0], experience.reward.shape[1] - 1
        if self.replay is None:
            self.connect(envs, horizon)
        assert self.replay
        columns, rounds, discount = self._observe(experience)
        self.replay.add({name: column.numpy() for name, column in columns.items()})
        metrics = {"replay/size": float(self.replay.size)}
        if not rounds.numpy():
            return metrics
        # Always the same number, so that the update compiles once.
        most = self._rounds_at_once(envs * horizon)
        size, sums = most * self.actor_every * self.batch_size, collections.Counter[str]()
        for done in range(0, rounds := int(rounds), most):
            random = self._train_random.numpy_generator()
            drawn = self.replay.sample(size, self.n_step, float(discount), random, self.hindsight)
            batches = tf.nest.map_structure(tf.constant, drawn)
            totals = self._compiled_update(batches, tf.constant(min(most, rounds - done)))
            sums.update({tag: float(total) for tag, total in totals.items()})
        return metrics | {tag: total / rounds for tag, total in sums.items()}

    def _observe_uncompiled(
        self, experience: Trajectory
    ) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """Returns the buffer's columns, the rounds of updates that they earn, and the discount."""
        masks = StepMasks.of(experience)
        frames, outer = self.encoder.read(experience.observation), experience.reward.shape
        flat = tf.reshape(self.encoder.flatten(frames), [*outer, self.encoder.size])
        self._absorb(flat[:, :-1], masks.valid)
        columns = {
            observation_column(number): tf.reshape(leaf, [*outer, *leaf.shape[2:]])
            for number, leaf in frames.items()
        } | {
            "sample": tf.clip_by_value(experience.policy_info["sample"][:, :-1], -1, 1),
            "reward": experience.reward[:, :-1],
            "bootstraps": masks.bootstraps,
            "starts_episode": experience.step_type[:, :-1] == StepType.FIRST,
            "valid": masks.valid > 0,
        }
        by_time = {k: tf.transpose(c, [1, 0, *range(2, c.shape.rank)]) for k, c in columns.items()}
        return by_time, self._earn_rounds(masks.valid), self._now(self.discount)

    def _earn_rounds(self, valid: Tensor) -> Tensor:
        new_steps = tf.reduce_sum(tf.cast(valid, tf.int64))
        is_learning = self._steps_seen.assign_add(new_steps) >= self.random_steps
        self._acts_at_random.assign(self._acts_at_random & ~is_learning)
        earned = tf.cast(new_steps, tf.float64) * self.updates_per_step / self.actor_every
        credit = self._update_credit + earned * tf.cast(is_learning, tf.float64)
        rounds = tf.floor(credit + 1e-9)  # Ten times 0.1 is a little under 1.
        self._update_credit.assign(credit - rounds)
        return tf.minimum(tf.cast(rounds, tf.int32), self._most_rounds(valid.shape.num_elements()))

    def _learn(self, batches: Transitions, rounds: Tensor) -> Metrics:
        """Takes the first `rounds` of the batches in these rows. Returns the sums of metrics."""
        self._actor_optimizer.learning_rate.assign(self._now(self.actor_learning_rate))
        self._critic_optimizer.learning_rate.assign(self._now(self.critic_learning_rate))
        self._reseed_layers()
        batches = batches._replace(
            observation=self.encoder.encode(batches.observation),
            next_observation=self.encoder.encode(batches.next_observation),
        )
        most = batches.reward.shape[0] // (self.actor_every * self.batch_size)
        shape = most, self.actor_every, self.batch_size
        batches = tf.nest.map_structure(lambda c: tf.reshape(c, [*shape, *c.shape[1:]]), batches)

        def one_round(index: Tensor, _: Nest) -> tuple[Metrics, Nest]:
            turns = [
                tf.nest.map_structure(operator.itemgetter((index, turn)), batches)
                for turn in range(self.actor_every)
            ]
            metrics = self.improve_actor(turns[-1].observation) if self.actor_goes_first else {}
            for batch in turns:
                metrics |= self.improve_critics(batch)
            if not self.actor_goes_first:
                metrics |= self.improve_actor(turns[-1].observation)
            self._move_targets(self.target_rate)
            return metrics, ()

        history = repeat(one_round, most, stop=rounds)
        self.train_step_counter.assign_add(tf.cast(rounds, tf.int64) * self.actor_every)
        metrics = {tag: tf.reduce_sum(values) for tag, values in history.items()}
        return metrics | {"loss/total": metrics["loss/critic"] + metrics["loss/actor"]}

    def improve_critics(self, batch: Transitions) -> Metrics:
        reward, next_value = (
            self.reward_scale * batch.reward,
            self.next_value(batch.next_observation),
        )
        target = targets.td_target(reward, batch.discount, next_value)
        with tf.GradientTape() as tape:
            values = self.critics(batch.observation, batch.sample, self.training_mode)
            loss = tf.add_n(
                [tf.reduce_mean(losses.squared_error(value, target)) for value in values]
            )
        self._critic_optimizer.apply(self._critic_optimizer.gradients(tape, loss))
        return {"loss/critic": loss, "value/q": tf.reduce_mean(values[0])}
