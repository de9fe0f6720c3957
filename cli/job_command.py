"""Usage: antics job --image=IMAGE --root_dir=gs://... [flags] | kubectl apply --server-side -f -

Checks the config, and prints a Kubernetes manifest for one run, a sweep or a search.
"""

import dataclasses
import logging

from absl import flags

from ..base.errors import ConfigError
from ..base.startup import load_tf_agents
from ..jobs import search_space, studies, sweeps
from ..jobs.manifest import Job
from ..runs.storage import BUCKET_PREFIX
from . import common_flags

_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("image", None, "A container image that has Antics.", values)
    common_flags.define_training(values)
    common_flags.define_sweep(values)
    common_flags.define_search(values)
    secret = "The Secret whose key 'password' is that of --storage."
    flags.DEFINE_string("storage_secret", "", secret, values)
    flags.DEFINE_integer("replicas", 1, "Pods that train each run together.", 1, 1000, values)
    at_once = "The most runs at a time. By default all, or 4 trials of a search."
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
    seeds = common_flags.seeds(values)
    for name in ("init_from", "dataset"):
        if (path := values[name].value) and not path.startswith(BUCKET_PREFIX):
            raise ConfigError(f"--{name} must be in a bucket: a pod cannot see a local folder.")
    sweeps.check_not_overridden(values.sweep + values.search, values.env, values.steps)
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
        "storage_secret",
    )
    job = Job(
        common_flags.required(values, "image"),
        common_flags.required(values, "root_dir"),
        values.gin_file,
        common_flags.gin_params(values),
        [f"--{name}={values[name].value}" for name in passed_on if values[name].present]
        + _search_flags(values),
        sweeps.expand(values.sweep, seeds),
        **{name: getattr(values, name) for name in settings},
    )
    manifest = job.manifest()
    if values.check:
        _check(job, values)
    return manifest


def _search_flags(values: flags.FlagValues) -> list[str]:
    """Returns those of `antics tune`, which the pods run if there is a --search."""
    if not any(values[name].present for name in (*common_flags.SEARCH, "storage_secret")):
        return []
    search_space.parse(values.search)
    if values.sweep or values.seeds or values.replicas > 1 or values.allow_config_change:
        raise ConfigError(
            "--search takes no --sweep, --seeds, --replicas or --allow_config_change."
        )
    address, password = studies.without_password(common_flags.required(values, "storage"))
    if password and not values.storage_secret:
        values["storage_secret"].parse("antics-storage")
        _log.warning(
            "The password is left out of the manifest. Give it to the pods with: kubectl create "
            "secret generic antics-storage --from-file=password=FILE"
        )
    numbers = [f"--{name}={values[name].value}" for name in ("trials", "finalists", "fresh_seeds")]
    searches = [f"--search={each}" for each in values.search]
    return [*searches, *numbers, f"--prune={values.prune}", f"--storage={address}", "--parallel=1"]


def _check(job: Job, values: flags.FlagValues) -> None:
    load_tf_agents()
    from ..training import assembly
    from ..training.request import Request

    shared = Request(
        env=values.env, steps=values.steps, seed=values.seed, init_from=values.init_from
    )
    lowest = (
        tuple(f"{each.name} = {each.values[0]}" for each in search_space.parse(values.search))
        if values.search
        else ()
    )
    for files, params in dict.fromkeys((each.gin_files, each.gin_params) for each in job.variants):
        request = dataclasses.replace(
            shared,
            gin_files=[*job.gin_files, *files],
            gin_params=[*job.gin_params, *params, *lowest],
        )
        assembly.check(request, job.replicas)
