"""Heads: a dense layer on a body's features, and what its outputs mean."""

import dataclasses
import math
from typing import Annotated

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import Positive, Settings, configurable, whole_number
from ..maths.distributions import (
    IMPOSSIBLE,
    Categorical,
    EpsilonGreedy,
    Gaussian,
    Mixed,
    SquashedGaussian,
)
from ..types import Density, Head, Nest, Tensor
from .actions import ActionDecoder
from .layers import BuiltLayer, Composite, Initializer, dense
from .symmetry import Group

OFF_POLICY_GAIN = 3**-0.5  # With "fan_in", the variance of PyTorch's default.
Quantiles = Annotated[int, whole_number(1, 256)]


@configurable
@dataclasses.dataclass
class PolicyHead(Settings):
    """The last layer of an on-policy agent's policy.

    Attributes:
        initial_log_std: Where the noise starts, on a scale where the action bounds are ±1.
        squash_mean: Whether the mean goes through tanh.
        initializer: Of the layer's weights.
        gain: The size of the initial weights.
    """

    initial_log_std: float = 0.0
    squash_mean: bool = False
    initializer: Initializer = "orthogonal"
    gain: Positive = 0.01

    def make(self, features: int, actions: ActionDecoder, group: Group) -> Head[Density]:
        if actions.is_discrete:
            return CategoricalHead(features, actions.choices, self)
        if self.squash_mean and np.abs(actions.start).max() >= 2:
            raise ConfigError(
                "PolicyHead.squash_mean keeps an action with an open bound within ±1, which is "
                "outside this env's action space. Set it to False."
            )
        continuous = GaussianHead(features, actions.start, self, group)
        if not len(actions.choices):
            return continuous
        return MixedHead(continuous, CategoricalHead(features, actions.choices, self))


class GaussianHead(BuiltLayer):
    """Its log-std is a free vector, the same in every state."""

    def __init__(self, features: int, start: np.ndarray, settings: PolicyHead, group: Group):
        super().__init__(dense(len(start), settings.initializer, settings.gain), features)
        self._squash_mean, self._group = settings.squash_mean, group
        if not settings.squash_mean:
            self.weights[-1].assign(start / math.sqrt(group.size))
        self.log_std = tf.Variable(tf.fill([len(start)], settings.initial_log_std), name="log_std")
        self._names = (*self._names, "log_std")
        self.weights = self.trainable = (*self.weights, self.log_std)

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Gaussian:
        mean = self._group.action(self.apply(features))
        log_std = self._group.spread(self._group.repeated(self.log_std[None]))
        return Gaussian(tf.tanh(mean) if self._squash_mean else mean, log_std + tf.zeros_like(mean))


class CategoricalHead(BuiltLayer):
    def __init__(self, features: int, choices: np.ndarray, settings: PolicyHead):
        self._exists = np.arange(choices.max()) < choices[:, None]
        super().__init__(dense(self._exists.size, settings.initializer, settings.gain), features)

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Categorical:
        logits = tf.reshape(self.apply(features), [-1, *self._exists.shape])
        valid = tf.constant(self._exists, tf.float32)
        if tf.is_tensor(action_mask):
            places = np.cumsum(self._exists).reshape(self._exists.shape) - 1
            valid *= tf.gather(tf.cast(action_mask, tf.float32), places, axis=1)
        return Categorical(tf.nn.log_softmax(logits + IMPOSSIBLE * (1 - valid)))


class MixedHead(Composite):
    def __init__(self, continuous: GaussianHead, discrete: CategoricalHead):
        super().__init__({"continuous": continuous, "discrete": discrete})
        self._continuous, self._discrete = continuous, discrete

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Mixed:
        return Mixed(self._continuous(features), self._discrete(features, action_mask))


class DeterministicHead(BuiltLayer):
    """Its distribution is only for exploring: fixed noise around an action in [-1, 1]."""

    def __init__(self, features: int, size: int, noise: float, group: Group):
        super().__init__(dense(size, "fan_in", OFF_POLICY_GAIN), features)
        self._log_std, self._group = math.log(noise), group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Gaussian:
        return Gaussian(tf.tanh(self._group.action(self.apply(features))), self._log_std)


class SquashedHead(BuiltLayer):
    def __init__(self, features: int, size: int, mean_clip: float | None, group: Group):
        super().__init__(dense(2 * size, "fan_in", OFF_POLICY_GAIN), features)
        self._mean_clip, self._group = mean_clip, group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> SquashedGaussian:
        mean, log_std = tf.split(self.apply(features), 2, axis=-1)
        mean, log_std = self._group.action(mean), self._group.spread(log_std)
        if self._mean_clip:
            mean = tf.clip_by_value(mean, -self._mean_clip, self._mean_clip)
        return SquashedGaussian(mean, tf.clip_by_value(log_std, -20.0, 2.0))


class ValueHead(BuiltLayer):
    def __init__(self, features: int, group: Group, initializer: Initializer, gain: float = 1.0):
        super().__init__(dense(1, initializer, gain), features)
        self._group = group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Tensor:
        return self._group.value(self.apply(features))[:, 0]


class QuantileHead(BuiltLayer):
    def __init__(self, features: int, quantiles: int, group: Group):
        super().__init__(dense(quantiles, "fan_in", OFF_POLICY_GAIN), features)
        self._group = group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Tensor:
        return self._group.value(self.apply(features))


class QHead(BuiltLayer):
    """Its `shape` is the options and the quantiles of each. A mean is a single quantile."""

    def __init__(self, features: int, shape: tuple[int, int], dueling: bool, epsilon: tf.Variable):
        self._shape, self._is_dueling = (shape[0] + dueling, shape[1]), dueling
        super().__init__(dense(math.prod(self._shape), "fan_in", OFF_POLICY_GAIN), features)
        self._epsilon = lambda: epsilon  # A closure, so that an export leaves it out.

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> EpsilonGreedy:
        values = tf.reshape(self.apply(features), [-1, *self._shape])
        if self._is_dueling:  # Wang et al., 2016.
            advantages = values[:, 1:]
            values = values[:, :1] + advantages - tf.reduce_mean(advantages, 1, keepdims=True)
        is_valid = action_mask if tf.is_tensor(action_mask) else tf.ones_like(values[..., 0])
        return EpsilonGreedy(values, tf.cast(is_valid, tf.float32), self._epsilon())
