"""The trainer's end of one worker process."""

import logging
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from ...base.errors import AnticsError
from ...base.scheduling import pin, polite_children
from .messages import Answer, Reply

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
_SPIN_SECONDS = 0.003  # Only on a core of its own: under a CPU quota, spinning would spend it.
_SECONDS_TO_FINISH_A_REQUEST = 2.0
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerError(AnticsError):
    """A worker raised, exited or hung."""


class WorkerHandle:
    """Strictly request and reply, over a socket. It needs no shared memory, so no `/dev/shm`."""

    def __init__(self, number: int, cpu: int | None, timeout: float, warn: Callable[[str], None]):
        self._number, self._timeout, self._warn = number, timeout, warn
        ours, theirs = socket.socketpair()
        for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):  # For a stall within a message.
            ours.setsockopt(
                socket.SOL_SOCKET, option, struct.pack("ll", min(int(timeout) + 1, 2**31 - 1), 0)
            )
        self._connection = Connection(ours.detach())
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)
        self._is_busy = self._has_stalled = False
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
        if cpu is not None:
            pin(self._process.pid, cpu)

    def request(self, name: str, *arguments: object) -> None:
        """`reply` reports whatever goes wrong here."""
        self._is_busy = True
        try:
            self._connection.send((name, arguments))
        except OSError as error:
            self._has_stalled = isinstance(error, BlockingIOError)

    def reply(self, while_waiting: Callable[[], None]) -> Answer:
        waited = 0.0
        while not self._has_stalled and not self._poller.poll(1000 * _POLL_SECONDS):
            while_waiting()
            self._has_stalled = (waited := waited + _POLL_SECONDS) >= self._timeout
        if self._has_stalled:
            raise self._hung()
        try:
            reply: Reply = self._connection.recv()
        except BlockingIOError:
            raise self._hung() from None
        except (EOFError, OSError):
            self.close()
            raise self._error(f"exited with code {self._process.returncode}") from None
        self._is_busy = False
        value, error, warnings = reply
        for warning in warnings:
            self._warn(warning)
        if isinstance(error, str):
            raise WorkerError(f"Worker {self._number} raised an exception.\n{error.rstrip()}")
        if error:
            raise error
        return value

    def _hung(self) -> WorkerError:
        self._process.send_signal(signal.SIGUSR1)
        time.sleep(0.2)
        self._process.kill()
        return self._error(f"gave no answer within {self._timeout:g} s (Machine.worker_timeout)")

    def _error(self, what: str) -> WorkerError:
        self._crash_report.seek(0)
        report = self._crash_report.read().decode(errors="replace")
        return WorkerError(f"Worker {self._number} {what}.\n{report}".rstrip())

    def finish_request(self, deadline: float) -> None:
        """Kills a worker that is stuck in an env, as it would never get to closing it."""
        seconds = max(deadline - time.monotonic(), 0)
        if self._is_busy and not self._connection.closed and not self._poller.poll(1000 * seconds):
            self._process.kill()

    def hang_up(self) -> None:
        """Tells the worker to close its envs and exit."""
        self._connection.close()

    def close(self) -> None:
        self.hang_up()
        try:
            self._process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            _log.warning(
                "Worker %d is killed before its envs have closed (Machine.worker_timeout).",
                self._number,
            )
            self._process.kill()
            self._process.wait()


def close_all(workers: list[WorkerHandle]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_FINISH_A_REQUEST
    for worker in workers:
        worker.finish_request(deadline)
        worker.hang_up()
    while workers:
        workers.pop().close()


def _import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]
