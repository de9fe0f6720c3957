"""Ways to run the command line, and to look at what it leaves."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

import antics
from antics.cli import main
from antics.runs import checkpoints
from antics.runs.storage import open_storage

REPOSITORY = Path(__file__).absolute().parents[2]
BINARY = [sys.executable, "-m", "antics"]


def bind(*bindings):
    return [f"--gin_param={binding}" for binding in bindings]


TINY = [
    "--gin_file=ppo_kl_pendulum",
    "--seed=1",
    *bind("Env.count=4", "Rollouts.horizon=25", "Mlp.sizes=(8,)", "PPO.epochs=2"),
    *bind("Evaluation.episodes=2", "Evaluation.every=400", "Machine.verbose=True"),
]
QUICK = [*TINY, "--steps=1000", *bind("Machine.workers=0")]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def expect(self, status, *words):
        assert self.status == status, self.err
        for word in words:
            assert word in self.err, self.err
        if status in (2, 75):
            assert "Traceback" not in self.err, self.err
        return self

    def json(self):
        return json.loads(self.expect(0).out)


def call(*arguments):
    """Runs a command in this process, which saves importing TensorFlow again."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main.run([str(argument) for argument in arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


def train(root, *bindings, **arguments):
    """Like `QUICK`, through the Python API."""
    params = [flag.removeprefix("--gin_param=") for flag in QUICK if flag.startswith("--gin_param")]
    defaults = {"gin_files": "ppo_kl_pendulum", "steps": 1000, "seed": 1}
    return antics.train(root, gin_params=[*params, *bindings], **defaults | arguments)


class Process:
    """The real binary, in a process group of its own."""

    def __init__(self, *arguments, command=BINARY, **options):
        self._out, self._err = (tempfile.TemporaryFile("a+") for _ in range(2))  # noqa: SIM115
        self.popen = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,
            **options,
        )
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.kill()
        self.popen.wait()

    @property
    def err(self):
        # Without a seek, which would move the position at which the process writes.
        return os.pread(self._err.fileno(), os.fstat(self._err.fileno()).st_size, 0).decode(
            errors="replace"
        )

    def wait_for_log(self, text):
        wait_until(lambda: text in self.err or self.popen.poll() is not None)
        assert text in self.err, self.err

    def children(self):
        return psutil.Process(self.pid).children(recursive=True)

    def finish(self, timeout=300):
        with self:
            status = self.popen.wait(timeout)
        self._out.seek(0)
        return Outcome(status, self._out.read(), self.err)


def run(*arguments, **options):
    return Process(*arguments, **options).finish()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def checkpoint(root, which="latest"):
    return checkpoints.load(open_storage(root), which)


def learnt(root, which="latest"):
    """Returns a checkpoint's arrays, but for those of the open episodes and of callbacks."""
    arrays = checkpoint(root, which).arrays
    return {
        name: array
        for name, array in arrays.items()
        if not name.startswith(("source/", "callbacks/"))
    }


def latest_step(root):
    return max(checkpoints.stored_steps(open_storage(root)), default=0)


def tensorboard(root, phase):
    """Returns TensorBoard's own reader, on a local copy: it must never be given a gs:// path."""
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    storage = open_storage(root)
    with tempfile.TemporaryDirectory() as folder:
        for name in storage.names(phase):
            Path(folder, Path(name).name).write_bytes(storage.read(name))
        return EventAccumulator(folder, size_guidance={"tensors": 0}).Reload()


def curve(root, phase, tag):
    """Returns (step, value) pairs, as TensorBoard shows them."""
    from tensorboard.util.tensor_util import make_ndarray

    events = tensorboard(root, phase).Tensors(tag)
    return [(event.step, float(make_ndarray(event.tensor_proto))) for event in events]
