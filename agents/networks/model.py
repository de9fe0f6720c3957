"""The one way in which a body and a head are joined."""

from collections.abc import Sequence
from typing import Generic

import tensorflow as tf

from ..maths.targets import polyak_average
from ..types import Body, Head, Nest, Output, State, Tensor, Weighted


class Model(tf.Module, Generic[Output]):
    def __init__(self, body: Body, head: Head[Output]):
        super().__init__()
        self.body, self.head = body, head
        self.weights = (*body.weights, *head.weights)
        self.trainable = (*body.trainable, *head.trainable)

    def __call__(self, inputs: Nest, action_mask: Tensor | None = None) -> Output:
        return self.head(self.features(inputs), action_mask)

    def features(self, inputs: Nest) -> Tensor:
        """Takes rows of [batch, ...], each as a sequence of one step."""
        steps = tf.nest.map_structure(lambda leaf: tf.expand_dims(leaf, 1), inputs)
        is_first = tf.ones(tf.shape(tf.nest.flatten(steps)[0])[:2], tf.bool)
        features, _ = self.body(steps, (), is_first, training=False)
        return tf.squeeze(features, 1)

    @property
    def width(self) -> int:
        """About how many activations one row has."""
        return sum(each.shape[-1] for each in self.weights if each.shape.rank > 1)

    def state(self) -> State:
        return {"body": self.body, "head": self.head}


class Critics(tf.Module):
    """Q functions of the encoded observation and the sample."""

    def __init__(self, members: Sequence[Model[Tensor]]):
        super().__init__()
        self.members = tuple(members)
        self.weights = tuple(each for member in members for each in member.weights)
        self.trainable = tuple(each for member in members for each in member.trainable)

    def __call__(self, inputs: Tensor, sample: Tensor) -> list[Tensor]:
        both = tf.concat([inputs, sample], -1)
        return [member(both) for member in self.members]

    def state(self) -> State:
        return {str(index): member for index, member in enumerate(self.members)}


def follow(target: Weighted, source: Weighted, rate: float) -> None:
    """Moves a target network's weights a share of the way to its source's."""
    for slow, fast in zip(target.weights, source.weights, strict=True):
        if slow.dtype.is_floating:
            slow.assign(polyak_average(slow, fast, rate))
