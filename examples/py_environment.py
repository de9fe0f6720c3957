"""Training on a TF-Agents PyEnvironment: python py_environment.py FOLDER"""

import sys

import antics.agents  # Before tf_agents, which it prepares for Keras 3.

# isort: split
import numpy as np
from tf_agents.environments import PyEnvironment
from tf_agents.specs import BoundedArraySpec
from tf_agents.trajectories import time_step


class CountToFive(PyEnvironment):
    """Action 0 counts on, and action 1 stops. Stopping at five pays."""

    def observation_spec(self):
        return BoundedArraySpec((1,), np.float32, 0, 9)

    def action_spec(self):
        return BoundedArraySpec((), np.int32, 0, 1)

    def _reset(self):
        self.count = 0
        return time_step.restart(np.float32([0]))

    def _step(self, action):
        if action == 1 or self.count == 9:
            return time_step.termination(np.float32([self.count]), 5 - abs(self.count - 5))
        self.count += 1
        return time_step.transition(np.float32([self.count]), 0)


# Each worker would load TensorFlow for this env, which is cheap enough to step in the trainer.
settings = {"gin_files": "ppo_cartpole", "gin_params": "Machine.workers = 0", "steps": 25_000}
result = antics.train(sys.argv[1], env=CountToFive, seed=0, **settings)
print("Return:", result["evaluation"]["return_mean"])
