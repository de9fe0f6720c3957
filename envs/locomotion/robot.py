"""A robot's files and its settings, checked against each other and made ready to simulate."""

import tempfile
from pathlib import Path

import numpy as np

from ...base.errors import ConfigError, suggestion
from . import anatomy, urdf
from .meshes import mesh_vertices
from .settings import Locomotion
from .skeleton import Skeleton

GRAVITY = 9.81


class Robot:
    """Arrays are in the order of the joints, as actions are. Close it once its worlds are built."""

    def __init__(self, settings: Locomotion):
        self._temporary = tempfile.TemporaryDirectory()
        self._folder = Path(self._temporary.name)
        self.skeleton = skeleton = Skeleton(urdf.unpack(settings.archive, self._folder))
        self.foot_names = list(settings.feet) or anatomy.guess_feet(skeleton)
        self.feet = anatomy.find_feet(
            skeleton, self.foot_names, lambda name, scale: mesh_vertices(self._folder / name, scale)
        )
        if settings.pose:
            self.pose = self._by_joint("pose", settings.pose)
        else:
            self.pose = anatomy.standing_pose(skeleton, self.feet)
        self.limits = np.array([body.limits for body in skeleton.bodies[1:]]).T
        for joint in np.flatnonzero((self.pose < self.limits[0]) | (self.pose > self.limits[1])):
            raise ConfigError(
                f"Locomotion.pose has {self.pose[joint]:g} for '{skeleton.joints[joint]}', outside "
                f"its limits of {self.limits[0, joint]:g} to {self.limits[1, joint]:g}."
            )
        self.weight, self.leg_length = (
            GRAVITY * skeleton.mass,
            anatomy.leg_length(skeleton, self.feet),
        )
        self.stiffness = self._by_joint("stiffness", settings.stiffness)
        self.damping = self._by_joint("damping", settings.damping)
        stated = np.array([body.effort or np.inf for body in skeleton.bodies[1:]])
        self.effort = (
            stated if settings.effort is None else self._by_joint("effort", settings.effort)
        )
        positions = anatomy.foot_positions(skeleton, self.feet, self.pose)
        self.clearance = max(
            foot.radius - z for foot, z in zip(self.feet, positions[:, 2], strict=True)
        )
        self.phases = anatomy.gait_phases(positions)
        self.step_angles = anatomy.step_angles(skeleton, self.feet, self.pose, settings.step_assist)
        self.joint_phases = np.zeros(len(self.pose))
        for foot, phase in zip(self.feet, self.phases, strict=True):
            self.joint_phases[np.array(skeleton.chain(foot.body)) - 1] = phase
        self.mirror = anatomy.find_mirror(skeleton, self.feet, self.pose)

    def _by_joint(self, setting: str, value: float | dict) -> np.ndarray:
        joints = self.skeleton.joints
        if not isinstance(value, dict):
            return np.full(len(joints), value)
        for name in value.keys() - set(joints):
            raise ConfigError(
                f"Locomotion.{setting} has '{name}', which is no joint that moves."
                + suggestion(str(name), joints)
            )
        if bad := [name for name in joints if not isinstance(value.get(name), int | float)]:
            raise ConfigError(f"Locomotion.{setting} lacks a number for {bad}.")
        return np.array([value[name] for name in joints], float)

    def file(self, with_visuals: bool) -> Path:
        path = self._folder / ("drawn.urdf" if with_visuals else "plain.urdf")
        if not path.exists():
            path.write_bytes(self.skeleton.as_urdf(with_visuals))
        return path

    def close(self) -> None:
        self._temporary.cleanup()
