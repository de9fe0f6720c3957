"""Storage in Google Cloud Storage, through google-cloud-storage."""

import contextlib
import functools
import logging
import os
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

import google.auth.exceptions
import requests
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.retry import DEFAULT_RETRY

from ...base.errors import ConfigError
from .blobs import BUCKET_PREFIX, Storage, StorageError

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_ONE_TRY = {"retry": None, "timeout": (5, 30)}  # `_call` retries, so that it can be stopped.
_MAX_PAUSE_SECONDS = 8.0
_WARN_AT_PAUSE_SECONDS = 2.0  # Once, when a few tries have failed.


class BucketStorage(Storage):
    flush_seconds = 10.0

    def __init__(self, root: str):
        name, _, prefix = root.removeprefix(BUCKET_PREFIX).partition("/")
        if not name[:1].isalnum() or not name[-1].isalnum():
            raise ConfigError(f"'{root}' names no bucket. Write gs://bucket/path.")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self.root = f"{BUCKET_PREFIX}{name}/{self._prefix}".rstrip("/")
        self._bucket = _client(os.environ.get("STORAGE_EMULATOR_HOST")).bucket(name)

    def _blob(self, name: str) -> Any:
        return self._bucket.blob(self._prefix + name)

    def _call(self, verb: str, name: str, request: Callable[[], _Result]) -> _Result:
        """Retries what Google says to, with exponential backoff and jitter."""
        started, pause = time.monotonic(), 0.25
        while True:
            try:
                return request()
            except (exceptions.NotFound, exceptions.PreconditionFailed):
                raise
            except (exceptions.Forbidden, exceptions.Unauthorized) as error:
                raise ConfigError(
                    f"No permission to {verb} {self.root}/{name} (HTTP {error.code}). "
                    "The account needs roles/storage.objectUser on the bucket."
                ) from None
            except Exception as error:
                message = f"Cannot {verb} {self.root}/{name}: {error}"
                if not _is_transient(error):
                    raise StorageError(message) from error
                if time.monotonic() - started > self.outage_seconds:
                    raise StorageError(f"{message} (tried for {self.outage_seconds:g} s)") from None
                if pause == _WARN_AT_PAUSE_SECONDS:
                    _log.warning("%s. Retrying for up to %g s.", message, self.outage_seconds)
            self.pause(pause * random.SystemRandom().uniform(0.5, 1))
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    def read(self, name: str) -> bytes | None:
        try:
            return self._call("read", name, lambda: self._blob(name).download_as_bytes(**_ONE_TRY))
        except exceptions.NotFound:
            return None

    def _upload(self, name: str, data: bytes, **conditions: int) -> None:
        def request() -> None:
            kind = "application/octet-stream"
            self._blob(name).upload_from_string(data, kind, **conditions, **_ONE_TRY)

        try:
            self._call("write", name, request)
        except exceptions.NotFound:
            raise self._no_bucket() from None

    def write(self, name: str, data: bytes) -> None:
        self._upload(name, data)

    def create(self, name: str, data: bytes) -> bool:
        try:
            self._upload(name, data, if_generation_match=0)
        except exceptions.PreconditionFailed:
            return self.read(name) == data  # Our own first try, if its reply was lost.
        return True

    def delete(self, name: str) -> None:
        with contextlib.suppress(exceptions.NotFound):
            self._call("delete", name, lambda: self._blob(name).delete(**_ONE_TRY))

    def names(self, folder: str = "") -> list[str]:
        prefix = self._prefix + (f"{folder}/" if folder else "")
        names, token = [], None
        while True:  # Page by page, so that a retry repeats one request, not all of them.
            try:
                page, token = self._call(
                    "list", folder, functools.partial(self._page, prefix, token)
                )
            except exceptions.NotFound:
                raise self._no_bucket() from None
            names += [blob.name.removeprefix(self._prefix) for blob in page]
            if not token:
                return sorted(names)

    def check_writable(self) -> None:
        self.names("attempts")  # Permission shows at the first write, also before training.

    def _page(self, prefix: str, token: str | None) -> tuple[list[Any], str | None]:
        listing = self._bucket.list_blobs(prefix=prefix, page_token=token, **_ONE_TRY)
        return list(next(listing.pages)), listing.next_page_token

    def _no_bucket(self) -> ConfigError:
        return ConfigError(f"The bucket gs://{self._bucket.name} does not exist. Create it first.")


def _is_transient(error: Exception) -> bool:
    also = requests.RequestException | DataCorruption | exceptions.ServerError
    return isinstance(error, also) or DEFAULT_RETRY._predicate(error)


@functools.cache
def _client(emulator: str | None) -> Any:
    if emulator:
        return storage.Client(project="antics", credentials=AnonymousCredentials())
    try:
        return storage.Client(project=None)
    except google.auth.exceptions.DefaultCredentialsError:
        raise ConfigError(
            "No Google credentials found. Run `gcloud auth application-default login`, "
            "or give the pod a service account with Workload Identity."
        ) from None
