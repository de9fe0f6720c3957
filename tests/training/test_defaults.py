"""The experiments `ppo` and `sac`, which are for any env."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from helpers import bind, call, curve, learnt

from antics.base import gin_text
from antics.envs.batch import Task
from antics.envs.spaces import ActionMask
from antics.training.choices import Findings, choose

VECTOR = Box(-1, 1, (3,))
SMALL = [*bind("Machine.workers=0", "Evaluation.episodes=1"), "--seed=0"]


def chosen(observation=VECTOR, action=VECTOR, limit=1000, count=None):
    choices = choose(Findings(Task(observation, action, limit), step_seconds=1), count)
    return {key: value for choice in choices for key, value in choice.settings.items()}


def stored(root):
    return gin_text.values((root / "config.gin").read_text())


@pytest.mark.parametrize(
    ("space", "is_image"),
    [
        (Box(0, 255, (84, 84, 3), np.uint8), True),
        (Box(0, 1, (4, 10, 10), bool), True),
        (Box(0, 255, (64, 64), np.uint8), True),
        (Dict(camera=Box(0, 1, (3, 32, 32)), arm=VECTOR), True),
        (Box(0, 1, (3, 3, 2), np.int8), False),
        (Box(-1, 1, (30, 20)), False),
    ],
)
def test_only_an_image_gets_convolutions(space, is_image):
    assert (chosen(space).get("PPO.policy_network") == "@Cnn") == is_image


@pytest.mark.parametrize(("limit", "discount"), [(1, 0.9), (20, 0.95), (500, 0.99), (None, 0.99)])
def test_the_discount_follows_the_time_limit(limit, discount):
    assert float(chosen(limit=limit)["PPO.discount"]) == discount


def test_in_long_episodes_the_discount_rises():
    assert chosen(limit=1000)["PPO.discount"] == "[(0.1, 0.99), (0.6, 0.997)]"


def test_an_update_keeps_its_size_with_other_numbers_of_envs():
    assert chosen(count=4)["Rollouts.horizon"] == "256"
    masked = Dict(observation=VECTOR, action_mask=ActionMask(2))
    assert chosen(masked, Discrete(2))["Env.action_mask"] == "True"


def test_its_choices_are_printed_stored_and_overridden(tmp_path):
    flags = f"--root_dir={tmp_path}", "--env=Pendulum-v1", *SMALL
    own = bind("PPO.discount=0.5", "Env.count=2", "Rollouts.horizon=4")
    outcome = call("train", *flags, *own, "--steps=1").expect(0, "PPO.noise_correlation = 0.8")
    assert "PPO.discount" not in outcome.err
    config = stored(tmp_path)
    assert (config["PPO.discount"], config["PPO.noise_correlation"]) == (0.5, 0.8)
    assert not config["Experiment.suit_env"]
    for command in (flags, [*flags, "--gin_file=ppo"]):
        call("train", *command, *own, "--steps=9").expect(0, "Resume")


@pytest.mark.compiled
@pytest.mark.parametrize(("env", "opponent"), [("tictactoe", "self"), ("simple_spread", None)])
def test_it_tells_a_contest_from_a_team(env, opponent, tmp_path):
    small = bind("Env.count=2", "Rollouts.horizon=2")
    flags = f"--root_dir={tmp_path}", f"--env=pettingzoo/{env}", "--steps=1"
    call("train", *flags, *SMALL, *small).expect(0)
    assert stored(tmp_path)["Env.opponent"] == opponent


@pytest.mark.parametrize(("length", "epochs"), [(30, 6), (None, 4)])
def test_a_body_that_can_fall_gets_larger_updates(length, epochs, tmp_path):
    small = bind("Env.count=2", "Rollouts.horizon=2", f"Env.kwargs={{'lengths': [{length}]}}")
    flags = f"--root_dir={tmp_path}", "--env=toy_envs:TwoMotors-v0", "--steps=1"
    call("train", *flags, *SMALL, *small).expect(0)
    assert stored(tmp_path)["PPO.epochs"] == epochs


@pytest.mark.parametrize(("env", "every"), [("Thrifty-v0", 300), ("TwoMotors-v0", None)])
def test_only_a_body_whose_rewards_vary_is_restarted(env, every, tmp_path):
    small = bind("Env.count=2", "Rollouts.horizon=2")
    flags = f"--root_dir={tmp_path}", f"--env=toy_envs:{env}", "--steps=1"
    call("train", *flags, *SMALL, *small).expect(0)
    assert stored(tmp_path)["Rollouts.restart_every"] == every


def test_envs_that_may_not_reset_singly_are_not_restarted():
    task = Task(VECTOR, VECTOR, 1000, resets_singly=False)
    choices = choose(Findings(task, step_seconds=1, has_dense_rewards=True))
    assert not any("Rollouts.restart_every" in choice.settings for choice in choices)


@pytest.mark.parametrize(("until", "episodes"), [(1, {1}), (0.1, {2})])
def test_all_envs_play_whole_episodes_once_the_restarts_end(until, episodes, tmp_path):
    """An episode takes 9 rows with its reset, so each whole one ends once in a rollout."""
    restarts = bind("Rollouts.restart_every=3", f"Rollouts.restart_until={until}")
    small = bind("Env.count=2", "Rollouts.horizon=9", "Env.max_episode_steps=8")
    flags = f"--root_dir={tmp_path}", "--env=toy_envs:Thrifty-v0", "--steps=100"
    call("train", *flags, *SMALL, *small, *restarts, *bind("Experiment.log_every=1")).expect(0)
    counts = [count for _, count in curve(tmp_path, "train", "episode/count")]
    assert set(counts[-2:]) == episodes


@pytest.mark.parametrize(("env", "correlation"), [("MountainCar-v0", 0.8), ("CartPole-v1", 0)])
def test_noise_lasts_where_random_actions_change_nothing(env, correlation, tmp_path):
    small = bind("Env.count=2", "Rollouts.horizon=2")
    call("train", f"--root_dir={tmp_path}", f"--env={env}", "--steps=1", *SMALL, *small).expect(0)
    assert stored(tmp_path)["PPO.noise_correlation"] == correlation


def test_another_agent_is_not_promised_the_choices_for_ppo(tmp_path):
    own = bind("Experiment.agent=@SAC", "Env.count=1", "Rollouts.horizon=2")
    outcome = call(
        "train", f"--root_dir={tmp_path}", "--env=Pendulum-v1", "--steps=1", *SMALL, *own
    )
    assert "PPO.discount" not in outcome.expect(0, "not PPO", "SAC.random_steps = 1000").err


def test_the_same_command_keeps_the_threads_that_were_chosen(tmp_path):
    small = bind("Env.count=1", "Rollouts.horizon=2", "Env.max_episode_steps=2")
    flags = f"--root_dir={tmp_path}", "--gin_file=ppo", "--env=MinAtar/Breakout", *SMALL, *small
    for steps in (1, 4):
        call("train", *flags, f"--steps={steps}").expect(0)
        assert stored(tmp_path)["Machine.threads"] is None


def test_sac_learns_the_same_from_rewards_of_any_size(tmp_path):
    small = bind("SAC.random_steps=64", "Mlp.sizes=(8,)", "SAC.batch_size=16")
    weights = []
    for scale in (1, 1024):
        root = tmp_path / str(scale)
        flags = "--gin_file=sac", "--steps=128", *bind(f"SAC.reward_scale={scale}")
        call("train", f"--root_dir={root}", *flags, *SMALL, *small).expect(0)
        weights.append(learnt(root)["model/critics/0/body/dense/kernel"])
    np.testing.assert_allclose(*weights, atol=1e-5)
