"""Values that change over a run: a number, or [(share of the run, value), ...] joined by lines."""

import itertools
from collections.abc import Sequence
from typing import Annotated

import tensorflow as tf

from ...base.settings import NonNegative, Rule
from ..types import Tensor


def _is_valid(points: Sequence[Sequence[float]]) -> bool:
    if not points or any(len(point) != 2 for point in points):
        return False
    return points[-1][0] <= 1 and all(a[0] < b[0] for a, b in itertools.pairwise(points))


_WORDS = "a list of (share of the run, value) with shares rising from 0 to 1"
Points = Annotated[Sequence[Sequence[float]], Rule(_WORDS, _is_valid)]
Schedule = NonNegative | Annotated[Sequence[Sequence[NonNegative]], Rule(_WORDS, _is_valid)]


def value_at(schedule: Schedule, progress: Tensor) -> Tensor:
    if isinstance(schedule, int | float):
        return tf.constant(schedule, tf.float32)
    value = tf.constant(schedule[0][1], tf.float32)
    for (start, before), (end, after) in itertools.pairwise(schedule):
        share = tf.minimum((progress - start) / (end - start), 1.0)
        value = tf.where(progress > start, (1 - share) * before + share * after, value)
    return value
