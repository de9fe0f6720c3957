"""Turns SIGTERM and Ctrl-C into a request to stop, which even a hung env cannot defy."""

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


class _Escape(NamedTuple):
    since: float
    patience: float
    rescue: Callable[[], None]


class StopSignal:
    # Whether Ctrl-C may end the process, as it may a command's but not a notebook's.
    owns_process = False

    def __init__(self) -> None:
        self._since: float | None = None
        self._may_exit, self._interrupts = self.owns_process, 0
        self._is_listening = False
        self._escape: _Escape | None = None
        self._escaping = threading.Lock()

    @contextlib.contextmanager
    def listening(self) -> Iterator["StopSignal"]:
        if threading.current_thread() is not threading.main_thread():
            yield self
            return
        # Python runs handlers only between compiled calls, but writes to this socket at once.
        wakeups, sender = socket.socketpair()
        sender.setblocking(False)
        handlers = [signal.getsignal(number) for number in _SIGNALS]
        previous = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
        self._is_listening = True
        self.install_handlers()
        threading.Thread(target=self._watch, args=[wakeups], name="signals", daemon=True).start()
        try:
            yield self
        finally:
            self._is_listening = False
            for number, handler in zip(_SIGNALS, handlers, strict=True):
                signal.signal(number, handler or signal.SIG_DFL)
            signal.set_wakeup_fd(previous)
            sender.close()

    def install_handlers(self) -> None:
        """Call this again after anything that replaces them."""
        for number in _SIGNALS if self._is_listening else ():
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._since = self._since or time.monotonic()
        self._interrupts += number == signal.SIGINT
        if self._interrupts > 2:  # Some launchers pass one Ctrl-C on a second time.
            raise KeyboardInterrupt

    def _watch(self, wakeups: socket.socket) -> None:
        with wakeups:
            while self._is_listening:
                wakeups.settimeout(0.1 if self._since else None)
                with contextlib.suppress(TimeoutError):
                    if numbers := set(wakeups.recv(64)) & set(_SIGNALS):
                        self._since = self._since or time.monotonic()
                        self._may_exit |= signal.SIGTERM in numbers
                self._escape_if_stuck()

    @contextlib.contextmanager
    def may_hang(self, seconds: float, rescue: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Goes around a user's code. If that is still running `seconds` after a signal, another
        thread calls `rescue` and ends the process."""
        self._escape = _Escape(time.monotonic(), seconds, rescue)
        try:
            yield
        finally:
            with self._escaping:
                self._escape = None

    def _escape_if_stuck(self) -> None:
        with self._escaping:
            escape, since = self._escape, self._since
            if not (escape and since):
                return
            if time.monotonic() - max(since, escape.since) < escape.patience:
                return
            self._escape = escape._replace(rescue=lambda: None)
            try:
                escape.rescue()
            except AnticsError as error:
                _log.error("%s", error)
            if self._may_exit:
                _log.error("Stopped by a signal, as the env hangs. The same command resumes.")
                os._exit(Interrupted.exit_status)

    @property
    def requested(self) -> bool:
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
        """Ends early at a signal, and is short after one."""
        self.check_grace()
        end = time.monotonic() + seconds
        time.sleep(min(seconds, 0.5))
        while not self.requested and time.monotonic() < end:
            time.sleep(0.1)

    def sleep_or_stop(self, seconds: float) -> None:
        self.sleep(seconds)
        self.check()
