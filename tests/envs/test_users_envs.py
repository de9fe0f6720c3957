"""Envs as users really write them: each works, or is refused before anything is stored."""

import functools
import json
import signal
import sys
import threading

import gymnasium
import numpy as np
import odd_envs
import psutil
import pytest
from gymnasium import spaces
from helpers import QUICK, Process, bind, call, checkpoint, curve, learnt, run, wait_until
from scripted import assert_same
from toy_envs import AnySpaces, box

from antics.envs import BatchedEnvironment, Env

pytestmark = pytest.mark.usefixtures("without_xla")


def train(root, name, *flags, **kwargs):
    flags = f"--env=odd_envs:{name}-v0", "--steps=100", *bind(f"Env.kwargs={kwargs}"), *flags
    return call("train", f"--root_dir={root}", *QUICK, *flags)


def play(make, steps=30, count=2):
    with BatchedEnvironment(Env(make, count=count), workers=0, seed=0) as env:
        return np.array([env.step(np.zeros((count, 1))).observation for _ in range(steps)])


@pytest.mark.parametrize(
    ("kind", "workers", "words"),
    [
        ("four values", 1, "step() returned 4 values, as in old Gym"),
        ("bare reset", 0, "reset() did not return (observation, info)"),
        ("two rewards", 1, "reward must be one number"),
        ("no reward", 0, "reward must be one number"),
    ],
)
def test_odd_results_are_refused_in_one_line(tmp_path, kind, workers, words):
    outcome = train(tmp_path, "OddStep", *bind(f"Machine.workers={workers}"), kind=kind)
    assert len(outcome.expect(2, words).err.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


def test_an_info_of_none_is_an_empty_one(tmp_path):
    assert train(tmp_path, "OddStep", kind="no info").json()["evaluation"]["return_mean"] == 10


def test_an_id_of_old_gym_is_named_as_such(tmp_path, monkeypatch):
    (tmp_path / "dated.py").write_text("import gym\ngym.register('Dated-v0', entry_point=gym.Env)")
    monkeypatch.syspath_prepend(tmp_path)
    call("train", f"--root_dir={tmp_path}/run", "--env=dated:Dated-v0").expect(2, "old Gym")


def test_two_categories_outside_their_space_are_refused_and_one_is_warned_of(caplog):
    with pytest.raises(Exception, match=r"value 1[01], which is outside Discrete\(2\)"):
        play(functools.partial(odd_envs.Shows, spaces.Discrete(2), [10, 11]))
    play(functools.partial(odd_envs.Shows, spaces.Discrete(2), [0, 1, 2]))
    assert "value 2, which is outside Discrete(2)" in caplog.text


@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (box(1), [7.0], "value 7, which is outside Box(-1.0, 1.0"),
        (box(1, low=0, high=255, dtype=np.uint8), [0.5], "value 0.5, which its space, Box(0, 255"),
    ],
)
def test_a_value_that_does_not_suit_its_box_is_warned_of_once(caplog, space, value, words):
    play(functools.partial(odd_envs.Shows, space, [value]))
    assert caplog.text.count(words) == 1


def test_one_absurd_reading_stays_out_of_the_normalizer(tmp_path):
    train(tmp_path, "Spike", "--steps=300", *bind("Env.count=1")).expect(0, "value 1e+12")
    arrays = checkpoint(tmp_path).arrays
    variance = arrays["model/observations/m2"] / arrays["model/observations/count"]
    assert variance == pytest.approx(1 / 3, 0.2)


def test_envs_that_share_an_array_keep_their_own_observations():
    np.testing.assert_array_equal(play(odd_envs.SharedBuffer), play(odd_envs.Plain))


@pytest.mark.parametrize(("moves", "status"), [("p.stepSimulation()", 2), ("pass", 0)])
def test_a_physics_world_from_an_import_is_refused_if_it_couples_the_envs(
    tmp_path, monkeypatch, moves, status
):
    (tmp_path / "falling.py").write_text(f"""if True:
        import gymnasium, numpy, odd_envs, pybullet as p
        p.connect(p.DIRECT)
        p.setGravity(0, 0, -1)
        ball = p.createMultiBody(1)
        class Fall(odd_envs.Plain):
            def reset(self, *, seed=None, options=None):
                p.resetBasePositionAndOrientation(ball, (0, 0, 0), (0, 0, 0, 1))
                return super().reset(seed=seed)
            def observe(self):
                {moves}
                return numpy.float32(p.getBasePositionAndOrientation(ball)[0][2:])
        gymnasium.register("Fall-v0", Fall, max_episode_steps=10)
    """)
    monkeypatch.syspath_prepend(tmp_path)
    outcome = train(tmp_path / "run", "", "--env=falling:Fall-v0", *bind("Machine.workers=1"))
    assert ("share one PyBullet world" in outcome.expect(status).err) == bool(status)


@pytest.mark.parametrize("env", ["odd_envs:Reseeds-v0", "PandaReachDense-v3"])
@pytest.mark.exact
def test_an_env_that_reseeds_from_the_system_repeats(tmp_path, env):
    flags = f"--env={env}", *bind("Env.max_episode_steps=5", "Evaluation.episodes=4", "Env.count=2")
    first, second = (train(tmp_path / name, "", *flags, "--steps=50").json() for name in "ab")
    assert first["evaluation"] == second["evaluation"]
    assert_same(learnt(tmp_path / "a"), learnt(tmp_path / "b"))


def test_an_action_with_one_bound_is_learnt(tmp_path):
    result = train(tmp_path, "Valve", "--steps=1000", *bind("PPO.bounds_weight=1")).json()
    assert result["evaluation"]["return_mean"] > -2  # It is -10 at the bound.


def test_any_wrapper_can_be_named_and_one_with_statistics_is_warned_of(tmp_path):
    stack, normalize = (f"@gymnasium.wrappers.{n}Observation" for n in ("FrameStack", "Normalize"))
    flags = bind("FrameStackObservation.stack_size=3", f"Env.wrappers=[{normalize}, {stack}]")
    outcome = train(tmp_path, "Plain", *flags, *bind("Machine.workers=1"))
    outcome.expect(0, "NormalizeObservation keeps statistics", "normalize_observations")
    assert json.loads((tmp_path / "run.json").read_text())["specs"]["observation"]["shape"] == [
        3,
        1,
    ]
    run("eval", f"--root_dir={tmp_path}").expect(0, f"imports {stack[1:]}", "imports odd_envs")


def test_info_keys_are_logged_or_said_to_be_dropped(tmp_path):
    keys = bind("Env.log_info=['terms/speed', 'height', 'joints', 'hieght']", "Machine.workers=1")
    outcome = train(tmp_path, "Plain", *keys)
    outcome.expect(0, "drops 'joints': it is not one number", "Did you mean 'height'?")
    evaluation = outcome.json()["evaluation"]
    assert (evaluation["info/terms/speed"], evaluation["info/height"]) == (2, 4)


def test_an_env_that_can_exist_only_once(tmp_path):
    one, lock, root = bind("Env.count=1"), str(tmp_path / "lock"), tmp_path / "run"
    train(root, "Exclusive", *one, lock=lock).expect(2, "second copy", "on_training_env")
    assert not root.exists()
    one += bind("Evaluation.on_training_env=True", "Evaluation.every=40")
    train(root, "Exclusive", *one, lock=lock).expect(0)
    assert [value for _, value in curve(root, "eval", "episode/mean_length")] == [10] * 3


def test_every_env_gets_the_time_to_close(tmp_path):
    log, flags = tmp_path / "log", bind("Env.count=2", "Machine.workers=2")
    train(tmp_path / "run", "SlowToClose", *flags, log=str(log)).expect(0)
    assert sorted(log.read_text().split()) == ["closed"] * 4 + ["opened"] * 4


@pytest.mark.parametrize("how", ["raise", "exit"])
def test_a_worker_that_fails_in_reset_is_restarted(tmp_path, how):
    kwargs = {"marker": str(tmp_path / "failed"), "how": how}
    with BatchedEnvironment(Env("odd_envs:FailsToResetOnce-v0", 1, kwargs), workers=1) as env:
        assert env.reset().is_first()


def test_a_large_message_waits_for_a_worker_that_stalls():
    wide = Env(functools.partial(AnySpaces, box(1), box(500_000)), count=1)
    before = set(psutil.Process().children())
    with BatchedEnvironment(wide, workers=1, worker_timeout=20, worker_restarts=0, seed=0) as env:
        env.reset()
        (worker,) = set(psutil.Process().children()) - before
        worker.suspend()
        threading.Timer(1.2, worker.resume).start()
        assert env.step(np.zeros((1, 500_000))).reward == 1


def test_a_hung_env_in_the_trainer_cannot_defy_sigterm_or_print_among_the_results(tmp_path):
    marker, root = tmp_path / "hung", tmp_path / "run"
    flags = "--env=odd_envs:Hangs-v0", *bind(f"Env.kwargs={ {'marker': str(marker)} }")
    with Process("train", f"--root_dir={root}", *QUICK, *flags) as trainer:
        wait_until(marker.exists)
        trainer.popen.send_signal(signal.SIGTERM)
        outcome = trainer.finish(60).expect(75, "A line from C.")
    assert outcome.out == ""
    assert f"Step {checkpoint(root).progress.steps}:" in outcome.err.rpartition("kl change")[2]


def test_an_id_that_the_script_registers_trains_whatever_keras_backend_is_set(
    tmp_path, monkeypatch
):
    program = """if True:
        import sys, antics, gymnasium, odd_envs
        class Mine(odd_envs.Plain):
            pass
        gymnasium.register("Mine-v0", Mine, max_episode_steps=7)
        params = ["Env.count=2", "Rollouts.horizon=8", "Machine.workers=1"]
        result = antics.train(sys.argv[1], env="Mine-v0", steps=1, gin_params=params)
        print(result["evaluation"]["length_mean"])
    """
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    assert run(tmp_path, command=[sys.executable, "-c", program]).json() == 7


def test_an_id_that_an_import_has_registered_reaches_the_workers():
    assert "Plain-v0" in gymnasium.registry
    with BatchedEnvironment(Env("Plain-v0", count=1), workers=1) as env:
        assert env.step([[0.5]]).reward == 0.5
