"""Heads: a dense layer on a body's features, and what its outputs mean."""

import math

import keras
import numpy as np
import tensorflow as tf

from ..encoding.symmetry import SymmetryGroup
from ..maths.distributions import (
    IMPOSSIBLE,
    Categorical,
    EpsilonGreedy,
    Gaussian,
    Mixed,
    SquashedGaussian,
)
from ..types import Nest, Tensor, Weighted
from .layers import BuiltLayer, Composite, Initializer, dense

OFF_POLICY_GAIN = 3**-0.5  # With "fan_in", the variance of PyTorch's default.
_LOG_STD_RANGE = (-20.0, 2.0)


class GaussianHead(BuiltLayer):
    """Its log-std is a free vector, the same in every state."""

    def __init__(
        self,
        layer: keras.layers.Dense,
        features: int,
        initial_mean: np.ndarray,
        initial_log_std: float,
        squash_mean: bool,
        group: SymmetryGroup,
    ):
        super().__init__(layer, features)
        self._squash_mean = squash_mean
        self._group = group
        if not squash_mean:
            _, bias = self.weights
            bias.assign(initial_mean / math.sqrt(group.size))
        self.log_std = tf.Variable(tf.fill([len(initial_mean)], initial_log_std), name="log_std")
        self._names = (*self._names, "log_std")
        self.weights = (*self.weights, self.log_std)
        self.trainable = self.weights

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Gaussian:
        mean = self._group.combine_actions(self.apply(features))
        if self._squash_mean:
            mean = tf.tanh(mean)
        log_std = self._group.combine_log_stds(self._group.repeat(self.log_std[None]))
        return Gaussian(mean, log_std + tf.zeros_like(mean))


def keep_noise_above(head: Weighted, least_std: float) -> None:
    """Raises a head's free log-std, if it has one, to this floor."""
    for weight in head.weights:
        if "log_std" in weight.name:
            weight.assign(tf.maximum(weight, math.log(least_std)))


class CategoricalHead(BuiltLayer):
    """Independent choices. Each gets as many logits as the one with the most options."""

    def __init__(self, features: int, choices: np.ndarray, initializer: Initializer, gain: float):
        is_option = np.arange(choices.max()) < choices[:, None]
        super().__init__(dense(is_option.size, initializer, gain), features)
        self._is_option = is_option

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Categorical:
        logits = tf.reshape(self.apply(features), [-1, *self._is_option.shape])
        is_valid = tf.constant(self._is_option, tf.float32)
        if tf.is_tensor(action_mask):
            # A mask has no entries for the padding.
            places_in_mask = np.cumsum(self._is_option).reshape(self._is_option.shape) - 1
            is_valid *= tf.gather(tf.cast(action_mask, tf.float32), places_in_mask, axis=1)
        return Categorical(tf.nn.log_softmax(logits + IMPOSSIBLE * (1 - is_valid)))


class MixedHead(Composite):
    """For actions that have both continuous and discrete entries."""

    def __init__(self, continuous: GaussianHead, discrete: CategoricalHead):
        super().__init__({"continuous": continuous, "discrete": discrete})
        self._continuous = continuous
        self._discrete = discrete

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Mixed:
        return Mixed(self._continuous(features), self._discrete(features, action_mask))


class DeterministicHead(BuiltLayer):
    """An action in [-1, 1]. Its distribution is only for exploring, with fixed noise."""

    def __init__(self, features: int, size: int, noise: float, group: SymmetryGroup):
        super().__init__(dense(size, "fan_in", OFF_POLICY_GAIN), features)
        self._log_std = math.log(noise)
        self._group = group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Gaussian:
        action = tf.tanh(self._group.combine_actions(self.apply(features)))
        return Gaussian(action, self._log_std)


class SquashedHead(BuiltLayer):
    """The tanh of a Gaussian whose mean and log-std both depend on the state."""

    def __init__(self, features: int, size: int, mean_clip: float | None, group: SymmetryGroup):
        super().__init__(dense(2 * size, "fan_in", OFF_POLICY_GAIN), features)
        self._mean_clip = mean_clip
        self._group = group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> SquashedGaussian:
        mean, log_std = tf.split(self.apply(features), 2, axis=-1)
        mean = self._group.combine_actions(mean)
        log_std = self._group.combine_log_stds(log_std)
        if self._mean_clip:
            mean = tf.clip_by_value(mean, -self._mean_clip, self._mean_clip)
        return SquashedGaussian(mean, tf.clip_by_value(log_std, *_LOG_STD_RANGE))


class ValueHead(BuiltLayer):
    """One value for each row."""

    def __init__(
        self, features: int, group: SymmetryGroup, initializer: Initializer, gain: float = 1.0
    ):
        super().__init__(dense(1, initializer, gain), features)
        self._group = group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Tensor:
        return self._group.combine_values(self.apply(features))[:, 0]


class VectorHead(BuiltLayer):
    """A distribution of the return, as [rows, size]: its quantiles, or the logits of its bins."""

    def __init__(self, features: int, size: int, group: SymmetryGroup):
        super().__init__(dense(size, "fan_in", OFF_POLICY_GAIN), features)
        self._group = group

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> Tensor:
        return self._group.combine_values(self.apply(features))


class QHead(BuiltLayer):
    """The return of each option of one discrete action, as quantiles. A mean is a single one."""

    def __init__(
        self, features: int, options: int, quantiles: int, dueling: bool, epsilon: tf.Variable
    ):
        outputs = options + 1 if dueling else options  # The state's own value comes first.
        super().__init__(dense(outputs * quantiles, "fan_in", OFF_POLICY_GAIN), features)
        self._shape = (outputs, quantiles)
        self._is_dueling = dueling
        self._epsilon = lambda: epsilon  # A closure, so that an export leaves it out.

    def __call__(self, features: Tensor, action_mask: Nest = ()) -> EpsilonGreedy:
        values = tf.reshape(self.apply(features), [-1, *self._shape])
        if self._is_dueling:  # Wang et al., 2016.
            advantages = values[:, 1:]
            values = values[:, :1] + advantages - tf.reduce_mean(advantages, 1, keepdims=True)
        is_valid = action_mask if tf.is_tensor(action_mask) else tf.ones_like(values[..., 0])
        return EpsilonGreedy(values, tf.cast(is_valid, tf.float32), self._epsilon())
