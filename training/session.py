"""One start of a training run: checks everything, takes the folder over, and runs the loop."""

import contextlib
import copy
import logging

from ..agents.optimizing.replicas import Replicas
from ..base.errors import AnticsError, ConfigError, Interrupted, first_message
from ..base.signals import StopSignal
from ..base.state import Stateful, under
from ..config.bindings import Config
from ..envs.batch import CannotReplay
from ..runs import checkpoints, folder
from ..runs.archives import Record
from ..runs.checkpoints import Checkpoint, Progress
from ..runs.folder import RunFolder
from ..runs.writer import RunWriter
from . import callbacks, checkpointing, cluster, resuming, robots
from .assembly import Components
from .checkpointing import CALLBACKS, REPLAY, SOURCE, Checkpointer, ReplayArchive
from .experiment import Machine
from .loop import TrainLoop
from .reporting.console import Console
from .reporting.reporter import Reporter
from .request import Plan, Request, bind_seed, configure

_log = logging.getLogger(__name__)
_SECONDS_TO_OPEN_OR_CLOSE = 10.0  # That envs get, once a signal has come.


class Session:
    def __init__(
        self, run: RunFolder, request: Request, console: Console, stop: StopSignal, started: float
    ):
        self._folder, self._request, self._console, self._stop = run, request, console, stop
        self._started = started
        self._is_training = False
        self._writer: RunWriter | None = None  # Only the first replica has these two.
        self._checkpointer: Checkpointer | None = None

    def train(self) -> Record:
        with Config() as config, contextlib.ExitStack() as cleanup:
            resumed = self._folder if self._folder.holds_run else None
            configure(config, self._request, resumed, None if resumed else self._ancestor())
            computing = (machine := Machine()).computing()
            storage = self._folder.storage
            storage.outage_seconds = storage.denial_seconds = machine.outage_seconds
            replicas = cleanup.enter_context(cluster.joined(machine, self._stop))
            cleanup.enter_context(computing)
            bind_seed(config, resumed, replicas)
            self._build(config, replicas, cleanup)
            specs, name = self._components.specs, self._plan.env.name
            seen = checkpoints.stored_steps(storage)
            resumption = resuming.decide(self._folder, config, self._request, specs, name)
            if not resuming.holds_replay(checkpoint := resumption.checkpoint):
                self._components.load_dataset(self._plan)
            progress = self._restore(checkpoint)

            # Nothing is left to refuse. Only now does another trainer in this folder have to go.
            if replicas.index == 0:
                self._writer = RunWriter(self._folder, machine.keep_checkpoints)
                cleanup.callback(self._writer.close)
                storage.pause = self._stop.sleep
                if checkpoints.stored_steps(storage) != seen:
                    checkpoint = checkpoints.load_latest(storage)
                elif seen and not checkpoint:
                    self._writer.delete(checkpoints.name_of(0))
            checkpoint = cluster.share_checkpoint(replicas, checkpoint)
            if checkpoint is not resumption.checkpoint:
                progress = self._restore(checkpoint)
            loop = self._make_loop(checkpoint, progress, resumption.has_changes)
            if self._writer:
                for file, data in robots.files(self._plan.envs).items():
                    self._writer.write(file, data)
                self._writer.begin(
                    self._components.info(self._plan, config), config.text(), progress
                )
                self._console.copy_to(self._writer)
            loop.reporter.announce(loop.run, config.text(), bool(checkpoint), resumption.old_budget)
            return self._run(loop, checkpoint, replicas)

    def _build(self, config: Config, replicas: Replicas, cleanup: contextlib.ExitStack) -> None:
        self._plan = plan = Plan.from_gin()
        origin = self._origin_of_weights()
        robots.use_stored(plan.envs, origin, insists=origin is self._folder)
        listed = [*plan.experiment.callbacks, *self._request.callbacks]
        if (score := plan.experiment.stop_at_score) is not None:
            listed.append(callbacks.StopAtScore(score))
        self._reporter = Reporter(plan, self._console)
        self._callbacks = callbacks.by_name([*listed, self._reporter])
        envs = contextlib.ExitStack()

        @cleanup.callback
        def close_envs() -> None:
            with self._stop.may_hang(_SECONDS_TO_OPEN_OR_CLOSE):
                envs.close()

        with self._stop.may_hang(_SECONDS_TO_OPEN_OR_CLOSE):
            self._components = Components.build(
                plan, config, replicas, envs, self._check_for_stop, origin
            )

    def _check_for_stop(self) -> None:
        # A signal during start-up waits for the first checkpoint, if that comes in time.
        if self._is_training:
            self._stop.check()
        else:
            self._stop.check_grace()

    def _ancestor(self) -> RunFolder | None:
        source = self._request.init_from
        return RunFolder.existing(source) if source else None

    def _origin_of_weights(self) -> RunFolder | None:
        """Returns the run whose policy this one carries on, if any."""
        if self._folder.holds_run:
            if self._folder.has_trained():
                return self._folder
            latest = checkpoints.load_latest(self._folder.storage)
            if latest and (latest.progress.steps or latest.progress.is_warm_start):
                return self._folder
        return self._ancestor()

    def _set_env(self, attributes: dict[str, object]) -> None:
        if self._plan.evaluation.on_training_env:
            raise ConfigError(
                "run.set_env and curricula cannot go with Evaluation.on_training_env."
            )
        self._components.env.simulation.set_attributes(attributes)

    def _stateful_callbacks(self) -> dict[str, Stateful]:
        named = self._callbacks.items()
        return {f"{CALLBACKS}{name}/": each for name, each in named if isinstance(each, Stateful)}

    def _restore(self, checkpoint: Checkpoint | None) -> Progress:
        """Restores the parts that may not fit. They are also the quick ones."""
        agent, replay = self._components.agent, self._components.replay
        if checkpoint:
            agent.restore(checkpointing.agent_arrays(agent, checkpoint))
            if replay:
                replay.check_fits(under(REPLAY, checkpoint.arrays))
            for prefix, callback in self._stateful_callbacks().items():
                if arrays := under(prefix, checkpoint.arrays):
                    callback.restore(arrays)
            return checkpoint.progress
        if ancestor := self._ancestor():
            skipped = checkpointing.warm_start(agent, checkpoints.load(ancestor.storage, "latest"))
            _log.info("Weights and normalizers come from %s.", ancestor.root)
            if skipped:
                _log.warning("These do not fit, and start afresh: %s.", ", ".join(skipped))
        return Progress(is_warm_start=ancestor is not None)

    def _make_loop(
        self, checkpoint: Checkpoint | None, progress: Progress, has_changes: bool
    ) -> TrainLoop:
        plan, components, writer = self._plan, self._components, self._writer
        stored = copy.deepcopy(progress) if checkpoint else None
        if has_changes or progress.stopped_by not in self._callbacks:
            progress.stop_reason = progress.stopped_by = None
        agent, budget = components.agent, plan.experiment.steps
        run = callbacks.Run(
            self._folder.root, agent, budget, progress, writer, self._started, self._set_env
        )
        saving: dict[str, object] = {}
        if writer:
            checkpoints.forget_unstored_best(self._folder.storage, progress)
            parts = {"": agent, SOURCE: components.source, **self._stateful_callbacks()}
            if replay := components.replay:
                if checkpoint:
                    checkpointing.restore_replay(agent, replay, checkpoint, self._folder.storage)
                archive = ReplayArchive(replay, writer, progress, self._stop.check_grace)
                saving["replay"] = parts[REPLAY] = archive
            interval = plan.machine.checkpoint_seconds
            self._checkpointer = Checkpointer(parts, writer, interval, stored, self._stop.check)
            saving["checkpoints"] = self._checkpointer

        def rescue() -> None:
            self._save(run)
            self._wait_until_stored()

        reporter, named = self._reporter, self._callbacks
        return TrainLoop(run, plan, components, reporter, named, saving, self._stop, rescue)

    def _run(self, loop: TrainLoop, checkpoint: Checkpoint | None, replicas: Replicas) -> Record:
        run, writer = loop.run, self._writer
        try:
            self._is_training = True
            self._resume_episodes(loop, checkpoint, replicas)
            self._components.env.simulation.set_attributes(run.progress.env_attributes)
            try:
                loop.notify("on_start")
                if writer and not run.is_finished:
                    writer.delete(folder.RESULT)
                loop.train()
            finally:  # Whatever stops it, the last finished update is saved.
                if not loop.is_mid_update:
                    self._save(run)
        except Exception as error:
            self._store_failure(replicas.explain(error))
            raise
        result = loop.reporter.finish(run)
        if writer:
            writer.write_json(folder.RESULT, result)
        self._wait_until_stored()
        replicas.wait_for_all()
        replicas.barrier_before_exit()
        return result

    def _resume_episodes(
        self, loop: TrainLoop, checkpoint: Checkpoint | None, replicas: Replicas
    ) -> None:
        loop.start_afresh()
        if not (checkpoint and checkpoint.progress.steps) or loop.run.is_finished:
            return
        try:
            if replicas.count > 1:
                raise CannotReplay("replicas do not store them")
            with self._stop.may_hang(_SECONDS_TO_OPEN_OR_CLOSE):
                self._components.source.restore(under(SOURCE, checkpoint.arrays))
        except CannotReplay as reason:
            _log.warning(
                "The resume is not exact: it starts fresh episodes in place of the open ones, "
                "because %s.",
                reason,
            )
            loop.start_afresh()

    def _save(self, run: callbacks.Run) -> None:
        if self._checkpointer:
            self._checkpointer.save(run)
        else:
            run.progress.seconds = run.seconds

    def _wait_until_stored(self) -> None:
        def while_waiting() -> None:
            self._stop.check_grace()
            if self._writer and self._stop.requested:
                self._writer.hurry()

        if self._writer:
            if self._stop.requested:
                self._writer.hurry()
            self._writer.wait_until_stored(while_waiting)

    def _store_failure(self, error: Exception) -> None:
        """Raises instead, if the storage is what failed."""
        if not (writer := self._writer):
            return
        message = first_message(error) if isinstance(error, AnticsError) else repr(error)
        writer.emit(_log.makeRecord(_log.name, logging.ERROR, "", 0, message, (), None))
        if not isinstance(error, Interrupted):
            status = error.exit_status if isinstance(error, AnticsError) else 1
            writer.write_json(folder.FAILURE, {"error": message, "exit_status": status})
        self._wait_until_stored()
