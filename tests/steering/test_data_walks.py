"""Envs whose episodes depend on more than their seeds, in ways that a few steps do not show."""

import contextlib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from antics import ConfigError
from antics.agents.optimizing.replicas import Replicas
from antics.envs import Env
from antics.envs.backends.registry import make_batch
from antics.envs.checking import data_order
from antics.envs.checking.check import check
from antics.training import evaluation
from antics.training.experiment import Evaluation, Machine
from antics.training.sources.players import RulePlayer


class Rows(gymnasium.Env):
    """Pays the next of its rows in each episode of one step."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, rows=range(97), shuffles=False, rewinds=False):
        self.rows = np.random.default_rng().permutation(rows) if shuffles else rows
        self.rewinds = rewinds
        self.position = -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0 if self.rewinds and seed is not None else self.next_position()
        return np.zeros(1, "f4"), {}

    def next_position(self):
        return self.position + 1

    def step(self, action):
        return np.zeros(1, "f4"), float(self.rows[self.position % len(self.rows)]), True, False, {}


class CountsOnItsClass(Rows):
    resets = 0

    def next_position(self):
        CountsOnItsClass.resets += 1
        return CountsOnItsClass.resets


class KeepsATally(CountsOnItsClass):
    def next_position(self):
        super().next_position()
        return self.position + 1


class Seeded(Rows):
    def next_position(self):
        return int(self.np_random.integers(97))


class SharesAList(Seeded):
    positions = [0]  # noqa: RUF012

    def next_position(self):
        self.positions[0] = super().next_position()

    def step(self, action):
        self.position = self.positions[0]
        return super().step(action)


@pytest.mark.parametrize("rewinds", [False, True])
@pytest.mark.parametrize(
    "kwargs", [{"rows": range(40), "shuffles": True}, {"rows": [0] * 30 + [1] * 10}]
)
def test_a_walk_is_noticed_in_a_long_series(kwargs, rewinds):
    batch = make_batch(Env(Rows, kwargs=kwargs | {"rewinds": rewinds}), 4)
    assert data_order.walks_through_data(batch, episodes=40)


@pytest.fixture
def open_evaluator():
    """Opens the envs for evaluation, with no policy to play on them."""

    def opened(make, sequential=None):
        env = Env(make, count=2)
        specs = make_batch(env, 1).task.describe()
        settings = Evaluation(episodes=10, sequential=sequential)
        evaluator = evaluation.Evaluator(
            RulePlayer(lambda _: 0), env, specs, settings, Machine(workers=0), 0, Replicas(), None
        )
        with contextlib.closing(evaluator):
            evaluator.open()
        return evaluator

    return opened


@pytest.mark.parametrize("sequential", [None, True])
def test_a_position_that_copies_share_is_refused(open_evaluator, sequential):
    with pytest.raises(ConfigError, match=r"share CountsOnItsClass\.resets"):
        open_evaluator(CountsOnItsClass, sequential)


def test_a_shared_counter_that_picks_no_rows_is_accepted(open_evaluator):
    assert open_evaluator(KeepsATally).described.count == 1


@pytest.mark.parametrize(("make", "is_told"), [(SharesAList, True), (Seeded, False), (Rows, False)])
def test_check_env_says_if_copies_disturb_each_other(make, is_told):
    assert ("disturb each other" in check(Env(make), steps=10).text()) == is_told


@pytest.mark.parametrize(("rows", "is_told"), [([0] * 20 + [1e9], False), ([1] * 20 + [1e9], True)])
def test_a_huge_reward_is_an_outlier_only_after_others(rows, is_told):
    assert ("far beyond" in check(Env(Rows, kwargs={"rows": rows}), steps=200).text()) == is_told
