"""The locomotion task, with its arithmetic done for a whole batch."""

import contextlib
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from scipy.spatial.transform import Rotation

from ...base.errors import ConfigError
from ...base.startup import native_output_silenced
from ..batch import LAST, EnvBatch, EpisodeStart, OpenEpisode, Steps, Task
from ..spaces import Description
from . import terms
from .observing import Observer, checked
from .overlay import with_command
from .robot import Robot
from .settings import Locomotion
from .terms import State
from .world import World


class LocomotionBatch(EnvBatch):
    def __init__(
        self, settings: Locomotion, size: int, limit: int | None, *, render_mode: str | None = None
    ):
        self.size, self._settings, self._seconds = size, settings, settings.control_seconds
        self.difficulty = 1.0  # A factor on the ranges of the commands and of the randomization.
        self.worlds: list[World] = []
        with contextlib.closing(Robot(settings)) as robot, native_output_silenced():
            for index in range(size):
                draws, gui = bool(render_mode) and not index, render_mode == "human" and not index
                self.worlds.append(
                    World(robot, self._seconds / settings.substeps, draws=draws, gui=gui)
                )
        self.robot = robot
        self._foot_links = [foot.body - 1 for foot in robot.feet]
        self._foot_points = np.tile([foot.point for foot in robot.feet], (size, 1))
        self._foot_radii = np.array([foot.radius for foot in robot.feet])
        self._trunk_axes = Rotation.from_quat(self.worlds[0].axes).as_matrix()
        self._limit = limit or round(settings.episode_seconds / self._seconds)
        own = {name: term for name, (term, _) in settings.rewards.own.items()}
        self._weights = np.array(list(settings.rewards.weights.values())) * self._seconds
        self._rewards = {name: (terms.REWARDS | own)[name] for name in settings.rewards.weights}
        self._generators = [np.random.default_rng(0) for _ in range(size)]
        self._ended, self._ages = np.ones(size, bool), np.zeros(size, int)
        self._actions, self._targets = np.zeros((2, size, len(robot.pose)))
        self._commands, self._feet = np.zeros((size, 3)), np.zeros((size, len(robot.feet), 3))
        self._frictions, self._masses, self._headings = np.zeros((3, size))
        self._delays, self._next_command, self._next_push = np.zeros((3, size), int)
        self._stops_at = np.zeros(size, int)  # The age until which it steps, once told to stand.
        self._sums = np.zeros((size, len(settings.info_keys)))
        self.state = self._simulate(self._actions, {})
        self._observer = Observer(settings, robot, self.state)
        self.task = Task(
            self._observer.space,
            spaces.Box(-1, 1, robot.pose.shape),
            self._limit,
            frames_per_second=1 / self._seconds,
            symmetries=self._observer.symmetries(),
            robot=self._for_deployment(),
        )

    def _for_deployment(self) -> Description:
        robot, settings = self.robot, self._settings
        by_joint = {
            "default_angles": robot.pose,
            "stiffness": robot.stiffness,
            "damping": robot.damping,
            "effort_limits": np.minimum(robot.effort, 1e9),
            "step_angles": robot.step_angles,
            "step_phases": robot.joint_phases,
        }
        return {
            "control_seconds": self._seconds,
            "physics_seconds": self._seconds / settings.substeps,
            "joints": robot.skeleton.joints,
            **{name: values.tolist() for name, values in by_joint.items()},
            "action_scale": settings.action_scale,
            "stopping_seconds": self._settings.stopping_seconds,
            "gait_seconds": settings.gait_seconds,
            "standing_height": robot.clearance,
            "observation": self._observer.layout(),
            "observation_scale": 1,  # The policy does its own normalizing.
        }

    def set_attribute(self, name: str, value: object) -> None:
        if name != "difficulty" or not isinstance(value, int | float) or value < 0:
            raise ConfigError("Only Locomotion's 'difficulty' can be set, to a number from 0 up.")
        self.difficulty = value

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        return self.start([np.random.default_rng(seed) for seed in seeds])

    def start(self, generators: list[np.random.Generator]) -> Steps:
        self._generators = generators
        return self.step(np.zeros_like(self._actions), range(self.size))

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        """The episodes end together. Until one begins, its env resets at each step."""
        longest = max(episodes, key=lambda each: len(each.actions))
        for left in range(len(longest.actions), -1, -1):
            actions, waiting = np.zeros(self._actions.shape, np.float32), []
            for env, episode in enumerate(episodes):
                if left < len(episode.actions):
                    actions[env] = episode.actions[-left - 1]
                else:
                    self._generators[env].bit_generator.state = episode.start  # type: ignore[assignment]
                    waiting.append(env)
            for name, value in longest.attributes.get(len(longest.actions) - left, {}).items():
                self.set_attribute(name, value)
            steps = self.step(actions, waiting)
        return steps

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        self._ended[list(restart)] = True
        first, starts = self._ended, dict[int, EpisodeStart]()
        self.state = state = self._simulate(np.clip(actions, -1, 1), starts)
        values = [checked(name, term(state), state, (1,)) for name, term in self._rewards.items()]
        paid = np.reshape(values, (-1, self.size)).T * self._weights
        errors = terms.velocity_error(state), terms.yaw_rate_error(state)
        self._sums = np.where(first[:, None], 0, self._sums + np.column_stack([*errors, paid]))
        fallen = terms.has_fallen(state)
        for name, term in self._settings.terminations.items():
            fallen = np.logical_or(fallen, checked(name, term(state), state, (1,)))
        rewards = paid.sum(axis=1)
        rewards = np.maximum(rewards, 0) if self._settings.rewards.at_least_zero else rewards
        rows = self._rows(first, fallen, self._ages >= self._limit, rewards)
        self._ended = rows["step_type"] == LAST
        # After the reward, so that a command is observed before it is paid for.
        for env in np.flatnonzero(self._ages == self._next_command).tolist():
            self._draw_command(env, self._settings.commands.seconds)
            state.clock = self._clock()
        seen, noise = self._observer(state), self._observer.noise
        draws = np.array([generator.random(len(noise)) for generator in self._generators])
        scale = self._settings.randomization.noise * self.difficulty
        rows["observation['sensors']"] = seen["sensors"] + (2 * draws - 1) * (scale * noise)
        rows["observation['privileged']"] = seen["privileged"]
        ended = np.flatnonzero(self._ended).tolist()
        return Steps(rows, {env: self._info(env, fallen[env]) for env in ended}, starts)

    def _info(self, env: int, has_fallen: bool) -> dict[str, float]:
        values = [*(self._sums[env, :2] / self._ages[env]).tolist(), *self._sums[env, 2:].tolist()]
        info = dict(zip(self._settings.info_keys, values, strict=True))
        return info | {"is_success": float(not has_fallen)}

    def _start_episode(self, env: int) -> None:
        random, robot, ranges = self._generators[env], self.robot, self._settings.randomization

        def draw(ends: Sequence[float]) -> float:
            return np.mean(ends) + self.difficulty * np.ptp(ends) * random.uniform(-0.5, 0.5)

        self._frictions[env], self._masses[env] = (
            max(draw(ranges.friction), 0),
            max(draw(ranges.mass), 0.1),
        )
        self._delays[env] = round(draw(ranges.delay) / self._seconds * self._settings.substeps)
        offsets = random.uniform(-1, 1, len(robot.pose)) * ranges.start_angles
        height = robot.clearance + (0.01 + ranges.start_angles / 2) * robot.leg_length
        angles = np.clip(robot.pose + offsets, *robot.limits)
        self.worlds[env].reset(height, angles, self._frictions[env], self._masses[env])
        self._ages[env] = 0
        # The first of each comes at any time, so that short episodes have their share of them.
        self._draw_command(env, random.uniform(0, self._settings.commands.seconds))
        self._next_push[env] = 1 + random.uniform(0, np.mean(ranges.push_seconds)) / self._seconds

    def _draw_command(self, env: int, seconds: float) -> None:
        random, commands = self._generators[env], self._settings.commands
        low, high = np.transpose([commands.forwards, commands.sideways, commands.yaw_rate])
        was_moving = self._ages[env] and self._commands[env].any()
        stopping = round(self._settings.stopping_seconds / self._seconds)
        self._stops_at[env] = self._ages[env] + stopping if was_moving else 0
        moves = random.random() >= commands.standing
        self._commands[env] = random.uniform(low, high) * self.difficulty if moves else 0
        self._next_command[env] = self._ages[env] + max(1, round(seconds / self._seconds))

    def _push(self, env: int) -> None:
        random, ranges = self._generators[env], self._settings.randomization
        self.worlds[env].push(random.uniform(-1, 1, 2) * ranges.push_speed * self.difficulty)
        least, most = ranges.push_seconds
        self._next_push[env] += max(1, round(random.uniform(least, most) / self._seconds))

    def _simulate(self, actions: np.ndarray, starts: dict[int, EpisodeStart]) -> State:
        """Steps or resets each world."""
        robot, first, substeps = self.robot, self._ended, self._settings.substeps
        last_actions, self._actions = self._actions, np.where(first[:, None], 0.0, actions)
        assist = robot.step_angles * self._lifts(robot.joint_phases)
        targets = (
            robot.pose + ~first[:, None] * assist + self._settings.action_scale * self._actions
        )
        before, now, self._targets = self._targets.tolist(), targets.tolist(), targets
        self._ages += 1
        for env in np.flatnonzero(~first & (self._ages == self._next_push)).tolist():
            self._push(env)
        readings, touching = [], np.zeros((self.size, len(robot.pose) + 1), bool)
        torques = np.zeros(actions.shape)
        for env, (world, delay) in enumerate(zip(self.worlds, self._delays.tolist(), strict=True)):
            if first[env]:
                starts[env] = dict(self._generators[env].bit_generator.state)
                self._start_episode(env)
            else:
                delayed = ([before[env]] * delay + [now[env]] * substeps)[:substeps]
                torques[env], links = world.step(delayed)
                touching[env, links] = True
            readings += world.read()
        return self._state(np.reshape(readings, (self.size, -1)), torques, touching, last_actions)

    def _state(
        self, read: np.ndarray, torques: np.ndarray, touching: np.ndarray, last_actions: np.ndarray
    ) -> State:
        robot, count = self.robot, len(self.robot.feet)
        trunk = Rotation.from_quat(read[:, 3:7]).as_matrix() @ self._trunk_axes.T
        self._headings = np.arctan2(trunk[:, 1, 0], trunk[:, 0, 0])
        shins, joints = read[:, 13 : 13 + 7 * count].reshape(-1, 7), read[:, 13 + 7 * count :]
        feet = shins[:, :3] + Rotation.from_quat(shins[:, 3:]).apply(self._foot_points)
        feet = feet.reshape(self.size, count, 3)
        moved, self._feet = (feet - self._feet) * ~self._ended[:, None, None], feet
        contacts = touching[:, self._foot_links]
        return State(
            command=self._commands,
            velocity=(read[:, None, 7:10] @ trunk)[:, 0],
            angular_velocity=(read[:, None, 10:13] @ trunk)[:, 0],
            gravity=-trunk[:, 2],
            position=read[:, :3] - trunk @ self.worlds[0].centre,
            angles=joints[:, ::2] - robot.pose,
            speeds=joints[:, 1::2],
            torques=torques,
            action=self._actions,
            last_action=last_actions,
            foot_heights=feet[..., 2] - self._foot_radii,
            foot_speeds=np.hypot(moved[..., 0], moved[..., 1]) / self._seconds,
            foot_contacts=contacts,
            other_contacts=touching[:, :-1].sum(axis=1) - contacts.sum(axis=1),
            trunk_contact=touching[:, -1],
            clock=self._clock(),
            wanted_foot_heights=self._settings.step_height * self._lifts(robot.phases),
            friction=self._frictions,
            mass_factor=self._masses,
            seconds=self._ages * self._seconds,
            standing_height=robot.clearance,
            leg_length=robot.leg_length,
            weight=robot.weight,
        )

    def _wave(self, phases: np.ndarray) -> np.ndarray:
        """Returns the sine of the gait at each of these offsets, or 0 while it stands."""
        strides = (self._ages * self._seconds / self._settings.gait_seconds)[:, None]
        is_stepping = self._commands.any(axis=1) | (self._ages < self._stops_at)
        return is_stepping[:, None] * np.sin(2 * np.pi * (strides + phases))

    def _clock(self) -> np.ndarray:
        return self._wave(np.array([0, 0.25]))

    def _lifts(self, phases: np.ndarray) -> np.ndarray:
        return np.maximum(self._wave(phases), 0)

    def render(self) -> np.ndarray:
        picture, state = self.worlds[0].render(np.degrees(self._headings[0])), self.state
        actual = *state.velocity[0, :2], state.angular_velocity[0, 2]
        return with_command(picture, state.command[0], np.array(actual))

    def close(self) -> None:
        while self.worlds:
            self.worlds.pop().close()
