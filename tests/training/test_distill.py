import shutil

import numpy as np
import pytest
from helpers import bind, call, learnt
from toy_robots import dog

import antics

SMALL = bind("Machine.workers=0", "Evaluation.episodes=1", "Experiment.log_every=0")


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """Its actions depend strongly on what it sees, although it has hardly been trained."""
    root = tmp_path_factory.mktemp("teacher")
    settings = bind(
        "PolicyHead.gain=1", "Env.count=8", "Env.max_episode_steps=50", "Mlp.sizes=(8,)"
    )
    flags = "--gin_file=ppo_kl_pendulum", "--steps=1", "--seed=0"
    call("train", f"--root_dir={root}", *flags, *SMALL, *settings).expect(0)
    return root


def distill(root, teacher, *flags):
    settings = [*SMALL, *bind("Rollouts.horizon=16", "Distill.minibatch_size=64"), "--seed=0"]
    return call(
        "train",
        f"--root_dir={root}",
        "--gin_file=distill",
        f"--teacher={teacher}",
        *settings,
        *flags,
    )


def test_the_student_comes_to_act_as_its_teacher_does(teacher, tmp_path):
    distill(tmp_path, teacher, "--steps=15000").expect(0)
    assert "Env.max_episode_steps = 50" in (tmp_path / "config.gin").read_text()
    student = antics.load_policy(tmp_path)
    angles, speeds = np.random.default_rng(0).uniform((-np.pi, -1), (np.pi, 1), (200, 2)).T
    seen = np.float32(np.column_stack([np.cos(angles), np.sin(angles), speeds]))
    wanted = antics.load_policy(teacher).serve(seen).numpy()
    found, _ = student.serve(seen, student.get_initial_state(200))
    assert np.abs(found - wanted).mean() < 0.25 * wanted.std()


@pytest.mark.exact
def test_it_resumes_exactly_once_the_teacher_s_run_is_gone(teacher, tmp_path):
    copy = shutil.copytree(teacher, tmp_path / "teacher")
    constant = "--gin_param=Distill.learning_rate=1e-3"
    distill(tmp_path / "whole", copy, "--steps=500", constant).expect(0)
    distill(tmp_path / "parts", copy, "--steps=200", constant).expect(0)
    shutil.rmtree(copy)
    distill(tmp_path / "parts", copy, "--steps=500", constant).expect(0, "Resume")
    np.testing.assert_equal(learnt(tmp_path / "parts"), learnt(tmp_path / "whole"))


def test_what_cannot_work_is_refused(teacher, tmp_path):
    root = f"--root_dir={tmp_path}/run"
    call("train", root, "--gin_file=distill", "--env=Pendulum-v1", *SMALL).expect(2, "--teacher")
    call("train", root, "--gin_file=ppo_kl_pendulum", f"--teacher={teacher}").expect(
        2, "takes no --teacher"
    )
    distill(tmp_path / "run", teacher, "--env=CartPole-v1").expect(2, "observations of CartPole-v1")
    distill(tmp_path / "run", tmp_path / "nowhere").expect(2, "nowhere")


def test_a_robot_s_student_needs_no_scan_and_ppo_goes_on_from_it(tmp_path):
    (tmp_path / "dog.urdf").write_text(dog())
    call("robot", tmp_path / "dog.urdf", "--terrain=rough", f"--output={tmp_path}/dog.gin").expect(
        0
    )
    small = [*SMALL, *bind("Env.count=2", "Env.max_episode_steps=3"), "--steps=10"]
    experiment = f"--gin_file={tmp_path}/dog.gin"
    call("train", f"--root_dir={tmp_path}/teacher", experiment, *small).expect(0)
    (tmp_path / "dog.urdf").unlink()
    distill(tmp_path / "student", tmp_path / "teacher", "--steps=10").expect(0)
    ancestor = f"--init_from={tmp_path}/student"
    outcome = call("train", f"--root_dir={tmp_path}/tuned", experiment, ancestor, *small).expect(0)
    assert "starts afresh" not in outcome.err
    for run in ("student", "tuned"):
        policy = antics.load_policy(tmp_path / run)
        assert (policy.view.keys, policy.state_size) == (["sensors"], 128)
