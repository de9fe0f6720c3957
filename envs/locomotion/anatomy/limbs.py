"""Finds a robot's limbs, and tells its legs from arms, necks, tails and antennas."""

import collections
from typing import NamedTuple

import numpy as np

from ....base.errors import ConfigError
from .skeleton import Skeleton

_TWIG_LENGTH = 0.3  # Of the longest limb. Fingers and toes are shorter.
_POSES_TO_TRY = 200


class Limb(NamedTuple):
    """A chain of joints that leads to one end of the robot, and to no other."""

    end: int  # The last part.
    joints: list[int]
    mount: np.ndarray  # Where its first joint is.
    tip: np.ndarray  # Its far end, in the frame of the last part.
    length: float


def limbs_to(skeleton: Skeleton, ends: list[int]) -> list[Limb]:
    """Returns a limb for each of these parts. A shared joint, such as a waist, is in none."""
    skeleton.place(skeleton.rest)
    paths = [skeleton.joints_to(end) for end in ends]
    users = collections.Counter(joint for path in paths for joint in path)
    limbs = []
    for end, path in zip(ends, paths, strict=True):
        joints = [joint for joint in path if users[joint] == 1]
        if not joints:
            name = skeleton.model.body(end).name
            raise ConfigError(f"Locomotion.feet has two links of the leg that '{name}' is in.")
        tip = _far_end(skeleton, end, skeleton.anchor(joints[-1]))
        points = np.array([*map(skeleton.anchor, joints), tip])
        length = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
        limbs.append(Limb(end, joints, points[0], skeleton.to_body(end, tip), length))
    return limbs


def _far_end(skeleton: Skeleton, part: int, joint_position: np.ndarray) -> np.ndarray:
    bodies = skeleton.bodies_from(part)
    points = skeleton.outline(skeleton.shapes_of(bodies)).centres
    if not len(points):
        points = np.concatenate([skeleton.data.xpos[bodies], skeleton.data.xipos[bodies]])
    return points[np.linalg.norm(points - joint_position, axis=1).argmax()]


def twin_limbs(skeleton: Skeleton) -> list[Limb]:
    """Returns the limbs of two joints or more that have their like. A neck or one arm has none."""
    limbs = [limb for limb in _without_twigs(skeleton) if len(limb.joints) >= 2]
    twins = [limb for limb in limbs if sum(_are_alike(limb, other) for other in limbs) >= 2]
    if not twins:
        raise ConfigError(
            "The robot has no legs: two or more limbs that are alike, each with two or more "
            "joints. If it has others, name their last links in Locomotion.feet."
        )
    return twins


def _are_alike(one: Limb, other: Limb) -> bool:
    return (
        len(one.joints) == len(other.joints) and abs(one.length - other.length) < 0.15 * one.length
    )


def _without_twigs(skeleton: Skeleton) -> list[Limb]:
    """Returns the limbs that are left once short branches are cut, so that a hand ends an arm."""
    parts = set(skeleton.moving_parts())
    while True:
        inner = {above for part in parts for above in skeleton.parts_to(part)[:-1]}
        limbs = limbs_to(skeleton, sorted(parts - inner))
        longest = max(limb.length for limb in limbs)
        twigs = [limb for limb in limbs if limb.length < _TWIG_LENGTH * longest]
        if not twigs:
            return limbs
        parts -= {skeleton.part_moved_by(joint) for twig in twigs for joint in twig.joints}


def guess_legs(skeleton: Skeleton) -> list[Limb]:
    """Returns the limbs that reach lowest, if they also begin at about the same height.

    A humanoid's long arms may reach as low as its knees, but they begin far above its hips.
    """
    limbs = twin_limbs(skeleton)
    depths = [_lowest_reach(skeleton, limb) for limb in limbs]
    deepest = limbs[int(np.argmin(depths))]
    legs = [
        limb
        for limb, depth in zip(limbs, depths, strict=True)
        if depth < min(depths) + 0.3 * deepest.length
        and abs(limb.mount[2] - deepest.mount[2]) < 0.3 * deepest.length
    ]
    if len(legs) < 2:
        raise ConfigError("The robot has only one limb that reaches down. Set Locomotion.feet.")
    if len(legs) == 2 and _are_arms(skeleton, legs):
        raise ConfigError(
            "The robot has no legs: its two limbs begin above its trunk, as arms do. If they are "
            "legs, name their last links in Locomotion.feet."
        )
    return limbs_to(skeleton, [leg.end for leg in legs])


def _are_arms(skeleton: Skeleton, pair: list[Limb]) -> bool:
    skeleton.place(skeleton.rest)
    masses = skeleton.model.body_mass.copy()
    for limb in pair:
        masses[skeleton.bodies_from(skeleton.part_moved_by(limb.joints[0]))] = 0
    _, _, height_of_trunk = np.average(skeleton.data.xipos, axis=0, weights=masses)
    left, right = (limb.mount for limb in pair)
    return bool(left[2] - height_of_trunk > 0.5 * np.linalg.norm(left - right))


def _lowest_reach(skeleton: Skeleton, limb: Limb) -> float:
    random = np.random.default_rng(0)
    lower = np.maximum(skeleton.lower[limb.joints], -np.pi)
    upper = np.maximum(np.minimum(skeleton.upper[limb.joints], np.pi), lower)
    angles = skeleton.rest.copy()
    heights = []
    for _ in range(_POSES_TO_TRY):
        skeleton.place(angles)
        heights.append(skeleton.from_body(limb.end, limb.tip)[2])
        angles[limb.joints] = random.uniform(lower, upper)
    return min(heights)


def goes_on(skeleton: Skeleton, limb: Limb) -> bool:
    """Whether more than a toe hangs from the limb's last part."""
    skeleton.place(skeleton.rest)
    tip = skeleton.from_body(limb.end, limb.tip)
    below = np.isin(skeleton.model.jnt_bodyid, skeleton.bodies_from(limb.end))
    below[limb.joints] = False
    distances = np.linalg.norm(skeleton.data.xanchor[below] - tip, axis=1)
    return bool((distances > _TWIG_LENGTH * limb.length).any())
