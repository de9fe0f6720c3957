"""The public functions that write a policy out, or read a model in."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..base.errors import ConfigError, suggestion
from ..base.startup import load_tf_agents
from .arguments import GinParams, PathLike, as_lines

if TYPE_CHECKING:
    pass

_FORMATS = "saved_model", "tflite", "onnx", "c"


def export(
    root_dir: PathLike,
    *,
    format: str,
    output: PathLike,
    checkpoint: str | int = "latest",
    without_wrappers: bool = False,
    trust: bool = False,
) -> None:
    """Writes a run's deterministic policy for use without Antics.

    Args:
        root_dir: The run.
        format: "saved_model", "tflite", "onnx" or "c".
        output: A folder for a SavedModel, else a file. Only an earlier export is replaced.
        checkpoint: "latest", "best" or a step.
        without_wrappers: Whether to export although the env's wrappers, which the model lacks,
            may change observations or actions.
        trust: Whether to run code that only the run names, such as a layer of its policy.
    """
    from ..config.importing import working_folder_importable
    from ..runs.folder import RunFolder

    if format not in _FORMATS:
        hint = suggestion(format, _FORMATS)
        raise ConfigError(f"The format is one of {', '.join(_FORMATS)}, not '{format}'.{hint}")
    with working_folder_importable():
        run = RunFolder.existing(root_dir)
        load_tf_agents()
        from ..training.playing import exporting

        exporting.export(run, checkpoint, format, os.fspath(output), without_wrappers, trust)


def import_sb3(
    file: PathLike,
    root_dir: PathLike,
    *,
    env: str | Callable[..., object],
    vec_normalize: PathLike | None = None,
    gin_params: GinParams = (),
    without_vec_normalize: bool = False,
    same_env: bool = False,
) -> None:
    """Turns a Stable-Baselines3 model into a run at step 0. Nothing in its files is executed.

    Args:
        file: The model's zip, or its `data` JSON, which gives a config and no weights.
        root_dir: A folder that holds no run yet.
        env: What the model was trained on.
        vec_normalize: Its `vecnormalize.pkl`.
        gin_params: Bindings, such as the env's wrappers.
        without_vec_normalize: Says that the model takes raw observations, although its file shows
            signs of a VecNormalize.
        same_env: Says that `env` is the model's, although its observations have other bounds.
    """
    from ..formats.sb3.files import Sb3Model, VecNormalize, reporting_bad_file
    from ..formats.sb3.torch_file import MAX_BYTES
    from ..runs.folder import RunFolder
    from ..runs.storage import read_existing_file

    run = RunFolder(root_dir)
    if run.holds_run:
        raise ConfigError(f"{run.root} holds a run already. Use another --root_dir.")
    run.check_can_hold_run()
    file = os.fspath(file)
    model = Sb3Model.read(read_existing_file(file, MAX_BYTES), file)
    normalizer = None
    if vec_normalize is not None:
        if without_vec_normalize:
            raise ConfigError("Give --vec_normalize or --without_vec_normalize, not both.")
        path = os.fspath(vec_normalize)
        normalizer = VecNormalize.read(read_existing_file(path, MAX_BYTES), path)
    elif not without_vec_normalize:
        with reporting_bad_file(file):
            model.check_needs_no_statistics()
    load_tf_agents()
    from ..training.starting import importing

    importing.import_sb3(run, model, normalizer, env, as_lines(gin_params), same_env)
