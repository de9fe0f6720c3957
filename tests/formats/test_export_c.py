import ctypes
import functools
import json
import runpy
import subprocess

import numpy as np
import pytest
from gymnasium import spaces
from helpers import REPOSITORY, bind, call
from scripted import tf
from toy_envs import box
from toy_robots import dog

import antics
from antics import ConfigError, agents
from antics.agents import state
from antics.envs import Symmetry
from antics.envs.batch import Task
from antics.envs.locomotion.batch import LocomotionBatch
from antics.envs.locomotion.gin_settings import read_settings
from antics.envs.specs import task_specs
from antics.formats import export_files
from antics.formats.export import Export

STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2"]
MIRROR = [Symmetry([1, 0, 2], [2], [1, 0], [0, 1]).describe(box(3), box(2))]
NESTED = spaces.Dict({"int": spaces.Discrete(3, start=1), "x y": box(2, 2)})


def mlp(activation="tanh", **settings):
    return functools.partial(agents.Mlp, (8, 6), activation, **settings)


POLICIES = {
    "layer norm": (
        agents.PPO,
        box(3),
        box(2, low=0, high=3),
        {"policy_network": mlp("elu", layer_norm=True)},
    ),
    "tied": (
        agents.PPO,
        box(3),
        box(2),
        {"policy_network": mlp("silu", tied=True), "symmetries": MIRROR},
    ),
    "gru": (agents.PPO, box(3), box(2), {"policy_network": agents.Gru, "symmetries": MIRROR}),
    "lstm": (agents.A2C, box(3), box(2), {"policy_network": agents.Lstm}),
    "frames": (agents.SAC, box(3), box(2), {"policy_network": mlp("gelu"), "frame_stack": 3}),
    "nested": (agents.PPO, NESTED, spaces.MultiDiscrete([2, 5]), {"policy_network": mlp("relu")}),
    "values": (agents.DQN, box(3), spaces.Discrete(3), {"policy_network": mlp("leaky_relu")}),
}


def random_policy(agent_class, observation_space, action_space, settings):
    specs = task_specs(Task(observation_space, action_space, None).describe())
    agent = agent_class(*specs, **settings)
    random = np.random.default_rng(0)
    for name, variable in state.named_variables(agent.state()).items():
        if name.startswith("model/actor"):
            variable.assign(random.normal(0, variable.shape[0] ** -0.5, variable.shape))
    normalizer = agent.encoder.normalizer
    normalizer.count.assign(9)
    normalizer.mean.assign(random.normal(0, 0.2, agent.encoder.size))
    normalizer.m2.assign(random.uniform(2, 9, agent.encoder.size))
    return agent.policy


def exported(policy, path):
    export_files.write("c", str(path), Export(policy).files("c", str(path), {}))
    return path


def compiled(path):
    library = path.with_suffix(".so")
    subprocess.run([*STRICT, "-shared", "-fPIC", path, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


@pytest.mark.parametrize("kind", POLICIES)
def test_it_matches_the_policy_over_a_thousand_steps(kind, tmp_path):
    _, observation_space, action_space, _ = POLICIES[kind]
    policy = random_policy(*POLICIES[kind])
    act = compiled(exported(policy, tmp_path / "my-policy.c")).my_policy_act
    serve = tf.function(policy.serve)

    def in_c(array):
        return np.array(array, np.float32 if array.dtype.kind == "f" else np.int32)

    observation_space.seed(0)
    memory = policy.get_initial_state(1)
    c_memory = [np.zeros(policy.state_size, np.float32)] if policy.state_size else []
    found = []
    expected = []
    for _ in range(1000):
        observation = tf.nest.map_structure(
            lambda leaf: np.array([leaf]), observation_space.sample()
        )
        action, memory = serve(observation, memory)
        expected.append(action.numpy())
        found.append(in_c(action_space.sample()[None]))
        arrays = [*map(in_c, tf.nest.flatten(observation)), *c_memory, found[-1]]
        act(*(array.ctypes for array in arrays))
    assert np.unique(expected).size > 1
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_it_chooses_only_what_the_mask_allows(tmp_path):
    small = bind("Env.count=2", "Evaluation.episodes=1", "Rollouts.horizon=8", "PPO.epochs=1")
    root = f"--root_dir={tmp_path}/run"
    call("train", root, "--gin_file=ppo_masked", "--steps=16", *small).expect(0)
    call("export", root, "--format=c", f"--output={tmp_path}/masked.c").expect(0)
    act = compiled(tmp_path / "masked.c").masked_act
    sample = json.loads((tmp_path / "masked.c.json").read_text())["sample_input"]
    options = np.size(sample["action_mask"])
    for option in range(options):
        inputs = {name: np.float32(values) for name, values in sample.items()}
        inputs["action_mask"] = np.eye(options, dtype=np.uint8)[option]
        action = np.zeros(1, np.int32)
        act(*(array.ctypes for array in (*inputs.values(), action)))
        assert action[0] == option


def test_images_odd_names_and_a_user_s_header_are_refused(tmp_path):
    image = box(16, 16, 3, low=0, high=255, dtype=np.uint8)
    seeing = random_policy(agents.PPO, image, box(2), {"policy_network": agents.Cnn})
    with pytest.raises(ConfigError, match="takes no image"):
        exported(seeing, tmp_path / "policy.c")
    policy = random_policy(*POLICIES["values"])
    with pytest.raises(ConfigError, match="must end in"):
        exported(policy, tmp_path / 'a"b.c')
    for _ in range(2):
        exported(policy, tmp_path / "policy.c")
    (tmp_path / "policy.h").write_text("mine")
    with pytest.raises(ConfigError, match=r"policy\.h, which is not from an earlier export"):
        exported(policy, tmp_path / "policy.c")
    assert (tmp_path / "policy.h").read_text() == "mine"


MAIN = """
#include <math.h>
#include <stdio.h>
#include "dog.h"
int main(void) {
    dog_robot robot;
    dog_sensors sensors = {{0}, {0, 0, -1}, {0.5f, 0, 0}, {0}, {0}};
    float targets[DOG_JOINTS];
    int failures = 0;
    dog_reset(&robot);
    for (int step = 0; step < 1000; step++) {
        sensors.speeds[0] = step == 500 ? NAN : 0;
        failures += dog_step(&robot, &sensors, targets);
    }
    printf("%d %d %s", failures, isfinite(targets[0]) != 0, dog_joint_names[0]);
    return 0;
}
"""
ODD_JOINT = 'Hüfte "*/ ??/\\'


@pytest.fixture(scope="module")
def robot_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robot")
    (folder / "dog.urdf").write_text(dog().replace("FL_roll", ODD_JOINT.replace('"', "&quot;")))
    call("robot", folder / "dog.urdf", f"--output={folder}/dog.gin").expect(0)
    with open(folder / "dog.gin", "a") as experiment:
        experiment.write("Randomization.noise = 0\nRandomization.sensor_bias = 0\n")
        experiment.write(
            "Locomotion.terminations = {'sunk': None, 'tipped': None, 'trunk_contact': None}\n"
        )
        experiment.write("Commands.seconds = 1\nCommands.standing = 0.5\nLocomotion.speed = 8\n")
    small = [
        *bind("Env.count=2", "Env.max_episode_steps=3", "Evaluation.episodes=1", "PPO.epochs=1"),
        *bind("PPO.frame_stack=2", "PPO.minibatch_size=None", "PolicyHead.gain=0.03"),
    ]
    root = f"--root_dir={folder}/run"
    call("train", root, f"--gin_file={folder}/dog.gin", "--steps=10", *small).expect(0)
    call("export", root, "--format=c", f"--output={folder}/dog.c").expect(0)
    return folder


def test_a_robot_s_step_is_clean_under_the_sanitizers_and_keeps_no_global_state(robot_folder):
    (robot_folder / "main.c").write_text(MAIN)
    sanitizers = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    in_folder = {"cwd": robot_folder, "check": True, "capture_output": True, "text": True}
    subprocess.run([*STRICT, *sanitizers, "main.c", "dog.c", "-o", "main", "-lm"], **in_folder)
    no_leak_check = {"ASAN_OPTIONS": "detect_leaks=0"}  # It needs ptrace, and there is no heap.
    assert subprocess.run(["./main"], env=no_leak_check, **in_folder).stdout == f"1 1 {ODD_JOINT}"
    subprocess.run([*STRICT, "-fno-pie", "-c", "dog.c"], **in_folder)
    symbols = [
        line.split()[-2:]
        for line in subprocess.run(["nm", "dog.o"], **in_folder).stdout.splitlines()
    ]
    assert {kind for kind, _ in symbols} <= set("TtRrU")
    assert not any("alloc" in name for _, name in symbols)


def test_a_robot_s_step_gives_the_targets_of_the_task(robot_folder):
    compiled(robot_folder / "dog.c")
    example = runpy.run_path(str(REPOSITORY / "examples/drive_in_pybullet.py"))
    robot = json.loads((robot_folder / "dog.c.json").read_text())["robot"]
    controller = example["CompiledController"](robot_folder / "dog.so", robot)
    policy = antics.load_policy(robot_folder / "run")
    memory = policy.get_initial_state(1)
    batch = LocomotionBatch(read_settings(str(robot_folder / "dog.gin")), 1, None)
    rows = batch.reset([1]).rows
    seen = set()
    for _ in range(200):
        now = batch.state
        seen.add((now.command.any(), now.clock.any()))
        targets = controller.step(
            angular_velocity=now.angular_velocity[0],
            gravity=now.gravity[0],
            command=now.command[0],
            angles=now.angles[0] + batch.robot.pose,
            speeds=now.speeds[0],
        )
        action, memory = policy.serve({"sensors": rows["observation['sensors']"]}, memory)
        rows = batch.step(action.numpy()).rows
        np.testing.assert_allclose(targets, batch.worlds.targets[0], atol=1e-4)
    assert seen == {(True, True), (False, True), (False, False)}
