"""Where a search keeps its trials, and the locks by which its workers share them.

A lock goes when its process does. So a trial that is unfinished and not locked has lost its worker.
"""

import contextlib
import fcntl
import hashlib
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..base.errors import AnticsError, ConfigError
from ..runs.storage import BUCKET_PREFIX

if TYPE_CHECKING:
    from optuna.storages import BaseStorage


class Store(Protocol):
    storage: "BaseStorage"
    study_name: str

    def lock(self, name: str, waits: bool = True) -> contextlib.AbstractContextManager[bool]:
        """Yields whether it holds the lock, which other threads and processes then cannot get."""


@contextlib.contextmanager
def opened(root_dir: str, url: str | None) -> Iterator[Store]:
    if url is None:
        if root_dir.startswith(BUCKET_PREFIX):
            raise ConfigError(
                "A search in a bucket needs --storage, as its journal is a local file."
            )
        yield _Journal(Path(root_dir).expanduser())
        return
    from sqlalchemy.exc import SQLAlchemyError

    shown, password = without_password(url)
    try:
        yield _Postgres(url, root_dir)
    except SQLAlchemyError as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())
        reason = reason.replace(password, "***") if password else reason
        raise AnticsError(f"The study's storage at {shown} failed: {reason}") from None


def without_password(url: str) -> tuple[str, str | None]:
    """Returns the rest of the URL, and the password."""
    scheme, _, rest = url.partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise ConfigError("--storage must be such as postgresql://user@host:5432/database.")
    account, at, place = rest.rpartition("@")
    user, _, password = account.partition(":")
    address, _, query = place.partition("?")
    options = dict(urllib.parse.parse_qsl(query))
    password = options.pop("password", urllib.parse.unquote(password))
    query = f"?{urllib.parse.urlencode(options)}" if options else ""
    return f"postgresql://{user}{at}{address}{query}", password or None


class _Journal:
    study_name = "antics"

    def __init__(self, root: Path):
        from optuna.storages import journal

        self._locks = root / "locks"
        try:
            self._locks.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot write to {root}: {error.strerror}.") from None
        backend = journal.JournalFileBackend(str(root / "study.journal"), _JournalLock(self))  # type: ignore[arg-type]
        self.storage: BaseStorage = journal.JournalStorage(backend)

    @contextlib.contextmanager
    def lock(self, name: str, waits: bool = True) -> Iterator[bool]:
        with open(self._locks / name.replace("/", "_"), "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
                is_held = True
            except BlockingIOError:
                is_held = False
            yield is_held


class _JournalLock:
    """Optuna's own lock is a file that a kill leaves behind, for the next start to wait on."""

    def __init__(self, store: Store):
        self._store, self._held = store, contextlib.ExitStack()

    def acquire(self) -> bool:
        return self._held.enter_context(self._store.lock("journal"))

    def release(self) -> None:
        self._held.close()


class _Postgres:
    def __init__(self, url: str, root_dir: str):
        import sqlalchemy
        from optuna.storages import RDBStorage

        is_local = not root_dir.startswith(BUCKET_PREFIX)
        self.study_name = (
            str(Path(root_dir).expanduser().absolute()) if is_local else root_dir.rstrip("/")
        )
        shown, password = without_password(url)
        address = shown.replace("postgresql", "postgresql+psycopg", 1)
        # The server notices within a minute that a machine is gone, and frees its locks.
        options = (
            "-c tcp_keepalives_idle=30 -c tcp_keepalives_interval=10 -c tcp_keepalives_count=3"
        )
        arguments = {"connect_timeout": 20} | ({"password": password} if password else {})
        self._engine = sqlalchemy.create_engine(
            address, poolclass=sqlalchemy.NullPool, connect_args=arguments | {"options": options}
        )
        with self._lock("tables", waits=True):
            self.storage: BaseStorage = RDBStorage(address, {"connect_args": arguments})

    def lock(self, name: str, waits: bool = True) -> contextlib.AbstractContextManager[bool]:
        return self._lock(f"{self.study_name}/{name}", waits)

    @contextlib.contextmanager
    def _lock(self, name: str, waits: bool) -> Iterator[bool]:
        from sqlalchemy import func, select

        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        take = func.pg_advisory_lock if waits else func.pg_try_advisory_lock
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            yield bool(connection.scalar(select(take(key)))) or waits
