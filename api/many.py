"""The public functions for many runs at once."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ..base.errors import ConfigError, missing_extra
from .arguments import GinParams, PathLike, as_lines, as_list

if TYPE_CHECKING:
    from ..jobs.children import Children, Training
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
    from ..jobs import children
    from ..jobs.sweeps import check_not_overridden, expand

    if isinstance(sweeps, Mapping):
        sweeps = {name: list(values) for name, values in sweeps.items()}
    variants = expand(as_lines(sweeps), [int(each) for each in seeds])
    check_not_overridden(as_lines(sweeps), env, steps)
    training = _shared(root_dir, gin_files, gin_params, env, steps, seed, init_from)
    training.allow_config_change = allow_config_change
    with _side_by_side(parallel, len(variants)) as runner:
        return children.sweep(training, variants, runner)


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
    from ..jobs import search_space, studies
    from ..jobs.sweeps import check_not_overridden

    ranges = (
        [f"{k}={v}" for k, v in search.items()] if isinstance(search, Mapping) else as_lines(search)
    )
    dimensions = search_space.parse(ranges)
    check_not_overridden(ranges, env, steps)
    if min(trials, finalists, fresh_seeds + 1) < 1:
        raise ConfigError("A search needs at least one trial and one finalist.")
    if not all(map(importlib.util.find_spec, ["optuna", "psycopg"] if storage else ["optuna"])):
        raise missing_extra("antics tune", "tune")
    from ..jobs.tuning import Search

    training = _shared(root_dir, gin_files, gin_params, env, steps, seed, init_from)
    with (
        _side_by_side(parallel, trials) as runner,
        studies.opened(training.root_dir, storage) as store,
    ):
        return Search(
            training, dimensions, trials, finalists, fresh_seeds, prune, store, runner
        ).run()


def compare(
    folders: PathLike | Sequence[PathLike], *, output: PathLike | None = None
) -> "list[Record]":
    """Returns what `antics compare --json` prints. `output` is a file for the curves."""
    from ..runs.compare import find_groups

    groups = find_groups(as_list(folders))
    if output:
        from ..runs import plots

        plots.draw(groups, os.fspath(output))
    return [group.summary() for group in groups]


def _shared(
    root_dir: PathLike,
    gin_files: PathLike | Sequence[PathLike],
    gin_params: GinParams,
    env: str | None,
    steps: int | None,
    seed: int | None,
    init_from: PathLike | None,
) -> "Training":
    from ..config import gin_files as reader
    from ..jobs.children import Training
    from ..runs.folder import RunFolder

    if RunFolder(root_dir).holds_run:
        raise ConfigError(f"{root_dir} holds a single run. Use another --root_dir.")
    files, params = [os.fspath(file) for file in as_list(gin_files)], as_lines(gin_params)
    for file in files:  # A mistake in these need not be found by each run.
        reader.read(file)
    reader.from_params(params)
    ancestor = None if init_from is None else os.fspath(init_from)
    return Training(os.fspath(root_dir), files, params, env, steps, seed, ancestor)


@contextlib.contextmanager
def _side_by_side(parallel: int | None, runs: int) -> "Iterator[Children]":
    from ..base.signals import StopSignal
    from ..jobs.children import Children
    from ..training.reporting.console import Console

    with StopSignal().listening() as stop, Console(is_stored=False).attached():
        yield Children(parallel, runs, stop)
