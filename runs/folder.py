"""The files at the top of a run folder, for reading."""

import importlib.metadata
import json
import os
import platform

from ..base import gin_text
from ..base.errors import ConfigError
from ..base.gin_text import GinText
from . import checkpoints, migrations
from .archives import Record
from .storage import Storage, open_storage

CONFIG, RUN, RESULT, FAILURE = "config.gin", "run.json", "result.json", "failure.json"
_PACKAGES = "antics", "tensorflow", "keras", "tf-agents", "gymnasium", "pybullet", "numpy"


class RunFolder:
    def __init__(self, root: str | os.PathLike[str] | Storage):
        self.storage = root if isinstance(root, Storage) else open_storage(root)
        self.root = self.storage.root
        info = self.read_json(RUN)
        if info is not None:
            if isinstance(version := info.get("format_version"), int):
                migrations.check_readable(version, self.root)
            if not isinstance(version, int) or not {"specs", "env_id"} <= info.keys():
                raise ConfigError(
                    f"{self.root}/{RUN} was not written by Antics. Use another folder."
                )
        self.info = info or {}
        self._config_file = self.storage.read(CONFIG)
        self.config = gin_text.decode(self._config_file or b"", f"{self.root}/{CONFIG}")
        self.settings = gin_text.bindings(self.config) if info else {}

    @classmethod
    def existing(cls, root: str | os.PathLike[str]) -> "RunFolder":
        folder = cls(root)
        if not folder.holds_run:
            folder.storage.names("attempts")  # Names a missing bucket, if that is the cause.
            if folder.info:
                raise folder._lacks_config()
            raise ConfigError(f"{folder.root} holds no run: it lacks {RUN}.")
        return folder

    def check_can_hold_run(self) -> None:
        """Refuses a folder in which a run would replace or delete what is not its own."""
        self.storage.check_writable()
        if self.holds_run:
            return
        taken = [name for name in self.storage.names("checkpoints") if checkpoints.is_ours(name)]
        taken += [name for name in (RESULT, FAILURE) if self.storage.read(name) is not None]
        if self.info and taken:
            raise self._lacks_config()
        if not self.info and (taken := [CONFIG] * (self._config_file is not None) + taken):
            raise ConfigError(
                f"{self.root} has no {RUN}, but holds a {taken[0]} that a run would replace. "
                "Use another --root_dir."
            )

    def _lacks_config(self) -> ConfigError:
        problem = "is missing" if self._config_file is None else "has no settings of a run"
        return ConfigError(
            f"{self.root}/{CONFIG} {problem}. Put it back: TensorBoard's Text tab has a copy."
        )

    def has_trained(self) -> bool:
        """Whether anything but a checkpoint tells of an update."""
        from .events import read_scalars  # Late, as TensorBoard takes a moment to import.

        return self.storage.read(RESULT) is not None or bool(read_scalars(self.storage, "train"))

    @property
    def holds_run(self) -> bool:
        return any(key.startswith("Experiment.") for key in self.settings)

    @property
    def config_text(self) -> GinText:
        return GinText(self.config, f"{self.root}/{CONFIG}", is_users=False)

    @property
    def specs(self) -> Record:
        return self.info["specs"]

    def read_json(self, name: str) -> Record | None:
        if (data := self.storage.read(name)) is None:
            return None
        try:
            if isinstance(value := json.loads(data), dict):
                return value
        except ValueError:
            pass
        raise ConfigError(f"{self.root}/{name} is damaged: it is no JSON object.")


def run_info(env_name: str, specs: Record) -> Record:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "unknown"
    info = {"format_version": migrations.FORMAT_VERSION, "versions": versions, "env_id": env_name}
    return info | {"specs": specs}


def to_json(value: Record) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
