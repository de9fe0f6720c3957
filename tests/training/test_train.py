import contextlib
import itertools
import json
import os
import pty
import re
import termios

import numpy as np
import pytest
from helpers import QUICK, bind, call, curve, learnt, tensorboard, train
from scripted import assert_same

import antics
from antics.config import gin_files
from antics.config.request import Request
from antics.runs.checkpoints import stored_steps
from antics.runs.storage import open_storage
from antics.training.starting import assembly


def test_a_run_folder_has_all_its_parts(shared_run):
    result = json.loads((shared_run / "result.json").read_text())
    assert 1000 <= result["env_steps"] < 1100
    assert result["steps_per_second"] > 0
    assert json.loads((shared_run / "run.json").read_text())["env_id"] == "Pendulum-v1"
    assert curve(shared_run, "eval", "episode/mean_length")[-1] == (result["env_steps"], 200)
    tags = {tag.rpartition("/")[2] for tag in tensorboard(shared_run, "train").Tags()["tensors"]}
    assert tags >= {"mean_score", "mean_length", "kl_change", "penalty", "kl_cutoff", "actions"}
    (log,) = (shared_run / "logs").iterdir()
    for line in (
        "Start a new run",
        "return and value",
        "normalized advantage",
        "policy loss",
        "value loss",
    ):
        assert line in log.read_text()


def test_the_stored_config_alone_repeats_a_run_with_a_chosen_seed(tmp_path):
    unseeded = [flag for flag in QUICK if flag != "--seed=1"]
    rate = bind("RATE=0.01", "PPO.learning_rate=%RATE", "Env.max_episode_steps=10")
    call("train", f"--root_dir={tmp_path}/a", *unseeded, *rate, "--steps=100").expect(0)
    call("train", f"--root_dir={tmp_path}/b", f"--gin_file={tmp_path}/a/config.gin").expect(0)
    assert_same(learnt(tmp_path / "a"), learnt(tmp_path / "b"), tolerance=1e-5)


def test_a_terminal_gets_a_bar_and_the_details_go_to_the_log(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (20, 100))
    with open(ours, "rb", 0) as screen, open(theirs, "w") as terminal:
        with contextlib.redirect_stderr(terminal):
            train(tmp_path, "Machine.verbose=False", "Env.max_episode_steps=10", steps=300)
        terminal.flush()
        os.set_blocking(ours, False)
        shown = screen.read().decode(errors="replace")
    assert re.search(r"\d+%\|.*\| .*300, return -[\d.e+]+, .*steps/s, [\d:]+ left", shown)
    assert "kl change" not in shown
    assert "kl change" in next((tmp_path / "logs").iterdir()).read_text()


def test_the_reference_of_2017_logs_what_it_logged(tmp_path):
    scaled_down = bind(
        *("Env.max_episode_steps=10", "Episodes.count=6", "Env.count=3", "PPO.epochs=5"),
        *("Evaluation.every=100", "Evaluation.steps=70", "Machine.workers=0"),
    )
    arguments = f"--root_dir={tmp_path}", "--gin_file=ppo_kl_ant_2017", "--steps=400", "--seed=0"
    log = call("train", *arguments, *scaled_down).expect(0).err
    assert "Graph contains 52717 trainable variables." in log
    assert "Not scaling the infinite range" in log
    assert re.findall(r"Phase (.*)\.", log)[:4] == [
        "train (phase step 0, global step 0)",
        "eval (phase step 0, global step 100)",
        "train (phase step 100, global step 170)",
        "eval (phase step 70, global step 270)",
    ]
    updates = np.float64(re.findall(r"current penalty: \[(.*)\]\n.*kl change: \[(.*)\]", log))
    assert len(updates) >= 6
    for (penalty, kl), (following, _) in itertools.pairwise(updates):
        assert following == pytest.approx(
            penalty * 1.5 ** (int(kl > 0.013) - int(kl < 0.007)), 1e-4
        )


@pytest.mark.parametrize("name", gin_files.shipped_experiments())
def test_every_shipped_experiment_builds_and_uses_all_its_settings(name, tmp_path, finished_run):
    (copy := tmp_path / "copy.gin").write_text((gin_files.SHIPPED / f"{name}.gin").read_text())
    params = ["Machine.workers=0", "Env.count=1"]
    params += ["Experiment.dataset='read later'"] * ("@Offline" in copy.read_text())
    params += [f"Experiment.teacher='{finished_run}'"] * ("@Distill" in copy.read_text())
    assert assembly.check(Request([str(copy)], params), 1) is None


@pytest.mark.compiled
def test_cartpole_is_learnt_and_the_run_stops_at_its_score(tmp_path):
    bindings = ["Experiment.stop_at_score=400", "Evaluation.every=5000", "Machine.workers=0"]
    result = antics.train(tmp_path, gin_files="ppo_cartpole", gin_params=bindings, seed=0)
    assert result["evaluation"]["return_mean"] >= 400
    assert result["env_steps"] < 60_000


def test_the_settings_of_rl_games_run_on_envpool(tmp_path):
    small = bind(
        "Env.count=4", "Rollouts.horizon=16", "PPO.minibatch_size=32", "Env.max_episode_steps=20"
    )
    outcome = call(
        "train", f"--root_dir={tmp_path}", "--gin_file=ppo_envpool_ant", "--steps=200", *small
    )
    outcome.expect(0)
    assert "with inference" in next((tmp_path / "logs").iterdir()).read_text()
    powers = np.log(
        [rate / 3e-4 for _, rate in curve(tmp_path, "train", "update/learning_rate")]
    ) / np.log(1.5)
    assert powers.any()
    np.testing.assert_allclose(powers, np.rint(powers), atol=1e-3)
    assert curve(tmp_path, "train", "speed/collection")


def test_success_rates_and_other_infos_reach_the_summaries(tmp_path):
    arguments = (
        "--gin_file=a2c_panda_reach",
        "--steps=60",
        *bind("Evaluation.episodes=1", "Env.count=1", "Machine.workers=0"),
    )
    assert (
        "success_rate" in call("train", f"--root_dir={tmp_path}", *arguments).json()["evaluation"]
    )
    assert curve(tmp_path, "train", "episode/success_rate")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("nan_observation", "Env 0 returned a non-finite observation at step 60"),
        ("huge_reward", "The loss became"),
    ],
)
def test_non_finite_numbers_never_reach_a_checkpoint(tmp_path, mistake, words):
    careless = "--env=toy_envs:Careless-v0", *bind(f"Env.kwargs={ {'mistake': mistake, 'at': 60} }")
    call("train", f"--root_dir={tmp_path}", *QUICK, *careless).expect(1, words)
    for step in stored_steps(open_storage(tmp_path)):
        assert all(np.isfinite(array).all() for array in learnt(tmp_path, step).values())
    assert words in (tmp_path / "failure.json").read_text()
    assert not (tmp_path / "result.json").exists()
