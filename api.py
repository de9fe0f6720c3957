"""The public functions. Each imports TensorFlow only once its quick checks have passed."""

import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .base.errors import ConfigError, suggestion
from .base.startup import load_tf_agents

if TYPE_CHECKING:
    from .agents.policies import Policy

PathLike = str | os.PathLike[str]
_FORMATS = "saved_model", "tflite", "onnx"


def train(
    root_dir: PathLike,
    *,
    gin_files: PathLike | Sequence[PathLike] = (),
    gin_params: str | Sequence[str] = (),
    env: str | Callable[..., Any] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    init_from: PathLike | None = None,
    allow_config_change: bool = False,
) -> dict[str, Any]:
    """Trains until the budget is spent, resuming if `root_dir` holds a run.

    Args:
        root_dir: A local folder, or gs://bucket/path.
        gin_files: Shipped experiments or paths. By default `ppo_kl_ant` in a new folder, and
            the stored config in an existing one.
        gin_params: Bindings, which override the files.
        env: An id, or a function that returns a Gymnasium env or a TF-Agents `PyEnvironment`.
        steps: The budget. A larger one extends a run.
        seed: By default one is chosen, and stored.
        init_from: A run whose weights and normalizers a new run starts from.
        allow_config_change: Whether to resume with other settings than the stored ones.

    Returns:
        The contents of `result.json`.

    Raises:
        ConfigError: For bad configuration or input.
        Interrupted: After SIGTERM or Ctrl-C, once the run is saved.
    """
    from .config import files as gin_text
    from .runs.folder import RunFolder
    from .training.reporting.console import Console
    from .training.signals import StopSignal

    started = time.monotonic()
    with StopSignal().listening() as stop, Console().attached() as console:
        files = [os.fspath(file) for file in _listed(gin_files)]
        for file in files:  # A mistake in them need not wait for TensorFlow to load.
            gin_text.read(file)
        run = RunFolder(root_dir, stop.sleep)
        run.check_can_hold_run()
        load_tf_agents()
        from .training.request import Request
        from .training.session import Session

        ancestor = None if init_from is None else os.fspath(init_from)
        request = Request(
            files, _listed(gin_params), env, steps, seed, ancestor, allow_config_change
        )
        return Session(run, request, console, stop, started).train()


def evaluate(
    root_dir: PathLike,
    *,
    episodes: int = 10,
    checkpoint: str | int = "latest",
    env: str | Callable[..., Any] | None = None,
    gin_params: str | Sequence[str] = (),
    seed: int = 0,
    video: PathLike | None = None,
) -> dict[str, Any]:
    """Scores a stored policy, and writes nothing to its folder.

    Args:
        root_dir: The run.
        episodes: How many to score.
        checkpoint: "latest", "best" or a step.
        env: Another environment than the run's.
        gin_params: Bindings, such as other `Env.kwargs`.
        seed: Of the environments.
        video: An .mp4 or .gif file in which to film one episode.

    Returns:
        The fields of `antics eval --json`.
    """
    from .runs.folder import RunFolder

    film = None if video is None else os.fspath(video)
    if film is not None and not film.lower().endswith((".mp4", ".gif")):
        raise ConfigError(f"A video's name must end in .mp4 or .gif, not '{film}'.")
    run = RunFolder.existing(root_dir)
    load_tf_agents()
    from .training import stored

    return stored.evaluate(run, checkpoint, episodes, env, _listed(gin_params), seed, film)


def load_policy(root_dir: PathLike, *, checkpoint: str | int = "latest") -> "Policy":
    """Returns a run's deterministic policy, a `TFPolicy` from raw observations to bounded actions.

    Its `serve(observations)` takes a batch without the `TimeStep` around it.
    """
    from .runs.folder import RunFolder

    run = RunFolder.existing(root_dir)
    load_tf_agents()
    from .training import stored

    return stored.load_agent(run, checkpoint)[0].policy


def export(
    root_dir: PathLike, *, format: str, output: PathLike, checkpoint: str | int = "latest"
) -> None:
    """Writes a run's deterministic policy for use without Antics.

    Args:
        root_dir: The run.
        format: "saved_model", "tflite" or "onnx".
        output: A folder for a SavedModel, else a file.
        checkpoint: "latest", "best" or a step.
    """
    from .runs.folder import RunFolder

    if format not in _FORMATS:
        hint = suggestion(format, _FORMATS)
        raise ConfigError(f"The format is one of {', '.join(_FORMATS)}, not '{format}'.{hint}")
    run = RunFolder.existing(root_dir)
    load_tf_agents()
    from .training import stored

    stored.export(run, checkpoint, format, os.fspath(output))


def import_sb3(
    file: PathLike,
    root_dir: PathLike,
    *,
    env: str | Callable[..., Any],
    vec_normalize: PathLike | None = None,
    gin_params: str | Sequence[str] = (),
) -> None:
    """Turns a Stable-Baselines3 model into a run at step 0. Nothing in its files is executed.

    Args:
        file: The model's zip, or its `data` JSON, which gives a config and no weights.
        root_dir: A folder that holds no run yet.
        env: What the model was trained on.
        vec_normalize: Its `vecnormalize.pkl`.
        gin_params: Bindings, such as the env's wrappers.
    """
    from .formats.sb3.files import Model, VecNormalize
    from .formats.sb3.torch_file import MAX_BYTES
    from .runs.folder import RunFolder
    from .runs.storage import read_existing_file

    def read(kind: Any, path: PathLike) -> Any:
        return kind.read(read_existing_file(os.fspath(path), MAX_BYTES), os.fspath(path))

    run = RunFolder(root_dir)
    if run.holds_run:
        raise ConfigError(f"{run.root} holds a run already. Use another --root_dir.")
    run.check_can_hold_run()
    model = read(Model, file)
    normalizer = None if vec_normalize is None else read(VecNormalize, vec_normalize)
    load_tf_agents()
    from .training import importing

    importing.import_sb3(run, model, os.fspath(file), normalizer, env, _listed(gin_params))


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)
