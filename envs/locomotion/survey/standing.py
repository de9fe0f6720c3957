"""Lets a robot hold its pose for a moment, and says what is wrong if it cannot."""

from typing import NamedTuple

import numpy as np

from ..physics.worlds import Measurement, Worlds
from ..robot import LeggedRobot
from ..settings import Locomotion

_SECONDS = 2.0
_LEAST_HEIGHT = 0.75  # Of the height that it would have with rigid joints.
_LEAST_COSINE_OF_TILT = 0.95  # 18°.


class Trial(NamedTuple):
    stands: bool
    sentence: str


def trial(settings: Locomotion, robot: LeggedRobot) -> Trial:
    """No biped stands without a policy, so one is kept upright while its legs bear its weight."""
    if robot.standing_height <= 0:
        return _failure("its feet are above its trunk. Check Locomotion.up and Locomotion.feet")
    worlds = Worlds(robot, 1, settings.control_seconds, settings.substeps, threads=1)
    worlds.reset([0])
    worlds.settle([0])
    measured = worlds.measure()
    if measured.trunk_contact[0] or measured.other_contacts[0]:
        return _failure(
            "in this pose, more than its feet touch the floor. Change Locomotion.pose or "
            "Locomotion.feet"
        )

    saturated_steps = np.zeros(len(robot.joints))
    for _ in range(settings.in_steps(_SECONDS)):
        if robot.build.is_biped:
            _hold_upright(worlds)
        worlds.step(robot.pose[None], is_running=np.ones(1, bool))
        if worlds.has_diverged[0]:
            return _failure(
                "the simulation blew up. Raise Locomotion.substeps or Locomotion.armature"
            )
        measured = worlds.measure()
        saturated_steps += np.abs(measured.torques[0]) >= 0.99 * robot.motors.effort
        if not _is_standing(robot, measured):
            return _failure(_cause_of_fall(robot, saturated_steps))
    height = measured.position[0, 2]
    if robot.build.is_biped:
        return Trial(
            True, f"Held upright, it stood on its legs for {_SECONDS:g} s, at {height:.2f} m."
        )
    return Trial(True, f"It stood for {_SECONDS:g} s, at {height:.2f} m.")


def _failure(cause: str) -> Trial:
    return Trial(False, f"It could not stand: {cause}.")


def _is_standing(robot: LeggedRobot, measured: Measurement) -> bool:
    is_high = measured.position[0, 2] > _LEAST_HEIGHT * robot.standing_height
    is_level = measured.trunk_to_world[0, 2, 2] > _LEAST_COSINE_OF_TILT
    return bool(is_high and is_level and not measured.trunk_contact[0])


def _cause_of_fall(robot: LeggedRobot, saturated_steps: np.ndarray) -> str:
    """Returns the likely cause, and the setting to change."""
    if not robot.build.is_biped and not _is_balanced(robot):
        return "its centre of mass is not between its feet. Change Locomotion.pose"
    if saturated_steps.max() > 1:
        weakest = saturated_steps.argmax()
        return (
            f"'{robot.joints[weakest]}' is too weak, at {robot.motors.effort[weakest]:g} N·m. "
            "Check the masses, or raise Locomotion.effort"
        )
    in_legs = {joint for leg in robot.legs for joint in leg.joints}
    if loose := in_legs & set(robot.moving) - set(robot.acting) - set(robot.skeleton.geared):
        return f"its leg folds at '{robot.skeleton.joints[min(loose)]}', which has no motor"
    return "it sank. Raise Locomotion.stiffness, or straighten the legs in Locomotion.pose"


def _is_balanced(robot: LeggedRobot) -> bool:
    skeleton = robot.skeleton
    skeleton.place(robot.all_angles)
    feet = np.array([leg.foot_position(skeleton) for leg in robot.legs])[:, :2]
    centre = skeleton.centre_of_mass()[:2]
    return bool(((feet.min(axis=0) < centre) & (centre < feet.max(axis=0))).all())


def _hold_upright(worlds: Worlds) -> None:
    """Lets the trunk move only up and down."""
    worlds.positions[:, :2] = 0
    worlds.positions[:, 3:7] = (1, 0, 0, 0)
    worlds.velocities[:, [0, 1, 3, 4, 5]] = 0
