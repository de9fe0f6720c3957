"""What each agent of a game is credited with, against values worked out on paper."""

import numpy as np
import pytest
from toy_games import Shifts, Tolls

from antics.base.errors import ConfigError
from antics.envs import Env, outcomes
from antics.envs.batch import FIRST, LAST, MID
from antics.envs.episodes import EpisodeCounter
from antics.envs.games.others import FunctionOthers
from antics.envs.workers.opening import open_batch

pytestmark = pytest.mark.quick
SEEN = "observation['observation']"


def opened(make, workers=0, **settings):
    return open_batch(Env(make, **{"count": 1} | settings), workers, 60, 0, lambda: None)


def played(batch, seeds, actions):
    """Returns the rows as [time, rows], and the counter that has seen them."""
    counter = EpisodeCounter(batch.size, batch.task.rows_per_env)
    steps = [batch.reset(seeds), *(batch.step(np.array(each)) for each in actions)]
    for each in steps:
        counter.add(each)
    batch.close()
    return np.stack([each.rows for each in steps]), counter


def tolls(workers=0, **settings):
    """The learner will play 1, and its opponent plays 2."""
    batch = opened(Tolls, workers, opponent="random", **settings)
    batch.others = FunctionOthers(batch.game, lambda _: 2)
    return batch


@pytest.mark.parametrize("workers", [0, 2])
def test_a_move_is_credited_with_all_that_arrives_until_the_next_turn(workers):
    rows, counter = played(tolls(workers, count=2), seeds=[0, 1], actions=[[1, 1]] * 2)
    assert rows["step_type"].T.tolist() == [[FIRST, MID, LAST]] * 2
    assert rows[SEEN][..., 0].T.tolist() == [[1, 3, 5], [2, 4, 5]]
    # Seat 1's first move also gets the 200 that it was paid before its first turn.
    assert rows["reward"].T.tolist() == [[0, 1 + 400, 3 + 800], [0, 200 + 2 + 600, 4]]
    assert rows["discount"][-1].tolist() == [0, 0]
    first, second = counter.take_finished()
    assert (first.score, first.info["return/p1"], first.info["win_rate/seat_0"]) == (1204, 406, 1)
    assert (second.score, second.info["return/p0"], second.info["win_rate"]) == (806, 604, 1)
    assert counter.steps == 4


def test_a_game_that_ends_before_the_learner_s_turn_is_still_scored():
    rows, counter = played(tolls(kwargs={"moves": 1}), seeds=[1], actions=[[1]])
    assert rows["step_type"].ravel().tolist() == [FIRST, LAST]
    assert [episode.score for episode in counter.take_finished()] == [200]


@pytest.mark.parametrize(
    "settings", [{"kwargs": {"truncates": True}}, {"kwargs": {"moves": 9}, "max_episode_steps": 2}]
)
def test_a_game_that_runs_out_of_time_bootstraps_and_starts_again(settings):
    rows, _ = played(tolls(**settings), seeds=[0], actions=[[1]] * 3)
    assert rows["step_type"].ravel().tolist() == [FIRST, MID, LAST, FIRST]
    assert rows[["reward", "discount"]][2, 0].tolist() == (803, 1)


def test_a_team_that_takes_turns_scores_the_mean_of_its_agents():
    batch = opened(Tolls, kwargs={"players": 3, "moves": 3})
    batch.others = FunctionOthers(batch.game, lambda _: 1)
    rows, counter = played(batch, seeds=[1], actions=[[2]])
    assert rows["reward"][1, 0] == 100 + 2 + 300
    (episode,) = counter.take_finished()
    assert episode.score == pytest.approx(((1 + 400 + 300) + 402 + (100 + 400 + 3)) / 3)


@pytest.mark.parametrize("workers", [0, 1])
def test_agents_that_leave_early_or_come_late_have_transitions_only_while_they_play(workers):
    batch = opened(Shifts, workers, agent_index=True, central_critic=True)
    rows, counter = played(batch, seeds=[0] * 3, actions=[[0, 1, 2]] * 5)
    assert rows["step_type"].T.tolist() == [
        [FIRST, LAST, FIRST, FIRST, FIRST, FIRST],
        [FIRST, MID, MID, MID, LAST, FIRST],
        [FIRST, FIRST, FIRST, MID, LAST, FIRST],
    ]
    assert rows["reward"].T.tolist() == [
        [0, 10, 0, 0, 0, 0],
        [0, 11, 21, 31, 41, 0],
        [0, 0, 0, 32, 42, 0],
    ]
    assert rows["discount"][[1, 4, 4], [0, 1, 2]].tolist() == [0, 1, 1]
    assert rows[SEEN][2:5, 2, 0].tolist() == [2, 3, 4]
    assert rows["observation['agent_index']"][0].tolist() == [0, 1, 2]
    assert rows["observation['central_state']"][2].tolist() == [[2, 2]] * 3
    (episode,) = counter.take_finished()
    assert episode.score == pytest.approx((10 + 104 + 74) / 3)
    assert episode.info["is_success"] == pytest.approx(2 / 3)
    assert (episode.length, counter.steps) == (4, 4)


def test_a_learner_that_leaves_early_is_judged_at_the_end_of_the_game():
    batch = opened(Shifts, opponent="random")
    batch.others = FunctionOthers(batch.game, lambda _: 0)
    rows, counter = played(batch, seeds=[0], actions=[[2]])
    assert rows[["step_type", "reward", "discount"]][1, 0].tolist() == (LAST, 12, 0)
    (episode,) = counter.take_finished()
    assert (episode.info["return/steady"], episode.info["loss_rate"]) == (100, 1)


def test_a_random_opening_is_played_before_the_learner_s_first_row():
    batch = tolls(kwargs={"moves": 9})
    batch.others.opening_moves = lambda _: 3
    rows, _ = played(batch, seeds=[0], actions=[])
    assert rows[SEEN].ravel().tolist() == [5]


def test_a_game_that_is_cut_keeps_its_last_info():
    _, counter = played(opened(Shifts, max_episode_steps=1), seeds=[0] * 3, actions=[[0] * 3])
    assert [episode.info["is_success"] for episode in counter.take_finished()] == [0.5]


def test_rewards_that_are_not_accumulated_get_a_warning(caplog):
    class Forgetful(Tolls):
        def _accumulate_rewards(self):
            pass

    played(opened(Tolls), seeds=[0], actions=[[1]] * 3)
    assert not caplog.text
    played(opened(Forgetful), seeds=[0], actions=[[1]] * 3)
    assert "_accumulate_rewards" in caplog.text


@pytest.mark.parametrize(
    ("returns", "won", "lost"),
    [([1, -1], 1, 0), ([0, 0], 0, 0), ([1, 1, -1, -1], 1, 0), ([1, 2, 0], 0, 1)],
)
def test_wins_and_losses(returns, won, lost):
    outcome = outcomes.of_seat(np.array(returns), 0)
    assert (outcome["win_rate"], outcome["loss_rate"]) == (won, lost)


def test_an_opponent_s_invalid_move_is_an_error_and_no_win():
    batch = tolls()
    batch.others = FunctionOthers(batch.game, lambda _: 0)
    with pytest.raises(ConfigError, match=r"mask .* forbids"):
        batch.reset([1])


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (Shifts, {"kwargs": {"odd_one": "late"}}, "space of early is .* that of late"),
        (Tolls, {"central_critic": True}, "needs a state"),
        (Tolls, {"kwargs": {"players": 1}, "opponent": "self"}, "only one agent"),
        ("CartPole-v1", {"opponent": "self"}, "Env.opponent is for a PettingZoo env"),
        ("pettingzoo/tictacto-v3", {}, "tictactoe-v3"),
    ],
)
def test_what_cannot_work_is_refused_by_name(make, settings, message):
    with pytest.raises(ConfigError, match=message):
        opened(make, **settings)


@pytest.mark.parametrize("name", ["classic/tictactoe-v3", "tictactoe_v3", "tictactoe"])
def test_an_id_may_leave_out_its_family_and_its_version(name):
    assert opened(f"pettingzoo/{name}").task.agents == ("player_1", "player_2")
