"""Callbacks, and the view of the run that they get."""

import dataclasses
import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import ConfigError

if TYPE_CHECKING:  # `import antics` must not load TensorFlow or TensorBoard.
    from ..agents import Agent
    from ..runs.checkpoints import Progress
    from ..runs.writer import RunWriter

HOOKS = "on_start", "on_update", "on_evaluation"


class Callback(Protocol):
    """Is told what a run does. Define the methods that you need.

    One that also has `snapshot()`, which returns arrays by name, and `restore(arrays)` keeps that
    state across a resume.
    """

    def on_start(self, run: "Run") -> None:
        """Comes before any training, at each start, and after `restore`."""
        return None

    def on_update(self, run: "Run", metrics: Mapping[str, float]) -> None:
        """`metrics` are by summary tag. Those of `episode/` are there if any episode has ended."""
        return None

    def on_evaluation(self, run: "Run", report: Mapping[str, float]) -> None:
        """`report` has the fields of `antics eval --json`."""
        return None


class Run:
    """A training run, as its callbacks see it.

    Attributes:
        root: Its folder.
        agent: What learns.
        budget: The training steps at which it ends.
    """

    def __init__(
        self,
        root: str,
        agent: "Agent",
        budget: int,
        progress: "Progress",
        writer: "RunWriter | None",
        started: float,
        set_attributes: Callable[[dict[str, object]], None],
    ):
        self.root, self.agent, self.budget = root, agent, budget
        self.progress, self._writer = progress, writer
        self._set_attributes = set_attributes
        self._origin = started - progress.seconds
        self._folder, self._speaker = "train", ""

    @property
    def steps(self) -> int:
        """The training steps so far."""
        return self.progress.steps

    @property
    def seconds(self) -> float:
        """The run's age: the time of this start, and of the work that earlier ones kept."""
        return time.monotonic() - self._origin

    @property
    def is_finished(self) -> bool:
        return self.progress.stop_reason is not None or self.progress.updated_at >= self.budget

    def log(self, tag: str, value: ArrayLike) -> None:
        """Adds a number, or a histogram of an array, to the summaries at this step."""
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" or (array.ndim and not np.isfinite(array).all()):
            raise ConfigError(f"run.log takes a number or finite numbers, and '{tag}' is neither.")
        if array.size:
            self.summarize({tag: float(array.item()) if array.size == 1 else array})

    def summarize(self, values: Mapping[str, float | np.ndarray], folder: str = "") -> None:
        if self._writer:
            self._writer.summarize(folder or self._folder, self.steps, values)

    def set_env(self, name: str, value: object, evaluation: bool = False) -> None:
        """Sets an attribute of every training env, and with `evaluation` of those that evaluate.

        The value is kept through a resume, so it must be numbers, text, lists or dicts.
        """
        try:
            value = json.loads(json.dumps(value, default=lambda array: array.tolist()))
        except (AttributeError, TypeError):
            raise ConfigError(f"run.set_env cannot store {value!r} for '{name}'.") from None
        self._set_attributes({name: value})
        self.progress.env_attributes[name] = value
        if evaluation:
            self.progress.eval_env_attributes[name] = value

    def stop(self, reason: str) -> None:
        """Ends the run, after a last evaluation. `result.json` gives the reason."""
        if self.progress.stop_reason is None:
            self.progress.stop_reason, self.progress.stopped_by = str(reason), self._speaker

    def notify(self, callbacks: Mapping[str, object], hook: str, *arguments: object) -> None:
        self._folder = "eval" if hook == "on_evaluation" else "train"
        for self._speaker, callback in callbacks.items():
            if method := getattr(callback, hook, None):
                method(self, *arguments)


@dataclasses.dataclass
class StopAtScore(Callback):
    score: float

    def on_start(self, run: Run) -> None:
        if run.progress.evaluation:
            self.on_evaluation(run, run.progress.evaluation)

    def on_evaluation(self, run: Run, report: Mapping[str, float]) -> None:
        if report["return_mean"] >= self.score:
            run.stop(f"An evaluation reached Experiment.stop_at_score = {self.score:g}.")


def by_name(callbacks: Sequence[object]) -> dict[str, object]:
    """Names each by its class, under which a checkpoint holds its state."""
    named: dict[str, object] = {}
    for callback in callbacks:
        kind = type(callback).__name__
        if isinstance(callback, type):
            name = callback.__name__
            raise ConfigError(f"A callback is an instance, {name}() or @{name}(), not the class.")
        if not any(_defines(callback, hook) for hook in HOOKS):
            raise ConfigError(f"{kind} is no callback: it has none of {', '.join(HOOKS)}.")
        if hasattr(callback, "snapshot") != hasattr(callback, "restore"):
            raise ConfigError(f"{kind} needs both snapshot and restore to keep its state.")
        earlier = sum(type(other).__name__ == kind for other in named.values())
        named[f"{kind}_{earlier}" if earlier else kind] = callback
    return named


def _defines(callback: object, hook: str) -> bool:
    method = getattr(callback, hook, None)
    return callable(method) and getattr(method, "__func__", None) is not getattr(Callback, hook)
