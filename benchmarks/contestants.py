"""Each function runs one contestant, and returns its steps per second and other figures."""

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
from pathlib import Path

import numpy as np
import psutil

from antics.base import gin_text
from antics.base.limits import available_cpus
from antics.config import gin_files

HERE = Path(__file__).absolute().parent
os.environ["PYTHONPATH"] = str(HERE.parent / "tests/support")  # For its envs.
_OF_ENVS = "Env.", "Locomotion."


def _bindings(experiment):
    return gin_text.bindings("\n".join(source.text for source in gin_files.read(experiment)))


def settings_of(experiment):
    settings = {}
    for key, value in _bindings(experiment).items():
        with contextlib.suppress(SyntaxError):
            value = ast.literal_eval(value)
        settings[re.sub(r"\w+\.", "", key)] = value  # "critic/Mlp.sizes" is "critic/sizes".
    return settings


def antics(experiment, steps, *bindings, root=None, every=None):
    """Runs the real binary. Its own figure leaves out the first update and the evaluations."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "antics", "train", f"--root_dir={root or folder}"]
        command += [f"--gin_file={experiment}", f"--steps={steps}", "--seed=0"]
        bindings += f"Evaluation.every={every or 10 * steps}", "Evaluation.episodes=1"
        command += [f"--gin_param={each}" for each in bindings]
        started, first_update, memory, log = time.monotonic(), None, [], []
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            threading.Thread(target=_watch, args=(process, memory), daemon=True).start()
            for line in process.stderr:
                log.append(line)
                if " Step " in line:
                    first_update = first_update or time.monotonic() - started
            printed = process.stdout.read()
    assert process.returncode == 0, "".join(log[-20:])
    return {
        "steps/s": json.loads(printed)["steps_per_second"],
        "first update, s": first_update,
        "GB at most": max(memory),
    }


def _gigabytes(pid):
    trainer = psutil.Process(pid)
    return sum(each.memory_info().rss for each in (trainer, *trainer.children())) / 1e9


def _watch(process, memory):
    with contextlib.suppress(psutil.Error):
        while process.returncode is None:
            memory.append(_gigabytes(process.pid))
            time.sleep(1)


def peer(name, experiment, seconds, **changes):
    settings = settings_of(experiment) | {
        "seconds": seconds,
        "torch_threads": 1,
        "subprocesses": False,
    }
    # SBX needs another TensorFlow Probability than TF-Agents does.
    python = HERE.parent / ".build" / ("sbx" if name == "sbx" else "peers") / "bin/python"
    command = [python, HERE / f"peers/run_{name}.py", json.dumps(settings | changes)]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, start_new_session=True
        )
    found = re.search(r"^steps/s (.*)$", done.stdout, re.MULTILINE)
    assert found, done.stderr[-3000:]
    return {"steps/s": float(found[1])}


def bare_physics(experiment, seconds, as_in_reference):
    """Counts only the time inside `stepSimulation`, with as many robots as the experiment has."""
    cores = available_cpus()
    count = settings_of(experiment)["count"] // cores or 1
    shares = [(experiment, count, seconds, as_in_reference)] * cores
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        return {"steps/s": sum(pool.starmap(_step_worlds, shares))}


def _step_worlds(experiment, count, seconds, as_in_reference):
    from antics.config.bindings import Config
    from antics.envs import Env
    from antics.envs.backends.registry import make_batch
    from antics.envs.bullet.world import pybullet

    if as_in_reference:  # Without our shortcuts in the search for contacts.
        reset = pybullet.resetSimulation
        pybullet.resetSimulation = lambda flags, **on: reset(**on)
        pybullet.setCollisionFilterGroupMask = pybullet.unloadPlugin = lambda *_: None
    with Config() as config:
        lines = [f"{k} = {v}" for k, v in _bindings(experiment).items() if k.startswith(_OF_ENVS)]
        config.apply(gin_files.from_params(lines))
        env = Env()
    batch, step = make_batch(env, count), pybullet.stepSimulation
    calls, spent = 0, 0.0

    def timed_step(client):
        nonlocal calls, spent
        started = time.perf_counter()
        step(client)
        calls, spent = calls + 1, spent + time.perf_counter() - started

    pybullet.stepSimulation = timed_step
    batch.reset(range(count))
    random, end = np.random.default_rng(os.getpid()), time.monotonic() + seconds
    noise = np.exp(settings_of(experiment)["initial_log_std"])
    while time.monotonic() < end:
        batch.step(random.normal(0, noise, (count, *batch.task.action_shape)).clip(-1, 1))
    return calls / getattr(env.id, "substeps", 1) / spent
