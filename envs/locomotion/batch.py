"""The locomotion task. Each env has its own world, and the arithmetic is done for all at once."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from ...base.errors import ConfigError
from ..batch import LAST, EnvBatch, EpisodeStart, OpenEpisode, Steps, Task
from . import deployment
from .gait import Gait
from .measuring import StateReader
from .observing import Observer
from .overlay import with_command
from .physics.camera import Camera
from .physics.worlds import Worlds
from .robot import LeggedRobot
from .settings import Locomotion
from .tally import Tally
from .terms import events, rewards, terminations
from .terms.state import State, combined, evaluate
from .terrain.ground import Ground

_LATEST_FIRST_EVENT = 3.0  # In seconds.


class LocomotionBatch(EnvBatch):
    """Robots that are paid for following velocity commands.

    Each env draws all its random numbers from its own generator. So the generator's state and
    the terrain's levels at the start of an episode, and the actions since, are enough to play that
    episode again.

    Attributes:
        difficulty: A factor on the ranges of the commands and of the randomization.
        state: What the terms saw in the last step.
    """

    def __init__(
        self,
        settings: Locomotion,
        size: int,
        max_episode_steps: int | None,
        threads: int = 1,
        *,
        render_mode: str | None = None,
    ):
        if render_mode not in (None, "rgb_array"):
            raise ConfigError(f"Locomotion has no render_mode '{render_mode}', only 'rgb_array'.")
        self.size = size
        self.difficulty = 1.0
        self._settings = settings
        self._step_seconds = settings.control_seconds
        self._max_episode_steps = max_episode_steps or settings.in_steps(settings.episode_seconds)

        robot = LeggedRobot(settings)
        self.robot = robot
        self.ground = Ground(settings.terrain, size) if settings.terrain.kinds else None
        if self.ground:
            self.ground.check_suits(robot.leg_length)
        self.worlds = Worlds(
            robot, size, self._step_seconds, settings.substeps, threads, self.ground
        )
        self._camera: Camera | None = None
        self._gait = Gait(settings, size)
        self._reader = StateReader(settings, robot, self.worlds, self.ground, self._gait)

        self._terminations = combined("terminations", terminations.STOCK, settings.terminations)
        all_events = events.all_events(settings.randomization, settings.events)
        self._events_at_start = [event for event in all_events if not event.seconds]
        self._repeating_events = [event for event in all_events if event.seconds]
        weights = settings.rewards.weights
        own_terms = {name: term for name, (term, _) in settings.rewards.own.items()}
        all_terms = rewards.STOCK | own_terms
        self._reward_terms = {name: all_terms[name] for name in weights}
        self._weights_per_step = np.array(list(weights.values())) * self._step_seconds

        # The rest has one entry or row for each env. Times are in steps since its episode began.
        self._generators = [np.random.default_rng(0) for _ in range(size)]
        self._needs_reset = np.ones(size, bool)
        self._episode_steps = np.zeros(size, int)
        self._next_event_steps = np.zeros((size, len(self._repeating_events)), int)
        self._has_fallen = np.zeros(size, bool)
        self._tally = Tally(size, list(weights))

        # The sizes of a user's observations are known only once they have seen a state.
        self.state = self._simulate(np.zeros((size, len(robot.joints))))
        self._observer = Observer(settings, robot, self.state)
        self.observation_keys = list(self._observer.space)
        self.task = Task(
            self._observer.space,
            spaces.Box(-1, 1, robot.pose.shape),
            self._max_episode_steps,
            frames_per_second=1 / self._step_seconds,
            symmetries=self._observer.symmetries(),
            robot=deployment.describe(settings, robot, self._observer, self.worlds.model),
        )

    def set_attribute(self, name: str, value: object) -> None:
        """Beside "difficulty", a driver can set a lasting "command", and give a "push"."""
        if name == "command" and isinstance(value, list) and len(value) == 3:
            self._gait.hold_command(np.asarray(value), self._episode_steps)
        elif name == "push" and isinstance(value, list) and len(value) == 2:
            self.worlds.velocities[:, :2] += np.asarray(value)
        elif name == "difficulty" and isinstance(value, int | float) and value >= 0:
            self.difficulty = value
        else:
            raise ConfigError("Only Locomotion's 'difficulty' can be set, to a number from 0 up.")

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        self._episode_steps[:] = 0  # So that the episodes under way do not move the levels.
        return self.reset_with([np.random.default_rng(seed) for seed in seeds])

    def forget_levels(self) -> None:
        """Starts the terrain's curriculum again, from the next episodes on."""
        self._episode_steps[:] = 0
        if self.ground:
            self.ground.reached[:] = 0

    def reset_with(self, generators: list[np.random.Generator]) -> Steps:
        """Starts a new episode in every env, which from now on draws from its generator here."""
        self._generators = generators
        return self.step(np.zeros_like(self.state.action), restart=range(self.size))

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        """Plays the episodes again, lined up so that all take their last action in the same step.

        An env whose episode is shorter waits for its turn by resetting at each step. Attributes
        are set on all envs together, so the longest episode has seen every change.
        """
        longest = max(episodes, key=lambda episode: len(episode.actions))
        length = len(longest.actions)
        for step in range(length + 1):  # Step 0 is the longest episode's reset.
            actions = np.zeros(self.state.action.shape, np.float32)
            waiting = []
            for env, episode in enumerate(episodes):
                own_step = step - (length - len(episode.actions))
                if own_step > 0:
                    actions[env] = episode.actions[own_step - 1]
                else:
                    self._go_back_to(env, episode.start)
                    waiting.append(env)
            for name, value in longest.attributes.get(step, {}).items():
                self.set_attribute(name, value)
            steps = self.step(actions, restart=waiting)
        return steps

    def _start_of(self, env: int) -> EpisodeStart:
        start: dict[str, object] = dict(self._generators[env].bit_generator.state)
        if self.ground:
            start["levels"] = self.ground.reached[env].tolist()
        return start

    def _go_back_to(self, env: int, start: EpisodeStart) -> None:
        assert isinstance(start, dict)
        generator_state = dict(start)
        levels = generator_state.pop("levels", 0)
        self._generators[env].bit_generator.state = generator_state
        self._episode_steps[env] = 0
        if self.ground:
            self.ground.reached[env] = levels

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        self._needs_reset[list(restart)] = True
        is_first = self._needs_reset
        starting = _envs_where(is_first)
        for env in starting:
            self._move_level(env)
        starts = {env: self._start_of(env) for env in starting}
        state = self._simulate(np.clip(actions, -1, 1))
        self.state = state

        rewards_by_term = self._rewards_by_term(state)
        self._tally.add(state, rewards_by_term, is_first)
        reward = rewards_by_term.sum(axis=1)
        if self._settings.rewards.at_least_zero:
            reward = np.maximum(reward, 0)
        has_fallen = self._find_falls(state)
        self._has_fallen = has_fallen
        reward += self._settings.rewards.fall * has_fallen
        is_out_of_time = self._episode_steps >= self._max_episode_steps
        rows = self._rows(is_first, has_fallen, is_out_of_time, reward)
        self._needs_reset = rows["step_type"] == LAST

        # After the reward, so that a command is observed before it is paid for.
        for env in _envs_where(self._gait.needs_command(self._episode_steps)):
            self._draw_command(env, self._settings.commands.seconds)
            state.clock = self._gait.clock(self._episode_steps)
        for env in starting:
            self._observer.draw_bias(env, self._generators[env], self.difficulty)
        for key, values in self._observer.observe(state, self._generators, self.difficulty).items():
            rows[f"observation[{key!r}]"] = values

        infos = {env: self._info(env) for env in _envs_where(self._needs_reset)}
        return Steps(rows, infos, starts)

    def render(self) -> np.ndarray:
        self._camera = self._camera or Camera(self.robot, self.ground)
        picture = self._camera.photograph(self.worlds.positions[0])
        forwards, sideways, _ = self.state.velocity[0]
        _, _, yaw_rate = self.state.angular_velocity[0]
        actual = np.array([forwards, sideways, yaw_rate])
        return with_command(picture, self.state.command[0], actual)

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None

    # Rewards and the end of an episode.

    def _rewards_by_term(self, state: State) -> np.ndarray:
        """Returns the weighted terms, with a row for each env and a column for each term."""
        values = [evaluate(name, term, state) for name, term in self._reward_terms.items()]
        by_term = np.reshape(values, (-1, self.size))
        if not np.isfinite(by_term).all():
            name = list(self._reward_terms)[np.isfinite(by_term).all(axis=1).argmin()]
            raise ConfigError(f"The reward term '{name}' returned a number that is not finite.")
        return by_term.T * self._weights_per_step

    def _find_falls(self, state: State) -> np.ndarray:
        has_fallen = self.worlds.has_diverged
        for name, term in self._terminations.items():
            has_ended = np.asarray(evaluate(name, term, state))
            if has_ended.dtype != bool and not np.isin(has_ended, (0, 1)).all():
                raise ConfigError(f"The termination '{name}' must return True or False.")
            has_fallen = np.logical_or(has_fallen, has_ended)
        return has_fallen

    def _has_succeeded(self, env: int) -> bool:
        """On terrain, staying up is not enough."""
        return not self._has_fallen[env] and (not self.ground or self._tally.has_got_on(env))

    def _move_level(self, env: int) -> None:
        """Judges an episode that has ended or was cut short, unless the robot only had to stand."""
        if not (self.ground and self._settings.terrain.curriculum and self._episode_steps[env]):
            return
        if self._has_fallen[env] or self._tally.was_asked_to_move(env):
            self.ground.move_level(env, self._has_succeeded(env), self._generators[env])

    def _info(self, env: int) -> dict[str, float]:
        info = self._tally.info(env)
        info["is_success"] = float(self._has_succeeded(env))
        if fall_reward := self._settings.rewards.fall:
            info["reward/fall"] = float(fall_reward * self._has_fallen[env])
        if self.ground:
            level = self.ground.levels[env]
            info["fall"] = float(self._has_fallen[env])
            info["level"] = float(level)
            for group in (self._settings.terrain.kinds[self.ground.kinds[env]], f"level_{level}"):
                info[f"{group}/success"] = info["is_success"]
                info[f"{group}/velocity_error"] = info["velocity_error"]
        return info

    # What is random.

    def _start_episode(self, env: int) -> None:
        random = self._generators[env]
        self._episode_steps[env] = 0
        if self.ground:
            self.ground.start_episode(env, random)
        for event in self._events_at_start:
            event.happen(self._subject(env))
        # The first change of command and each first event come early, as training restarts its
        # episodes after a few seconds.
        latest_change = min(self._settings.commands.seconds, _LATEST_FIRST_EVENT)
        self._draw_command(env, random.uniform(0, latest_change))
        for index, event in enumerate(self._repeating_events):
            seconds = random.uniform(0, min(*event.seconds, _LATEST_FIRST_EVENT))
            self._next_event_steps[env, index] = int(1 + seconds / self._step_seconds)

    def _subject(self, env: int) -> events.Subject:
        return events.Subject(self.robot, self.worlds, env, self._generators[env], self.difficulty)

    def _draw_command(self, env: int, seconds: float) -> None:
        now = self._episode_steps[env]
        self._gait.draw_command(env, now, seconds, self._generators[env], self.difficulty)

    def _repeat_events(self, is_running: np.ndarray) -> None:
        is_due = is_running[:, None] & (self._next_event_steps == self._episode_steps[:, None])
        for env, index in np.argwhere(is_due).tolist():
            event = self._repeating_events[index]
            event.happen(self._subject(env))
            least, most = event.seconds
            seconds_to_next = self._generators[env].uniform(least, most)
            self._next_event_steps[env, index] += max(1, self._settings.in_steps(seconds_to_next))

    # The physics.

    def _simulate(self, actions: np.ndarray) -> State:
        """Resets the worlds that need it, and takes one control step in the others."""
        is_running = ~self._needs_reset
        actions = np.where(is_running[:, None], actions, 0.0)
        self._episode_steps += 1
        if is_running.any():
            self._repeat_events(is_running)
            self.worlds.step(self._joint_targets(actions), is_running)
        if starting := _envs_where(self._needs_reset):
            self.worlds.reset(starting)
            for env in starting:
                self._start_episode(env)
            self._lift_onto_ground(np.array(starting))
            self.worlds.settle(starting)
        return self._reader.read(self._episode_steps, actions)

    def _lift_onto_ground(self, envs: np.ndarray) -> None:
        """Raises new robots to the highest ground that a foot could be over."""
        if not self.ground:
            return
        bearings = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        radius = self.robot.footprint_radius + 0.1 * self.robot.leg_length
        circle = radius * np.column_stack([np.cos(bearings), np.sin(bearings)])
        points = np.broadcast_to(circle, (len(envs), *circle.shape))
        self.worlds.positions[envs, 2] += self.ground.heights(points, envs).max(axis=1).clip(min=0)

    def _joint_targets(self, actions: np.ndarray) -> np.ndarray:
        """Returns the standing pose, plus the gait's lift of each foot, plus the action."""
        robot = self.robot
        # As of the observation that the action answers.
        lifts = self._gait.lifts(self._episode_steps - 1, robot.joint_phases)
        return robot.pose + lifts * robot.step_angles + self._settings.action_scale * actions


def _envs_where(condition: np.ndarray) -> list[int]:
    return condition.nonzero()[0].tolist()
