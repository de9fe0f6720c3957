"""A rollout as rows to train on, and its shuffled parts."""

from typing import NamedTuple

import tensorflow as tf

from ..randomness import RandomStream
from ..types import Density, Nest, Tensor


class Batch(NamedTuple):
    """Rows to train on, all along one axis."""

    inputs: Tensor  # Encoded observations.
    sample: Tensor
    old: Density  # The distribution that the samples came from.
    advantage: Tensor
    old_value: Tensor  # This and the next are normalized, if values are.
    value_target: Tensor
    mask: Tensor  # 0 for a row that is no transition.


def shuffled_rows(size: int, parts: int, epochs: int, random: RandomStream) -> Tensor:
    """Returns the rows of each minibatch, as [epochs * parts, width], padded with -1.

    The parts are even: 65 rows in two make 33 and 32, not 64 and 1.
    """
    width = -(-size // parts)
    orders = random.permutations(epochs, size)
    orders = tf.pad(orders, [[0, 0], [0, parts * width - size]], constant_values=-1)
    orders = tf.transpose(tf.reshape(orders, [epochs, width, parts]), [0, 2, 1])
    return tf.reshape(orders, [epochs * parts, width])


def gather(columns: Nest, rows: Tensor | None) -> Nest:
    """None stands for all the rows, here and below."""
    if rows is None:
        return columns
    return tf.nest.map_structure(lambda column: tf.gather(column, tf.maximum(rows, 0)), columns)


def take(batch: Batch, rows: Tensor | None) -> Batch:
    if rows is None:
        return batch
    minibatch = gather(batch, rows)
    return minibatch._replace(mask=minibatch.mask * tf.cast(rows >= 0, tf.float32))


def put(columns: Nest, rows: Tensor | None, values: Nest) -> Nest:
    if rows is None:
        return values
    at = tf.maximum(rows, 0)[:, None]  # Padding was gathered from row 0, so it fits there.
    return tf.nest.map_structure(
        lambda column, value: tf.tensor_scatter_nd_update(column, at, value), columns, values
    )
