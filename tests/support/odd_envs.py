"""Envs with the quirks and mistakes that users' envs have. It has no TensorFlow."""

import ctypes
import fcntl
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from toy_envs import box


class Plain(gymnasium.Env):
    """Shows a random number, and pays the first action."""

    observation_space, action_space = box(1), box(1)

    def observe(self):
        return self.np_random.uniform(-1, 1, 1).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(np.ravel(action)[0]), False, False, self.info()

    def info(self):
        return {"terms": {"speed": 2.0}, "joints": np.zeros(3), "height": np.float32([4])}


class OddStep(Plain):
    def __init__(self, kind):
        self.kind = kind

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return result[0] if self.kind == "bare reset" else result

    def step(self, action):
        observation = self.observe()
        return {
            "four values": (observation, 1.0, False, {}),
            "no info": (observation, 1.0, False, False, None),
            "two rewards": (observation, np.ones(2), False, False, {}),
            "no reward": (observation, None, False, False, {}),
        }[self.kind]


class Shows(Plain):
    """Shows one of some values, whatever its space says."""

    def __init__(self, space, values):
        self.observation_space, self.values = space, values

    def observe(self):
        return self.values[self.np_random.integers(len(self.values))]


class Spike(Plain):
    observation_space = box(1, low=-np.inf, high=np.inf)
    steps = 0

    def observe(self):
        self.steps += 1
        return np.float32([1e12]) if self.steps == 200 else super().observe()


class SharedBuffer(Plain):
    buffer = np.zeros(1, np.float32)

    def observe(self):
        self.buffer[:] = super().observe()
        return self.buffer


class Reseeds(Plain):
    """Draws a seed from the system at each reset that is given none, as panda-gym does."""

    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng(seed)
        return self.observe(), {}


class Unseeded(Plain):
    def observe(self):
        return np.random.default_rng().uniform(-1, 1, 1).astype(np.float32)


class Valve(Plain):
    """Its action is at least 5, and 6 is the best."""

    action_space = box(1, low=5, high=np.inf)

    def step(self, action):
        return self.observe(), -abs(float(action[0]) - 6), False, False, {}


class Exclusive(Plain):
    def __init__(self, lock):
        self.lock = open(lock, "w")  # noqa: SIM115
        fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def close(self):
        self.lock.close()


class SlowToClose(Plain):
    def __init__(self, log):
        self.log = log
        self._note("opened")

    def _note(self, word):
        with open(self.log, "a") as file:
            print(word, file=file)

    def close(self):
        time.sleep(1.3)
        self._note("closed")


class Hangs(Plain):
    steps = 0

    def __init__(self, marker):
        self.marker = Path(marker)

    def step(self, action):
        ctypes.CDLL(None).puts(b"A line from C.")
        ctypes.CDLL(None).fflush(None)
        self.steps += 1
        if self.steps == 70:
            self.marker.touch()
            time.sleep(999)
        return super().step(action)


class FailsToResetOnce(Plain):
    def __init__(self, marker, how):
        self.marker, self.how = Path(marker), how

    def reset(self, *, seed=None, options=None):
        if not self.marker.exists():
            self.marker.touch()
            os._exit(3) if self.how == "exit" else 1 / 0
        return super().reset(seed=seed)


class Draws(Plain):
    def __init__(self, kind, render_mode=None):
        self.kind, self.render_mode = kind, render_mode

    def render(self):
        if self.kind == "needs gl":
            raise RuntimeError("No OpenGL context.")
        is_dummy = os.environ.get("SDL_VIDEODRIVER") == "dummy"
        return {
            "floats": np.full((8, 8, 3), 100 / 255),
            "grey": np.full((8, 8), 100, np.uint8),
            "driver": np.full((8, 8, 3), 0 if is_dummy else 100, np.uint8),
            "black": np.zeros((8, 8, 3), np.uint8),
        }[self.kind]


class Slider(gymnasium.Env):
    """A point on a line from 0 to 10. Coming within 1 of the goal pays 1 and ends the episode."""

    line = box(1, low=0, high=10)
    observation_space = spaces.Dict(achieved_goal=line, desired_goal=line)
    action_space = box(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal = np.float32(self.np_random.integers(2, 9, (2, 1)))
        return {"achieved_goal": self.at, "desired_goal": self.goal}, {}

    def step(self, action):
        self.at = np.clip(self.at + np.sign(action), 2, 8)
        info = {"effort": float(abs(action[0]))}
        reward = self.compute_reward(self.at, self.goal, info)
        ended = bool(self.compute_terminated(self.at, self.goal, info))
        return {"achieved_goal": self.at, "desired_goal": self.goal}, reward, ended, False, info

    def compute_reward(self, achieved, desired, info):
        assert set(np.ravel([achieved, desired])) <= set(range(2, 9)), "The goals are not raw."
        return 1.0 * (np.linalg.norm(achieved - desired, axis=-1) < 1)

    def compute_terminated(self, achieved, desired, info):
        return np.linalg.norm(achieved - desired, axis=-1) < 1


class ScalarSlider(Slider):
    def compute_terminated(self, achieved, desired, info):
        return np.linalg.norm(achieved - desired) < 1


class EffortSlider(Slider):
    def __init__(self, default=None):
        self.default = default

    def compute_reward(self, achieved, desired, info):
        return super().compute_reward(achieved, desired, info) - info.get("effort", self.default)


def widened(env):
    return gymnasium.wrappers.TransformObservation(env, lambda x: np.repeat(x, 10_000), box(10_000))


def halved_goals(env):
    def halve(observation):
        return {key: value / 2 for key, value in observation.items()}

    return gymnasium.wrappers.TransformObservation(env, halve, env.observation_space)


for _env in (
    *(Plain, OddStep, Spike, Reseeds, Unseeded, Valve, Exclusive, SlowToClose, Hangs),
    *(FailsToResetOnce, Draws, Slider, ScalarSlider, EffortSlider),
):
    gymnasium.register(f"{_env.__name__}-v0", _env, max_episode_steps=10)
gymnasium.register("PandaFan-v0", Draws, max_episode_steps=10, kwargs={"kind": "grey"})
