"""Bodies that remember."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from ...base.limits import check_fits
from ...base.settings import Count, configurable
from ..types import Body, Inputs, Nest, Tensor
from .bodies import Mlp, Network, Width, dense_layers, network
from .layers import BuiltLayer, Composite, dense
from .views import View, joined


@dataclasses.dataclass
class Recurrent(Network):
    """A body, recurrent layers on its features, and dense layers on theirs.

    Attributes:
        body: What reads each step's inputs, such as `@Mlp` or `@Cnn`.
        size: The width of a recurrent layer.
        layers: How many there are.
        sizes: The widths of the dense layers that follow.
        activation: Of those layers.
    """

    body: Callable = Mlp
    size: Width = 64
    layers: Count = 1
    sizes: Sequence[Width] = ()
    activation: str = "tanh"

    gate_biases: ClassVar[tuple[float, ...]]  # Where each gate's bias starts.
    state_parts: ClassVar[int]  # Vectors in a layer's state. The first is its output.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._network = network(self.body)

    @property
    def sees_images(self) -> bool:
        return self._network.sees_images

    @staticmethod
    @abc.abstractmethod
    def advance(from_inputs: Tensor, from_output: Tensor, state: Tensor) -> Tensor:
        """Returns the next state, from the gates' two sums."""

    def build(self, view: View) -> Body:
        name, body = type(self).__name__, self._network.build(view)
        if body.memory_size:
            raise ConfigError(f"{name}.body has a memory itself. Set {name}.layers instead.")
        weights = self.layers * len(self.gate_biases) * self.size * (self.size + body.output_size)
        check_fits(16 * weights, f"{name}.size = {self.size}")
        return _RecurrentBody(self, body)


@configurable
@dataclasses.dataclass
class Gru(Recurrent):
    """Gated recurrent units (Cho et al., 2014)."""

    gate_biases = 0, 0, 0
    state_parts = 1

    @staticmethod
    def advance(from_inputs: Tensor, from_output: Tensor, state: Tensor) -> Tensor:
        new, old = tf.split(from_inputs, 3, -1), tf.split(from_output, 3, -1)
        keep, reset = tf.sigmoid(new[0] + old[0]), tf.sigmoid(new[1] + old[1])
        return keep * state + (1 - keep) * tf.tanh(new[2] + reset * old[2])


@configurable
@dataclasses.dataclass
class Lstm(Recurrent):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

    gate_biases = 0, 1, 0, 0
    state_parts = 2

    @staticmethod
    def advance(from_inputs: Tensor, from_output: Tensor, state: Tensor) -> Tensor:
        write, keep, new, read = tf.split(from_inputs + from_output, 4, -1)
        cell = tf.sigmoid(keep) * tf.split(state, 2, -1)[1] + tf.sigmoid(write) * tf.tanh(new)
        return tf.concat([tf.sigmoid(read) * tf.tanh(cell), cell], -1)


class _Layer(Composite):
    def __init__(self, settings: Recurrent, input_size: int):
        self._size, self._advance = settings.size, settings.advance
        gates = len(settings.gate_biases) * settings.size
        from_inputs = BuiltLayer(dense(gates, "glorot"), input_size)
        from_inputs.weights[-1].assign(
            np.repeat(np.array(settings.gate_biases, "f4"), settings.size)
        )
        from_output = BuiltLayer(dense(gates, "orthogonal"), settings.size)
        super().__init__({"inputs": from_inputs, "recurrent": from_output})
        self._from_inputs, self._from_output = from_inputs, from_output

    def __call__(
        self, features: Tensor, state: Tensor, is_first: Nest, length: int
    ) -> tuple[Tensor, Tensor]:
        """Returns the output and the state after each row."""
        sums = self._from_inputs.apply(features)
        if length == 1:
            states = self._step(state, sums)
        else:
            keeps = 1 - tf.cast(is_first, tf.float32)[:, None]
            by_time = [
                tf.transpose(tf.reshape(each, [-1, length, each.shape[-1]]), [1, 0, 2])
                for each in (keeps, sums)
            ]
            states = tf.scan(lambda last, at: self._step(last * at[0], at[1]), by_time, state)
            states = tf.reshape(tf.transpose(states, [1, 0, 2]), [-1, state.shape[-1]])
        return states[:, : self._size], states

    def _step(self, state: Tensor, sums: Tensor) -> Tensor:
        return self._advance(sums, self._from_output.apply(state[:, : self._size]), state)


class _RecurrentBody(Composite):
    def __init__(self, settings: Recurrent, body: Body):
        size = settings.size
        layers = [
            _Layer(settings, size if index else body.output_size)
            for index in range(settings.layers)
        ]
        after = BuiltLayer(dense_layers(settings, size, settings.sizes, settings.activation), size)
        named = {f"memory_{index}": layer for index, layer in enumerate(layers)}
        super().__init__({"before": body, **named, "after": after})
        self._body, self._layers, self._after = body, tuple(layers), after
        self.output_size = after.output_size
        self.memory_size = settings.layers * settings.state_parts * size

    def __call__(self, inputs: Inputs, length: int, training: bool) -> tuple[Tensor, Nest]:
        features, states = self._body(inputs, length, training)[0], []
        memory = inputs.memory if length == 1 else inputs.memory[::length]
        for layer, start in zip(self._layers, tf.split(memory, len(self._layers), -1), strict=True):
            features, state = layer(features, start, inputs.is_first, length)
            states.append(state)
        return self._after.apply(features, training), joined(states)
