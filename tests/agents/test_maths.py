"""Distributions, losses, optimizers and schedules, against values worked out apart from them."""

import math

import numpy as np
import pytest
from scripted import tf

from antics.agents import ClippedRatio, KLAdaptiveRate, KLPenalty
from antics.agents.maths import losses
from antics.agents.maths.bins import Bins
from antics.agents.maths.distributions import Categorical, Gaussian, SquashedGaussian
from antics.agents.maths.moments import Moments
from antics.agents.maths.returns import likely_range
from antics.agents.maths.schedules import value_at
from antics.agents.maths.solvers import conjugate_gradient
from antics.agents.optimizing.optimizers import Muon, Optimizer, RMSprop

pytestmark = pytest.mark.quick


def floats(values):
    return tf.constant(values, tf.float32)


def test_gaussian():
    narrow, wide = Gaussian(floats([0]), floats([0])), Gaussian(floats([1]), floats([math.log(2)]))
    assert float(wide.log_prob(floats([3]))) == pytest.approx(-2.112086)
    assert float(wide.entropy()) == pytest.approx(2.112086)
    assert float(narrow.kl(wide)) == pytest.approx(math.log(2) + 2 / 8 - 0.5)


def test_squashed_gaussian_has_the_density_of_its_samples():
    sample, log_prob = SquashedGaussian(floats([0]), floats([0])).sample_and_log_prob(floats([1]))
    assert float(sample[0]) == pytest.approx(math.tanh(1))
    assert float(log_prob) == pytest.approx(-1.418939 - math.log(1 - math.tanh(1) ** 2), abs=1e-5)
    assert np.isfinite(
        SquashedGaussian(floats([50]), floats([0])).sample_and_log_prob(floats([0]))[1]
    )


def test_categorical():
    skewed, even = (Categorical(tf.math.log(floats([p]))) for p in ([0.25, 0.75], [0.5, 0.5]))
    assert float(skewed.entropy()) == pytest.approx(0.562335)
    assert float(skewed.kl(even)) == pytest.approx(0.130812, abs=1e-6)
    noise = floats(np.random.default_rng(0).normal(size=(20_000, 1)))
    assert skewed.sample(noise).numpy().mean() == pytest.approx(0.75, abs=0.01)


def test_the_kl_loss_cuts_off_each_episode_by_its_own_mean():
    ratio, advantage = floats([[1, 2], [1, 9]]), floats([[1, 1], [-1, 9]])
    kl, mask = floats([[0, 0.02], [0.05, 9]]), floats([[1, 1], [1, 0]])
    loss, metrics = KLPenalty(target=0.01).loss(ratio, advantage, kl, mask)
    of_two_steps, of_one_step = -1.5 + 0.01, 1 + 0.05 + 1000 * 0.03**2
    assert float(loss) == pytest.approx((2 * of_two_steps + of_one_step) / 3, 1e-5)
    assert metrics["policy/kl_cutoff"] == 1


def test_a_step_of_a_short_episode_counts_no_more_than_one_of_a_long_episode():
    mask = floats([[1, 1, 1], [1, 0, 0]])
    ratio = tf.Variable(mask)
    with tf.GradientTape() as tape:
        loss, _ = KLPenalty().loss(ratio, advantage=mask, kl=0 * mask, mask=mask)
    np.testing.assert_allclose(tape.gradient(loss, ratio), -mask / 4, rtol=1e-6)


@pytest.mark.parametrize(("penalty", "price"), [(3, 3), (20, 5)])
def test_the_brake_caps_the_price(penalty, price):
    objective, one = KLPenalty(initial_penalty=penalty, brake_at=5), floats([[1]])
    loss, _ = objective.loss(one, 0 * one, 0.01 * one, one)
    assert float(loss) == pytest.approx(0.01 * price)


def test_the_penalty_follows_the_logged_run_of_2017():
    objective = KLPenalty(target=0.01, least_penalty=1e-6)
    changes = [0.010649, 0.005135, 0.010193, 0.006354, 0.004597, 0.008654, 0.008256]
    going_in = [float(objective.adapt(floats(kl))["policy/penalty"]) for kl in changes]
    np.testing.assert_allclose(
        going_in, [1, 1, 0.666667, 0.666667, 0.444444, 0.296296, 0.296296], 1e-5
    )


@pytest.mark.parametrize(("before", "after", "factor"), [(0, 0.1, 1.5), (0.1, 0, 1 / 1.5)])
def test_the_penalty_recovers_from_either_extreme(before, after, factor):
    objective = KLPenalty(target=0.01, least_penalty=1e-6)
    for _ in range(1000):
        objective.adapt(floats(before))
    extreme = float(objective.penalty)
    objective.adapt(floats(after))
    assert 0 < extreme < math.inf
    assert float(objective.penalty) == pytest.approx(extreme * factor)


def test_the_clipped_objective_keeps_the_worse_of_the_two():
    ratio, advantage, ones = floats([[1.5, 0.5, 1.5]]), floats([[1, -1, -1]]), tf.ones([1, 3])
    loss, _ = ClippedRatio(0.2).loss(ratio, advantage, ones, ones)
    assert float(loss) == pytest.approx(-(1.2 - 0.8 - 1.5) / 3)
    assert float(ClippedRatio(0.2, smooth=True).clamp(floats(0.8))) == pytest.approx(0.847681)


def test_value_and_bounds_losses():
    errors = losses.value_error(floats([1, -1]), floats([1, 1]), floats([0, 0]), 0.2)
    np.testing.assert_allclose(errors, [0.64, 4], 1e-6)
    assert float(losses.bounds_excess(floats([1.6, -2.1, 1]))) == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("rate", "kl", "expected"),
    [
        (3e-4, 0.017, 2e-4),
        (3e-4, 0.003, 4.5e-4),
        (3e-4, 0.01, 3e-4),
        (1e-6, 1, 1e-6),
        (9e-3, 0, 1e-2),
    ],
)
def test_the_kl_steers_the_rate(rate, kl, expected):
    assert float(KLAdaptiveRate().next_rate(floats(rate), floats(kl))) == pytest.approx(expected)


def test_rmsprop_has_epsilon_outside_the_root():
    weight = tf.Variable(0.0)
    optimizer = Optimizer(RMSprop, {}, other_variables={"weight": weight})
    optimizer.learning_rate.assign(1.0)
    optimizer.apply([floats(1e-4)])
    assert float(weight) == pytest.approx(-1e-4 / (1e-5 + 1e-5), 1e-5)


def test_muon_evens_out_a_matrix_and_leaves_a_vector_to_adam():
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(size, 16)))[0] for size in (25, 16))
    matrix, vector = tf.Variable(tf.zeros([25, 16])), tf.Variable([0.0, 0.0])
    optimizer = Optimizer(Muon, {}, other_variables={"matrix": matrix, "vector": vector})
    optimizer.learning_rate.assign(0.5)
    optimizer.apply([floats(left * np.geomspace(1, 20, 16) @ right.T), floats([3, -0.1])])
    # Rate 0.5, scale 0.4 and √25 multiply to 1. The iteration evens them out only roughly.
    found = -left.T @ matrix.numpy() @ right
    np.testing.assert_allclose(found, np.diag(np.diag(found)), atol=1e-3)
    assert 0.65 < np.diag(found).min() <= np.diag(found).max() < 1.25
    np.testing.assert_allclose(vector, [-0.5, 0.5], 1e-3)


def test_schedules_are_flat_outside_their_points():
    found = [float(value_at([(0.25, 4), (0.5, 0)], floats(at))) for at in (0, 0.25, 0.375, 0.9)]
    assert found == [4, 4, 2, 0]


def test_conjugate_gradient_solves_a_small_system():
    matrix = floats([[4, 1], [1, 3]])
    solution = conjugate_gradient(lambda x: tf.linalg.matvec(matrix, x), floats([1, 2]), 25)
    np.testing.assert_allclose(solution, [1 / 11, 7 / 11], 1e-5)


def test_a_target_s_histogram_is_a_gaussian_whose_tails_go_to_the_end_bins():
    bins = Bins(count=3, limit=1.0)
    histograms = bins.histogram(tf.constant([0.0, 9.0]))
    tail = 0.25249  # Of a Gaussian, beyond 0.5 / 0.75 deviations.
    np.testing.assert_allclose(histograms, [[tail, 1 - 2 * tail, tail], [0, 0, 1]], atol=1e-5)
    logits = tf.math.log([[0.5, 0.25, 0.25]])
    np.testing.assert_allclose(bins.mean(logits), [-0.25], atol=1e-6)
    np.testing.assert_allclose(bins.cross_entropy(logits, tf.constant([9.0])), [np.log(4)], 1e-5)


def test_the_likely_range_of_returns_covers_steady_rewards_and_rare_ones():
    steady, rare = tf.fill([100], 3.0), tf.one_hot(0, 10_000) * -50
    assert float(likely_range(steady, tf.constant(0.9))) == pytest.approx(2 * 30)
    assert float(likely_range(rare, tf.constant(0.9))) == pytest.approx(2 * 50)


def test_advantages_that_are_only_noise_are_not_blown_up():
    noise = tf.constant([0.01, -0.01])
    moments = Moments.of(noise, tf.ones(2))
    np.testing.assert_allclose(moments.standardize(noise), [1, -1], 1e-4)
    np.testing.assert_allclose(moments.standardize(noise, least_deviation=0.5), [0.02, -0.02], 1e-4)


@pytest.mark.parametrize(("progress", "least"), [(0.1, 0), (0.3, 0.5), (0.9, 1)])
def test_the_floor_of_the_advantages_follows_its_schedule(progress, least):
    objective = KLPenalty(advantage_floor=[(0.2, 0), (0.4, 0.1)])
    deviation = objective.least_deviation(narrowing=floats(10), progress=floats(progress))
    assert float(deviation) == pytest.approx(least)
