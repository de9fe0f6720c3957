"""From an observation to a network's inputs: images as they are, and one vector of all else."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ...base import roles
from ...base.errors import ShapeError
from ..maths.moments import Moments
from ..types import Frames, Inputs, Nest, Spec, Tensor
from .actions import Bounds
from .normalizers import Normalizer

_log = logging.getLogger(__name__)


class Leaf(NamedTuple):
    """One array of an observation."""

    number: int  # Its place in `tf.nest.flatten`.
    path: tuple[str | int, ...]
    spec: Spec

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def is_mask(self) -> bool:
        return self.spec.name == roles.MASK_SPEC

    @property
    def is_category(self) -> bool:
        spec = self.spec
        is_one = spec.shape.rank == 0 and spec.dtype in (tf.int32, tf.int64)
        return (is_one and hasattr(spec, "minimum")) or spec.name == roles.CATEGORIES_SPEC

    @property
    def is_image(self) -> bool:
        shape = self.spec.shape
        is_grid = shape.rank in (3, 4) or (shape.rank == 2 and min(shape) >= 3)
        return is_grid and not self.is_category

    @property
    def width(self) -> int:
        """Its columns in a vector. A category takes one for each of its values."""
        return len(self._codes()[0]) if self.is_category else self.spec.shape.num_elements()

    def _codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the entry and the value that each one-hot column stands for."""
        bounds = Bounds(self.spec)
        ranges = [
            np.arange(low, high + 1) for low, high in zip(bounds.low, bounds.high, strict=True)
        ]
        entries = np.repeat(np.arange(len(ranges)), [len(each) for each in ranges])
        return entries, np.concatenate(ranges).astype(self.spec.dtype.name)

    def columns(self, values: Tensor) -> Tensor:
        """Returns [rows, `width`]."""
        values = tf.reshape(values, [-1, self.spec.shape.num_elements()])
        if not self.is_category:
            return tf.cast(values, tf.float32)
        entries, codes = self._codes()
        values = tf.gather(values, entries, axis=1) if entries.any() else values
        return tf.cast(tf.cast(values, self.spec.dtype) == codes, tf.float32)


def leaves_of(spec: Spec, path: tuple[str | int, ...] = ()) -> list[Leaf]:
    return [Leaf(number, *found) for number, found in enumerate(_walk(spec, path))]


def _walk(spec: Spec, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Spec]]:
    if isinstance(spec, Mapping | tuple | list):
        for key in sorted(spec) if isinstance(spec, Mapping) else range(len(spec)):
            yield from _walk(spec[key], (*path, key))
    else:
        yield path, spec


class ObservationEncoder:
    """Joins the leaves of an observation into a vector, in the order of their sorted keys."""

    def __init__(
        self,
        spec: Spec,
        scale_ranges: bool,
        clip: float | None,
        frames: int = 1,
        keeps_images: bool = False,
        joins_mask: bool = False,
    ):
        """With no `clip`, it does not normalize. `frames` is how many steps are stacked."""
        self.leaves, self.frames = leaves_of(spec), frames
        self.mask = next((leaf for leaf in self.leaves if leaf.is_mask), None)
        self.images = [leaf for leaf in self.leaves if keeps_images and leaf.is_image]
        apart = {leaf.number for leaf in self.images}
        apart |= {self.mask.number} if self.mask and not joins_mask else set()
        self.joined = [leaf for leaf in self.leaves if leaf.number not in apart]
        edges = np.cumsum([0, *(leaf.width for leaf in self.joined)])
        self.columns = {
            leaf.number: np.arange(*edges[at : at + 2]) for at, leaf in enumerate(self.joined)
        }
        self.size = int(edges[-1])
        self._scale_ranges, self._normalizes = scale_ranges, clip is not None and self.size > 0
        self.normalizer = Normalizer([self.size], clip)
        self._bounds = Bounds(
            *(
                tf.TensorSpec([leaf.width]) if leaf.is_category else leaf.spec
                for leaf in self.joined
            )
        )
        if scale_ranges and not all(Bounds(leaf.spec).closed.all() for leaf in self.joined):
            _log.info("Not scaling the infinite range of the observations.")

    def __call__(self, observation: Nest) -> Tensor:
        """Returns the vector of each observation by itself, as [rows, `size`]."""
        return self.normalize(self.flatten(self.read(observation)))

    def read(self, observation: Nest, leaves: Sequence[Leaf] | None = None) -> Frames:
        """Returns the raw leaves as [rows, 1, ...], with all leading axes merged into one."""
        return {
            leaf.number: tf.reshape(_checked(leaf, observation), [-1, 1, *leaf.spec.shape])
            for leaf in (self.leaves if leaves is None else leaves)
        }

    def encode(self, frames: Frames) -> Inputs:
        """A leaf that is missing counts as zeros, as no network that is called may read it."""
        rows = tf.shape(next(iter(frames.values())))[0]
        vector = self.normalize(self.flatten(frames))
        if self.frames > 1:
            vector = tf.reshape(vector, [-1 if self.size else rows, self.frames * self.size])
        images = {leaf.number: frames[leaf.number] for leaf in self.images if leaf.number in frames}
        mask = frames[self.mask.number][:, -1] if self.mask else ()
        return Inputs(vector, images, mask)

    def flatten(self, frames: Frames) -> Tensor:
        """Returns the raw values of the vector, with one row for each frame."""
        depth = max(each.shape[1] for each in frames.values())
        rows = tf.shape(next(iter(frames.values())))[0] * depth
        columns = [
            leaf.columns(frames[leaf.number])
            if leaf.number in frames
            else tf.zeros([rows, leaf.width])
            for leaf in self.joined
        ]
        return tf.concat(columns, -1) if columns else tf.zeros([rows, 0])

    def unflatten(self, flat: np.ndarray) -> list[np.ndarray]:
        """Undoes `flatten`, and keeps the leading axes."""
        leaves = []
        for leaf in self.joined:
            values = flat[..., self.columns[leaf.number]]
            if leaf.is_category:  # A value outside its space has a code of zeros.
                values = leaf.spec.minimum + np.where(values.any(-1), values.argmax(-1), -1)
            elif not leaf.spec.dtype.is_floating:
                values = np.rint(values)
            shape = *flat.shape[:-1], *leaf.spec.shape
            leaves.append(values.astype(leaf.spec.dtype.name).reshape(shape))
        return leaves

    def normalize(self, flat: Tensor) -> Tensor:
        return self.normalizer.normalize(self._scale(flat))

    def absorb(self, flat: Tensor, mask: Tensor, over_replicas: Callable[[Tensor], Tensor]) -> None:
        if self._normalizes:
            values = self._scale(flat)
            mask = self.normalizer.without_outliers(values, mask)
            self.normalizer.absorb(Moments.of(values, mask, over_replicas))

    def _scale(self, flat: Tensor) -> Tensor:
        return (flat - self._bounds.center) / self._bounds.radius if self._scale_ranges else flat

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self._bounds.radius + self._bounds.center if self._scale_ranges else scaled

    def typical_observations(self, count: int, random: np.random.Generator) -> list[np.ndarray]:
        """Draws the leaves of observations: from the running statistics, where there are any."""
        normal = random.normal(size=(count, self.size))
        flat = self.unscale(np.asarray(self.normalizer.denormalize(normal)))

        def draw(leaf: Leaf) -> np.ndarray:
            bounds = Bounds(leaf.spec)
            size = count, len(bounds.low)
            if leaf.is_category:
                return random.integers(bounds.low, bounds.high + 1, size)
            if leaf.is_mask:
                return np.ones(size)
            if leaf.number in self.columns:
                return flat[:, self.columns[leaf.number]]
            return bounds.center + bounds.radius * random.uniform(-1, 1, size)

        return [draw(leaf).reshape(count, *leaf.spec.shape) for leaf in self.leaves]


def _checked(leaf: Leaf, value: Nest) -> Tensor:
    for depth, key in enumerate(leaf.path, 1):
        try:
            value = value[key]
        except (KeyError, IndexError, TypeError):
            name = leaf._replace(path=leaf.path[:depth]).name
            raise ShapeError(f"The policy needs {name}, which is missing.") from None
    shape, spec = list(value.shape) if tf.is_tensor(value) else list(np.shape(value)), leaf.spec
    fits = any(
        tf.TensorShape(shape[len(shape) - len(each) :]).is_compatible_with(each)
        for each in (list(spec.shape), [math.prod(spec.shape)])
        if len(shape) >= len(each)
    )
    if not fits and (spec.shape.num_elements() > 1 or len(shape) > 1):
        raise ShapeError(
            f"The policy takes a batch of {leaf.name}s of shape {tuple(spec.shape)}, "
            f"and was given the shape {tuple(shape)}."
        )
    if leaf.is_mask:
        return tf.cast(value, tf.bool)
    value = tf.convert_to_tensor(value)
    return value if value.dtype == spec.dtype else tf.cast(value, tf.float32)
