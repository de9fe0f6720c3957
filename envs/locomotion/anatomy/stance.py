"""Inverse kinematics for a pose to stand in, and for the lift of each foot from there."""

import enum
import itertools
from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from .legs import Leg
from .skeleton import Skeleton

_STARTING_BENDS = (-1.0, 0.0, 1.0)  # Of a hip or a knee, in radians.
_SPRAWLED_THIGH_SLOPE = np.radians(15)
_BALANCING_ROUNDS = 3


class Build(enum.Enum):
    """The kinds of robot that stand in different ways."""

    DOG = "legs under its body"
    INSECT = "legs spread to its sides"
    HUMAN = "two legs with soles"
    STILTS = "two legs with point feet"

    @property
    def is_biped(self) -> bool:
        return self in (Build.HUMAN, Build.STILTS)


# The height of a hip above the end of its shin, as a share of the straight leg.
_HIP_HEIGHTS = {Build.DOG: 0.73, Build.HUMAN: 0.94, Build.STILTS: 0.85}


def build_of(skeleton: Skeleton, legs: list[Leg]) -> Build:
    skeleton.place(skeleton.rest)
    if len(legs) == 2:
        return Build.STILTS if legs[0].ankle is None else Build.HUMAN
    hips_swing_level = all(abs(skeleton.axis(leg.joints[0])[2]) > 0.8 for leg in legs)
    knees_bend_forwards = all(abs(skeleton.axis(leg.knee)[1]) > 0.85 for leg in legs)
    return Build.INSECT if hips_swing_level and not knees_bend_forwards else Build.DOG


def standing_pose(
    skeleton: Skeleton, legs: list[Leg], build: Build, start: np.ndarray, free: list[int]
) -> np.ndarray:
    """Returns the angles of all joints. Only the `free` ones differ from `start`."""
    pose = start.copy()
    # A biped's feet go under its centre of mass, which moves as its legs do.
    for _ in range(_BALANCING_ROUNDS if build.is_biped else 1):
        skeleton.place(pose)
        height = float(np.mean([_height_of_shins_end(skeleton, leg, build) for leg in legs]))
        balance_point = skeleton.centre_of_mass()[0]
        for leg in legs:
            joints = [joint for joint in leg.joints if joint in free]
            errors = _stance_errors(skeleton, leg, build, height, balance_point)
            if joints:
                pose[joints] = _best_fit(skeleton, leg, pose, joints, errors)
    pose[free] = _rounded(pose[free], decimals=2)
    return pose


def _height_of_shins_end(skeleton: Skeleton, leg: Leg, build: Build) -> float:
    hip_height = skeleton.anchor(leg.hip)[2]
    if build == Build.INSECT:
        return hip_height - leg.thigh_length * np.sin(_SPRAWLED_THIGH_SLOPE) - leg.shin_length
    return hip_height - _HIP_HEIGHTS[build] * leg.length


def _stance_errors(
    skeleton: Skeleton, leg: Leg, build: Build, height: float, balance_point: float
) -> Callable[[], list[float]]:
    """Returns a function for the residuals of the skeleton's pose, all of which should be 0."""

    def errors() -> list[float]:
        hip = skeleton.anchor(leg.hip) / leg.length
        knee = skeleton.anchor(leg.knee) / leg.length
        end = leg.end_of_shin(skeleton) / leg.length
        foot = leg.foot_position(skeleton) / leg.length
        knee_axis = skeleton.axis(leg.knee)

        # Small weights only choose among stances that are otherwise as good.
        residuals = [end[2] - height / leg.length, knee_axis[2]]
        if build == Build.INSECT:
            lean_of_shin = np.cross(end - knee, knee_axis)[2]
            residuals += [0.3 * lean_of_shin]
        elif build == Build.DOG:
            knee_ahead = max(knee[0] - hip[0], 0)
            residuals += [foot[0] - hip[0], 0.1 * knee_axis[0], 0.1 * knee_ahead]
        else:
            knee_behind = max((hip[0] + end[0]) / 2 - knee[0], 0)
            residuals += [foot[0] - balance_point / leg.length, knee_axis[0], 0.1 * knee_behind]
        return residuals + _tilt_of_sole(skeleton, leg)

    return errors


def _tilt_of_sole(skeleton: Skeleton, leg: Leg) -> list[float]:
    if leg.foot.normal is None:
        return []
    normal = skeleton.rotation(leg.foot.part) @ leg.foot.normal
    return (normal - (0, 0, -1)).tolist()


def _best_fit(
    skeleton: Skeleton,
    leg: Leg,
    pose: np.ndarray,
    joints: list[int],
    errors: Callable[[], list[float]],
) -> np.ndarray:
    """Returns the angles of these joints with the least errors, and then with the least turning."""
    lower, upper = _limits_with_margin(skeleton, joints)

    def residuals(angles: np.ndarray) -> list[float]:
        trial = pose.copy()
        trial[joints] = angles
        skeleton.place(trial)
        return [*errors(), *(3e-3 * (angles - skeleton.rest[joints]))]

    # A knee can bend either way, so one start could end in the wrong minimum.
    fits = []
    for bends in itertools.product(_STARTING_BENDS, repeat=2):
        start = skeleton.rest.copy()
        start[[leg.hip, leg.knee]] += bends
        inside = np.clip(start[joints], lower, upper)
        fits.append(least_squares(residuals, inside, bounds=(lower, upper), max_nfev=30))
    return min(fits, key=lambda fit: fit.cost).x


def _limits_with_margin(skeleton: Skeleton, joints: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns finite lower and upper bounds that leave each joint some room to move."""
    lower = np.maximum(skeleton.lower[joints], skeleton.rest[joints] - 2 * np.pi)
    upper = np.minimum(skeleton.upper[joints], skeleton.rest[joints] + 2 * np.pi)
    margin = 0.05 * np.minimum(upper - lower, 2)
    # A joint may stay where the file has it, as a hip that only swings outwards must.
    rest = skeleton.rest[joints]
    is_at_zero = rest == skeleton.zero[joints]
    lower = np.where(is_at_zero, np.minimum(lower + margin, rest), lower + margin)
    upper = np.where(is_at_zero, np.maximum(upper - margin, rest), upper - margin)
    return lower, upper


def step_angles(
    skeleton: Skeleton, legs: list[Leg], pose: np.ndarray, free: list[int], height: float
) -> np.ndarray:
    """Returns how far each joint turns from the pose to lift its foot straight up by `height`.

    This is damped least squares. Without the damping, a straight leg would get a huge step, as a
    small turn does not lift its foot at all.
    """
    turns = np.zeros(len(pose))
    for leg in legs:
        joints = [joint for joint in leg.joints if joint in free]
        if joints:
            turns[joints] = _lift(skeleton, leg, pose, joints, height)
    return _rounded(turns, decimals=3)


def _lift(
    skeleton: Skeleton, leg: Leg, pose: np.ndarray, joints: list[int], height: float
) -> np.ndarray:
    def placement(turns: np.ndarray) -> np.ndarray:
        """The foot's position, and the way in which a sole faces."""
        angles = pose.copy()
        angles[joints] += turns
        skeleton.place(angles)
        position = leg.foot_position(skeleton) / leg.length
        if leg.foot.normal is None:
            return position
        return np.concatenate([position, 0.3 * skeleton.rotation(leg.foot.part).ravel()])

    turns = np.zeros(len(joints))
    wanted = placement(turns)
    wanted[2] += height / leg.length
    identity = np.eye(len(joints))
    nudge = 1e-4
    for _ in range(30):
        current = placement(turns)
        nudged = np.array([placement(turns + nudge * row) for row in identity])
        slopes = (nudged - current) / nudge  # The Jacobian, with a row for each joint.
        damping = 0.05 * np.square(slopes).max() * identity
        turns += np.linalg.solve(slopes @ slopes.T + damping, slopes @ (wanted - current))
    return turns


def _rounded(angles: np.ndarray, decimals: int) -> np.ndarray:
    """People read these angles in files. Adding 0 turns a -0.0 into 0.0."""
    return angles.round(decimals) + 0.0
