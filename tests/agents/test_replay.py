import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import specs

from antics.agents import Hindsight
from antics.agents.data.replay import ReplayBuffer

GOAL_SPEC = dict.fromkeys(("achieved_goal", "desired_goal"), specs()[0].observation)
DESIRED = -50


def filled(*episodes, capacity=100, rewards=None, terminated=False):
    """Each episode is a list of achieved goals. A reset row follows it."""
    buffer, rewards = ReplayBuffer(capacity, 1, 2, 1), iter(rewards or [])
    for goals in episodes:
        for step, goal in enumerate(goals):
            is_reset = step == len(goals) - 1
            row = {
                "observation": [goal, DESIRED],
                "next_observation": [999 if is_reset else goals[step + 1], DESIRED],
                "sample": [0],
                "reward": 0 if is_reset else next(rewards, 0),
                "bootstraps": not (terminated and step == len(goals) - 2),
                "starts_episode": step == 0,
                "valid": not is_reset,
            }
            buffer.add({name: np.array([[value]]) for name, value in row.items()})
    return buffer


def relabelled(buffer, strategy, score=lambda a, d: ((a - d)[:, 0], None), n_step=1, goals=10**9):
    hindsight = Hindsight(goals, strategy)
    hindsight.connect(GOAL_SPEC, score)
    return buffer.sample(400, n_step, 0.9, np.random.default_rng(0), hindsight)


def starting_at(transitions, goal):
    return type(transitions)(*(c[transitions.observation[:, 0] == goal] for c in transitions))


@pytest.mark.parametrize(("terminated", "discount"), [(False, 0.81), (True, 0)])
def test_an_n_step_target_stops_at_the_end_of_its_episode(terminated, discount):
    buffer = filled([0, 1, 2], [10, 11], rewards=[1, 1, 100], terminated=terminated)
    drawn = buffer.sample(100, 3, 0.9, np.random.default_rng(0))
    assert set(drawn.observation[:, 0]) == {0, 1, 10}
    first = starting_at(drawn, 0)
    np.testing.assert_allclose([first.reward[0], first.discount[0]], [1.9, discount], 1e-6)
    assert first.next_observation[0, 0] == 2


@pytest.mark.parametrize(
    ("strategy", "goals"), [("final", {3}), ("future", {2, 3}), ("episode", {1, 2, 3})]
)
def test_where_goals_come_from(strategy, goals):
    drawn = starting_at(relabelled(filled([0, 1, 2, 3], [7, 8]), strategy), 1)
    assert set(drawn.observation[:, 1]) == set(drawn.next_observation[:, 1]) == goals


def test_a_one_step_episode_has_its_own_goal():
    assert set(relabelled(filled([7, 8]), "future").observation[:, 1]) == {8}


def test_the_reward_is_for_the_next_achieved_goal():
    assert set(starting_at(relabelled(filled([0, 1, 2, 3]), "final"), 0).reward) == {-2}


@pytest.mark.parametrize(("ends_on_success", "target"), [(True, 1), (False, 5.5)])
def test_termination_is_relabelled_too(ends_on_success, target):
    def score(achieved, desired):
        reached = (achieved == desired)[:, 0]
        return reached, reached if ends_on_success else None

    drawn = relabelled(filled([0, 1]), "final", score)
    np.testing.assert_allclose(drawn.reward + drawn.discount * 5, target, 1e-6)


def test_n_step_targets_end_where_the_new_goal_is_reached():
    def score(achieved, desired):
        return (achieved == desired)[:, 0], (achieved == desired)[:, 0]

    drawn = starting_at(relabelled(filled([0, 1, 2, 3, 4]), "future", score, n_step=3), 0)
    found = {(goal, round(float(r), 3), round(float(d), 3)) for goal, r, d in zip(
        drawn.observation[:, 1], drawn.reward, drawn.discount, strict=True
    )}  # fmt: skip
    assert found == {(1, 1, 0), (2, 0.9, 0), (3, 0.81, 0), (4, 0, 0.729)}


def test_four_in_five_samples_are_relabelled():
    drawn = relabelled(filled(list(range(20))), "future", goals=4)
    assert np.mean(drawn.observation[:, 1] != DESIRED) == pytest.approx(0.8, abs=0.05)


@given(st.lists(st.integers(1, 25), min_size=1, max_size=4) | st.just([10, 10]))
def test_goals_are_later_ones_of_the_same_episode_after_the_ring_wraps(lengths):
    episodes = [list(range(100 * i, 100 * i + n + 1)) for i, n in enumerate(lengths)]
    start, goal = relabelled(filled(*episodes, capacity=15), "future").observation.T
    assert (goal > start).all()
    assert (goal // 100 == start // 100).all()


def test_chunks_and_the_tail_bring_the_buffer_back():
    buffer, restored = filled(list(range(11)), list(range(100, 106))), ReplayBuffer(100, 1, 2, 1)
    buffer._chunk_length = restored._chunk_length = 5
    for rows in (*buffer.take_full_chunks(), buffer.snapshot()):
        restored.restore(rows)
    for ours, theirs in zip(
        *(relabelled(each, "future") for each in (buffer, restored)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    assert restored.take_full_chunks() == []
