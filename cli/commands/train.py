"""Usage: antics train --root_dir=DIR [flags]

Trains a policy, and prints the result as JSON. The same command again resumes. With --seeds or
--sweep it trains several, each in a folder below DIR.
"""

import json

from absl import flags

from ... import api
from ...base.errors import ConfigError
from .. import common_flags


def define_flags(values: flags.FlagValues) -> None:
    common_flags.define_training(values)
    common_flags.define_sweep(values)
    common_flags.define_parallel(values)
    flags.DEFINE_bool("verbose", False, "Print every line of the log.", values)


def run(values: flags.FlagValues) -> str:
    root_dir = common_flags.required(values, "root_dir")
    seeds = common_flags.seeds(values)
    shared = common_flags.training(values)
    shared |= {name: values[name].value for name in ("seed", "allow_config_change", "trust")}
    if values.verbose:
        shared["gin_params"].append("Machine.verbose = True")
    if not (seeds or values.sweep):
        if values.parallel:
            raise ConfigError("--parallel needs --seeds or --sweep.")
        return json.dumps(api.train(root_dir, **shared))
    results = api.sweep(
        root_dir, seeds=seeds, sweeps=values.sweep, parallel=values.parallel, **shared
    )
    output = json.dumps(results)
    common_flags.raise_if_any_failed(results, output)
    return output
