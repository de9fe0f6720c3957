"""A stream that grows without end, stored as a few files."""

import re
from collections.abc import Callable

from .uploader import Job, Uploader

_FEW = 8
_MOST_PARTS = 32  # That a bucket joins in one request.


class SegmentedFile:
    """Writes segments of a bounded size, and joins the closed ones as they pile up.

    The bound keeps the bytes sent linear in the stream's length. Joining keeps the files few:
    TensorBoard holds each one open.
    """

    def __init__(
        self,
        uploader: Uploader,
        name: Callable[[int], str],
        joinable: re.Pattern[str],
        header: Callable[[], bytes] = bytes,
    ):
        """`name` numbers the segments. Stored files that match `joinable` are the stream too."""
        self._uploader, self._name, self._joinable, self._header = uploader, name, joinable, header
        self._count = 0
        self._segment: str | None = None
        self._data, self._flushed = bytearray(), 0

    def next_name(self) -> str:
        self._count += 1
        return self._name(self._count - 1)

    def append(self, data: bytes) -> None:
        if self._segment is None:
            self._segment = self.next_name()
            self._data, self._flushed = bytearray(self._header()), 0
        self._data += data

    def flush(self) -> None:
        if (name := self._segment) is None or len(self._data) == self._flushed:
            return
        data, storage = bytes(self._data), self._uploader.storage
        self._uploader.submit(Job(lambda: storage.grow(name, data), len(data), key=name))
        self._flushed = len(data)
        if len(data) >= storage.segment_bytes:
            self._segment = None
            self.join()

    def stored(self, before: str) -> dict[str, int]:
        """Returns the sizes of the stream's files that sort before a name, in order."""
        sizes = self._uploader.storage.sizes(before.partition("/")[0])
        ours = sorted(name for name in sizes if self._joinable.fullmatch(name) and name < before)
        return {name: sizes[name] for name in ours}

    def join(self) -> None:
        """Call this only between two segments."""
        name = self.next_name()
        self._uploader.submit(Job(lambda: self._join_into(name)))

    def _join_into(self, name: str) -> None:
        storage, sizes = self._uploader.storage, self.stored(name)
        if len(sizes) <= _FEW or name in storage.names(name.partition("/")[0]):
            return
        # Not those that dwarf all after them, so that no byte is copied more than a few times.
        parts = list(sizes)
        while len(parts) > 2 and sizes[parts[0]] > sum(sizes[part] for part in parts[1:]):
            del parts[0]
        while parts:
            batch, parts = parts[:_MOST_PARTS], parts[_MOST_PARTS:]
            storage.concatenate(joined := f"{batch[-1]}.0" if parts else name, batch)
            for part in batch:
                storage.delete(part)
            parts = [joined, *parts] if parts else []
