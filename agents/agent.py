"""What every agent shares, and what the train loop asks of it."""

import abc
import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.trajectories import TimeStep, Trajectory

from ..base.errors import ConfigError
from ..base.roles import ACTION_MASK, CENTRAL_STATE
from ..base.settings import Natural, Positive, Rule, Settings
from ..base.specs import Description
from ..base.state import Arrays
from . import state, subclasses
from .data.hindsight import ScoreGoals
from .data.replay import ExperienceShape, Replay
from .divergence import ValueBound
from .encoding.images import ImageFormat
from .encoding.leaves import Key, Leaf, leaves_of
from .encoding.observations import Encoding, FrameCount
from .encoding.views import View
from .maths.schedules import FractionSchedule, Schedule, value_at
from .networks import layers
from .networks.bodies import Mlp, Network, NetworkSetting, as_network
from .optimizing.optimizers import Optimizer
from .optimizing.replicas import Replicas
from .owned import OwnedParts
from .policies.outputs import PolicyOutput
from .policies.policy import Policy
from .policies.sampling import SamplingPolicy
from .policies.spec import PolicySpec, describe
from .randomness import RandomStream, Stream, seeded_initializers
from .types import Body, Inputs, Metrics, Spec, State, Tensor, Variables, Weighted

Correlation = Annotated[float, Rule[float]("at least 0 and below 1", lambda value: 0 <= value < 1)]
MAIN_POLICY = "main"
_log = logging.getLogger(__name__)


def _as_configured(spec: PolicySpec) -> PolicySpec:
    return spec


@dataclasses.dataclass(eq=False, repr=False)
class Agent(Settings, TFAgent):
    """A policy and what improves it: a `TFAgent` whose settings are dataclass fields.

    `train` takes freshly collected experience of shape [envs, time + 1], and returns its numbers
    by summary tag in `LossInfo.extra`. All that it changes is in `state`, as variables by name.

    Attributes:
        policy_network: The body of the network that acts.
        discount: How much less a reward counts for each step that it lies ahead.
        reward_scale: A factor on the rewards that training sees.
        normalize_observations: Whether to centre and scale them by running statistics.
        observation_clip: The bound on normalized observations.
        scale_observation_ranges: Whether to map finite observation ranges to [-1, 1] first.
        noise_correlation: How alike one step's exploration noise is to the next one's. With
            discrete actions, it makes a choice tend to repeat.
        policy_inputs: The keys of a Dict observation that the policy sees. None is all of them.
        value_inputs: Those that the critics see.
        frame_stack: How many of the latest observations the networks see together.
        training_mode: Whether updates call Keras layers with `training=True`, as dropout and batch
            normalization need.
        overrides_optimizer_rate: Whether an optimizer of your own may come with a learning rate or
            a schedule, which the agent's rate then replaces.
    """

    time_step_spec: dataclasses.InitVar[TimeStep]
    action_spec: dataclasses.InitVar[Spec]
    _: dataclasses.KW_ONLY
    seed: int = 0
    replicas: Replicas = dataclasses.field(default_factory=Replicas)
    symmetries: Sequence[dict] = ()
    # From the policy that the settings describe to the one to build, such as a checkpoint's.
    choose_policy: Callable = _as_configured
    policy_network: NetworkSetting = Mlp
    discount: FractionSchedule = 0.99
    reward_scale: Positive = 1.0
    normalize_observations: bool = True
    observation_clip: Positive = 10.0
    scale_observation_ranges: bool = False
    noise_correlation: Correlation = 0.0
    policy_inputs: Sequence[str | Natural] | None = None
    value_inputs: Sequence[str | Natural] | None = None
    frame_stack: FrameCount = 1
    training_mode: bool = True
    overrides_optimizer_rate: bool = False

    _from_caller: ClassVar[Sequence[str]] = (
        "time_step_spec",
        "action_spec",
        "seed",
        "replicas",
        "symmetries",
        "choose_policy",
    )
    supports_replicas: ClassVar[bool] = False
    supports_memory: ClassVar[bool] = False  # Whether it can train a Gru or an Lstm.
    supports_dataset: ClassVar[bool] = False
    needs_dataset: ClassVar[bool] = False
    needs_teacher: ClassVar[bool] = False  # Then it takes the argument `load_teacher`.

    def __post_init__(self, time_step_spec: TimeStep, action_spec: Spec) -> None:  # type: ignore[override]
        super().__post_init__()
        if self.replicas.count > 1 and not self.supports_replicas:
            raise ConfigError(f"{self._kind} cannot train on several replicas; PPO and A2C can.")
        subclasses.check_losses_are_called(type(self))
        self.progress = tf.Variable(0.0, trainable=False)  # The share of the budget that is spent.
        self._collect_random = RandomStream(self.seed, self.replicas.index, Stream.COLLECTING)
        self.random = RandomStream(self.seed, self.replicas.index, Stream.TRAINING)
        self._unrolled_steps = 1  # The length of the sequences in the batch that is being traced.
        self._value_bound = ValueBound(self.replicas)
        # Reading the settings may make a user's layers, which draw seeds. So building starts anew.
        with seeded_initializers(self.seed):
            self.configured_policy = self._policy_spec(time_step_spec.observation, action_spec)
        with seeded_initializers(self.seed):
            self._build_policy()
            self._build_learner()
            self.owned = OwnedParts.made_by(self.build, self)
        self._build_update()
        for note in sorted(self.encoder.image_notes):
            _log.info("%s", note)
        TFAgent.__init__(
            self,
            time_step_spec,
            action_spec,
            self._policy,
            self._make_collect_policy(),
            train_sequence_length=None,
            train_step_counter=tf.Variable(0, dtype=tf.int64, trainable=False),
        )

    # What a subclass of the user's may override or call.

    def build(self) -> None:
        """Makes a subclass's own Keras models and variables, and keeps them in attributes.

        They are seeded by the run, trained by whichever loss uses them, and in every checkpoint.
        """

    def reward_bonus(self, inputs: Inputs, sample: Tensor, next_inputs: Inputs) -> Tensor | None:
        """Returns what to add to the scaled reward of each transition, or None for nothing."""
        return None

    def scheduled(self, schedule: Schedule) -> Tensor:
        """Returns a schedule's value at this point of the run."""
        return value_at(schedule, self.progress)

    @property
    def input_size(self) -> int:
        """The width of `Inputs.vector`."""
        return self.encoder.frames * self.encoder.size

    @property
    def policy_feature_size(self) -> int:
        return self.actor.body.output_size

    def policy_features(self, inputs: Inputs) -> Tensor:
        """Returns what the policy's body makes of a batch's inputs, for a head of a subclass's."""
        if self.group.size > 1:
            raise ConfigError(
                "policy_features cannot go with Env.symmetry, as the body then runs once for each "
                "mirrored observation. Set Env.symmetry = False."
            )
        features, _ = self.actor.features(inputs, self._unrolled_steps, self.training_mode)
        return features

    # What each algorithm provides.

    @abc.abstractmethod
    def _policy_output(self, action_spec: Spec) -> PolicyOutput:
        """Returns the kind of head that it trains, or refuses these actions."""

    def _critic_network(self) -> Network | None:
        """Returns the body of its critics, if they have one of their own."""
        return None

    @abc.abstractmethod
    def _build_learner(self) -> None:
        """Makes the networks that it needs beside the policy's."""

    @abc.abstractmethod
    def _build_update(self) -> None:
        """Makes the optimizers and the compiled update, once all the networks are there."""

    @abc.abstractmethod
    def _make_collect_policy(self) -> SamplingPolicy: ...

    @abc.abstractmethod
    def _trained_networks(self) -> list[Weighted]:
        """Returns those that updates call in training mode."""

    @abc.abstractmethod
    def learn(self, batches: Iterable[Any]) -> Metrics:
        """Takes one update on what a source yields. Its "loss/total" is the `LossInfo`'s loss."""

    @abc.abstractmethod
    def _train_on_fresh(self, experience: Trajectory) -> Metrics:
        """Does for `train` what a source and `learn` do together."""

    # What a source of experience asks.

    def check_experience(self, shape: ExperienceShape) -> None:
        """Refuses to learn from experience of this shape, or at all, before any is collected."""
        self.owned.check_none_made_late(self)

    def trace_update(self, experience: Trajectory) -> None:
        """Traces the update ahead, if `learn` takes experience. This holds only its specs."""

    def make_replay(
        self,
        shape: ExperienceShape,
        score_goals: ScoreGoals | None = None,
        dataset_rows: int | None = None,
    ) -> Replay | None:
        """Returns an empty replay with this agent's settings, or None if it learns on-policy.

        With `dataset_rows`, it is for a dataset of that size and nothing else.
        """
        return None

    # Building.

    @property
    def _kind(self) -> str:
        return type(self).__name__

    def _policy_spec(self, observation_spec: Spec, action_spec: Spec) -> PolicySpec:
        network = as_network(self.policy_network)
        leaves = leaves_of(observation_spec)
        inputs = _default_inputs(leaves) if self.policy_inputs is None else self.policy_inputs
        images = network.image_leaves(_with_keys(leaves, inputs))
        if critic := self._critic_network():
            images += critic.image_leaves(_with_keys(leaves, self.value_inputs))
        image_paths = {leaf.path_text for leaf in images}
        encoding = Encoding(
            frame_stack=self.frame_stack,
            clip=self.observation_clip if self.normalize_observations else None,
            scale_ranges=self.scale_observation_ranges,
            includes_mask=ACTION_MASK in (*(self.policy_inputs or ()), *(self.value_inputs or ())),
            images={
                leaf.path_text: ImageFormat.choose(leaf, leaf.path_text in image_paths)
                for leaf in leaves
                if leaf.is_grid
            },
        )
        return PolicySpec(
            observation_spec,
            action_spec,
            encoding,
            inputs,
            network,
            self._policy_output(action_spec),
            self.symmetries,
            self.noise_correlation,
        )

    def _build_policy(self) -> None:
        spec = self.choose_policy(self.configured_policy)
        self._policy = Policy(spec, f"{self._kind}.policy_inputs")
        self.actor = self._policy.actor
        self.encoder = self._policy.encoder
        self.actions = self._policy.actions
        self.group = self._policy.group
        self.value_view = View.of(self.encoder).only(
            self.value_inputs, f"{self._kind}.value_inputs"
        )
        self._check_memory(self.actor.body)

    def _build_critic_body(self, view: View) -> Body:
        network = self._critic_network()
        assert network
        body = network.build(view.mirrored_by(self.group))
        self._check_memory(body)
        return body

    def _check_memory(self, body: Body) -> None:
        if body.memory_size and not self.supports_memory:
            raise ConfigError(
                f"{self._kind} cannot train a Gru or an Lstm; PPO and A2C can. "
                f"{self._kind}.frame_stack gives a short memory."
            )

    def _make_optimizer(
        self,
        make: Callable[[], object],
        networks: Mapping[str, Weighted],
        max_gradient_norm: float | None = None,
        other_variables: Variables | None = None,
    ) -> Optimizer:
        return Optimizer(
            make,
            networks,
            max_gradient_norm=max_gradient_norm,
            other_variables=other_variables,
            overrides_rate=self.overrides_optimizer_rate,
            check_used=lambda used: subclasses.check_are_stored(used, self.state(), self._kind),
        )

    @property
    def has_convolutions(self) -> bool:
        """Whether any network has a convolution. XLA is slow at those, so updates go without it."""
        return layers.have_convolutions(self.actor, *self._trained_networks())

    # Training.

    def _train(self, experience: Trajectory, weights: Tensor | None = None) -> LossInfo:
        if weights is not None:
            raise ValueError("Antics' agents take no weights.")
        metrics = self._train_on_fresh(experience)
        return LossInfo(metrics.get("loss/total", 0.0), metrics)

    def _reseed_layers(self) -> None:
        """Ties dropout's random numbers to ours, whose state is in the checkpoint."""
        self.random.reseed(layers.random_seeds(*self._trained_networks()))

    # State.

    def state(self) -> State:
        """Returns all that learning changes."""
        return {
            "model": self.model_state(),
            "updates": self.train_step_counter,
            "random": {"collect": self._collect_random.counter, "train": self.random.counter},
            "value_bound": self._value_bound.bound,
        }

    def model_state(self) -> State:
        """Returns what a warm start takes: the policy, the critics and a subclass's own parts."""
        return {**self.policy.state(), **self.critic_state(), "owned": self.owned}

    def critic_state(self) -> State:
        """Returns the critics, and whatever else means something only together with them."""
        return {}

    def describe_critic(self) -> Description:
        """Returns the settings that give the weights in `critic_state` their meaning."""
        return {"network": describe(self._critic_network()), "inputs": describe(self.value_inputs)}

    def policies(self) -> dict[str, tuple[Policy, str]]:
        """Returns each policy that it holds, with the prefix of its arrays in a `snapshot`."""
        policies = {name: (each, f"model/owned/{name}/") for name, each in self.owned.policies()}
        return policies | {MAIN_POLICY: (self.policy, "model/")}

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


def _default_inputs(leaves: Sequence[Leaf]) -> list[Key] | None:
    """A policy sees all but a game's central state, which no agent has once it is deployed."""
    keys = dict.fromkeys(leaf.key for leaf in leaves if not leaf.is_mask)
    if CENTRAL_STATE not in keys:
        return None
    return [key for key in keys if key != CENTRAL_STATE]


def _with_keys(leaves: Sequence[Leaf], keys: Sequence[Key] | None) -> list[Leaf]:
    return [leaf for leaf in leaves if keys is None or leaf.key in keys]
