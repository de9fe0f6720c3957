"""A worker process: `python -m antics.envs.workers.main SOCKET_FD CRASH_REPORT_FD SPIN_SECONDS`."""

import contextlib
import faulthandler
import logging
import logging.handlers
import os
import select
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection

import numpy as np

from ...base.errors import AnticsError, ConfigError, first_message
from ...base.startup import silence_old_gym
from ...config import gin_state
from ..backends.registry import make_batch
from ..batch import CannotReplay, EnvBatch, GoalScores, OpenEpisode, Steps, Task
from .messages import PackedSteps, Reply
from .transfer import PackedEnv

_SECONDS_TO_CLOSE_AS_AN_ORPHAN = 3


class Server:
    """The requests that a worker answers."""

    _batch: EnvBatch

    def make(self, packed: PackedEnv, size: int) -> Task:
        env = packed.unpack()
        if tensorflow := sys.modules.get("tensorflow"):  # The env's module has loaded it.
            with contextlib.suppress(RuntimeError):  # And has run an op already.
                tensorflow.config.set_visible_devices([], "GPU")
        self._batch = make_batch(env, size)
        return self._batch.task

    def reset(self, seeds: list[int], seed_every_episode: bool) -> PackedSteps:
        return _packed(self._batch.reset(seeds, seed_every_episode))

    def step(self, actions: bytes, dtype: str, restart: list[int]) -> PackedSteps:
        shape = self._batch.size, *self._batch.task.action_shape
        return _packed(self._batch.step(np.frombuffer(actions, dtype).reshape(shape), restart))

    def replay(self, episodes: list[OpenEpisode]) -> PackedSteps:
        return _packed(self._batch.replay(episodes))

    def play_from(self, observations: np.ndarray, actions: np.ndarray) -> PackedSteps | None:
        steps = self._batch.play_from(observations, actions)
        return steps and _packed(steps)

    def set_attribute(self, name: str, value: object) -> None:
        self._batch.set_attribute(name, value)

    def used_bindings(self) -> list[gin_state.Key]:
        return gin_state.used()

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> GoalScores:
        return self._batch.score_goals(achieved, desired)

    def render(self) -> np.ndarray:
        return self._batch.render()

    def close(self) -> None:
        if hasattr(self, "_batch"):
            self._batch.close()


def _packed(steps: Steps) -> PackedSteps:
    return steps.rows.tobytes(), steps.infos, steps.starts


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(_SECONDS_TO_CLOSE_AS_AN_ORPHAN)
    os._exit(1)


def _serve(server: Server, connection: Connection, spin_seconds: float) -> None:
    warnings = logging.handlers.BufferingHandler(capacity=1000)
    (logger := logging.getLogger(__package__.partition(".")[0])).addHandler(warnings)
    logger.propagate = False
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    while True:
        # A core that has gone idle is slow to wake, above all in a virtual machine.
        deadline = time.perf_counter() + spin_seconds
        while not poller.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()
        request, arguments = connection.recv()
        value: object = None
        error: AnticsError | str | None = None
        try:
            value = getattr(server, request)(*arguments)
        except ConfigError as refusal:
            error = ConfigError(first_message(refusal))
        except CannotReplay as refusal:
            error = refusal
        except Exception:
            error = traceback.format_exc()
        reply: Reply = value, error, [record.getMessage() for record in warnings.buffer]
        warnings.buffer.clear()
        connection.send(reply)


def main() -> None:
    # The trainer stops its workers, after it has saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    socket_fd, report_fd, spin_seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    faulthandler.enable(report_fd, all_threads=False)
    faulthandler.register(signal.SIGUSR1, report_fd, all_threads=False)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    silence_old_gym()
    with contextlib.closing(Server()) as server, contextlib.suppress(EOFError, OSError):
        _serve(server, Connection(socket_fd), spin_seconds)


if __name__ == "__main__":
    main()
