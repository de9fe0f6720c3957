"""Brings the agent of a stored run back, to evaluate or export it."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any

import gin

from ..agents import Agent
from ..base.errors import ConfigError
from ..config import files as gin_files
from ..config.bindings import Config, param_sources
from ..runs import checkpoints
from ..runs.checkpoints import Checkpoint
from ..runs.folder import RunFolder
from ..runs.storage import open_storage, write_file
from . import checkpointing as saver
from .evaluation import Evaluator
from .experiment import Experiment, Machine
from .request import Plan, require_env, stored_source

_log = logging.getLogger(__name__)


def _restored(run: RunFolder, experiment: Experiment, checkpoint: Checkpoint) -> Agent:
    agent = experiment.make_agent(run.specs)
    agent.restore(saver.variables_of(checkpoint), "model/")
    return agent


def load_agent(run: RunFolder, which: str | int) -> tuple[Agent, int]:
    """Returns the agent and its step. This needs no simulator, nor the env's module."""
    checkpoint = checkpoints.load(run.storage, which)
    with Config() as config:
        config.apply([stored_source(run)], skip_unknown=True)
        Machine().limit_threads()
        try:
            return _restored(run, Experiment(), checkpoint), checkpoint.progress.steps
        except ValueError as error:
            if "No configurable matching" not in str(error):
                raise
            raise ConfigError(
                f"{str(error).splitlines()[0]} Make the module that defines it importable."
            ) from None


def export(run: RunFolder, which: str | int, format: str, output: str) -> None:
    from ..formats.export import Export

    output = output.rstrip("/")
    if format == "saved_model":
        present = open_storage(output).names()
        if present and "saved_model.pb" not in present:
            raise ConfigError(f"{output} holds other files than a SavedModel. Use a new folder.")
    agent, step = load_agent(run, which)
    wrappers = gin_files.bindings(run.config or "").get("Env.wrappers", "[]")
    if wrappers != "[]":
        _log.warning(
            "The export cannot contain the env's wrappers, %s. Whatever they do to observations "
            "and actions, its caller must do too.",
            wrappers,
        )
    assert run.info
    facts = {"env_id": run.info["env_id"], "env_steps": step, "wrappers": wrappers}
    for suffix, data in Export(agent.policy).files(format, facts | {"specs": run.specs}).items():
        write_file(output + suffix, data)


def evaluate(
    run: RunFolder,
    which: str | int,
    episodes: int,
    env: str | Callable | None,
    gin_params: Sequence[str],
    seed: int,
    video: str | None,
) -> dict[str, Any]:
    checkpoint = checkpoints.load(run.storage, which)
    require_env(run, env)
    with Config() as config:
        config.apply([stored_source(run)])
        gin.bind_parameter("Machine.workers", None)  # It was meant for the machine that trained.
        _promote_eval_env(keep=env is None)
        config.apply(param_sources(gin_params))
        config.bind(env=env, seed=seed)
        config.check_macros()
        plan = Plan.from_gin()
        plan.machine.limit_threads()
        settings = dataclasses.replace(plan.evaluation, episodes=episodes, steps=None)
        eval_env = plan.evaluation.env or plan.env
        agent = _restored(run, plan.experiment, checkpoint)
        evaluator = Evaluator(agent, eval_env, run.specs, settings, plan.machine, seed)
        with contextlib.closing(evaluator):
            evaluator.open()
            config.check_all_used()
            if video:
                from ..formats.video import record

                record(agent.policy, eval_env, seed, video)
            return evaluator.run().report() | {"env_steps": checkpoint.progress.steps}


def _promote_eval_env(keep: bool) -> None:
    """Makes a separate evaluation env the `Env`, so that bindings of `Env` change it."""
    separate = gin.get_bindings("Evaluation", resolve_references=False).get("env")
    gin.bind_parameter("Evaluation.env", None)
    if keep and separate is not None:
        for name, value in gin.get_bindings(separate.scoped_selector, False).items():
            gin.bind_parameter(f"Env.{name}", value)
