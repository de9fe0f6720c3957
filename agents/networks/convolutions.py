"""A body for images."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Annotated

import keras

from ...base.errors import ConfigError
from ...base.limits import check_fits
from ...base.settings import Rule, configurable
from ..types import Body
from .bodies import FeedForward, Joined, Network, Width, check_activation
from .inputs import Leaf
from .layers import dense
from .views import Channels, View

_Convolution = Annotated[
    Sequence[Width], Rule[Sequence[int]]("(filters, kernel, stride)", lambda value: len(value) == 3)
]
NATURE = (32, 8, 4), (64, 4, 2), (64, 3, 1)  # Mnih et al., 2015.
_LEAST_FOR_NATURE = 36


@configurable
@dataclasses.dataclass
class Cnn(Network):
    """Convolutions and a dense layer for each image. All other inputs join their features.

    Attributes:
        convolutions: (filters, kernel, stride) of each, without padding. None takes those of the
            Nature DQN, or two small ones for an image of under 36 pixels a side.
        features: The width of the dense layer.
        sizes: The widths of the layers after the join. None is one of 256, if there is anything
            to join.
        activation: The name of a Keras activation.
        joined_activation: Another one for the layers after the join.
        channels: Which end of an image's shape they are at. "auto" takes the shorter one.
    """

    convolutions: Sequence[_Convolution] | None = None
    features: Width = 512
    sizes: Sequence[Width] | None = None
    activation: str = "relu"
    joined_activation: str | None = None
    channels: Channels = "auto"

    @property
    def sees_images(self) -> bool:
        return True

    def build(self, view: View) -> Body:
        if not view.images:
            found = ", ".join(f"{leaf.name} is {tuple(leaf.spec.shape)}" for leaf in view.leaves)
            raise ConfigError(f"Cnn needs an image among its inputs, but {found}. Use @Mlp.")
        check_activation(self, self.activation)
        branches = {
            "/".join(map(str, image.path)) or "image": self._branch(view, image)
            for image in view.images
        }
        sizes = self.sizes
        if sizes is None:
            sizes = (256,) if view.vector_size or len(branches) > 1 else ()
        activation = self.joined_activation or self.activation
        return Joined(self, branches, view.vector, view.vector_size, sizes, activation)

    def _branch(self, view: View, image: Leaf) -> Body:
        *plane, depth = shape = view.picture_shape(image, self.channels)
        convolutions = _fitting(min(plane)) if self.convolutions is None else self.convolutions
        layers = []
        for depth, kernel, stride in convolutions:
            if kernel > min(plane):
                raise ConfigError(
                    f"Cnn.convolutions = {convolutions} needs more than the {shape[0]} by "
                    f"{shape[1]} pixels of {image.name}. Use smaller ones, or set Cnn.channels."
                )
            plane = [(side - kernel) // stride + 1 for side in plane]
            initializer = keras.initializers.Orthogonal(math.sqrt(2))
            layers += [
                keras.layers.Conv2D(
                    depth,
                    kernel,
                    stride,
                    data_format="channels_last",
                    kernel_initializer=initializer,
                ),
                keras.layers.Activation(self.activation),
            ]
        size = math.prod(plane) * depth
        check_fits(16 * size * self.features, f"Cnn.features = {self.features} on {size} inputs")
        layers += [
            keras.layers.Reshape([size]),
            dense(self.features, "orthogonal", math.sqrt(2)),
            keras.layers.Activation(self.activation),
        ]
        read = functools.partial(view.picture, image, self.channels)
        return FeedForward(keras.Sequential(layers), shape, read)


def _fitting(side: int) -> Sequence[Sequence[int]]:
    if side >= _LEAST_FOR_NATURE:
        return NATURE
    if side >= 16:
        return (16, 4, 2), (32, 3, 2)
    first = min(3, side)
    return (16, first, 1), (32, min(3, side - first + 1), 1)
