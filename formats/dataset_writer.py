"""Writes episodes as a new Minari dataset, which appears whole or not at all."""

import contextlib
import errno
import importlib.util
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import minari
import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Dict, Tuple
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from ..base.errors import ConfigError
from ..envs import spaces
from ..envs.batch import Task
from ..runs.storage import StorageError, open_storage
from . import staging
from .dataset_folders import DATA_FOLDER, minari_root
from .minari_files import METADATA_FILE
from .recordings import Recording

_SPARE_BYTES = 1 << 20


def check_is_new(output: str) -> None:
    storage = open_storage(output)
    if staging.finished_files(storage):
        raise _not_new(output)
    storage.check_writable()


def _not_new(output: str) -> ConfigError:
    return ConfigError(f"{output} holds files already. Record into a new folder.")


def dataset_id(output: str) -> str:
    """Returns the id by which Minari would find the dataset, if it were in Minari's folder."""
    path = Path(output).expanduser().resolve()
    root = minari_root().resolve()
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
    name = re.sub(r"[^-\w/]", "_", name)
    has_version = re.search(r".-v\d+$", name)
    return name if has_version else f"{name}-v0"


class DatasetWriter:
    """Gathers episodes on disk in a temporary `folder`, until `publish` moves them to `output`."""

    def __init__(self, output: str, folder: Path, task: Task, env_spec: EnvSpec | None):
        self._output = output
        self._data = folder / DATA_FOLDER
        self._task = task
        data_format = _format_for(task)
        with self._reporting_write_errors():
            self._storage = MinariStorage.new(
                self._data,
                task.observation_space,
                task.action_space,
                env_spec,
                data_format,
                jpeg_encoding=False,
            )

    @contextlib.contextmanager
    def _reporting_write_errors(self) -> Iterator[None]:
        target = f"the episodes for {self._output} in {self._data.parents[1]}"
        with staging.reporting_write_errors(target):
            try:
                yield
            except RuntimeError as error:  # That is what h5py raises if it fails to close a file.
                raise StorageError(f"Cannot write {target}: {error}") from error

    def add(self, episode: Recording) -> None:
        truncations = np.zeros_like(episode.terminations)
        truncations[-1] = not episode.terminations[-1]
        buffer = EpisodeBuffer(
            observations=_as_nest(self._task.observation_space, episode.observations),
            actions=_as_nest(self._task.action_space, episode.actions),
            rewards=episode.rewards.astype(float),
            terminations=episode.terminations,
            truncations=truncations,
            infos={},
        )
        with self._reporting_write_errors():
            self._check_has_room(episode)
            self._storage.update_episodes([buffer])

    def _check_has_room(self, episode: Recording) -> None:
        """h5py reports a full disk late, and with a traceback for each array that was open."""
        size = sum(array.nbytes for array in (*episode.observations, *episode.actions))
        disk = shutil.disk_usage(self._data)
        if disk.total and disk.free < 2 * size + _SPARE_BYTES:  # Some mounts state no size.
            raise OSError(errno.ENOSPC, "The disk is full.")

    def publish(self, metadata: Mapping[str, str]) -> None:
        """Refuses if another writer has used the output meanwhile, and leaves its files alone."""
        identity = {"dataset_id": dataset_id(self._output), "minari_version": minari.__version__}
        with self._reporting_write_errors():
            self._storage.update_metadata({**identity, **metadata})
        destination = open_storage(self._output)
        if staging.is_in_bucket(destination):
            self._upload()
        else:
            self._rename(Path(destination.root))

    def _rename(self, root: Path) -> None:
        target = root / DATA_FOLDER
        with staging.reporting_write_errors(self._output):
            root.mkdir(parents=True, exist_ok=True)
            try:
                self._data.rename(target)  # It fails if the target holds anything.
            except OSError:
                if target.exists():
                    raise _not_new(self._output) from None
                raise

    def _upload(self) -> None:
        """A bucket cannot rename a folder. The metadata, which makes it a dataset, goes last."""
        from ..runs.storage.bucket import BucketStorage  # Google's client is slow to import.

        storage = BucketStorage(f"{self._output}/{DATA_FOLDER}")
        names = open_storage(self._data).names()
        names.sort(key=lambda name: name == METADATA_FILE)
        with contextlib.ExitStack() as undo:
            for name in names:
                if not storage.create_from_file(name, self._data / name):
                    undo.pop_all()  # The files so far equal the other writer's, and are its now.
                    raise _not_new(self._output)
                undo.callback(storage.delete, name)
            undo.pop_all()


def _format_for(task: Task) -> str:
    """Returns "hdf5", unless that would take one of the spaces' keys for a path."""
    keys = [*_keys(task.observation_space), *_keys(task.action_space)]
    for key in keys:
        if not isinstance(key, str):
            raise ConfigError(f"A dataset's keys must be strings, and the env has the key {key!r}.")
    like_paths = [key for key in keys if "/" in key or key in ("", ".")]
    if not like_paths:
        return "hdf5"
    if importlib.util.find_spec("pyarrow") is None:
        raise ConfigError(
            f"Minari can store the key {like_paths[0]!r} only in its Arrow format. "
            "Run: pip install pyarrow"
        )
    return "arrow"


def _keys(space: Space) -> Iterator[str]:
    """Yields the keys of every Dict in a space."""
    if isinstance(space, Dict):
        for key, part in space.items():
            yield key
            yield from _keys(part)
    elif isinstance(space, Tuple):
        for part in space.spaces:
            yield from _keys(part)


def _as_nest(space: Space, arrays: list[np.ndarray]) -> spaces.Observation:
    """Gives a space's leaves the structure and the dtypes that the env declares."""
    leaves = [leaf for _, leaf in spaces.leaf_spaces(space)]
    converted = map(spaces.to_batched_action, leaves, arrays)
    return spaces.nested(space, converted)
