"""Makes a network respect a task's symmetries exactly, by averaging over their group.

The body sees every image of an observation. A head turns each image's output back, and adds them
up (van der Pol et al., 2020; Abdolhosseini et al., 2019).
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from ..types import Inputs, Tensor

# For "observation" and for "action", the "sources" and the "signs" of the image's entries.
Generator = Mapping[str, Mapping[str, Sequence[int]]]
_Map = tuple[int, ...]  # Each entry's source counted from 1, with its sign.
_MOST_ELEMENTS = 64


class Group:
    """All that repeating the generators can do. Without any, its methods change nothing."""

    def __init__(self, generators: Sequence[Generator] = ()):
        pairs = [(_map(each["observation"]), _map(each["action"])) for each in generators]
        elements = list(dict.fromkeys(pairs))
        for element in elements:  # It grows as it is read.
            for pair in pairs:
                product = _then(element[0], pair[0]), _then(element[1], pair[1])
                if product not in elements:
                    elements.append(product)
            if len(elements) > _MOST_ELEMENTS:
                raise ConfigError(
                    f"The symmetries combine in over {_MOST_ELEMENTS} ways, and a network runs "
                    "once for each. Declare fewer."
                )
        self.size = max(len(elements), 1)
        self._observations = np.array([observation for observation, _ in elements])
        self._actions = [_matrix(action) for _, action in elements]

    def mixes(self, columns: np.ndarray) -> bool:
        """Whether an image takes any of these entries of the observation from other ones."""
        if self.size == 1:
            return False
        own = columns[columns < self._observations.shape[1]]
        return not np.isin(np.abs(self._observations[:, own]) - 1, own).all()

    def observations(self, vector: Tensor) -> Tensor:
        """Returns the images of [rows, ..., frames * size], one block of rows after another."""
        if self.size == 1:
            return vector
        width = self._observations.shape[1]
        starts = np.repeat(np.arange(0, vector.shape[-1], width), width)
        maps = np.tile(self._observations, vector.shape[-1] // width)
        images = [
            tf.gather(vector, starts + np.abs(each) - 1, axis=-1) * np.sign(each).astype("f4")
            for each in maps
        ]
        return tf.concat(images, 0)

    def repeated(self, rows: Tensor) -> Tensor:
        return rows if self.size == 1 else tf.concat([rows] * self.size, 0)

    def inputs(self, inputs: Inputs) -> Inputs:
        if self.size == 1:
            return inputs
        inputs = inputs._replace(vector=self.observations(inputs.vector))
        if tf.is_tensor(inputs.action):
            images = [inputs.action @ matrix for matrix in self._actions]
            inputs = inputs._replace(action=tf.concat(images, 0))
        if tf.is_tensor(inputs.memory):  # Each image has a memory of its own.
            inputs = inputs._replace(memory=tf.concat(tf.split(inputs.memory, self.size, 1), 0))
        if tf.is_tensor(inputs.is_first):
            inputs = inputs._replace(is_first=self.repeated(inputs.is_first))
        return inputs

    def memory(self, images: Tensor) -> Tensor:
        return images if self.size == 1 else tf.concat(tf.split(images, self.size), 1)

    # Sums are divided by the root of the size, which keeps the variance of a new network.

    def action(self, images: Tensor) -> Tensor:
        if self.size == 1:
            return images
        parts = zip(tf.split(images, self.size), self._actions, strict=True)
        return tf.add_n([part @ (matrix.T / math.sqrt(self.size)) for part, matrix in parts])

    def spread(self, images: Tensor) -> Tensor:
        """For a log-std, which follows the permutation and not the signs."""
        if self.size == 1:
            return images
        parts = zip(tf.split(images, self.size), self._actions, strict=True)
        return tf.add_n([part @ (np.abs(matrix.T) / self.size) for part, matrix in parts])

    def value(self, images: Tensor) -> Tensor:
        if self.size == 1:
            return images
        return tf.add_n(tf.split(images, self.size)) / math.sqrt(self.size)


def _map(described: Mapping[str, Sequence[int]]) -> _Map:
    return tuple(np.multiply(np.add(described["sources"], 1), described["signs"]).tolist())


def _then(first: _Map, second: _Map) -> _Map:
    return tuple(first[abs(entry) - 1] * (1 if entry > 0 else -1) for entry in second)


def _matrix(map_: _Map) -> np.ndarray:
    """A row vector times it is the image."""
    matrix = np.zeros((len(map_), len(map_)), np.float32)
    matrix[np.abs(map_) - 1, np.arange(len(map_))] = np.sign(map_)
    return matrix
