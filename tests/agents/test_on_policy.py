import dataclasses
import functools

import numpy as np
import pytest
from gymnasium import spaces
from scripted import assert_same, random_trajectory, specs, tf, trajectory, weights
from toy_envs import AnySpaces, Counter, box

from antics import ConfigError
from antics.agents import PPO, TRPO, KLPenalty, Mlp
from antics.agents.maths.tensors import flatten
from antics.agents.types import Inputs
from antics.envs import BatchedEnvironment, Env
from antics.training.reporting.reporter import update_lines
from antics.training.sources.driver import Driver

SMALL = dict.fromkeys(("policy_network", "value_network"), functools.partial(Mlp, (8,)))


def numbers(loss_info):
    return {tag: float(value) for tag, value in loss_info.extra.items()}


def test_a_large_step_logs_its_cutoffs_and_then_raises_the_penalty():
    def make(epochs):
        settings = {"minibatch_size": None, "learning_rate": 0.04, "normalize_observations": False}
        return PPO(
            *specs(), **SMALL, **settings, objective=KLPenalty(cutoff_weight=1), epochs=epochs
        )

    # The mean moves with the observation's size, so only the three far episodes are cut off.
    observations, samples = np.zeros((5, 7, 1), np.float32), np.tile([[1], [-1]], (5, 3, 1))
    observations[:3] = 10
    experience = trajectory(observations, 9 * samples[..., 0], [["terminated"] * 6] * 5, samples)
    agent, twin = make(epochs=2), make(epochs=1)
    inputs = Inputs(observations[:, 0])
    before = twin.actor(inputs)
    twin.train(experience)  # What the second epoch sees.
    over = before.kl(twin.actor(inputs)).numpy() > 0.02
    assert over.tolist() == [True, True, True, False, False]

    lines = update_lines(numbers(agent.train(experience)))
    assert lines.index("kl cutoff! [3]") < lines.index("increase penalty")
    assert "current penalty: [1]" in lines
    assert float(agent.objective.penalty) == 1.5


@pytest.mark.parametrize(("brake_at", "step"), [(None, 0.01), (30, 0.01), (5, 0.0025)])
def test_a_penalty_beyond_the_brake_shortens_the_step(brake_at, step):
    objective = KLPenalty(initial_penalty=20, brake_at=brake_at)
    settings = {"epochs": 1, "minibatch_size": None, "learning_rate": 0.01}
    agent = PPO(*specs(), **SMALL, **settings, objective=objective)
    observations, samples = np.zeros((5, 7, 1), np.float32), np.tile([[2], [0]], (5, 3, 1))
    agent.train(trajectory(observations, 9 * samples[..., 0], [["terminated"] * 6] * 5, samples))
    # Adam's first step is one learning rate long, whatever the gradient.
    assert abs(float(agent.actor.head.log_std[0])) == pytest.approx(step, rel=0.01)


def test_the_entropy_bonus_shrinks_with_the_advantages_and_returns_with_them():
    agent = PPO(*specs(), **SMALL, discount=0, learning_rate=0, entropy_weight=1)

    def share_of_bonus(reward):
        rewards = [[reward, -reward] * 2]
        got = numbers(agent.train(trajectory(np.zeros((1, 5, 1)), rewards, [["goes_on"] * 4])))
        return (got["loss/policy"] + got["loss/value"] - got["loss/total"]) / got["policy/entropy"]

    assert share_of_bonus(10) == pytest.approx(1, 1e-4)
    # The run's returns deviate by 7.0714, so the floor is 0.12 * (7.0714 - 0.1).
    assert share_of_bonus(0.1) == pytest.approx(0.1 / 0.83657, 1e-3)
    assert share_of_bonus(10) == pytest.approx(1, 1e-4)


def test_degenerate_batches_leave_finite_weights():
    agent = PPO(
        *specs(), **SMALL, minibatch_size=64, normalize_rewards="rewards", normalize_values=True
    )
    same = trajectory(np.zeros((1, 66, 1)), np.zeros((1, 65)), [["goes_on"] * 65])
    no_transitions = trajectory(np.zeros((1, 66, 1)), np.zeros((1, 65)), [["reset"] * 65])
    for experience in (no_transitions, same, random_trajectory(1, 65)):
        assert np.isfinite(agent.train(experience).loss)
        assert all(np.isfinite(array).all() for array in agent.snapshot().values())


def test_rows_that_are_no_transitions_change_nothing():
    agent = PPO(*specs(), **SMALL, minibatch_size=4, normalize_rewards="returns")
    start, results = agent.snapshot(), []
    for junk in (0, 1000):
        agent.restore(start)
        endings = [["goes_on", "terminated", "reset", "goes_on", "terminated"]]
        observations, samples = [[[1], [2], [junk], [3], [4], [5]]], [[[1], [-1], [junk], [0], [2]]]
        agent.train(trajectory(observations, [[1, 2, junk, 3, 4]], endings, samples))
        results.append(weights(agent))
    assert_same(*results)
    assert results[0]["model/observations/count"] == 4


def test_the_env_gets_clipped_actions_and_training_the_samples():
    @dataclasses.dataclass(eq=False, repr=False, kw_only=True)
    class Spy(PPO):
        def minibatch_loss(self, batch):
            loss = super().minibatch_loss(batch)
            log_ratio = loss.distribution.log_prob(batch.sample) - batch.old.log_prob(batch.sample)
            loss.metrics["ratio"] = tf.reduce_max(tf.exp(tf.abs(log_ratio)))
            loss.metrics["largest_sample"] = tf.reduce_max(batch.sample)
            return loss

    with BatchedEnvironment(Env(Counter, count=2), workers=0) as env:
        agent = Spy(env.time_step_spec(), env.action_spec(), **SMALL, epochs=1, learning_rate=0)
        experience = Driver(env, agent.collect_policy, 30).run()
    metrics = numbers(agent.train(experience))
    assert np.max(experience.action) == np.float32(0.2)
    assert metrics["largest_sample"] > 1
    assert metrics["ratio"] == pytest.approx(1)
    assert metrics["policy/kl_change"] == pytest.approx(0, abs=1e-9)  # The normalizer stood still.


def test_an_output_of_zero_is_the_middle_of_lopsided_bounds():
    assert PPO(*specs(low=0, high=10), **SMALL).policy.serve(tf.zeros([1, 1])).numpy() == 5


def test_infinite_bounds_are_left_open():
    decode = PPO(*specs(1, 2, low=["-inf", 0], high="inf"), **SMALL).actions
    assert decode(tf.constant([[-70.0, -3], [70, 3]])).numpy().tolist() == [[-70, 0], [70, 3]]


def test_a_checkpoint_that_does_not_fit_changes_nothing():
    agent = PPO(*specs(), **SMALL)
    before = agent.snapshot()
    with pytest.raises(
        ConfigError, match=r"model/observations/mean is \(2,\) there and \(1,\) here"
    ):
        agent.restore(PPO(*specs(2), **SMALL, seed=1).snapshot())
    assert_same(agent.snapshot(), before)


def test_trpo_steps_within_its_bound_and_stands_still_without_advantages():
    agent = TRPO(*specs(), **SMALL, epochs=1, normalize_advantages=False)
    before = weights(agent, "model/actor")
    metrics = numbers(
        agent.train(trajectory(np.zeros((2, 9, 1)), np.zeros((2, 8)), [["goes_on"] * 8] * 2))
    )
    assert metrics["policy/step_accepted"] == 0
    assert_same(weights(agent, "model/actor"), before)

    metrics = numbers(agent.train(random_trajectory(2, 8)))
    assert metrics["policy/gain"] > 0
    assert 0.004 < metrics["policy/kl_change"] <= 0.01


def test_trpo_restores_its_weights_when_every_try_is_rejected():
    class Overbold(TRPO):
        def _line_search(self, batch, step, old_gain):
            return super()._line_search(batch, 10 * step, old_gain)

    agent = Overbold(*specs(), **SMALL, epochs=1, line_search_tries=3)
    before = weights(agent, "model/actor")
    metrics = numbers(agent.train(random_trajectory(2, 8)))
    assert (metrics["policy/step_accepted"], metrics["policy/line_search_tries"]) == (0, 3)
    assert_same(weights(agent, "model/actor"), before)


@pytest.mark.parametrize("action_space", [spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])])
def test_trpo_multiplies_by_the_second_derivative_of_the_mean_kl(action_space):
    described = Env(functools.partial(AnySpaces, box(3), action_space), count=1)
    with BatchedEnvironment(described, workers=0) as env:
        agent = TRPO(env.time_step_spec(), env.action_spec(), **SMALL, damping=0.25)
    random, variables = np.random.default_rng(0), list(agent.actor.trainable)
    for variable in variables:
        variable.assign(random.normal(0, 0.5, variable.shape))
    inputs = Inputs(np.float32(random.normal(size=(5, 3))))
    mask = tf.constant([1.0, 1, 0, 1, 1])
    vector, old = np.float32(random.normal(size=len(flatten(variables)))), agent.actor(inputs)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            kl = tf.reduce_sum(old.kl(agent.actor(inputs)) * mask) / 4
        slope = tf.reduce_sum(flatten(inner.gradient(kl, variables)) * vector)
    expected = flatten(outer.gradient(slope, variables)) + 0.25 * vector
    np.testing.assert_allclose(agent._fisher_product(inputs, mask)(vector), expected, 1e-4, 1e-4)
