"""Teams and self-play, through the commands."""

import numpy as np
import onnxruntime
import pytest
from helpers import bind, call, checkpoint, learnt, run, tensorboard
from PIL import Image
from toy_games import Roles, Shifts, Tolls, first_valid

import antics

pytestmark = pytest.mark.compiled  # An opponent's policy needs XLA.
SMALL = bind("Machine.workers=0", "Env.count=8", "Rollouts.horizon=8", "Mlp.sizes=(16,)")
SMALL += [*bind("Evaluation.episodes=8", "Experiment.log_every=0"), "--seed=0"]
SELF_PLAY = ["--gin_file=ppo_self_play", *SMALL, *bind("SelfPlay.save_every=100")]
TEAM = ["--gin_file=ppo_multi_agent", *SMALL, *bind("import toy_games")]


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    root = tmp_path_factory.mktemp("player")
    run(
        "train", f"--root_dir={root}", *SELF_PLAY, "--steps=400", *bind("Machine.workers=2")
    ).expect(0, "won")
    return root


def test_self_play_is_scored_against_a_random_player(player):
    assert "episode/win_rate/seat_1" in tensorboard(player, "eval").Tags()["tensors"]
    report = call("eval", f"--root_dir={player}", "--episodes=20", "--json").json()
    assert report["return_mean"] == pytest.approx(report["win_rate"] - report["loss_rate"])
    assert {"win_rate/seat_0", "loss_rate/seat_1"} <= report.keys()


def test_the_opponent_may_be_a_run_or_a_function(player):
    flags = "eval", f"--root_dir={player}", "--episodes=6", "--per_episode"
    assert "From seat 1" in call(*flags, f"--opponent={player}").expect(0).out
    named = call(*flags, "--json", "--opponent=@toy_games.first_valid").json()
    assert named == antics.evaluate(player, episodes=6, per_episode=True, opponent=first_valid)
    call(*flags, "--opponent=rnadom").expect(2, "'random'", "rnadom")


def test_a_function_can_take_the_learner_s_seat():
    """Both fill the squares in order, so the first player gets the diagonal 2, 4, 6."""
    report = antics.evaluate(first_valid, env="pettingzoo/tictactoe", opponent=first_valid)
    assert (report["win_rate/seat_0"], report["loss_rate/seat_1"]) == (1, 1)
    assert antics.evaluate(lambda _: 1, env=Shifts)["return_mean"] == pytest.approx(187 / 3)


def test_a_game_that_would_never_end_is_cut_and_scored():
    endless = {"Env.kwargs": {"moves": None}, "Evaluation.max_episode_steps": 10}
    report = antics.evaluate(lambda _: 1, env=Tolls, episodes=2, gin_params=endless)
    assert (report["episodes"], report["length_mean"]) == (2, 10)


def test_a_film_shows_a_game_and_an_export_plays_one_seat(player, tmp_path):
    small = bind("Env.kwargs={'screen_height': 100}")
    call("eval", f"--root_dir={player}", f"--video={tmp_path}/game.gif", *small).expect(0)
    assert Image.open(tmp_path / "game.gif").n_frames >= 3
    call("export", f"--root_dir={player}", "--format=onnx", f"--output={tmp_path}/p.onnx").expect(0)
    session = onnxruntime.InferenceSession(tmp_path / "p.onnx")
    board = {
        "observation": np.zeros((1, 3, 3, 2), np.float32),
        "action_mask": np.eye(9, dtype=bool)[[7]],
    }
    assert session.run(None, board)[0] == [7]


@pytest.mark.exact
@pytest.mark.parametrize(
    "flags",
    [
        SELF_PLAY,
        [*SELF_PLAY, *bind("PPO.policy_network=@Gru", "Gru.size=4")],
        [*TEAM, *bind("Env.id=@Shifts", "Rollouts.horizon=7")],
        [*TEAM, *bind("Env.id=@Tolls", "Tolls.players=3", "Tolls.moves=20")],
    ],
    ids=["self_play", "memory", "team", "turns"],
)
def test_it_resumes_exactly(flags, tmp_path, bucket_root):
    flags = [*flags, *bind("PPO.learning_rate=1e-3", "PPO.entropy_weight=0.01")]
    call("train", f"--root_dir={tmp_path}", *flags, "--steps=400").expect(0)
    call("train", f"--root_dir={bucket_root}", *flags, "--steps=200").expect(0)
    resumed = call("train", f"--root_dir={bucket_root}", *flags, "--steps=400").expect(0, "Resume")
    assert "not exact" not in resumed.err
    np.testing.assert_equal(learnt(bucket_root), learnt(tmp_path))


def test_the_pool_keeps_the_newest_versions(tmp_path):
    flags = [*SELF_PLAY, *bind("SelfPlay.pool_size=2"), "--steps=400"]
    call("train", f"--root_dir={tmp_path}", *flags).expect(0)
    names = [name for name in checkpoint(tmp_path).arrays if "OpponentPool" in name]
    steps = {int(name.split("/")[2]) for name in names}
    assert len(steps) == 2
    assert min(steps) >= 200


def test_the_index_lets_agents_with_one_policy_learn_their_own_parts(tmp_path):
    params = ["Machine.workers=0", "Env.count=8", "Rollouts.horizon=8"]
    result = antics.train(tmp_path, env=Roles, steps=1500, seed=0, gin_params=params)
    assert result["evaluation"]["return_mean"] == 1


def test_only_the_critic_sees_the_state(tmp_path):
    call("train", f"--root_dir={tmp_path}", *TEAM, *bind("Env.id=@Shifts"), "--steps=1").expect(0)
    arrays = learnt(tmp_path)
    # One number of its own, three for the index, and two of the state.
    assert len(arrays["model/actor/body/dense/kernel"]) == 4
    assert len(arrays["model/critic/body/dense/kernel"]) == 6
    seen = {"observation": np.zeros((1, 1), np.float32), "agent_index": np.array([2])}
    assert antics.load_policy(tmp_path).serve(seen).shape == (1,)
    call("eval", f"--root_dir={tmp_path}", "--opponent=self").expect(0)
    call("record", f"--root_dir={tmp_path}", f"--output={tmp_path}/data").expect(2, "team")


def test_an_off_policy_agent_can_play_itself(tmp_path):
    flags = "--gin_file=dqn_cartpole", "--env=pettingzoo/tictactoe", "--steps=100", *SMALL
    settings = bind("Env.opponent='self'", "DQN.random_steps=50")
    assert (
        "win_rate"
        in call("train", f"--root_dir={tmp_path}", *flags, *settings).json()["evaluation"]
    )


def test_check_env_takes_a_game():
    assert "player_2" in call("check_env", "--env=pettingzoo/tictactoe").expect(0).out


def test_a_function_gets_the_mask_from_the_info():
    assert antics.evaluate(first_valid, env=Tolls, episodes=2)["return_mean"] == (604 + 406) / 2


def test_runs_that_are_scored_against_other_opponents_are_ranked_apart(player, tmp_path):
    other = bind("Evaluation.opponent=@toy_games.first_valid")
    call("train", f"--root_dir={tmp_path}", *SELF_PLAY, *other, "--steps=1").expect(0)
    assert len({group["env"] for group in antics.compare([player, tmp_path])}) == 2
