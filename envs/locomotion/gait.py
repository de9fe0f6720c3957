"""What each robot is told to do, and the clock that says which of its feet should be up."""

import numpy as np

from .settings import Locomotion

_CLOCK_PHASES = np.array([0, 0.25])  # A sine that is a quarter of a cycle ahead is the cosine.


class Gait:
    """Times are in steps since an env's episode began, and arrays have a row for each env.

    Attributes:
        commands: The forward speed, the sideways speed and the yaw rate that are wanted.
    """

    def __init__(self, settings: Locomotion, size: int):
        self.commands = np.zeros((size, 3))
        self._settings = settings
        ranges = settings.commands
        self._lowest, self._highest = np.transpose(
            [ranges.forwards, ranges.sideways, ranges.yaw_rate]
        )
        self._held_command = np.zeros(0)
        self._next_command_step = np.zeros(size, int)
        self._stop_stepping_step = np.zeros(size, int)  # Once the command is to stand.

    def hold_command(self, command: np.ndarray, now: np.ndarray) -> None:
        """Gives all envs this command from their next step on, and in place of any random one."""
        if not np.array_equal(command, self._held_command):
            self._held_command = command
            self._next_command_step[:] = now + 1

    def needs_command(self, now: np.ndarray) -> np.ndarray:
        return now == self._next_command_step

    def draw_command(
        self, env: int, now: int, seconds: float, random: np.random.Generator, difficulty: float
    ) -> None:
        """Gives the env a new command, which lasts for `seconds`."""
        settings = self._settings
        was_moving = now > 0 and self.commands[env].any()
        if was_moving:
            self._stop_stepping_step[env] = now + settings.in_steps(settings.stopping_seconds)
        else:
            self._stop_stepping_step[env] = 0

        if self._held_command.size:
            self.commands[env] = self._held_command
        elif random.random() < settings.commands.standing:
            self.commands[env] = 0
        else:
            self.commands[env] = random.uniform(self._lowest, self._highest) * difficulty
        self._next_command_step[env] = now + max(1, settings.in_steps(seconds))

    def clock(self, now: np.ndarray) -> np.ndarray:
        """Returns the sine and the cosine of the gait's phase, or zeros for a robot that stands."""
        return self._wave(now, _CLOCK_PHASES)

    def lifts(self, now: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """Returns how high a foot of each phase should be, from 0 to 1. Half the time it is 0."""
        return np.maximum(self._wave(now, phases), 0)

    def _wave(self, now: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """It has a column for each phase, which is an offset in cycles."""
        cycles = now * self._settings.control_seconds / self._settings.gait_seconds
        is_stepping = self.commands.any(axis=1) | (now < self._stop_stepping_step)
        return is_stepping[:, None] * np.sin(2 * np.pi * (cycles[:, None] + phases))
