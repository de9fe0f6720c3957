"""The train loop of every agent. Its phases follow from the counters, so a resume needs no more."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from ...base import compile_cache
from ...base.errors import AnticsError, Interrupted
from ...base.signals import StopSignal
from ...base.startup import release_freed_memory
from ..callbacks import Run, StopAtScore
from ..curricula import drop_orphaned_attributes
from ..plan import Plan
from ..reporting.reporter import Reporter
from ..reporting.totals import EpisodeTotals
from ..sources.source import Collected
from .components import Components

_log = logging.getLogger(__name__)
_SECONDS_FOR_AN_ENV_TO_STOP = 4.0


@dataclasses.dataclass
class TrainLoop:
    """Alternates between training and evaluation, until the run is finished."""

    run: Run
    plan: Plan
    components: Components
    reporter: Reporter
    callbacks: Mapping[str, object]  # By name, in the order in which they are called.
    saving: Mapping[str, object]  # Callbacks that come last, as they save what the others did.
    stop: StopSignal
    rescue: Callable[[], None]  # Saves from another thread, if an env hangs after a signal.

    def __post_init__(self) -> None:
        self._agent = self.run.agent
        self._progress = self.run.progress
        self._tracker = self.run.tracker
        self._is_warm = False  # Whether the update has been compiled.
        self.is_mid_update = False  # Then the agent's state must not be saved.
        users_callbacks = {
            name: callback
            for name, callback in self.callbacks.items()
            if not isinstance(callback, Reporter | StopAtScore)
        }
        dropped = drop_orphaned_attributes(self._tracker, users_callbacks)
        self.components.env.simulation.retire_attributes(dropped)

    def start_afresh(self) -> None:
        """Drops the episodes under way. The new ones have seeds that no earlier ones have had."""
        seed = self.plan.experiment.seed or 0
        index = self._agent.replicas.index
        self.components.source.start_afresh([seed, 0, index, self._progress.steps])

    def train(self) -> None:
        if not self.run.is_finished:
            _log.info("Compile the policy and the update, which takes some seconds.")
        while not self.run.is_finished:
            self._train_phase()
            self._eval_phase()
        self._eval_phase()  # In case the one at the end was interrupted.
        self._tracker.record_finish()

    def notify(self, hook: str, *arguments: object) -> None:
        """Calls that hook of the callbacks. If one stops the run, it stops on every replica."""
        self.run.notify(self.callbacks, hook, *arguments)
        is_stopped = self._progress.stop_reason is not None
        stopped_replicas = np.asarray(self._agent.replicas.sum(np.array([float(is_stopped)])))[0]
        if stopped_replicas:
            self.run.stop("A callback on another replica stopped the run.")
        self.run.notify(self.saving, hook, *arguments)

    def _train_phase(self) -> None:
        """Trains until the next evaluation is due."""
        every = self.plan.evaluation.every
        end = (self._progress.evaluated_at // every + 1) * every
        if self._progress.steps < end:
            self.reporter.phase(self.run, "train")
        while self._progress.steps < end and not self.run.is_finished:
            self._collect_and_update(end - self._progress.steps)

    def _collect_and_update(self, steps_left: int) -> None:
        source = self.components.source
        simulation = self.components.env.simulation
        started = time.perf_counter()
        stepping_before = simulation.seconds_stepping
        self._agent.progress.assign(self._progress.updated_at / self.run.budget, read_value=False)
        collected = Collected(steps=0)  # In case a signal ends the block.
        with self._stepping_envs():
            collected = source.next(steps_left)
        episodes = simulation.episodes.take_finished()
        own_totals = EpisodeTotals.of(self.plan.env.info_keys, collected.steps, episodes)
        totals = self._over_replicas(own_totals)
        seconds_collecting = time.perf_counter() - started

        was_warm = self._is_warm
        metrics = None
        if collected.batches is not None:
            metrics = self._update(collected.batches, totals.steps) | source.metrics()
            self.reporter.experience = collected.experience
        source.mark()
        seconds = time.perf_counter() - started

        self._tracker.record_steps(totals.steps)
        if was_warm:
            self._tracker.record_speed(totals.steps, seconds)
        self.reporter.collected(
            totals,
            environment=simulation.seconds_stepping - stepping_before,
            collection=seconds_collecting,
            total=seconds,
        )
        if metrics is not None:
            self._tracker.record_update()
            self.notify("on_update", metrics | totals.summaries())

    def _update(self, batches: Iterable[object], new_steps: int) -> dict[str, float]:
        self.is_mid_update = True
        try:
            with self._agent.replicas.time_limit():
                tensors = self._agent.learn(batches)
        except tf.errors.ResourceExhaustedError:
            raise AnticsError(
                "An update ran out of memory. Use smaller networks or batches."
            ) from None
        metrics = {tag: float(value) for tag, value in tensors.items()}
        loss = metrics.get("loss/total", 0.0)
        if not math.isfinite(loss):
            raise AnticsError(
                f"The loss became {loss} in the update at step "
                f"{self._progress.steps + new_steps}, which was not saved. "
                "Try a lower learning rate, or smaller rewards."
            )
        if not self._is_warm:
            compile_cache.store()  # Now, as the run may be killed or others may start meanwhile.
            release_freed_memory()
        self._is_warm = True
        self.is_mid_update = False
        return metrics

    def _eval_phase(self) -> None:
        """Evaluates, unless that has been done at this step."""
        progress = self._progress
        if progress.evaluation and progress.evaluated_at == progress.steps:
            return
        self.reporter.phase(self.run, "eval")
        totals = EpisodeTotals.of(self.plan.eval_env.info_keys)
        with self._stepping_envs():
            totals = self.components.evaluator.run(progress.eval_env_attributes)
        totals = self._over_replicas(totals)
        if self.plan.evaluation.on_training_env:
            self.start_afresh()
            self.components.source.mark()
        report = totals.report()
        self._tracker.record_evaluation(report, totals.steps)
        self.notify("on_evaluation", report)

    @contextlib.contextmanager
    def _stepping_envs(self) -> Iterator[None]:
        """A signal ends the block early. `_over_replicas` then stops all replicas together."""
        with (
            self.stop.may_hang(_SECONDS_FOR_AN_ENV_TO_STOP, self.rescue),
            contextlib.suppress(Interrupted),
        ):
            yield

    def _over_replicas(self, totals: EpisodeTotals) -> EpisodeTotals:
        """Adds up the replicas' totals. Raises on all of them if any has had a signal."""
        replicas = self._agent.replicas
        # One exchange carries both.
        sums = np.asarray(replicas.sum(np.append(totals.sums, self.stop.requested)))
        signalled_replicas = sums[-1]
        if signalled_replicas:
            replicas.barrier_before_exit()
            raise Interrupted(
                f"Stopped by a signal at step {self._progress.steps}. The same command resumes."
            )
        return EpisodeTotals(totals.info_keys, sums[:-1])
