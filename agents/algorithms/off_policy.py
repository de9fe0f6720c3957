"""What the agents that learn from a replay buffer share: the buffer, and many updates in a call."""

import abc
import collections
import dataclasses
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...base.limits import check_fits
from ...base.settings import Count, Natural, Positive
from ..agent import Agent
from ..data.hindsight import Hindsight, ScoreGoals
from ..data.replay import Layout, ReplayBuffer, Transitions, observation_column
from ..graphs import compiled, repeat
from ..maths.returns import StepMasks
from ..networks.bodies import Mlp
from ..networks.layers import width
from ..networks.model import Model
from ..optimizing.optimizers import Adam
from ..types import Distribution, Metrics, Nest, State, Tensor

_DRAW_BYTES = 64 << 20


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class OffPolicyAgent(Agent):
    """`train` adds fresh experience to the buffer, and then learns from samples of it.

    Attributes:
        policy_network: Makes the body of the network that acts.
        replay_capacity: The steps that the buffer holds.
        random_steps: At first, actions are uniformly random and there are no updates.
        updates_per_step: Updates for each step of an env.
        batch_size: The transitions in one update.
        n_step: How many rewards a target adds up before it bootstraps.
        hindsight: `@Hindsight()` relabels goals.
        optimizer: `@Adam`, `@Muon`, `@RMSprop`, or a function that returns a Keras 3 optimizer.
    """

    policy_network: Callable = Mlp
    replay_capacity: Count = 1_000_000
    random_steps: Natural = 1000
    updates_per_step: Positive = 1.0
    batch_size: Count = 256
    n_step: Count = 1
    hindsight: Hindsight | None = None
    optimizer: Callable = Adam

    @abc.abstractmethod
    def _make_networks(self) -> Model[Distribution]:
        """Makes the networks and optimizers, and returns the actor."""

    @abc.abstractmethod
    def _follow_schedules(self) -> None:
        """Sets what changes with progress, such as learning rates."""

    @abc.abstractmethod
    def improve(self, batches: Sequence[Transitions]) -> Metrics:
        """Takes one round of updates, with a batch for each."""

    @property
    def _updates_per_round(self) -> int:
        return 1

    def _network_settings(self) -> list[Callable[[], object]]:
        return [self.policy_network]

    def _build(self) -> Model[Distribution]:
        self.actor = self._make_networks()
        self._steps_seen = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._acts_at_random: tf.Variable = tf.Variable(self.random_steps > 0, trainable=False)
        # The fraction of a round of updates that is earned and not yet taken.
        self._update_credit = tf.Variable(0, dtype=tf.float64, trainable=False)
        specs = [leaf.spec for leaf in self.encoder.leaves]
        arrays = [(tuple(spec.shape), np.dtype(spec.dtype.name)) for spec in specs]
        self._layout = Layout(arrays, self.actions.size, self.frame_stack)
        self._steps_at_once = 0
        self._observe = compiled(self._observe_uncompiled)
        self._earn = compiled(self._earn_rounds)
        self._compiled_update = compiled(self._learn, not self.convolves)
        return self.actor

    def _most_rounds(self, steps: int) -> int:
        return math.ceil(steps * self.updates_per_step / self._updates_per_round)

    def _rounds_at_once(self) -> int:
        """As many as one rollout can earn, unless their images are too large."""
        frames = 2 * self.frame_stack * self._updates_per_round * self.batch_size
        fitting = _DRAW_BYTES // (frames * self._layout.bytes_per_step)
        return max(1, min(self._most_rounds(self._steps_at_once), fitting))

    def connect(self, envs: int, horizon: int, score_goals: ScoreGoals | None = None) -> None:
        name, step_bytes = type(self).__name__, self._layout.bytes_per_step
        self._steps_at_once = envs * horizon
        self.reserve(self.replay_capacity, envs)
        drawn = self._rounds_at_once() * self._updates_per_round * self.batch_size
        check_fits(
            8 * drawn * (self.n_step + self.frame_stack) * step_bytes,
            f"Drawing {drawn} steps at once",
        )
        units = width(*self._trained_networks())
        check_fits(4 * self.batch_size * units, f"{name}.batch_size on networks of {units} units")
        if self.hindsight:
            self.hindsight.connect(self.time_step_spec.observation, score_goals)
        self.replay.check_takes(horizon)

    def reserve(self, capacity: int, envs: int) -> None:
        """Makes an empty buffer."""
        size = capacity * self._layout.bytes_per_step
        check_fits(size, f"{type(self).__name__}.replay_capacity = {capacity}")
        self.replay_capacity = capacity
        self.replay = self._make_replay(envs)

    def _make_replay(self, envs: int) -> ReplayBuffer:
        return ReplayBuffer(self.replay_capacity, envs, self._layout)

    def state(self) -> State:
        return {
            **super().state(),
            "steps_seen": self._steps_seen,
            "acts_at_random": self._acts_at_random,
            "update_credit": self._update_credit,
        }

    def after_warm_start(self) -> None:
        self._acts_at_random.assign(False)  # The policy fills the buffer better than chance.

    def remember(self, experience: Trajectory) -> None:
        """Adds recorded experience to the buffer. It counts as `random_steps`, without updates."""
        self._add(experience, 0.0)

    def _add(self, experience: Trajectory, earning: float) -> tuple[Tensor, Tensor]:
        columns, *earned = self._observe(experience, earning)
        self.replay.add({name: column.numpy() for name, column in columns.items()})
        return earned[0], earned[1]

    def _update(self, experience: Trajectory | None) -> Metrics:
        """Without experience, it learns from the buffer as if a rollout had come."""
        if experience is None:
            rounds, discount = self._earn(self._steps_at_once, 1.0)
        else:
            if not self._steps_at_once:
                self.connect(experience.reward.shape[0], experience.reward.shape[1] - 1)
            rounds, discount = self._add(experience, 1.0)
        most, sums = self._rounds_at_once(), collections.Counter[str]()
        for done in range(0, rounds := int(rounds), most):
            totals = self._take_rounds(min(most, rounds - done), float(discount))
            sums.update({tag: float(total) for tag, total in totals.items()})
        metrics = {tag: total / rounds for tag, total in sums.items()}
        return metrics | {"replay/size": float(self.replay.size)}

    def _take_rounds(self, rounds: int, discount: float) -> Metrics:
        # Always the same number, so that the update compiles once.
        count = self._rounds_at_once() * self._updates_per_round * self.batch_size
        batches = tf.nest.map_structure(tf.constant, self._draw(count, discount))
        return self._compiled_update(batches, tf.constant(rounds))

    def _draw(self, count: int, discount: float) -> Transitions:
        random = self._train_random.numpy_generator()
        return self.replay.sample(count, self.n_step, discount, random, self.hindsight)

    def _observe_uncompiled(
        self, experience: Trajectory, earning: float
    ) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """Returns the buffer's columns, and what `_earn_rounds` does."""
        masks = StepMasks.of(experience)
        frames, outer = self.encoder.read(experience.observation), experience.reward.shape
        flat = tf.reshape(self.encoder.flatten(frames), [*outer, self.encoder.size])
        self._absorb(flat[:, :-1], masks.valid)
        columns = {
            observation_column(number): tf.reshape(leaf, [*outer, *leaf.shape[2:]])
            for number, leaf in frames.items()
        } | {
            "sample": self.actions.clip(experience.policy_info["sample"][:, :-1]),
            "reward": experience.reward[:, :-1],
            "bootstraps": masks.bootstraps,
            "starts_episode": experience.step_type[:, :-1] == StepType.FIRST,
            "valid": masks.valid > 0,
        }
        by_time = {k: tf.transpose(c, [1, 0, *range(2, c.shape.rank)]) for k, c in columns.items()}
        return by_time, *self._earn_rounds(tf.reduce_sum(masks.valid), earning)

    def _earn_rounds(self, steps: Tensor, earning: float) -> tuple[Tensor, Tensor]:
        """Returns the rounds of updates that so many new steps earn, and the discount."""
        self._follow_schedules()
        is_learning = self._steps_seen.assign_add(tf.cast(steps, tf.int64)) >= self.random_steps
        self._acts_at_random.assign(self._acts_at_random & ~is_learning)
        updates = tf.cast(steps, tf.float64) * (earning * self.updates_per_step)
        earned = updates / self._updates_per_round * tf.cast(is_learning, tf.float64)
        credit = self._update_credit + earned
        rounds = tf.floor(credit + 1e-9)  # Ten times 0.1 is a little under 1.
        self._update_credit.assign(credit - rounds)
        most = self._most_rounds(self._steps_at_once)
        return tf.minimum(tf.cast(rounds, tf.int32), most), self._now(self.discount)

    def _learn(self, batches: Transitions, rounds: Tensor) -> Metrics:
        """Takes the first `rounds` of the batches in these rows.

        Returns the sum of each scalar metric, and all the values of each other.
        """
        self._reseed_layers()
        batches = batches._replace(
            observation=self.encoder.encode(batches.observation),
            next_observation=self.encoder.encode(batches.next_observation),
        )
        turns = self._updates_per_round
        shape = batches.reward.shape[0] // (turns * self.batch_size), turns, self.batch_size
        batches = tf.nest.map_structure(lambda c: tf.reshape(c, [*shape, *c.shape[1:]]), batches)

        def one_round(index: Tensor, _: Nest) -> tuple[Metrics, Nest]:
            picks = (operator.itemgetter((index, turn)) for turn in range(turns))
            return self.improve([tf.nest.map_structure(pick, batches) for pick in picks]), ()

        history = repeat(one_round, shape[0], stop=rounds)
        self.train_step_counter.assign_add(tf.cast(rounds, tf.int64) * turns)
        return {k: tf.reduce_sum(v) if v.shape.rank == 1 else v for k, v in history.items()}
