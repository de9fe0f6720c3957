"""A batch of MuJoCo simulations, each with one robot, and their state as named arrays."""

from typing import NamedTuple

import mujoco
import mujoco.batch
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ..description.archive import TRUNK
from ..robot import LeggedRobot
from ..terrain.ground import Ground
from . import scene
from .paving import Paving, tiles_across

_DROP = 0.01  # In leg lengths, so that a robot starts clear of the floor.
_DERIVED = ("sensordata", "actuator_force", "site_xpos", "site_xmat")


class Measurement(NamedTuple):
    """Each array has a row for each world. Contacts and feet are as of the last substep's start."""

    position: np.ndarray  # Of the trunk, in the world's frame.
    trunk_to_world: np.ndarray  # A rotation's matrix.
    velocity: np.ndarray  # In the world's frame.
    angular_velocity: np.ndarray  # In the trunk's frame.
    angles: np.ndarray
    speeds: np.ndarray
    torques: np.ndarray
    foot_positions: np.ndarray
    sole_cosines: np.ndarray  # Of each sole's tilt.
    foot_contacts: np.ndarray
    trunk_contact: np.ndarray
    other_contacts: np.ndarray


class Worlds:
    """What one world does depends neither on the others, nor on the number of threads.

    Attributes:
        targets: The angles that the motors were last told to reach.
        mass_factors: On the mass of each robot's trunk.
        has_diverged: Whether the physics broke down in the last step.
    """

    def __init__(
        self,
        robot: LeggedRobot,
        size: int,
        seconds: float,
        substeps: int,
        threads: int,
        ground: Ground | None = None,
    ):
        """`seconds` is the length of a control step."""
        self._paving = None
        if ground:
            self._paving = Paving(ground, tiles_across(robot, ground.tile), robot.leg_length)
        self.model = scene.build(robot, seconds / substeps, self._paving)
        model = self.model
        self._robot = robot
        self._substeps = substeps
        self._seconds = seconds
        self._batch = mujoco.batch.Batch(model, size, min(threads, size))
        self.positions = self._batch.bind("qpos")  # The trunk's seven numbers come first.
        self.velocities = self._batch.bind("qvel")
        self._times = self._batch.bind("time")
        self._derived = {name: self._batch.bind(name) for name in _DERIVED}

        self._trunk = model.body(TRUNK).id
        self._angle_columns = [model.joint(name).qposadr[0] for name in robot.joints]
        self._speed_columns = [model.joint(name).dofadr[0] for name in robot.joints]
        self._foot_sites = [model.site(scene.foot_site(foot)).id for foot in range(len(robot.legs))]
        skeleton = robot.skeleton
        self._one_axis_joints = [
            joint for joint in robot.moving if len(skeleton.model.joint(joint).qpos0) == 1
        ]
        self._one_axis_columns = [
            model.joint(skeleton.joints[joint]).qposadr[0] for joint in self._one_axis_joints
        ]

        of_ground = slice(0, model.body_geomnum[0])  # The world's own shapes come first.
        self._frictions = self._batch.expand("geom_friction")[:, of_ground, 0]
        if self._paving:
            self._tile_positions = self._batch.expand("geom_pos")[:, of_ground]
            self._tile_quaternions = self._batch.expand("geom_quat")[:, of_ground]
            self._paved_corners = np.zeros((size, 2), int)
        self._centres_of_mass = self._batch.expand("body_ipos")
        self._gains = self._batch.expand("actuator_gainprm")
        self._biases = self._batch.expand("actuator_biasprm")
        self._torque_ranges = self._batch.expand("actuator_forcerange")
        self._masses = self._batch.expand("body_mass")
        self._inertias = self._batch.expand("body_inertia")
        self.mass_factors = np.ones(size)
        self._has_new_mass = np.zeros(size, bool)
        # For how much of a control step the last targets still hold, from 0 to 1.
        self._delays = np.zeros(size)
        self.has_diverged = np.zeros(size, bool)
        self.targets = np.tile(robot.pose, (size, 1))

    def reset(self, worlds: list[int]) -> None:
        """Stands the robots up as their file has them. Change them, and then call `settle`."""
        self._batch.reset(worlds, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._frictions[worlds] = 1
        self._centres_of_mass[worlds] = self.model.body_ipos
        self._gains[worlds] = self.model.actuator_gainprm
        self._biases[worlds] = self.model.actuator_biasprm
        self._torque_ranges[worlds] = self.model.actuator_forcerange
        self._delays[worlds] = 0
        self.has_diverged[worlds] = False
        self.targets[worlds] = self._robot.pose
        for world in worlds:
            self.set_mass_factor(world, 1)
            self.positions[world, 2] = self._robot.standing_height + _DROP * self._robot.leg_length
            self.set_angles(world, self._robot.pose)

    def set_angles(self, world: int, angles: np.ndarray) -> None:
        all_angles = self._robot.all_angles.copy()
        all_angles[self._robot.acting] = angles
        geared = self._robot.skeleton.with_gears(all_angles)
        self.positions[world, self._one_axis_columns] = geared[self._one_axis_joints]

    def add_velocity(self, world: int, velocity: np.ndarray) -> None:
        self.velocities[world, : len(velocity)] += velocity

    def set_mass_factor(self, world: int, factor: float) -> None:
        self.mass_factors[world] = factor
        self._masses[world, self._trunk] = factor * self.model.body_mass[self._trunk]
        self._inertias[world, self._trunk] = factor * self.model.body_inertia[self._trunk]
        self._has_new_mass[world] = True

    def move_centre_of_mass(self, world: int, offset: np.ndarray) -> None:
        self._centres_of_mass[world, self._trunk] += offset
        self._has_new_mass[world] = True

    def scale_motors(
        self, world: int, stiffness: ArrayLike, damping: ArrayLike, effort: ArrayLike
    ) -> None:
        # MuJoCo's torque is a gain times the target, plus biases times the angle and the speed.
        self._gains[world, :, 0] *= stiffness
        self._biases[world, :, 1] *= stiffness
        self._biases[world, :, 2] *= damping
        self._torque_ranges[world] *= np.reshape(effort, (-1, 1))

    @property
    def frictions(self) -> np.ndarray:
        return self._frictions[:, 0].copy()

    def set_friction(self, world: int, friction: float) -> None:
        self._frictions[world] = friction

    def set_delay(self, world: int, seconds: float) -> None:
        self._delays[world] = min(max(seconds / self._seconds, 0), 1)

    def settle(self, worlds: list[int]) -> None:
        """Brings all that follows from the masses and the angles up to date."""
        self._pave(anew=worlds)
        self._update_masses()
        self._batch.forward(worlds)

    def _pave(self, anew: list[int]) -> None:
        """Moves the tiles of these worlds, and of those whose robot has come to another tile."""
        if not self._paving:
            return
        corners = self._paving.corners(self.positions[:, :2])
        has_moved = (corners != self._paved_corners).any(axis=1)
        has_moved[anew] = True
        worlds = np.flatnonzero(has_moved)
        self._paved_corners = corners
        if len(worlds):
            positions, quaternions = self._paving.poses(corners[worlds], worlds)
            self._tile_positions[worlds] = positions
            self._tile_quaternions[worlds] = quaternions

    def _update_masses(self) -> None:
        if self._has_new_mass.any():
            self._batch.set_const(self._has_new_mass)
            self._has_new_mass[:] = False

    def step(self, targets: np.ndarray, is_running: np.ndarray) -> None:
        """Takes one control step. A target moves no faster than its joint may."""
        self._update_masses()
        self._pave(anew=[])
        most_change = self._robot.motors.speed * self._seconds
        changes = np.clip(targets - self.targets, -most_change, most_change)[is_running]
        # A substep in which the delay ends gets a mix of the last targets and the new ones.
        ends_of_substeps = np.arange(1, self._substeps + 1)
        new_shares = np.clip(
            ends_of_substeps - self._substeps * self._delays[is_running, None], 0, 1
        )
        controls = self.targets[is_running, None] + new_shares[..., None] * changes[:, None]
        self.targets[is_running] += changes

        expected_times = self._times + self._seconds
        self._batch.rollout(self._substeps, controls, record=(), ids=is_running)
        # MuJoCo sets the clock back when it finds a number that is not finite.
        self.has_diverged = is_running & (self._times < expected_times - 1e-6).ravel()

    def measure(self) -> Measurement:
        feet = len(self._foot_sites)
        counts = self._derived["sensordata"]
        on_feet, on_trunk, on_all = counts[:, :feet], counts[:, feet], counts[:, feet + 1]
        return Measurement(
            position=self.positions[:, :3].copy(),
            trunk_to_world=_as_matrices(self.positions[:, 3:7]),
            velocity=self.velocities[:, :3].copy(),
            angular_velocity=self.velocities[:, 3:6].copy(),
            angles=self.positions[:, self._angle_columns],
            speeds=self.velocities[:, self._speed_columns],
            torques=self._derived["actuator_force"].copy(),
            foot_positions=self._derived["site_xpos"][:, self._foot_sites],
            sole_cosines=self._derived["site_xmat"][:, self._foot_sites, 8],
            foot_contacts=on_feet > 0,
            trunk_contact=on_trunk > 0,
            other_contacts=on_all - on_trunk - on_feet.sum(axis=1),
        )


def _as_matrices(quaternions: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(quaternions, scalar_first=True).as_matrix()
