import subprocess
import sys

import numpy as np
from scripted import tf
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.metrics.tf_metrics import AverageReturnMetric
from tf_agents.policies.policy_saver import PolicySaver
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.trajectories import time_step

import antics
from antics.agents import PPO, KLPenalty
from antics.envs import BatchedEnvironment, Env


def test_a_stock_driver_metric_and_buffer_train_our_agent():
    with BatchedEnvironment(Env("toy_envs:Mimic-v0", count=8), workers=0, seed=0) as env:
        agent = PPO(
            env.time_step_spec(),
            env.action_spec(),
            discount=0.3,
            learning_rate=1e-2,
            objective=KLPenalty(0.05),
        )
        agent.initialize()
        buffer = TFUniformReplayBuffer(agent.collect_data_spec, env.batch_size, max_length=100)
        metric = AverageReturnMetric(batch_size=env.batch_size, buffer_size=24)
        driver = DynamicStepDriver(
            env, agent.collect_policy, [buffer.add_batch, metric], num_steps=160
        )
        collect, returns = tf.function(driver.run), []
        for _ in range(25):
            env.reset()
            collect()
            agent.train(buffer.gather_all())
            buffer.clear()
            returns.append(float(metric.result()))
    assert returns[0] < -3
    assert returns[-1] > -1.5


def test_the_stock_saver_saves_our_policy(shared_run, tmp_path):
    policy = antics.load_policy(shared_run)
    PolicySaver(policy).save(str(tmp_path))
    observed = time_step.restart(tf.constant([[0.6, 0.8, 3.0]]), batch_size=1)
    loaded = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(loaded.action(observed).action, policy.action(observed).action, 1e-6)


def test_stock_networks_and_gin_names_work_when_tensorflow_came_first():
    program = """if True:
        import os
        del os.environ["TF_USE_LEGACY_KERAS"]
        import tensorflow as tf, gin, keras
        tf.keras.layers
        import antics.training.experiment
        from tf_agents.networks.q_network import QNetwork
        import tf_agents.agents, tf_agents.environments.wrappers
        network = QNetwork(tf.TensorSpec([2]), tf_agents.specs.BoundedTensorSpec([], "int32", 0, 1))
        network.create_variables()
        assert network.variables and keras.__version__.startswith("3")
        ours = [name for name, _ in gin.config._REGISTRY.items() if name.startswith("antics.")]
        assert len(ours) > 15
        for name in ours:
            gin.get_configurable(name.rpartition(".")[2])  # Raises if it is ambiguous.
    """
    subprocess.run([sys.executable, "-c", program], check=True)
