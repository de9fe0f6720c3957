"""What an off-policy critic is fitted to. A value is one number per row, or its quantiles."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from ..types import Tensor
from .tensors import check_same_shape


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """`discount` is 0 where the task ended (Sutton and Barto, 2018, chapter 6)."""
    return _for_each(reward, next_value) + _for_each(discount, next_value) * next_value


def _for_each(vector: Tensor, values: Tensor) -> Tensor:
    """Lines one number per row up with values, which may be quantiles."""
    has_quantiles = len(values.shape) == 2
    check_same_shape(vector, values[:, 0] if has_quantiles else values)
    return vector[:, None] if has_quantiles else vector


def lowest(values: Sequence[Tensor]) -> Tensor:
    """Clipped double Q-learning (Fujimoto et al., 2018)."""
    check_same_shape(*values)
    return functools.reduce(tf.minimum, values)


def truncated_quantiles(values: Sequence[Tensor], dropped: int) -> Tensor:
    """Pools the critics' quantiles, less the highest `dropped` of each (Kuznetsov et al., 2020)."""
    check_same_shape(*values)
    pooled = tf.concat(list(values), 1)
    return -tf.math.top_k(-pooled, pooled.shape[1] - dropped * len(values)).values


def smoothed_action(action: Tensor, noise: Tensor, scale: float, clip: float) -> Tensor:
    """Target policy smoothing (Fujimoto et al., 2018), for actions in [-1, 1]."""
    check_same_shape(action, noise)
    return tf.clip_by_value(action + tf.clip_by_value(scale * noise, -clip, clip), -1, 1)


def soft_value(q: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """The value of a sampled action with the worth of the entropy (Haarnoja et al., 2018)."""
    return q - temperature * _for_each(log_prob, q)


def polyak_average(slow: Tensor, fast: Tensor, rate: float) -> Tensor:
    """The soft update of a target network (Lillicrap et al., 2016)."""
    check_same_shape(slow, fast)
    return (1 - rate) * slow + rate * fast
