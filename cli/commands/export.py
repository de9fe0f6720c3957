"""Usage: antics export --root_dir=DIR --format=FORMAT --output=PATH [flags]

Writes the deterministic policy, with its normalizer and action bounds inside. It replaces an
earlier export, and no other file.
"""

from absl import flags

from ... import api
from ...base.signals import sigterm_as_ctrl_c
from .. import common_flags


def define_flags(values: flags.FlagValues) -> None:
    common_flags.define_root_dir(values)
    flags.DEFINE_string("format", None, "saved_model, tflite, onnx or c.", values)
    flags.DEFINE_string("output", None, "A folder for a SavedModel, else a file.", values)
    common_flags.define_checkpoint(values)
    common_flags.define_trust(values)
    flags.DEFINE_bool(
        "without_wrappers",
        False,
        "Export although the env's wrappers, which the model lacks, may change observations or "
        "actions.",
        values,
    )


def run(values: flags.FlagValues) -> str:
    root_dir = common_flags.required(values, "root_dir")
    format = common_flags.required(values, "format")
    output = common_flags.required(values, "output")
    with sigterm_as_ctrl_c():  # So that it leaves no temporary files behind.
        api.export(
            root_dir,
            format=format,
            output=output,
            checkpoint=values.checkpoint,
            without_wrappers=values.without_wrappers,
            trust=values.trust,
        )
    return output
