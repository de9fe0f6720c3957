import contextlib
import dataclasses
import json
import pickle
import re
import runpy
import shutil
import sys

import gymnasium
import numpy as np
import pytest
import trimesh
from gymnasium.utils.env_checker import check_env
from helpers import REPOSITORY, bind, call, curve
from toy_robots import dog, humanoid

from antics import ConfigError
from antics.envs import Commands, Env, Locomotion, Randomization, Rewards
from antics.envs.backends.registry import backend_for, make_batch
from antics.envs.locomotion.description import source
from antics.envs.simulation import Simulation
from antics.envs.symmetry import mirrored
from antics.envs.tf_environment import BatchedEnvironment

A1_TEXT = source.locate("pybullet_data/a1/a1.urdf").read_text()
POSE = {
    f"{leg}_{joint}_joint": angle
    for joint, angle in (("lower", -1.5), ("hip", 0), ("upper", 0.75))  # Not in the file's order.
    for leg in ("FL", "RR", "FR", "RL")
}
BANNER_ROWS = 77
RED = (
    '<visual><origin xyz="0 0 0.4"/><geometry><sphere radius="0.05"/></geometry>'
    '<material name="red"><color rgba="1 0 0 1"/></material></visual>'
)
NO_RANDOMIZATION = Randomization(
    friction=(1, 1),
    mass=(1, 1),
    push_speed=0,
    noise=0,
    delay=(0, 0),
    start_angles=0,
    centre_of_mass=0,
    motor_strength=(1, 1),
    gains=(1, 1),
    sensor_bias=0,
)


@pytest.fixture(scope="module")
def a1(tmp_path_factory):
    """The A1's URDF, away from its visual meshes, which are slow to pack and to load."""
    path = tmp_path_factory.mktemp("a1") / "a1.urdf"
    path.write_text(A1_TEXT)
    return str(path)


def batch_of(robot_file, size=1, **settings):
    return contextlib.closing(make_batch(Env(Locomotion(robot_file, pose=POSE, **settings)), size))


def test_a_visual_mesh_is_drawn_if_it_is_there(tmp_path):
    file = tmp_path / "dog.urdf"
    file.write_text(A1_TEXT.replace("meshes/trunk.obj", "body.obj"))

    def picture():
        return first_frame(Locomotion(str(file), pose=POSE))

    without_mesh = picture()
    trimesh.creation.box((0.4, 0.3, 0.2)).export(tmp_path / "body.obj")
    assert (picture() != without_mesh).mean() > 0.02


def test_a_film_has_a_command_to_move_and_the_whole_of_a_tall_robot(tmp_path):
    file = tmp_path / "tall.urdf"
    file.write_text(humanoid().replace("<collision>", RED + "<collision>", 1))
    env = Env(Locomotion(str(file), commands=Commands(standing=0.99)))
    filmed = backend_for(env).for_filming(env).id
    assert filmed.commands.standing == 0
    red, green, _ = np.moveaxis(first_frame(filmed).astype(int), -1, 0)
    rows_of_head = np.flatnonzero((red > 2 * green + 50)[BANNER_ROWS:].any(axis=1))
    assert rows_of_head.min() > 0


def first_frame(task):
    with BatchedEnvironment(
        Env(task, count=1).with_kwargs(render_mode="rgb_array"), workers=1
    ) as env:
        env.reset()
        return env.render()


def test_the_torque_is_pd_within_the_effort_and_a_robot_at_rest_reads_level(a1):
    with batch_of(
        a1, randomization=NO_RANDOMIZATION, substeps=1, control_seconds=0.005, effort=10, speed=1e3
    ) as batch:
        batch.reset([0])
        np.testing.assert_allclose(batch.state.gravity, [[0, 0, -1]], atol=1e-6)
        np.testing.assert_allclose(batch.state.foot_heights, 0.004, atol=1e-4)
        batch.step(np.float32([[0.2, -1, 1] + [0] * 9]))
        np.testing.assert_allclose(batch.state.torques[0, :4], [5, -10, 10, 0], atol=1e-5)


def test_mirrored_actions_give_the_mirrored_observation(a1):
    still = Commands(standing=1)
    with batch_of(a1, 2, randomization=NO_RANDOMIZATION, commands=still) as batch:
        task = batch.task
        (symmetry,) = task.symmetries
        maps = symmetry.describe(task.observation_space, task.action_space)
        batch.reset([0, 0])
        action = np.float32(np.random.default_rng(0).uniform(-0.3, 0.3, 12))
        for _ in range(6):
            rows = batch.step(np.stack([action, mirrored(action, maps["action"])])).rows
    seen = np.hstack([rows[name] for name in task.observation_leaves])
    assert np.abs(seen[0] - seen[1]).max() > 1
    np.testing.assert_allclose(seen[1], mirrored(seen[0], maps["observation"]), rtol=0.1, atol=0.12)


def test_a_user_s_terms_are_paid_observed_summed_and_end_episodes(a1, caplog):
    nothing = {each.name: 0 for each in dataclasses.fields(Rewards) if each.type is float}
    rewards = Rewards(**nothing, own={"age": (lambda state: state.seconds, 100)})
    observations = {"age": lambda state: state.seconds}
    terminations = {"old": lambda state: state.seconds > 0.05}
    with batch_of(
        a1, rewards=rewards, observations=observations, terminations=terminations
    ) as batch:
        batch.reset([0])
        steps = [batch.step(np.zeros((1, 12))) for _ in range(3)]
    assert [each.rows["reward"][0] for each in steps] == pytest.approx([0.04, 0.08, 0.12])
    assert steps[2].rows["observation['sensors']"][0, -1] == pytest.approx(0.06)
    assert steps[2].infos[0]["reward/age"] == pytest.approx(0.24)
    assert (steps[2].rows["discount"][0], steps[2].infos[0]["is_success"]) == (0, 0)
    assert "'age' does not say how it is mirrored" in caplog.text
    with pytest.raises(ConfigError, match="'flat' returned the shape"):
        batch_of(a1, 2, observations={"flat": lambda state: 1.0})


def test_a_fall_costs_its_weight_once_although_a_step_s_sum_is_at_least_zero(simulated):
    rewards = Rewards(fall=-10, own={"toll": (lambda state: state.mass_factor, -1000)})
    terminations = {"late": lambda state: state.seconds > 0.05}
    batch = simulated(dog(), rewards=rewards, terminations=terminations)
    paid = [batch.step(np.zeros((1, 12))).rows["reward"][0] for _ in range(2)]
    last = batch.step(np.zeros((1, 12)))
    assert paid == [0, 0]
    assert last.rows["reward"][0] == last.infos[0]["reward/fall"] == -10


def test_stock_terms_are_removed_or_replaced_by_name(a1):
    def heavy(robot):
        robot.set_mass_factor(2)

    with batch_of(
        a1,
        observations={"speeds": None, "gravity": lambda state: state.height},
        terminations={"sunk": None, "trunk_contact": None},
        events={"mass": heavy, "friction": None},
        rewards=Rewards(own={"torque": (lambda state: state.seconds * 0 + 50, 1)}),
        effort=0.01,
    ) as batch:
        layout = {part["name"]: part["size"] for part in batch.task.robot["observation"]}
        assert list(layout) == [
            "angular_velocity",
            "gravity",
            "command",
            "angles",
            "action",
            "clock",
        ]
        assert layout["gravity"] == 1
        batch.reset([0])
        assert (batch.state.mass_factor, batch.state.friction) == (2, 1)
        rows = np.concatenate([batch.step(np.zeros((1, 12))).rows for _ in range(50)])
        assert batch.state.trunk_contact[0]
    assert rows["discount"].all()
    assert rows["reward"].min() > 0.5
    with pytest.raises(ConfigError, match=r"removes 'pushes'.*push"):
        batch_of(a1, events={"pushes": None})


def test_the_number_of_threads_changes_nothing(a1):
    actions = np.random.default_rng(0).normal(0, 0.5, (60, 5, 12))
    rows = []
    for threads in (1, 3):
        with contextlib.closing(make_batch(Env(Locomotion(a1)), 5, threads)) as batch:
            batch.reset(range(5))
            rows.append(np.stack([batch.step(each).rows for each in actions]))
    assert (rows[0] == rows[1]).all()


def test_the_task_is_learnt(a1, tmp_path):
    root = f"--root_dir={tmp_path}"
    settings = [
        *bind(f"Locomotion.urdf={a1!r}", "Env.max_episode_steps=100", "Env.count=32"),
        *bind(
            "Commands.forwards=(0.6, 0.6)", "Commands.sideways=(0, 0)", "Commands.yaw_rate=(0, 0)"
        ),
        *bind("Commands.standing=0", "PPO.minibatch_size=256", "Rollouts.horizon=16"),
    ]
    call("train", root, "--gin_file=ppo_kl_a1", "--steps=100000", "--seed=0", *settings).expect(0)
    report = call("eval", root, "--json", "--episodes=20").json()
    assert report["info/velocity_error"] < 0.3  # A robot that stays where it is has 0.6.
    assert report["success_rate"] > 0.8


def test_episodes_are_played_again_exactly_while_the_ranges_widen(a1):
    random = np.random.default_rng(0)
    often = Randomization(push_seconds=(0.1, 0.2))
    settings = {"randomization": often, "commands": Commands(seconds=0.2)}
    with batch_of(a1, 3, **settings) as first, batch_of(a1, 3, **settings) as second:
        original, resumed = (Simulation(each, lambda: None) for each in (first, second))
        for step in range(40):
            original.set_attributes({"difficulty": 0.5 + step // 7 / 10})
            restart = {9: [0], 24: [1], 39: [2]}.get(step, [])
            original.step(np.float32(random.normal(0, 0.2, (3, 12))), restart)
        original.mark()
        resumed.restore(original.snapshot())
        action = np.float32(random.normal(0, 0.2, (3, 12)))
        assert (resumed.step(action) == original.step(action)).all()


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_it_passes_gymnasium_s_checker(a1, tmp_path):
    experiment = tmp_path / "dog.gin"
    experiment.write_text(f"include 'ppo_kl_a1.gin'\nLocomotion.urdf = {a1!r}\n")
    with gymnasium.make("antics.envs:Locomotion-v0", experiment=experiment) as env:
        check_env(env.unwrapped)
    wrapped = Env(Locomotion(a1, pose=POSE), wrappers=[gymnasium.Wrapper])
    with contextlib.closing(make_batch(wrapped, 1)) as batch:
        assert len(batch.task.symmetries) == 1


def test_the_single_env_is_the_a1_by_default():
    with gymnasium.make("antics.envs:Locomotion-v0") as env:
        assert env.action_space.shape == (12,)
        assert env.observation_space.keys() == {"sensors", "privileged"}


def test_settings_carry_their_robot_to_a_worker_that_lacks_the_file(tmp_path):
    file = tmp_path / "dog.urdf"
    file.write_text(A1_TEXT)
    settings = Locomotion(str(file))
    archive = settings.archive
    file.unlink()
    assert pickle.loads(pickle.dumps(settings)).archive == archive


@pytest.fixture
def drive_in_pybullet(monkeypatch, capsys):
    """Runs the example as a script in this process, and returns what it printed."""

    def drive(*arguments):
        script = str(REPOSITORY / "examples/drive_in_pybullet.py")
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        capsys.readouterr()
        runpy.run_path(script, run_name="__main__")
        return json.loads(capsys.readouterr().out)

    return drive


def test_a_run_needs_its_urdf_nowhere_else_and_drives_in_pybullet(
    tmp_path, bucket_root, drive_in_pybullet
):
    folder = tmp_path / "robot"
    folder.mkdir()
    (folder / "dog.urdf").write_text(A1_TEXT)
    call("robot", folder / "dog.urdf", f"--output={folder}/dog.gin").expect(0)
    root = f"--root_dir={bucket_root}"
    small = [
        *bind("Env.count=2", "Env.max_episode_steps=3", "Evaluation.episodes=1"),
        *bind("Mlp.sizes=()", "PPO.optimizer=@Adam", "PPO.epochs=1", "PPO.minibatch_size=None"),
        # A new policy and its first updates are noise, which would make the standing robot fidget.
        *bind("Rollouts.horizon=5", "PolicyHead.gain=1e-6", "PPO.learning_rate=1e-6"),
        "--seed=1",
    ]
    no_workers = "--gin_param=Machine.workers=0"
    call("train", root, f"--gin_file={folder}/dog.gin", "--steps=10", no_workers, *small).expect(0)
    assert curve(bucket_root, "train", "info/reward/velocity")
    shutil.rmtree(folder)

    resumed = call("train", root, "--steps=20", no_workers).expect(0, "Resume")
    assert "not exact" not in resumed.err
    video = f"--video={tmp_path}/dog.gif"
    report = call("eval", root, "--json", "--episodes=1", video, no_workers).json()
    assert {"info/velocity_error", "info/yaw_rate_error", "success_rate"} <= report.keys()

    model = tmp_path / "dog.onnx"
    call("export", root, "--format=onnx", f"--output={model}").expect(0)
    assert json.loads((tmp_path / "dog.onnx.json").read_text())["inputs"].keys() == {"sensors"}
    standing = drive_in_pybullet(model, "--seconds=2", "--command", 0, 0, 0)
    stepping = drive_in_pybullet(model, "--seconds=2", "--command", 1e-6, 0, 0)
    assert standing["stayed_up"]
    assert standing["velocity_error"] < 0.1
    assert stepping != standing


def test_a_policy_with_a_memory_drives_a_robot_with_gears(survey, tmp_path, drive_in_pybullet):
    gear = r'<child link="\1_shin"/><mimic joint="\1_hip" multiplier="-2"/>'
    survey(re.sub(r'<child link="(..)_shin"/>', gear, dog())).expect(0)
    small = [
        *bind("Env.count=2", "Env.max_episode_steps=3", "Evaluation.episodes=1", "PPO.epochs=1"),
        *bind("PPO.policy_network=@Gru", "Gru.size=4", "PPO.minibatch_size=None"),
    ]
    root = f"--root_dir={tmp_path}/run"
    call("train", root, f"--gin_file={tmp_path}/robot.gin", "--steps=10", *small).expect(0)
    model = tmp_path / "dog.onnx"
    call("export", root, "--format=onnx", f"--output={model}").expect(0)
    assert drive_in_pybullet(model, "--seconds=1", "--command", 0, 0, 0)["stayed_up"]
