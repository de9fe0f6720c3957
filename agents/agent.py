"""What every agent shares, and what the train loop asks of it."""

import abc
import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, ClassVar

import numpy as np
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.trajectories import TimeStep, Trajectory

from ..base.errors import ConfigError
from ..base.roles import ACTION_MASK
from ..base.settings import Natural, Positive, Rule, Settings, whole_number
from ..base.state import Arrays
from . import state
from .data.hindsight import ScoreGoals
from .maths.schedules import Schedule, value_at
from .networks import layers
from .networks.actions import ActionDecoder
from .networks.bodies import network
from .networks.inputs import ObservationEncoder
from .networks.model import Model
from .networks.symmetry import Group
from .networks.views import View
from .optimizing.replicas import Replicas
from .perception import Perception
from .policies import CollectPolicy, Policy
from .randomness import RandomStream, seeded_initializers
from .types import Body, Distribution, Metrics, Spec, State, Tensor, Weighted

Correlation = Annotated[float, Rule[float]("at least 0 and below 1", lambda value: 0 <= value < 1)]
_Frames = Annotated[int, whole_number(1, 256)]
_log = logging.getLogger(__name__)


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
        policy_inputs: The keys of a Dict observation that the policy sees. None is all of them.
        value_inputs: Those that the critics see.
        frame_stack: How many of the latest observations the networks see together.
        training_mode: Whether updates call Keras layers with `training=True`, as dropout and batch
            normalization need.
    """

    time_step_spec: dataclasses.InitVar[TimeStep]
    action_spec: dataclasses.InitVar[Spec]
    _: dataclasses.KW_ONLY
    seed: int = 0
    replicas: Replicas = dataclasses.field(default_factory=Replicas)
    symmetries: Sequence[dict] = ()
    discount: Schedule = 0.99
    reward_scale: Positive = 1.0
    normalize_observations: bool = True
    observation_clip: Positive = 10.0
    scale_observation_ranges: bool = False
    noise_correlation: Correlation = 0.0
    policy_inputs: Sequence[str | Natural] | None = None
    value_inputs: Sequence[str | Natural] | None = None
    frame_stack: _Frames = 1
    training_mode: bool = False

    _from_caller: ClassVar[Sequence[str]] = (
        "time_step_spec",
        "action_spec",
        "seed",
        "replicas",
        "symmetries",
    )
    distributable: ClassVar[bool] = False
    remembers: ClassVar[bool] = False  # Whether its networks may have a memory.

    def __post_init__(self, time_step_spec: TimeStep, action_spec: Spec) -> None:  # type: ignore[override]
        super().__post_init__()
        if self.replicas.count > 1 and not self.distributable:
            raise ConfigError(
                f"{type(self).__name__} cannot train on several replicas; PPO and A2C can."
            )
        self._check_is_fraction("discount", self.discount)
        self.progress = tf.Variable(0.0, trainable=False)  # The share of the budget that is spent.
        self._choose_inputs(time_step_spec.observation)
        self.actions = ActionDecoder(action_spec)
        self._collect_random = RandomStream(self.seed, self.replicas.index, 0)
        self._train_random = RandomStream(self.seed, self.replicas.index, 1)
        self._acts_at_random: tf.Variable | None = None  # In an agent that starts at random.
        with seeded_initializers(self.seed):
            self.actor = self._build()
        self._warn_of_idle_layers()
        leaves, critic = View.of(self.encoder).leaves, self._remembering_critic()
        acting = Perception(self.encoder, self.policy_view.leaves, self.actor)
        collecting = Perception(self.encoder, leaves, self.actor, critic)
        noise = self._collect_random, self.noise_correlation, self._acts_at_random
        TFAgent.__init__(
            self,
            time_step_spec,
            action_spec,
            Policy(time_step_spec, action_spec, acting),
            CollectPolicy(time_step_spec, action_spec, collecting, *noise),
            train_sequence_length=None,
            train_step_counter=tf.Variable(0, dtype=tf.int64, trainable=False),
        )

    def _check_is_fraction(self, name: str, schedule: Schedule) -> None:
        points = [(0, schedule)] if isinstance(schedule, float) else schedule
        if max(value for _, value in points) > 1:
            raise ConfigError(f"{type(self).__name__}.{name} must be from 0 to 1.")

    def _choose_inputs(self, observation_spec: Spec) -> None:
        name = type(self).__name__
        with seeded_initializers(self.seed):  # A user's layer draws its seeds when it is made.
            sees_images = any(network(make).sees_images for make in self._network_settings())
        self.encoder = ObservationEncoder(
            observation_spec,
            self.scale_observation_ranges,
            self.observation_clip if self.normalize_observations else None,
            self.frame_stack,
            sees_images,
            ACTION_MASK in (*(self.policy_inputs or ()), *(self.value_inputs or ())),
        )
        self.policy_view = View.of(self.encoder).only(self.policy_inputs, f"{name}.policy_inputs")
        self.value_view = View.of(self.encoder).only(self.value_inputs, f"{name}.value_inputs")
        self.group = Group(self.symmetries)
        if self.symmetries and self.encoder.images:
            raise ConfigError("Env.symmetry cannot mirror the images of a Cnn or a ByKey.")
        if self.group.mixes(self.policy_view.columns):
            raise ConfigError(f"Env.symmetry swaps {name}.policy_inputs with other keys.")

    def _network_settings(self) -> list[Callable[[], object]]:
        """Returns all the settings such as `policy_network`."""
        return []

    def _body(self, make: Callable[[], object], view: View) -> Body:
        body = network(make).build(view)
        if body.memory_size and not self.remembers:
            raise ConfigError(
                f"{type(self).__name__} cannot train a Gru or an Lstm; PPO and A2C can. "
                f"{type(self).__name__}.frame_stack gives a short memory."
            )
        return body

    def _remembering_critic(self) -> Model[Tensor] | None:
        """Returns a critic that must see each step as it is collected, if it has a memory."""
        return None

    def _trained_networks(self) -> list[Weighted]:
        """Returns those that updates call in training mode."""
        return [self.actor]

    @property
    def convolves(self) -> bool:
        """Then it updates without XLA, which is slow at that."""
        return layers.convolves(self.actor, *self._trained_networks())

    def _warn_of_idle_layers(self) -> None:
        networks = self._trained_networks()
        if not self.training_mode and layers.depend_on_mode(*networks):
            _log.warning(
                "The networks have dropout or batch normalization, which stay in inference mode. "
                "Set %s.training_mode = True.",
                type(self).__name__,
            )

    def _reseed_layers(self) -> None:
        if self.training_mode:
            self._train_random.reseed(layers.random_seeds(*self._trained_networks()))

    def _absorb(self, flat: Tensor, valid: Tensor) -> None:
        """With all their images, so that normalizing and mirroring commute."""
        images, valid = self.group.observations(flat), self.group.repeated(valid)
        self.encoder.absorb(images, valid, self.replicas.sum)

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
        parts = self.time_step_spec, self.action_spec, self.policy.perception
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
