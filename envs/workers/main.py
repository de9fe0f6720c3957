"""A worker process: `python -m antics.envs.workers.main SOCKET_FD CRASH_REPORT_FD SPIN_SECONDS`."""

import contextlib
import faulthandler
import os
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any

import numpy as np

from ...base.errors import ConfigError
from ..batch import EnvBatch
from . import transfer as parcel
from .channel import Channel


class Server:
    """The requests that a worker answers."""

    _batch: EnvBatch

    def make(self, contents: parcel.Parcel, size: int) -> Any:
        self._batch = contents.unpack().make_batch(size)
        return self._batch.task, parcel.usage()

    def reset(self, seeds: list[int]) -> Any:
        rows, infos = self._batch.reset(seeds)
        return rows.tobytes(), infos, parcel.usage()

    def step(self, actions: bytes, dtype: str, restart: list[int]) -> Any:
        shape = (self._batch.size, *self._batch.task.action_space.shape)
        rows, infos = self._batch.step(np.frombuffer(actions, dtype).reshape(shape), restart)
        return rows.tobytes(), infos

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> Any:
        return self._batch.score_goals(achieved, desired)

    def render(self) -> Any:
        return self._batch.render()

    def close(self) -> None:
        if hasattr(self, "_batch"):
            self._batch.close()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    # The trainer stops its workers, after it has saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    socket_fd, report_fd, spin_seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    faulthandler.enable(report_fd, all_threads=False)
    faulthandler.register(signal.SIGUSR1, report_fd, all_threads=False)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    channel, server = Channel(socket.socket(fileno=socket_fd)), Server()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            channel.spin(spin_seconds)
            request, arguments = channel.receive()
            try:
                reply = "ok", getattr(server, request)(*arguments)
            except ConfigError as error:
                reply = "refused", error.args[0]
            except Exception:
                reply = "raised", traceback.format_exc()
            channel.send(reply)
    server.close()


if __name__ == "__main__":
    main()
