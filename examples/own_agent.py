"""Your own network and agent. From this folder:

antics train --root_dir=run --gin_file=corridor.gin --gin_file=own_agent.gin
"""

import dataclasses

import gin
import keras
import tensorflow as tf

from antics import agents


@gin.configurable
def gated_network(width=32):
    """Any Keras 3 layer from [batch, inputs] to [batch, features] will do."""
    return keras.Sequential([keras.layers.Dense(2 * width), keras.layers.Activation("glu")])


@gin.configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class AdvantageWeighted(agents.OnPolicyAgent):
    """Imitates its own actions, and the better ones more (Peng et al., 2019)."""

    temperature: float = 1.0

    def minibatch_loss(self, batch):
        policy, value = self.predict(batch.inputs)
        weights = tf.minimum(tf.exp(batch.advantage / self.temperature), 20.0)
        imitation = -agents.masked_mean(weights * policy.log_prob(batch.sample), batch.mask)
        value_error = agents.masked_mean(tf.square(value - batch.value_target), batch.mask)
        return agents.Loss(imitation + value_error, {"loss/imitation": imitation})
