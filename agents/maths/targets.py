"""What an off-policy critic is fitted to. Values are vectors, with one number per row."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from ..types import Tensor
from .tensors import check_same_shape


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """`discount` is 0 where the task ended (Sutton and Barto, 2018, chapter 6)."""
    check_same_shape(reward, discount, next_value)
    return reward + discount * next_value


def lowest(values: Sequence[Tensor]) -> Tensor:
    """Clipped double Q-learning (Fujimoto et al., 2018)."""
    check_same_shape(*values)
    return functools.reduce(tf.minimum, values)


def smoothed_action(action: Tensor, noise: Tensor, scale: float, clip: float) -> Tensor:
    """Target policy smoothing (Fujimoto et al., 2018), for actions in [-1, 1]."""
    check_same_shape(action, noise)
    return tf.clip_by_value(action + tf.clip_by_value(scale * noise, -clip, clip), -1, 1)


def soft_value(q: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """The value of a sampled action with the worth of the entropy (Haarnoja et al., 2018)."""
    check_same_shape(q, log_prob)
    return q - temperature * log_prob


def polyak_average(slow: Tensor, fast: Tensor, rate: float) -> Tensor:
    """The soft update of a target network (Lillicrap et al., 2016)."""
    check_same_shape(slow, fast)
    return (1 - rate) * slow + rate * fast
