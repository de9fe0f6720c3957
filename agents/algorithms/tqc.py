"""Truncated quantile critics (Kuznetsov et al., 2020)."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import tensorflow as tf

from ...base.errors import ConfigError
from ...base.settings import Natural, configurable, whole_number
from ..maths import losses, targets
from ..networks.heads import VectorHead
from ..policies.outputs import Quantiles
from ..types import Head, Tensor
from .sac import SAC


@configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TQC(SAC):
    """SAC whose critics predict quantiles of the return, and whose targets drop the highest.

    Attributes:
        critic_count: How many critics there are.
        quantiles: How many each predicts.
        dropped_quantiles: How many a target drops for each critic. More is more cautious.
    """

    critic_count: Annotated[int, whole_number(1, 64)] = 2
    quantiles: Quantiles = 25
    dropped_quantiles: Natural = 2

    def _critic_head(self, features: int) -> Head[Tensor]:
        if self.value_bins:
            raise ConfigError("TQC's critics predict quantiles, so they take no value_bins.")
        if self.dropped_quantiles >= self.quantiles:
            raise ConfigError("TQC.dropped_quantiles must be below TQC.quantiles.")
        return VectorHead(features, self.quantiles, self.group)

    def _q_for_actor(self, values: Sequence[Tensor]) -> Tensor:
        return tf.reduce_mean(tf.concat(list(values), 1), 1)

    def _q_for_target(self, values: Sequence[Tensor]) -> Tensor:
        return targets.truncated_quantiles(values, self.dropped_quantiles)

    def _critic_error(self, value: Tensor, target: Tensor) -> Tensor:
        return losses.quantile_huber(value, target)
