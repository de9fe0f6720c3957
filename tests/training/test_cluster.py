import signal
import sys

import numpy as np
import one_update
import psutil
import pytest
from clusters import replicas
from helpers import QUICK, bind, call, checkpoint, curve, latest_step, wait_until
from scripted import assert_same

from antics.agents.optimizing.replicas import Replicas


def test_two_replicas_stay_identical_equal_one_process_and_compile_once(tmp_path):
    command = ["env", f"XLA_FLAGS=--xla_dump_to={tmp_path}", sys.executable, one_update.__file__]
    with replicas(2, tmp_path, command=command) as group:
        alone = one_update.states(Replicas())
        for replica in group:
            replica.finish().expect(0)
    first, second = (dict(np.load(tmp_path / f"{index}.npz")) for index in range(2))
    assert_same(first, second)
    assert first["shuffled/updates"] == 1
    whole_batch = [name for name in alone if not name.startswith("shuffled")]
    assert_same(*({name: each[name] for name in whole_batch} for each in (first, alone)), 1e-5)
    # Each of three agents has a program for its gradients and one to apply them.
    programs = {path.name.split(".")[0] for path in tmp_path.glob("*before_optimizations.txt")}
    assert len(programs) == 6


def test_a_run_survives_the_loss_of_either_replica_and_any_change_in_their_number(tmp_path):
    endless = "--steps=1e9", "--allow_config_change", *bind("Machine.checkpoint_seconds=0.2")
    command = "train", f"--root_dir={tmp_path}", *QUICK, *endless
    for victim in (0, 1):
        before = latest_step(tmp_path)
        with replicas(2, *command) as group:
            wait_until(lambda before=before: latest_step(tmp_path) > before)
            group[victim].popen.kill()
            group[1 - victim].finish().expect(75, "Lost contact")

    budget = latest_step(tmp_path) + 700
    with replicas(4, *command, f"--steps={budget}") as group:
        results = [replica.finish().json() for replica in group]
    assert all(result["seconds"] > 0 for result in results)
    assert {result["env_steps"] for result in results} == {latest_step(tmp_path)}
    assert results[0]["evaluation"]["episodes"] == 2
    assert len(list((tmp_path / "attempts").iterdir())) == 3  # Only the chief wrote.

    call(*command, f"--steps={budget + 200}").expect(0, f"from step {budget + 100}")
    steps = [step for step, _ in curve(tmp_path, "train", "policy/kl_change")]
    assert np.diff(steps)[-3:].tolist() == [400, 400, 100]
    assert checkpoint(tmp_path).arrays["model/observations/count"] == steps[-1]


def test_a_signal_to_one_replica_stops_all_with_nothing_lost(tmp_path):
    with replicas(2, "train", f"--root_dir={tmp_path}", *QUICK, "--steps=1e9") as group:
        group[1].wait_for_log("kl change")
        group[1].popen.terminate()
        for replica in group:
            replica.finish().expect(75, "Stopped by a signal")
    group[0].wait_for_log(f"Step {latest_step(tmp_path)}:")
    assert f"signal at step {latest_step(tmp_path)}." in group[0].err


def test_a_frozen_replica_is_given_up_on_and_sums_leave_no_threads_behind(tmp_path):
    patience = bind("Machine.replica_timeout=40")
    with replicas(2, "train", f"--root_dir={tmp_path}", *QUICK, "--steps=1e9", *patience) as group:
        threads = []
        for updates in (5, 25):
            wait_until(lambda updates=updates: group[0].err.count("kl change") >= updates)
            threads.append(psutil.Process(group[0].pid).num_threads())
        assert threads[1] - threads[0] < 20
        group[1].popen.send_signal(signal.SIGSTOP)
        group[0].finish().expect(75, "Lost contact")


def test_a_replica_whose_peer_never_comes_gives_up(tmp_path):
    command = "train", f"--root_dir={tmp_path}", *QUICK, *bind("Machine.replica_start_timeout=1")
    with replicas(2, *command, started=1) as (lonely,):
        lonely.finish().expect(75, "Not all replicas came")


@pytest.mark.parametrize(
    "text", ["{", '{"cluster": {"worker": ["a", "b"]}}', '{"cluster": {"ps": ["a"]}}']
)
def test_a_bad_tf_config_is_named(tmp_path, monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    call("train", f"--root_dir={tmp_path}", *QUICK).expect(2, "TF_CONFIG")
