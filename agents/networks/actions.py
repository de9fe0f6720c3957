"""From a policy's samples to actions within the env's bounds."""

import numpy as np
import tensorflow as tf

from ..types import Spec, Tensor

_HUGE = 1e30  # Envs write "unbounded" as the largest float, too.


class Bounds:
    """A spec's bounds as flat vectors, and the map from [-1, 1] onto those that are closed."""

    def __init__(self, spec: Spec):
        ends = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
        self.low, self.high = (np.broadcast_to(e, spec.shape).ravel().astype("f8") for e in ends)
        self.closed = (self.low > -_HUGE) & (self.high < _HUGE)
        usable = self.closed & (self.low < self.high)
        low, high = np.where(usable, self.low, -1), np.where(usable, self.high, 1)
        self.center, self.radius = (high + low).astype("f4") / 2, (high - low).astype("f4") / 2


class ActionDecoder(Bounds):
    """Maps samples, which are float vectors, to actions.

    A continuous sample spans the bounds from -1 to 1, or is the action itself where a bound is
    open. A discrete one counts choices from 0.
    """

    def __init__(self, spec: Spec):
        super().__init__(spec)
        self._spec = spec
        self.size: int = spec.shape.num_elements()
        self.is_discrete: bool = spec.dtype.is_integer

    @property
    def choices(self) -> np.ndarray:
        return (self.high - self.low + 1).astype(int)

    @property
    def start(self) -> np.ndarray:
        """The sample to begin at: 0, unless that is beyond the one bound of a half-open range."""
        is_outside = ~self.closed & ((self.low > 0) | (self.high < 0))
        inside = np.where(self.low > 0, self.low + 1, self.high - 1)
        return np.where(is_outside, inside, 0).astype(np.float32)

    def __call__(self, sample: Tensor) -> Tensor:
        if self.is_discrete:
            action = sample + self.low.astype("f4")
        else:
            low, high = (np.clip(b, -_HUGE, _HUGE).astype("f4") for b in (self.low, self.high))
            action = tf.minimum(tf.maximum(self.center + self.radius * sample, low), high)
        return tf.cast(tf.reshape(action, [-1, *self._spec.shape]), self._spec.dtype)
