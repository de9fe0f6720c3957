"""Usage: antics export --root_dir=DIR --format=FORMAT --output=PATH [flags]

Writes the deterministic policy, with its normalizer and action bounds inside. It replaces an
earlier export, and no other file.
"""

import signal

from absl import flags

from ... import api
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
    # Taken like Ctrl-C, SIGTERM leaves no temporary files behind.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        api.export(
            root_dir,
            format=format,
            output=output,
            checkpoint=values.checkpoint,
            without_wrappers=values.without_wrappers,
            trust=values.trust,
        )
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return output
