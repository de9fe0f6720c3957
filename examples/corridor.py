"""Your own env. From this folder: antics train --root_dir=run --gin_file=corridor.gin"""

import gin
import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    """A puck with friction must come to rest in the middle."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, friction=0.1, render_mode=None):
        self.friction, self.render_mode = friction, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed = self.np_random.uniform(-1, 1), 0.0
        return np.float32([self.position, self.speed]), {}

    def step(self, action):
        self.speed += 0.05 * action[0] - self.friction * self.speed
        self.position += self.speed
        distance = abs(self.position)
        info = {"distance": distance, "is_success": distance < 0.05}
        return np.float32([self.position, self.speed]), -distance, False, False, info

    def render(self):
        frame = np.full((32, 256, 3), 255, np.uint8)
        at = int(np.clip(128 + 100 * self.position, 4, 252))
        frame[:, 127:129], frame[10:22, at - 4 : at + 4] = 200, (200, 60, 0)
        return frame


@gin.configurable
class EffortCost(gymnasium.Wrapper):
    def __init__(self, env, weight=0.01):
        super().__init__(env)
        self.weight = weight

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - self.weight * float(action @ action), *rest


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=40)
