"""What it takes to drive the real robot with a policy. An export stores it under "robot"."""

import mujoco
import numpy as np

from ..spaces import Description
from .observing import Observer
from .physics.plain_urdf import as_urdf
from .robot import LeggedRobot
from .settings import Locomotion
from .terrain.ground import scan_points

_UNLIMITED = 1e9  # JSON has no infinity.


def describe(
    settings: Locomotion, robot: LeggedRobot, observer: Observer, model: mujoco.MjModel
) -> Description:
    """Returns the control loop's constants as JSON-ready data. Lists are in the joints' order."""
    motors = robot.motors
    return {
        "control_seconds": settings.control_seconds,
        "physics_seconds": settings.control_seconds / settings.substeps,
        "joints": robot.joints,
        "default_angles": robot.pose.tolist(),
        "stiffness": motors.stiffness.tolist(),
        "damping": motors.damping.tolist(),
        "effort_limits": np.minimum(motors.effort, _UNLIMITED).tolist(),
        "speed_limits": np.minimum(motors.speed, _UNLIMITED).tolist(),
        "armature": motors.armature.tolist(),
        "held_joints": robot.held_angles,
        "step_angles": robot.step_angles.tolist(),
        "step_phases": robot.joint_phases.tolist(),
        "action_scale": settings.action_scale,
        "stopping_seconds": settings.stopping_seconds,
        "gait_seconds": settings.gait_seconds,
        "standing_height": robot.standing_height,
        "trunk_axes": robot.skeleton.frame.axes.tolist(),
        "observation": observer.sensor_layout(),
        "scan_points": scan_points(robot.leg_length).round(4).tolist(),
        "observation_scale": 1,  # The policy does its own normalizing.
        "urdf": as_urdf(robot, model),
    }
