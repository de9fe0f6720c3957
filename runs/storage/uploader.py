"""Does a trainer's writes in order, in the background, for as long as it owns the folder."""

import collections
import re
import threading
import uuid
from collections.abc import Callable
from typing import NamedTuple

from ...base.errors import AnticsError
from .blobs import Storage

_MAX_WAITING_BYTES = 256 << 20


class TakenOver(AnticsError):
    """A newer trainer has opened the same folder."""


class _Job(NamedTuple):
    run: Callable[[], None]
    size: int
    key: str | None


class Uploader:
    """Claims the folder by taking the next number under `attempts/`.

    Before each write it looks for the number after its own, so a trainer that was taken over
    writes nothing but what was already on its way.
    """

    def __init__(self, storage: Storage):
        self.storage = storage
        claims = [re.fullmatch(r"attempts/(\d+)", name) for name in storage.names("attempts")]
        self.attempt = 1 + max((int(claim[1]) for claim in claims if claim), default=0)
        token = uuid.uuid4().hex.encode()
        while not storage.create(_claim(self.attempt), token):
            self.attempt += 1
        storage.discard_partial_writes()
        self._jobs: collections.deque[_Job] = collections.deque()  # The first one is running.
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        self._closed = False
        threading.Thread(target=self._work, name="uploader", daemon=True).start()

    def submit(self, run: Callable[[], None], size: int = 0, key: str | None = None) -> None:
        """Queues a job. It takes the place of a waiting one that has the same key."""
        with self._changed:
            self.raise_if_failed()
            job = _Job(run, size, key)
            for place in range(1, len(self._jobs) if key else 0):
                if self._jobs[place].key == key:
                    self._jobs[place] = job
                    return
            self._jobs.append(job)
            self._changed.notify_all()

    def write(self, name: str, data: bytes) -> None:
        self.submit(lambda: self.storage.write(name, data), len(data))

    def raise_if_failed(self) -> None:
        if self._error:
            raise self._error

    def wait_for_room(self, while_waiting: Callable[[], None]) -> None:
        """Holds training up, rather than let a long outage fill the memory."""
        self._wait(lambda: sum(job.size for job in self._jobs) <= _MAX_WAITING_BYTES, while_waiting)

    def wait_until_stored(self, while_waiting: Callable[[], None]) -> None:
        self._wait(lambda: not self._jobs, while_waiting)

    def _wait(self, done: Callable[[], bool], while_waiting: Callable[[], None]) -> None:
        with self._changed:
            while not self._changed.wait_for(lambda: self._error or done(), 0.1):
                while_waiting()
            self.raise_if_failed()

    def close(self) -> None:
        """Drops whatever is still waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._closed)
                if self._closed:
                    return
                job = self._jobs[0]
            try:
                self._check_ownership()
                job.run()
            except BaseException as error:
                self._error = error
                try:
                    self._check_ownership()  # A takeover explains a vanished temporary file.
                except AnticsError as cause:
                    self._error = cause if isinstance(cause, TakenOver) else error
                self.close()
                return
            with self._changed:
                self._jobs.popleft()
                self._changed.notify_all()

    def _check_ownership(self) -> None:
        if self.storage.read(_claim(self.attempt + 1)) is not None:
            raise TakenOver(f"A newer trainer has taken over {self.storage.root}; this one stops.")


class GrowingFile:
    """A stream, stored as numbered segments.

    An object in a bucket cannot be appended to, so each flush sends the current segment again.
    Closing segments at a fixed size keeps the bytes sent linear in the stream's length.
    """

    SEGMENT_BYTES = 256 << 10

    def __init__(self, uploader: Uploader, name_format: str, header: bytes = b""):
        self._uploader, self._name_format, self._header = uploader, name_format, header
        self._segment, self._data, self._flushed = 0, bytearray(header), len(header)

    def append(self, data: bytes) -> None:
        self._data += data

    def flush(self) -> None:
        if len(self._data) == self._flushed:
            return
        name = self._name_format.format(attempt=self._uploader.attempt, segment=self._segment)
        data = bytes(self._data)
        self._uploader.submit(lambda: self._uploader.storage.grow(name, data), len(data), key=name)
        if len(data) >= self.SEGMENT_BYTES:
            self._segment, self._data = self._segment + 1, bytearray(self._header)
        self._flushed = len(self._data)


def _claim(attempt: int) -> str:
    return f"attempts/{attempt:06d}"
