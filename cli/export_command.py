"""Usage: antics export --root_dir=DIR --format=FORMAT --output=PATH [flags]

Writes the deterministic policy, with its normalizer and action bounds inside. The run's
config.gin can import and run code, so use only a folder that you trust.
"""

from absl import flags

from .. import api
from . import common_flags


def define_flags(values: flags.FlagValues) -> None:
    common_flags.define_root_dir(values)
    flags.DEFINE_string("format", None, "saved_model, tflite or onnx.", values)
    flags.DEFINE_string("output", None, "A folder for a SavedModel, else a file.", values)
    common_flags.define_checkpoint(values)


def run(values: flags.FlagValues) -> str:
    root_dir, format, output = (
        common_flags.required(values, name) for name in ("root_dir", "format", "output")
    )
    api.export(root_dir, format=format, output=output, checkpoint=values.checkpoint)
    return output
