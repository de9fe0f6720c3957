"""The parts of a leg: its hip, its knee, an ankle if it has one, and its foot."""

import dataclasses
import itertools
import re

import numpy as np

from ....base.errors import ConfigError
from .limbs import Limb
from .skeleton import Outline, Skeleton

PARALLEL = 0.7  # The least cosine between two axes that bend a leg in the same plane.
_TALLEST_FOOT = 0.35  # Of thigh and shin together. What is longer is a third segment.
_SOLE_SLOPES = np.tan(np.radians(np.arange(-40, 41)))
_DOWN = np.array([0, 0, -1.0])


@dataclasses.dataclass(frozen=True)
class Foot:
    """A ball or a sole. Its vectors are in the frame of the part that holds it.

    Attributes:
        part: The part that holds it.
        first_part: This part and all that hang from it may touch the ground.
        point: The ball's centre, or the middle of the sole.
        radius: 0 for a sole, and for the tip of a box or of a mesh.
        normal: Points out of the sole. A ball has None.
    """

    part: int
    first_part: int
    point: np.ndarray
    radius: float = 0.0
    normal: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Leg:
    """Joints have the skeleton's numbers. The hip, the knee and the ankle bend in one plane.

    Attributes:
        name: Of the link that is its foot.
        joints: All that move this leg alone, from the trunk down.
        ankle: None if it has no sole.
        thigh_length: From the hip to the knee.
        shin_length: From the knee to the ankle, or to the foot if there is none.
    """

    name: str
    joints: list[int]
    hip: int
    knee: int
    ankle: int | None
    foot: Foot
    thigh_length: float
    shin_length: float

    @property
    def length(self) -> float:
        return self.thigh_length + self.shin_length

    def foot_position(self, skeleton: Skeleton) -> np.ndarray:
        return skeleton.from_body(self.foot.part, self.foot.point)

    def end_of_shin(self, skeleton: Skeleton) -> np.ndarray:
        return self.foot_position(skeleton) if self.ankle is None else skeleton.anchor(self.ankle)


def knee_of(skeleton: Skeleton, limb: Limb) -> int:
    """Returns the joint whose axis is furthest from both ends of the limb."""
    tip = skeleton.from_body(limb.end, limb.tip)

    def lever(joint: int) -> float:
        return min(skeleton.distance_from_axis(joint, end) for end in (limb.mount, tip))

    return max(limb.joints[1:] or limb.joints, key=lever)


def leg_of(skeleton: Skeleton, limb: Limb) -> Leg:
    skeleton.place(skeleton.rest)
    _check_joints(skeleton, limb)
    knee = knee_of(skeleton, limb)
    in_plane = [
        joint for joint in limb.joints if abs(skeleton.axis(joint) @ skeleton.axis(knee)) > PARALLEL
    ]
    hip = in_plane[0] if in_plane[0] != knee else limb.joints[0]
    thigh_length = skeleton.distance_from_axis(hip, skeleton.anchor(knee))

    ankle = _ankle_of(skeleton, limb, [joint for joint in in_plane if joint > knee], hip, knee)
    if ankle is None:
        foot = _ball(skeleton, limb)
        end_of_shin = skeleton.from_body(foot.part, foot.point)
    else:
        foot = _sole(skeleton, limb, ankle)
        end_of_shin = skeleton.anchor(ankle)
    shin_length = skeleton.distance_from_axis(knee, end_of_shin)
    name = _name_of_foot(skeleton, foot)
    return Leg(name, limb.joints, hip, knee, ankle, foot, thigh_length, shin_length)


def _check_joints(skeleton: Skeleton, limb: Limb) -> None:
    for joint in limb.joints:
        name = skeleton.joints[joint]
        if joint in skeleton.motors and not skeleton.is_hinge(joint):
            raise ConfigError(f"The joint '{name}' slides, and Antics needs legs of hinges.")
    last = limb.joints[-1]
    if _is_wheel(skeleton, last):
        raise ConfigError(
            f"The joint '{skeleton.joints[last]}' turns a wheel, and Antics trains only robots "
            "that walk. To let it walk on its wheels, make their joints fixed."
        )


def _is_wheel(skeleton: Skeleton, joint: int) -> bool:
    """Whether the joint can turn for ever, and what it turns is round about its axis."""
    is_locked = skeleton.joints[joint] in skeleton.facts.locked
    if is_locked or skeleton.upper[joint] - skeleton.lower[joint] < 4 * np.pi:
        return False
    part = skeleton.part_moved_by(joint)
    centres, radii = skeleton.outline(skeleton.shapes_of(skeleton.bodies_of(part)))
    if not len(centres):
        return bool(re.search("wheel", skeleton.joints[joint], re.IGNORECASE))
    _, _, (_, across, other_across) = np.linalg.svd(skeleton.axis(joint)[None])
    spokes = np.array([across, other_across, -across, -other_across])
    reaches = ((centres - skeleton.anchor(joint)) @ spokes.T + radii[:, None]).max(axis=0)
    return bool(reaches.min() > 0.9 * reaches.max())


def _ankle_of(skeleton: Skeleton, limb: Limb, below: list[int], hip: int, knee: int) -> int | None:
    """Returns the first of the joints `below` the knee that has only a low foot under it."""
    for joint in below:
        thigh, shin = np.diff([skeleton.anchor(each) for each in (hip, knee, joint)], axis=0)
        centres, radii = _outline_from(skeleton, skeleton.part_moved_by(joint), limb)
        along_shin = (centres - skeleton.anchor(joint)) @ shin / np.linalg.norm(shin)
        foot_height = (along_shin + radii).max()
        if foot_height < _TALLEST_FOOT * (np.linalg.norm(thigh) + np.linalg.norm(shin)):
            return joint
    return None


def _outline_from(skeleton: Skeleton, part: int, limb: Limb) -> Outline:
    return skeleton.outline(_shapes_from(skeleton, part, limb))


def _shapes_from(skeleton: Skeleton, part: int, limb: Limb) -> list[int]:
    shapes = skeleton.shapes_of(skeleton.bodies_from(part))
    if not shapes:
        name = skeleton.model.body(limb.end).name
        raise ConfigError(f"The foot '{name}' has no collision shape, so it cannot stand.")
    return shapes


def _ball(skeleton: Skeleton, limb: Limb) -> Foot:
    """Returns the spot of the last part's shapes that is furthest from its joint."""
    last_joint = skeleton.anchor(limb.joints[-1])
    outlines = [skeleton.outline([shape]) for shape in _shapes_from(skeleton, limb.end, limb)]

    def reaches(outline: Outline) -> np.ndarray:
        return np.linalg.norm(outline.centres - last_joint, axis=1) + outline.radii

    furthest = max(outlines, key=lambda outline: reaches(outline).max())
    # A blunt end has several points that are about as far, and the foot is their middle.
    is_at_end = reaches(furthest) >= 0.97 * reaches(furthest).max()
    point = skeleton.to_body(limb.end, furthest.centres[is_at_end].mean(axis=0))
    return Foot(limb.end, limb.end, point, radius=float(furthest.radii[0]))


def _sole(skeleton: Skeleton, limb: Limb, ankle: int) -> Foot:
    """Returns the face on which the foot would rest, were it put down by itself."""
    first_part = skeleton.part_moved_by(ankle)
    centres, radii = _outline_from(skeleton, first_part, limb)
    every = max(1, len(centres) // 2000)  # A fine mesh has far more points than this needs.
    normal = _resting_direction(Outline(centres[::every], radii[::every]))

    depths = centres @ normal + radii
    size = np.ptp(centres, axis=0).max()
    sole = centres[depths >= depths.max() - 0.03 * size]
    middle = (sole.min(axis=0) + sole.max(axis=0)) / 2
    middle += (depths.max() - middle @ normal) * normal
    point = skeleton.to_body(limb.end, middle)
    return Foot(limb.end, first_part, point, normal=normal @ skeleton.rotation(limb.end))


def _resting_direction(outline: Outline) -> np.ndarray:
    """Returns the direction near to down in which the outline reaches least far from its middle."""
    directions = np.array([(*slopes, -1) for slopes in itertools.product(_SOLE_SLOPES, repeat=2)])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    centres = outline.centres - (outline.centres.min(axis=0) + outline.centres.max(axis=0)) / 2
    heights = (directions @ centres.T + outline.radii).max(axis=1)
    # A foot as thin as a skate rests at any roll. This prefers the file's own.
    tilts = np.linalg.norm(directions - _DOWN, axis=1)
    return directions[np.argmin(heights + 0.05 * np.ptp(centres, axis=0).max() * tilts)]


def _name_of_foot(skeleton: Skeleton, foot: Foot) -> str:
    """Returns the link of the foot's part that has the shape nearest to the foot."""
    position = skeleton.from_body(foot.part, foot.point)
    shapes = skeleton.shapes_of(skeleton.bodies_of(foot.part))
    if not shapes:
        return skeleton.model.body(foot.part).name
    nearest = min(
        shapes, key=lambda shape: np.linalg.norm(skeleton.data.geom_xpos[shape] - position)
    )
    return skeleton.model.body(skeleton.model.geom_bodyid[nearest]).name
