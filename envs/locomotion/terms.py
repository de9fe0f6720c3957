"""What the task pays for and what the robot observes, as functions of a batch of states."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


@dataclasses.dataclass
class State:
    """Each array has one row for each env. Vectors are in the trunk's frame, and units are SI."""

    command: np.ndarray  # The forward speed, the sideways speed and the yaw rate that are wanted.
    velocity: np.ndarray
    angular_velocity: np.ndarray
    gravity: np.ndarray  # Its direction, which is (0, 0, -1) when the trunk is level.
    position: np.ndarray  # Of the trunk, in the world.
    angles: np.ndarray  # Of the joints, from the standing pose.
    speeds: np.ndarray
    torques: np.ndarray
    action: np.ndarray
    last_action: np.ndarray
    foot_heights: np.ndarray
    foot_speeds: np.ndarray  # Along the floor.
    foot_contacts: np.ndarray
    other_contacts: np.ndarray  # How many other bodies touch the floor.
    trunk_contact: np.ndarray
    clock: np.ndarray  # The sine and cosine of the gait's phase, or zeros while it stands.
    wanted_foot_heights: np.ndarray
    friction: np.ndarray
    mass_factor: np.ndarray
    seconds: np.ndarray  # Since the episode began.
    # These are the same for all envs.
    standing_height: float
    leg_length: float
    weight: float

    @property
    def height(self) -> np.ndarray:
        return self.position[:, 2]


Term = Callable[[State], np.ndarray]


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values)


def velocity_error(state: State) -> np.ndarray:
    return np.sqrt(_squares(state.velocity[:, :2] - state.command[:, :2]))


def yaw_rate_error(state: State) -> np.ndarray:
    return np.abs(state.angular_velocity[:, 2] - state.command[:, 2])


def _closeness(error: np.ndarray) -> np.ndarray:
    """From 0 to 1. The wide part shows the way, and the narrow one pays for precision."""
    return 0.5 * (np.exp(-np.square(error / 0.6)) + np.exp(-error / 0.25))


def _stepping(state: State) -> np.ndarray:
    misses = (state.foot_heights - state.wanted_foot_heights) / (0.1 * state.leg_length)
    return np.exp(-np.square(misses)).mean(axis=1)


REWARDS: dict[str, Term] = {
    "velocity": lambda s: _closeness(velocity_error(s)),
    "yaw_rate": lambda s: _closeness(yaw_rate_error(s)),
    "stepping": _stepping,
    "bouncing": lambda s: np.square(s.velocity[:, 2]),
    "rocking": lambda s: _squares(s.angular_velocity[:, :2]),
    "tilt": lambda s: _squares(s.gravity[:, :2]),
    "height": lambda s: np.square((s.height - s.standing_height) / s.leg_length),
    "slipping": lambda s: _squares(s.foot_speeds * s.foot_contacts),
    "collisions": lambda s: s.other_contacts,
    "torque": lambda s: _squares(s.torques) / (s.weight * s.leg_length) ** 2,
    "action_change": lambda s: _squares(s.action - s.last_action),
    "posture": lambda s: _squares(s.angles),
    "standing_still": lambda s: ~s.clock.any(axis=1) * 0.1 * np.abs(s.speeds).sum(axis=1),
}


def has_fallen(state: State) -> np.ndarray:
    is_low = state.height < 0.35 * state.standing_height
    return state.trunk_contact | is_low | (state.gravity[:, 2] > -0.3)


class Reading(NamedTuple):
    """A part of the observation, named after its field of `State`."""

    mirror: tuple[int, ...] | str  # Its signs, or what it has one entry for.
    noise: float = 0.0  # The most that a sensor is off by.


_VECTOR, _ROTATION = (1, -1, 1), (-1, 1, -1)
# What a real robot has.
SENSORS = {
    "angular_velocity": Reading(_ROTATION, 0.2),
    "gravity": Reading(_VECTOR, 0.05),
    "command": Reading((1, -1, -1)),
    "angles": Reading("joints", 0.01),
    "speeds": Reading("joints", 1.5),
    "action": Reading("joints"),
    "clock": Reading((-1, -1)),  # The mirror image is half a stride further on.
}
PRIVILEGED = {
    "velocity": Reading(_VECTOR),
    "angular_velocity": Reading(_ROTATION),
    "gravity": Reading(_VECTOR),
    "height": Reading((1,)),
    "foot_heights": Reading("feet"),
    "foot_contacts": Reading("feet"),
    "friction": Reading((1,)),
    "mass_factor": Reading((1,)),
}
