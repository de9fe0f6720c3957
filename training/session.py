"""One start of a training run: checks everything, takes the folder over, and runs the loop."""

import contextlib
import logging
from typing import Any

from ..agents import Agent
from ..agents.optimizing.replicas import Replicas
from ..base.errors import AnticsError, Interrupted, first_message
from ..config import files as gin_files
from ..config.bindings import Config
from ..runs import checkpoints, folder
from ..runs.checkpoints import Checkpoint, Progress
from ..runs.folder import RunFolder
from ..runs.writer import RunWriter
from . import checkpointing as saver
from . import cluster
from .assembly import Parts
from .evaluation import check_same_spaces
from .loop import TrainLoop
from .reporting.console import Console, details
from .reporting.reporter import Reporter
from .request import Plan, Request, check_resumable, choose_seed, configure
from .signals import StopSignal

_log = logging.getLogger(__name__)


class Session:
    def __init__(
        self, run: RunFolder, request: Request, console: Console, stop: StopSignal, started: float
    ):
        self._run, self._request, self._console, self._stop = run, request, console, stop
        self._started = started
        self._is_training = False

    def train(self) -> dict[str, Any]:
        with Config() as config, contextlib.ExitStack() as cleanup:
            resumed = self._run if self._run.holds_run else None
            configure(config, self._request, resumed, None if resumed else self._ancestor())
            plan = Plan.from_gin()
            plan.machine.limit_threads()
            replicas = cleanup.enter_context(cluster.joined(plan.machine, self._stop))
            if plan.experiment.seed is None:
                config.bind(seed=int(replicas.from_chief(str(choose_seed(resumed)).encode())))
                plan = Plan.from_gin()
            parts = Parts.build(plan, config, replicas, cleanup, self._check_for_stop)
            old_budget = None
            if resumed:
                old_budget = check_resumable(config, resumed, self._request.allow_config_change)
                check_same_spaces(resumed.specs, parts.env.task.describe(), plan.env.name)
            writer = None
            if replicas.index == 0:
                writer = RunWriter(self._run, plan.machine.keep_checkpoints)
                cleanup.callback(writer.close)
            checkpoint = cluster.share_checkpoint(replicas, writer.resumed if writer else None)
            progress = self._restore(parts.agent, checkpoint)
            loop = self._make_loop(plan, parts, progress, writer)
            if writer:
                self._begin(writer, plan, parts, config, loop)
            self._announce(parts.agent, config.text(), progress, plan.experiment.steps, old_budget)
            return self._finish(loop, writer, replicas)

    def _check_for_stop(self) -> None:
        # A signal during start-up waits for the first checkpoint, if that comes in time.
        if self._is_training:
            self._stop.check()
        elif self._stop.requested:
            self._stop.check_grace()

    def _ancestor(self) -> RunFolder | None:
        source = self._request.init_from
        return RunFolder.existing(source) if source else None

    def _restore(self, agent: Agent, checkpoint: Checkpoint | None) -> Progress:
        if checkpoint:
            saver.resume(agent, checkpoint, self._run.storage)
            _log.info(
                "Resume the run in %s from step %d.", self._run.root, checkpoint.progress.steps
            )
            return checkpoint.progress
        _log.info("Start a new run and write summaries and checkpoints to %s.", self._run.root)
        if ancestor := self._ancestor():
            skipped = saver.warm_start(agent, checkpoints.load(ancestor.storage, "latest"))
            _log.info("Weights and normalizers come from %s.", ancestor.root)
            if skipped:
                _log.warning("These do not fit, and start afresh: %s.", ", ".join(skipped))
        return Progress()

    def _make_loop(
        self, plan: Plan, parts: Parts, progress: Progress, writer: RunWriter | None
    ) -> TrainLoop:
        agent, interval = parts.agent, plan.machine.checkpoint_seconds
        parts.env.seed([plan.experiment.seed or 0, 0, agent.replicas.index, progress.steps])
        return TrainLoop(
            plan.experiment,
            plan.evaluation,
            agent,
            parts.env,
            plan.env.info_keys,
            parts.collector,
            parts.evaluator,
            progress,
            saver.Saver(agent, progress, writer, interval, self._stop, self._started),
            Reporter(agent, plan.experiment, progress, writer, self._console),
            self._stop,
        )

    def _begin(
        self, writer: RunWriter, plan: Plan, parts: Parts, config: Config, loop: TrainLoop
    ) -> None:
        self._run.storage.outage_seconds = plan.machine.outage_seconds
        if not loop.is_finished:
            writer.delete(folder.RESULT)
        writer.begin(parts.info(plan, config), config.text(), loop.progress)
        self._console.copy_to(writer)
        loop.saver.save()

    def _announce(
        self, agent: Agent, config: str, progress: Progress, budget: int, old_budget: int | None
    ) -> None:
        settings = gin_files.bindings(config)
        width = max(map(len, settings))
        details.info("Settings:\n%s", "\n".join(f"  {k:{width}}  {v}" for k, v in settings.items()))
        _log.info("Graph contains %d trainable variables.", agent.count_trainable())
        if old_budget:
            _log.warning(
                "The budget grows from %d to %d steps. Schedules stretch with it, so they go "
                "back from %.0f%% to %.0f%% of their course: a rate that had fallen rises again.",
                old_budget,
                budget,
                100 * min(progress.steps / old_budget, 1),
                100 * min(progress.steps / budget, 1),
            )

    def _finish(
        self, loop: TrainLoop, writer: RunWriter | None, replicas: Replicas
    ) -> dict[str, Any]:
        self._is_training = True
        try:
            loop.run()
        except Exception as error:
            if writer:
                self._store_failure(writer, replicas.explain(error))
            raise
        result = _result(loop.progress)
        self._console.hide_bar()
        _log.info("Finished at step %d, after %.0f s.", result["env_steps"], result["seconds"])
        if writer:
            writer.write_json(folder.RESULT, result)
            writer.wait_until_stored(self._stop.check_grace)
        replicas.wait_for_all()
        replicas.take_leave()
        return result

    def _store_failure(self, writer: RunWriter, error: Exception) -> None:
        """Raises instead, if the storage is what failed."""
        message = first_message(error) if isinstance(error, AnticsError) else repr(error)
        writer.emit(_log.makeRecord(_log.name, logging.ERROR, "", 0, message, (), None))
        if not isinstance(error, Interrupted):
            writer.write_json(folder.FAILURE, {"error": message})
        writer.wait_until_stored(self._stop.check_grace)


def _result(progress: Progress) -> dict[str, Any]:
    timed = progress.timed_seconds
    return {
        "env_steps": progress.steps,
        "seconds": progress.seconds,
        "steps_per_second": progress.timed_steps / timed if timed else None,
        "evaluation": progress.evaluation,
    }
