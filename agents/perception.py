"""One step of a policy, from an observation and its state to a distribution over actions."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from .networks.inputs import Leaf, ObservationEncoder
from .networks.model import Model
from .networks.views import joined
from .types import Distribution, Frames, Nest, Tensor


class Percept(NamedTuple):
    distribution: Distribution
    state: Nest  # For the next step.
    memories: dict[str, Tensor]  # From before this step, by their fields in `Inputs`.


class Perception:
    """Its state is one vector: earlier frames, and then memories. It is 0 at an episode's start."""

    def __init__(
        self,
        encoder: ObservationEncoder,
        leaves: Sequence[Leaf],
        actor: Model[Distribution],
        critic: Model[Tensor] | None = None,
    ):
        """It reads only `leaves`, and the mask. A `critic` runs along if it has a memory."""
        self.encoder, self.actor = encoder, actor
        numbers = {leaf.number for leaf in leaves}
        self.leaves = [leaf for leaf in encoder.leaves if leaf.is_mask or leaf.number in numbers]
        self._stacked = list(leaves) if encoder.frames > 1 else []
        models = {"memory": actor, "value_memory": critic}
        self._models = {name: each for name, each in models.items() if each and each.memory_size}
        self.memory_sizes = {name: model.memory_size for name, model in self._models.items()}
        self._sizes = [
            (encoder.frames - 1) * leaf.spec.shape.num_elements() for leaf in self._stacked
        ] + list(self.memory_sizes.values())
        self.state_size = sum(self._sizes)

    def __call__(self, observation: Nest, state: Nest) -> Percept:
        frames, carried = self.encoder.read(observation, self.leaves), []
        earlier, memories = self.split(state)
        for number, before in earlier.items():
            frames[number] = tf.concat([before, tf.cast(frames[number], tf.float32)], 1)
            carried.append(tf.reshape(frames[number][:, 1:], [-1, before.shape[1:].num_elements()]))
        inputs = self.encoder.encode(frames)
        features, memory = self.actor.features(inputs._replace(memory=memories.get("memory", ())))
        carried += tf.nest.flatten(memory)
        if critic := self._models.get("value_memory"):
            carried.append(critic.features(inputs._replace(memory=memories["value_memory"]))[1])
        distribution = self.actor.head(features, inputs.action_mask)
        return Percept(distribution, joined(carried) if carried else (), memories)

    def split(self, state: Nest) -> tuple[Frames, dict[str, Tensor]]:
        """Returns the earlier frames and the memories in a state."""
        parts = iter(tf.split(state, self._sizes, 1) if self._sizes else ())
        depth = self.encoder.frames - 1
        earlier = {
            leaf.number: tf.reshape(next(parts), [-1, depth, *leaf.spec.shape])
            for leaf in self._stacked
        }
        return earlier, dict(zip(self._models, parts, strict=True))
