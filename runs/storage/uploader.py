"""Does a trainer's writes in order, in the background, for as long as it owns the folder."""

import dataclasses
import re
import threading
import time
import uuid
from collections.abc import Callable

from ...base.errors import AnticsError, ConfigError
from .blobs import Storage, StorageError

_MAX_WAITING_BYTES = 256 << 20
# In a hurry, a job that takes longer than these allow is taken for stalled, and begun again.
_STALL_SECONDS, _BYTES_PER_SECOND = 2.5, 1e6


class TakenOver(AnticsError):
    """A newer trainer has opened the same folder."""


@dataclasses.dataclass(eq=False)
class Job:
    """It must do no harm to run one twice."""

    run: Callable[[], None]
    size: int = 0  # The bytes that it sends.
    key: str | None = None  # A later job with the same key makes it needless.
    vital: bool = False  # Whether it goes before the others in a hurry.
    started: float | None = None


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
        self._jobs: list[Job] = []
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        self._thread: threading.Thread | None = None
        self._start_thread()

    def submit(self, job: Job, in_place: bool = True) -> None:
        """Queues a job in place of a waiting one that has its key, or else last."""
        with self._changed:
            self.raise_if_failed()
            place = len(self._jobs)
            for index, waiting in enumerate(self._jobs):
                if job.key and waiting.key == job.key and not waiting.started:
                    del self._jobs[index]
                    place = index if in_place else place
                    break
            self._jobs.insert(place, job)
            self._changed.notify_all()

    def cancel(self, job: Job) -> None:
        """Drops a job, unless it has begun."""
        with self._changed:
            self._jobs = [other for other in self._jobs if other is not job or job.started]

    def write(self, name: str, data: bytes, vital: bool = False) -> None:
        self.submit(Job(lambda: self.storage.write(name, data), len(data), vital=vital))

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

    def hurry(self) -> None:
        """Puts the vital jobs first, and stops waiting for a stalled one. Call it repeatedly."""
        with self._changed:
            running = next((job for job in self._jobs if job.started), None)
            self._jobs.sort(key=lambda job: not job.vital)
            if running and running.started:
                sending = running.size / _BYTES_PER_SECOND if running is self._jobs[0] else 0
                if time.monotonic() - running.started > _STALL_SECONDS + sending:
                    running.started = None
                    if running.key and sum(job.key == running.key for job in self._jobs) > 1:
                        self._jobs.remove(running)
                    self._start_thread()

    def close(self) -> None:
        """Drops whatever is still waiting."""
        with self._changed:
            self._thread = None
            self._changed.notify_all()

    def _start_thread(self) -> None:
        """The one before ends when its job does."""
        self._thread = threading.Thread(target=self._work, name="uploader", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        this = threading.current_thread()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._thread is not this)
                if self._thread is not this:
                    return
                job = self._jobs[0]
                job.started = time.monotonic()
            try:
                self._check_ownership()
                if job in self._jobs:
                    job.run()
            except BaseException as error:
                if self._thread is this:
                    self._error = self._cause_of(error)
                    self.close()
                return
            with self._changed:
                self._jobs = [other for other in self._jobs if other is not job]
                self._changed.notify_all()

    def _cause_of(self, error: BaseException) -> BaseException:
        if isinstance(error, ConfigError):  # The claim was written, so a retry is not useless.
            return StorageError(*error.args)
        if isinstance(error.__cause__, OSError):  # A takeover explains a vanished temporary file.
            try:
                self._check_ownership()
            except AnticsError as cause:
                return cause
        return error

    def _check_ownership(self) -> None:
        if self.storage.read(_claim(self.attempt + 1)) is not None:
            raise TakenOver(f"A newer trainer has taken over {self.storage.root}; this one stops.")


def _claim(attempt: int) -> str:
    return f"attempts/{attempt:06d}"
