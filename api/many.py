"""The public functions for many runs at once."""

import contextlib
import dataclasses
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import ConfigError, missing_extra
from .arguments import GinParams, PathLike, as_lines, as_list

if TYPE_CHECKING:
    from ..base.signals import StopSignal
    from ..config.request import Request
    from ..jobs.studies import StudyStore
    from ..runs.archives import Record


def sweep(
    root_dir: PathLike,
    *,
    seeds: Sequence[int] = (),
    sweeps: str | Sequence[str] | Mapping[str, Sequence[object]] = (),
    parallel: int | None = None,
    gin_files: PathLike | Sequence[PathLike] = (),
    gin_params: GinParams = (),
    env: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    init_from: PathLike | None = None,
    allow_config_change: bool = False,
    trust: bool = False,
) -> "dict[str, Record]":
    """Trains a run for each seed and each combination of values. The same call resumes them.

    Args:
        root_dir: The folder above the runs.
        seeds: One run for each.
        sweeps: Such as "PPO.discount=[0.98, 0.99]", or lists of values by name.
        parallel: The most runs at a time. By default one for each core.
        gin_files: This and the rest are as for `train`.

    Returns:
        Each run's result, by its folder. One that failed has `error` and `exit_status` instead.
    """
    from ..config.request import Request
    from ..jobs import children
    from ..jobs.sweeps import check_not_overridden, expand

    if isinstance(sweeps, Mapping):
        sweeps = {name: list(values) for name, values in sweeps.items()}
    variants = expand(as_lines(sweeps), [int(each) for each in seeds])
    check_not_overridden(as_lines(sweeps), env, steps)
    request = Request(
        gin_files=[os.fspath(file) for file in as_list(gin_files)],
        gin_params=as_lines(gin_params),
        env=env,
        steps=steps,
        seed=seed,
        init_from=None if init_from is None else os.fspath(init_from),
        allow_config_change=allow_config_change,
        trust=trust,
    )
    root = os.fspath(root_dir)
    with _as_parent_of_runs(root, request) as (request, stop):
        runner = children.Children(parallel, len(variants), stop)
        return children.sweep(root, request, variants, runner)


def tune(
    root_dir: PathLike,
    *,
    search: str | Sequence[str] | Mapping[str, str],
    trials: int = 20,
    storage: str | None = None,
    finalists: int = 3,
    fresh_seeds: int = 3,
    prune: bool = True,
    parallel: int | None = None,
    gin_files: PathLike | Sequence[PathLike] = (),
    gin_params: GinParams = (),
    env: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    init_from: PathLike | None = None,
    trust: bool = False,
) -> "Record":
    """Searches for good settings, and writes them to `best.gin`. The same call resumes.

    Args:
        root_dir: The folder above the trials.
        search: Such as "PPO.learning_rate=log(1e-5, 1e-2)", or such ranges by name.
        trials: How many to run. More extend a search.
        storage: A PostgreSQL URL, through which machines share the search.
        finalists: How many of the best trials are run again.
        fresh_seeds: On how many seeds each of those runs.
        prune: Whether a trial that is behind ends at an evaluation.
        parallel: The most trials at a time. By default one for each core.
        gin_files: This and the rest are as for `train`. Trial n has the seed `seed` + n.

    Returns:
        What `antics tune` prints.
    """
    from ..config.request import Request
    from ..jobs import search_space
    from ..jobs.children import Children
    from ..jobs.sweeps import check_not_overridden

    if isinstance(search, Mapping):
        search = [f"{name}={values}" for name, values in search.items()]
    dimensions = search_space.parse(as_lines(search))
    check_not_overridden(as_lines(search), env, steps)
    if trials < 1 or finalists < 1 or fresh_seeds < 0:
        raise ConfigError("A search needs at least one trial and one finalist.")
    needed_packages = ["optuna", "psycopg"] if storage else ["optuna"]
    if not all(importlib.util.find_spec(package) for package in needed_packages):
        raise missing_extra("antics tune", "tune")
    from ..jobs.tuning import Search, SearchSettings

    settings = SearchSettings(dimensions, trials, finalists, fresh_seeds, prune)
    request = Request(
        gin_files=[os.fspath(file) for file in as_list(gin_files)],
        gin_params=as_lines(gin_params),
        env=env,
        steps=steps,
        seed=seed,
        init_from=None if init_from is None else os.fspath(init_from),
        trust=trust,
    )
    root = os.fspath(root_dir)
    with _as_parent_of_runs(root, request) as (request, stop):
        runner = Children(parallel, trials, stop)
        with contextlib.closing(_open_study(root, storage)) as store:
            return Search(root, request, settings, store, runner).run()


def compare(
    folders: PathLike | Sequence[PathLike],
    *,
    output: PathLike | None = None,
    references: PathLike | Mapping[str, Sequence[float]] | None = None,
) -> "list[Record]":
    """Returns what `antics compare --json` prints.

    Args:
        folders: Runs, or folders above them.
        output: A file for the curves.
        references: For each task, the returns that count as 0 and as 1 in a sum over tasks. It may
            also be a JSON file of those.
    """
    from ..runs import methods
    from ..runs.compare import find_groups

    ends = None if references is None else methods.read_references(references)
    groups = find_groups(as_list(folders))
    totals = methods.over_tasks(groups, ends)
    if output:
        from ..runs import plots

        plots.draw(groups, os.fspath(output))
    return [
        group.summary() | {"over_tasks": total} for group, total in zip(groups, totals, strict=True)
    ]


@contextlib.contextmanager
def _as_parent_of_runs(root_dir: str, request: "Request") -> "Iterator[tuple[Request, StopSignal]]":
    """Checks what all the runs share, and yields the request to send them and the stop signal.

    Within the block there is a log on the console, and buckets are waited for as in `train`.
    """
    from ..base.signals import StopSignal
    from ..config.request import Command
    from ..runs.folder import RunFolder
    from ..runs.storage import outage_seconds_in, patiently
    from ..training.reporting.console import Console

    if not isinstance(request.env, str | None):
        raise ConfigError("Each run is a process of its own, so env must be an id.")
    with StopSignal().listening() as stop, Console(is_stored=False).attached():
        # The gin files may be in a bucket, so only the params can say how long to wait for them.
        with patiently(outage_seconds_in("\n".join(request.gin_params)), stop.sleep_or_stop):
            command = Command.read(request)
        if command.inherited.text.strip():  # A child cannot see what this process has bound.
            params = [command.inherited.text, *request.gin_params]
            request = dataclasses.replace(request, gin_params=params)
        config = "\n".join(source.text for source in command.sources)
        with patiently(outage_seconds_in(config), stop.sleep_or_stop):
            if RunFolder(root_dir).holds_run:
                raise ConfigError(f"{root_dir} holds a single run. Use another --root_dir.")
            yield request, stop


def _open_study(root_dir: str, url: str | None) -> "StudyStore":
    from ..runs.storage import BUCKET_PREFIX, current_patience, open_storage

    is_in_bucket = root_dir.startswith(BUCKET_PREFIX)
    if is_in_bucket and not url:
        raise ConfigError("A search in a bucket needs --storage, as its journal is a local file.")
    folder = open_storage(root_dir)
    folder.check_writable()
    if not url:
        from ..jobs.journal import JournalStore

        return JournalStore(Path(folder.root))
    from ..jobs.postgres import PostgresStore

    study_name = root_dir.rstrip("/") if is_in_bucket else folder.root
    return PostgresStore(url, study_name, current_patience())
