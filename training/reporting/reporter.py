"""Tells of a run's progress: in the log, on the console and in summaries."""

import logging
from typing import Any

import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from ...agents import Agent
from ...runs.checkpoints import Progress
from ...runs.writer import RunWriter
from ..experiment import Experiment
from .console import Console, details
from .totals import Tally

_log = logging.getLogger(__name__)


class Reporter:
    def __init__(
        self,
        agent: Agent,
        experiment: Experiment,
        progress: Progress,
        writer: RunWriter | None,
        console: Console,
    ):
        self._agent, self._experiment, self._progress = agent, experiment, progress
        self._writer, self._console = writer, console
        self._score: float | None = None
        self._tally: Tally | None = None  # These cover the time since the last summary.
        self._seconds = {"environment": 0.0, "collection": 0.0, "total": 0.0}

    def phase(self, name: str) -> None:
        progress = self._progress
        step = progress.steps if name == "train" else progress.eval_steps
        total = progress.steps + progress.eval_steps
        details.info("Phase %s (phase step %d, global step %d).", name, step, total)

    def collected(self, tally: Tally, **seconds: float) -> None:
        self._tally = self._tally + tally if self._tally else tally
        for name, value in seconds.items():
            self._seconds[name] += value

    def updated(self, metrics: dict[str, Any], age: float) -> None:
        tally, steps = self._tally, self._progress.steps
        if not tally or (
            tally.steps < self._experiment.log_every and steps < self._experiment.steps
        ):
            return
        numbers = {tag: float(value) for tag, value in metrics.items()}
        for line in self._agent.log_lines(numbers):
            details.info(line)
        speeds = {name: tally.steps / max(seconds, 1e-9) for name, seconds in self._seconds.items()}
        episodes = tally.summaries()
        self._score = episodes.get("episode/mean_score", self._score)
        details.info(
            "Step %d: return %s; steps/s: environment %.0f, with inference %.0f, total %.0f.",
            steps,
            "unknown" if self._score is None else f"{self._score:.5g}",
            *speeds.values(),
        )
        self._console.show(steps, self._experiment.steps, self._score)
        numbers |= {f"speed/{name}": speed for name, speed in speeds.items()}
        self._summarize("train", numbers | episodes | {"time/seconds": age})
        self._tally, self._seconds = None, dict.fromkeys(self._seconds, 0.0)

    def evaluated(self, tally: Tally, is_best: bool, age: float) -> None:
        report = tally.report()
        success = f", success {report['success_rate']:.0%}" if "success_rate" in report else ""
        _log.info(
            "Evaluation at step %d: return %.5g ± %.4g over %d episodes%s.%s",
            self._progress.steps,
            report["return_mean"],
            report["return_std"],
            tally.episodes,
            success,
            " A new best." if is_best else "",
        )
        self._summarize("eval", tally.summaries() | {"time/seconds": age})

    def histograms(self, experience: Trajectory) -> None:
        valid = tf.reshape(experience.next_step_type != StepType.FIRST, [-1]).numpy()
        if not valid.any():
            return
        actions = experience.action.numpy().reshape(len(valid), -1)
        inputs = self._agent.encoder(experience.observation).numpy()
        values = {
            "rollout/actions": actions[valid],
            "rollout/normalized_observations": inputs[valid],
        }
        for name, variable in self._agent.named_variables().items():
            if name.startswith("model/") and variable.trainable:
                values[name.replace("model/", "weights/")] = variable.numpy()
        self._summarize("train", values)

    def _summarize(self, name: str, values: dict[str, Any]) -> None:
        if self._writer:
            self._writer.summarize(name, self._progress.steps, values)
