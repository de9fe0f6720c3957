"""Checkpoints. Each is one blob, so it is committed whole or not at all."""

import dataclasses
import logging
import re
from typing import Any

from ..base.errors import AnticsError, ConfigError
from . import archives
from .archives import Arrays, Damaged
from .storage import Storage
from .storage.uploader import Uploader

_log = logging.getLogger(__name__)
_CHECKPOINT = re.compile(r"checkpoints/step-(\d+)\.npz")
_CHUNK = re.compile(r"checkpoints/replay/\d+-\d+\.npz")


@dataclasses.dataclass
class Progress:
    """All that the train loop needs, beside the agent's variables, to carry on."""

    steps: int = 0
    seconds: float = 0.0
    timed_steps: int = 0  # These two leave out evaluation, and each start's first update.
    timed_seconds: float = 0.0
    eval_steps: int = 0
    evaluated_at: int = 0
    evaluation: dict[str, Any] | None = None
    best_step: int | None = None
    best_score: float | None = None
    finished_at: list[int] = dataclasses.field(default_factory=list)
    replay_chunks: list[str] = dataclasses.field(default_factory=list)  # Oldest first.


@dataclasses.dataclass
class Checkpoint:
    arrays: Arrays
    progress: Progress


def _name(step: int) -> str:
    return f"checkpoints/step-{step:012d}.npz"


def stored_steps(storage: Storage) -> list[int]:
    return _steps_among(storage.names("checkpoints"))


def _steps_among(names: list[str]) -> list[int]:
    return sorted(int(match[1]) for match in map(_CHECKPOINT.fullmatch, names) if match)


def _read(storage: Storage, step: int) -> Checkpoint | None:
    if (data := storage.read(_name(step))) is None:
        return None
    try:
        arrays, record = archives.unpack(data)
    except Damaged as error:
        raise Damaged(f"The checkpoint {storage.root}/{_name(step)} is damaged: {error}.") from None
    return Checkpoint(arrays, Progress(**record))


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
            raise AnticsError(f"{storage.root}/{_name(step)} is listed, but cannot be opened.")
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
            raise ConfigError(f"{storage.root} has no checkpoint yet.")
        if which == "latest" or latest.progress.best_step == latest.progress.steps:
            return latest
        if latest.progress.best_step is None:
            raise ConfigError(f"{storage.root} has no best checkpoint: it was never evaluated.")
        if best := _read(storage, latest.progress.best_step):
            return best
    raise ConfigError(f"The best checkpoint of {storage.root} is missing.")


def load_replay(storage: Storage, progress: Progress) -> list[Arrays]:
    """Returns the replay chunks after the last one that is lost, and forgets those before."""
    chunks: list[Arrays] = []
    for name in reversed(progress.replay_chunks):
        try:
            chunks.insert(0, archives.unpack(storage.read(name) or b"")[0])
        except Damaged:
            _log.warning("%s is damaged or missing. The replay buffer resumes after it.", name)
            break
    del progress.replay_chunks[: len(progress.replay_chunks) - len(chunks)]
    return chunks


class CheckpointWriter:
    """Keeps the newest few checkpoints, the best, and each one that finished a budget."""

    def __init__(self, uploader: Uploader, keep: int, resumed: Progress):
        self._uploader, self._keep = uploader, keep
        self._chunks_written = 0
        self._recent_chunks = [list(resumed.replay_chunks)]  # Of each recent checkpoint.
        self._recent_bests = [resumed.best_step]

    def save_chunk(self, arrays: Arrays) -> str:
        self._chunks_written += 1
        name = f"checkpoints/replay/{self._uploader.attempt:06d}-{self._chunks_written:06d}.npz"
        self._uploader.write(name, archives.pack(arrays, {}))
        return name

    def save(self, arrays: Arrays, progress: Progress) -> None:
        step = progress.steps
        self._uploader.write(_name(step), archives.pack(arrays, dataclasses.asdict(progress)))
        # What the older checkpoints refer to stays too, for the day that one is fallen back on.
        self._recent_chunks = [*self._recent_chunks, list(progress.replay_chunks)][-self._keep :]
        self._recent_bests = [*self._recent_bests, progress.best_step][-self._keep :]
        steps = {*self._recent_bests, *progress.finished_at}
        chunks = {name for names in self._recent_chunks for name in names}
        self._uploader.submit(lambda: self._prune(step, steps, chunks))

    def _prune(self, newest: int, spared_steps: set[int | None], spared_chunks: set[str]) -> None:
        storage = self._uploader.storage
        names = storage.names("checkpoints")
        old = [step for step in _steps_among(names) if step <= newest][: -self._keep]
        doomed = [_name(step) for step in old if step not in spared_steps]
        doomed += [name for name in names if _CHUNK.fullmatch(name) and name not in spared_chunks]
        for name in doomed:
            storage.delete(name)
