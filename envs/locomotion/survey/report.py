"""What was found out about a robot, as data and in words."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from ..anatomy import orientation
from ..batch import LocomotionBatch
from ..robot import LeggedRobot
from ..settings import Locomotion
from . import standing
from .guessing import two_digits


@dataclasses.dataclass(frozen=True)
class Report:
    """Units are SI, and the dicts are by joint. A limit that nothing states is None."""

    joints: list[str]
    held_joints: list[str]
    feet: list[str]
    build: str
    forwards: str
    up: str
    mass: float
    leg_length: float
    standing_height: float
    pose: dict[str, float]
    stiffness: dict[str, float | None]
    damping: dict[str, float | None]
    effort_limits: dict[str, float | None]
    speed_limits: dict[str, float | None]
    armature: dict[str, float | None]
    gait_phases: list[float]
    mirror: bool
    stands: bool
    notes: list[str]  # All that was guessed or mended, and how it stood.

    def __str__(self) -> str:
        found = (
            f"Found {len(self.joints)} joints that act, {self.mass:.3g} kg, {self.build}, "
            f"{self.leg_length:.2f} m long, and {'a' if self.mirror else 'no'} mirror symmetry."
        )
        return "\n".join([found, *self.notes])


def report_on(settings: Locomotion, robot: LeggedRobot, *, is_guess: bool) -> Report:
    """`is_guess` says that all the settings are guesses, and none is the user's."""

    def by_joint(values: Iterable[float]) -> dict[str, float | None]:
        finite = [float(value) if np.isfinite(value) else None for value in values]
        return dict(zip(robot.joints, finite, strict=True))

    facts = robot.files.facts
    trial = standing.trial(settings, robot)
    forwards, _, up = map(orientation.name_of, robot.skeleton.frame.axes)
    remarks = _guesses(settings, robot) if is_guess else []
    if not is_guess:
        _try_terms(settings)
    if settings.terrain.height_map and "map" not in settings.terrain.kinds:
        remarks.append("Terrain.height_map is not used, as Terrain.kinds lacks 'map'.")
    return Report(
        joints=robot.joints,
        held_joints=list(robot.held_angles),
        feet=robot.foot_names,
        build=robot.build.value,
        forwards=forwards,
        up=up,
        mass=robot.skeleton.mass,
        leg_length=robot.leg_length,
        standing_height=robot.standing_height,
        pose=dict(zip(robot.joints, robot.pose.tolist(), strict=True)) | robot.held_angles,
        stiffness=by_joint(robot.motors.stiffness),
        damping=by_joint(robot.motors.damping),
        effort_limits={**facts.efforts, **by_joint(robot.motors.effort)},
        speed_limits={**facts.speeds, **by_joint(robot.motors.speed)},
        armature=by_joint(robot.motors.armature),
        gait_phases=robot.foot_phases.tolist(),
        mirror=robot.mirror is not None,
        stands=trial.stands,
        notes=[*facts.notes, *_joints_that_do_not_act(robot), *remarks, trial.sentence],
    )


def _try_terms(settings: Locomotion) -> None:
    """Raises what the user's own terms would raise in the first steps of training."""
    batch = LocomotionBatch(settings, size=2, max_episode_steps=None)
    batch.reset([0, 1])
    batch.step(np.zeros((2, len(batch.robot.joints))))


def _joints_that_do_not_act(robot: LeggedRobot) -> list[str]:
    skeleton = robot.skeleton
    others = [joint for joint in robot.moving if joint not in robot.acting]
    groups = {
        "are geared to others": [
            skeleton.joints[each] for each in others if each in skeleton.geared
        ],
        "have no motor": [skeleton.joints[each] for each in others if each not in skeleton.geared],
        "are held still": list(robot.held_angles),
    }
    return [f"These joints {what}: {', '.join(names)}." for what, names in groups.items() if names]


def _guesses(settings: Locomotion, robot: LeggedRobot) -> list[str]:
    lines = []
    if (settings.forwards, settings.up) != ("x", "z"):
        lines.append(
            f"Guessed that in this file {settings.forwards} points forwards and {settings.up} up, "
            "and not x and z."
        )
    motors = robot.motors
    lines += [
        f"Guessed the feet: {', '.join(robot.foot_names)}.",
        f"Guessed a standing pose {robot.standing_height:.2f} m high, "
        f"a stiffness of {_span(motors.stiffness)} and a damping of {_span(motors.damping)}.",
        f"Guessed a gait of {settings.gait_seconds:g} s, for speeds up to "
        f"{max(settings.commands.forwards):g} m/s.",
    ]
    if max(settings.commands.forwards) < min(1, robot.leg_length * 3):
        lines.append(
            f"The file limits the joints to {_span(motors.speed)} rad/s, which allows no more. If "
            "they are faster, set Locomotion.speed and the ranges of Commands."
        )
    if isinstance(settings.effort, dict):
        effort = _span(list(settings.effort.values()))
        joints = ", ".join(settings.effort)
        lines.append(f"Guessed an effort limit of {effort} N·m where the file has none: {joints}.")
    if (lacks_armature := robot.file_armature == 0).any():
        armature = _span(motors.armature[lacks_armature])
        lines.append(f"Guessed an armature of {armature} kg·m² for each motor that has none.")
    return lines


def _span(values: list[float] | np.ndarray) -> str:
    least, most = (f"{two_digits(value):g}" for value in (min(values), max(values)))
    return least if least == most else f"{least} to {most}"
