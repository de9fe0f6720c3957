"""One start of a training run: builds and checks everything, takes the folder over, and trains."""

import contextlib
import dataclasses
import logging

from ...agents.optimizing.replicas import Replicas
from ...agents.policies.spec import recipes_in
from ...base import gin_text
from ...base.errors import ConfigError
from ...base.signals import StopSignal
from ...base.state import under
from ...config import trust
from ...config.bindings import Config
from ...config.request import Command, Request
from ...runs import checkpoints
from ...runs.archives import Record
from ...runs.checkpoints import Checkpoint, Progress
from ...runs.folder import RunFolder
from ...runs.writer import RunWriter
from .. import callbacks, choices, cluster, descriptions, robots
from ..descriptions import check_same_spaces
from ..experiment import Machine
from ..plan import Plan, bind_seed, configure
from ..playing.loading import StoredAgent
from ..reporting.console import Console
from ..reporting.reporter import Reporter
from ..running.checkpointing import PACING, REPLAY, SOURCE
from ..running.trainer import SECONDS_TO_OPEN_OR_CLOSE, Parts, Trainer
from ..sources import filling
from . import assembly, resuming, starts
from .origins import Origin, StoredTeacher
from .resuming import Changes
from .starts import New, Resume, Start, WarmStart

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Session:
    """Takes a run from `starts.decide` to its result.

    Attributes:
        started: When the command began, by `time.monotonic`.
    """

    folder: RunFolder
    request: Request
    command: Command
    start: Start
    console: Console
    stop: StopSignal
    started: float

    def __post_init__(self) -> None:
        self._is_training = False
        self._origin: Origin | None = None

    def train(self) -> Record:
        with Config() as config, contextlib.ExitStack() as cleanup:
            self._configure(config)
            replicas = self._set_up_machine(cleanup)
            bind_seed(config, self.folder, replicas)
            plan = Plan.from_gin()
            env_function = _identity_of_env(self.folder, plan, config, replicas)
            after_envs_close = cleanup.enter_context(contextlib.ExitStack())
            parts = self._build(plan, config, replicas, cleanup)
            # TensorFlow numbers a graph by the tensors made before it, and that number is a part of
            # the key of its compiled code. Only up to here is it the same for a resume.
            parts.components.source.trace()

            self._catch_up()
            changes = self._check_changes(parts, config, env_function)
            checkpoint = self.start.checkpoint if isinstance(self.start, Resume) else None
            if not _holds_replay(checkpoint):
                _fill_replay(parts)
            progress = self._restore(parts, checkpoint)

            # Nothing is left to refuse. Only now does another trainer in this folder have to go.
            if env_function and callable(plan.env.id):
                after_envs_close.callback(resuming.note_env_function, self.folder, plan.env.id)
            writer = None
            latest = checkpoint
            if replicas.index == 0:  # Only the first replica writes.
                writer = RunWriter(self.folder, plan.machine.keep_checkpoints)
                cleanup.callback(writer.close)
                latest = self._take_over(writer, checkpoint)
            latest = cluster.share_checkpoint(replicas, latest)
            if latest is not checkpoint:
                progress = self._restore(parts, latest)
            if latest:  # One of an older format is saved again with the description that it lacks.
                latest = dataclasses.replace(latest, description=self._stored(latest).description)

            trainer = Trainer(parts, self.folder, writer, latest, progress, self.stop, self.started)
            if changes or progress.stopped_by not in parts.callbacks:
                trainer.run.tracker.clear_stop()  # What stopped it early may no longer hold.
            if changes.alter_the_task(self.folder.settings):
                trainer.run.tracker.forget_best_score()
            if writer:
                info = assembly.run_info(parts.components, plan, config)
                info["env_function"] = env_function
                if latest and changes.settings:
                    writer.keep_earlier_config(self.folder, latest.progress.steps)
                self._describe(writer, plan, self._with_history(info, changes), config, progress)
                _remember_recipes(parts)
            parts.reporter.announce(trainer.run, config.text(), bool(latest), changes.old_budget)
            self._is_training = True
            return trainer.train()

    def _configure(self, config: Config) -> None:
        if isinstance(self.start, WarmStart):
            configure(config, self.request, ancestor=self.start.ancestor, command=self.command)
        else:
            resumed = self.folder if self.folder.holds_run else None
            configure(config, self.request, resumed=resumed, command=self.command)
        with self.stop.may_hang(SECONDS_TO_OPEN_OR_CLOSE):
            choices.bind(config, self._check_for_stop)

    def _set_up_machine(self, cleanup: contextlib.ExitStack) -> Replicas:
        machine = Machine()
        computing = machine.computing()  # TensorFlow takes its settings only before it has run.
        self.folder.storage.outage_seconds = machine.outage_seconds
        self.folder.storage.denial_seconds = machine.outage_seconds
        replicas = cleanup.enter_context(cluster.joined(machine, self.stop))
        cleanup.enter_context(computing)
        return replicas

    def _build(
        self, plan: Plan, config: Config, replicas: Replicas, cleanup: contextlib.ExitStack
    ) -> Parts:
        origin_folder = self._origin_of_weights()
        self._origin = self._read_origin()
        teacher = StoredTeacher.of(plan, self._origin, self.request)
        if teacher and teacher.run:
            robots.use_stored(plan.envs, teacher.run)
        else:
            robots.use_stored(plan.envs, origin_folder, insists=origin_folder is self.folder)
        reporter = Reporter(plan, self.console)
        listed = [*plan.experiment.callbacks, *self.request.callbacks]
        if plan.experiment.stop_at_score is not None:
            listed.append(callbacks.StopAtScore(plan.experiment.stop_at_score))
        named = callbacks.by_name([*listed, reporter])

        envs = contextlib.ExitStack()
        cleanup.callback(self._close, envs)
        with self.stop.may_hang(SECONDS_TO_OPEN_OR_CLOSE):
            components = assembly.build(
                plan,
                config,
                replicas,
                envs,
                self._check_for_stop,
                self._origin,
                teacher=teacher,
                trust=self.request.trust,
            )
        named = callbacks.by_name(components.callbacks) | named
        return Parts(plan, components, replicas, reporter, named)

    def _origin_of_weights(self) -> RunFolder | None:
        if isinstance(self.start, WarmStart):
            return self.start.ancestor
        return self.folder if isinstance(self.start, Resume) else None

    def _read_origin(self) -> Origin | None:
        folder = self._origin_of_weights()
        if folder is None or isinstance(self.start, New):
            return None
        stored = StoredAgent.of(
            folder, self.start.checkpoint, self.request.trust, self.command.sources
        )
        return Origin(folder.root, stored, resumes=isinstance(self.start, Resume))

    def _stored(self, checkpoint: Checkpoint) -> StoredAgent:
        """Describes a checkpoint of the run's own. That is slow for an older format, so once."""
        if self._origin and self._origin.stored.checkpoint is checkpoint:
            return self._origin.stored
        return StoredAgent.of(self.folder, checkpoint, self.request.trust, self.command.sources)

    def _close(self, envs: contextlib.ExitStack) -> None:
        with self.stop.may_hang(SECONDS_TO_OPEN_OR_CLOSE):
            envs.close()

    def _check_for_stop(self) -> None:
        # A signal during start-up waits for the first checkpoint, if that comes in time.
        if self._is_training:
            self.stop.check()
        else:
            self.stop.check_grace()

    def _catch_up(self) -> None:
        """Decides again if another trainer in the folder has made the first update meanwhile."""
        had_trained = isinstance(self.start, Resume) and self.start.has_trained
        if not had_trained and any(checkpoints.stored_steps(self.folder.storage)):
            self.folder = RunFolder(self.folder.storage)
            self.start = starts.decide(self.folder, self.request, self.command)

    def _check_changes(self, parts: Parts, config: Config, env_function: str | None) -> Changes:
        if not self.folder.holds_run:
            return Changes()
        differences = config.differences(self.folder.config)
        differences |= resuming.env_function_changes(self.folder, env_function)
        changes = Changes.of(differences)
        holds_replay = isinstance(self.start, Resume) and _holds_replay(self.start.checkpoint)
        resuming.check(changes, self.start, self.folder, self.request, holds_replay)
        if isinstance(self.start, Resume):
            check_same_spaces(self.folder.specs, parts.components.specs, parts.plan.env.name)
            self._check_same_dataset(parts, self.start.checkpoint)
            resuming.warn_of_other_threads(self.folder, parts.plan.machine.threads)
        return changes

    def _check_same_dataset(self, parts: Parts, checkpoint: Checkpoint) -> None:
        has_changed = parts.components.source.has_other_data_than(under(SOURCE, checkpoint.arrays))
        if has_changed and checkpoint.progress.steps and not self.request.allow_config_change:
            raise ConfigError(
                f"The dataset {parts.plan.experiment.dataset} has changed since the run began. "
                "Put it back, or pass --allow_config_change to carry on with it as it is now."
            )

    def _restore(self, parts: Parts, checkpoint: Checkpoint | None) -> Progress:
        """Restores what may not fit, and so could still be refused. The slow rest is `Trainer`'s.

        Without a checkpoint the run is new, and gets its ancestor's weights if it has one.
        """
        agent = parts.components.agent
        if checkpoint is None:
            if self._origin is None or self._origin.resumes:
                return Progress()
            self._origin.warm_start(agent)
            return Progress(is_warm_start=True)
        agent.restore(self._stored(checkpoint).arrays(agent.snapshot()))
        if replay := parts.components.source.replay:
            replay.buffer.check_fits(under(REPLAY, checkpoint.arrays))
            replay.pacing.restore(under(PACING, checkpoint.arrays))
        for prefix, callback in parts.stateful_callbacks().items():
            arrays = under(prefix, checkpoint.arrays)
            if arrays:
                callback.restore(arrays)
        return checkpoint.progress

    def _take_over(self, writer: RunWriter, checkpoint: Checkpoint | None) -> Checkpoint | None:
        """Returns the checkpoint to go on from, now that no other trainer can add one."""
        storage = self.folder.storage
        storage.pause = self.stop.sleep  # From here on, a signal must leave time to save.
        stored_steps = checkpoints.stored_steps(storage)
        restored_step = checkpoint.progress.steps if checkpoint else 0
        if max(stored_steps, default=0) > restored_step:
            return checkpoints.load_latest(storage)
        if stored_steps and not checkpoint:
            writer.delete(checkpoints.name_of(0))  # That of a start which made no update.
        return checkpoint

    def _with_history(self, info: Record, changes: Changes) -> Record:
        """Adds to `run.json` how the run began, and whether its settings have changed since."""
        before = self.folder.info
        info = {key: value for key, value in info.items() if key != "init_from"}
        info |= starts.ancestry(self.start, self.folder, self.request)

        takes_stored_config = self.folder.holds_run and not self.request.gin_files
        if isinstance(self.start, WarmStart) or changes.settings or not takes_stored_config:
            info["command"] = self.command.lines
        elif "command" in before:  # The command that began the run still describes it.
            info["command"] = before["command"]

        if isinstance(self.start, Resume) and self.start.has_trained:
            has_changed = changes.settings or before.get("changed_settings")
            info["changed_settings"] = bool(has_changed)
        return info

    def _describe(
        self, writer: RunWriter, plan: Plan, info: Record, config: Config, progress: Progress
    ) -> None:
        """Stores all that says what the run is."""
        for name, data in robots.files(plan.envs).items():
            writer.write(name, data)
        text = config.text()
        trust.remember(text)
        writer.begin(info, text, progress)
        self.console.copy_to(writer)


def _identity_of_env(run: RunFolder, plan: Plan, config: Config, replicas: Replicas) -> str | None:
    """Returns None for an env that the config describes. Call it before the env has run."""
    is_in_config = "Env.id" in gin_text.values(config.text())
    if is_in_config or not callable(plan.env.id):
        return None
    # All replicas must decide alike, although each function may hold its own port or index.
    return replicas.from_chief(resuming.env_identity(run, plan.env.id).encode()).decode()


def _holds_replay(checkpoint: Checkpoint | None) -> bool:
    return checkpoint is not None and bool(under(REPLAY, checkpoint.arrays))


def _fill_replay(parts: Parts) -> None:
    """Puts the run's dataset into the buffer of a source that also collects."""
    source = parts.components.source
    task = parts.components.env.task
    open_dataset = assembly.dataset_opener(parts.plan, task)
    if open_dataset and source.replay and source.stores_replay:
        with open_dataset() as dataset:
            filling.fill(source.replay, dataset, task, parts.components.agent.seed)


def _remember_recipes(parts: Parts) -> None:
    """The user's own networks, which this start has built, need no trust when they are loaded."""
    for recipe in recipes_in(descriptions.of_agent(parts.components.agent)["policies"]):
        trust.remember(recipe)
