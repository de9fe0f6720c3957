"""Tasks that need a memory, a mask or eyes. Workers import this, so it has no TensorFlow."""

import functools

import gymnasium
import numpy as np
from gymnasium import spaces
from toy_envs import AnySpaces, box


def without_velocities(env_id, kept):
    env = gymnasium.make(env_id)
    space = spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[kept], space)


class Cue(gymnasium.Env):
    """Shows -1 or 1, and asks for it `delay` steps later. Chance scores 0.5."""

    observation_space = box(2)
    action_space = spaces.Discrete(2)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.age = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        is_asked, self.age = self.age == self.delay, self.age + 1
        seen = np.float32([0, self.age == self.delay])
        return seen, float(is_asked and action == self.cue), is_asked, False, {}


class Doors(gymnasium.Env):
    """A picture shows one of three doors, and two steps later that door pays. One other is barred.

    `source` says where the mask is. Taking the barred door raises.
    """

    action_space = spaces.Discrete(3, start=1)
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, source="method", render_mode=None):
        self.source = source
        parts = {
            "picture": box(6, 6, 3, low=0, high=255, dtype=np.uint8),
            "age": spaces.Discrete(4),
            "secret": box(1, low=0, high=2),
        }
        mask = {"action_mask": spaces.MultiBinary(3)} if source == "observation" else {}
        self.observation_space = spaces.Dict(parts | mask)
        if source == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door, self.age = self.np_random.integers(3), 0
        return self._observe()

    def _observe(self):
        self.mask = np.arange(3) != (self.door + self.np_random.integers(1, 3)) % 3
        if self.source == "stuck" and self.age == 2:
            self.mask[:] = False
        seen = {"picture": self.render(), "age": self.age, "secret": np.float32([self.door])}
        mask = {"action_mask": self.mask.astype(np.int8)}
        seen |= mask if self.source == "observation" else {}
        return seen, mask if self.source in ("info", "stuck") else {}

    def render(self):
        picture = np.zeros((6, 6, 3), np.uint8)
        picture[1:4, 2:5, self.door] = 255 * (self.age == 0)
        return picture

    def step(self, action):
        assert self.mask[action - 1], "an invalid action"
        self.age += 1
        seen, info = self._observe()
        return seen, float(self.age == 3 and action - 1 == self.door), self.age == 3, False, info


class Spot(gymnasium.Env):
    """The action should say on which side a spot was one step ago."""

    action_space = box(1)

    def __init__(self, shape=(5, 5, 1)):
        self.observation_space = box(*shape, low=0, high=255, dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sides = [0]
        return self._observe(), {}

    def _observe(self):
        self.sides.append(self.np_random.choice([-1, 1]))
        picture = np.zeros(self.observation_space.shape, np.uint8)
        picture[1:4, 2 + self.sides[-1]] = 255
        return picture

    def step(self, action):
        reward = 1 - abs(float(action[0]) - 0.7 * self.sides[-2])
        return self._observe(), reward, False, False, {}


class Noise(gymnasium.Env):
    """Frames of Atari's size that cost nothing to make, for benchmarks."""

    def __init__(self, channels=4, continuous=False):
        self.observation_space = box(84, 84, channels, low=0, high=255, dtype=np.uint8)
        self.action_space = box(2) if continuous else spaces.Discrete(6)
        self.frames = np.random.default_rng(0).integers(256, size=(9, 84, 84, channels), dtype="u1")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.frames[0], {}

    def step(self, action):
        index = self.np_random.integers(9)
        return self.frames[index], float(index == 0), False, False, {}


class Endless(AnySpaces):
    def step(self, action):
        return super().step(action)[0], 1.0, False, False, {}


for _id, _kept in {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1]}.items():
    gymnasium.register(f"Blind{_id}", without_velocities, kwargs={"env_id": _id, "kept": _kept})
gymnasium.register("Cue-v0", Cue, max_episode_steps=100)
gymnasium.register("Doors-v0", Doors, max_episode_steps=100)
gymnasium.register("Noise-v0", Noise, max_episode_steps=200)
gymnasium.register("Spot-v0", Spot, max_episode_steps=10)

_PICTURE = box(44, 36, 1, low=0, high=255, dtype=np.uint8)
_MASK = spaces.Box(np.int8([1, 0, 0, 0]), np.int8([1, 1, 1, 1]), dtype=np.int8)
for _id, _spaces in {
    "Frames-v0": (_PICTURE, box(2)),
    "Screen-v0": (_PICTURE, spaces.Discrete(9)),
    "Camera-v0": (
        spaces.Dict([("view", _PICTURE), ("legs", spaces.MultiBinary(3))]),
        box(2),
    ),
    "MaskInside-v0": (spaces.Dict(state=box(3), action_mask=_MASK), spaces.Discrete(4)),
}.items():
    gymnasium.register(_id, functools.partial(Endless, *_spaces), max_episode_steps=20)
