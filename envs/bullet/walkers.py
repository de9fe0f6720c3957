"""The PyBullet walkers of `pybullet_envs_gymnasium`, with the arithmetic done for a whole batch.

Scores must compare with published ones, so the reference's quirks are kept, and marked.
"""

import functools
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from ...base.startup import native_output_silenced
from ..batch import LAST, EnvBatch, EpisodeStart, OpenEpisode, Steps, Task
from .robots import Robot
from .world import STEP_SECONDS, BulletWorld

_TARGET_X = 1000.0


class WalkerBatch(EnvBatch):
    def __init__(
        self,
        robot: Robot,
        size: int,
        max_episode_steps: int,
        *,
        mass_scale: float = 1.0,
        friction: float = 0.8,
        render_mode: str | None = None,
    ):
        self.size = size
        self._robot = robot
        self._max_episode_steps = max_episode_steps
        make = functools.partial(BulletWorld, robot, mass_scale, friction)
        with native_output_silenced():
            self._worlds = [make(draws=True, gui=render_mode == "human")]
            self._worlds += [make(draws=False, gui=False) for _ in range(size - 1)]
        joints, feet = len(self._worlds[0].max_torque), len(robot.feet)
        self.task = Task(
            spaces.Box(-np.inf, np.inf, (8 + 2 * joints + feet,), np.float32),
            spaces.Box(-1, 1, (joints,), np.float32),
            max_episode_steps,
            frames_per_second=1 / STEP_SECONDS,
            symmetries=robot.symmetries,
        )
        self._forbidden_feet = [robot.feet.index(foot) for foot in robot.must_not_touch]
        self._generators: list[np.random.Generator] = []
        self._starts: dict[int, EpisodeStart] = {}
        self._ended = np.ones(size, bool)
        self._ages = np.zeros(size, int)
        self._part_counts = np.full(size, self._worlds[0].part_count)
        self._start_heights = np.zeros(size)
        self._distances = np.zeros(size)
        self._contacts = np.zeros((size, feet), np.float32)

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        self._generators = [np.random.default_rng(seed) for seed in seeds]
        self._ended = np.ones(self.size, bool)
        return self.step(np.zeros((self.size, *self.task.action_shape), np.float32))

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        """Runs the physics up to each episode's last action, which is then an ordinary step."""
        last = np.zeros((self.size, *self.task.action_shape), np.float32)
        for env, (start, actions, _) in enumerate(episodes):
            self._generators[env].bit_generator.state = start  # type: ignore[assignment]
            self._ended[env] = not len(actions)
            if len(actions):
                world = self._start_episode(env)
                self._start_heights[env], self._contacts[env] = world.read()[2], 0
                for torques in self._torques(actions[:-1]):
                    self._contacts[env] = world.step(torques)
                self._ages[env], last[env] = len(actions) - 1, actions[-1]
        return self.step(last)

    def play_from(self, observations: np.ndarray, actions: np.ndarray) -> Steps:
        """The torso's spin is not observed, so it starts at 0."""
        low, high = self._worlds[0].joint_low, self._worlds[0].joint_high
        feet_start = 8 + 2 * len(low)
        for world, seen in zip(self._worlds, observations.astype(float), strict=True):
            yaw, (ahead, aside, up) = -np.arctan2(seen[1], seen[2]), seen[3:6] / 0.3
            cos, sin = np.cos(yaw), np.sin(yaw)
            world.reset(
                low + (seen[8:feet_start:2] + 1) / 2 * (high - low), 10 * seen[9:feet_start:2]
            )
            velocity = cos * ahead - sin * aside, sin * ahead + cos * aside, up
            world.move_torso(seen[0], (*seen[6:8], yaw), velocity)
        self._ended, self._ages[:] = np.zeros(self.size, bool), 0
        self._contacts[:] = observations[:, feet_start:]
        return self.step(actions)

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        for env in restart:
            self._ended[env] = True
        first, robot, self._starts = self._ended, self._robot, {}
        state, contacts = self._simulate(actions)
        heights, pitches = state[:, 2], state[:, 4]
        self._ages += 1
        if first.any():
            self._ages[first] = self._contacts[first] = 0
            self._start_heights[first] = heights[first]
        observations, distances = self._observe(state)
        # Quirk: after an env's first reset, the floor counts as one of the robot's parts.
        self._part_counts[:] = self._worlds[0].part_count + 1

        alive = (heights > robot.min_height) & (np.abs(pitches) < robot.max_pitch)
        if self._forbidden_feet:
            alive &= ~self._contacts[:, self._forbidden_feet].any(axis=1)
        joints = observations[:, 8 : -len(robot.feet)]
        effort = 2.0 * np.abs(actions * joints[:, 1::2]) + 0.1 * np.square(actions)
        costs = effort / actions.shape[1] + 0.1 * (np.abs(joints[:, ::2]) > 0.99)
        progress = (self._distances - distances) / STEP_SECONDS
        rewards = 2.0 * alive - 1.0 + progress - costs.sum(axis=1)

        fallen = ~alive & robot.ends_on_fall
        rows = self._rows(first, fallen, self._ages >= self._max_episode_steps, rewards)
        rows["observation"] = np.minimum(np.maximum(observations, -5), 5)
        self._distances, self._ended = distances, rows["step_type"] == LAST
        self._contacts[:] = contacts
        return Steps(rows, {}, self._starts)

    def _torques(self, actions: np.ndarray) -> list[list[float]]:
        return (np.minimum(np.maximum(actions, -1), 1) * self._worlds[0].max_torque).tolist()

    def _start_episode(self, env: int) -> BulletWorld:
        world, generator = self._worlds[env], self._generators[env]
        self._starts[env] = dict(generator.bit_generator.state)
        world.reset(generator.uniform(-0.1, 0.1, len(world.max_torque)))
        return world

    def _simulate(self, actions: np.ndarray) -> tuple[np.ndarray, list[list[bool]]]:
        """Steps or resets each world. Returns their states, and which feet touch the floor."""
        states, contacts = [], []
        for env, (world, ended, torques) in enumerate(
            zip(self._worlds, self._ended.tolist(), self._torques(actions), strict=True)
        ):
            if ended:
                self._start_episode(env)
                contacts.append([False] * len(self._robot.feet))
            else:
                contacts.append(world.step(torques))
            states += world.read()
        return np.array(states).reshape(self.size, -1), contacts

    def _observe(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns unclipped observations, and distances to the target."""
        sum_x, sum_y, height, _, _, yaw, speed_x, speed_y, speed_z = state.T[:9]
        # Quirk: the robot's position is the mean over its parts.
        ahead, aside = _TARGET_X - sum_x / self._part_counts, -sum_y / self._part_counts
        bearing = np.arctan2(aside, ahead) - yaw
        cos, sin = np.cos(yaw), np.sin(yaw)
        low, high = self._worlds[0].joint_low, self._worlds[0].joint_high
        feet_start = 8 + 2 * len(low)
        out = np.empty((self.size, feet_start + len(self._robot.feet)), np.float32)
        out[:, 0] = height - self._start_heights
        out[:, 1] = np.sin(bearing)
        out[:, 2] = np.cos(bearing)
        out[:, 3] = 0.3 * (cos * speed_x + sin * speed_y)
        out[:, 4] = 0.3 * (cos * speed_y - sin * speed_x)
        out[:, 5] = 0.3 * speed_z
        out[:, 6:8] = state[:, 3:5]
        out[:, 8:feet_start:2] = 2 * (state[:, 9::2] - low) / (high - low) - 1
        out[:, 9:feet_start:2] = 0.1 * state[:, 10::2]
        out[:, feet_start:] = self._contacts  # Quirk: these are one step old.
        return out, np.hypot(ahead, aside)

    def render(self) -> np.ndarray:
        return self._worlds[0].render()

    def close(self) -> None:
        while self._worlds:
            self._worlds.pop().close()
