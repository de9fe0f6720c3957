import os
import subprocess
import sys

import gin
import numpy as np
import psutil
import pytest
from scripted import tf

from antics import AnticsError, ConfigError
from antics.base.limits import available_cpus, available_memory
from antics.envs import BatchedEnvironment, Env
from antics.envs.batch import FIRST, MID

ACTIONS = np.zeros((3, 1), np.float32)


def with_a_fault_in_worker_1(restarts, **kwargs):
    """Of three envs on two workers, only the last worker has a second copy."""
    described = Env("toy_envs:Faulty-v0", count=3, kwargs=kwargs)
    timeout = 5 if kwargs["fault"] == "hang" else 60
    return BatchedEnvironment(
        described, workers=2, worker_timeout=timeout, worker_restarts=restarts
    )


@pytest.mark.parametrize(
    ("fault", "at", "message"),
    [
        ("raise", 0, "raised an exception.*toy_envs.py.*ZeroDivisionError"),
        ("raise", 2, "raised an exception.*toy_envs.py.*ZeroDivisionError"),
        ("exit", 0, "exited with code 7"),
        ("exit", 2, "exited with code 7"),
        ("hang", 2, "gave no answer within 5 s.*toy_envs.py"),
    ],
)
def test_a_failing_worker_is_named_with_the_cause(fault, message, at):
    before = set(psutil.Process().children())
    with (
        pytest.raises(AnticsError, match=f"(?s)Worker 1 {message}"),
        with_a_fault_in_worker_1(0, fault=fault, at=at) as env,
    ):
        for _ in range(2):
            env.step(ACTIONS)
    assert set(psutil.Process().children()) <= before


def test_a_restart_cuts_only_that_workers_episodes(tmp_path):
    with with_a_fault_in_worker_1(1, fault="exit", at=2, once=str(tmp_path / "failed")) as env:
        types = [env.step(ACTIONS).step_type.numpy().tolist() for _ in range(3)]
    assert types == [[MID] * 3, [MID, FIRST, FIRST], [MID] * 3]
    assert (env.episodes.steps, env.episodes.take_finished()) == (7, [])


def test_restarts_are_bounded():
    with (
        with_a_fault_in_worker_1(2, fault="raise", at=1) as env,
        pytest.raises(AnticsError, match="No restarts are left"),
    ):
        for _ in range(3):
            env.step(ACTIONS)
    assert env.episodes.steps == 2


def test_workers_get_gin_bindings_and_no_tensorflow():
    import toy_envs  # noqa: F401

    gin.parse_config("Counter.limit = 7")
    described = Env("toy_envs:Counter-v0", count=3, log_info=["has_tensorflow"])
    with BatchedEnvironment(described, workers=2) as env:
        for _ in range(7):
            env.step(ACTIONS)
    found = [(each.length, each.info) for each in env.episodes.take_finished()]
    assert found == [(7, {"count": 7, "has_tensorflow": 0})] * 3


def test_pools_open_and_close_after_tensorflow_has_run():
    before = set(psutil.Process().children()), psutil.Process().num_fds()
    for _ in range(3):
        assert tf.matmul([[2.0]], [[3.0]]) == 6
        with BatchedEnvironment(Env("toy_envs:Counter-v0", count=3), workers=2) as env:
            assert env.step(ACTIONS).reward.numpy().tolist() == [1] * 3
    assert set(psutil.Process().children()) <= before[0]
    assert psutil.Process().num_fds() <= before[1] + 2


@pytest.mark.parametrize(
    ("quota", "cpus"), [("200000 100000", 2), ("150000 100000", 2), ("max 100000", 64)]
)
def test_container_limits_count(tmp_path, monkeypatch, quota, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    (tmp_path / "cpu.max").write_text(quota)
    (tmp_path / "memory.max").write_text("4096\n")
    assert (available_cpus(tmp_path), available_memory(tmp_path)) == (cpus, 4096)


def test_the_package_its_help_and_a_worker_import_no_tensorflow():
    program = """if True:
        import sys, antics, antics.envs.workers.main, antics.cli.main as cli
        assert all(cli.run([name, "--help"]) == 0 for name in cli.COMMANDS)
        assert "tensorflow" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("name", ["AntBulletEnv-v0", "PandaReach-v3"])
def test_more_physics_worlds_than_fit_are_refused(monkeypatch, name):
    monkeypatch.setattr("antics.base.limits.available_memory", lambda: 40 << 20)
    BatchedEnvironment(Env(name, count=1), workers=0).close()
    with pytest.raises(ConfigError, match="count = 2 needs"):
        BatchedEnvironment(Env(name, count=2), workers=0)
