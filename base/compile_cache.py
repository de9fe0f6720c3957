"""Keeps the code that XLA has compiled in the user's cache folder, for later starts.

XLA's own persistent cache fails the computation if an entry is damaged or cannot be written, and
it does not notice that an entry is for another processor. So XLA never sees the user's cache. It
works in a scratch folder of this process, which `restore` fills with the entries that are intact
and meant for this machine. `store` copies new entries back.
"""

import atexit
import contextlib
import fcntl
import hashlib
import json
import logging
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

_log = logging.getLogger(__name__)

MAX_BYTES = 64 * 2**20  # Beyond this the oldest entries go. The default run takes 3 MB.
_ROOM_FOR_SCRATCH = 4 * MAX_BYTES
_SCRATCH_PREFIX = "antics-compiled-"
_FOLDER_FLAG = "--tf_xla_persistent_cache_directory"
# A GPU's code would also depend on the card and its driver.
_CPU_ONLY_FLAG = "--tf_xla_persistent_cache_device_types=CPU"
_OUR_FLAGS = re.compile(f' ?{_FOLDER_FLAG}="[^"]*{_SCRATCH_PREFIX}[^"]*" {_CPU_ONLY_FLAG}')
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The lines of /proc/cpuinfo that say which instructions a processor has, on x86 and on Arm.
_PROCESSOR_FIELDS = ("vendor_id", "cpu family", "model", "flags", "CPU part", "Features")


class CompileCache:
    """The entries in `folder` that are for one `target`, and XLA's copies of them in `scratch`.

    An entry's file is named after the target and XLA's own name for it. It holds a checksum and
    then XLA's bytes, so one that another process is still writing counts as missing.
    """

    def __init__(self, folder: Path, scratch: Path, target: str):
        self._folder = folder
        self.scratch = scratch
        self._prefix = hashlib.sha256(target.encode()).hexdigest()[:16] + "-"
        self._stored: set[str] = set()  # By XLA's names.

    def restore(self) -> None:
        """Gives XLA each entry that is intact."""
        with _failure_ignored():
            for entry in self._folder.glob(f"{self._prefix}*"):
                with _failure_ignored():
                    self._restore_entry(entry)

    def store(self) -> None:
        """Adds what XLA has compiled since the last call."""
        with _failure_ignored():
            new = [file for file in self.scratch.glob("*.pb") if file.name not in self._stored]
            for file in new:
                with _failure_ignored():
                    self._store_entry(file)
            if new:
                self._drop_oldest()

    def _restore_entry(self, entry: Path) -> None:
        # An entry is machine code, so one from another user is not to be trusted.
        if not entry.is_file() or entry.stat().st_uid != os.getuid():
            return
        content = entry.read_bytes()
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(entry, code):
            return
        name = entry.name.removeprefix(self._prefix)
        unfinished = self.scratch / f"{name}.tmp"
        unfinished.write_bytes(code)
        unfinished.replace(self.scratch / name)
        self._stored.add(name)

    def _store_entry(self, file: Path) -> None:
        code = file.read_bytes()
        entry = self._folder / (self._prefix + file.name)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry.unlink(missing_ok=True)  # It may be a damaged one.
        with entry.open("xb") as stream:
            stream.write(_checksum(entry, code) + code)
        self._stored.add(file.name)

    def _drop_oldest(self) -> None:
        entries = {entry: entry.stat() for entry in self._folder.glob("*.pb")}
        newest_first = sorted(entries, key=lambda entry: entries[entry].st_mtime, reverse=True)
        total = 0
        for entry in newest_first:
            total += entries[entry].st_size
            if total > MAX_BYTES:
                entry.unlink(missing_ok=True)


_caches: dict[int, CompileCache] = {}  # By process id, so that a fork leaves its parent's alone.


def enable(tensorflow_version: str, threads: int) -> None:
    """Makes earlier starts' code available. XLA reads its flags once, so call it before it runs."""
    flags = _users_flags()
    names_a_file = bool(flags) and not flags.startswith("--")
    if _caches or names_a_file or "tf_xla_persistent_cache" in flags:
        return
    os.environ["TF_XLA_FLAGS"] = flags
    with _failure_ignored():
        _remove_abandoned_scratch()
        if shutil.disk_usage(tempfile.gettempdir()).free < _ROOM_FOR_SCRATCH:
            return
        root = os.environ.get("ANTICS_CACHE_DIR") or platformdirs.user_cache_dir("antics")
        folder = Path(root, "compiled").absolute()
        scratch = _locked_scratch()
        cache = CompileCache(folder, scratch, target(tensorflow_version, threads))
        _caches[os.getpid()] = cache
        atexit.register(close)
        cache.restore()
        quoted = json.dumps(str(scratch), ensure_ascii=False)
        os.environ["TF_XLA_FLAGS"] = f"{flags} {_FOLDER_FLAG}={quoted} {_CPU_ONLY_FLAG}".strip()


def store() -> None:
    """Keeps what has been compiled so far."""
    cache = _caches.get(os.getpid())
    if cache:
        cache.store()


def close() -> None:
    """Stores, and removes the scratch folder. A process that skips `atexit` must call it."""
    cache = _caches.get(os.getpid())
    if cache:
        cache.store()
        shutil.rmtree(cache.scratch, ignore_errors=True)


def target(tensorflow_version: str, threads: int) -> str:
    """Returns all that decides which code XLA makes of a graph, and that its own key leaves out."""
    return json.dumps(
        {
            "tensorflow": tensorflow_version,
            "system": [platform.system(), platform.machine()],
            "processor": _processor(),
            "threads": threads,
            "TF_XLA_FLAGS": _users_flags(),
            "XLA_FLAGS": os.environ.get("XLA_FLAGS"),
            "TF_ENABLE_ONEDNN_OPTS": os.environ.get("TF_ENABLE_ONEDNN_OPTS"),
        }
    )


def _users_flags() -> str:
    """Returns TF_XLA_FLAGS without what `enable` has added, here or in a parent process."""
    return _OUR_FLAGS.sub("", os.environ.get("TF_XLA_FLAGS", "")).strip()


def _processor() -> list[str]:
    """Describes the processor. Where Linux does not, each machine has entries of its own."""
    lines = []
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {line for line in lines if line.partition(":")[0].strip() in _PROCESSOR_FIELDS}
    return sorted(fields) or [platform.node()]


def _locked_scratch() -> Path:
    """The lock lasts as long as the process, and tells other starts that the folder is in use."""
    unlocked = Path(tempfile.mkdtemp(prefix="antics-"))
    fcntl.flock(os.open(unlocked, os.O_RDONLY), fcntl.LOCK_EX)
    name = _SCRATCH_PREFIX + unlocked.name.removeprefix("antics-")
    return unlocked.rename(unlocked.with_name(name))


def _remove_abandoned_scratch() -> None:
    """A process that is killed leaves its scratch folder behind."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError):  # It is in use, or another user's.
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
            finally:
                os.close(descriptor)


def _checksum(entry: Path, code: bytes) -> bytes:
    """It covers the name too, as XLA fails on an entry that is under another's name."""
    return hashlib.sha256(os.fsencode(entry.name) + code).digest()


@contextlib.contextmanager
def _failure_ignored() -> Iterator[None]:
    """Without the cache a start is only slower."""
    try:
        yield
    except OSError as error:
        _log.info("Compiled code is not kept for later starts: %s", error)
