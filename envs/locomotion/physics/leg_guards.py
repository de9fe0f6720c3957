"""Capsules along each leg, which keep legs from passing through each other.

The file's own shapes will not do. Makers leave some segments without one, let others overlap when
the robot stands, and give meshes that take longer to collide than all the rest of a step.
"""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np

from ..anatomy.legs import Leg
from ..anatomy.skeleton import Skeleton
from ..robot import LeggedRobot

_LEAST_RADIUS = 0.08  # In leg lengths. Thinner ones could jump past each other in one step.
_MOST_RADIUS = 0.35  # Of the distance to the nearest other leg, when the robot stands.
_MAX_LEGS = 30  # Each needs a bit of its own.


class _Segment(NamedTuple):
    part: int
    start: np.ndarray
    end: np.ndarray
    radius: float


def add(spec: mujoco.MjSpec, robot: LeggedRobot) -> None:
    skeleton = robot.skeleton
    skeleton.place(robot.all_angles)
    segments = [_segments(skeleton, leg) for leg in robot.legs]
    bits = [2 << index % _MAX_LEGS for index in range(len(segments))]  # The ground has bit 1.
    plain = mujoco.MjSpec()
    for index, own in enumerate(segments):
        others = list(itertools.chain(*segments[:index], *segments[index + 1 :]))
        for segment in own:
            room = min((_distance(segment, other) for other in others), default=np.inf)
            if room == 0:
                continue
            ends = [skeleton.to_body(segment.part, point) for point in (segment.start, segment.end)]
            spec.body(skeleton.model.body(segment.part).name).add_geom(
                plain.default,
                type=mujoco.mjtGeom.mjGEOM_CAPSULE,
                fromto=np.concatenate(ends),
                size=(min(segment.radius, _MOST_RADIUS * room), 0, 0),
                contype=bits[index],
                conaffinity=sum(set(bits)) - bits[index],
                condim=1,  # Without friction, so that legs slide off each other.
                mass=0,
            )


def _segments(skeleton: Skeleton, leg: Leg) -> list[_Segment]:
    """Returns the lower half of the thigh, the shin, and the length of a sole."""
    hip = skeleton.anchor(leg.hip)
    knee = skeleton.anchor(leg.knee)
    shin = skeleton.part_moved_by(leg.knee)
    thigh = skeleton.part_of(skeleton.model.body_parentid[shin])
    lines = [(thigh, (hip + knee) / 2, knee), (shin, knee, leg.end_of_shin(skeleton))]
    if leg.ankle is not None:
        heel, toe = _heel_and_toe(skeleton, leg)
        lines.append((leg.foot.part, heel, toe))
    return [
        _Segment(part, start, end, _thickness(skeleton, leg, part))
        for part, start, end in lines
        if np.linalg.norm(end - start) > _LEAST_RADIUS * leg.length
    ]


def _heel_and_toe(skeleton: Skeleton, leg: Leg) -> np.ndarray:
    shapes = skeleton.shapes_of(skeleton.bodies_from(leg.foot.first_part))
    half_length = np.ptp(skeleton.outline(shapes).centres[:, 0]) / 2
    half_of_axis = max(half_length - _thickness(skeleton, leg, leg.foot.part), half_length / 2)
    return leg.foot_position(skeleton) + np.outer([-1, 1], [half_of_axis, 0, 0])


def _thickness(skeleton: Skeleton, leg: Leg, part: int) -> float:
    """Returns half of a part's width along the axis of the knee."""
    centres, radii = skeleton.outline(skeleton.shapes_of(skeleton.bodies_of(part)))
    least = _LEAST_RADIUS * leg.length
    if not len(centres):
        return least
    across = centres @ skeleton.axis(leg.knee)
    width = (across + radii).max() - (across - radii).min()
    return max(least, width / 2)


def _distance(one: _Segment, other: _Segment) -> float:
    points = np.linspace(one.start, one.end, 20)
    other_points = np.linspace(other.start, other.end, 20)
    return float(np.linalg.norm(points[:, None] - other_points, axis=-1).min())
