"""Puts the files of an export in place. It replaces an earlier export, and nothing else."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..base.errors import ConfigError
from ..runs.storage import Storage, open_storage
from . import staging

# The contents of an export's files, by what follows the output's path in their names.
Files = dict[str, bytes]

MODEL = ""
DESCRIPTION = ".json"
HEADER = ".h"  # This one replaces the model's ".c".
SAVED_MODEL_GRAPH = "/saved_model.pb"
SAVED_MODEL_DESCRIPTION = "/assets.extra/policy.json"

_DESCRIPTION_KEYS = {"inputs", "outputs", "sample_input", "sample_output"}
_OWN_CHECKSUM = "description_sha256"
# All that a description could hold before it had a checksum of its own.
_EARLIER_KEYS = _DESCRIPTION_KEYS | {"env_id", "env_steps", "robot", "sha256", "specs", "wrappers"}
_WRITTEN_BEFORE_THE_GRAPH = re.compile(r"fingerprint\.pb|variables/variables\.[-\w]+")


def checksum(model: bytes) -> str:
    return hashlib.sha256(model).hexdigest()


def description_file(description: Mapping[str, object]) -> bytes:
    """Returns it as JSON, with a checksum by which a later export sees that it was edited."""
    as_read = json.loads(json.dumps(description))
    return json.dumps(as_read | {_OWN_CHECKSUM: _checksum_of_entries(as_read)}, indent=2).encode()


def _checksum_of_entries(description: Mapping[str, object]) -> str:
    entries = {key: value for key, value in description.items() if key != _OWN_CHECKSUM}
    return checksum(json.dumps(entries, sort_keys=True).encode())


def _check_not_edited(description: Mapping[str, object], path: str) -> None:
    if _OWN_CHECKSUM in description:
        is_edited = description[_OWN_CHECKSUM] != _checksum_of_entries(description)
    else:
        is_edited = not description.keys() <= _EARLIER_KEYS
    if is_edited:
        raise ConfigError(
            f"The export would replace {path}, which has been edited. "
            "Choose another --output, or remove the earlier export."
        )


def check_can_write(format: str, output: str) -> None:
    """Refuses an output at which an export would replace what no export has written."""
    storage, stem = _locate(format, output)
    storage.check_writable()
    if format == "saved_model":
        _check_folder(storage, output)
    else:
        _check_files(storage, stem, output)
    if format == "c":
        _check_header(storage, stem, output)


def _locate(format: str, output: str) -> tuple[Storage, str]:
    """Returns the folder that gets the files, and what their names there begin with."""
    if format == "saved_model":
        return open_storage(output), ""
    folder, name = os.path.split(output)
    return open_storage(folder or "."), name


def _check_folder(storage: Storage, output: str) -> None:
    description = _parse_description(storage.read(SAVED_MODEL_DESCRIPTION.lstrip("/")))
    if description:
        _check_not_edited(description, output + SAVED_MODEL_DESCRIPTION)
        return
    # Weights with no graph are an export that was cut short.
    if not all(map(_WRITTEN_BEFORE_THE_GRAPH.fullmatch, staging.finished_files(storage))):
        raise ConfigError(f"{output} holds other files than an earlier export. Use a new folder.")


def _check_files(storage: Storage, name: str, output: str) -> None:
    for path in (output, output + DESCRIPTION):
        if os.path.isdir(os.path.expanduser(path)):
            raise ConfigError(f"{path} is a folder, and this format needs that name for a file.")
    stored_description = storage.read(name + DESCRIPTION)
    description = _parse_description(stored_description)
    if stored_description is not None and description is None:
        raise _not_an_export(output + DESCRIPTION)
    if description:
        _check_not_edited(description, output + DESCRIPTION)
    model = storage.read(name)
    if not model:  # An empty file, as `mktemp` makes, holds nothing to lose.
        return
    if description is None:
        raise _not_an_export(output)
    if "sha256" in description and description["sha256"] != checksum(model):
        raise _not_an_export(output)


def _check_header(storage: Storage, name: str, output: str) -> None:
    header = storage.read(_name(name, HEADER))
    description = _parse_description(storage.read(name + DESCRIPTION)) or {}
    if header and description.get("header_sha256") != checksum(header):
        raise _not_an_export(_name(output, HEADER))


def _name(stem: str, suffix: str) -> str:
    return (stem.removesuffix(".c") if suffix == HEADER else stem) + suffix


def _parse_description(data: bytes | None) -> dict[str, object] | None:
    """Returns None for anything but the JSON file of an export."""
    try:
        description = json.loads(data or b"")
    except ValueError:
        return None
    is_ours = isinstance(description, dict) and description.keys() >= _DESCRIPTION_KEYS
    return description if is_ours else None


def _not_an_export(path: str) -> ConfigError:
    return ConfigError(
        f"The export would replace {path}, which is not from an earlier export. "
        "Choose another --output, or remove that file."
    )


def write(format: str, output: str, files: Files) -> None:
    """Writes the files so that a model which is there always has all of its own other files.

    The earlier model goes first and the new one comes last. The description is the first new
    file, as it is how a later export recognizes what this one leaves if it is cut short.
    """
    check_can_write(format, output)
    storage, stem = _locate(format, output)
    if format == "saved_model":
        first, last = SAVED_MODEL_DESCRIPTION, SAVED_MODEL_GRAPH
    else:
        first, last = DESCRIPTION, MODEL
    order = [first, *sorted(files.keys() - {first, last}), last]
    contents = {_name(stem, suffix).lstrip("/"): files[suffix] for suffix in order}
    # An earlier header must not outlast the description that vouches for it.
    outdated = [_name(stem, suffix).lstrip("/") for suffix in (last, HEADER) if suffix in files]
    if staging.is_in_bucket(storage):
        for name in outdated:
            storage.delete(name)
        for name, data in contents.items():
            storage.write(name, data)
        return
    # All is on disk before anything is replaced, so that a full disk keeps the earlier export.
    with staging.staging_folder(storage) as folder, staging.reporting_write_errors(output):
        for number, data in enumerate(contents.values()):
            (folder / str(number)).write_bytes(data)
        for name in outdated:
            Path(storage.root, name).unlink(missing_ok=True)
        for number, name in enumerate(contents):
            target = Path(storage.root, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            (folder / str(number)).replace(target)
