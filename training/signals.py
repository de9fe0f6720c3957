"""Turns SIGTERM and Ctrl-C into a request to stop, which any thread can see at once."""

import contextlib
import select
import signal
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

from ..base.errors import Interrupted

_SIGNALS = signal.SIGTERM, signal.SIGINT
_GRACE_SECONDS = 12.0  # Spot machines give 15.


class StopSignal:
    def __init__(self) -> None:
        self._since: float | None = None
        self._interrupts = 0
        self._wakeups: socket.socket | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator["StopSignal"]:
        if threading.current_thread() is not threading.main_thread():
            yield self
            return
        # Python runs handlers only between compiled calls, but writes to this socket at once.
        self._wakeups, sender = socket.socketpair()
        sender.setblocking(False)
        self._poller = select.poll()
        self._poller.register(self._wakeups, select.POLLIN)
        handlers = [signal.getsignal(number) for number in _SIGNALS]
        previous = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
        self.install_handlers()
        try:
            yield self
        finally:
            for number, handler in zip(_SIGNALS, handlers, strict=True):
                signal.signal(number, handler or signal.SIG_DFL)
            signal.set_wakeup_fd(previous)
            wakeups, self._wakeups = self._wakeups, None
            wakeups.close()
            sender.close()

    def install_handlers(self) -> None:
        """Call this again after anything that replaces them."""
        for number in _SIGNALS if self._wakeups else ():
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: Any) -> None:
        self._since = self._since or time.monotonic()
        self._interrupts += number == signal.SIGINT
        if self._interrupts > 2:  # Some launchers pass one Ctrl-C on a second time.
            raise KeyboardInterrupt

    @property
    def requested(self) -> bool:
        wakeups = self._wakeups
        if wakeups and self._poller.poll(0) and set(wakeups.recv(64)) & set(_SIGNALS):
            self._since = self._since or time.monotonic()
        return self._since is not None

    def check(self) -> None:
        if self.requested:
            raise Interrupted("Stopped by a signal.")

    def check_grace(self) -> None:
        """Raises once the time to save after a signal has run out."""
        if self._since and time.monotonic() - self._since > _GRACE_SECONDS:
            raise Interrupted(
                "Stopped by a signal before the storage had taken the latest writes. "
                "The same command resumes from the last stored checkpoint."
            )

    def sleep(self, seconds: float) -> None:
        self.check_grace()
        time.sleep(min(seconds, 1.0) if self._since else seconds)
