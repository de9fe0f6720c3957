"""Stacks of an env's latest frames. Those from before its episode began are zeros."""

import tensorflow as tf

from ..types import Tensor


def stacked(frames: Tensor, earlier: Tensor, is_first: Tensor) -> Tensor:
    """Returns [envs * time, depth, ...], with the oldest frame of each stack first.

    Args:
        frames: [envs, time, ...].
        earlier: The depth - 1 frames before those.
        is_first: [envs, time], true where an episode begins.
    """
    (envs, time), extra = is_first.shape, earlier.shape[1]
    joined = tf.concat([tf.cast(earlier, frames.dtype), frames], 1)
    episodes = tf.cumsum(tf.pad(tf.cast(is_first, tf.int32), [[0, 0], [extra, 0]]), 1)
    # One gather, in which a frame of another episode is taken from a blank at the end.
    flat = tf.reshape(joined, [envs * (extra + time), -1])
    flat = tf.concat([flat, tf.zeros_like(flat[:1])], 0)
    window = tf.range(time)[:, None] + tf.range(extra + 1)
    is_own = tf.gather(episodes, window, axis=1) == episodes[:, extra:, None]
    rows = tf.where(
        is_own, (extra + time) * tf.range(envs)[:, None, None] + window, flat.shape[0] - 1
    )
    return tf.reshape(tf.gather(flat, rows), [envs * time, extra + 1, *frames.shape[2:]])
