"""Moves the state of a run into checkpoints, and back."""

import copy
import time
from collections.abc import Callable, Mapping

import numpy as np

from ..agents import Agent, state
from ..agents.data.replay import ReplayBuffer, observation_column
from ..base.errors import AnticsError, ConfigError
from ..base.state import Arrays, Stateful, under, with_prefix
from ..runs import checkpoints, migrations
from ..runs.checkpoints import Checkpoint, Progress
from ..runs.storage import Storage
from ..runs.writer import RunWriter
from . import cloning
from .callbacks import Callback, Run

# What the names of a checkpoint's arrays begin with. The agent's have no prefix.
REPLAY, SOURCE, CALLBACKS = "replay/", "source/", "callbacks/"


class Checkpointer(Callback):
    """Saves every so often, and at each new best."""

    def __init__(
        self,
        parts: Mapping[str, Stateful],
        writer: RunWriter,
        interval: float,
        stored: Progress | None,
        check_for_stop: Callable[[], None],
    ):
        """`parts` are by prefix. `stored` is the progress in the checkpoint that was resumed."""
        self._parts, self._writer, self._interval = parts, writer, interval
        self._saved, self._saved_at = stored, time.monotonic()
        self._check_for_stop = check_for_stop

    def on_start(self, run: Run) -> None:
        self.save(run)

    def on_update(self, run: Run, metrics: Mapping[str, float]) -> None:
        if time.monotonic() - self._saved_at >= self._interval:
            self.save(run)
        self._writer.wait_for_room(self._check_for_stop)

    def on_evaluation(self, run: Run, report: Mapping[str, float]) -> None:
        # A finished run is saved in a moment anyway.
        if run.progress.best_step == run.steps and not run.is_finished:
            self.save(run)

    def save(self, run: Run) -> None:
        if run.progress == self._saved:
            return
        run.progress.seconds = run.seconds
        arrays: Arrays = {}
        for prefix, part in self._parts.items():
            arrays |= with_prefix(prefix, _checked(part, prefix, run.steps))
        self._writer.save(arrays, run.progress)
        self._saved, self._saved_at = copy.deepcopy(run.progress), time.monotonic()


def _checked(part: Stateful, prefix: str, step: int) -> Arrays:
    arrays = {name: np.asarray(value) for name, value in part.snapshot().items()}
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise ConfigError(f"{prefix}{name} cannot be saved: it is no array of numbers or text.")
        if not prefix and not np.isfinite(array).all():
            raise AnticsError(
                f"{name} is not finite at step {step}, so it was not saved. "
                "Try a lower learning rate, or smaller rewards."
            )
    return arrays


class ReplayArchive(Callback):
    """Stores each chunk of a replay buffer once, when it fills. A checkpoint has only the rest."""

    def __init__(
        self,
        replay: ReplayBuffer,
        writer: RunWriter,
        progress: Progress,
        check_for_stop: Callable[[], None],
    ):
        self._replay, self._writer, self._names = replay, writer, progress.replay_chunks
        self._check_for_stop = check_for_stop

    def on_start(self, run: Run) -> None:
        for chunk in self._replay.take_full_chunks():  # A dataset's, which must not all queue.
            self._names.append(self._writer.save_chunk(chunk))
            self._writer.wait_for_room(self._check_for_stop)

    def on_update(self, run: Run, metrics: Mapping[str, float]) -> None:
        self._store_full_chunks()

    def _store_full_chunks(self) -> None:
        self._names += [self._writer.save_chunk(each) for each in self._replay.take_full_chunks()]
        del self._names[: -self._replay.chunks_held]

    def snapshot(self) -> Arrays:
        self._store_full_chunks()
        return self._replay.snapshot()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._replay.restore(arrays)


def restore_replay(
    agent: Agent, replay: ReplayBuffer, checkpoint: Checkpoint, storage: Storage
) -> None:
    def restore(columns: Arrays, version: int) -> None:
        for block in migrations.replay_blocks(columns, version, agent.encoder.unscale, leaves):
            replay.restore(block)

    def leaves(flat: np.ndarray) -> Arrays:
        return {observation_column(n): each for n, each in enumerate(agent.encoder.unflatten(flat))}

    names = checkpoint.progress.replay_chunks
    for name, chunk in zip(list(names), checkpoints.read_chunks(storage, list(names)), strict=True):
        if chunk:
            restore(*chunk)
            replay.end_chunk()
        else:
            names.remove(name)
    if tail := under(REPLAY, checkpoint.arrays):  # An import has none.
        restore(tail, checkpoint.version)


def agent_arrays(agent: Agent, checkpoint: Checkpoint) -> Arrays:
    others = REPLAY, SOURCE, CALLBACKS
    arrays = {name: each for name, each in checkpoint.arrays.items() if not name.startswith(others)}
    return migrations.agent_arrays(arrays, checkpoint.version, agent.snapshot())


def restore_model(agent: Agent, checkpoint: Checkpoint) -> None:
    state.restore(agent.state(), agent_arrays(agent, checkpoint), "model/")


def warm_start(agent: Agent, checkpoint: Checkpoint) -> list[str]:
    """Takes the policy, and each other part of the model that fits. Returns those that do not."""
    arrays, skipped = cloning.with_head_for(agent, agent_arrays(agent, checkpoint)), []
    for part in agent.model_state():
        prefix = f"model/{part}/"
        if part in ("observations", "actor") or not state.misfits(agent.state(), arrays, prefix):
            state.restore(agent.state(), arrays, prefix)
        else:
            skipped.append(part)
    agent.after_warm_start()
    return skipped
