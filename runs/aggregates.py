"""Sums up a method's scores over several tasks (Agarwal et al., 2021).

`Scores` has an array for each task, whose last axis is the seeds. Tasks may differ in their number.
"""

from collections.abc import Sequence

import numpy as np

Scores = Sequence[np.ndarray]
_RESAMPLES = 2000


def interquartile_mean(scores: Scores) -> np.ndarray:
    """Returns the mean of the middle half of all runs, where each task has the same weight."""
    values = np.concatenate(scores, axis=-1)
    weights = np.concatenate([np.full(each.shape[-1], 1 / each.shape[-1]) for each in scores])
    order = np.argsort(values, axis=-1)
    # Each run covers a stretch of the ranks from 0 to 1, and counts with its part in the middle.
    shares = weights[order] / len(scores)
    ends = np.cumsum(shares, axis=-1)
    in_middle = np.clip(ends, 0.25, 0.75) - np.clip(ends - shares, 0.25, 0.75)
    return 2 * np.sum(in_middle * np.take_along_axis(values, order, axis=-1), axis=-1)


def probability_of_improvement(scores: Scores, others: Scores) -> np.ndarray:
    """Returns the chance that a run beats one of the others on a random task. A tie is half."""
    by_task = []
    for own, other in zip(scores, others, strict=True):
        outcomes = np.sign(own[..., :, None] - other[..., None, :])
        by_task.append((outcomes.mean(axis=(-2, -1)) + 1) / 2)
    return np.mean(by_task, axis=0)


def resampled(scores: Scores, random: np.random.Generator) -> Scores:
    """Draws each task's seeds again, with replacement. A first axis holds the many draws."""
    return [random.choice(each, (_RESAMPLES, len(each))) for each in scores]


def interval(estimates: np.ndarray) -> list[float]:
    """Returns the central 95% of the estimates from resampled scores."""
    return np.percentile(estimates, [2.5, 97.5]).tolist()
