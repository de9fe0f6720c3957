"""What every agent shares, and what the train loop asks of it."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo, TFAgent
from tf_agents.trajectories import Trajectory

from ..base.errors import ConfigError
from ..base.settings import Positive, Rule, Settings
from .maths.schedules import Schedule, value_at
from .maths.tensors import Metrics, Tensor
from .networks.inputs import ActionDecoder, ObservationEncoder
from .networks.normalizers import Moments
from .optimizing.replicas import Replicas
from .policies import CollectPolicy, Policy
from .randomness import RandomStream, seeded_initializers

Correlation = Annotated[float, Rule("at least 0 and below 1", lambda value: 0 <= value < 1)]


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

    time_step_spec: dataclasses.InitVar[Any]
    action_spec: dataclasses.InitVar[Any]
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

    def __post_init__(self, time_step_spec: Any, action_spec: Any) -> None:  # type: ignore[override]
        super().__post_init__()
        if self.replicas.count > 1 and not self.distributable:
            raise ConfigError(
                f"{type(self).__name__} cannot train on several replicas; PPO and A2C can."
            )
        discounts = [self.discount] if isinstance(self.discount, float) else self.discount
        if max(d if isinstance(d, float) else d[1] for d in discounts) > 1:
            raise ConfigError(f"{type(self).__name__}.discount must be from 0 to 1.")
        self.progress = tf.Variable(0.0, trainable=False)  # The share of the budget that is spent.
        self.encoder = ObservationEncoder(
            time_step_spec.observation,
            self.scale_observation_ranges,
            self.observation_clip if self.normalize_observations else None,
        )
        self.replay: Any = None  # An off-policy agent's `ReplayBuffer`, once it is connected.
        self.actions = ActionDecoder(action_spec)
        self._collect_random = RandomStream(self.seed, self.replicas.index, 0)
        self._train_random = RandomStream(self.seed, self.replicas.index, 1)
        self._acts_at_random: Any = None  # A variable, in an agent that starts at random.
        with seeded_initializers(self.seed):
            self.actor: Any = self._build()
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
    def _build(self) -> Callable[[Tensor], Any]:
        """Makes the networks and optimizers. Returns the actor, which maps encoded observations
        to a distribution."""

    @abc.abstractmethod
    def _update(self, experience: Trajectory) -> Metrics:
        """Learns from fresh experience. "loss/total" in the result is the `LossInfo`'s loss."""

    def _train(self, experience: Trajectory, weights: Tensor = None) -> LossInfo:
        if weights is not None:
            raise ValueError("Antics' agents take no weights.")
        metrics = self._update(experience)
        return LossInfo(metrics.get("loss/total", 0.0), metrics)

    def connect(self, env_count: int, score_goals: Callable | None, check_fits: Callable) -> None:
        """Is told of the environment before training, and may refuse it.

        Args:
            env_count: The size of the experience's first axis.
            score_goals: Maps achieved and desired goals to rewards and terminations.
            check_fits: Takes a number of bytes and what they are for, and raises if too many.
        """

    def _absorb(self, flat_observations: Tensor, valid: Tensor) -> None:
        if self.normalize_observations:
            self.encoder.normalizer.absorb(Moments.of(flat_observations, valid, self.replicas))

    def _now(self, schedule: Any) -> Tensor:
        return value_at(schedule, self.progress)

    def state(self) -> dict[str, Any]:
        """Returns all that learning changes: variables, and objects that have a `state`.

        The names are those of the arrays in a checkpoint. "model" is what `--init_from` takes.
        """
        return {
            "model": {"observations": self.encoder.normalizer, "actor": self.actor},
            "updates": self.train_step_counter,
            "random": {
                "collect": self._collect_random.counter,
                "train": self._train_random.counter,
            },
        }

    def named_variables(self) -> dict[str, tf.Variable]:
        return dict(_walk("", self.state()))

    def snapshot(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(each.numpy()) for name, each in self.named_variables().items()}

    def restore(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
        """Sets all the variables whose names start with `prefix`, or refuses and sets none."""
        if misfits := self.misfits(arrays, prefix):
            more = f", and {len(misfits) - 3} more" if len(misfits) > 3 else ""
            raise ConfigError(
                f"The checkpoint does not fit this agent: {'; '.join(misfits[:3])}{more}."
            )
        for name, variable in self.named_variables().items():
            if name.startswith(prefix):
                variable.assign(arrays[name])

    def after_warm_start(self) -> None:
        """Brings whatever derives from the model in line, once that alone has been restored."""

    def misfits(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> list[str]:
        ours = {name: tuple(each.shape) for name, each in self.named_variables().items()}
        stored = {name: array.shape for name, array in arrays.items()}
        return [
            f"{name} is {stored.get(name, 'absent')} there and {ours.get(name, 'absent')} here"
            for name in ours | stored
            if name.startswith(prefix) and ours.get(name) != stored.get(name)
        ]

    def count_trainable(self) -> int:
        model = [variable for _, variable in _walk("", self.state()["model"])]
        return sum(variable.shape.num_elements() for variable in model if variable.trainable)

    def log_lines(self, metrics: dict[str, float]) -> list[str]:
        """Returns what the log says of an update."""
        return [", ".join(f"{tag}: {value:.4g}" for tag, value in sorted(metrics.items()))]


def _walk(prefix: str, node: Any) -> Iterator[tuple[str, tf.Variable]]:
    if isinstance(node, tf.Variable):
        yield prefix.rstrip("/"), node
    elif node is not None:
        for name, child in (node if isinstance(node, dict) else node.state()).items():
            yield from _walk(f"{prefix}{name}/", child)
