"""What the agents that learn from replayed transitions share: many updates in one call."""

import abc
import collections
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from ...base.errors import ConfigError
from ...base.limits import check_fits
from ...base.settings import Count, Natural, Positive
from .. import divergence, subclasses
from ..agent import Agent
from ..data.buffer import Transitions
from ..data.hindsight import Hindsight, ScoreGoals
from ..data.replay import Draw, ExperienceShape, Replay, ReplaySettings
from ..graphs import compiled, repeat
from ..networks.layers import activation_count
from ..optimizing.optimizers import Adam
from ..policies.sampling import SamplingPolicy
from ..types import Inputs, Metrics, Nest, State, Tensor

ERRORS = "errors"  # The one metric that has a number for each row. Priorities follow it.
_VALUE = "value/q"
_LARGEST_REWARD = "largest_reward"


class ReplayBatch(NamedTuple):
    """What an off-policy loss gets. Its target is reward + discount * value(next_inputs)."""

    inputs: Inputs  # The encoded observation.
    sample: Tensor  # The action: from -1 to 1, or the number of an option.
    reward: Tensor  # Summed over `n_step` steps and scaled, with any bonus.
    discount: Tensor  # 0 where the task ended.
    next_inputs: Inputs  # The observation after those steps.
    weight: Nest = ()  # In the loss, where rows were not drawn uniformly.


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class OffPolicyAgent(Agent):
    """Learns from samples of a replay buffer. `train` adds fresh experience to one of its own.

    Attributes:
        replay_capacity: The steps that the buffer holds.
        random_steps: At first, actions are uniformly random and there are no updates.
        updates_per_step: Updates for each step of an env.
        batch_size: The transitions in one update.
        n_step: How many rewards a target adds up before it bootstraps.
        hindsight: `@Hindsight()` relabels goals.
        optimizer: `@Adam`, `@Muon`, `@RMSprop`, or a function that returns a Keras 3 optimizer.
    """

    replay_capacity: Count = 1_000_000
    random_steps: Natural = 1000
    updates_per_step: Positive = 1.0
    batch_size: Count = 256
    n_step: Count = 1
    hindsight: Hindsight | None = None
    optimizer: Callable = Adam

    supports_dataset = True

    @abc.abstractmethod
    def _build_optimizers(self) -> None: ...

    @abc.abstractmethod
    def _apply_schedules(self) -> None:
        """Sets what changes with progress, such as learning rates."""

    @abc.abstractmethod
    def _train_step(self, batches: Sequence[ReplayBatch]) -> Metrics:
        """Takes one round of updates, with a batch for each."""

    @property
    def _updates_per_round(self) -> int:
        return 1

    def _entropy_reward(self, history: Metrics) -> Tensor:
        """Returns the most that the algorithm itself added to a step's reward in these rounds."""
        return tf.constant(0.0)

    # Building.

    def _build_update(self) -> None:
        self._build_optimizers()
        self._acts_at_random = tf.Variable(self.random_steps > 0, trainable=False)
        self._compiled_update = compiled(self._take_rounds, xla=not self.has_convolutions)
        self._own_replay: Replay | None = None  # Only for `train`. A run's source has its own.

    def _make_collect_policy(self) -> SamplingPolicy:
        return SamplingPolicy(
            self.policy,
            self._collect_random,
            for_training=True,
            acts_at_random=self._acts_at_random,
        )

    def check_experience(self, shape: ExperienceShape) -> None:
        super().check_experience(shape)
        units = activation_count(*self._trained_networks())
        what = f"{self._kind}.batch_size on networks of {units} units"
        check_fits(4 * self.batch_size * units, what)
        if self.n_step > 1 and type(self).reward_bonus is not Agent.reward_bonus:
            raise ConfigError(
                f"{self._kind}.reward_bonus is for one step, so it needs {self._kind}.n_step = 1."
            )

    def _replay_settings(self) -> ReplaySettings:
        return ReplaySettings(
            agent_name=self._kind,
            capacity=self.replay_capacity,
            random_steps=self.random_steps,
            updates_per_step=self.updates_per_step,
            updates_per_round=self._updates_per_round,
            batch_size=self.batch_size,
            n_step=self.n_step,
            discount=self.discount,
            hindsight=self.hindsight,
        )

    def make_replay(
        self,
        shape: ExperienceShape,
        score_goals: ScoreGoals | None = None,
        dataset_rows: int | None = None,
    ) -> Replay:
        settings = self._replay_settings()
        if dataset_rows is not None:
            capacity = max(dataset_rows, 2 * shape.steps)  # The least that a buffer takes.
            settings = dataclasses.replace(settings, capacity=capacity, random_steps=0)
        return Replay(
            settings,
            shape,
            self.policy,
            self.random,
            self.progress,
            self._acts_at_random,
            score_goals,
        )

    # The update.

    def _train_on_fresh(self, experience: Trajectory) -> Metrics:
        if self._own_replay is None:
            envs, time = experience.reward.shape
            shape = ExperienceShape(envs, time - 1)
            self.check_experience(shape)
            self._own_replay = self.make_replay(shape)
        return self.learn(self._own_replay.add_and_draw(experience)) | self._own_replay.metrics()

    def learn(self, batches: Iterable[Draw]) -> Metrics:
        """Returns the mean of each metric over all the rounds."""
        sums = collections.defaultdict[str, float](float)
        latest: dict[str, float] = {}
        rounds = 0
        for draw in batches:
            transitions = tf.nest.map_structure(tf.constant, draw.transitions)
            totals = self._compiled_update(transitions, tf.constant(draw.rounds))
            if ERRORS in totals:
                draw.report_errors(np.ravel(totals.pop(ERRORS))[: draw.rounds * self.batch_size])
            if divergence.BOUND_TAG in totals:
                bound = latest[divergence.BOUND_TAG] = float(totals.pop(divergence.BOUND_TAG))
                divergence.check_value(float(totals[_VALUE]) / draw.rounds, bound, self._kind)
            if draw.held_out is not None:
                latest |= self._score_held_out(draw.held_out)
            for tag, total in totals.items():
                sums[tag] += float(total)
            rounds += draw.rounds
        return {tag: total / rounds for tag, total in sums.items()} | latest

    def _score_held_out(self, transitions: Transitions) -> dict[str, float]:
        return {}

    def _take_rounds(self, transitions: Transitions, rounds: Tensor) -> Metrics:
        """Learns from the first `rounds` rounds of the transitions, and sums up each scalar."""
        self._apply_schedules()
        self._reseed_layers()
        batches = self._split_into_batches(transitions)

        def one_round(index: Tensor, _: Nest) -> tuple[Metrics, Nest]:
            own = [self._pick(batches, index, turn) for turn in range(self._updates_per_round)]
            largest_reward = tf.reduce_max([tf.abs(batch.reward) for batch in own])
            return self._train_step(own) | {_LARGEST_REWARD: largest_reward}, ()

        history = repeat(one_round, batches.reward.shape[0], stop=rounds)
        self.train_step_counter.assign_add(tf.cast(rounds, tf.int64) * self._updates_per_round)
        largest_reward = tf.reduce_max(history.pop(_LARGEST_REWARD)) + self._entropy_reward(history)
        totals = {
            tag: values if tag == ERRORS else tf.reduce_sum(values)
            for tag, values in history.items()
        }
        if _VALUE in history:
            totals[divergence.BOUND_TAG] = self._value_bound.update(
                largest_reward, self.scheduled(self.discount), history[_VALUE][0]
            )
        return totals

    def _split_into_batches(self, transitions: Transitions) -> ReplayBatch:
        """Encodes them, and returns columns of [rounds, updates of a round, batch size, ...]."""
        rows = ReplayBatch(
            self.encoder.encode(transitions.observation),
            transitions.sample,
            transitions.reward,
            transitions.discount,
            self.encoder.encode(transitions.next_observation),
            transitions.weight,
        )
        rounds = rows.reward.shape[0] // (self._updates_per_round * self.batch_size)
        shape = [rounds, self._updates_per_round, self.batch_size]
        return tf.nest.map_structure(lambda each: tf.reshape(each, [*shape, *each.shape[1:]]), rows)

    def _pick(self, batches: ReplayBatch, round_index: Tensor, turn: int) -> ReplayBatch:
        """Returns one batch, with the rewards that training sees."""
        batch = tf.nest.map_structure(lambda column: column[round_index, turn], batches)
        reward = self.reward_scale * batch.reward
        if (bonus := self.reward_bonus(batch.inputs, batch.sample, batch.next_inputs)) is not None:
            reward += subclasses.checked_bonus(bonus, self.batch_size, self._kind)
        return batch._replace(reward=self._scaled_rewards(reward))

    def _scaled_rewards(self, rewards: Tensor) -> Tensor:
        """Returns a batch's rewards in the units of the critics."""
        return rewards

    # State.

    def state(self) -> State:
        return {**super().state(), "acts_at_random": self._acts_at_random}

    def after_warm_start(self) -> None:
        self._acts_at_random.assign(False)  # The policy fills the buffer better than chance.
        self._apply_schedules()
