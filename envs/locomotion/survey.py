"""Works out settings for a new robot, lets it stand for a moment, and writes its experiment."""

import contextlib
import dataclasses
import math
from typing import NamedTuple

import numpy as np

from .batch import LocomotionBatch
from .robot import Robot
from .settings import Commands, Locomotion, Randomization

_A1_LEG = 0.4  # Metres. Times scale with the root of a leg's length, as a pendulum's do.
_STABLE = 1.3  # Explicit PD chatters once Kd · dt · agility passes 2.
_SECONDS_TO_STAND = 2.0
_CALM = Randomization((1, 1), (1, 1), 0, (9, 9), 0, (0, 0), 0)


class Survey(NamedTuple):
    experiment: str  # As gin.
    report: str


def survey(urdf: str) -> Survey:
    settings = Locomotion(urdf, commands=Commands(standing=1), randomization=_CALM)
    with contextlib.closing(LocomotionBatch(settings, 1, None)) as batch:
        robot, agility = batch.robot, batch.worlds[0].agility()
    load, pace = (
        robot.weight * robot.leg_length * 4 / len(robot.feet),
        math.sqrt(robot.leg_length / _A1_LEG),
    )
    stiffness = _rounded(0.5 * load)
    wanted, substeps = 0.02 * pace * stiffness, settings.substeps
    while substeps < 16 and 0.6 * wanted * agility * settings.control_seconds / substeps > _STABLE:
        substeps += 2
    has_efforts = bool(np.isfinite(robot.effort).all())
    settings = dataclasses.replace(
        settings,
        pose=dict(zip(robot.skeleton.joints, robot.pose.tolist(), strict=True)),
        feet=robot.foot_names,
        stiffness=stiffness,
        damping=_rounded(min(wanted, _STABLE * substeps / settings.control_seconds / agility)),
        effort=None if has_efforts else _rounded(0.7 * load),
        substeps=substeps,
        gait_seconds=round(settings.gait_seconds * pace, 2),
        step_height=_rounded(settings.step_height * pace**2),
        step_assist=_rounded(settings.step_assist * pace**2),
    )
    lines = [
        f"Found {len(robot.pose)} joints, {robot.skeleton.mass:.3g} kg, "
        f"legs of {robot.leg_length:.2f} m, and {'a' if robot.mirror else 'no'} mirror symmetry.",
        f"Guessed the feet: {', '.join(robot.foot_names)}.",
        f"Guessed a standing pose {robot.clearance:.2f} m high, "
        f"a stiffness of {settings.stiffness:g} and a damping of {settings.damping:g}.",
    ]
    if not has_efforts:
        lines.append(f"Guessed an effort limit of {settings.effort:g} N·m, as the file lacks some.")
    if guessed := robot.skeleton.guessed_inertia:
        lines.append(
            f"Guessed the inertia of {', '.join(guessed)}, as the file has none that works."
        )
    return Survey(_as_gin(settings, robot), "\n".join([*lines, _try_standing(settings)]))


def _try_standing(settings: Locomotion) -> str:
    """Returns a sentence on how it went."""
    with contextlib.closing(LocomotionBatch(settings, 1, None)) as batch:
        robot, still = batch.robot, np.zeros((1, len(settings.pose)))
        batch.reset([0])
        for _ in range(round(_SECONDS_TO_STAND / settings.control_seconds)):
            if has_fallen := batch.step(still).rows["discount"][0] == 0:
                break
        state = batch.state
    sag = 1 - state.height[0] / robot.clearance if robot.clearance > 0 else 1
    strained = np.abs(state.torques[0]) >= 0.99 * robot.effort
    if not (has_fallen or sag > 0.3 or state.other_contacts[0] or state.gravity[0, 2] > -0.95):
        return f"It stood for {_SECONDS_TO_STAND:g} s, at {state.height[0]:.2f} m."
    if strained.any() and not state.gravity[0, 2] > -0.8:
        problem = (
            f"'{robot.skeleton.joints[strained.argmax()]}' is too weak. Raise Locomotion.effort"
        )
    elif state.gravity[0, 2] > -0.95 or state.seconds[0] < 0.1:
        problem = "it tipped over. Change Locomotion.pose, and check that z is up in the URDF"
    else:
        problem = "it sank. Raise Locomotion.stiffness, or straighten the legs in Locomotion.pose"
    return f"It could not stand: {problem}."


def _as_gin(settings: Locomotion, robot: Robot) -> str:
    pose = "".join(f"    {name!r}: {angle},\n" for name, angle in settings.pose.items())
    symmetry = "Its left side mirrors its right" if robot.mirror else "It has no mirror symmetry"
    size = f"{robot.skeleton.mass:.3g} kg on legs of {robot.leg_length:.2f} m"
    return f"""\
# A robot that follows velocity commands. All that is not set here is as for the A1.
include 'ppo_kl_a1.gin'

Locomotion.urdf = {settings.urdf!r}

# The angle of each joint when it stands, in radians.
Locomotion.pose = {{
{pose}}}
Locomotion.feet = {list(settings.feet)!r}

# PD control, scaled to {size}. Each may be a dict by joint.
Locomotion.stiffness = {settings.stiffness}  # N·m/rad
Locomotion.damping = {settings.damping}  # N·m·s/rad. If you raise it, raise the substeps too.
Locomotion.effort = {settings.effort}  # N·m. None takes the URDF's limits.
Locomotion.substeps = {settings.substeps}  # Of the physics, in each control step.

# The gait that it is paid for.
Locomotion.gait_seconds = {settings.gait_seconds}
Locomotion.step_height = {settings.step_height}  # m
Locomotion.step_assist = {settings.step_assist}  # m that a foot lifts before any action is added.

# {symmetry}, going by its geometry in this pose.
Env.symmetry = {bool(robot.mirror)}
"""


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
