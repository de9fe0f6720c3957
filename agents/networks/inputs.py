"""From an observation to a network's input: flattened, scaled and normalized."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from ...base.errors import ShapeError
from ..maths.moments import Moments
from ..types import Nest, Spec, Tensor
from .actions import Bounds
from .normalizers import Normalizer

_log = logging.getLogger(__name__)


def _is_category(spec: Spec) -> bool:
    return spec.shape.rank == 0 and spec.dtype in (tf.int32, tf.int64) and hasattr(spec, "minimum")


def flat_size(spec: Spec) -> int:
    """A category takes one column for each of its values."""
    return sum(
        int(leaf.maximum - leaf.minimum + 1) if _is_category(leaf) else leaf.shape.num_elements()
        for leaf in tf.nest.flatten(spec)
    )


class ObservationEncoder(tf.Module):
    """Joins the parts of an observation into a vector, in the order of their sorted keys."""

    def __init__(self, spec: Spec, scale_ranges: bool, clip: float | None):
        """With no `clip`, it does not normalize."""
        super().__init__()
        self._leaves = functools.partial(_leaves, spec)
        self._specs = tuple(tf.nest.flatten(spec))
        self._scale_ranges, self._normalizes = scale_ranges, clip is not None
        self.size = flat_size(spec)
        self.normalizer = Normalizer([self.size], clip)
        bounds = [
            Bounds(tf.TensorSpec([flat_size(leaf)]) if _is_category(leaf) else leaf)
            for leaf in self._specs
        ]
        self._center = np.concatenate([each.center for each in bounds])
        self._radius = np.concatenate([each.radius for each in bounds])
        if scale_ranges and not all(Bounds(leaf).closed.all() for leaf in self._specs):
            _log.info("Not scaling the infinite range of the observations.")

    def __call__(self, observation: Nest) -> Tensor:
        return self.normalize(self.flatten(observation))

    def flatten(self, observation: Nest) -> Tensor:
        """Returns the raw values as [batch, size], with all leading axes merged into one."""
        columns = []
        for value, spec in self._leaves(observation):
            if _is_category(spec):
                categories = np.arange(spec.minimum, spec.maximum + 1, dtype=spec.minimum.dtype)
                columns.append(tf.cast(tf.reshape(value, [-1, 1]) == categories, tf.float32))
            else:
                columns.append(tf.reshape(tf.cast(value, tf.float32), [-1, flat_size(spec)]))
        return tf.concat(columns, -1)

    def normalize(self, flat: Tensor) -> Tensor:
        return self.normalizer.normalize(self._scale(flat))

    def absorb(self, flat: Tensor, mask: Tensor, over_replicas: Callable[[Tensor], Tensor]) -> None:
        if self._normalizes:
            values = self._scale(flat)
            mask = self.normalizer.without_outliers(values, mask)
            self.normalizer.absorb(Moments.of(values, mask, over_replicas))

    def _scale(self, flat: Tensor) -> Tensor:
        return (flat - self._center) / self._radius if self._scale_ranges else flat

    def typical_observations(self, count: int, random: np.random.Generator) -> list[np.ndarray]:
        """Draws the leaves of observations from the running statistics."""
        flat = self.unscale(
            np.asarray(self.normalizer.denormalize(random.normal(size=(count, self.size))))
        )
        columns = np.split(flat, np.cumsum([flat_size(leaf) for leaf in self._specs])[:-1], axis=1)
        return [
            random.integers(leaf.minimum, leaf.maximum + 1, count)
            if _is_category(leaf)
            else values.reshape(count, *leaf.shape)
            for leaf, values in zip(self._specs, columns, strict=True)
        ]

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self._radius + self._center if self._scale_ranges else scaled


def _leaves(spec: Spec, value: Nest, name: str = "observation") -> Iterator[tuple[Tensor, Spec]]:
    if isinstance(spec, Mapping | tuple | list):
        for key in sorted(spec) if isinstance(spec, Mapping) else range(len(spec)):
            try:
                part = value[key]
            except (KeyError, IndexError, TypeError):
                raise ShapeError(f"The policy needs {name}[{key!r}], which is missing.") from None
            yield from _leaves(spec[key], part, f"{name}[{key!r}]")
        return
    shape = list(value.shape) if tf.is_tensor(value) else list(np.shape(value))
    fits = any(
        tf.TensorShape(shape[len(shape) - len(each) :]).is_compatible_with(each)
        for each in (list(spec.shape), [spec.shape.num_elements()])
        if len(shape) >= len(each)
    )
    if not fits and (spec.shape.num_elements() > 1 or len(shape) > 1):
        raise ShapeError(
            f"The policy takes a batch of {name}s of shape {tuple(spec.shape)}, "
            f"and was given the shape {tuple(shape)}."
        )
    yield value, spec
