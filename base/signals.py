"""Turns SIGTERM and Ctrl-C into a request to stop, which holds even if an env hangs."""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NamedTuple

from .errors import AnticsError, Interrupted

_log = logging.getLogger(__name__)
_SIGNALS = signal.SIGTERM, signal.SIGINT
_GRACE_SECONDS = 12.0  # Spot machines give 15.


class _HangGuard(NamedTuple):
    """The arguments of the `may_hang` block that is running, and when it began."""

    entered_at: float
    seconds: float
    rescue: Callable[[], None]


class StopSignal:
    """The request to stop. The trainer asks it at safe points, and saves before it ends."""

    # Whether Ctrl-C may end the process, as it may a command's but not a notebook's.
    owns_process = False

    def __init__(self) -> None:
        self._requested_at: float | None = None
        self._interrupts = 0
        self._may_exit = self.owns_process
        self._is_listening = False
        self._guard: _HangGuard | None = None
        self._guard_lock = threading.Lock()

    @contextlib.contextmanager
    def listening(self) -> Iterator["StopSignal"]:
        """Handles the signals during the block. Only the main thread can."""
        if threading.current_thread() is not threading.main_thread():
            yield self
            return
        # Python runs handlers only between compiled calls, but writes to this socket at once.
        wakeups, sender = socket.socketpair()
        sender.setblocking(False)
        self._earlier_handlers = {number: signal.getsignal(number) for number in _SIGNALS}
        self._earlier_wakeup = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
        self._is_listening = True
        _listeners.append(self)
        self.install_handlers()
        threading.Thread(target=self._watch, args=[wakeups], name="signals", daemon=True).start()
        try:
            yield self
        finally:
            self._stop_listening()
            sender.close()

    def _stop_listening(self) -> None:
        if not self._is_listening:
            return
        self._is_listening = False
        _listeners.remove(self)
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        signal.set_wakeup_fd(self._earlier_wakeup)

    def install_handlers(self) -> None:
        """Call this again after anything that replaces them."""
        if self._is_listening:
            for number in _SIGNALS:
                signal.signal(number, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._note_request()
        if number == signal.SIGINT:
            self._interrupts += 1
        if self._interrupts > 2:  # Some launchers pass one Ctrl-C on a second time.
            raise KeyboardInterrupt

    def _note_request(self) -> None:
        if self._requested_at is None:
            self._requested_at = time.monotonic()

    def _watch(self, wakeups: socket.socket) -> None:
        """Runs in a thread of its own, so it sees a signal even while the main thread hangs."""
        with wakeups:
            while self._is_listening:
                wakeups.settimeout(0.1 if self.requested else None)
                with contextlib.suppress(TimeoutError):
                    received = set(wakeups.recv(64))  # Each byte is the number of a signal.
                    if received.intersection(_SIGNALS):
                        self._note_request()
                    if signal.SIGTERM in received:
                        self._may_exit = True
                self._exit_if_hung()

    @contextlib.contextmanager
    def may_hang(self, seconds: float, rescue: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Goes around a user's code, which may never return.

        If it is still running `seconds` after a signal, another thread calls `rescue` and ends
        the process.
        """
        self._guard = _HangGuard(time.monotonic(), seconds, rescue)
        try:
            yield
        finally:
            with self._guard_lock:  # Waits for a rescue that has begun.
                self._guard = None

    def _exit_if_hung(self) -> None:
        with self._guard_lock:
            guard = self._guard
            if guard is None or self._requested_at is None:
                return
            waited = time.monotonic() - max(self._requested_at, guard.entered_at)
            if waited < guard.seconds:
                return
            self._guard = guard._replace(rescue=lambda: None)  # Once is enough.
            try:
                guard.rescue()
            except AnticsError as error:
                _log.error("%s", error)
            if self._may_exit:
                _log.error("Stopped by a signal, as the env hangs. The same command resumes.")
                os._exit(Interrupted.exit_status)

    @property
    def requested(self) -> bool:
        return self._requested_at is not None

    def check(self) -> None:
        """Raises once a signal has come."""
        if self.requested:
            raise Interrupted("Stopped by a signal.")

    def check_grace(self) -> None:
        """Raises once the time to save after a signal has run out."""
        if (
            self._requested_at is not None
            and time.monotonic() - self._requested_at > _GRACE_SECONDS
        ):
            raise Interrupted(
                "Stopped by a signal before the storage had taken the latest writes. "
                "The same command resumes from the last stored checkpoint."
            )

    def sleep(self, seconds: float) -> None:
        """Ends early at a signal. After one it still pauses briefly, for a retry's sake."""
        self.check_grace()
        end = time.monotonic() + seconds
        time.sleep(min(seconds, 0.5))
        while not self.requested and time.monotonic() < end:
            time.sleep(0.1)

    def sleep_or_stop(self, seconds: float) -> None:
        self.sleep(seconds)
        self.check()


_listeners: list[StopSignal] = []


def _stop_listening_in_child() -> None:
    """A process that an env forks must end at SIGTERM, and not pass the signal to the trainer."""
    while _listeners:
        _listeners[-1]._stop_listening()


os.register_at_fork(after_in_child=_stop_listening_in_child)


@contextlib.contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """Has SIGTERM raise `KeyboardInterrupt`, so that a command cleans up after itself."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
