"""Type names and small operations that all the agents share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

Tensor = Any
Nest = Any
Metrics = dict[str, Tensor]  # By summary tag.


def compiled(function: Callable[..., Any], xla: bool = True) -> Any:
    # Through a partial, or TensorFlow takes the first traces of many objects for retracing.
    return tf.function(functools.partial(function), jit_compile=xla, autograph=False)


def masked_mean(values: Tensor, mask: Tensor, axis: int | None = None) -> Tensor:
    """Returns the mean of the values whose mask is 1, or 0 if there are none."""
    return tf.reduce_sum(values * mask, axis) / tf.maximum(tf.reduce_sum(mask, axis), 1.0)


def dot(left: Tensor, right: Tensor) -> Tensor:
    return tf.reduce_sum(left * right)


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0)


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = tf.split(vector, [tensor.shape.num_elements() for tensor in like])
    return [tf.reshape(part, tensor.shape) for part, tensor in zip(parts, like, strict=True)]


def repeat(
    count: int, step: Callable[[Tensor, Nest], tuple[Metrics, Nest]], carried: Nest = ()
) -> Metrics:
    """Calls `step(index, carried)` in a graph loop. Returns its scalars, each stacked."""
    tags: list[str] = []

    def body(index: Tensor, carried: Nest, history: Any) -> Any:
        metrics, carried = step(index, carried)
        tags[:] = metrics
        return index + 1, carried, history.write(index, tf.stack(list(metrics.values())))

    start = 0, carried, tf.TensorArray(tf.float32, count)
    *_, history = tf.while_loop(lambda index, *_: index < count, body, start, parallel_iterations=1)
    table = tf.reshape(history.stack(), [count, len(tags)])
    return dict(zip(tags, tf.unstack(table, axis=1), strict=True))


def mean_over_steps(metrics: Metrics) -> Metrics:
    return {tag: tf.reduce_mean(values) for tag, values in metrics.items()}
