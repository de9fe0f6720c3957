"""Small envs whose right answers are known. Workers import this, so it has no TensorFlow."""

import itertools
import os
import sys
import time
from pathlib import Path

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

_made = itertools.count()


def box(*shape, low=-1.0, high=1.0, dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


@gin.configurable
class Counter(gymnasium.Env):
    """Observes its step count, and pays 1 a step. The nth copy ends after lengths[n] steps."""

    observation_space = box(1, low=0, high=np.inf)
    action_space = box(1, low=-0.2, high=0.2)

    def __init__(self, lengths=(None,), limit=None):
        self.number = next(_made)
        self.length, self.limit = lengths[self.number % len(lengths)], limit

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert abs(action[0]) <= self.action_space.high[0], action
        self.count += 1
        info = {"count": self.count, "has_tensorflow": "tensorflow" in sys.modules}
        ends = self.count == self.length, self.count == self.limit
        return np.float32([self.count]), 1.0, *ends, info


class TwoMotors(Counter):
    action_space = box(2, low=-0.2, high=0.2)


class Thrifty(TwoMotors):
    """Each step pays for the effort that it saves."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -float(np.square(action).sum()), *rest


class Tiring(Counter):
    """Each step pays less than the one before, in whichever copy of this process."""

    pay = 1.0

    def step(self, action):
        observation, _, *rest = super().step(action)
        Tiring.pay *= 0.99
        return observation, self.pay, *rest


class Faulty(Counter):
    """The second copy in a process fails: at step `at`, or while it is made if that is 0."""

    def __init__(self, fault, at, once=None):
        super().__init__()
        self.fault, self.at, self.once = fault if self.number == 1 else None, at, once
        self.count = 0
        self._fail()

    def _fail(self):
        if not self.fault or self.count != self.at or (self.once and Path(self.once).exists()):
            return
        if self.once:
            Path(self.once).touch()
        {"raise": lambda: 1 / 0, "exit": lambda: os._exit(7), "hang": lambda: time.sleep(99)}[
            self.fault
        ]()

    def step(self, action):
        result = super().step(action)
        self._fail()
        return result


class Careless(Counter):
    def __init__(self, mistake, at=1):
        super().__init__(limit=1000)
        self.mistake, self.at = mistake, at

    def step(self, action):
        observation, reward, *rest = result = super().step(action)
        if self.count < self.at:
            return result
        return {
            "shape": (np.zeros(2), reward, *rest),
            "old_gym": (observation, reward, False, {}),
            "nan_observation": (observation * np.nan, reward, *rest),
            "inf_reward": (observation, np.inf, *rest),
            "huge_reward": (observation, 3e38, *rest),
        }[self.mistake]


class Slow(Counter):
    """Leaves a file when it starts to step, so that a test can act at that moment."""

    def __init__(self, marker):
        super().__init__(limit=100_000)
        self.marker = Path(marker)

    def step(self, action):
        self.marker.touch()
        time.sleep(0.05)
        return super().step(action)


@gin.configurable
class Sluggish(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.002)
        return self.env.step(action)


class AnySpaces(gymnasium.Env):
    """Checks each action against its space, and ends at random."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), repr(action)
        return self.observation_space.sample(), 1.0, self.np_random.random() < 0.1, False, {}


class Mimic(gymnasium.Env):
    """The action should be 5 + 4 x, for the x that is observed."""

    observation_space = spaces.Dict(x=box(1), noise=spaces.Discrete(2))
    action_space = box(1, low=0, high=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def _observe(self):
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return {"x": self.x, "noise": self.np_random.integers(2)}

    def step(self, action):
        reward = -abs(float(action[0] - 5 - 4 * self.x[0])) / 4
        return self._observe(), reward, False, False, {}


class WholeMimic(Mimic):
    action_space = spaces.Discrete(9, start=1)

    def step(self, action):
        return super().step([action])


class Needle(gymnasium.Env):
    """A point must come near a goal in five dimensions, which chance all but never does."""

    observation_space = spaces.Dict(achieved_goal=box(5), desired_goal=box(5))
    action_space = box(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal = self.np_random.uniform(-0.8, 0.8, (2, 5)).astype(np.float32)
        return {"achieved_goal": self.at, "desired_goal": self.goal}, {}

    def step(self, action):
        self.at = np.clip(self.at + 0.25 * action, -1, 1)
        found = bool(self.compute_terminated(self.at, self.goal, {}))
        observation = {"achieved_goal": self.at, "desired_goal": self.goal}
        return observation, found - 1.0, found, False, {"is_success": found}

    def compute_terminated(self, achieved, desired, info):
        return np.linalg.norm(achieved - desired, axis=-1) < 0.25

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0


class OneWorld(Counter):
    """Connects to PyBullet, but then leaves out physicsClientId unless it is careful."""

    def __init__(self, careful):
        import pybullet

        super().__init__()
        client = pybullet.connect(pybullet.DIRECT)
        pybullet.createMultiBody(1, **({"physicsClientId": client} if careful else {}))


for _env, _limit in [
    *[(Counter, None), (TwoMotors, 1000), (Thrifty, 1500), (Tiring, None)],
    *[(Faulty, 50), (Careless, None), (Slow, None)],
    *[(Mimic, 5), (WholeMimic, 5), (Needle, 20), (OneWorld, 5)],
]:
    gymnasium.register(f"{_env.__name__}-v0", _env, max_episode_steps=_limit)

_UNSORTED = spaces.Dict([("velocity", box(2)), ("angle", box(1, low=0, high=9))])
for _name, _spaces in {
    "Unsorted-v0": (_UNSORTED, box(2, low=0, high=10)),
    "Image-v0": (box(2, 2, 3, low=0, high=255, dtype=np.uint8), box(1)),
    "Shorter-v0": (box(2), box(1, low=-2, high=2)),
    "Stronger-v0": (box(3, low=-8, high=8), box(1, low=-3, high=3)),
    "Choices-v0": (spaces.Discrete(5), spaces.MultiDiscrete([2, 4])),
}.items():
    _kwargs = dict(zip(("observation_space", "action_space"), _spaces, strict=True))
    gymnasium.register(_name, AnySpaces, max_episode_steps=20, kwargs=_kwargs)


class Switches(gymnasium.Env):
    """Each action flips one of eight switches, and only the wanted pattern pays."""

    observation_space = spaces.Dict(achieved_goal=box(8), desired_goal=box(8))
    action_space = spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal = np.float32(self.np_random.choice([-1, 1], (2, 8)))
        return {"achieved_goal": self.at, "desired_goal": self.goal}, {}

    def step(self, action):
        self.at = np.where(np.arange(8) == action, -self.at, self.at)
        found = bool(self.compute_terminated(self.at, self.goal, {}))
        observation = {"achieved_goal": self.at, "desired_goal": self.goal}
        return observation, found - 1.0, found, False, {"is_success": found}

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1)

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0


gymnasium.register("Switches-v0", Switches, max_episode_steps=8)
