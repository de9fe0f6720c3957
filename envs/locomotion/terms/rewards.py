"""What the task pays for."""

import numpy as np

from .state import State, Term


def _sum_of_squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def velocity_error(state: State) -> np.ndarray:
    """How far the horizontal velocity is from the command, in m/s."""
    return np.sqrt(_sum_of_squares(state.velocity[:, :2] - state.command[:, :2]))


def yaw_rate_error(state: State) -> np.ndarray:
    """How far the yaw rate is from the command, in rad/s."""
    return np.abs(state.angular_velocity[:, 2] - state.command[:, 2])


def _closeness(error: np.ndarray) -> np.ndarray:
    """Returns 1 for no error, and falls towards 0 as the error grows."""
    wide = np.exp(-np.square(error / 0.6))  # Has a slope to follow while the error is large.
    narrow = np.exp(-error / 0.25)  # Still has one when the error is small.
    return 0.5 * (wide + narrow)


def _stepping(state: State) -> np.ndarray:
    """From 0 to 1, for how near the feet are to the heights that the gait asks for."""
    tolerance = 0.1 * state.leg_length
    errors = (state.foot_heights - state.wanted_foot_heights) / tolerance
    return np.exp(-np.square(errors)).mean(axis=1)


def _contact(state: State) -> np.ndarray:
    should_touch = state.wanted_foot_heights == 0
    return (state.foot_contacts == should_touch).mean(axis=1)


def _height(state: State) -> np.ndarray:
    """The squared distance from the standing height, in leg lengths."""
    return np.square((state.height - state.standing_height) / state.leg_length)


def _torque(state: State) -> np.ndarray:
    """The squared torques, in a unit that lets one reward weight suit robots of any size."""
    unit = state.weight * state.leg_length
    return _sum_of_squares(state.torques) / unit**2


def _standing_still(state: State) -> np.ndarray:
    """How much the joints move while the robot should stand."""
    should_stand = ~state.clock.any(axis=1)
    return should_stand * 0.1 * np.abs(state.speeds).sum(axis=1)


# `Rewards` describes these, and has their weights under the same names.
STOCK: dict[str, Term] = {
    "velocity": lambda state: _closeness(velocity_error(state)),
    "yaw_rate": lambda state: _closeness(yaw_rate_error(state)),
    "stepping": _stepping,
    "contact": _contact,
    "bouncing": lambda state: np.square(state.velocity[:, 2]),
    "rocking": lambda state: _sum_of_squares(state.angular_velocity[:, :2]),
    "tilt": lambda state: _sum_of_squares(state.gravity[:, :2]),
    "height": _height,
    "slipping": lambda state: _sum_of_squares(state.foot_speeds * state.foot_contacts),
    "foot_tilt": lambda state: _sum_of_squares(state.foot_tilts),
    "collisions": lambda state: state.other_contacts,
    "torque": _torque,
    "action_change": lambda state: _sum_of_squares(state.action - state.last_action),
    "posture": lambda state: _sum_of_squares(state.angles),
    "splay": lambda state: _sum_of_squares(state.angles * state.is_sideways),
    "joint_limits": lambda state: state.beyond_limits.sum(axis=1),
    "standing_still": _standing_still,
}
