"""A rollout as rows to train on, and its shuffled parts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from ..randomness import RandomStream
from ..types import Density, Inputs, Nest, Tensor


class Batch(NamedTuple):
    """What an on-policy loss gets: steps of the rollout, all along one axis."""

    inputs: Inputs  # The encoded observation.
    sample: Tensor  # The action, before it was scaled and clipped.
    old: Density  # The distribution that the sample came from.
    # The policy's as the update began, from which the KL is measured (Hilton et al., 2021). It
    # differs from `old` only for steps from before the last update, whose KL no step could undo.
    proximal: Density
    advantage: Tensor
    damping: Tensor  # The factor by which a floor has shrunk the rollout's advantages.
    old_value: Tensor  # This and the next are normalized, if values are.
    value_target: Tensor
    mask: Tensor  # 0 for a row that is no transition.
    reward: Tensor  # The env's own.
    next_inputs: Inputs  # The observation that followed, also at an episode's end.
    terminated: Tensor  # 1 where the task ended with this step. A time limit is no such end.


def shuffled_rows(
    size: int, parts: int, epochs: int, random: RandomStream, length: int = 1
) -> Tensor:
    """Returns the rows of each minibatch, as [epochs * parts, width], padded with negative ones.

    The parts are even: 65 rows in two make 33 and 32, not 64 and 1. Each sequence of `length` rows
    stays together.
    """
    sequences = size // length
    per_part = math.ceil(sequences / parts)
    orders = random.permutations(epochs, sequences)
    orders = tf.pad(orders, [[0, 0], [0, parts * per_part - sequences]], constant_values=-1)
    # Dealt out like cards, so that no part gets more than one place of the padding.
    orders = tf.transpose(tf.reshape(orders, [epochs, per_part, parts]), [0, 2, 1])
    rows = length * orders[..., None] + tf.range(length)
    return tf.reshape(rows, [epochs * parts, -1])


def gather(columns: Nest, rows: Tensor | None) -> Nest:
    """Returns some rows of each column. None stands for all the rows, here and below."""
    if rows is None:
        return columns
    return tf.nest.map_structure(lambda column: tf.gather(column, tf.maximum(rows, 0)), columns)


def take(batch: Batch, rows: Tensor | None) -> Batch:
    """Returns a minibatch, whose padding is masked."""
    if rows is None:
        return batch
    minibatch = gather(batch, rows)
    return minibatch._replace(mask=minibatch.mask * tf.cast(rows >= 0, tf.float32))


def put(columns: Nest, rows: Tensor | None, values: Nest) -> Nest:
    """Returns the columns with some rows replaced."""
    if rows is None:
        return values

    def put_one(column: Tensor, value: Tensor) -> Tensor:
        # Padding is written to a spare row, which is then dropped.
        with_spare_row = tf.concat([column, column[:1]], 0)
        places = tf.where(rows < 0, column.shape[0], rows)[:, None]
        return tf.tensor_scatter_nd_update(with_spare_row, places, value)[:-1]

    return tf.nest.map_structure(put_one, columns, values)


def in_blocks(function: Callable[[Nest], Nest], rows: Nest, size: int | None) -> Nest:
    """Applies a function to `size` rows at a time, so that its activations stay few."""
    total = tf.nest.flatten(rows)[0].shape[0]
    if size is None or total < 2 * size:
        return function(rows)
    # The last block, which may be short, is done apart. Its result tells the dtypes of the others.
    count = (total - 1) // size
    last_start = count * size
    last = function(tf.nest.map_structure(lambda column: column[last_start:], rows))
    blocks = tf.nest.map_structure(
        lambda column: tf.reshape(column[:last_start], [count, size, *column.shape[1:]]), rows
    )
    dtypes = tf.nest.map_structure(lambda column: column.dtype, last)
    results = tf.map_fn(function, blocks, parallel_iterations=1, fn_output_signature=dtypes)

    def join(by_block: Tensor, of_last: Tensor) -> Tensor:
        return tf.concat([tf.reshape(by_block, [last_start, *of_last.shape[1:]]), of_last], 0)

    return tf.nest.map_structure(join, results, last)
