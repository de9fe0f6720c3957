"""Named blobs under a root, and the implementation for a local folder."""

import abc
import contextlib
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from ...base.errors import AnticsError, ConfigError

BUCKET_PREFIX = "gs://"


class StorageError(AnticsError):
    """The storage failed. That says nothing about the data in it."""


class Storage(abc.ABC):
    """Names are relative, with "/" between their parts."""

    root: str
    flush_seconds: float  # How often a growing file should be brought up to date.
    outage_seconds = 60.0  # For how long a request is retried.
    pause: Callable[[float], None] = staticmethod(time.sleep)  # Between tries. It may raise.

    @abc.abstractmethod
    def read(self, name: str) -> bytes | None:
        """Returns None if there is no such blob."""

    @abc.abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Stores the blob whole, or leaves what was there."""

    @abc.abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Like `write`, but returns False if the name holds other data already."""

    def grow(self, name: str, data: bytes) -> None:
        """Like `write`, for data that begins with what the blob holds now."""
        self.write(name, data)

    @abc.abstractmethod
    def delete(self, name: str) -> None:
        """A missing blob is no error."""

    @abc.abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """Returns all names below a folder, at any depth, sorted."""

    @abc.abstractmethod
    def check_writable(self) -> None:
        """Raises ConfigError for what can be told without writing."""

    def discard_partial_writes(self) -> None:  # noqa: B027
        """Removes what a killed writer left behind."""


def open_storage(root: str | os.PathLike[str]) -> Storage:
    root = os.fspath(root)
    if root.startswith(BUCKET_PREFIX):
        from .bucket import BucketStorage

        return BucketStorage(root)
    if not root or re.match(r"\w{2,}:/", root):
        raise ConfigError(f"'{root}' is neither a local path nor gs://bucket/path.")
    return LocalStorage(root)


def read_file(path: str) -> bytes | None:
    """Reads one file, local or in a bucket."""
    folder, name = os.path.split(path)
    return open_storage(folder or ".").read(name)


def read_existing_file(path: str, max_bytes: int) -> bytes:
    too_large = ConfigError(f"{path} is over the limit of {max_bytes >> 20} MiB.")
    if os.path.isfile(path) and os.path.getsize(path) > max_bytes:
        raise too_large
    if (data := read_file(path)) is None:
        raise ConfigError(f"There is no file {path}.")
    if len(data) > max_bytes:
        raise too_large
    return data


def write_file(path: str, data: bytes) -> None:
    """Writes one file that a user has asked for, local or in a bucket."""
    folder, name = os.path.split(path)
    storage = open_storage(folder or ".")
    try:
        storage.write(name, data)
    except StorageError as error:
        raise (ConfigError(error) if isinstance(storage, LocalStorage) else error) from None


class LocalStorage(Storage):
    flush_seconds = 2.0
    _PARTIAL = ".partial-"

    def __init__(self, root: str):
        self._path = Path(root).expanduser().absolute()
        self.root = str(self._path)

    @contextlib.contextmanager
    def _reporting(self, verb: str, name: str) -> Iterator[Path]:
        try:
            yield self._path / name
        except OSError as error:
            raise StorageError(f"Cannot {verb} {self._path / name}: {error.strerror}.") from error

    def read(self, name: str) -> bytes | None:
        with self._reporting("read", name) as path:
            try:
                return path.read_bytes()
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                return None
            except PermissionError:
                raise ConfigError(f"No permission to read {path}.") from None

    @contextlib.contextmanager
    def _staged(self, name: str, data: bytes) -> Iterator[tuple[Path, Path]]:
        """Yields a temporary file that holds the data, safely on disk, and its destination."""
        with self._reporting("write", name) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            staged = self._path / f"{self._PARTIAL}{uuid.uuid4().hex}"
            try:
                with open(staged, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                yield staged, path
                _sync_folder(path.parent)
            finally:
                staged.unlink(missing_ok=True)

    def write(self, name: str, data: bytes) -> None:
        with self._staged(name, data) as (staged, path):
            staged.replace(path)

    def create(self, name: str, data: bytes) -> bool:
        with self._reporting("write", name) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with open(path, "xb") as file:
                    file.write(data)
            except FileExistsError:
                return False
        return True

    def grow(self, name: str, data: bytes) -> None:
        # Appended, because TensorBoard and `tail -f` keep the file open.
        with self._reporting("write", name) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "ab") as file:
                file.write(data[file.tell() :])

    def delete(self, name: str) -> None:
        with self._reporting("delete", name) as path:
            path.unlink(missing_ok=True)

    def names(self, folder: str = "") -> list[str]:
        return sorted(
            Path(parent, file).relative_to(self._path).as_posix()
            for parent, _, files in os.walk(self._path / folder)
            for file in files
        )

    def check_writable(self) -> None:
        nearest = next(path for path in (self._path, *self._path.parents) if os.path.exists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            problem = "is not writable" if nearest.is_dir() else "is a file"
            raise ConfigError(f"Cannot write to {self.root}: {nearest} {problem}.")

    def discard_partial_writes(self) -> None:
        for path in self._path.glob(f"{self._PARTIAL}{'[0-9a-f]' * 32}"):
            self.delete(path.name)


def _sync_folder(path: Path) -> None:
    with contextlib.suppress(OSError):  # Some network file systems cannot.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
