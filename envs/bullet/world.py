"""One walker on a floor, in a PyBullet world of its own."""

import os
from collections.abc import Sequence

import numpy as np

from ...base.startup import native_output_silenced
from .camera import RENDERER, photograph
from .robots import Robot

with native_output_silenced():
    import pybullet
    import pybullet_data

STEP_SECONDS = 0.0165
_SELF_COLLISION = (
    pybullet.URDF_USE_SELF_COLLISION | pybullet.URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS
)


class BulletWorld:
    def __init__(self, robot: Robot, mass_scale: float, friction: float, *, draws: bool, gui: bool):
        self.client = client = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)
        if not draws:
            pybullet.unloadPlugin(RENDERER, client)
        on = {"physicsClientId": client}
        # For one robot, testing every pair of links is quicker than keeping them in a tree.
        pybullet.resetSimulation(pybullet.RESET_USE_SIMPLE_BROADPHASE, **on)
        pybullet.setGravity(0, 0, -9.8, **on)
        pybullet.setDefaultContactERP(0.9, **on)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=STEP_SECONDS,
            numSolverIterations=5,
            numSubSteps=4,
            deterministicOverlappingPairs=1,
            **on,
        )
        data = pybullet_data.getDataPath()
        (self._floor,) = pybullet.loadSDF(os.path.join(data, "plane_stadium.sdf"), **on)
        pybullet.changeDynamics(self._floor, -1, lateralFriction=friction, restitution=0.5, **on)
        (self._body,) = pybullet.loadMJCF(
            os.path.join(data, "mjcf", robot.model),
            flags=_SELF_COLLISION | pybullet.URDF_GOOGLEY_UNDEFINED_COLORS,
            **on,
        )
        links = range(pybullet.getNumJoints(self._body, client))
        infos = [pybullet.getJointInfo(self._body, link, client) for link in links]
        links_by_name = {info[12].decode(): info[0] for info in infos}
        motors = [info for info in infos if not info[1].startswith((b"ignore", b"jointfix"))]
        self._motors = [info[0] for info in motors]
        self._feet = [links_by_name[foot] for foot in robot.feet]
        self._torso = links_by_name.get("torso", -1)
        self.part_count = len(links) + (self._torso == -1)
        weights = robot.position_weights or dict.fromkeys(["torso", *links_by_name], 1)
        self._torso_weight = weights["torso"]
        self._limbs = [links_by_name[name] for name in weights if name != "torso"]
        self._limb_weights = [weights[name] for name in weights if name != "torso"]
        self.joint_low, self.joint_high = np.array([info[8:10] for info in motors]).T
        gears = [robot.gears.get(info[1].decode(), 100.0) for info in motors]
        self.max_torque = robot.power * np.array(gears)
        for link in links:
            # Every joint starts with a motor that holds it still.
            pybullet.setJointMotorControl2(
                self._body, link, pybullet.POSITION_CONTROL, force=0, **on
            )
        for name, link in links_by_name.items():
            # Each joint has a link without a shape, which would be tested against all the others.
            if name.startswith("link0_"):
                pybullet.setCollisionFilterGroupMask(self._body, link, 0, 0, client)
        if mass_scale != 1:
            for link in (-1, *links):
                mass = pybullet.getDynamicsInfo(self._body, link, client)[0]
                pybullet.changeDynamics(self._body, link, mass=mass * mass_scale, **on)
        self._start: int | None = None

    def reset(self, joint_angles: np.ndarray, joint_speeds: np.ndarray | float = 0.0) -> None:
        if self._start is not None:
            pybullet.restoreState(self._start, physicsClientId=self.client)
        for joint, angle, speed in np.broadcast(self._motors, joint_angles, joint_speeds):
            pybullet.resetJointState(self._body, joint, angle, speed, self.client)
        if self._start is None:
            self._start = pybullet.saveState(self.client)

    def move_torso(self, rise: float, angles: Sequence[float], velocity: Sequence[float]) -> None:
        """Call it after `reset`. The angles are the roll, the pitch and the yaw."""
        body, on = self._body, {"physicsClientId": self.client}
        if self._torso == -1:
            x, y, z = pybullet.getBasePositionAndOrientation(body, **on)[0]
            orientation = pybullet.getQuaternionFromEuler(angles)
            pybullet.resetBasePositionAndOrientation(body, (x, y, z + rise), orientation, **on)
            pybullet.resetBaseVelocity(body, velocity, (0, 0, 0), **on)
        else:  # A planar robot's first joints slide forwards, slide upwards, and pitch.
            for joint, state in enumerate([(0, velocity[0]), (rise, velocity[2]), (angles[1], 0)]):
                pybullet.resetJointState(body, joint, *state, **on)

    def step(self, torques: list[float]) -> list[bool]:
        """Advances the world, and returns which feet touch the floor."""
        body, client = self._body, self.client
        pybullet.setJointMotorControlArray(
            body, self._motors, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=client
        )
        pybullet.stepSimulation(client)
        touching = [p[3] for p in pybullet.getContactPoints(body, self._floor, -2, -2, client)]
        return [foot in touching for foot in self._feet]

    def read(self) -> list[float]:
        """Returns the parts' summed x and y; the torso's height, roll, pitch, yaw and velocity;
        then each joint's angle and speed."""
        body, client = self._body, self.client
        if self._torso == -1:
            (x, y, z), orientation = pybullet.getBasePositionAndOrientation(body, client)
            velocity = pybullet.getBaseVelocity(body, client)[0]
        else:
            torso = pybullet.getLinkState(body, self._torso, 1, 0, client)
            (x, y, z), orientation, *_, velocity, _ = torso
        x, y = self._torso_weight * x, self._torso_weight * y
        limbs = pybullet.getLinkStates(body, self._limbs, 0, 0, client)
        for weight, limb in zip(self._limb_weights, limbs, strict=True):
            x += weight * limb[0][0]
            y += weight * limb[0][1]
        state = [x, y, z, *pybullet.getEulerFromQuaternion(orientation), *velocity]
        for joint in pybullet.getJointStates(body, self._motors, client):
            state += joint[:2]
        return state

    def render(self) -> np.ndarray:
        """Draws the robot without a display, from a camera that follows it."""
        if self._torso == -1:
            x, y, _ = pybullet.getBasePositionAndOrientation(self._body, self.client)[0]
        else:
            x, y, _ = pybullet.getLinkState(self._body, self._torso, 0, 0, self.client)[0]
        return photograph(self.client, (x, y, 0.5), 2.6, 20, -25)

    def close(self) -> None:
        pybullet.disconnect(self.client)
