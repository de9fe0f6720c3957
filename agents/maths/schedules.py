"""Values that change over a run: a number, or [(share of the run, value), ...] joined by lines."""

import itertools
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import tensorflow as tf

from ...base.settings import Fraction, NonNegative, Rule
from ..types import Tensor


def _is_valid(points: Sequence[Sequence[float]]) -> bool:
    if not points or any(len(point) != 2 for point in points):
        return False
    shares = [share for share, _ in points]
    are_rising = all(earlier < later for earlier, later in itertools.pairwise(shares))
    return are_rising and shares[-1] <= 1


_WORDS = "a list of (share of the run, value) with shares rising from 0 to 1"
Points = Annotated[Sequence[Sequence[float]], Rule(_WORDS, _is_valid)]
Schedule = NonNegative | Annotated[Sequence[Sequence[NonNegative]], Rule(_WORDS, _is_valid)]
_OF_FRACTIONS = Rule(f"{_WORDS}, and no value over 1", _is_valid)
FractionSchedule = Fraction | Annotated[Sequence[Sequence[Fraction]], _OF_FRACTIONS]


def value_at(schedule: Schedule, progress: Tensor) -> Tensor:
    """Before the first point and after the last, the value stays as it is there."""
    if isinstance(schedule, int | float):
        return tf.constant(schedule, tf.float32)
    value = tf.constant(schedule[0][1], tf.float32)
    for (start, before), (end, after) in itertools.pairwise(schedule):
        share = tf.minimum((progress - start) / (end - start), 1.0)
        value = tf.where(progress > start, (1 - share) * before + share * after, value)
    return value


def number_at(schedule: Schedule, progress: float) -> float:
    """Like `value_at`, for code outside a graph."""
    if not isinstance(schedule, int | float):
        shares, values = zip(*schedule, strict=True)
        schedule = float(np.interp(progress, shares, values))
    return float(np.float32(schedule))
