"""What happens to a robot: at the start of each episode, or every so often."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....base.errors import ConfigError
from ..physics.worlds import Worlds
from ..robot import LeggedRobot
from ..settings import Randomization
from .state import combined

_LEAST_FACTOR = 0.1


class Subject:
    """The one robot that an event happens to. An event must draw only from its `random`.

    Attributes:
        random: The env's generator.
        difficulty: The factor that a curriculum has put on all ranges.
        joints: The names of those that act.
    """

    def __init__(
        self,
        robot: LeggedRobot,
        worlds: Worlds,
        env: int,
        random: np.random.Generator,
        difficulty: float,
    ):
        self.random = random
        self.difficulty = difficulty
        self.joints = robot.joints
        self.leg_length = robot.leg_length
        self._robot = robot
        self._worlds = worlds
        self._env = env

    def draw(self, ends: Sequence[float]) -> float:
        """Draws uniformly, after scaling the range about its middle by the difficulty."""
        lowest, highest = ends
        width = self.difficulty * (highest - lowest)
        return (lowest + highest) / 2 + width * self.random.uniform(-0.5, 0.5)

    def draw_by_joint(self, ends: Sequence[float]) -> np.ndarray:
        lowest, highest = ends
        width = self.difficulty * (highest - lowest)
        return (lowest + highest) / 2 + width * self.random.uniform(-0.5, 0.5, len(self.joints))

    def push(self, velocity: Sequence[float] | np.ndarray) -> None:
        """Adds to the trunk's velocity along the world's x and y, and z if there is a third."""
        self._worlds.add_velocity(self._env, np.asarray(velocity)[:3])

    def set_friction(self, friction: float) -> None:
        self._worlds.set_friction(self._env, max(friction, 0))

    def set_mass_factor(self, factor: float) -> None:
        self._worlds.set_mass_factor(self._env, max(factor, _LEAST_FACTOR))

    def move_centre_of_mass(self, offset: np.ndarray) -> None:
        """Moves the trunk's forwards, to the left and up, in metres."""
        self._worlds.move_centre_of_mass(self._env, offset)

    def scale_motors(
        self, stiffness: ArrayLike = 1, damping: ArrayLike = 1, effort: ArrayLike = 1
    ) -> None:
        """Each factor is one number, or one for each joint. It holds until the episode ends."""
        factors = (np.maximum(each, _LEAST_FACTOR) for each in (stiffness, damping, effort))
        self._worlds.scale_motors(self._env, *factors)

    def set_delay(self, seconds: float) -> None:
        """From an observation to its action. It can be one control step at most."""
        self._worlds.set_delay(self._env, seconds)

    def set_angles(self, offsets: np.ndarray) -> None:
        """Puts the joints this far from the standing pose, and lifts the robot to suit."""
        robot = self._robot
        angles = np.clip(robot.pose + offsets, robot.lower_limits, robot.upper_limits)
        self._worlds.set_angles(self._env, angles)
        self._worlds.positions[self._env, 2] += np.abs(offsets).max() / 2 * robot.leg_length


class Event(NamedTuple):
    happen: Callable[[Subject], None]
    seconds: Sequence[float] = ()  # The least and the most between two, if it repeats.


def all_events(ranges: Randomization, own: Mapping[str, Callable | None]) -> list[Event]:
    """A user's function repeats if it has the attribute `seconds`."""

    def start_angles(robot: Subject) -> None:
        robot.set_angles(robot.random.uniform(-1, 1, len(robot.joints)) * ranges.start_angles)

    def push(robot: Subject) -> None:
        robot.push(robot.random.uniform(-1, 1, 2) * ranges.push_speed * robot.difficulty)

    def centre_of_mass(robot: Subject) -> None:
        most = ranges.centre_of_mass * robot.leg_length * robot.difficulty
        robot.move_centre_of_mass(robot.random.uniform(-most, most, 3))

    def motor_strength(robot: Subject) -> None:
        factors = robot.draw_by_joint(ranges.motor_strength)
        robot.scale_motors(factors, factors, factors)

    def gains(robot: Subject) -> None:
        robot.scale_motors(robot.draw_by_joint(ranges.gains), robot.draw_by_joint(ranges.gains))

    stock = {
        "friction": Event(lambda robot: robot.set_friction(robot.draw(ranges.friction))),
        "mass": Event(lambda robot: robot.set_mass_factor(robot.draw(ranges.mass))),
        "centre_of_mass": Event(centre_of_mass),
        "motor_strength": Event(motor_strength),
        "gains": Event(gains),
        "delay": Event(lambda robot: robot.set_delay(robot.draw(ranges.delay))),
        "start_angles": Event(start_angles),
        "push": Event(push, ranges.push_seconds),
    }
    own_events = {name: _own_event(name, each) if each else None for name, each in own.items()}
    return list(combined("events", stock, own_events).values())


def _own_event(name: str, function: Callable) -> Event:
    seconds = getattr(function, "seconds", None)
    if seconds is not None and (np.shape(seconds) != (2,) or not 0 <= seconds[0] <= seconds[1]):
        raise ConfigError(f"The `seconds` of the event '{name}' must be (least, most).")
    return Event(function, () if seconds is None else tuple(seconds))
