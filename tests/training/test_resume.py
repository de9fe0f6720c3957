import json
import os
import signal

import pytest
import soak
from helpers import (
    QUICK,
    TINY,
    Process,
    bind,
    call,
    checkpoint,
    curve,
    is_gone,
    latest_step,
    learnt,
    run,
    train,
    wait_until,
)
from scripted import assert_same
from toy_callbacks import At

import antics
from antics.runs.checkpoints import stored_steps
from antics.runs.storage import open_storage


def test_a_stopped_run_carries_on_where_it_was(tmp_path):
    command = "train", f"--root_dir={tmp_path}", *QUICK, *bind("Evaluation.every=9999")
    command += tuple(
        bind("import toy_callbacks", "Experiment.callbacks=[@Interrupt()]", "Interrupt.at=[400]")
    )
    call(*command).expect(75, "at step 400")
    result = call(*command).expect(0, "from step 400").json()
    assert result["env_steps"] == 1096  # Each env has spent a step on a reset.
    assert dict(curve(tmp_path, "train", "update/learning_rate"))[500] == pytest.approx(0.6 * 2e-3)

    third = call("train", f"--root_dir={tmp_path}")
    assert third.json() == result
    assert "kl change" not in third.err


def test_a_larger_budget_extends_a_run_and_keeps_its_finished_checkpoint(finished_run):
    finished = latest_step(finished_run)
    machine = bind("Machine.checkpoint_seconds=1e-9", "Machine.keep_checkpoints=1")
    outcome = call("train", f"--root_dir={finished_run}", "--steps=2e3", *machine)
    assert outcome.expect(0, "from 100% to 5").json()["env_steps"] >= 2000
    assert finished in stored_steps(open_storage(finished_run))


def test_other_settings_are_refused_unless_allowed_and_they_fit(finished_run):
    command, config = ("train", f"--root_dir={finished_run}"), finished_run / "config.gin"
    before = config.read_text()
    call(*command, *bind("PPO.epochs=3"), "--seed=2").expect(
        2, "PPO.epochs was 2 and is now 3", "seed was 1"
    )
    call(*command, *bind("Mlp.sizes=(9,)"), "--allow_config_change").expect(2, "does not fit")
    assert config.read_text() == before
    call(*command, *bind("PPO.epochs=3"), "--allow_config_change").expect(0, "other settings")
    assert "PPO.epochs = 3" in config.read_text()


def test_a_newer_format_is_refused_by_name(finished_run):
    (finished_run / "run.json").write_text(json.dumps({"format_version": 99}))
    for command in ("train", "eval"):
        call(command, f"--root_dir={finished_run}").expect(2, "format version 99")


def test_the_binary_trains_resumes_and_evaluates_in_a_faulty_bucket(gcs, bucket_root, shared_run):
    gcs.behave(faults=0.15, page_size=2)
    command = "train", f"--root_dir={bucket_root}"
    first = run(*command, *QUICK).json()
    assert_same(learnt(bucket_root), learnt(shared_run))
    result = run(*command, "--steps=1200").expect(0, f"from step {first['env_steps']}").json()
    report = run("eval", f"--root_dir={bucket_root}", "--episodes=2", "--seed=1", "--json").json()
    assert report["return_mean"] == result["evaluation"]["return_mean"]
    assert all(gcs.counts[kind] for kind in (429, 503, "dropped", "pages"))
    gcs.behave()
    steps = [step for step, _ in curve(bucket_root, "train", "policy/kl_change")]
    assert steps == sorted(set(steps))
    assert len(steps) == checkpoint(bucket_root).arrays["updates"]


def test_a_run_that_cannot_be_stored_does_not_exit_0(gcs, bucket_root):
    with pytest.raises(antics.AnticsError, match="503") as failure:
        train(
            bucket_root, "Machine.outage_seconds=0.1", callbacks=[At(100, gcs.behave, status=503)]
        )
    assert failure.value.exit_status == 1


def test_the_newer_of_two_trainers_takes_over(bucket_root):
    root = bucket_root
    command = (
        "train",
        f"--root_dir={root}",
        *TINY,
        "--steps=1e9",
        *bind("Machine.checkpoint_seconds=0.5"),
    )
    with Process(*command) as older:
        wait_until(lambda: latest_step(root) > 0)
        seen = [latest_step(root)]
        with Process(*command) as newer:
            wait_until(lambda: seen.append(latest_step(root)) or older.popen.poll() is not None)
            older.finish().expect(1, "A newer trainer has taken over")
            newer.wait_for_log("kl change")
            newer.popen.terminate()
            newer.finish().expect(75, "Resume the run")
    assert [*seen, latest_step(root)] == sorted([*seen, latest_step(root)])


@pytest.mark.parametrize(
    ("moment", "number"),
    [("first trace", signal.SIGTERM), ("evaluation", signal.SIGINT), ("rollout", signal.SIGTERM)],
)
def test_a_signal_to_every_process_leaves_a_checkpoint_and_no_child(tmp_path, moment, number):
    marker, root = tmp_path / "stepping", tmp_path / "run"
    slow = [
        "Env.id='toy_envs:Slow-v0'",
        f"Env.kwargs={ {'marker': str(marker)} }",
        "Rollouts.horizon=9999",
    ]
    if moment == "evaluation":
        slow = [
            "Env.id='toy_envs:Counter-v0'",
            "Evaluation.env=@eval/Env()",
            *(f"eval/{b}" for b in slow[:2]),
        ]
    with Process("train", f"--root_dir={root}", *TINY, *bind(*slow)) as trainer:
        trainer.wait_for_log("Phase eval" if moment == "evaluation" else "Phase train")
        marker.unlink(missing_ok=True)  # That of the trial at start-up.
        wait_until(lambda: moment == "first trace" or marker.exists())
        children = trainer.children()
        for pid in (*(child.pid for child in children), trainer.pid):
            os.kill(pid, number)
        trainer.finish().expect(75, "The same command resumes")
    assert children
    assert all(map(is_gone, children))
    assert checkpoint(root).progress.steps == (400 if moment == "evaluation" else 0)


def test_a_short_soak(bucket_root):
    assert soak.soak(bucket_root, kills=2, seed=0, stop_seconds=120)["kills"] == 2
