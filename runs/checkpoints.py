"""Checkpoints. Each is one blob, so it is committed whole or not at all."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..base.errors import AnticsError, ConfigError
from ..base.state import Arrays
from . import archives, migrations
from .archives import Damaged
from .migrations import FORMAT_VERSION
from .storage import Storage
from .storage.uploader import Job, Uploader

_log = logging.getLogger(__name__)
_CHECKPOINT = re.compile(r"checkpoints/step-(\d+)\.npz")
_CHUNK = re.compile(r"checkpoints/replay/\d+-\d+\.npz")
_VERSION = "format_version"


@dataclasses.dataclass
class Progress:
    """The train loop's counters. Its phases follow from them."""

    steps: int = 0
    updated_at: int = 0  # The step of the latest update.
    seconds: float = 0.0
    timed_steps: int = 0  # These two leave out evaluation, and each start's first update.
    timed_seconds: float = 0.0
    eval_steps: int = 0
    evaluated_at: int = 0
    evaluation: dict[str, float] | None = None
    best_step: int | None = None
    best_score: float | None = None
    finished_at: list[int] = dataclasses.field(default_factory=list)
    replay_chunks: list[str] = dataclasses.field(default_factory=list)  # Oldest first.
    is_warm_start: bool = False  # Whether the first weights came from another run or an import.
    stop_reason: str | None = None  # These two are set by a callback that ends the run early.
    stopped_by: str | None = None
    # What `run.set_env` has set, on the envs that train and on those that evaluate.
    env_attributes: dict[str, object] = dataclasses.field(default_factory=dict)
    eval_env_attributes: dict[str, object] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Checkpoint:
    arrays: Arrays  # As stored. `migrations` brings them up to date for an agent.
    progress: Progress
    version: int = FORMAT_VERSION

    def pack(self) -> bytes:
        record = dataclasses.asdict(self.progress) | {_VERSION: self.version}
        return archives.pack(self.arrays, record)

    @classmethod
    def unpack(cls, data: bytes, origin: str) -> "Checkpoint":
        arrays, record = archives.unpack(data)
        migrations.check_readable(version := record.pop(_VERSION, 1), origin)
        return cls(arrays, Progress(**migrations.progress_record(record, version)), version)


class Chunk(NamedTuple):
    """Rows of a replay buffer."""

    columns: Arrays
    version: int


def is_ours(name: str) -> bool:
    """Whether the name is of a kind that a run writes."""
    return bool(_CHECKPOINT.fullmatch(name)) or name.startswith("checkpoints/replay/")


def name_of(step: int) -> str:
    return f"checkpoints/step-{step:012d}.npz"


def stored_steps(storage: Storage) -> list[int]:
    return _steps_among(storage.names("checkpoints"))


def _steps_among(names: list[str]) -> list[int]:
    return sorted(int(match[1]) for match in map(_CHECKPOINT.fullmatch, names) if match)


def _read(storage: Storage, step: int) -> Checkpoint | None:
    if (data := storage.read(name_of(step))) is None:
        return None
    origin = f"{storage.root}/{name_of(step)}"
    try:
        return Checkpoint.unpack(data, origin)
    except Damaged as error:
        raise Damaged(f"The checkpoint {origin} is damaged: {error}.") from None


def load_latest(storage: Storage) -> Checkpoint | None:
    """Returns the newest checkpoint that is whole, or None if there never was one."""
    while steps := stored_steps(storage):
        for step in reversed(steps):
            try:
                if checkpoint := _read(storage, step):
                    return checkpoint
                break  # Pruned since the listing, so there is a newer one.
            except Damaged as error:
                _log.warning("%s Falling back to the one before.", error)
        else:
            raise ConfigError(
                f"All {len(steps)} checkpoints in {storage.root} are damaged. "
                "Restore one, or start again in another folder."
            )
        if steps == stored_steps(storage):
            raise AnticsError(f"{storage.root}/{name_of(step)} is listed, but cannot be opened.")
    return None


def load(storage: Storage, which: str | int) -> Checkpoint:
    """`which` is "latest", "best" or a step."""
    if which not in ("latest", "best") and not str(which).isdecimal():
        raise ConfigError(f"A checkpoint is 'latest', 'best' or a step, not '{which}'.")
    if which not in ("latest", "best"):
        if checkpoint := _read(storage, int(which)):
            return checkpoint
        raise ConfigError(f"No checkpoint at step {which}. There are {stored_steps(storage)}.")
    for _ in range(3):  # A live run may replace its best between our two reads.
        if not (latest := load_latest(storage)):
            raise ConfigError(f"{storage.root} has no checkpoint in checkpoints/.")
        if which == "latest" or latest.progress.best_step == latest.progress.steps:
            return latest
        if latest.progress.best_step is None:
            raise ConfigError(f"{storage.root} has no best checkpoint: it was never evaluated.")
        if best := _read(storage, latest.progress.best_step):
            return best
    if latest and (earlier := _newest_stored_best(storage)) and earlier.best_step is not None:
        _log.warning("The best checkpoint was never stored. This is the best before it.")
        return load(storage, earlier.best_step)
    raise ConfigError(f"The best checkpoint of {storage.root} is missing.")


def forget_unstored_best(storage: Storage, progress: Progress) -> None:
    """A trainer in a hurry stores its newest checkpoint first, and may not get to the best."""
    if progress.best_step is not None and progress.best_step not in stored_steps(storage):
        earlier = _newest_stored_best(storage) or Progress()
        progress.best_step, progress.best_score = earlier.best_step, earlier.best_score


def _newest_stored_best(storage: Storage) -> Progress | None:
    steps = stored_steps(storage)
    for step in reversed(steps):
        with contextlib.suppress(Damaged):
            if (checkpoint := _read(storage, step)) and checkpoint.progress.best_step in steps:
                return checkpoint.progress
    return None


def read_chunks(storage: Storage, names: list[str]) -> Iterator[Chunk | None]:
    """Yields them one at a time, so that they are never all in memory. None is a lost one."""
    for name in names:
        try:
            columns, record = archives.unpack(storage.read(name) or b"")
        except Damaged:
            _log.warning("%s is damaged or missing. The replay buffer resumes without it.", name)
            yield None
            continue
        migrations.check_readable(version := record.get(_VERSION, 1), f"{storage.root}/{name}")
        yield Chunk(columns, version)


class CheckpointWriter:
    """Keeps the newest few checkpoints, the best, and each one that finished a budget."""

    def __init__(self, uploader: Uploader, keep: int, resumed: Progress):
        self._uploader, self._keep = uploader, keep
        self._chunks_written = 0
        self._recent_chunks = [list(resumed.replay_chunks)]  # Of each recent checkpoint.
        self._recent_bests = [resumed.best_step]
        self._newest: tuple[int, Job] | None = None

    def save_chunk(self, columns: Arrays) -> str:
        self._chunks_written += 1
        name = f"checkpoints/replay/{self._uploader.attempt:06d}-{self._chunks_written:06d}.npz"
        self._uploader.write(name, archives.pack(columns, {_VERSION: FORMAT_VERSION}))
        return name

    def save(self, arrays: Arrays, progress: Progress) -> None:
        step, data = progress.steps, Checkpoint(arrays, progress).pack()
        # One that is still waiting gives way to the next of its kind. Step 0 marks a run as begun.
        kind = "best checkpoint" if step == progress.best_step else "checkpoint"
        key = None if step in (0, *progress.finished_at) else kind
        job = Job(lambda: self._uploader.storage.write(name_of(step), data), len(data), key, True)
        if self._newest:
            self._newest[1].vital = False
            if self._newest[0] == step:  # Or in a hurry it could overwrite its successor.
                self._uploader.cancel(self._newest[1])
        self._newest = step, job
        self._uploader.submit(job, in_place=False)
        # What the older checkpoints refer to stays too, for the day that one is fallen back on.
        self._recent_chunks = [*self._recent_chunks, list(progress.replay_chunks)][-self._keep :]
        self._recent_bests = [*self._recent_bests, progress.best_step][-self._keep :]
        steps = {*self._recent_bests, *progress.finished_at}
        chunks = {name for names in self._recent_chunks for name in names}
        pruning = Job(lambda: self._prune(step, steps, chunks), key="pruning")
        self._uploader.submit(pruning, in_place=False)

    def _prune(self, newest: int, spared_steps: set[int | None], spared_chunks: set[str]) -> None:
        storage = self._uploader.storage
        names = storage.names("checkpoints")
        old = [step for step in _steps_among(names) if step <= newest][: -self._keep]
        doomed = [name_of(step) for step in old if step not in spared_steps]
        older = (name for name in names if name < max(spared_chunks, default=""))
        doomed += [name for name in older if _CHUNK.fullmatch(name) and name not in spared_chunks]
        for name in doomed:
            storage.delete(name)
