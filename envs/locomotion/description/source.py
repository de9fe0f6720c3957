"""Finds the file that a user names. Nothing here needs the `robots` extra."""

import hashlib
import importlib.util
import os
from pathlib import Path

from ....base.errors import ConfigError, missing_extra

_PYBULLET_PREFIX = "pybullet_data/"
_MAX_MIB = 16
_PACKAGES_OF_THE_EXTRA = ("mujoco", "trimesh", "collada", "lxml", "xacrodoc")


def check_extra(purpose: str) -> None:
    if not all(map(importlib.util.find_spec, _PACKAGES_OF_THE_EXTRA)):
        raise missing_extra(purpose, "robots")


def locate(name: str) -> Path:
    """Returns the file that a name stands for, which may be a robot that comes with PyBullet."""
    if name.startswith(_PYBULLET_PREFIX) and not os.path.exists(name):
        if not importlib.util.find_spec("pybullet_data"):
            raise missing_extra(name, "bullet")
        import pybullet_data

        return Path(pybullet_data.getDataPath(), name.removeprefix(_PYBULLET_PREFIX))
    return Path(name).expanduser().absolute()


def read(name: str) -> bytes:
    path = locate(name)
    if not path.is_file():
        raise ConfigError(f"There is no robot's file at {name}.")
    if path.stat().st_size > _MAX_MIB * 2**20:
        raise ConfigError(f"{name} is over {_MAX_MIB} MiB, so it is no robot's file.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{name} cannot be read: {error.strerror}.") from None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
