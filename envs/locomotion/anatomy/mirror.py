"""The order in which a robot lifts its feet, and how its left side maps onto its right."""

from typing import NamedTuple

import mujoco
import numpy as np

from .legs import Leg
from .skeleton import Skeleton

_SWAP_SIDES = np.array([1, -1, 1])


class Mirror(NamedTuple):
    """How a robot maps onto itself when left and right are swapped."""

    joints: list[int]  # The partner of each joint that acts.
    signs: list[int]  # -1 where the partner mirrors a motion with the opposite angle, or else 1.
    feet: list[int]  # The partner of each foot.
    clock_sign: int  # -1 if the mirrored gait is half a cycle further on, or else 1.


def gait_phases(foot_positions: np.ndarray) -> np.ndarray:
    """Returns 0 or 0.5 for each foot, in turns around the body. The front right foot has 0.

    That is a walk on two legs, a trot on four, and alternating tripods on six.
    """
    x, y, _ = (foot_positions - foot_positions.mean(axis=0)).T
    bearings_to_the_right = np.arctan2(-y, x) % (2 * np.pi)
    places = bearings_to_the_right.argsort().argsort()
    return places % 2 / 2


def find_mirror(
    skeleton: Skeleton, legs: list[Leg], joints: list[int], phases: np.ndarray
) -> Mirror | None:
    """Pairs these joints, and the feet, in the skeleton's pose. Returns None if sides differ."""
    tolerance = 0.05 * np.mean([leg.length for leg in legs])

    # Entry [i, j] of these matrices compares the mirrored joint or foot i with the real j.
    axes = skeleton.data.xaxis[joints]
    # A mirror also reverses the sense of a rotation.
    senses = np.array([-1 if skeleton.is_hinge(joint) else 1 for joint in joints])
    cosines = (senses[:, None] * axes * _SWAP_SIDES) @ axes.T
    offsets = _offsets_when_mirrored(skeleton.data.xanchor[joints])
    # A file may put a joint anywhere along its axis, so that direction counts for little.
    joint_gaps = np.linalg.norm(np.cross(offsets, axes), axis=-1)
    joint_gaps += 0.1 * np.linalg.norm(offsets, axis=-1)
    joint_gaps += tolerance * (1 - np.abs(cosines)) / 0.01  # A cosine of 0.99 uses it all up.
    feet = np.array([leg.foot_position(skeleton) for leg in legs])
    foot_gaps = np.linalg.norm(_offsets_when_mirrored(feet), axis=-1)
    if max(joint_gaps.min(axis=1).max(), foot_gaps.min(axis=1).max()) > tolerance:
        return None

    joint_partners = joint_gaps.argmin(axis=1)
    foot_partners = foot_gaps.argmin(axis=1)
    all_joints = np.arange(len(joints))
    masses = skeleton.model.body_subtreemass[skeleton.model.jnt_bodyid[joints]]
    partners_are_mutual = (joint_partners[joint_partners] == all_joints).all()
    masses_match = np.allclose(masses, masses[joint_partners], rtol=0.2, atol=0.002 * skeleton.mass)
    wrapped = skeleton.model.wrap_objid[skeleton.model.wrap_type == mujoco.mjtWrap.mjWRAP_JOINT]
    has_tendon = np.isin(joints, wrapped)
    sides_match = masses_match and (has_tendon == has_tendon[joint_partners]).all()
    phase_shifts = set(((phases[foot_partners] - phases) % 1).round(6).tolist())
    if not (partners_are_mutual and sides_match and phase_shifts in ({0.0}, {0.5})):
        return None
    signs = np.sign(cosines[all_joints, joint_partners]).astype(int)
    clock_sign = -1 if phase_shifts == {0.5} else 1
    return Mirror(joint_partners.tolist(), signs.tolist(), foot_partners.tolist(), clock_sign)


def _offsets_when_mirrored(points: np.ndarray) -> np.ndarray:
    """Entry [i, j] of the result leads from point j to the mirrored point i."""
    return (points * _SWAP_SIDES)[:, None] - points
