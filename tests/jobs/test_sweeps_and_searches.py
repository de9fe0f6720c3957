import json
import signal
import sys

import optuna
import pytest
import yaml
from fake_child import WITH_FAKE_CHILDREN
from helpers import TINY, Process, bind, call, latest_step, wait_until

import antics
from antics.base import gin_text

SHARED = [flag for flag in TINY if flag != "--seed=1"]
SEARCH = "--search=PPO.discount=uniform(0, 1)"
FAKE = {"command": [sys.executable, "-c", WITH_FAKE_CHILDREN]}


def test_a_sweep_outlives_a_failed_run_stops_at_a_signal_and_resumes(tmp_path):
    flags = f"--root_dir={tmp_path}", *SHARED, "--steps=4000", "--seeds=3", "--parallel=2"
    command = "train", *flags, "--sweep=PPO.discount=[2, 0.9]"
    slow = bind("import toy_envs", "Env.wrappers=[@Sluggish]")
    good = tmp_path / "PPO.discount=0.9/seed_3"
    with Process(*command, *slow) as first:
        wait_until(lambda: latest_step(good) or first.popen.poll())
        first.popen.send_signal(signal.SIGTERM)
        first.finish().expect(75, "resumes all the runs")
    assert 0 < latest_step(good) < 4000
    second = call(*command, *slow)
    results = json.loads(second.expect(2, "1 of 2 runs failed", "must be from 0 to 1").out)
    assert results["PPO.discount=0.9/seed_3"]["env_steps"] >= 4000
    assert "Resume" in "".join(each.read_text() for each in (good / "logs").iterdir())
    assert [group["seeds"] for group in antics.compare(tmp_path)] == [1]


def test_a_real_trial_is_an_ordinary_run_and_best_gin_has_its_settings(tmp_path, without_xla):
    search = {"Mlp.sizes": "choice((4,), (5, 3))", "PPO.epochs": "int(1, 2)"}
    params = [flag.removeprefix("--gin_param=") for flag in SHARED[1:]]
    shared = {"gin_files": "ppo_kl_pendulum", "gin_params": params, "steps": 100}
    outcome = antics.tune(tmp_path, search=search, trials=1, fresh_seeds=0, **shared)
    result = json.loads((tmp_path / "trial_0/result.json").read_text())
    assert outcome["return_mean"] == result["evaluation"]["return_mean"]
    call("train", f"--root_dir={tmp_path}/again", f"--gin_file={tmp_path}/best.gin").expect(0)
    (both,) = antics.compare(tmp_path)
    assert both["seeds"] == 2


def test_a_search_that_is_killed_twice_loses_and_doubles_no_trial(tmp_path):
    command = "tune", f"--root_dir={tmp_path}", SEARCH, "--trials=20", "--parallel=2"
    for number in (4, 11):
        with Process(*command, **FAKE) as search:
            started = tmp_path / f"trial_{number}/starts"
            wait_until(lambda: started.exists() or search.popen.poll())  # noqa: B023
    outcome = Process(*command, **FAKE).finish().json()
    journal = optuna.storages.journal.JournalFileBackend(f"{tmp_path}/study.journal")
    trials = optuna.load_study(
        study_name=None, storage=optuna.storages.JournalStorage(journal)
    ).trials
    assert len(trials) == len(list(tmp_path.glob("trial_*"))) == 20
    assert {each.state.name for each in trials} == {"COMPLETE", "PRUNED"}
    starts = [(tmp_path / f"trial_{n}/starts").read_text().splitlines() for n in range(20)]
    assert max(map(len, starts)) > 1
    for trial, lines in zip(trials, starts, strict=True):  # With the same seed and value each time.
        expected = f"{trial.number} PPO.discount = {trial.params['PPO.discount']}"
        assert {line.split(" ", 1)[1] for line in lines} == {expected}
    assert outcome["env_steps"] < 20 * 5
    assert len(list(tmp_path.glob("finals/trial_*/seed_100000?"))) == 9
    best = gin_text.values((tmp_path / "best.gin").read_text())
    assert best == {"Experiment.steps": 5, "PPO.discount": pytest.approx(0.7, abs=0.1)}
    other = Process(*command, "--search=PPO.epochs=int(1, 3)", **FAKE).finish()
    other.expect(2, "differs in --search")


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--search=PPO.discount=normal(0, 1)", "A search is NAME=log"),
        ("--search=PPO.learning_rate=log(0, 1)", "above 0"),
        ("--search=PPO.epochs=int(1, 2.5)", "two whole numbers"),
        ("--storage=sqlite:///study.db", "postgresql://"),
        ("--root_dir=gs://antics-tests/none", "needs --storage"),
    ],
)
def test_a_mistake_in_a_search_is_named(tmp_path, gcs, flag, words):
    flag = flag.replace("antics-tests", gcs.BUCKET)
    call(
        "tune", f"--root_dir={tmp_path}", "--search=Mlp.layer_norm=choice(True, False)", flag
    ).expect(2, words)


def test_a_job_searches_and_its_manifest_has_no_password():
    flags = "--image=antics", "--root_dir=gs://bucket/search", "--nocheck", "--parallelism=3"
    outcome = call("job", *flags, SEARCH, "--storage=postgresql://me:se%40cret@db/studies").expect(
        0
    )
    assert "cret@" not in outcome.out + outcome.err
    spec = yaml.safe_load(outcome.out)["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    assert (spec["parallelism"], container["command"]) == (3, ["antics", "tune"])
    assert {SEARCH, "--storage=postgresql://me@db/studies"} <= set(container["args"])
    assert container["env"][0]["valueFrom"]["secretKeyRef"]["name"] == "antics-storage"
