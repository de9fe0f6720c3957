"""The actors and critics of the off-policy agents. Samples lie in [-1, 1]."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..maths.distributions import Gaussian, SquashedGaussian
from ..maths.tensors import Tensor
from .bodies import Network, dense

_HEAD_GAIN = 3**-0.5


class _Headed(tf.Module):
    def __init__(self, make_body: Callable[[], Any], input_size: int, outputs: int):
        super().__init__()
        self.body = Network.from_factory(make_body, input_size)
        self.head = Network(dense(outputs, "fan_in", _HEAD_GAIN), self.body.output_size)
        self.trainable = (*self.body.trainable, *self.head.trainable)
        self.weights = (*self.body.weights, *self.head.weights)

    def state(self) -> dict[str, Any]:
        return {"body": self.body, "head": self.head}


class DeterministicActor(_Headed):
    """Its distribution is only for exploring: fixed noise around its action."""

    def __init__(self, make_body: Callable[[], Any], input_size: int, size: int, noise: float):
        super().__init__(make_body, input_size, size)
        self._log_std = math.log(noise)

    def __call__(self, inputs: Tensor) -> Gaussian:
        return Gaussian(tf.tanh(self.head(self.body(inputs))), self._log_std)


class SquashedActor(_Headed):
    def __init__(
        self, make_body: Callable[[], Any], input_size: int, size: int, clip: float | None
    ):
        super().__init__(make_body, input_size, 2 * size)
        self._mean_clip = clip

    def __call__(self, inputs: Tensor) -> SquashedGaussian:
        mean, log_std = tf.split(self.head(self.body(inputs)), 2, axis=-1)
        if self._mean_clip:
            mean = tf.clip_by_value(mean, -self._mean_clip, self._mean_clip)
        return SquashedGaussian(mean, tf.clip_by_value(log_std, -20.0, 2.0))


class Critics(tf.Module):
    """Q functions of the encoded observation and the sample."""

    def __init__(self, make_body: Callable[[], Any], input_size: int, count: int):
        super().__init__()
        self._members = tuple(_Headed(make_body, input_size, 1) for _ in range(count))
        self.trainable = tuple(each for member in self._members for each in member.trainable)
        self.weights = tuple(each for member in self._members for each in member.weights)

    def __call__(self, inputs: Tensor, sample: Tensor) -> list[Tensor]:
        both = tf.concat([inputs, sample], -1)
        return [member.head(member.body(both))[:, 0] for member in self._members]

    def state(self) -> dict[str, Any]:
        return {str(index): member for index, member in enumerate(self._members)}


def follow(target: Any, source: Any, rate: float) -> None:
    """Moves a target network's weights a share of the way to its source's."""
    for slow, fast in zip(target.weights, source.weights, strict=True):
        if slow.dtype.is_floating:
            slow.assign((1 - rate) * slow + rate * fast)
