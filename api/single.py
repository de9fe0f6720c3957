"""The public functions for one run. Each loads TensorFlow only once its quick checks pass."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..base.startup import load_tf_agents
from .arguments import GinParams, PathLike, as_lines, as_list

if TYPE_CHECKING:
    from ..agents.policies.policy import Policy
    from ..base.gin_text import GinText
    from ..config.request import Request
    from ..runs.archives import Record
    from ..training.callbacks import Callback

_log = logging.getLogger(__name__)


def train(
    root_dir: PathLike,
    *,
    gin_files: PathLike | Sequence[PathLike] = (),
    gin_params: GinParams = (),
    env: str | Callable[..., object] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    init_from: PathLike | None = None,
    allow_config_change: bool = False,
    callbacks: "Sequence[Callback]" = (),
    dataset: PathLike | None = None,
    teacher: PathLike | None = None,
    trust: bool = False,
) -> "Record":
    """Trains until the budget is spent, resuming if `root_dir` holds a run.

    Args:
        root_dir: A local folder, or gs://bucket/path.
        gin_files: Shipped experiments or paths. Without any, an existing run has its stored
            config, and a new one has `ppo` if it is given an env, or else `ppo_kl_ant`.
        gin_params: Bindings, which override the files: lines of gin, or values by name.
        env: An id, or a function that returns a Gymnasium env or a TF-Agents `PyEnvironment`.
        steps: The budget. A larger one extends a run.
        seed: By default one is chosen, and stored.
        init_from: A run whose weights and normalizers a new run starts from.
        allow_config_change: Whether to resume with other settings than the stored ones.
        callbacks: They follow those of `Experiment.callbacks`.
        dataset: Recorded episodes to learn from: a folder, or a Minari id on this machine.
        teacher: The run that the experiment `distill` learns from.
        trust: Whether to run code that only the stored run, or `init_from`, names.

    Returns:
        The contents of `result.json`.

    Raises:
        ConfigError: For bad configuration or input.
        Interrupted: After SIGTERM or Ctrl-C, once the run is saved.
    """
    from ..base.gin_text import dataset_binding, teacher_binding
    from ..config.request import Request

    request = Request(
        gin_files=[os.fspath(file) for file in as_list(gin_files)],
        gin_params=[*as_lines(gin_params), *dataset_binding(dataset), *teacher_binding(teacher)],
        env=env,
        steps=steps,
        seed=seed,
        init_from=None if init_from is None else os.fspath(init_from),
        allow_config_change=allow_config_change,
        callbacks=callbacks if isinstance(callbacks, Sequence) else [callbacks],
        trust=trust,
    )
    return run_training(root_dir, request)


def run_training(root_dir: PathLike, request: "Request") -> "Record":
    """Is `train`, for a caller that has the arguments as a `Request`."""
    from ..base.gin_text import GinText
    from ..base.signals import StopSignal
    from ..config import importing
    from ..config.request import Command
    from ..runs.folder import RunFolder
    from ..runs.storage import patiently
    from ..training.reporting.console import Console
    from ..training.starting import starts

    started = time.monotonic()
    with contextlib.ExitStack() as cleanup:
        stop = cleanup.enter_context(StopSignal().listening())
        console = cleanup.enter_context(Console().attached())
        cleanup.enter_context(importing.working_folder_importable(root_dir))

        # A mistake in the gin or in the folder need not wait for TensorFlow to load.
        params = [GinText(text, "--gin_param") for text in request.gin_params]
        with patiently(_outage_seconds(params), stop.sleep_or_stop):
            command = Command.read(request)
        cleanup.enter_context(patiently(_outage_seconds(command.sources), stop.sleep_or_stop))
        run = RunFolder(root_dir)
        run.check_can_hold_run()
        start = starts.decide(run, request, command)

        if "tensorflow" not in sys.modules:
            _log.info("Load TensorFlow.")
            sources = command.sources
            if not (request.gin_files or request.init_from or run.holds_run):
                sources = command.default_experiment(request.env) + sources
            cleanup.enter_context(_workers_started_early(sources, request.env))
        load_tf_agents()
        from ..training.starting.session import Session

        return Session(run, request, command, start, console, stop, started).train()


def _outage_seconds(sources: "Sequence[GinText]") -> float:
    from ..base import gin_text
    from ..runs.storage import outage_seconds_in

    for source in sources:  # One by one first, so that a mistake is reported with its origin.
        gin_text.binding_statements(source)
    return outage_seconds_in("\n".join(source.text for source in sources))


def _workers_started_early(
    sources: "Sequence[GinText]", env: object
) -> contextlib.AbstractContextManager[None]:
    """Lets the workers build their envs while TensorFlow loads, if the gin says which."""
    from ..config import gin_files
    from ..envs.workers.head_start import head_start

    bound = gin_files.values(sources)
    if "Env.id" not in bound or bound.get("Experiment.suit_env"):
        return contextlib.nullcontext()
    if env:
        bound["Env.id"] = env
    return head_start(bound)


def load_policy(
    root_dir: PathLike, *, checkpoint: str | int = "latest", trust: bool = False, name: str = "main"
) -> "Policy":
    """Returns a run's deterministic policy, a `TFPolicy` from raw observations to bounded actions.

    Its `serve(observations)` takes a batch without the `TimeStep` around it.

    Args:
        root_dir: The run.
        checkpoint: "latest", "best" or a step.
        trust: Whether to run code that only the run names, such as a layer of its policy.
        name: Which policy, if the agent keeps others in attributes of its own.
    """
    from ..config import importing
    from ..runs.folder import RunFolder

    with importing.working_folder_importable():
        run = RunFolder.existing(root_dir)
        load_tf_agents()
        from ..training.playing import loading

        policy, _ = loading.load_policy(run, checkpoint, trust, name)
        return policy
