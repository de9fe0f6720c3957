"""Streaming statistics, for observations, rewards and value targets alike."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from ..maths.tensors import Tensor, flatten, unflatten
from ..optimizing.replicas import Replicas


class Moments(NamedTuple):
    """In float64, as float32 would lose a small variance beside a large mean."""

    size: Tensor
    mean: Tensor
    m2: Tensor  # The sum of squared deviations from the mean.

    @classmethod
    def of(cls, values: Tensor, mask: Tensor, replicas: Replicas) -> "Moments":
        """Reduces over the leading axes, which `mask` covers, and over the replicas."""
        shape = values.shape[mask.shape.rank :]
        values = tf.reshape(tf.cast(values, tf.float64), [-1, shape.num_elements()])
        mask = tf.reshape(tf.cast(mask, tf.float64), [-1, 1])
        sums = [tf.reduce_sum(mask), tf.reduce_sum(values * mask, 0)]
        size, total = unflatten(replicas.sum(flatten(sums)), sums)
        mean = total / tf.maximum(size, 1.0)
        m2 = replicas.sum(tf.reduce_sum(tf.square(values - mean) * mask, 0))
        return cls(size, tf.reshape(mean, shape), tf.reshape(m2, shape))

    def column(self, index: int) -> "Moments":
        return Moments(self.size, self.mean[index], self.m2[index])

    def merge(self, other: "Moments") -> "Moments":
        size = self.size + other.size
        share, gap = other.size / tf.maximum(size, 1.0), other.mean - self.mean
        m2 = self.m2 + other.m2 + tf.square(gap) * self.size * share
        return Moments(size, self.mean + gap * share, m2)

    @property
    def variance(self) -> Tensor:
        return self.m2 / tf.maximum(self.size, 1.0)

    def standardize(self, values: Tensor) -> Tensor:
        deviation = tf.cast(tf.sqrt(self.variance), tf.float32)
        return (values - tf.cast(self.mean, tf.float32)) / (deviation + 1e-8)


class Normalizer(tf.Module):
    """Scales values by their running statistics. It only clips until it has absorbed some."""

    EPSILON = 1e-8

    def __init__(self, shape: Sequence[int] = (), clip: float | None = None, center: bool = True):
        super().__init__()
        self._clip, self._center = clip, center
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.mean = tf.Variable(tf.zeros(shape, tf.float64), trainable=False)
        self.m2 = tf.Variable(tf.zeros(shape, tf.float64), trainable=False)

    @property
    def moments(self) -> Moments:
        return Moments(tf.cast(self.count, tf.float64), self.mean.value(), self.m2.value())

    def absorb(self, moments: Moments) -> None:
        merged = self.moments.merge(moments)
        self.count.assign(tf.cast(merged.size, tf.int64))
        self.mean.assign(merged.mean)
        self.m2.assign(merged.m2)

    def _shift_and_scale(self) -> tuple[Tensor, Tensor]:
        variance = tf.cast(self.moments.variance, tf.float32)
        scale = tf.where(self.count > 1, tf.sqrt(variance + self.EPSILON), 1.0)
        return tf.cast(self.mean, tf.float32) if self._center else 0.0, scale

    def normalize(self, values: Tensor) -> Tensor:
        shift, scale = self._shift_and_scale()
        values = (values - shift) / scale
        return values if self._clip is None else tf.clip_by_value(values, -self._clip, self._clip)

    def denormalize(self, values: Tensor) -> Tensor:
        shift, scale = self._shift_and_scale()
        return values * scale + shift

    def state(self) -> dict[str, tf.Variable]:
        return {"count": self.count, "mean": self.mean, "m2": self.m2}
