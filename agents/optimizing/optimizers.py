"""Keras 3 optimizers, and the little that agents need around them."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import configurable
from ..maths.tensors import Tensor


@configurable
class Adam(keras.optimizers.Adam):
    def __init__(self, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-7):
        _check(self, beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)
        super().__init__(beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)


@configurable
class RMSprop(keras.optimizers.RMSprop):
    """With epsilon outside the root, as in PyTorch. Keras has it inside."""

    def __init__(self, decay: float = 0.99, epsilon: float = 1e-5):
        _check(self, decay=decay, epsilon=epsilon)
        super().__init__(rho=decay, epsilon=epsilon)

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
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


def _check(optimizer: Any, **values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, int | float) and 0 <= value < 1):
            raise ConfigError(
                f"{type(optimizer).__name__}.{name} must be at least 0 and below 1, not {value!r}."
            )


class Optimizer:
    """A Keras optimizer bound to its variables."""

    def __init__(
        self,
        make: Callable[[], Any],
        variables: Sequence[tf.Variable],
        max_gradient_norm: float | None = None,
    ):
        self.variables = list(variables)
        self._max_gradient_norm = max_gradient_norm
        self._keras = make()
        if not isinstance(self._keras, keras.optimizers.Optimizer):
            raise ConfigError(f"An optimizer must be one of Keras 3, not {self._keras!r}.")
        self._keras.build(self.variables)
        self.learning_rate = self._keras._learning_rate.value

    def gradients(self, tape: tf.GradientTape, loss: Tensor) -> list[Tensor]:
        return tape.gradient(loss, self.variables, unconnected_gradients="zero")

    def apply(self, gradients: Sequence[Tensor]) -> Tensor:
        """Takes a step, and returns the gradients' norm before clipping."""
        norm = tf.linalg.global_norm(gradients)
        if self._max_gradient_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_gradient_norm, norm)
        self._keras.apply(gradients, self.variables)
        return norm

    def state(self) -> dict[str, tf.Variable]:
        names = ["iterations", "learning_rate"]
        names += [f"slot_{index}" for index in range(len(self._keras.variables) - len(names))]
        return {name: each.value for name, each in zip(names, self._keras.variables, strict=True)}
