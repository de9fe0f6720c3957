"""Usage: antics job --image=IMAGE --root_dir=gs://... [flags] | kubectl apply --server-side -f -

Checks the config, and prints a Kubernetes manifest for one run, a sweep or a search.
"""

import dataclasses
import logging

from absl import flags

from ...base.errors import ConfigError
from ...base.startup import load_tf_agents
from ...config.request import Request
from ...jobs import search_space, studies, sweeps
from ...jobs.kubernetes import own_runs
from ...jobs.kubernetes.manifest import Manifest
from ...runs.storage import BUCKET_PREFIX
from .. import common_flags

_log = logging.getLogger(__name__)
_SEARCH_FLAGS = "search", "trials", "storage", "storage_secret", "finalists", "fresh_seeds", "prune"
_DEFAULT_SECRET = "antics-storage"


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
    root_dir = common_flags.required(values, "root_dir")
    for name in ("init_from", "dataset", "teacher"):
        path = values[name].value
        if path and not path.startswith(BUCKET_PREFIX):
            raise ConfigError(f"--{name} must be in a bucket: a pod cannot see a local folder.")
    sweeps.check_not_overridden(values.sweep + values.search, values.env, values.steps)
    variants = sweeps.expand(values.sweep, common_flags.seeds(values))
    request = Request(
        seed=values.seed,
        allow_config_change=values.allow_config_change,
        trust=values.trust,
        **common_flags.training(values),
    )
    if own_runs.builds_on_own_run(root_dir, request, variants, may_read_bucket=values.check):
        request = dataclasses.replace(request, trust=True)
    is_search = any(values[name].present for name in _SEARCH_FLAGS)
    manifest = Manifest(
        root_dir=root_dir,
        request=request,
        variants=variants,
        search_flags=_search_flags(values) if is_search else [],
        image=common_flags.required(values, "image"),
        name=values.name,
        cpu=values.cpu,
        memory=values.memory,
        parallelism=values.parallelism,
        replicas=values.replicas,
        spot=values.spot,
        service_account=values.service_account,
        deadline=values.deadline,
        storage_secret=_storage_secret(values) if is_search else "",
    )
    text = manifest.to_yaml()
    if values.check:
        _build_each_configuration(manifest, values.search)
    own_runs.remember_job(root_dir, request, variants)
    return text


def _search_flags(values: flags.FlagValues) -> list[str]:
    """Returns the flags for the pods' `antics tune`."""
    search_space.parse(values.search)
    if values.sweep or values.seeds or values.replicas > 1 or values.allow_config_change:
        raise ConfigError(
            "--search takes no --sweep, --seeds, --replicas or --allow_config_change."
        )
    return [
        *(f"--search={search}" for search in values.search),
        f"--trials={values.trials}",
        f"--finalists={values.finalists}",
        f"--fresh_seeds={values.fresh_seeds}",
        f"--prune={values.prune}",
        f"--storage={studies.without_password(common_flags.required(values, 'storage'))}",
        "--parallel=1",
    ]


def _storage_secret(values: flags.FlagValues) -> str:
    """Returns the name of the Secret that has the database's password, or "" if it needs none."""
    _, secrets = studies.split_secrets(values.storage)
    if secrets.keys() - {"password"}:
        raise ConfigError(
            "Of the secrets in --storage, only the password can be given to a pod. Put others, "
            "such as sslpassword, in a service file that PGSERVICEFILE names in the image, and "
            "end the URL with ?service=NAME."
        )
    if values.storage_secret or not secrets:
        return str(values.storage_secret)
    _log.warning(
        "The password is left out of the manifest. Give it to the pods with: "
        "kubectl create secret generic %s --from-file=password=FILE",
        _DEFAULT_SECRET,
    )
    return _DEFAULT_SECRET


def _build_each_configuration(manifest: Manifest, searches: list[str]) -> None:
    """Raises here what the pods would raise at start-up. A search is tried at its first values."""
    load_tf_agents()
    from ...training.starting import assembly

    dimensions = search_space.parse(searches) if searches else []
    searched = tuple(dimension.binding(dimension.values[0]) for dimension in dimensions)
    configurations = dict.fromkeys(
        sweeps.Variant(gin_files=variant.gin_files, gin_params=variant.gin_params + searched)
        for variant in manifest.variants
    )
    for configuration in configurations:  # Runs that differ only in their seed share one.
        assembly.check(configuration.applied_to(manifest.request), manifest.replicas)
