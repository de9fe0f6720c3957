"""Flags that several commands have."""

import contextlib

from absl import flags

from ..base.errors import AnticsError, ConfigError
from ..base.gin_text import dataset_binding, teacher_binding
from ..runs.archives import Record


class _WholeNumber(flags.ArgumentParser):
    """Takes 1e6 too, which absl's own parser of integers does not."""

    def parse(self, argument: str) -> int:
        if argument.isdecimal():
            return int(argument)
        with contextlib.suppress(ValueError):
            number = float(argument)
            if number.is_integer():
                return int(number)
        raise ValueError("it must be a whole number, such as 50000, 1e6 or 1_000_000.")


def _define_count(
    values: flags.FlagValues, name: str, default: int | None, meaning: str, least: int, most: int
) -> None:
    flags.DEFINE_integer(name, default, meaning, least, most, values)


def required(values: flags.FlagValues, name: str) -> str:
    if not values[name].value:
        raise ConfigError(f"--{name} is required. {values[name].help}")
    return str(values[name].value)


def define_root_dir(values: flags.FlagValues) -> None:
    flags.DEFINE_string("root_dir", None, "The run's folder: a path, or gs://bucket/path.", values)


def define_checkpoint(values: flags.FlagValues) -> None:
    flags.DEFINE_string("checkpoint", "latest", "latest, best or a step.", values)


def define_env(values: flags.FlagValues) -> None:
    flags.DEFINE_string("env", None, "A Gymnasium id, module:Id or envpool/Id.", values)


def define_trust(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("trust", False, "Run code that only a run folder names.", values)


def define_gin_param(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string(
        "gin_param", [], "A binding, such as Env.count=8. Repeatable.", values
    )
    flags.DEFINE_alias("gin_bindings", "gin_param", values)
    values["gin_bindings"].help = "The same as --gin_param."


def define_training(values: flags.FlagValues) -> None:
    define_root_dir(values)
    flags.DEFINE_multi_string(
        "gin_file",
        [],
        "An experiment (see `antics list`) or a path. Repeatable. Without any, an existing run "
        "has its stored config, and a new one has ppo with --env, or else ppo_kl_ant.",
        values,
    )
    define_gin_param(values)
    define_env(values)
    flags.DEFINE(_WholeNumber(), "steps", None, "The budget. A larger one extends a run.", values)
    flags.DEFINE_integer("seed", None, "By default one is chosen, and stored.", flag_values=values)
    flags.DEFINE_string("init_from", None, "A run whose weights a new run starts from.", values)
    dataset = "Recorded episodes to learn from: a folder, or a Minari id on this machine."
    flags.DEFINE_string("dataset", None, dataset, values)
    flags.DEFINE_string("teacher", None, "The run that --gin_file=distill learns from.", values)
    flags.DEFINE_bool("allow_config_change", False, "Resume with other settings.", values)
    define_trust(values)


def training(values: flags.FlagValues) -> Record:
    """Returns what `train`, `sweep` and `tune` all take, beside the folder."""
    own = {name: values[name].value for name in ("env", "steps", "init_from")}
    return own | {"gin_files": values.gin_file, "gin_params": gin_params(values)}


def gin_params(values: flags.FlagValues) -> list[str]:
    return [*values.gin_param, *dataset_binding(values.dataset), *teacher_binding(values.teacher)]


def define_playing(values: flags.FlagValues) -> None:
    define_root_dir(values)
    flags.DEFINE_integer("episodes", 10, "How many to play.", lower_bound=1, flag_values=values)
    define_checkpoint(values)
    define_env(values)
    define_gin_param(values)
    flags.DEFINE_integer("seed", 0, "Of the environments.", lower_bound=0, flag_values=values)
    opponent = "Who plays the other seats of a game: random, self, a run, or @module.function."
    flags.DEFINE_string("opponent", None, opponent, values)
    define_trust(values)


def playing(values: flags.FlagValues) -> Record:
    """Returns what `evaluate` and `record` both take."""
    names = "episodes", "checkpoint", "env", "seed", "trust", "opponent"
    own = {name: values[name].value for name in names}
    return own | {"root_dir": required(values, "root_dir"), "gin_params": values.gin_param}


def define_sweep(values: flags.FlagValues) -> None:
    flags.DEFINE_list("seeds", [], "One run for each, such as 0,1,2.", values)
    sweep = "One run for each value: 'PPO.discount=[0.98, 0.99]', or 'gin_file=[a, b]'. Repeatable."
    flags.DEFINE_multi_string("sweep", [], sweep, values)


def seeds(values: flags.FlagValues) -> list[int]:
    if not all(seed.strip().isdecimal() for seed in values.seeds):
        raise ConfigError(f"--seeds must be whole numbers such as 0,1,2, not {values.seeds}.")
    if values.seeds and values.seed is not None:
        raise ConfigError("Give --seed or --seeds, not both.")
    return [int(seed) for seed in values.seeds]


def raise_if_any_failed(results: Record, output: str) -> None:
    """Takes the results of several runs, by name. `output` is printed all the same."""
    failed = {name: each["exit_status"] for name, each in results.items() if "error" in each}
    if failed:
        retry_is_useless = set(failed.values()) == {ConfigError.exit_status}
        kind = ConfigError if retry_is_useless else AnticsError
        error = kind(f"{len(failed)} of {len(results)} runs failed: {', '.join(failed)}.")
        error.output = output
        raise error


def define_parallel(values: flags.FlagValues) -> None:
    at_once = "The most runs at a time. By default one for each core."
    _define_count(values, "parallel", None, at_once, least=1, most=1000)


def define_search(values: flags.FlagValues) -> None:
    search = "NAME=log(A, B), uniform(A, B), int(A, B) or choice(A, B, ...). Repeatable."
    flags.DEFINE_multi_string("search", [], search, values)
    trials = "How many to run. More extend a search."
    _define_count(values, "trials", 20, trials, least=1, most=10_000)
    storage = "postgresql://user@host/database, for several machines. By default a local file."
    flags.DEFINE_string("storage", None, storage, values)
    _define_count(values, "finalists", 3, "How many of the best are run again.", least=1, most=100)
    fresh_seeds = "On how many seeds each of those runs."
    _define_count(values, "fresh_seeds", 3, fresh_seeds, least=0, most=100)
    flags.DEFINE_bool("prune", True, "--noprune lets every trial spend its budget.", values)
