import shutil

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from helpers import QUICK, bind, call, checkpoint, curve
from PIL import Image
from scripted import assert_same, tf
from toy_envs import Counter

import antics
from antics.runs import archives
from antics.runs.checkpoints import Progress
from antics.runs.storage import open_storage
from antics.training.reporting import console
from antics.training.reporting.diagnosis import better_checkpoint


@pytest.fixture(scope="module")
def counter_run(tmp_path_factory):
    """Its observations grow through the run, while all its evaluations score alike."""
    root = tmp_path_factory.mktemp("counter")
    separate = bind(
        "Evaluation.env=@eval/Env()", "eval/Env.max_episode_steps=3", "Env.log_info=['count']"
    )
    call("train", f"--root_dir={root}", *QUICK, "--env=toy_envs:Counter-v0", *separate).expect(0)
    return root


def test_a_separate_env_is_evaluated_on_and_its_info_logged(counter_run):
    assert {value for _, value in curve(counter_run, "eval", "info/count")} == {3}
    longer = "Env.max_episode_steps=4", "Machine.workers=0"
    assert antics.evaluate(counter_run, gin_params=longer)["length_mean"] == 4


@pytest.mark.parametrize("sequential", [None, True])
def test_an_episode_that_would_never_end_is_cut_and_scored(sequential, tmp_path):
    cut = bind("Evaluation.max_episode_steps=50", f"Evaluation.sequential={sequential}")
    command = "train", f"--root_dir={tmp_path}", *QUICK, "--env=toy_envs:Counter-v0", *cut
    outcome = call(*command).expect(0)
    assert outcome.err.count("evaluations cut their episodes") == 1
    assert {score for _, score in curve(tmp_path, "eval", "episode/mean_score")} == {50}


def two_endless_counters():
    return SyncVectorEnv([Counter] * 2)


def test_an_endless_episode_of_a_vector_env_is_cut_too():
    cut = {"Evaluation.max_episode_steps": 50, "Machine.workers": 0}
    report = antics.evaluate(lambda _: [0.0], env=two_endless_counters, episodes=3, gin_params=cut)
    assert (report["episodes"], report["return_mean"]) == (3, 50)


def test_an_endless_episode_is_refused_on_envs_that_training_owns(tmp_path):
    borrowed = bind("Evaluation.max_episode_steps=50", "Evaluation.on_training_env=True")
    command = "train", f"--root_dir={tmp_path}", *QUICK, "--env=toy_envs:Counter-v0", *borrowed
    call(*command).expect(2, "went on for 50 steps", "Env.max_episode_steps")


def test_short_episodes_are_not_favoured(counter_run):
    lengths = bind("Env.kwargs={'lengths': [1, 9]}", "Env.count=2", "Env.max_episode_steps=99")
    report = call(
        "eval",
        f"--root_dir={counter_run}",
        "--episodes=4",
        "--json",
        *lengths,
        *bind("Machine.workers=0"),
    ).json()
    assert (report["episodes"], report["return_mean"], report["return_std"]) == (4, 5, 4)


def test_the_best_checkpoint_has_the_statistics_of_its_own_time(tmp_path):
    separate = bind("Evaluation.env=@eval/Env()", "eval/Env.max_episode_steps=3")
    call("train", f"--root_dir={tmp_path}", *QUICK, "--env=toy_envs:Tiring-v0", *separate).expect(0)

    def centre(which):
        return float(antics.load_policy(tmp_path, checkpoint=which).encoder.normalizer.mean[0])

    assert (centre("best"), centre("latest")) == (49.5, 124.5)
    # None are from an evaluation.
    assert checkpoint(tmp_path).arrays["model/observations/count"] == 1000


def test_of_equal_evaluations_the_last_is_the_best(counter_run):
    assert checkpoint(counter_run, "best").progress.steps == 1000


def test_a_loaded_policy_normalizes_as_stored(counter_run, tmp_path):
    storage = open_storage(shutil.copytree(counter_run, tmp_path / "copy"))
    arrays, record = archives.unpack(storage.read(name := storage.names("checkpoints")[-1]))
    arrays |= {
        "model/observations/mean": np.array([100.0]),
        "model/observations/m2": np.array([4000.0]),
    }
    storage.write(name, archives.pack(arrays, record))
    assert antics.load_policy(storage.root).encoder(tf.constant([[104.0]])) == 2


def test_eval_repeats_the_runs_last_evaluation_and_writes_nothing(shared_run):
    storage = open_storage(shared_run)
    before = [storage.read(name) for name in storage.names()]
    report = call(
        "eval",
        f"--root_dir={shared_run}",
        "--episodes=2",
        "--seed=1",
        "--json",
        *bind("Machine.workers=0"),
    ).json()
    progress = checkpoint(shared_run).progress
    assert report == pytest.approx(progress.evaluation | {"env_steps": progress.steps}, 1e-4)
    assert [storage.read(name) for name in storage.names()] == before


def test_a_long_evaluation_shows_its_progress(shared_run, monkeypatch):
    monkeypatch.setattr(console, "SECONDS_BETWEEN_LINES", 0.01, raising=False)
    flags = "--env=steered_envs:Dawdler-v0", "--episodes=1", *bind("Machine.workers=0")
    outcome = call("eval", f"--root_dir={shared_run}", *flags)
    outcome.expect(0, "Evaluating: 0 of 1 episodes have ended", "of at most 10.")


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--checkpoint=7", "No checkpoint at step 7"),
        ("--env=CartPole-v1", "the run's policy is for float32[3]"),
        ("--video=film.avi", "must end in .mp4 or .gif"),
        ("--root_dir=/dev/null/run", "holds no run"),
    ],
)
def test_mistakes(shared_run, flag, words):
    call("eval", f"--root_dir={shared_run}", flag, *bind("Machine.workers=0")).expect(2, words)


def test_videos(shared_run, tmp_path):
    import imageio_ffmpeg

    short = ["Env.max_episode_steps=6", "Machine.workers=0"]
    for name in ("film.gif", "film.mp4"):
        antics.evaluate(shared_run, episodes=1, gin_params=short, video=tmp_path / name)
    assert Image.open(tmp_path / "film.gif").n_frames == 4
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "film.mp4")[0] == 7


def test_a_new_run_starts_from_anothers_model(shared_run, tmp_path):
    call("train", f"--root_dir={tmp_path}", f"--init_from={shared_run}", "--steps=100").expect(0)
    start, source = checkpoint(tmp_path, 0).arrays, checkpoint(shared_run).arrays
    assert_same(
        *({k: v for k, v in each.items() if k.startswith("model/")} for each in (start, source))
    )
    assert (start["updates"], start["optimizer/iterations"]) == (0, 0)


def test_the_episodes_follow_from_the_seed_alone(shared_run):
    def episodes(count):
        flags = f"--root_dir={shared_run}", "--episodes=3", "--per_episode", "--json"
        return call("eval", *flags, *bind(f"Env.count={count}", "Machine.workers=0")).json()

    by_two, by_three = episodes(2)["per_episode"], episodes(3)["per_episode"]
    by_rule = antics.evaluate(lambda _: [0], env="Pendulum-v1", episodes=3, per_episode=True)
    seeds = [each["seed"] for each in by_rule["per_episode"]]
    assert [each["seed"] for each in by_two] == [each["seed"] for each in by_three] == seeds
    returns = [each["return"] for each in by_two]
    assert [each["return"] for each in by_three] == pytest.approx(returns, rel=1e-3)


def test_all_the_runs_of_a_sweep_are_scored_although_one_cannot_be(shared_run, tmp_path):
    for name in ("a/seed-0", "b/seed-0"):
        shutil.copytree(shared_run, tmp_path / name)
    shutil.rmtree(tmp_path / "a/seed-0/checkpoints")
    flags = f"--root_dir={tmp_path}", "--episodes=1", "--per_episode", *bind("Machine.workers=0")
    outcome = call("eval", *flags).expect(2, "1 of 2 runs failed: a/seed-0")
    assert "b/seed-0: Return" in outcome.out
    assert "  seed " in outcome.out


@pytest.mark.parametrize(
    ("last", "deviation", "is_worse"), [(197, 50, True), (470, 0, False), (400, 200, False)]
)
def test_a_last_policy_that_is_clearly_worse_is_told_of(last, deviation, is_worse):
    evaluation = {"return_mean": last, "return_std": deviation, "episodes": 10}
    better = better_checkpoint(Progress(evaluation=evaluation, best_step=7, best_score=500))
    assert better == ({"step": 7, "return_mean": 500} if is_worse else None)
