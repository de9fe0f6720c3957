"""Keras 3 optimizers, and the little that agents need around them."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import configurable
from ..graphs import compiled
from ..networks.layers import convolves
from ..state import trainable_variables
from ..types import State, Tensor, Weighted

_log = logging.getLogger(__name__)


@configurable
class Adam(keras.optimizers.Adam):
    """Keras' Adam (Kingma and Ba, 2015).

    Args:
        beta_1: The decay of the gradient's mean.
        beta_2: The decay of its mean square.
        epsilon: Added to the root of that.
    """

    def __init__(self, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-7):
        _check(self, beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)
        super().__init__(beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)


@configurable
class RMSprop(keras.optimizers.RMSprop):
    """RMSprop with epsilon outside the root, as in PyTorch. Keras has it inside.

    Args:
        decay: Of the gradient's mean square.
        epsilon: Added to the root of that.
    """

    def __init__(self, decay: float = 0.99, epsilon: float = 1e-5):
        _check(self, decay=decay, epsilon=epsilon)
        super().__init__(rho=decay, epsilon=epsilon)

    def update_step(self, gradient: Tensor, variable: tf.Variable, learning_rate: Tensor) -> None:
        mean_square = self._velocities[self._get_variable_index(variable)]
        self.assign(mean_square, self.rho * mean_square + (1 - self.rho) * tf.square(gradient))
        self.assign_sub(variable, learning_rate * gradient / (tf.sqrt(mean_square) + self.epsilon))


@configurable
class Muon(keras.optimizers.Muon):
    """Steps each matrix equally far in all the directions of its momentum.

    The other variables take the steps of `Adam`, with its settings.

    Args:
        momentum: The decay of the matrices' momentum.
        scale: The root mean square of a matrix's step, in learning rates.
    """

    def __init__(self, momentum: float = 0.9, scale: float = 0.4):
        _check(self, momentum=momentum, scale=scale)
        adam = Adam()
        super().__init__(
            adam_beta_1=adam.beta_1,
            adam_beta_2=adam.beta_2,
            epsilon=adam.epsilon,
            momentum=momentum,
            rms_rate=scale,
            ns_steps=4,
            weight_decay=None,
            adam_weight_decay=None,
            exclude_embeddings=False,  # It would look for them in names, which ours lack.
        )


def _check(optimizer: keras.Optimizer, **values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, int | float) and 0 <= value < 1):
            raise ConfigError(
                f"{type(optimizer).__name__}.{name} must be at least 0 and below 1, not {value!r}."
            )


class Optimizer:
    """A Keras optimizer bound to networks, whose regularizers and constraints it honours."""

    def __init__(
        self,
        make: Callable[[], object],
        networks: Mapping[str, Weighted],
        max_gradient_norm: float | None = None,
        others: Mapping[str, tf.Variable] | None = None,
    ):
        variables = trainable_variables(**networks) | dict(others or {})
        self._names, self.variables = list(variables), list(variables.values())
        self._layers = [layer for each in networks.values() for layer in each.keras_layers()]
        self._max_gradient_norm = max_gradient_norm
        self._keras = _with_a_plain_rate(make())
        self._keras.build(self.variables)
        self.learning_rate = self._keras.learning_rate.value
        # XLA is slow at convolutions, so their update runs without it. This part gains from it.
        self.apply = compiled(self._apply) if convolves(*networks.values()) else self._apply

    def gradients(self, tape: tf.GradientTape, loss: Tensor) -> list[Tensor]:
        with tape:
            loss += sum(penalty for layer in self._layers for penalty in layer.losses)
        return tape.gradient(loss, self.variables, unconnected_gradients="zero")

    def _apply(self, gradients: Sequence[Tensor]) -> Tensor:
        """Takes a step, and returns the gradients' norm before clipping."""
        norm = tf.linalg.global_norm(gradients)
        if self._max_gradient_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_gradient_norm, norm)
        self._keras.apply(gradients, self.variables)
        for weight in (each for layer in self._layers for each in layer.trainable_weights):
            if weight.constraint:
                weight.assign(weight.constraint(weight))
        return norm

    def state(self) -> State:
        iterations, rate, *slots = self._keras.variables
        named: dict[str, tf.Variable] = {}
        for slot in slots:
            named[self._name_of(slot, named)] = slot.value
        return {"iterations": iterations.value, "learning_rate": rate.value, "slots": named}

    def _name_of(self, slot: keras.Variable, taken: Mapping[str, tf.Variable]) -> str:
        """Such as actor/body/dense/kernel/momentum. Keras names a slot after its variable."""
        for name, variable in zip(self._names, self.variables, strict=True):
            stem = variable.name.replace("/", "_").replace(":", "_") + "_"
            candidate = f"{name}/{slot.name.removeprefix(stem)}"
            fits = slot.name.startswith(stem) and tuple(variable.shape) == tuple(slot.shape)
            if fits and candidate not in taken:
                return candidate
        return f"other_{len(taken)}"


def _with_a_plain_rate(optimizer: object) -> keras.Optimizer:
    """The agent sets the rate before each update, so one that the optimizer has is dropped."""
    if not isinstance(optimizer, keras.Optimizer):
        raise ConfigError(f"An optimizer must be one of Keras 3, not {optimizer!r}.")
    is_plain = isinstance(rate := optimizer.learning_rate, keras.Variable)
    parameter = inspect.signature(type(optimizer)).parameters.get("learning_rate")
    default = parameter.default if parameter else None
    if not is_plain or (isinstance(default, float) and rate.numpy() != np.float32(default)):
        _log.warning(
            "The learning rate of your %s is dropped. The agent's own setting, such as "
            "PPO.learning_rate, applies instead, and takes a schedule.",
            type(optimizer).__name__,
        )
    if is_plain:
        return optimizer
    return type(optimizer).from_config(optimizer.get_config() | {"learning_rate": 0.0})
