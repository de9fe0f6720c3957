"""Values as a classification over evenly spaced bins (HL-Gauss; Farebrother et al., 2024)."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from ..types import Tensor

_BLUR = 0.75  # The deviation of the Gaussian around a target, in bins.


@dataclasses.dataclass(frozen=True)
class Bins:
    """`count` bins, whose centres go from -`limit` to `limit`."""

    count: int
    limit: float

    @property
    def _centres(self) -> np.ndarray:
        return np.linspace(-self.limit, self.limit, self.count, dtype=np.float32)

    def mean(self, logits: Tensor) -> Tensor:
        """Returns the value that each row of logits expects."""
        return tf.reduce_sum(tf.nn.softmax(logits) * self._centres, -1)

    def histogram(self, target: Tensor) -> Tensor:
        """Returns each bin's share of a Gaussian around each target. The end bins get its tails."""
        width = 2 * self.limit / (self.count - 1)
        inner_edges = self._centres[1:] - width / 2
        distances = (inner_edges - target[:, None]) / (_BLUR * width)
        below_edges = 0.5 * (1 + tf.math.erf(distances / math.sqrt(2)))
        below_upper_edge = tf.pad(below_edges, [[0, 0], [0, 1]], constant_values=1)
        below_lower_edge = tf.pad(below_edges, [[0, 0], [1, 0]])
        return below_upper_edge - below_lower_edge

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        return -tf.reduce_sum(self.histogram(target) * tf.nn.log_softmax(logits), -1)
