"""The part of the inputs that one network sees."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError, suggestion
from ..types import Inputs, Tensor
from .actions import Bounds
from .inputs import Leaf, ObservationEncoder

Channels = Literal["auto", "first", "last"]


@dataclasses.dataclass(frozen=True)
class View:
    encoder: ObservationEncoder
    leaves: Sequence[Leaf]
    action_size: int = 0  # For a critic that also sees the action.

    @classmethod
    def of(cls, encoder: ObservationEncoder) -> "View":
        return cls(encoder, sorted(encoder.joined + encoder.images))

    @property
    def keys(self) -> list[str | int]:
        return list(dict.fromkeys(leaf.path[0] for leaf in self.leaves if leaf.path))

    def only(self, keys: Sequence[str | int] | None, setting: str) -> "View":
        """None keeps all the keys."""
        if keys is None:
            return self
        if not self.keys:
            raise ConfigError(f"{setting} chooses keys, and the observation is no Dict.")
        if not keys:
            raise ConfigError(f"{setting} must name at least one of {self.keys}.")
        for key in keys:
            if key not in self.keys:
                hint = suggestion(str(key), map(str, self.keys))
                raise ConfigError(f"{setting} names {key!r}, which is none of {self.keys}.{hint}")
        return View(self.encoder, [leaf for leaf in self.leaves if leaf.path[0] in keys])

    def without(self, keys: Sequence[str | int]) -> "View":
        rest = [leaf for leaf in self.leaves if leaf.path[0] not in keys]
        return dataclasses.replace(self, leaves=rest)

    def with_action(self, size: int) -> "View":
        return dataclasses.replace(self, action_size=size)

    @property
    def images(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.number not in self.encoder.columns]

    @property
    def columns(self) -> np.ndarray:
        """Those of `Inputs.vector` that it sees."""
        own = [self.encoder.columns.get(leaf.number, np.zeros(0)) for leaf in self.leaves]
        starts = self.encoder.size * np.arange(self.encoder.frames)
        return (starts[:, None] + np.concatenate([[], *own])).ravel().astype(int)

    @property
    def vector_size(self) -> int:
        return len(self.columns) + self.action_size

    @property
    def flat_size(self) -> int:
        return self.vector_size + self.encoder.frames * sum(leaf.width for leaf in self.images)

    def vector(self, inputs: Inputs) -> list[Tensor]:
        """Returns all but the images, as parts to join."""
        parts = []
        if count := len(columns := self.columns):
            is_whole = count == self.encoder.frames * self.encoder.size
            parts.append(inputs.vector if is_whole else tf.gather(inputs.vector, columns, axis=1))
        return [*parts, inputs.action] if self.action_size else parts

    def flat(self, inputs: Inputs) -> list[Tensor]:
        """Returns all of it, as parts to join."""
        frames = self.encoder.frames
        images = [tf.reshape(_scaled(i, inputs), [-1, frames * i.width]) for i in self.images]
        return images + self.vector(inputs)

    def picture_shape(self, image: Leaf, channels: Channels) -> tuple[int, int, int]:
        """Returns the height, the width and the channels of all its frames together."""
        height, width = (image.spec.shape[axis] for axis in _plane(image, channels))
        return height, width, self.encoder.frames * image.width // (height * width)

    def picture(self, image: Leaf, channels: Channels, inputs: Inputs) -> Tensor:
        """Returns [rows, *picture_shape], from 0 to 1, with the oldest frame's channels first."""
        plane, shape = _plane(image, channels), image.spec.shape
        before = self.encoder.frames * math.prod(shape[: plane[0]])
        height, width, depth = self.picture_shape(image, channels)
        # Before the cast, as bytes are quicker to move.
        values = tf.reshape(
            inputs.images[image.number], [-1, before, height * width, depth // before]
        )
        values = tf.transpose(values, [0, 2, 1, 3]) if before > 1 else values
        return _to_unit(image, tf.reshape(values, [-1, height, width, depth]))


def _plane(image: Leaf, channels: Channels) -> tuple[int, int]:
    """Returns the axes of the height and the width. Any axis before them counts as channels."""
    shape = image.spec.shape
    if shape.rank == 2:
        return 0, 1
    first, middle, last = shape[-3:]
    if channels == "first" or (channels == "auto" and first < last and first != middle):
        return shape.rank - 2, shape.rank - 1
    return shape.rank - 3, shape.rank - 2


def _scaled(image: Leaf, inputs: Inputs) -> Tensor:
    return _to_unit(image, inputs.images[image.number])


def _to_unit(image: Leaf, values: Tensor) -> Tensor:
    """Maps the space's range to [0, 1]. An unbounded image stays as it is."""
    bounds, values = Bounds(image.spec), tf.cast(values, tf.float32)
    low, high = float(bounds.low.min()), float(bounds.high.max())
    if not bounds.closed.all() or high - low in (0, 1):
        return values
    return (values - low if low else values) * (1 / (high - low))


def joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else tf.concat(list(parts), -1)
