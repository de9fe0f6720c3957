"""Stock TF-Agents' PPOKLPenaltyAgent. Its epochs are full-batch, which is less work than ours."""

import itertools
import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401
import tensorflow as tf
from stopwatch import SETTINGS, after_update
from tf_agents import environments, specs
from tf_agents.agents.ppo.ppo_kl_penalty_agent import PPOKLPenaltyAgent
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.trajectories import time_step


class Adapter(environments.PyEnvironment):
    """TF-Agents 0.18 has a wrapper for old Gym only."""

    def __init__(self):
        super().__init__(handle_auto_reset=True)
        self.env = gymnasium.make(SETTINGS["id"], disable_env_checker=True)

    def observation_spec(self):
        return specs.ArraySpec(self.env.observation_space.shape, np.float32)

    def action_spec(self):
        return specs.BoundedArraySpec(self.env.action_space.shape, np.float32, -1, 1)

    def _reset(self):
        return time_step.restart(self.env.reset()[0])

    def _step(self, action):
        observation, reward, terminated, truncated, _ = self.env.step(np.clip(action, -1, 1))
        if terminated or truncated:
            return (time_step.termination if terminated else time_step.truncation)(
                observation, reward
            )
        return time_step.transition(observation, reward)


def body(scope):
    layers = []
    for size in SETTINGS[f"{scope}sizes"]:
        norm = [tf.keras.layers.LayerNormalization()] if SETTINGS.get(f"{scope}layer_norm") else []
        layers += [
            tf.keras.layers.Dense(size),
            *norm,
            tf.keras.layers.Activation(SETTINGS["activation"]),
        ]
    return {"preprocessing_layers": tf.keras.Sequential(layers), "fc_layer_params": None}


count, horizon = SETTINGS["count"], SETTINGS["horizon"]
batch = environments.BatchedPyEnvironment([Adapter() for _ in range(count)], multithreading=False)
env = environments.TFPyEnvironment(batch)
agent = PPOKLPenaltyAgent(
    env.time_step_spec(),
    env.action_spec(),
    ActorDistributionNetwork(env.observation_spec(), env.action_spec(), **body("")),
    ValueNetwork(env.observation_spec(), **body("critic/")),
    num_epochs=SETTINGS["epochs"],
    initial_adaptive_kl_beta=1.0,
    adaptive_kl_target=SETTINGS["target"],
    adaptive_kl_tolerance=0.3,
    kl_cutoff_factor=2.0,
    kl_cutoff_coef=1000.0,
    optimizer=tf.keras.optimizers.Adam(3e-4),
)
buffer = TFUniformReplayBuffer(agent.collect_data_spec, count, max_length=horizon)
driver = DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch], num_steps=count * horizon)
collect, train = tf.function(driver.run), tf.function(agent.train)
for update in itertools.count():
    collect()
    train(buffer.gather_all())
    buffer.clear()
    if update:  # Its first call makes variables, so the second traces again.
        after_update(update * count * horizon)
