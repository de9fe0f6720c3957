"""The one loop over epochs and minibatches, and so the one place where gradients are shared."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from ..data import minibatches
from ..data.minibatches import Batch
from ..graphs import compiled, repeat
from ..maths.tensors import flatten, masked_mean, unflatten
from ..randomness import RandomStream
from ..types import Density, Metrics, Nest, Tensor
from .optimizers import Optimizer
from .replicas import Replicas

_KL_BETWEEN_PASSES = "policy/kl_between_passes"


class Loss(NamedTuple):
    total: Tensor  # What to minimize: a mean over the minibatch's unmasked rows.
    metrics: Metrics  # Scalars for the summaries.
    distribution: Density | None = None  # The policy's, if something follows the KL between passes.


class _Step(NamedTuple):
    """What one minibatch gives."""

    gradients: list[Tensor]
    metrics: Metrics
    rows: Tensor  # How many were unmasked.


@dataclasses.dataclass(eq=False)
class Epochs:
    count: int
    minibatch_size: int | None
    optimizer: Optimizer
    random: RandomStream
    replicas: Replicas
    xla: bool = True  # For the gradients.

    def run(
        self,
        batch: Batch,
        loss: Callable[[Batch], Loss],
        on_kl: Callable[[Tensor], None] | None = None,
        length: int = 1,
    ) -> Metrics:
        """Takes all the gradient steps, and returns their metrics as [epochs, minibatches].

        After each step, `on_kl` gets the KL from the policy at these rows' previous pass.
        The rows are sequences of `length` steps.
        """
        size = batch.mask.shape[0]
        parts = min(-(-size // (self.minibatch_size or size)), size // length)
        order = None
        if parts > 1:
            order = minibatches.shuffled_rows(size, parts, self.count, self.random, length)

        def compute(index: Tensor, previous: Nest) -> tuple[_Step, Nest]:
            # Not order[index], which XLA would compile anew for each index that is passed in.
            rows = None if order is None else tf.gather(order, index)
            minibatch = minibatches.take(batch, rows)
            with tf.GradientTape() as tape:
                result = loss(minibatch)
            metrics = {"loss/total": result.total} | result.metrics
            if on_kl:
                kl = minibatches.gather(previous, rows).kl(result.distribution)
                metrics[_KL_BETWEEN_PASSES] = masked_mean(kl, minibatch.mask)
                previous = minibatches.put(previous, rows, result.distribution)
            gradients = self.optimizer.gradients(tape, result.total)
            return _Step(gradients, metrics, tf.reduce_sum(minibatch.mask)), previous

        def apply(step: _Step) -> Metrics:
            norm = self.optimizer.apply(step.gradients)
            if on_kl:
                on_kl(step.metrics[_KL_BETWEEN_PASSES])
            return step.metrics | {"update/gradient_norm": norm}

        def alone(index: Tensor, previous: Nest) -> tuple[Metrics, Nest]:
            step, previous = compute(index, previous)
            return apply(step), previous

        def together(index: Tensor, previous: Nest) -> tuple[Metrics, Nest]:
            """XLA cannot compile the all-reduce, so it gets the two parts around it."""
            first_part = compiled(lambda *given: _weighted(*compute(*given)), self.xla)
            step, weighted, previous = first_part(index, previous)
            total = self.replicas.sum(weighted)
            return compiled(lambda total: apply(_mean(total, like=step)))(total), previous

        take_step = alone if self.replicas.count == 1 else together
        history = repeat(take_step, self.count * parts, batch.old if on_kl else ())
        return {tag: tf.reshape(values, [self.count, parts]) for tag, values in history.items()}


def _weighted(step: _Step, carried: Nest) -> tuple[_Step, Tensor, Nest]:
    """Adds the step as one vector, in which each replica counts by its number of rows."""
    return step, flatten(tf.nest.flatten(step._replace(rows=1.0))) * step.rows, carried


def _mean(total: Tensor, like: _Step) -> _Step:
    parts = unflatten(total / tf.maximum(total[-1], 1.0), tf.nest.flatten(like))
    return tf.nest.pack_sequence_as(like, parts)
