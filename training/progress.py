"""Keeps a run's `Progress` up to date."""

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ..base.typed_json import EncodedValue

if TYPE_CHECKING:  # `import antics` must not load the storage.
    from ..runs.checkpoints import Progress


class ProgressTracker:
    """The one writer of a run's `Progress`. Everything else reads it, or reports an event here."""

    def __init__(self, progress: "Progress", started: float):
        """`started` is when this start of the run began, by `time.monotonic`."""
        self.progress = progress
        self._origin = started - progress.seconds

    @property
    def seconds(self) -> float:
        """The run's age: the time of this start, and of the work that earlier ones kept."""
        return time.monotonic() - self._origin

    def record_time(self) -> None:
        """Only a save calls this, so that the passing of time alone is no change to be saved."""
        self.progress.seconds = self.seconds

    def record_steps(self, steps: int) -> None:
        self.progress.steps += steps

    def record_speed(self, steps: int, seconds: float) -> None:
        self.progress.timed_steps += steps
        self.progress.timed_seconds += seconds

    def record_update(self) -> None:
        self.progress.updated_at = self.progress.steps

    def record_evaluation(self, report: Mapping[str, float], steps: int) -> None:
        progress = self.progress
        stage = dict(progress.eval_env_attributes)
        if stage != (progress.evaluation_stage or {}):
            self.forget_best_score()
        progress.evaluation_stage = stage
        progress.eval_steps += steps
        progress.evaluated_at = progress.steps
        progress.evaluation = dict(report)
        score = report["return_mean"]
        # The later policy wins a tie. A score that has hit its ceiling hides what it has learnt
        # since, as when a player already beats the random one in every game.
        if progress.best_score is None or score >= progress.best_score:
            progress.best_step = progress.steps
            progress.best_score = score

    def forget_best_score(self) -> None:
        """Makes the next evaluation the best. That is for when the task of evaluation changes."""
        self.progress.best_score = None

    def fall_back_to_best_of(self, earlier: "Progress") -> None:
        """Takes an earlier checkpoint's best, for when the checkpoint of our own is lost."""
        self.progress.best_step = earlier.best_step
        self.progress.best_score = earlier.best_score
        if (earlier.evaluation_stage or {}) != (self.progress.evaluation_stage or {}):
            self.forget_best_score()

    def record_replay_chunk(self, name: str) -> None:
        self.progress.replay_chunks.append(name)

    def keep_newest_replay_chunks(self, count: int) -> None:
        del self.progress.replay_chunks[:-count]

    def forget_replay_chunks(self, names: Iterable[str]) -> None:
        for name in names:
            self.progress.replay_chunks.remove(name)

    def record_finish(self) -> None:
        if self.progress.steps not in self.progress.finished_at:
            self.progress.finished_at.append(self.progress.steps)

    def record_stop(self, reason: str, callback: str) -> None:
        """The first reason stands."""
        if self.progress.stop_reason is None:
            self.progress.stop_reason = reason
            self.progress.stopped_by = callback

    def clear_stop(self) -> None:
        self.progress.stop_reason = None
        self.progress.stopped_by = None

    def record_env_attribute(
        self, name: str, value: EncodedValue, callback: str, evaluation: bool
    ) -> None:
        self.progress.env_attributes[name] = value
        self.progress.env_attribute_setters[name] = callback
        if evaluation:
            self.progress.eval_env_attributes[name] = value

    def drop_env_attribute(self, name: str) -> None:
        self.progress.env_attributes.pop(name, None)
        self.progress.env_attribute_setters.pop(name, None)
        self.drop_eval_env_attribute(name)

    def drop_eval_env_attribute(self, name: str) -> None:
        progress = self.progress
        if name not in progress.eval_env_attributes:
            return
        if progress.evaluation_stage is None:  # Formats 1 to 3 did not store it.
            progress.evaluation_stage = dict(progress.eval_env_attributes)
        del progress.eval_env_attributes[name]
