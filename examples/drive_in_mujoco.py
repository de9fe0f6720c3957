"""Drives an exported robot in MuJoCo, from its URDF, its ONNX file and the JSON beside that.

It needs mujoco, numpy and onnxruntime, and nothing of Antics. A real robot's loop is the same.

python drive_in_mujoco.py my_dog.urdf my_dog.onnx --command 0.5 0 0
"""

import argparse
import json
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import onnxruntime


def build_world(urdf, robot):
    """Gives the robot a floor and a free trunk. Its visual meshes are not needed."""
    tree = ElementTree.parse(urdf).getroot()
    for link in tree.findall("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(tree, encoding="unicode"))
    spec.meshdir, spec.compiler.balanceinertia = str(Path(urdf).parent), True
    spec.worldbody.first_body().add_freejoint()
    for geom in spec.geoms:  # As in training, the robot collides only with the floor.
        geom.contype, geom.conaffinity = 0, 1
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], conaffinity=0)
    spec.option.timestep = robot["physics_seconds"] / 2
    return spec.compile()


def drive(urdf, onnx, command, seconds):
    """Returns the mean error of the velocity in m/s, and whether the robot stayed up."""
    robot = json.loads(Path(f"{onnx}.json").read_text())["robot"]
    policy, model = onnxruntime.InferenceSession(onnx), build_world(urdf, robot)
    data, command = mujoco.MjData(model), np.array(command)
    angles = [model.joint(name).qposadr[0] for name in robot["joints"]]
    speeds = [model.joint(name).dofadr[0] for name in robot["joints"]]
    pose, kp, kd, most = (
        np.array(robot[key]) for key in ("default_angles", "stiffness", "damping", "effort_limits")
    )
    data.qpos[2], data.qpos[angles] = robot["standing_height"], pose
    action, errors, trunk, stops_at = np.zeros(len(pose)), [], np.zeros((3, 3)), 0.0
    for _ in range(round(seconds / robot["control_seconds"])):
        mujoco.mju_quat2Mat(trunk.ravel(), data.qpos[3:7])
        if trunk[2, 2] < 0.3 or data.qpos[2] < 0.35 * robot["standing_height"]:
            return np.mean(errors), False
        errors.append(np.linalg.norm((data.qvel[:3] @ trunk)[:2] - command[:2]))
        stops_at = data.time + robot["stopping_seconds"] if command.any() else stops_at
        is_stepping = command.any() or data.time < stops_at
        phase = 2 * np.pi * data.time / robot["gait_seconds"]
        readings = {
            "angular_velocity": data.qvel[3:6],
            "gravity": -trunk[2],
            "command": command,
            "angles": data.qpos[angles] - pose,
            "speeds": data.qvel[speeds],
            "action": action,
            "clock": np.array([np.sin(phase), np.cos(phase)]) * is_stepping,
        }
        sensors = np.concatenate([readings[part["name"]] for part in robot["observation"]])
        action = policy.run(["action"], {"sensors": np.float32([sensors])})[0][0]
        lifts = np.sin(phase + 2 * np.pi * np.array(robot["step_phases"])).clip(0) * is_stepping
        target = pose + lifts * robot["step_angles"] + robot["action_scale"] * action
        for _ in range(round(robot["control_seconds"] / model.opt.timestep)):
            torques = kp * (target - data.qpos[angles]) - kd * data.qvel[speeds]
            data.qfrc_applied[speeds] = np.clip(torques, -most, most)
            mujoco.mj_step(model, data)
    return np.mean(errors), True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("urdf")
    parser.add_argument("onnx")
    parser.add_argument(
        "--command", type=float, nargs=3, default=[0.5, 0, 0], help="m/s, m/s, rad/s"
    )
    parser.add_argument("--seconds", type=float, default=10)
    error, stayed_up = drive(**vars(parser.parse_args()))
    print(json.dumps({"velocity_error": round(float(error), 3), "stayed_up": stayed_up}))
