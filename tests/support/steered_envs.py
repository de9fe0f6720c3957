"""Tasks for curricula and for the warnings. Workers import this, so it has no TensorFlow."""

import os
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from toy_envs import box


class Ladder(gymnasium.Env):
    """Pays for `rungs` right choices in a row, each the one that is shown. Chance is 4**-rungs."""

    observation_space = action_space = spaces.Discrete(4)

    def __init__(self, dies_once=None):
        self.rungs, self.dies_once = 12, dies_once

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.shown = 0, int(self.np_random.integers(4))
        return self.shown, {}

    def step(self, action):
        if self.dies_once and self.rungs == 3 and not Path(self.dies_once).exists():
            Path(self.dies_once).touch()
            os._exit(7)
        is_right, self.shown = action == self.shown, int(self.np_random.integers(4))
        self.height += is_right
        is_up = self.height >= self.rungs
        info = {"rungs": self.rungs, "climb": {"height": self.height}}
        return self.shown, float(is_up), bool(is_up or not is_right), False, info


class Bandit(gymnasium.Env):
    """Five steps of a reward that has one fault, and observations that say nothing."""

    observation_space = action_space = box(1)

    def __init__(self, fault):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.last = np.zeros(1, np.float32)
        return self.last, {}

    def step(self, action):
        (now,), (last,), self.last = action, self.last, action
        reward = {
            "constant": 1,
            "random": self.np_random.normal(),
            "more": now,
            "jitter": abs(now - last),
        }[self.fault]
        return np.zeros(1, np.float32), float(reward), False, False, {}


gymnasium.register("Ladder-v0", Ladder, max_episode_steps=50)
gymnasium.register("Bandit-v0", Bandit, max_episode_steps=5)
