"""Drives an exported robot in PyBullet, from its ONNX file or its C, and the JSON beside that.

It needs pybullet, numpy, and for ONNX onnxruntime, and nothing of Antics. A real robot's loop is
the same.

python drive_in_pybullet.py my_dog.onnx --command 0.5 0 0
cc -O2 -shared -fPIC my_dog.c -o my_dog.so -lm && python drive_in_pybullet.py my_dog.so
"""

import argparse
import ctypes
import json
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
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

    def scan(self):
        """The ground's heights, from where the feet would stand. This floor is flat."""
        (_, _, height), _ = self._trunk_pose()
        return np.full(len(self._robot["scan_points"]), self._robot["standing_height"] - height)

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


class OnnxController:
    """The control step, around an ONNX policy and the memory that it may have."""

    def __init__(self, onnx, robot):
        import onnxruntime

        self._robot = robot
        self._session = onnxruntime.InferenceSession(onnx)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._memory = {
            each.name: np.zeros([1, *each.shape[1:]], np.float32)
            for each in self._session.get_inputs()
            if each.name == "policy_state"
        }
        self._observed = {each.name for each in self._session.get_inputs()} - self._memory.keys()
        self._steps = 0
        self._steps_until_it_stands = 0
        self._action = np.zeros(len(robot["joints"]))
        self._targets = np.array(robot["default_angles"])

    def step(self, **readings):
        """Returns the joints' targets."""
        robot = self._robot
        seconds = robot["control_seconds"]
        # Once told to stand, the robot goes on stepping for a moment, so that it does not tip over.
        is_moving = readings["command"].any()
        is_stepping = is_moving or self._steps_until_it_stands > 0
        self._steps_until_it_stands -= 1
        if is_moving:
            self._steps_until_it_stands = round(robot["stopping_seconds"] / seconds)
        phase = 2 * np.pi * self._steps * seconds / robot["gait_seconds"]
        self._steps += 1

        readings["angles"] = readings["angles"] - robot["default_angles"]
        readings["action"] = self._action
        readings["clock"] = np.array([np.sin(phase), np.cos(phase)]) * is_stepping
        readings["sensors"] = np.concatenate(
            [readings[part["name"]] for part in robot["observation"]]
        )
        self._act(readings)

        lifts = np.maximum(np.sin(phase + 2 * np.pi * np.array(robot["step_phases"])), 0)
        offsets = is_stepping * lifts * robot["step_angles"] + robot["action_scale"] * self._action
        change = robot["default_angles"] + offsets - self._targets
        most_change = np.array(robot["speed_limits"]) * seconds
        self._targets = self._targets + np.clip(change, -most_change, most_change)
        return self._targets

    def _act(self, readings):
        observed = {name: np.float32([readings[name]]) for name in self._observed}
        values = self._session.run(None, observed | self._memory)
        outputs = dict(zip(self._outputs, values, strict=True))
        self._memory = {name: outputs[f"next_{name}"] for name in self._memory}
        self._action = outputs["action"][0]


class CompiledController:
    """A C export, compiled as a library. It holds the whole control step."""

    def __init__(self, path, robot):
        library = ctypes.CDLL(str(Path(path).absolute()))
        name = Path(path).stem.replace("-", "_")
        self._step = library[f"{name}_step"]
        self._memory = np.zeros(2**17)  # More room than the header's struct ever needs.
        self._targets = np.zeros(len(robot["joints"]), np.float32)
        library[f"{name}_reset"](self._memory.ctypes)

    def step(self, **readings):
        """The readings come in the order of the header's struct."""
        sensors = np.concatenate(list(readings.values()), dtype=np.float32)
        self._step(self._memory.ctypes, sensors.ctypes, self._targets.ctypes)
        return self._targets


def drive(export, command, seconds, gui=False):
    """Returns the mean error of the velocity in m/s, and whether the robot stayed up."""
    is_compiled = export.endswith(".so")
    description = Path(export).with_suffix(".c.json") if is_compiled else Path(f"{export}.json")
    if not (export.endswith((".so", ".onnx")) and description.is_file()):
        raise SystemExit("Give NAME.onnx beside NAME.onnx.json, or NAME.so beside NAME.c.json.")
    robot = json.loads(description.read_text(encoding="utf-8"))["robot"]
    if "urdf" not in robot:
        raise SystemExit("This export is of an older run. Train that a little more, and export it.")
    if own := [part["name"] for part in robot["observation"] if part["own"]]:
        raise SystemExit(f"Add your own observations to the readings: {', '.join(own)}.")
    controller = (CompiledController if is_compiled else OnnxController)(export, robot)
    hardware = SimulatedRobot(robot, gui)
    command = np.array(command)

    errors = []
    for _ in range(round(seconds / robot["control_seconds"])):
        if hardware.has_fallen():
            return np.mean(errors), False
        errors.append(np.linalg.norm(hardware.velocity()[:2] - command[:2]))
        angles, speeds = hardware.angles_and_speeds()
        readings = {
            "angular_velocity": hardware.angular_velocity(),
            "gravity": hardware.gravity(),
            "command": command,
            "angles": angles,
            "speeds": speeds,
            "scan": hardware.scan(),
        }
        hardware.move_towards(controller.step(**readings))
    return np.mean(errors), True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("export", help="NAME.onnx, or NAME.so compiled from NAME.c")
    parser.add_argument(
        "--command", type=float, nargs=3, default=[0.5, 0, 0], help="m/s, m/s, rad/s"
    )
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--gui", action="store_true", help="show it in a window")
    options = parser.parse_args()
    error, stayed_up = drive(options.export, options.command, options.seconds, options.gui)
    print(json.dumps({"velocity_error": round(float(error), 3), "stayed_up": stayed_up}))
