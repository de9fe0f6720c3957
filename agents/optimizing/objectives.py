"""The parts that gin plugs into PPO: how it keeps the policy close, and how it sets its rate."""

import abc
import dataclasses
import functools
import math
from typing import Annotated

import tensorflow as tf

from ...base.settings import NonNegative, Positive, Rule, Settings, configurable
from ..maths import losses
from ..maths.schedules import FractionSchedule, value_at
from ..maths.tensors import masked_mean
from ..types import Metrics, State, Tensor

_Factor = Annotated[float, Rule[float]("a number of at least 1", lambda value: value >= 1)]
_HIGHEST_PENALTY = 1e6  # From infinity, dividing would never bring it back.


class Objective(Settings, abc.ABC):
    @abc.abstractmethod
    def loss(
        self, ratio: Tensor, advantage: Tensor, kl: Tensor, mask: Tensor
    ) -> tuple[Tensor, Metrics]:
        """All arguments are [units, rows]; a unit is a minibatch, or an episode."""

    def adapt(self, kl_change: Tensor) -> Metrics:
        """Is told the KL of a whole update."""
        return {}

    def rate_factor(self) -> Tensor:
        """Returns the share of the scheduled learning rate that the next update takes."""
        return tf.constant(1.0)

    def least_deviation(self, narrowing: Tensor, progress: Tensor) -> Tensor:
        """Returns the least by which advantages are divided, given how returns have narrowed."""
        return tf.constant(0.0)

    def state(self) -> State:
        return {}


@configurable
@dataclasses.dataclass(eq=False)
class KLPenalty(Objective):
    """Charges for KL(old ‖ new), at a price that adapts after each update.

    Attributes:
        target: The KL that an update should have.
        initial_penalty: The first price.
        tolerance: The price changes when the KL misses the target by more than this share.
        adaptation: The factor by which it changes.
        cutoff_factor: A unit whose KL is over this multiple of the target is cut off.
        cutoff_weight: The factor on the square of its excess.
        brake_at: The highest price that is charged. A penalty above it lowers the learning rate
            in proportion instead, which protects a trained policy with little noise. None
            never lowers it.
        least_penalty: The lowest price. While a policy has little left to learn, its updates stay
            under the target, and a price that fell without end would no longer hold back the next
            large one.
        advantage_floor: Advantages are never divided by less than this share of the amount by
            which the returns' deviation has narrowed, from the whole run to this rollout. Once a
            task is solved they are only the critic's noise, and at full size they would outweigh
            the price. The entropy bonus shrinks with them. It needs `normalize_values`. A schedule.
    """

    target: Positive = 0.01
    initial_penalty: Positive = 1.0
    tolerance: NonNegative = 0.3
    adaptation: _Factor = 1.5
    cutoff_factor: Positive = 2.0
    cutoff_weight: NonNegative = 1000.0
    brake_at: Positive | None = 6.0
    least_penalty: Positive = 0.5
    advantage_floor: FractionSchedule = 0.12

    @functools.cached_property
    def penalty(self) -> tf.Variable:
        """Made late, as gin builds spare objectives, whose variables would renumber the graphs."""
        return tf.Variable(self.initial_penalty, trainable=False)

    def loss(
        self, ratio: Tensor, advantage: Tensor, kl: Tensor, mask: Tensor
    ) -> tuple[Tensor, Metrics]:
        excess = tf.nn.relu(masked_mean(kl, mask, axis=1) - self.cutoff_factor * self.target)
        price = self.penalty * self.rate_factor()
        by_unit = losses.kl_penalized_surrogate(ratio, advantage, kl, mask, price)
        by_unit += self.cutoff_weight * tf.square(excess)
        cut_off = tf.reduce_sum(tf.cast(excess > 0, tf.float32))
        # Each step counts alike. If each episode did, a step of one that fell after 20 would
        # outweigh 50 steps of a whole one, and this would not be the gradient of the return.
        steps_by_unit = tf.reduce_sum(mask, 1)
        return masked_mean(by_unit, steps_by_unit), {"policy/kl_cutoff": cut_off}

    def adapt(self, kl_change: Tensor) -> Metrics:
        penalty = self.penalty.value()
        too_high = tf.cast(kl_change > (1 + self.tolerance) * self.target, tf.float32)
        too_low = tf.cast(kl_change < (1 - self.tolerance) * self.target, tf.float32)
        direction = too_high - too_low
        adapted = penalty * self.adaptation**direction
        self.penalty.assign(tf.clip_by_value(adapted, self.least_penalty, _HIGHEST_PENALTY))
        return {"policy/penalty": penalty, "policy/penalty_direction": direction}

    def rate_factor(self) -> Tensor:
        # Adam and Muon ignore the gradient's scale, so no price can shorten their steps.
        return tf.minimum(1.0, (self.brake_at or math.inf) / self.penalty)

    def least_deviation(self, narrowing: Tensor, progress: Tensor) -> Tensor:
        return value_at(self.advantage_floor, progress) * narrowing

    def state(self) -> State:
        return {"penalty": self.penalty}


@configurable
@dataclasses.dataclass(eq=False)
class ClippedRatio(Objective):
    """Gains nothing from moving a probability ratio further than `clip` from 1.

    Attributes:
        clip: That distance.
        smooth: Whether a sigmoid of slope 1 replaces the hard clamp, as in rl_games.
    """

    clip: Positive = 0.2
    smooth: bool = False

    def clamp(self, ratio: Tensor) -> Tensor:
        if self.smooth:
            return 1 - self.clip + 2 * self.clip * tf.sigmoid(2 * (ratio - 1) / self.clip)
        return tf.clip_by_value(ratio, 1 - self.clip, 1 + self.clip)

    def loss(
        self, ratio: Tensor, advantage: Tensor, kl: Tensor, mask: Tensor
    ) -> tuple[Tensor, Metrics]:
        by_row = losses.clipped_surrogate(ratio, self.clamp(ratio), advantage)
        clipped = tf.cast(tf.abs(ratio - 1) > self.clip, tf.float32)
        return masked_mean(by_row, mask), {"policy/clip_fraction": masked_mean(clipped, mask)}


@configurable
@dataclasses.dataclass(eq=False)
class KLAdaptiveRate(Settings):
    """Changes the learning rate after each minibatch whose KL is off by a factor of 2.

    Attributes:
        target: The KL from one pass over a minibatch to the next.
        minimum: The lowest rate.
        maximum: The highest rate.
    """

    target: Positive = 0.008
    minimum: Positive = 1e-6
    maximum: Positive = 1e-2

    def next_rate(self, rate: Tensor, kl: Tensor) -> Tensor:
        rate = tf.where(kl > 2 * self.target, tf.maximum(rate / 1.5, self.minimum), rate)
        return tf.where(kl < self.target / 2, tf.minimum(rate * 1.5, self.maximum), rate)
