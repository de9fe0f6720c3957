"""What follows from a robot's geometry: its feet, a pose to stand in, and its mirror image."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...base.errors import ConfigError, suggestion
from .skeleton import Body, Skeleton, numbers

MeshVertices = Callable[[str, np.ndarray], np.ndarray]  # From a file's name and its scale.
_CROUCH = 0.73  # The hips' height above the feet, as a share of a straight leg.
_MIRROR = np.array([1, -1, 1])


class Foot(NamedTuple):
    body: int
    point: np.ndarray  # In that body's frame.
    radius: float  # How far the point is from the ground that the foot stands on.


class Mirror(NamedTuple):
    joints: list[int]  # The partner of each.
    signs: list[int]
    feet: list[int]


def guess_feet(skeleton: Skeleton) -> list[str]:
    """The ends of the limbs that have two joints or more, and do not start on the centre line."""
    bodies, frames = skeleton.bodies, skeleton.frames(np.zeros(len(skeleton.joints)))
    ends = set(range(1, len(bodies))) - {body.parent for body in bodies}
    limbs = [chain for end in sorted(ends) if len(chain := skeleton.chain(end)) >= 2]
    sides = [np.abs(frames[chain, 1, 3]).max() for chain in limbs]
    legs = [chain for chain, side in zip(limbs, sides, strict=True) if side > 0.3 * max(sides)]
    if len(legs) < 2:
        raise ConfigError("The robot has no legs: limbs of two or more joints, on its two sides.")
    return [bodies[chain[-1]].links[-1] for chain in legs]


def find_feet(skeleton: Skeleton, links: Sequence[str], vertices: MeshVertices) -> list[Foot]:
    owners = {link: number for number, body in enumerate(skeleton.bodies) for link in body.links}
    for link in links:
        if not owners.get(link):
            hint = suggestion(link, [name for name in owners if owners[name]])
            raise ConfigError(f"Locomotion.feet has '{link}', which is no link of a leg.{hint}")
    return [Foot(owners[link], *_sole(skeleton.bodies[owners[link]], vertices)) for link in links]


def _sole(body: Body, vertices: MeshVertices) -> tuple[np.ndarray, float]:
    """Returns the part of the body's collision shapes that is furthest from its joint."""
    ends = []
    for shape, frame in body.shapes:
        geometry, radius = shape.findall("geometry/*")[0], 0.0
        if shape.tag != "collision":
            continue
        if geometry.tag == "mesh":
            points = vertices(geometry.get("filename", ""), numbers(geometry, "scale", [1, 1, 1]))
        elif geometry.tag == "box":
            corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
            points = corners * numbers(geometry, "size", [0, 0, 0])
        else:  # A sphere, a cylinder or a capsule.
            radius = numbers(geometry, "radius", [0])[0]
            points = np.outer([-0.5, 0.5], [0, 0, numbers(geometry, "length", [0])[0]])
        points = points @ frame[:3, :3].T + frame[:3, 3]
        reach = np.linalg.norm(points, axis=1)
        ends.append((reach.max() + radius, points[reach >= 0.97 * reach.max()].mean(0), radius))
    if not ends:
        raise ConfigError(f"The foot '{body.links[-1]}' has no <collision>, so it cannot stand.")
    return max(ends, key=lambda end: end[0])[1:]


def foot_positions(skeleton: Skeleton, feet: Sequence[Foot], angles: np.ndarray) -> np.ndarray:
    frames = skeleton.frames(angles)
    return np.array([(frames[foot.body] @ [*foot.point, 1])[:3] for foot in feet])


def leg_length(skeleton: Skeleton, feet: Sequence[Foot]) -> float:
    """The mean of the legs' last two segments, measured across their joints' axes."""
    lengths = []
    for foot in feet:
        shin = skeleton.bodies[foot.body]
        for offset, axis in (
            (foot.point, shin.axis),
            (shin.mount[:3, 3], skeleton.bodies[shin.parent].axis),
        ):
            lengths.append(np.linalg.norm(offset - axis * (offset @ axis)))
    return float(np.sum(lengths) / len(feet))


def standing_pose(skeleton: Skeleton, feet: Sequence[Foot]) -> np.ndarray:
    """Puts each foot below its hip, with the knee bent backwards where the limits allow that."""
    from scipy.optimize import least_squares

    limits = np.clip([body.limits for body in skeleton.bodies[1:]], -2 * np.pi, 2 * np.pi)
    margin = 0.05 * np.minimum(np.diff(limits)[:, 0], 2)
    low, high = limits[:, 0] + margin, limits[:, 1] - margin
    pose, length = np.clip(0.0, low, high), leg_length(skeleton, feet)
    for foot in feet:
        chain = skeleton.chain(foot.body)
        thigh, joints = chain[max(len(chain) - 2, 0)], np.array(chain) - 1

        def errors(
            angles: np.ndarray, foot: Foot = foot, thigh: int = thigh, joints: np.ndarray = joints
        ) -> np.ndarray:
            pose[joints] = angles
            frames = skeleton.frames(pose)
            from_hip = ((frames[foot.body] @ [*foot.point, 1])[:3] - frames[thigh, :3, 3]) / length
            sideways = frames[thigh, :3, :3] @ skeleton.bodies[thigh].axis  # It should be level.
            is_forwards = max(frames[foot.body, 0, 3] - frames[thigh, 0, 3], 0) / length
            return np.array(
                [
                    from_hip[0],
                    from_hip[2] + _CROUCH,
                    sideways[2],
                    0.1 * is_forwards,
                    *(1e-3 * angles),
                ]
            )

        starts = np.zeros((9, len(joints)))
        starts[:, -2:] = np.array(list(itertools.product((-1.5, 0.1, 1.5), repeat=2)))[
            :, -len(joints) :
        ]
        bounds = low[joints], high[joints]
        fits = [
            least_squares(errors, np.clip(each, *bounds), bounds=bounds, max_nfev=30)
            for each in starts
        ]
        pose[joints] = min(fits, key=lambda fit: fit.cost).x
    return pose.round(2) + 0.0


def find_mirror(skeleton: Skeleton, feet: Sequence[Foot], pose: np.ndarray) -> Mirror | None:
    """Pairs each joint with the one at its mirror image, if the standing robot has those."""
    frames, tolerance = skeleton.frames(pose)[1:], 0.05 * leg_length(skeleton, feet)
    axes = np.einsum("jab,jb->ja", frames[:, :3, :3], [body.axis for body in skeleton.bodies[1:]])
    # A rotation's axis is mirrored with the other sign.
    alignments = (-axes * _MIRROR) @ axes.T
    gaps = _distances(frames[:, :3, 3]) + tolerance * (1 - np.abs(alignments)) / 0.01
    foot_gaps = _distances(foot_positions(skeleton, feet, pose))
    joints, partners = gaps.argmin(axis=1), foot_gaps.argmin(axis=1)
    masses = np.array([body.mass for body in skeleton.bodies[1:]])
    if (
        max(gaps.min(axis=1).max(), foot_gaps.min(axis=1).max()) > tolerance
        or (joints[joints] != np.arange(len(joints))).any()
        or (partners == np.arange(len(feet))).any()
        or not np.allclose(masses, masses[joints], 0.2)
    ):
        return None
    signs = np.sign(alignments[np.arange(len(joints)), joints]).astype(int)
    return Mirror(joints.tolist(), signs.tolist(), partners.tolist())


def _distances(points: np.ndarray) -> np.ndarray:
    """From the mirror image of each point to each point."""
    return np.linalg.norm((points * _MIRROR)[:, None] - points, axis=-1)


def gait_phases(positions: np.ndarray) -> np.ndarray:
    """Returns 0 or 0.5 for each foot, alternating across and along the body. For four, a trot."""
    is_left = positions[:, 1] > positions[:, 1].mean()
    ahead = (positions[None, :, 0] > positions[:, None, 0]) & (is_left == is_left[:, None])
    return (ahead.sum(axis=1) + is_left) % 2 / 2


def step_angles(
    skeleton: Skeleton, feet: Sequence[Foot], pose: np.ndarray, height: float
) -> np.ndarray:
    """Returns how far each joint turns from the pose to lift its foot straight up by `height`."""
    angles, wanted = pose.copy(), np.add(foot_positions(skeleton, feet, pose), (0, 0, height))
    for _ in range(20):  # Damped, as a straight leg cannot lift its foot by a small turn.
        now, *turned = (
            foot_positions(skeleton, feet, angles + turn).ravel()
            for turn in 1e-4 * np.eye(len(pose) + 1, len(pose), -1)
        )
        slopes = (turned - now) / 1e-4
        damping = 0.05 * np.square(slopes).max() * np.eye(len(pose))
        angles += np.linalg.solve(slopes @ slopes.T + damping, slopes @ (wanted.ravel() - now))
    return (angles - pose).round(3) + 0.0
