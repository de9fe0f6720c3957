"""Keras 3 layers, with their variables where TensorFlow's own tools and a checkpoint see them."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import keras
import tensorflow as tf

from ...base.errors import ConfigError
from ..types import State, Tensor, Weighted

Initializer = Literal["orthogonal", "glorot", "fan_in"]


def dense(units: int, initializer: Initializer, gain: float = 1.0) -> keras.layers.Dense:
    if initializer == "orthogonal":
        kernel = keras.initializers.Orthogonal(gain)
    elif initializer == "glorot":
        kernel = keras.initializers.VarianceScaling(gain**2, "fan_avg", "uniform")
    else:
        kernel = keras.initializers.VarianceScaling(gain**2, "fan_in")
    return keras.layers.Dense(units, kernel_initializer=kernel)


class BuiltLayer(tf.Module):
    """A layer from [batch, *input_shape] to [batch, `output_size`]."""

    def __init__(self, layer: keras.Layer, *input_shape: int):
        super().__init__()
        output = layer(tf.zeros([1, *input_shape]))
        if output.shape.rank != 2:
            raise ConfigError(f"A network must return [batch, features], not {output.shape}.")
        self.output_size: int = output.shape[-1]
        self.weights = tuple(variable.value for variable in layer.weights)
        self.trainable = tuple(variable.value for variable in layer.trainable_weights)
        self._names = _stable_names([variable.path for variable in layer.weights])
        self._layer = lambda: layer  # A closure, so that SavedModel skips the layer.

    def apply(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self._layer()(inputs, training=True) if training else self._layer()(inputs)

    def keras_layers(self) -> list[keras.Layer]:
        return [self._layer()]

    def state(self) -> State:
        return dict(zip(self._names, self.weights, strict=True))


class Composite(tf.Module):
    """Parts by name, as one."""

    def __init__(self, parts: Mapping[str, Weighted]):
        super().__init__()
        self._part_names, self._parts = tuple(parts), tuple(parts.values())
        self.weights = tuple(each for part in self._parts for each in part.weights)
        self.trainable = tuple(each for part in self._parts for each in part.trainable)

    def keras_layers(self) -> list[keras.Layer]:
        return [layer for part in self._parts for layer in part.keras_layers()]

    def state(self) -> State:
        return dict(zip(self._part_names, self._parts, strict=True))


def convolves(*networks: Weighted) -> bool:
    return any(each.shape.rank > 2 for network in networks for each in network.weights)


def width(*networks: Weighted) -> int:
    """About how many activations one row has."""
    weights = (each for network in networks for each in network.weights)
    return sum(each.shape[-1] for each in weights if each.shape.rank > 1)


def random_seeds(*networks: Weighted) -> list[tf.Variable]:
    """Returns the generators of such layers as dropout: the variables that are no weights."""
    weights = {id(each) for network in networks for each in network.weights}
    layers = (layer for network in networks for layer in network.keras_layers())
    return [v.value for layer in layers for v in layer.variables if id(v.value) not in weights]


def moving_statistics(*networks: Weighted) -> list[tf.Variable]:
    """Returns those of batch normalization."""
    layers = (layer for network in networks for layer in network.keras_layers())
    return [v.value for layer in layers for v in layer.weights if v.name.startswith("moving_")]


def depend_on_mode(*networks: Weighted) -> bool:
    return bool(random_seeds(*networks) or moving_statistics(*networks))


def _stable_names(paths: Sequence[str]) -> tuple[str, ...]:
    """Returns such as dense_1/kernel. Keras numbers layers through the whole process, so this
    numbers them again, within the network."""
    layers: dict[str, str] = {}
    names: list[str] = []
    for path in paths:
        layer, _, weight = path.rpartition("/")
        if layer not in layers:
            layers[layer] = _numbered(layer.rpartition("/")[2] or "layer", list(layers.values()))
        names.append(_numbered(f"{layers[layer]}/{weight}", names))
    return tuple(names)


def _numbered(name: str, taken: Sequence[str]) -> str:
    stem = re.sub(r"_\d+$", "", name)
    candidates = (f"{stem}_{number}" if number else stem for number in range(len(taken) + 1))
    return next(each for each in candidates if each not in taken)
