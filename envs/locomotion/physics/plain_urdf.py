"""The simulated robot as one URDF that needs no other file, for trying a policy elsewhere.

Its root is the trunk's frame, and held joints are fixed. Each link has its origin at its joint, and
the trunk's axes while all angles are 0. A mesh becomes a box, or a ball if it is a pointed foot.
"""

from collections.abc import Iterable

import mujoco
import numpy as np
from lxml import etree
from lxml.etree import _Element as Element
from scipy.spatial.transform import Rotation

from ..anatomy.skeleton import own_outline
from ..description.archive import TRUNK
from ..robot import LeggedRobot
from . import scene

_KINDS = {
    mujoco.mjtJoint.mjJNT_HINGE: "revolute",
    mujoco.mjtJoint.mjJNT_SLIDE: "prismatic",
    mujoco.mjtJoint.mjJNT_BALL: "spherical",
}
_TIP_RADIUS = 0.03  # In leg lengths.


def as_urdf(robot: LeggedRobot, model: mujoco.MjModel) -> str:
    return _Writer(robot, model).text()


class _Writer:
    def __init__(self, robot: LeggedRobot, model: mujoco.MjModel):
        self._robot = robot
        self._model = model
        self._data = mujoco.MjData(model)
        self._data.qpos = 0
        mujoco.mj_normalizeQuat(model, self._data.qpos)
        mujoco.mj_kinematics(model, self._data)
        self._root = etree.Element("robot", name="robot")
        sites = [model.site(scene.foot_site(foot)).id for foot in range(len(robot.legs))]
        self._feet = {model.site_bodyid[site]: foot for foot, site in enumerate(sites)}

    def text(self) -> str:
        model = self._model
        trunk = model.body(TRUNK).id
        links = {trunk: ("trunk", np.zeros(3))}  # The name and the origin, by body.
        self._add_link(trunk, *links[trunk])
        for body in range(trunk + 1, model.nbody):
            parent = links[model.body_parentid[body]]
            joints = np.flatnonzero(model.jnt_bodyid == body).tolist()
            for joint in joints:
                child = f"link_{joint}", self._data.xanchor[joint]
                self._add_joint(joint, parent, child)
                if joint != joints[-1]:
                    self._add_link(None, *child)
                parent = child
            if not joints:
                child = f"body_{body}", parent[1]
                self._connect(f"fixed_{body}", "fixed", parent, child)
            links[body] = child
            self._add_link(body, *child)
        return etree.tostring(self._root, encoding="unicode", pretty_print=True)

    def _connect(
        self, name: str, kind: str, parent: tuple[str, np.ndarray], child: tuple[str, np.ndarray]
    ) -> Element:
        element = etree.SubElement(self._root, "joint", name=name, type=kind)
        etree.SubElement(element, "parent", link=parent[0])
        etree.SubElement(element, "child", link=child[0])
        _add_origin(element, child[1] - parent[1], np.eye(3))
        return element

    def _add_joint(
        self, joint: int, parent: tuple[str, np.ndarray], child: tuple[str, np.ndarray]
    ) -> None:
        model = self._model
        kind = _KINDS[mujoco.mjtJoint(model.jnt_type[joint])]
        if kind == "revolute" and not model.jnt_limited[joint]:
            kind = "continuous"
        element = self._connect(model.joint(joint).name, kind, parent, child)
        etree.SubElement(element, "axis", xyz=_text(self._data.xaxis[joint]))
        lower, upper = model.jnt_range[joint]
        # The record beside this has the limits of effort and speed.
        _add(element, "limit", lower=lower, upper=upper, effort=0, velocity=0)
        dof = model.jnt_dofadr[joint]
        _add(
            element,
            "dynamics",
            damping=model.dof_damping[dof],
            friction=model.dof_frictionloss[dof],
        )
        is_its_gear = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj1id == joint)
        for gear in np.flatnonzero(is_its_gear & (model.eq_obj2id >= 0)):
            offset, multiplier = model.eq_data[gear, :2]
            mimic = _add(element, "mimic", multiplier=multiplier, offset=offset)
            mimic.set("joint", model.joint(model.eq_obj2id[gear]).name)

    def _add_link(self, body: int | None, name: str, origin: np.ndarray) -> None:
        """A link between two joints of one body has no `body`."""
        model = self._model
        link = etree.SubElement(self._root, "link", name=name)
        inertial = etree.SubElement(link, "inertial")
        mass, moments = 1e-3, np.full(3, 1e-6)
        if body is not None:
            mass, moments = model.body_mass[body], model.body_inertia[body]
            _add_origin(inertial, self._data.xipos[body] - origin, self._data.ximat[body])
        _add(inertial, "mass", value=mass)
        ixx, iyy, izz = moments
        _add(inertial, "inertia", ixx=ixx, iyy=iyy, izz=izz, ixy=0, ixz=0, iyz=0)
        touches_ground = (model.geom_bodyid == body) & (model.geom_contype == 1)
        for shape in np.flatnonzero(touches_ground).tolist():
            self._add_shape(etree.SubElement(link, "collision"), shape, origin)

    def _add_shape(self, collision: Element, shape: int, origin: np.ndarray) -> None:
        model = self._model
        position = self._data.geom_xpos[shape]
        axes = self._data.geom_xmat[shape].reshape(3, 3)
        radius, half_length, _ = model.geom_size[shape]
        geometry = etree.SubElement(collision, "geometry")
        kind = mujoco.mjtGeom(model.geom_type[shape]).name.removeprefix("mjGEOM_").lower()
        if kind == "sphere":
            _add(geometry, kind, radius=radius)
        elif kind in ("capsule", "cylinder"):
            _add(geometry, kind, radius=radius, length=2 * half_length)
        elif kind == "box" or (foot := self._feet.get(model.geom_bodyid[shape])) is None:
            position = self._add_box_around(geometry, shape, axes)
        else:
            site = self._data.site(scene.foot_site(foot))
            if self._robot.legs[foot].ankle is None:
                radius = _TIP_RADIUS * self._robot.leg_length
                to_knee = origin - site.xpos
                position = site.xpos + radius * to_knee / np.linalg.norm(to_knee)
                _add(geometry, "sphere", radius=radius)
            else:
                axes = site.xmat.reshape(3, 3)
                position = self._add_box_around(geometry, shape, axes)
        _add_origin(collision, position - origin, axes)

    def _add_box_around(self, geometry: Element, shape: int, axes: np.ndarray) -> np.ndarray:
        """Returns the middle of the box, whose edges lie along the columns of `axes`."""
        points, radius = own_outline(self._model, shape)
        turned = points @ self._data.geom_xmat[shape].reshape(3, 3).T @ axes
        etree.SubElement(geometry, "box", size=_text(np.ptp(turned, axis=0) + 2 * radius))
        return self._data.geom_xpos[shape] + axes @ (turned.min(axis=0) + turned.max(axis=0)) / 2


def _add(parent: Element, tag: str, **numbers: float) -> Element:
    return etree.SubElement(parent, tag, {key: _text([value]) for key, value in numbers.items()})


def _add_origin(parent: Element, position: np.ndarray, axes: np.ndarray) -> None:
    angles = Rotation.from_matrix(axes.reshape(3, 3)).as_euler("xyz", suppress_warnings=True)
    etree.SubElement(parent, "origin", xyz=_text(position), rpy=_text(angles))


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{round(number, 12):.6g}" for number in numbers)
