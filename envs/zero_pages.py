"""Hands back to Linux the large buffers that native code fills with zeros, and may never use.

A page that was handed back still reads as zeros, so its owner cannot tell. Only a write between
our look and our call could be lost, which is why no other thread may be at work.
"""

import contextlib
import ctypes
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_PROCESS = Path("/proc/self")
_LEAST_BYTES = 4 << 20  # More than any arena that this code's own objects could come from.
_Range = tuple[int, int]
_idle_threads: set[str] = set()


def enable() -> None:
    """The caller vouches that the other threads that exist now allocate nothing."""
    if _PROCESS.exists():
        _idle_threads.update(os.listdir(_PROCESS / "task"))


@contextlib.contextmanager
def released() -> Iterator[None]:
    """Covers what is mapped in the block. Does nothing before `enable`, or beside newer threads."""
    before = _mappings() if _is_safe() else None
    yield
    if before is not None and _is_safe():
        for start, end in _new_parts(before, _mappings()):
            _release_zeros(start, end)


def _is_safe() -> bool:
    return bool(_idle_threads) and _idle_threads.issuperset(os.listdir(_PROCESS / "task"))


def _mappings() -> list[_Range]:
    """Returns the private, writable ones that are neither a file nor the heap."""
    lines = (line.split() for line in (_PROCESS / "maps").read_bytes().splitlines())
    spans = (words[0].split(b"-") for words in lines if len(words) == 5 and words[1] == b"rw-p")
    return [(int(start, 16), int(end, 16)) for start, end in spans]


def _new_parts(before: list[_Range], after: list[_Range]) -> Iterator[_Range]:
    """The kernel merges neighbours, so a mapping can be partly new."""
    for start, end in after:
        for old_start, old_end in before:
            if old_start < end and start < old_end:
                yield start, old_start
                start = old_end
        yield start, end


def _release_zeros(start: int, end: int) -> None:
    if end - start < _LEAST_BYTES:
        return
    words = np.asarray((ctypes.c_uint64 * ((end - start) // 8)).from_address(start))
    is_zero = words.reshape(-1, mmap.PAGESIZE // 8).max(axis=1) == 0
    edges = start + mmap.PAGESIZE * np.flatnonzero(np.diff(is_zero, prepend=False, append=False))
    for first, last in edges.reshape(-1, 2).tolist():
        if last - first >= _LEAST_BYTES:
            span = ctypes.c_void_p(first), ctypes.c_size_t(last - first)
            ctypes.CDLL(None).madvise(*span, mmap.MADV_DONTNEED)
