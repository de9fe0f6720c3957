"""Keeps a robot's files in the run folder, so that the run needs them nowhere else."""

import hashlib
import logging
from collections.abc import Iterable, Iterator

from ..base.errors import ConfigError
from ..envs import Env
from ..envs.locomotion.description import source
from ..envs.locomotion.settings import Locomotion
from ..runs.folder import RunFolder

_log = logging.getLogger(__name__)


def files(envs: Iterable[Env | None]) -> dict[str, bytes]:
    """Returns what the run folder must hold, by name."""
    stored = {}
    for name, task in _tasks(envs):
        stored[name] = task.archive
        if "map" in task.terrain.kinds:
            stored[_name_of(task.terrain.height_map, ".map")] = task.terrain.map_file
    return stored


def use_stored(envs: Iterable[Env | None], run: RunFolder | None, insists: bool = True) -> None:
    """Gives each task the run's copy of its robot, where the files on disk will not do.

    Args:
        envs: Those of a plan. Only robots are looked at.
        run: The run whose policy will act in them.
        insists: Whether the copy also replaces files that have changed, and not only those that
            are gone. One run has one robot, but a run that starts from it may have another.
    """
    for name, task in _tasks(envs):
        if "map" in task.terrain.kinds:
            stored_map = run and run.storage.read(_name_of(task.terrain.height_map, ".map"))
            task.terrain.map_file = stored_map or task.terrain.map_file
        stored = run.storage.read(name) if run else None
        if stored and insists:
            task.archive = stored
            _warn_of_differences(task)
            continue
        try:
            _ = task.archive  # Read here, and cached, so that any workers get it.
        except ConfigError:
            if not stored:
                raise
            task.archive = stored


def _warn_of_differences(task: Locomotion) -> None:
    source.check_extra("A robot's run")
    from ..envs.locomotion.description import reading  # Late, as it needs that extra.

    if reading.is_from_pybullet(task.archive):
        _log.warning(
            "This run began with a release that simulated robots in PyBullet. Its robot now runs "
            "in MuJoCo, so its scores may differ a little."
        )
        return
    try:
        digest_on_disk = source.digest(source.read(task.urdf))
    except ConfigError:
        return  # The run does not need the file.
    if digest_on_disk != reading.read_archive(task.archive).facts.source_digest:
        _log.warning(
            "%s has changed. This run keeps the robot that it began with. To train the new "
            "one, start a run with --init_from.",
            task.urdf,
        )


def _tasks(envs: Iterable[Env | None]) -> Iterator[tuple[str, Locomotion]]:
    """Yields each robot's task, with the name of its archive in the run folder."""
    for env in envs:
        if env and isinstance(env.id, Locomotion):
            yield _name_of(env.id.urdf, ".zip"), env.id


def _name_of(file: str, suffix: str) -> str:
    return f"robots/{hashlib.sha256(file.encode()).hexdigest()[:12]}{suffix}"
