"""A robot's files and its settings, checked against each other and made ready to simulate."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...base.errors import ConfigError
from .anatomy import limbs, mirror, orientation, patterns, stance
from .anatomy.legs import PARALLEL, Leg, leg_of
from .anatomy.skeleton import Skeleton, TrunkFrame
from .description.archive import RobotFiles
from .description.reading import read_archive
from .settings import Locomotion

GRAVITY = 9.81
# What a geared motor adds to a joint's inertia, for each N·m of weight times leg length. Makers'
# figures for dogs and humanoids lie within a factor of about three of this.
_TYPICAL_ARMATURE = 1e-4


class Motors(NamedTuple):
    """Each array has an entry for each joint that acts. A limit that nothing states is infinite."""

    stiffness: np.ndarray
    damping: np.ndarray
    effort: np.ndarray
    speed: np.ndarray
    armature: np.ndarray


class LeggedRobot:
    """All that the task needs to know about a robot.

    Arrays are in the order of the actions, unless their name says otherwise.

    Attributes:
        acting: The skeleton's number for each joint that acts.
        moving: Those, and the joints that move with them. All others are held still.
        all_angles: Of every joint of the skeleton, when it stands.
        pose: Those of the joints that act.
        weight: In newtons.
        standing_height: Of the trunk's origin, in the pose, when the lowest foot touches the floor.
        footprint_radius: From the trunk's origin to the furthest foot, along the floor.
        foot_phases: When each foot lifts, as an offset in cycles of the gait.
        joint_phases: The phase of the foot that each joint moves.
        step_angles: How far each joint turns to lift its foot by `Locomotion.step_assist`.
        is_sideways: Whether a joint is one that does not bend a leg in the plane of its knee.
        mirror: How its left side maps to its right, or None if it is not symmetric.
    """

    def __init__(self, settings: Locomotion):
        self.files = read_archive(settings.archive)
        skeleton, self.legs = _oriented(self.files, settings)
        self.skeleton = skeleton
        self.build = stance.build_of(skeleton, self.legs)
        self.weight = GRAVITY * skeleton.mass
        self.leg_length = float(np.mean([leg.length for leg in self.legs]))

        self.joints = self._acting_joints(settings)
        self.acting = [skeleton.joints.index(name) for name in self.joints]
        self.moving = self._moving_joints()
        self.lower_limits = skeleton.lower[self.acting]
        self.upper_limits = skeleton.upper[self.acting]
        self.all_angles = skeleton.with_gears(self._standing_angles(settings))
        self.pose = self.all_angles[self.acting]
        self.motors = self._motors(settings)

        turns = stance.step_angles(
            skeleton, self.legs, self.all_angles, self.acting, settings.step_assist
        )
        self.step_angles = turns[self.acting]

        skeleton.place(self.all_angles)
        feet = np.array([leg.foot_position(skeleton) for leg in self.legs])
        self.foot_radii = np.array([leg.foot.radius for leg in self.legs])
        self.standing_height = float(np.max(self.foot_radii - feet[:, 2]))
        self.footprint_radius = float(np.hypot(feet[:, 0], feet[:, 1]).max())
        self.foot_phases = self._foot_phases(settings, feet)
        self.joint_phases = self._by_leg(self.foot_phases)
        self.is_sideways = self._find_sideways_joints()
        self.mirror = mirror.find_mirror(skeleton, self.legs, self.acting, self.foot_phases)

    @property
    def foot_names(self) -> list[str]:
        return [leg.name for leg in self.legs]

    @property
    def leg_motors(self) -> list[str]:
        """The names of the motors in the legs, in the file's order."""
        in_legs = {joint for leg in self.legs for joint in leg.joints}
        return [self.skeleton.joints[joint] for joint in self.skeleton.motors if joint in in_legs]

    @property
    def held_angles(self) -> dict[str, float]:
        """The motors that do not act, and the angles at which they are held."""
        held = [joint for joint in self.skeleton.motors if joint not in self.moving]
        return {self.skeleton.joints[joint]: float(self.all_angles[joint]) for joint in held}

    @property
    def file_armature(self) -> np.ndarray:
        model = self.skeleton.model
        return model.dof_armature[model.jnt_dofadr[self.acting]]

    def _acting_joints(self, settings: Locomotion) -> list[str]:
        motors = self.files.facts.motors
        if settings.joints is not None:
            motors = patterns.chosen("joints", settings.joints, motors, "joint with a motor")
        if not set(motors) & set(self.leg_motors):
            raise ConfigError("No joint of the robot's legs acts. Check Locomotion.joints.")
        return list(motors)

    def _moving_joints(self) -> list[int]:
        """A joint without a motor moves if it is geared to one that moves, or is part of a leg."""
        skeleton = self.skeleton
        cannot_swing = {*skeleton.motors, *skeleton.geared}
        cannot_swing.update(map(skeleton.joints.index, self.files.facts.locked))
        on_the_way_to_feet = {
            joint for leg in self.legs for joint in skeleton.joints_to(leg.foot.part)
        }
        moving = set(self.acting) | (on_the_way_to_feet - cannot_swing)
        for _ in skeleton.geared:  # One geared joint may follow another.
            moving |= {joint for joint, leader in skeleton.geared.items() if leader in moving}
        return sorted(moving)

    def _standing_angles(self, settings: Locomotion) -> np.ndarray:
        """Takes the user's angles first. Then legs get a guess, and the rest the maker's pose."""
        skeleton = self.skeleton
        stated = patterns.by_joint("pose", settings.pose, self.files.facts.motors)
        makers = self.files.facts.pose
        angles = skeleton.rest.copy()
        for joint in skeleton.motors:
            name = skeleton.joints[joint]
            limits = skeleton.lower[joint], skeleton.upper[joint]
            if name in stated:
                _check_within(limits, name, stated[name])
                angles[joint] = stated[name]
            elif name in makers and name not in self.leg_motors:
                angles[joint] = np.clip(makers[name], *limits)
        free = [skeleton.joints.index(name) for name in self.leg_motors if name not in stated]
        return stance.standing_pose(skeleton, self.legs, self.build, angles, free)

    def _motors(self, settings: Locomotion) -> Motors:
        facts = self.files.facts

        def resolved(setting: str, defaults: Mapping[str, float]) -> np.ndarray:
            values = {
                **defaults,
                **patterns.by_joint(setting, getattr(settings, setting), facts.motors),
            }
            if missing := [name for name in self.joints if name not in values]:
                raise ConfigError(f"Locomotion.{setting} lacks a number for {missing}.")
            return np.array([values[name] for name in self.joints])

        unlimited = dict.fromkeys(self.joints, np.inf)
        typical = _TYPICAL_ARMATURE * self.weight * self.leg_length
        armature = np.where(self.file_armature > 0, self.file_armature, typical)
        return Motors(
            stiffness=resolved("stiffness", {}),
            damping=resolved("damping", {}),
            effort=resolved("effort", unlimited | facts.efforts),
            speed=resolved("speed", unlimited | facts.speeds),
            armature=resolved("armature", dict(zip(self.joints, armature, strict=True))),
        )

    def _foot_phases(self, settings: Locomotion, foot_positions: np.ndarray) -> np.ndarray:
        if not settings.gait_phases:
            return mirror.gait_phases(foot_positions)
        if len(settings.gait_phases) != len(self.legs):
            raise ConfigError(f"Locomotion.gait_phases needs one for each of {self.foot_names}.")
        return np.array(settings.gait_phases, float)

    def _by_leg(self, values: np.ndarray) -> np.ndarray:
        """Gives each joint that acts the value of its leg, or 0."""
        by_joint = np.zeros(len(self.skeleton.joints))
        for leg, value in zip(self.legs, values, strict=True):
            by_joint[leg.joints] = value
        return by_joint[self.acting]

    def _find_sideways_joints(self) -> np.ndarray:
        is_sideways = np.ones(len(self.skeleton.joints), bool)
        for leg in self.legs:
            cosines = self.skeleton.data.xaxis[leg.joints] @ self.skeleton.axis(leg.knee)
            is_sideways[leg.joints] = np.abs(cosines) < PARALLEL
        return is_sideways[self.acting]


def _check_within(limits: tuple[float, float], joint: str, angle: float) -> None:
    lower, upper = limits
    rounding = 1e-4  # The stored file has six digits.
    if not lower - rounding <= angle <= upper + rounding:
        raise ConfigError(
            f"Locomotion.pose has {angle:g} for '{joint}', outside "
            f"its limits of {lower:g} to {upper:g}."
        )


def _oriented(files: RobotFiles, settings: Locomotion) -> tuple[Skeleton, list[Leg]]:
    """Returns the skeleton in the frame of its trunk, and its legs."""
    as_filed = Skeleton(files, TrunkFrame())
    forwards: str = settings.forwards or ""
    up: str = settings.up or ""
    if not (forwards and up):
        known = _limbs(as_filed, settings) if settings.feet else limbs.twin_limbs(as_filed)
        guessed_forwards, guessed_up = orientation.guess_axes(as_filed, known)
        forwards = forwards or guessed_forwards
        up = up or guessed_up

    axes = orientation.axes_from(forwards, up)
    upright = as_filed.in_frame(TrunkFrame(axes))
    legs = [leg_of(upright, limb) for limb in _limbs(upright, settings)]
    origin = orientation.trunk_origin(upright, legs) @ axes
    if settings.forwards is None and orientation.faces_backwards(upright, legs):
        axes = axes * [[-1], [-1], [1]]
    return as_filed.in_frame(TrunkFrame(axes, origin)), legs


def _limbs(skeleton: Skeleton, settings: Locomotion) -> list[limbs.Limb]:
    """Returns the limbs that are legs."""
    if not settings.feet:
        return limbs.guess_legs(skeleton)
    model = skeleton.model
    links = [model.body(body).name for body in range(model.nbody) if skeleton.parts_to(body)]
    feet = patterns.chosen("feet", settings.feet, links, "link of a leg")
    legs = limbs.limbs_to(skeleton, [skeleton.part_of(model.body(name).id) for name in feet])
    for name, leg in zip(feet, legs, strict=True):
        if limbs.goes_on(skeleton, leg):
            raise ConfigError(f"Locomotion.feet has '{name}', which is not at the end of its leg.")
    return legs
