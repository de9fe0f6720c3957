"""Twin delayed DDPG (Fujimoto et al., 2018)."""

import dataclasses

from ...base.settings import Count, NonNegative, configurable
from ..maths import targets
from ..types import Inputs, Tensor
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

    def next_value(self, inputs: Inputs) -> Tensor:
        sample = self.target_actor(inputs).mode()
        noise = self._train_random.normal(sample.shape)
        sample = targets.smoothed_action(sample, noise, self.target_noise, self.target_noise_clip)
        return targets.lowest(self.target_critics(inputs, sample))
