"""A robot's bodies and joints, which can be put into a pose and measured."""

import dataclasses
import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ..description.archive import TRUNK, RobotFiles, refusing_errors

_TRUNK_INDEX = 1  # MuJoCo's body 0 is the world.
_BOX_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_RIM_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_RIM = np.column_stack([np.cos(_RIM_ANGLES), np.sin(_RIM_ANGLES)])


@dataclasses.dataclass(frozen=True)
class TrunkFrame:
    """The frame in which the robot's motion is measured, in the file's coordinates.

    Attributes:
        axes: Its rows point forwards, to the left and upwards.
        origin: A point in the trunk.
    """

    axes: np.ndarray = dataclasses.field(default_factory=lambda: np.eye(3))
    origin: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))


class Outline(NamedTuple):
    """Balls whose convex hull is that of some shapes. A corner is a ball of radius 0."""

    centres: np.ndarray
    radii: np.ndarray


def spec_in_frame(files: RobotFiles, frame: TrunkFrame, *, with_visuals: bool) -> mujoco.MjSpec:
    """Returns a spec in which the body `TRUNK` has this frame."""
    spec = files.spec(with_visuals=with_visuals)
    root = spec.body(TRUNK).first_body()
    turn = Rotation.from_matrix(frame.axes)
    root.pos = turn.apply(root.pos - frame.origin)
    root.quat = (turn * Rotation.from_quat(root.quat, scalar_first=True)).as_quat(scalar_first=True)
    return spec


class Skeleton:
    """The robot with its trunk held at the origin, so that all positions are in the trunk's frame.

    Bodies and joints have MuJoCo's numbers. A part is a body with joints together with all the
    bodies that are fixed to it, and has that body's number.

    Attributes:
        joints: The names of all joints.
        lower: Each joint's limit, or minus infinity.
        upper: Likewise.
        rest: The angles of the file's own pose, moved inside the limits.
        geared: The joint that each geared joint follows.
    """

    def __init__(self, files: RobotFiles, frame: TrunkFrame):
        self._files = files
        self.facts = files.facts
        self.frame = frame
        with refusing_errors("The robot"):
            model = spec_in_frame(files, frame, with_visuals=False).compile()
        self.model = model
        self.data = mujoco.MjData(model)
        self.joints = [model.joint(joint).name for joint in range(model.njnt)]
        self.mass = float(model.body_mass.sum())

        self._has_angle = model.jnt_type != mujoco.mjtJoint.mjJNT_BALL
        is_limited = self._has_angle & (model.jnt_limited != 0)
        self.lower = np.where(is_limited, model.jnt_range[:, 0], -np.inf)
        self.upper = np.where(is_limited, model.jnt_range[:, 1], np.inf)
        self.zero = np.where(self._has_angle, model.qpos0[model.jnt_qposadr], 0)
        self.rest = np.clip(self.zero, self.lower, self.upper)
        for name, angle in self.facts.locked.items():
            self.rest[self.joints.index(name)] = angle

        self._gears = np.flatnonzero(model.eq_type == mujoco.mjtEq.mjEQ_JOINT)
        self.geared = {
            int(model.eq_obj1id[gear]): int(model.eq_obj2id[gear]) for gear in self._gears
        }
        self.motors = [self.joints.index(name) for name in self.facts.motors]
        # The bodies that are fixed to the trunk are fixed to the world here.
        self._part_of_body = np.maximum(model.body_weldid, _TRUNK_INDEX)
        self.place(self.rest)

    def in_frame(self, frame: TrunkFrame) -> "Skeleton":
        """Returns the same robot, with the same numbers, measured in another frame."""
        return Skeleton(self._files, frame)

    def with_gears(self, angles: np.ndarray) -> np.ndarray:
        """Returns the angles, with those of the geared joints set by the joints they follow."""
        angles = angles.copy()
        for gear, (follower, leader) in zip(self._gears, self.geared.items(), strict=True):
            turned = angles[leader] - self.zero[leader] if leader >= 0 else 0
            coefficients = self.model.eq_data[gear, :5]
            angles[follower] = self.zero[follower] + np.polyval(coefficients[::-1], turned)
        return angles

    def place(self, angles: np.ndarray) -> None:
        """Moves all joints. Whatever is measured afterwards is measured in this pose."""
        self.place_ungeared(self.with_gears(angles))

    def place_ungeared(self, angles: np.ndarray) -> None:
        self.data.qpos[self.model.jnt_qposadr[self._has_angle]] = angles[self._has_angle]
        mujoco.mj_kinematics(self.model, self.data)

    # The tree.

    def part_of(self, body: int) -> int:
        return int(self._part_of_body[body])

    def part_moved_by(self, joint: int) -> int:
        return int(self.model.jnt_bodyid[joint])

    def moving_parts(self) -> list[int]:
        return sorted(set(self.model.jnt_bodyid.tolist()))

    def bodies_of(self, part: int) -> list[int]:
        return np.flatnonzero(self._part_of_body == part).tolist()

    def trunk_bodies(self) -> list[int]:
        return [body for body in self.bodies_of(_TRUNK_INDEX) if body > _TRUNK_INDEX]

    def parts_to(self, body: int) -> list[int]:
        """Returns the moving parts from the trunk down to the one that holds this body."""
        parts: list[int] = []
        while (part := self.part_of(body)) != _TRUNK_INDEX:
            parts.insert(0, part)
            body = self.model.body_parentid[part]
        return parts

    def joints_to(self, body: int) -> list[int]:
        return [
            joint
            for part in self.parts_to(body)
            for joint in np.flatnonzero(self.model.jnt_bodyid == part).tolist()
        ]

    def bodies_from(self, part: int) -> list[int]:
        """Returns the bodies of this part, and all that hang from it."""
        return [body for body in range(self.model.nbody) if part in self.parts_to(body)]

    def is_hinge(self, joint: int) -> bool:
        return self.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE

    # Measurements.

    def anchor(self, joint: int) -> np.ndarray:
        return self.data.xanchor[joint].copy()

    def axis(self, joint: int) -> np.ndarray:
        return self.data.xaxis[joint].copy()

    def distance_from_axis(self, joint: int, point: np.ndarray) -> float:
        return float(np.linalg.norm(np.cross(self.axis(joint), point - self.anchor(joint))))

    def rotation(self, body: int) -> np.ndarray:
        """Returns the matrix that turns a vector from the body's frame into the trunk's."""
        return self.data.xmat[body].reshape(3, 3).copy()

    def from_body(self, body: int, point: np.ndarray) -> np.ndarray:
        return self.data.xpos[body] + self.rotation(body) @ point

    def to_body(self, body: int, point: np.ndarray) -> np.ndarray:
        return (point - self.data.xpos[body]) @ self.rotation(body)

    def centre_of_mass(self) -> np.ndarray:
        return self.model.body_mass @ self.data.xipos / self.mass

    def shapes_of(self, bodies: list[int]) -> list[int]:
        """Returns the collision shapes of these bodies."""
        is_theirs = np.isin(self.model.geom_bodyid, bodies)
        return np.flatnonzero(is_theirs & (self.model.geom_contype != 0)).tolist()

    def outline(self, shapes: list[int]) -> Outline:
        centres = [np.zeros((0, 3))]
        radii = [np.zeros(0)]
        for shape in shapes:
            points, radius = own_outline(self.model, shape)
            rotation = self.data.geom_xmat[shape].reshape(3, 3)
            centres.append(self.data.geom_xpos[shape] + points @ rotation.T)
            radii.append(np.full(len(points), radius))
        return Outline(np.concatenate(centres), np.concatenate(radii))


def own_outline(model: mujoco.MjModel, shape: int) -> tuple[np.ndarray, float]:
    """Returns a shape's outermost points in its own frame, and the radius that surrounds them."""
    size = model.geom_size[shape]
    ends_of_axis = np.outer([-1, 1], [0, 0, size[1]])
    match mujoco.mjtGeom(model.geom_type[shape]):
        case mujoco.mjtGeom.mjGEOM_MESH:
            mesh = model.geom_dataid[shape]
            first = model.mesh_vertadr[mesh]
            return model.mesh_vert[first : first + model.mesh_vertnum[mesh]], 0.0
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            return np.zeros((1, 3)), size[0]
        case mujoco.mjtGeom.mjGEOM_CAPSULE:
            return ends_of_axis, size[0]
        case mujoco.mjtGeom.mjGEOM_CYLINDER:
            rim = np.pad(size[0] * _RIM, [(0, 0), (0, 1)])
            return np.concatenate([rim + end for end in ends_of_axis]), 0.0
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            radius = size.min()
            return np.concatenate([np.diag(size - radius), np.diag(radius - size)]), radius
    return _BOX_CORNERS * size, 0.0
