"""Twin delayed DDPG (Fujimoto et al., 2018)."""

import dataclasses

import tensorflow as tf

from ...base.settings import Count, NonNegative, configurable
from ..maths.tensors import Tensor
from .ddpg import DDPG


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TD3(DDPG):
    """DDPG that trusts the lower of two critics, at a blurred action, and updates its actor less.

    Attributes:
        target_noise: The standard deviation of the blur.
        target_noise_clip: Its bound.
    """

    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    actor_every: Count = 2

    critic_count = 2
    actor_goes_first = False

    def next_value(self, inputs: Tensor) -> Tensor:
        sample = self.target_actor(inputs).mode()
        blur = self.target_noise * self._train_random.normal(sample.shape)
        sample += tf.clip_by_value(blur, -self.target_noise_clip, self.target_noise_clip)
        return tf.minimum(*self.target_critics(inputs, tf.clip_by_value(sample, -1, 1)))
