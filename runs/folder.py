"""The files at the top of a run folder, for reading."""

import functools
import importlib.metadata
import json
import os
import platform
import posixpath
import re
from typing import NamedTuple

from ..base import gin_text
from ..base.errors import ConfigError
from ..base.gin_text import GinText
from . import checkpoints, migrations, old_configs
from .archives import Record
from .storage import Storage, open_storage

CONFIG = "config.gin"
RUN = "run.json"
RESULT = "result.json"
FAILURE = "failure.json"
_EARLIER_CONFIG = re.compile(r"configs/until-step-(\d+)\.format-(\d+)\.gin")
_PACKAGES = "antics", "tensorflow", "keras", "tf-agents", "gymnasium", "pybullet", "numpy"


class EarlierConfig(NamedTuple):
    """A config that the run had until its settings were changed."""

    last_step: int  # That was trained with it.
    version: int  # Of its format.

    @property
    def name(self) -> str:
        return f"configs/until-step-{self.last_step:012d}.format-{self.version}.gin"


class RunFolder:
    """A folder that holds a run, or is about to.

    `config.gin` is read only when something asks for it, as a policy loads without it.

    Attributes:
        info: The contents of `run.json`. It is empty in a folder that has none.
    """

    def __init__(self, root: str | os.PathLike[str] | Storage):
        self.storage = root if isinstance(root, Storage) else open_storage(root)
        self.root = self.storage.root
        self.info = self._read_info()

    @classmethod
    def existing(cls, root: str | os.PathLike[str]) -> "RunFolder":
        """Opens a folder that must have a `run.json`."""
        folder = cls(root)
        if not folder.info:
            folder.storage.names("attempts")  # Names a missing bucket, if that is the cause.
            raise ConfigError(f"{folder.root} holds no run: it lacks {RUN}.")
        return folder

    def _read_info(self) -> Record:
        info = self.read_json(RUN)
        if info is None:
            return {}
        version = info.get("format_version")
        if isinstance(version, int):
            migrations.check_readable(version, self.root)
        if not isinstance(version, int) or "specs" not in info or "env_id" not in info:
            raise ConfigError(f"{self.root}/{RUN} was not written by Antics. Use another folder.")
        return info

    @functools.cached_property
    def _config_file(self) -> bytes | None:
        return self.storage.read(CONFIG)

    @functools.cached_property
    def config_as_written(self) -> str:
        """The text of `config.gin` before any migration, which is what `trust` remembers."""
        return gin_text.decode(self._config_file or b"", f"{self.root}/{CONFIG}")

    @functools.cached_property
    def config(self) -> str:
        """The text of `config.gin`, migrated to today's format. It is empty without a run."""
        if not self.info:
            return ""
        return old_configs.migrate(self.config_as_written, self.info["format_version"])

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        """The values of `config` by name, as gin text that is equal wherever the values are."""
        return gin_text.bindings(self.config)

    @property
    def holds_run(self) -> bool:
        """Whether a start has got as far as storing its config."""
        return any(key.startswith(("Experiment.", "antics.Experiment.")) for key in self.settings)

    @property
    def config_text(self) -> GinText:
        """The config for `Config.apply_stored`. A run that has lost it is refused."""
        if not self.holds_run:
            raise self._lacks_config()
        origin = f"{self.root}/{CONFIG}"
        return GinText(self.config, origin, is_users=False, as_written=self.config_as_written)

    def earlier_configs(self) -> list[EarlierConfig]:
        """Returns them from the oldest on."""
        matches = map(_EARLIER_CONFIG.fullmatch, self.storage.names("configs"))
        return sorted(EarlierConfig(int(each[1]), int(each[2])) for each in matches if each)

    def config_text_at(self, step: int) -> GinText:
        """Like `config_text`, but the config that the checkpoint of this step was trained with."""
        for earlier in self.earlier_configs():
            if step <= earlier.last_step:
                origin = f"{self.root}/{earlier.name}"
                written = gin_text.decode(self.storage.read(earlier.name) or b"", origin)
                migrated = old_configs.migrate(written, earlier.version)
                return GinText(migrated, origin, is_users=False, as_written=written)
        return self.config_text

    @property
    def specs(self) -> Record:
        return self.info["specs"]

    def check_can_hold_run(self) -> None:
        """Refuses a folder in which a run would replace or delete what is not its own."""
        self.storage.check_writable()
        if self.holds_run:
            return
        in_the_way = []
        if not self.info and self._config_file is not None:
            in_the_way.append(CONFIG)
        in_the_way += filter(checkpoints.is_ours, self.storage.names("checkpoints"))
        in_the_way += [name for name in (RESULT, FAILURE) if self.storage.read(name) is not None]
        if not in_the_way:
            return
        if self.info:
            raise self._lacks_config()
        raise ConfigError(
            f"{self.root} has no {RUN}, but holds a {in_the_way[0]} that a run would replace. "
            "Use another --root_dir."
        )

    def _lacks_config(self) -> ConfigError:
        problem = "is missing" if self._config_file is None else "has no settings of a run"
        return ConfigError(
            f"{self.root}/{CONFIG} {problem}. Put it back: TensorBoard's Text tab has a copy."
        )

    def has_trained(self) -> bool:
        """Whether a result or a training curve shows that the run has made an update."""
        from .events import read_scalars  # Late, as TensorBoard takes a moment to import.

        return self.storage.read(RESULT) is not None or bool(read_scalars(self.storage, "train"))

    def read_json(self, name: str) -> Record | None:
        """Returns None if there is no such file."""
        data = self.storage.read(name)
        if data is None:
            return None
        try:
            value = json.loads(data)
        except ValueError:
            value = None
        if not isinstance(value, dict):
            raise ConfigError(f"{self.root}/{name} is damaged: it is no JSON object.")
        return value


def run_roots(storage: Storage) -> list[str]:
    """Returns the root of each run in or below a folder."""
    found = [name for name in storage.names() if posixpath.basename(name) == RUN]
    return [posixpath.dirname(f"{storage.root}/{name}") for name in found]


def runs_below(folder: str | os.PathLike[str]) -> dict[str, str]:
    """Returns the roots by their paths within the folder, unless that is a run itself."""
    storage = open_storage(folder)
    if storage.read(RUN) is not None:
        return {}
    return {root.removeprefix(f"{storage.root}/"): root for root in run_roots(storage)}


def run_info(env_name: str, specs: Record) -> Record:
    """Returns what every `run.json` holds. `antics train` adds how the run began."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "unknown"
    return {
        "format_version": migrations.FORMAT_VERSION,
        "versions": versions,
        "env_id": env_name,
        "specs": specs,
        "init_from": None,
    }


def to_json(value: Record) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
