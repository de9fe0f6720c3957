"""Which way a robot's file faces, and where its trunk is."""

import re

import numpy as np

from ....base.errors import ConfigError
from .legs import Leg, knee_of
from .limbs import Limb
from .skeleton import Skeleton

_X, _Y, _Z = np.eye(3)
_LEFT = re.compile(r"left|(^|[^a-z])(l|[fmrh]l|l[fmh])($|[^a-z])", re.IGNORECASE)
DIRECTIONS = {"x": _X, "y": _Y, "z": _Z, "-x": -_X, "-y": -_Y, "-z": -_Z}


def name_of(direction: np.ndarray) -> str:
    return max(DIRECTIONS, key=lambda name: DIRECTIONS[name] @ direction)


def axes_from(forwards: str, up: str) -> np.ndarray:
    """Returns the rows that point forwards, to the left and upwards."""
    left = np.cross(DIRECTIONS[up], DIRECTIONS[forwards])
    if not left.any():
        raise ConfigError(f"Locomotion.forwards is '{forwards}', so Locomotion.up is not '{up}'.")
    return np.array([DIRECTIONS[forwards], left, DIRECTIONS[up]])


def guess_axes(skeleton: Skeleton, limbs: list[Limb]) -> tuple[str, str]:
    """Returns the file's directions forwards and upwards.

    They are x and z, as ROS has it, unless the limbs show that y does not point to the side.
    """
    skeleton.place(skeleton.rest)
    sideways = _sideways_axis(skeleton, limbs)
    if sideways == 1:
        return "x", "z"
    longest = max(limb.length for limb in limbs)
    long_limbs = [limb for limb in limbs if limb.length > 0.85 * longest]
    reach = sum(skeleton.from_body(limb.end, limb.tip) - limb.mount for limb in long_limbs)
    downwards = np.where(np.arange(3) == sideways, 0, reach)
    up = name_of(-downwards)
    (forwards,) = set("xyz") - {"xyz"[sideways], up[-1]}
    return forwards, up


def _sideways_axis(skeleton: Skeleton, limbs: list[Limb]) -> int:
    mounts = np.array([limb.mount for limb in limbs])
    mounts -= mounts.mean(axis=0)
    tolerance = 0.1 * min(limb.length for limb in limbs)
    mirrors = [axis for axis in (1, 0, 2) if _swaps_limbs(mounts, axis, tolerance)]
    if not mirrors:
        return 1
    # Four hips have two mirrors. The side is where the body is narrow and the knees' axes point.
    knees = np.abs([skeleton.axis(knee_of(skeleton, limb)) for limb in limbs]).mean(axis=0)
    narrowest = min(mirrors, key=lambda axis: np.ptp(mounts[:, axis]))
    return narrowest if knees[narrowest] > 0.9 else mirrors[0]


def _swaps_limbs(mounts: np.ndarray, axis: int, tolerance: float) -> bool:
    """Whether a mirror across this axis puts every limb where one is, and not each on itself."""
    mirrored = np.where(np.arange(3) == axis, -mounts, mounts)
    gaps = np.linalg.norm(mirrored[:, None] - mounts, axis=-1)
    return bool(gaps.min(axis=1).max() < tolerance < gaps.diagonal().max())


def faces_backwards(skeleton: Skeleton, legs: list[Leg]) -> bool:
    """Whether the legs that are named left are on the right, or else the toes point backwards."""
    skeleton.place(skeleton.rest)
    sides = np.array([skeleton.anchor(leg.hip)[1] for leg in legs])
    is_named_left = np.array([bool(_LEFT.search(skeleton.joints[leg.knee])) for leg in legs])
    if 2 * is_named_left.sum() == len(legs):
        return bool((sides[is_named_left] < sides.mean()).all())
    return all(
        leg.ankle is not None
        and leg.foot_position(skeleton)[0] < skeleton.anchor(leg.ankle)[0] - 0.01 * leg.length
        for leg in legs
    )


def trunk_origin(skeleton: Skeleton, legs: list[Leg]) -> np.ndarray:
    """Returns the origin of the trunk's heaviest link, unless that lies far from the hips.

    The file's own origin will not do, as it may lie on the floor.
    """
    skeleton.place(skeleton.rest)
    heaviest = max(skeleton.trunk_bodies(), key=lambda body: skeleton.model.body_mass[body])
    origin = skeleton.data.xpos[heaviest]
    between_hips = np.mean([skeleton.anchor(leg.joints[0]) for leg in legs], axis=0)
    leg_length = np.mean([leg.length for leg in legs])
    is_near = np.abs(origin - between_hips) < np.array([0.3, 0.01, 0.3]) * leg_length
    return np.where(is_near, origin, between_hips)
