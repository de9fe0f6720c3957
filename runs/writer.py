"""A run folder, opened by the trainer that owns it."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from ..base.errors import AnticsError, ConfigError
from ..config import files as gin_files
from . import checkpoints, folder
from .archives import Arrays
from .checkpoints import CheckpointWriter, Progress
from .events import EventWriter
from .storage import StorageError
from .storage.uploader import GrowingFile, Uploader

LOG_FORMAT = logging.Formatter("%(asctime)s %(levelname).1s %(message)s", "%Y-%m-%d %H:%M:%S")


class RunWriter(logging.Handler):
    """Takes the folder over, and reads the checkpoint to resume from. It also stores the log."""

    def __init__(self, run: folder.RunFolder, keep_checkpoints: int):
        super().__init__()
        self.setFormatter(LOG_FORMAT)
        self._storage = run.storage
        try:
            self._uploader = Uploader(run.storage)
        except StorageError as error:
            if isinstance(error.__cause__, OSError):
                raise ConfigError(f"{error} Choose another --root_dir.") from None
            raise
        self._files_lock = threading.RLock()
        self._closed_event = threading.Event()
        self._text_log = GrowingFile(self._uploader, "logs/{attempt:06d}-{segment:04d}.log")
        self._events: dict[str, EventWriter] = {}
        try:
            self.resumed = checkpoints.load_latest(run.storage)
        except BaseException:
            self.close()
            raise
        progress = self.resumed.progress if self.resumed else Progress()
        self._checkpoints = CheckpointWriter(self._uploader, keep_checkpoints, progress)

    def begin(self, info: dict[str, Any], config: str, progress: Progress) -> None:
        """Stores what describes the run, and starts the curves from `progress`."""
        self.delete(folder.FAILURE)
        self._uploader.write(folder.RUN, folder.to_json(info))
        self._uploader.write(folder.CONFIG, config.encode())
        self._events = {
            "train": EventWriter(self._uploader, "train", progress.steps + 1),
            "eval": EventWriter(self._uploader, "eval", progress.evaluated_at + 1),
        }
        self._events["train"].text("config", config)
        self._events["eval"].hparams(gin_files.bindings(config), self._storage.root)
        # On a timer, so that summaries also arrive during a long update or evaluation.
        threading.Thread(target=self._flush_regularly, name="flusher", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with self._files_lock:
            self._text_log.append((self.format(record) + "\n").encode(errors="replace"))

    def summarize(self, name: str, step: int, values: dict[str, Any]) -> None:
        """Floats become scalars, and arrays histograms."""
        scalars = {tag: value for tag, value in values.items() if isinstance(value, int | float)}
        with self._files_lock:
            if scalars:
                self._events[name].scalars(step, scalars)
            for tag in values.keys() - scalars.keys():
                self._events[name].histogram(step, tag, values[tag])

    def save(self, arrays: Arrays, progress: Progress) -> None:
        self._flush_files()  # First, so that the curves always reach as far as the checkpoint.
        self._checkpoints.save(arrays, progress)

    def save_chunk(self, arrays: Arrays) -> str:
        return self._checkpoints.save_chunk(arrays)

    def delete(self, name: str) -> None:
        self._uploader.submit(lambda: self._storage.delete(name))

    def write_json(self, name: str, value: Any) -> None:
        self._flush_files()
        self._uploader.write(name, folder.to_json(value))

    def wait_for_room(self, while_waiting: Callable[[], None]) -> None:
        """Also raises any failure of a background write."""
        self._uploader.wait_for_room(while_waiting)

    def wait_until_stored(self, while_waiting: Callable[[], None] = lambda: None) -> None:
        self._flush_files()
        self._uploader.wait_until_stored(while_waiting)

    def _flush_files(self) -> None:
        with self._files_lock:
            for events in self._events.values():
                events.flush()
            self._text_log.flush()

    def _flush_regularly(self) -> None:
        while not self._closed_event.wait(self._storage.flush_seconds):
            try:
                self._flush_files()
                self._uploader.submit(lambda: None, key="ownership")  # Even if nothing is new.
            except AnticsError:
                return  # The trainer hears of it at its next call.

    def close(self) -> None:
        self._closed_event.set()
        self._uploader.close()
        super().close()
