"""Keras 3 networks. A body maps a vector to features, and the agent puts a head on it."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError, suggestion
from ...base.settings import Count, Positive, Settings, configurable
from ..maths.distributions import IMPOSSIBLE, Categorical, Gaussian
from ..maths.tensors import Tensor
from .inputs import ActionDecoder

Initializer = Literal["orthogonal", "glorot", "fan_in"]
_MAX_WEIGHTS = 10**9


def dense(units: int, initializer: Initializer, gain: float = 1.0) -> keras.layers.Dense:
    if initializer == "orthogonal":
        kernel = keras.initializers.Orthogonal(gain)
    elif initializer == "glorot":
        kernel = keras.initializers.VarianceScaling(gain**2, "fan_avg", "uniform")
    else:
        kernel = keras.initializers.VarianceScaling(gain**2, "fan_in")
    return keras.layers.Dense(units, kernel_initializer=kernel)


@configurable
@dataclasses.dataclass
class Mlp(Settings):
    """A body of dense layers.

    Attributes:
        sizes: The widths of the layers.
        activation: The name of a Keras activation.
        initializer: "orthogonal" has gain √2; "fan_in" has a third of LeCun's variance.
        layer_norm: Whether to normalize each layer before its activation.
    """

    sizes: Sequence[Count] = (64, 64)
    activation: str = "tanh"
    initializer: Initializer = "orthogonal"
    layer_norm: bool = False

    def layer(self) -> keras.Layer:
        known = [name for name in dir(keras.activations) if not name.startswith("_")]
        if self.activation not in known:
            hint = suggestion(self.activation, known)
            raise ConfigError(f"Mlp.activation: Keras has no '{self.activation}'.{hint}")
        if sum(a * b for a, b in zip((64, *self.sizes), self.sizes, strict=False)) > _MAX_WEIGHTS:
            raise ConfigError(f"Mlp.sizes {self.sizes} is over the limit of a billion weights.")
        gain = {"orthogonal": math.sqrt(2), "glorot": 1, "fan_in": 3**-0.5}[self.initializer]
        layers = []
        for size in self.sizes:
            layers.append(dense(size, self.initializer, gain))
            if self.layer_norm:
                layers.append(keras.layers.LayerNormalization(epsilon=1e-5))
            layers.append(keras.layers.Activation(self.activation))
        return keras.Sequential(layers or [keras.layers.Identity()])


class Network(tf.Module):
    """A built Keras layer, with its variables where TensorFlow's own tools can see them."""

    def __init__(self, layer: keras.Layer, input_size: int):
        super().__init__()
        output = layer(tf.zeros([1, input_size]))
        if output.shape.rank != 2:
            raise ConfigError(f"A network must return [batch, features], not {output.shape}.")
        self.output_size: int = output.shape[-1]
        self.weights = tuple(variable.value for variable in layer.weights)
        self.trainable = tuple(variable.value for variable in layer.trainable_weights)
        self._names = tuple(f"{index}.{each.name}" for index, each in enumerate(layer.weights))
        self._call = lambda inputs: layer(inputs)  # A closure, so that SavedModel skips the layer.

    @classmethod
    def from_factory(cls, make: Callable[[], Any], input_size: int) -> "Network":
        body = make()
        layer = body.layer() if isinstance(body, Mlp) else body
        if not isinstance(layer, keras.Layer):
            raise ConfigError(
                f"A network must be a Keras 3 layer (`import keras`, not `tf.keras`), "
                f"but {getattr(make, '__name__', make)} made a {type(layer).__name__}."
            )
        return cls(layer, input_size)

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._call(inputs)

    def state(self) -> dict[str, tf.Variable]:
        return dict(zip(self._names, self.weights, strict=True))


@configurable
@dataclasses.dataclass
class PolicyHead(Settings):
    """The last layer of an on-policy agent's policy.

    Attributes:
        initial_log_std: Where the noise starts, on a scale where the action bounds are ±1.
        squash_mean: Whether the mean goes through tanh.
        initializer: Of the layer's weights.
        gain: The size of the initial weights.
    """

    initial_log_std: float = 0.0
    squash_mean: bool = False
    initializer: Initializer = "orthogonal"
    gain: Positive = 0.01


class StochasticActor(tf.Module):
    """A Gaussian with a free log-std, or a categorical, on top of a body."""

    def __init__(self, body: Network, head: PolicyHead, actions: ActionDecoder):
        super().__init__()
        self.body, self._squash_mean = body, head.squash_mean
        self._choices = actions.choices if actions.is_discrete else None
        units = actions.size if self._choices is None else actions.size * self._choices.max()
        self.head = Network(dense(int(units), head.initializer, head.gain), body.output_size)
        self.trainable = (*body.trainable, *self.head.trainable)
        self.log_std = None
        if self._choices is None:
            self.log_std = tf.Variable(tf.fill([actions.size], head.initial_log_std))
            self.trainable += (self.log_std,)

    def __call__(self, inputs: Tensor) -> Gaussian | Categorical:
        return self.from_features(self.body(inputs))

    def from_features(self, features: Tensor) -> Gaussian | Categorical:
        outputs = self.head(features)
        if self._choices is None:
            mean = tf.tanh(outputs) if self._squash_mean else outputs
            return Gaussian(mean, self.log_std + tf.zeros_like(mean))
        exists = np.arange(self._choices.max()) < self._choices[:, None]
        logits = tf.reshape(outputs, [-1, *exists.shape]) + np.float32(~exists * IMPOSSIBLE)
        return Categorical(tf.nn.log_softmax(logits))

    def state(self) -> dict[str, Any]:
        return {"body": self.body, "head": self.head, "log_std": self.log_std}
