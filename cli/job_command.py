"""Usage: antics job --image=IMAGE --root_dir=gs://... [flags] | kubectl apply --server-side -f -

Checks the config, and prints a Kubernetes manifest for one run or a sweep.
"""

import dataclasses

from absl import flags

from ..base.errors import ConfigError
from ..base.startup import load_tf_agents
from ..jobs import sweeps
from ..jobs.manifest import Job
from ..runs.storage import BUCKET_PREFIX
from . import common_flags

_SHORTHANDS = {"Env.id": "env", "Experiment.steps": "steps"}


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("image", None, "A container image that has Antics.", values)
    common_flags.define_training(values)
    flags.DEFINE_list("seeds", [], "One run for each, such as 0,1,2.", values)
    sweep = "One run for each value: 'PPO.discount=[0.98, 0.99]', or 'gin_file=[a, b]'. Repeatable."
    flags.DEFINE_multi_string("sweep", [], sweep, values)
    flags.DEFINE_integer("replicas", 1, "Pods that train each run together.", 1, 1000, values)
    at_once = "The most runs at a time. By default all."
    flags.DEFINE_integer("parallelism", None, at_once, 1, 1000, values)
    deadline = "Seconds after which the Job fails, however often it was pre-empted."
    flags.DEFINE_integer("deadline", None, deadline, 1, 2**31 - 1, values)
    flags.DEFINE_string("name", "", "Of the Job. By default it follows from the folder.", values)
    flags.DEFINE_string("cpu", "4", "For each pod.", values)
    flags.DEFINE_string("memory", "4Gi", "For each pod.", values)
    flags.DEFINE_bool("spot", False, "Run on GKE Spot machines.", values)
    flags.DEFINE_string("service_account", "", "The Kubernetes one, for Workload Identity.", values)
    flags.DEFINE_bool("check", True, "--nocheck skips building the run here first.", values)


def run(values: flags.FlagValues) -> str:
    if not all(seed.isdecimal() for seed in values.seeds):
        raise ConfigError(f"--seeds must be whole numbers such as 0,1,2, not {values.seeds}.")
    if values.seeds and values.seed is not None:
        raise ConfigError("Give --seed or --seeds, not both.")
    if values.init_from and not values.init_from.startswith(BUCKET_PREFIX):
        raise ConfigError("--init_from must be in a bucket: a pod cannot see a local folder.")
    for name in (sweep.partition("=")[0].strip() for sweep in values.sweep):
        if name in _SHORTHANDS and values[_SHORTHANDS[name]].present:
            raise ConfigError(f"--{_SHORTHANDS[name]} would override the sweep over {name}.")
    passed_on = "env", "steps", "seed", "init_from", "allow_config_change"
    settings = (
        "name",
        "cpu",
        "memory",
        "parallelism",
        "replicas",
        "spot",
        "service_account",
        "deadline",
    )
    job = Job(
        common_flags.required(values, "image"),
        common_flags.required(values, "root_dir"),
        values.gin_file,
        values.gin_param,
        [f"--{name}={values[name].value}" for name in passed_on if values[name].present],
        sweeps.expand(values.sweep, [int(seed) for seed in values.seeds]),
        **{name: getattr(values, name) for name in settings},
    )
    manifest = job.manifest()
    if values.check:
        _check(job, values)
    return manifest


def _check(job: Job, values: flags.FlagValues) -> None:
    load_tf_agents()
    from ..training import assembly
    from ..training.request import Request

    shared = Request(
        env=values.env, steps=values.steps, seed=values.seed, init_from=values.init_from
    )
    for files, params in dict.fromkeys((each.gin_files, each.gin_params) for each in job.variants):
        request = dataclasses.replace(
            shared, gin_files=[*job.gin_files, *files], gin_params=[*job.gin_params, *params]
        )
        assembly.check(request, job.replicas)
