"""A quick way into a compiled function, for those that are called with every rollout."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .maths.tensors import Nest, compiled


class Dispatcher:
    """Is called like `compiled(function)`, with arguments that are always nested alike.

    `tf.function` takes up to a millisecond to find its trace for a `Trajectory`, which is as long
    as a small update runs. This finds it by the tensors' shapes and dtypes alone.
    """

    def __init__(self, function: Callable[..., Any], xla: bool = True):
        self.function = compiled(function, xla)
        self._traces: dict[tuple, Any] = {}

    def __call__(self, *arguments: Nest) -> Any:
        leaves = tf.nest.flatten(arguments)
        is_plain_call = tf.executing_eagerly() and not tf.config.functions_run_eagerly()
        if not (is_plain_call and all(isinstance(leaf, tf.Tensor) for leaf in leaves)):
            return self.function(*arguments)
        signature = tuple((leaf.dtype, *leaf.shape) for leaf in leaves)
        if (trace := self._traces.get(signature)) is None:
            trace = self._traces[signature] = self.function.get_concrete_function(*arguments)
        return trace._call_flat(leaves, trace.captured_inputs)
