"""After any interruption, a run ends with the very weights that it would have had."""

import os

import pytest
import toy_callbacks
from helpers import QUICK, bind, call, checkpoint, curve, learnt
from scripted import assert_same

from antics.runs.checkpoints import name_of

SMALL = ["--seed=3", *bind("Mlp.sizes=(8,)", "Evaluation.episodes=1", "Evaluation.every=250")]
SMALL += bind("Env.max_episode_steps=37", "Machine.workers=0", "Experiment.log_every=90")
RUNS = {
    "ppo": [
        "--gin_file=ppo_cartpole",
        *bind("Env.count=3", "Rollouts.horizon=20", "PPO.normalize_rewards='returns'"),
        *bind("Evaluation.deterministic=False", "Machine.workers=2"),
    ],
    "sac": [
        *("--gin_file=sac_ant", "--env=Pendulum-v1"),
        *bind("Env.count=3", "SAC.random_steps=150", "SAC.replay_capacity=240"),
        *bind("SAC.batch_size=8", "SAC.noise_correlation=0.5", "SAC.updates_per_step=0.1"),
    ],
    "dqn": [
        *("--gin_file=dqn_cartpole", "--env=memory_envs:Doors-v0"),
        *bind("Env.count=3", "Rollouts.horizon=10", "Env.action_mask=True", "DQN.frame_stack=2"),
        *bind("DQN.random_steps=50", "DQN.replay_capacity=240", "DQN.batch_size=8"),
        *bind("DQN.priorities=@Prioritized()", "DQN.updates_per_step=0.1"),
    ],
    "ant": [
        "--gin_file=ppo_kl_ant",
        *bind("Env.count=9", "Rollouts.horizon=8", "Rollouts.restart_every=14", "PPO.epochs=2"),
        *bind("Rollouts.restart_until=0.4"),
    ],
    "episodes": [
        *("--gin_file=ppo_kl_ant_2017", "--env=CartPole-v1"),
        *bind("Env.count=3", "Episodes.count=2", "PPO.epochs=2", "Evaluation.steps=None"),
    ],
}


# With XLA, test_resume.py has a case of PPO, and this has one of a replay.
@pytest.mark.parametrize(
    "name", ["ppo", "sac", pytest.param("dqn", marks=pytest.mark.compiled), "ant", "episodes"]
)
def test_an_interrupted_run_ends_bit_identical(tmp_path, monkeypatch, name):
    def train(root):
        flags = *SMALL, *RUNS[name]
        wrapper = bind("Experiment.callbacks=[@toy_callbacks.InterruptSoon()]")
        return call("train", f"--root_dir={root}", *flags, "--steps=500", *wrapper)

    whole, cut = tmp_path / "whole", tmp_path / "cut"
    train(whole).expect(0)
    for step in (100, 280):  # In mid-rollout, when the envs have gone on past the last update.
        monkeypatch.setattr(toy_callbacks.InterruptSoon, "at", step)
        assert "not exact" not in train(cut).expect(75).err
    monkeypatch.setattr(toy_callbacks.InterruptSoon, "at", None)
    os.remove(cut / name_of(checkpoint(cut).progress.steps))  # As if that had been SIGKILL.
    assert "not exact" not in train(cut).expect(0, "Resume the run").err
    assert_same(learnt(cut), learnt(whole))
    for phase in ("train", "eval")[: 1 if name == "ant" else 2]:
        assert curve(cut, phase, "episode/mean_score") == curve(whole, phase, "episode/mean_score")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--env=odd_envs:Unseeded-v0"], "does not repeat"),
        (["--allow_config_change"], "led the envs elsewhere"),
        (bind("Machine.replay_seconds=0"), "Machine.replay_seconds"),
    ],
)
def test_episodes_that_cannot_be_played_again_start_afresh_with_one_line(tmp_path, flags, reason):
    command = "train", f"--root_dir={tmp_path}", *QUICK, *flags
    other_physics = bind("Env.kwargs={'g': 5}") if "--allow_config_change" in flags else []
    call(*command, "--steps=1", *other_physics).expect(0)
    assert call(*command, "--steps=150").expect(0, reason).err.count("not exact") == 1
