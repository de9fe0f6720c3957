"""From a policy's samples to actions within the env's bounds."""

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from ..types import Nest, Spec, Tensor

_HUGE = 1e30  # Envs write "unbounded" as the largest float, too.


class Bounds:
    """The bounds of specs as flat vectors, and the map from [-1, 1] onto those that are closed."""

    def __init__(self, *specs: Spec):
        self.low, self.high = (
            np.concatenate(
                [[], *(np.broadcast_to(getattr(s, end, far), s.shape).ravel() for s in specs)]
            )
            for end, far in (("minimum", -np.inf), ("maximum", np.inf))
        )
        self.closed = (self.low > -_HUGE) & (self.high < _HUGE)
        usable = self.closed & (self.low < self.high)
        low, high = np.where(usable, self.low, -1), np.where(usable, self.high, 1)
        self.center, self.radius = (high + low).astype("f4") / 2, (high - low).astype("f4") / 2


class ActionDecoder(Bounds):
    """Maps samples, which are float vectors, to actions. Its bounds are the continuous ones'.

    A sample's continuous entries come first. Each spans its bounds from -1 to 1, or is the action
    itself where a bound is open. The discrete entries count choices from 0.
    """

    def __init__(self, spec: Spec):
        self._spec, leaves = spec, tf.nest.flatten(spec)
        super().__init__(*(leaf for leaf in leaves if not leaf.dtype.is_integer))
        self._discrete = Bounds(*(leaf for leaf in leaves if leaf.dtype.is_integer))
        self.choices = (self._discrete.high - self._discrete.low + 1).astype(int)
        self.size = len(self.low) + len(self.choices)
        self.is_discrete = not len(self.low)

    @property
    def start(self) -> np.ndarray:
        """The sample to begin at: 0, unless that is beyond the one bound of a half-open range."""
        is_outside = ~self.closed & ((self.low > 0) | (self.high < 0))
        inside = np.where(self.low > 0, self.low + 1, self.high - 1)
        return np.where(is_outside, inside, 0).astype(np.float32)

    def __call__(self, sample: Tensor) -> Nest:
        count, flat = len(self.low), {}
        if count:
            low, high = (np.clip(b, -_HUGE, _HUGE).astype("f4") for b in (self.low, self.high))
            scaled = self.center + self.radius * _part(sample, 0, count)
            flat[False] = tf.minimum(tf.maximum(scaled, low), high)
        if len(self.choices):
            flat[True] = _part(sample, count, self.size) + self._discrete.low.astype("f4")
        actions, starts = [], dict.fromkeys(flat, 0)
        for leaf in tf.nest.flatten(self._spec):
            start = starts[kind := leaf.dtype.is_integer]
            starts[kind] += leaf.shape.num_elements()
            action = tf.reshape(_part(flat[kind], start, starts[kind]), [-1, *leaf.shape])
            actions.append(tf.cast(action, leaf.dtype))
        return tf.nest.pack_sequence_as(self._spec, actions)

    def encode(self, action: Nest) -> np.ndarray:
        """Returns the samples that give a batch of actions."""
        parts: dict[bool, list[np.ndarray]] = {False: [], True: []}
        for leaf, values in zip(tf.nest.flatten(self._spec), tf.nest.flatten(action), strict=True):
            parts[leaf.dtype.is_integer].append(np.reshape(values, (len(values), -1)))
        shift = np.concatenate([self.center, self._discrete.low])
        scale = np.concatenate([self.radius, np.ones(len(self.choices))])
        return ((np.hstack(parts[False] + parts[True]) - shift) / scale).astype(np.float32)

    def clip(self, sample: Tensor) -> Tensor:
        """Keeps the entries with closed bounds within ±1, as the env gets them."""
        most = np.append(np.where(self.closed, 1, np.inf), self.choices).astype(np.float32)
        return tf.maximum(tf.minimum(sample, most), -most)

    def check_mask(self, mask: Tensor) -> None:
        firsts = np.cumsum(self.choices) - self.choices
        if not (possible := np.logical_or.reduceat(np.asarray(mask), firsts, axis=1)).all():
            row = np.argwhere(~possible)[0, 0]
            raise ConfigError(f"The action mask of observation {row} allows no valid action.")


def _part(rows: Tensor, start: int, stop: int) -> Tensor:
    return rows if stop - start == rows.shape[-1] else rows[:, start:stop]
