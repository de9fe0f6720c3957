"""Runs one contestant of a benchmark, and returns its steps per second and other figures."""

import ast
import contextlib
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from antics.base import gin_text
from antics.base.limits import available_cpus
from antics.config import gin_files

HERE = Path(__file__).absolute().parent
TEST_SUPPORT = HERE.parent / "tests/support"
BINARY = [sys.executable, "-m", "antics"]
PROGRESS_LINE = " Step "  # The first such line comes after the first update that is logged.
Figures = dict[str, float]

# Some experiments use the tests' envs.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(TEST_SUPPORT), os.environ.get("PYTHONPATH")])
)


class Training:
    """`antics train` in a process of its own, which is stopped when the `with` block ends."""

    def __init__(
        self,
        flags: Sequence[str],
        binary: Sequence[str] = BINARY,
        environment: Mapping[str, str] | None = None,
    ):
        self._log: list[str] = []
        self._started = time.monotonic()
        self._process = subprocess.Popen(
            [*binary, "train", *flags],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.pid = self._process.pid

    def __enter__(self) -> "Training":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.communicate()

    def lines(self) -> Iterator[tuple[float, str]]:
        """Yields each further line of its log, with the seconds since the launch."""
        assert self._process.stderr
        for line in self._process.stderr:
            self._log.append(line)
            yield time.monotonic() - self._started, line
        if self._process.wait() != 0:
            raise RuntimeError("The run failed:\n" + "".join(self._log[-20:]))

    def wait_for(self, text: str) -> float:
        """Returns the seconds from the launch to the next line that has this text."""
        for seconds, line in self.lines():
            if text in line:
                return seconds
        raise RuntimeError(f"The run ended without a line that has '{text}'.")

    def result(self) -> dict[str, Any]:
        """Waits for its end, and returns what it printed."""
        for _ in self.lines():
            pass
        assert self._process.stdout
        return json.loads(self._process.stdout.read())


def antics(
    experiment: str, steps: int, *bindings: str, root: str | None = None, every: int | None = None
) -> Figures:
    """Runs the real binary. Its own figure leaves out the first update and the evaluations."""
    evaluation = [f"Evaluation.every={every or 10 * steps}", "Evaluation.episodes=1"]
    flags = [f"--gin_file={experiment}", f"--steps={steps}", "--seed=0"]
    flags += [f"--gin_param={binding}" for binding in (*bindings, *evaluation)]
    gigabytes: list[float] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Training([f"--root_dir={root or folder}", *flags]) as training,
    ):
        threading.Thread(target=_watch_memory, args=(training.pid, gigabytes), daemon=True).start()
        updates = [seconds for seconds, line in training.lines() if PROGRESS_LINE in line]
        speed = training.result()["steps_per_second"]
    figures = {"steps/s": speed}
    if updates:  # A run that only fills its buffer has none.
        figures["first update, s"] = updates[0]
    figures["GB at most"] = max(gigabytes)
    return figures


def _watch_memory(pid: int, gigabytes: list[float]) -> None:
    """Appends what the trainer and its workers hold, once a second, until the trainer ends."""
    with contextlib.suppress(psutil.NoSuchProcess):
        trainer = psutil.Process(pid)
        while trainer.is_running():
            with contextlib.suppress(psutil.Error):  # A worker may have ended meanwhile.
                processes = [trainer, *trainer.children()]
                gigabytes.append(sum(each.memory_info().rss for each in processes) / 1e9)
            time.sleep(1)


def _bindings(experiment: str) -> dict[str, str]:
    return gin_text.bindings("\n".join(source.text for source in gin_files.read(experiment)))


def settings_of(experiment: str) -> dict[str, Any]:
    """Returns its bindings without their classes' names: "critic/Mlp.sizes" is "critic/sizes"."""
    settings = {}
    for key, text in _bindings(experiment).items():
        name = re.sub(r"\w+\.", "", key)
        try:
            settings[name] = ast.literal_eval(text)
        except SyntaxError:  # A reference, such as @PPO.
            settings[name] = text
    return settings


def peer(name: str, experiment: str, seconds: float, **changes: object) -> Figures:
    """Runs `peers/run_NAME.py` with the experiment's settings, in the peers' own venv."""
    defaults = {"seconds": seconds, "torch_threads": 1, "subprocesses": False}
    settings = settings_of(experiment) | defaults | changes
    # SBX needs another TensorFlow Probability than TF-Agents does.
    venv = HERE.parent / ".build" / ("sbx" if name == "sbx" else "peers")
    command = [str(venv / "bin/python"), str(HERE / f"peers/run_{name}.py"), json.dumps(settings)]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, start_new_session=True
        )
    found = re.search(r"^steps/s (.*)$", done.stdout, re.MULTILINE)
    if not found:
        raise RuntimeError(f"{name} failed:\n{done.stderr[-3000:]}")
    return {"steps/s": float(found[1])}


def bare_physics(experiment: str, seconds: float, as_in_reference: bool) -> Figures:
    """Counts only the time inside `stepSimulation`, with as many robots as the experiment has."""
    cores = available_cpus()
    robots_per_core = max(settings_of(experiment)["count"] // cores, 1)
    shares = [(experiment, robots_per_core, seconds, as_in_reference)] * cores
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        return {"steps/s": sum(pool.starmap(_step_worlds, shares))}


def _step_worlds(experiment: str, count: int, seconds: float, as_in_reference: bool) -> float:
    """Returns the steps per second of physics. It patches pybullet, so give it a new process."""
    from antics.envs.backends.registry import make_batch
    from antics.envs.bullet.world import pybullet

    if as_in_reference:  # Without our shortcuts in the search for contacts.
        reset = pybullet.resetSimulation
        pybullet.resetSimulation = lambda flags, **client: reset(**client)
        pybullet.setCollisionFilterGroupMask = lambda *_: None
        pybullet.unloadPlugin = lambda *_: None
    batch = make_batch(_env_of(experiment), count)

    step = pybullet.stepSimulation
    durations = []

    def timed_step(client: int) -> None:
        started = time.perf_counter()
        step(client)
        durations.append(time.perf_counter() - started)

    pybullet.stepSimulation = timed_step
    batch.reset(range(count))
    random = np.random.default_rng(os.getpid())
    noise = np.exp(settings_of(experiment)["initial_log_std"])
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        actions = random.normal(0, noise, (count, *batch.task.action_shape))
        batch.step(actions.clip(-1, 1))
    return len(durations) / sum(durations)


def _env_of(experiment: str) -> Any:
    from antics.config.bindings import Config
    from antics.envs import Env

    lines = [
        f"{key} = {text}" for key, text in _bindings(experiment).items() if key.startswith("Env.")
    ]
    with Config() as config:
        config.apply(gin_files.from_params(lines))
        return Env()


def bare_mujoco(experiment: str, seconds: float) -> Figures:
    """Steps the robot's model in a `mujoco.batch` on all cores, with noise for its targets."""
    import mujoco.batch

    from antics.envs.locomotion.gin_settings import read_settings
    from antics.envs.locomotion.physics import scene
    from antics.envs.locomotion.robot import LeggedRobot

    task = read_settings(experiment)
    settings = settings_of(experiment)
    robot = LeggedRobot(task)
    model = scene.build(robot, task.control_seconds / task.substeps)
    batch = mujoco.batch.Batch(model, settings["count"], available_cpus())
    positions = batch.bind("qpos")
    shape = settings["restart_every"], settings["count"], len(robot.pose)
    targets = np.random.default_rng(0).normal(
        robot.pose, np.exp(settings["initial_log_std"]), shape
    )

    steps = 0
    started = time.monotonic()
    while time.monotonic() < started + seconds:
        batch.reset()
        positions[:, 2] = robot.standing_height
        positions[:, 7:] = robot.pose
        for each in targets:
            batch.bind("ctrl")[:] = each
            batch.step(nstep=task.substeps)
            steps += len(each)
    return {"steps/s": steps / (time.monotonic() - started)}
