"""Settings for a new robot, scaled by its weight and size from some that are known to work."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ..anatomy import orientation
from ..anatomy.stance import Build
from ..robot import LeggedRobot
from ..settings import Commands, Locomotion, Rewards
from ..terrain.settings import Kind, Terrain
from . import standing

_A1_LEG_LENGTH = 0.4  # In metres. The default settings are for this robot.
_STIFFENING = 1.4
_MOST_STIFFENINGS = 5

# What a biped needs besides: it can topple, its feet can cross, and it has soles to keep flat.
BIPED_REWARDS = {
    "velocity": 4.5,
    "contact": 1.0,
    "bouncing": -0.5,
    "height": -10.0,
    "foot_tilt": -1.0,
    "splay": -0.7,
    "joint_limits": -2.0,
    "torque": -0.5,
    "action_change": -0.05,
}


def guess_settings(urdf: str, on_terrain: bool = False) -> Locomotion:
    """Returns settings even for a robot that cannot stand."""
    defaults = Locomotion(urdf)
    robot = LeggedRobot(defaults)
    forwards, _, up = map(orientation.name_of, robot.skeleton.frame.axes)
    settings = defaults.changed(
        forwards=forwards,
        up=up,
        feet=robot.foot_names,
        joints=robot.leg_motors,
        pose={
            joint: round(float(angle), 4)
            for joint, angle in zip(robot.joints, robot.pose, strict=True)
        },
        effort=_missing_efforts(robot) or None,
        commands=_commands(robot),
        rewards=Rewards(**BIPED_REWARDS) if robot.build.is_biped else Rewards(),  # type: ignore[arg-type]
        **_gait(robot, defaults),
    )
    if on_terrain:
        settings = settings.changed(
            step_height=two_digits(1.4 * settings.step_height),
            step_assist=two_digits(1.3 * settings.step_assist),
        )
    for stiffenings in range(_MOST_STIFFENINGS + 1):
        stiffer = settings.changed(**_gains(robot, factor=_STIFFENING**stiffenings))
        if standing.trial(stiffer, LeggedRobot(stiffer)).stands:
            return stiffer
    return settings.changed(**_gains(robot, factor=1))


def guess_terrain(robot: LeggedRobot) -> Terrain:
    """Scales the A1's ground by the legs. A biped gets lower steps, and treads for its soles."""
    defaults = Terrain()
    length_scale = robot.leg_length / _A1_LEG_LENGTH
    # Past this size, the stairs that people build are the ones that matter.
    height_scale = min(length_scale, 1.4) * (0.5 if robot.build.is_biped else 1)

    def scaled(ends: Sequence[float]) -> tuple[float, ...]:
        return tuple(two_digits(height_scale * end) for end in ends)

    # Stairs take the longest to learn, and are only safe well below the highest that it has met.
    # A biped needs much of its time for walking at all.
    stairs: list[Kind] = ["stairs"]
    lowest, highest = (0.04, 0.13) if robot.build.is_biped else (0.06, 0.155)
    return Terrain(
        kinds=["flat", "rough", "slopes", "boxes", *stairs * (3 if robot.build.is_biped else 8)],
        stair_height=(round(height_scale * lowest, 3), round(height_scale * highest, 3)),
        box_height=scaled(defaults.box_height),
        roughness=scaled(defaults.roughness),
        slope=(0.03, 0.2) if robot.build.is_biped else defaults.slope,
        tile=two_digits(defaults.tile * min(length_scale, math.sqrt(length_scale))),
    )


def _torque_scale(robot: LeggedRobot) -> float:
    """Torques grow with the weight and with the length of the legs. A dog has four of them."""
    legs = max(len(robot.legs), 4)
    return robot.weight * robot.leg_length * 4 / legs


def _time_scale(robot: LeggedRobot) -> float:
    """Times grow with the root of the leg's length, as a pendulum's do."""
    return math.sqrt(robot.leg_length / _A1_LEG_LENGTH)


def _missing_efforts(robot: LeggedRobot) -> dict[str, float]:
    missing = [joint for joint in robot.leg_motors if joint not in robot.files.facts.efforts]
    return dict.fromkeys(missing, two_digits(0.7 * _torque_scale(robot)))


def _gains(robot: LeggedRobot, factor: float) -> dict[str, float | dict[str, float]]:
    damping_seconds = 0.02 * _time_scale(robot)
    torque = factor * _torque_scale(robot)
    if not robot.build.is_biped:
        stiffness = two_digits(0.5 * torque)
        return {"stiffness": stiffness, "damping": two_digits(damping_seconds * stiffness)}

    # A knee carries the whole robot on a long lever. A soft ankle lets the sole lie flat.
    by_joint = {}
    for leg in robot.legs:
        for joint in leg.joints:
            name = robot.skeleton.joints[joint]
            is_ankle = leg.ankle is not None and joint > leg.knee
            if joint == leg.knee:
                share, damping_share = 0.7, 1.0
            elif is_ankle:
                share, damping_share = 0.18, 1.6
            else:
                share, damping_share = 0.45, 1.0
            if name in robot.leg_motors:
                by_joint[name] = share * torque, damping_share * damping_seconds * share * torque
    return {
        "stiffness": {name: two_digits(stiffness) for name, (stiffness, _) in by_joint.items()},
        "damping": {name: two_digits(damping) for name, (_, damping) in by_joint.items()},
    }


def _gait(robot: LeggedRobot, defaults: Locomotion) -> dict[str, float]:
    if robot.build.is_biped:
        # Without soles, it stays up only by stepping, and must do so sooner.
        slowness = 0.54 if robot.build == Build.HUMAN else 0.4
        return {
            "gait_seconds": round(slowness * _time_scale(robot), 2),
            "step_height": two_digits(0.11 * robot.leg_length),
            "step_assist": two_digits(0.11 * robot.leg_length),
            "stopping_seconds": round(1.2 * _time_scale(robot), 2),
            "action_scale": 0.75,
        }
    length_scale = robot.leg_length / _A1_LEG_LENGTH
    return {
        "gait_seconds": round(defaults.gait_seconds * _time_scale(robot), 2),
        "step_height": two_digits(defaults.step_height * length_scale),
        "step_assist": two_digits(defaults.step_assist * length_scale),
    }


def _commands(robot: LeggedRobot) -> Commands:
    """Asks for 1 m/s, unless the legs are too short or the motors too slow for that."""
    speeds = [robot.files.facts.speeds.get(joint, np.inf) for joint in robot.leg_motors]
    top_speed = min(1.0, 3.2 * robot.leg_length, 0.4 * np.median(speeds) * robot.leg_length)
    forwards = two_digits(top_speed)
    sideways = forwards / 2 if robot.build.is_biped else forwards
    commands = Commands(forwards=(-forwards, forwards), sideways=(-sideways, sideways))
    if robot.build == Build.STILTS:  # It cannot stand still.
        return dataclasses.replace(commands, standing=0)
    return commands


def two_digits(value: float) -> float:
    """Rounds to two significant digits, as more would make a guess look like a measurement."""
    return float(f"{value:.2g}")
