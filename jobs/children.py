"""Runs that train side by side on this machine, each in a process of its own."""

import collections
import contextlib
import dataclasses
import functools
import json
import logging
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import IO, NamedTuple, TypeVar

from ..base.errors import ConfigError, Interrupted
from ..base.limits import available_cpus
from ..base.signals import StopSignal
from ..runs.archives import Record
from .sweeps import Variant

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
# From an evaluation's number and its score to a reason to end the run, or None.
Judge = Callable[[int, float], str | None]
MODULE = f"{__name__.partition('.')[0]}.cli.child"
_SECONDS_BETWEEN_LINES = 20.0
_STARTS = 3  # Of a run that a signal to it alone keeps stopping.


@dataclasses.dataclass
class Training:
    """The arguments of `train` that all the runs share."""

    root_dir: str
    gin_files: Sequence[str] = ()
    gin_params: Sequence[str] = ()
    env: str | None = None
    steps: int | None = None
    seed: int | None = None
    init_from: str | None = None
    allow_config_change: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.env, str | None):
            raise ConfigError("Each run is a process of its own, so env must be an id.")

    def of(self, variant: Variant) -> "Training":
        return dataclasses.replace(
            self,
            root_dir="/".join([self.root_dir.rstrip("/"), *variant.folders]),
            gin_files=[*self.gin_files, *variant.gin_files],
            gin_params=[*self.gin_params, *variant.gin_params],
            seed=self.seed if variant.seed is None else variant.seed,
        )


class Outcome(NamedTuple):
    status: int  # That of `antics train`.
    result: Record | None
    error: str


class Children:
    """Gives each of up to `parallel` runs its share of the cores. By default that is one core."""

    def __init__(self, parallel: int | None, runs: int, stop: StopSignal):
        if parallel is not None and parallel < 1:
            raise ConfigError(f"--parallel must be at least 1, not {parallel}.")
        cpus = available_cpus()
        self.count, self._stop = min(parallel or cpus, runs), stop
        self._share = max(cpus // self.count, 1)
        own = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self._slots = queue.SimpleQueue[list[int]]()
        for slot in range(self.count):  # Under a quota, the system knows better where they go.
            self._slots.put(own[slot :: self.count] if self.count <= cpus == len(own) else [])
        self._running: dict[str, subprocess.Popen[str]] = {}
        self._shares: dict[str, float] = {}
        self._has_failed = threading.Event()

    @property
    def is_stopping(self) -> bool:
        return self._stop.requested or self._has_failed.is_set()

    def each(self, tasks: Sequence[Callable[[], _Result]]) -> list[_Result]:
        """Runs the tasks, which call `train`, and shows their progress."""
        with futures.ThreadPoolExecutor(self.count) as pool:
            pending, shown_at = [pool.submit(task) for task in tasks], time.monotonic()
            while (waited := futures.wait(pending, 0.2)).not_done:
                if any(each.exception() for each in waited.done):
                    self._has_failed.set()
                if self.is_stopping:
                    for child in list(self._running.values()):
                        _hang_up(child)
                elif self._shares and time.monotonic() - shown_at >= _SECONDS_BETWEEN_LINES:
                    shown_at, shares = time.monotonic(), list(self._shares.items())
                    _log.info("%s.", ", ".join(f"{name} {share:.0%}" for name, share in shares))
        errors = [error for each in pending if (error := each.exception())]
        for error in sorted(errors, key=lambda each: isinstance(each, Interrupted)):
            raise error
        return [each.result() for each in pending]

    def train(self, name: str, training: Training, judge: Judge | None = None) -> Outcome:
        # One core is better spent on the trainer alone than shared with a worker.
        workers = f"Machine.workers = {self._share if self._share > 1 else 0}"
        own = [workers] if self.count > 1 else []
        training = dataclasses.replace(training, gin_params=[*own, *training.gin_params])
        for _ in range(_STARTS):
            if self.is_stopping:
                break
            with self._started(name) as child:
                outcome = self._follow(name, child, training, judge)
            if outcome.status not in (Interrupted.exit_status, -signal.SIGTERM):
                return outcome
        raise Interrupted("Stopped by a signal. The same command resumes all the runs.")

    @contextlib.contextmanager
    def _started(self, name: str) -> Iterator[subprocess.Popen[str]]:
        cpus, pipe = self._slots.get(), subprocess.PIPE
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", MODULE],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=os.environ | {"PYTHONPATH": path, "TF_CONFIG": "{}"},
            text=True,
            errors="replace",
            start_new_session=True,
        )
        try:
            if cpus:
                os.sched_setaffinity(child.pid, cpus)
            yield child
        finally:
            _hang_up(child)
            child.wait()
            self._running.pop(name, None)
            self._shares.pop(name, None)
            self._slots.put(cpus)

    def _follow(
        self, name: str, child: subprocess.Popen[str], training: Training, judge: Judge | None
    ) -> Outcome:
        assert child.stdout
        assert child.stderr
        last, result = collections.deque([""], maxlen=1), None
        reader = threading.Thread(target=_pass_on, args=(name, child.stderr, last), daemon=True)
        reader.start()
        _send(child, dataclasses.asdict(training))
        self._running[name] = child
        with child.stdout:
            for report in map(json.loads, child.stdout):
                result = report.get("result")
                if "share" in report:
                    self._shares[name] = min(report["share"], 1)
                elif "evaluation" in report:
                    _send(child, judge and judge(report["evaluation"], report["score"]))
        status = child.wait()
        reader.join(1)
        error = f"It was killed by signal {-status}." if status < 0 else last[0]
        return Outcome(status, result, error.removeprefix("antics: "))


def _pass_on(name: str, lines: IO[str], last: collections.deque[str]) -> None:
    """Shows a run's warnings, and keeps the line that says why it failed."""
    with lines:
        for line in filter(None, map(str.strip, lines)):
            if warning := re.fullmatch(r"\S+ \S+ W (.*)", line):
                _log.warning("%s: %s", name, warning[1])
            elif line.startswith("antics: ") or not last[0].startswith("antics: "):
                last.append(line)


def _send(child: subprocess.Popen[str], message: object) -> None:
    assert child.stdin
    with contextlib.suppress(OSError, ValueError):  # It has ended, or has been told to.
        print(json.dumps(message), file=child.stdin, flush=True)


def _hang_up(child: subprocess.Popen[str]) -> None:
    assert child.stdin
    with contextlib.suppress(OSError):
        child.stdin.close()


def sweep(training: Training, variants: Sequence[Variant], children: Children) -> dict[str, Record]:
    """Returns each run's result by its folder. A run that failed has `error` and `exit_status`."""

    def one(variant: Variant) -> tuple[str, Record]:
        name = "/".join(variant.folders) or "."
        status, result, error = children.train(name, training.of(variant))
        if result is None:
            _log.error("%s failed: %s", name, error)
            return name, {"error": error, "exit_status": status}
        _log.info("%s finished with a return of %.5g.", name, result["evaluation"]["return_mean"])
        return name, result

    _log.info("Train %d runs, %d at a time.", len(variants), children.count)
    return dict(children.each([functools.partial(one, each) for each in variants]))
