"""Losses that are pure functions of arrays. Each returns one number per row."""

import tensorflow as tf

from .tensors import Tensor


def value_error(value: Tensor, target: Tensor, old_value: Tensor, clip: float | None) -> Tensor:
    """The squared error. With `clip`, moving further than that from the old value gains nothing."""
    error = tf.square(value - target)
    if clip is None:
        return error
    clipped = old_value + tf.clip_by_value(value - old_value, -clip, clip)
    return tf.maximum(error, tf.square(clipped - target))


def bounds_excess(mean: Tensor, bound: float = 1.1) -> Tensor:
    """The squared distance by which a mean action lies outside ±`bound`."""
    return tf.reduce_sum(tf.square(tf.nn.relu(tf.abs(mean) - bound)), -1)
