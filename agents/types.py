"""The names and interfaces that all the agents share."""

from collections.abc import Mapping
from typing import Protocol, Self, TypeAlias, TypeVar

import tensorflow as tf
from tf_agents.typing import types

Tensor: TypeAlias = tf.Tensor
Nest: TypeAlias = types.NestedTensor  # Tensors in dicts and tuples, at any depth.
Spec: TypeAlias = types.NestedTensorSpec
Metrics: TypeAlias = dict[str, Tensor]  # Scalars, by summary tag.
Output = TypeVar("Output", covariant=True)


class HasState(Protocol):
    def state(self) -> "State": ...


# Variables by name, at any depth. The names are those of the arrays in a checkpoint.
State: TypeAlias = Mapping[str, "tf.Variable | State | HasState | None"]


class Distribution(Protocol):
    """Over samples of shape [..., size]."""

    def mode(self) -> Tensor: ...

    def sample(self, noise: Tensor) -> Tensor:
        """Turns standard normal noise of the sample's shape into a sample."""


class Density(Distribution, Protocol):
    """What a policy gradient needs of a distribution. Each method gives one number per row."""

    def log_prob(self, sample: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...

    def kl(self, other: Self) -> Tensor:
        """Returns KL(self ‖ other)."""

    def fisher_times(self, change: Self) -> Self:
        """Multiplies a change of the parameters by their Fisher matrix."""


class Weighted(HasState, Protocol):
    weights: tuple[tf.Variable, ...]
    trainable: tuple[tf.Variable, ...]


class Body(Weighted, Protocol):
    """Maps inputs of [batch, time, ...] to features of [batch, time, `output_size`]."""

    output_size: int
    state_spec: Spec  # Of what it carries from one step to the next. () if nothing.

    def __call__(
        self, inputs: Nest, state: Nest, is_first: Tensor, *, training: bool
    ) -> tuple[Tensor, Nest]:
        """`is_first` marks the steps that begin an episode. It also returns its last state."""


class Head(Weighted, Protocol[Output]):
    """Maps features of [batch, size] to a distribution over actions, or to values."""

    def __call__(self, features: Tensor, action_mask: Tensor | None = None) -> Output: ...
