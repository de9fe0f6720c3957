"""Drives an exported robot in PyBullet, from its ONNX file and the JSON beside that.

It needs pybullet, numpy and onnxruntime, and nothing of Antics. A real robot's loop is the same.

python drive_in_pybullet.py my_dog.onnx --command 0.5 0 0
"""

import argparse
import json
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pybullet
from pybullet_utils.bullet_client import BulletClient

PHYSICS_SECONDS = 0.001


class SimulatedRobot:
    """The sensors and the motors. On a real robot, this is the class to replace."""

    def __init__(self, robot, gui):
        self._robot = robot
        self._world = BulletClient(pybullet.GUI if gui else pybullet.DIRECT)
        world = self._world
        world.setGravity(0, 0, -9.81)
        world.setTimeStep(PHYSICS_SECONDS)
        floor = world.createMultiBody(0, world.createCollisionShape(pybullet.GEOM_PLANE))
        world.changeDynamics(floor, -1, lateralFriction=1)
        with tempfile.TemporaryDirectory() as folder:
            urdf = Path(folder, "robot.urdf")
            urdf.write_text(robot["urdf"], encoding="utf-8")
            start = (0, 0, 1.01 * robot["standing_height"])
            self._body = world.loadURDF(str(urdf), start, flags=pybullet.URDF_USE_INERTIA_FROM_FILE)

        infos = [world.getJointInfo(self._body, i) for i in range(world.getNumJoints(self._body))]
        self._index = {info[1].decode(): info[0] for info in infos}
        self._motors = [self._index[name] for name in robot["joints"]]
        self._prepare_links(frictions=[info[7] for info in infos])
        for joint, angle in zip(self._motors, robot["default_angles"], strict=True):
            world.resetJointState(self._body, joint, angle)
        self._add_gears()

    def _prepare_links(self, frictions):
        world, body = self._world, self._body
        for link in range(-1, len(frictions)):
            world.changeDynamics(body, link, lateralFriction=1, linearDamping=0, angularDamping=0)
        for joint, friction in enumerate(frictions):  # A motor that aims to stop is dry friction.
            world.setJointMotorControl2(body, joint, pybullet.VELOCITY_CONTROL, force=friction)
        # PyBullet's motors have no inertia, so theirs goes to the links that they turn.
        for link, armature in zip(self._motors, self._robot["armature"], strict=True):
            mass, _, inertia, *_ = world.getDynamicsInfo(body, link)
            world.changeDynamics(body, link, mass, localInertiaDiagonal=np.add(inertia, armature))

    def _add_gears(self):
        """PyBullet passes over a URDF's mimic joints."""
        world, body = self._world, self._body
        for joint in ElementTree.fromstring(self._robot["urdf"]).findall("joint[mimic]"):
            mimic = joint.find("mimic").attrib
            follower, leader = self._index[joint.get("name")], self._index[mimic["joint"]]
            multiplier, offset = float(mimic["multiplier"]), float(mimic["offset"])
            angle = multiplier * world.getJointState(body, leader)[0] + offset
            world.resetJointState(body, follower, angle)
            origin = (0, 0, 0)
            gear = world.createConstraint(
                body, leader, body, follower, pybullet.JOINT_GEAR, (0, 1, 0), origin, origin
            )
            world.changeConstraint(gear, gearRatio=-1 / multiplier, maxForce=1e6)

    def angles_and_speeds(self):
        states = self._world.getJointStates(self._body, self._motors)
        return np.array([state[:2] for state in states]).T

    def angular_velocity(self):
        """In the trunk's frame, as are the next two."""
        _, angular_velocity = self._world.getBaseVelocity(self._body)
        return angular_velocity @ self._trunk_to_world()

    def gravity(self):
        return -self._trunk_to_world()[2]

    def velocity(self):
        """Only for the score. The policy does not see it."""
        velocity, _ = self._world.getBaseVelocity(self._body)
        centre_of_mass = self._world.getDynamicsInfo(self._body, -1)[3]
        return velocity @ self._trunk_to_world() - np.cross(self.angular_velocity(), centre_of_mass)

    def has_fallen(self):
        (_, _, height), _ = self._trunk_pose()
        return self.gravity()[2] > -0.3 or height < 0.35 * self._robot["standing_height"]

    def move_towards(self, targets):
        """Runs PD control for one control step."""
        stiffness = np.array(self._robot["stiffness"])
        damping = np.array(self._robot["damping"])
        limits = np.array(self._robot["effort_limits"])
        for _ in range(round(self._robot["control_seconds"] / PHYSICS_SECONDS)):
            angles, speeds = self.angles_and_speeds()
            torques = np.clip(stiffness * (targets - angles) - damping * speeds, -limits, limits)
            self._world.setJointMotorControlArray(
                self._body, self._motors, pybullet.TORQUE_CONTROL, forces=torques
            )
            self._world.stepSimulation()

    def _trunk_pose(self):
        """PyBullet reports the pose of the centre of mass and its principal axes."""
        world = self._world
        inertial_frame = world.getDynamicsInfo(self._body, -1)[3:5]
        centre_of_mass = world.getBasePositionAndOrientation(self._body)
        return world.multiplyTransforms(*centre_of_mass, *world.invertTransform(*inertial_frame))

    def _trunk_to_world(self):
        _, orientation = self._trunk_pose()
        return np.reshape(self._world.getMatrixFromQuaternion(orientation), (3, 3))


class Policy:
    """The ONNX file, and the memory that it may have."""

    def __init__(self, onnx):
        self._session = onnxruntime.InferenceSession(onnx)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._state = {
            each.name: np.zeros([1, *each.shape[1:]], np.float32)
            for each in self._session.get_inputs()
            if each.name == "policy_state"
        }

    def act(self, sensors):
        values = self._session.run(None, {"sensors": np.float32([sensors]), **self._state})
        outputs = dict(zip(self._outputs, values, strict=True))
        self._state = {name: outputs[f"next_{name}"] for name in self._state}
        return outputs["action"][0]


def drive(onnx, command, seconds, gui=False):
    """Returns the mean error of the velocity in m/s, and whether the robot stayed up."""
    robot = json.loads(Path(f"{onnx}.json").read_text(encoding="utf-8"))["robot"]
    policy = Policy(onnx)
    hardware = SimulatedRobot(robot, gui)
    command = np.array(command)
    default_angles = np.array(robot["default_angles"])
    step_angles = np.array(robot["step_angles"])
    step_phases = np.array(robot["step_phases"])
    most_change = np.array(robot["speed_limits"]) * robot["control_seconds"]

    action = np.zeros(len(default_angles))
    targets = default_angles
    stop_stepping_at = 0.0
    errors = []
    for step in range(round(seconds / robot["control_seconds"])):
        if hardware.has_fallen():
            return np.mean(errors), False
        errors.append(np.linalg.norm(hardware.velocity()[:2] - command[:2]))

        # Once told to stand, the robot goes on stepping for a moment, so that it does not tip over.
        now = step * robot["control_seconds"]
        if command.any():
            stop_stepping_at = now + robot["stopping_seconds"]
        is_stepping = command.any() or now < stop_stepping_at
        phase = 2 * np.pi * now / robot["gait_seconds"]

        angles, speeds = hardware.angles_and_speeds()
        readings = {
            "angular_velocity": hardware.angular_velocity(),
            "gravity": hardware.gravity(),
            "command": command,
            "angles": angles - default_angles,
            "speeds": speeds,
            "action": action,
            "clock": np.array([np.sin(phase), np.cos(phase)]) * is_stepping,
        }
        if unknown := [
            part["name"] for part in robot["observation"] if part["name"] not in readings
        ]:
            raise SystemExit(f"Add your own observations to `readings`: {', '.join(unknown)}.")
        action = policy.act(
            np.concatenate([readings[part["name"]] for part in robot["observation"]])
        )

        lifts = np.maximum(np.sin(phase + 2 * np.pi * step_phases), 0) * is_stepping
        wanted = default_angles + lifts * step_angles + robot["action_scale"] * action
        targets = np.clip(wanted, targets - most_change, targets + most_change)
        hardware.move_towards(targets)
    return np.mean(errors), True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("onnx")
    parser.add_argument(
        "--command", type=float, nargs=3, default=[0.5, 0, 0], help="m/s, m/s, rad/s"
    )
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--gui", action="store_true", help="show it in a window")
    options = parser.parse_args()
    error, stayed_up = drive(options.onnx, options.command, options.seconds, options.gui)
    print(json.dumps({"velocity_error": round(float(error), 3), "stayed_up": stayed_up}))
