"""What every agent shares, and what the train loop asks of it."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.trajectories import TimeStep, Trajectory

from ..base.errors import ConfigError
from ..base.settings import Positive, Rule, Settings
from ..base.state import Arrays
from . import state
from .data.hindsight import ScoreGoals
from .maths.schedules import Schedule, value_at
from .networks.actions import ActionDecoder
from .networks.inputs import ObservationEncoder
from .networks.model import Model
from .optimizing.replicas import Replicas
from .policies import CollectPolicy, Policy
from .randomness import RandomStream, seeded_initializers
from .types import Distribution, Metrics, Spec, State, Tensor

Correlation = Annotated[float, Rule[float]("at least 0 and below 1", lambda value: 0 <= value < 1)]


@dataclasses.dataclass(eq=False, repr=False)
class Agent(Settings, TFAgent):
    """A `TFAgent` whose settings are dataclass fields, and whose state is variables by name.

    `train` takes freshly collected experience of shape [envs, time + 1], and returns its numbers
    by summary tag in `LossInfo.extra`.

    Attributes:
        discount: How much less a reward counts for each step that it lies ahead.
        reward_scale: A factor on the rewards that training sees.
        normalize_observations: Whether to centre and scale them by running statistics.
        observation_clip: The bound on normalized observations.
        scale_observation_ranges: Whether to map finite observation ranges to [-1, 1] first.
        noise_correlation: Between one step's exploration noise and the next one's.
    """

    time_step_spec: dataclasses.InitVar[TimeStep]
    action_spec: dataclasses.InitVar[Spec]
    _: dataclasses.KW_ONLY
    seed: int = 0
    replicas: Replicas = dataclasses.field(default_factory=Replicas)
    discount: Schedule = 0.99
    reward_scale: Positive = 1.0
    normalize_observations: bool = True
    observation_clip: Positive = 10.0
    scale_observation_ranges: bool = False
    noise_correlation: Correlation = 0.0

    _from_caller: ClassVar = ("time_step_spec", "action_spec", "seed", "replicas")
    distributable: ClassVar[bool] = False

    def __post_init__(self, time_step_spec: TimeStep, action_spec: Spec) -> None:  # type: ignore[override]
        super().__post_init__()
        if self.replicas.count > 1 and not self.distributable:
            raise ConfigError(
                f"{type(self).__name__} cannot train on several replicas; PPO and A2C can."
            )
        points = [(0, self.discount)] if isinstance(self.discount, float) else self.discount
        if max(value for _, value in points) > 1:
            raise ConfigError(f"{type(self).__name__}.discount must be from 0 to 1.")
        self.progress = tf.Variable(0.0, trainable=False)  # The share of the budget that is spent.
        self.encoder = ObservationEncoder(
            time_step_spec.observation,
            self.scale_observation_ranges,
            self.observation_clip if self.normalize_observations else None,
        )
        self.actions = ActionDecoder(action_spec)
        self._collect_random = RandomStream(self.seed, self.replicas.index, 0)
        self._train_random = RandomStream(self.seed, self.replicas.index, 1)
        self._acts_at_random: tf.Variable | None = None  # In an agent that starts at random.
        with seeded_initializers(self.seed):
            self.actor = self._build()
        parts = time_step_spec, action_spec, self.encoder, self.actor
        TFAgent.__init__(
            self,
            time_step_spec,
            action_spec,
            Policy(*parts),
            CollectPolicy(
                *parts, self._collect_random, self.noise_correlation, self._acts_at_random
            ),
            train_sequence_length=None,
            train_step_counter=tf.Variable(0, dtype=tf.int64, trainable=False),
        )

    @abc.abstractmethod
    def _build(self) -> Model[Distribution]:
        """Makes the networks and optimizers, and returns the actor."""

    @abc.abstractmethod
    def _update(self, experience: Trajectory) -> Metrics:
        """Learns from fresh experience. "loss/total" in the result is the `LossInfo`'s loss."""

    def _train(self, experience: Trajectory, weights: Tensor | None = None) -> LossInfo:
        if weights is not None:
            raise ValueError("Antics' agents take no weights.")
        metrics = self._update(experience)
        return LossInfo(metrics.get("loss/total", 0.0), metrics)

    def _now(self, schedule: Schedule) -> Tensor:
        return value_at(schedule, self.progress)

    def connect(self, envs: int, horizon: int, score_goals: ScoreGoals | None = None) -> None:
        """Is told the shape of the experience before training, and may refuse it."""

    def sampling_policy(self, random: RandomStream) -> CollectPolicy:
        """Returns a policy that samples the actor, and leaves training's random numbers alone."""
        parts = self.time_step_spec, self.action_spec, self.encoder, self.actor
        return CollectPolicy(*parts, random, self.noise_correlation, acts_at_random=None)

    def state(self) -> State:
        """Returns all that learning changes. "model" is what `--init_from` takes."""
        return {
            "model": self.model_state(),
            "updates": self.train_step_counter,
            "random": {
                "collect": self._collect_random.counter,
                "train": self._train_random.counter,
            },
        }

    def model_state(self) -> State:
        return {"observations": self.encoder.normalizer, "actor": self.actor}

    def snapshot(self) -> Arrays:
        return state.snapshot(self.state())

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        state.restore(self.state(), arrays)

    def after_warm_start(self) -> None:
        """Brings whatever derives from the model in line, once that alone has been restored."""

    def snapshot_episodes(self) -> Arrays:
        """Returns the state that holds only while the episodes under way go on."""
        return {"random": self._collect_random.counter.numpy()}

    def restore_episodes(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._collect_random.counter.assign(arrays["random"])
