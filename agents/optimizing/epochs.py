"""The one loop over epochs and minibatches, and so the one place where gradients are shared."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ..maths.tensors import Metrics, Nest, Tensor, compiled, flatten, masked_mean, repeat, unflatten
from ..randomness import RandomStream
from .optimizers import Optimizer
from .replicas import Replicas


class Loss(NamedTuple):
    total: Tensor  # What to minimize: a mean over the minibatch's unmasked rows.
    metrics: Metrics  # Scalars for the summaries.
    distribution: Any = None  # The policy's, if something follows the KL between passes.


@dataclasses.dataclass(eq=False)
class Epochs:
    count: int
    minibatch_size: int | None
    optimizer: Optimizer
    random: RandomStream
    replicas: Replicas

    def run(
        self, batch: Any, loss: Callable[[Any], Loss], on_kl: Callable[[Tensor], None] | None = None
    ) -> Metrics:
        """Takes all the gradient steps, and returns their metrics as [epochs, minibatches].

        After each step, `on_kl` gets the KL from the policy at these rows' previous pass.
        """
        order = self._order(batch.mask.shape[0])
        parts = 1 if order is None else order.shape[0] // self.count
        tags: list[str] = []

        def gradients(batch: Any, previous: Nest, step: Tensor) -> tuple[list[Tensor], Nest]:
            """Returns the gradients, then the metrics, then the number of rows."""
            # Not order[step], which XLA would compile anew for each step that is passed in.
            rows = None if order is None else tf.gather(order, step)
            minibatch = batch if rows is None else _take(batch, rows)
            with tf.GradientTape() as tape:
                result = loss(minibatch)
            metrics = {"loss/total": result.total} | result.metrics
            if on_kl:
                before = previous if rows is None else _gather(previous, rows)
                kl = before.kl(result.distribution)
                metrics["policy/kl_between_passes"] = masked_mean(kl, minibatch.mask)
                previous = _put(previous, rows, result.distribution)
            tags[:] = metrics
            numbers = [tf.stack(list(metrics.values())), tf.reduce_sum(minibatch.mask)]
            return self.optimizer.gradients(tape, result.total) + numbers, previous

        def apply(results: list[Tensor]) -> Metrics:
            *steps, metrics, _ = results
            norm = self.optimizer.apply(steps)
            if on_kl:
                on_kl(metrics[-1])
            named = dict(zip(tags, tf.unstack(metrics), strict=True))
            return named | {"update/gradient_norm": norm}

        take_step = self._step_alone if self.replicas.count == 1 else self._step_together
        history = repeat(
            self.count * parts,
            lambda step, previous: take_step(gradients, apply, batch, previous, step),
            batch.old if on_kl else (),
        )
        return {tag: tf.reshape(values, [self.count, parts]) for tag, values in history.items()}

    def _order(self, size: int) -> Tensor | None:
        """Returns each step's rows, padded with -1, or None if every step takes them all."""
        # Even parts: 65 rows in minibatches of 64 make 33 and 32, not 64 and 1.
        parts = -(-size // (self.minibatch_size or size))
        if parts == 1:
            return None
        width = -(-size // parts)
        orders = self.random.permutations(self.count, size)
        orders = tf.pad(orders, [[0, 0], [0, parts * width - size]], constant_values=-1)
        orders = tf.transpose(tf.reshape(orders, [self.count, width, parts]), [0, 2, 1])
        return tf.reshape(orders, [self.count * parts, width])

    def _step_alone(self, gradients: Any, apply: Any, *arguments: Any) -> tuple[Metrics, Nest]:
        results, previous = gradients(*arguments)
        return apply(results), previous

    def _step_together(self, gradients: Any, apply: Any, *arguments: Any) -> tuple[Metrics, Nest]:
        """Averages everything in one all-reduce, each replica weighted by its number of rows."""
        shapes: list[Tensor] = []

        @compiled
        def weighted_gradients(*arguments: Any) -> tuple[Tensor, Nest]:
            (*results, rows), previous = gradients(*arguments)
            shapes[:] = [*results, rows]
            return flatten([flatten(results) * rows, rows]), previous

        @compiled
        def apply_mean(total: Tensor) -> Metrics:
            return apply(unflatten(total / tf.maximum(total[-1], 1.0), shapes))

        vector, previous = weighted_gradients(*arguments)
        return apply_mean(self.replicas.sum(vector)), previous


def _gather(columns: Nest, rows: Tensor) -> Nest:
    return tf.nest.map_structure(lambda column: tf.gather(column, tf.maximum(rows, 0)), columns)


def _take(batch: Any, rows: Tensor) -> Any:
    minibatch = _gather(batch, rows)
    return minibatch._replace(mask=minibatch.mask * tf.cast(rows >= 0, tf.float32))


def _put(columns: Nest, rows: Tensor | None, values: Nest) -> Nest:
    if rows is None:
        return values
    at = tf.maximum(rows, 0)[:, None]  # Padding was gathered from row 0, so it fits there.
    return tf.nest.map_structure(
        lambda column, value: tf.tensor_scatter_nd_update(column, at, value), columns, values
    )
