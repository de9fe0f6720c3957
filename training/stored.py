"""Brings the agent of a stored run back, to evaluate, record or export it."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence

import gin

from ..agents import Agent
from ..base.errors import AnticsError, ConfigError, VideoError, first_message
from ..config import gin_files
from ..config.bindings import Config
from ..envs.batch import Attributes
from ..formats import datasets
from ..runs import checkpoints
from ..runs.archives import Record
from ..runs.folder import RunFolder
from ..runs.storage import open_storage, write_file
from . import robots
from .checkpointing import restore_model
from .evaluation import Evaluator
from .experiment import Experiment, Machine
from .recording import Recorder
from .request import Plan, require_env, warn_of_dropped_kwargs

_log = logging.getLogger(__name__)


def load_agent(run: RunFolder, which: str | int) -> tuple[Agent, int]:
    """Returns the agent and its step. This needs no simulator, nor the env's module."""
    checkpoint = checkpoints.load(run.storage, which)
    with Config() as config:
        config.apply_stored(run.config_text, skip_unknown=True)
        gin.bind_parameter("Experiment.callbacks", ())
        try:
            with Machine(device="cpu").computing():
                agent = Experiment().make_agent(run.specs)
        except ValueError:
            if not config.unknown:
                raise
            raise ConfigError(
                f"The config of {run.root} names {', '.join(config.unknown)}, which gin does not "
                "know. Make the module that defines it importable."
            ) from None
    restore_model(agent, checkpoint)
    return agent, checkpoint.progress.steps


def export(run: RunFolder, which: str | int, format: str, output: str) -> None:
    from ..formats.export import Export

    output = output.rstrip("/")
    if format == "saved_model":
        present = open_storage(output).names()
        if present and "saved_model.pb" not in present:
            raise ConfigError(f"{output} holds other files than a SavedModel. Use a new folder.")
    agent, step = load_agent(run, which)
    wrappers = run.settings.get("Env.wrappers", "[]")
    if wrappers != "[]":
        _log.warning(
            "The export cannot contain the env's wrappers, %s. Whatever they do to observations "
            "and actions, its caller must do too.",
            wrappers,
        )
    facts = {"env_id": run.info["env_id"], "env_steps": step, "wrappers": wrappers}
    facts |= {"robot": run.specs["robot"]} if "robot" in run.specs else {}
    for suffix, data in Export(agent.policy).files(format, facts | {"specs": run.specs}).items():
        write_file(output + suffix, data)


@dataclasses.dataclass
class Playing:
    """Which policy of a run plays, and where."""

    run: RunFolder
    which: str | int
    episodes: int
    env: str | Callable | None
    gin_params: Sequence[str]
    seed: int


@contextlib.contextmanager
def _evaluator(playing: Playing) -> Iterator[tuple[Evaluator, Attributes, int]]:
    """Yields it open, with the attributes that a curriculum had given its envs, and the step."""
    run, env, seed = playing.run, playing.env, playing.seed
    checkpoint = checkpoints.load(run.storage, playing.which)
    require_env(run, env)
    with Config() as config, contextlib.ExitStack() as cleanup:
        config.apply_stored(run.config_text)
        for name in ("workers", "device"):  # They were meant for the machine that trained.
            gin.bind_parameter(f"Machine.{name}", None)
        gin.bind_parameter("Experiment.callbacks", ())
        _promote_eval_env(keep=env is None)
        with warn_of_dropped_kwargs():
            config.apply(gin_files.from_params(playing.gin_params))
        config.bind(env=env, seed=seed)
        config.check_macros()
        plan = Plan.from_gin()
        cleanup.enter_context(plan.machine.computing())
        robots.use_stored(plan.envs, run)
        settings = dataclasses.replace(plan.evaluation, episodes=playing.episodes, steps=None)
        eval_env = plan.separate_eval_env or plan.env
        agent = plan.experiment.make_agent(run.specs)
        restore_model(agent, checkpoint)
        evaluator = Evaluator(agent, eval_env, run.specs, settings, plan.machine, seed)
        cleanup.callback(evaluator.close)
        evaluator.open()
        config.check_all_used()
        progress = checkpoint.progress
        yield evaluator, {} if env else progress.eval_env_attributes, progress.steps


def evaluate(playing: Playing, video: str | None) -> Record:
    with _evaluator(playing) as (evaluator, attributes, step):
        report = evaluator.run(attributes).report() | {"env_steps": step}
        evaluator.close()
        if video:
            from ..formats.video import film

            try:
                film(evaluator.agent.policy, evaluator.described, playing.seed, video, attributes)
            except AnticsError as error:
                raise VideoError(f"--video failed: {first_message(error)}", report) from None
        return report


def record(playing: Playing, output: str) -> Record:
    datasets.check_is_new(output)
    with _evaluator(playing) as (evaluator, attributes, _):
        recorder = Recorder(evaluator)
        facts = {"algorithm_name": f"Antics {type(evaluator.agent).__name__}"}
        played = recorder.episodes(attributes)
        name = datasets.write(output, evaluator.env.task, recorder.env_spec(), played, facts)
        return recorder.totals.report() | {"steps": recorder.totals.steps, "dataset_id": name}


def _promote_eval_env(keep: bool) -> None:
    """Makes a separate evaluation env the `Env`, so that bindings of `Env` change it."""
    separate = gin.get_bindings("Evaluation", resolve_references=False).get("env")
    gin.bind_parameter("Evaluation.env", None)
    if keep and separate is not None:
        for name, value in gin.get_bindings(separate.scoped_selector, False).items():
            gin.bind_parameter(f"Env.{name}", value)
