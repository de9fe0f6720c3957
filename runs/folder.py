"""The files at the top of a run folder, for reading."""

import importlib.metadata
import json
import os
import platform
import time
from collections.abc import Callable
from typing import Any

from ..base.errors import ConfigError
from ..config.files import decode
from .storage import open_storage

FORMAT_VERSION = 1
CONFIG, RUN, RESULT, FAILURE = "config.gin", "run.json", "result.json", "failure.json"
_PACKAGES = "antics", "tensorflow", "keras", "tf-agents", "gymnasium", "pybullet", "numpy"


class RunFolder:
    def __init__(self, root: str | os.PathLike[str], pause: Callable[[float], None] = time.sleep):
        self.storage = open_storage(root)
        self.storage.pause = pause
        self.root = self.storage.root
        self.info = self.read_json(RUN)
        version = (self.info or {}).get("format_version")
        if self.info is not None and not isinstance(version, int):
            raise ConfigError(f"{self.root}/{RUN} was not written by Antics. Use another folder.")
        if version and version > FORMAT_VERSION:
            raise ConfigError(
                f"{self.root} has format version {version}, and this release of Antics reads "
                f"up to version {FORMAT_VERSION}. Upgrade Antics."
            )
        config = self.storage.read(CONFIG)
        self.config = None if config is None else decode(config, f"{self.root}/{CONFIG}")

    @classmethod
    def existing(cls, root: str | os.PathLike[str]) -> "RunFolder":
        folder = cls(root)
        if not folder.holds_run:
            folder.storage.names("attempts")  # Names a missing bucket, if that is the cause.
            raise ConfigError(f"{folder.root} holds no run: it lacks {RUN} or {CONFIG}.")
        return folder

    def check_can_hold_run(self) -> None:
        if self.config is not None and self.info is None:
            raise ConfigError(
                f"{self.root} holds a {CONFIG} that a run would overwrite. Use another --root_dir."
            )
        self.storage.check_writable()

    @property
    def holds_run(self) -> bool:
        return self.info is not None and self.config is not None

    @property
    def specs(self) -> dict[str, Any]:
        assert self.info
        return self.info["specs"]

    def read_json(self, name: str) -> dict[str, Any] | None:
        if (data := self.storage.read(name)) is None:
            return None
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError):
            raise ConfigError(f"{self.root}/{name} is damaged: it is no JSON object.") from None


def run_info(env_name: str, specs: dict[str, Any]) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "unknown"
    info = {"format_version": FORMAT_VERSION, "versions": versions, "env_id": env_name}
    return info | {"specs": specs}


def to_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
