"""Bodies, which map a network's inputs to features."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Annotated

import keras
import tensorflow as tf

from ...base.errors import ConfigError, suggestion
from ...base.limits import check_fits
from ...base.settings import Settings, configurable, whole_number
from ..types import Body, Nest, Spec, Tensor
from .layers import BuiltLayer, Initializer, dense

_Width = Annotated[int, whole_number(1, 2**20)]
_BYTES_PER_WEIGHT = 16  # With its gradient and an optimizer's slots.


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

    sizes: Sequence[_Width] = (64, 64)
    activation: str = "tanh"
    initializer: Initializer = "orthogonal"
    layer_norm: bool = False

    def layer(self, input_size: int) -> keras.Layer:
        known = [name for name in dir(keras.activations) if not name.startswith("_")]
        if self.activation not in known:
            hint = suggestion(self.activation, known)
            raise ConfigError(f"Mlp.activation: Keras has no '{self.activation}'.{hint}")
        weights = sum(a * b for a, b in zip((input_size, *self.sizes), self.sizes, strict=False))
        check_fits(weights * _BYTES_PER_WEIGHT, f"Mlp.sizes = {self.sizes}")
        gain = {"orthogonal": math.sqrt(2), "glorot": 1, "fan_in": 3**-0.5}[self.initializer]
        layers = []
        for size in self.sizes:
            layers.append(dense(size, self.initializer, gain))
            if self.layer_norm:
                layers.append(keras.layers.LayerNormalization(epsilon=1e-5))
            layers.append(keras.layers.Activation(self.activation))
        return keras.Sequential(layers or [keras.layers.Identity()])


class FeedForward(BuiltLayer):
    """A Keras layer as a body. It takes each step by itself."""

    state_spec: Spec = ()

    def __call__(
        self, inputs: Tensor, state: Nest, is_first: Tensor, *, training: bool
    ) -> tuple[Tensor, Nest]:
        _, time, size = inputs.shape
        features = self.apply(tf.reshape(inputs, [-1, size]))
        return tf.reshape(features, [-1, time, self.output_size]), state


def make_body(make: Callable[[], object], input_size: int) -> Body:
    """`make` is a setting such as `policy_network`. It returns an `Mlp` or a Keras layer."""
    made = make()
    layer = made.layer(input_size) if isinstance(made, Mlp) else made
    if not isinstance(layer, keras.Layer):
        raise ConfigError(
            f"A network must be a Keras 3 layer (`import keras`, not `tf.keras`), "
            f"but {getattr(make, '__name__', make)} made a {type(layer).__name__}."
        )
    return FeedForward(layer, input_size)
