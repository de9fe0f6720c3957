"""The train loop of every agent. Its phases follow from the counters, so a resume needs no more."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tf_agents.trajectories import Trajectory

from ..agents import Agent
from ..base.errors import AnticsError, Interrupted
from ..base.startup import release_freed_memory
from ..envs.tf_environment import BatchedEnvironment
from ..runs.checkpoints import Progress
from .checkpointing import Saver
from .evaluation import Evaluator
from .experiment import Evaluation, Experiment
from .reporting.reporter import Reporter
from .reporting.totals import Tally
from .signals import StopSignal
from .sources.rollouts import Collector


@dataclasses.dataclass
class TrainLoop:
    experiment: Experiment
    evaluation: Evaluation
    agent: Agent
    env: BatchedEnvironment
    info_keys: Sequence[str]
    collector: Collector
    evaluator: Evaluator
    progress: Progress
    saver: Saver
    reporter: Reporter
    stop: StopSignal

    def __post_init__(self) -> None:
        self._experience: Trajectory | None = None  # Of the latest update.
        self._updated_at = self.progress.steps
        self._mid_update = False

    @property
    def is_finished(self) -> bool:
        target, evaluation = self.experiment.stop_at_score, self.progress.evaluation
        won = target is not None and evaluation is not None and evaluation["return_mean"] >= target
        return won or self._updated_at >= self.experiment.steps

    def run(self) -> None:
        """Whatever stops it, the last finished update is saved."""
        try:
            while not self.is_finished:
                self._train_phase()
                self._eval_phase()
            self._eval_phase()  # In case the one at the end was interrupted.
            if self.progress.steps not in self.progress.finished_at:
                self.progress.finished_at.append(self.progress.steps)
        finally:
            if not self._mid_update:
                self.saver.save()

    def _train_phase(self) -> None:
        every = self.evaluation.every
        end = (self.progress.evaluated_at // every + 1) * every
        if self.progress.steps < end:
            self.reporter.phase("train")
        while self.progress.steps < end and not self.is_finished:
            self._collect_and_update(end - self.progress.steps)
            self.saver.save_if_due()

    def _collect_and_update(self, phase_steps_left: int) -> None:
        started, stepping_before = time.perf_counter(), self.env.seconds_stepping
        experience = None

        def collect() -> Tally:
            nonlocal experience
            steps, experience = self.collector.collect(phase_steps_left)
            return Tally.of(self.info_keys, steps, self.env.episodes.take_finished())

        tally = self._on_all_replicas(collect)
        collected, is_warm = time.perf_counter(), self._experience is not None
        metrics = None if experience is None else self._update(experience, tally.steps)
        seconds = time.perf_counter() - started
        self.progress.steps += tally.steps
        if is_warm:
            self.progress.timed_steps += tally.steps
            self.progress.timed_seconds += seconds
        stepping = self.env.seconds_stepping - stepping_before
        self.reporter.collected(
            tally, environment=stepping, collection=collected - started, total=seconds
        )
        if metrics is not None:
            self._updated_at = self.progress.steps
            self.reporter.updated(metrics, self.saver.seconds)

    def _update(self, experience: Trajectory, new_steps: int) -> dict[str, Any]:
        self._mid_update = True
        self.agent.progress.assign(self._updated_at / self.experiment.steps, read_value=False)
        with self.agent.replicas.time_limit():
            loss, metrics = self.agent.train(experience)
        if not math.isfinite(loss):
            raise AnticsError(
                f"The loss became {float(loss)} in the update at step "
                f"{self.progress.steps + new_steps}, which was not saved. "
                "Try a lower learning rate, or smaller rewards."
            )
        if self._experience is None:
            release_freed_memory()
        self._mid_update, self._experience = False, experience
        return metrics

    def _eval_phase(self) -> None:
        progress = self.progress
        if progress.evaluated_at == progress.steps:
            return
        self.reporter.phase("eval")
        tally = self._on_all_replicas(self.evaluator.run)
        progress.eval_steps += tally.steps
        progress.evaluated_at, progress.evaluation = progress.steps, tally.report()
        score = progress.evaluation["return_mean"]
        is_best = progress.best_score is None or score > progress.best_score
        self.reporter.evaluated(tally, is_best, self.saver.seconds)
        has_learnt_since = self._updated_at > progress.steps - self.evaluation.every
        if self._experience is not None and has_learnt_since:
            self.reporter.histograms(self._experience)
        if is_best:
            progress.best_step, progress.best_score = progress.steps, score
            if not self.is_finished:  # Or it would be written twice in a row.
                self.saver.save()

    def _on_all_replicas(self, work: Callable[[], Tally]) -> Tally:
        """Adds up every replica's tally. If any has been told to stop, all stop here."""
        try:
            tally = work()
        except Interrupted:
            tally = Tally.of(self.info_keys)
        totals = np.asarray(self.agent.replicas.sum(np.append(tally.sums, self.stop.requested)))
        if totals[-1]:
            self.agent.replicas.take_leave()
            raise Interrupted(
                f"Stopped by a signal at step {self.progress.steps}. The same command resumes."
            )
        return Tally(self.info_keys, totals[:-1])
