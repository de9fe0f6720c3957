"""The trainer's end of one worker process."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from ...base.errors import AnticsError, ConfigError
from .channel import Channel
from .cpus import pin, polite_children

_POLL_SECONDS = 0.5
_SPIN_SECONDS = 0.003  # Only on a core of its own: under a CPU quota, spinning would spend it.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerError(AnticsError):
    """A worker raised, exited or hung."""


class WorkerHandle:
    def __init__(self, number: int, cpu: int | None):
        self._number = number
        ours, theirs = socket.socketpair()
        self._socket, self._channel = ours, Channel(ours)
        self._crash_report = tempfile.TemporaryFile()  # noqa: SIM115
        descriptors = theirs.fileno(), self._crash_report.fileno()
        arguments = *descriptors, 0 if cpu is None else _SPIN_SECONDS
        # Its own module, so that it neither forks TensorFlow nor runs the user's script again.
        with polite_children():
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.main", *map(str, arguments)],
                env=_ONE_THREAD | os.environ | {"PYTHONPATH": os.pathsep.join(_import_path())},
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=descriptors,
                start_new_session=True,
            )
        theirs.close()
        ours.settimeout(_POLL_SECONDS)
        if cpu is not None:
            pin(self._process.pid, cpu)

    def request(self, name: str, *arguments: Any) -> None:
        if name == "make":  # It may exceed the socket's buffer while Python is still starting.
            self._socket.settimeout(None)
        with contextlib.suppress(OSError):  # `reply` reports a worker that is gone.
            self._channel.send((name, arguments))
        if name == "make":
            self._socket.settimeout(_POLL_SECONDS)

    def reply(self, timeout: float, while_waiting: Callable[[], None]) -> Any:
        waited = 0.0
        while True:
            try:
                outcome, value = self._channel.receive()
                break
            except TimeoutError:
                while_waiting()
                if (waited := waited + _POLL_SECONDS) >= timeout:
                    self._process.send_signal(signal.SIGUSR1)
                    time.sleep(0.2)
                    raise self._error(
                        f"gave no answer within {timeout:g} s (Machine.worker_timeout)"
                    ) from None
            except (EOFError, ConnectionError):
                self.close()
                raise self._error(f"exited with code {self._process.returncode}") from None
        if outcome == "refused":
            raise ConfigError(value)
        if outcome == "raised":
            raise WorkerError(f"Worker {self._number} raised an exception.\n{value.rstrip()}")
        return value

    def _error(self, what: str) -> WorkerError:
        self._crash_report.seek(0)
        report = self._crash_report.read().decode(errors="replace")
        return WorkerError(f"Worker {self._number} {what}.\n{report}".rstrip())

    def hang_up(self) -> None:
        """Tells the worker to close its envs and exit."""
        self._channel.close()

    def close(self, deadline: float | None = None) -> None:
        self.hang_up()
        try:
            self._process.wait(1.0 if deadline is None else deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]
