"""Curricula, metrics from `info`, and the warnings that name a cause."""

import numpy as np
import pytest
from helpers import Process, bind, call, checkpoint, curve, learnt, train, wait_until
from scripted import assert_same

import antics
from antics.config import reference
from antics.envs import BatchedEnvironment, Env
from antics.envs.backends.registry import make_batch

LADDER = [
    *("--gin_file=ppo_cartpole", "--env=steered_envs:Ladder-v0", "--seed=0", "--steps=12000"),
    *bind("Machine.workers=0", "Rollouts.horizon=16", "Mlp.sizes=(8,)", "PPO.learning_rate=1e-2"),
    *bind("Evaluation.every=6000", "Env.log_info=['rungs']"),
]
BY_SCORE = bind(
    "Experiment.callbacks=[@Curriculum()]",
    *("Curriculum.attribute='rungs'", "Curriculum.levels=[1, 3, 6, 12]", "Curriculum.score=0.7"),
)
WARNINGS = "are constant", "relies on its noise", "at their bounds", "collapsed", "explains nothing"


def test_a_curriculum_solves_what_is_too_hard_without_and_is_exact_after_a_kill(tmp_path):
    plain = call("train", f"--root_dir={tmp_path}/plain", *LADDER).expect(0, "are constant")
    assert plain.json()["evaluation"]["return_mean"] == 0

    whole = call("train", f"--root_dir={tmp_path}/whole", *LADDER, *BY_SCORE)
    assert whole.json()["evaluation"]["return_mean"] == 1
    assert whole.json()["evaluation"]["info/rungs"] == 12
    assert sorted({rungs for _, rungs in curve(tmp_path / "whole", "train", "env/rungs")}) == [
        1,
        3,
        6,
        12,
    ]
    assert [words for words in WARNINGS if words in whole.err] == []

    root = tmp_path / "killed"
    command = "train", f"--root_dir={root}", *LADDER, *BY_SCORE
    with Process(*command, *bind("Machine.checkpoint_seconds=1e-3")) as first:
        wait_until(lambda: len(list(root.glob("checkpoints/step-*.npz"))) > 2 or first.popen.poll())
    assert 0 < checkpoint(root).progress.steps < 12000
    assert "not exact" not in call(*command).expect(0, "Resume").err
    assert_same(learnt(root), learnt(tmp_path / "whole"))


def test_a_schedule_follows_progress_and_evaluation_may_follow_it(tmp_path, without_xla):
    settings = "Curriculum.attribute='g'", "Curriculum.schedule=[(0, 0), (1, 1000)]"
    train(
        tmp_path,
        "Experiment.callbacks=[@Curriculum()]",
        *settings,
        "Curriculum.evaluation=True",
        steps=500,
    )
    assert curve(tmp_path, "train", "env/g") == [
        (steps, 2 * steps) for steps in range(100, 600, 100)
    ]
    assert checkpoint(tmp_path).progress.eval_env_attributes == {"g": 1000}


def test_an_attribute_survives_a_worker_s_restart_and_a_wrong_one_is_named(tmp_path):
    env = Env("steered_envs:Ladder-v0", 1, {"dies_once": f"{tmp_path}/died"}, log_info=["rungs"])
    with BatchedEnvironment(env, workers=1, seed=0) as opened:
        with pytest.raises(antics.ConfigError, match="Did you mean 'rungs'"):
            opened.simulation.set_attributes({"rung": 3})
        opened.simulation.set_attributes({"rungs": 3})
        for _ in range(9):
            opened.step([0])
        assert {each.info["rungs"] for each in opened.episodes.take_finished()} == {3}
    assert (tmp_path / "died").exists()


def test_a_nested_key_of_info_is_summed_averaged_and_kept():
    keys = dict.fromkeys(("log_info", "log_info_sum", "log_info_mean"), ("climb/height",))
    batch = make_batch(Env("steered_envs:Ladder-v0", **keys), 1)
    steps = batch.reset([0])
    for _ in range(2 * 12 + 1):  # Two episodes, and the reset between them.
        steps = batch.step(steps.rows["observation"])
    assert steps.infos[0] == {"climb/height": 12, "sum/climb/height": 78, "mean/climb/height": 6.5}


@pytest.mark.parametrize(
    ("fault", "binding", "words"),
    [
        ("random", "PolicyHead.initial_log_std=-6", {"collapsed", "explains nothing"}),
        ("more", "PPO.learning_rate=0.1", {"at their bounds"}),
        ("jitter", "PolicyHead.initial_log_std=-3", {"relies on its noise"}),
    ],
)
def test_a_warning_names_the_cause(fault, binding, words, tmp_path, capsys, without_xla):
    settings = "PPO.learning_rate=0.03", "PPO.objective=@ClippedRatio()", "PPO.gae_lambda=1"
    env = f"Env.kwargs={{'fault': '{fault}'}}"
    train(tmp_path, *settings, binding, env, env="steered_envs:Bandit-v0", steps=3000)
    log = capsys.readouterr().err
    assert {each: log.count(each) for each in words} == dict.fromkeys(words, 1)


def test_a_healthy_run_is_quiet_and_its_log_short(tmp_path):
    flags = "--gin_file=ppo_kl_pendulum", "--steps=60000", "--seed=0", *bind("Machine.workers=0")
    outcome = call("train", f"--root_dir={tmp_path}", *flags).expect(0, "kl change", "is spent")
    stored = "".join(each.read_text() for each in (tmp_path / "logs").iterdir())
    assert " W " not in outcome.err
    assert outcome.err.count("kl change") <= 1 + outcome.json()["seconds"] / 20
    assert stored.count("kl change") == np.ceil(60000 / 2038)


def test_every_setting_has_a_default_and_a_meaning():
    assert "PPO.epochs = 10\n    Passes over the rollout." in call("settings", "PPO").expect(0).out
    assert "Hindsight" in call("settings").expect(0).out
    call("settings", "PPO.epoch").expect(2, "Did you mean 'epochs'?")
    listed = [(name, each) for name in reference.names() for each in reference.settings(name)]
    assert [f"{name}.{each.name}" for name, each in listed if not each.meaning] == []
