"""Usage: antics train --root_dir=DIR [flags]

Trains a policy, and prints the result as JSON. The same command again resumes.
"""

import json

from absl import flags

from .. import api
from . import common_flags

define_flags = common_flags.define_training


def run(values: flags.FlagValues) -> str:
    result = api.train(
        common_flags.required(values, "root_dir"),
        gin_files=values.gin_file,
        gin_params=values.gin_param,
        env=values.env,
        steps=values.steps,
        seed=values.seed,
        init_from=values.init_from,
        allow_config_change=values.allow_config_change,
    )
    return json.dumps(result)
