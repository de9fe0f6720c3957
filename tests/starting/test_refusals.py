"""A command that is refused leaves the folder as it was, and its corrected form is taken."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import QUICK, bind, call, checkpoint, learnt, train
from scripted import assert_same

import antics


class FailAtStart:
    def on_start(self, run):
        raise antics.AnticsError("Not now.")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda run: shutil.rmtree(run / "checkpoints"), "checkpoints/"),
        (lambda run: (run / "config.gin").unlink(), "config.gin is missing"),
        (lambda run: (run / "config.gin").write_text(""), "config.gin has no settings"),
    ],
)
def test_a_run_that_lacks_a_part_is_refused_by_name(finished_run, damage, words):
    damage(finished_run)
    before = contents(finished_run)
    call("train", f"--root_dir={finished_run}", *QUICK).expect(2, words)
    call("eval", f"--root_dir={finished_run}").expect(2, words)
    assert contents(finished_run) == before


@pytest.mark.parametrize(
    "name", ["result.json", "failure.json", "checkpoints/replay/1-2.npz", "checkpoints/step-1.npz"]
)
def test_a_users_own_file_is_never_replaced(tmp_path, name):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")
    call("train", f"--root_dir={tmp_path}", *QUICK).expect(2, name)
    assert contents(tmp_path) == {path: b"{}"}


def test_a_refused_command_does_not_claim_the_folder(finished_run):
    before = contents(finished_run)
    other = "--allow_config_change", *bind("Mlp.sizes=(9,)")
    call("train", f"--root_dir={finished_run}", *other).expect(2, "does not fit")
    assert contents(finished_run) == before


def test_a_replay_that_is_too_small_is_refused_before_anything_is_stored(tmp_path):
    flags = "--gin_file=ddpg_pendulum", *bind("DDPG.replay_capacity=10")
    call("train", f"--root_dir={tmp_path}", *flags).expect(2, "replay_capacity")
    assert contents(tmp_path) == {}


def test_a_run_that_was_refused_in_its_course_takes_the_remedy_when_told_to(tmp_path):
    endless = "--env=toy_envs:Counter-v0", "--steps=100", *bind("Evaluation.steps=50")
    command = "train", f"--root_dir={tmp_path}", *QUICK, *endless
    call(*command).expect(2, "Env.max_episode_steps")
    remedy = bind("Env.max_episode_steps=9")
    call(*command, *remedy).expect(2, "other settings", "--allow_config_change")
    call(*command, *remedy, "--allow_config_change").expect(0, "from step 100")


def test_a_warm_start_on_an_experiment_s_own_env_names_both_envs(tmp_path):
    flags = "--env=toy_envs:Mimic-v0", "--steps=1", *QUICK, *bind("PPO.policy_inputs=['x']")
    call("train", f"--root_dir={tmp_path}/old", *flags).expect(0)
    without_env = "--gin_file=ppo", f"--init_from={tmp_path}/old"
    outcome = call("train", f"--root_dir={tmp_path}/new", *without_env)
    outcome.expect(2, "The env is CartPole-v1", "from toy_envs:Mimic-v0")


def test_a_run_at_step_0_takes_new_settings_and_the_weights_of_its_new_seed(tmp_path):
    def weights_at_the_start(root, seed):
        with pytest.raises(antics.AnticsError, match="Not now"):
            train(root, seed=seed, callbacks=[FailAtStart()])
        assert checkpoint(root).progress.steps == 0
        return learnt(root)

    weights_at_the_start(tmp_path / "a", seed=5)
    assert_same(weights_at_the_start(tmp_path / "a", 1), weights_at_the_start(tmp_path / "b", 1))
    assert "takes the new settings" in max((tmp_path / "a/logs").iterdir()).read_text()


def test_a_restart_on_a_full_disk_can_be_tried_again(finished_run, monkeypatch):
    def disk_full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "mkdir", disk_full)
    assert "root_dir" not in call("train", f"--root_dir={finished_run}").expect(1, "No space").err


@pytest.mark.parametrize("text", ["{}", '{"env_steps": 1, "seconds": 1, "evaluation": null}', "[]"])
def test_compare_lists_a_foreign_result(finished_run, text):
    (finished_run / "result.json").write_text(text)
    (group,) = call("compare", finished_run, "--json").json()
    assert "result.json" in group["runs"][0]["error"]


def test_the_default_takes_a_discrete_env_without_its_version_and_a_dict_of_bindings(tmp_path):
    params = {"Env.count": 2, "Machine.workers": 0, "PPO.optimizer": "@Adam", "Mlp.sizes": (4,)}
    params |= {"Rollouts.horizon": 4, "Evaluation.episodes": 1, "PPO.epochs": 1}
    params |= {"Mlp.activation": "elu", "Experiment.agent": antics.agents.PPO}
    assert antics.train(tmp_path, env="CartPole", steps=1, gin_params=params)["env_steps"]
    assert json.loads((tmp_path / "run.json").read_text())["specs"]["action"]["maximum"] == 1
    assert "Mlp.activation = 'elu'" in (tmp_path / "config.gin").read_text()
