"""Attributes in workers, metrics from `info`, the log, and the warnings that name a cause."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import QUICK, bind, call

import antics
from antics.config import reference
from antics.envs import BatchedEnvironment, Env
from antics.envs.backends.registry import make_batch
from antics.runs.checkpoints import Progress
from antics.training.reporting.diagnosis import Diagnosis

WARNINGS = "are constant", "relies on its noise", "at their bounds", "collapsed", "explains nothing"


def test_an_attribute_survives_a_worker_s_restart_and_a_wrong_one_is_named(tmp_path):
    env = Env("steered_envs:Ladder-v0", 1, {"dies_once": f"{tmp_path}/died"}, log_info=["rungs"])
    with BatchedEnvironment(env, workers=1, seed=0) as opened:
        with pytest.raises(antics.ConfigError, match="Did you mean 'rungs'"):
            opened.simulation.set_attributes({"rung": 3})
        assert not opened.simulation.batch.attribute_is_float("rungs")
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
    nested = {"climb/height": 12, "sum/climb/height": 78, "mean/climb/height": 6.5}
    assert steps.infos[0] == nested | {"rungs": 12}


def diagnose(last_score=10, spread=1, entropy=1, explained=0.9, evaluated=10, action=0.5):
    """Shows a `Diagnosis` a run of one bounded action, whose score goes from 0 to `last_score`."""
    diagnosis = Diagnosis(evaluates_alike=True)
    for score in np.linspace(0, last_score, 30):
        episodes = {"episode/count": 20, "episode/mean_score": score, "episode/std_score": spread}
        learning = {"policy/entropy": entropy, "value/explained_variance": explained}
        diagnosis.note(episodes | learning)
    actions = SimpleNamespace(closed=np.array([True]), is_discrete=False)
    run = SimpleNamespace(
        agent=SimpleNamespace(actions=actions), progress=Progress(), steps=1, budget=10
    )
    experience = SimpleNamespace(
        next_step_type=np.ones((1, 8)),
        reward=spread * np.arange(8)[None],
        policy_info={"sample": np.full((1, 8, 1), action)},
    )
    for _ in range(2):
        diagnosis.warn(run, {"return_mean": evaluated, "return_std": 0, "episodes": 4}, experience)


@pytest.mark.parametrize(
    ("symptoms", "expected"),
    [
        ({}, []),
        ({"last_score": 0, "spread": 0, "explained": 0}, ["are constant"]),
        ({"evaluated": 1}, ["relies on its noise"]),
        ({"action": -1}, ["at their bounds"]),
        ({"entropy": -4}, ["collapsed"]),
        ({"last_score": 0, "explained": 0}, ["explains nothing"]),
        ({"explained": 0}, []),  # The score has risen all the same.
    ],
)
def test_a_warning_names_the_cause_once(symptoms, expected, caplog):
    diagnose(**symptoms)
    assert [words for line in caplog.messages for words in WARNINGS if words in line] == expected


def test_the_console_is_brief_and_the_stored_log_whole(tmp_path):
    flags = "--env=steered_envs:Breeze-v0", *bind("Machine.verbose=False")
    outcome = call("train", f"--root_dir={tmp_path}", *QUICK, *flags).expect(0, "is spent")
    stored = "".join(each.read_text() for each in (tmp_path / "logs").iterdir())
    assert [words for words in WARNINGS if words in outcome.err] == ["are constant"]
    assert 1 <= outcome.err.count("kl change") <= 1 + outcome.json()["seconds"] / 20
    assert stored.count("kl change") == 11  # A rollout has 100 rows, of which some are resets.


def test_the_log_names_the_device_and_why(shared_run):
    stored = "".join(each.read_text() for each in (shared_run / "logs").iterdir())
    assert "Compute on CPU:0, as networks without a Cnn" in stored


def test_a_missing_gpu_comes_with_how_to_install_cuda(tmp_path):
    from scripted import tf

    if tf.config.list_physical_devices("GPU"):
        pytest.skip("This machine has a GPU.")
    flags = f"--root_dir={tmp_path}", *QUICK, *bind("Machine.device='gpu'")
    call("train", *flags).expect(2, "tensorflow[and-cuda]")


def test_every_setting_has_a_default_and_a_meaning():
    assert "PPO.epochs = 10\n    Passes over the rollout." in call("settings", "PPO").expect(0).out
    assert "Hindsight" in call("settings").expect(0).out
    call("settings", "PPO.epoch").expect(2, "Did you mean 'epochs'?")
    listed = [(name, each) for name in reference.names() for each in reference.settings(name)]
    assert [f"{name}.{each.name}" for name, each in listed if not each.meaning] == []
