"""A user's network and agent, written against c7e6533. They must keep working as they are."""

import dataclasses

import gin
import keras
import tensorflow as tf

from antics import agents


class Residual(keras.Model):
    def __init__(self, width):
        super().__init__()
        self.entry = keras.layers.Dense(width)
        self.blocks = [keras.layers.Dense(width, "tanh"), keras.layers.LayerNormalization()]
        self.gate = self.add_weight(shape=(width,), initializer="ones", name="gate")

    def call(self, inputs):
        features = self.entry(inputs)
        return features + self.gate * self.blocks[1](self.blocks[0](features))


@gin.configurable
def residual_network(width=4):
    return Residual(width)


@gin.configurable
def momentum_descent():
    return keras.optimizers.SGD(momentum=0.9)


@gin.configurable
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Imitator(agents.OnPolicyAgent):
    temperature: float = 1.0

    def minibatch_loss(self, batch):
        policy, value = self.predict(batch.inputs)
        weights = tf.minimum(tf.exp(batch.advantage / self.temperature), 20.0)
        imitation = -agents.masked_mean(weights * policy.log_prob(batch.sample), batch.mask)
        drift = agents.masked_mean(batch.old.kl(policy) - 0.01 * policy.entropy(), batch.mask)
        errors = tf.square(value - batch.value_target) + 0.1 * tf.square(value - batch.old_value)
        total = imitation + drift + agents.masked_mean(errors, batch.mask)
        return agents.Loss(total, {"loss/imitation": imitation})
