"""A rollout as rows to train on, and its shuffled parts."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from ..randomness import RandomStream
from ..types import Density, Inputs, Nest, Tensor


class Batch(NamedTuple):
    """Rows to train on, all along one axis."""

    inputs: Tensor | Inputs  # The former if the encoded observation is only a vector.
    sample: Tensor
    old: Density  # The distribution that the samples came from.
    advantage: Tensor
    old_value: Tensor  # This and the next are normalized, if values are.
    value_target: Tensor
    mask: Tensor  # 0 for a row that is no transition.


def shuffled_rows(
    size: int, parts: int, epochs: int, random: RandomStream, length: int = 1
) -> Tensor:
    """Returns the rows of each minibatch, as [epochs * parts, width], padded with negative ones.

    The parts are even: 65 rows in two make 33 and 32, not 64 and 1. Each sequence of `length` rows
    stays together.
    """
    count = size // length
    width = -(-count // parts)
    orders = random.permutations(epochs, count)
    orders = tf.pad(orders, [[0, 0], [0, parts * width - count]], constant_values=-1)
    orders = tf.transpose(tf.reshape(orders, [epochs, width, parts]), [0, 2, 1])
    return tf.reshape(length * orders[..., None] + tf.range(length), [epochs * parts, -1])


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

    def put_one(column: Tensor, value: Tensor) -> Tensor:
        """Padding goes to a spare row."""
        longer = tf.concat([column, column[:1]], 0)
        at = tf.where(rows < 0, column.shape[0], rows)[:, None]
        return tf.tensor_scatter_nd_update(longer, at, value)[:-1]

    return tf.nest.map_structure(put_one, columns, values)


def in_blocks(function: Callable[[Nest], Nest], rows: Nest, size: int | None) -> Nest:
    """Applies a function to `size` rows at a time, so that its activations stay few."""
    total = tf.nest.flatten(rows)[0].shape[0]
    if size is None or total < 2 * size:
        return function(rows)
    whole = total // size * size
    blocks = tf.nest.map_structure(
        lambda each: tf.reshape(each[:whole], [whole // size, size, *each.shape[1:]]), rows
    )
    like = function(
        tf.nest.map_structure(lambda each: each[whole - (whole == total) * size :], rows)
    )
    dtypes = tf.nest.map_structure(lambda each: each.dtype, like)
    results = tf.map_fn(function, blocks, parallel_iterations=1, fn_output_signature=dtypes)

    def joined(blocks: Tensor, rest: Tensor) -> Tensor:
        first = tf.reshape(blocks, [whole, *rest.shape[1:]])
        return first if whole == total else tf.concat([first, rest], 0)

    return tf.nest.map_structure(joined, results, like)
