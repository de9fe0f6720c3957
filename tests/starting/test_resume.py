import json
import os
import signal
import sys
import threading

import pytest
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
    train,
    wait_until,
)
from scripted import assert_same
from toy_callbacks import At

import antics
from antics.runs.checkpoints import stored_steps
from antics.runs.storage import open_storage

HANGS_AT_STEP_600 = """
import sys, time, helpers, toy_callbacks
hang = toy_callbacks.At(600, time.sleep, 9999)
helpers.train(sys.argv[1], "Machine.workers=1", "Machine.checkpoint_seconds=1e-9", callbacks=[hang])
"""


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
    outcome = call("train", f"--root_dir={finished_run}", "--steps=13e2", *machine)
    assert outcome.expect(0, "from 100% to 8").json()["env_steps"] >= 1300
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


@pytest.mark.compiled
def test_a_run_that_is_killed_in_a_faulty_bucket_ends_as_if_undisturbed(
    gcs, bucket_root, shared_run
):
    gcs.behave(faults=0.15, page_size=2)
    with Process(bucket_root, command=[sys.executable, "-c", HANGS_AT_STEP_600]) as trainer:
        wait_until(lambda: latest_step(bucket_root) >= 400 or trainer.popen.poll() is not None)
        workers = trainer.children()
    assert workers
    wait_until(lambda: all(map(is_gone, workers)))

    root = f"--root_dir={bucket_root}"
    result = call("train", root, *QUICK).expect(0, "Resume the run").json()
    report = call("eval", root, "--episodes=2", "--seed=1", "--json").json()
    assert report["return_mean"] == result["evaluation"]["return_mean"]
    assert all(gcs.counts[kind] for kind in (429, 503, "dropped", "pages"))
    gcs.behave()
    assert_same(learnt(bucket_root), learnt(shared_run))
    for phase, tag in (("train", "loss/total"), ("eval", "episode/mean_score")):
        assert curve(bucket_root, phase, tag) == curve(shared_run, phase, tag)


def test_a_run_that_cannot_be_stored_does_not_exit_0(gcs, bucket_root):
    outage = At(100, gcs.behave, status=503)
    with pytest.raises(antics.AnticsError, match="503") as failure:
        train(bucket_root, "Machine.outage_seconds=0.1", steps=100, callbacks=[outage])
    assert failure.value.exit_status == 1


def test_the_newer_of_two_trainers_takes_over(bucket_root):
    def start_newer():
        wait_until(lambda: latest_step(bucket_root) == 100)
        train(bucket_root, steps=300)

    with pytest.raises(antics.AnticsError, match="A newer trainer has taken over"):
        train(
            bucket_root,
            "Machine.checkpoint_seconds=1e-9",
            steps=300,
            callbacks=[At(200, start_newer)],
        )
    assert checkpoint(bucket_root).progress.finished_at == [latest_step(bucket_root)]
    assert "from step 100" in open_storage(bucket_root).read("logs/000002-000000.log").decode()


def slow_env(marker, scope=""):
    return f"{scope}Env.id='toy_envs:Slow-v0'", f"{scope}Env.kwargs={ {'marker': str(marker)} }"


def test_sigterm_to_every_process_in_a_rollout_leaves_a_checkpoint_and_no_child(tmp_path):
    marker, root = tmp_path / "stepping", tmp_path / "run"
    slow = bind(*slow_env(marker), "Rollouts.horizon=9999", "Machine.workers=1")
    with Process("train", f"--root_dir={root}", *TINY, *slow) as trainer:
        trainer.wait_for_log("Phase train")
        marker.unlink(missing_ok=True)  # That of any step at start-up.
        wait_until(marker.exists)
        children = trainer.children()
        for pid in (*(child.pid for child in children), trainer.pid):
            os.kill(pid, signal.SIGTERM)
        trainer.finish().expect(75, "The same command resumes")
    assert children
    assert all(map(is_gone, children))
    assert checkpoint(root).progress.steps == 0


def test_a_signal_before_the_first_update_leaves_a_checkpoint(tmp_path):
    class SignalAtStart:
        def on_start(self, run):
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(antics.Interrupted, match="The same command resumes"):
        train(tmp_path, callbacks=[SignalAtStart()])
    assert checkpoint(tmp_path).progress.steps == 0


def test_ctrl_c_in_an_evaluation_keeps_all_that_was_learnt(tmp_path):
    marker, root = tmp_path / "stepping", tmp_path / "run"

    def press_ctrl_c():
        wait_until(marker.exists)
        os.kill(os.getpid(), signal.SIGINT)

    def watch_the_evaluation():
        marker.unlink(missing_ok=True)  # That of any step at start-up.
        threading.Thread(target=press_ctrl_c, daemon=True).start()

    envs = "Env.id='toy_envs:Counter-v0'", "Evaluation.env=@eval/Env()", *slow_env(marker, "eval/")
    with pytest.raises(antics.Interrupted, match="The same command resumes"):
        train(root, *envs, steps=100, callbacks=[At(100, watch_the_evaluation)])
    assert checkpoint(root).progress.steps == 100


def test_a_resume_with_other_threads_says_that_its_sums_may_differ(finished_run):
    flags = f"--root_dir={finished_run}", *bind("Machine.threads=3")
    call("train", *flags).expect(0, "Machine.threads was 1 and is now 3")
