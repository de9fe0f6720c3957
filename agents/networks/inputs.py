"""The two ends of a policy: observations to one vector, and network outputs to actions."""

import functools
import logging
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util.nest import flatten_up_to

from ..maths.tensors import Nest, Tensor
from .normalizers import Normalizer

_log = logging.getLogger(__name__)
_HUGE = 1e30  # Envs write "unbounded" as the largest float, too.


def _bounds(spec: Any) -> tuple[np.ndarray, np.ndarray]:
    low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
    low, high = (np.broadcast_to(bound, spec.shape).ravel() for bound in (low, high))
    return low.astype(np.float64), high.astype(np.float64)


def _center_and_radius(spec: Any) -> tuple[np.ndarray, np.ndarray, bool]:
    """Returns the map from [-1, 1] to the bounds (none where they are open), and if all close."""
    low, high = _bounds(spec)
    closed = (low > -_HUGE) & (high < _HUGE)
    usable = closed & (low < high)
    low, high = np.where(usable, low, -1), np.where(usable, high, 1)
    return (high + low).astype("f4") / 2, (high - low).astype("f4") / 2, bool(closed.all())


def _is_category(spec: Any) -> bool:
    return spec.shape.rank == 0 and spec.dtype in (tf.int32, tf.int64) and hasattr(spec, "minimum")


def flat_size(spec: Nest) -> int:
    """A category takes one column for each of its values."""
    return sum(
        int(leaf.maximum - leaf.minimum + 1) if _is_category(leaf) else leaf.shape.num_elements()
        for leaf in tf.nest.flatten(spec)
    )


class ObservationEncoder(tf.Module):
    """Joins the parts of an observation into a vector, in the order of their sorted keys."""

    def __init__(self, spec: Nest, scale_ranges: bool, clip: float | None):
        super().__init__()
        self._specs = tuple(tf.nest.flatten(spec))
        self._leaves = functools.partial(flatten_up_to, spec, check_types=False)
        self._scale_ranges = scale_ranges
        self.size = flat_size(spec)
        self.normalizer = Normalizer([self.size], clip)
        if scale_ranges and not all(_center_and_radius(leaf)[2] for leaf in self._specs):
            _log.info("Not scaling the infinite range of the observations.")

    def flatten(self, observation: Nest) -> Tensor:
        """Returns [batch, size], with all leading axes merged into one."""
        columns = []
        for value, spec in zip(self._leaves(observation), self._specs, strict=True):
            if _is_category(spec):
                categories = np.arange(spec.minimum, spec.maximum + 1, dtype=spec.minimum.dtype)
                columns.append(tf.cast(tf.reshape(value, [-1, 1]) == categories, tf.float32))
                continue
            column = tf.reshape(tf.cast(value, tf.float32), [-1, flat_size(spec)])
            if self._scale_ranges:
                center, radius, _ = _center_and_radius(spec)
                column = (column - center) / radius
            columns.append(column)
        return tf.concat(columns, -1)

    def __call__(self, observation: Nest) -> Tensor:
        return self.normalizer.normalize(self.flatten(observation))


class ActionDecoder:
    """Maps samples, which are float vectors, to actions.

    A continuous sample spans the bounds from -1 to 1. A discrete one counts choices from 0.
    """

    def __init__(self, spec: Any):
        self._spec = spec
        self._low, self._high = _bounds(spec)
        self.size: int = spec.shape.num_elements()
        self.is_discrete: bool = spec.dtype.is_integer
        self.center, self.radius, self.is_bounded = _center_and_radius(spec)

    @property
    def choices(self) -> np.ndarray:
        return (self._high - self._low + 1).astype(int)

    def __call__(self, sample: Tensor) -> Tensor:
        if self.is_discrete:
            action = sample + np.float32(self._low)
        else:
            low, high = (np.float32(np.clip(b, -_HUGE, _HUGE)) for b in (self._low, self._high))
            action = tf.minimum(tf.maximum(self.center + self.radius * sample, low), high)
        return tf.cast(tf.reshape(action, [-1, *self._spec.shape]), self._spec.dtype)
