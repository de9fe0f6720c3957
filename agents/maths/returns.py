"""Returns and advantages, as pure functions of [envs, time] arrays."""

from typing import NamedTuple

import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ..types import Tensor
from .tensors import check_same_shape

_LONGEST_HORIZON = 1000  # In steps, for a discount of 1.


class StepMasks(NamedTuple):
    """What each row of a trajectory is. Its last row only supplies a final observation."""

    valid: Tensor  # 1 for a transition, 0 for a reset or padding.
    bootstraps: Tensor  # 0 where the task ended; 1 otherwise, also where time ran out.
    continues: Tensor  # 1 where the next row belongs to the same episode.

    @classmethod
    def of(cls, experience: Trajectory) -> "StepMasks":
        next_type = experience.next_step_type[:, :-1]
        return cls(
            tf.cast(next_type != StepType.FIRST, tf.float32),
            experience.discount[:, :-1],
            tf.cast(next_type == StepType.MID, tf.float32),
        )


def generalized_advantages(
    rewards: Tensor, values: Tensor, masks: StepMasks, discount: Tensor, gae_lambda: float
) -> Tensor:
    """GAE (Schulman et al., 2016). `values` has one more time step than the rest."""
    check_same_shape(rewards, values[:, 1:], *masks)
    errors = masks.valid * (rewards + discount * masks.bootstraps * values[:, 1:] - values[:, :-1])
    decay = discount * gae_lambda * masks.continues
    return _scan(errors, decay, start=tf.zeros_like(errors[:, 0]), reverse=True)


def running_returns(
    rewards: Tensor, masks: StepMasks, discount: Tensor, carried: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns each episode's discounted sum of rewards so far, and what the next call carries."""
    follows = tf.concat([tf.ones_like(carried)[:, None], masks.continues[:, :-1]], 1)
    returns = _scan(rewards * masks.valid, discount * follows, start=carried, reverse=False)
    return returns, returns[:, -1] * masks.continues[:, -1]


def likely_range(rewards: Tensor, discount: Tensor) -> Tensor:
    """Returns a size that the returns of a batch of rewards are unlikely to pass.

    The true bound, the largest reward at every step, is far too wide where that reward is rare.
    """
    largest = tf.reduce_max(tf.abs(rewards))
    usual = tf.sqrt(tf.reduce_mean(tf.square(rewards)))
    horizon = 1 / tf.maximum(1 - discount, 1 / _LONGEST_HORIZON)
    return 2 * tf.maximum(largest, usual * horizon)


def _scan(terms: Tensor, factors: Tensor, start: Tensor, reverse: bool) -> Tensor:
    """Evaluates x[t] = terms[t] + factors[t] * x[the step before, in scan order]."""

    def step(previous: Tensor, term_and_factor: tuple[Tensor, Tensor]) -> Tensor:
        term, factor = term_and_factor
        return term + factor * previous

    by_time = (tf.transpose(terms), tf.transpose(factors))
    return tf.transpose(tf.scan(step, by_time, start, reverse=reverse))
