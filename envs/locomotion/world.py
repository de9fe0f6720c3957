"""One robot under PD control, in a PyBullet world of its own."""

import os
from collections.abc import Sequence

import numpy as np

from ...base.errors import ConfigError
from ...base.startup import native_output_silenced
from ..bullet.camera import RENDERER, photograph
from .robot import GRAVITY, Robot

with native_output_silenced():
    import pybullet
    import pybullet_data


class World:
    def __init__(self, robot: Robot, step_seconds: float, *, draws: bool, gui: bool = False):
        self.client = client = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)
        self._on = on = {"physicsClientId": client}
        if not draws:
            pybullet.unloadPlugin(RENDERER, client)
        pybullet.resetSimulation(pybullet.RESET_USE_SIMPLE_BROADPHASE, **on)
        pybullet.setGravity(0, 0, -GRAVITY, **on)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=step_seconds,
            numSolverIterations=10,
            enableConeFriction=0,
            deterministicOverlappingPairs=1,
            enableFileCaching=0,
            **on,
        )
        plane = pybullet.createCollisionShape(pybullet.GEOM_PLANE, **on)
        tiles = os.path.join(pybullet_data.getDataPath(), "plane100.obj")
        look = pybullet.createVisualShape(pybullet.GEOM_MESH, fileName=tiles, **on) if draws else -1
        self._floor = pybullet.createMultiBody(0, plane, look, **on)
        try:
            flags = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_USE_IMPLICIT_CYLINDER
            self._body = body = pybullet.loadURDF(str(robot.file(draws)), flags=flags, **on)
        except pybullet.error:
            self.close()
            raise ConfigError(
                "PyBullet cannot load the robot. One of its meshes may be damaged."
            ) from None
        self._joints = list(range(len(robot.pose)))
        self._feet = [foot.body - 1 for foot in robot.feet]
        self._gains = list(
            zip(
                *(each.tolist() for each in (robot.stiffness, robot.damping, robot.effort)),
                strict=True,
            )
        )
        for link in (-1, *self._joints):
            pybullet.changeDynamics(
                body, link, lateralFriction=1, linearDamping=0, angularDamping=0, **on
            )
        # Every joint starts with a motor that holds it still.
        zeros = [0.0] * len(self._joints)
        pybullet.setJointMotorControlArray(
            body, self._joints, pybullet.VELOCITY_CONTROL, forces=zeros, **on
        )
        # PyBullet places a trunk by its centre of mass and its principal axes.
        self._mass, _, self._inertia, self.centre, self.axes, *_ = pybullet.getDynamicsInfo(
            body, -1, client
        )
        self._size = robot.leg_length
        self._states: Sequence[tuple[float, ...]] = ()  # Each joint's angle and speed come first.
        self._start = pybullet.saveState(client)

    def reset(self, height: float, angles: np.ndarray, friction: float, mass_factor: float) -> None:
        """`height` is that of the trunk's own origin."""
        body, on = self._body, self._on
        pybullet.restoreState(self._start, **on)
        pybullet.changeDynamics(self._floor, -1, lateralFriction=friction, **on)
        inertia = [mass_factor * each for each in self._inertia]
        pybullet.changeDynamics(
            body, -1, mass=mass_factor * self._mass, localInertiaDiagonal=inertia, **on
        )
        pybullet.resetBasePositionAndOrientation(
            body, np.add(self.centre, (0, 0, height)), self.axes, **on
        )
        for joint, angle in enumerate(angles):
            pybullet.resetJointState(body, joint, angle, 0, self.client)
        self._states = pybullet.getJointStates(body, self._joints, self.client)

    def push(self, change: np.ndarray) -> None:
        velocity, spin = pybullet.getBaseVelocity(self._body, self.client)
        pybullet.resetBaseVelocity(self._body, np.add(velocity, [*change, 0]), spin, self.client)

    def step(self, targets: Sequence[Sequence[float]]) -> tuple[list[float], list[int]]:
        """Takes a step of the physics for each row of target angles.

        Returns the last torques, and the links that touch the floor. The trunk is -1.
        """
        body, joints, client, states = self._body, self._joints, self.client, self._states
        for row in targets:
            # Plain Python, as NumPy is slower than that on a dozen numbers.
            torques = [
                most
                if (torque := kp * (target - state[0]) - kd * state[1]) > most
                else (-most if torque < -most else torque)
                for target, state, (kp, kd, most) in zip(row, states, self._gains, strict=False)
            ]
            pybullet.setJointMotorControlArray(
                body, joints, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=client
            )
            pybullet.stepSimulation(client)
            states = pybullet.getJointStates(body, joints, client)
        self._states = states
        points = pybullet.getContactPoints(body, self._floor, -2, -2, client)
        return torques, [point[3] for point in points if point[9] > 0]

    def read(self) -> list[float]:
        """Returns the trunk's position, orientation, velocity and spin; each foot's position and
        orientation; then each joint's angle and speed."""
        body, client = self._body, self.client
        position, orientation = pybullet.getBasePositionAndOrientation(body, client)
        velocity, spin = pybullet.getBaseVelocity(body, client)
        state = [*position, *orientation, *velocity, *spin]
        for foot in pybullet.getLinkStates(body, self._feet, 0, 1, client):
            state += foot[4] + foot[5]
        for joint in self._states:
            state += joint[:2]
        return state

    def agility(self) -> float:
        """Returns the largest eigenvalue of the joints' block of the inverse mass matrix."""
        angles = [state[0] for state in self._states]
        inverse = np.linalg.inv(pybullet.calculateMassMatrix(self._body, angles, **self._on))
        return float(np.linalg.eigvalsh(inverse[6:, 6:]).max())

    def render(self, heading: float) -> np.ndarray:
        """Draws the robot without a display, from a camera that follows it."""
        x, y, _ = pybullet.getBasePositionAndOrientation(self._body, self.client)[0]
        return photograph(
            self.client, (x, y, 0.5 * self._size), 2.4 * self._size, heading - 25, -15
        )

    def close(self) -> None:
        pybullet.disconnect(self.client)
