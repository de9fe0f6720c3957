"""Moves an agent's state, with its replay buffer, into checkpoints and back."""

import copy
import time

import numpy as np

from ..agents import Agent
from ..base.errors import AnticsError
from ..runs import checkpoints
from ..runs.archives import Arrays
from ..runs.checkpoints import Checkpoint, Progress
from ..runs.storage import Storage
from ..runs.writer import RunWriter
from .signals import StopSignal

_TAIL = "replay/"


class Saver:
    """Without a writer, on a replica that is not the chief, it saves nothing."""

    def __init__(
        self,
        agent: Agent,
        progress: Progress,
        writer: RunWriter | None,
        interval: float,
        stop: StopSignal,
        started: float,
    ):
        self._agent, self._progress, self._writer = agent, progress, writer
        self._interval, self._stop = interval, stop
        self._origin = started - progress.seconds
        self._saved_at = time.monotonic()
        self._saved = copy.deepcopy(progress) if writer and writer.resumed else None

    @property
    def seconds(self) -> float:
        """The run's age: the time of this start, and of the work that earlier ones kept."""
        return time.monotonic() - self._origin

    def save_if_due(self) -> None:
        if not self._writer:
            return
        self._save_full_chunks(self._writer)
        if time.monotonic() - self._saved_at >= self._interval:
            self.save()
        self._writer.wait_for_room(self._stop.check)

    def save(self) -> None:
        if self._progress == self._saved:
            return
        self._progress.seconds = self.seconds
        if not self._writer:
            return
        arrays = self._agent.snapshot()
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise AnticsError(
                    f"{name} is not finite at step {self._progress.steps}, so it was not saved. "
                    "Try a lower learning rate, or smaller rewards."
                )
        if replay := self._agent.replay:
            self._save_full_chunks(self._writer)
            arrays |= {_TAIL + name: column for name, column in replay.tail().items()}
        self._writer.save(arrays, self._progress)
        self._saved, self._saved_at = copy.deepcopy(self._progress), time.monotonic()

    def _save_full_chunks(self, writer: RunWriter) -> None:
        if replay := self._agent.replay:
            names = self._progress.replay_chunks
            names += [writer.save_chunk(chunk) for chunk in replay.take_full_chunks()]
            del names[: -replay.chunks_held]


def variables_of(checkpoint: Checkpoint) -> Arrays:
    return {name: array for name, array in checkpoint.arrays.items() if not name.startswith(_TAIL)}


def resume(agent: Agent, checkpoint: Checkpoint, storage: Storage) -> None:
    agent.restore(variables_of(checkpoint))
    if agent.replay:
        tail = {
            name.removeprefix(_TAIL): array
            for name, array in checkpoint.arrays.items()
            if name.startswith(_TAIL)
        }
        agent.replay.restore(checkpoints.load_replay(storage, checkpoint.progress), tail)


def warm_start(agent: Agent, checkpoint: Checkpoint) -> list[str]:
    """Takes the policy, and each other part of the model that fits. Returns those that do not."""
    arrays = variables_of(checkpoint)
    skipped = []
    for part in agent.state()["model"]:
        prefix = f"model/{part}/"
        if part in ("observations", "actor") or not agent.misfits(arrays, prefix):
            agent.restore(arrays, prefix)
        else:
            skipped.append(part)
    agent.after_warm_start()
    return skipped
