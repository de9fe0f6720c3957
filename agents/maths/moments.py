"""The count, mean and variance of a stream (Chan et al., 1979)."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from ..types import Tensor
from .tensors import flatten, unflatten


class Moments(NamedTuple):
    """In float64, as float32 would lose a small variance beside a large mean."""

    size: Tensor
    mean: Tensor
    m2: Tensor  # The sum of squared deviations from the mean.

    @classmethod
    def of(
        cls, values: Tensor, mask: Tensor, over_replicas: Callable[[Tensor], Tensor] = tf.identity
    ) -> "Moments":
        """Reduces over the leading axes, which `mask` covers, and sums over the replicas."""
        shape = values.shape[mask.shape.rank :]
        values = tf.reshape(tf.cast(values, tf.float64), [-1, shape.num_elements()])
        mask = tf.reshape(tf.cast(mask, tf.float64), [-1, 1])
        sums = [tf.reduce_sum(mask), tf.reduce_sum(values * mask, 0)]
        size, total = unflatten(over_replicas(flatten(sums)), sums)
        mean = total / tf.maximum(size, 1.0)
        m2 = over_replicas(tf.reduce_sum(tf.square(values - mean) * mask, 0))
        return cls(size, tf.reshape(mean, shape), tf.reshape(m2, shape))

    def column(self, index: int) -> "Moments":
        return Moments(self.size, self.mean[index], self.m2[index])

    def merge(self, other: "Moments") -> "Moments":
        size = self.size + other.size
        share = other.size / tf.maximum(size, 1.0)
        gap = other.mean - self.mean
        m2 = self.m2 + other.m2 + tf.square(gap) * self.size * share
        return Moments(size, self.mean + gap * share, m2)

    @property
    def variance(self) -> Tensor:
        return self.m2 / tf.maximum(self.size, 1.0)

    @property
    def deviation(self) -> Tensor:
        """In float32, as the values are."""
        return tf.cast(tf.sqrt(self.variance), tf.float32)

    def standardize(self, values: Tensor, least_deviation: Tensor | float = 0.0) -> Tensor:
        deviation = tf.maximum(self.deviation, least_deviation)
        return (values - tf.cast(self.mean, tf.float32)) / (deviation + 1e-8)
