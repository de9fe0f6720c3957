"""Finds a Minari dataset's files, by a folder, a bucket's URL or a Minari id."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import ConfigError
from ..runs.storage import BUCKET_PREFIX
from . import minari_files
from .minari_files import HDF5_FILE, METADATA_FILE
from .staging import reporting_write_errors

DATA_FOLDER = "data"  # Minari keeps all of a dataset's files in this subfolder.


def minari_root() -> Path:
    """Returns the folder in which Minari looks a dataset's id up."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


@contextlib.contextmanager
def data_folder(name: str) -> Iterator[Path]:
    """Yields the local folder of a dataset's files. For a bucket it is a temporary copy."""
    root = _without_inner_path(name)
    with contextlib.ExitStack() as cleanup:
        if name.startswith(BUCKET_PREFIX):
            copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            _download(f"{root}/{DATA_FOLDER}", copy)
            candidates = [copy]
        else:
            roots = Path(name).expanduser(), Path(root).expanduser(), minari_root() / name
            candidates = [each / DATA_FOLDER for each in roots]
        folder = next(filter(minari_files.holds_dataset, candidates), None)
        if folder is None:
            raise ConfigError(
                f"There is no dataset {name}: it is no folder with {DATA_FOLDER}/{METADATA_FILE}, "
                f"and no Minari id in {minari_root()}. `minari download ID` fetches a published "
                "one."
            )
        yield folder


def _without_inner_path(name: str) -> str:
    """Returns a dataset's folder, given that folder, its data folder or one of its main files."""
    path = name.rstrip("/")
    if os.path.basename(path) in (HDF5_FILE, METADATA_FILE):
        path = os.path.dirname(path)
    if os.path.basename(path) == DATA_FOLDER:
        path = os.path.dirname(path)
    return path


def _download(source: str, folder: Path) -> None:
    from ..runs.storage.bucket import BucketStorage  # Google's client is slow to import.

    storage = BucketStorage(source)
    for name in storage.names():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):  # An object's name may hold "..".
            continue
        with reporting_write_errors(f"a copy of {source} in {folder.parent}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            storage.download(name, path)
