"""Keras 3 layers, with their variables where TensorFlow's own tools and a checkpoint see them."""

import re
from collections.abc import Sequence
from typing import Literal

import keras
import tensorflow as tf

from ...base.errors import ConfigError
from ..types import State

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
    """A layer from [batch, inputs] to [batch, `output_size`]."""

    def __init__(self, layer: keras.Layer, input_size: int):
        super().__init__()
        output = layer(tf.zeros([1, input_size]))
        if output.shape.rank != 2:
            raise ConfigError(f"A network must return [batch, features], not {output.shape}.")
        self.output_size: int = output.shape[-1]
        self.weights = tuple(variable.value for variable in layer.weights)
        self.trainable = tuple(variable.value for variable in layer.trainable_weights)
        self._names = _stable_names([variable.path for variable in layer.weights])
        self.apply = lambda inputs: layer(inputs)  # A closure, so that SavedModel skips the layer.

    def state(self) -> State:
        return dict(zip(self._names, self.weights, strict=True))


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
